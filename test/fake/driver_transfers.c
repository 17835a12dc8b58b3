/* The fake driver's copies, memsets and prefetches. As on an H100, a prefetch has no record. */
#include "fake_driver.h"

#define BYTES_PER_NS 10
#define DOWNLOAD_RETURN_NS (150 * MILLISECOND_NS)

/* As in generated_cuda_meta.h. A memset has its value in place of the source. */
struct transfer_parameters {
    CUdeviceptr to;
    CUdeviceptr from;
    size_t bytes;
    CUstream stream;
};

static struct fake_work transfer(enum fake_work_kind kind, size_t bytes) {
    return (struct fake_work){
        .kind = kind, .bytes = bytes, .transfer_ns = bytes / BYTES_PER_NS + 1};
}

static CUresult call_and_submit(struct fake_call call, CUstream stream, struct fake_work work) {
    call_enter(&call);
    submit(stream, work, call.correlation);
    return call_exit(&call);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    struct fake_work work = transfer(FAKE_COPY, bytes);
    if (to == FAKE_PEER_ADDRESS)
        work.transfer_ns *= 10;

    struct transfer_parameters parameters = {to, (uintptr_t)from, bytes, stream};
    return call_and_submit(CALL(cuMemcpyHtoDAsync_v2, .parameters = &parameters), stream, work);
}

/* The call returns a while after its work is done, so that the record can overtake it. */
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    struct fake_work work = transfer(FAKE_COPY, bytes);
    work.to_host = true;

    struct transfer_parameters parameters = {(uintptr_t)to, from, bytes};
    struct fake_call call = CALL(cuMemcpyDtoH_v2, .parameters = &parameters);
    call_enter(&call);
    submit(NULL, work, call.correlation);
    fake_sleep_until(stream_busy_until(NULL) + DOWNLOAD_RETURN_NS);
    return call_exit(&call);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
    struct fake_work work = transfer(FAKE_COPY, bytes);
    work.to_peer = true;
    return call_and_submit(CALL(cuMemcpyPeerAsync), stream, work);
}

/* Every copy of the batch has the first one's size. */
CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *first_of_attributes,
                            size_t attribute_count, CUstream stream) {
    struct fake_work work = {
        .kind = FAKE_COPY,
        .bytes = count * sizes[0],
        .transfer_ns = count * sizes[0] / BYTES_PER_NS,
        .batch_count = (uint32_t)count,
    };
    return call_and_submit(CALL(cuMemcpyBatchAsync_v2), stream, work);
}

/* The library clears the L2 cache with this call, which is shrunk to keep tests quick. */
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
    struct transfer_parameters parameters = {to, value, bytes};
    return call_and_submit(CALL(cuMemsetD8_v2, .parameters = &parameters), NULL,
                           transfer(FAKE_MEMSET, bytes / 1000));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    struct transfer_parameters parameters = {to, value, bytes, stream};
    return call_and_submit(CALL(cuMemsetD8Async, .parameters = &parameters), stream,
                           transfer(FAKE_MEMSET, bytes));
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUmemLocation location,
                            unsigned flags, CUstream stream) {
    struct {
        CUdeviceptr address;
        size_t bytes;
        CUmemLocation location;
    } parameters = {address, bytes, location};
    return call_without_effect(CALL(cuMemPrefetchAsync_v2, .parameters = &parameters));
}
