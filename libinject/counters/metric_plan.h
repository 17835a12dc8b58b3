/* The metrics to collect on a chip, scheduled and ready to evaluate. It needs no GPU.
 * One thread at a time per plan. */
#pragma once

#include "base/string_table.h"
#include "counters/metric_host.h"
#include "record/event.h"

struct metric_plan {
    struct metric_host host;
    struct string_table texts;
    size_t count;
    const char *names[METRIC_SET_MAX];
    struct metric_entry entries[METRIC_SET_MAX]; /* their names are not set */
    uint32_t lower_bound_roles;
    struct buffer config;
    size_t passes;
    struct buffer notices; /* a line for each requested metric that was left out */
};

/* For the range profiler. `requested` is a comma-separated list of metrics and sets. Duration is
 * always there, and the throughput set unless `only_requested`. */
int metric_plan_for_ranges(struct metric_plan *plan, const struct cupti *cupti, const char *chip,
                           const char *requested, bool only_requested, struct error *error);

/* For sampling: the best throughput metrics that the chip offers in one pass, then those of
 * `requested` that still fit. */
int metric_plan_for_sampling(struct metric_plan *plan, const struct cupti *cupti, const char *chip,
                             const char *requested, struct error *error);

/* Writes plan->count values. */
int metric_plan_evaluate(struct metric_plan *plan, const uint8_t *image, size_t image_bytes,
                         size_t index, double *values, struct error *error);

void metric_plan_free(struct metric_plan *plan);
