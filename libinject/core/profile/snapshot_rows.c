#include "core/profile/snapshot_rows.h"

#include <math.h>

#include "core/names/collectives.h"
#include "core/names/range_name.h"
#include "core/profile/measurement.h"

/* A launch configuration is stored as a list of its words, up to its setup. */
#define CONFIG_WORDS (offsetof(struct launch_config, setup) / sizeof(uint32_t))

static void fields_fact(struct snapshot_fields *fields, struct profile_fact *fact) {
    field_string(fields, &fact->key);
    field_string(fields, &fact->value);
}

static void fields_observed(struct snapshot_fields *fields, struct observed *observed) {
    field_u64(fields, &observed->first_ns);
    field_u64(fields, &observed->last_ns);
}

static void fields_step_totals(struct snapshot_fields *fields, struct step_totals *steps) {
    field_string(fields, &steps->name);
    field_u32(fields, &steps->traits);
    field_u64(fields, &steps->start_ns);
    field_u64(fields, &steps->window_ns);
    field_u64(fields, &steps->overhead_ns);
    FIELD_ARRAY(fields, steps->counts);
    FIELD_ARRAY(fields, steps->costs_ns);
    field_u64(fields, &steps->unslowed_count);
    FIELD_ARRAY(fields, steps->unslowed_costs_ns);
    field_u32(fields, &steps->source);
    if (steps->source >= STEP_SOURCE_COUNT)
        steps->source = STEPS_FROM_RANGE;
}

void row_process(struct snapshot_fields *fields, struct profile_process *process) {
    size_t fact_count = field_count(fields, process->facts.count);
    for (size_t i = 0; i < fact_count; i++) {
        struct profile_fact fact = ITEM_OR_BLANK(fields, process->facts.items[i]);
        fields_fact(fields, &fact);
        if (fields_have_read(fields))
            profile_check(fields->profile, vector_push(&process->facts, fact));
    }

    field_bool(fields, &process->complete);
    fields_observed(fields, &process->observed);
    field_u64(fields, &process->kernel_count);
    field_u64(fields, &process->gpu_time_ns);
    FIELD_ARRAY(fields, process->lost);
    fields_step_totals(fields, &process->steps);
}

static void fields_series(struct snapshot_fields *fields, struct series *series) {
    field_u64(fields, &series->start_ns);
    field_shift(fields, &series->shift);
    field_u32(fields, &series->count);
    if (series->count > SERIES_BUCKETS)
        series->count = SERIES_BUCKETS;

    for (uint32_t i = 0; i < series->count; i++) {
        struct series_bucket *bucket = &series->buckets[i];
        field_double(fields, &bucket->busy_ns);
        field_double(fields, &bucket->kernel_ns);
        field_double(fields, &bucket->valued_ns);
        for (int value = 0; value < SERIES_VALUE_COUNT; value++)
            field_double(fields, &bucket->sums[value]);
    }
}

static void fields_holes(struct snapshot_fields *fields, struct profile_device *device) {
    field_u64(fields, &device->observed.holes_ns[HOLE_PAUSED]);
    if (!device->observed.holes_ns[HOLE_PAUSED])
        return;

    for (uint32_t i = 0; i < device->series.count; i++)
        field_double(fields, &device->series.buckets[i].holes_ns);
}

void row_device(struct snapshot_fields *fields, struct profile_device *device) {
    field_u32(fields, &device->facts.id);
    field_string(fields, &device->facts.name);
    field_string(fields, &device->facts.uuid);
    FIELD_ARRAY(fields, device->facts.attributes);

    fields_observed(fields, &device->observed);
    field_u64(fields, &device->busy_ns);
    field_u64(fields, &device->peak_allocated_bytes);
    field_u64(fields, &device->memory_mhz);
    field_u64(fields, &device->throttle_reasons);
    field_sketch(fields, &device->sm_mhz);
    fields_series(fields, &device->series);
    fields_holes(fields, device);
}

static void fields_use(struct snapshot_fields *fields, struct device_use *use) {
    size_t sum_count = field_count(fields, USE_COUNT);
    for (size_t i = 0; i < sum_count; i++) {
        double dropped = 0;
        field_double(fields, i < USE_COUNT ? &use->sums[i] : &dropped);
    }

    size_t gap_count = field_count(fields, IDLE_GAPS_KEPT);
    for (size_t i = 0; i < gap_count; i++) {
        struct idle_gap gap = ITEM_OR_BLANK(fields, use->gaps[i]);
        field_u64(fields, &gap.start_ns);
        field_u64(fields, &gap.duration_ns);
        field_string(fields, &gap.range);
        field_string(fields, &gap.call);
        if (fields_have_read(fields))
            device_use_add_gap(use, &gap);
    }
}

