/* Calls, and what comes of them on the GPU: work, counter values and allocations. */
#include "tool/timeline/walk_state.h"

/* NULL if the launch's call was not seen. */
static struct walked_launch *walked_launch_of(struct launch *launch) {
    return launch_was_seen(launch) ? (struct walked_launch *)launch : NULL;
}

static void visit_call(struct walker *walker, const struct walk_call *call) {
    walker_cover(walker, call->start_ns, call->duration_ns);
    WALK_VISIT(walker, call, call);
}

/* Whether to visit what a launch gave rise to in a scope. If so, its call has been visited. */
static bool admit(struct walker *walker, struct launch *launch, const struct scope *scope,
                  uint64_t start_ns, uint64_t duration_ns) {
    if (!resolver_selects(&walker->resolver, scope))
        return false;

    struct walked_launch *walked = walked_launch_of(launch);
    bool call_is_in_window = walked && walked->in_window;
    if (!call_is_in_window && !walker_in_window(walker, start_ns, duration_ns))
        return false;

    if (walked && !walked->call_was_visited) {
        walked->call_was_visited = true;
        visit_call(walker, &walked->call);
    }
    walker_cover(walker, start_ns, duration_ns);
    return true;
}

static void visit_work(struct walker *walker, struct launch *launch, const struct scope *scope,
                       struct walk_work *work) {
    if (!admit(walker, launch, scope, work->start_ns, work->duration_ns))
        return;

    struct walked_launch *walked = walked_launch_of(launch);
    if (walked) {
        work->call = &walked->call;
        work->scope = walker_scope(scope);
        if (!work->stack)
            work->stack = walked->call.stack;
        work->is_first = !walked->work_was_visited;
        walked->work_was_visited = true;
        walker_add_to_ranges(scope, work);
    }
    WALK_VISIT(walker, work, work);
}

/* The kernel is the launch's latest. */
static void visit_kernel(struct walker *walker, struct launch *launch, const struct scope *scope,
                         struct walk_work *work) {
    work->kernel = walker_kernel(walker, launch->config);
    if (work->kernel && launch->config->is_selected)
        visit_work(walker, launch, scope, work);
}

static enum memory_kind known_memory_kind(uint32_t kind) {
    return kind < MEMORY_KIND_COUNT ? kind : MEMORY_UNKNOWN;
}

/* The work has its type. */
static void describe_transfer(struct walk_work *work, const struct event_work *facts) {
    work->bytes = facts->bytes;
    work->batch_size = facts->batch_size;
    work->source_kind = known_memory_kind(facts->source_kind);
    work->destination_kind = known_memory_kind(facts->destination_kind);
    if (work->type == EVENT_MEMSET)
        work->memset_value = facts->memset_value;
    else if (facts->copy_kind < COPY_KIND_COUNT)
        work->copy_kind = facts->copy_kind;
}

static void visit_estimates(struct walker *walker, struct launch *launch) {
    const struct replica *replica = launch_replica(launch);
    struct work_place place =
        placement_place(&walker->resolver.placement, launch, replica->busy_ns);

    for (size_t i = replica->untimed_count; i < replica->count; i++) {
        const struct replica_work *piece = &replica->work[i];
        struct scope *scope = resolver_replicate(&walker->resolver, launch, piece).origin.scope;
        struct interval ran = place_piece(&place, piece);
        struct walk_work work = {
            .type = piece->type,
            .stream = walker_stream(walker, piece->stream),
            .start_ns = walker_time(walker, ran.start_ns),
            .duration_ns = ran.end_ns - ran.start_ns,
            .is_estimated = true,
        };

        if (piece->type == EVENT_KERNEL) {
            launch->config = piece->config;
            visit_kernel(walker, launch, scope, &work);
        } else {
            describe_transfer(&work, &piece->record);
            visit_work(walker, launch, scope, &work);
        }
    }
}

void walker_launch_ended(void *context, struct launch *launch, enum launch_outcome outcome) {
    struct walker *walker = context;
    const struct walked_launch *walked = (const struct walked_launch *)launch;
    if (outcome == OUTCOME_ESTIMATED && walker->options->estimates_untraced_work)
        visit_estimates(walker, launch);
    if (outcome == OUTCOME_ESTIMATED || outcome == OUTCOME_GRAPH_UNREPORTED)
        return;

    struct walk_work work = {
        .type = EVENT_KERNEL,
        .stream = walked->record.stream,
        .start_ns = launch->has_work ? walked->record.start_ns : walked->call.start_ns,
        .measured = launch->measured,
        .graph = walked->record.graph,
        .graph_node = walked->record.graph_node,
    };
    if (launch_replica(launch))
        work.stream = walker_stream(walker, launch_replica(launch)->work->stream);
    if (launch->counters) {
        work.counters = walker_values(walker, launch->counters->set, launch->counters->values);
        work.duration_ns = (uint64_t)launch->counters->duration_ns;
    }
    visit_kernel(walker, launch, launch->origin.scope, &work);
}

