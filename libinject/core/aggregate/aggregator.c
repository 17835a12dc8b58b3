#include "core/aggregate/aggregator.h"

#include "base/text.h"
#include "core/aggregate/allocations.h"
#include "core/aggregate/calls.h"
#include "core/aggregate/collectives.h"
#include "core/aggregate/hangs.h"
#include "core/aggregate/instances.h"
#include "core/aggregate/pc_samples.h"
#include "core/aggregate/places.h"
#include "core/aggregate/trial_rows.h"
#include "core/aggregate/work.h"
#include "core/profile/snapshot.h"

void aggregator_init(struct aggregator *aggregator, const struct selection *selection) {
    *aggregator = (struct aggregator){0};
    struct profile *profile = &aggregator->profile;
    profile_init(profile);
    profile_add_process(profile);

    struct resolver_owner owner = {
        .selection = selection,
        .strings = &profile->strings,
        .failed = &profile->failed,
        .launch_size = sizeof(struct counted_launch),
        .listener = {.instance_closed = instances_closed,
                     .instance_carried = instances_carried,
                     .instance_finished = instances_finished,
                     .context = aggregator},
        .launch_ended = work_launch_ended,
    };
    resolver_init(&aggregator->resolver, &owner);

    struct attribution *attribution = &aggregator->resolver.attribution;
    code_init(&aggregator->code, profile, &aggregator->resolver.frames);
    steps_init(&aggregator->steps, profile, attribution, &aggregator->code.counter);
    timeline_init(&aggregator->timeline, profile, attribution);
    aggregator->timeline.steps = &aggregator->steps;
    aggregator->timeline.idle = &aggregator->code.idle;
    durations_init(&aggregator->durations, profile, &aggregator->resolver.models);
    collectives_init(&aggregator->collectives);
}

static void accept_fact(struct aggregator *aggregator, const struct event_info *info) {
    struct profile *profile = &aggregator->profile;
    uint32_t key = profile_string(profile, info->key.data, info->key.size);
    uint32_t value = profile_string(profile, info->value.data, info->value.size);

    struct profile_fact fact = {key, value};
    profile_check(profile, vector_push(&aggregator_process(aggregator)->facts, fact));
}

static void accept_config(struct aggregator *aggregator, const struct event_launch_config *event) {
    struct defined_config *config =
        definitions_add_config(&aggregator->resolver.definitions, event);
    if (config)
        work_add_config(aggregator, config);
}

static void accept_metric_set(struct aggregator *aggregator, const struct event_metric_set *event) {
    struct defined_set *defined = definitions_add_set(&aggregator->resolver.definitions, event);
    if (!defined)
        return;

    struct event_metric_set set = metric_set_as_stored(&defined->set);
    defined->row = profile_add_metric_set(&aggregator->profile, &set);
}

static void accept_device(struct aggregator *aggregator, const struct event_device *event) {
    struct timeline_device *device = timeline_device(&aggregator->timeline, event->id);
    if (!device)
        return;

    const struct defined_device *defined =
        definitions_add_device(&aggregator->resolver.definitions, event);
    if (defined)
        device->totals->facts = defined->facts;
}

static void accept_pm_sample(struct aggregator *aggregator, const struct event *event) {
    const struct event_values *sample = &event->values;
    double values[METRIC_SET_MAX];
    const struct defined_set *set = resolver_read_values(&aggregator->resolver, sample, values);
    if (set)
        timeline_add_pm_sample(&aggregator->timeline, sample->device, set->row, event->time_ns,
                               event->time_ns + sample->duration_ns, values);
}

static void accept_clocks(struct aggregator *aggregator, const struct event_clocks *clocks) {
    struct timeline_device *device = timeline_device(&aggregator->timeline, clocks->device);
    if (!device)
        return;

    profile_check(&aggregator->profile, sketch_add(&device->totals->sm_mhz, clocks->sm_mhz));
    device->totals->memory_mhz = clocks->memory_mhz;
    device->totals->throttle_reasons |= clocks->throttle_reasons;
}

static void accept_warning(struct profile *profile, struct event_bytes text) {
    profile_add_warning(profile, profile_string(profile, text.data, text.size), true);
}

static void accept_definition(struct aggregator *aggregator, const struct event *event) {
    switch (event->type) {
    case EVENT_INFO:
        accept_fact(aggregator, &event->info);
        break;
    case EVENT_DEVICE:
        accept_device(aggregator, &event->device);
        break;
    case EVENT_STREAM:
        resolver_add_stream(&aggregator->resolver, &event->stream);
        break;
    case EVENT_LAUNCH_CONFIG:
        accept_config(aggregator, &event->config);
        break;
    case EVENT_METRIC_SET:
        accept_metric_set(aggregator, &event->metric_set);
        break;
    default:
        break;
    }
}

