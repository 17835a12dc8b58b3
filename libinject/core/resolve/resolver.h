/* Resolves one process's events: ids become their definitions, a call gets its ranges, and GPU work
 * gets its launch and checked times. The aggregator and the walk each own a resolver, so a report
 * and a timeline see the same things.
 *
 * The owner gives each event to the function that is named for its type, or else to
 * resolver_follow, and uses the result at once. What is known only later, such as the end of a
 * range or of a launch, comes through its listener. A function that runs out of memory sets the
 * owner's `failed`, and returns NULL or false. One thread at a time. */
#pragma once

#include "core/resolve/attribution.h"
#include "core/resolve/frames.h"
#include "core/resolve/placement.h"

struct resolver_owner {
    const struct selection *selection;
    struct string_table *strings;
    bool *failed;

    /* Of the owner's own struct for a launch. That starts with a struct launch, and then zeros. */
    size_t launch_size;

    struct attribution_listener listener;
    /* Gets the listener's context. It is not called for OUTCOME_TRACED, so it is rarely called. */
    void (*launch_ended)(void *context, struct launch *launch, enum launch_outcome outcome);
};

/* What the events lack. */
struct event_gaps {
    uint64_t lost[LOSS_KIND_COUNT]; /* as the events say, plus what proved impossible here */
    uint64_t orphan_kernels;        /* whose launch was not seen */
    uint64_t unreported_graphs;     /* among the selected launches */
    bool has_finished;              /* EVENT_FINISH came, so the end is not missing */
    bool events_stop;               /* EVENT_AGGREGATES_ONLY came */
};

struct resolver {
    struct definitions definitions;
    struct attribution attribution;
    struct carried carried;
    struct frames frames; /* the owner adds the frames, and the resolver the contexts */
    struct work_times work_times;
    struct models models;
    struct placement placement;
    struct resolver_owner owner;
    struct event_gaps gaps;

    struct map launches;         /* those that may get more events, by id */
    uint64_t oldest_launch;      /* no launch in the table has a lower id */
    uint64_t newest_launch;      /* none has a higher id */
    struct launch unseen_launch; /* stands for every launch that is not in the table */
    uint32_t window;             /* how often the window of recording has opened */

    uint32_t tracing_window; /* how often a traced launch has followed an untraced one */
    bool is_between_windows; /* the latest launch was untraced */

    uint32_t latest_step_name; /* as it was given */
    uint64_t next_step_number;
};

/* The resolver must not move. */
void resolver_init(struct resolver *resolver, const struct resolver_owner *owner);

/* Ends every launch, and closes the open ranges as unfinished. */
void resolver_finish(struct resolver *resolver, uint64_t end_ns);

/* Follows resolver_finish, once the owner has released its scopes. */
void resolver_free(struct resolver *resolver);

/* Takes an event that has no result, and ignores any other. After a watermark, the owner calls
 * attribution_drop_caches once it has let go of its own scopes. */
void resolver_follow(struct resolver *resolver, const struct event *event);

/* Takes EVENT_STREAM. The other definitions with a result go straight to `definitions`. */
struct defined_stream *resolver_add_stream(struct resolver *resolver,
                                           const struct event_stream *stream);

/* Takes EVENT_PUSH and EVENT_START. NULL also for a range past the limits, which is ignored. */
struct instance *resolver_open_range(struct resolver *resolver, const struct event *event);

/* Takes EVENT_COUNTERS. */
void resolver_add_counters(struct resolver *resolver, const struct event_values *counters);

/* Copies the values of an EVENT_PM_SAMPLE, and returns their set. NULL if there are none, or they
 * are impossible. */
const struct defined_set *resolver_read_values(struct resolver *resolver,
                                               const struct event_values *event,
                                               double values[METRIC_SET_MAX]);

/* Whether the process ended cleanly, and lost no event. */
bool resolver_is_complete(const struct resolver *resolver);

static inline bool resolver_check(struct resolver *resolver, bool succeeded) {
    if (UNLIKELY(!succeeded))
        *resolver->owner.failed = true;
    return succeeded;
}

static inline uint32_t resolver_string(struct resolver *resolver, uint32_t id) {
    return definitions_string(&resolver->definitions, id);
}

/* The thread's scope now. Valid until the next event; add a reference to keep it longer. */
static inline struct scope *resolver_scope(struct resolver *resolver, uint32_t thread) {
    struct scope *scope = attribution_scope(&resolver->attribution, thread);
    resolver_check(resolver, scope);
    return scope;
}

/* Whether the range filters select what happens in a scope. NULL is outside every range. */
static inline bool resolver_selects(const struct resolver *resolver, const struct scope *scope) {
    if (scope)
        return scope->selected;
    return !resolver->owner.selection->include.expressions.count;
}

/* The configuration of a kernel that is known only by its call. Takes the id in the events. */
static inline struct defined_config *resolver_bare_config(struct resolver *resolver,
                                                          uint32_t symbol) {
    return definitions_bare_config(&resolver->definitions, resolver_string(resolver, symbol));
}

