#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void error_format(struct error *error, const char *format, ...) {
    struct error next;
    va_list arguments;
    va_start(arguments, format);
    text_vformat(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *error = next;
}

int error_from_errno(struct error *error, const char *what, const char *path) {
    int code = errno > 0 ? errno : EIO;
    char reason[128];
    return error_set(error, code, "%s %s: %s", what, path, strerror_r(code, reason, sizeof reason));
}