/* Inlined, its large frame would be set up for the frequent events too. */
__attribute__((noinline)) static void accept_rare(struct aggregator *aggregator,
                                                  const struct event *event) {
    resolver_follow(&aggregator->resolver, event);
    places_accept(aggregator, event);

    switch (event->type) {
    case EVENT_COUNTERS:
        resolver_add_counters(&aggregator->resolver, &event->values);
        break;
    case EVENT_PM_SAMPLE:
        accept_pm_sample(aggregator, event);
        break;
    case EVENT_CLOCKS:
        accept_clocks(aggregator, &event->clocks);
        break;
    case EVENT_OVERHEAD:
        calls_accept_overhead(aggregator, event);
        break;
    case EVENT_COLLECTIVE:
    case EVENT_COMMUNICATOR:
    case EVENT_LAUNCH_CONTEXT:
        collectives_accept(aggregator, event);
        break;

    case EVENT_WINDOW:
        aggregator->timeline.has_unknown_work = true;
        steps_window_changed(&aggregator->steps);
        break;
    case EVENT_TRACING:
        tracing_clock_follow(&aggregator->tracing, event);
        aggregator->timeline.has_untraced_work = true;
        break;
    case EVENT_WATERMARK:
        timeline_advance(&aggregator->timeline, event->time_ns);
        attribution_drop_caches(&aggregator->resolver.attribution);
        break;

    case EVENT_LOSS:
        if (event->loss.kind == LOSS_DEVICE_LAUNCHES)
            aggregator->timeline.has_unknown_work = true;
        break;
    case EVENT_WARNING:
        accept_warning(&aggregator->profile, event->bytes);
        break;
    default:
        accept_definition(aggregator, event);
    }
}

static void accept_pop(struct aggregator *aggregator, const struct event *event) {
    resolver_follow(&aggregator->resolver, event);
}

/* The frequent events. The others go to accept_rare. */
static void (*const acceptors[EVENT_TYPE_COUNT])(struct aggregator *, const struct event *) = {
    [EVENT_PUSH] = instances_accept_opening,
    [EVENT_START] = instances_accept_opening,
    [EVENT_POP] = accept_pop,
    [EVENT_MARK] = calls_accept_mark,
    [EVENT_CALL] = calls_accept_call,
    [EVENT_CALL_SO_FAR] = calls_accept_call_so_far,
    [EVENT_KERNEL] = work_accept_kernel,
    [EVENT_COPY] = work_accept_transfer,
    [EVENT_MEMSET] = work_accept_transfer,
    [EVENT_MEMORY] = allocations_accept_driver,
    [EVENT_ALLOCATOR] = allocations_accept_allocator,
    [EVENT_PC_SAMPLES] = pc_samples_accept,
    [EVENT_PC_TOTALS] = pc_samples_accept_totals,
    [EVENT_SUSPECT] = hangs_accept_suspect,
    [EVENT_HANG] = hangs_accept_hang,
};

static void observe_host(struct aggregator *aggregator, uint64_t time_ns) {
    struct observed *observed = &aggregator_process(aggregator)->observed;
    if (UNLIKELY(!aggregator->has_begun)) {
        observed->first_ns = time_ns;
        aggregator->has_begun = true;
    }
    observed->last_ns = MAX(observed->last_ns, time_ns);
}

int aggregator_accept(void *context, const struct event *event) {
    struct aggregator *aggregator = context;
    if (aggregator->profile.failed)
        return -ENOMEM;

    if (event_has_host_time(event))
        observe_host(aggregator, event->time_ns);

    if (LIKELY(acceptors[event->type]))
        acceptors[event->type](aggregator, event);
    else
        accept_rare(aggregator, event);
    return aggregator->profile.failed ? -ENOMEM : 0;
}

/* Copies what the resolver counts, and takes out the trials that have proved to be warm-up. */
static void update_profile(struct aggregator *aggregator) {
    const struct resolver *resolver = &aggregator->resolver;
    const struct range_judge *judge = &resolver->attribution.judge;
    struct profile *profile = &aggregator->profile;
    memcpy(aggregator_process(aggregator)->lost, resolver->gaps.lost, sizeof resolver->gaps.lost);

    profile->matched_filters = judge->matched_filters;
    profile->warmup_instances = judge->warmup.left_out_count;
    profile->kept_instances = judge->warmup.kept_count;

    durations_settle(&aggregator->durations);
    trial_rows_empty(profile, &judge->warmup);
}

