/* The parts of the scripted test program. */
#pragma once

#include <string.h>

#include "fake.h"

struct command {
    size_t count;
    char *words[24];
};

static inline bool is(const struct command *command, const char *verb) {
    return strcmp(command->words[0], verb) == 0;
}

/* The value of the word NAME=VALUE. */
const char *option(const struct command *command, const char *name, const char *fallback);

/* Runs commands up to the block's end. */
void run_block(struct command *command);

/* False if the verb is not one of its own. */
bool do_api(struct command *command);
bool do_nvtx(const struct command *command);
