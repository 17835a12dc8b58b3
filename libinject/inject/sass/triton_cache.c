#include "inject/sass/triton_cache.h"

#include <dirent.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "core/names/source_file.h"
#include "inject/stacks/memory_reader.h"

#define SEARCH_LIMIT_NS (SECOND_NS / 2)
#define ALL_SEARCHES_LIMIT_NS (5 * SECOND_NS)
#define MAX_PTX_BYTES (32U << 20)
#define MAX_VARIABLES 65536

/* Triton cuts the names of its files to this. */
#define MAX_NAME_BYTES 150

/* Triton takes the first that is set. All are searched, since torch.compile sets the first while
 * the program runs. */
static const struct {
    const char *assignment;
    const char *folder;
} cache_places[] = {
    {"TRITON_CACHE_DIR=", ""},
    {"TRITON_HOME=", "/.triton/cache"},
    {"HOME=", "/.triton/cache"},
};

struct search {
    const struct cubin *cubin;
    const char *kernel;
    uint64_t deadline_ns;
    struct buffer ptx;
};

/* Writes a variable's value into PATH_MAX bytes. getenv could crash while another thread is in
 * setenv. This can at worst give a wrong path, under which no cubin matches. */
static bool read_variable(const char *assignment, char *value) {
    struct memory_reader *reader = malloc(sizeof *reader);
    if (!reader || !memory_reader_open(reader)) {
        free(reader);
        return false;
    }

    bool is_found = false;
    size_t size = strlen(assignment);
    uintptr_t entries = memory_read_word(reader, (uintptr_t)&environ);
    for (size_t i = 0; i < MAX_VARIABLES && !is_found; i++) {
        uintptr_t entry = memory_read_word(reader, entries + i * sizeof(char *));
        if (!entry)
            break;
        is_found = memory_read_text(reader, entry, value, size + 1) &&
                   text_equal(value, assignment) &&
                   memory_read_text(reader, entry + size, value, PATH_MAX);
    }

    memory_reader_close(reader);
    free(reader);
    return is_found;
}

static bool has_same_bytes(const char *path, const struct cubin *cubin) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || (size_t)status.st_size != cubin->size)
        return false;

    struct buffer file = {0};
    bool is_same = !file_read(path, cubin->size, &file, &(struct error){0}) &&
                   file.size == cubin->size && memcmp(file.data, cubin->bytes, file.size) == 0;
    buffer_free(&file);
    return is_same;
}

static bool search_folder(struct search *search, const char *directory, const char *folder) {
    char path[PATH_MAX];
    struct error error;
    if (file_path(path, &error, "%s/%s/%.*s.cubin", directory, folder, MAX_NAME_BYTES,
                  search->kernel) ||
        !has_same_bytes(path, search->cubin))
        return false;

    text_format(strrchr(path, '.'), sizeof ".ptx", ".ptx");
    buffer_truncate(&search->ptx, 0);
    return file_is_regular(path) && !file_read(path, MAX_PTX_BYTES, &search->ptx, &error) &&
           search->ptx.size;
}

static bool search_directory(struct search *search, const char *directory) {
    DIR *entries = opendir(directory);
    if (!entries)
        return false;

    bool is_found = false;
    while (!is_found && clock_now_ns() < search->deadline_ns) {
        const struct dirent *entry = readdir(entries);
        if (!entry)
            break;
        is_found = entry->d_name[0] != '.' && search_folder(search, directory, entry->d_name);
    }

    closedir(entries);
    return is_found;
}

static bool search_places(struct search *search) {
    for (size_t i = 0; i < ARRAY_SIZE(cache_places); i++) {
        char value[PATH_MAX];
        char directory[PATH_MAX];
        if (read_variable(cache_places[i].assignment, value) &&
            !file_path(directory, &(struct error){0}, "%s%s", value, cache_places[i].folder) &&
            search_directory(search, directory))
            return true;
    }
    return false;
}

/* Locked. NULL once time or memory has run out. */
static const struct ptx_calls *calls_of(struct triton_cache *cache, uint64_t crc,
                                        const struct cubin *cubin, const char *kernel) {
    struct ptx_calls *calls = map_find(&cache->searched, crc);
    if (calls || cache->spent_ns >= ALL_SEARCHES_LIMIT_NS)
        return calls;

    calls = map_insert(&cache->searched, crc);
    uint64_t start_ns = clock_now_ns();
    struct search search = {cubin, kernel, start_ns + SEARCH_LIMIT_NS};
    if (calls && search_places(&search))
        ptx_calls_read(calls, search.ptx.data);

    buffer_free(&search.ptx);
    cache->spent_ns += clock_now_ns() - start_ns;
    return calls;
}

/* Whether the code comes from several files, one of them installed Python, and none of it counts
 * for a caller. */
static bool lacks_callers(const struct kernel_code *code) {
    for (uint32_t i = 0; i < code->count; i++)
        if (code->lines[i].source.file != code->lines[i].innermost.file)
            return false;

    VECTOR_FOR_EACH (path, &code->files.texts)
        if (text_ends_with(*path, ".py") && source_file_is_installed(*path))
            return code->files.texts.count > 1;
    return false;
}

void triton_cache_init(struct triton_cache *cache) {
    *cache = (struct triton_cache){PTHREAD_MUTEX_INITIALIZER, MAP_OF(struct ptx_calls)};
}

void triton_cache_add_callers(struct triton_cache *cache, uint64_t crc, const struct cubin *cubin,
                              const struct code_place *place, struct kernel_code *code) {
    if (!lacks_callers(code))
        return;

    pthread_mutex_lock(&cache->mutex);
    const struct ptx_calls *calls = calls_of(cache, crc, cubin, place->kernel);
    pthread_mutex_unlock(&cache->mutex);

    if (calls)
        ptx_calls_apply(calls, cubin, place->section, code);
}