/* Where nothing at all is left, the summary says so. */
static void warn_about_warmup(struct profile *profile, const struct warmup *warmup) {
    uint32_t name = 0;
    size_t count = warmup_count_swallowed(warmup, &name);
    if (!count || !warmup->kept_count)
        return;

    profile_warn(profile, "warmup left out every instance of '%.200s'%s; lower it, or run more",
                 profile_text(profile, name), text_if(count > 1, " and of other ranges"));
}

static void warn_about_events(struct profile *profile, const struct resolver *resolver) {
    const struct attribution *attribution = &resolver->attribution;
    if (attribution->ignored_ranges)
        profile_warn(profile,
                     "%lu ranges were ignored: the limits are %d nested, and %d start/end ranges "
                     "open at once. Is a pop or an end missing?",
                     attribution->ignored_ranges, ATTRIBUTION_MAX_DEPTH, ATTRIBUTION_MAX_STARTED);
    if (attribution->unmatched_ends)
        profile_warn(profile, "%lu NVTX pops or ends matched no open range",
                     attribution->unmatched_ends);

    if (attribution->selects_captures && !profile->kernel_stats.count &&
        range_judge_has_filters(&attribution->judge))
        profile_warn(profile, "selected ranges were captured into a graph, but no launch of their "
                              "kernels was recorded");

    if (resolver->gaps.orphan_kernels)
        profile_warn(profile, "%lu kernels have no known launch, and count as outside any range",
                     resolver->gaps.orphan_kernels);
    if (resolver->gaps.unreported_graphs)
        profile_warn(profile,
                     "CUPTI reported no work for %lu graph launches, so any kernels in them are "
                     "not counted",
                     resolver->gaps.unreported_graphs);
}

static void warn_about_timeline(struct aggregator *aggregator) {
    struct profile *profile = &aggregator->profile;
    if (aggregator->timeline.foreign_bursts)
        profile_warn(profile,
                     "another process or context used the GPU during %lu bursts of samples, which "
                     "were discarded; kernel times may include its turns",
                     aggregator->timeline.foreign_bursts);

    if (aggregator->timeline.overflowed)
        profile_warn(profile, "a kernel outlasted %d others, so busy shares are lower bounds",
                     TIMELINE_MAX_WAITING);
    if (aggregator->steps.overflowed)
        profile_warn(profile, "GPU work was reported millions of calls and ranges after it ran, so "
                              "the steps and the GPU's utilisation miss some of it");
}

void aggregator_finish(struct aggregator *aggregator) {
    struct resolver *resolver = &aggregator->resolver;
    struct profile_process *process = aggregator_process(aggregator);
    if (!process)
        return;

    resolver_finish(resolver, process->observed.last_ns);
    timeline_finish(&aggregator->timeline);
    steps_finish(&aggregator->steps);
    update_profile(aggregator);

    const struct warmup *warmup = &resolver->attribution.judge.warmup;
    warn_about_warmup(&aggregator->profile, warmup);
    warn_about_events(&aggregator->profile, resolver);
    warn_about_timeline(aggregator);

    aggregator->finished_cleanly = resolver->gaps.has_finished;
    process->complete = resolver_is_complete(resolver);
    if (warmup->trials.count)
        trial_rows_join(&aggregator->profile);
}

int aggregator_snapshot(struct aggregator *aggregator, struct buffer *out) {
    if (aggregator->profile.failed)
        return -ENOMEM;

    update_profile(aggregator);
    work_count_pending(aggregator, +1);
    bool has_found_steps = steps_show_found(&aggregator->steps);
    snapshot_encode(&aggregator->profile, out);
    if (has_found_steps)
        found_steps_swap(&aggregator->steps.found, &aggregator->profile);
    work_count_pending(aggregator, -1);
    return out->failed || aggregator->profile.failed ? -ENOMEM : 0;
}

void aggregator_keep_only_profile(struct aggregator *aggregator) {
    timeline_free(&aggregator->timeline);
    steps_free(&aggregator->steps);
    code_free(&aggregator->code);
    durations_free(&aggregator->durations);
    collectives_free(&aggregator->collectives);
    resolver_free(&aggregator->resolver);
    vector_free(&aggregator->coming_suspects);
    vector_free(&aggregator->group_scratch);
}

void aggregator_free(struct aggregator *aggregator) {
    aggregator_keep_only_profile(aggregator);
    profile_free(&aggregator->profile);
}
