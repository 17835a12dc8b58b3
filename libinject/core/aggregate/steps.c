#include "core/aggregate/steps.h"

#include <string.h>

#include "core/aggregate/steps_inline.h"

#define MAX_PENDING_STEPS 500000
#define MAX_HELD_STEPS 1024
#define MOST_LEFT_AHEAD 4096
/* A last step with less than this share of the previous one's GPU work was cut short. */
#define WHOLE_STEP_SHARE 0.8

void steps_init(struct steps *steps, struct profile *profile, const struct attribution *attribution,
                struct stack_counter *stacks) {
    *steps = (struct steps){
        .breakdown = {.profile = profile, .attribution = attribution},
        .stacks = stacks,
        .finder.least_warmup = attribution->selection->warmup,
        .warmup = attribution->selection->warmup,
        .front_id = 1,
    };
}

static struct profile *profile_of(const struct steps *steps) {
    return steps->breakdown.profile;
}

static struct step_totals *totals_of(const struct steps *steps) {
    return &profile_of(steps)->processes.items->steps;
}

static uint64_t since_process_began(const struct steps *steps, uint64_t time_ns) {
    return subtract_or_zero(time_ns, profile_of(steps)->processes.items->observed.first_ns);
}

/* False when memory ran out. */
static bool open_step(struct steps *steps, uint64_t number, uint64_t start_ns) {
    struct pending_step step = {
        .number = number,
        .start_ns = start_ns,
        .end_ns = start_ns,
        .first_work_ns = UINT64_MAX,
    };
    return profile_check(profile_of(steps), vector_push(&steps->pending, step));
}

/* Moves the period into the profile. */
static void keep_period(struct steps *steps, struct period *period) {
    totals_of(steps)->window_ns += period->length_ns;
    period->length_ns = 0;

    for (size_t i = 0; i < steps->breakdown.device_count; i++) {
        device_use_add(&profile_of(steps)->devices.items[i]->use, &period->devices[i]);
        period->devices[i] = (struct device_use){0};
    }
}

static void keep_row(struct steps *steps, const struct held_step *step) {
    const struct step_row *row = &step->row;
    struct step_totals *totals = totals_of(steps);
    if (!totals->counts[STEP_KEPT])
        totals->start_ns = row->start_ns;
    totals->counts[STEP_KEPT]++;
    costs_add(totals->costs_ns, row->costs_ns);

    struct profile *profile = profile_of(steps);
    profile_check(profile, step_table_add(&profile->steps, row));
    if (!step->is_unslowed) {
        profile_check(profile, sketch_add(&profile->step_times, row->longest_ns));
        return;
    }

    totals->unslowed_count++;
    costs_add(totals->unslowed_costs_ns, row->costs_ns);
    profile_check(profile, sketch_add(&profile->unslowed_step_times, row->longest_ns));
}

/* Keeps none of the held steps, the first, or all. The others count as trailing. */
static void keep_held(struct steps *steps, size_t count) {
    struct held_steps *held = &steps->held;
    for (size_t i = 0; i < count; i++)
        keep_row(steps, &held->rows.items[i]);
    if (count)
        keep_period(steps, &held->first);
    if (count > 1)
        keep_period(steps, &held->rest);

    totals_of(steps)->counts[STEP_TRAILING] += held->rows.count - count;
    held->rows.count = 0;
}

static void hold_step(struct steps *steps, const struct held_step *step, uint64_t work_count) {
    /* More GPU work shows that the steps before it were no tail. */
    struct held_steps *held = &steps->held;
    if (work_count) {
        keep_held(steps, held->rows.count);
        held->looks_cut =
            (double)work_count < WHOLE_STEP_SHARE * (double)steps->previous_work_count;
    }
    steps->previous_work_count = work_count;

    breakdown_take_period(&steps->breakdown, held->rows.count ? &held->rest : &held->first);
    profile_check(profile_of(steps), vector_push(&held->rows, *step));

    bool follows_no_work = !work_count && held->rows.count == 1;
    if (follows_no_work || held->rows.count > MAX_HELD_STEPS)
        keep_held(steps, held->rows.count);
}

