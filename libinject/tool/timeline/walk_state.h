/* What the parts of the walk share while it is in one process. The resolver says what the events
 * mean; the walk keeps the visitor's form of each thing beside the resolver's, and decides what is
 * visited. One thread per walk. */
#pragma once

#include "core/resolve/resolver.h"
#include "tool/runs/run_processes.h"
#include "tool/runs/run_warnings.h"
#include "tool/timeline/walk_stacks.h"

#define WALK_ORIGIN_UNKNOWN UINT64_MAX

struct walked_thread {
    struct walk_thread public;

    /* Of its latest call that launched. */
    uint64_t last_launch;
    uint64_t last_launch_ns;
};

struct walked_device {
    struct walk_device public;
    uint64_t allocated_bytes;
};

/* The walk's form of a launch in the resolver's table. */
struct walked_launch {
    struct launch launch;
    struct walk_call call;
    bool in_window;
    bool call_was_visited;
    bool work_was_visited;

    /* What the record of a measured kernel says, until its launch ends. */
    struct {
        const struct walk_stream *stream;
        uint64_t start_ns;
        uint32_t graph;
        uint32_t graph_node;
    } record;
};

/* A window of tracing, and the untraced launches after it. Times are on the process's clock. */
struct walked_window {
    uint64_t first_work_ns; /* 0 if it has no work */
    uint64_t last_launch;
    uint64_t last_work_ns; /* the end of that launch's work */

    uint64_t untraced_count;
    struct interval untraced; /* their calls */
};

struct walker {
    /* The same for every process of the run. */
    const struct walk_options *options;
    const struct period_of_run *period; /* that of the options, or NULL */
    const struct walk_visitor *visitor;
    void *context;
    struct error *error;
    struct string_table *strings;
    uint64_t from_ns;
    uint64_t to_ns;

    int code;           /* the first failure, after which nothing is visited */
    bool out_of_memory; /* a failure of the resolver's, until it is turned into `code` */

    struct walk_process process; /* the rows of the resolver's definitions are in its lists */
    struct selection selection;
    struct resolver resolver;
    struct walk_stacks stacks;

    struct map threads;      /* struct walked_thread *, by the id in the events */
    struct map given_names;  /* struct walk_name: what NVTX calls threads and categories */
    struct map kernel_names; /* struct demangled_names, by symbol */
    struct map stream_rows;  /* uint32_t, a stream's index plus one, by a hash of CUPTI's ids */
    struct map ranges;       /* one for each instance that lives, by its serial */

    VECTOR(bool) busy_lanes;
    uint64_t call_count;
    uint64_t pinned_bytes;

    VECTOR(struct walked_window) windows;
    uint64_t launch_count;
    uint64_t untraced_count; /* among the launches */
};

/* Notes a failed allocation, and passes the outcome on. */
static inline bool walker_check(struct walker *walker, bool succeeded) {
    if (UNLIKELY(!succeeded) && !walker->code)
        walker->code = error_out_of_memory(walker->error);
    return succeeded;
}

static inline bool walker_has_failed(struct walker *walker) {
    walker_check(walker, !walker->out_of_memory);
    return walker->code != 0;
}

#define WALK_VISIT(walker, function, item)                                                         \
    do {                                                                                           \
        if ((walker)->visitor->function && !walker_has_failed(walker))                             \
            (walker)->code = (walker)->visitor->function((walker)->context, item);                 \
    } while (0)

/* A time of the process's clock as a time of the run. One from before the origin becomes 0. */
static inline uint64_t walker_time(const struct walker *walker, uint64_t time_ns) {
    uint64_t since_ns = time_ns + walker->process.epoch_offset_ns - walker->process.origin_epoch_ns;
    return since_ns > INT64_MAX ? 0 : since_ns;
}

static inline bool walker_in_window(const struct walker *walker, uint64_t start_ns,
                                    uint64_t duration_ns) {
    return start_ns < walker->to_ns &&
           (start_ns >= walker->from_ns || duration_ns >= walker->from_ns - start_ns);
}

