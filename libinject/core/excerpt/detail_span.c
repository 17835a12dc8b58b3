#include "core/excerpt/detail_span.h"

#include <sys/stat.h>

#include "core/excerpt/excerpt.h"
#include "core/recording/reader.h"

#define FIRST_TAIL_BYTES (128U << 10)

static void take_time(struct detail_span *span, uint64_t start_ns, uint64_t end_ns) {
    if (!span->has_times)
        span->first_ns = start_ns;
    span->has_times = true;
    span->last_ns = MAX(span->last_ns, end_ns);
}

static void take_slow_step(struct detail_span *span, const struct event *event) {
    if (span->slow_step_count == SLOW_STEPS_KEPT)
        return;

    const struct event_slow_step *step = &event->slow_step;
    span->slow_steps[span->slow_step_count] =
        (struct slow_step){{event->time_ns, step->end_ns}, step->duration_ns, step->usual_ns};
    span->slow_step_count++;
}

int detail_span_accept(void *context, const struct event *event) {
    struct detail_span *span = context;
    switch (event->type) {
    case EVENT_INFO:
        if (fact_is(event, "epoch_offset_ns"))
            span->epoch_offset_ns = fact_as_number(event);
        break;
    case EVENT_TRIMMED:
        span->is_trimmed = true;
        span->whole_from_ns = event->time_ns;
        take_time(span, event->trimmed.first_ns, event->time_ns);
        break;
    case EVENT_SLOW_STEP:
        take_slow_step(span, event);
        break;
    case EVENT_CALL:
        take_time(span, event->time_ns, event->time_ns + event->call.duration_ns);
        break;
    case EVENT_FINISH: /* its time takes in gpuprof's own work at exit */
        break;
    default:
        if (excerpt_goes_by(event))
            take_time(span, event->time_ns, event->time_ns);
    }
    return 0;
}

static int accept_until_timed(void *context, const struct event *event) {
    struct detail_span *span = context;
    detail_span_accept(span, event);

    bool is_of_head = event->type == EVENT_TRIMMED || event->type == EVENT_SLOW_STEP;
    return span->has_times && !is_of_head ? -ECANCELED : 0;
}

static int read_until_timed(struct detail_span *span, const char *path, uint64_t offset,
                            struct error *error) {
    *span = (struct detail_span){0};
    int code =
        recording_read_more(path, &offset, (struct event_sink){accept_until_timed, span}, error);
    return code == -ECANCELED ? 0 : code;
}

int detail_span_read_head(struct detail_span *span, const char *path, struct error *error) {
    return read_until_timed(span, path, 0, error);
}

int detail_time_at(const char *path, uint64_t offset, uint64_t *time_ns, struct error *error) {
    struct detail_span span;
    int code = read_until_timed(&span, path, offset, error);
    if (span.has_times)
        *time_ns = span.is_trimmed ? span.whole_from_ns : span.first_ns;
    return code;
}

int detail_span_read_tail(struct detail_span *span, const char *path, struct error *error) {
    struct stat status;
    if (stat(path, &status))
        return error_from_errno(error, "cannot read", path);

    /* The last snapshot can be large, and has no times. */
    uint64_t size_bytes = (uint64_t)status.st_size;
    for (uint64_t tail_bytes = FIRST_TAIL_BYTES;; tail_bytes *= 4) {
        struct detail_span tail = {0};
        uint64_t offset = subtract_or_zero(size_bytes, tail_bytes);
        int code = recording_read_more(path, &offset,
                                       (struct event_sink){detail_span_accept, &tail}, error);

        span->last_ns = MAX(span->last_ns, tail.last_ns);
        if (code || tail.has_times || tail_bytes >= size_bytes)
            return code;
    }
}
