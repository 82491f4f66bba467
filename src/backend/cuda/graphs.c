#include "backend/cuda/graphs.h"

#ifdef HAVE_CUDA

enum {
    /* Fewer are as fast without a graph. More come from a repeat's rounds, and would take long to instantiate. */
    FEWEST_NODES = 4,
    MOST_NODES = 512,
    MOST_SEQUENCES = 256,
    VALUE_ALIGNMENT = 16
};

/* A launch, or else an event. */
typedef struct {
    CUfunction function;
    unsigned sizes[7];               /* the grid, the block and the shared memory, as cuLaunchKernel() takes them */
    guint first_argument, arguments; /* among the sequence's `offsets` */
    guint first_byte, bytes;         /* among its `values` */
    vsp_error **error;
    cudaEvent_t event;
    bool *is_recorded;
} node;

typedef struct {
    GArray *nodes;
    GArray *offsets; /* of each argument, in `values` */
    GByteArray *values;
} sequence;

/* It has no graph while its sequence has come only once. */
typedef struct {
    CUgraph graph; /* kept for its nodes, by which updates name those of `ready` */
    CUgraphExec ready;
    CUgraphNode *nodes;
    sequence latest; /* what `ready` would launch */
    bool is_refused;
} known_sequence;

struct graph_recorder {
    cudaStream_t stream;
    bool is_recording, has_failed;
    sequence held;
    GByteArray *key;   /* the functions of the held nodes */
    GHashTable *known; /* by such keys */
};

static sequence sequence_new(void)
{
    return (sequence){g_array_new(false, false, sizeof(node)), g_array_new(false, false, sizeof(guint)),
                      g_byte_array_new()};
}

static void sequence_clear(sequence *self)
{
    g_array_unref(self->nodes);
    g_array_unref(self->offsets);
    g_byte_array_unref(self->values);
}

/* Driver, cuGraphExecDestroy: launches that are under way go on. */
static void drop_graph(known_sequence *self)
{
    if (self->ready)
        cuda_driver.cuGraphExecDestroy(g_steal_pointer(&self->ready));
    if (self->graph)
        cuda_driver.cuGraphDestroy(g_steal_pointer(&self->graph));
    g_clear_pointer(&self->nodes, g_free);
}

static void known_free(void *data)
{
    known_sequence *self = data;

    drop_graph(self);
    sequence_clear(&self->latest);
    g_free(self);
}

graph_recorder *graph_recorder_new(cudaStream_t stream)
{
    graph_recorder *self = g_new(graph_recorder, 1);

    *self =
        (graph_recorder){stream, .held = sequence_new(), g_byte_array_new(),
                         g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, known_free)};
    return self;
}

void graph_recorder_free(graph_recorder *self)
{
    sequence_clear(&self->held);
    g_byte_array_unref(self->key);
    g_hash_table_unref(self->known);
    g_free(self);
}

/* `values` has room for the node's arguments. */
static CUDA_KERNEL_NODE_PARAMS describe(const sequence *in, const node *one, void **values)
{
    const unsigned *n = one->sizes;

    for (guint i = 0; i < one->arguments; i++)
        values[i] = in->values->data + *AT(in->offsets, guint, one->first_argument + i);
    return (CUDA_KERNEL_NODE_PARAMS){one->function, n[0], n[1], n[2], n[3], n[4], n[5], n[6], values};
}

G_GNUC_NO_INLINE static void play_node(graph_recorder *self, const node *one)
{
    const CUDA_KERNEL_NODE_PARAMS how = describe(&self->held, one, g_newa(void *, one->arguments + 1));

    if (!one->function)
        *one->is_recorded = cudaEventRecord(one->event, self->stream) == cudaSuccess;
    else if (!self->has_failed)
        self->has_failed = !cuda_check_driver(
            cuda_driver.cuLaunchKernel(how.func, how.gridDimX, how.gridDimY, how.gridDimZ, how.blockDimX, how.blockDimY,
                                       how.blockDimZ, how.sharedMemBytes, self->stream, how.kernelParams, NULL),
            "cuLaunchKernel", one->error);
}

G_GNUC_NO_INLINE static CUresult add_node(known_sequence *to, const sequence *from, guint index)
{
    const node *one = AT(from->nodes, node, index);
    const CUDA_KERNEL_NODE_PARAMS how = describe(from, one, g_newa(void *, one->arguments + 1));
    CUgraphNode *made = to->nodes + index, *after = index ? made - 1 : NULL;

    return one->function ? cuda_driver.cuGraphAddKernelNode(made, to->graph, after, index > 0, &how)
                         : cuda_driver.cuGraphAddEventRecordNode(made, to->graph, after, index > 0, one->event);
}

static CUresult make_graph(known_sequence *self, const sequence *from)
{
    CUresult status = cuda_driver.cuGraphCreate(&self->graph, 0);

    self->nodes = g_new(CUgraphNode, from->nodes->len);
    for (guint i = 0; i < from->nodes->len && !status; i++)
        status = add_node(self, from, i);
    return status ? status : cuda_driver.cuGraphInstantiateWithFlags(&self->ready, self->graph, 0);
}

