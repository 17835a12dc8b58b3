/* gpuprof's public C API. */
#ifndef GPUPROF_H
#define GPUPROF_H

#ifdef __cplusplus
extern "C" {
#endif

/* The library's release, such as "0.1.0". */
const char *gpuprof_version(void);

#ifdef __cplusplus
}
#endif

#endif
