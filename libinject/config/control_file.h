/* The file through which `gpuprof start` and `stop` reach running processes. A file, and not a
 * signal or a socket, since it takes nothing from the program and works across a cluster.
 * Any thread. */
#pragma once

#include "base/error.h"

struct control_command {
    bool start;
    uint64_t given_ns; /* on the system clock; a process ignores what is older than itself */
};

/* The directory is a run's, or the one that holds runs, for all of them. */
int control_file_write(const char *directory, bool start, struct error *error);

/* The latest command for a run. False if there is none. */
bool control_file_read(const char *root, const char *run_id, struct control_command *command);
