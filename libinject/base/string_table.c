#include "base/string_table.h"

#include <string.h>

/* Finds the text, or leaves in *key where it belongs. Colliding hashes take the next key. */
static uint32_t probe(const struct string_table *table, const char *text, size_t size,
                      uint64_t *key) {
    *key = hash_bytes(text, size);
    for (const uint32_t *id; (id = map_find(&table->ids, *key)); ++*key) {
        const char *known = table->texts.items[*id - 1];
        if (strncmp(known, text, size) == 0 && !known[size])
            return *id;
    }
    return STRING_NONE;
}

uint32_t string_table_find(const struct string_table *table, const char *text, size_t size) {
    uint64_t key;
    return size ? probe(table, text, size, &key) : 0;
}

uint32_t string_table_add(struct string_table *table, const char *text, size_t size) {
    size = size ? strnlen(text, size) : 0;
    if (!size)
        return 0;
    uint64_t key;
    uint32_t found = probe(table, text, size, &key);
    if (found != STRING_NONE)
        return found;
    table->ids.value_size = sizeof(uint32_t);
    if (!vector_reserve(&table->texts, table->texts.count + 1))
        return STRING_NONE;
    char *copy = strndup(text, size);
    uint32_t *id = copy ? map_insert(&table->ids, key) : NULL;
    if (!id) {
        free(copy);
        return STRING_NONE;
    }
    table->texts.items[table->texts.count++] = copy;
    table->size_bytes += size;
    *id = (uint32_t)table->texts.count;
    return *id;
}

uint32_t string_table_add_text(struct string_table *table, const char *text) {
    return string_table_add(table, text, strlen(text));
}

void string_table_free(struct string_table *table) {
    VECTOR_FOR_EACH (text, &table->texts)
        free(*text);
    vector_free(&table->texts);
    map_free(&table->ids);
    table->size_bytes = 0;
}
