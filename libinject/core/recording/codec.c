#include "core/recording/codec.h"

#include <errno.h>

#include "core/recording/codec_collectives.h"
#include "core/recording/codec_fields.h"
#include "core/recording/codec_hangs.h"

/* Room for a record, apart from what variable_bytes counts. */
#define MAX_FIXED_BYTES ((size_t)40 * WIRE_VARINT_MAX_BYTES + COLLECTIVE_LIST_MAX_BYTES)

ALWAYS_INLINE void fields_host(struct fields *fields, struct codec *codec, struct event *event) {
    field_u32(fields, &event->thread);
    field_delta(fields, &event->time_ns, &codec->host_time_ns);
}

ALWAYS_INLINE void fields_range(struct fields *fields, struct event_range *range) {
    field_u32(fields, &range->domain);
    field_u32(fields, &range->name);
    field_u64(fields, &range->id);

    field_u32(fields, &range->attributes.payload_type);
    field_u64(fields, &range->attributes.payload);
    field_u32(fields, &range->attributes.flags);
    field_u32(fields, &range->attributes.color);
    field_u32(fields, &range->attributes.category);

    field_u32(fields, &range->kind);
    field_u32(fields, &range->input_shapes);
    field_u32(fields, &range->input_types);
    field_u32(fields, &range->call_stack);
}

ALWAYS_INLINE void fields_allocator(struct fields *fields, struct event_allocator *allocator) {
    field_u32(fields, &allocator->device);
    field_u32(fields, &allocator->flags);
    field_u64(fields, &allocator->bytes);
    field_u64(fields, &allocator->address);
    field_u64(fields, &allocator->total_allocated_bytes);
    field_u64(fields, &allocator->total_reserved_bytes);
}

ALWAYS_INLINE void fields_stack_use(struct fields *fields, struct stack_use *stack) {
    field_u32(fields, &stack->id);
    field_u32(fields, &stack->new_operators);
}

ALWAYS_INLINE void fields_frame(struct fields *fields, struct event_frame *event) {
    struct frame *frame = &event->frame;
    field_u32(fields, &event->id);
    field_u32(fields, &frame->parent);
    field_u32(fields, &frame->kind);
    field_u32(fields, &frame->name);

    field_u32(fields, &frame->file);
    field_u32(fields, &frame->line);
    field_u32(fields, &frame->class_name);
    field_u32(fields, &frame->input_shapes);
    field_u32(fields, &frame->input_types);
    field_u32(fields, &frame->build_id);
    field_u64(fields, &frame->address);
}

ALWAYS_INLINE void fields_call(struct fields *fields, struct codec *codec,
                               struct event_call *call) {
    field_u32(fields, &call->kind);
    field_u32(fields, &call->name);
    field_u64(fields, &call->duration_ns);

    if (call_has_launch_id(call->kind))
        field_delta(fields, &call->launch, &codec->host_launch);
    else if (!fields->writing)
        call->launch = 0;

    field_u32(fields, &call->symbol);
    field_u32(fields, &call->flags);
    field_u32(fields, &call->result);
    if (!fields->writing)
        call->awaited_ns = 0;
    if (call->kind != CALL_WAIT) {
        field_u32(fields, &call->model);
        fields_stack_use(fields, &call->stack);
        return;
    }
    if (!fields->writing)
        call->model = 0;

    field_u32(fields, &call->context);
    field_u32(fields, &call->stream);
    field_u64(fields, &call->launch);
    fields_stack_use(fields, &call->stack);
}

ALWAYS_INLINE void fields_work(struct fields *fields, struct codec *codec, struct event *event,
                               struct event_work *work) {
    field_delta(fields, &event->time_ns, &codec->gpu_time_ns);
    field_delta(fields, &work->launch, &codec->gpu_launch);
    field_u64(fields, &work->duration_ns);
    field_u32(fields, &work->stream);
    field_u32(fields, &work->config);
    field_u32(fields, &work->graph);
    field_u32(fields, &work->graph_node);

    if (event->type != EVENT_KERNEL) {
        field_u64(fields, &work->bytes);
        field_u32(fields, &work->copy_kind);
        field_u32(fields, &work->source_kind);
        field_u32(fields, &work->destination_kind);
        field_u64(fields, &work->batch_size);
    }
    field_u32(fields, &work->launch_context);
}

ALWAYS_INLINE void fields_memory(struct fields *fields, struct codec *codec, struct event *event) {
    struct event_memory *memory = &event->memory;
    field_delta(fields, &event->time_ns, &codec->gpu_time_ns);
    field_delta(fields, &memory->launch, &codec->gpu_launch);
    field_u64(fields, &memory->address);
    field_u64(fields, &memory->bytes);
    field_u32(fields, &memory->device);
    field_u32(fields, &memory->kind);
    field_u32(fields, &memory->is_release);
    field_u32(fields, &memory->is_inherited);
}