/* A launch of a kernel that the filter refuses is left out too. */
static bool selects_function(struct walker *walker, const struct event_call *call) {
    if (call->kind != CALL_KERNEL || !walker->selection.kernels.compiled)
        return true;

    const struct defined_config *config = resolver_bare_config(&walker->resolver, call->symbol);
    return config && config->is_selected;
}

/* A runtime call comes after the driver calls that it made, and takes the last one's launch. */
static uint64_t launch_id_of(struct walked_thread *thread, const struct event *event) {
    if (event->call.launch) {
        thread->last_launch = event->call.launch;
        thread->last_launch_ns = event->time_ns;
        return event->call.launch;
    }

    bool made_a_launch =
        event->call.kind == CALL_RUNTIME && thread->last_launch_ns >= event->time_ns;
    return made_a_launch ? thread->last_launch : 0;
}

void walker_take_call(struct walker *walker, const struct event *event) {
    struct walked_thread *thread = walker_thread(walker, event->thread);
    struct resolved_call resolved;
    if (!thread || !resolver_add_call(&walker->resolver, event, &resolved))
        return;

    const struct event_call *facts = &event->call;
    walker->call_count++;
    struct walk_call call = {
        .thread = &thread->public,
        .scope = walker_scope(resolved.scope),
        .name = walker_name(walker, resolved.name),
        .stack = walker_stack(walker, facts->stack.id),
        .kind = facts->kind < CALL_KIND_COUNT ? facts->kind : CALL_OTHER,
        .result = facts->result,
        .serial = walker->call_count,
        .start_ns = walker_time(walker, event->time_ns),
        .duration_ns = facts->duration_ns,
        .launch = launch_id_of(thread, event),
        .new_operators = facts->stack.new_operators,
        .context = facts->context,
        .stream = facts->stream,
    };

    /* A call that is not visited now may be later, for the sake of its work. */
    bool in_window = walker_in_window(walker, call.start_ns, call.duration_ns);
    bool is_visited = resolved.scope->selected && in_window && selects_function(walker, facts);
    struct walked_launch *walked = (struct walked_launch *)resolved.launch;
    if (walked) {
        walker_note_launch(walker, resolved.launch);
        walked->call = call;
        walked->in_window = in_window;
        walked->call_was_visited = is_visited;
    }
    if (is_visited)
        visit_call(walker, &call);
}

/* What kernels, copies and memsets have in common. */
static struct walk_work describe_work(struct walker *walker, const struct event *event,
                                      const struct resolved_work *resolved) {
    struct walk_work work = {
        .type = event->type,
        .stream = walker_stream(walker, resolved->stream),
        .start_ns = walker_time(walker, event->time_ns),
        .duration_ns = resolved->ran.end_ns - resolved->ran.start_ns,
        .graph = event->work.graph,
        .graph_node = event->work.graph_node,
    };
    struct stack_use captured = frames_stack_of_work(
        &walker->resolver.frames, event->work.launch_context, (struct stack_use){0});
    work.stack = walker_stack(walker, captured.id);
    if (resolved->is_impossible)
        work.start_ns = walker_time(walker, resolved->launch->times.start_ns);
    return work;
}

void walker_take_kernel(struct walker *walker, const struct event *event) {
    struct resolved_work kernel;
    if (!resolver_add_kernel(&walker->resolver, event, &kernel))
        return;

    walker_note_work(walker, &kernel);

    /* A measured kernel is visited as its launch ends, with its values. */
    struct walk_work work = describe_work(walker, event, &kernel);
    if (kernel.launch->measured) {
        struct walked_launch *walked = (struct walked_launch *)kernel.launch;
        walked->record.stream = work.stream;
        walked->record.start_ns = work.start_ns;
        walked->record.graph = work.graph;
        walked->record.graph_node = work.graph_node;
    } else {
        visit_kernel(walker, kernel.launch, kernel.origin.scope, &work);
    }
    resolver_end_if_whole(&walker->resolver, kernel.launch);
}

void walker_take_transfer(struct walker *walker, const struct event *event) {
    struct resolved_work transfer;
    if (!resolver_add_transfer(&walker->resolver, event, &transfer))
        return;

    walker_note_work(walker, &transfer);

    struct walk_work work = describe_work(walker, event, &transfer);
    describe_transfer(&work, &event->work);
    visit_work(walker, transfer.launch, transfer.origin.scope, &work);
}

void walker_take_counters(struct walker *walker, const struct event *event) {
    resolver_add_counters(&walker->resolver, &event->values);
}

