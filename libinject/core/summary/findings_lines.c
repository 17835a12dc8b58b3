/* The findings that name a line of the program, and say what it costs a step. */
#include <math.h>

#include "core/summary/finding_rules.h"

#define LEAST_SHARE 0.02
/* Without steps, a shorter time is the loading of a few modules. */
#define LEAST_WHOLE_RUN_NS (10 * MILLISECOND_NS)
#define MOST_FINDINGS 8

/* A line is bound by its launches if it has so many a step, and the GPU idles so briefly for each.
 */
#define LEAST_LAUNCHES 10
#define LONGEST_LAUNCH_GAP_NS (200 * MICROSECOND_NS)
/* Likewise for its waits. */
#define LONGEST_WAIT_GAP_NS SHORT_GAP_NS
/* A shorter copy costs its latency, whatever the memory. */
#define LEAST_COPY_NS (20 * MICROSECOND_NS)
/* A part of a line's cost is named if it is this share of it. */
#define NAMED_SHARE 0.25

/* The stack, of those offered, whose place costs most. */
struct leader {
    uint32_t stack;
    uint64_t time_ns;
};

/* The idle time of one row of code, in all steps. */
struct line_idle {
    uint64_t loading_ns; /* in the DataLoaders that it asked for batches */
    uint64_t other_ns;   /* outside DataLoaders */
    struct leader loading_line;
    struct leader module;
};

struct line_finder {
    struct summary *summary;
    const struct code_summary *code;
    struct line_idle *lines; /* for each row of code */
    struct map parts;        /* uint64_t: the idle time of a line's part, by a hash of both */
    double step_ns;
};

static bool offer_part(struct line_finder *finder, struct leader *leader, uint64_t part,
                       uint32_t stack, uint64_t time_ns) {
    uint64_t *sum_ns = map_insert(&finder->parts, hash_combine((uintptr_t)leader, part));
    if (!sum_ns)
        return false;

    *sum_ns += time_ns;
    if (*sum_ns > leader->time_ns)
        *leader = (struct leader){stack, *sum_ns};
    return true;
}

static bool add_idle_time(struct line_finder *finder, const struct stack_cost *cost) {
    const struct code_summary *code = finder->code;
    const struct stack_place *place = &code->places.items[cost->stack];
    uint32_t row = code->line_rows[cost->stack];
    uint64_t time_ns = cost->in_steps.time_ns;

    if (place->is_loading) {
        uint32_t asking = place->loader_line ? code->line_rows[place->loader_line] : row;
        struct line_idle *line = &finder->lines[asking];
        line->loading_ns += time_ns;
        return offer_part(finder, &line->loading_line, row, cost->stack, time_ns);
    }

    struct line_idle *line = &finder->lines[row];
    line->other_ns += time_ns;
    if (!place->module)
        return true;

    const struct frame *module =
        &stack_frame(&finder->summary->profile->stacks, place->module)->frame;
    return offer_part(finder, &line->module, (uint64_t)module->name << 32 | module->class_name,
                      place->module, time_ns);
}

/* Such as "model.py:12 (MLP.forward)". */
static struct shown_name name_line(const struct code_line *line) {
    struct buffer text = {0};
    code_line_append_place(&text, line);
    if (*line->function && !text_equal(line->function, "<module>"))
        buffer_printf(&text, " (%s)", line->function);

    struct shown_name shown = name_within(buffer_text(&text));
    buffer_free(&text);
    return shown;
}

static void state_more(struct finding *finding, const char *format, ...) PRINTF_LIKE(2);

static void state_more(struct finding *finding, const char *format, ...) {
    size_t size = strlen(finding->text);
    va_list arguments;
    va_start(arguments, format);
    text_vformat(finding->text + size, sizeof finding->text - size, format, arguments);
    va_end(arguments);
}

static double per_step(const struct line_finder *finder, uint64_t total) {
    return (double)total / finder->code->step_count;
}

