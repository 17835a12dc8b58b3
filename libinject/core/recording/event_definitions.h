/* The events that give ids their meaning. Part of event.h. */
#pragma once

#include "base/util.h"

/* Borrowed bytes, valid during the call that delivers the event. Not NUL-terminated. */
struct event_bytes {
    const char *data;
    size_t size;
};

/* A fact about the process: "host", "pid", "setting.ranges", "tag.size" and so on. */
struct event_info {
    struct event_bytes key;
    struct event_bytes value;
};

/* Ids count up from 1. Id 0 is the empty string. */
struct event_string {
    uint32_t id;
    struct event_bytes text;
};

/* Introduces event.thread. EVENT_THREAD_RESET ends its open push/pop ranges, unfinished. */
struct event_thread {
    uint32_t tid;
    uint32_t name;
    uint32_t is_main;
};

enum name_kind { NAME_THREAD, NAME_CATEGORY, NAME_DEVICE, NAME_CONTEXT, NAME_STREAM, NAME_DOMAIN };

struct event_name {
    uint32_t kind;
    uint32_t domain;
    uint32_t id;
    uint32_t name;
};

enum device_attribute {
    DEVICE_SM_COUNT,
    DEVICE_COMPUTE_MAJOR,
    DEVICE_COMPUTE_MINOR,
    DEVICE_WARP_SIZE,
    DEVICE_MAX_THREADS_PER_BLOCK,
    DEVICE_MAX_THREADS_PER_SM,
    DEVICE_MAX_BLOCKS_PER_SM,
    DEVICE_REGISTERS_PER_BLOCK,
    DEVICE_REGISTERS_PER_SM,
    DEVICE_SHARED_BYTES_PER_BLOCK,
    DEVICE_SHARED_BYTES_PER_BLOCK_OPTIN,
    DEVICE_SHARED_BYTES_PER_SM,
    DEVICE_RESERVED_SHARED_BYTES_PER_BLOCK,
    DEVICE_L2_BYTES,
    DEVICE_SM_CLOCK_KHZ,
    DEVICE_MEMORY_CLOCK_KHZ,
    DEVICE_MEMORY_BUS_BITS,
    DEVICE_MEMORY_BYTES,
    DEVICE_ATTRIBUTE_COUNT
};

struct event_device {
    uint32_t id;
    uint32_t name;
    uint32_t uuid;
    uint64_t attributes[DEVICE_ATTRIBUTE_COUNT];
};

/* Where GPU work runs. An id may be defined again, once no later event or model needs the stream
 * that it stood for. So one stream may also have several ids in turn. */
struct event_stream {
    uint32_t id;
    uint32_t device;
    uint32_t context;
    uint32_t cuda_id; /* CUPTI's number for it, which users see */
};

/* How the driver set a launch up. All zero unless `known`. It does not make another kernel row. */
struct kernel_setup {
    uint32_t known;
    uint32_t cache_config;        /* a CUfunc_cache, as requested */
    uint32_t shared_config_bytes; /* of the SM's L1, given to shared memory */
    uint32_t cluster_policy;      /* a CUclusterSchedulingPolicy */
    uint32_t max_cluster_size;
    uint32_t max_active_clusters;
};

/* A function and how it is launched. Has no padding, so it can be hashed and compared as bytes. */
struct launch_config {
    uint32_t symbol;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t registers;
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes;
    uint32_t local_bytes_per_thread;
    uint32_t cluster[3];
    uint32_t cooperative;
    uint32_t has_local_bytes; /* whether local_bytes_per_thread is known */
    uint32_t has_carveout;    /* whether the kernel prefers a division of L1 and shared memory */
    uint32_t carveout_pct;    /* the share of shared memory that it prefers */
    uint32_t sm_count;        /* of its green context; 0 for the whole GPU */
    struct kernel_setup setup;
};

enum { CONFIG_HAS_BLOCKS_PER_SM = 1, CONFIG_HAS_OCCUPANCY = 2 };

struct event_launch_config {
    uint32_t id;
    struct launch_config config;

    /* PyTorch's own estimates. The flags say which of them a trace has. */
    uint32_t flags;
    double blocks_per_sm;
    double occupancy_percent;
};

/* What a metric stands for in reports. Of several with one role, the largest counts. */
enum metric_role {
    ROLE_NONE,
    ROLE_SM,
    ROLE_MEMORY,
    ROLE_DRAM,
    ROLE_L2,
    ROLE_L1,
    ROLE_TENSOR,
    ROLE_DRAM_BYTES_PER_SECOND,
    ROLE_SM_ACTIVE,
    ROLE_CONTEXT_SWITCH,
    ROLE_DURATION,
    ROLE_COUNT
};

enum counter_method { METHOD_NONE, METHOD_SAMPLE, METHOD_REPLAY, METHOD_ROTATE, METHOD_COUNT };

#define METRIC_SET_MAX 512

struct metric_entry {
    uint32_t name;
    uint32_t role;
    uint32_t requested;   /* by the user, by name or in a set */
    uint32_t launch_cost; /* what any launch adds to samples, in the metric's unit times ns */
};

struct event_metric_set {
    uint32_t id;
    uint32_t method;
    uint32_t lower_bound_roles; /* a bit for each role that the set only bounds from below */
    uint32_t count;
    const struct metric_entry *entries;
};
