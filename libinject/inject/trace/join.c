#include "inject/trace/join.h"

#include <string.h>

#include "base/text.h"

/* A smaller change of the clocks' difference is measuring noise. */
#define CLOCK_STEP_NS (200 * MICROSECOND_NS)
/* By CUPTI's clock, work can seem to start this long before its launch. */
#define EARLY_START_NS (100 * MICROSECOND_NS)
/* A kernel of CUPTI's own, which it runs around each pass of user replay. */
#define CUPTI_KERNEL_NAME "WaitNs"

/* What untraced launches take from the traced one that they are like. */
struct model {
    struct record_place place;
    uint32_t config;
};

void join_init(struct join *join, struct emitter *emitter, uint64_t clock_offset_ns) {
    *join = (struct join){
        .emitter = emitter,
        .models = MAP_OF(struct model),
        .watermark.launch = 1,
        .offset_ns = clock_offset_ns,
        .previous_offset_ns = clock_offset_ns,
        .adopts_until_ns = UINT64_MAX,
    };

    feedback_learner_init(&join->learner);
    pending_init(&join->pending);
    kernel_configs_init(&join->configs, emitter);
    node_contexts_init(&join->contexts, emitter);
    memory_ledger_init(&join->memory, emitter);
}

void join_check_clock(struct join *join, uint64_t offset_ns) {
    int64_t step_ns = (int64_t)(offset_ns - join->offset_ns);
    if ((uint64_t)llabs(step_ns) < CLOCK_STEP_NS)
        return;

    join->previous_offset_ns = join->offset_ns;
    join->offset_ns = offset_ns;

    bool has_launched = pending_next_id(&join->pending) > 1;
    if (has_launched && !join->reported_step) {
        emitter_warn(join->emitter,
                     "the system clock, which CUPTI times kernels by, was stepped by %+.3f s; "
                     "kernels that it made implausible count as untimed",
                     (double)step_ns / 1e9);
        join->reported_step = true;
    }
}

uint64_t join_add_launch(struct join *join, const struct call_entry *call, uint64_t duration_ns,
                         uint32_t local_bytes) {
    if (call_entry_is_measured(call))
        join->has_measured = true;

    uint64_t id = pending_add(&join->pending, call, duration_ns, local_bytes);
    emitter_check(join->emitter, id != 0);
    return id;
}

uint64_t join_take_counters(struct join *join, uint32_t correlation) {
    struct pending_launch *launch = pending_find(&join->pending, correlation);
    if (launch)
        launch->awaits_counters = false;
    return pending_id_of(&join->pending, launch);
}

void join_take_memory(struct join *join, const struct memory_entry *entry, uint64_t time_ns) {
    const struct pending_launch *launch = pending_find(&join->pending, entry->correlation);
    memory_ledger_take_call(&join->memory, entry, pending_id_of(&join->pending, launch), time_ns);
}

void join_take_graph_node(struct join *join, const struct graph_node_entry *entry) {
    struct node_kernel kernel = {entry->kernel, entry->local_bytes, .is_known = true};
    emitter_check(join->emitter, node_names_set(&join->configs.node_names, entry->node, kernel,
                                                pending_next_id(&join->pending)));
}

void join_forget_graph(struct join *join, uint32_t graph) {
    node_contexts_remove_graph(&join->contexts, graph, pending_next_id(&join->pending));
    emitter_check(join->emitter, node_names_remove_graph(&join->configs.node_names, graph,
                                                         pending_next_id(&join->pending)));
}

struct pending_launch *join_launch_of(const struct join *join, const struct record *record) {
    struct pending_launch *launch = pending_find(&join->pending, record->correlation);
    if (launch)
        return launch;
    return pending_find(&join->pending, record->runtime_correlation);
}

bool join_call_is_in_progress(const struct join *join, const struct record *record) {
    VECTOR_FOR_EACH (correlation, &join->calls.correlations)
        if (*correlation == record->correlation || *correlation == record->runtime_correlation)
            return true;
    return false;
}

/* Before 13.2, CUPTI names the graph of a conditional node's body, but not its launch. */
static bool is_from_condition(const struct record *record) {
    return !record->correlation && record->event.type != EVENT_MEMORY && record->event.work.graph;
}

/* A graph's launches run one after another, so this is the last one whose work began before the
 * record's. If there is none, *may_come says whether one that has had no record yet may be it. */
