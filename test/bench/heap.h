// The allocator's totals, which glibc gives in 64 bits only from 2.33.
#pragma once

#include <malloc.h>

static inline auto heap_totals() {
#if __GLIBC_PREREQ(2, 33)
    return mallinfo2();
#else
    return mallinfo();
#endif
}