/* Until the first kernel, the process seemed to be one that computes on the host. */
static void forget_host_computing(struct steps *steps) {
    step_totals_forget_computing(totals_of(steps), &profile_of(steps)->steps);
    step_totals_forget_computing(&steps->found.totals, &steps->found.table);
    costs_forget_computing(steps->found.row.costs_ns);
    VECTOR_FOR_EACH (held, &steps->held.rows)
        costs_forget_computing(held->row.costs_ns);
}

/* As breakdown_take_costs. */
static uint64_t take_costs(struct steps *steps, uint64_t *costs_ns) {
    if (steps->breakdown.has_kernels && !steps->had_kernels)
        forget_host_computing(steps);
    steps->had_kernels = steps->breakdown.has_kernels;
    return breakdown_take_costs(&steps->breakdown, costs_ns);
}

static void end_step(struct steps *steps, const struct pending_step *step) {
    struct step_row row = {
        .number = step->number,
        .count = 1,
        .start_ns = since_process_began(steps, steps->front_start_ns),
    };
    uint64_t overhead_ns = take_costs(steps, row.costs_ns);
    row.longest_ns = row.costs_ns[COST_TOTAL];
    steps->has_ended_one = true;

    if (step->disturbed) {
        totals_of(steps)->counts[STEP_DISTURBED]++;
        breakdown_drop_period(&steps->breakdown);
        return;
    }

    totals_of(steps)->overhead_ns += overhead_ns;
    hold_step(steps, &(struct held_step){row, step->is_unslowed}, step->work_count);
}

/* The whole run has no end that is known ahead, so it is summed up whenever activity pauses. */
static void extend_whole_run(struct steps *steps, const struct pending_step *window) {
    steps->accounted_ns = window->end_ns;
    if (steps->whole_run_is_void)
        return;

    struct step_totals *totals = totals_of(steps);
    if (!totals->counts[STEP_KEPT])
        totals->start_ns = since_process_began(steps, steps->front_start_ns);
    totals->counts[STEP_KEPT] = 1;

    uint64_t costs_ns[COST_COUNT];
    uint64_t overhead_ns = take_costs(steps, costs_ns);
    totals->overhead_ns += overhead_ns;
    costs_add(totals->costs_ns, costs_ns);
    breakdown_take_period(&steps->breakdown, &steps->held.first);
    found_steps_add(&steps->found, costs_ns, overhead_ns, &steps->held.first,
                    steps->breakdown.device_count);
    keep_period(steps, &steps->held.first);
}

static void end_window(struct steps *steps, const struct pending_step *window) {
    uint64_t end_ns = since_process_began(steps, steps->breakdown.now_ns);
    if (window->disturbed || window->cut == CUT_NONE)
        steps->found.is_disturbed = true;

    if (window->cut == CUT_START) {
        found_steps_restart(&steps->found, window->warmup_count, end_ns);
        steps->breakdown.other_uses = steps->found.uses;
    } else if (window->cut == CUT_STEP) {
        found_steps_end_step(&steps->found, profile_of(steps), window->is_unslowed, end_ns);
    }
}

static void forget_whole_run(struct steps *steps) {
    struct step_totals *totals = totals_of(steps);
    *totals = (struct step_totals){.traits = totals->traits};
    VECTOR_FOR_EACH (device, &profile_of(steps)->devices)
        (*device)->use = (struct device_use){0};
}

/* The first step waits for work that was launched before it, as later ones wait for theirs. */
static bool waits_for_earlier_work(const struct steps *steps, const struct pending_step *step) {
    return !steps->has_ended_one && steps->are_named && (step->work_count || !step->closed) &&
           breakdown_next_end_ns(&steps->breakdown) < step->first_work_ns;
}

