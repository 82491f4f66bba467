#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Pinning costs by the byte, so the host's slabs grow more slowly than a device's, which cost by the call. */
    FIRST_PINNED_SLAB = 8 << 20,
    LARGEST_PINNED_SLAB = 64 << 20,
    FIRST_DEVICE_SLAB = 32 << 20,
    FIRST_SLABS_OF_A_DEVICE = 256,
    FEWEST_SLABS_OF_A_DEVICE = 16
};

/* StarPU must not evict from inside a call, which would come back to the pool. It evicts when an allocation fails. */
static const int counted = STARPU_MALLOC_COUNT | STARPU_MALLOC_NORECLAIM;
static const int pinned_by_starpu = STARPU_MALLOC_COUNT | STARPU_MALLOC_NORECLAIM | STARPU_MALLOC_PINNED;

static const device *pinning; /* the one that pins the host's slabs, or NULL */
static const device *accelerators[STARPU_MAXNODES];
static bool has_slabs;

static bool is_host(unsigned node)
{
    return starpu_node_get_kind(node) == STARPU_CPU_RAM;
}

/* Beside slabs, a whole block of the host is one that never crosses the bus. */
static int block_flags(void)
{
    return pinning ? counted : pinned_by_starpu;
}

static void *allocate_block(unsigned node, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how StarPU returns memory */
    return (void *)starpu_malloc_on_node_flags(node, size, block_flags());
}

/* malloc would keep the pages, and a long job would take ever more memory. */
static void unmap_pages(block unused)
{
    const size_t page = (size_t)getpagesize(), lead = page - (uintptr_t)unused.address % page;

    if (unused.size >= 16 * page)
        madvise((char *)unused.address + lead, (unused.size - lead) / page * page, MADV_DONTNEED);
}

/* Whether the host's whole blocks come from malloc, and not from CUDA. */
static bool blocks_are_plain(void)
{
    return pinning || !starpu_cuda_worker_get_count();
}

static void disown(block used)
{
    starpu_memory_deallocate(STARPU_MAIN_RAM, used.size);
}

/* Without flags, StarPU needn't be running. */
static void free_disowned(block unused)
{
    unmap_pages(unused);
    starpu_free_flags(unused.address, unused.size, 0);
}

static void free_block(unsigned node, block unused)
{
    if (is_host(node) && blocks_are_plain())
        unmap_pages(unused);
    starpu_free_on_node_flags(node, (uintptr_t)unused.address, unused.size, block_flags());
}

static size_t slab_size(unsigned node, size_t held)
{
    const device *of = accelerators[node];

    if (!of)
        return pinning && is_host(node) ? CLAMP(held / 2, FIRST_PINNED_SLAB, LARGEST_PINNED_SLAB) : 0;
    if (!has_slabs || of->backend->buffers_are_handles)
        return 0;

    const size_t first = MAX(of->memory / FIRST_SLABS_OF_A_DEVICE, FIRST_DEVICE_SLAB);
    return MIN(MAX(held, first), of->memory / FEWEST_SLABS_OF_A_DEVICE);
}

static slab allocate_slab(unsigned node, size_t size)
{
    if (!is_host(node))
        return (slab){allocate_block(node, size), size};

    slab pinned = pinning->backend->allocate_pinned(pinning, size);
    /* StarPU pins in CUDA's usual way, which takes longer. OpenCL makes do with memory that isn't pinned. */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return pinned.address ? pinned : (slab){(char *)starpu_malloc_on_node_flags(node, size, pinned_by_starpu), size};
}

static void free_slab(unsigned node, slab unused)
{
    if (unused.handle)
        pinning->backend->free_pinned(pinning, unused);
    else
        starpu_free_on_node_flags(node, (uintptr_t)unused.address, unused.size, pinned_by_starpu);
}

static bool is_busy(unsigned node)
{
    const device *of = accelerators[node];

    return of && of->backend->is_busy && of->backend->is_busy(of);
}

void memory_start(const device *devices, unsigned count)
{
    static const memory_nodes nodes = {starpu_memory_nodes_get_count,
                                       is_host,
                                       allocate_block,
                                       free_block,
                                       slab_size,
                                       allocate_slab,
                                       free_slab,
                                       is_busy,
                                       blocks_are_plain,
                                       disown,
                                       free_disowned};

    /* With each table in an allocation of its own, a checker of memory sees overruns. */
    has_slabs = starpu_getenv_number("STARPU_SUBALLOCATOR") != 0;
    pinning = NULL;
    memset(accelerators, 0, sizeof accelerators);
    for (const device *one = devices + 1; one < devices + count; one++) {
        accelerators[one->node] = one;
        if (has_slabs && !one->is_cpu && (!pinning || (one->kind == KIND_CUDA && pinning->kind != KIND_CUDA)))
            pinning = one;
    }
    pool_set_nodes(&nodes);
}
