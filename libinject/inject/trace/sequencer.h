/* Turns the journals' entries into events, and passes launches on to the join. Neither of the two
 * reads a clock: intake.c feeds them and tells them the time. Worker only. */
#pragma once

#include "core/excerpt/open_ranges.h"
#include "inject/trace/join.h"
#include "inject/trace/lineage.h"

struct sequencer {
    struct tracer *tracer;
    struct emitter emitter;
    struct join join;
    struct lineage lineage;
    struct nccl_calls nccl;

    bool window_open;   /* as of the last entry */
    uint64_t closed_ns; /* later ranges are dropped; UINT64_MAX until exit */

    /* The ranges that have opened while the window is closed. Those that are still open when it
     * opens are sent then, with their true start. Only they get ids for their names. */
    struct open_ranges held;

    /* Each thread's EVENT_THREAD, until the thread does something that is recorded. */
    struct map unannounced;

    uint32_t context_count; /* that the program has made */
    bool reported_fault;
    uint64_t reported_losses[LOSS_KIND_COUNT];
};

/* `clock_offset_ns` is as in join_check_clock. */
void sequencer_init(struct sequencer *sequencer, struct tracer *tracer, bool window_open,
                    uint64_t clock_offset_ns, struct event_sink sink);

/* An entry_receiver for a struct sequencer. Entries come in time order. */
void sequencer_take_entry(void *context, uint32_t thread, const struct entry *entry,
                          uint64_t time_ns);

/* Sends what a running count of losses has grown by. */
void sequencer_take_loss_total(struct sequencer *sequencer, enum loss_kind kind, uint64_t total);

/* Sends a watermark if there is news. The times are as in join_move_watermark. */
void sequencer_end_round(struct sequencer *sequencer, uint64_t settled_ns, uint64_t known_ns,
                         uint64_t now_ns);

/* At exit: the launches and ranges that other threads go on making are not recorded. */
void sequencer_close(struct sequencer *sequencer, uint64_t now_ns);
