#include "core/aggregate/durations.h"

#define FIRST_SWEEP_AT 4096
/* Past this, estimates start anew. */
#define MAX_ESTIMATES 65536

struct time_sum {
    uint64_t count;
    uint64_t total_ns;
};

/* In order of time: the earlier window, the work between, the latest window, the work after. */
struct duration_estimate {
    uint64_t model_serial;
    uint32_t model_id;
    struct timed_row_id row;
    uint32_t tracing_window; /* the latest */

    struct time_sum earlier;
    struct time_sum between;
    struct time_sum latest;
    struct time_sum after;
};

void durations_init(struct durations *durations, struct profile *profile,
                    const struct models *models) {
    *durations =
        (struct durations){profile, models, MAP_OF(struct duration_estimate), FIRST_SWEEP_AT};
}

void durations_free(struct durations *durations) {
    map_free(&durations->estimates);
}

static void sum_add(struct time_sum *sum, uint64_t duration_ns) {
    sum->count++;
    sum->total_ns += duration_ns;
}

/* The sum is not empty. */
static uint64_t time_of(uint64_t count, struct time_sum sum) {
    return (uint64_t)((double)count * (double)sum.total_ns / (double)sum.count + 0.5);
}

static struct time_sum both_windows(const struct duration_estimate *estimate) {
    return (struct time_sum){estimate->earlier.count + estimate->latest.count,
                             estimate->earlier.total_ns + estimate->latest.total_ns};
}

/* A change for the shorter wraps around. */
static void change_time(struct profile *profile, struct timed_row_id row, uint64_t change_ns) {
    if (row.row == PROFILE_NONE)
        return;
    if (row.is_transfer) {
        profile->event_stats.items[row.row].time_ns += change_ns;
        return;
    }

    profile->kernel_stats.items[row.row].untraced_ns += change_ns;
    profile->processes.items->gpu_time_ns += change_ns;
}

/* A row that proved to be warm-up has been emptied. */
static bool is_empty(const struct profile *profile, struct timed_row_id row) {
    if (row.row == PROFILE_NONE)
        return true;
    if (row.is_transfer)
        return !profile->event_stats.items[row.row].count;
    return !profile->kernel_stats.items[row.row].untraced_count;
}

static void settle(struct profile *profile, struct duration_estimate *estimate) {
    struct time_sum *between = &estimate->between;
    if (!between->count || is_empty(profile, estimate->row))
        return;

    uint64_t better_ns = time_of(between->count, both_windows(estimate));
    change_time(profile, estimate->row, better_ns - between->total_ns);
    between->total_ns = better_ns;
}

void durations_settle(struct durations *durations) {
    MAP_FOR_EACH (struct duration_estimate, estimate, &durations->estimates)
        settle(durations->profile, estimate);
}

static void make_room(struct durations *durations) {
    struct map *estimates = &durations->estimates;
    durations_settle(durations);
    MAP_FOR_EACH (struct duration_estimate, estimate, estimates)
        if (!models_have(durations->models, estimate->model_id, estimate->model_serial))
            map_remove(estimates, map_key_of(estimate));

    if (estimates->count >= MAX_ESTIMATES)
        map_free(estimates);
    durations->sweep_at = estimates->count + MAX(estimates->count / 2, FIRST_SWEEP_AT);
}

static uint64_t key_of(const struct launch *launch, struct timed_row_id row) {
    if (row.row == PROFILE_NONE)
        return hash_combine(launch->model->serial, launch->origin.scope->hash + PROFILE_NONE);
    return hash_combine(launch->model->serial, row.is_transfer ? ~(uint64_t)row.row : row.row);
}

/* NULL if none is needed, or memory ran out. A graph's replica alone places its work. */
static struct duration_estimate *estimate_of(struct durations *durations,
                                             const struct launch *launch, struct timed_row_id row) {
    if (!launch->model || (row.row == PROFILE_NONE && launch->kind == CALL_GRAPH))
        return NULL;

    uint64_t key = key_of(launch, row);
    struct duration_estimate *estimate = map_find(&durations->estimates, key);
    if (estimate)
        return estimate;

    if (durations->estimates.count >= durations->sweep_at)
        make_room(durations);

    estimate = map_insert(&durations->estimates, key);
    if (profile_check(durations->profile, estimate))
        *estimate = (struct duration_estimate){launch->model->serial, launch->model->id, row};
    return estimate;
}

void durations_add_traced(struct durations *durations, const struct launch *launch,
                          struct timed_row_id row, uint64_t duration_ns) {
    struct duration_estimate *estimate = estimate_of(durations, launch, row);
    if (!estimate)
        return;

    if (launch->origin.tracing_window > estimate->tracing_window) {
        settle(durations->profile, estimate);
        *estimate = (struct duration_estimate){
            .model_serial = estimate->model_serial,
            .model_id = estimate->model_id,
            .row = row,
            .tracing_window = launch->origin.tracing_window,
            .earlier = estimate->latest,
            .between = estimate->after,
        };
    }
    sum_add(&estimate->latest, duration_ns);
}

uint64_t durations_add_untraced(struct durations *durations, const struct launch *launch,
                                struct timed_row_id row, uint64_t fallback_ns) {
    struct duration_estimate *estimate = estimate_of(durations, launch, row);
    if (!estimate)
        return fallback_ns;

    uint64_t duration_ns = fallback_ns;
    if (launch->origin.tracing_window < estimate->tracing_window) {
        duration_ns = time_of(1, both_windows(estimate));
        sum_add(&estimate->between, duration_ns);
    } else {
        if (estimate->latest.count)
            duration_ns = time_of(1, estimate->latest);
        if (duration_ns)
            sum_add(&estimate->after, duration_ns);
    }

    change_time(durations->profile, row, duration_ns);
    return duration_ns;
}
