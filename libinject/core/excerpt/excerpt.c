#include "core/excerpt/excerpt.h"

#include <errno.h>
#include <string.h>

#include "core/recording/facts.h"

void excerpt_init(struct excerpt *excerpt, const struct interval *periods, size_t period_count,
                  struct event_sink sink) {
    *excerpt = (struct excerpt){
        .sink = sink,
        .periods = periods,
        .period_count = period_count,
        .threads = MAP_OF(struct event_thread),
        .streams = MAP_OF(struct event_stream),
    };
    held_memory_init(&excerpt->memory);
    progress_notes_init(&excerpt->progress);
    model_heritage_init(&excerpt->heritage);
}

void excerpt_free(struct excerpt *excerpt) {
    vector_free(&excerpt->kept_launches);
    open_ranges_free(&excerpt->ranges);
    model_heritage_free(&excerpt->heritage);
    map_free(&excerpt->threads);
    map_free(&excerpt->streams);
    held_memory_free(&excerpt->memory);
    progress_notes_free(&excerpt->progress);
}

static int pass(struct excerpt *excerpt, const struct event *event) {
    return excerpt->sink.accept(excerpt->sink.context, event);
}

static int pass_if(struct excerpt *excerpt, bool is_kept, const struct event *event) {
    return is_kept ? pass(excerpt, event) : 0;
}

static int send_window(struct excerpt *excerpt, uint64_t time_ns, bool opens) {
    struct event window = {EVENT_WINDOW, MAX(excerpt->latest_thread, 1), time_ns,
                           .window_open = opens};
    return pass_if(excerpt, !excerpt->is_paused, &window);
}

static int send_threads(struct excerpt *excerpt) {
    MAP_FOR_EACH (struct event_thread, thread, &excerpt->threads) {
        uint32_t id = (uint32_t)map_key_of(thread);
        int code = pass(excerpt, &(struct event){EVENT_THREAD, id, .thread_info = *thread});
        if (code)
            return code;
    }

    map_free(&excerpt->threads);
    return 0;
}

static int send_streams(struct excerpt *excerpt) {
    MAP_FOR_EACH (struct event_stream, stream, &excerpt->streams) {
        int code = pass(excerpt, &(struct event){EVENT_STREAM, .stream = *stream});
        if (code)
            return code;
    }

    map_free(&excerpt->streams);
    return 0;
}

/* The window opens last, which marks the ranges around it as only partly known. */
static int send_what_was_followed(struct excerpt *excerpt, uint64_t time_ns) {
    int code = model_heritage_send_all(&excerpt->heritage, excerpt->sink);
    if (code)
        return code;

    excerpt->tracing.time_ns = time_ns;
    code = pass_if(excerpt, excerpt->tracing.type == EVENT_TRACING, &excerpt->tracing);
    if (code)
        return code;

    code = open_ranges_send_openings(&excerpt->ranges, time_ns, excerpt->sink);
    if (code)
        return code;
    return send_window(excerpt, time_ns, true);
}

static int open_period(struct excerpt *excerpt, uint64_t time_ns) {
    excerpt->is_open = true;
    excerpt->opened_ns = time_ns;
    excerpt->owes_memory = true;
    excerpt->newest_left_out_launch = excerpt->newest_launch;
    struct launch_span launches = {excerpt->newest_launch + 1, UINT64_MAX};
    if (!vector_push(&excerpt->kept_launches, launches))
        return -ENOMEM;

    int code = send_threads(excerpt);
    if (code)
        return code;
    code = send_streams(excerpt);
    if (code)
        return code;

    code = progress_notes_send(&excerpt->progress, time_ns, excerpt->sink);
    if (code || !excerpt->has_left_out)
        return code;
    return send_what_was_followed(excerpt, time_ns);
}

static int close_period(struct excerpt *excerpt) {
    excerpt->is_open = false;
    excerpt->has_left_out = true;
    excerpt->closed_ns = excerpt->periods->end_ns;
    vector_last(&excerpt->kept_launches)->last = excerpt->newest_launch;

    int code = send_window(excerpt, excerpt->closed_ns, false);
    if (code)
        return code;
    return open_ranges_send_closings(&excerpt->ranges, excerpt->closed_ns, excerpt->sink);
}

