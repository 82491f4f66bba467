/* Keeping workers near their memory. StarPU has one node for all of the host's memory, since with several it would copy
 * tables between them. A worker takes its tables' memory from the pool of the NUMA node that it runs on instead. */
#ifndef RUNTIME_NUMA_H
#define RUNTIME_NUMA_H

/* Where the process has cores on several NUMA nodes, binds the CPU workers that StarPU has left unbound to those, in
 * proportion to their cores. Workers that are left over stay free, so small jobs don't all crowd the first node. */
void numa_spread_workers(void);

#endif
