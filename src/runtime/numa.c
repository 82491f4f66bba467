#include "runtime/numa.h"

#include <hwloc.h>
#include <starpu.h>

#include "base/base.h"

static void free_cores(void *cores)
{
    hwloc_bitmap_free(cores);
}

/* The calling thread's cores on each node that has any. Nodes of memory alone list their neighbours' cores again. */
static GPtrArray *cores_by_node(hwloc_topology_t topology)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(free_cores);
    hwloc_bitmap_t left = hwloc_bitmap_alloc();

    if (hwloc_get_cpubind(topology, left, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_zero(left);
    for (hwloc_obj_t node = NULL; (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
        if (!hwloc_bitmap_intersects(left, node->cpuset))
            continue;
        hwloc_bitmap_t own = hwloc_bitmap_alloc();
        hwloc_bitmap_and(own, left, node->cpuset);
        hwloc_bitmap_andnot(left, left, own);
        g_ptr_array_add(found, own);
    }
    hwloc_bitmap_free(left);
    return found;
}

/* A worker that StarPU has bound has one hardware thread, and one that it hasn't has some on each node. */
static void bind_here(void *cores)
{
    hwloc_topology_t topology = starpu_get_hwloc_topology();
    hwloc_bitmap_t present = hwloc_bitmap_alloc();

    if (hwloc_get_cpubind(topology, present, HWLOC_CPUBIND_THREAD) == 0 && hwloc_bitmap_weight(present) > 1)
        hwloc_set_cpubind(topology, cores, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(present);
}

void numa_spread_workers(void)
{
    g_autoptr(GPtrArray) nodes = cores_by_node(starpu_get_hwloc_topology());
    int ids[STARPU_NMAXWORKERS];
    const unsigned workers = starpu_worker_get_ids_by_type(STARPU_CPU_WORKER, ids, STARPU_NMAXWORKERS);
    unsigned cores = 0, bound = 0;

    for (guint i = 0; i < nodes->len; i++)
        cores += (unsigned)hwloc_bitmap_weight(nodes->pdata[i]);
    for (guint i = 0; nodes->len > 1 && i < nodes->len; i++) {
        const unsigned count = workers * (unsigned)hwloc_bitmap_weight(nodes->pdata[i]) / MAX(cores, 1);
        starpu_execute_on_specific_workers(bind_here, nodes->pdata[i], count, (unsigned *)ids + bound, "bind");
        bound += count;
    }
}
