#include "inject/trace/sequencer.h"

#include <string.h>

#include "base/text.h"

void sequencer_init(struct sequencer *sequencer, struct tracer *tracer, bool window_open,
                    uint64_t clock_offset_ns, struct event_sink sink) {
    *sequencer = (struct sequencer){
        .tracer = tracer,
        .window_open = window_open,
        .closed_ns = UINT64_MAX,
        .unannounced = MAP_OF(struct event),
    };

    emitter_init(&sequencer->emitter, tracer, sink);
    join_init(&sequencer->join, &sequencer->emitter, clock_offset_ns);
    nccl_calls_init(&sequencer->nccl, &sequencer->emitter);
    lineage_init(&sequencer->lineage, &sequencer->join.contexts, &sequencer->nccl);
    if (!window_open)
        join_stop_adopting(&sequencer->join, 0);
}

static void send_from_thread(struct sequencer *sequencer, const struct event *event) {
    const struct event *announcement = map_find(&sequencer->unannounced, event->thread);
    if (UNLIKELY(announcement)) {
        emitter_send(&sequencer->emitter, announcement);
        map_remove(&sequencer->unannounced, event->thread);
    }
    emitter_send(&sequencer->emitter, event);
}

/* Reads all of a range's entry but its name, and returns where that is. */
static const char *read_range(struct emitter *emitter, const struct entry *entry,
                              struct event_range *range) {
    const char *payload = entry_payload(entry);
    *range = (struct event_range){.domain = emitter_symbol(emitter, entry->small)};

    if (entry->flags & ENTRY_HAS_ID) {
        memcpy(&range->id, payload, sizeof range->id);
        payload += sizeof range->id;
    }
    if (entry->flags & ENTRY_HAS_ATTRIBUTES) {
        memcpy(&range->attributes, payload, sizeof range->attributes);
        payload += sizeof range->attributes;
    }
    return payload;
}

static void send_collective(struct sequencer *sequencer, const struct event *cause, uint64_t launch,
                            const struct collective_batch *batch) {
    struct event event;
    event_begin(&event, EVENT_COLLECTIVE, cause->thread, cause->time_ns);
    event.collective = (struct event_collective){launch, *batch};
    send_from_thread(sequencer, &event);
}

static void follow_nccl_range(struct sequencer *sequencer, const struct event *event,
                              const char *name) {
    if (event->type == EVENT_PUSH)
        nccl_calls_push(&sequencer->nccl, event->thread, name);

    /* Calls without a kernel count too, as those of a lone rank, unless they were only captured. */
    struct collective_batch batch;
    if (event->type == EVENT_POP && nccl_calls_pop(&sequencer->nccl, event->thread, &batch) &&
        sequencer->window_open && !stream_captures_are_active(&sequencer->lineage.captures))
        send_collective(sequencer, event, 0, &batch);
}

static void follow_nccl_call(struct sequencer *sequencer, const struct event *event,
                             const struct call_entry *call) {
    const struct collective_batch *batch = nccl_calls_launching(&sequencer->nccl, event->thread);
    if (!batch)
        return;

    bool was_captured = call->kind == CALL_OTHER && !call->result &&
                        text_starts_with(text_or_empty(call->name), "cuLaunchKernel");
    if (call->kind == CALL_KERNEL)
        send_collective(sequencer, event, event->call.launch, batch);
    if (call->kind == CALL_KERNEL || was_captured)
        nccl_calls_note_kernel(&sequencer->nccl, event->thread);
}