ALWAYS_INLINE void fields_values(struct fields *fields, struct codec *codec, struct event *event) {
    struct event_values *values = &event->values;
    field_delta(fields, &event->time_ns, &codec->gpu_time_ns);
    field_u64(fields, &values->launch);
    field_u64(fields, &values->duration_ns);
    field_u32(fields, &values->device);
    field_u32(fields, &values->set);
    field_bytes(fields, &values->values);
}

/* A list starts with its length, so that reasons can be added. */
ALWAYS_INLINE void fields_by_reason(struct fields *fields, uint32_t *counts) {
    uint32_t length = STALL_REASON_COUNT;
    field_u32(fields, &length);
    if (!fields->writing)
        memset(counts, 0, STALL_REASON_COUNT * sizeof *counts);

    for (uint32_t i = 0; i < length && (fields->writing || fields_have_number(fields)); i++) {
        uint32_t dropped = 0;
        field_u32(fields, i < STALL_REASON_COUNT ? &counts[i] : &dropped);
    }
}

ALWAYS_INLINE void fields_pc_samples(struct fields *fields, struct event_pc_samples *samples) {
    field_u64(fields, &samples->function.cubin);
    field_u32(fields, &samples->function.symbol);
    field_u32(fields, &samples->function.registers);

    struct instruction *instruction = &samples->instruction;
    field_u32(fields, &instruction->offset);
    field_u32(fields, &instruction->kind);
    field_u32(fields, &instruction->mnemonic);
    field_u32(fields, &instruction->source.file);
    field_u32(fields, &instruction->source.line);
    field_u32(fields, &instruction->innermost.file);
    field_u32(fields, &instruction->innermost.line);

    field_u32(fields, &samples->unissued);
    fields_by_reason(fields, samples->sampled);
    fields_by_reason(fields, samples->charged);
}

ALWAYS_INLINE void fields_setup(struct fields *fields, struct kernel_setup *setup) {
    field_u32(fields, &setup->known);
    field_u32(fields, &setup->cache_config);
    field_u32(fields, &setup->shared_config_bytes);
    field_u32(fields, &setup->cluster_policy);
    field_u32(fields, &setup->max_cluster_size);
    field_u32(fields, &setup->max_active_clusters);
}

ALWAYS_INLINE void fields_launch_config(struct fields *fields, struct event_launch_config *event) {
    struct launch_config *config = &event->config;
    field_u32(fields, &event->id);
    field_u32(fields, &config->symbol);
    fields_triple(fields, config->grid);
    fields_triple(fields, config->block);
    field_u32(fields, &config->registers);
    field_u32(fields, &config->static_shared_bytes);
    field_u32(fields, &config->dynamic_shared_bytes);
    field_u32(fields, &config->local_bytes_per_thread);
    fields_triple(fields, config->cluster);
    field_u32(fields, &config->cooperative);

    field_u32(fields, &event->flags);
    field_double(fields, &event->blocks_per_sm);
    field_double(fields, &event->occupancy_percent);

    fields_setup(fields, &config->setup);
    field_u32(fields, &config->has_local_bytes);
    field_u32(fields, &config->has_carveout);
    field_u32(fields, &config->carveout_pct);
    field_u32(fields, &config->sm_count);
}

ALWAYS_INLINE void fields_metric_set(struct fields *fields, struct event_metric_set *set) {
    field_u32(fields, &set->id);
    field_u32(fields, &set->method);
    field_u32(fields, &set->lower_bound_roles);
    field_u32(fields, &set->count);

    if (!fields->writing) {
        set->count = MIN(set->count, METRIC_SET_MAX);
        set->entries = fields->entries;
    }

    for (uint32_t i = 0; i < set->count; i++) {
        struct metric_entry *entry = (struct metric_entry *)&set->entries[i];
        field_u32(fields, &entry->name);
        field_u32(fields, &entry->role);
        field_u32(fields, &entry->requested);
        field_u32(fields, &entry->launch_cost);
    }
}