void walker_take_pm_sample(struct walker *walker, const struct event *event) {
    const struct walked_device *device = walker_device(walker, event->values.device);
    double values[METRIC_SET_MAX];
    const struct defined_set *set = resolver_read_values(&walker->resolver, &event->values, values);
    if (!device || !set)
        return;

    struct walk_pm_sample sample = {
        .device = &device->public,
        .start_ns = walker_time(walker, event->time_ns),
        .duration_ns = event->values.duration_ns,
        .counters = walker_values(walker, set, values),
    };
    if (walker_in_window(walker, sample.start_ns, sample.duration_ns))
        WALK_VISIT(walker, sample, &sample);
}

void walker_take_graph_node(struct walker *walker, const struct event *event) {
    resolver_follow(&walker->resolver, event);

    const struct walked_thread *thread = walker_thread(walker, event->thread);
    if (!thread)
        return;

    struct walk_graph_node node = {
        .thread = &thread->public,
        .time_ns = walker_time(walker, event->time_ns),
        .ids = event->graph_node,
    };
    if (walker_in_window(walker, node.time_ns, 0))
        WALK_VISIT(walker, graph_node, &node);
}

/* The event's thread, if the filters select what it does now. Else NULL. */
static const struct walk_thread *selected_thread(struct walker *walker, const struct event *event) {
    const struct walked_thread *thread = walker_thread(walker, event->thread);
    const struct scope *scope = resolver_scope(&walker->resolver, event->thread);
    if (!thread || !scope || !scope->selected)
        return NULL;
    return &thread->public;
}

void walker_take_overhead(struct walker *walker, const struct event *event) {
    resolver_follow(&walker->resolver, event);

    /* The event's time is the end of the overhead. */
    uint64_t end_ns = walker_time(walker, event->time_ns);
    uint64_t duration_ns = MIN(event->overhead.duration_ns, end_ns);
    struct walk_overhead overhead = {
        .thread = selected_thread(walker, event),
        .start_ns = end_ns - duration_ns,
        .duration_ns = duration_ns,
    };
    if (overhead.thread && duration_ns && walker_in_window(walker, overhead.start_ns, duration_ns))
        WALK_VISIT(walker, overhead, &overhead);
}

static void change_total(uint64_t *total_bytes, const struct event_memory *change) {
    if (change->is_release)
        *total_bytes = subtract_or_zero(*total_bytes, change->bytes);
    else
        *total_bytes += change->bytes;
}

void walker_take_memory(struct walker *walker, const struct event *event) {
    const struct event_memory *facts = &event->memory;
    struct walked_device *device = walker_device(walker, facts->device);
    if (!device)
        return;

    enum memory_place place = memory_place_of(facts->kind);
    uint64_t *total = place == PLACE_DEVICE ? &device->allocated_bytes : &walker->pinned_bytes;
    if (place != PLACE_MANAGED)
        change_total(total, facts);
    if (facts->is_inherited)
        return;

    struct walk_memory memory = {
        .device = &device->public,
        .time_ns = walker_time(walker, event->time_ns),
        .address = facts->address,
        .bytes = facts->bytes,
        .kind = known_memory_kind(facts->kind),
        .is_release = facts->is_release,
        .total_bytes = *total,
        .has_total = place != PLACE_MANAGED,
    };

    struct launch *launch = resolver_launch(&walker->resolver, facts->launch);
    const struct walked_launch *walked = walked_launch_of(launch);
    if (walked) {
        memory.call = &walked->call;
        memory.thread = walked->call.thread;
    }
    if (admit(walker, launch, launch->origin.scope, memory.time_ns, 0))
        WALK_VISIT(walker, memory, &memory);
}

void walker_take_allocator(struct walker *walker, const struct event *event) {
    const struct event_allocator *facts = &event->allocator;
    struct walk_memory memory = {
        .thread = selected_thread(walker, event),
        .time_ns = walker_time(walker, event->time_ns),
        .address = facts->address,
        .bytes = facts->bytes,
        .kind = MEMORY_PAGEABLE,
        .is_release = facts->flags & ALLOCATOR_RELEASE,
        .total_bytes = facts->total_allocated_bytes,
        .has_total = facts->flags & ALLOCATOR_HAS_TOTALS,
        .reserved_bytes = facts->total_reserved_bytes,
    };
    if (facts->device != ALLOCATOR_HOST) {
        memory.device = (const struct walk_device *)walker_device(walker, facts->device);
        memory.kind = MEMORY_DEVICE;
    }

    if (memory.thread && walker_in_window(walker, memory.time_ns, 0)) {
        walker_cover(walker, memory.time_ns, 0);
        WALK_VISIT(walker, allocator, &memory);
    }
}
