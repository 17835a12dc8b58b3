/* Estimates how long untraced work took, and adds that time to its row of the profile. An estimate
 * is for one model in one row, since the same launch can take longer in one range than in another.
 *
 * Untraced work first counts with the mean of the latest window of tracing. Once another window has
 * followed, it counts with the mean of both. So the total follows durations that drift, and a slow
 * first launch weighs little. One thread at a time. */
#pragma once

#include "core/profile/profile.h"
#include "core/resolve/launch.h"

struct durations {
    struct profile *profile;
    const struct models *models;
    struct map estimates; /* struct duration_estimate, by a hash of its model and row */
    size_t sweep_at;      /* the count at which those of models that are gone are next dropped */
};

/* A row of the profile's kernel_stats, or of its event_stats. Work that the filters leave out has
 * PROFILE_NONE. It still needs an estimate, since it keeps the GPU busy. */
struct timed_row_id {
    uint32_t row;
    bool is_transfer;
};

void durations_init(struct durations *durations, struct profile *profile,
                    const struct models *models);
void durations_free(struct durations *durations);

void durations_add_traced(struct durations *durations, const struct launch *launch,
                          struct timed_row_id row, uint64_t duration_ns);

/* Returns the estimate, which is `fallback_ns` if nothing was traced in the row. */
uint64_t durations_add_untraced(struct durations *durations, const struct launch *launch,
                                struct timed_row_id row, uint64_t fallback_ns);

/* Brings the profile up to date with all that has been traced. */
void durations_settle(struct durations *durations);
