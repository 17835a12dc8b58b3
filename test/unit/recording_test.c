/* Recordings: whole, cut at every byte, and damaged at every byte. */
#include "core/recording/codec.h"
#include "core/recording/layout.h"
#include "core/recording/reader.h"
#include "core/recording/writer.h"
#include "scratch.h"

#define BLOCK_COUNT 6
#define BLOCK_EVENTS 20

struct field {
    enum event_type type;
    size_t offset;
    size_t size;
};

#define FIELD(type, member)                                                                        \
    {type, offsetof(struct event, member), sizeof(((struct event *)NULL)->member)}
/* From the first member to the last, which have no padding among them. */
#define FIELDS(type, first, last)                                                                  \
    {type, offsetof(struct event, first),                                                          \
     offsetof(struct event, last) + sizeof(((struct event *)NULL)->last) -                         \
         offsetof(struct event, first)}
#define HOST(type) FIELDS(type, thread, time_ns)

/* The numbers that each kind of event holds. */
static const struct field fields[] = {
    FIELD(EVENT_THREAD, thread),
    FIELD(EVENT_THREAD, thread_info),
    FIELD(EVENT_NAME, name),
    FIELDS(EVENT_DEVICE, device.id, device.uuid),
    FIELD(EVENT_DEVICE, device.attributes),
    FIELD(EVENT_STREAM, stream),
    FIELDS(EVENT_LAUNCH_CONFIG, config.id, config.flags),
    FIELDS(EVENT_LAUNCH_CONFIG, config.blocks_per_sm, config.occupancy_percent),
    HOST(EVENT_PUSH),
    FIELDS(EVENT_PUSH, range.domain, range.call_stack),
    HOST(EVENT_CALL),
    FIELDS(EVENT_CALL, call.name, call.result),
    FIELD(EVENT_CALL, call.stack),
    HOST(EVENT_CALL_SO_FAR),
    FIELDS(EVENT_CALL_SO_FAR, call.name, call.duration_ns),
    FIELD(EVENT_CALL_SO_FAR, call.stack),
    FIELDS(EVENT_LAUNCH_CONTEXT, launch_context.id, launch_context.stack),
    HOST(EVENT_COMMUNICATOR),
    FIELDS(EVENT_COMMUNICATOR, communicator.id, communicator.quiet_ns),
    FIELD(EVENT_FRAME, frame.id),
    FIELDS(EVENT_FRAME, frame.frame.parent, frame.frame.build_id),
    FIELD(EVENT_FRAME, frame.frame.address),
    HOST(EVENT_STACK_SAMPLE),
    FIELD(EVENT_STACK_SAMPLE, stack_sample.stack),
    FIELD(EVENT_STACK_SAMPLE, stack_sample.period_ns),
    HOST(EVENT_OPTIMIZER_STEP),
    FIELD(EVENT_OPTIMIZER_STEP, optimizer_step),
    FIELDS(EVENT_PC_SAMPLES, pc_samples.function, pc_samples.unissued),
    FIELD(EVENT_PC_TOTALS, pc_totals),
    FIELD(EVENT_KERNEL, time_ns),
    FIELDS(EVENT_KERNEL, work.launch, work.launch_context),
    FIELD(EVENT_COPY, time_ns),
    FIELDS(EVENT_COPY, work.launch, work.launch_context),
    FIELDS(EVENT_COPY, work.bytes, work.destination_kind),
    FIELDS(EVENT_LAUNCH_CONTEXT, launch_context.id, launch_context.is_start_end),
    HOST(EVENT_GRAPH_NODE),
    FIELD(EVENT_GRAPH_NODE, graph_node),
    FIELD(EVENT_MEMORY, time_ns),
    FIELDS(EVENT_MEMORY, memory.launch, memory.is_inherited),
    HOST(EVENT_ALLOCATOR),
    FIELD(EVENT_ALLOCATOR, allocator),
    FIELD(EVENT_PM_SAMPLE, time_ns),
    FIELDS(EVENT_PM_SAMPLE, values.launch, values.set),
    HOST(EVENT_OVERHEAD),
    FIELDS(EVENT_OVERHEAD, overhead.duration_ns, overhead.disturbs),
    HOST(EVENT_CLOCKS),
    FIELDS(EVENT_CLOCKS, clocks.device, clocks.memory_mhz),
    FIELD(EVENT_CLOCKS, clocks.throttle_reasons),
    FIELDS(EVENT_WATERMARK, time_ns, watermark.launch),
    FIELD(EVENT_LOSS, loss.kind),
    FIELD(EVENT_LOSS, loss.count),
};

