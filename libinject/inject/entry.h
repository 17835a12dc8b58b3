/* The ways into the library. Two copies of it can be in one process, by different paths; the one
 * that was loaded first is the profiler, and the others pass their calls on to it. */
#pragma once

/* The first copy's function of this name, or NULL if this copy is the first. Any thread. */
void *entry_in_first_copy(const char *name);

/* Starts an exported function: in a later copy, calls the first one's instead. */
#define FORWARD(function, ...)                                                                     \
    do {                                                                                           \
        __typeof__(&(function)) first = entry_in_first_copy(#function);                            \
        if (first)                                                                                 \
            return first(__VA_ARGS__);                                                             \
    } while (0)

#define FORWARD_VOID(function, ...)                                                                \
    do {                                                                                           \
        __typeof__(&(function)) first = entry_in_first_copy(#function);                            \
        if (first) {                                                                               \
            first(__VA_ARGS__);                                                                    \
            return;                                                                                \
        }                                                                                          \
    } while (0)
