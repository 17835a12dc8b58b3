/* The state that the hooks on the program's threads share, and each thread's own. NVTX and CUPTI's
 * buffer callbacks pass no context, so one tracer at a time is the process's current one. */
#pragma once

#include "cuda/cupti_api.h"
#include "cuda/driver.h"
#include "inject/stacks/stacks.h"
#include "inject/trace/entries.h"
#include "inject/trace/journal.h"
#include "inject/trace/launch_barrier.h"
#include "inject/trace/launch_models.h"
#include "inject/trace/rare_events.h"
#include "inject/trace/routine_state.h"
#include "inject/trace/set_up_stalls.h"

/* A call that puts work on the GPU, as it is being made. */
struct launch_site {
    enum call_kind kind;
    const char *call_name;
    uint32_t thread;
    uint32_t correlation;
    int device;
    CUcontext context;
    CUstream stream;
    CUgraphExec graph;
    const struct symbol *kernel;
    CUfunction function;
    const unsigned *dimensions; /* grid, block and dynamic shared memory; may be NULL */
    void **arguments;           /* may be NULL */
    /* A hash of the function, its name and its dimensions, or of the graph. */
    uint64_t identity;
    uint64_t range_hint; /* a hash of the range that this thread opened last */
    struct call_stack stack;
    bool has_run_kernel; /* this thread is known to have launched it in this context before */

    /* For the tracing switch to set. */
    bool is_budgeted;
    uint32_t call_flags; /* as in event_call */
    struct model_match model;
    uint32_t epoch; /* of the routine gate */

    /* For the observer to set. */
    bool communicates;
    bool is_routine; /* the observer need not hear of its like while they are untraced */
    bool is_sampled;
    bool is_new;           /* to the sampler */
    bool is_covered;       /* by a burst of PC samples */
    bool holds_pc_sampler; /* back from changing its state */
    bool measured;
    enum launch_tracing tracing;
    uint64_t watch_key;
    bool shares_launch_lock;
    const struct collector *taken_by;
};

/* READY is when the call that made the context returns, and has no device or handle. */
enum context_change { CONTEXT_COMING, CONTEXT_READY, CONTEXT_GOING };

/* How counters follow the program. range_changed and launch_unrecorded may be NULL. All but
 * kernel_timed run on the program's threads, where CUDA calls that they make are not recorded. */
struct tracer_observer {
    void *context;

    /* `type` is ENTRY_PUSH, POP, START, END, THREAD or THREAD_RESET. For THREAD, `id` says whether
     * it is the main one. */
    void (*range_changed)(void *context, uint32_t thread, enum entry_type type, uint32_t domain,
                          const char *name, uint64_t id);

    void (*before_launch)(void *context, struct launch_site *site);
    void (*after_launch)(void *context, struct launch_site *site, bool succeeded);
    void (*launch_captured)(void *context, const struct launch_site *site); /* into a graph */

    /* In place of before_launch, outside the window. The site has only its kind and context. */
    void (*launch_unrecorded)(void *context, struct launch_site *site);
    void (*before_stream_capture)(void *context);

    /* The GPU is expected to run traced work during this time, and none around it. */
    void (*tracing_planned)(void *context, struct interval traced);

    /* The program is about to record an event, or has read the time between two. */
    void (*before_event)(void *context, int device);
    void (*events_read)(void *context);

    void (*context_changed)(void *context, enum context_change change, int device,
                            CUcontext handle);
    void (*cache_config_set)(void *context, CUfunction function, CUfunc_cache config);
    void (*profiler_switched)(void *context, bool on);
    void (*stream_going)(void *context, CUstream stream);
    void (*module_loaded)(void *context, const void *cubin, size_t size_bytes);
    void (*kernel_timed)(void *context, uint64_t watch_key, uint64_t duration_ns);

    /* These are NULL unless PCs are sampled, and run on any thread. The first is module_loaded, but
     * also for what gpuprof's own calls load. */
    void (*cubin_loaded)(void *context, const void *cubin, size_t size_bytes);
    void (*before_instantiation)(void *context);           /* of a graph */
    void (*pause_pc_sampling)(void *context, bool pauses); /* each pause has its end */
};

/* By the second launch, the first has returned. */
#define UNRECORDED_KERNELS_COUNTED 2

struct tracer {
    struct journals journals;
    struct tracer_observer observer;
    struct driver driver;
    struct cupti cupti;
    struct tracing_switch *_Atomic tracing_switch; /* NULL if the settings have everything traced */

    atomic_bool recording;       /* whether calls and GPU work are; ranges are always followed */
    atomic_int stream_captures;  /* how many are in progress */
    atomic_bool has_conditions;  /* the program has made a conditional node */
    atomic_uint unload_count;    /* how many modules have been unloaded */
    atomic_bool has_stale_names; /* code was unloaded, and cupti_keeps_unloaded_names */

    atomic_uint context_count; /* that the program has made */
    atomic_bool has_peers;     /* it could copy to the memory of another context or GPU */

    struct set_up_time counter_set_up;
    struct launch_barrier barrier;
    atomic_uint unrecorded_kernel_count; /* of launches outside the window, up to the limit above */

    /* What a kernel could be waiting for. */
    atomic_uint blocking_stream_count;   /* streams that the default stream waits for */
    atomic_bool has_independent_streams; /* streams that the default stream does not wait for */
    atomic_bool shares_memory;           /* with other processes or GPUs */

