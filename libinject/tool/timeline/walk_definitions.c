/* The visitor's form of names, threads, devices, streams, kernels and metric sets. */
#include <math.h>

#include "core/names/demangle.h"
#include "tool/timeline/walk_state.h"

/* Appends a zeroed item of this size to one of the process's lists, and gives it its index. The
 * item starts with the list's public type. NULL when memory ran out. */
#define ADD_ITEM(walker, list, size)                                                               \
    ({                                                                                             \
        void *item_ = calloc(1, size);                                                             \
        if (walker_check(walker, item_ && vector_push(&(walker)->process.list, item_))) {          \
            size_t index_ = (walker)->process.list.count - 1;                                      \
            (walker)->process.list.items[index_]->index = (uint32_t)index_;                        \
        } else {                                                                                   \
            free(item_);                                                                           \
            item_ = NULL;                                                                          \
        }                                                                                          \
        item_;                                                                                     \
    })

#define FREE_ITEMS(list)                                                                           \
    do {                                                                                           \
        VECTOR_FOR_EACH (item, list)                                                               \
            free(*item);                                                                           \
        vector_free(list);                                                                         \
    } while (0)

/* Ids in the run's strings. */
struct demangled_names {
    uint32_t name;
    uint32_t short_name;
};

void walker_init_definitions(struct walker *walker) {
    walk_stacks_init(&walker->stacks);
    walker->threads = MAP_OF(struct walked_thread *);
    walker->given_names = MAP_OF(struct walk_name);
    walker->kernel_names = MAP_OF(struct demangled_names);
    walker->stream_rows = MAP_OF(uint32_t);
}

void walker_free_definitions(struct walker *walker) {
    walk_stacks_free(&walker->stacks);
    FREE_ITEMS(&walker->process.threads);
    FREE_ITEMS(&walker->process.devices);
    FREE_ITEMS(&walker->process.streams);
    FREE_ITEMS(&walker->process.kernels);
    FREE_ITEMS(&walker->process.metric_sets);

    map_free(&walker->threads);
    map_free(&walker->given_names);
    map_free(&walker->kernel_names);
    map_free(&walker->stream_rows);
}

struct walk_name walker_add_name(struct walker *walker, const char *text, size_t size) {
    uint32_t id = string_table_add(walker->strings, text, size);
    if (!walker_check(walker, id != STRING_NONE))
        id = 0;
    return walker_name(walker, id);
}

static uint64_t given_key(enum name_kind kind, uint32_t domain, uint32_t id) {
    return hash_combine(hash_combine(kind, domain), id);
}

struct walk_name walker_given_name(const struct walker *walker, enum name_kind kind,
                                   uint32_t domain, uint32_t id) {
    const struct walk_name *name = map_find(&walker->given_names, given_key(kind, domain, id));
    return name ? *name : walker_name(walker, 0);
}

static void define_given_name(struct walker *walker, const struct event_name *given) {
    struct walk_name *name =
        map_insert(&walker->given_names, given_key(given->kind, given->domain, given->id));
    if (!walker_check(walker, name))
        return;
    *name = walker_event_name(walker, given->name);

    if (given->kind != NAME_THREAD)
        return;
    VECTOR_FOR_EACH (thread, &walker->process.threads)
        if ((*thread)->tid == given->id)
            (*thread)->name = *name;
}

/* A name that NVTX gave the thread comes before the system's. */
static void describe_thread(struct walker *walker, struct walk_thread *thread,
                            const struct event_thread *facts) {
    thread->tid = facts->tid;
    thread->is_main = facts->is_main;
    thread->name = walker_given_name(walker, NAME_THREAD, 0, facts->tid);
    if (!thread->name.id)
        thread->name = walker_event_name(walker, facts->name);
}

struct walked_thread *walker_thread(struct walker *walker, uint32_t id) {
    struct walked_thread **slot = map_insert(&walker->threads, id);
    if (!walker_check(walker, slot))
        return NULL;
    if (*slot)
        return *slot;

    /* Until it is defined, its id stands in for the system's. */
    struct walked_thread *thread = ADD_ITEM(walker, threads, sizeof *thread);
    if (thread)
        describe_thread(walker, &thread->public, &(struct event_thread){.tid = id});
    *slot = thread;
    return thread;
}

static void define_thread(struct walker *walker, uint32_t id, const struct event_thread *facts) {
    struct walked_thread *thread = walker_thread(walker, id);
    if (thread)
        describe_thread(walker, &thread->public, facts);
}

static void describe_device(const struct walker *walker, struct walk_device *device,
                            const struct event_device *facts) {
    device->name = walker_name(walker, facts->name);
    device->uuid = walker_name(walker, facts->uuid);
    device->facts = *facts;
}

struct walked_device *walker_device(struct walker *walker, uint32_t id) {
    struct defined_device *defined = definitions_device(&walker->resolver.definitions, id);
    if (!defined)
        return NULL;
    if (defined->row != DEFINED_NO_ROW)
        return (struct walked_device *)walker->process.devices.items[defined->row];

    struct walked_device *device = ADD_ITEM(walker, devices, sizeof *device);
    if (!device)
        return NULL;

    describe_device(walker, &device->public, &defined->facts);
    defined->row = device->public.index;
    return device;
}

static void define_device(struct walker *walker, const struct event_device *event) {
    const struct defined_device *defined =
        definitions_add_device(&walker->resolver.definitions, event);
    struct walked_device *device = walker_device(walker, event->id);
    if (defined && device)
        describe_device(walker, &device->public, &defined->facts);
}

