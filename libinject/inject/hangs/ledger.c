#include "inject/hangs/ledger.h"

#include "core/aggregate/calls.h"

#define FIRST_SWEEP_AT 1024
#define FIRST_DROP_OF_STREAMS_AT 1024
#define MAX_PATH_BYTES (4U << 20)

void ledger_init(struct ledger *ledger, struct aggregator *aggregator) {
    *ledger = (struct ledger){
        .aggregator = aggregator,
        .sweep_at = FIRST_SWEEP_AT,
        .likenesses = MAP_OF(struct likeness),
        .streams = MAP_OF(struct stream_progress),
        .drop_streams_at = FIRST_DROP_OF_STREAMS_AT,
        .path_ids = MAP_OF(uint32_t),
    };
}

static bool check(struct ledger *ledger, bool succeeded) {
    if (UNLIKELY(!succeeded))
        ledger->failed = true;
    return succeeded;
}

/* As in the table of ranges, recursion adds nothing to a path. */
static void append_path(const struct profile *profile, const struct instance *instance,
                        struct buffer *path) {
    const struct instance *parent = instance->parent;
    if (parent)
        append_path(profile, parent, path);
    if (parent && parent->name == instance->name)
        return;

    if (parent)
        buffer_append_byte(path, '/');
    buffer_append_text(path, profile_text(profile, instance->name));
}

static uint32_t add_path(struct ledger *ledger, const struct instance *instance) {
    if (ledger->path_ids.count >= PROFILE_MAX_RANGES || ledger->paths.size_bytes > MAX_PATH_BYTES) {
        uint32_t other = string_table_add_text(&ledger->paths, PROFILE_OTHER_RANGES);
        return check(ledger, other != STRING_NONE) ? other : 0;
    }

    struct buffer path = {0};
    append_path(&ledger->aggregator->profile, instance, &path);
    uint32_t id = STRING_NONE;
    if (!path.failed)
        id = string_table_add_text(&ledger->paths, buffer_text(&path));
    buffer_free(&path);

    uint32_t *known = map_insert(&ledger->path_ids, instance->path_hash);
    if (!check(ledger, known && id != STRING_NONE))
        return 0;
    *known = id;
    return id;
}

/* The program's own ranges say more than those that a library, such as NCCL, has in its domain. */
static bool says_more(const struct instance *instance, const struct instance *other) {
    if (!instance->domain != !other->domain)
        return !instance->domain;
    return instance->serial > other->serial;
}

uint32_t ledger_range_of(struct ledger *ledger, const struct scope *scope) {
    if (!scope || !scope->leaf_count)
        return 0;

    const struct instance *innermost = scope->leaves[0];
    for (size_t i = 1; i < scope->leaf_count; i++)
        if (says_more(scope->leaves[i], innermost))
            innermost = scope->leaves[i];

    const uint32_t *known = map_find(&ledger->path_ids, innermost->path_hash);
    return LIKELY(known) ? *known : add_path(ledger, innermost);
}

static struct stream_progress *context_progress(struct ledger *ledger, uint32_t context) {
    struct stream_progress *whole = map_insert(&ledger->streams, (uint64_t)context << 32);
    if (!check(ledger, whole) || whole->whole_context)
        return whole;

    *whole = (struct stream_progress){.context = context, .whole_context = whole};
    ledger->context_count++;
    return whole;
}

static struct stream_progress *find_stream(struct ledger *ledger, uint32_t context,
                                           uint32_t cuda_id) {
    uint64_t key = (uint64_t)context << 32 | cuda_id;
    struct stream_progress *stream = map_find(&ledger->streams, key);
    if (LIKELY(stream))
        return stream;

    struct stream_progress *whole = context_progress(ledger, context);
    if (!whole || !cuda_id)
        return whole;

    stream = map_insert(&ledger->streams, key);
    if (check(ledger, stream))
        *stream = (struct stream_progress){0, context, cuda_id, .whole_context = whole};
    return stream;
}

struct stream_progress *ledger_stream(struct ledger *ledger, uint32_t device, uint32_t context,
                                      uint32_t cuda_id) {
    struct stream_progress *stream = cuda_id ? find_stream(ledger, context, cuda_id) : NULL;
    if (stream)
        stream->device = device;
    return stream;
}

static void advance(struct stream_progress *stream, uint64_t time_ns) {
    stream->finished_before_ns = MAX(stream->finished_before_ns, time_ns);
}

void ledger_note_begun(const struct open_launch *launch) {
    if (launch->stream)
        advance(launch->stream, launch->call.start_ns);
}

static uint64_t finished_before_ns(const struct ledger *ledger,
                                   const struct stream_progress *stream) {
    if (stream)
        return MAX(stream->finished_before_ns, stream->whole_context->finished_before_ns);

    bool has_one_context = MAX(ledger->context_count, ledger->made_context_count) <= 1;
    return has_one_context ? ledger->any_context_until_ns : 0;
}

