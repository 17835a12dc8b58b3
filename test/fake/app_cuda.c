/* The test program's commands for contexts, streams, kernels and graphs.
 *
 * The option `stream` is a number, of which 0 is the default stream, or `own` for the thread's.
 * The options `graph` and `from` number a graph and its executable form, and are 0 by default. */
#include <err.h>
#include <errno.h>
#include <sysexits.h>

#include "app.h"

#define MAX_FUNCTIONS 256

static bool has_cuda;
static CUstream streams[8];
static CUgraph graphs[8];
static CUgraphExec executables[ARRAY_SIZE(graphs)];
static CUevent timing_start;

static CUstream stream_of(const struct command *command) {
    if (strcmp(option(command, "stream", ""), "own") == 0)
        return CU_STREAM_PER_THREAD;
    return streams[option_number(command, "stream", 0)];
}

/* Streams are made in order, up to the highest that the script names. */
static void create_streams(void) {
    int64_t highest = 0;
    for (const struct command *command = script_start(); command->word_count; command++) {
        int64_t named = option_number(command, "stream", 0);
        if (strcmp(command->words[0], "renew_stream") == 0)
            named = argument_number(command);
        highest = MAX(highest, named);
    }

    for (int64_t i = 1; i <= highest; i++)
        cuStreamCreate(&streams[i], 0);
}

static void use_device(const struct command *command) {
    if (cuInit(0) != CUDA_SUCCESS)
        exit(EX_SOFTWARE);

    CUcontext context;
    cuDevicePrimaryCtxRetain(&context, (int)option_number(command, "device", 0));
    cuCtxSetCurrent(context);
}

void join_cuda(const struct command *command) {
    if (has_cuda)
        use_device(command);
}

static void do_init(const struct command *command) {
    use_device(command);
    if (has_cuda)
        return;

    create_streams();
    has_cuda = true;
}

static void do_count_devices(const struct command *command) {
    int count;
    cuDeviceGetCount(&count);
}

static void do_reset(const struct command *command) {
    cuDevicePrimaryCtxReset(0);
}

static void do_green(const struct command *command) {
    unsigned sm_count = (unsigned)argument_number(command);
    streams[option_number(command, "stream", 1)] = fake_green_stream(sm_count);
}

static void do_renew_stream(const struct command *command) {
    CUstream *stream = &streams[argument_number(command)];
    cuStreamDestroy(*stream);
    cuStreamCreate(stream, 0);
}

static void do_sync(const struct command *command) {
    CUresult result;
    if (has_option(command, "stream"))
        result = cuStreamSynchronize(stream_of(command));
    else
        result = cuCtxSynchronize();

    if (result != option_number(command, "expect", result))
        fake_violation("a wait returned the wrong value");
}

/* The options that say what a kernel does. struct fake_kernel explains them. */
static struct fake_kernel kernel_of(const struct command *command) {
    return (struct fake_kernel){
        .name = argument(command),
        .former_name = option(command, "replaces", NULL),
        .duration_ns =
            option_number(command, "us", 0) * MICROSECOND_NS + option_number(command, "ns", 0),
        .overrun_ns = option_number(command, "overrun_ms", 0) * MILLISECOND_NS,
        .load_ns = option_number(command, "load_ms", 0) * MILLISECOND_NS,
        .rates.sm = (double)option_number(command, "sm", 0),
        .rates.dram = (double)option_number(command, "dram", 0),
        .rates.l2 = (double)option_number(command, "l2", 0),
        .rates.l1 = (double)option_number(command, "l1", 0),
        .rates.tensor = (double)option_number(command, "tensor", 0),

        .registers = (int)option_number(command, "registers", 32),
        .static_shared_bytes = (int)option_number(command, "static_shared", 0),
        .local_bytes = (int)option_number(command, "local", 0),
        .carveout_pct = (int)option_number(command, "carveout", -1),

        .fails = has_option(command, "fails"),
        .faults = has_option(command, "faults"),
        .starts_early = has_option(command, "early"),
        .waits = has_option(command, "waits"),
        .signals = has_option(command, "signals"),
        .finds_queue_full = has_option(command, "queue_full"),
        .is_unseen = has_option(command, "unseen"),
        .is_conditional = has_option(command, "conditional"),
    };
}

/* A thread's launches with one name are one function, whose work the options change. With common=1
 * it is the same for all threads, which must then take turns. With handle_of=NAME the kernel takes
 * over the handle of that one. */
