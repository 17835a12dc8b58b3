/* Finds the PTX of a Triton kernel whose cubin does not say where its code was inlined. Triton's
 * cache has a folder for each compilation, with NAME.ptx beside NAME.cubin. Only a cubin with the
 * very same bytes counts; those include the time and the size of each source file.
 *
 * Any of gpuprof's own threads. */
#pragma once

#include <pthread.h>

#include "inject/sass/ptx_calls.h"

struct triton_cache {
    pthread_mutex_t mutex; /* guards the rest */
    struct map searched;   /* struct ptx_calls, by the cubin's CRC; empty if nothing was found */
    uint64_t spent_ns;
};

void triton_cache_init(struct triton_cache *cache);

/* Gives the inlined instructions of such a kernel the lines of their callers. Other kernels, and
 * those that the cache lacks, stay as they are. */
void triton_cache_add_callers(struct triton_cache *cache, uint64_t crc, const struct cubin *cubin,
                              const struct code_place *place, struct kernel_code *code);
