#include "core/aggregate/allocations.h"

#include "core/aggregate/instances.h"

#define MAX_POOLS (PROFILE_MAX_DEVICES + PLACE_COUNT)

/* An allocation or a release. */
struct change {
    struct scope *scope; /* NULL if it is not known where it happened */
    uint64_t time_ns;
    enum memory_kind kind;
    bool is_release;
    bool is_inherited; /* from before the period, so it counts for no range */
    uint64_t bytes;
};

/* Finds or adds the pool. NULL if there is no room. */
static struct profile_pool *pool_for(struct profile *profile, uint32_t device, bool is_allocator) {
    VECTOR_FOR_EACH (pool, &profile->pools)
        if ((*pool)->device == device && (*pool)->is_allocator == is_allocator)
            return *pool;

    if (profile->pools.count >= MAX_POOLS)
        return NULL;
    struct profile_pool *added = profile_add_pool(profile, 0);
    if (!added)
        return NULL;

    added->device = device;
    added->is_allocator = is_allocator;
    return added;
}

static void apply_change(struct profile_pool *pool, const struct change *change) {
    if (change->is_release)
        pool->net_bytes -= change->bytes;
    else
        pool->net_bytes += change->bytes;
}

/* More can be freed than was seen to be allocated, but a level is never negative. */
static uint64_t level_of(const struct profile_pool *pool) {
    return pool && pool->net_bytes <= INT64_MAX ? pool->net_bytes : 0;
}

/* Counts a change that the pool's level already includes. `pool` may be NULL. */
static void count_change(struct aggregator *aggregator, struct profile_pool *pool,
                         const struct change *change) {
    uint64_t level_bytes = level_of(pool);
    enum stats_kind kind = change->is_release ? STATS_RELEASE : STATS_ALLOCATION;
    struct event_stats *stats = NULL;
    if (!change->is_inherited)
        stats = instances_event_stats(aggregator, change->scope, kind, change->kind);
    if (stats) {
        stats->count++;
        stats->bytes += change->bytes;
        stats->peak_bytes = MAX(stats->peak_bytes, level_bytes);
    }
    if (!pool)
        return;

    levels_add(&pool->levels, change->time_ns, level_bytes);
    if (level_bytes > pool->peak_bytes) {
        pool->peak_bytes = level_bytes;
        pool->peak_ns = change->time_ns;
        pool->peak_group = stats ? stats->group : 0;
    }
}

void allocations_accept_driver(struct aggregator *aggregator, const struct event *event) {
    const struct event_memory *memory = &event->memory;
    struct change change = {
        .scope = resolver_launch(&aggregator->resolver, memory->launch)->origin.scope,
        .time_ns = event->time_ns,
        .kind = memory->kind < MEMORY_KIND_COUNT ? memory->kind : MEMORY_UNKNOWN,
        .is_release = memory->is_release,
        .is_inherited = memory->is_inherited,
        .bytes = memory->bytes,
    };

    const uint32_t pool_devices[PLACE_COUNT] = {
        [PLACE_DEVICE] = memory->device,
        [PLACE_HOST] = ALLOCATOR_HOST,
        [PLACE_MANAGED] = POOL_MANAGED,
    };
    enum memory_place place = memory_place_of(change.kind);
    struct profile_pool *pool = pool_for(&aggregator->profile, pool_devices[place], false);
    if (pool) {
        /* What was allocated outside the window does not make later allocations smaller. */
        apply_change(pool, &change);
        pool->net_bytes = level_of(pool);
    }
    count_change(aggregator, pool, &change);

    if (!pool || place != PLACE_DEVICE)
        return;
    struct timeline_device *device = timeline_device(&aggregator->timeline, memory->device);
    if (device)
        device->totals->peak_allocated_bytes = pool->peak_bytes;
}

void allocations_accept_allocator(struct aggregator *aggregator, const struct event *event) {
    const struct event_allocator *block = &event->allocator;
    struct change change = {
        .scope = resolver_scope(&aggregator->resolver, event->thread),
        .time_ns = event->time_ns,
        .kind = block->device == ALLOCATOR_HOST ? MEMORY_PAGEABLE : MEMORY_DEVICE,
        .is_release = block->flags & ALLOCATOR_RELEASE,
        .bytes = block->bytes,
    };
    if (!change.scope)
        return;

    struct profile_pool *pool = pool_for(&aggregator->profile, block->device, true);
    if (pool && block->flags & ALLOCATOR_HAS_TOTALS) {
        pool->net_bytes = block->total_allocated_bytes;
        pool->peak_reserved_bytes = MAX(pool->peak_reserved_bytes, block->total_reserved_bytes);
    } else if (pool) {
        apply_change(pool, &change);
    }
    count_change(aggregator, pool, &change);
}
