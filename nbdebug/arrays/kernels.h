/* The loops behind kernels.pyx. They use Python's limited API and no NumPy header. */
#pragma once
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDE
#endif
#define MOST_AXES 64

/* The leading fields of NumPy's objects and of a slice. kernels.pyx tests them on import. */
typedef struct {
    PyObject_HEAD
    PyObject *scalar_type;
    char kind, letter, byte_order, unused;
    int number;
} Dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    Dtype *dtype;
    int flags;
} Array;

typedef struct {
    PyObject_HEAD
    PyObject *bounds[3];
} Slice;

typedef struct {
    double scale, squares, low, high;
    long long nan, pos_inf, neg_inf;
} Tally;

typedef void (*Loop)(const char *, Py_ssize_t, Py_ssize_t, Tally *);

static inline long long system_nanoseconds(void) {
#ifdef _WIN32
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * 1000000000LL
           + count.QuadPart % rate.QuadPart * 1000000000LL / rate.QuadPart;
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
#endif
}

#if defined(__x86_64__) && defined(__GNUC__)
/* The cycle counter costs half as much as the system's clock, so it bridges the gaps between
   readings of that. It never bridges much, so a counter that jumps or changes speed does no harm. */
#define MOST_BRIDGED_CYCLES (1 << 18)
#define MOST_READING_CYCLES 4096 /* a reading that took longer was interrupted */
#define RATE_NANOSECONDS 1000000 /* over which the counter's speed is measured */
static struct {
    uint64_t cycles, reach, rate, rate_cycles; /* the rate is in nanoseconds to 2**32 cycles */
    long long nanos, rate_nanos;
} anchor;

static __attribute__((noinline)) long long set_anchor(uint64_t before) {
    long long nanos = anchor.nanos = system_nanoseconds();
    uint64_t cycles = anchor.cycles = __builtin_ia32_rdtsc();
    int is_sharp = cycles - before < MOST_READING_CYCLES;
    if (is_sharp && nanos - anchor.rate_nanos > RATE_NANOSECONDS) {
        double rate = (double)(nanos - anchor.rate_nanos) / (double)(cycles - anchor.rate_cycles);
        anchor.rate = anchor.rate_nanos && 0.1 < rate && rate < 2 ? (uint64_t)(rate * 0x1p32) : 0;
        anchor.rate_nanos = nanos, anchor.rate_cycles = cycles;
    }
    anchor.reach = is_sharp && anchor.rate ? MOST_BRIDGED_CYCLES : 0;
    return nanos;
}

static inline long long nanoseconds(void) {
    uint64_t cycles = __builtin_ia32_rdtsc(), since = cycles - anchor.cycles;
    if (since >= anchor.reach) return set_anchor(cycles);
    return anchor.nanos + (long long)(since * anchor.rate >> 32);
}
#else
#define nanoseconds system_nanoseconds
#endif

/* Separate sums let the compiler use vector instructions without reordering any arithmetic. The last
   block is read first: an op leaves its result's end in the cache, and the next wants its start. */