static struct pending_launch *launch_of_condition(const struct join *join,
                                                  const struct record *record, bool *may_come) {
    const struct pending *pending = &join->pending;
    uint64_t start_ns = record->event.time_ns;
    size_t end = pending_index_after(pending, join_host_time(join, start_ns) + EARLY_START_NS);
    bool has_unreported_graph = false;

    for (size_t i = end; i > pending->head; i--) {
        struct pending_launch *launch = &pending->launches.items[i - 1];
        if (launch->graph == record->event.work.graph && launch->first_work_ns <= start_ns)
            return launch;
        if (launch->kind == CALL_GRAPH && !launch->has_work)
            has_unreported_graph = true;
    }

    *may_come = has_unreported_graph;
    return NULL;
}

static bool is_adopted(const struct join *join, const struct record *record) {
    if (record->event.type != EVENT_KERNEL)
        return false;
    if (!record->event.time_ns)
        return join->now_ns < join->adopts_until_ns;
    return join_host_time(join, record->event.time_ns) < join->adopts_until_ns;
}

/* Whether the record can be dropped before anything is defined for it. */
static bool is_unrecorded(const struct join *join, const struct record *record) {
    if (is_from_condition(record))
        return pending_is_empty(&join->pending) && !is_adopted(join, record);
    return !join_launch_of(join, record) && !join_call_is_in_progress(join, record) &&
           !is_adopted(join, record);
}

/* Moves the record's start to our clock and returns its duration, or 0 if its times are void. Work
 * that ran before a step of the system clock is plausible only by the offset from before it. */
static uint64_t convert_times(const struct join *join, struct record *record,
                              const struct pending_launch *launch) {
    const uint64_t offsets_ns[] = {join->offset_ns, join->previous_offset_ns};
    uint64_t cupti_start_ns = record->event.time_ns;
    bool is_timed = cupti_start_ns && cupti_start_ns <= record->end_ns;
    uint64_t earliest_ns = launch ? subtract_or_zero(launch->start_ns, CLOCK_TOLERANCE_NS) : 0;
    uint64_t latest_ns = join->now_ns + CLOCK_TOLERANCE_NS;

    for (size_t i = 0; is_timed && i < ARRAY_SIZE(offsets_ns); i++) {
        uint64_t start_ns = cupti_start_ns - offsets_ns[i];
        uint64_t end_ns = record->end_ns - offsets_ns[i];
        if (earliest_ns <= start_ns && start_ns <= end_ns && end_ns <= latest_ns) {
            record->event.time_ns = start_ns;
            return end_ns - start_ns;
        }
    }

    record->event.time_ns = launch ? launch->start_ns : join->now_ns;
    return 0;
}

/* For launch_of_condition. The record's time is still CUPTI's. */
static void note_graph_work(struct pending_launch *launch, const struct record *record) {
    if (!record->event.time_ns)
        return;

    if (!launch->graph || record->event.time_ns < launch->first_work_ns)
        launch->first_work_ns = record->event.time_ns;
    launch->graph = record->event.work.graph;
}

static void send_memory(struct join *join, struct record *record,
                        const struct pending_launch *launch) {
    /* What is allocated under a measured kernel's launch is the range profiler's. */
    if (launch->has_memory_entry || (launch->kind == CALL_KERNEL && launch->measured))
        return;

    record->event.memory.launch = pending_id_of(&join->pending, launch);
    if (!record->is_pool_size || memory_ledger_resize_pool(&join->memory, &record->event))
        emitter_send(join->emitter, &record->event);
}

static void watch_kernel(struct join *join, const struct pending_launch *launch,
                         const struct record *record) {
    const struct event_work *work = &record->event.work;
    const struct tracer_observer *observer = &join->emitter->tracer->observer;
    if (launch->tracing == LAUNCH_MODEL) {
        struct model *model = map_insert(&join->models, launch->watch_key);
        if (emitter_check(join->emitter, model))
            *model = (struct model){record->place, work->config};
    } else if (work->duration_ns && !launch->measured) {
        observer->kernel_timed(observer->context, launch->watch_key, work->duration_ns);
    }
}

static void note_queueing(struct join *join, const struct pending_launch *launch,
                          const struct event *first_work) {
    if (!first_work->work.duration_ns)
        return;

    struct feedback_launch seen = {
        .id = pending_id_of(&join->pending, launch),
        .is_graph = launch->kind == CALL_GRAPH,
        .follows_wait = launch->follows_wait,
        .called = {launch->start_ns, launch->start_ns + launch->duration_us * MICROSECOND_NS},
        .ran = {first_work->time_ns, first_work->time_ns + first_work->work.duration_ns},
    };
    feedback_learner_add(&join->learner, &seen);
}