bool ledger_may_lack(const struct ledger *ledger, const struct stream_progress *stream,
                     uint64_t before_ns) {
    return ledger->unseen.start_ns < before_ns &&
           finished_before_ns(ledger, stream) < ledger->unseen.end_ns;
}

static bool has_finished(const struct ledger *ledger, const struct open_launch *launch) {
    if (launch->has_finished || launch->call.end_ns <= finished_before_ns(ledger, launch->stream))
        return true;
    if (!launch->is_traced || launch->was_voided || launch->call.end_ns >= ledger->settled_ns)
        return false;

    /* All its records have come. A copy may have none, but a kernel without one has lost it. */
    return launch->has_record || !call_launches_kernels(launch->kind);
}

/* A wait often covers a launch before its record comes, and its like need the first one's. */
static bool has_yet_to_teach(const struct ledger *ledger, const struct open_launch *launch) {
    return launch->id == launch->likeness->defining_launch && launch->is_traced &&
           launch->call.end_ns >= ledger->settled_ns;
}

static void sweep(struct ledger *ledger, bool keeps_teachers) {
    size_t kept = 0;
    VECTOR_FOR_EACH (launch, &ledger->launches) {
        if (!launch->stream && launch->id >= launch->likeness->defining_launch)
            launch->stream = launch->likeness->stream;
        if (!has_finished(ledger, launch) || (keeps_teachers && has_yet_to_teach(ledger, launch)))
            ledger->launches.items[kept++] = *launch;
    }
    ledger->launches.count = kept;
}

void ledger_sweep(struct ledger *ledger) {
    sweep(ledger, false);
}

static void mark_in_use(struct stream_progress *stream) {
    if (stream)
        stream->is_in_use = true;
}

/* A recent wait may yet cover a launch whose record has not told its stream. */
static void drop_idle_streams(struct ledger *ledger) {
    sweep(ledger, true);
    VECTOR_FOR_EACH (launch, &ledger->launches)
        mark_in_use(launch->stream);
    MAP_FOR_EACH (struct likeness, likeness, &ledger->likenesses)
        mark_in_use(likeness->stream);

    MAP_FOR_EACH (struct stream_progress, stream, &ledger->streams) {
        bool is_recent = stream->finished_before_ns >= ledger->settled_ns;
        if (stream->is_in_use || is_recent || !stream->cuda_id)
            stream->is_in_use = false;
        else
            map_remove(&ledger->streams, map_key_of(stream));
    }
    ledger->drop_streams_at = ledger->streams.count + FIRST_DROP_OF_STREAMS_AT;
}

static void forget_middle(struct ledger *ledger) {
    size_t forgotten = ledger->launches.count - LEDGER_MAX_LAUNCHES / 2;
    struct open_launch *first = &ledger->launches.items[LEDGER_OLDEST_KEPT];
    struct open_launch *behind = first + forgotten;

    if (!ledger_may_lack(ledger, ledger->launches.items->stream, UINT64_MAX))
        ledger->unseen.start_ns = first->call.start_ns;
    ledger->unseen.end_ns = behind[-1].call.end_ns;

    ledger->launches.count -= forgotten;
    memmove(first, behind, (ledger->launches.count - LEDGER_OLDEST_KEPT) * sizeof *first);
}

/* The time for a sweep is shared among as many new launches as it has kept. */
static void make_room(struct ledger *ledger) {
    sweep(ledger, true);
    if (ledger->launches.count > LEDGER_MAX_LAUNCHES / 2)
        forget_middle(ledger);
    ledger->sweep_at = MAX(2 * ledger->launches.count, FIRST_SWEEP_AT);
}