/* Starts a finding whose text says what the line costs. False if that is too little to tell. */
static bool begin_finding(const struct line_finder *finder, const struct code_row *row,
                          uint64_t total_ns, struct finding *finding) {
    const struct summary *summary = finder->summary;
    double cost_ns = per_step(finder, total_ns);
    double share = fmin(cost_ns / finder->step_ns, 1);
    if (!(share >= LEAST_SHARE) || (!summary->overview.step_name && cost_ns < LEAST_WHOLE_RUN_NS))
        return false;

    const struct code_figures *figures = &row->totals.in_steps;
    *finding = (struct finding){.weight = share, .source = &row->source};
    STATE(finding, "%s costs %s %s (%s): ", name_line(&row->source).text,
          phrase_duration(cost_ns).text, summary->overview.step_name ? "a step" : "of the run",
          phrase_share(share).text);
    CITE(finding, {"share", share}, {"cost_ns", round(cost_ns)},
         {"code", (double)(row - finder->code->lines.items)},
         {"kernel_count", per_step(finder, figures->kernel_count)},
         {"wait_count", per_step(finder, figures->synchronization_count)});
    return true;
}

static void state_loading(const struct line_finder *finder, const struct code_row *row,
                          const struct line_idle *idle, struct finding *finding) {
    finding->kind = "loader_line";
    finding->advice = "load in parallel with the GPU: raise the DataLoader's num_workers";
    state_more(finding, "the GPU waits for the DataLoader");

    const struct code_summary *code = finder->code;
    const struct code_row *inner = &code->lines.items[code->line_rows[idle->loading_line.stack]];
    double share = (double)idle->loading_line.time_ns / (double)idle->loading_ns;
    if (inner != row && share >= NAMED_SHARE)
        state_more(finding, ", %s of that in %s", phrase_share(share).text,
                   name_line(&inner->source).text);
}

static void state_module(const struct line_finder *finder, const struct line_idle *idle,
                         struct finding *finding) {
    if (!idle->module.stack || 2 * idle->module.time_ns < idle->other_ns)
        return;

    const struct profile *profile = finder->summary->profile;
    struct buffer label = {0};
    frame_append_label(&label, &profile->strings,
                       stack_frame(&profile->stacks, idle->module.stack));
    state_more(finding, ", in the module %s", name_within(buffer_text(&label)).text);
    buffer_free(&label);
}

/* The copies of `.item()` are pageable too, but it is the waiting that costs. */
static bool is_bound_by_copies(const struct code_figures *figures, const struct line_idle *idle) {
    const struct stack_sums *copies = &figures->pageable_copies;
    return copies->time_ns && (double)copies->time_ns >= NAMED_SHARE * (double)idle->other_ns &&
           copies->time_ns / MAX(copies->count, 1) >= LEAST_COPY_NS;
}

static struct phrase count_per_step(const struct line_finder *finder, uint64_t total) {
    return phrase_count((uint64_t)fmin(fmax(round(per_step(finder, total)), 1), 1e18));
}

static void state_cause(const struct line_finder *finder, const struct code_figures *figures,
                        const struct line_idle *idle, struct finding *finding) {
    uint64_t wait_count =
        MAX(figures->synchronization_count, figures->waits.count - figures->synchronization_count);
    bool has_many_launches = per_step(finder, figures->kernel_count) >= LEAST_LAUNCHES;

    if (is_bound_by_copies(figures, idle)) {
        finding->kind = "copy_line";
        finding->advice = "copy from and to pinned memory (pin_memory), with non_blocking=True";
        state_more(finding, "it waits for a pageable copy of %s",
                   phrase_bytes(per_step(finder, figures->pageable_copies.bytes)).text);
    } else if (idle->other_ns / LONGEST_WAIT_GAP_NS < wait_count &&
               figures->kernel_count / LEAST_LAUNCHES < wait_count) {
        struct phrase count = count_per_step(finder, wait_count);
        finding->kind = "wait_line";
        finding->advice = "keep values on the GPU, and fetch them once or not in every step; "
                          ".item(), .cpu() and printing a tensor all wait";
        if (text_equal(count.text, "1"))
            state_more(finding, "it waits for the GPU, and leaves it idle");
        else
            state_more(finding, "it waits for the GPU %s times, and leaves it idle", count.text);
    } else if (has_many_launches &&
               idle->other_ns / LONGEST_LAUNCH_GAP_NS < figures->kernel_count) {
        finding->kind = "launch_line";
        finding->advice = "launch fewer, larger kernels: vectorise loops, torch.compile or CUDA "
                          "graphs";
        state_more(finding, "the GPU idles between its %s launches",
                   count_per_step(finder, figures->kernel_count).text);
    } else {
        finding->kind = "host_line";
        finding->advice = "shorten that work, or launch before it and synchronise after it, so "
                          "that the two overlap";
        state_more(finding, "it works on the host while the GPU is idle");
    }
    state_module(finder, idle, finding);
}

