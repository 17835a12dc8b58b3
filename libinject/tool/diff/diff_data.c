#include "tool/diff/diff_data.h"

#include "base/text.h"
#include "core/report/csv.h"
#include "core/report/json.h"
#include "tool/diff/diff_code.h"
#include "tool/diff/regression.h"
#include "tool/runs/points.h"

static const char *const verdict_labels[VERDICT_COUNT] = {
    [VERDICT_UNCHANGED] = "unchanged",     [VERDICT_SLOWER] = "slower",
    [VERDICT_FASTER] = "faster",           [VERDICT_APPEARED] = "appeared",
    [VERDICT_VANISHED] = "vanished",       [VERDICT_TOO_LITTLE_DATA] = "too_little_data",
    [VERDICT_NO_GPU_TIME] = "no_gpu_time",
};

static const char *noise_source(const struct time_change *time_change) {
    if (!isfinite(time_change_pct(time_change, time_change->noise_ns)))
        return NULL;
    return time_change->noise_from_instances ? "instances" : "repeats";
}

static const char *count_verdict(const struct change *change) {
    if (isnan(change->count_ratio))
        return NULL;
    if (!change->has_other_count)
        return "unchanged";
    return change->count_ratio > 1 ? "more_often" : "less_often";
}

static const char *pass_or_fail_label(bool is_checked, bool fails) {
    if (!is_checked)
        return NULL;
    return fails ? "failed" : "passed";
}

static struct column_value as_pct(double pct) {
    return as_decimal(pct, 1e3);
}

static struct column_value as_pct_of_base(const struct time_change *time_change, double time_ns) {
    return as_pct(time_change_pct(time_change, time_ns));
}

struct side_of_change {
    const struct change *change;
    enum side side;
};

/* The keys of the figures that are lower bounds, with spaces between them. */
static void build_lower_bounds(struct buffer *text, const void *source) {
    static const struct {
        enum metric_role role;
        const char *key;
    } figures[] = {{ROLE_SM, "sm_pct"}, {ROLE_MEMORY, "memory_pct"}, {ROLE_DRAM, "dram_pct"}};

    const struct side_of_change *of = source;
    for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
        if (change_throughput(of->change, figures[i].role)->is_lower_bound[of->side])
            buffer_printf(text, "%s%s", text_if(text->size, " "), figures[i].key);
}

static void add_name_columns(struct row_writer *rows, const struct change *change) {
    unsigned of_range = bits_if(change->is_kernel, ABSENT);
    unsigned of_kernel = bits_if(!change->is_kernel, ABSENT);

    const struct column columns[] = {
        {"type", NULL, as_text(change->is_kernel ? "kernel" : "range"), CSV_ONLY},
        {"domain", NULL, as_text(change->domain), of_range},
        {"path", NULL, as_text(change->name), of_range},
        {"name", NULL, as_text(change->name), of_kernel},
        {"short_name", NULL, as_text(change->short_name), of_kernel},
        {"label", NULL, as_text(change->label), of_kernel | JSON_ONLY},
        {"grid", NULL, as_triple(change->grid), of_kernel},
        {"block", NULL, as_triple(change->block), of_kernel},
    };
    rows_add(rows, columns, ARRAY_SIZE(columns));
}