/* A recording of random events, and what was last read of it. */
struct specimen {
    struct recording_writer writer;
    struct buffer file;
    size_t block_starts[BLOCK_COUNT + 1];
    uint64_t written[BLOCK_COUNT][BLOCK_EVENTS]; /* digests */
    VECTOR(uint64_t) read;
    struct recording_damage damage;
};

/* Many bytes are 0, so that numbers come in all widths. */
static void fill_field(struct event *event, const struct field *field, uint64_t *seed) {
    unsigned char *bytes = (unsigned char *)event + field->offset;
    for (size_t i = 0; i < field->size; i++) {
        *seed = hash_combine(*seed, i);
        if (*seed & 0x100)
            bytes[i] = (unsigned char)*seed;
    }
}

static struct event random_event(uint64_t seed) {
    static const char text[] = "any bytes\0\xff, even a block's magic number: \xfe\xc0\x42\x4b";
    if (seed % 10 == 0)
        return (struct event){EVENT_WARNING, .bytes = {text, seed % sizeof text}};

    struct event event;
    memset(&event, 0, sizeof event);
    event.type = fields[(seed >> 8) % ARRAY_SIZE(fields)].type;
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
        if (field->type == event.type)
            fill_field(&event, field, &seed);
    return event;
}

static uint64_t digest(const struct event *event) {
    uint64_t hash = 0;
    if (event->type == EVENT_WARNING)
        hash = hash_bytes(event->bytes.data, event->bytes.size);

    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
        if (field->type == event->type)
            hash = hash_combine(hash, hash_bytes((const char *)event + field->offset, field->size));
    return hash_combine(hash, event->type);
}

static void specimen_write(struct specimen *specimen, uint64_t seed) {
    struct error error;
    *specimen = (struct specimen){0};
    assert_int_equal(recording_create(&specimen->writer, "specimen", &error), 0);

    for (size_t block = 0; block < BLOCK_COUNT; block++) {
        specimen->block_starts[block] = specimen->writer.size_bytes;
        for (size_t i = 0; i < BLOCK_EVENTS; i++) {
            seed = hash_combine(seed, i);
            struct event event = random_event(seed);
            specimen->written[block][i] = digest(&event);
            assert_int_equal(recording_append(&specimen->writer, &event, &error), 0);
        }
        assert_int_equal(recording_flush(&specimen->writer, &error), 0);
    }

    specimen->block_starts[BLOCK_COUNT] = specimen->writer.size_bytes;
    recording_close(&specimen->writer);
    assert_int_equal(file_read(specimen->writer.path, SIZE_MAX, &specimen->file, &error), 0);
}

static void specimen_free(struct specimen *specimen) {
    unlink(specimen->writer.path);
    buffer_free(&specimen->file);
    vector_free(&specimen->read);
}

static int keep_digest(void *context, const struct event *event) {
    struct specimen *specimen = context;
    return vector_push(&specimen->read, digest(event)) ? 0 : -ENOMEM;
}

static int specimen_read(struct specimen *specimen, size_t size) {
    struct error error;
    specimen->read.count = 0;
    scratch_write(specimen->writer.path, specimen->file.data, size);
    return recording_read(specimen->writer.path, (struct event_sink){keep_digest, specimen},
                          &specimen->damage, &error);
}

/* That exactly the blocks outside [first, end) were read. */
static void assert_read_all_but(const struct specimen *specimen, size_t first, size_t end) {
    assert_int_equal(specimen->read.count, (BLOCK_COUNT - (end - first)) * BLOCK_EVENTS);
    for (size_t i = 0; i < specimen->read.count; i++) {
        size_t block = i / BLOCK_EVENTS;
        if (block >= first)
            block += end - first;
        assert_int_equal(specimen->read.items[i], specimen->written[block][i % BLOCK_EVENTS]);
    }
}

static size_t block_at(const struct specimen *specimen, size_t offset) {
    size_t block = 0;
    while (block < BLOCK_COUNT && specimen->block_starts[block + 1] <= offset)
        block++;
    return block;
}

