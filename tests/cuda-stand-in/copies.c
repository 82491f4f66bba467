/* Copies and fills. Runtime, "API synchronization behavior", says which of them the host waits for. */
#include "stand_in.h"

enum {
    /* Guide, "Concurrent Execution between Host and Device": a copy to a device of this size or less doesn't block. */
    SMALL_COPY = 64 * 1024
};

enum {
    FROM,
    TO
};

typedef struct {
    operation base;
    uintptr_t address[2];
    memory_kind kind[2];
    size_t size;
    void *staged; /* pageable bytes, as they were at the call */
    int fill;     /* if it has no source */
} copy;

static bool is_pinned(memory_kind kind)
{
    return kind == MEMORY_PINNED || kind == MEMORY_REGISTERED;
}

static void run_copy(operation *base)
{
    const copy *self = (copy *)base;

    if (setting("BUS", 0) && (self->kind[FROM] == MEMORY_DEVICE) != (self->kind[TO] == MEMORY_DEVICE)) {
        g_mutex_unlock(&big_lock);
        g_usleep(self->size / setting("BUS", 0));
        g_mutex_lock(&big_lock);
    }
    /* hazards_free() has told of it. */
    for (int side = FROM; side <= TO; side++) {
        if (self->kind[side] != MEMORY_PAGEABLE && !allocation_at(self->address[side]))
            return;
    }
    if (is_pinned(self->kind[FROM]))
        hazards_enter_host(base->known[FROM]);

    const void *from = self->staged ?: backing_of(self->address[FROM]);
    void *to = is_pinned(self->kind[TO]) ? g_malloc(self->size) : backing_of(self->address[TO]);
    if (from)
        memmove(to, from, self->size);
    else
        memset(to, self->fill, self->size);
    if (is_pinned(self->kind[TO]))
        hazards_deliver(base, base->known[TO], to);
    hazards_add(base, base->known, 2);
}

static void free_copy(operation *base)
{
    g_free(((copy *)base)->staged);
    g_free(base);
}

static cudaError_t set_side(copy *self, int side, const void *pointer)
{
    uintptr_t first = (uintptr_t)pointer;
    const allocation *holder = allocation_at(first);

    if (!first || (holder ? self->size > holder->end - first : is_device_pointer(first)))
        return mistake(cudaErrorInvalidValue, "%s was given %zu bytes at %p, which are not within one allocation.",
                       call_name(), self->size, pointer);
    self->address[side] = first;
    self->kind[side] = holder ? holder->kind : MEMORY_PAGEABLE;
    if (holder)
        self->base.known[side] = (extent){first, first + self->size, side == TO};
    return cudaSuccess;
}

/* Runtime, cudaMemcpy: a direction that the pointers don't have, or an overlap, is undefined. */
static cudaError_t check_direction(const copy *self, enum cudaMemcpyKind stated)
{
    static const enum cudaMemcpyKind directions[2][2] = {{cudaMemcpyHostToHost, cudaMemcpyHostToDevice},
                                                         {cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice}};

    if (stated != cudaMemcpyDefault &&
        stated != directions[self->kind[FROM] == MEMORY_DEVICE][self->kind[TO] == MEMORY_DEVICE])
        return mistake(cudaErrorInvalidValue, "%s was given a direction that its pointers don't have.", call_name());
    if (self->address[FROM] < self->address[TO] + self->size && self->address[TO] < self->address[FROM] + self->size)
        return mistake(cudaErrorInvalidValue, "%s was given ranges that overlap.", call_name());
    return cudaSuccess;
}

static progress push(stream *queue, const copy *model)
{
    copy *self = g_memdup2(model, sizeof *model);

    count("copies and fills");
    self->base.name = call_name();
    self->base.run = run_copy;
    self->base.free = free_copy;

    progress after = stream_push(queue, &self->base);
    if (is_pinned(self->kind[FROM]))
        hazards_lend(&self->base, self->base.known[FROM]);
    return after;
}