/* The place of the first launch with this id or a higher one. */
static size_t first_from(const struct ledger *ledger, uint64_t id) {
    size_t low = 0;
    size_t high = ledger->launches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ledger->launches.items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct open_launch *ledger_find(struct ledger *ledger, uint64_t id) {
    struct open_launch *launches = ledger->launches.items;
    size_t count = ledger->launches.count;
    if (!count)
        return NULL;

    /* Records mostly come in the order of their launches, so the last search tells the place. */
    size_t place = MIN(ledger->last_place, count - 1);
    if (launches[place].id < id)
        place++;

    bool is_right =
        (!place || launches[place - 1].id < id) && (place == count || launches[place].id >= id);
    if (!is_right)
        place = first_from(ledger, id);

    ledger->last_place = place;
    return place < count && launches[place].id == id ? &launches[place] : NULL;
}

static struct likeness *likeness_of(struct ledger *ledger, const struct event_call *call,
                                    uint32_t name) {
    uint64_t key = call->model ? call->model : (uint64_t)name << 32;
    struct likeness *likeness = map_find(&ledger->likenesses, key);
    if (UNLIKELY(!likeness))
        likeness = map_insert(&ledger->likenesses, key);
    if (!check(ledger, likeness))
        return NULL;

    if (UNLIKELY(!likeness->defining_launch || call->flags & CALL_DEFINES_MODEL))
        *likeness = (struct likeness){.defining_launch = call->launch};
    return likeness;
}

static void add_launch(struct ledger *ledger, const struct event *event) {
    const struct event_call *call = &event->call;
    const struct launch *resolved = resolver_launch(&ledger->aggregator->resolver, call->launch);
    uint32_t name = call->symbol ? call->symbol : call->name;
    struct likeness *likeness = likeness_of(ledger, call, name);
    if (!likeness || !launch_was_seen(resolved))
        return;

    uint64_t end_ns = event->time_ns + call->duration_ns;
    if (UNLIKELY(likeness->is_synchronous) && likeness->stream) {
        advance(likeness->stream, event->time_ns);
        return;
    }

    if (UNLIKELY(ledger->launches.count >= ledger->sweep_at))
        make_room(ledger);

    struct open_launch launch = {
        .id = call->launch,
        .call = {event->time_ns, end_ns},
        .likeness = likeness,
        .stream = likeness->stream,
        .name = name,
        .range = ledger_range_of(ledger, resolved->origin.scope),
        .stack = ((const struct counted_launch *)resolved)->code.stack.id,
        .kind = (uint8_t)call->kind,
        .is_traced = !(call->flags & CALL_UNTRACED),
        .has_model = call->model != 0,
        .has_guessed_stack = !call->stack.id,
    };
    check(ledger, vector_push(&ledger->launches, launch));
}

/* A wait that failed, or that was for an event, has no context. */
static void take_wait(struct ledger *ledger, const struct event *event) {
    const struct event_call *wait = &event->call;
    if (!wait->context)
        return;

    struct stream_progress *awaited = find_stream(ledger, wait->context, wait->stream);
    if (awaited)
        advance(awaited, event->time_ns);
    if (!wait->stream)
        ledger->any_context_until_ns = MAX(ledger->any_context_until_ns, event->time_ns);
}

static bool is_synchronous(struct ledger *ledger, const struct open_launch *launch,
                           const struct event *copy) {
    if (launch->kind != CALL_COPY || copy->work.copy_kind != COPY_DEVICE_TO_HOST)
        return false;

    struct aggregator *aggregator = ledger->aggregator;
    uint32_t function = resolver_string(&aggregator->resolver, launch->name);
    return copy->work.destination_kind == MEMORY_PAGEABLE ||
           !strstr(profile_text(&aggregator->profile, function), "Async");
}

void ledger_note_time(const struct open_launch *launch, uint64_t duration_ns) {
    struct likeness *likeness = launch->likeness;
    if (likeness->timed_launch != launch->id)
        likeness->time_ns = 0;
    likeness->timed_launch = launch->id;
    likeness->time_ns += duration_ns;
}

static void learn_model(struct ledger *ledger, const struct open_launch *launch,
                        const struct event *work) {
    struct likeness *likeness = launch->likeness;
    if (!launch->has_model || launch->id < likeness->defining_launch)
        return;

    likeness->stream = launch->stream;
    likeness->is_synchronous = work->type == EVENT_COPY && is_synchronous(ledger, launch, work);
}

static void take_work(struct ledger *ledger, const struct event *event) {
    struct open_launch *launch = ledger_find(ledger, event->work.launch);
    if (!launch || (launch->kind == CALL_KERNEL && event->type != EVENT_KERNEL))
        return;

    if (!launch->stream) {
        const struct defined_stream *defined =
            definitions_stream(&ledger->aggregator->resolver.definitions, event->work.stream);
        if (!defined)
            return;

        const struct event_stream *facts = &defined->facts;
        launch->stream = ledger_stream(ledger, facts->device, facts->context, facts->cuda_id);
    }

    if (UNLIKELY(!event->work.duration_ns) && ledger->is_forced) {
        launch->was_voided = true;
        return;
    }

    launch->has_record = true;
    launch->has_finished = launch->kind != CALL_GRAPH;
    if (!launch->likeness->stream)
        learn_model(ledger, launch, event);

    if (event->work.duration_ns) {
        ledger_note_time(launch, event->work.duration_ns);
        ledger_note_begun(launch);
    }
}

void ledger_follow(struct ledger *ledger, const struct event *event) {
    if (UNLIKELY(ledger->failed || ledger->aggregator->profile.failed))
        return;

    switch (event->type) {
    case EVENT_CALL:
        if (event->call.kind == CALL_WAIT)
            take_wait(ledger, event);
        else if (call_launches_work(event->call.kind) && !(event->call.flags & CALL_MEASURED))
            add_launch(ledger, event);
        break;
    case EVENT_KERNEL:
    case EVENT_COPY:
    case EVENT_MEMSET:
        take_work(ledger, event);
        break;
    case EVENT_WATERMARK:
        if (ledger->streams.count >= ledger->drop_streams_at)
            drop_idle_streams(ledger);
        break;
    case EVENT_WINDOW:
        if (event->window_open)
            ledger->unseen = (struct interval){0, event->time_ns};
        break;
    default:
        break;
    }
}
