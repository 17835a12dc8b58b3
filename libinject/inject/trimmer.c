#include "inject/trimmer.h"

#include <unistd.h>

#include "base/clock.h"
#include "core/config/value.h"
#include "core/recording/reader.h"

/* A slice is read each time the recording has grown by this part of one. */
#define SLICE_BYTES (1U << 20)
#define PACE 16

/* Parts of the limit: what a successor gets of the newest events, and the most that it may be. */
#define NEWEST_SHARE 0.5
#define SUCCESSOR_SHARE 0.75

/* Where definitions take up the room, the newest events get less, down to this part. */
#define LEAST_NEWEST_SHARE 0.0625

/* While no file can be opened, the recording may grow to this multiple of the limit. */
#define WAITING_SHARE 1.25

static uint64_t share_of_limit(const struct trimmer *trimmer, double share) {
    return (uint64_t)((double)trimmer->limit_bytes * share);
}

/* Copying starts early enough to end before the limit. */
static void wait_for_limit(struct trimmer *trimmer) {
    if (!trimmer->limit_bytes)
        trimmer->due_bytes = UINT64_MAX;
    else if (trimmer->keeps_first)
        trimmer->due_bytes = trimmer->limit_bytes;
    else
        trimmer->due_bytes = trimmer->limit_bytes - trimmer->limit_bytes / PACE;
}

void trimmer_init(struct trimmer *trimmer, const struct settings *settings) {
    struct keep keep = {0};
    value_parse_keep(settings_text(settings, SETTING_KEEP), &keep, &(struct error){0});
    *trimmer = (struct trimmer){
        .limit_bytes = settings_number(settings, SETTING_MAX_SIZE),
        .keep_ns = keep.time_ns,
        .keeps_first = keep.is_first,
        .most_slow_steps = SLOW_STEPS_KEPT,
        .newest_share = NEWEST_SHARE,
        .due_ns = clock_now_ns() + 2 * keep.time_ns,
    };
    slow_steps_init(&trimmer->slow_steps);
    model_heritage_init(&trimmer->late_models);

    /* The size of `keep` is for the recording and its successor together. */
    uint64_t kept_bytes = (uint64_t)((double)keep.size_bytes / (1 + SUCCESSOR_SHARE));
    if (kept_bytes && (!trimmer->limit_bytes || kept_bytes < trimmer->limit_bytes))
        trimmer->limit_bytes = kept_bytes;
    wait_for_limit(trimmer);
}

static void end_copy(struct trimmer *trimmer) {
    if (trimmer->successor.identity.open)
        unlink(trimmer->successor.path);
    recording_close(&trimmer->successor);

    if (trimmer->is_copying)
        excerpt_free(&trimmer->excerpt);
    trimmer->is_copying = false;
}

void trimmer_stop(struct trimmer *trimmer) {
    end_copy(trimmer);
    trimmer->limit_bytes = 0;
    trimmer->keep_ns = 0;
    wait_for_limit(trimmer);
}

static int write_event(struct trimmer *trimmer, const struct event *event) {
    struct recording_writer *successor = &trimmer->successor;
    uint64_t size_bytes = successor->size_bytes + successor->block.size;
    if (trimmer->limit_bytes && size_bytes > share_of_limit(trimmer, SUCCESSOR_SHARE))
        return error_set(trimmer->error, EFBIG, "its names and kernels alone nearly fill it");
    return recording_append(successor, event, trimmer->error);
}

static int write_head(struct trimmer *trimmer) {
    const struct detail_span *span = &trimmer->span;
    trimmer->has_written_head = true;
    int code = write_event(trimmer, &(struct event){.type = EVENT_TRIMMED,
                                                    .time_ns = span->whole_from_ns,
                                                    .trimmed = {span->first_ns}});

    for (size_t i = 0; i < span->slow_step_count && !code; i++) {
        const struct slow_step *step = &span->slow_steps[i];
        struct event event = {
            .type = EVENT_SLOW_STEP,
            .time_ns = step->period.start_ns,
            .slow_step = {step->period.end_ns, step->duration_ns, step->usual_ns},
        };
        code = write_event(trimmer, &event);
    }
    return code;
}

static int accept_kept(void *context, const struct event *event) {
    struct trimmer *trimmer = context;
    if (UNLIKELY(!trimmer->has_written_head) && event->type != EVENT_INFO) {
        int code = write_head(trimmer);
        if (code)
            return code;
    }
    return write_event(trimmer, event);
}

static int choose_newest(const struct trimmer *trimmer, const struct recording_writer *writer,
                         const struct detail_span *old, uint64_t *from_ns, struct error *error) {
    uint64_t by_size_ns = 0;
    uint64_t newest_bytes = share_of_limit(trimmer, trimmer->newest_share);
    if (newest_bytes && writer->size_bytes > newest_bytes) {
        by_size_ns = UINT64_MAX;
        int code =
            detail_time_at(writer->path, writer->size_bytes - newest_bytes, &by_size_ns, error);
        if (code)
            return code;
    }

    uint64_t by_time_ns = 0;
    if (trimmer->keep_ns)
        by_time_ns = subtract_or_zero(clock_now_ns(), trimmer->keep_ns);

    /* The events lag behind the clock, and those that are still to come must all be kept. */
    *from_ns = MIN(MAX(by_size_ns, by_time_ns), old->last_ns + 1);
    *from_ns = MAX(*from_ns, old->whole_from_ns);
    return 0;
}

/* Whether the recording still has the step's events. */
static bool is_recorded(const struct detail_span *old, const struct slow_step *step) {
    if (!old->is_trimmed || step->period.start_ns >= old->whole_from_ns)
        return true;

    for (size_t i = 0; i < old->slow_step_count; i++)
        if (old->slow_steps[i].period.start_ns == step->period.start_ns)
            return true;
    return false;
}

