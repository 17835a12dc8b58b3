/* CUPTI, found and loaded at run time. Loaded by one thread, then usable from any. */
#pragma once

#include <limits.h>
#include <stdbool.h> /* CUPTI 13.1 and 13.2 use bool without including this */

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include "base/error.h"

/* Later versions of these records only append fields. */
typedef CUpti_ActivityKernel9 cupti_kernel_record;
typedef CUpti_ActivityMemcpy5 cupti_copy_record;
typedef CUpti_ActivityMemcpyPtoP4 cupti_peer_copy_record;
typedef CUpti_ActivityMemset4 cupti_memset_record;
typedef CUpti_ActivityMemory3 cupti_memory_record;

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(GetResultString)                                                                             \
    X(GetCallbackName)                                                                             \
    X(Subscribe)                                                                                   \
    X(Unsubscribe)                                                                                 \
    X(GetCallbackState)                                                                            \
    X(EnableCallback)                                                                              \
    X(EnableDomain)                                                                                \
    X(GetDeviceId)                                                                                 \
    X(ActivityRegisterCallbacks)                                                                   \
    X(ActivityEnable)                                                                              \
    X(ActivityDisable)                                                                             \
    X(ActivityFlushAll)                                                                            \
    X(ActivityGetNextRecord)                                                                       \
    X(ActivityGetNumDroppedRecords)                                                                \
    X(ProfilerInitialize)                                                                          \
    X(DeviceGetChipName)                                                                           \
    X(ProfilerHostInitialize)                                                                      \
    X(ProfilerHostDeinitialize)                                                                    \
    X(ProfilerHostGetSupportedChips)                                                               \
    X(ProfilerHostGetBaseMetrics)                                                                  \
    X(ProfilerHostGetSubMetrics)                                                                   \
    X(ProfilerHostGetMetricProperties)                                                             \
    X(ProfilerHostConfigAddMetrics)                                                                \
    X(ProfilerHostGetConfigImageSize)                                                              \
    X(ProfilerHostGetConfigImage)                                                                  \
    X(ProfilerHostGetNumOfPasses)                                                                  \
    X(ProfilerHostEvaluateToGpuValues)                                                             \
    X(RangeProfilerEnable)                                                                         \
    X(RangeProfilerDisable)                                                                        \
    X(RangeProfilerGetCounterDataSize)                                                             \
    X(RangeProfilerCounterDataImageInitialize)                                                     \
    X(RangeProfilerSetConfig)                                                                      \
    X(RangeProfilerStart)                                                                          \
    X(RangeProfilerStop)                                                                           \
    X(RangeProfilerDecodeData)                                                                     \
    X(RangeProfilerGetCounterDataInfo)                                                             \
    X(PmSamplingEnable)                                                                            \
    X(PmSamplingDisable)                                                                           \
    X(PmSamplingSetConfig)                                                                         \
    X(PmSamplingGetCounterDataSize)                                                                \
    X(PmSamplingCounterDataImageInitialize)                                                        \
    X(PmSamplingStart)                                                                             \
    X(PmSamplingStop)                                                                              \
    X(PmSamplingDecodeData)                                                                        \
    X(PmSamplingGetCounterDataInfo)                                                                \
    X(PmSamplingCounterDataGetSampleInfo)

/* A function that this CUPTI lacks is NULL. */
struct cupti {
    void *library;
    char path[PATH_MAX];
    uint32_t version; /* 0 unless cupti_read_version was called */
#define X(name) __typeof__(&cupti##name) name;
    CUPTI_FUNCTIONS(X)
#undef X
};

/* Tries the setting, the copy in the process, Python wheels, then the toolkit. `newest_major` is
 * the driver's CUDA version, or 0 without a driver. The library is never unloaded. */
int cupti_load(struct cupti *cupti, const char *setting, int newest_major, struct error *error);

/* Only with a driver: without one, CUPTI 13.2.23 overflows the stack here. */
void cupti_read_version(struct cupti *cupti);

/* Fails with the function's name, CUPTI's reason and the remedy. -EBUSY means that something else
 * holds the counters or the subscription, -EACCES that permission is missing. */
int cupti_check(const struct cupti *cupti, const char *function, CUptiResult result,
                struct error *error);

#define CUPTI_CALL(cupti, error, name, ...)                                                        \
    cupti_check(cupti, "cupti" #name,                                                              \
                (cupti)->name ? (cupti)->name(__VA_ARGS__) : CUPTI_ERROR_API_NOT_IMPLEMENTED,      \
                error)

/* Declares one of CUPTI's parameter structs, with its size filled in. */
#define CUPTI_PARAMS(variable, type, ...)                                                          \
    CUpti_##type##_Params variable = {.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__}

/* Takes the process's one subscription. The error names its holder, if CUPTI can. */
int cupti_subscribe(const struct cupti *cupti, CUpti_SubscriberHandle *subscriber,
                    CUpti_CallbackFunc callback, void *context, struct error *error);