static void send_joined_work(struct join *join, struct record *record,
                             struct pending_launch *launch) {
    struct event *event = &record->event;

    /* Beside a measured kernel, this is a further pass, or memory being saved and restored. */
    bool is_beside_kernel =
        launch->kind == CALL_KERNEL && (event->type != EVENT_KERNEL || launch->has_work);
    if (is_beside_kernel && launch->measured)
        return;

    if (!is_beside_kernel && !launch->has_work) {
        pending_note_work(&join->pending, launch);
        note_queueing(join, launch, event);
    }
    if (launch->watch_key && event->type == EVENT_KERNEL)
        watch_kernel(join, launch, record);

    event->work.launch = pending_id_of(&join->pending, launch);
    emitter_send(join->emitter, event);
}

static void send_joined(struct join *join, struct record *record, struct pending_launch *launch) {
    join->joined_count++;
    if (record->event.type == EVENT_MEMORY) {
        convert_times(join, record, launch);
        send_memory(join, record, launch);
        return;
    }

    if (launch->kind == CALL_GRAPH) {
        note_graph_work(launch, record);
        record->event.work.launch_context = node_contexts_define(
            &join->contexts, record->node, pending_id_of(&join->pending, launch));
    }
    record->event.work.duration_ns = convert_times(join, record, launch);
    set_up_stalls_remove(&join->usual_times, &join->emitter->tracer->counter_set_up,
                         &record->event);
    send_joined_work(join, record, launch);
}

/* The program may have a kernel of that name too. */
static bool is_cuptis_own(const struct join *join, const cupti_kernel_record *kernel,
                          const struct pending_launch *launch) {
    if (!join->has_measured || !kernel->name || !strstr(kernel->name, CUPTI_KERNEL_NAME))
        return false;
    if (launch && launch->kind == CALL_KERNEL)
        return launch->measured && !text_equal(symbol_by_id(launch->kernel)->text, kernel->name);
    return !kernel->graphId;
}

/* Joins, adopts or drops the record. Returns false if it must be parked. `kernel` is read only if
 * the record is a kernel's. */
static bool try_record(struct join *join, struct record *record,
                       const cupti_kernel_record *kernel) {
    struct pending_launch *launch;
    bool may_come = false;
    if (UNLIKELY(is_from_condition(record))) {
        launch = launch_of_condition(join, record, &may_come);
    } else {
        launch = join_launch_of(join, record);
        may_come = !launch && join_call_is_in_progress(join, record);
    }
    if (may_come && !join->is_ending)
        return false;
    if (!launch && !is_adopted(join, record))
        return true;
    if (launch && launch->is_estimated && record->event.type != EVENT_MEMORY)
        return true;

    /* Part of a kernel's configuration comes from its launch, so it is defined only now. */
    struct event_work *work = &record->event.work;
    if (record->event.type == EVENT_KERNEL) {
        if (is_cuptis_own(join, kernel, launch))
            return true;
        work->config = kernel_configs_define(&join->configs, kernel, launch,
                                             pending_id_of(&join->pending, launch));
    }

    if (launch) {
        send_joined(join, record, launch);
    } else {
        work->duration_ns = convert_times(join, record, NULL);
        emitter_send(join->emitter, &record->event);
    }
    return true;
}

static void park(struct join *join, const struct record *record,
                 const cupti_kernel_record *kernel) {
    struct emitter *emitter = join->emitter;
    struct parked_record parked = {.record = *record};
    if (record->event.type == EVENT_KERNEL) {
        uint32_t name = emitter_cupti_string(emitter, kernel->name);
        parked.kernel = *kernel;
        parked.kernel.name = string_table_text(&emitter->strings, name);
    }

    emitter_check(emitter, vector_push(&join->parked, parked));
}

static void try_parked(struct join *join) {
    size_t kept = 0;
    VECTOR_FOR_EACH (parked, &join->parked)
        if (!try_record(join, &parked->record, &parked->kernel))
            join->parked.items[kept++] = *parked;
    join->parked.count = kept;
}

void join_begin_records(struct join *join, uint64_t now_ns) {
    join->now_ns = now_ns;
    try_parked(join);
}

