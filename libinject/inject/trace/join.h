/* Matches CUPTI's activity records to their launches by correlation id, and works out up to where
 * the stream of events is whole. Worker only.
 *
 * A record meets one of four fates:
 * - joined: its launch is pending, and its event is sent with that launch's id.
 * - parked: its launch may still become known, so the record waits for a later try.
 * - adopted: it is a kernel from before launches were first seen, and is sent without a launch.
 * - dropped: it is the driver's work or CUPTI's, or from outside the window of recording, or
 *   of a launch that counts as untraced.
 *
 * A round is: fill `calls`, join_check_clock, the journals' entries, the records between
 * join_begin_records and join_end_records, and the watermark. */
#pragma once

#include "inject/trace/kernel_configs.h"
#include "inject/trace/memory_ledger.h"
#include "inject/trace/node_contexts.h"
#include "inject/trace/records.h"
#include "inject/trace/tracing_feedback.h"

struct parked_record {
    struct record record;
    cupti_kernel_record kernel; /* if it is a kernel's, with a name that lasts */
};

struct sent_watermark {
    uint64_t launch;
    uint64_t time_ns;
    uint64_t event_count;   /* the emitter's, at the end of the last round */
    uint64_t busy_until_ns; /* when a round last had any events */
};

struct join {
    struct emitter *emitter;
    struct pending pending;
    struct calls_in_progress calls;
    VECTOR(struct parked_record) parked;
    struct map models; /* struct model, by watch key */
    struct kernel_configs configs;
    struct node_contexts contexts;
    struct memory_ledger memory;
    struct sent_watermark watermark;
    struct feedback_learner learner;
    struct usual_times usual_times;

    uint64_t now_ns;             /* as the round's records began to come */
    uint64_t settled_ns;         /* as the last round ended; see pending_retire */
    uint64_t offset_ns;          /* CUPTI's clock less ours */
    uint64_t previous_offset_ns; /* the offset before the system clock's last step */
    uint64_t adopts_until_ns;    /* kernels without a launch count if they start before this */

    uint64_t joined_count; /* records that found their launch */
    bool is_ending;        /* this is the last round, so no record may be parked */
    bool has_measured;     /* the range profiler has run, and with it kernels of CUPTI's own */
    bool reported_step;
    bool reported_unreadable;
};

void join_init(struct join *join, struct emitter *emitter, uint64_t clock_offset_ns);

/* Notes a step of the system clock. `offset_ns` is that clock, which is CUPTI's, less ours. */
void join_check_clock(struct join *join, uint64_t offset_ns);

static inline uint64_t join_host_time(const struct join *join, uint64_t cupti_time_ns) {
    return cupti_time_ns - join->offset_ns;
}

/* Call when launches first go unrecorded, at a window's edge or at exit. From then on, a kernel
 * without a launch is from outside the recording. */
static inline void join_stop_adopting(struct join *join, uint64_t time_ns) {
    join->adopts_until_ns = MIN(join->adopts_until_ns, time_ns);
}

/* Returns the launch's id. */
uint64_t join_add_launch(struct join *join, const struct call_entry *call, uint64_t duration_ns,
                         uint32_t local_bytes);

/* Returns the measured launch's id, or 0 if it was given up on. */
uint64_t join_take_counters(struct join *join, uint32_t correlation);

/* Comes after the launch of the call that it is about. */
void join_take_memory(struct join *join, const struct memory_entry *entry, uint64_t time_ns);

/* These two hold for the launches that are added after them. */
void join_take_graph_node(struct join *join, const struct graph_node_entry *entry);
void join_forget_graph(struct join *join, uint32_t graph);

/* The pending launch that the record belongs to, or NULL; and whether its call has yet to return.
 */
struct pending_launch *join_launch_of(const struct join *join, const struct record *record);
bool join_call_is_in_progress(const struct join *join, const struct record *record);

/* `now_ns` was read after the records were collected. */
void join_begin_records(struct join *join, uint64_t now_ns);
void join_take_record(struct join *join, const CUpti_Activity *raw);
void join_end_records(struct join *join);

/* CUPTI gave this in place of a buffer's next record. */
void join_take_unreadable(struct join *join, CUptiResult result);

/* Moves `watermark` on if there is news, and returns whether it did. Then it must be sent.
 * `settled_ns` is as in pending_retire, and nothing that the join does not know of starts before
 * `known_ns`. */
bool join_move_watermark(struct join *join, uint64_t settled_ns, uint64_t known_ns,
                         uint64_t now_ns);
void join_send_watermark(struct join *join);

/* Whether every launch of a kernel or a graph has had a record. */
static inline bool join_is_idle(const struct join *join) {
    return !join->pending.awaited_count && !join->parked.count;
}

/* Whether every recorded launch, as of the last round, has had all its records. */
static inline bool join_has_all_records(const struct join *join) {
    return pending_is_empty(&join->pending) && !join->parked.count &&
           !join->calls.correlations.count;
}
