#include "inject/hangs/hang_watch.h"

#define LOOK_EVERY_NS (200 * MILLISECOND_NS)

/* A hang is reported after so long a watch, plus this many times what the suspects usually take. */
#define WATCH_NS SECOND_NS
#define USUAL_TIME_FACTOR 2

/* A job may hang for days, and its reports must not crowd out what led up to that. */
#define REPORT_EVERY_NS SECOND_NS
#define REPORTS_PER_AGE 100

struct suspect_rows {
    size_t count;
    struct event_suspect items[HANG_MAX_ROWS];
};

void hang_watch_init(struct hang_watch *watch, struct sequencer *sequencer,
                     struct event_sink output, struct aggregator *aggregator) {
    *watch = (struct hang_watch){.sequencer = sequencer, .output = output};
    ledger_init(&watch->ledger, aggregator);
}

int hang_watch_accept(void *context, const struct event *event) {
    struct hang_watch *watch = context;
    int code = watch->output.accept(watch->output.context, event);
    ledger_follow(&watch->ledger, event);
    return code;
}

static uint32_t send_path(struct hang_watch *watch, uint32_t path) {
    if (!path)
        return 0;
    return emitter_string(&watch->sequencer->emitter,
                          string_table_text(&watch->ledger.paths, path));
}

/* Its range is still the ledger's id. */
static struct event_suspect suspect_of(const struct open_launch *launch, uint64_t now_ns) {
    struct event_suspect suspect = {
        .kind = launch->kind,
        .name = launch->name,
        .range = launch->range,
        .stack = launch->stack,
        .count = 1,
        .age_ns = subtract_or_zero(now_ns, launch->call.start_ns),
    };
    if (launch->stream) {
        suspect.device = launch->stream->device;
        suspect.stream = launch->stream->cuda_id;
    }

    if (!launch->is_traced)
        suspect.flags |= SUSPECT_UNTRACED;
    if (launch->has_guessed_stack)
        suspect.flags |= SUSPECT_GUESSED_STACK;
    return suspect;
}

/* CUPTI may time a graph's nodes only once all have finished. So a node without an end is known to
 * be unfinished only if another of the same launch has one. */
static void name_node(struct hang_watch *watch, const struct open_launch *graph,
                      struct event_suspect *suspect) {
    const struct withheld_launch *seen = withheld_open_launch(&watch->withheld, graph->id);
    if (!seen || !seen->kernel || !seen->ended_count)
        return;

    struct sequencer *sequencer = watch->sequencer;
    const struct frames *frames = &watch->ledger.aggregator->resolver.frames;
    uint32_t context = node_contexts_define(&sequencer->join.contexts, seen->node, graph->id);
    suspect->name = emitter_string(&sequencer->emitter, seen->kernel);
    suspect->stack = frames_stack_of_work(frames, context, (struct stack_use){graph->stack}).id;
}

static bool are_alike(const struct event_suspect *a, const struct event_suspect *b) {
    return a->name == b->name && a->range == b->range && a->stack == b->stack &&
           a->device == b->device && a->stream == b->stream;
}

/* A launch that is known to be unfinished always gets a row. */
static void add_to_rows(struct suspect_rows *rows, const struct event_suspect *suspect) {
    for (size_t i = 0; i < rows->count; i++) {
        struct event_suspect *row = &rows->items[i];
        if (!are_alike(row, suspect))
            continue;

        uint32_t both_guessed = row->flags & suspect->flags & SUSPECT_GUESSED_STACK;
        row->flags = ((row->flags | suspect->flags) & ~SUSPECT_GUESSED_STACK) | both_guessed;
        row->count++;
        return;
    }

    if (rows->count == HANG_MAX_ROWS && suspect->flags & SUSPECT_UNFINISHED)
        rows->count--;
    if (rows->count < HANG_MAX_ROWS)
        rows->items[rows->count++] = *suspect;
}

static void send_suspects(struct hang_watch *watch, const struct suspects *suspects,
                          uint64_t now_ns) {
    struct suspect_rows rows = {0};
    for (size_t i = 0; i < suspects->count; i++) {
        const struct open_launch *launch = &watch->ledger.launches.items[i];
        struct event_suspect suspect = suspect_of(launch, now_ns);
        if (suspects->is_proven && i + 1 == suspects->count) {
            suspect.flags |= SUSPECT_UNFINISHED;
            if (launch->kind == CALL_GRAPH)
                name_node(watch, launch, &suspect);
        }
        add_to_rows(&rows, &suspect);
    }

    for (size_t i = 0; i < rows.count; i++) {
        struct event event = {.type = EVENT_SUSPECT, .time_ns = now_ns, .suspect = rows.items[i]};
        event.suspect.range = send_path(watch, event.suspect.range);
        emitter_send(&watch->sequencer->emitter, &event);
    }
}

static struct blocked_call describe_call(struct hang_watch *watch,
                                         const struct call_in_progress *call, uint64_t now_ns) {
    struct emitter *emitter = &watch->sequencer->emitter;
    const struct scope *scope = resolver_scope(&watch->ledger.aggregator->resolver, call->thread);
    struct blocked_call blocked = {
        .age_ns = subtract_or_zero(now_ns, call->start_ns),
        .range = send_path(watch, ledger_range_of(&watch->ledger, scope)),
        .stack = call->stack,
    };

    emitter_stack(emitter, call->stack);
    if (call->name)
        blocked.name = emitter_cupti_string(emitter, call->name);
    return blocked;
}