/* Returns the count of periods. */
static size_t choose_periods(struct trimmer *trimmer, const struct detail_span *old,
                             uint64_t from_ns) {
    struct detail_span *span = &trimmer->span;
    *span = (struct detail_span){.first_ns = old->first_ns, .whole_from_ns = from_ns};

    struct slow_step steps[SLOW_STEPS_KEPT];
    size_t step_count =
        slow_steps_choose(&trimmer->slow_steps, from_ns, trimmer->most_slow_steps, steps);

    size_t count = 0;
    for (size_t i = 0; i < step_count; i++) {
        if (!is_recorded(old, &steps[i]))
            continue;

        span->slow_steps[span->slow_step_count++] = steps[i];
        if (steps[i].period.end_ns < from_ns)
            trimmer->periods[count++] = steps[i].period;
        else
            span->whole_from_ns = steps[i].period.start_ns;
    }

    trimmer->periods[count] = (struct interval){span->whole_from_ns, UINT64_MAX};
    return count + 1;
}

static int begin_copy(struct trimmer *trimmer, struct recording_writer *writer,
                      struct error *error) {
    struct detail_span old;
    int code = detail_span_read_head(&old, writer->path, error);
    if (code)
        return code;
    code = detail_span_read_tail(&old, writer->path, error);
    if (code)
        return code;

    uint64_t from_ns;
    code = choose_newest(trimmer, writer, &old, &from_ns, error);
    if (code)
        return code;
    code = recording_create_successor(&trimmer->successor, writer, error);
    if (code)
        return code;

    size_t period_count = choose_periods(trimmer, &old, from_ns);
    excerpt_init(&trimmer->excerpt, trimmer->periods, period_count,
                 (struct event_sink){accept_kept, trimmer});
    trimmer->is_copying = true;
    trimmer->has_written_head = false;
    trimmer->read_bytes = 0;
    return 0;
}

static int copy_slice(struct trimmer *trimmer, struct recording_writer *writer,
                      struct error *error) {
    uint64_t from_bytes = trimmer->read_bytes;
    trimmer->error = error;
    int code = recording_read_part(writer->path, &trimmer->read_bytes, from_bytes + SLICE_BYTES,
                                   (struct event_sink){excerpt_accept, &trimmer->excerpt}, error);
    if (code)
        return code;

    if (trimmer->read_bytes < writer->size_bytes) {
        if (trimmer->read_bytes == from_bytes)
            return error_set(error, EIO, "%s is damaged", writer->path);
        return 0;
    }

    /* From here on events go straight to the successor, so its last period must be open. */
    code = excerpt_advance(&trimmer->excerpt, trimmer->span.whole_from_ns);
    if (code)
        return code;
    code = excerpt_send_owed_memory(&trimmer->excerpt);
    return code ? code : TRIMMER_CAUGHT_UP;
}

static bool has_old_events(const struct trimmer *trimmer) {
    return trimmer->keep_ns && clock_now_ns() >= trimmer->due_ns;
}

static int copy_more(struct trimmer *trimmer, struct recording_writer *writer,
                     struct error *error) {
    int code = recording_flush(writer, error);
    if (!code && !trimmer->is_copying)
        code = begin_copy(trimmer, writer, error);
    if (code)
        return code;

    trimmer->due_bytes = writer->size_bytes + SLICE_BYTES / PACE;
    return copy_slice(trimmer, writer, error);
}

/* False if the successor can be no smaller. Definitions never go, so neither does the share grow.
 */
static bool plan_smaller_successor(struct trimmer *trimmer) {
    if (trimmer->span.slow_step_count)
        trimmer->most_slow_steps = trimmer->span.slow_step_count / 2;
    else if (trimmer->newest_share > LEAST_NEWEST_SHARE)
        trimmer->newest_share /= 2;
    else
        return false;
    return true;
}

bool trimmer_puts_off(struct trimmer *trimmer, const struct recording_writer *writer, int code) {
    if (!file_lacks_descriptor(code))
        return false;
    if (trimmer->limit_bytes && writer->size_bytes > share_of_limit(trimmer, WAITING_SHARE))
        return false;

    trimmer->due_bytes = writer->size_bytes + SLICE_BYTES / PACE;
    return true;
}

int trimmer_work(struct trimmer *trimmer, struct recording_writer *writer, struct error *error) {
    if (!trimmer->is_copying && !trimmer_is_due(trimmer, writer) && !has_old_events(trimmer))
        return 0;
    if (trimmer->keeps_first)
        return error_set(error, EFBIG, "keep is 'first'");

    int code = copy_more(trimmer, writer, error);
    while (code == -EFBIG && plan_smaller_successor(trimmer)) {
        end_copy(trimmer);
        code = copy_more(trimmer, writer, error);
    }

    if (code == -ENOMEM)
        return error_out_of_memory(error);
    return code;
}

int trimmer_finish(struct trimmer *trimmer, struct recording_writer *writer, struct error *error) {
    uint64_t first_launch = trimmer->excerpt.newest_left_out_launch + 1;
    int code = trimmer->has_written_head ? 0 : write_head(trimmer);
    if (!code)
        code = recording_hand_over(writer, &trimmer->successor, error);
    if (!code)
        model_heritage_take_over(&trimmer->late_models, &trimmer->excerpt.heritage);
    end_copy(trimmer);
    if (code)
        return code;

    trimmer->first_launch = MAX(trimmer->first_launch, first_launch);
    trimmer->due_ns = clock_now_ns() + trimmer->keep_ns;
    trimmer->most_slow_steps = SLOW_STEPS_KEPT;
    wait_for_limit(trimmer);
    return 0;
}