static void take_range(struct sequencer *sequencer, uint32_t thread, const struct entry *entry,
                       uint64_t time_ns) {
    static const enum event_type types[] = {
        [ENTRY_PUSH] = EVENT_PUSH, [ENTRY_POP] = EVENT_POP,   [ENTRY_START] = EVENT_START,
        [ENTRY_END] = EVENT_END,   [ENTRY_MARK] = EVENT_MARK,
    };
    struct emitter *emitter = &sequencer->emitter;
    if (time_ns >= sequencer->closed_ns)
        return;

    struct event event;
    event_begin(&event, types[entry->type], thread, time_ns);
    const char *name = read_range(emitter, entry, &event.range);

    struct stream_captures *captures = &sequencer->lineage.captures;
    if (UNLIKELY(stream_captures_are_active(captures)))
        emitter_check(emitter, stream_captures_follow(captures, &event, entry->small, name));
    if (UNLIKELY(is_nccl_domain(entry->small)))
        follow_nccl_range(sequencer, &event, name);

    if (entry->type == ENTRY_POP || entry->type == ENTRY_END) {
        /* A range that was sent as it opened is closed outside the window too. */
        if (sequencer->window_open || !open_ranges_close(&sequencer->held, &event))
            send_from_thread(sequencer, &event);
    } else if (sequencer->window_open) {
        event.range.name = emitter_range_name(emitter, name);
        send_from_thread(sequencer, &event);
    } else if (entry->type != ENTRY_MARK) {
        if (sequencer->held.name_bytes >= EMITTER_MAX_RANGE_NAME_BYTES)
            name = OTHER_NAMES;
        emitter_check(emitter, open_ranges_add(&sequencer->held, &event, name));
    }
}

/* These errors end a context, and with it CUPTI's way to the times that are still on the GPU. */
static bool is_fatal(CUresult result) {
    switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
        return true;
    default:
        return false;
    }
}

static void note_failed_call(struct sequencer *sequencer, CUresult result) {
    if (!is_fatal(result) || sequencer->reported_fault)
        return;
    sequencer->reported_fault = true;

    struct error error;
    driver_check(&sequencer->tracer->driver, "one of the program's kernels", result, &error);
    emitter_warn(&sequencer->emitter,
                 "%s; CUPTI loses the times of the kernels of about the last 0.1 s", error.message);
}

/* In a wait, a pool may give memory back. */
static bool can_have_records(const struct sequencer *sequencer, const struct call_entry *call) {
    return call_has_launch_id(call->kind) ||
           (call->kind == CALL_WAIT && sequencer->join.memory.has_pools);
}

/* The call was in progress as the round began, but has returned since. */
static void forget_open_call(struct calls_in_progress *calls, uint32_t thread, uint64_t start_ns) {
    VECTOR_FOR_EACH (open, &calls->others)
        if (open->thread == thread && open->start_ns == start_ns)
            open->start_ns = 0;
}

static void take_call(struct sequencer *sequencer, uint32_t thread, const struct entry *entry,
                      uint64_t time_ns) {
    const struct call_entry *call = entry_payload(entry);
    struct event event;
    event_begin(&event, EVENT_CALL, thread, call->start_ns);
    event.call = (struct event_call){
        .kind = call->kind,
        .duration_ns = subtract_or_zero(time_ns, call->start_ns),
        .flags = call->flags,
        .model = call->model,
        .stack = call->stack,
        .result = call->result,
    };
    emitter_stack(&sequencer->emitter, call->stack.id);
    event.call.name = emitter_cupti_string(&sequencer->emitter, call->name);
    event.call.symbol = emitter_symbol(&sequencer->emitter, symbol_id_or_zero(call->kernel));

    /* The runtime numbers its errors in its own way. */
    if (UNLIKELY(call->result) && call->kind != CALL_RUNTIME)
        note_failed_call(sequencer, call->result);

    if (call->kind == CALL_WAIT) {
        const struct wait_entry *wait = entry_payload(entry);
        event.call.context = wait->context;
        event.call.stream = wait->stream;
        sequencer->join.pending.has_waited = true;
    }

    if (!call_has_launch_id(call->kind))
        forget_open_call(&sequencer->join.calls, thread, call->start_ns);
    if (can_have_records(sequencer, call))
        event.call.launch =
            join_add_launch(&sequencer->join, call, event.call.duration_ns, entry->small);
    send_from_thread(sequencer, &event);

    if (UNLIKELY(nccl_calls_are_open(&sequencer->nccl)))
        follow_nccl_call(sequencer, &event, call);
}

