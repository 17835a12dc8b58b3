/* The fake driver's streams, and the timeline on which their work is placed. */
#include "fake_driver.h"

#define MAX_STREAMS 64
#define HISTORY_SIZE 65536
#define DEFAULT_STREAM_ID 7 /* as CUPTI numbers it */
#define LAUNCH_LATENCY_NS 3000
#define GAP_NS 1000 /* between one piece of a stream's work and the next */

struct CUstream_st {
    int number;
    bool is_green;
    uint64_t busy_until_ns[FAKE_MAX_DEVICES];
    uint64_t last_start_ns;
    struct CUgraph_st *captured_graph; /* NULL unless the stream is capturing */
};

_Thread_local CUcontext current_context;

static struct CUstream_st streams[MAX_STREAMS]; /* the first is the default stream */
static atomic_int stream_count = 1;
static atomic_int last_stream_number;
static atomic_int capture_count;
static _Thread_local CUstream per_thread_stream;
static _Thread_local CUstream destroyed_stream;

static struct fake_work *history;
static uint64_t history_count;

/* A new stream takes the handle of the last one destroyed. */
static CUstream new_stream(void) {
    CUstream stream = destroyed_stream;
    destroyed_stream = NULL;
    if (!stream)
        stream = &streams[atomic_fetch_add(&stream_count, 1)];

    stream->number = atomic_fetch_add(&last_stream_number, 1) + 1;
    return stream;
}

static struct CUstream_st *stream_of(CUstream handle) {
    if (!handle || handle == CU_STREAM_LEGACY)
        return &streams[0];
    if (handle != CU_STREAM_PER_THREAD)
        return handle;

    if (!per_thread_stream)
        per_thread_stream = new_stream();
    return per_thread_stream;
}

int fake_stream_id(CUstream stream) {
    return DEFAULT_STREAM_ID + stream_of(stream)->number;
}

bool fake_is_capturing(void) {
    return capture_count > 0;
}

CUgraph fake_captured_graph(CUstream stream) {
    return stream_of(stream)->captured_graph;
}

const struct fake_work *fake_recent_work(uint64_t age) {
    if (age >= history_count || age >= HISTORY_SIZE)
        return NULL;
    return &history[(history_count - 1 - age) % HISTORY_SIZE];
}

static bool takes_gpu_time(const struct fake_work *work) {
    return work->kind == FAKE_KERNEL || work->kind == FAKE_COPY || work->kind == FAKE_MEMSET;
}

static uint64_t duration_of(const struct fake_work *work) {
    return work->kind == FAKE_KERNEL ? work->kernel.duration_ns : work->transfer_ns;
}

/* Under the lock. */
static void place_on_timeline(struct CUstream_st *stream, struct fake_work *work) {
    uint64_t ready_ns = fake_now_ns() + LAUNCH_LATENCY_NS;
    uint64_t free_ns = stream->busy_until_ns[work->device] + GAP_NS;
    work->start_ns = MAX(ready_ns, free_ns);

    if (work->kernel.starts_early && free_ns >= ready_ns) {
        work->start_ns -= GAP_NS;
        work->early_ns = work->start_ns - stream->last_start_ns;
    }
    work->end_ns = work->start_ns + duration_of(work);

    stream->last_start_ns = work->start_ns;
    stream->busy_until_ns[work->device] = work->end_ns;

    if (!history)
        history = fake_reserve(HISTORY_SIZE * sizeof *history);
    history[history_count++ % HISTORY_SIZE] = *work;
}

void submit(CUstream handle, struct fake_work work, uint32_t correlation) {
    struct CUstream_st *stream = stream_of(handle);
    fake_lock();
    struct CUgraph_st *graph = stream->captured_graph;
    if (graph) {
        fake_unlock();
        add_node(graph, work);
        return;
    }

    work.correlation = correlation;
    work.device = current_context->device;
    work.stream_id = fake_stream_id(stream);
    work.is_green = stream->is_green;
    if (takes_gpu_time(&work)) {
        place_on_timeline(stream, &work);
    } else {
        work.start_ns = fake_now_ns();
        work.end_ns = work.start_ns;
    }
    fake_unlock();

    announce_work(&work);
}

static uint64_t busy_until(const struct CUstream_st *first, int count) {
    if (!current_context)
        return 0;

    uint64_t until_ns = 0;
    fake_lock();
    for (int i = 0; i < count; i++)
        until_ns = MAX(until_ns, first[i].busy_until_ns[current_context->device]);
    fake_unlock();
    return until_ns;
}

uint64_t stream_busy_until(CUstream stream) {
    return busy_until(stream_of(stream), 1);
}

uint64_t device_busy_until(void) {
    return busy_until(streams, stream_count);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    const uintptr_t parameters[] = {(uintptr_t)stream, flags};
    struct fake_call call = CALL(cuStreamCreate, .parameters = parameters);
    call_enter(&call);
    *stream = new_stream();
    return call_exit(&call);
}

CUstream fake_green_stream(unsigned sm_count) {
    announce_green_context(sm_count);

    CUstream stream;
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    stream->is_green = true;
    return stream;
}

CUresult cuStreamDestroy(CUstream stream) {
    announce_resource(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, current_context, stream);
    if (stream->captured_graph)
        capture_count--;

    stream->captured_graph = NULL;
    destroyed_stream = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    struct fake_call call = CALL(cuStreamSynchronize, .parameters = &stream);
    call_enter(&call);
    fake_sleep_until(stream_busy_until(stream));
    return call_exit(&call);
}

/* Holds the stream up with the GPU idle. The data is for how long, in nanoseconds. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    fake_lock();
    uint64_t *until_ns = &stream_of(stream)->busy_until_ns[current_context->device];
    *until_ns = MAX(*until_ns, fake_now_ns()) + *(const uint64_t *)data;
    fake_unlock();
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    if (stream_busy_until(stream) > fake_now_ns())
        return CUDA_ERROR_NOT_READY;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    fake_lock();
    bool is_capturing = stream_of(stream)->captured_graph != NULL;
    fake_unlock();

    *status = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    struct fake_call call = CALL(cuStreamBeginCapture_v2, .parameters = &stream);
    call_enter(&call);

    CUgraph graph = new_graph();
    fake_lock();
    stream->captured_graph = graph;
    capture_count++;
    fake_unlock();
    return call_exit(&call);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    struct fake_call call = CALL(cuStreamEndCapture, .parameters = &stream);
    call_enter(&call);

    fake_lock();
    *graph = stream->captured_graph;
    stream->captured_graph = NULL;
    capture_count--;
    fake_unlock();
    return call_exit(&call);
}