/* Widens the process's span by an item that is about to be visited. */
static inline void walker_cover(struct walker *walker, uint64_t start_ns, uint64_t duration_ns) {
    walker->process.first_ns = MIN(walker->process.first_ns, start_ns);
    walker->process.last_ns = MAX(walker->process.last_ns, start_ns + duration_ns);
}

/* Takes an id in the run's strings. */
static inline struct walk_name walker_name(const struct walker *walker, uint32_t id) {
    return (struct walk_name){id, string_table_text(walker->strings, id)};
}

/* Takes a string's id in the events. */
static inline struct walk_name walker_event_name(struct walker *walker, uint32_t id) {
    return walker_name(walker, resolver_string(&walker->resolver, id));
}

/* walk_process.c */

/* Walks one process. The walker has the run's members, and the process's place in the run. */
int walker_walk_process(struct walker *walker, const struct run_process *source,
                        struct run_warnings *warnings);

/* Whether the event can give rise to an item. */
bool walker_event_is_item(const struct event *event);

/* walk_definitions.c. A function that returns a pointer fails only when memory runs out. */

void walker_init_definitions(struct walker *walker);
void walker_free_definitions(struct walker *walker);

/* Takes an event that defines something, and ignores any other. */
void walker_define(struct walker *walker, const struct event *event);

struct walk_name walker_add_name(struct walker *walker, const char *text, size_t size);
struct walk_name walker_given_name(const struct walker *walker, enum name_kind kind,
                                   uint32_t domain, uint32_t id);

/* Takes a stack's id in the events. NULL for none. */
const struct walk_stack *walker_stack(struct walker *walker, uint32_t id);

struct walked_thread *walker_thread(struct walker *walker, uint32_t id);
struct walked_device *walker_device(struct walker *walker, uint32_t id);
const struct walk_stream *walker_stream(struct walker *walker, struct defined_stream *defined);
const struct walk_kernel *walker_kernel(struct walker *walker, struct defined_config *defined);

/* Values with no set if `defined` is NULL. */
struct walk_values walker_values(const struct walker *walker, const struct defined_set *defined,
                                 const double *values);

/* walk_ranges.c */

void walker_init_ranges(struct walker *walker);
void walker_free_ranges(struct walker *walker);
struct attribution_listener walker_range_listener(struct walker *walker);

/* Takes EVENT_PUSH and EVENT_START. */
void walker_take_opening(struct walker *walker, const struct event *event);
void walker_take_pop(struct walker *walker, const struct event *event);
void walker_take_end(struct walker *walker, const struct event *event);
void walker_take_mark(struct walker *walker, const struct event *event);
void walker_take_thread_reset(struct walker *walker, const struct event *event);

/* The visitor's form of a scope. It lives as long as the scope. */
struct walk_scope walker_scope(const struct scope *scope);

/* Adds visited work to the ranges that it was launched in. */
void walker_add_to_ranges(const struct scope *scope, const struct walk_work *work);

/* walk_untraced.c */

void walker_note_launch(struct walker *walker, const struct launch *launch);
void walker_note_work(struct walker *walker, const struct resolved_work *work);

/* Follows all other items. `end_ns` is where the host's last one ended. */
void walker_visit_untraced(struct walker *walker, uint64_t end_ns);

/* walk_work.c */

void walker_take_call(struct walker *walker, const struct event *event);
void walker_take_kernel(struct walker *walker, const struct event *event);

/* Takes EVENT_COPY and EVENT_MEMSET. */
void walker_take_transfer(struct walker *walker, const struct event *event);
void walker_take_counters(struct walker *walker, const struct event *event);
void walker_take_pm_sample(struct walker *walker, const struct event *event);
void walker_take_graph_node(struct walker *walker, const struct event *event);
void walker_take_overhead(struct walker *walker, const struct event *event);
void walker_take_memory(struct walker *walker, const struct event *event);
void walker_take_allocator(struct walker *walker, const struct event *event);

/* For the resolver: visits a kernel that no record has timed. */
void walker_launch_ended(void *walker, struct launch *launch, enum launch_outcome outcome);
