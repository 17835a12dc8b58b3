#include "analysis/change.h"

#include <math.h>

bool change_observe(struct change *change, enum side side, size_t run,
                    const struct distribution *times, const struct kernel_totals *totals) {
    struct change_side *seen = &change->sides[side];
    seen->run_count++;
    seen->latest_run = run;
    seen->kernel_count += totals->count;
    for (int i = 0; i < CHANGE_ROLE_COUNT; i++) {
        double value = totals->throughput.roles[ROLE_SM + i];
        if (!isnan(value) && !vector_push(&seen->roles[i], value))
            return false;
    }
    if (isnan(times->median_ns))
        return true;
    seen->latest = *times;
    seen->instance_count += times->count;
    seen->resolution_ns = fmax(seen->resolution_ns, median_resolution_ns(times));
    return vector_push(&seen->medians_ns, times->median_ns);
}

static struct level time_level(struct change_side *side) {
    struct level level = side->medians_ns.count == 1
                             ? level_of_instances(&side->latest)
                             : level_of_runs(side->medians_ns.items, side->medians_ns.count);
    level.resolution = side->resolution_ns;
    return level;
}

static bool has_enough(const struct change_side *side) {
    return side->medians_ns.count >= CHANGE_LEAST_RUNS ||
           side->instance_count >= CHANGE_LEAST_INSTANCES;
}

static enum verdict verdict_of(const struct change *change) {
    const struct change_side *base = &change->sides[SIDE_BASE];
    const struct change_side *next = &change->sides[SIDE_NEW];
    if (!base->run_count || !next->run_count)
        return base->run_count ? VERDICT_VANISHED : VERDICT_APPEARED;
    if (!base->kernel_count && !next->kernel_count)
        return VERDICT_NO_GPU_TIME;
    if (!next->kernel_count) /* a range whose work is gone has not become fast */
        return VERDICT_VANISHED;
    if (!has_enough(base) || !has_enough(next))
        return VERDICT_TOO_LITTLE_DATA;
    if (change->medians_ns[SIDE_BASE] == 0)
        return change->medians_ns[SIDE_NEW] == 0 ? VERDICT_NO_GPU_TIME : VERDICT_SLOWER;
    if (fabs(change->change_pct) <= change->noise_pct)
        return VERDICT_UNCHANGED;
    return change->change_pct > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
}

static void judge_throughput(struct change *change, int role) {
    struct level levels[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        levels[side] = level_of_runs(change->sides[side].roles[role].items,
                                     change->sides[side].roles[role].count);
        change->roles[role].values[side] = levels[side].value;
    }
    change->roles[role].noise = noise_between(&levels[SIDE_BASE], &levels[SIDE_NEW]);
}

void change_judge(struct change *change) {
    struct level base = time_level(&change->sides[SIDE_BASE]);
    struct level next = time_level(&change->sides[SIDE_NEW]);
    change->medians_ns[SIDE_BASE] = base.value;
    change->medians_ns[SIDE_NEW] = next.value;
    change->change_pct = 100 * (next.value - base.value) / base.value;
    change->noise_pct = 100 * noise_between(&base, &next) / base.value;
    change->noise_from_instances = base.run_count == 1 || next.run_count == 1;
    change->verdict = verdict_of(change);
    change->lacks_repeats = change->verdict == VERDICT_UNCHANGED &&
                            fabs(next.value - base.value) > noise_if_well_known(&base, &next);
    for (int role = 0; role < CHANGE_ROLE_COUNT; role++)
        judge_throughput(change, role);
}

void change_free(struct change *change) {
    for (int side = 0; side < SIDE_COUNT; side++) {
        vector_free(&change->sides[side].medians_ns);
        for (int role = 0; role < CHANGE_ROLE_COUNT; role++)
            vector_free(&change->sides[side].roles[role]);
    }
}
