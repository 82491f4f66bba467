#include "backend/cuda/streams.h"

#include "backend/cuda/graphs.h"

#ifdef HAVE_CUDA

enum {
    MARKS_MADE_AT_ONCE = 64
};

typedef struct {
    GMutex lock;
    GHashTable *recorders;    /* by stream */
    GPtrArray *marks, *spare; /* all of them, and those that aren't in use */
    cudaStream_t native;
    cudaEvent_t meeting;
} device_streams;

typedef struct {
    device_streams *owner;
    cudaEvent_t event;
    bool is_recorded;
} mark;

static void mark_free(void *data)
{
    cudaEventDestroy(((mark *)data)->event);
    g_free(data);
}

bool streams_open(device *self, vsp_error **error)
{
    device_streams *own = self->own = g_new0(device_streams, 1);

    own->recorders = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)graph_recorder_free);
    own->marks = g_ptr_array_new_with_free_func(mark_free);
    own->spare = g_ptr_array_new();
    return cuda_check(cudaStreamCreateWithFlags(&own->native, cudaStreamNonBlocking), "cudaStreamCreate", error) &&
           cuda_check(cudaEventCreateWithFlags(&own->meeting, cudaEventDisableTiming), "cudaEventCreate", error);
}

void streams_close(device *self)
{
    g_autofree device_streams *own = g_steal_pointer(&self->own);

    g_hash_table_unref(own->recorders);
    g_ptr_array_unref(own->marks);
    g_ptr_array_unref(own->spare);
    if (own->meeting)
        cudaEventDestroy(own->meeting);
    if (own->native)
        cudaStreamDestroy(own->native);
}

static gboolean has_work(void *stream, void *recorder G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return cudaStreamQuery(stream) == cudaErrorNotReady;
}

bool streams_are_busy(const device *self)
{
    device_streams *own = self->own;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&own->lock);

    return g_hash_table_find(own->recorders, has_work, NULL) != NULL;
}

static graph_recorder *recorder_here(const device *self)
{
    device_streams *own = self->own;
    cudaStream_t stream = starpu_cuda_get_local_stream();
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&own->lock);
    graph_recorder *found = g_hash_table_lookup(own->recorders, stream);

    if (!found)
        g_hash_table_insert(own->recorders, stream, found = graph_recorder_new(stream));
    return found;
}

/* The caller's stream, with all that has been held back in it. */
static cudaStream_t stream_here(const device *self)
{
    graph_play(recorder_here(self));
    return starpu_cuda_get_local_stream();
}

void *streams_for_native_code(const device *self)
{
    return ((const device_streams *)self->own)->native;
}

/* A wait takes the event as it is at the call, so one event serves for all. */
static bool follow(cudaStream_t waiter, cudaStream_t leader, cudaEvent_t event, vsp_error **error)
{
    return cuda_check(cudaEventRecord(event, leader), "cudaEventRecord", error) &&
           cuda_check(cudaStreamWaitEvent(waiter, event, 0), "cudaStreamWaitEvent", error);
}

void streams_join(const device *self, vsp_error **error)
{
    device_streams *own = self->own;
    cudaStream_t stream = stream_here(self);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&own->lock);

    if (follow(stream, own->native, own->meeting, error))
        follow(own->native, stream, own->meeting, error);
}

void streams_record(const device *self)
{
    graph_begin(recorder_here(self));
}

/* A stream starts its work by itself. */
void streams_flush(const device *self)
{
    graph_end(recorder_here(self));
}

bool streams_launch(const device *self, void *kernel, const launch_argument *arguments, size_t count, grid shape,
                    vsp_error **error)
{
    return graph_launch(recorder_here(self), kernel, arguments, count, shape, error);
}

static bool copy(const device *self, void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                 vsp_error **error)
{
    return cuda_check(cudaMemcpyAsync(to, from, size, kind, stream_here(self)), "cudaMemcpyAsync", error);
}

bool streams_write(const device *self, vsp_address to, const void *from, size_t size, vsp_error **error)
{
    return copy(self, VSP_CUDA_POINTER(char, to), from, size, cudaMemcpyHostToDevice, error);
}

bool streams_read(const device *self, void *to, vsp_address from, size_t size, vsp_error **error)
{
    return copy(self, to, VSP_CUDA_POINTER(char, from), size, cudaMemcpyDeviceToHost, error);
}

bool streams_copy(const device *self, vsp_address to, vsp_address from, size_t size, vsp_error **error)
{
    return copy(self, VSP_CUDA_POINTER(char, to), VSP_CUDA_POINTER(char, from), size, cudaMemcpyDeviceToDevice, error);
}

static mark *take_mark(device_streams *own)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&own->lock);
    mark made = {own};

    for (unsigned left = own->spare->len ? 0 : MARKS_MADE_AT_ONCE; left && !cudaEventCreate(&made.event); left--) {
        g_ptr_array_add(own->marks, g_memdup2(&made, sizeof made));
        g_ptr_array_add(own->spare, own->marks->pdata[own->marks->len - 1]);
    }
    return own->spare->len ? g_ptr_array_steal_index(own->spare, own->spare->len - 1) : NULL;
}

void *streams_mark(const device *self)
{
    mark *taken = take_mark(self->own);

    if (taken)
        graph_record_event(recorder_here(self), taken->event, &taken->is_recorded);
    return taken;
}

uint64_t streams_between(void *earlier, void *later)
{
    const mark *first = earlier, *last = later;
    float ms = 0;

    if (!first->is_recorded || !last->is_recorded || cudaEventElapsedTime(&ms, first->event, last->event))
        return 0;
    return (uint64_t)(1e6 * MAX(ms, 0));
}

void streams_drop_mark(void *used)
{
    device_streams *own = ((mark *)used)->owner;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&own->lock);

    g_ptr_array_add(own->spare, used);
}

#endif
