/* The events that say what a process may be hanging on. Part of event.h.
 *
 * A *suspect* is a launch that may be the process's oldest unfinished one. While no progress is
 * seen, the library sends its suspects again and again, and behind them an EVENT_HANG. Each such
 * series replaces the one before, and needs no earlier event but definitions. */
#pragma once

#include "base/util.h"

#define HANG_MAX_ROWS 256

enum {
    SUSPECT_UNFINISHED = 1,    /* one of its launches is known not to have finished */
    SUSPECT_UNTRACED = 2,      /* one of its launches is not traced */
    SUSPECT_GUESSED_STACK = 4, /* none of its launches came with a stack of its own */
};

/* EVENT_SUSPECT: the suspects that agree in all but their age, count and flags. */
struct event_suspect {
    uint32_t kind;  /* enum call_kind */
    uint32_t name;  /* a kernel's symbol, also where a graph's is known; else the call's function */
    uint32_t range; /* a string, the path of the range that was open */
    uint32_t stack;
    uint32_t device;
    uint32_t stream; /* CUPTI's number for it; 0 if it and the device are not known */
    uint32_t flags;
    uint64_t count;
    uint64_t age_ns; /* of the oldest */
};

/* A CUDA call that has not returned. */
struct blocked_call {
    uint64_t age_ns; /* 0 if there is no such call */
    uint32_t name;   /* 0 for a launch of a kernel or a graph */
    uint32_t range;
    uint32_t stack;
    uint32_t may_be_loading; /* it is a first launch, and nothing else shows unfinished work */
};

struct event_hang {
    uint64_t age_ns;        /* for how long work has been unfinished; 0 ends the hang */
    uint64_t suspect_count; /* with those for which there was no row */
    uint64_t later_count;   /* of the launches after the suspects that were not seen to finish */
    uint32_t has_unseen;    /* a launch that was not recorded, or is forgotten, is a suspect too */
    struct blocked_call blocked;
};