static int leave_periods_before(struct excerpt *excerpt, uint64_t time_ns) {
    while (excerpt->period_count && time_ns > excerpt->periods->end_ns) {
        int code = excerpt->is_open ? close_period(excerpt) : 0;
        excerpt->periods++;
        excerpt->period_count--;
        if (code)
            return code;
    }
    return 0;
}

int excerpt_advance(struct excerpt *excerpt, uint64_t time_ns) {
    int code = leave_periods_before(excerpt, time_ns);
    if (code)
        return code;

    if (!excerpt->is_open && excerpt->period_count && time_ns >= excerpt->periods->start_ns)
        return open_period(excerpt, time_ns);
    return 0;
}

static bool is_kept_launch(const struct excerpt *excerpt, uint64_t launch) {
    VECTOR_FOR_EACH (launches, &excerpt->kept_launches)
        if (launch >= launches->first && launch <= launches->last)
            return true;
    return false;
}

/* Whether something that belongs to a period may still come. */
static bool expects_more(const struct excerpt *excerpt) {
    return excerpt->kept_launches.count > 0;
}

bool excerpt_is_whole(const struct excerpt *excerpt) {
    if (excerpt->period_count)
        return false;
    if (!expects_more(excerpt))
        return true;

    /* A process that has nothing in flight sends no more watermarks. */
    return excerpt->watermark.watermark.launch > excerpt->newest_launch;
}

int excerpt_send_owed_memory(struct excerpt *excerpt) {
    if (!excerpt->owes_memory)
        return 0;

    excerpt->owes_memory = false;
    return held_memory_send(&excerpt->memory, excerpt->opened_ns, excerpt->sink);
}

static int take_watermark(struct excerpt *excerpt, const struct event *watermark) {
    excerpt->watermark = *watermark;
    model_heritage_add_watermark(&excerpt->heritage, watermark);
    if (!expects_more(excerpt))
        return 0;

    int code = model_heritage_send_pending(&excerpt->heritage, excerpt->sink);
    if (code)
        return code;

    if (watermark->watermark.launch > excerpt->newest_left_out_launch)
        code = excerpt_send_owed_memory(excerpt);
    if (code)
        return code;

    while (expects_more(excerpt) && watermark->time_ns >= excerpt->closed_ns &&
           excerpt->kept_launches.items->last < watermark->watermark.launch)
        vector_drop_front(&excerpt->kept_launches, 1);
    return pass(excerpt, watermark);
}

static int take_call(struct excerpt *excerpt, const struct event *event) {
    const struct event_call *call = &event->call;
    excerpt->newest_launch = MAX(excerpt->newest_launch, call->launch);
    model_heritage_add_call(&excerpt->heritage, call);
    if (!excerpt->is_open)
        return 0;

    /* Calls are listed as they return, so one may have begun long before the period. */
    if (UNLIKELY(event->time_ns < excerpt->opened_ns) && excerpt->has_left_out &&
        !call_launches_work(call->kind)) {
        struct event rest = *event;
        rest.time_ns = excerpt->opened_ns;
        rest.call.duration_ns = subtract_or_zero(event->time_ns + call->duration_ns, rest.time_ns);
        return pass(excerpt, &rest);
    }
    return pass(excerpt, event);
}

static bool is_kept_record(const struct excerpt *excerpt, const struct event *record) {
    uint64_t launch = event_launch_of_record(record);
    if (launch)
        return is_kept_launch(excerpt, launch);
    return excerpt->is_open && (record->time_ns >= excerpt->opened_ns || !excerpt->has_left_out);
}

static int take_work(struct excerpt *excerpt, const struct event *event) {
    model_heritage_add_work(&excerpt->heritage, event);
    if (is_kept_record(excerpt, event))
        return pass(excerpt, event);

    if (excerpt->is_open)
        excerpt->left_out_end_ns =
            MAX(excerpt->left_out_end_ns, event->time_ns + event->work.duration_ns);
    return 0;
}

static bool precedes_latest_period(const struct excerpt *excerpt, const struct event *record) {
    uint64_t launch = event_launch_of_record(record);
    if (launch)
        return launch <= excerpt->newest_left_out_launch;
    return record->time_ns < excerpt->opened_ns;
}

/* Changes of memory come in their order. */
static int take_memory(struct excerpt *excerpt, const struct event *event) {
    bool is_kept = is_kept_record(excerpt, event);
    int code = 0;
    if (!precedes_latest_period(excerpt, event))
        code = excerpt_send_owed_memory(excerpt);
    else if (is_kept)
        code = held_memory_send(&excerpt->memory, event->time_ns, excerpt->sink);
    else
        excerpt->owes_memory = expects_more(excerpt);
    if (code)
        return code;

    if (!held_memory_add(&excerpt->memory, &event->memory, is_kept))
        return -ENOMEM;
    return pass_if(excerpt, is_kept, event);
}

