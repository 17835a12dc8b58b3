/* Works out which launches may be a process's oldest unfinished one. Worker only.
 *
 * That a launch is not known to have finished proves nothing: the program may be idle. Two things
 * prove that some work is unfinished:
 * - CUPTI withholds a buffer from a flush. Then one of its *holders* is unfinished: the traced
 *   launches that may have a record without an end in it.
 * - A call that waits for the GPU does not return. Then a launch before it may be the cause. A
 *   launch that may be loading its code counts only after LONGEST_USUAL_LOAD_NS.
 *
 * One launch is known to be unfinished if it is a buffer's only holder, or if its record has no
 * times though CUPTI shows those of finished work. The suspects are the ledger's launches up to the
 * first such launch, or else up to the last that the evidence could be about. */
#pragma once

#include "inject/hangs/withheld.h"

/* Evidence counts once it is this old. */
#define EVIDENCE_AGE_NS SECOND_NS

/* Compiling a kernel takes seconds with the GPU idle, but seldom longer than this. */
#define LONGEST_USUAL_LOAD_NS (10 * SECOND_NS)

struct evidence_of_work {
    uint64_t flushed_ns; /* when a flush began that left an old buffer behind, or 0 */
    const struct withheld *withheld;
    struct call_in_progress blocked; /* its start is 0 if there is none */
    bool is_usual_load;              /* it may load code, and is within LONGEST_USUAL_LOAD_NS */
    bool is_recording;               /* so that every launch is on record */
};

struct suspects {
    size_t count;        /* they are the first so many of the ledger's launches */
    bool is_proven;      /* the last of them is known to be unfinished */
    bool has_unseen;     /* as in event_hang */
    bool has_blocked;    /* the blocked call is evidence */
    bool may_be_loading; /* it is the only evidence, and may just be loading code */
    uint64_t begun_ns;   /* since when work has been unfinished; 0 if nothing shows that any is */
    uint64_t usual_ns;   /* how long their like have taken */
    uint64_t situation;  /* a hash that changes with any progress */
};

/* The ledger must have been swept. */
struct suspects suspects_find(const struct ledger *ledger, const struct evidence_of_work *evidence);
