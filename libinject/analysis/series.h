/* A GPU's utilisation over a whole run in a fixed number of buckets, which widen as the run grows.
 * Zero-initialised means empty. One thread at a time. */
#pragma once

#include "base/util.h"

#define SERIES_BUCKETS 256

enum series_value { SERIES_SM, SERIES_MEMORY, SERIES_DRAM, SERIES_VALUE_COUNT };

struct series_bucket {
    double busy_ns;                  /* the union of all GPU work */
    double kernel_ns;                /* the sum of kernel durations */
    double valued_ns;                /* the part of that with counter values */
    double sums[SERIES_VALUE_COUNT]; /* percent times nanoseconds */
};

struct series {
    uint64_t start_ns;
    uint32_t shift; /* a bucket lasts 2^shift ns */
    uint32_t count;
    struct series_bucket buckets[SERIES_BUCKETS];
};

void series_add_busy(struct series *series, uint64_t start_ns, uint64_t end_ns);

/* `values` is NULL for a kernel without counters. */
void series_add_kernel(struct series *series, uint64_t start_ns, uint64_t end_ns,
                       const float *values);

/* A bucket's value over its whole length, idle time included. NaN if too little was measured. */
double series_value(const struct series *series, uint32_t bucket, enum series_value value);