static void add_change_columns(struct row_writer *rows, const struct change *change) {
    const struct time_change *gpu = &change->times[CHANGE_GPU];
    const struct time_change *wall = &change->times[CHANGE_WALL];
    const struct throughput_change *sm = change_throughput(change, ROLE_SM);
    const struct throughput_change *memory = change_throughput(change, ROLE_MEMORY);
    const struct throughput_change *dram = change_throughput(change, ROLE_DRAM);
    const char *wall_verdict = isnan(wall->change_ns) ? NULL : verdict_labels[wall->verdict];
    struct side_of_change base = {change, SIDE_BASE};
    struct side_of_change new = {change, SIDE_NEW};
    unsigned of_range = bits_if(change->is_kernel, CSV_ONLY);

    const struct column columns[] = {
        {"verdict", NULL, as_text(verdict_labels[change->verdict])},
        {"gate", NULL, as_text(pass_or_fail_label(change->can_be_blamed, change->fails))},
        {"change_pct", NULL, as_pct_of_base(gpu, gpu->change_ns)},
        {"noise_pct", NULL, as_pct_of_base(gpu, gpu->noise_ns)},
        {"noise_from", NULL, as_text(noise_source(gpu))},

        {"base_median_ns", NULL, as_duration(change->medians_ns[SIDE_BASE])},
        {"base_runs", NULL, as_count(change->sides[SIDE_BASE].run_count)},
        {"base_count", NULL, as_count(change->sides[SIDE_BASE].instance_count)},
        {"new_median_ns", NULL, as_duration(change->medians_ns[SIDE_NEW])},
        {"new_runs", NULL, as_count(change->sides[SIDE_NEW].run_count)},
        {"new_count", NULL, as_count(change->sides[SIDE_NEW].instance_count)},

        {"base_sm_pct", NULL, as_pct(sm->values[SIDE_BASE])},
        {"new_sm_pct", NULL, as_pct(sm->values[SIDE_NEW])},
        {"noise_sm_pct", NULL, as_pct(sm->noise)},
        {"base_memory_pct", NULL, as_pct(memory->values[SIDE_BASE])},
        {"new_memory_pct", NULL, as_pct(memory->values[SIDE_NEW])},
        {"noise_memory_pct", NULL, as_pct(memory->noise)},
        {"base_dram_pct", NULL, as_pct(dram->values[SIDE_BASE])},
        {"new_dram_pct", NULL, as_pct(dram->values[SIDE_NEW])},
        {"noise_dram_pct", NULL, as_pct(dram->noise)},

        {"base_mean_ns", NULL, as_duration(gpu->values_ns[SIDE_BASE])},
        {"new_mean_ns", NULL, as_duration(gpu->values_ns[SIDE_NEW])},
        {"set_aside_pct", NULL, as_pct_of_base(gpu, gpu->set_aside_ns)},
        {"job_pct", NULL, as_pct(change->job_pct[CHANGE_GPU])},

        {"base_wall_ns", NULL, as_duration(wall->values_ns[SIDE_BASE]), of_range},
        {"new_wall_ns", NULL, as_duration(wall->values_ns[SIDE_NEW]), of_range},
        {"wall_change_pct", NULL, as_pct_of_base(wall, wall->change_ns), of_range},
        {"wall_verdict", NULL, as_text(wall_verdict), of_range},

        {"base_lower_bounds", NULL, as_built(build_lower_bounds, &base)},
        {"new_lower_bounds", NULL, as_built(build_lower_bounds, &new)},

        {"count_ratio", NULL, as_decimal(change->count_ratio, 1e4)},
        {"count_verdict", NULL, as_text(count_verdict(change))},
    };
    add_name_columns(rows, change);
    rows_add(rows, columns, ARRAY_SIZE(columns));
}

static void write_job(struct json_writer *json, const struct job_change *job, double limit_pct) {
    struct row_writer rows = rows_for_json(json, "job", ONE_LINE_EACH);
    for (int which = 0; which < JOB_TIME_COUNT; which++) {
        const struct job_time_change *time = &job->times[which];
        const struct time_change *time_change = &time->change;
        if (!time->is_known)
            continue;

        const struct column columns[] = {
            {"time", NULL, as_text(job_time_names[which].key)},
            {"label", NULL, as_text(job_time_names[which].words)},
            {"rank", NULL, as_number(number_if(time->rank >= 0, time->rank))},
            {"verdict", NULL, as_text(verdict_labels[time_change->verdict])},
            {"gate", NULL, as_text(pass_or_fail_label(!isnan(limit_pct), time->fails))},
            {"reason", NULL, as_text(regression_reason(time, limit_pct))},
            {"base_ns", NULL, as_duration(time_change->values_ns[SIDE_BASE])},
            {"new_ns", NULL, as_duration(time_change->values_ns[SIDE_NEW])},
            {"change_pct", NULL, as_pct_of_base(time_change, time_change->change_ns)},
            {"noise_pct", NULL, as_pct_of_base(time_change, time_change->noise_ns)},
            {"noise_from", NULL, as_text(noise_source(time_change))},
            {"set_aside_pct", NULL, as_pct_of_base(time_change, time_change->set_aside_ns)},
        };
        rows_put(&rows, columns, ARRAY_SIZE(columns));
    }
    rows_finish(&rows);
}

/* Where not all rows fit, those that fail the gate stay, then those that changed, and then the
 * longest. The logarithm of any time is below 100. */
static double weight_of(const struct change *change) {
    double longest_ns = 0;
    for (int side = 0; side < SIDE_COUNT; side++)
        longest_ns = fmax(longest_ns, round(change->medians_ns[side]) *
                                          (double)change->sides[side].instance_count);

    double weight = log1p(longest_ns);
    if (change->verdict == VERDICT_SLOWER || change->verdict == VERDICT_FASTER ||
        change->has_other_count)
        weight += 100;
    if (change->can_be_blamed && change->fails)
        weight += 200;
    return weight;
}

