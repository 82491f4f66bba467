#include "table/pool.h"

#include <sched.h>
#include <starpu.h>

#include "base/recorder.h"

enum {
    SMALLEST = 256,
    SLAB_UNIT = 4096, /* a page, which is as finely as the CUDA stand-in tells one stream's memory from another's */
    CACHES = 64,
    CACHE_LINE = 64,
    ALWAYS_KEPT = 16 << 20,
    SLABS_ALWAYS_KEPT = 1 << 30
};

typedef struct {
    block memory;
    unsigned given_at; /* the pool's `misses` */
} spare_block;

/* The blocks that one core has given back, the latest last. Other cores come here only if theirs has none. */
typedef struct {
    _Alignas(CACHE_LINE) GMutex lock;
    GArray *spare;
    atomic_size_t bytes;
} core_cache;

typedef struct {
    core_cache caches[CACHES];
    atomic_uint misses;
    _Alignas(CACHE_LINE) atomic_size_t used_bytes;
    atomic_size_t peak_bytes;
    /* Slabs serve whole batches, so their lock is seldom taken. Only those who need the new one wait for `growing`. */
    _Alignas(CACHE_LINE) GMutex carving;
    GMutex growing;
    slabs slabs;
} pool;

struct shared_block {
    GList link;
    block memory;
    unsigned references;
    bool is_disowned;
};

static GMutex sharing; /* for the shared blocks */
static GQueue shared_blocks;

static pool pools[STARPU_MAXNODES];
static atomic_uint pools_used;
static const memory_nodes *nodes;
static atomic_bool poisoning;
static atomic_size_t host_limit, device_limit;

static void *(*_Atomic save_context)(void);
static void (*_Atomic restore_context)(void *saved);

void pool_set_nodes(const memory_nodes *operations)
{
    nodes = operations;
}

unsigned pool_node_count(void)
{
    return nodes->count();
}

bool pool_node_is_busy(unsigned node)
{
    return nodes->is_busy(node);
}

void pool_set_limits(size_t on_host, size_t on_devices)
{
    host_limit = on_host;
    device_limit = on_devices;
}

void pool_set_context_keeper(void *(*save)(void), void (*restore)(void *saved))
{
    restore_context = restore;
    save_context = save;
}

kept_context context_keep(void)
{
    return (kept_context){save_context != NULL, save_context ? save_context() : NULL};
}

void context_restore(kept_context *kept)
{
    if (kept->is_saved)
        restore_context(kept->context);
}

/* Four sizes to each doubling. */
size_t pool_round(size_t size)
{
    size = MAX(size, SMALLEST);
    size_t step = (size_t)1 << (61 - __builtin_clzll(size - 1));
    return ROUND_UP(size, step);
}

static void trace_allocation(const char *verb, unsigned node, size_t size, uint64_t began)
{
    TRACE(RECORD_ALLOCATE, verb, RECORD_NO_BATCH, began, .amount = size, .place = node,
          .detail = starpu_worker_get_id() >= 0);
}

/* A device's memory is as near to one core as to another. Returns the cache to use. */
static unsigned locate(unsigned node, unsigned *home)
{
    unsigned core = 0;

    *home = 0;
    if (node == STARPU_MAIN_RAM)
        getcpu(&core, home);
    return core % CACHES;
}

/* The latest that is nearly of that size, or else the smallest of up to `most` bytes. */
static block take_from_cache(core_cache *from, size_t size, size_t most, unsigned home)
{
    block found = {.size = most + 1};
    guint index = 0;

    if (from->bytes < size)
        return (block){0};

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&from->lock);
    for (guint i = from->spare->len; i-- && !(found.address && found.size <= size + size / 2);) {
        const block *one = &AT(from->spare, spare_block, i)->memory;
        if (one->size >= size && one->size < found.size && one->home == home) {
            found = *one;
            index = i;
        }
    }
    if (!found.address)
        return (block){0};
    g_array_remove_index(from->spare, index);
    from->bytes -= found.size;
    return found;
}

static void give_to_cache(unsigned node, block used)
{
    unsigned home;
    core_cache *to = &pools[node].caches[locate(node, &home)];
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&to->lock);

    if (!to->spare)
        to->spare = g_array_new(false, false, sizeof(spare_block));
    g_array_append_vals(to->spare, &(spare_block){used, pools[node].misses}, 1);
    to->bytes += used.size;
}

