/* The two passes behind a summary. Each sees the elements as doubles, a block at a time. */
#include "kernels.h"

#define SURVEY_BLOCK 1024
#define MOST_BINS 32

typedef struct Survey {
    Tally tally; /* first, so that `visit` can hand the whole on */
    void (*pass)(struct Survey *); /* it empties the block */
    long long negative, positive; /* with the infinities */
    double start, bins_a_unit, mean, count;
    long long bins[MOST_BINS];
    int bin_count, filled;
    double block[SURVEY_BLOCK];
} Survey;

/* Counts the elements by kind, and finds the extremes of the finite ones. */
WIDE static void count_block(Survey *survey) {
    Tally *tally = &survey->tally;
    long long nan = 0, above = 0, below = 0, negative = 0, positive = 0;
    double low = tally->low, high = tally->high;
    int size = survey->filled;
#pragma omp simd reduction(+ : nan, above, below, negative, positive) reduction(min : low) reduction(max : high)
    for (int at = 0; at < size; at++) {
        double x = survey->block[at];
        double least = x > -INFINITY ? x : INFINITY, most = x < INFINITY ? x : -INFINITY;
        nan += x != x, above += x == INFINITY, below += x == -INFINITY;
        negative += x < 0, positive += x > 0;
        low = least < low ? least : low, high = most > high ? most : high;
    }
    tally->low = low, tally->high = high;
    tally->nan += nan, tally->pos_inf += above, tally->neg_inf += below;
    survey->negative += negative, survey->positive += positive, survey->filled = 0;
}

/* Counts the finite elements into bins, and follows their mean and their squares about it. */
WIDE static void bin_block(Survey *survey) {
    double scale = survey->tally.scale, start = survey->start, bins_a_unit = survey->bins_a_unit;
    double count = 0, mean = 0, squares = 0;
    int size = survey->filled, places[SURVEY_BLOCK];
    /* Neighbours often share a bin, and each count would then wait for the one before. */
    int tables[4][MOST_BINS + 1] = {{0}};
    survey->filled = 0;
#pragma omp simd reduction(+ : mean)
    for (int at = 0; at < size; at++) {
        double x = survey->block[at] * scale, place = (x - start) * bins_a_unit;
        mean += fabs(x) < INFINITY ? x : 0;
        places[at] = (int)(place >= 0 && place < MOST_BINS ? place : MOST_BINS);
    }
    for (int at = 0; at < size; at++) tables[at & 3][places[at]]++;
    for (int bin = 0; bin < survey->bin_count; bin++) {
        int total = tables[0][bin] + tables[1][bin] + tables[2][bin] + tables[3][bin];
        survey->bins[bin] += total, count += total;
    }
    if (!count) return;
    mean /= count;
#pragma omp simd reduction(+ : squares)
    for (int at = 0; at < size; at++) {
        double gap = survey->block[at] * scale - mean;
        squares += fabs(gap) < INFINITY ? gap * gap : 0;
    }
    double share = count / (survey->count + count), gap = mean - survey->mean;
    survey->tally.squares += squares + gap * gap * survey->count * share;
    survey->mean += gap * share, survey->count += count;
}

#define LOAD(NAME, T)                                                                             \
    WIDE static void NAME(const char *data, Py_ssize_t count, Py_ssize_t step, Tally *tally) {    \
        Survey *survey = (Survey *)tally;                                                         \
        while (count > 0) {                                                                       \
            int size = SURVEY_BLOCK - survey->filled;                                             \
            double *block = survey->block + survey->filled;                                       \
            size = count < size ? (int)count : size;                                              \
            if (step == sizeof(T))                                                                \
                for (int at = 0; at < size; at++) block[at] = (double)((const T *)data)[at];      \
            else                                                                                  \
                for (int at = 0; at < size; at++) block[at] = (double)*(const T *)(data + at * step);\
            data += size * step, count -= size, survey->filled += size;                           \
            if (survey->filled == SURVEY_BLOCK) survey->pass(survey);                             \
        }                                                                                         \
    }
LOAD(load_int, int)
LOAD(load_long, long)
LOAD(load_longlong, long long)
LOAD(load_float, float)
LOAD(load_double, double)

/* By NumPy's type number. The other types are left to NumPy. */
static const Loop LOADS[16] = {
    [5] = load_int, [7] = load_long, [9] = load_longlong, [11] = load_float, [12] = load_double};
