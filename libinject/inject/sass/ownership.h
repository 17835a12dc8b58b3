/* Which line inlined code counts for: its own, or the one that calls it. Any thread. */
#pragma once

#include "core/names/source_file.h"

/* How much a file is the user's own. */
enum ownership { OF_FRAMEWORK, OF_PACKAGE, OF_USER };

static inline enum ownership ownership_of(const char *path) {
    if (source_file_is_framework(path))
        return OF_FRAMEWORK;
    return source_file_is_installed(path) ? OF_PACKAGE : OF_USER;
}

/* Among a framework's files alone the outermost line is the kernel's own, as in the code that
 * torch.compile generates. */
static inline bool yields_to_caller(enum ownership inlined, enum ownership caller) {
    return inlined == OF_FRAMEWORK || caller > inlined;
}
