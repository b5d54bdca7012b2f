#include "scripts/bench/samples.h"

#include "tests/support/expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double nanoseconds_by(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

long number_from(const char *operand)
{
    char *end;
    long number = strtol(operand, &end, 10);
    if (number <= 0 || *end)
        FAIL("%s is not a positive number", operand);
    return number;
}

void samples_add(struct samples *samples, const double pair[2])
{
    samples->pairs = reallocarray(samples->pairs, samples->count + 1, sizeof *samples->pairs);
    EXPECT(samples->pairs);
    memcpy(samples->pairs[samples->count++], pair, sizeof *samples->pairs);
}

typedef double figure(const double *pair);

static double baseline_of(const double *pair)
{
    return pair[BASELINE];
}

static double ratio_of(const double *pair)
{
    return pair[SUBJECT] / pair[BASELINE];
}

static int compare(const void *left, const void *right, void *context)
{
    figure *of = *(figure **)context;
    return (of(left) > of(right)) - (of(left) < of(right));
}

static double median(const struct samples *samples, figure *of)
{
    qsort_r(samples->pairs, samples->count, sizeof *samples->pairs, compare, &of);
    return of(samples->pairs[samples->count / 2]);
}

void samples_print(struct samples *samples)
{
    EXPECT(samples->count > 0);
    double baseline = median(samples, baseline_of);
    double ratio = median(samples, ratio_of);
    printf("%.2f\t%.2f\t%.4f", baseline, baseline * ratio, ratio);
    free(samples->pairs);
}