static void take_thread(struct sequencer *sequencer, uint32_t thread, const struct entry *entry) {
    struct event *event = map_insert(&sequencer->unannounced, thread);
    if (!emitter_check(&sequencer->emitter, event))
        return;

    *event = (struct event){.type = EVENT_THREAD, .thread = thread};
    event->thread_info = (struct event_thread){
        .tid = entry->small,
        .name = emitter_thread_name(&sequencer->emitter, entry_payload(entry)),
        .is_main = (entry->flags & ENTRY_IS_MAIN_THREAD) != 0,
    };
}

static void take_thread_reset(struct sequencer *sequencer, uint32_t thread, uint64_t time_ns) {
    struct event event = {.type = EVENT_THREAD_RESET, .thread = thread, .time_ns = time_ns};
    open_ranges_close(&sequencer->held, &event);
    lineage_forget_thread(&sequencer->lineage, thread);
    nccl_calls_forget_thread(&sequencer->nccl, thread);

    if (map_find(&sequencer->unannounced, thread))
        map_remove(&sequencer->unannounced, thread);
    else
        emitter_send(&sequencer->emitter, &event);
}

static void take_lineage(struct sequencer *sequencer, uint32_t thread,
                         const struct lineage_entry *entry, uint64_t time_ns) {
    struct event event;
    event_begin(&event, EVENT_GRAPH_NODE, thread, time_ns);
    event.graph_node =
        lineage_take(&sequencer->lineage, thread, entry, pending_next_id(&sequencer->join.pending));

    if (event.graph_node.id && sequencer->window_open && time_ns < sequencer->closed_ns)
        send_from_thread(sequencer, &event);
}

static void take_stack_sample(struct sequencer *sequencer, const struct entry *entry,
                              uint64_t time_ns) {
    if (!sequencer->window_open || time_ns >= sequencer->closed_ns)
        return;

    struct event event;
    event_begin(&event, EVENT_STACK_SAMPLE, entry->small, time_ns);
    memcpy(&event.stack_sample, entry_payload(entry), sizeof event.stack_sample);
    emitter_stack(&sequencer->emitter, event.stack_sample.stack);
    send_from_thread(sequencer, &event);
}

static struct event values_event(enum event_type type, const struct values_entry *entry,
                                 uint64_t time_ns) {
    struct event event = {.type = type, .time_ns = time_ns};
    event.values.set = entry->set;
    event.values.values =
        (struct event_bytes){(const char *)entry->values, entry->count * sizeof *entry->values};
    return event;
}

static void take_counters(struct sequencer *sequencer, const struct values_entry *entry,
                          uint64_t time_ns) {
    struct event event = values_event(EVENT_COUNTERS, entry, time_ns);
    event.values.launch = join_take_counters(&sequencer->join, entry->correlation);
    emitter_send(&sequencer->emitter, &event);
}

static void take_pm_sample(struct sequencer *sequencer, const struct values_entry *entry,
                           uint64_t time_ns) {
    uint64_t start_ns = join_host_time(&sequencer->join, entry->start_ns);
    if (start_ns > time_ns + SECOND_NS)
        return; /* it is from before a step of the system clock */

    struct event event = values_event(EVENT_PM_SAMPLE, entry, start_ns);
    event.values.duration_ns = entry->end_ns - entry->start_ns;
    event.values.device = entry->device;
    emitter_send(&sequencer->emitter, &event);
}

static void follow_window(struct sequencer *sequencer, const struct event *window) {
    sequencer->window_open = window->window_open;
    join_stop_adopting(&sequencer->join, window->time_ns);

    VECTOR_FOR_EACH (held, &sequencer->held.openings) {
        held->event.range.name = emitter_range_name(&sequencer->emitter, held->name);
        send_from_thread(sequencer, &held->event);
    }
    open_ranges_free(&sequencer->held);
}

static void take_rare_event(struct sequencer *sequencer, uint32_t thread, struct rare_event *rare,
                            uint64_t time_ns) {
    struct event *event = &rare->event;
    event->time_ns = time_ns;
    if (rare->attach)
        rare->attach(event, rare + 1, &sequencer->emitter);
    if (event->type == EVENT_WINDOW)
        follow_window(sequencer, event);
    if (event->type == EVENT_TRACING)
        join_stop_adopting(&sequencer->join, time_ns);

    if (rare->is_of_thread) {
        event->thread = thread;
        send_from_thread(sequencer, event);
    } else {
        emitter_send(&sequencer->emitter, event);
    }
}

