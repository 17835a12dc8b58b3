/* Where a process's events end up: its recording, the live aggregates, and the reports at exit.
 * Nothing is created until there is an event. Worker only, except where noted.
 *
 * The aggregates get every event, whatever happens to the file. The file gets less and less:
 * - every event, while `saves` and `keeps_events`;
 * - the newest events and snapshots of the aggregates, once `is_trimmed`;
 * - only snapshots, under trace=summary or where the events cannot be trimmed;
 * - nothing, without a root or once a write has failed.
 *
 * A `gpuprof run` that prints the table is handed a snapshot at exit, and all along once the file
 * gets nothing. */
#pragma once

#include <stdatomic.h>

#include "core/aggregate/aggregator.h"
#include "core/config/run_identity.h"
#include "core/recording/handover.h"
#include "core/recording/writer.h"
#include "inject/live_snapshot.h"
#include "inject/trimmer.h"

struct output {
    const struct settings *settings;
    const struct run_identity *identity;
    const char *root;         /* the directory that holds runs; NULL if nothing is to be saved */
    char directory[PATH_MAX]; /* of this run */

    struct aggregator aggregator;
    struct recording_writer writer;
    struct trimmer trimmer;
    struct handover handover;
    struct event_sink tap; /* if set, gets every event after the aggregator */

    bool opened; /* the first event has come */
    bool saves;
    bool keeps_events;
    bool is_trimmed; /* older events have given way */

    bool changed; /* since the last urgent snapshot */
    struct snapshot_pace snapshots;

    bool has_rank; /* or cannot get one later */
    uint64_t next_rank_check_ns;

    atomic_int exit_status; /* set by the thread that calls exit; -1 until then */
};

void output_init(struct output *output, const struct settings *settings,
                 const struct selection *selection, const struct run_identity *identity,
                 const char *root);

/* An event_sink's function. */
int output_accept(void *output, const struct event *event);

/* Gets the events so far onto the disk. A snapshot in their place is written only if one is due. */
void output_flush(struct output *output);

/* The same, but a snapshot is due now. */
void output_flush_with_snapshot(struct output *output);

/* Whether this is the process that prints the table at exit. Any thread. */
bool output_prints_table(const struct output *output);

/* Ends the recording, writes the JSON and CSV beside it, and prints the table if it should. */
void output_finish(struct output *output);
