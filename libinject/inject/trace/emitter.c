#include "inject/trace/emitter.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "inject/stacks/frame_table.h"

#define MAX_CACHED_ADDRESSES 100000
#define THREAD_NAME_BYTES 16 /* as Linux has them */

struct known_device {
    bool described;
    bool has_worked; /* since its clocks were last read */
    bool asked_nvml;
    void *nvml_device;
    char uuid[sizeof((struct device_description *)0)->uuid];
};

void emitter_init(struct emitter *emitter, const struct tracer *tracer, struct event_sink sink) {
    *emitter = (struct emitter){
        .tracer = tracer,
        .sink = sink,
        .symbols = MAP_OF(uint32_t),
        .addresses = MAP_OF(uint32_t),
        .configs = MAP_OF(uint32_t),
        .devices = MAP_OF(struct known_device),
    };
    stream_ids_init(&emitter->streams);
}

/* The key's value, zeroed if it is new. Nearly every key is known, and map_find is inline. */
static void *slot_for(struct emitter *emitter, struct map *map, uint64_t key) {
    void *slot = map_find(map, key);
    if (slot)
        return slot;

    slot = map_insert(map, key);
    emitter_check(emitter, slot);
    return slot;
}

uint32_t emitter_string(struct emitter *emitter, const char *text) {
    size_t known_count = emitter->strings.texts.count;
    uint32_t id = string_table_add_text(&emitter->strings, text);
    if (!emitter_check(emitter, id != STRING_NONE))
        return 0;

    if (id > known_count)
        emitter_send(emitter,
                     &(struct event){.type = EVENT_STRING, .string = {id, event_text(text)}});
    return id;
}

uint32_t emitter_symbol(struct emitter *emitter, uint32_t symbol_id) {
    if (!symbol_id)
        return 0;
    uint32_t *id = slot_for(emitter, &emitter->symbols, symbol_id);
    if (!id)
        return 0;

    if (!*id)
        *id = emitter_string(emitter, symbol_by_id(symbol_id)->text);
    return *id;
}

uint32_t emitter_cupti_string(struct emitter *emitter, const char *text) {
    if (emitter->addresses.count > MAX_CACHED_ADDRESSES)
        map_free(&emitter->addresses);
    uint32_t *id = slot_for(emitter, &emitter->addresses, hash_combine(0, (uintptr_t)text));
    if (!id)
        return 0;

    /* An address can be used again for another text. */
    text = text_or(text, "(unknown)");
    if (!text_equal(string_table_text(&emitter->strings, *id), text))
        *id = emitter_string(emitter, text);
    return *id;
}

/* Numbered steps would use up every name in a long run, so from half-way on they share one. */
static bool is_late_step(const struct emitter *emitter, const char *name) {
    return emitter->range_name_count >= EMITTER_MAX_RANGE_NAMES / 2 && emitter->step &&
           step_name_fits(emitter->step, name);
}

static uint32_t add_range_name(struct emitter *emitter, const char *name) {
    if (is_late_step(emitter, name)) {
        if (!emitter->late_step_name)
            emitter->late_step_name = emitter_string(emitter, name);
        return emitter->late_step_name;
    }

    size_t size = strlen(name);
    if (emitter->range_name_count < EMITTER_MAX_RANGE_NAMES &&
        emitter->range_name_bytes + size <= EMITTER_MAX_RANGE_NAME_BYTES) {
        emitter->range_name_count++;
        emitter->range_name_bytes += size;
        return emitter_string(emitter, name);
    }

    if (!emitter->reported_name_limit)
        emitter_warn(emitter,
                     "past the limit of %d range names or 16 MiB of them, new ones are recorded "
                     "as '" OTHER_NAMES "'; put what varies in the range's payload",
                     EMITTER_MAX_RANGE_NAMES);
    emitter->reported_name_limit = true;
    return emitter_string(emitter, OTHER_NAMES);
}

uint32_t emitter_range_name(struct emitter *emitter, const char *name) {
    uint32_t id = string_table_find(&emitter->strings, name, strlen(name));
    if (id != STRING_NONE)
        return id;

    char scratch[RANGE_NAME_MAX_BYTES + 1];
    const char *folded = range_name_fold(name, scratch);
    id = string_table_find(&emitter->strings, folded, strlen(folded));
    if (id != STRING_NONE)
        return id;

    return add_range_name(emitter, folded);
}

uint32_t emitter_thread_name(struct emitter *emitter, const char *name) {
    uint32_t id = string_table_find(&emitter->strings, name, strlen(name));
    if (id != STRING_NONE)
        return id;

    if (emitter->thread_name_count < EMITTER_MAX_THREAD_NAMES) {
        emitter->thread_name_count++;
        return emitter_string(emitter, name);
    }

    char stem[THREAD_NAME_BYTES];
    text_format(stem, sizeof stem, "%.*s", (int)strcspn(name, "0123456789"), name);
    return emitter_range_name(emitter, stem);
}

