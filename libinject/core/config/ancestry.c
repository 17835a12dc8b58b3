#include "core/config/ancestry.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "core/config/rank.h"
#include "core/config/settings.h"

#define MAX_GENERATIONS 64
#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define RUN_ID_VARIABLE SETTING_VARIABLE_PREFIX "RUN_ID"

struct relative {
    struct process_info info;
    struct buffer environment;
    struct buffer command;
};

static bool relative_read(pid_t pid, struct relative *relative) {
    process_read_file(pid, "environ", &relative->environment);
    process_read_file(pid, "cmdline", &relative->command);
    return process_info_read(pid, &relative->info);
}

static void relative_free(struct relative *relative) {
    buffer_free(&relative->environment);
    buffer_free(&relative->command);
}

/* A script's process has the script's name, so this goes by the first word of its command. */
static bool is_shell(const struct relative *relative) {
    static const char *const shells[] = {"sh",  "ash",  "bash", "dash", "ksh",   "mksh",
                                         "zsh", "tcsh", "csh",  "fish", "xargs", "make"};

    const char *name = file_base_name(buffer_text(&relative->command));
    if (*name == '-') /* a login shell */
        name++;

    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        if (text_equal(name, shells[i]))
            return true;
    return false;
}

static bool have_same_rank(const struct relative *child, const struct relative *parent) {
    static const char *const variables[] = {"RANK",     "LOCAL_RANK",   "OMPI_COMM_WORLD_RANK",
                                            "PMI_RANK", "SLURM_PROCID", "PMIX_RANK"};

    bool has_any = false;
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const char *own = process_variable(&child->environment, variables[i]);
        const char *parents = process_variable(&parent->environment, variables[i]);
        if (!own && !parents)
            continue;
        if (!own || !parents || !text_equal(own, parents))
            return false;
        has_any = true;
    }
    return has_any;
}

static bool is_fork(const struct relative *child, const struct relative *parent) {
    return child->command.size && child->command.size == parent->command.size &&
           memcmp(child->command.data, parent->command.data, child->command.size) == 0;
}

/* The process group tells one command from two that an interactive shell started with that id. */
static bool were_given_one_id(const struct relative *child, const struct relative *parent) {
    const char *own = process_variable(&child->environment, RUN_ID_VARIABLE);
    const char *parents = process_variable(&parent->environment, RUN_ID_VARIABLE);
    return own && parents && *own && text_equal(own, parents) &&
           child->info.group == parent->info.group;
}

static bool belong_together(const struct relative *child, const struct relative *parent,
                            bool is_rank) {
    if (were_given_one_id(child, parent))
        return true;
    if (!is_rank || is_shell(parent))
        return false;
    return have_same_rank(child, parent) || is_fork(child, parent) ||
           rank_was_started_by_peer(child->info.pid, parent->info.pid);
}

static bool has_loaded_gpuprof(pid_t pid) {
    struct buffer maps = {0};
    process_read_file(pid, "maps", &maps);
    bool has_loaded = strstr(buffer_text(&maps), "/libgpuprof.so") != NULL;
    buffer_free(&maps);
    return has_loaded;
}

/* Python copies its environment as it starts, before CUDA loads gpuprof. A child that is given that
 * copy, as torch.compile's workers are, lacks the variable that names its parent's launch. */
static struct process_info find_outermost_injected(void) {
    struct process_info outermost = {0};
    process_info_read(getpid(), &outermost);
    const char *own = getenv(INJECTION_VARIABLE);
    if (!own || getenv(INHERITED_VARIABLE))
        return outermost;

    struct relative ancestor = {.info = outermost};
    for (int generation = 0; generation < MAX_GENERATIONS; generation++) {
        if (!relative_read(ancestor.info.parent, &ancestor))
            break;
        const char *theirs = process_variable(&ancestor.environment, INJECTION_VARIABLE);
        if (!theirs || !text_equal(own, theirs))
            break;
        if (has_loaded_gpuprof(ancestor.info.pid))
            outermost = ancestor.info;
    }

    relative_free(&ancestor);
    return outermost;
}

struct process_info ancestry_find_outermost(bool is_rank) {
    if (!is_rank && !getenv(RUN_ID_VARIABLE))
        return find_outermost_injected();

    struct relative child = {0};
    struct relative parent = {0};
    relative_read(getpid(), &child);
    for (int generation = 0; generation < MAX_GENERATIONS; generation++) {
        if (!relative_read(child.info.parent, &parent) ||
            !belong_together(&child, &parent, is_rank))
            break;
        relative_free(&child);
        child = parent;
        parent = (struct relative){0};
    }

    struct process_info outermost = child.info;
    relative_free(&child);
    relative_free(&parent);
    return outermost;
}

bool ancestry_is_typed_command(void) {
    if (getpgrp() != getpid())
        return false;

    struct relative parent = {0};
    bool is_typed = relative_read(getppid(), &parent) && is_shell(&parent) &&
                    parent.info.has_terminal && parent.info.session == getsid(0);
    relative_free(&parent);
    return is_typed;
}
