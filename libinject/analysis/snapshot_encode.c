#include "analysis/snapshot.h"
#include "analysis/snapshot_format.h"

struct encoder {
    struct buffer *out;
    struct buffer row;
};

static void row_end(struct encoder *encoder, enum snapshot_row type) {
    wire_put(encoder->out, type);
    wire_put_bytes(encoder->out, encoder->row.data, encoder->row.size);
    encoder->out->failed |= encoder->row.failed;
    buffer_truncate(&encoder->row, 0);
}

#define PUT_ALL(row, ...)                                                                          \
    put_all(row, (const uint64_t[]){__VA_ARGS__},                                                  \
            sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void put_all(struct buffer *row, const uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        wire_put(row, values[i]);
}

static void put_facts(struct buffer *row, const struct profile_fact *facts, size_t count) {
    wire_put(row, count);
    for (size_t i = 0; i < count; i++)
        PUT_ALL(row, facts[i].key, facts[i].value);
}

static void encode_process(struct encoder *encoder, const struct profile_process *process) {
    put_facts(&encoder->row, process->facts.items, process->facts.count);
    PUT_ALL(&encoder->row, process->complete, process->first_ns, process->last_ns,
            process->kernel_count, process->gpu_time_ns, LOSS_KIND_COUNT);
    put_all(&encoder->row, process->lost, LOSS_KIND_COUNT);
    row_end(encoder, ROW_PROCESS);
}

static void encode_device(struct encoder *encoder, const struct profile_device *device) {
    struct buffer *row = &encoder->row;
    PUT_ALL(row, device->process, device->facts.id, device->facts.name, device->facts.uuid,
            DEVICE_ATTRIBUTE_COUNT);
    put_all(row, device->facts.attributes, DEVICE_ATTRIBUTE_COUNT);
    PUT_ALL(row, device->first_ns, device->last_ns, device->busy_ns, device->peak_allocated_bytes,
            device->memory_mhz, device->throttle_reasons);
    sketch_encode(&device->sm_mhz, row);
    PUT_ALL(row, device->series.start_ns, device->series.shift, device->series.count);
    for (uint32_t i = 0; i < device->series.count; i++) {
        const struct series_bucket *bucket = &device->series.buckets[i];
        wire_put_double(row, bucket->busy_ns);
        wire_put_double(row, bucket->kernel_ns);
        wire_put_double(row, bucket->valued_ns);
        for (int value = 0; value < SERIES_VALUE_COUNT; value++)
            wire_put_double(row, bucket->sums[value]);
    }
    row_end(encoder, ROW_DEVICE);
}

static void encode_range(struct encoder *encoder, const struct profile_range *range) {
    struct buffer *row = &encoder->row;
    PUT_ALL(row, (uint32_t)(range->parent + 1), range->domain, range->name, range->is_start_end,
            range->count, range->disturbed_count, range->unfinished_count, range->busy_ns,
            range->borrowed_ns);
    sketch_encode(&range->wall, row);
    sketch_encode(&range->gpu, row);
    sketch_encode(&range->span, row);
    wire_put_double(row, range->sampled_ns);
    wire_put_double(row, range->pure_ns);
    row_end(encoder, ROW_RANGE);
}

static void encode_group(struct encoder *encoder, const struct profile *profile,
                         const struct profile_group *group) {
    wire_put(&encoder->row, group->count);
    for (uint32_t i = 0; i < group->count; i++)
        wire_put(&encoder->row, profile->group_entries.items[group->first + i]);
    row_end(encoder, ROW_GROUP);
}

static void encode_shape(struct encoder *encoder, const struct profile_shape *shape) {
    uint32_t words[SHAPE_WORDS];
    memcpy(words, &shape->shape, sizeof words);
    wire_put(&encoder->row, SHAPE_WORDS);
    for (size_t i = 0; i < SHAPE_WORDS; i++)
        wire_put(&encoder->row, words[i]);
    wire_put(&encoder->row, shape->queue_count);
    for (uint32_t i = 0; i < shape->queue_count; i++)
        PUT_ALL(&encoder->row, shape->queues[i].device, shape->queues[i].stream);
    row_end(encoder, ROW_SHAPE);
}

static void encode_metric_set(struct encoder *encoder, const struct profile_metric_set *set) {
    PUT_ALL(&encoder->row, set->method, set->lower_bound_roles, set->entries.count);
    VECTOR_FOR_EACH (entry, &set->entries)
        PUT_ALL(&encoder->row, entry->name, entry->role, entry->requested, entry->launch_cost);
    row_end(encoder, ROW_METRIC_SET);
}

static void encode_cell(struct encoder *encoder, const struct profile *profile,
                        const struct profile_cell *cell) {
    struct buffer *row = &encoder->row;
    PUT_ALL(row, cell->group, cell->shape, cell->disturbed_count, cell->untimed_count);
    sketch_encode(&cell->traced, row);
    sketch_encode(&cell->counter_timed, row);
    wire_put_double(row, cell->foreign_ns);
    row_end(encoder, ROW_CELL);
    for (const struct measurement *item = cell->measurements; item; item = item->next) {
        PUT_ALL(row, item->set, item->launch_count);
        for (size_t i = 0; i < profile->metric_sets.items[item->set].entries.count; i++)
            wire_put_double(row, item->means[i]);
        const double fields[] = {item->sample_count, item->duration_ns, item->measured_ns,
                                 item->purity,       item->overlap,     item->weight};
        buffer_append(row, fields, sizeof fields);
        row_end(encoder, ROW_MEASUREMENT);
    }
}

static void encode_notes(struct encoder *encoder, const struct profile *profile) {
    struct buffer *row = &encoder->row;
    VECTOR_FOR_EACH (warning, &profile->warnings) {
        PUT_ALL(row, warning->text, warning->printed);
        row_end(encoder, ROW_WARNING);
    }
    PUT_ALL(row, profile->folded, profile->matched_filters, profile->warmup_instances,
            profile->kept_instances, profile->unselected_kernels);
    put_facts(row, profile->seen_ranges.items, profile->seen_ranges.count);
    wire_put(row, profile->seen_symbols.count);
    VECTOR_FOR_EACH (symbol, &profile->seen_symbols)
        wire_put(row, *symbol);
    row_end(encoder, ROW_SELECTION);
}

void snapshot_encode(const struct profile *profile, struct buffer *out) {
    struct encoder encoder = {.out = out};
    VECTOR_FOR_EACH (text, &profile->strings.texts) {
        buffer_append_text(&encoder.row, *text);
        row_end(&encoder, ROW_STRING);
    }
    VECTOR_FOR_EACH (process, &profile->processes)
        encode_process(&encoder, process);
    VECTOR_FOR_EACH (device, &profile->devices)
        encode_device(&encoder, *device);
    VECTOR_FOR_EACH (range, &profile->ranges)
        encode_range(&encoder, range);
    VECTOR_FOR_EACH (group, &profile->groups)
        encode_group(&encoder, profile, group);
    VECTOR_FOR_EACH (shape, &profile->shapes)
        encode_shape(&encoder, shape);
    VECTOR_FOR_EACH (set, &profile->metric_sets)
        encode_metric_set(&encoder, set);
    VECTOR_FOR_EACH (cell, &profile->cells)
        encode_cell(&encoder, profile, cell);
    VECTOR_FOR_EACH (tally, &profile->tallies) {
        PUT_ALL(&encoder.row, tally->group, tally->kind, tally->key, tally->count,
                tally->untimed_count, tally->bytes, tally->time_ns);
        row_end(&encoder, ROW_TALLY);
    }
    encode_notes(&encoder, profile);
    buffer_free(&encoder.row);
}
