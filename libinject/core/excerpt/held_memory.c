#include "core/excerpt/held_memory.h"

struct held_level {
    uint32_t device;
    uint32_t kind; /* any that belongs to the place */
    uint64_t bytes;
    uint64_t passed_bytes; /* what the sink takes the level to be */
};

void held_memory_init(struct held_memory *held) {
    held->levels = MAP_OF(struct held_level);
}

void held_memory_free(struct held_memory *held) {
    map_free(&held->levels);
}

static uint64_t level_after(uint64_t bytes, const struct event_memory *change) {
    if (change->is_release)
        return subtract_or_zero(bytes, change->bytes);
    return bytes + change->bytes;
}

bool held_memory_add(struct held_memory *held, const struct event_memory *change, bool is_passed) {
    enum memory_place place = memory_place_of(change->kind);
    uint64_t device = place == PLACE_DEVICE ? change->device : 0;
    struct held_level *level = map_insert(&held->levels, device * PLACE_COUNT + place);
    if (!level)
        return false;

    level->device = change->device;
    level->kind = change->kind;
    level->bytes = level_after(level->bytes, change);
    if (is_passed)
        level->passed_bytes = level_after(level->passed_bytes, change);
    return true;
}

int held_memory_send(struct held_memory *held, uint64_t time_ns, struct event_sink sink) {
    MAP_FOR_EACH (struct held_level, level, &held->levels) {
        if (level->bytes == level->passed_bytes)
            continue;

        struct event_memory change = {
            .bytes =
                MAX(level->bytes, level->passed_bytes) - MIN(level->bytes, level->passed_bytes),
            .device = level->device,
            .kind = level->kind,
            .is_release = level->bytes < level->passed_bytes,
            .is_inherited = true,
        };
        level->passed_bytes = level->bytes;

        int code =
            sink.accept(sink.context, &(struct event){EVENT_MEMORY, 0, time_ns, .memory = change});
        if (code)
            return code;
    }
    return 0;
}
