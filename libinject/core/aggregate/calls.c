#include "core/aggregate/calls.h"

#include "core/aggregate/instances.h"
#include "core/aggregate/places.h"
#include "core/aggregate/steps_inline.h"

/* A model's first call may load code, which is the program's own time. */
static void add_to_launch_times(struct event_stats *stats, const struct event_call *call) {
    if (!call->model || call->flags & (CALL_DEFINES_MODEL | CALL_MEASURED))
        return;

    bool is_unslowed = (call->flags & (CALL_UNTRACED | CALL_SLOWED)) == CALL_UNTRACED;
    struct call_times *times = is_unslowed ? &stats->unslowed : &stats->slowed;
    times->count++;
    times->time_ns += call->duration_ns;
}

ALWAYS_INLINE void count_call(struct aggregator *aggregator, const struct event_call *facts,
                              const struct resolved_call *call) {
    struct event_stats *stats =
        instances_event_stats(aggregator, call->scope, stats_kind_of_call(facts->kind), call->name);
    if (!stats)
        return;

    /* A measured launch's time is the range profiler's, not the program's. */
    stats->count++;
    if (LIKELY(!call->measured))
        stats->time_ns += facts->duration_ns;
    add_to_launch_times(stats, facts);
}

/* A call inside another counts once. */
static void add_call_time(struct instance_totals *totals, uint64_t start_ns, uint64_t end_ns) {
    if (UNLIKELY(end_ns <= totals->calls_end_ns))
        return;

    totals->calls_ns += subtract_or_zero(end_ns, MAX(start_ns, totals->calls_end_ns));
    totals->calls_end_ns = end_ns;
}

/* The time of a call counts only for its own thread's ranges. */
static void add_to_instances(struct scope *scope, const struct event *event) {
    uint64_t end_ns = event->time_ns + event->call.duration_ns;
    bool launches_work = call_launches_work(event->call.kind) && event->call.launch;
    for (size_t i = 0; i < scope->count; i++) {
        struct instance *instance = scope->instances[i];
        if (launches_work)
            instance->launch_count++;
        if (LIKELY(instance->thread == event->thread))
            add_call_time(&instance->totals, event->time_ns, end_ns);
    }
}

void calls_accept_call(struct aggregator *aggregator, const struct event *event) {
    struct resolved_call call;
    if (!resolver_add_call(&aggregator->resolver, event, &call))
        return;

    tracing_clock_add_call(&aggregator->tracing, event);
    if (UNLIKELY(call.measured))
        steps_disturb(&aggregator->steps);
    places_find_step(aggregator, event);
    uint32_t step = steps_add_call(&aggregator->steps, event, call.name);
    if (LIKELY(call.launch))
        ((struct counted_launch *)call.launch)->step = step;
    places_add_call(aggregator, event, &call, step);

    /* The driver calls that a runtime call made have been counted. */
    uint32_t kind = event->call.kind;
    if (LIKELY(kind != CALL_RUNTIME))
        add_to_instances(call.scope, event);

    if (LIKELY(kind < CALL_KIND_COUNT))
        count_call(aggregator, &event->call, &call);
}

/* The call counts once it has returned. Until then, it only tells what its thread was doing. */
void calls_accept_call_so_far(struct aggregator *aggregator, const struct event *event) {
    struct resolver *resolver = &aggregator->resolver;
    struct resolved_call call = {
        .scope = resolver_scope(resolver, event->thread),
        .name = resolver_string(resolver, event->call.name),
    };
    if (!call.scope)
        return;

    uint32_t step = steps_add_call(&aggregator->steps, event, call.name);
    places_add_call(aggregator, event, &call, step);
}

void calls_accept_mark(struct aggregator *aggregator, const struct event *event) {
    struct resolver *resolver = &aggregator->resolver;
    struct scope *scope = resolver_scope(resolver, event->thread);
    if (!scope)
        return;

    struct event_stats *stats = instances_event_stats(aggregator, scope, STATS_MARK,
                                                      resolver_string(resolver, event->range.name));
    if (stats)
        stats->count++;
}

void calls_accept_overhead(struct aggregator *aggregator, const struct event *event) {
    if (event->overhead.disturbs) {
        steps_disturb(&aggregator->steps);
        return;
    }
    steps_add_overhead(&aggregator->steps, event->time_ns, event->overhead.duration_ns);

    struct scope *scope = resolver_scope(&aggregator->resolver, event->thread);
    if (!scope)
        return;

    for (size_t i = 0; i < scope->count; i++) {
        struct instance *instance = scope->instances[i];
        instance->totals.overhead_ns += event->overhead.duration_ns;
        if (instance->launch_count)
            instance->totals.has_gap = true;
    }
}