/* Keeps the costliest. */
static void keep_finding(struct finding *kept, const struct finding *finding) {
    struct finding *lightest = kept;
    for (struct finding *slot = kept; slot < kept + MOST_FINDINGS; slot++)
        if (slot->weight < lightest->weight)
            lightest = slot;
    if (finding->weight > lightest->weight)
        *lightest = *finding;
}

static void judge_line(const struct line_finder *finder, size_t index, struct finding *kept) {
    const struct code_row *row = &finder->code->lines.items[index];
    const struct code_figures *figures = &row->totals.in_steps;
    const struct line_idle *idle = &finder->lines[index];
    struct finding finding;
    if (begin_finding(finder, row, idle->loading_ns, &finding)) {
        state_loading(finder, row, idle, &finding);
        keep_finding(kept, &finding);
    }

    /* A pageable copy keeps the GPU from computing, though it is not idle. */
    uint64_t cost_ns = idle->other_ns;
    if (is_bound_by_copies(figures, idle))
        cost_ns += figures->pageable_copies.time_ns;
    if (begin_finding(finder, row, cost_ns, &finding)) {
        state_cause(finder, figures, idle, &finding);
        keep_finding(kept, &finding);
    }
}

/* A step's time may come from the untraced steps alone, but a line's cost comes from all. If the
 * others were idle for longer, that time is in the costs, and so must be in what they are part of.
 */
static double step_with_all_idle_ns(const struct line_finder *finder) {
    uint64_t idle_ns = 0;
    for (size_t i = 0; i < finder->code->lines.count; i++)
        idle_ns += finder->lines[i].loading_ns + finder->lines[i].other_ns;

    const double *mean_ns = finder->summary->overview.mean_ns;
    double busy_ns = mean_ns[COST_KERNEL] + mean_ns[COST_MEMCPY] + mean_ns[COST_MEMSET];
    return fmax(mean_ns[COST_TOTAL], busy_ns + per_step(finder, idle_ns));
}

static bool find_lines(struct line_finder *finder) {
    const struct code_summary *code = finder->code;
    VECTOR_FOR_EACH (cost, &code->costs)
        if (cost->kind == STACK_IDLE && !add_idle_time(finder, cost))
            return false;
    finder->step_ns = step_with_all_idle_ns(finder);

    struct finding kept[MOST_FINDINGS] = {0};
    for (size_t i = 0; i < code->lines.count; i++)
        if (i != code->line_rows[0])
            judge_line(finder, i, kept);

    for (size_t i = 0; i < MOST_FINDINGS; i++)
        if (kept[i].kind && !vector_push(&finder->summary->findings, kept[i]))
            return false;
    return true;
}

/* A general finding is explained if lines of the kinds that can cause it weigh half as much. */
static void mark_explained(struct summary *summary) {
    static const struct {
        const char *kind;
        const char *causes;
    } generals[] = {
        {"input_bound", "loader_line"},
        {"pageable_copies", "copy_line"},
        {"launch_bound", "launch_line wait_line host_line"},
        {"host_bound", "loader_line copy_line wait_line launch_line host_line"},
    };

    VECTOR_FOR_EACH (finding, &summary->findings) {
        double weight = 0;
        for (size_t i = 0; i < ARRAY_SIZE(generals); i++) {
            if (!text_equal(finding->kind, generals[i].kind))
                continue;
            VECTOR_FOR_EACH (cause, &summary->findings)
                if (cause->source && strstr(generals[i].causes, cause->kind))
                    weight += cause->weight;
        }
        finding->is_explained = weight >= finding->weight / 2;
    }
}

bool find_costly_lines(struct summary *summary) {
    if (!summary->code.lines.count)
        return true;

    struct line_finder finder = {
        .summary = summary,
        .code = &summary->code,
        .lines = calloc(summary->code.lines.count, sizeof *finder.lines),
        .parts = MAP_OF(uint64_t),
    };
    bool fine = finder.lines && find_lines(&finder);
    mark_explained(summary);

    free(finder.lines);
    map_free(&finder.parts);
    return fine;
}
