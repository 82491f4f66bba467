/* Events. Guide, "Stream and Event Behavior", says which calls work across devices. */
#include "stand_in.h"

#include <time.h>

typedef struct {
    owner owner;
    unsigned flags;
    progress captured;  /* Runtime, cudaEventRecord: before the first, that is no work at all */
    double *reached_ms; /* shared with the operation of the last record, or NULL before one */
} event;

typedef struct {
    operation base;
    double *reached_ms;
} record;

static cudaError_t create(cudaEvent_t *handle, unsigned flags)
{
    if (flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming))
        return cudaErrorInvalidValue;
    *handle = handle_new(HANDLE_EVENT, g_memdup2(&(event){current_owner(), flags}, sizeof(event)));
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *handle)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, create(handle, 0));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *handle, unsigned flags)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, create(handle, flags));
}

static cudaError_t find(cudaEvent_t handle, event **found)
{
    *found = handle_find(HANDLE_EVENT, handle);
    return *found && owner_lives((*found)->owner) ? (*found)->owner.gpu->fault : cudaErrorInvalidResourceHandle;
}

static cudaError_t destroy(event *self, cudaEvent_t handle)
{
    handle_drop(HANDLE_EVENT, handle);
    g_clear_pointer(&self->reached_ms, g_rc_box_release);
    g_free(self);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t handle)
{
    event *self = NULL;

    return RUNTIME_CALL(NEEDS_CONTEXT, find(handle, &self) ?: destroy(self, handle));
}

static void reach(operation *base)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    *((record *)base)->reached_ms = 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static void free_record(operation *base)
{
    g_rc_box_release(((record *)base)->reached_ms);
    g_free(base);
}

static cudaError_t push_record(event *self, stream *to)
{
    if (stream_gpu(to) != self->owner.gpu)
        return mistake(cudaErrorInvalidResourceHandle, "an event of GPU %d was recorded in a stream of GPU %d.",
                       self->owner.gpu->number, stream_gpu(to)->number);

    record *next = g_new(record, 1);
    g_clear_pointer(&self->reached_ms, g_rc_box_release);
    self->reached_ms = g_rc_box_new0(double);
    *next = (record){{"an event", reach, free_record}, g_rc_box_acquire(self->reached_ms)};
    self->captured = stream_push(to, &next->base);
    return cudaSuccess;
}

cudaError_t event_record(cudaEvent_t handle, stream *to)
{
    event *self = NULL;

    return find(handle, &self) ?: push_record(self, to);
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t queue)
{
    stream *to = NULL;

    return RUNTIME_CALL(NEEDS_CONTEXT, stream_find(queue, &to) ?: event_record(handle, to));
}

/* Runtime, cudaEventQuery: its success is as good as cudaEventSynchronize. */
static cudaError_t synchronize(const event *self, bool blocks)
{
    const gpu *on = self->owner.gpu;
    progress captured = self->captured;

    if (!blocks && !progress_is_complete(&captured))
        return cudaErrorNotReady;
    progress_synchronize(&captured);
    return on->fault;
}

cudaError_t cudaEventQuery(cudaEvent_t handle)
{
    event *self = NULL;
    cudaError_t status = RUNTIME_CALL(NEEDS_CONTEXT, find(handle, &self) ?: synchronize(self, false));

    /* A GPU needs no core to go on, but the streams here do. */
    if (status == cudaErrorNotReady)
        g_usleep(100);
    return status;
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle)
{
    event *self = NULL;

    return RUNTIME_CALL(NEEDS_CONTEXT, find(handle, &self) ?: synchronize(self, true));
}

static cudaError_t follow(stream *waiter, const event *self)
{
    stream_follow(waiter, &self->captured);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t queue, cudaEvent_t handle, unsigned flags G_GNUC_UNUSED)
{
    event *self = NULL;
    stream *waiter = NULL;

    return RUNTIME_CALL(NEEDS_CONTEXT, find(handle, &self) ?: stream_find(queue, &waiter) ?: follow(waiter, self));
}

/* Runtime, cudaEventElapsedTime. */
static cudaError_t measure(float *ms, const event *start, const event *end)
{
    if (start->owner.gpu != end->owner.gpu)
        return mistake(cudaErrorInvalidResourceHandle, "the time was asked between events of two GPUs.");
    if (!start->reached_ms || !end->reached_ms || (start->flags | end->flags) & cudaEventDisableTiming)
        return mistake(cudaErrorInvalidResourceHandle, "the time was asked of an event that has kept none.");
    if (!progress_is_complete(&start->captured) || !progress_is_complete(&end->captured))
        return cudaErrorNotReady;
    *ms = (float)(*end->reached_ms - *start->reached_ms);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    event *first = NULL, *last = NULL;

    return RUNTIME_CALL(NEEDS_CONTEXT, find(start, &first) ?: find(end, &last) ?: measure(ms, first, last));
}