static void report(struct hang_watch *watch, const struct suspects *suspects,
                   const struct call_in_progress *blocked, uint64_t now_ns) {
    struct event event = {.type = EVENT_HANG, .time_ns = now_ns};
    event.hang = (struct event_hang){
        .age_ns = now_ns - suspects->begun_ns,
        .suspect_count = suspects->count,
        .later_count = watch->ledger.launches.count - suspects->count,
        .has_unseen = suspects->has_unseen,
    };
    if (suspects->has_blocked) {
        event.hang.blocked = describe_call(watch, blocked, now_ns);
        event.hang.blocked.may_be_loading = suspects->may_be_loading;
    }

    send_suspects(watch, suspects, now_ns);
    emitter_send(&watch->sequencer->emitter, &event);

    watch->is_reporting = true;
    watch->report_due_ns = now_ns + MAX(REPORT_EVERY_NS, event.hang.age_ns / REPORTS_PER_AGE);
}

static void clear(struct hang_watch *watch, uint64_t now_ns) {
    if (watch->is_reporting)
        emitter_send(&watch->sequencer->emitter,
                     &(struct event){.type = EVENT_HANG, .time_ns = now_ns});
    watch->is_reporting = false;
    watch->since_ns = 0;
}

static struct evidence_of_work gather_evidence(struct hang_watch *watch, struct activity *activity,
                                               uint64_t now_ns) {
    struct sequencer *sequencer = watch->sequencer;
    struct evidence_of_work evidence = {
        .withheld = &watch->withheld,
        .blocked = journals_oldest_call(&sequencer->tracer->journals),
        .is_recording = sequencer->window_open,
    };
    if (evidence.blocked.start_ns + EVIDENCE_AGE_NS > now_ns)
        evidence.blocked = (struct call_in_progress){0};
    evidence.is_usual_load = evidence.blocked.may_load_code &&
                             evidence.blocked.start_ns + LONGEST_USUAL_LOAD_NS > now_ns;

    evidence.flushed_ns = activity_last_withheld_ns(activity, EVIDENCE_AGE_NS);
    return evidence;
}

/* After a kernel's fault, the records that never come are no sign of a hang. */
static bool can_watch(const struct hang_watch *watch, const struct activity *activity) {
    return activity && !watch->ledger.failed && !watch->ledger.aggregator->profile.failed &&
           !watch->sequencer->reported_fault;
}

static struct suspects find_suspects(struct hang_watch *watch, struct activity *activity,
                                     const struct evidence_of_work *evidence) {
    ledger_sweep(&watch->ledger);
    withheld_look(&watch->withheld, activity, &watch->sequencer->join, &watch->ledger);
    ledger_sweep(&watch->ledger);
    return suspects_find(&watch->ledger, evidence);
}

static void look(struct hang_watch *watch, struct activity *activity, uint64_t now_ns) {
    struct evidence_of_work evidence = gather_evidence(watch, activity, now_ns);
    struct suspects suspects = {0};
    if (evidence.flushed_ns || evidence.blocked.start_ns)
        suspects = find_suspects(watch, activity, &evidence);

    if (!suspects.begun_ns || suspects.situation != watch->situation)
        clear(watch, now_ns);
    if (!suspects.begun_ns)
        return;

    if (!watch->since_ns)
        watch->since_ns = now_ns;
    watch->situation = suspects.situation;

    /* A flush that does not return says nothing of the time since it began. */
    bool still_waits = suspects.has_blocked && !evidence.is_usual_load;
    uint64_t known_ns = still_waits ? now_ns : evidence.flushed_ns;
    uint64_t due_ns = watch->since_ns + WATCH_NS + USUAL_TIME_FACTOR * suspects.usual_ns;
    if (watch->is_reporting)
        due_ns = watch->report_due_ns;
    if (known_ns >= due_ns)
        report(watch, &suspects, &evidence.blocked, now_ns);
}

static void update_ledger(struct hang_watch *watch) {
    watch->ledger.settled_ns = watch->sequencer->join.settled_ns;
    watch->ledger.made_context_count = watch->sequencer->context_count;
}

void hang_watch_tick(struct hang_watch *watch, struct activity *activity) {
    uint64_t now_ns = clock_now_ns();
    update_ledger(watch);
    if (now_ns < watch->look_due_ns)
        return;
    watch->look_due_ns = now_ns + LOOK_EVERY_NS;

    if (can_watch(watch, activity))
        look(watch, activity, now_ns);
    else
        clear(watch, now_ns);
}

void hang_watch_begin_ending(struct hang_watch *watch) {
    watch->ledger.is_forced = true;
}

void hang_watch_finish(struct hang_watch *watch, struct activity *activity) {
    uint64_t now_ns = clock_now_ns();
    update_ledger(watch);
    if (!watch->is_reporting)
        return;
    if (!can_watch(watch, activity)) {
        clear(watch, now_ns);
        return;
    }

    struct evidence_of_work evidence = gather_evidence(watch, activity, now_ns);
    struct suspects suspects = find_suspects(watch, activity, &evidence);

    /* Work that was launched just before the exit is unfinished too, but does not hang. */
    if (suspects.begun_ns && suspects.begun_ns < watch->since_ns)
        report(watch, &suspects, &evidence.blocked, now_ns);
    else
        clear(watch, now_ns);
}
