#include "tool/diff/job_shares.h"

#include <math.h>

/* A row with this share of the job's change is a cause of it. */
#define CAUSE_LEAST_SHARE 0.25

/* A range with this much of the largest share explains the change as well as one around it. */
#define INNER_LEAST_SHARE 0.8

/* A count must grow or shrink by this factor to have changed. */
#define LEAST_COUNT_FACTOR 1.05

/* Each end of a period may cut an instance of the main loop. */
#define CUT_INSTANCES 2

static double instances_per_run(const struct compared_point *point, const struct change *change,
                                enum side side) {
    return change->sides[side].all_count / fmax((double)point->endings[side].count, 1);
}

/* The row's count in a run in which the main loop has as many instances as in BASE. */
static double scaled_count(const struct compared_point *point, const struct change *change,
                           enum side side) {
    double count = instances_per_run(point, change, side);

    /* A row whose count stayed the same does not follow the main loop. */
    const double *rounds = point->job.main_loop.counts;
    bool count_changed =
        instances_per_run(point, change, SIDE_BASE) != instances_per_run(point, change, SIDE_NEW);
    if (rounds[side] > 0 && count_changed)
        count *= rounds[SIDE_BASE] / rounds[side];
    return count;
}

/* The row's time in such a run. */
static double time_in_run_ns(const struct compared_point *point, const struct change *change,
                             enum change_time time, enum side side) {
    double count = scaled_count(point, change, side);
    if (count == 0)
        return 0;
    return count * change->times[time].values_ns[side];
}

static void compare_counts(const struct compared_point *point, struct change *change) {
    double base_count = scaled_count(point, change, SIDE_BASE);
    double new_count = scaled_count(point, change, SIDE_NEW);
    change->count_ratio = NAN;
    if (base_count == 0 || new_count == 0 || point->job.ranks_differ)
        return;

    const double *rounds = point->job.main_loop.counts;
    double fewest_rounds = fmin(rounds[SIDE_BASE], rounds[SIDE_NEW]);
    double least_factor = LEAST_COUNT_FACTOR;
    if (point->is_of_period && fewest_rounds > 0)
        least_factor = fmax(least_factor, 1 + CUT_INSTANCES / fewest_rounds);

    change->count_ratio = new_count / base_count;
    change->has_other_count = fmax(change->count_ratio, 1 / change->count_ratio) > least_factor;
}

/* The job's time in BASE, in the terms of the rows. NaN if it is not known. */
static double job_time_ns(const struct compared_point *point, enum change_time time) {
    const struct job_time_change *job = &point->job.times[time == CHANGE_GPU ? JOB_GPU : JOB_WALL];
    if (!job->is_known)
        return NAN;

    double time_ns = job->change.values_ns[SIDE_BASE];
    if (time == CHANGE_GPU)
        return time_ns;

    /* Rows add up their ranks, while the job's wall time is that of one. */
    size_t rank_count = point->endings[SIDE_BASE].items[0].ranks.count;
    return time_ns * (double)MAX(rank_count, 1);
}

void job_shares_set(struct compared_point *point) {
    VECTOR_FOR_EACH (change, &point->changes)
        compare_counts(point, change);

    for (int time = 0; time < CHANGE_TIME_COUNT; time++) {
        double job_ns = job_time_ns(point, time);
        VECTOR_FOR_EACH (change, &point->changes) {
            double added_ns = time_in_run_ns(point, change, time, SIDE_NEW) -
                              time_in_run_ns(point, change, time, SIDE_BASE);
            change->job_pct[time] = 100 * added_ns / job_ns;
        }
    }
}

/* The row's part of the growth of the job's time. One rank's growth may be all of the total's. */
static double share_of(const struct compared_point *point, enum job_time time,
                       const struct change *change) {
    enum change_time row_time = job_time_is_wall(time) ? CHANGE_WALL : CHANGE_GPU;
    double added_ns = change->job_pct[row_time] / 100 * job_time_ns(point, row_time);
    return added_ns / point->job.times[time].change.change_ns;
}

bool job_shares_is_cause(const struct compared_point *point, enum job_time time,
                         const struct change *change) {
    return share_of(point, time, change) >= CAUSE_LEAST_SHARE;
}

static bool is_better_cause(const struct compared_point *point, enum job_time time,
                            const struct change *change, const struct change *other) {
    if (change->depth != other->depth)
        return change->depth > other->depth;
    return share_of(point, time, change) > share_of(point, time, other);
}

const struct change *job_shares_find_cause(const struct compared_point *point, enum job_time time,
                                           bool among_kernels) {
    double largest_share = 0;
    VECTOR_FOR_EACH (change, &point->changes)
        if (change->is_kernel == among_kernels)
            largest_share = fmax(largest_share, share_of(point, time, change));
    double needed_share = fmax(CAUSE_LEAST_SHARE, INNER_LEAST_SHARE * largest_share);

    const struct change *cause = NULL;
    VECTOR_FOR_EACH (change, &point->changes) {
        bool is_candidate =
            change->is_kernel == among_kernels && share_of(point, time, change) >= needed_share;
        if (is_candidate && (!cause || is_better_cause(point, time, change, cause)))
            cause = change;
    }
    return cause;
}
