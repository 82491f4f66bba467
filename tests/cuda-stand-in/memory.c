/* Device and pinned memory. An address isn't used again for a long time, so a use after freeing is known for that. */
#include "stand_in.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define WINDOW ((uintptr_t)1 << 38)

enum {
    /* Guide, "Device Memory Accesses": an allocation is aligned to 256 bytes. No more is promised, so no more is given.
     */
    ALIGNMENT = 256,
    /* A whole number of pages on any machine. One is left empty after each allocation. */
    GRANULE = 1 << 16,
    POISON_BYTE = 0xCB
};

/* Three windows follow each other from here: the program's device pointers, the bytes behind them, and pinned memory.
 */
static uintptr_t windows;
static GTree *allocations;
static struct sigaction earlier_handler;

bool is_device_pointer(uintptr_t address)
{
    return windows && address - windows < WINDOW;
}

bool is_device_backing(uintptr_t address)
{
    return is_device_pointer(address - WINDOW);
}

void *backing_of(uintptr_t address)
{
    return AS_POINTER(is_device_pointer(address) ? address + WINDOW : address);
}

uintptr_t pointer_of(uintptr_t backing)
{
    return is_device_backing(backing) ? backing - WINDOW : backing;
}

void poison(void *memory, size_t size)
{
    memset(memory, POISON_BYTE, size);
}

/* The access is then made again, and whoever handled the signal before ends the process. */
static void name_host_access(int number, siginfo_t *facts, void *context G_GNUC_UNUSED)
{
    uintptr_t address = (uintptr_t)facts->si_addr;

    if (is_device_pointer(address))
        mistake(0, "the host read or wrote device memory, at %p.", facts->si_addr);
    else if (is_device_pointer(address - 2 * WINDOW))
        mistake(0, "the host read or wrote pinned memory that is freed, or was never allocated, at %p.",
                facts->si_addr);
    sigaction(number, &earlier_handler, NULL);
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void prepare(void)
{
    if (allocations)
        return;

    void *reserved = mmap(NULL, 3 * WINDOW + GRANULE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED)
        g_error("the CUDA stand-in can't reserve its addresses: %s.", g_strerror(errno));
    windows = ((uintptr_t)reserved / GRANULE + 1) * GRANULE;
    allocations = g_tree_new(compare_addresses);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = name_host_access, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              &earlier_handler);
}

/* Allocations are listed by their last byte. Returns the first that overlaps the range, or NULL. */
static allocation *first_within(uintptr_t first, uintptr_t end)
{
    GTreeNode *node = allocations ? g_tree_lower_bound(allocations, AS_POINTER(first)) : NULL;
    allocation *found = node ? g_tree_node_value(node) : NULL;

    return found && found->first < end ? found : NULL;
}

const allocation *allocation_at(uintptr_t address)
{
    return first_within(address, address + 1);
}

static void add(memory_kind kind, uintptr_t first, size_t size)
{
    allocation made = {kind, first, first + size, current_gpu()};

    g_tree_insert(allocations, AS_POINTER(made.end - 1), g_memdup2(&made, sizeof made));
}

static size_t mapped_size(size_t size)
{
    return (ALIGNMENT + size + GRANULE - 1) / GRANULE * GRANULE;
}

static cudaError_t allocate(memory_kind kind, void **made, size_t size)
{
    static uintptr_t next;

    *made = NULL;
    prepare();
    if (size > (kind == MEMORY_DEVICE ? gpu_free_bytes(current_gpu()) : setting("PINNED", 16384) << 20))
        return cudaErrorMemoryAllocation;
    if (!size)
        return cudaSuccess;

    uintptr_t window = kind == MEMORY_DEVICE ? windows : windows + 2 * WINDOW, span = mapped_size(size) + GRANULE,
              start;
    do {
        next = next + span > WINDOW ? 0 : next;
        start = window + next;
        next += span;
    } while (first_within(start, start + span));
    if (mprotect(backing_of(start), mapped_size(size), PROT_READ | PROT_WRITE) != 0)
        return cudaErrorMemoryAllocation;
    /* Runtime, cudaMalloc: the memory is not cleared. */
    madvise(backing_of(start), mapped_size(size), MADV_HUGEPAGE);
    poison(backing_of(start + ALIGNMENT), size);
    add(kind, start + ALIGNMENT, size);
    current_gpu()->allocated += kind == MEMORY_DEVICE ? size : 0;
    *made = AS_POINTER(start + ALIGNMENT);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **made, size_t size)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, allocate(MEMORY_DEVICE, made, size));
}