/* This and the next two sweep on to a step's boundary, unless that is after `until_ns`. They
 * return whether they did. */
static bool cross_start(struct steps *steps, const struct pending_step *step, uint64_t start_ns,
                        uint64_t until_ns) {
    if (start_ns > until_ns)
        return false;

    breakdown_sweep(&steps->breakdown, start_ns);
    steps->front_start_ns = steps->breakdown.now_ns;
    steps->is_inside_front = true;
    if (step->continues)
        return true;

    uint64_t dropped_ns[COST_COUNT];
    take_costs(steps, dropped_ns);
    if (!steps->has_ended_one || step->follows_disturbance)
        breakdown_drop_period(&steps->breakdown);
    return true;
}

static void tell_time_of_step(struct steps *steps, const struct pending_step *step) {
    if (!steps->slow || step->disturbed || (!steps->are_named && step->cut != CUT_STEP))
        return;
    slow_steps_add(steps->slow, 0, (struct interval){step->start_ns, step->end_ns},
                   subtract_or_zero(step->end_ns, steps->front_start_ns));
}

ALWAYS_INLINE bool cross_end(struct steps *steps, const struct pending_step *step,
                             uint64_t until_ns) {
    if (step->end_ns > until_ns)
        return false;
    bool whole_run_has_grown = !steps->are_named && step->end_ns > steps->accounted_ns;
    if (!step->closed && !whole_run_has_grown)
        return false;

    breakdown_sweep(&steps->breakdown, step->end_ns);
    if (steps->are_named)
        end_step(steps, step);
    else if (whole_run_has_grown)
        extend_whole_run(steps, step);

    if (step->closed) {
        tell_time_of_step(steps, step);
        if (!steps->are_named)
            end_window(steps, step);
        steps->front++;
        steps->front_id++;
        steps->is_inside_front = false;
    }
    return true;
}

ALWAYS_INLINE bool cross_boundary(struct steps *steps, uint64_t until_ns) {
    const struct pending_step *step = &steps->pending.items[steps->front];
    if (!steps->is_inside_front)
        return cross_start(steps, step, step->start_ns, until_ns);
    if (waits_for_earlier_work(steps, step))
        return cross_start(steps, step, breakdown_next_end_ns(&steps->breakdown), until_ns);
    return cross_end(steps, step, until_ns);
}

static void cross_boundaries(struct steps *steps, uint64_t until_ns) {
    while (steps_pending_count(steps) && cross_boundary(steps, until_ns))
        continue;
}

void steps_sweep(struct steps *steps, uint64_t until_ns) {
    cross_boundaries(steps, until_ns);
    breakdown_sweep(&steps->breakdown, until_ns);
}

/* That gpuprof held a thread up is known only afterwards, and watermarks do not wait for it. So
 * the sweep stays at the latest work or boundary, unless the host goes on doing much without. */
void steps_advance(struct steps *steps, uint64_t watermark_ns) {
    cross_boundaries(steps, watermark_ns);
    if (breakdown_count_ahead(&steps->breakdown) > MOST_LEFT_AHEAD)
        breakdown_sweep(&steps->breakdown, watermark_ns);
    breakdown_tidy(&steps->breakdown);

    if (steps->front >= steps->pending.count / 2) {
        vector_drop_front(&steps->pending, steps->front);
        steps->front = 0;
    }
}

static void force_advance(struct steps *steps, uint64_t until_ns) {
    steps->forced_ns = until_ns;
    steps_sweep(steps, until_ns);
    steps_advance(steps, until_ns);
}

static void make_room_for_edges(struct steps *steps) {
    if (UNLIKELY(steps->breakdown.edges.count >= BREAKDOWN_MAX_EDGES))
        force_advance(steps, steps->breakdown.edges.items[BREAKDOWN_MAX_EDGES * 3 / 4].time_ns);
}