static bool is_kept_sample(const struct excerpt *excerpt, const struct event *sample) {
    if (!expects_more(excerpt))
        return false;
    if (!excerpt->is_open && sample->time_ns + sample->values.duration_ns > excerpt->closed_ns)
        return false;
    if (!excerpt->newest_left_out_launch)
        return true;

    return excerpt->watermark.watermark.launch > excerpt->newest_left_out_launch &&
           sample->time_ns >= MAX(excerpt->opened_ns, excerpt->left_out_end_ns);
}

/* Threads that come and go between periods leave no trace. */
static int take_thread(struct excerpt *excerpt, const struct event *event) {
    if (excerpt->is_open)
        return pass(excerpt, event);

    struct event_thread *thread = map_insert(&excerpt->threads, event->thread);
    if (!thread)
        return -ENOMEM;
    *thread = event->thread_info;
    return 0;
}

/* Between periods, only the latest meaning of an id is kept. */
static int take_stream(struct excerpt *excerpt, const struct event *event) {
    model_heritage_add_stream(&excerpt->heritage, &event->stream);
    if (expects_more(excerpt))
        return pass(excerpt, event);

    struct event_stream *stream = map_insert(&excerpt->streams, event->stream.id);
    if (!stream)
        return -ENOMEM;
    *stream = event->stream;
    return 0;
}

static int take_thread_reset(struct excerpt *excerpt, const struct event *event) {
    open_ranges_close(&excerpt->ranges, event);
    if (map_find(&excerpt->threads, event->thread))
        map_remove(&excerpt->threads, event->thread);
    return pass_if(excerpt, excerpt->is_open, event);
}

/* A process whose host does nothing more closes no period, so this goes by the event's time. */
static int take_progress(struct excerpt *excerpt, const struct event *event) {
    size_t count = excerpt->period_count;
    if (!count || event->time_ns > excerpt->periods[count - 1].end_ns)
        return 0;

    if (excerpt->is_open)
        return pass(excerpt, event);
    return progress_notes_add(&excerpt->progress, event) ? 0 : -ENOMEM;
}

int excerpt_end(struct excerpt *excerpt) {
    int code = excerpt_send_owed_memory(excerpt);
    if (code)
        return code;
    return progress_notes_send(&excerpt->progress, 0, excerpt->sink);
}

static int take_fact(struct excerpt *excerpt, const struct event *event) {
    static const char one_stack[] = "process";
    struct event_bytes value = event->info.value;
    if (fact_is(event, "setting.push_pop_scope"))
        excerpt->ranges.has_one_stack =
            value.size == strlen(one_stack) && strncasecmp(value.data, one_stack, value.size) == 0;

    /* The first instances in a later period are no warm-up. */
    bool starts_late = !excerpt->period_count || excerpt->periods->start_ns;
    return pass_if(excerpt, !(starts_late && fact_is(event, "setting.warmup")), event);
}

static int take_model(struct excerpt *excerpt, const struct event *event) {
    struct model *model = models_inherit(&excerpt->heritage.models, &event->model);
    excerpt->has_left_out = true;
    if (!model || !excerpt->is_open)
        return 0;
    return model_heritage_send_one(&excerpt->heritage, event->model.id, model, excerpt->sink);
}

static int take_loss(struct excerpt *excerpt, const struct event *event) {
    bool lasts = event->loss.kind == LOSS_TRACING || event->loss.kind == LOSS_DEVICE_LAUNCHES;
    return pass_if(excerpt, lasts || expects_more(excerpt), event);
}

/* The launches that never got a watermark end with the events. */
static int take_finish(struct excerpt *excerpt, const struct event *event) {
    struct event last = {EVENT_WATERMARK, .watermark.launch = UINT64_MAX};
    model_heritage_add_watermark(&excerpt->heritage, &last);
    int code = model_heritage_send_pending(&excerpt->heritage, excerpt->sink);
    if (code)
        return code;
    code = excerpt_end(excerpt);
    if (code)
        return code;

    struct event finish = {EVENT_FINISH, event->thread, event->time_ns};
    if (!excerpt->is_open)
        finish.time_ns = excerpt->closed_ns;
    return pass(excerpt, &finish);
}

