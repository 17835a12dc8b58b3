/* A fake GPU behind the real driver and CUPTI interfaces. Work takes real time but no CPU: it is
 * given a place on its stream's timeline, and waiting for it is a sleep.
 *
 * The driver*.c files make libcuda.so.1, the cupti_*.c files libcupti.so.13, and the app*.c files
 * a program that follows a script. This header is what the driver offers to the other two.
 *
 * Variables describe the machine:
 *     FAKE_DEVICES=N            the number of GPUs; 1 by default
 *     FAKE_CHIP=NAME            their chip; GH100 by default
 *     FAKE_COMPUTE_MAJOR=N      their compute capability; 9 by default
 *     FAKE_BARRED=FEATURE       what keeps counters from being supported
 *     FAKE_THROTTLE=BITS        NVML's reasons for a lowered clock
 *     FAKE_VERSION=N            CUPTI's version; 130001 by default
 *     FAKE_CUPTI_12             CUPTI 12 on a newer driver, whose range profiler sees no kernel
 *     FAKE_DRIVER_CALLS=ID      the first callback id that the driver lacks
 *     FAKE_FIRST_CORRELATION=N  where correlation ids start
 *     FAKE_HOST_CUPTI=FILE      the real CUPTI, which answers questions about metrics
 *     FAKE_HOST_ANSWERS=DIR     where its answers are kept, so that each is asked for only once
 *     FAKE_CUBIN=FILE           a module that every new context loads
 *     FAKE_LSU                  loads and stores decide SM throughput
 *     FAKE_WITHHELD=timed       a flush gives finished work its times in a withheld buffer too
 *     FAKE_WITHHELD=hidden      likewise, and the records of unfinished work cannot be read
 * They add other users of the GPU:
 *     FAKE_RIVAL=NAME           another tool has subscribed to CUPTI
 *     FAKE_TAKEN                another process has the counters
 *     FAKE_FOREIGN              another process runs on the GPU, so samples show context switches
 * They make CUPTI slow:
 *     FAKE_ENABLE_MS=N          to take the counters
 *     FAKE_REPLAY_MS=N          to replay a kernel; 1 by default
 *     FAKE_FLUSH_MS=N           to flush
 *     FAKE_FLUSH_STARVES=N      a flush waits for launches to pause, within N records
 * They make it fail, or watch it:
 *     FAKE_FAIL=FUNCTION:RESULT[:NTH]  every call of the function, or its Nth, gives that result
 *     FAKE_OVERFLOW=NTH         the Nth burst of samples overflows
 *     FAKE_NO_RECORDS           no work gets an activity record
 *     FAKE_DROP=N, FAKE_VOID=N  every Nth record is dropped, or has no times
 *     FAKE_UNPATCHED            kernels are not patched, so what patching counts is 0
 *     FAKE_LOG=FILE             gets a line "FUNCTION DETAIL" for each call
 * cupti_pc.c has those for PC sampling. faults.c has more, for the calls that the library makes to
 * anything else. */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

#define FAKE_MAX_DEVICES 4
#define FAKE_PINNED_ADDRESS 0x7f0000
/* Memory of GPU 1. A copy to it takes ten times as long. */
#define FAKE_PEER_ADDRESS 0x7e0000
#define FAKE_GREEN_CONTEXT_ID 99 /* CUPTI's id of the one green context that there can be */

/* While this is set, the thread's launches of graphs fail. */
extern __thread bool fake_refuses_graphs;

/* How busy each unit is, in percent of its peak. */
struct fake_rates {
    double sm;
    double dram;
    double l2;
    double l1;
    double tensor;
};

/* What a CUfunction points to. */
struct fake_kernel {
    const char *name;
    const char *former_name; /* the unloaded kernel whose memory this one took */
    uint64_t duration_ns;
    uint64_t overrun_ns; /* by how much the kernel's record is too long */
    struct fake_rates rates;

    int registers;
    int static_shared_bytes;
    int local_bytes;
    int carveout_pct; /* -1 for none */

    bool fails;            /* the launch is refused */
    uint64_t load_ns;      /* its launch takes this long on the host, before the work is queued */
    bool faults;           /* the kernel hits an illegal address, which every later wait reports */
    bool starts_early;     /* by programmatic dependent launch, just after the kernel before it */
    bool waits;            /* the kernel cannot end before a later one that `signals` has run */
    bool signals;          /* the kernel releases the one that `waits` */
    bool finds_queue_full; /* its launch returns only once the stream's earlier work is done */
    bool is_unseen;        /* the device launched the kernel, so CUPTI has no record of it */
    bool is_conditional;   /* the kernel is in the body of a conditional node */
};