void row_device_use(struct snapshot_fields *fields, struct profile_device *device) {
    fields_use(fields, &device->use);

    size_t count = field_count(fields, device->config_times.count);
    for (size_t i = 0; i < count; i++) {
        struct config_time time = ITEM_OR_BLANK(fields, device->config_times.items[i]);
        field_reference(fields, ROW_CONFIG, &time.config);
        field_u64(fields, &time.time_ns);
        if (fields_have_read(fields))
            profile_check(fields->profile, vector_push(&device->config_times, time));
    }
}

void row_pool(struct snapshot_fields *fields, struct profile_pool *pool) {
    field_reference(fields, ROW_GROUP, &pool->peak_group);
    field_u32(fields, &pool->device);
    field_bool(fields, &pool->is_allocator);
    field_u64(fields, &pool->peak_bytes);
    field_u64(fields, &pool->peak_reserved_bytes);
    field_u64(fields, &pool->peak_ns);

    struct levels *levels = &pool->levels;
    field_u64(fields, &levels->start_ns);
    field_shift(fields, &levels->shift);
    size_t count = field_numbers(fields, levels->highest_bytes, levels->count, LEVELS_BUCKETS);
    if (!fields->writing)
        levels->count = (uint32_t)count;

    field_u64(fields, &pool->net_bytes);
}

static enum range_row_kind range_kind(const struct profile_range *range) {
    if (range->is_variant)
        return ROW_IS_VARIANT;
    return range->is_start_end ? ROW_IS_START_END : ROW_IS_PUSH_POP;
}

void row_range_key(struct snapshot_fields *fields, struct profile_range *range) {
    field_optional_reference(fields, ROW_RANGE, &range->parent);
    field_string(fields, &range->domain); /* a variant's call stack */
    field_string(fields, &range->name);   /* a variant's input shapes */

    uint32_t kind = range_kind(range);
    field_u32(fields, &kind);
    if (!fields->writing) {
        range->is_variant = kind == ROW_IS_VARIANT;
        range->is_start_end = kind == ROW_IS_START_END;
    }
}

static void spread_add(struct spread *spread, const struct spread *added) {
    if (!spread->count || added->min < spread->min)
        spread->min = added->min;
    if (!spread->count || added->max > spread->max) {
        spread->max = added->max;
        spread->max_process = added->max_process;
    }
    spread->count += added->count;
}

/* Writes the spread, or returns the one that was read. */
static struct spread fields_spread(struct snapshot_fields *fields, const struct spread *spread) {
    struct spread stored = ITEM_OR_BLANK(fields, *spread);
    field_u32(fields, &stored.count);
    if (stored.count) {
        field_reference(fields, ROW_PROCESS, &stored.max_process);
        field_u64(fields, &stored.min);
        field_u64(fields, &stored.max);
    }
    return stored;
}

/* One process's snapshot stores no spread. If the range ran in it, `total` is its only figure. */
static void merge_spread(struct snapshot_fields *fields, struct spread *spread,
                         struct spread stored, bool has_run, uint64_t total) {
    if (!stored.count && has_run) {
        uint32_t process = (uint32_t)fields->profile->processes.count - 1;
        stored = (struct spread){.count = 1, .max_process = process, .min = total, .max = total};
    }

    if (fields_have_read(fields) && stored.count)
        spread_add(spread, &stored);
}

static void fields_part(struct snapshot_fields *fields, struct profile_range *range) {
    uint64_t part = range->part;
    field_u64(fields, &part);
    if (!fields->writing)
        range->part = part % PART_COUNT;
}

static void fields_untraced(struct snapshot_fields *fields, struct profile_range *range) {
    field_sketch(fields, &range->unslowed_wall);
    field_sum(fields, &range->untraced_count);
    field_sum(fields, &range->untraced_gpu_ns);
    field_sum(fields, &range->estimated.span_ns);
    field_sum(fields, &range->estimated.busy_ns);
    field_sum(fields, &range->estimated.short_idle_ns);
    field_sum(fields, &range->estimated.graph_idle_ns);
}

