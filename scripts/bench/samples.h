/* Timings in pairs, the two of each taken back to back, so that both meet the same noise. */
#pragma once

#include <stddef.h>
#include <time.h>

enum side {
    BASELINE,
    SUBJECT
};

struct samples {
    double (*pairs)[2];
    size_t count;
};

double nanoseconds_by(clockid_t clock);
long number_from(const char *operand);

void samples_add(struct samples *samples, const double pair[2]);

/* Prints the baseline's median, that times the median ratio, and the ratio. Frees the samples. */
void samples_print(struct samples *samples);
