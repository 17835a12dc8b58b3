/* The launches of work that are not known to have finished, traced or not. The ledger follows the
 * events behind the aggregator, which tells it each launch's range and stack. Worker only.
 *
 * A launch is known to have finished only by one of these:
 * - its record has come;
 * - a wait for its stream or its context began after it, and has returned;
 * - work that was launched after it on its stream has finished.
 *
 * An untraced launch has the stream of its model. One whose stream is not known yet is covered only
 * by a wait for the whole context, and only in a process that has no other context. */
#pragma once

#include "core/aggregate/aggregator.h"

/* Past so many, launches are forgotten down to half. The very oldest stay, since one of those may
 * hang while other streams go on. So do the latest, since a stream's queue holds about a thousand.
 */
#define LEDGER_MAX_LAUNCHES 32768
#define LEDGER_OLDEST_KEPT 1024

/* A stream, by CUPTI's ids. Stream 0 stands for a whole context. */
struct stream_progress {
    uint32_t device;
    uint32_t context;
    uint32_t cuda_id;
    uint64_t finished_before_ns; /* all work whose call had returned by then has finished */
    const struct stream_progress *whole_context;
    bool is_in_use; /* only while idle streams are being dropped */
};

/* What launches have in common: those of one model, or without one, those of one name. */
struct likeness {
    uint64_t defining_launch;       /* the first; earlier ones with the id had another model */
    struct stream_progress *stream; /* NULL without a model, and until a record has told */
    bool is_synchronous;            /* its call returns only once its work has finished */

    /* The latest launch that has had a record, and the time of its work. */
    uint64_t timed_launch;
    uint64_t time_ns;
};

struct open_launch {
    uint64_t id;
    struct interval call;
    struct likeness *likeness;
    struct stream_progress *stream; /* NULL if it is not known */

    uint32_t name;  /* a string of the events: its kernel's symbol, or else its function */
    uint32_t range; /* in the ledger's `paths` */
    uint32_t stack;

    uint8_t kind; /* enum call_kind */
    bool is_traced : 1;
    bool has_model : 1;
    bool has_guessed_stack : 1;
    bool has_record : 1;
    bool has_finished : 1;
    bool was_voided : 1; /* the forced flush at exit found it unfinished */
};

struct ledger {
    struct aggregator *aggregator;
    VECTOR(struct open_launch) launches; /* by id; after a sweep, none has finished */
    size_t sweep_at;                     /* the count at which the next sweep is due */
    size_t last_place;                   /* at which ledger_find last ended */
    struct map likenesses;
    struct map streams;     /* struct stream_progress */
    size_t drop_streams_at; /* the count at which idle ones are next dropped */

    /* The paths of ranges, and their ids by an instance's path_hash. */
    struct string_table paths;
    struct map path_ids;

    uint32_t context_count;        /* that streams and waits have named */
    uint64_t any_context_until_ns; /* the start of the latest finished wait for a context */
    struct interval unseen;        /* launches of this time may be missing from the ledger */
    bool failed;                   /* memory ran out, so the ledger says nothing more */

    /* For the owner to keep up. */
    uint64_t settled_ns; /* as in activity_collect */
    uint32_t made_context_count;
    bool is_forced; /* records come from a forced flush */
};

void ledger_init(struct ledger *ledger, struct aggregator *aggregator);

/* Takes each event, just after the aggregator has. */
void ledger_follow(struct ledger *ledger, const struct event *event);

/* Leaves only the launches that are not known to have finished. */
void ledger_sweep(struct ledger *ledger);

/* NULL if the launch is not in the ledger. */
struct open_launch *ledger_find(struct ledger *ledger, uint64_t id);

/* NULL when memory ran out. */
struct stream_progress *ledger_stream(struct ledger *ledger, uint32_t device, uint32_t context,
                                      uint32_t cuda_id);

/* The launch's work has begun, so all before it on its stream has finished. */
void ledger_note_begun(const struct open_launch *launch);

/* Takes the time of one of the launch's records. */
void ledger_note_time(const struct open_launch *launch, uint64_t duration_ns);

/* Whether a launch that the ledger lacks, from before this time, may be unfinished on the stream.
 * `stream` may be NULL. */
bool ledger_may_lack(const struct ledger *ledger, const struct stream_progress *stream,
                     uint64_t before_ns);

/* The id in `paths` of the scope's innermost range, or 0. */
uint32_t ledger_range_of(struct ledger *ledger, const struct scope *scope);