/* Returns the cache with the block that has been spare for longest, or NULL if they all have no more than `keep`. */
static core_cache *cache_to_trim(pool *self, size_t keep)
{
    core_cache *found = NULL;
    unsigned earliest = 0;
    size_t bytes = 0;

    for (core_cache *one = self->caches; one < self->caches + CACHES; one++) {
        if (!one->bytes)
            continue;
        g_autoptr(GMutexLocker) held = g_mutex_locker_new(&one->lock);
        bytes += one->bytes;
        if (one->spare->len && (!found || AT(one->spare, spare_block, 0)->given_at < earliest)) {
            found = one;
            earliest = AT(one->spare, spare_block, 0)->given_at;
        }
    }
    return bytes > keep ? found : NULL;
}

static void trim_caches(unsigned node, size_t keep)
{
    for (core_cache *from; (from = cache_to_trim(&pools[node], keep));) {
        block oldest = {0};
        g_mutex_lock(&from->lock);
        if (from->spare->len) {
            oldest = AT(from->spare, spare_block, 0)->memory;
            g_array_remove_index(from->spare, 0);
            from->bytes -= oldest.size;
        }
        g_mutex_unlock(&from->lock);
        if (!oldest.address)
            continue;

        uint64_t began = trace_now();
        g_auto(kept_context) callers = context_keep();
        nodes->free(node, oldest);
        trace_allocation("free", node, oldest.size, began);
    }
}

static void free_unused_slabs(unsigned node)
{
    pool *self = &pools[node];

    for (slab unused;;) {
        g_mutex_lock(&self->carving);
        bool found = slabs_remove_unused(&self->slabs, &unused);
        g_mutex_unlock(&self->carving);
        if (!found)
            return;

        uint64_t began = trace_now();
        g_auto(kept_context) callers = context_keep();
        nodes->free_slab(node, unused);
        trace_allocation("free", node, unused.size, began);
    }
}

static void free_unused(unsigned node)
{
    trim_caches(node, 0);
    free_unused_slabs(node);
}

static block allocate_block(unsigned node, size_t size, unsigned home)
{
    uint64_t began = trace_now();
    g_auto(kept_context) callers = context_keep();
    block made = {nodes->allocate(node, size), size, .home = (uint16_t)home};

    trace_allocation("allocate", node, size, began);
    return made;
}

/* One that may still be in this core's cache, or else any of its NUMA node, or a new one. */
static block take_whole(unsigned node, size_t size)
{
    pool *self = &pools[node];
    unsigned home, own = locate(node, &home);
    /* A new block costs page faults, or on a device a wait, and outputs shrink as their sizes are learned. */
    const size_t most = size + MAX(node == STARPU_MAIN_RAM ? size : size / 2, MIN(8 * size, self->peak_bytes / 16));
    block taken = {0};

    for (unsigned i = 0; i < CACHES && !taken.address; i++)
        taken = take_from_cache(&self->caches[(own + i) % CACHES], size, most, home);
    if (taken.address)
        return taken;

    const size_t used = self->used_bytes, peak = MAX(used, self->peak_bytes);
    self->misses++;
    trim_caches(node, MAX(2 * peak - used, ALWAYS_KEPT));
    taken = allocate_block(node, size, home);
    if (taken.address)
        return taken;
    free_unused(node);
    return allocate_block(node, size, home);
}

static bool add_slab(unsigned node, size_t size)
{
    uint64_t began = trace_now();
    g_auto(kept_context) callers = context_keep();
    slab made = nodes->allocate_slab(node, size);

    trace_allocation("allocate", node, size, began);
    if (!made.address)
        return false;
    g_mutex_lock(&pools[node].carving);
    slabs_add(&pools[node].slabs, made);
    g_mutex_unlock(&pools[node].carving);
    return true;
}

/* Freeing may wait for a whole device. So slabs go only if memory is short, or if far too many have been outgrown. */
static bool grow(unsigned node, size_t needed)
{
    const pool *self = &pools[node];
    const size_t limit = nodes->is_host(node) ? host_limit : device_limit;

    if (self->slabs.bytes > 2 * self->peak_bytes + SLABS_ALWAYS_KEPT || (limit && self->slabs.bytes + needed > limit))
        free_unused_slabs(node);

    const size_t held = self->slabs.bytes, room = limit ? limit - MIN(limit, held) : SIZE_MAX;
    if (add_slab(node, MAX(needed, MIN(nodes->slab_size(node, held), room) / SLAB_UNIT * SLAB_UNIT)))
        return true;
    free_unused(node);
    return add_slab(node, needed);
}

