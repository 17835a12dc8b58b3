/* What a profile keeps of its steps, and of each GPU's use during them: bounded and mergeable.
 * Zero-initialised means empty. One thread at a time. */
#pragma once

#include "base/vector.h"

#define STEP_TABLE_ROWS 1024
#define IDLE_GAPS_KEPT 5
/* A host that needs less than this to issue the next work was busy launching, not waiting. */
#define SHORT_GAP_NS (500 * MICROSECOND_NS)

/* Numbers in these enums are stored in snapshots: append, never renumber. */

/* Each instant of a step goes to the first of these, up to COST_OTHER, that is active then. */
enum cost {
    COST_KERNEL,
    COST_MEMCPY,
    COST_MEMSET,
    COST_COMMUNICATION,
    COST_RUNTIME,
    COST_DATALOADER,
    COST_CPU,
    COST_OTHER,
    COST_TOTAL,

    /* An instant counts for each of these three that is active then. */
    COST_COMPUTING,
    COST_COMMUNICATING,
    COST_OVERLAP,
    COST_COUNT
};

enum step_fate { STEP_KEPT, STEP_WARMUP, STEP_DISTURBED, STEP_TRAILING, STEP_FATE_COUNT };

enum step_source {
    STEPS_FROM_RANGE,
    STEPS_FROM_OPTIMIZER,
    STEPS_FROM_REPETITION,
    STEP_SOURCE_COUNT
};

/* Sums over time, in nanoseconds. */
enum use {
    USE_RUNNING,         /* while any kernel ran */
    USE_FILLED,          /* the running time, times the share of the SMs that had a block */
    USE_SIZED,           /* kernel time whose blocks per SM are known */
    USE_BLOCKS,          /* the sized time, times its blocks per SM */
    USE_RATED,           /* kernel time whose occupancy is known */
    USE_OCCUPANCY,       /* the rated time, times its occupancy in percent */
    USE_SHORT_IDLE,      /* in gaps that are too short for anything but launching to explain */
    USE_SHORT_GAP_COUNT, /* the number of short gaps */
    USE_GRAPH_IDLE,      /* the part of the short gaps that came before a graph's work */
    USE_UNSIZED, /* while a kernel ran whose blocks per SM are not known, and SMs seemed empty */
    USE_TRACED_WORK,    /* the time of the work that was traced */
    USE_ESTIMATED_WORK, /* the time of the rest */
    USE_ESTIMATED_IDLE, /* the part of the short gaps that came before work that was not traced */
    USE_COUNT
};

/* The first so many sums grow at steady rates while the same kernels run. */
#define USE_RATE_COUNT 6
_Static_assert(USE_OCCUPANCY == USE_RATE_COUNT - 1, "the sums with a rate come first");

/* The sum of one or more steps. */
struct step_row {
    uint64_t number; /* the lowest among the steps */
    uint64_t count;
    uint64_t start_ns; /* of the step with that number, since its process began */
    uint64_t longest_ns;
    uint32_t longest_process;
    uint64_t costs_ns[COST_COUNT];
};

/* Steps whose numbers differ only in their lowest `shift` bits share a row. */
struct step_table {
    VECTOR(struct step_row) rows; /* by number */
    uint32_t shift;
};

/* False when memory ran out. */
bool step_table_add(struct step_table *table, const struct step_row *row);
void step_table_widen(struct step_table *table, uint32_t shift);

/* One process's steps. If it has none, its whole run is the only one. */
struct step_totals {
    uint32_t name;   /* 0 for the whole run */
    uint32_t source; /* enum step_source */
    uint32_t traits; /* enum program_trait */
    uint64_t counts[STEP_FATE_COUNT];
    uint64_t start_ns;    /* since the process began */
    uint64_t window_ns;   /* the kept steps, and the time between them */
    uint64_t overhead_ns; /* gpuprof's own overhead, which is in no step */
    uint64_t costs_ns[COST_COUNT];

    /* Of those of the kept steps that ran between two windows of tracing. */
    uint64_t unslowed_count;
    uint64_t unslowed_costs_ns[COST_COUNT];
};

/* These set the time of computing to 0, and so that of its overlap with communication. */
void costs_forget_computing(uint64_t *costs_ns);
void step_totals_forget_computing(struct step_totals *totals, struct step_table *table);

struct idle_gap {
    uint64_t start_ns; /* on the process's clock */
    uint64_t duration_ns;

    /* The names of what the host did meanwhile; 0 for none. */
    uint32_t range;
    uint32_t call;
};

struct device_use {
    double sums[USE_COUNT];
    struct idle_gap gaps[IDLE_GAPS_KEPT]; /* longest first; unused ones are zero */
};

/* A gap must be longer than this to be kept. */
static inline uint64_t device_use_least_gap_ns(const struct device_use *use) {
    return use->gaps[IDLE_GAPS_KEPT - 1].duration_ns;
}

void device_use_add_gap(struct device_use *use, const struct idle_gap *gap);
void device_use_add(struct device_use *use, const struct device_use *other);

static inline void costs_add(uint64_t *costs_ns, const uint64_t *added_ns) {
    for (int cost = 0; cost < COST_COUNT; cost++)
        costs_ns[cost] += added_ns[cost];
}