void steps_open_window(struct steps *steps, uint64_t start_ns, uint64_t end_ns) {
    if (open_step(steps, 0, start_ns))
        vector_last(&steps->pending)->end_ns = MAX(start_ns, end_ns);
}

static void close_current_step(struct steps *steps, uint64_t end_ns, bool is_unfinished) {
    steps->open_range = NULL;
    if (!steps_host_is_in_one(steps))
        return;

    struct pending_step *step = vector_last(&steps->pending);
    step->end_ns = MAX(step->end_ns, end_ns);
    step->closed = true;

    uint64_t disturbances = steps->breakdown.attribution->disturbances;
    if (is_unfinished || steps->disturbances != disturbances)
        step->disturbed = true;
    steps->disturbances = disturbances;
}

static void begin_named_steps(struct steps *steps, uint32_t name) {
    forget_whole_run(steps);
    totals_of(steps)->name = name;
    steps->are_named = true;

    steps->front_id += (uint32_t)steps_pending_count(steps);
    steps->front = steps->pending.count;
    steps->is_inside_front = false;

    steps->breakdown.other_uses = NULL;
    stack_counter_restart(steps->stacks, steps->front_id);
}

static void make_room_for_step(struct steps *steps) {
    if (steps->pending.count >= MAX_PENDING_STEPS)
        force_advance(steps, steps->pending.items[MAX_PENDING_STEPS * 3 / 4].end_ns);
}

void steps_cut(struct steps *steps, enum step_cut cut, uint64_t time_ns, bool is_unslowed) {
    steps_note_activity(steps, time_ns, time_ns);
    if (!steps_host_is_in_one(steps))
        return;

    struct pending_step *window = vector_last(&steps->pending);
    window->cut = (uint8_t)cut;
    window->warmup_count = steps->finder.warmup_count;
    window->is_unslowed = is_unslowed;
    close_current_step(steps, time_ns, false);

    make_room_for_step(steps);
    if (!open_step(steps, 0, time_ns))
        return;
    vector_last(&steps->pending)->continues = true;

    uint32_t id = steps->front_id + (uint32_t)steps_pending_count(steps) - 1;
    if (cut == CUT_START)
        stack_counter_restart(steps->stacks, id);
    stack_counter_hold_from(steps->stacks, id);
}

static void step_range_opened(struct steps *steps, const struct instance *instance) {
    /* Steps follow one another, so this one ends any that is open. */
    if (!steps->are_named)
        begin_named_steps(steps, instance->meaning.row);
    close_current_step(steps, instance->start_ns, false);

    steps->seen_count++;
    if (steps->seen_count <= steps->warmup) {
        totals_of(steps)->counts[STEP_WARMUP]++;
        return;
    }

    make_room_for_step(steps);
    if (!open_step(steps, instance->meaning.number, instance->start_ns))
        return;

    struct pending_step *step = vector_last(&steps->pending);
    step->follows_disturbance = steps->disturbances != instance->disturbances_before;
    steps->disturbances = instance->disturbances_before;
    steps->open_range = instance;
}

/* A range opens (+1) or closes (-1). */
static void count_range(struct steps *steps, const struct instance *instance, uint64_t time_ns,
                        int change) {
    static const enum step_activity activities[PART_COUNT] = {
        [PART_OPERATOR] = ACTIVITY_OPERATOR,     [PART_STEP] = ACTIVITY_NONE,
        [PART_DATALOADER] = ACTIVITY_DATALOADER, [PART_COMMUNICATION] = ACTIVITY_COMMUNICATION,
        [PART_FRAMEWORK] = ACTIVITY_OPERATOR,    [PART_ANNOTATION] = ACTIVITY_NONE,
        [PART_PYTHON] = ACTIVITY_NONE,
    };
    enum step_activity activity = activities[instance->meaning.part];
    if (activity == ACTIVITY_NONE)
        return;

    /* Only the first range of an activity to open, and the last to close, make an edge. */
    bool was_active = steps->open_ranges[activity] > 0;
    steps->open_ranges[activity] += change;
    bool is_active = steps->open_ranges[activity] > 0;
    if (is_active != was_active) {
        make_room_for_edges(steps);
        breakdown_add_edge(&steps->breakdown, time_ns, activity, change);
    }

    if (!instance->unfinished)
        steps_note_activity(steps, time_ns, time_ns);
}

