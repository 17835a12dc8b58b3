/* One range or kernel on the two sides of a comparison: what each run measured, and what that
 * comes to. One thread at a time. */
#pragma once

#include "analysis/noise.h"
#include "analysis/summary.h"

enum side { SIDE_BASE, SIDE_NEW, SIDE_COUNT };

/* A side has enough data with this many runs, or this many timed instances in all. */
#define CHANGE_LEAST_RUNS 3
#define CHANGE_LEAST_INSTANCES 5

/* The throughput figures that are compared are the roles from ROLE_SM on: SM, memory and DRAM. */
#define CHANGE_ROLE_COUNT 3

enum verdict {
    VERDICT_UNCHANGED, /* within the noise */
    VERDICT_SLOWER,
    VERDICT_FASTER,
    VERDICT_APPEARED,
    VERDICT_VANISHED,
    VERDICT_TOO_LITTLE_DATA,
    VERDICT_NO_GPU_TIME,
    VERDICT_COUNT
};

struct change_side {
    size_t run_count; /* of those that have the row */
    size_t latest_run;
    uint64_t instance_count; /* timed ones */
    uint64_t kernel_count;
    VECTOR(double) medians_ns;
    struct distribution latest;
    double resolution_ns;
    VECTOR(double) roles[CHANGE_ROLE_COUNT];
};

struct throughput_change {
    double values[SIDE_COUNT];
    double noise; /* in percentage points; known only with repeats on both sides */
};

struct change {
    bool is_kernel;
    const char *domain;
    const char *name; /* a range's path, or a kernel's full name */
    const char *short_name;
    uint32_t grid[3];
    uint32_t block[3];
    struct change_side sides[SIDE_COUNT];

    /* Set by change_judge. */
    double medians_ns[SIDE_COUNT];
    double change_pct;
    double noise_pct;
    bool noise_from_instances;
    bool lacks_repeats; /* it is within the noise only because so few values estimate that */
    struct throughput_change roles[CHANGE_ROLE_COUNT];
    enum verdict verdict;

    bool gated;
    bool fails;
};

/* Adds what the run, counted from 1, measured. False when memory ran out. */
bool change_observe(struct change *change, enum side side, size_t run,
                    const struct distribution *times, const struct kernel_totals *totals);
void change_judge(struct change *change);
void change_free(struct change *change);
