#include "inject/trace/pending.h"

/* A copy or a release of memory that takes this long has waited for the GPU. */
#define BLOCKING_CALL_NS (100 * MICROSECOND_NS)

/* How long a kernel's record is waited for after it should have come. */
#define RECORD_PATIENCE_NS (10 * SECOND_NS)
/* A launch that returned this many places after another is taken to have begun after it too. */
#define MAX_OVERTAKING_LAUNCHES 4096

/* The driver calls under one runtime call share its correlation id. Its records belong to the call
 * that is highest here, and of equals to the last. */
static const uint8_t claim_on_records[CALL_KIND_COUNT] = {
    [CALL_KERNEL] = 5, [CALL_GRAPH] = 4, [CALL_COPY] = 3, [CALL_MEMSET] = 2, [CALL_MEMORY] = 1,
};

void pending_init(struct pending *pending) {
    *pending = (struct pending){.first_id = 1, .by_correlation = MAP_OF(uint64_t)};
}

static bool claim_correlation(struct pending *pending, const struct call_entry *call, uint64_t id) {
    uint64_t *owner = map_insert(&pending->by_correlation, call->correlation);
    if (!owner)
        return false;

    if (*owner) {
        const struct pending_launch *earlier = &pending->launches.items[*owner - pending->first_id];
        if (claim_on_records[earlier->kind] > claim_on_records[call->kind])
            return true;
    }
    *owner = id;
    return true;
}

uint64_t pending_add(struct pending *pending, const struct call_entry *call, uint64_t duration_ns,
                     uint32_t local_bytes) {
    uint64_t id = pending_next_id(pending);
    bool is_estimated = call->flags & CALL_UNTRACED;
    struct pending_launch launch = {
        .start_ns = call->start_ns,
        .watch_key = call->watch_key,
        .correlation = call->correlation,
        .duration_us = (uint32_t)MIN(duration_ns / MICROSECOND_NS + 1, UINT32_MAX),
        .kernel = symbol_id_or_zero(call->kernel),
        .local_bytes = local_bytes,
        .kind = call->kind,
        .tracing = call->tracing,
        .is_estimated = is_estimated,
        .has_work = is_estimated,
        .awaits_counters = call_entry_is_measured(call),
        .measured = call_entry_is_measured(call),
        .has_memory_entry = call->has_memory_entry,
        .follows_wait = pending->has_waited,
    };
    if (call_launches_work(call->kind))
        pending->has_waited = is_estimated;
    if (!call_launches_kernels(call->kind) && duration_ns >= BLOCKING_CALL_NS)
        pending->has_waited = true;

    if (!vector_push(&pending->launches, launch))
        return 0;

    if (is_estimated && call->kind == CALL_KERNEL && !launch.measured)
        return id; /* nothing will ask for it */

    if (call_launches_kernels(call->kind) && !is_estimated)
        pending->awaited_count++;
    if (call->tracing == LAUNCH_UNTRACED)
        pending->untraced_count++;

    return claim_correlation(pending, call, id) ? id : 0;
}

size_t pending_index_after(const struct pending *pending, uint64_t time_ns) {
    size_t low = pending->head;
    size_t high = pending->launches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pending->launches.items[middle].start_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t pending_earliest_start_ns(const struct pending *pending) {
    size_t end = MIN(pending->launches.count, pending->head + MAX_OVERTAKING_LAUNCHES);
    uint64_t earliest_ns = UINT64_MAX;
    for (size_t i = pending->head; i < end; i++)
        earliest_ns = MIN(earliest_ns, pending->launches.items[i].start_ns);
    return earliest_ns;
}

void pending_note_work(struct pending *pending, struct pending_launch *launch) {
    launch->has_work = true;
    if (call_launches_kernels(launch->kind))
        pending->awaited_count--;
    if (launch->tracing == LAUNCH_UNTRACED)
        pending->untraced_count--;
}

/* A kernel has one record. Any other launch can have many or none, so only time tells. */
static bool is_done(const struct pending_launch *launch, uint64_t settled_ns) {
    if (launch->awaits_counters)
        return false;
    if (launch->kind == CALL_KERNEL && launch->has_work)
        return true;

    uint64_t due_ns = launch->start_ns + launch->duration_us * MICROSECOND_NS;
    if (call_launches_kernels(launch->kind) && !launch->has_work)
        due_ns += RECORD_PATIENCE_NS;
    return due_ns < settled_ns;
}

void pending_retire(struct pending *pending, uint64_t settled_ns) {
    for (; !pending_is_empty(pending); pending->head++) {
        struct pending_launch *launch = &pending->launches.items[pending->head];
        bool is_crowded = pending->launches.count - pending->head > MAX_PENDING_LAUNCHES;
        if (!is_done(launch, settled_ns) && !is_crowded)
            break;

        if (pending_find(pending, launch->correlation) == launch)
            map_remove(&pending->by_correlation, launch->correlation);
        if (!launch->has_work)
            pending_note_work(pending, launch);
    }

    /* The rest moves up only when that is no more than what was retired. */
    if (pending->head >= pending->launches.count / 2) {
        vector_drop_front(&pending->launches, pending->head);
        pending->first_id += pending->head;
        pending->head = 0;
    }
}
