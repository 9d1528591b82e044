/* The two passes behind a summary. Each sees the elements a block at a time, in any order. */
#include <float.h>
#include <limits.h>

#include "kernels.h"

#define SURVEY_BLOCK 4096 /* so that a lane's count of one bin fits a byte */
#define MOST_BINS 32
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SIMD(...) PRAGMA(omp simd __VA_ARGS__)

struct Survey;
typedef void (*Pass)(const char *, int, struct Survey *);

typedef struct Survey {
    Tally tally; /* first, so that `visit` can hand the whole on */
    Pass pass;
    long long negative, positive; /* with the infinities */
    double start, bins_a_unit, mean, count;
    long long bins[MOST_BINS];
    int bin_count, item_size, filled;
    double gathered[SURVEY_BLOCK];
} Survey;

/* Counts the elements by kind, and finds the extremes of the finite ones. The counters are as wide
   as the elements, so that both fit the same vectors. */
#define COUNTS(NAME, T, COUNTER, MOST)                                                            \
    WIDE static void NAME(const char *data, int size, Survey *survey) {                           \
        Tally *tally = &survey->tally;                                                            \
        T most = MOST, least = -most - 1, low = most, high = least;                               \
        COUNTER negative = 0, positive = 0, nan = 0, above = 0, below = 0;                        \
        SIMD(reduction(+ : negative, positive, nan, above, below)                                 \
             reduction(min : low) reduction(max : high))                                          \
        for (int at = 0; at < size; at++) {                                                       \
            T x = ((const T *)data)[at];                                                          \
            COUNTER is_above = x > most, is_below = x < least;                                    \
            T for_low = is_below ? most : x, for_high = is_above ? least : x;                     \
            negative += x < 0, positive += x > 0;                                                 \
            nan += x != x, above += is_above, below += is_below;                                  \
            low = for_low < low ? for_low : low, high = for_high > high ? for_high : high;        \
        }                                                                                         \
        survey->negative += negative, survey->positive += positive;                               \
        tally->nan += nan, tally->pos_inf += above, tally->neg_inf += below;                      \
        if (nan + above + below == size) return;                                                  \
        tally->low = fmin(tally->low, (double)low), tally->high = fmax(tally->high, (double)high); \
    }

/* Adds a block's bins, and its sums about `pivot`, to those of the blocks before. */
WIDE static void add_block(const int *places, int size, double pivot, double sum, double squares,
                           Survey *survey) {
    unsigned char bytes[SURVEY_BLOCK];
    int padded = (size + 31) & ~31;
    double count = 0;
    for (int at = 0; at < size; at++) bytes[at] = (unsigned char)places[at];
    memset(bytes + size, MOST_BINS, padded - size);
    /* Comparing 32 at once with each bin is quicker than counting them one by one. */
    for (unsigned char bin = 0; bin < survey->bin_count; bin++) {
        unsigned char hits[32] = {0};
        int total = 0;
        for (int at = 0; at < padded; at += 32) {
            _Pragma("GCC unroll 1") for (int k = 0; k < 32; k++) hits[k] += bytes[at + k] == bin;
        }
        for (int k = 0; k < 32; k++) total += hits[k];
        survey->bins[bin] += total, count += total;
    }
    if (!count) return;
    double share = count / (survey->count + count), gap = pivot - survey->mean + sum / count;
    survey->tally.squares += fmax(squares - sum * sum / count, 0);
    survey->tally.squares += gap * gap * survey->count * share;
    survey->mean += gap * share, survey->count += count;
}

/* Counts the finite elements into bins, and follows their mean and their squares about it. */
#define BINS(NAME, T)                                                                             \
    WIDE static void NAME(const char *data, int size, Survey *survey) {                           \
        double scale = survey->tally.scale, start = survey->start, rate = survey->bins_a_unit;    \
        double sum = 0, squares = 0, pivot = survey->mean;                                        \
        int places[SURVEY_BLOCK];                                                                 \
        /* It is near enough to the mean for the squares to keep their digits. */                 \
        for (int at = 0, seen = 0; !survey->count && seen < 32 && at < size; at++) {              \
            double x = (double)((const T *)data)[at] * scale;                                     \
            if (fabs(x) < INFINITY) pivot += (x - pivot) / ++seen;                                \
        }                                                                                         \
        SIMD(reduction(+ : sum, squares))                                                         \
        for (int at = 0; at < size; at++) {                                                       \
            double x = (double)((const T *)data)[at] * scale, place = (x - start) * rate;         \
            double gap = fabs(x) < INFINITY ? x - pivot : 0;                                      \
            places[at] = (int)(fabs(place) < MOST_BINS ? place : MOST_BINS);                      \
            sum += gap, squares += gap * gap;                                                     \
        }                                                                                         \
        add_block(places, size, pivot, sum, squares, survey);                                     \
    }

#define PASSES(NAME, T, COUNTER, MOST) COUNTS(counts_##NAME, T, COUNTER, MOST) BINS(bins_##NAME, T)
PASSES(int, int, int, INT_MAX)
PASSES(long, long, long, LONG_MAX)
PASSES(longlong, long long, long long, LLONG_MAX)
PASSES(float, float, int32_t, FLT_MAX)
PASSES(double, double, int64_t, DBL_MAX)

/* By NumPy's type number. The other types are left to NumPy. */
static const Pass COUNTING[16] = {[5] = counts_int, [7] = counts_long, [9] = counts_longlong,
                                  [11] = counts_float, [12] = counts_double};
static const Pass BINNING[16] = {[5] = bins_int, [7] = bins_long, [9] = bins_longlong,
                                 [11] = bins_float, [12] = bins_double};

static void flush(Survey *survey) {
    if (survey->filled) survey->pass((const char *)survey->gathered, survey->filled, survey);
    survey->filled = 0;
}

/* A long dense run is read where it lies. Other elements are gathered until they fill a block. */
static void survey_run(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {
    Survey *survey = (Survey *)tally;
    while (count > 0) {
        int is_dense = step == survey->item_size && count >= SURVEY_BLOCK / 4;
        int room = SURVEY_BLOCK - (is_dense ? 0 : survey->filled);
        int size = count < room ? (int)count : room;
        char *target = (char *)survey->gathered + survey->filled * survey->item_size;
        if (is_dense)
            survey->pass(data, size, survey);
        else if (step == survey->item_size)
            memcpy(target, data, size * step);
        else if (survey->item_size == 8)
            for (int at = 0; at < size; at++) memcpy(target + at * 8, data + at * step, 8);
        else
            for (int at = 0; at < size; at++) memcpy(target + at * 4, data + at * step, 4);
        data += size * step, count -= size, survey->filled += is_dense ? 0 : size;
        if (survey->filled == SURVEY_BLOCK) flush(survey);
    }
}
