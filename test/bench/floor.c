/* The least that timing every kernel through CUPTI can cost: an injected library that takes kernel
 * records and throws them away. Variables change that:
 *
 * - FLOOR_TRANSFERS: it takes the records of copies and memsets too.
 * - FLOOR_IDLE: it takes none, which is the least that having CUPTI in a process can cost.
 * - FLOOR_COUNTING: it traces one window, of the first launches, and then only has an empty
 * callback on each launch. That is the least that counting launches between windows can cost, since
 * CUPTI never gets back to its idle cost once tracing was switched on in a running program. */
#include <cupti.h>
#include <stdlib.h>

#define BUFFER_BYTES (1 << 20)
#define TRACED_LAUNCHES 100

static void CUPTIAPI on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void CUPTIAPI on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t valid) {
    free(buffer);
}

static void require(CUptiResult result) {
    if (result != CUPTI_SUCCESS)
        abort();
}

static void CUPTIAPI on_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                               const void *data) {
    static int count;
    const CUpti_CallbackData *call = data;
    if (count > TRACED_LAUNCHES || call->callbackSite != CUPTI_API_ENTER)
        return;

    if (count == 0)
        require(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    if (count == TRACED_LAUNCHES)
        require(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    count++;
}

static void follow_launches(void) {
    CUpti_SubscriberHandle subscriber;
    require(cuptiSubscribe(&subscriber, on_launch, NULL));
    require(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                                CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    require(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                                CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx));
}

int InitializeInjection(void);
int InitializeInjection(void) {
    if (getenv("FLOOR_COUNTING"))
        follow_launches();
    require(cuptiActivityRegisterCallbacks(on_request, on_complete));
    if (getenv("FLOOR_IDLE") || getenv("FLOOR_COUNTING"))
        return 1;

    require(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    if (getenv("FLOOR_TRANSFERS")) {
        require(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
        require(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET));
    }
    return 1;
}
