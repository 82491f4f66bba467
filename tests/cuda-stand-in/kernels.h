/* Running a kernel: modules.c loads and launches it, grid.c runs its threads, and accesses.c checks what they touch. */
#ifndef STAND_IN_KERNELS_H
#define STAND_IN_KERNELS_H

#include "kernel_interface.h"
#include "stand_in.h"

typedef struct {
    owner owner;
    void *library;
    int file;
    GKeyFile *facts;
    GHashTable *functions; /* handles, by name */
    size_t tls_id;         /* the module's thread-local block is its static shared memory */
    size_t tls_size;
    extent image; /* its constants and __device__ variables */
    char *dynamic_shared;
    progress launched;
} module;

typedef struct {
    module *module;
    const char *name; /* as messages give it */
    const stand_in_kernel *code;
    unsigned most_threads, static_shared, most_dynamic_shared;
} function;

typedef struct {
    operation base;
    const function *function;
    stand_in_index blocks, threads;
    size_t dynamic_shared;
    void *arguments[]; /* their values follow */
} launch;

/* grid.c. Returns the fault that ended the kernel, if any. Called without the big lock. */
cudaError_t grid_run(const launch *self);
/* On a kernel's thread: reports the mistake with the thread's place, and ends the kernel. */
G_NORETURN void grid_fault(cudaError_t status, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* On a kernel's thread, before a volatile access: other blocks may run first. */
void grid_may_give_way(bool is_write);

enum {
    MOST_RESIDENT = 48 /* blocks that have started and not ended */
};

/* What accesses.c needs to know of the thread that runs. */
typedef struct {
    uintptr_t stack_first, stack_size;
    uint32_t block_began, interval; /* both count the stretches between barriers, over all blocks */
    uint16_t thread;                /* from 1 */
} running_thread;

#define FAST_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
extern FAST_THREAD_LOCAL running_thread running;

/* accesses.c. Called without the big lock. The second returns the extents that the kernel has touched. */
void accesses_begin(const launch *of);
GArray *accesses_end(void);
/* Brings in the shared memory of the block in that slot, which is below MOST_RESIDENT. */
void accesses_enter_block(unsigned slot);

#endif
