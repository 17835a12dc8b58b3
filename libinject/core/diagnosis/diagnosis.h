/* Why a kernel is slow: what limits it, and its faults, each with the gain that its cure should
 * bring. docs/explain.md states the rules. Any thread. */
#pragma once

#include "core/diagnosis/facts.h"

#define DIAGNOSIS_MAX_EVIDENCE 5
#define DIAGNOSIS_TEXT_BYTES 320
#define FAULT_COUNT 12

/* Which PC samples point to a fault's lines: those that are charged to one of these kinds of
 * instruction, for one of these reasons. Each has a bit for each, and 0 stands for all. */
struct blame {
    uint32_t kinds;
    uint32_t reasons;
    bool is_as_sampled; /* goes by where the warps stood, and not by what they waited for */
};

struct diagnosis {
    const char *kind;
    const char *title;
    char text[DIAGNOSIS_TEXT_BYTES];
    const char *advice;

    double gain;            /* the share of the kernel's time that the cure should save */
    const char *next_limit; /* the unit that caps the gain, or NULL */
    bool is_inferred;       /* from samples, which cannot prove it */

    struct blame blame;
    struct diagnosis_evidence {
        const char *key; /* NULL after the last */
        double value;
    } evidence[DIAGNOSIS_MAX_EVIDENCE + 1];
};

struct verdict {
    char limit[DIAGNOSIS_TEXT_BYTES]; /* a sentence; empty if no counter tells */
    bool is_far_from_limits;

    size_t count;
    struct diagnosis diagnoses[FAULT_COUNT]; /* by gain */
};

void diagnose(const struct kernel_facts *facts, struct verdict *verdict);