/* The launch with this id, or else the one that stands for those that were not seen. */
static inline struct launch *resolver_launch(struct resolver *resolver, uint64_t id) {
    struct launch *launch = map_find(&resolver->launches, id);
    return launch ? launch : &resolver->unseen_launch;
}

/* The functions from here on run for nearly every event, and so are inline. */

struct resolved_call {
    struct scope *scope;
    struct launch *launch; /* NULL unless the call made a new one */
    uint32_t name;
    bool measured; /* the range profiler ran its kernel, which disturbs every open range */
};

/* Gives a launch of work its model and its window of tracing. */
ALWAYS_INLINE void resolver_follow_tracing(struct resolver *resolver, struct launch *launch,
                                           const struct event_call *call) {
    launch->is_untraced = call->flags & CALL_UNTRACED;
    if (call->model)
        launch->model = models_take_call(&resolver->models, call);

    if (UNLIKELY(resolver->is_between_windows && !launch->is_untraced))
        resolver->tracing_window++;
    if (!launch->is_untraced || !launch->measured)
        resolver->is_between_windows = launch->is_untraced;
    launch->origin.tracing_window = resolver->tracing_window;
}

ALWAYS_INLINE struct launch *resolver_add_launch(struct resolver *resolver,
                                                 const struct event *event,
                                                 const struct resolved_call *call) {
    struct launch *launch = map_insert(&resolver->launches, event->call.launch);
    if (!resolver_check(resolver, launch) || launch_was_seen(launch))
        return NULL;
    resolver->oldest_launch = MIN(resolver->oldest_launch, event->call.launch);
    resolver->newest_launch = MAX(resolver->newest_launch, event->call.launch);

    call->scope->references++;
    launch->origin.scope = call->scope;
    launch->origin.window = resolver->window;
    launch->origin.communicates =
        call->scope->communicates || event->call.flags & CALL_COMMUNICATION;

    launch->times = launch_times_of(event);
    launch->symbol = event->call.symbol;
    launch->kind = (uint8_t)event->call.kind;
    launch->measured = call->measured;
    if (LIKELY(call_launches_work(launch->kind)))
        resolver_follow_tracing(resolver, launch, &event->call);
    return launch;
}

/* Takes EVENT_CALL. */
ALWAYS_INLINE bool resolver_add_call(struct resolver *resolver, const struct event *event,
                                     struct resolved_call *call) {
    *call = (struct resolved_call){.scope = resolver_scope(resolver, event->thread)};
    if (UNLIKELY(call->scope && call->scope->is_capturing) &&
        call_launches_kernels(event->call.kind)) {
        attribution_note_real_launch(&resolver->attribution, call->scope);
        call->scope = resolver_scope(resolver, event->thread);
    }
    if (!call->scope)
        return false;

    call->name = resolver_string(resolver, event->call.name);
    call->measured = UNLIKELY(event->call.flags & CALL_MEASURED) && event->call.kind == CALL_KERNEL;
    if (UNLIKELY(call->measured))
        attribution_disturb(&resolver->attribution);

    if (UNLIKELY(event->call.kind == CALL_WAIT))
        work_times_add_wait(&resolver->work_times, event,
                            string_table_text(resolver->owner.strings, call->name));
    if (LIKELY(event->call.launch))
        call->launch = resolver_add_launch(resolver, event, call);
    return true;
}

struct resolved_work {
    struct launch *launch;       /* never NULL; see launch_was_seen */
    struct launch_origin origin; /* the launch's, with the ranges that were carried into it */
    struct defined_stream *stream;
    struct defined_config *config; /* of a kernel */

    /* When it ran. Empty if the record has no times or impossible ones, or is a measured kernel's.
     */
    struct interval ran;
    bool is_impossible; /* its record lies before the launch or after the wait for it */
};

/* Where the launch's work with this launch context lies. The launch keeps the scope alive. */
ALWAYS_INLINE struct launch_origin resolver_origin(struct resolver *resolver, struct launch *launch,
                                                   uint32_t context) {
    struct launch_origin origin = launch->origin;
    if (LIKELY(!context || launch->kind != CALL_GRAPH))
        return origin;

    struct scope *scope =
        carried_scope(&resolver->carried, &launch->carried, origin.scope, context);
    if (!resolver_check(resolver, scope))
        return origin;

    origin.scope = scope;
    origin.communicates = origin.communicates || scope->communicates;
    return origin;
}

ALWAYS_INLINE void resolver_check_times(struct resolver *resolver, const struct event *event,
                                        struct resolved_work *work) {
    struct interval ran = event_work_interval(event->time_ns, &event->work);
    if (UNLIKELY(!ran.end_ns))
        return;

    if (LIKELY(launch_was_seen(work->launch)) &&
        UNLIKELY(!work_times_are_possible(&resolver->work_times, work->stream->times,
                                          &work->launch->times, ran))) {
        resolver->gaps.lost[LOSS_IMPOSSIBLE_TIMES]++;
        work->is_impossible = true;
        return;
    }
    work->ran = ran;
}

