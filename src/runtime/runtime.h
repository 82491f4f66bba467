/* runtime/ owns StarPU and the devices: it starts StarPU with the workers that a job asks for, or takes it as the
 * program has started it, and knows what each device offers. A process has one runtime at a time.
 *
 *   device.h       a device, and the table of operations through which it is reached
 *   selection.h    which devices get workers          host.h      the cores and memory that the process may use
 *   constraint.h   the keys `on` and `needs`          launcher.h  the process as one of several ranks
 *   tasks.h        making StarPU tasks                idle.h      putting idle workers to sleep
 *   background.h   tasks for sources and sinks        tracing.h   starting a trace
 *   urgent.h       the queue of those tasks           numa.h      keeping workers near their memory
 *
 * run/ starts it and hands it the back ends, and command/ stops it. Any later layer may read it. */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "base/recorder.h"
#include "runtime/selection.h"

typedef struct {
    device_wish devices;
    const backend *const *backends; /* by kind, with NULL for those that Vesper was built without */
    const char *scheduler;          /* NULL for the default */
    trace_options trace;
    bool joins_ranks; /* it becomes a rank if a launcher has started several processes */
} runtime_options;

struct vsp_runtime {
    device devices[MOST_DEVICES];
    unsigned count, workers;
    selection chosen; /* empty if the program has started StarPU */
    bool is_guest;    /* StarPU is the program's, so its workers never sleep and its tasks aren't waited for */
    uint8_t device_of_worker[STARPU_NMAXWORKERS];
    const char *scheduler;
    ranks *ranks; /* NULL unless it is one of several ranks */
    bool ranks_have_started;
    GMutex lock; /* guards the two tables that follow */
    GHashTable *models, *logs_shown;
    atomic_uint plans;
};

/* Reads "cpu=2,opencl=1". */
bool runtime_parse_workers(const char *text, runtime_options *options, vsp_error **error);
bool runtime_check_scheduler(const char *name, vsp_error **error);
vsp_runtime *runtime_start(const runtime_options *options, vsp_error **error);
/* Every table must have been freed. */
void runtime_stop(vsp_runtime *self);

/* The device of the worker that calls. */
static inline const device *runtime_here(const vsp_runtime *self)
{
    return &self->devices[self->device_of_worker[starpu_worker_get_id()]];
}

/* The devices that have workers. */
device_set runtime_devices(const vsp_runtime *self);
/* Finds the devices that a name such as "cuda" or "opencl1" stands for, which may be none. */
bool runtime_find(const vsp_runtime *self, const char *name, device_set *found, vsp_error **error);
/* Returns their names, as in "cpu, opencl0". */
char *runtime_names(const vsp_runtime *self, device_set devices);
/* Warns that `what` doesn't compile for that device and runs elsewhere. A compiler's log is shown once. */
void runtime_warn_of_log(vsp_runtime *self, const char *what, const device *on, const vsp_error *log);
/* A history of task times by `footprint`, kept on disk under that name. It lasts as long as the runtime. NULL if the
 * scheduler has no use for one. */
struct starpu_perfmodel *runtime_model(vsp_runtime *self, const char *name,
                                       uint32_t (*footprint)(struct starpu_task *));

#endif