static void flip_bit(struct specimen *specimen, size_t offset, unsigned bit) {
    specimen->file.data[offset] = (char)(specimen->file.data[offset] ^ (1 << bit));
}

static void what_is_written_is_what_is_read(void **state) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct specimen specimen;
        specimen_write(&specimen, seed);
        assert_int_equal(specimen_read(&specimen, specimen.file.size), 0);
        assert_read_all_but(&specimen, 0, 0);
        assert_int_equal(specimen.damage.skipped_bytes + specimen.damage.trailing_bytes, 0);
        specimen_free(&specimen);
    }
}

static void cut_at_any_byte_a_recording_gives_its_whole_blocks(void **state) {
    struct specimen specimen;
    specimen_write(&specimen, 1);

    for (size_t size = 0; size < specimen.file.size; size++) {
        size_t block = block_at(&specimen, size);
        assert_int_equal(specimen_read(&specimen, size), 0);
        assert_read_all_but(&specimen, block, BLOCK_COUNT);
        assert_int_equal(specimen.damage.skipped_bytes, 0);
        assert_int_equal(specimen.damage.trailing_bytes,
                         subtract_or_zero(size, specimen.block_starts[block]));
    }
    specimen_free(&specimen);
}

static void damage_at_any_byte_costs_one_block_and_is_measured(void **state) {
    struct specimen specimen;
    specimen_write(&specimen, 1);

    for (size_t at = sizeof(struct recording_header); at < specimen.file.size; at++) {
        size_t block = block_at(&specimen, at);
        flip_bit(&specimen, at, at % 8);
        assert_int_equal(specimen_read(&specimen, specimen.file.size), 0);
        flip_bit(&specimen, at, at % 8);

        assert_read_all_but(&specimen, block, block + 1);
        assert_int_equal(specimen.damage.first_offset, specimen.block_starts[block]);
        assert_int_equal(specimen.damage.skipped_bytes + specimen.damage.trailing_bytes,
                         specimen.block_starts[block + 1] - specimen.block_starts[block]);
    }
    specimen_free(&specimen);
}

static void a_damaged_header_is_refused_or_costs_nothing(void **state) {
    struct specimen specimen;
    specimen_write(&specimen, 1);

    for (size_t bit = 0; bit < 8 * sizeof(struct recording_header); bit++) {
        flip_bit(&specimen, bit / 8, bit % 8);
        if (specimen_read(&specimen, specimen.file.size) != -EINVAL)
            assert_read_all_but(&specimen, 0, 0);
        flip_bit(&specimen, bit / 8, bit % 8);
    }
    specimen_free(&specimen);
}

struct encoder {
    struct codec codec;
    struct buffer bytes;
};

static int encode(void *context, const struct event *event) {
    struct encoder *encoder = context;
    codec_encode(&encoder->codec, event, &encoder->bytes);
    return 0;
}

static struct buffer decode_and_encode(const void *records, size_t size) {
    struct encoder encoder = {0};
    assert_int_equal(codec_decode(records, size, (struct event_sink){encode, &encoder}), 0);
    return encoder.bytes;
}

static void reading_then_writing_random_records_is_stable(void **state) {
    enum { FIELD_BYTES = 64 };
    for (uint64_t seed = 0; seed < 3000; seed++) {
        unsigned char type = (unsigned char)(seed % (EVENT_TYPE_COUNT - 1) + 1);
        unsigned char record[2 + FIELD_BYTES] = {type, FIELD_BYTES};
        for (size_t i = 2; i < sizeof record; i++)
            record[i] = (unsigned char)hash_combine(seed, i);

        struct buffer first = decode_and_encode(record, sizeof record);
        struct buffer second = decode_and_encode(first.data, first.size);
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.data, second.data, first.size);
        buffer_free(&first);
        buffer_free(&second);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_what_is_read),
        cmocka_unit_test(cut_at_any_byte_a_recording_gives_its_whole_blocks),
        cmocka_unit_test(damage_at_any_byte_costs_one_block_and_is_measured),
        cmocka_unit_test(a_damaged_header_is_refused_or_costs_nothing),
        cmocka_unit_test(reading_then_writing_random_records_is_stable),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_remove);
}