void row_range_figures(struct snapshot_fields *fields, struct profile_range *range) {
    const struct profile_range before = *range;
    field_sum(fields, &range->count);
    field_sum(fields, &range->disturbed_count);
    field_sum(fields, &range->unfinished_count);
    field_sum(fields, &range->busy_ns);
    field_sum(fields, &range->borrowed_ns);
    field_sketch(fields, &range->wall);
    field_sketch(fields, &range->gpu);
    field_sketch(fields, &range->span);
    field_double_sum(fields, &range->sampled_ns);
    field_double_sum(fields, &range->pure_ns);
    fields_part(fields, range);
    field_bool(fields, &(bool){true}); /* no longer used */
    field_sum(fields, &range->self_ns);

    struct spread wall_spread = fields_spread(fields, &range->wall_spread);
    struct spread gpu_spread = fields_spread(fields, &range->gpu_spread);

    /* Snapshots of version 0.1 do not tell short gaps from long ones. */
    if (fields_are_used_up(fields))
        range->short_idle_ns += subtract_or_zero(range->span.total - before.span.total,
                                                 range->busy_ns - before.busy_ns);
    field_sum(fields, &range->short_idle_ns);
    field_sum(fields, &range->graph_idle_ns);
    field_double_sum(fields, &range->doubled_ns);
    if (!fields_are_used_up(fields))
        fields_untraced(fields, range);

    bool has_run = range->count != before.count;
    merge_spread(fields, &range->wall_spread, wall_spread, has_run,
                 profile_range_wall_ns(range) - profile_range_wall_ns(&before));
    merge_spread(fields, &range->gpu_spread, gpu_spread, has_run,
                 profile_range_gpu_ns(range) - profile_range_gpu_ns(&before));
}

void row_group(struct snapshot_fields *fields, uint32_t *ranges, size_t count) {
    for (size_t i = 0; i < count; i++)
        field_reference(fields, ROW_RANGE, &ranges[i]);
}

void row_config_key(struct snapshot_fields *fields, struct launch_config *config) {
    uint32_t words[CONFIG_WORDS];
    memcpy(words, config, sizeof words);

    size_t count = field_count(fields, CONFIG_WORDS);
    for (size_t i = 0; i < count; i++) {
        uint32_t dropped = 0;
        if (i == offsetof(struct launch_config, symbol) / sizeof *words)
            field_string(fields, &words[i]);
        else
            field_u32(fields, i < CONFIG_WORDS ? &words[i] : &dropped);
    }

    if (!fields->writing)
        memcpy(config, words, sizeof words);
}

void row_config_figures(struct snapshot_fields *fields, struct profile_config *config) {
    size_t stream_count = field_count(fields, config->stream_count);
    for (size_t i = 0; i < stream_count; i++) {
        struct config_stream stream = ITEM_OR_BLANK(fields, config->streams[i]);
        field_u32(fields, &stream.device);
        field_u32(fields, &stream.cuda_id);
        if (fields_have_read(fields))
            profile_config_ran_on(config, stream.device, stream.cuda_id);
    }

    bool has_given = true;
    field_bool(fields, &has_given);
    if (has_given) {
        field_float(fields, &config->given.blocks_per_sm);
        field_float(fields, &config->given.occupancy_pct);
    }

    /* Snapshots of version 0.1 leave this to the name. */
    if (fields_are_used_up(fields) &&
        kernel_name_is_communication(profile_text(fields->profile, config->config.symbol)))
        config->is_communication = true;
    field_any(fields, &config->is_communication);
}

void row_metric_set(struct snapshot_fields *fields, struct event_metric_set *set) {
    field_u32(fields, &set->method);
    field_u32(fields, &set->lower_bound_roles);

    size_t count = field_count(fields, set->count);
    set->count = (uint32_t)MIN(count, METRIC_SET_MAX);
    for (uint32_t i = 0; i < set->count; i++) {
        struct metric_entry *entry = (struct metric_entry *)&set->entries[i];
        field_string(fields, &entry->name);
        field_u32(fields, &entry->role);
        field_u32(fields, &entry->requested);
        field_u32(fields, &entry->launch_cost);
    }
}

void row_kernel_stats_key(struct snapshot_fields *fields, struct kernel_stats *stats) {
    field_reference(fields, ROW_GROUP, &stats->group);
    field_reference(fields, ROW_CONFIG, &stats->config);
}

void row_kernel_stats_figures(struct snapshot_fields *fields, struct kernel_stats *stats) {
    field_sum(fields, &stats->disturbed_count);
    field_sum(fields, &stats->untimed_count);
    field_sketch(fields, &stats->traced);
    field_sketch(fields, &stats->counter_timed);
    field_double_sum(fields, &stats->foreign_ns);
    field_sum(fields, &stats->untraced_count);
    field_sum(fields, &stats->untraced_ns);
}

/* Version 0.1 kept a kernel's share of the work in its samples, and no uncertainty. It marked
 * values below a share of 80% or 4 us, and withheld those below 50%. This keeps both verdicts. */
