#include "inject/trace/intake.h"

#include "inject/trace/tracing_switch.h"

static void take_buffer(struct join *join, const struct cupti *cupti,
                        struct activity_buffer *buffer) {
    if (!buffer->valid_bytes)
        return;

    CUpti_Activity *raw = NULL;
    for (;;) {
        CUptiResult result = cupti->ActivityGetNextRecord(buffer->bytes, buffer->valid_bytes, &raw);
        if (result == CUPTI_ERROR_MAX_LIMIT_REACHED)
            return;
        if (result != CUPTI_SUCCESS) {
            join_take_unreadable(join, result);
            return;
        }
        join_take_record(join, raw);
    }
}

static void take_buffers(struct sequencer *sequencer, struct activity *activity,
                         struct activity_buffer *buffers, uint64_t now_ns) {
    join_begin_records(&sequencer->join, now_ns);
    while (buffers) {
        take_buffer(&sequencer->join, &sequencer->tracer->cupti, buffers);
        buffers = activity_recycle(activity, buffers);
    }
    join_end_records(&sequencer->join);

    sequencer_take_loss_total(sequencer, LOSS_GPU_RECORDS, activity->lost_records);
}

/* The buffers are collected first, the calls in progress are listed next, and the journals are
 * drained last. So the call that made any of those records is either listed, or drained before the
 * record is read. */
void intake_run(struct sequencer *sequencer, struct activity *activity, uint64_t samples_from_ns) {
    struct journals *journals = &sequencer->tracer->journals;
    struct emitter *emitter = &sequencer->emitter;
    struct join *join = &sequencer->join;

    uint64_t began_ns = clock_now_ns();
    uint64_t settled_ns = began_ns;
    struct activity_buffer *buffers = NULL;
    if (activity)
        buffers = activity_collect(activity, &settled_ns);

    bool has_listed = journals_list_calls(journals, &join->calls);
    join_check_clock(join, clock_system_offset_ns());
    bool has_drained = journals_drain(journals, sequencer_take_entry, sequencer);
    emitter_check(emitter, has_listed && has_drained);

    if (activity)
        take_buffers(sequencer, activity, buffers, clock_now_ns());
    sequencer_take_loss_total(sequencer, LOSS_HOST_EVENTS, journals->dropped);

    sequencer_end_round(sequencer, settled_ns, MIN(began_ns, samples_from_ns), clock_now_ns());

    struct tracing_switch *tracing = sequencer->tracer->tracing_switch;
    stream_ids_clear_out(&emitter->streams, tracing ? &tracing->models.are_stale : NULL,
                         join->watermark.time_ns);
}