ALWAYS_INLINE void fields_definition(struct fields *fields, struct event *event) {
    switch (event->type) {
    case EVENT_INFO:
        field_bytes(fields, &event->info.key);
        field_bytes(fields, &event->info.value);
        break;
    case EVENT_STRING:
        field_u32(fields, &event->string.id);
        field_bytes(fields, &event->string.text);
        break;
    case EVENT_THREAD:
        field_u32(fields, &event->thread);
        field_u32(fields, &event->thread_info.tid);
        field_u32(fields, &event->thread_info.name);
        field_u32(fields, &event->thread_info.is_main);
        break;
    case EVENT_NAME:
        field_u32(fields, &event->name.kind);
        field_u32(fields, &event->name.domain);
        field_u32(fields, &event->name.id);
        field_u32(fields, &event->name.name);
        break;
    case EVENT_DEVICE:
        field_u32(fields, &event->device.id);
        field_u32(fields, &event->device.name);
        field_u32(fields, &event->device.uuid);
        for (int i = 0; i < DEVICE_ATTRIBUTE_COUNT; i++)
            field_u64(fields, &event->device.attributes[i]);
        break;
    case EVENT_STREAM:
        field_u32(fields, &event->stream.id);
        field_u32(fields, &event->stream.device);
        field_u32(fields, &event->stream.context);
        field_u32(fields, &event->stream.cuda_id);
        break;
    case EVENT_LAUNCH_CONFIG:
        fields_launch_config(fields, &event->config);
        break;
    case EVENT_LAUNCH_CONTEXT:
        field_u32(fields, &event->launch_context.id);
        field_u32(fields, &event->launch_context.parent);
        field_u32(fields, &event->launch_context.domain);
        field_u32(fields, &event->launch_context.name);
        field_u32(fields, &event->launch_context.ordinal);
        field_u32(fields, &event->launch_context.is_start_end);
        fields_stack_use(fields, &event->launch_context.stack);
        fields_batch(fields, &event->launch_context.batch);
        break;
    case EVENT_FRAME:
        fields_frame(fields, &event->frame);
        break;
    case EVENT_METRIC_SET:
        fields_metric_set(fields, &event->metric_set);
        break;
    default:
        break;
    }
}

ALWAYS_INLINE void fields_event(struct fields *fields, struct codec *codec, struct event *event) {
    switch (event->type) {
    case EVENT_PUSH:
    case EVENT_POP:
    case EVENT_START:
    case EVENT_END:
    case EVENT_MARK:
        fields_host(fields, codec, event);
        fields_range(fields, &event->range);
        break;
    case EVENT_CALL:
    case EVENT_CALL_SO_FAR:
        fields_host(fields, codec, event);
        fields_call(fields, codec, &event->call);
        break;
    case EVENT_KERNEL:
    case EVENT_COPY:
    case EVENT_MEMSET:
        fields_work(fields, codec, event, &event->work);
        break;
    case EVENT_MEMORY:
        fields_memory(fields, codec, event);
        break;
    case EVENT_ALLOCATOR:
        fields_host(fields, codec, event);
        fields_allocator(fields, &event->allocator);
        break;
    case EVENT_COUNTERS:
    case EVENT_PM_SAMPLE:
        fields_values(fields, codec, event);
        break;
    case EVENT_OVERHEAD:
        fields_host(fields, codec, event);
        field_u64(fields, &event->overhead.duration_ns);
        field_u32(fields, &event->overhead.disturbs);
        break;
    case EVENT_CLOCKS:
        fields_host(fields, codec, event);
        field_u32(fields, &event->clocks.device);
        field_u32(fields, &event->clocks.sm_mhz);
        field_u32(fields, &event->clocks.memory_mhz);
        field_u64(fields, &event->clocks.throttle_reasons);
        break;
    case EVENT_WINDOW:
        fields_host(fields, codec, event);
        field_u32(fields, &event->window_open);
        break;
    case EVENT_GRAPH_NODE:
        fields_host(fields, codec, event);
        field_u64(fields, &event->graph_node.id);
        field_u64(fields, &event->graph_node.original);
        break;
    case EVENT_TRACING:
        fields_host(fields, codec, event);
        field_u32(fields, &event->tracing.is_on);
        break;
    case EVENT_STACK_SAMPLE:
        fields_host(fields, codec, event);
        field_u32(fields, &event->stack_sample.stack);
        field_u64(fields, &event->stack_sample.period_ns);
        break;
    case EVENT_OPTIMIZER_STEP:
        fields_host(fields, codec, event);
        field_u32(fields, &event->optimizer_step.stack);
        break;
    case EVENT_PC_SAMPLES:
        fields_pc_samples(fields, &event->pc_samples);
        break;
    case EVENT_PC_TOTALS:
        field_u64(fields, &event->pc_totals.samples);
        field_u64(fields, &event->pc_totals.dropped);
        field_u64(fields, &event->pc_totals.unattributed);
        field_u64(fields, &event->pc_totals.overflows);
        break;
    case EVENT_SUSPECT:
    case EVENT_HANG:
        fields_hang_event(fields, event);
        break;
    case EVENT_COLLECTIVE:
        fields_host(fields, codec, event);
        field_u64(fields, &event->collective.launch);
        fields_batch(fields, &event->collective.batch);
        break;
    case EVENT_COMMUNICATOR:
        fields_host(fields, codec, event);
        fields_communicator(fields, &event->communicator);
        break;
    case EVENT_MODEL_WORK:
        field_u32(fields, &event->model_work.type);
        fields_work(fields, codec, event, &event->model_work.record);
        break;
    case EVENT_MODEL:
        field_u32(fields, &event->model.id);
        field_u32(fields, &event->model.kind);
        field_u64(fields, &event->model.awaited_launch);
        field_u32(fields, &event->model.is_pending);
        break;
    case EVENT_TRIMMED:
        field_u64(fields, &event->time_ns);
        field_u64(fields, &event->trimmed.first_ns);
        break;
    case EVENT_SLOW_STEP:
        field_u64(fields, &event->time_ns);
        field_u64(fields, &event->slow_step.end_ns);
        field_u64(fields, &event->slow_step.duration_ns);
        field_u64(fields, &event->slow_step.usual_ns);
        break;
    case EVENT_WATERMARK:
        field_u64(fields, &event->time_ns);
        field_u64(fields, &event->watermark.launch);
        break;
    case EVENT_LOSS:
        field_u32(fields, &event->loss.kind);
        field_u64(fields, &event->loss.count);
        break;
    case EVENT_WARNING:
    case EVENT_SNAPSHOT:
        field_bytes(fields, &event->bytes);
        break;
    case EVENT_THREAD_RESET:
        fields_host(fields, codec, event);
        break;
    case EVENT_FINISH:
        fields_host(fields, codec, event);
        field_u64(fields, &event->snapshot_offset);
        break;
    default:
        fields_definition(fields, event);
    }
}

