#include "base/util.h"
#include "base/version.h"

#pragma GCC visibility push(default)
#include "gpuprof.h"
#pragma GCC visibility pop

const char *gpuprof_version(void) {
    return GPUPROF_VERSION_TEXT;
}