const struct walk_stream *walker_stream(struct walker *walker, struct defined_stream *defined) {
    if (defined->row != DEFINED_NO_ROW)
        return walker->process.streams.items[defined->row];

    const struct walked_device *device = walker_device(walker, defined->facts.device);
    if (!device)
        return NULL;
    struct walk_stream *stream = ADD_ITEM(walker, streams, sizeof *stream);
    if (!stream)
        return NULL;

    stream->device = &device->public;
    stream->context = defined->facts.context;
    stream->cuda_id = defined->facts.cuda_id;
    defined->row = stream->index;
    return stream;
}

/* A stream that has had another id keeps its row. */
static void define_stream(struct walker *walker, const struct event_stream *event) {
    uint64_t key = hash_combine((uint64_t)event->device << 32 | event->context, event->cuda_id);
    uint32_t *known = map_insert(&walker->stream_rows, key);
    struct defined_stream *defined = resolver_add_stream(&walker->resolver, event);
    if (!resolver_check(&walker->resolver, known) || !defined)
        return;

    if (*known && event->cuda_id)
        defined->row = *known - 1;
    else if (walker_stream(walker, defined))
        *known = defined->row + 1;
}

/* Demangling is slow, and many configurations share a function. */
static const struct demangled_names *names_of(struct walker *walker, uint32_t symbol) {
    struct demangled_names *names = map_find(&walker->kernel_names, symbol);
    if (names)
        return names;
    names = map_insert(&walker->kernel_names, symbol);
    if (!walker_check(walker, names))
        return NULL;

    struct buffer text = {0};
    demangle_full(&text, walker_name(walker, symbol).text);
    struct walk_name name = walker_add_name(walker, text.data, text.size);
    names->name = name.id;

    buffer_truncate(&text, 0);
    demangle_short(&text, name.text);
    names->short_name = walker_add_name(walker, text.data, text.size).id;

    walker_check(walker, !text.failed);
    buffer_free(&text);
    return names;
}

const struct walk_kernel *walker_kernel(struct walker *walker, struct defined_config *defined) {
    if (defined->row != DEFINED_NO_ROW)
        return walker->process.kernels.items[defined->row];

    const struct demangled_names *names = names_of(walker, defined->config.symbol);
    if (!names)
        return NULL;
    struct walk_kernel *kernel = ADD_ITEM(walker, kernels, sizeof *kernel);
    if (!kernel)
        return NULL;

    kernel->symbol = walker_name(walker, defined->config.symbol);
    kernel->name = walker_name(walker, names->name);
    kernel->short_name = walker_name(walker, names->short_name);
    kernel->is_communication = defined->is_communication;
    kernel->config = defined->config;
    kernel->given = defined->given;
    defined->row = kernel->index;
    return kernel;
}

static void define_kernel(struct walker *walker, const struct event_launch_config *event) {
    struct defined_config *defined = definitions_add_config(&walker->resolver.definitions, event);
    if (defined)
        walker_kernel(walker, defined);
}

static void define_metric_set(struct walker *walker, const struct event_metric_set *event) {
    struct defined_set *defined = definitions_add_set(&walker->resolver.definitions, event);
    if (!defined)
        return;

    const struct metric_set *resolved = &defined->set;
    size_t count = resolved->entries.count;
    struct walk_metric_set *set =
        ADD_ITEM(walker, metric_sets, sizeof *set + count * sizeof(struct walk_metric));
    if (!set)
        return;

    set->resolved = resolved;
    set->method = resolved->method;
    set->lower_bound_roles = metric_set_bounded_roles(resolved);
    set->has_grouped_sm = resolved->has_grouped_sm;
    set->count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        const struct metric_entry *entry = &resolved->entries.items[i];
        set->metrics[i] =
            (struct walk_metric){walker_name(walker, entry->name), entry->role, entry->requested};
    }
    defined->row = set->index;
}

struct walk_values walker_values(const struct walker *walker, const struct defined_set *defined,
                                 const double *values) {
    if (!defined || defined->row == DEFINED_NO_ROW)
        return (struct walk_values){0};
    return (struct walk_values){walker->process.metric_sets.items[defined->row], values};
}

double walk_role_value(struct walk_values counters, enum metric_role role) {
    if (!counters.set)
        return NAN;

    double roles[ROLE_COUNT];
    metric_set_roles(counters.set->resolved, counters.values, roles);
    return roles[role];
}

static void define_frame(struct walker *walker, const struct event_frame *event) {
    struct resolver *resolver = &walker->resolver;
    if (!walker->options->wants_stacks)
        return;

    struct defined_frame *frame = frames_add(&resolver->frames, &resolver->definitions, event);
    if (frame)
        walker_check(walker, walk_stacks_add_frame(&walker->stacks, walker->process.path,
                                                   &resolver->frames, walker->strings, frame));
}

const struct walk_stack *walker_stack(struct walker *walker, uint32_t id) {
    const struct defined_frame *frame = frames_find(&walker->resolver.frames, id);
    if (!frame)
        return NULL;

    const struct walk_stack *stack = walk_stacks_spell(&walker->stacks, frame);
    walker_check(walker, stack);
    return stack;
}

void walker_define(struct walker *walker, const struct event *event) {
    switch (event->type) {
    case EVENT_NAME:
        define_given_name(walker, &event->name);
        break;
    case EVENT_THREAD:
        define_thread(walker, event->thread, &event->thread_info);
        break;

    case EVENT_DEVICE:
        define_device(walker, &event->device);
        break;
    case EVENT_STREAM:
        define_stream(walker, &event->stream);
        break;
    case EVENT_FRAME:
        define_frame(walker, &event->frame);
        break;
    case EVENT_LAUNCH_CONFIG:
        define_kernel(walker, &event->config);
        break;
    case EVENT_METRIC_SET:
        define_metric_set(walker, &event->metric_set);
        break;
    default:
        break;
    }
}