/* Room for the fields whose size has no small limit. */
static size_t variable_bytes(const struct event *event) {
    switch (event->type) {
    case EVENT_INFO:
        return event->info.key.size + event->info.value.size;
    case EVENT_STRING:
        return event->string.text.size;
    case EVENT_METRIC_SET:
        return (size_t)event->metric_set.count * 4 * WIRE_VARINT_MAX_BYTES;
    case EVENT_COUNTERS:
    case EVENT_PM_SAMPLE:
        return event->values.values.size;
    case EVENT_WARNING:
    case EVENT_SNAPSHOT:
        return event->bytes.size;
    default:
        return 0;
    }
}

/* A record is its type, the size of its payload, and the payload. */
void codec_encode(struct codec *codec, const struct event *event, struct buffer *block) {
    size_t tail_bytes = variable_bytes(event);
    unsigned char *record = (unsigned char *)buffer_reserve(block, MAX_FIXED_BYTES + tail_bytes);
    if (!record)
        return;

    unsigned char *payload = record + 2;
    struct fields fields = {.writing = true, .out = payload, .nonzero_end = payload};
    fields_event(&fields, codec, (struct event *)event);

    /* Zero fields at the end need no bytes. The zeros that end a text or an array do. */
    const unsigned char *end = tail_bytes ? fields.out : fields.nonzero_end;
    size_t size = (size_t)(end - payload);

    /* The size nearly always fits the one byte that was left for it. */
    record[0] = (unsigned char)event->type;
    record[1] = (unsigned char)size;
    if (UNLIKELY(size >= 0x80)) {
        unsigned char prefix[WIRE_VARINT_MAX_BYTES];
        size_t prefix_bytes = (size_t)(wire_store(prefix, size) - prefix);
        payload = memmove(record + 1 + prefix_bytes, payload, size);
        memcpy(record + 1, prefix, prefix_bytes);
    }
    buffer_commit(block, (size_t)(payload - record) + size);
}

/* Returns the next record's payload. Its type and its size nearly always have one byte each. */
ALWAYS_INLINE struct wire_reader take_record(struct wire_reader *records, uint64_t *type) {
    const unsigned char *head = records->next;
    uint64_t size;
    if (LIKELY(wire_remaining(records) >= 2 && (head[0] | head[1]) < 0x80)) {
        *type = head[0];
        size = head[1];
        records->next += 2;
    } else {
        *type = wire_get(records);
        size = wire_get(records);
    }
    return wire_take(records, size);
}

int codec_decode(const void *block, size_t size, struct event_sink sink) {
    struct metric_entry entries[METRIC_SET_MAX];
    struct wire_reader records = wire_reader_of(block, size);
    struct codec codec = {0};
    struct event event = {0};

    while (wire_remaining(&records)) {
        uint64_t type;
        struct wire_reader payload = take_record(&records, &type);
        if (UNLIKELY(records.overrun))
            return -EBADMSG;
        if (UNLIKELY(!type || type >= EVENT_TYPE_COUNT))
            continue;

        struct fields fields = fields_to_read(payload, entries);
        event_begin(&event, (enum event_type)type, 0, 0);
        fields_event(&fields, &codec, &event);
        int code = sink.accept(sink.context, &event);
        if (code)
            return code;
    }
    return 0;
}
