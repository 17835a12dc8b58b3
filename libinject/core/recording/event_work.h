/* The events of GPU work, memory and counters. Part of event.h. */
#pragma once

#include "core/recording/event_collectives.h"
#include "core/recording/event_definitions.h"
#include "core/recording/event_stacks.h"

enum copy_kind {
    COPY_UNKNOWN,
    COPY_HOST_TO_DEVICE,
    COPY_DEVICE_TO_HOST,
    COPY_HOST_TO_ARRAY,
    COPY_ARRAY_TO_HOST,
    COPY_ARRAY_TO_ARRAY,
    COPY_ARRAY_TO_DEVICE,
    COPY_DEVICE_TO_ARRAY,
    COPY_DEVICE_TO_DEVICE,
    COPY_HOST_TO_HOST,
    COPY_PEER_TO_PEER,
    COPY_PREFETCH_TO_DEVICE, /* of managed memory, which has no time */
    COPY_PREFETCH_TO_HOST,
    COPY_KIND_COUNT
};

static inline bool copy_kind_is_prefetch(uint32_t kind) {
    return kind == COPY_PREFETCH_TO_DEVICE || kind == COPY_PREFETCH_TO_HOST;
}

enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_ARRAY,
    MEMORY_MANAGED,
    MEMORY_DEVICE_STATIC,
    MEMORY_MANAGED_STATIC,
    MEMORY_KIND_COUNT
};

/* Managed memory is wherever it was last used, so it counts for neither a GPU nor the host. */
enum memory_place { PLACE_DEVICE, PLACE_HOST, PLACE_MANAGED, PLACE_COUNT };

static inline enum memory_place memory_place_of(uint32_t kind) {
    switch (kind) {
    case MEMORY_DEVICE:
    case MEMORY_ARRAY:
    case MEMORY_DEVICE_STATIC:
        return PLACE_DEVICE;
    case MEMORY_MANAGED:
    case MEMORY_MANAGED_STATIC:
        return PLACE_MANAGED;
    default:
        return PLACE_HOST;
    }
}

/* EVENT_KERNEL, COPY and MEMSET. A duration of 0 means that the work was not timed. */
struct event_work {
    uint64_t launch; /* 0 if the launch was not seen */
    uint64_t duration_ns;
    uint32_t stream;
    uint32_t config; /* kernels */
    uint32_t graph;
    uint32_t graph_node;
    uint32_t launch_context; /* in which a graph's node was made, or 0 */

    /* Copies and memsets only. */
    uint64_t bytes;
    union {
        uint32_t copy_kind;
        uint32_t memset_value;
    };
    uint32_t source_kind;
    uint32_t destination_kind;
    uint64_t batch_size; /* how many copies a batch stands for; else 0 */
};

/* How many ranges a launch context can list. */
#define CONTEXT_MAX_DEPTH 256

/* Where the program was as it made a graph's node: the ranges that it had opened during the stream
 * capture, as the latest of them and the context of the others. Ids count up from 1.
 *
 * A context with a stack or a batch is no range, and has no domain or name. It stands for the
 * captured calls that had those inside its parent, and is the parent of no other. */
struct event_launch_context {
    uint32_t id;
    uint32_t parent; /* 0 if no other range was open */
    uint32_t domain;
    uint32_t name;
    uint32_t ordinal; /* tells apart the openings of this name in one graph */
    uint32_t is_start_end;
    struct stack_use stack;
    struct collective_batch batch; /* the calls of NCCL that the node serves, if any */
};

/* event.thread made a graph's node. The ids are CUPTI's: the graph's above the node's number. */
struct event_graph_node {
    uint64_t id;
    uint64_t original; /* the node that it is a clone of, or 0 */
};

struct event_memory {
    uint64_t launch;
    uint64_t address;
    uint64_t bytes;
    uint32_t device;
    uint32_t kind;
    uint32_t is_release;
    uint32_t is_inherited; /* it stands for what an excerpt left out, and only moves the level */
};

#define ALLOCATOR_HOST UINT32_MAX

enum { ALLOCATOR_RELEASE = 1, ALLOCATOR_HAS_TOTALS = 2 };

/* A framework's own allocator gave out or took back a block, on event.thread. */
struct event_allocator {
    uint32_t device; /* or ALLOCATOR_HOST */
    uint32_t flags;
    uint64_t bytes;
    uint64_t address; /* 0 if unknown */
    uint64_t total_allocated_bytes;
    uint64_t total_reserved_bytes;
};

/* EVENT_COUNTERS closes a measured launch; it has no values if the launch was an earlier pass or
 * collection failed. EVENT_PM_SAMPLE is one interval of a burst. */
struct event_values {
    uint64_t launch;      /* EVENT_COUNTERS only */
    uint64_t duration_ns; /* EVENT_PM_SAMPLE only */
    uint32_t device;      /* EVENT_PM_SAMPLE only */
    uint32_t set;
    struct event_bytes values; /* a double for each metric of the set, unaligned */
};