static CUfunction function_of(const struct command *command) {
    static _Thread_local struct fake_kernel own_functions[MAX_FUNCTIONS];
    static struct fake_kernel common_functions[MAX_FUNCTIONS];
    struct fake_kernel kernel = kernel_of(command);

    const char *owner = option(command, "handle_of", kernel.name);
    struct fake_kernel *all = has_option(command, "common") ? common_functions : own_functions;
    struct fake_kernel *function = all;
    while (function->name && strcmp(function->name, owner) != 0) {
        function++;
        if (function == all + MAX_FUNCTIONS)
            errx(EX_USAGE, "the script has more than %d kernel names; raise MAX_FUNCTIONS",
                 MAX_FUNCTIONS);
    }

    /* As in the real driver, a function's name stays at one address. */
    if (function->name && strcmp(function->name, kernel.name) == 0)
        kernel.name = function->name;
    *function = kernel;
    return (CUfunction)function;
}

static void launch(CUfunction function, const CUlaunchConfig *config, void **arguments,
                   bool is_extended) {
    errno = EDOM;
    if (is_extended)
        cuLaunchKernelEx(config, function, arguments, NULL);
    else
        cuLaunchKernel(function, config->gridDimX, 1, 1, config->blockDimX, 1, 1,
                       config->sharedMemBytes, config->hStream, arguments, NULL);

    /* The fake's own log may change errno. */
    if (errno != EDOM && !getenv("FAKE_LOG"))
        fake_violation("a launch changed errno");
}

/* Besides those of kernel_of and function_of, the options are:
 *     grid, block, shared  the launch's configuration
 *     times=N              launches N times; with growing=1, each time with one block more
 *     ex=1                 uses cuLaunchKernelEx
 *     cache=N              sets that cache configuration first
 *     pinned=1             passes a pointer to host memory */
static void do_launch(const struct command *command) {
    CUfunction function = function_of(command);
    CUlaunchConfig config = {
        .gridDimX = (unsigned)option_number(command, "grid", 132),
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = (unsigned)option_number(command, "block", 256),
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = (unsigned)option_number(command, "shared", 0),
        .hStream = stream_of(command),
    };
    if (has_option(command, "unseen")) {
        fake_launch_from_device(function, config.hStream);
        return;
    }

    if (has_option(command, "cache"))
        cuFuncSetCacheConfig(function, (CUfunc_cache)option_number(command, "cache", 0));

    CUdeviceptr pointer = has_option(command, "pinned") ? FAKE_PINNED_ADDRESS : 0;
    void *arguments[] = {&pointer};
    bool is_extended = has_option(command, "ex");
    bool is_growing = has_option(command, "growing");
    for (int64_t left = option_number(command, "times", 1); left > 0; left--) {
        launch(function, &config, arguments, is_extended);
        if (is_growing)
            config.gridDimX++;
    }
}

static void do_load(const struct command *command) {
    uint64_t duration_ns = argument_number(command) * MILLISECOND_NS;
    cuModuleLoadData(NULL, &duration_ns);
}

static void do_host_function(const struct command *command) {
    uint64_t duration_ns = argument_number(command) * MILLISECOND_NS;
    cuLaunchHostFunc(stream_of(command), NULL, &duration_ns);
}

static void do_unload(const struct command *command) {
    cuModuleUnload(NULL);
}

static void do_upload(const struct command *command) {
    CUdeviceptr to = has_option(command, "peer") ? FAKE_PEER_ADDRESS : 0;
    cuMemcpyHtoDAsync(to, NULL, argument_number(command), stream_of(command));
}

static void do_download(const struct command *command) {
    cuMemcpyDtoH(NULL, 0, argument_number(command));
}

static void do_copy_to_peer(const struct command *command) {
    cuMemcpyPeerAsync(0, NULL, 0, NULL, argument_number(command), stream_of(command));
}

static void do_memset(const struct command *command) {
    cuMemsetD8Async(0, 0, argument_number(command), stream_of(command));
}

static void do_begin_timing(const struct command *command) {
    cuEventCreate(&timing_start, 0);
    cuEventRecord(timing_start, NULL);
}

static void do_end_timing(const struct command *command) {
    CUevent end;
    cuEventCreate(&end, 0);
    cuEventRecord(end, NULL);
    cuCtxSynchronize();

    float ms;
    cuEventElapsedTime(&ms, timing_start, end);
    cuEventDestroy(timing_start);
    cuEventDestroy(end);
}