void steps_range_opened(struct steps *steps, const struct instance *instance) {
    totals_of(steps)->traits |= instance->meaning.traits;
    if (instance->is_step)
        step_range_opened(steps, instance);
    count_range(steps, instance, instance->start_ns, +1);
}

ALWAYS_INLINE void remember_span(struct steps *steps, const struct host_span *span) {
    struct host_spans *spans = &steps->breakdown.spans;
    if (host_spans_want(spans, span))
        profile_check(profile_of(steps), host_spans_keep(spans, span));
}

void steps_range_closed(struct steps *steps, const struct instance *instance) {
    if (instance == steps->open_range) {
        if (steps_host_is_in_one(steps))
            vector_last(&steps->pending)->is_unslowed = instance->totals.is_unslowed;
        close_current_step(steps, instance->end_ns, instance->unfinished);
    }
    count_range(steps, instance, instance->end_ns, -1);

    struct host_span span = host_span_of(instance, instance->end_ns);
    remember_span(steps, &span);
}

void steps_add_overhead(struct steps *steps, uint64_t end_ns, uint64_t duration_ns) {
    make_room_for_edges(steps);
    breakdown_add_span(&steps->breakdown, subtract_or_zero(end_ns, duration_ns), end_ns,
                       ACTIVITY_OVERHEAD);
}

void steps_window_changed(struct steps *steps) {
    if (!steps->are_named)
        close_current_step(steps, 0, false);
}

void steps_disturb(struct steps *steps) {
    if (steps->are_named || steps->whole_run_is_void)
        return;

    forget_whole_run(steps);
    steps->whole_run_is_void = true;
    totals_of(steps)->counts[STEP_DISTURBED] = 1;
}

void steps_add_call_span(struct steps *steps, const struct host_span *span) {
    make_room_for_edges(steps);
    breakdown_add_span(&steps->breakdown, span->start_ns, span->end_ns, ACTIVITY_CALL);
    remember_span(steps, span);
}

void steps_add_untimed_work(struct steps *steps, uint32_t id) {
    if (steps_is_pending(steps, id))
        steps_pending(steps, id)->disturbed = true;
}

bool steps_show_found(struct steps *steps) {
    struct step_totals *found = &steps->found.totals;
    if (steps->are_named || steps->whole_run_is_void || !found->counts[STEP_KEPT] ||
        !step_finder_is_sure(&steps->finder))
        return false;

    /* A loop of small launches need not be where the GPU's time goes. */
    found->source = steps->finder.source;
    bool is_by_optimizer = found->source == STEPS_FROM_OPTIMIZER;
    if (!is_by_optimizer &&
        2 * found->costs_ns[COST_KERNEL] < totals_of(steps)->costs_ns[COST_KERNEL])
        return false;

    const char *name = is_by_optimizer ? "Optimizer.step" : "(repeating launches)";
    found->name = profile_string(profile_of(steps), name, strlen(name));
    found_steps_swap(&steps->found, profile_of(steps));
    return true;
}

void steps_finish(struct steps *steps) {
    bool keeps_first = steps->held.rows.count && !steps->held.looks_cut;
    keep_held(steps, keeps_first ? 1 : 0);

    if (!steps->are_named && !steps_show_found(steps))
        stack_counter_restart(steps->stacks, 0);
}

void steps_free(struct steps *steps) {
    breakdown_free(&steps->breakdown);
    vector_free(&steps->pending);
    vector_free(&steps->held.rows);
    step_finder_free(&steps->finder);
    found_steps_free(&steps->found);
}
