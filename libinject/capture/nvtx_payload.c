/* NVTX's payload extension. Its ranges share their stacks with the plain ones, so they must be
 * followed even though their structured payloads are not decoded. The layouts and numbers below are
 * from nvToolsExtPayload.h, which older toolkits lack. */
#include <string.h>

#include "capture/nvtx.h"
#include "capture/ranges.h"

#define PAYLOAD_MODULE 2
#define PAYLOAD_ENTRY_TYPE_CSTRING 75
#define SCHEMA_HAS_NAME (1 << 1)
#define SCHEMA_HAS_ID (1 << 8)
/* Ids that the tool hands out start here, so a schema's id can carry its name's symbol. */
#define DYNAMIC_SCHEMA_START (1ULL << 32)

enum slot { REGISTER_SCHEMA, REGISTER_ENUM, MARK, PUSH, POP, START, END, IS_ENABLED, SLOT_COUNT };

struct extension_module {
    uint16_t nvtx_version;
    uint16_t size;
    uint16_t module;
    uint16_t compatibility;
    size_t segment_count;
    struct {
        size_t id;
        size_t slot_count;
        intptr_t *slots;
    } *segments;
};

struct schema {
    uint64_t fields;
    const char *name;
    uint64_t type;
    uint64_t flags;
    const void *entries;
    size_t entry_count;
    size_t static_size;
    size_t pack_alignment;
    uint64_t id;
};

struct payload {
    uint64_t schema;
    size_t size;
    const void *data;
};

static uint64_t register_schema(const struct symbol *domain, const struct schema *schema) {
    if (schema && schema->fields & SCHEMA_HAS_ID)
        return schema->id;
    return DYNAMIC_SCHEMA_START +
           symbol_intern(schema && schema->fields & SCHEMA_HAS_NAME ? schema->name : "")->id;
}

/* A string payload, else the schema's name. `text` holds 256 bytes. */
static const char *name_of(const struct payload *payloads, size_t count, char *text) {
    const char *name = "";
    for (size_t i = 0; payloads && i < count; i++) {
        if (payloads[i].schema == PAYLOAD_ENTRY_TYPE_CSTRING && payloads[i].data) {
            size_t size = strnlen(payloads[i].data, MIN(payloads[i].size, 255));
            *(char *)mempcpy(text, payloads[i].data, size) = '\0';
            return text;
        }
        if (!*name && payloads[i].schema >> 32 == 1)
            name = symbol_by_id((uint32_t)payloads[i].schema)->text;
    }
    return *name ? name : "(payload)";
}

static void mark(const struct symbol *domain, const struct payload *payloads, size_t count) {
    char text[256];
    ranges_mark(domain ? domain->id : 0, name_of(payloads, count, text), NULL);
}

static int push(const struct symbol *domain, const struct payload *payloads, size_t count) {
    char text[256];
    return ranges_push(domain ? domain->id : 0, name_of(payloads, count, text), NULL);
}

static int pop(const struct symbol *domain, const struct payload *payloads, size_t count) {
    return ranges_pop(domain ? domain->id : 0);
}

static uint64_t start(const struct symbol *domain, const struct payload *payloads, size_t count) {
    char text[256];
    return ranges_start(domain ? domain->id : 0, name_of(payloads, count, text), NULL);
}

static void end(const struct symbol *domain, uint64_t id, const struct payload *payloads,
                size_t count) {
    ranges_end(id);
}

static uint8_t is_enabled(const struct symbol *domain) {
    return 1;
}

bool nvtx_connect_extension(void *argument) {
    const struct extension_module *module = argument;
    if (!module || module->module != PAYLOAD_MODULE || !module->segment_count ||
        module->segments->slot_count < SLOT_COUNT)
        return false;
    intptr_t *slots = module->segments->slots;
    slots[REGISTER_SCHEMA] = (intptr_t)register_schema;
    slots[MARK] = (intptr_t)mark;
    slots[PUSH] = (intptr_t)push;
    slots[POP] = (intptr_t)pop;
    slots[START] = (intptr_t)start;
    slots[END] = (intptr_t)end;
    slots[IS_ENABLED] = (intptr_t)is_enabled;
    return true;
}
