/* The launches that may still get a record from CUPTI, in the order in which their calls returned.
 * A launch here is any call that can have records: copies and allocations too. Ids count up from 1,
 * and a pointer to a launch holds until one is added or retired. Worker only. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "inject/trace/entries.h"

/* Past this many, the oldest are given up on. */
#define MAX_PENDING_LAUNCHES 1000000

struct pending_launch {
    uint64_t start_ns;
    uint64_t watch_key; /* as in call_entry */
    uint32_t correlation;
    uint32_t duration_us; /* of the call, rounded up */
    uint32_t kernel;      /* its symbol id */
    uint32_t local_bytes;

    /* For a graph, once a record has told: CUPTI's id of it, and on CUPTI's clock the start of its
     * earliest work. */
    uint32_t graph;
    uint64_t first_work_ns;

    uint8_t kind;          /* enum call_kind */
    uint8_t tracing;       /* enum launch_tracing */
    bool is_estimated : 1; /* it is CALL_UNTRACED, so any records of its work are dropped */
    bool has_work : 1;
    bool awaits_counters : 1;
    bool measured : 1;
    bool has_memory_entry : 1;
    bool follows_wait : 1; /* as in feedback_launch */
};

struct pending {
    VECTOR(struct pending_launch) launches;
    size_t head;               /* the launches before this one are retired */
    uint64_t first_id;         /* of launches.items[0] */
    struct map by_correlation; /* uint64_t ids */
    bool has_waited;           /* since the last traced launch of work; the sequencer sets it too */

    /* Among the launches without work. */
    uint64_t awaited_count;  /* how many run kernels */
    uint64_t untraced_count; /* how many wait for their model's record */
};

void pending_init(struct pending *pending);

/* Returns the launch's id, or 0 when memory ran out. */
uint64_t pending_add(struct pending *pending, const struct call_entry *call, uint64_t duration_ns,
                     uint32_t local_bytes);

static inline uint64_t pending_oldest_id(const struct pending *pending) {
    return pending->first_id + pending->head;
}

static inline uint64_t pending_next_id(const struct pending *pending) {
    return pending->first_id + pending->launches.count;
}

static inline bool pending_is_empty(const struct pending *pending) {
    return pending->head == pending->launches.count;
}

/* 0 for NULL. */
static inline uint64_t pending_id_of(const struct pending *pending,
                                     const struct pending_launch *launch) {
    if (!launch)
        return 0;
    return pending->first_id + (uint64_t)(launch - pending->launches.items);
}

/* NULL if no pending launch has this correlation id. */
static inline struct pending_launch *pending_find(const struct pending *pending,
                                                  uint32_t correlation) {
    const uint64_t *id = map_find(&pending->by_correlation, correlation);
    return id ? &pending->launches.items[*id - pending->first_id] : NULL;
}

/* The index behind the launches that had begun by this time. They are nearly in that order. */
size_t pending_index_after(const struct pending *pending, uint64_t time_ns);

/* When the first of them began, or UINT64_MAX. */
uint64_t pending_earliest_start_ns(const struct pending *pending);

/* Call once for a launch, as its first work is sent. */
void pending_note_work(struct pending *pending, struct pending_launch *launch);

/* Retires launches from the oldest on, for as long as they will get nothing more. CUPTI has handed
 * over every record of a launch that returned before `settled_ns`. */
void pending_retire(struct pending *pending, uint64_t settled_ns);
