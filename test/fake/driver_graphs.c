/* The fake driver's graphs. A CUgraphNode points to a fake_work. An executable graph is a graph
 * without children; a script may also launch one that it has not instantiated. */
#include <string.h>

#include "fake_driver.h"

#define MAX_GRAPHS 32

static atomic_uint last_graph_id;
static atomic_bool last_launch_was_conditional;

/* The real driver holds a lock during a graph's callbacks, and no node may be read then. */
static _Thread_local bool is_in_graph_callback;

/* The real driver also announces a node of its own, and nodes that it destroys again. */
static struct fake_work internal_node;
static struct fake_work destroyed_node;

static void announce_graph(CUpti_CallbackId id, CUpti_GraphData data) {
    is_in_graph_callback = true;
    announce_resource(id, NULL, &data);
    is_in_graph_callback = false;
}

static void announce_node(CUpti_CallbackId id, struct fake_work *node) {
    announce_graph(id, (CUpti_GraphData){.node = (CUgraphNode)node});
}

static void announce_pair(CUpti_CallbackId id, CUgraph graph, struct fake_work *node,
                          const struct fake_work *original) {
    CUpti_GraphData data = {
        .graph = graph, .node = (CUgraphNode)node, .originalNode = (CUgraphNode)original};
    announce_graph(id, data);
}

static uint32_t new_graph_id(void) {
    return atomic_fetch_add(&last_graph_id, 1) + 1;
}

struct CUgraph_st *new_graph(void) {
    static struct CUgraph_st *graphs;

    fake_lock();
    if (!graphs)
        graphs = fake_reserve(MAX_GRAPHS * sizeof *graphs);

    struct CUgraph_st *graph = graphs;
    while (graph < graphs + MAX_GRAPHS && graph->id)
        graph++;
    if (graph == graphs + MAX_GRAPHS)
        fake_violation("the test made more graphs than the fake holds");

    graph->id = new_graph_id();
    graph->is_executable = false;
    graph->is_conditional = false;
    graph->node_count = 0;
    fake_unlock();
    return graph;
}

static void free_graph(struct CUgraph_st *graph) {
    fake_lock();
    graph->id = 0;
    fake_unlock();
}

/* The node's id is its number in the graph, below `graph_id`. */
static struct fake_work *append_node(struct CUgraph_st *graph, struct fake_work work,
                                     uint32_t graph_id) {
    fake_lock();
    if (graph->node_count == sizeof graph->nodes / sizeof *graph->nodes)
        fake_violation("the test made a graph of more nodes than the fake holds");

    struct fake_work *node = &graph->nodes[graph->node_count];
    *node = work;
    node->node_id = (uint64_t)graph_id << 32 | graph->node_count;
    graph->node_count++;
    fake_unlock();

    announce_pair(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, graph, node, NULL);
    return node;
}

void add_node(struct CUgraph_st *graph, struct fake_work work) {
    append_node(graph, work, graph->id);
}

// NOLINTBEGIN(misc-no-recursion): graphs nest
static struct CUgraph_st *clone_graph(const struct CUgraph_st *graph) {
    struct CUgraph_st *clone = new_graph();
    for (size_t i = 0; i < graph->node_count; i++) {
        struct fake_work *node = append_node(clone, graph->nodes[i], clone->id);
        announce_pair(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, clone, node, &graph->nodes[i]);
        if (node->child)
            node->child = clone_graph(node->child);
    }
    return clone;
}

static void destroy_graph(struct CUgraph_st *graph) {
    for (size_t i = 0; i < graph->node_count; i++) {
        announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, &graph->nodes[i]);
        if (graph->nodes[i].child)
            destroy_graph(graph->nodes[i].child);
    }
    free_graph(graph);
}

/* The nodes that do work, those of child graphs too. */
struct work_list {
    struct fake_work *nodes[ARRAY_SIZE(((struct CUgraph_st *)NULL)->nodes)];
    uint32_t numbers[ARRAY_SIZE(((struct CUgraph_st *)NULL)->nodes)]; /* in an executable graph */
    size_t count;
    uint32_t next_number; /* a child graph's own node takes one too */
};

static void list_work(const struct CUgraph_st *graph, struct work_list *list) {
    for (size_t i = 0; i < graph->node_count; i++) {
        uint32_t number = list->next_number;
        list->next_number++;
        if (graph->nodes[i].child) {
            list_work(graph->nodes[i].child, list);
            continue;
        }

        list->nodes[list->count] = (struct fake_work *)&graph->nodes[i];
        list->numbers[list->count] = number;
        list->count++;
    }
}
// NOLINTEND(misc-no-recursion)

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    *graph = new_graph();
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *clone, CUgraph graph) {
    *clone = clone_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    destroy_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                  size_t after_count, CUgraph child) {
    add_node(graph, (struct fake_work){.child = clone_graph(child)});
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t after_count, const CUDA_KERNEL_NODE_PARAMS *values) {
    add_node(graph, (struct fake_work){.config = {{1, 1, 1}, {32, 1, 1}},
                                       .kernel = *(struct fake_kernel *)values->func});
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child) {
    *child = ((struct fake_work *)node)->child;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    for (size_t i = 0; nodes && i < MIN(*count, graph->node_count); i++)
        nodes[i] = (CUgraphNode)&graph->nodes[i];
    *count = graph->node_count;
    return CUDA_SUCCESS;
}

static struct CUgraph_st *instantiate(const struct CUgraph_st *graph) {
    struct work_list list = {0};
    list_work(graph, &list);
    struct fake_work **sources = list.nodes;
    size_t count = list.count;

