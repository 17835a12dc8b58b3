/* CUPTI's activity tracing and its pool of buffers. Any thread, except where noted. */
#pragma once

#include "capture/capture.h"

/* CUPTI withholds a whole buffer while one kernel in it runs, so they are small. */
#define ACTIVITY_BUFFER_BYTES (256U << 10)

struct activity_buffer {
    struct activity_buffer *next;
    uint64_t requested_ns;
    size_t valid_bytes;
    _Alignas(64) uint8_t bytes[ACTIVITY_BUFFER_BYTES];
};

enum kernel_tracing { KERNELS_OFF, KERNELS_CONCURRENT, KERNELS_SERIAL };

struct activity {
    struct capture *capture;
    pthread_mutex_t mutex; /* guards the lists and counts */
    struct activity_buffer *lent;
    struct activity_buffer *completed; /* newest first */
    struct activity_buffer *spare;
    size_t completed_count;
    size_t spare_count;
    size_t max_completed;
    _Atomic uint64_t lost_records;

    pthread_mutex_t switch_mutex; /* guards the next three */
    bool enabled;
    bool serial;
    enum kernel_tracing kernels;
};

int activity_start(struct activity *activity, struct capture *capture, uint64_t max_bytes,
                   struct error *error);
int activity_set_enabled(struct activity *activity, bool enabled, struct error *error);

/* Concurrent tracing adds instructions to each block, which counters would see. Serial tracing
 * does not, and still tells which kernels ran. */
int activity_set_serial(struct activity *activity, bool serial, struct error *error);

/* For the worker: asks CUPTI for its finished buffers, and takes them, oldest first. A forced flush
 * takes the others too, and voids the times of kernels that still run. Every record of a launch
 * that returned before *settled_ns has now been handed over. */
struct activity_buffer *activity_collect(struct activity *activity, bool forced, uint64_t *settled_ns);

/* Returns the buffer after it. */
struct activity_buffer *activity_recycle(struct activity *activity, struct activity_buffer *buffer);