/* There is no default, so that the compiler asks where each new type belongs. */
static int take_event(struct excerpt *excerpt, const struct event *event) {
    switch (event->type) {
    case EVENT_CALL:
    case EVENT_CALL_SO_FAR:
        return take_call(excerpt, event);
    case EVENT_KERNEL:
    case EVENT_COPY:
    case EVENT_MEMSET:
        return take_work(excerpt, event);
    case EVENT_MEMORY:
        return take_memory(excerpt, event);
    case EVENT_COUNTERS:
    case EVENT_COLLECTIVE:
        return pass_if(excerpt, is_kept_record(excerpt, event), event);
    case EVENT_PM_SAMPLE:
        return pass_if(excerpt, is_kept_sample(excerpt, event), event);

    /* These change what later events mean. */
    case EVENT_PUSH:
    case EVENT_START:
        if (!open_ranges_add(&excerpt->ranges, event, NULL))
            return -ENOMEM;
        return pass_if(excerpt, excerpt->is_open, event);
    case EVENT_POP:
    case EVENT_END:
        open_ranges_close(&excerpt->ranges, event);
        return pass_if(excerpt, excerpt->is_open, event);
    case EVENT_WINDOW:
        excerpt->is_paused = !event->window_open;
        return pass_if(excerpt, excerpt->is_open, event);
    case EVENT_TRACING:
        excerpt->tracing = *event;
        return pass_if(excerpt, excerpt->is_open, event);
    case EVENT_THREAD:
        return take_thread(excerpt, event);
    case EVENT_THREAD_RESET:
        return take_thread_reset(excerpt, event);
    case EVENT_STREAM:
        return take_stream(excerpt, event);
    case EVENT_COMMUNICATOR:
    case EVENT_SUSPECT:
    case EVENT_HANG:
        return take_progress(excerpt, event);
    case EVENT_MODEL_WORK:
        models_inherit_work(&excerpt->heritage.models, event, NULL);
        return 0;
    case EVENT_MODEL:
        return take_model(excerpt, event);

    /* These matter only where they stand. */
    case EVENT_MARK:
    case EVENT_OVERHEAD:
    case EVENT_CLOCKS:
    case EVENT_ALLOCATOR:
    case EVENT_STACK_SAMPLE:
    case EVENT_OPTIMIZER_STEP:
    case EVENT_GRAPH_NODE:
    case EVENT_PC_SAMPLES:
    case EVENT_PC_TOTALS:
        return pass_if(excerpt, excerpt->is_open, event);

    /* These hold for the whole process. */
    case EVENT_INFO:
        return take_fact(excerpt, event);
    case EVENT_STRING:
    case EVENT_NAME:
    case EVENT_DEVICE:
    case EVENT_LAUNCH_CONFIG:
    case EVENT_METRIC_SET:
    case EVENT_LAUNCH_CONTEXT:
    case EVENT_FRAME:
    case EVENT_WARNING:
    case EVENT_AGGREGATES_ONLY:
        return pass(excerpt, event);

    case EVENT_WATERMARK:
        return take_watermark(excerpt, event);
    case EVENT_LOSS:
        return take_loss(excerpt, event);
    case EVENT_FINISH:
        return take_finish(excerpt, event);

    /* These describe the source, and not the excerpt. */
    case EVENT_SNAPSHOT:
    case EVENT_TRIMMED:
    case EVENT_SLOW_STEP:
    case EVENT_TYPE_COUNT:
        break;
    }
    return 0;
}

/* A process's finish comes after gpuprof's own work at exit, and begins no period. */
static int follow_host(struct excerpt *excerpt, const struct event *event) {
    if (event->type == EVENT_FINISH)
        return leave_periods_before(excerpt, event->time_ns);

    if (event->thread)
        excerpt->latest_thread = event->thread;
    int code = excerpt_advance(excerpt, event->time_ns);
    if (!excerpt->is_open)
        excerpt->has_left_out = true;
    return code;
}

int excerpt_accept(void *context, const struct event *event) {
    struct excerpt *excerpt = context;
    if (excerpt_goes_by(event)) {
        int code = follow_host(excerpt, event);
        if (code)
            return code;
    }

    int code = take_event(excerpt, event);
    if (UNLIKELY(excerpt->heritage.failed))
        return -ENOMEM;
    return code;
}