static void do_begin_capture(const struct command *command) {
    cuStreamBeginCapture(stream_of(command), CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUgraph *graph_of(const struct command *command) {
    return &graphs[option_number(command, "graph", 0)];
}

static CUgraph source_of(const struct command *command) {
    return graphs[option_number(command, "from", 0)];
}

static CUgraphExec *executable_of(const struct command *command) {
    return &executables[option_number(command, "graph", 0)];
}

/* The graph that the stream captures, if the command names one. Else it is made if need be. */
static CUgraph growing_graph(const struct command *command) {
    if (has_option(command, "stream"))
        return fake_captured_graph(stream_of(command));

    if (!*graph_of(command))
        cuGraphCreate(graph_of(command), 0);
    return *graph_of(command);
}

static void do_end_capture(const struct command *command) {
    cuStreamEndCapture(stream_of(command), graph_of(command));
    *executable_of(command) = (CUgraphExec)*graph_of(command);
}

static void do_clone(const struct command *command) {
    cuGraphClone(graph_of(command), source_of(command));
}

static void do_add_child(const struct command *command) {
    CUgraphNode node;
    cuGraphAddChildGraphNode(&node, growing_graph(command), NULL, 0, source_of(command));
}

static void do_add_node(const struct command *command) {
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS values = {.func = function_of(command)};
    cuGraphAddKernelNode(&node, growing_graph(command), NULL, 0, &values);
}

static void do_make_conditional(const struct command *command) {
    CUgraphConditionalHandle handle;
    cuGraphConditionalHandleCreate(&handle, (CUgraph)*executable_of(command), NULL, 1, 0);
}

static void do_instantiate(const struct command *command) {
    cuGraphInstantiateWithFlags(executable_of(command), *graph_of(command), 0);
}

static void do_update(const struct command *command) {
    CUgraphExecUpdateResultInfo outcome;
    cuGraphExecUpdate(*executable_of(command), source_of(command), &outcome);
}

static void do_set_node(const struct command *command) {
    CUgraphNode node = (CUgraphNode)option_number(command, "node", 0);
    CUDA_KERNEL_NODE_PARAMS values = {.func = function_of(command)};
    cuGraphExecKernelNodeSetParams(*executable_of(command), node, &values);
}

static void do_graph(const struct command *command) {
    fake_refuses_graphs = has_option(command, "fails");
    cuGraphLaunch(*executable_of(command), stream_of(command));
}

static void do_destroy_source(const struct command *command) {
    cuGraphDestroy(*graph_of(command));
    *graph_of(command) = NULL;
}

static void do_destroy_graph(const struct command *command) {
    cuGraphExecDestroy(*executable_of(command));
}

const struct verb cuda_verbs[] = {
    {"init", do_init}, /* [device=N] */
    {"count_devices", do_count_devices},
    {"reset", do_reset},
    {"green", do_green},               /* SM_COUNT [stream=N] */
    {"renew_stream", do_renew_stream}, /* N */
    {"sync", do_sync},                 /* [stream=N] [expect=RESULT] */

    {"launch", do_launch}, /* NAME [OPTION...] */
    {"load", do_load},     /* MILLISECONDS */
    {"unload", do_unload},
    {"host_function", do_host_function}, /* MILLISECONDS [stream=N] */
    {"upload", do_upload},               /* BYTES [stream=N] [peer=1] */
    {"download", do_download},           /* BYTES */
    {"copy_to_peer", do_copy_to_peer},   /* BYTES [stream=N] */
    {"memset", do_memset},               /* BYTES [stream=N] */
    {"begin_timing", do_begin_timing},
    {"end_timing", do_end_timing},

    {"begin_capture", do_begin_capture}, /* stream=N */
    {"end_capture", do_end_capture},     /* stream=N */
    {"clone", do_clone},                 /* from=N */
    {"add_child", do_add_child},         /* from=N [stream=N] */
    {"add_node", do_add_node},           /* NAME [stream=N] [OPTION...] */
    {"make_conditional", do_make_conditional},
    {"instantiate", do_instantiate},
    {"update", do_update},     /* from=N */
    {"set_node", do_set_node}, /* NAME node=INDEX [OPTION...] */
    {"graph", do_graph},       /* [stream=N] [fails=1] */
    {"destroy_source", do_destroy_source},
    {"destroy_graph", do_destroy_graph}, /* the executable one */
    {0},
};
