/* Recycled memory on each of StarPU's memory nodes. Where allocating is slow, blocks are cut from slabs. Elsewhere they
 * are kept whole, each by the core that had it last. The host's memory is pinned where a GPU is in use. Thread-safe. */
#ifndef TABLE_POOL_H
#define TABLE_POOL_H

#include "table/slabs.h"

/* In place of a node: the host's memory, for what never crosses the bus. It may be given back to STARPU_MAIN_RAM. */
#define POOL_UNPINNED UINT_MAX

typedef struct shared_block shared_block;

typedef struct {
    void *address; /* a cl_mem on an OpenCL node */
    size_t size;
    slab *cut_from;       /* or NULL */
    uint16_t home;        /* on the host: the NUMA node of the core that had it first */
    shared_block *shared; /* set if others read it too, so that it mustn't be written or used again */
} block;

/* Where the pool gets its memory, which is StarPU but for the unit tests. It must be set before any other call. */
typedef struct {
    unsigned (*count)(void);
    bool (*is_host)(unsigned node);
    void *(*allocate)(unsigned node, size_t size); /* NULL if there is no memory */
    void (*free)(unsigned node, block unused);
    /* The size for a node's next slab, after `held` bytes of them. 0 if it has none. NULL if no node has. */
    size_t (*slab_size)(unsigned node, size_t held);
    slab (*allocate_slab)(unsigned node, size_t size); /* of at least that size, or with a null address */
    void (*free_slab)(unsigned node, slab unused);
    bool (*is_busy)(unsigned node);
    /* For whole blocks of the host: whether they stay valid once the runtime has stopped; telling the runtime that one
     * is no longer its own; and freeing such a one. */
    bool (*blocks_last)(void);
    void (*disown)(block used);
    void (*free_disowned)(block unused);
} memory_nodes;

void pool_set_nodes(const memory_nodes *operations);
unsigned pool_node_count(void);
/* Whether it is a device that is known to be running a task. */
bool pool_node_is_busy(unsigned node);
/* A node's slabs pass its limit only for blocks that are asked for. 0 is none. */
void pool_set_limits(size_t on_host, size_t on_devices);

/* What a request of that size takes. */
size_t pool_round(size_t size);
/* A block of at least `size` bytes, or one with a null address. */
block pool_take(unsigned node, size_t size);
/* Takes back a block, if it is one, and clears it. */
void pool_give(unsigned node, block *used);
/* A reference that keeps a block of the host after pool_give(), and after the runtime has stopped. NULL if that memory
 * can't last so long. */
shared_block *pool_share(block *used);
void pool_unshare(shared_block *self);
/* When the runtime stops: those that are still shared will be freed, and not come back. */
void pool_disown_shared(void);
/* Frees all that isn't in use, on every node. */
void pool_drain(void);

/* Whether blocks on the host are poisoned as they are taken and given back. Off at first. */
void pool_set_poisoning(bool on);
/* Repeated, it is NaN as a float or a double, and far too large as an index. */
#define POISON 0xfffadeadU
void poison(void *memory, size_t size);

/* The most bytes in use at once since the last reset. */
size_t pool_peak(unsigned node);
void pool_reset_peaks(void);

/* StarPU changes a thread's current CUDA context as it allocates, frees, starts and stops, and the thread may be the
 * program's own. A g_auto(kept_context) puts it back. The CUDA back end says how, once it has found a driver. */
typedef struct {
    bool is_saved;
    void *context;
} kept_context;

void pool_set_context_keeper(void *(*save)(void), void (*restore)(void *saved));
kept_context context_keep(void);
void context_restore(kept_context *kept);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(kept_context, context_restore)

#endif