/* The driver's parameter blocks hold these seven numbers in this order. */
struct fake_launch_config {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
};

enum fake_work_kind { FAKE_KERNEL, FAKE_COPY, FAKE_MEMSET, FAKE_ALLOCATE, FAKE_FREE, FAKE_TRIM };

/* Anything that CUPTI makes a record of. */
struct fake_work {
    enum fake_work_kind kind;

    /* A kernel. */
    struct fake_launch_config config;
    struct fake_kernel kernel;

    /* A copy, a memset or a change of memory. */
    uint64_t bytes;
    uint64_t address;
    uint64_t transfer_ns;
    uint64_t pool_address; /* 0 outside a pool */
    uint64_t pool_bytes;
    uint32_t batch_count; /* 0 for a single copy */
    bool to_host;
    bool to_peer;
    bool is_managed;

    /* A node of a graph. */
    bool follows_condition; /* the node leads the first graph after a conditional one */
    bool is_deleted;        /* the node's handle is void */
    uint32_t graph_id;
    uint64_t node_id;
    struct CUgraph_st *child; /* if not NULL, the node only runs this graph */

    /* Where and when the work runs. The driver fills these in, with times of the system clock. */
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t early_ns; /* how long before `start_ns` the record has the work start */
    uint32_t correlation;
    int device;
    int stream_id;
    bool is_green;
};

struct CUgraph_st {
    uint32_t id; /* 0 while the handle is free */
    bool is_executable;
    bool is_conditional;
    size_t node_count;
    struct fake_work nodes[1024];
};

struct CUctx_st {
    int device;
    _Atomic bool is_alive;
};

/* A call of the driver that is under way. */
struct fake_call {
    int id; /* CUPTI's callback id */
    const void *parameters;
    const char *kernel_name;
    CUresult result;
    uint32_t correlation;
    uint64_t subscriber_data;       /* kept from the call's entry to its exit */
    const struct fake_hooks *hooks; /* those that heard of the entry, and so hear of the exit */
};

/* How the fake CUPTI hears from the fake driver. None is called under the lock. */
struct fake_hooks {
    void (*call)(struct fake_call *call, bool is_entry);
    void (*context)(CUcontext context, bool is_created);
    void (*green_context)(unsigned sm_count);
    void (*resource)(uint32_t id, CUcontext context, void *descriptor);
    void (*work)(struct fake_work *work);
};

void fake_set_hooks(const struct fake_hooks *hooks);

/* One lock guards the timeline and all of the fake CUPTI's state. */
void fake_lock(void);
void fake_unlock(void);

/* Under the lock. The work that was queued `age` pieces ago, or NULL. */
const struct fake_work *fake_recent_work(uint64_t age);

int fake_stream_id(CUstream stream);
bool fake_is_capturing(void);
bool fake_has_waiting_kernel(void);
CUgraph fake_captured_graph(CUstream stream); /* NULL unless the stream is capturing */
void fake_launch_from_device(CUfunction function, CUstream stream);

/* For programs in Python, on one thread: the function of this name, which from now on does this. */
CUfunction fake_function(const char *name, int duration_us, int sm_pct, int dram_pct,
                         int registers);

/* Makes a green context, and returns a stream of it. */
CUstream fake_green_stream(unsigned sm_count);

uint64_t fake_now_ns(void);
void fake_sleep_until(uint64_t time_ns);
void fake_sleep(uint64_t duration_ns);

/* Steps the system clock, as CUPTI and faults.c show it. The timeline is not affected. */
void fake_step_clock(int64_t step_ns);
uint64_t fake_stepped(uint64_t time_ns);

/* The number in a variable. */
long fake_setting(const char *name, long fallback);

/* What follows "NAME:" in a variable, or NULL if the variable is not about that name. */
const char *fake_rule_for(const char *variable, const char *name);

/* Zeroed memory for a big table, which is never freed. As a static array, all of it would be read
 * by the leak check at every exit. It must not hold the only pointer to anything on the heap. */
void *fake_reserve(size_t size);

/* Ends the program: the tool did what the real thing would punish. */
_Noreturn void fake_violation(const char *what);