void sequencer_take_entry(void *context, uint32_t thread, const struct entry *entry,
                          uint64_t time_ns) {
    struct sequencer *sequencer = context;
    void *payload = entry_payload(entry);

    switch ((enum entry_type)entry->type) {
    case ENTRY_PUSH:
    case ENTRY_POP:
    case ENTRY_START:
    case ENTRY_END:
    case ENTRY_MARK:
        take_range(sequencer, thread, entry, time_ns);
        break;
    case ENTRY_CALL:
        take_call(sequencer, thread, entry, time_ns);
        break;
    case ENTRY_MEMORY:
        join_take_memory(&sequencer->join, payload, time_ns);
        break;
    case ENTRY_COUNTERS:
        take_counters(sequencer, payload, time_ns);
        break;
    case ENTRY_PM_SAMPLE:
        take_pm_sample(sequencer, payload, time_ns);
        break;
    case ENTRY_THREAD:
        take_thread(sequencer, thread, entry);
        break;
    case ENTRY_THREAD_RESET:
        take_thread_reset(sequencer, thread, time_ns);
        break;
    case ENTRY_CONTEXT:
        sequencer->context_count++;
        emitter_device(&sequencer->emitter, entry->small);
        break;
    case ENTRY_GRAPH_NODE:
        join_take_graph_node(&sequencer->join, payload);
        break;
    case ENTRY_GRAPH_GONE:
        join_forget_graph(&sequencer->join, entry->small);
        break;
    case ENTRY_LINEAGE:
        take_lineage(sequencer, thread, payload, time_ns);
        break;
    case ENTRY_STACK_SAMPLE:
        take_stack_sample(sequencer, entry, time_ns);
        break;
    case ENTRY_NCCL:
        nccl_calls_take_payload(&sequencer->nccl, thread, payload, time_ns);
        break;
    case ENTRY_EVENT:
        take_rare_event(sequencer, thread, payload, time_ns);
        break;
    }
}

void sequencer_take_loss_total(struct sequencer *sequencer, enum loss_kind kind, uint64_t total) {
    uint64_t *reported = &sequencer->reported_losses[kind];
    if (total > *reported)
        emitter_loss(&sequencer->emitter, kind, total - *reported);
    *reported = total;
}

static void send_call_so_far(struct sequencer *sequencer, const struct call_in_progress *call,
                             uint64_t until_ns) {
    struct event event;
    event_begin(&event, EVENT_CALL_SO_FAR, call->thread, call->start_ns);
    event.call = (struct event_call){
        .kind = call->is_wait ? CALL_WAIT : CALL_OTHER,
        .duration_ns = until_ns - call->start_ns,
        .stack.id = call->stack,
    };
    emitter_stack(&sequencer->emitter, call->stack);
    event.call.name = emitter_cupti_string(&sequencer->emitter, call->name);
    send_from_thread(sequencer, &event);
}

/* A launching call holds the watermark back, but a wait must not, since it may last for ever. So
 * analysis, which settles all time before a watermark, is told of it first. */
void sequencer_end_round(struct sequencer *sequencer, uint64_t settled_ns, uint64_t known_ns,
                         uint64_t now_ns) {
    struct join *join = &sequencer->join;
    if (!join_move_watermark(join, settled_ns, known_ns, now_ns))
        return;

    VECTOR_FOR_EACH (call, &join->calls.others)
        if (call->start_ns && call->start_ns < join->watermark.time_ns)
            send_call_so_far(sequencer, call, join->watermark.time_ns);
    join_send_watermark(join);
}

void sequencer_close(struct sequencer *sequencer, uint64_t now_ns) {
    sequencer->closed_ns = now_ns;
    sequencer->tracer->recording = false;
    join_stop_adopting(&sequencer->join, now_ns);
}