static void drop_varying_fields(struct emitter *emitter, struct launch_config *config) {
    if (!emitter->reported_config_limit)
        emitter_warn(emitter,
                     "past the limit of %d launch shapes, new ones are recorded without their "
                     "grid and dynamic shared memory",
                     EMITTER_MAX_CONFIGS);
    emitter->reported_config_limit = true;

    memset(config->grid, 0, sizeof config->grid);
    config->dynamic_shared_bytes = 0;
}

uint32_t emitter_config(struct emitter *emitter, struct launch_config *config) {
    uint32_t *id = map_find(&emitter->configs, hash_bytes(config, sizeof *config));
    if (id)
        return *id;

    if (emitter->configs.count >= EMITTER_MAX_CONFIGS)
        drop_varying_fields(emitter, config);
    id = slot_for(emitter, &emitter->configs, hash_bytes(config, sizeof *config));
    if (!id)
        return 0;

    if (!*id) {
        *id = (uint32_t)emitter->configs.count;
        emitter_send(emitter,
                     &(struct event){.type = EVENT_LAUNCH_CONFIG, .config = {*id, *config}});
    }
    return *id;
}

static uint32_t optional_string(struct emitter *emitter, const char *text) {
    return text ? emitter_string(emitter, text) : 0;
}

void emitter_send_frames(struct emitter *emitter, uint32_t last_id) {
    while (emitter->frame_count < last_id) {
        emitter->frame_count++;
        const struct frame_node *node = frame_table_node(emitter->frame_count);
        const struct frame_text *text = &node->frame;

        struct frame frame = {node->parent, text->kind, .line = text->line,
                              .address = text->address};
        frame.name = optional_string(emitter, text->name);
        frame.file = optional_string(emitter, text->file);
        frame.class_name = optional_string(emitter, text->class_name);
        frame.input_shapes = optional_string(emitter, text->input_shapes);
        frame.input_types = optional_string(emitter, text->input_types);
        frame.build_id = optional_string(emitter, text->build_id);
        emitter_send(emitter,
                     &(struct event){.type = EVENT_FRAME, .frame = {emitter->frame_count, frame}});
    }
}

static struct known_device *describe_device(struct emitter *emitter, uint32_t id) {
    struct known_device *device = slot_for(emitter, &emitter->devices, id);
    if (!device || device->described)
        return device;

    struct device_description description;
    driver_describe_device(&emitter->tracer->driver, (int)id, &description);
    device->described = true;
    memcpy(device->uuid, description.uuid, sizeof device->uuid);

    struct event event = {.type = EVENT_DEVICE, .device.id = id};
    event.device.name = emitter_string(emitter, description.name);
    event.device.uuid = emitter_string(emitter, description.uuid);
    memcpy(event.device.attributes, description.attributes, sizeof description.attributes);
    emitter_send(emitter, &event);
    return device;
}

void emitter_device(struct emitter *emitter, uint32_t device) {
    describe_device(emitter, device);
}

uint32_t emitter_stream(struct emitter *emitter, uint32_t device, uint32_t context,
                        uint32_t cuda_id) {
    uint64_t key = hash_combine((uint64_t)device << 32 | context, cuda_id);
    struct known_stream *stream = slot_for(emitter, &emitter->streams.known, key);
    if (!stream)
        return 0;

    if (!stream->id) {
        stream->id = stream_ids_take(&emitter->streams);
        stream->device = describe_device(emitter, device);
        emitter_send(emitter, &(struct event){.type = EVENT_STREAM,
                                              .stream = {stream->id, device, context, cuda_id}});
    }

    stream->has_worked = true;
    if (stream->device)
        stream->device->has_worked = true;
    return stream->id;
}

static void send_clocks(struct emitter *emitter, const struct known_device *device) {
    struct event event = {.type = EVENT_CLOCKS, .time_ns = clock_now_ns()};
    event.clocks.device = (uint32_t)map_key_of(device);
    if (device->nvml_device && nvml_read_clocks(&emitter->nvml, device->nvml_device, &event.clocks))
        emitter_send(emitter, &event);
}

bool emitter_clocks(struct emitter *emitter) {
    bool any_has_worked = false;
    MAP_FOR_EACH (struct known_device, device, &emitter->devices) {
        if (!device->asked_nvml)
            device->nvml_device = nvml_find_device(&emitter->nvml, device->uuid);
        device->asked_nvml = true;
        if (!device->has_worked)
            continue;

        send_clocks(emitter, device);
        device->has_worked = false;
        any_has_worked = true;
    }
    return any_has_worked;
}

void emitter_loss(struct emitter *emitter, enum loss_kind kind, uint64_t count) {
    emitter_send(emitter, &(struct event){.type = EVENT_LOSS, .loss = {kind, count}});
}

void emitter_warn(struct emitter *emitter, const char *format, ...) {
    char text[WARNING_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);

    log_message("%s", text);
    emitter_send(emitter, &(struct event){.type = EVENT_WARNING, .bytes = event_text(text)});
}
