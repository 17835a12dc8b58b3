/* A row of a comparison, which is one range or kernel: what each run of the two sides measured, and
 * what that comes to. One thread at a time. */
#pragma once

#include "core/summary/summary.h"
#include "tool/diff/time_change.h"

/* The throughputs that are compared: SM, memory and DRAM, in that order. */
#define CHANGE_ROLE_COUNT 3

/* What the runs of one side say of a row. */
struct change_side {
    size_t run_count;  /* the runs that have the row */
    size_t latest_run; /* the number of the last of those */

    /* Sums over the runs. */
    uint64_t instance_count; /* the timed instances */
    double all_count;        /* all instances; work outside ranges has one in each run */
    uint64_t kernel_count;

    /* A value from each run that has one. */
    VECTOR(double) medians_ns;
    VECTOR(double) roles[CHANGE_ROLE_COUNT];

    uint32_t lower_bounds; /* a bit for each metric_role that some run only bounds from below */
};

struct throughput_change {
    double values[SIDE_COUNT];
    bool is_lower_bound[SIDE_COUNT];
    double noise; /* in percentage points; known only with repeats on both sides */
};

/* Which of a row's times. */
enum change_time { CHANGE_GPU, CHANGE_WALL, CHANGE_TIME_COUNT };

struct change {
    bool is_kernel;
    const char *domain;
    const char *name; /* a range's path, or a kernel's full name */
    uint32_t depth;   /* a range's depth */

    /* For a kernel. A range has "" and zeros. */
    const char *short_name;
    const char *label; /* tells it from the other kernels, for people */
    uint32_t label_index;
    uint32_t grid[3];
    uint32_t block[3];

    /* What was observed. Each run gives the split time of its mean instance. */
    struct change_side sides[SIDE_COUNT];
    split_time_list run_times[CHANGE_TIME_COUNT][SIDE_COUNT];

    /* Set by change_judge. */
    double medians_ns[SIDE_COUNT];
    struct time_change times[CHANGE_TIME_COUNT]; /* of the mean instance */
    struct throughput_change roles[CHANGE_ROLE_COUNT];
    enum verdict verdict; /* on the GPU time */

    /* Set by job_shares_set: what the row adds to the job's time, in percent of that. NaN if the
     * job's is not known. */
    double job_pct[CHANGE_TIME_COUNT];

    /* Set by job_shares_set: how many times as often the row runs in NEW, for as many instances of
     * the main loop. NaN if the counts do not compare. */
    double count_ratio;
    bool has_other_count; /* by more than chance */

    /* Set by gate_apply. */
    bool can_be_blamed; /* the row is of the kind that can be blamed for a regression */
    bool fails;         /* the row is much of the reason why the job fails */
};

/* These add what a run measured. Runs are numbered from 1. False when memory ran out. */
bool change_observe_range(struct change *change, enum side side, size_t run,
                          const struct summary *summary, const struct range_row *row);
bool change_observe_kernel(struct change *change, enum side side, size_t run,
                           const struct kernel_row *row, const struct sketch *durations);

/* False when memory ran out. */
bool change_judge(struct change *change);
void change_free(struct change *change);

/* `role` is ROLE_SM, ROLE_MEMORY or ROLE_DRAM. */
static inline const struct throughput_change *change_throughput(const struct change *change,
                                                                enum metric_role role) {
    return &change->roles[role - ROLE_SM];
}