static void write_changes(struct row_writer rows, const struct compared_point *point,
                          bool of_kernels) {
    VECTOR_FOR_EACH (change, &point->changes)
        if (change->is_kernel == of_kernels)
            rows_weigh(&rows, weight_of(change));

    VECTOR_FOR_EACH (change, &point->changes) {
        if (change->is_kernel != of_kernels || !rows_begin(&rows))
            continue;
        add_change_columns(&rows, change);
        rows_end(&rows);
    }
    rows_finish(&rows);
}

static const char *side_status(const struct compared_point *point, enum side side) {
    if (!point->sides[side])
        return NULL;

    enum point_status status = point->sides[side]->outcome.status;
    VECTOR_FOR_EACH (ending, &point->endings[side])
        if (status == POINT_OK && *ending->status)
            status = POINT_FAILED;
    if (status == POINT_OK && compared_point_incomplete_runs(point, side))
        status = POINT_INCOMPLETE;
    return point_status_labels[status];
}

static void write_point(struct json_writer *json, const struct compared_point *point,
                        double limit_pct) {
    json_open(json, NULL, '{');
    report_json_params(json, point->params.items, point->params.count);
    json_text(json, "base_status", side_status(point, SIDE_BASE));
    json_text(json, "new_status", side_status(point, SIDE_NEW));
    json_text(json, "gate", pass_or_fail_label(!isnan(limit_pct), point->fails));

    write_job(json, &point->job, limit_pct);
    write_changes(rows_for_json(json, "ranges", ONE_LINE_EACH), point, false);
    write_changes(rows_for_json(json, "kernels", ONE_LINE_EACH), point, true);
    diff_code_to_json(point, json);
    json_close(json, '}');
}

static void write_sentences(struct json_writer *json, const char *key,
                            const struct string_table *sentences) {
    json_open(json, key, '[');
    VECTOR_FOR_EACH (text, &sentences->texts)
        json_text(json, NULL, *text);
    json_close(json, ']');
}

void report_diff_json_to(const struct comparison *comparison, struct json_writer *json) {
    json_open(json, NULL, '{');
    json_integer(json, "schema", JSON_SCHEMA);
    json_text(json, "base", comparison->paths[SIDE_BASE]);
    json_text(json, "new", comparison->paths[SIDE_NEW]);
    json_text(json, "base_period", comparison->periods[SIDE_BASE]);
    json_text(json, "new_period", comparison->periods[SIDE_NEW]);

    json_number(json, "fail_above_pct", comparison->limit_pct);
    if (isnan(comparison->limit_pct))
        json_null(json, "passed");
    else
        json_bool(json, "passed", !comparison->failures.texts.count);
    write_sentences(json, "failures", &comparison->failures);
    write_sentences(json, "warnings", &comparison->warnings);

    json_open(json, "points", '[');
    VECTOR_FOR_EACH (point, &comparison->points)
        write_point(json, point, comparison->limit_pct);
    json_close(json, ']');
    json_close(json, '}');
}

void report_diff_json(const struct comparison *comparison, struct buffer *out) {
    report_diff_json_to(comparison, &(struct json_writer){.out = out});
}

static void write_csv_headings(struct csv_writer *csv, const struct comparison *comparison) {
    static const struct change no_change;
    name_list keys = {0};
    struct row_writer rows = rows_for_keys(&keys, csv->out);
    add_change_columns(&rows, &no_change);
    rows_finish(&rows);

    VECTOR_FOR_EACH (parameter, &comparison->keys)
        csv_tag_heading(csv, *parameter, &keys);
    VECTOR_FOR_EACH (key, &keys)
        csv_text(csv, *key);
    csv_end_row(csv);
    vector_free(&keys);
}

void report_diff_csv(const struct comparison *comparison, struct buffer *out) {
    struct csv_writer csv = {.out = out};
    write_csv_headings(&csv, comparison);

    struct row_writer rows = rows_for_csv(&csv);
    VECTOR_FOR_EACH (point, &comparison->points) {
        VECTOR_FOR_EACH (change, &point->changes) {
            VECTOR_FOR_EACH (parameter, &comparison->keys)
                csv_text(&csv, compared_point_value(point, *parameter));
            add_change_columns(&rows, change);
            csv_end_row(&csv);
        }
    }
    rows_finish(&rows);
}
