#include "analysis/comparison.h"

#include <math.h>
#include <string.h>

#include "analysis/conditions.h"
#include "base/text.h"

const char *const side_names[SIDE_COUNT] = {"BASE", "NEW"};

/* The run whose rows are being added to a point. */
struct observer {
    struct comparison *comparison;
    struct compared_point *point;
    struct map positions; /* of each change, plus one, by a hash of what it is */
    enum side side;
    size_t run;
};

static uint64_t hash_text(const char *text) {
    return hash_bytes(text, strlen(text));
}

static bool keep_text(struct comparison *comparison, const char **text) {
    uint32_t id = string_table_add_text(&comparison->strings, *text);
    *text = string_table_text(&comparison->strings, id);
    return id != STRING_NONE;
}

static bool observe(struct observer *observer, struct change row, uint64_t detail,
                    const struct distribution *times, const struct kernel_totals *totals) {
    struct compared_point *point = observer->point;
    uint64_t key = hash_combine(hash_combine(hash_text(row.domain), hash_text(row.name)), detail);
    size_t *position;
    /* Rows of one run can share all of that, as generated kernels do. They pair up in order. */
    while ((position = map_insert(&observer->positions, key)) && *position &&
           point->changes.items[*position - 1].sides[observer->side].latest_run == observer->run)
        key = hash_combine(key, 1);
    if (!position)
        return false;
    if (!*position) {
        if (!keep_text(observer->comparison, &row.domain) ||
            !keep_text(observer->comparison, &row.name) ||
            !keep_text(observer->comparison, &row.short_name) || !vector_push(&point->changes, row))
            return false;
        *position = point->changes.count;
    }
    return change_observe(&point->changes.items[*position - 1], observer->side, observer->run,
                          times, totals);
}

static bool observe_run(struct observer *observer, const struct summary *summary) {
    bool fine = true;
    VECTOR_FOR_EACH (range, &summary->ranges) {
        struct change row = {.domain = range->domain, .name = range->path, .short_name = ""};
        if (range->kind != RANGE_OUTSIDE) /* which has no instances */
            fine = fine && observe(observer, row, range->kind, &range->gpu, &range->totals);
    }
    VECTOR_FOR_EACH (kernel, &summary->kernels) {
        const struct kernel_shape *shape = &kernel->shape->shape;
        struct change row = {true, "", kernel->names.full, kernel->names.brief};
        memcpy(row.grid, shape->grid, sizeof row.grid);
        memcpy(row.block, shape->block, sizeof row.block);
        uint64_t detail = hash_combine(hash_bytes(row.grid, sizeof row.grid),
                                       hash_bytes(row.block, sizeof row.block));
        fine = fine && observe(observer, row, detail, &kernel->duration, &kernel->totals);
    }
    return fine;
}

static bool warn_of_cut(struct comparison *comparison, const char *run,
                        const struct summary *summary) {
    struct buffer text = {0};
    buffer_printf(&text, "%s is incomplete", run);
    if (summary->warnings.count)
        buffer_printf(&text, ": %s", summary->warnings.items->text);
    bool fine = !text.failed &&
                string_table_add_text(&comparison->warnings, buffer_text(&text)) != STRING_NONE;
    buffer_free(&text);
    return fine;
}

/* Each run is loaded by itself, since the noise is in how they differ. */
static int observe_side(struct observer *observer, const struct load_options *options,
                        struct conditions *conditions, struct error *error) {
    const struct point *point = observer->point->sides[observer->side];
    int code = 0;
    for (size_t i = 0; point && i < point->runs.count && !code; i++) {
        struct loaded_runs loaded;
        const struct summary *summary = &loaded.summary;
        observer->run = i + 1;
        code = loaded_runs_read(&loaded, &point->runs.items[i], 1, options, error);
        observer->point->cut_short_runs[observer->side] += !summary->complete;
        if (!code && !(observe_run(observer, summary) && conditions_add(conditions, summary) &&
                       (summary->complete ||
                        warn_of_cut(observer->comparison, point->runs.items[i], summary))))
            code = error_out_of_memory(error);
        loaded_runs_free(&loaded);
    }
    return code;
}

