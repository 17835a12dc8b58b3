/* The memory that a process holds from the driver, for periods that lack the allocations. One
 * thread at a time. */
#pragma once

#include "base/map.h"
#include "core/recording/event.h"

struct held_memory {
    struct map levels; /* struct held_level, by device and place */
};

void held_memory_init(struct held_memory *held);
void held_memory_free(struct held_memory *held);

/* Follows an EVENT_MEMORY, and whether the sink gets it. False when memory ran out. */
bool held_memory_add(struct held_memory *held, const struct event_memory *change, bool is_passed);

/* Sends what the sink has missed, as one inherited change of each level. Returns its result. */
int held_memory_send(struct held_memory *held, uint64_t time_ns, struct event_sink sink);