ALWAYS_INLINE bool resolver_gathers_work_of(const struct launch *launch) {
    return launch->model && launch->model->next_launch == map_key_of(launch);
}

/* Keeps what untraced launches will need to know of traced work. */
ALWAYS_INLINE void resolver_learn_from(struct resolver *resolver, const struct event *event,
                                       const struct resolved_work *work) {
    const struct launch *launch = work->launch;

    /* A process without models has no untraced launches. */
    if (!resolver->models.serial)
        return;

    if (work->ran.end_ns && launch_was_seen(launch))
        placement_add_traced(&resolver->placement, launch, work->stream, work->ran);

    if (UNLIKELY(resolver_gathers_work_of(launch))) {
        struct replica_work piece = {event->type, event->work, work->stream, work->config,
                                     work->ran};
        models_add_work(&resolver->models, launch->model, &piece);
    }
}

/* Takes EVENT_KERNEL. Follow with resolver_end_if_whole. */
ALWAYS_INLINE bool resolver_add_kernel(struct resolver *resolver, const struct event *event,
                                       struct resolved_work *work) {
    *work = (struct resolved_work){
        .launch = resolver_launch(resolver, event->work.launch),
        .stream = definitions_stream(&resolver->definitions, event->work.stream),
        .config = definitions_config(&resolver->definitions, event->work.config),
    };
    if (UNLIKELY(!work->stream || !work->config))
        return false;

    struct launch *launch = work->launch;
    work->origin = resolver_origin(resolver, launch, event->work.launch_context);
    launch->has_work = true;
    launch->config = work->config;
    if (UNLIKELY(!launch_was_seen(launch)))
        resolver->gaps.orphan_kernels++;

    if (LIKELY(!launch->measured))
        resolver_check_times(resolver, event, work);
    resolver_learn_from(resolver, event, work);
    return true;
}

/* Takes EVENT_COPY and EVENT_MEMSET. */
ALWAYS_INLINE bool resolver_add_transfer(struct resolver *resolver, const struct event *event,
                                         struct resolved_work *work) {
    *work = (struct resolved_work){
        .launch = resolver_launch(resolver, event->work.launch),
        .stream = definitions_stream(&resolver->definitions, event->work.stream),
    };
    if (UNLIKELY(!work->stream))
        return false;

    work->origin = resolver_origin(resolver, work->launch, event->work.launch_context);

    /* A kernel's launch can copy too, and still waits for the kernel. */
    if (work->launch->kind != CALL_KERNEL)
        work->launch->has_work = true;
    resolver_check_times(resolver, event, work);
    resolver_learn_from(resolver, event, work);
    return true;
}

/* The part of a timed kernel's time that is not another's on its stream; see work_times.h. Empty
 * if there is none, which counts as impossible. Timelines show raw times, and do not ask. */
ALWAYS_INLINE struct interval resolver_own_time(struct resolver *resolver,
                                                const struct resolved_work *kernel) {
    struct interval own =
        work_times_claim(&resolver->work_times, kernel->stream->times, kernel->ran);
    if (UNLIKELY(!own.end_ns))
        resolver->gaps.lost[LOSS_IMPOSSIBLE_TIMES]++;
    if (UNLIKELY(resolver_gathers_work_of(kernel->launch)))
        model_correct_last_work(kernel->launch->model, own);
    return own;
}

/* For a launch with OUTCOME_ESTIMATED: a piece of its replica as its own work, with no times yet.
 */
ALWAYS_INLINE struct resolved_work resolver_replicate(struct resolver *resolver,
                                                      struct launch *launch,
                                                      const struct replica_work *piece) {
    return (struct resolved_work){
        .launch = launch,
        .origin = resolver_origin(resolver, launch, piece->record.launch_context),
        .stream = piece->stream,
        .config = piece->config,
    };
}

/* Tells the owner the outcome, and forgets the launch. */
void resolver_end_launch(struct resolver *resolver, struct launch *launch);

ALWAYS_INLINE void resolver_forget_launch(struct resolver *resolver, struct launch *launch) {
    if (launch->model)
        model_end_launch(launch->model, map_key_of(launch), resolver->gaps.lost[LOSS_GPU_RECORDS]);
    if (UNLIKELY(launch->carried.entries))
        carried_release(&resolver->carried, &launch->carried);
    attribution_release(&resolver->attribution, launch->origin.scope);
    map_remove(&resolver->launches, map_key_of(launch));
}

ALWAYS_INLINE void resolver_end_if_whole(struct resolver *resolver, struct launch *launch) {
    if (!launch_is_whole(launch))
        return;

    if (launch_outcome(launch) == OUTCOME_TRACED)
        resolver_forget_launch(resolver, launch);
    else
        resolver_end_launch(resolver, launch);
}