static uint32_t stream_id_of(struct join *join, const struct record_place *place) {
    return emitter_stream(join->emitter, place->device, place->context, place->stream);
}

void join_take_record(struct join *join, const CUpti_Activity *raw) {
    if (UNLIKELY(raw->kind == CUPTI_ACTIVITY_KIND_CONTEXT)) {
        kernel_configs_note_context(&join->configs, (const void *)raw);
        return;
    }

    struct record record;
    if (!record_read(&join->emitter->tracer->cupti, raw, &record) || is_unrecorded(join, &record))
        return;
    if (record.event.type != EVENT_MEMORY)
        record.event.work.stream = stream_id_of(join, &record.place);

    /* A condition's body is found by its launch's other records, which may come later on. */
    const cupti_kernel_record *kernel = (const void *)raw;
    if (is_from_condition(&record) || !try_record(join, &record, kernel))
        park(join, &record, kernel);
}

/* Makes up the kernels of untraced launches whose model has come. They have no duration. */
static void send_untraced(struct join *join) {
    struct pending *pending = &join->pending;
    for (size_t i = pending->head; pending->untraced_count && i < pending->launches.count; i++) {
        struct pending_launch *launch = &pending->launches.items[i];
        if (launch->tracing != LAUNCH_UNTRACED || launch->has_work)
            continue;
        const struct model *model = map_find(&join->models, launch->watch_key);
        if (!model)
            continue;

        struct event event;
        event_begin(&event, EVENT_KERNEL, 0, launch->start_ns);
        event.work = (struct event_work){
            .launch = pending_id_of(pending, launch),
            .stream = stream_id_of(join, &model->place),
            .config = model->config,
        };
        pending_note_work(pending, launch);
        emitter_send(join->emitter, &event);
    }
}

void join_end_records(struct join *join) {
    try_parked(join);
    send_untraced(join);
}

void join_take_unreadable(struct join *join, CUptiResult result) {
    const struct tracer *tracer = join->emitter->tracer;
    /* The flush at exit can catch other threads' records half written. */
    if (join->reported_unreadable || (result == CUPTI_ERROR_INVALID_KIND && !tracer->recording))
        return;
    join->reported_unreadable = true;

    struct error error;
    cupti_check(&tracer->cupti, "cuptiActivityGetNextRecord", result, &error);
    emitter_warn(join->emitter, "some GPU work is missing, since its records cannot be read: %s",
                 error.message);
    emitter_loss(join->emitter, LOSS_TRACING, 1);
}

/* After the last events, watermarks go on until one has passed them all. Then an idle program's
 * recording stops growing. */
static bool is_news(const struct sent_watermark *sent, uint64_t launch, uint64_t time_ns) {
    if (launch != sent->launch)
        return true;
    return time_ns > sent->time_ns && sent->time_ns <= sent->busy_until_ns;
}

bool join_move_watermark(struct join *join, uint64_t settled_ns, uint64_t known_ns,
                         uint64_t now_ns) {
    struct emitter *emitter = join->emitter;
    struct sent_watermark *sent = &join->watermark;
    join->settled_ns = settled_ns;
    pending_retire(&join->pending, settled_ns);
    uint64_t launch = pending_oldest_id(&join->pending);
    node_names_retire(&join->configs.node_names, launch);
    node_contexts_retire(&join->contexts, launch);
    if (!emitter->event_count)
        return false; /* a process that records nothing gets no recording */

    uint64_t launched_ns = pending_earliest_start_ns(&join->pending);
    launched_ns = MIN(launched_ns, join->calls.earliest_ns);
    uint64_t time_ns = subtract_or_zero(MIN(known_ns, launched_ns), EARLY_START_NS);

    join->learner.feedback.settled_ns =
        subtract_or_zero(MIN(settled_ns, launched_ns), EARLY_START_NS);
    if (emitter->event_count != sent->event_count)
        sent->busy_until_ns = now_ns;
    sent->event_count = emitter->event_count;
    if (!is_news(sent, launch, time_ns))
        return false;

    sent->launch = launch;
    sent->time_ns = MAX(time_ns, sent->time_ns);
    return true;
}

void join_send_watermark(struct join *join) {
    struct sent_watermark *sent = &join->watermark;
    emitter_send(join->emitter, &(struct event){.type = EVENT_WATERMARK,
                                                .time_ns = sent->time_ns,
                                                .watermark.launch = sent->launch});
    sent->event_count = join->emitter->event_count;
}