/* Driver, cuGraphExecKernelNodeSetParams: launches that are under way keep their own values. */
G_GNUC_NO_INLINE static CUresult update_node(known_sequence *self, const sequence *from, guint index)
{
    const node *one = AT(from->nodes, node, index), *old = AT(self->latest.nodes, node, index);

    if (!one->function)
        return one->event == old->event
                   ? CUDA_SUCCESS
                   : cuda_driver.cuGraphExecEventRecordNodeSetEvent(self->ready, self->nodes[index], one->event);
    if (!memcmp(one->sizes, old->sizes, sizeof one->sizes) && one->bytes == old->bytes &&
        !memcmp(from->values->data + one->first_byte, self->latest.values->data + old->first_byte, one->bytes))
        return CUDA_SUCCESS;

    const CUDA_KERNEL_NODE_PARAMS how = describe(from, one, g_newa(void *, one->arguments + 1));
    return cuda_driver.cuGraphExecKernelNodeSetParams(self->ready, self->nodes[index], &how);
}

/* NULL if the held sequence is to go without a graph. */
static known_sequence *recognise(graph_recorder *self)
{
    if (!cuda_driver.has_graphs || self->has_failed || self->held.nodes->len < FEWEST_NODES ||
        self->held.nodes->len > MOST_NODES)
        return NULL;

    g_autoptr(GBytes) key = g_bytes_new_static(self->key->data, self->key->len);
    known_sequence *found = g_hash_table_lookup(self->known, key);
    if (!found && g_hash_table_size(self->known) < MOST_SEQUENCES)
        g_hash_table_insert(self->known, g_bytes_new(self->key->data, self->key->len),
                            g_memdup2(&(known_sequence){.latest = sequence_new()}, sizeof *found));
    return found && !found->is_refused ? found : NULL;
}

/* After any failure the launches go one by one, which tells whose fault it is, if anyone's. */
static bool play_graph(graph_recorder *self, known_sequence *as)
{
    const sequence played = self->held;
    CUresult status = CUDA_SUCCESS;

    for (guint i = 0; as->ready && i < played.nodes->len && !status; i++)
        status = update_node(as, &played, i);
    if (!as->ready)
        status = make_graph(as, &played);
    status = status ? status : cuda_driver.cuGraphLaunch(as->ready, self->stream);
    if (status) {
        vsp_log(VSP_LOG_VERBOSE, "CUDA refuses a graph with error %d, so its kernels are launched singly.", status);
        drop_graph(as);
        as->is_refused = true;
        return false;
    }
    for (guint i = 0; i < played.nodes->len; i++) {
        if (!AT(played.nodes, node, i)->function)
            *AT(played.nodes, node, i)->is_recorded = true;
    }
    self->held = as->latest;
    as->latest = played;
    return true;
}

void graph_play(graph_recorder *self)
{
    known_sequence *as = recognise(self);

    if (!as || !play_graph(self, as)) {
        for (guint i = 0; i < self->held.nodes->len; i++)
            play_node(self, AT(self->held.nodes, node, i));
    }
    g_array_set_size(self->held.nodes, 0);
    g_array_set_size(self->held.offsets, 0);
    g_byte_array_set_size(self->held.values, 0);
    g_byte_array_set_size(self->key, 0);
}

void graph_begin(graph_recorder *self)
{
    self->is_recording = true;
}

void graph_end(graph_recorder *self)
{
    graph_play(self);
    self->is_recording = self->has_failed = false;
}

/* Returns false if it is known to have failed. */
static bool add(graph_recorder *self, const node *one)
{
    g_array_append_vals(self->held.nodes, one, 1);
    g_byte_array_append(self->key, (const guint8 *)&one->function, sizeof(CUfunction));
    if (self->is_recording)
        return true;
    graph_play(self);

    bool launched = !self->has_failed;
    self->has_failed = false;
    return launched;
}

static void add_value(sequence *to, const launch_argument *given)
{
    const guint at = to->values->len, room = (guint)ROUND_UP(given->size, VALUE_ALIGNMENT);

    g_array_append_val(to->offsets, at);
    g_byte_array_set_size(to->values, at + room);
    memcpy(memset(to->values->data + at, 0, room), given->value, given->size);
}

bool graph_launch(graph_recorder *self, CUfunction function, const launch_argument *arguments, size_t count, grid shape,
                  vsp_error **error)
{
    node one = {function, .first_argument = self->held.offsets->len, .first_byte = self->held.values->len,
                .error = error};
    size_t shared = 0;

    for (size_t i = 0; i < count; i++) {
        if (arguments[i].value)
            add_value(&self->held, &arguments[i]);
        else
            shared += arguments[i].size;
    }
    one.arguments = self->held.offsets->len - one.first_argument;
    one.bytes = self->held.values->len - one.first_byte;
    /* What is too large for its argument stays too large for CUDA. */
    for (int i = 0; i < 3; i++) {
        one.sizes[i] = (unsigned)MIN(shape.threads[i] / shape.team[i], UINT_MAX);
        one.sizes[3 + i] = (unsigned)MIN(shape.team[i], UINT_MAX);
    }
    one.sizes[6] = (unsigned)MIN(shared, UINT_MAX);
    return add(self, &one);
}

void graph_record_event(graph_recorder *self, cudaEvent_t event, bool *is_recorded)
{
    *is_recorded = false;
    add(self, &(node){.event = event, .is_recorded = is_recorded});
}

#endif
