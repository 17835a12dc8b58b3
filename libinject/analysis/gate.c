#include "analysis/gate.h"

#include <math.h>

#include "base/text.h"

struct gate {
    struct comparison *comparison;
    const struct compared_point *point;
    bool failed; /* memory ran out */
};

static void say(struct gate *gate, struct string_table *list, const struct change *change,
                const char *format, ...) PRINTF_LIKE(4);

static void say(struct gate *gate, struct string_table *list, const struct change *change,
                const char *format, ...) {
    char finding[512];
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat(finding, sizeof finding, format, arguments);
    va_end(arguments);
    params_append_prefix(&text, gate->point->params.items, gate->point->params.count);
    if (change && change->is_kernel)
        buffer_printf(&text, "kernel %s (grid %ux%ux%u) ", change->short_name, change->grid[0],
                      change->grid[1], change->grid[2]);
    else if (change)
        buffer_printf(&text, "range %s%s%s ", change->domain, *change->domain ? "@" : "",
                      change->name);
    buffer_append_text(&text, finding);
    gate->failed |= text.failed || string_table_add_text(list, buffer_text(&text)) == STRING_NONE;
    buffer_free(&text);
}

/* Returns whether both sides have runs to compare. */
static bool check_runs(struct gate *gate, struct string_table *list) {
    const struct compared_point *point = gate->point;
    bool comparable = true;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct point *found = point->sides[side];
        comparable &= found && found->runs.count;
        if (!found && side == SIDE_NEW)
            say(gate, list, NULL, "the point vanished: only BASE has it");
        else if (!found)
            say(gate, &gate->comparison->warnings, NULL, "the point appeared: only NEW has it");
        else if (found->outcome.status != POINT_OK || *found->outcome.reason)
            say(gate, list, NULL, "the point's status in %s is %s%s%s", side_names[side],
                point_status_labels[found->outcome.status], *found->outcome.reason ? ": " : "",
                found->outcome.reason);
        if (point->cut_short_runs[side] && list == &gate->comparison->failures)
            say(gate, list, NULL, "%zu of the runs in %s %s cut short or incomplete",
                point->cut_short_runs[side], side_names[side],
                point->cut_short_runs[side] == 1 ? "is" : "are");
    }
    return comparable;
}

static void check_change(struct gate *gate, struct change *change) {
    struct comparison *comparison = gate->comparison;
    struct string_table *failures = &comparison->failures;
    /* The margin keeps a change of exactly the limit from failing by rounding. */
    bool over = change->change_pct > comparison->limit_pct + 1e-9;
    change->gated = true;
    change->fails = true;
    if (change->verdict == VERDICT_VANISHED) {
        say(gate, failures, change, "vanished%s",
            change->sides[SIDE_NEW].run_count ? ": it has no kernels in NEW" : "");
    } else if (change->verdict == VERDICT_TOO_LITTLE_DATA) {
        say(gate, failures, change,
            "has too little data: %lu and %lu timed instances, and each side needs %d, or %d runs; "
            "repeat the runs, or filter it out",
            change->sides[SIDE_BASE].instance_count, change->sides[SIDE_NEW].instance_count,
            CHANGE_LEAST_INSTANCES, CHANGE_LEAST_RUNS);
    } else if (over && isinf(change->change_pct) && change->verdict == VERDICT_SLOWER) {
        say(gate, failures, change, "is slower: it took no GPU time in BASE");
    } else if (over && change->verdict == VERDICT_SLOWER) {
        say(gate, failures, change, "is %.1f%% slower, with noise of %.1f%%", change->change_pct,
            change->noise_pct);
    } else if (over && change->lacks_repeats) {
        change->verdict = VERDICT_TOO_LITTLE_DATA;
        say(gate, failures, change,
            "looks %.1f%% slower, and there is too little data to rule that out; repeat the runs",
            change->change_pct);
    } else {
        change->fails = false;
        if (over && change->verdict == VERDICT_UNCHANGED)
            say(gate, &comparison->warnings, change,
                "looks %.1f%% slower, but passes within noise of %.1f%%; more repeats would narrow "
                "that",
                change->change_pct, change->noise_pct);
    }
}

static bool bears_on_time(const struct change *change) {
    return change->sides[SIDE_BASE].kernel_count && change->verdict != VERDICT_NO_GPU_TIME;
}

/* Ranges are the unit, since kernels come and go as code is tuned. Without them kernels are. */
static void check_changes(struct gate *gate, struct compared_point *point) {
    bool by_ranges = false;
    bool any = false;
    VECTOR_FOR_EACH (change, &point->changes) {
        by_ranges |= !change->is_kernel && bears_on_time(change);
        any |= bears_on_time(change);
    }
    VECTOR_FOR_EACH (change, &point->changes)
        if (!(change->is_kernel && by_ranges) && change->verdict != VERDICT_APPEARED &&
            change->verdict != VERDICT_NO_GPU_TIME)
            check_change(gate, change);
    if (!any)
        say(gate, &gate->comparison->failures, NULL,
            "too little data: BASE has no GPU time to compare; check the filters");
}

bool gate_apply(struct comparison *comparison, double limit_pct) {
    struct gate gate = {comparison};
    bool gating = !isnan(limit_pct);
    comparison->limit_pct = limit_pct;
    VECTOR_FOR_EACH (point, &comparison->points) {
        gate.point = point;
        if (check_runs(&gate, gating ? &comparison->failures : &comparison->warnings) && gating)
            check_changes(&gate, point);
    }
    return !gate.failed;
}
