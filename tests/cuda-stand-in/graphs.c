/* Graphs that are a chain of kernels and events. Driver, "Graph Management". Their kernels run, and are counted, as any
 * others. */
#include "launches.h"

/* A kernel, or else an event. */
typedef struct {
    launch *bound;
    CUfunction function;
    CUevent event;
} node;

/* A graph, or an executable one, which has a copy of the nodes as they were when it was instantiated. */
typedef struct {
    owner owner;
    GArray *nodes;
    GPtrArray *handles; /* of the nodes */
    CUgraph origin;     /* of an executable one */
    progress launched;
} graph;

static void clear_node(void *data)
{
    g_free(((node *)data)->bound);
}

static graph *graph_new(CUgraph origin)
{
    graph *self = g_new(graph, 1);

    *self = (graph){current_owner(), g_array_new(false, false, sizeof(node)), g_ptr_array_new(), origin};
    g_array_set_clear_func(self->nodes, clear_node);
    return self;
}

static cudaError_t find(handle_kind kind, const void *handle, graph **found)
{
    *found = handle_find(kind, handle);
    return *found && owner_lives((*found)->owner) ? cudaSuccess : cudaErrorInvalidValue;
}

static cudaError_t create(CUgraph *handle, unsigned flags)
{
    if (flags)
        return cudaErrorInvalidValue;
    *handle = handle_new(HANDLE_GRAPH, graph_new(NULL));
    return cudaSuccess;
}

CUresult cuGraphCreate(CUgraph *handle, unsigned flags)
{
    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, create(handle, flags));
}

/* Driver, cuGraphExecDestroy: launches that are under way go on. */
static cudaError_t destroy(handle_kind kind, const void *handle)
{
    graph *self = NULL;
    cudaError_t status = find(kind, handle, &self);

    if (status)
        return status;
    for (guint i = 0; kind == HANDLE_GRAPH && i < self->handles->len; i++)
        handle_drop(HANDLE_NODE, self->handles->pdata[i]);
    handle_drop(kind, handle);
    g_array_unref(self->nodes);
    g_ptr_array_unref(self->handles);
    g_free(self);
    return cudaSuccess;
}

CUresult cuGraphDestroy(CUgraph handle)
{
    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, destroy(HANDLE_GRAPH, handle));
}

CUresult cuGraphExecDestroy(CUgraphExec handle)
{
    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, destroy(HANDLE_EXECUTABLE, handle));
}

/* Driver, cuGraphAddKernelNode: the arguments' values are copied at the call. */
static cudaError_t set_kernel(node *self, const CUDA_KERNEL_NODE_PARAMS *how)
{
    launch *bound = NULL;
    cudaError_t status = launch_bind(how, &bound);

    if (!status) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mistake() never returns success */
        g_free(self->bound);
        *self = (node){bound, how->func};
    }
    return status;
}

static cudaError_t set_event(node *self, CUevent event)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mistake() never returns success */
    self->event = event;
    return handle_find(HANDLE_EVENT, event) ? cudaSuccess : cudaErrorInvalidValue;
}

static cudaError_t check_chain(const graph *self, const CUgraphNode *after, size_t count)
{
    guint length = self->handles->len;

    if (count == (length > 0) && (!count || *after == self->handles->pdata[length - 1]))
        return cudaSuccess;
    return mistake(cudaErrorNotSupported, "the stand-in lacks graphs that aren't one chain.");
}

static cudaError_t append(graph *self, const node *added, CUgraphNode *handle)
{
    g_array_append_vals(self->nodes, added, 1);
    g_ptr_array_add(self->handles, *handle = handle_new(HANDLE_NODE, self));
    return cudaSuccess;
}

CUresult cuGraphAddKernelNode(CUgraphNode *handle, CUgraph to, const CUgraphNode *after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *how)
{
    graph *self = NULL;
    node added = {0};

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find(HANDLE_GRAPH, to, &self) ?: check_chain(self, after, count)
                                              ?: set_kernel(&added, how) ?: append(self, &added, handle));
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *handle, CUgraph to, const CUgraphNode *after, size_t count,
                                   CUevent event)
{
    graph *self = NULL;
    node added = {0};

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find(HANDLE_GRAPH, to, &self) ?: check_chain(self, after, count)
                                              ?: set_event(&added, event) ?: append(self, &added, handle));
}

static cudaError_t instantiate(CUgraphExec *handle, const graph *from, CUgraph origin, unsigned long long flags)
{
    if (flags)
        return mistake(cudaErrorNotSupported, "the stand-in lacks flags for graphs.");

    graph *self = graph_new(origin);
    for (guint i = 0; i < from->nodes->len; i++) {
        node copy = g_array_index(from->nodes, node, i);
        copy.bound = copy.bound ? launch_copy(copy.bound) : NULL;
        g_array_append_val(self->nodes, copy);
        g_ptr_array_add(self->handles, from->handles->pdata[i]);
    }
    *handle = handle_new(HANDLE_EXECUTABLE, self);
    return cudaSuccess;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph from, unsigned long long flags)
{
    graph *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT,
                       find(HANDLE_GRAPH, from, &self) ?: instantiate(handle, self, from, flags));
}

/* Driver, cuGraphExecKernelNodeSetParams: the node is one of the graph that was instantiated, and must still exist. */
static cudaError_t find_node(CUgraphExec in, CUgraphNode handle, bool is_kernel, node **found)
{
    graph *self = NULL;
    guint index = 0;

    if (find(HANDLE_EXECUTABLE, in, &self) || !handle_find(HANDLE_NODE, handle))
        return cudaErrorInvalidValue;
    if (!g_ptr_array_find(self->handles, handle, &index) ||
        (g_array_index(self->nodes, node, index).bound != NULL) != is_kernel)
        return mistake(cudaErrorInvalidValue, "%s was given a node of another graph, or kind.", call_name());
    *found = &g_array_index(self->nodes, node, index);
    return cudaSuccess;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec in, CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS *how)
{
    node *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_node(in, handle, true, &self) ?: set_kernel(self, how));
}

CUresult cuGraphExecEventRecordNodeSetEvent(CUgraphExec in, CUgraphNode handle, CUevent event)
{
    node *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_node(in, handle, false, &self) ?: set_event(self, event));
}

/* Driver, cuGraphLaunch: it follows the stream's earlier work, and its own earlier launches. */
static cudaError_t play(graph *self, stream *queue)
{
    cudaError_t status = cudaSuccess;

    stream_follow(queue, &self->launched);
    for (guint i = 0; i < self->nodes->len && !status; i++) {
        const node *one = &g_array_index(self->nodes, node, i);
        if (!one->bound)
            status = event_record(one->event, queue);
        else if (!handle_find(HANDLE_FUNCTION, one->function))
            status = cudaErrorInvalidResourceHandle;
        else
            status = launch_push(launch_copy(one->bound), queue);
    }
    self->launched = stream_contents(queue);
    return status;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream to)
{
    graph *self = NULL;
    stream *queue = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT,
                       find(HANDLE_EXECUTABLE, handle, &self) ?: stream_find(to, &queue) ?: play(self, queue));
}
