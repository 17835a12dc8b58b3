/* The aggregates beside the recording of a running process, and when to take them.
 *
 * `gpuprof top` and `gpuprof serve` get one about once a second, so that they need not read the
 * events. A process that ends within a second writes none for them, and a large profile is taken
 * less often. A snapshot is *urgent* if it has figures that would be lost if the process were
 * killed, and then comes as soon as the worker can afford it. Worker only. */
#pragma once

#include "core/aggregate/aggregator.h"
#include "core/recording/writer.h"

/* Zero-initialised means not begun. */
struct snapshot_pace {
    uint64_t due_ns;
    uint64_t urgent_due_ns;

    /* As the latest snapshot began. */
    uint64_t began_ns;
    uint64_t began_cpu_ns;
};

/* False if none is due. Otherwise take one, and then call the second function. */
bool snapshot_pace_begin(struct snapshot_pace *pace, bool is_urgent);
void snapshot_pace_end(struct snapshot_pace *pace);

/* Replaces the file beside the recording. Without the memory for a snapshot, it does nothing. */
int live_snapshot_write(struct aggregator *aggregator, const struct recording_writer *writer,
                        struct error *error);