    struct CUgraph_st *executable = new_graph();
    uint32_t passing_id = new_graph_id();
    executable->is_executable = true;
    executable->is_conditional = graph->is_conditional;

    announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &destroyed_node);
    for (size_t i = 0; i < count; i++) {
        struct fake_work *node = append_node(executable, *sources[i], passing_id);
        announce_pair(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, executable, node, sources[i]);
    }
    announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &internal_node);
    announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, &destroyed_node);

    /* As with nested graphs, the nodes get their ids last. Then those that copy are deleted. */
    for (size_t i = 0; i < count; i++) {
        struct fake_work *node = &executable->nodes[i];
        node->node_id = (uint64_t)executable->id << 32 | list.numbers[i];
        if (node->kind == FAKE_COPY) {
            announce_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, node);
            node->is_deleted = true;
        }
    }
    return executable;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    void *parameters[] = {(void *)executable, graph};
    struct fake_call call = CALL(cuGraphInstantiateWithFlags, .parameters = parameters);
    call_enter(&call);
    *executable = (CUgraphExec)instantiate(graph);
    return call_exit(&call);
}

/* It tells only of the nodes that change, even if it then finds that the graphs differ. */
static CUresult update(struct CUgraph_st *executable, const struct CUgraph_st *graph) {
    struct work_list list = {0};
    list_work(graph, &list);
    struct fake_work **sources = list.nodes;
    size_t count = list.count;

    for (size_t i = 0; i < MIN(count, executable->node_count); i++) {
        struct fake_work stand_in = executable->nodes[i];
        stand_in.is_deleted = false;
        if (stand_in.kind == FAKE_KERNEL && sources[i]->kind == FAKE_KERNEL &&
            strcmp(stand_in.kernel.name, sources[i]->kernel.name) != 0)
            announce_pair(CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED, NULL, sources[i], &stand_in);
    }
    if (count != executable->node_count)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;

    for (size_t i = 0; i < count; i++) {
        struct fake_work *node = &executable->nodes[i];
        if (node->kind != FAKE_KERNEL)
            continue;
        if (strcmp(node->kernel.name, sources[i]->kernel.name) != 0)
            announce_node(CUPTI_CBID_RESOURCE_GRAPH_NODE_SET_PARAMS, node);
        node->kernel = sources[i]->kernel;
        node->config = sources[i]->config;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo *outcome) {
    void *parameters[] = {executable, graph};
    struct fake_call call = CALL(cuGraphExecUpdate_v2, .parameters = parameters);
    call_enter(&call);
    call.result = update((CUgraph)executable, graph);
    return call_exit(&call);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph,
                                        CUcontext context, unsigned value, unsigned flags) {
    struct fake_call call = CALL(cuGraphConditionalHandleCreate);
    call_enter(&call);
    *handle = graph->id;
    graph->is_conditional = true;
    return call_exit(&call);
}

/* Here `node` is the node's index in its graph, since a script has no handles. */
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *values) {
    struct fake_work *work = &((CUgraph)graph)->nodes[(uintptr_t)node];
    void *parameters[] = {graph, node};

    struct fake_call call = CALL(cuGraphExecKernelNodeSetParams_v2, .parameters = parameters);
    call_enter(&call);
    announce_node(CUPTI_CBID_RESOURCE_GRAPH_NODE_SET_PARAMS, work);
    work->kernel = *(struct fake_kernel *)values->func;
    return call_exit(&call);
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    announce_graph(CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING,
                   (CUpti_GraphData){.graphExec = graph});
    free_graph((CUgraph)graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    const struct fake_work *work = (const struct fake_work *)node;
    if (work == &internal_node)
        return CUDA_ERROR_INVALID_VALUE;

    if (work->child)
        *type = CU_GRAPH_NODE_TYPE_GRAPH;
    else if (work->kind == FAKE_KERNEL)
        *type = CU_GRAPH_NODE_TYPE_KERNEL;
    else
        *type = CU_GRAPH_NODE_TYPE_MEMCPY;
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *values) {
    struct fake_work *work = (struct fake_work *)node;
    if (is_in_graph_callback || work->kind != FAKE_KERNEL || work == &destroyed_node)
        fake_violation("a node was read that is unfinished, gone, or no kernel");

    *values = (CUDA_KERNEL_NODE_PARAMS){.func = (CUfunction)&work->kernel};
    return CUDA_SUCCESS;
}

static void submit_graph(const struct CUgraph_st *graph, CUstream stream, uint32_t correlation) {
    bool last_was_conditional =
        atomic_exchange(&last_launch_was_conditional, graph->is_conditional);

    for (size_t i = 0; i < graph->node_count; i++) {
        struct fake_work node = graph->nodes[i];
        node.graph_id = graph->id;
        if (!graph->is_executable)
            node.node_id = 0;
        node.follows_condition = i == 0 && last_was_conditional && !graph->is_conditional;

        /* The kernels in a conditional node's body have no correlation id. */
        submit(stream, node, node.kernel.is_conditional ? 0 : correlation);
    }
}

__thread bool fake_refuses_graphs;

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    void *parameters[] = {graph, stream};
    struct fake_call call = CALL(cuGraphLaunch, .parameters = parameters);
    call_enter(&call);
    if (fake_refuses_graphs)
        call.result = CUDA_ERROR_INVALID_VALUE;
    else
        submit_graph((CUgraph)graph, stream, call.correlation);
    return call_exit(&call);
}