static int compare_point(struct comparison *comparison, struct compared_point *point,
                         const struct load_options *options, struct error *error) {
    struct observer observer = {comparison, point, MAP_OF(size_t)};
    struct conditions conditions[SIDE_COUNT] = {0};
    int code = 0;
    for (int side = 0; side < SIDE_COUNT && !code; side++) {
        observer.side = side;
        code = observe_side(&observer, options, &conditions[side], error);
    }
    if (!code &&
        !conditions_compare(&conditions[SIDE_BASE], &conditions[SIDE_NEW], &comparison->warnings))
        code = error_out_of_memory(error);
    VECTOR_FOR_EACH (change, &point->changes)
        change_judge(change);
    for (int side = 0; side < SIDE_COUNT; side++)
        conditions_free(&conditions[side]);
    map_free(&observer.positions);
    return code;
}

static const struct parameter *find_parameter(const struct collection *collection,
                                              const char *key) {
    VECTOR_FOR_EACH (parameter, &collection->parameters)
        if (text_equal(parameter->key, key))
            return parameter;
    return NULL;
}

/* A tag with one value on each side, such as a commit, labels the side and not a point. */
static bool tells_points_apart(const struct collection *sides, const char *key) {
    const struct parameter *base = find_parameter(&sides[SIDE_BASE], key);
    const struct parameter *next = find_parameter(&sides[SIDE_NEW], key);
    return (base && base->varies) || (next && next->varies) ||
           (base && next && sides[SIDE_BASE].is_sweep && sides[SIDE_NEW].is_sweep);
}

static bool choose_keys(struct comparison *comparison, const struct collection *sides) {
    for (int side = 0; side < SIDE_COUNT; side++)
        VECTOR_FOR_EACH (parameter, &sides[side].parameters)
            if ((side == SIDE_BASE || !find_parameter(&sides[SIDE_BASE], parameter->key)) &&
                tells_points_apart(sides, parameter->key) &&
                !vector_push(&comparison->keys, parameter->key))
                return false;
    return true;
}

static bool place_point(struct comparison *comparison, struct map *positions, enum side side,
                        const struct point *point) {
    uint64_t hash = 0;
    VECTOR_FOR_EACH (key, &comparison->keys) {
        const char *value = point_value(point, *key);
        hash = hash_combine(hash, value ? hash_text(value) : 0);
    }
    size_t *position = map_insert(positions, hash);
    if (!position)
        return false;
    if (*position && comparison->points.count) {
        comparison->points.items[*position - 1].sides[side] = point;
        return true;
    }
    if (!vector_push(&comparison->points, (struct compared_point){0}))
        return false;
    *position = comparison->points.count;
    struct compared_point *added = vector_last(&comparison->points);
    added->sides[side] = point;
    VECTOR_FOR_EACH (key, &comparison->keys) {
        struct tag param = {*key, point_value(point, *key)};
        if (param.value && !vector_push(&added->params, param))
            return false;
    }
    return true;
}

int comparison_build(struct comparison *comparison, const struct collection sides[SIDE_COUNT],
                     const struct load_options *options, struct error *error) {
    struct map positions = MAP_OF(size_t);
    *comparison = (struct comparison){.limit_pct = NAN};
    bool fine = choose_keys(comparison, sides);
    for (int side = 0; side < SIDE_COUNT; side++)
        VECTOR_FOR_EACH (point, &sides[side].points)
            fine = fine && place_point(comparison, &positions, side, point);
    map_free(&positions);
    int code = fine ? 0 : error_out_of_memory(error);
    for (size_t i = 0; i < comparison->points.count && !code; i++)
        code = compare_point(comparison, &comparison->points.items[i], options, error);
    return code;
}

void comparison_free(struct comparison *comparison) {
    VECTOR_FOR_EACH (point, &comparison->points) {
        VECTOR_FOR_EACH (change, &point->changes)
            change_free(change);
        vector_free(&point->changes);
        vector_free(&point->params);
    }
    vector_free(&comparison->points);
    vector_free(&comparison->keys);
    string_table_free(&comparison->strings);
    string_table_free(&comparison->warnings);
    string_table_free(&comparison->failures);
}