#define LANES(T) (256 / (int)sizeof(T)) /* eight AVX2 registers */
#define BLOCK 16384
#define SQUARES(NAME, T)                                                                          \
    WIDE static void NAME(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {    \
        Py_ssize_t end = step == sizeof(T) ? count - count % LANES(T) : 0;                        \
        double total = 0;                                                                         \
        for (Py_ssize_t at = end; at < count; at++) {                                             \
            double x = *(const T *)(data + at * step);                                            \
            total += x * x;                                                                       \
        }                                                                                         \
        for (; end > 0 && total < INFINITY; end -= BLOCK) { /* a census follows any bad sum */    \
            const T *x = (const T *)data;                                                         \
            T sums[LANES(T)] = {0};                                                               \
            for (Py_ssize_t at = end > BLOCK ? end - BLOCK : 0; at < end; at += LANES(T))         \
                for (int k = 0; k < LANES(T); k++) sums[k] += x[at + k] * x[at + k];              \
            for (int half = LANES(T) / 2; half >= 4; half /= 2)                                   \
                for (int k = 0; k < half; k++) sums[k] += sums[k + half];                         \
            total += ((double)sums[0] + sums[1]) + ((double)sums[2] + sums[3]);                   \
        }                                                                                         \
        tally->squares += total;                                                                  \
    }
SQUARES(squares_float, float)
SQUARES(squares_double, double)

/* Tells zeros, which are common, from numbers whose squares underflow. */
#define NONZERO(NAME, T)                                                                          \
    WIDE static void NAME(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {    \
        T bits = 0;                                                                               \
        if (step == sizeof(T))                                                                    \
            for (Py_ssize_t at = 0; at < count; at++) bits |= ((const T *)data)[at];              \
        else                                                                                      \
            for (Py_ssize_t at = 0; at < count; at++) bits |= *(const T *)(data + at * step);     \
        if ((T)(bits << 1)) tally->high = 1; /* the sign does not count */                        \
    }
NONZERO(nonzero_float, uint32_t)
NONZERO(nonzero_double, uint64_t)

/* Counts the bad elements. Of the others, it sums the scaled squares and finds the largest. The
   sums are of type SUM, and the counts of a type as wide, so that both fit the same vectors. */
#define COUNT(K, X, SUM, ABS)                                                                     \
    {                                                                                             \
        SUM x = (X), size = ABS(x) < INFINITY ? ABS(x) : 0;                                       \
        nan[K] += x != x, above[K] += x == INFINITY, below[K] += x == -INFINITY;                  \
        sums[K] += (size * scale) * (size * scale);                                               \
        high[K] = size > high[K] ? size : high[K];                                                \
    }
#define CENSUS(NAME, T, SUM, ABS, COUNTER)                                                        \
    WIDE static void NAME(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {    \
        for (Py_ssize_t at = 0; at < count;) {                                                    \
            SUM sums[32] = {0}, high[32] = {0}, scale = (SUM)tally->scale;                        \
            COUNTER nan[32] = {0}, above[32] = {0}, below[32] = {0};                              \
            Py_ssize_t end = count - at > BLOCK ? at + BLOCK : count;                             \
            int used = end - at < 32 ? (int)(end - at) : 32;                                      \
            for (; step == sizeof(T) && at + 32 <= end; at += 32) {                               \
                _Pragma("GCC unroll 1") for (int k = 0; k < 32; k++)                              \
                    COUNT(k, ((const T *)data)[at + k], SUM, ABS)                                 \
            }                                                                                     \
            for (; at < end; at++) COUNT(at & 31, *(const T *)(data + at * step), SUM, ABS)       \
            for (int k = 0; k < used; k++) {                                                      \
                tally->nan += nan[k], tally->pos_inf += above[k], tally->neg_inf += below[k];     \
                tally->squares += sums[k];                                                        \
                tally->high = high[k] > tally->high ? high[k] : tally->high;                      \
            }                                                                                     \
        }                                                                                         \
    }
CENSUS(census_float, float, float, fabsf, int32_t)
CENSUS(census_widened, float, double, fabs, int64_t)
CENSUS(census_double, double, double, fabs, int64_t)

#define EXTENT(NAME, T)                                                                           \
    WIDE static void NAME(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {    \
        T low = *(const T *)data, high = low;                                                     \
        if (step == sizeof(T))                                                                    \
            for (Py_ssize_t end = count; end > 0; end -= BLOCK) /* the end is in the cache */     \
                for (Py_ssize_t at = end > BLOCK ? end - BLOCK : 0; at < end; at++) {             \
                    T x = ((const T *)data)[at];                                                  \
                    low = x < low ? x : low, high = x > high ? x : high;                          \
                }                                                                                 \
        else                                                                                      \
            for (Py_ssize_t at = 1; at < count; at++) {                                           \
                T x = *(const T *)(data + at * step);                                             \
                low = x < low ? x : low, high = x > high ? x : high;                              \
            }                                                                                     \
        if ((double)low < tally->low) tally->low = (double)low;                                   \
        if ((double)high > tally->high) tally->high = (double)high;                               \
    }
EXTENT(extent_byte, signed char)
EXTENT(extent_ubyte, unsigned char)
EXTENT(extent_short, short)
EXTENT(extent_ushort, unsigned short)
EXTENT(extent_int, int)
EXTENT(extent_uint, unsigned int)
EXTENT(extent_long, long)
EXTENT(extent_ulong, unsigned long)
EXTENT(extent_longlong, long long)
EXTENT(extent_ulonglong, unsigned long long)

/* Both by NumPy's type number. A size of 0 marks a type that is left to the adapter. */
static const Loop EXTENTS[] = {
    NULL,        extent_byte, extent_ubyte, extent_short,    extent_ushort,   extent_int,
    extent_uint, extent_long, extent_ulong, extent_longlong, extent_ulonglong};
static const int ITEM_SIZES[] = {
    1, 1, 1, 2, 2, sizeof(int), sizeof(int), sizeof(long), sizeof(long), 8, 8, 4, 8, 0, 8, 16};

/* Gives every element to `loop`, in runs that are as long and as dense as the strides allow. */
static void visit(const Array *array, Py_ssize_t item_size, int parts, Loop loop, Tally *tally) {
    Py_ssize_t shape[MOST_AXES + 1], strides[MOST_AXES + 1], at[MOST_AXES + 1];
    int rank = 1;
    shape[0] = parts, strides[0] = item_size / parts; /* a complex number has two parts */
    for (int axis = 0; axis < array->rank; axis++) {
        Py_ssize_t size = array->shape[axis], stride = array->strides[axis];
        if (size == 0) return;
        if (size == 1) continue;
        int place = rank++;
        for (; place > 1 && llabs(strides[place - 1]) > llabs(stride); place--)
            shape[place] = shape[place - 1], strides[place] = strides[place - 1];
        shape[place] = size, strides[place] = stride;
    }
    Py_ssize_t count = shape[0], step = strides[0];
    int first = 1;
    if (count == 1 && rank > 1) count = shape[1], step = strides[first++];
    while (first < rank && strides[first] == count * step) count *= shape[first++];
    for (int axis = first; axis < rank; axis++) at[axis] = 0;
    for (const char *data = array->data;;) {
        loop(data, count, step, tally);
        int axis = first;
        for (; axis < rank && ++at[axis] == shape[axis]; axis++)
            data -= (shape[axis] - 1) * strides[axis], at[axis] = 0;
        if (axis >= rank) return;
        data += strides[axis];
    }
}

/* Leaves in `at` the index of the first NaN or infinity in C order. There must be one. */
static void find_first(const Array *array, int is_double, int wants_nan, Py_ssize_t *at) {
    memset(at, 0, array->rank * sizeof *at);
    for (const char *data = array->data;;) {
        double x = is_double ? *(const double *)data : *(const float *)data;
        if (wants_nan ? x != x : fabs(x) == INFINITY) return;
        int axis = array->rank - 1;
        for (; axis >= 0 && ++at[axis] == array->shape[axis]; axis--)
            data -= (array->shape[axis] - 1) * array->strides[axis], at[axis] = 0;
        if (axis < 0) return;
        data += array->strides[axis];
    }
}
