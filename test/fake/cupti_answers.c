/* Keeps what the real CUPTI has answered, one file for each question, so that other processes need
 * not load it. That takes a tenth of a second and 100 MB, and hundreds of tests ask the same. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fake_cupti.h"

/* FNV-1a */
uint64_t fake_hash(uint64_t hash, const void *data, size_t size) {
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

/* False if answers are not kept. Each release of the real CUPTI has files of its own. */
static bool find_path(uint64_t question, char path[PATH_MAX]) {
    const char *directory = getenv("FAKE_HOST_ANSWERS");
    const char *cupti = getenv("FAKE_HOST_CUPTI");
    struct stat library;
    if (!directory || !cupti || stat(cupti, &library) != 0)
        return false;

    question = fake_hash(question, &library.st_size, sizeof library.st_size);
    question = fake_hash(question, &library.st_mtime, sizeof library.st_mtime);
    return snprintf(path, PATH_MAX, "%s/%016lx", directory, question) < PATH_MAX;
}

bool fake_recall_answer(uint64_t question, struct fake_answer *answer) {
    char path[PATH_MAX];
    FILE *file = find_path(question, path) ? fopen(path, "re") : NULL;
    if (!file)
        return false;

    bool is_whole = fread(&answer->result, sizeof answer->result, 1, file) == 1 &&
                    fread(&answer->size, sizeof answer->size, 1, file) == 1;
    answer->bytes = is_whole ? malloc(answer->size + 1) : NULL;
    if (!answer->bytes || fread(answer->bytes, 1, answer->size, file) != answer->size)
        fake_violation("a file in FAKE_HOST_ANSWERS cannot be read");

    (void)fclose(file);
    answer->is_recalled = true;
    return true;
}

/* The file gets its name only when it is whole, since other processes may be looking for it. */
void fake_keep_answer(uint64_t question, const struct fake_answer *answer) {
    char path[PATH_MAX];
    if (!find_path(question, path))
        return;

    char draft[PATH_MAX + 16];
    (void)snprintf(draft, sizeof draft, "%s.%d", path, getpid());
    FILE *file = fopen(draft, "wxe");
    if (!file)
        return;

    bool is_whole = fwrite(&answer->result, sizeof answer->result, 1, file) == 1 &&
                    fwrite(&answer->size, sizeof answer->size, 1, file) == 1 &&
                    fwrite(answer->bytes, 1, answer->size, file) == answer->size;
    if (fclose(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}