    void (*profiler_switched)(void *owner, bool on); /* by cudaProfilerStart or Stop */
    void (*thread_joined)(void *owner);              /* on that thread, before its first entry */
    void *owner;
};

/* A thread's depth in one domain. Ranges at or below `floor` were not recorded as they opened. */
struct domain_depth {
    uint32_t domain;
    int depth;
    int floor;
};

#define RANGE_PATH_DEPTHS 32

/* Hashes of the names of a thread's ranges, in all domains. */
struct range_path {
    uint64_t pushed;  /* of the open push/pop ranges, down to RANGE_PATH_DEPTHS */
    uint64_t started; /* of the latest start/end range */
    uint32_t depth;
    uint64_t outer[RANGE_PATH_DEPTHS]; /* what `pushed` was before each open range */
};

static inline uint64_t range_path_hash(const struct range_path *path) {
    return path->pushed + path->started;
}

/* What a call in progress does to an executable graph. */
enum graph_call { GRAPH_CALL_NONE, GRAPH_CALL_MAKES, GRAPH_CALL_CHANGES };

#define SYMBOL_CACHE_SIZE 1024
#define LOCAL_MEMORY_CACHE_SIZE 256

struct cached_symbol {
    uint64_t key;
    const struct symbol *symbol;
};

struct local_memory {
    uint64_t key;
    uint32_t bytes;
};

/* A thread can come into gpuprof again while it is inside, from a signal handler or by a CUDA call
 * of gpuprof's own. Three marks say how far inside it is:
 *
 * - `is_busy`: it is writing to its journal, so nothing else may be recorded.
 * - `quiet`: it runs gpuprof's code, so its CUDA calls are not the program's.
 * - `in_launch`: it is between the two callbacks of a launch, where the observer may hold locks. */
struct thread_state {
    struct tracer *tracer; /* that the journal belongs to */
    struct journal *journal;
    bool is_busy;
    bool has_gap;   /* a range's entry was dropped, and the worker has not been told yet */
    unsigned quiet; /* counts nested brackets */

    /* For thread_state_introduce. */
    bool needs_introduction;
    bool was_introduced;
    bool is_main;
    char name[17];

    uint64_t range_hint;     /* as in launch_site */
    uint32_t outermost_push; /* as `range_depth` in budget_launch */
    struct domain_depth default_depth;
    VECTOR(struct domain_depth) depths; /* of the other domains */
    struct range_path range_path;

    bool in_launch;
    bool is_inside_barrier;
    uint32_t barrier_correlation; /* of the call that is */
    struct routine_state routine;
    struct launch_site site;      /* valid while in_launch, unless the launch is routine */
    struct call_stack wait_stack; /* of the wait that the thread is in */

    enum graph_call graph_call;
    VECTOR(CUgraphNode) graph_nodes;  /* the kernel nodes that the graph call has touched */
    VECTOR(CUgraphNode) cloned_nodes; /* the clones that it has made; NULL for one that is gone */

    /* Caches of what CUPTI and the driver have said. */
    uint32_t context_key; /* CUPTI's uid of the last context, plus 1 */
    int context_device;
    struct cached_symbol symbol_cache[SYMBOL_CACHE_SIZE];
    struct local_memory local_memory_cache[LOCAL_MEMORY_CACHE_SIZE];

    /* The group of NCCL's calls that the thread is in. */
    struct {
        uint32_t depth;
        uint64_t sizes_hash;
    } nccl_group;
};

/* `revive` is called when a hook finds no current tracer, as after a fork, and may set one. */
void tracer_set_current(struct tracer *tracer, void (*revive)(void));

/* Visible here so that the hooks can read them inline. Only tracer.c sets them. */
extern _Thread_local struct thread_state *tracer_thread;
extern _Atomic(struct tracer *) tracer_active;

static inline struct tracer *tracer_current(void) {
    return tracer_active;
}

/* The slow path of thread_state_get. */
struct thread_state *thread_state_attach(void);

/* The calling thread's state; NULL when memory ran out. Its journal is NULL if there is no current
 * tracer. Keeps errno. */
static inline struct thread_state *thread_state_get(void) {
    struct thread_state *state = tracer_thread;
    if (UNLIKELY(!state || !state->journal || state->has_gap ||
                 state->tracer != atomic_load_explicit(&tracer_active, memory_order_relaxed)))
        return thread_state_attach();
    return state;
}

/* Tells the observer of a thread that `needs_introduction`, because it is new or has had a gap.
 * Call this just before the observer hears of the thread's range or launch. It is not done as the
 * thread gets its journal: that can be for a warning of the observer's own, made under its locks.
 */
void thread_state_introduce(struct thread_state *state);

/* Whether the calling thread is inside gpuprof, as it can be when a signal handler runs. */
static inline bool tracer_is_in_hook(void) {
    const struct thread_state *state = tracer_thread;
    return state && (state->is_busy || state->quiet || state->in_launch);
}

/* Brackets CUDA calls that gpuprof makes itself. */
void tracer_quiet_begin(void);
void tracer_quiet_end(void);

/* Appends an entry to the calling thread's journal. Its payload is the pieces, back to back. */
void tracer_append_pieces(enum entry_type type, uint32_t small, const struct event_bytes *pieces,
                          size_t count);

/* The same for two pieces. */
void tracer_append(enum entry_type type, uint32_t small, const void *head, size_t head_bytes,
                   const void *tail, size_t tail_bytes);