static block cut(pool *self, size_t size)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->carving);
    block taken = {.size = size};

    taken.address = slabs_cut(&self->slabs, size, &taken.cut_from);
    return taken;
}

static block take_part(unsigned node, size_t size)
{
    pool *self = &pools[node];
    block taken = cut(self, size);

    if (taken.address)
        return taken;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->growing);
    do
        taken = cut(self, size);
    while (!taken.address && grow(node, size));
    return taken;
}

static void count_use(unsigned node, size_t change)
{
    static GMutex recording;
    pool *self = &pools[node];
    size_t used = atomic_fetch_add(&self->used_bytes, change) + change, peak = self->peak_bytes;

    while (used > peak && !atomic_compare_exchange_weak(&self->peak_bytes, &peak, used))
        continue;
    if (!tracing())
        return;
    g_mutex_lock(&recording);
    trace_memory(node, change < SIZE_MAX / 2 ? MAX(used, self->used_bytes) : self->used_bytes);
    g_mutex_unlock(&recording);
}

void pool_set_poisoning(bool on)
{
    poisoning = on;
}

void poison(void *memory, size_t size)
{
    const uint32_t pattern = POISON;

    for (size_t at = 0; at + sizeof pattern <= size; at += sizeof pattern)
        memcpy((char *)memory + at, &pattern, sizeof pattern);
}

static block poisoned(unsigned node, block memory)
{
    if (poisoning && nodes->is_host(node))
        poison(memory.address, memory.size);
    return memory;
}

block pool_take(unsigned node, size_t size)
{
    const bool from_slab = node != POOL_UNPINNED && nodes->slab_size && nodes->slab_size(node, 0);

    node = node == POOL_UNPINNED ? STARPU_MAIN_RAM : node;
    size = pool_round(size);
    for (unsigned used = pools_used; used <= node && !atomic_compare_exchange_weak(&pools_used, &used, node + 1);)
        continue;

    block taken = from_slab ? take_part(node, ROUND_UP(size, SLAB_UNIT)) : take_whole(node, size);
    if (!taken.address)
        return (block){0};
    count_use(node, taken.size);
    return poisoned(node, taken);
}

static void give_back(unsigned node, block *used)
{
    node = node == POOL_UNPINNED ? STARPU_MAIN_RAM : node;
    poisoned(node, *used);
    count_use(node, -used->size);
    if (used->cut_from) {
        g_mutex_lock(&pools[node].carving);
        slabs_put_back(&pools[node].slabs, used->address, used->size, used->cut_from);
        g_mutex_unlock(&pools[node].carving);
    } else {
        give_to_cache(node, *used);
    }
}

void pool_give(unsigned node, block *used)
{
    if (used->shared)
        pool_unshare(used->shared);
    else if (used->address)
        give_back(node, used);
    *used = (block){0};
}

shared_block *pool_share(block *used)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&sharing);

    if (used->cut_from || !nodes->blocks_last())
        return NULL;
    if (!used->shared) {
        shared_block *made = g_new(shared_block, 1);
        *made = (shared_block){{made}, *used, 1};
        g_queue_push_tail_link(&shared_blocks, &made->link);
        used->shared = made;
    }
    used->shared->references++;
    return used->shared;
}

void pool_unshare(shared_block *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&sharing);

    if (--self->references)
        return;
    if (self->is_disowned) {
        nodes->free_disowned(self->memory);
    } else {
        g_queue_unlink(&shared_blocks, &self->link);
        give_back(STARPU_MAIN_RAM, &self->memory);
    }
    g_free(self);
}

void pool_disown_shared(void)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&sharing);

    for (GList *link; (link = g_queue_pop_head_link(&shared_blocks));) {
        shared_block *one = link->data;
        one->is_disowned = true;
        count_use(STARPU_MAIN_RAM, -one->memory.size);
        nodes->disown(one->memory);
    }
}

void pool_drain(void)
{
    for (unsigned node = 0; node < pools_used; node++)
        free_unused(node);
}

size_t pool_peak(unsigned node)
{
    return pools[node].peak_bytes;
}

void pool_reset_peaks(void)
{
    for (pool *self = pools; self < pools + pools_used; self++)
        self->peak_bytes = self->used_bytes;
}
