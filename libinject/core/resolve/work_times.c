#include "core/resolve/work_times.h"

#include <string.h>

/* The GPU's clock and the host's tick alike to within this, and a hundredth of what they time. */
#define DURATION_TOLERANCE_NS (20 * MICROSECOND_NS)
/* A stream without work for so long gives back the room of its busiest time. */
#define IDLE_STREAM_NS SECOND_NS

void work_times_init(struct work_times *times, bool *failed) {
    *times = (struct work_times){
        .streams = MAP_OF(struct stream_times),
        .waits = MAP_OF(struct wait_list),
        .failed = failed,
    };
}

void work_times_free(struct work_times *times) {
    MAP_FOR_EACH (struct stream_times, stream, &times->streams)
        vector_free(&stream->kernels);
    MAP_FOR_EACH (struct wait_list, waits, &times->waits)
        vector_free(&waits->calls);

    map_free(&times->streams);
    map_free(&times->waits);
    vector_free(&times->unknown_waits);
}

/* The place of the first interval that starts at or after the time. */
static size_t first_from(const intervals *list, uint64_t time_ns) {
    size_t low = 0;
    size_t high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert_at(struct work_times *times, intervals *list, size_t place,
                      struct interval added) {
    if (!vector_reserve(list, list->count + 1)) {
        *times->failed = true;
        return;
    }

    if (place < list->count)
        memmove(list->items + place + 1, list->items + place, (list->count - place) * sizeof added);
    list->items[place] = added;
    list->count++;

    if (UNLIKELY(list->count == WORK_TIMES_MAX_INTERVALS))
        vector_drop_front(list, WORK_TIMES_MAX_INTERVALS / 2);
}

/* Stream 0 stands for all of the context's streams. */
static struct wait_list *waits_for(struct work_times *times, uint32_t context, uint32_t stream) {
    struct wait_list *waits = map_insert(&times->waits, (uint64_t)context << 32 | stream);
    if (!waits)
        *times->failed = true;
    return waits;
}

struct stream_times *work_times_add_stream(struct work_times *times,
                                           const struct event_stream *defined) {
    struct wait_list *stream_waits = waits_for(times, defined->context, defined->cuda_id);
    struct wait_list *context_waits = waits_for(times, defined->context, 0);
    if (!stream_waits || !context_waits)
        return NULL;

    struct stream_times *stream = map_insert(&times->streams, defined->id);
    if (!stream) {
        *times->failed = true;
        return NULL;
    }

    if (stream->stream_waits) {
        stream->stream_waits->stream_count--;
        stream->context_waits->stream_count--;
        vector_free(&stream->kernels);
    }

    stream_waits->stream_count++;
    context_waits->stream_count++;
    stream->cuda_id = defined->cuda_id;
    stream->stream_waits = stream_waits;
    stream->context_waits = context_waits;
    return stream;
}

void work_times_add_wait(struct work_times *times, const struct event *wait, const char *name) {
    const struct event_call *call = &wait->call;

    /* A CUDA event may have been recorded long before the latest launch. */
    if (call->result || (!call->context && strstr(name, "Event")))
        return;

    intervals *waits = &times->unknown_waits;
    if (call->context) {
        struct wait_list *list = waits_for(times, call->context, call->stream);
        if (!list)
            return;
        waits = &list->calls;
    }

    struct interval added = {wait->time_ns, wait->time_ns + call->duration_ns};
    insert_at(times, waits, first_from(waits, added.start_ns), added);
}

#define NO_WAIT ((struct interval){UINT64_MAX, UINT64_MAX})

ALWAYS_INLINE struct interval first_wait(const intervals *waits, uint64_t after_ns) {
    if (!intervals_have_later(waits, after_ns))
        return NO_WAIT;
    return waits->items[first_from(waits, after_ns)];
}

struct interval work_times_first_wait(const struct stream_times *stream, uint64_t after_ns) {
    if (!stream)
        return NO_WAIT;

    struct interval for_stream = first_wait(&stream->stream_waits->calls, after_ns);
    struct interval for_context = first_wait(&stream->context_waits->calls, after_ns);
    return for_stream.end_ns < for_context.end_ns ? for_stream : for_context;
}

static bool fits_between(struct interval work, uint64_t launched_ns, uint64_t waited_ns) {
    if (work.start_ns + CLOCK_TOLERANCE_NS < launched_ns)
        return false;
    if (waited_ns == UINT64_MAX)
        return true;

    /* An offset between the clocks cancels in a duration, so that can be checked more closely. */
    uint64_t room_ns = subtract_or_zero(waited_ns, launched_ns);
    return work.end_ns <= waited_ns + CLOCK_TOLERANCE_NS &&
           work.end_ns - work.start_ns <= room_ns + room_ns / 100 + DURATION_TOLERANCE_NS;
}

bool work_times_fit_waits(const struct work_times *times, const struct stream_times *stream,
                          const struct launch_times *launch, struct interval work) {
    if (!stream)
        return fits_between(work, launch->start_ns, launch->awaited_ns);

    uint64_t waited_ns = work_times_first_wait(stream, launch->end_ns).end_ns;
    if (!fits_between(work, launch->start_ns, MIN(waited_ns, launch->awaited_ns)))
        return false;
    if (!times->unknown_waits.count || times->streams.count > 1)
        return true;

    /* A process with one stream at work has hardly anything else to wait for. */
    waited_ns = first_wait(&times->unknown_waits, launch->end_ns).end_ns;
    return subtract_or_zero(work.end_ns - work.start_ns, CLOCK_TOLERANCE_NS) <=
           waited_ns - launch->start_ns;
}

struct interval work_times_claim_any(struct work_times *times, struct stream_times *stream,
                                     struct interval kernel) {
    if (!stream->cuda_id)
        return kernel;

    /* A record that is late gets the first stretch of its time that the others have left. */
    intervals *kernels = &stream->kernels;
    size_t place = kernels->count;
    if (place && kernels->items[place - 1].start_ns > kernel.start_ns)
        place = first_from(kernels, kernel.start_ns);

    if (place)
        kernel.start_ns = MAX(kernel.start_ns, kernels->items[place - 1].end_ns);
    while (place < kernels->count && kernels->items[place].start_ns <= kernel.start_ns) {
        kernel.start_ns = kernels->items[place].end_ns;
        place++;
    }
    if (place < kernels->count)
        kernel.end_ns = MIN(kernel.end_ns, kernels->items[place].start_ns);

    if (kernel.end_ns <= kernel.start_ns)
        return (struct interval){0};
    insert_at(times, kernels, place, kernel);
    return kernel;
}

static void shrink_if_idle(intervals *list, uint64_t time_ns) {
    if (list->count != 1 || list->capacity == 1 || list->items->end_ns + IDLE_STREAM_NS > time_ns)
        return;

    intervals shrunk = {0};
    if (!vector_push(&shrunk, *list->items))
        return;
    vector_free(list);
    *list = shrunk;
}

/* Keeps the last interval that began before the time, since it may reach past it. */
static void forget_before(intervals *list, uint64_t time_ns) {
    size_t passed = subtract_or_zero(first_from(list, time_ns), 1);
    vector_drop_front(list, passed);
    shrink_if_idle(list, time_ns);
}

void work_times_advance(struct work_times *times, uint64_t watermark_ns) {
    MAP_FOR_EACH (struct stream_times, stream, &times->streams)
        forget_before(&stream->kernels, watermark_ns);
    forget_before(&times->unknown_waits, watermark_ns);

    MAP_FOR_EACH (struct wait_list, waits, &times->waits) {
        if (waits->stream_count || intervals_have_later(&waits->calls, watermark_ns)) {
            forget_before(&waits->calls, watermark_ns);
        } else {
            vector_free(&waits->calls);
            map_remove(&times->waits, map_key_of(waits));
        }
    }
}
