/* CUPTI's activity tracing and its pool of buffers. Any thread, except where noted.
 *
 * A buffer goes round through four states:
 * - spare: in the pool.
 * - filling: CUPTI has asked for it, and writes records into it.
 * - completed: CUPTI has handed it back, in a flush or because it is full.
 * - collected: the worker reads it, and then recycles it. */
#pragma once

#include "inject/trace/tracer.h"

/* CUPTI withholds a whole buffer while one kernel in it runs, so they are small. */
#define ACTIVITY_BUFFER_BYTES (256U << 10)

struct activity_buffer {
    struct activity_buffer *next;
    uint64_t requested_ns;
    size_t valid_bytes; /* while it is filling, how many CUPTI may use */
    _Alignas(64) uint8_t bytes[ACTIVITY_BUFFER_BYTES];
};

enum kernel_tracing { KERNELS_OFF, KERNELS_CONCURRENT, KERNELS_SERIAL };

struct activity {
    struct tracer *tracer;
    _Atomic uint64_t lost_records;

    struct monitor monitor; /* guards the next two groups */

    /* Flushes. */
    uint64_t flushes_requested;
    uint64_t flushes_done;
    bool wants_forced;
    bool is_flushing;
    unsigned flush_hold_count;
    uint64_t flushed_ns;          /* when the last finished flush began */
    size_t requests_in_flush;     /* buffers that CUPTI has asked for since this flush began */
    size_t starving_requests;     /* at so many, the flush counts as starved */
    atomic_bool is_flush_starved; /* may be read without the lock */

    /* Buffers. */
    struct activity_buffer *spare;
    struct activity_buffer *filling;
    struct activity_buffer *completed; /* newest first */
    size_t spare_count;
    size_t completed_count;
    size_t max_completed;
    size_t next_usable_bytes; /* how much of the next buffer CUPTI may use */
    uint64_t stuck_until_ns;  /* as in journals_await_worker */

    pthread_mutex_t switch_mutex; /* guards this group */
    bool enabled;
    bool is_resting; /* though it is enabled, only memory is traced */
    bool has_rested;
    bool traces_memory;    /* whether CUPTI does now */
    bool traces_transfers; /* likewise, for copies and memsets */
    bool traces_peer_copies;
    enum kernel_tracing wanted;  /* how kernels are to be traced while `enabled` */
    enum kernel_tracing kernels; /* how CUPTI traces them now */
};

/* Starts the flusher, and gives CUPTI our buffers. A `max_bytes` of 0 sets no limit. */
int activity_start(struct activity *activity, struct tracer *tracer, uint64_t max_bytes,
                   struct error *error);

/* Switches the tracing of kernels, copies, memsets and memory. */
int activity_set_enabled(struct activity *activity, bool enabled, struct error *error);

/* While tracing rests, kernels, copies and memsets have no records. After a rest, peer copies
 * have them only if the tracer had peers at the latest call of this. */
int activity_set_resting(struct activity *activity, bool is_resting, struct error *error);

/* The range profiler sees tracing: the concurrent kind adds instructions to each block, and the
 * serial kind about 1 us to each kernel. */
int activity_trace_kernels(struct activity *activity, enum kernel_tracing how, struct error *error);

/* Changes KERNELS_OFF to KERNELS_SERIAL. */
int activity_resume_kernels(struct activity *activity, struct error *error);

/* Asks CUPTI for its finished buffers, and returns a ticket. A forced flush takes the others too,
 * and voids the times of kernels that still run. While graphs are being launched a flush can go on
 * for seconds, so it has a thread of its own, and the worker takes buffers meanwhile. */
uint64_t activity_request_flush(struct activity *activity, bool forced);

/* Waits until the flush is done, or buffers pile up, or the deadline passes. True if it is done. */
bool activity_await_flush(struct activity *activity, uint64_t ticket, uint64_t deadline_ns);

/* Launches can keep a flush from ever ending, and all that waits for its end then piles up in
 * memory. A thread that is about to launch calls this if `is_flush_starved`. */
void activity_yield_to_flush(struct activity *activity);

/* Keeps the flusher out of CUPTI until the second call. Waits for a flush in progress until the
 * deadline at most. */
void activity_hold_flushes(struct activity *activity, uint64_t deadline_ns);
void activity_release_flushes(struct activity *activity);

/* A forced flush on the calling thread. Only while no GPU is running anything. */
void activity_force_flush(struct activity *activity);

/* For the worker: the completed buffers, oldest first. With them, every record of a launch that
 * returned before *settled_ns has been handed over. */
struct activity_buffer *activity_collect(struct activity *activity, uint64_t *settled_ns);

/* When the last finished flush began, if CUPTI still has a buffer that was `age_ns` old by then.
 * Else 0. */
uint64_t activity_last_withheld_ns(struct activity *activity, uint64_t age_ns);

/* Copies the first buffer that CUPTI asked for after *requested_ns, if it still has one, and moves
 * that time on. CUPTI may be writing to it meanwhile. Returns the size of the copy, or 0. */
size_t activity_copy_filling(struct activity *activity, uint64_t *requested_ns, uint8_t *copy);

/* Gives a buffer back to the pool, and returns the one after it. */
struct activity_buffer *activity_recycle(struct activity *activity, struct activity_buffer *buffer);
