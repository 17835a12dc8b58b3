#include "core/summary/explanation.h"

#include <string.h>

#include "base/text.h"
#include "core/profile/measurement.h"

/* With fewer PC samples, a share is uncertain by over five points. */
#define LEAST_SAMPLES 100

/* A line is blamed beside the first if it has this share of the first one's samples. */
#define LEAST_SHARE_OF_FIRST 0.15

void kernel_facts_add_stalls(struct kernel_facts *facts, const struct profile *profile,
                             const struct kernel_stalls *stalls) {
    if (stalls->sample_count < LEAST_SAMPLES)
        return;

    double all = (double)stalls->sample_count;
    struct sampled_facts sampled = {0};
    for (int reason = 0; reason < STALL_REASON_COUNT; reason++)
        sampled.by_reason[reason] = (double)stalls->counts.sampled[reason] / all;

    /* A warp is selected once for each instruction that it issues. */
    double all_issued = (double)stalls->counts.sampled[STALL_SELECTED];
    VECTOR_FOR_EACH (item, &stalls->instructions) {
        const struct instruction *instruction = &(*item)->instruction;
        const struct stall_counts *counts = &(*item)->counts;
        if (instruction->kind >= INSTRUCTION_KIND_COUNT)
            continue;

        double issued = ratio_or_zero((double)counts->sampled[STALL_SELECTED], all_issued);
        sampled.by_kind[instruction->kind] += (double)stall_sum(counts->charged) / all;
        sampled.issued[instruction->kind] += issued;

        const char *mnemonic = profile_text(profile, instruction->mnemonic);
        if (text_starts_with(mnemonic, "FFMA") || text_starts_with(mnemonic, "HFMA2"))
            sampled.issued_fmas += issued;
        if (instruction->kind == INSTRUCTION_FP64 && text_starts_with(mnemonic, "F2F"))
            sampled.converts_floats = true;
    }
    facts->sampled = sampled;
}

static uint64_t blamed_samples(const struct instruction_stalls *item, struct blame blame) {
    uint32_t kind = item->instruction.kind;
    if (blame.kinds && (kind >= INSTRUCTION_KIND_COUNT || !(blame.kinds >> kind & 1)))
        return 0;

    const uint64_t *counts = blame.is_as_sampled ? item->counts.sampled : item->counts.charged;
    uint64_t count = 0;
    for (int reason = 0; reason < STALL_REASON_COUNT; reason++)
        if (!blame.reasons || blame.reasons >> reason & 1)
            count += counts[reason];
    return count;
}

static bool ranks_before(const struct blamed_line *a, const struct blamed_line *b) {
    if (a->share != b->share)
        return a->share > b->share;
    if (a->line != b->line)
        return a->line < b->line;
    return strcmp(a->file, b->file) < 0;
}

static void offer_line(struct blamed_lines *lines, struct blamed_line offered) {
    size_t at = lines->count;
    while (at > 0 && ranks_before(&offered, &lines->items[at - 1]))
        at--;
    if (at == BLAMED_LINES_MAX)
        return;

    lines->count = MIN(lines->count + 1, BLAMED_LINES_MAX);
    memmove(&lines->items[at + 1], &lines->items[at], (lines->count - 1 - at) * sizeof offered);
    lines->items[at] = offered;
}

bool blamed_lines_find(struct blamed_lines *lines, const struct profile *profile,
                       const struct kernel_stalls *stalls, struct blame blame) {
    struct map sums = MAP_OF(struct blamed_line);
    lines->count = 0;

    VECTOR_FOR_EACH (item, &stalls->instructions) {
        struct source_line source = (*item)->instruction.source;
        uint64_t count = blamed_samples(*item, blame);
        if (!source.line || !count)
            continue;

        struct blamed_line *sum = map_insert(&sums, (uint64_t)source.file << 32 | source.line);
        if (!sum) {
            map_free(&sums);
            return false;
        }
        sum->file = profile_text(profile, source.file);
        sum->line = source.line;
        sum->share += ratio_or_zero((double)count, (double)stalls->sample_count);
    }

    MAP_FOR_EACH (struct blamed_line, sum, &sums)
        offer_line(lines, *sum);
    map_free(&sums);

    while (lines->count > 1 &&
           lines->items[lines->count - 1].share < LEAST_SHARE_OF_FIRST * lines->items[0].share)
        lines->count--;
    return true;
}

static void add_counters(struct kernel_facts *facts, const struct throughput *throughput) {
    VECTOR_FOR_EACH (metric, &throughput->metrics)
        kernel_facts_add_metric(facts, metric->name, metric->value);
    if (throughput->is_rough && !kernel_facts_are_counted(facts))
        return;

    memcpy(facts->roles, throughput->roles, sizeof facts->roles);
    facts->has_loose_bounds = throughput->lower_bounds & BOUND_IS_LOOSE;
}

/* A fault's own instructions come first, even if all their samples are charged to others: atomics
 * hold up other warps, and hardly their own. Only if none of them was sampled, as when the
 * instructions could not be decoded, are the hottest lines the best guess. */
static bool add_lines_of_fault(struct blamed_lines *lines, const struct profile *profile,
                               const struct kernel_stalls *stalls, struct blame blame) {
    struct blame as_sampled = blame;
    as_sampled.is_as_sampled = true;
    const struct blame choices[] = {blame, as_sampled, {0}};

    for (size_t i = 0; i < ARRAY_SIZE(choices) && !lines->count; i++)
        if (!blamed_lines_find(lines, profile, stalls, choices[i]))
            return false;
    return true;
}

static bool add_lines(struct explanation *explanation, const struct profile *profile) {
    for (size_t i = 0; i < explanation->verdict.count; i++)
        if (!add_lines_of_fault(&explanation->lines[i], profile, &explanation->stalls,
                                explanation->verdict.diagnoses[i].blame))
            return false;
    return true;
}

bool explanation_build(struct explanation *explanation, const struct profile *profile,
                       const struct kernel_row *row) {
    *explanation = (struct explanation){0};
    if (kernel_stalls_build(&explanation->stalls, profile, row->config))
        return false;

    const struct throughput *throughput = row->totals.throughput;
    struct kernel_facts facts;
    kernel_facts_init(&facts, row->symbol, &row->config->config, row->device);
    facts.duration_ns = row->duration.mean_ns;
    add_counters(&facts, throughput);
    kernel_facts_add_stalls(&facts, profile, &explanation->stalls);
    explanation->is_counted = kernel_facts_are_counted(&facts);

    /* One that communicates waits by design. One that shares the GPU is not meant to fill it. */
    bool shares_gpu = throughput->flags & 1U << FLAG_OVERLAPPED && !explanation->is_counted;
    if (row->config->is_communication || shares_gpu)
        return true;

    diagnose(&facts, &explanation->verdict);
    return add_lines(explanation, profile);
}

void explanation_free(struct explanation *explanation) {
    kernel_stalls_free(&explanation->stalls);
}