static cudaError_t start(copy *self, stream *queue, bool is_async)
{
    bool from_device = self->kind[FROM] == MEMORY_DEVICE, to_device = self->kind[TO] == MEMORY_DEVICE;
    bool from_pageable = self->kind[FROM] == MEMORY_PAGEABLE, to_pageable = self->kind[TO] == MEMORY_PAGEABLE;
    progress earlier = stream_contents(queue);

    if (from_device != to_device)
        count_bytes("bytes over the bus", self->size);
    if (is_async && (from_pageable || to_pageable))
        count("asynchronous copies of pageable memory");
    /* The call returns once the bytes are staged, which may be before they arrive. */
    if (from_pageable && to_device) {
        if (!is_async)
            progress_synchronize(&earlier);
        else if (self->size > SMALL_COPY)
            progress_wait(&earlier);
        self->staged = g_memdup2(AS_POINTER(self->address[FROM]), self->size);
    }

    progress after = push(queue, self);
    if ((!from_device && !to_device) || (!is_async && !self->staged && !(from_device && to_device)))
        progress_synchronize(&after);
    else if (to_pageable)
        progress_wait(&after);
    return stream_gpu(queue)->fault;
}

static cudaError_t enqueue(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t handle,
                           bool is_async)
{
    copy self = {.size = size};
    stream *queue = NULL;
    cudaError_t status = stream_find(handle, &queue);

    if (status || !size)
        return status;
    return set_side(&self, FROM, from) ?: set_side(&self, TO, to) ?: check_direction(&self, kind) ?: start(&self, queue, is_async);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, enqueue(to, from, size, kind, NULL, false));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t handle)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, enqueue(to, from, size, kind, handle, true));
}

static cudaError_t check_on(const void *pointer, int device)
{
    const allocation *holder = allocation_at((uintptr_t)pointer);

    if (!visible_gpu(device))
        return cudaErrorInvalidDevice;
    if (holder && holder->kind == MEMORY_DEVICE && holder->gpu == visible_gpu(device))
        return cudaSuccess;
    return mistake(cudaErrorInvalidValue, "%s was given %p, which is not on device %d.", call_name(), pointer, device);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                                cudaStream_t handle)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, check_on(to, to_device) ?: check_on(from, from_device)
                                       ?: enqueue(to, from, size, cudaMemcpyDeviceToDevice, handle, true));
}

/* Runtime, cudaMemcpyPeer: it is ordered with all earlier and later work of the current device and of those two. */
static cudaError_t copy_between(void *to, const gpu *to_gpu, const void *from, const gpu *from_gpu, size_t size)
{
    const gpu *const involved[] = {current_gpu(), to_gpu, from_gpu};
    stream *queue = NULL;
    cudaError_t status = stream_find(NULL, &queue);

    for (size_t i = 0; i < G_N_ELEMENTS(involved); i++) {
        progress earlier = gpu_contents(involved[i]);
        stream_follow(queue, &earlier);
    }
    status = status ?: enqueue(to, from, size, cudaMemcpyDeviceToDevice, NULL, true);

    progress after = stream_contents(queue);
    for (size_t i = 0; i < G_N_ELEMENTS(involved); i++)
        gpu_follow(involved[i], &after);
    return status;
}

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, check_on(to, to_device) ?: check_on(from, from_device)
                                       ?: copy_between(to, visible_gpu(to_device), from, visible_gpu(from_device), size));
}

/* Even cudaMemset doesn't wait, unless the memory is pinned. */
static cudaError_t fill(void *to, int value, size_t size, cudaStream_t handle, bool is_async)
{
    copy self = {.size = size, .fill = value};
    stream *queue = NULL;
    cudaError_t status = stream_find(handle, &queue) ?: size ? set_side(&self, TO, to) : cudaSuccess;

    if (status || !size)
        return status;
    if (self.kind[TO] == MEMORY_PAGEABLE)
        return mistake(cudaErrorInvalidValue, "%s was given pageable memory.", call_name());

    progress after = push(queue, &self);
    if (!is_async && is_pinned(self.kind[TO]))
        progress_synchronize(&after);
    return cudaSuccess;
}

cudaError_t cudaMemset(void *to, int value, size_t size)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, fill(to, value, size, NULL, false));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t handle)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, fill(to, value, size, handle, true));
}