static void upgrade_measurement(const struct profile *profile, struct measurement *measurement,
                                double purity) {
    double uncertainty = (1 - purity) * 2 * WITHHELD_UNCERTAINTY;
    bool is_sampled = profile->metric_sets.items[measurement->set].method == METHOD_SAMPLE;
    if (is_sampled && measurement->duration_ns < 4 * MICROSECOND_NS)
        uncertainty = fmax(uncertainty, ROUGH_UNCERTAINTY + 1);

    measurement->concurrency = 1;
    for (int value = 0; value < SERIES_VALUE_COUNT; value++)
        measurement->uncertainty[value] = (float)uncertainty;
}

void row_measurement(struct snapshot_fields *fields, struct measurement *measurement,
                     double *means) {
    field_reference(fields, ROW_METRIC_SET, &measurement->set);
    if (fields->malformed)
        return;

    field_u64(fields, &measurement->launch_count);
    for (size_t i = 0; i < fields->profile->metric_sets.items[measurement->set].entries.count; i++)
        field_double(fields, &means[i]);

    field_double(fields, &measurement->sample_count);
    field_double(fields, &measurement->duration_ns);
    field_double(fields, &measurement->measured_ns);
    double purity = 1;
    field_double(fields, &purity);
    field_double(fields, &measurement->overlap);
    field_double(fields, &measurement->weight);

    if (fields_are_used_up(fields)) {
        upgrade_measurement(fields->profile, measurement, purity);
        return;
    }
    field_double(fields, &measurement->concurrency);
    for (int value = 0; value < SERIES_VALUE_COUNT; value++)
        field_float(fields, &measurement->uncertainty[value]);
}

void row_event_stats_key(struct snapshot_fields *fields, struct event_stats *stats) {
    field_reference(fields, ROW_GROUP, &stats->group);
    field_u32(fields, &stats->kind);
    if (stats_key_is_name(stats->kind))
        field_string(fields, &stats->key);
    else
        field_u32(fields, &stats->key);
}

void row_event_stats_figures(struct snapshot_fields *fields, struct event_stats *stats) {
    field_sum(fields, &stats->count);
    field_sum(fields, &stats->untimed_count);
    field_sum(fields, &stats->bytes);
    field_sum(fields, &stats->time_ns);
    field_max(fields, &stats->peak_bytes);
    field_sum(fields, &stats->slowed.count);
    field_sum(fields, &stats->slowed.time_ns);
    field_sum(fields, &stats->unslowed.count);
    field_sum(fields, &stats->unslowed.time_ns);
}

void row_warning(struct snapshot_fields *fields, struct profile_warning *warning) {
    field_string(fields, &warning->text);
    field_bool(fields, &warning->printed);
}

static void fields_step(struct snapshot_fields *fields, struct step_row *step) {
    field_u64(fields, &step->number);
    field_u64(fields, &step->count);
    field_u64(fields, &step->start_ns);
    field_u64(fields, &step->longest_ns);
    field_reference(fields, ROW_PROCESS, &step->longest_process);
    FIELD_ARRAY(fields, step->costs_ns);
}

void row_steps(struct snapshot_fields *fields) {
    struct profile *profile = fields->profile;
    field_sketch(fields, &profile->step_times);

    uint32_t shift = profile->steps.shift;
    field_shift(fields, &shift);
    if (fields_have_read(fields))
        step_table_widen(&profile->steps, shift);

    size_t count = field_count(fields, profile->steps.rows.count);
    for (size_t i = 0; i < count; i++) {
        struct step_row step = ITEM_OR_BLANK(fields, profile->steps.rows.items[i]);
        fields_step(fields, &step);
        if (fields_have_read(fields))
            profile_check(profile, step_table_add(&profile->steps, &step));
    }

    if (!fields_are_used_up(fields))
        field_sketch(fields, &profile->unslowed_step_times);
}

void row_selection(struct snapshot_fields *fields) {
    struct profile *profile = fields->profile;
    field_any(fields, &profile->folded);
    field_any_bits(fields, &profile->matched_filters);
    field_sum(fields, &profile->warmup_instances);
    field_sum(fields, &profile->kept_instances);
    field_sum(fields, &profile->unselected_kernels);

    size_t range_count = field_count(fields, profile->seen_ranges.count);
    for (size_t i = 0; i < range_count; i++) {
        struct profile_fact seen = ITEM_OR_BLANK(fields, profile->seen_ranges.items[i]);
        fields_fact(fields, &seen);
        if (fields_have_read(fields))
            profile_saw_range(profile, seen.key, seen.value);
    }

    size_t symbol_count = field_count(fields, profile->seen_symbols.count);
    for (size_t i = 0; i < symbol_count; i++) {
        uint32_t symbol = ITEM_OR_BLANK(fields, profile->seen_symbols.items[i]);
        field_string(fields, &symbol);
        if (fields_have_read(fields))
            profile_saw_symbol(profile, symbol);
    }

    field_any(fields, &profile->lacks_variants);
}