cudaError_t cudaMallocHost(void **made, size_t size)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, allocate(MEMORY_PINNED, made, size));
}

/* Guide, "Portable Memory" and "Mapped Memory": with unified addresses, all pinned memory is both. */
cudaError_t cudaHostAlloc(void **made, size_t size, unsigned flags G_GNUC_UNUSED)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, allocate(MEMORY_PINNED, made, size));
}

static void drop(allocation *self)
{
    size_t size = self->end - self->first;

    if (self->kind != MEMORY_REGISTERED &&
        mmap(backing_of(self->first - ALIGNMENT), mapped_size(size), PROT_NONE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        g_error("the CUDA stand-in can't free memory: %s.", g_strerror(errno));
    self->gpu->allocated -= self->kind == MEMORY_DEVICE ? size : 0;
    g_tree_remove(allocations, AS_POINTER(self->end - 1));
    g_free(self);
}

/* Runtime, cudaFree, waits for the memory's own device and no other. For cudaFreeHost and cudaHostUnregister no wait is
 * promised. */
static cudaError_t release(memory_kind kind, void *pointer)
{
    allocation *self = first_within((uintptr_t)pointer, (uintptr_t)pointer + 1);
    progress waited_for = {0};

    if (!pointer && kind != MEMORY_REGISTERED)
        return cudaSuccess;
    if (!self || self->kind != kind || self->first != (uintptr_t)pointer)
        return mistake(kind == MEMORY_REGISTERED ? cudaErrorHostMemoryNotRegistered : cudaErrorInvalidValue,
                       "%s was given %p, which is no allocation of its kind, or is freed already.", call_name(),
                       pointer);
    if (kind == MEMORY_DEVICE) {
        waited_for = gpu_contents(self->gpu);
        progress_wait(&waited_for);
    }
    hazards_free((extent){self->first, self->end, true}, &waited_for);
    drop(self);
    return cudaSuccess;
}

cudaError_t cudaFree(void *pointer)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, release(MEMORY_DEVICE, pointer));
}

cudaError_t cudaFreeHost(void *pointer)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, release(MEMORY_PINNED, pointer));
}

/* Runtime, cudaSetDevice: pinned memory lives as long as the device that was current when it was pinned. */
void memory_release_all(const gpu *of)
{
    allocation *one;

    for (uintptr_t from = 0; (one = first_within(from, UINTPTR_MAX));) {
        from = one->end;
        if (one->gpu == of)
            drop(one);
    }
}

static cudaError_t pin(uintptr_t first, size_t size)
{
    prepare();
    if (!first || !size || is_device_pointer(first))
        return cudaErrorInvalidValue;
    if (first_within(first, first + size))
        return cudaErrorHostMemoryAlreadyRegistered;
    if (size > setting("PINNED", 16384) << 20)
        return cudaErrorMemoryAllocation;
    add(MEMORY_REGISTERED, first, size);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *pointer, size_t size, unsigned flags G_GNUC_UNUSED)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, pin((uintptr_t)pointer, size));
}

cudaError_t cudaHostUnregister(void *pointer)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, release(MEMORY_REGISTERED, pointer));
}

static cudaError_t describe(struct cudaPointerAttributes *facts, void *pointer)
{
    const allocation *self = allocation_at((uintptr_t)pointer);

    if (!self)
        *facts = (struct cudaPointerAttributes){cudaMemoryTypeUnregistered, cudaInvalidDeviceId, NULL, pointer};
    else if (self->kind == MEMORY_DEVICE)
        *facts = (struct cudaPointerAttributes){cudaMemoryTypeDevice, gpu_index(self->gpu), pointer, NULL};
    else
        *facts = (struct cudaPointerAttributes){cudaMemoryTypeHost, gpu_index(self->gpu), pointer, pointer};
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *facts, const void *pointer)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, describe(facts, (void *)pointer));
}

static cudaError_t map(void **on_device, void *on_host)
{
    const allocation *self = allocation_at((uintptr_t)on_host);

    *on_device = self && self->kind != MEMORY_DEVICE ? on_host : NULL;
    return *on_device ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags G_GNUC_UNUSED)
{
    return RUNTIME_CALL(NEEDS_CONTEXT, map(on_device, on_host));
}
