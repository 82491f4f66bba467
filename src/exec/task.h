/* A segment's work on one batch. Each of the segment's factories is a member of the task, and they succeed in their
 * order. The current member is the first that hasn't succeeded yet. on_cpu.h and attempt.h submit tasks. */
#ifndef EXEC_TASK_H
#define EXEC_TASK_H

#include "backend/launch.h"
#include "exec/activity.h"
#include "runtime/tracing.h"

/* One factory's work on one batch. */
typedef struct {
    stage *stage;
    work work;
    device_set refused; /* the devices that can't run it, */
    vsp_error *refusal; /* and the reason that the first gave */
    uint32_t attempts;
    GArray *starts; /* for its work. NULL until it has needed any */
} member;

typedef struct task task;

/* Set for a task that has half of another's events. */
typedef struct {
    void (*ended)(void *data); /* NULL for a task that has the whole batch */
    void *data;
    uint32_t first_event, events; /* the first counts from the start of the batch */
} task_half;

struct task {
    batch *batch;
    member *members;
    launch_part *parts;
    void **marks;
    unsigned count;
    unsigned done;          /* the members that have succeeded */
    unsigned trying;        /* the members, from the current one on, that are being run together */
    unsigned tried_end;     /* the member after those */
    unsigned released;      /* the members that have let go of their tables */
    const segment *segment; /* NULL for a half */
    subsegment *tried;      /* the members that StarPU has last been given */
    vsp_payload *derives;   /* the payload that it makes, if its factory derives a condition */
    vsp_table *arena;       /* made for its first attempt on a device */
    struct starpu_task *placeholder, *deferring;
    device_set devices; /* that may take it */
    device_set warming; /* those of them for which it is a warm-up task of `tried` */
    uint64_t bytes;     /* of its inputs */
    uint32_t size_class;
    /* With a bit for each member: those that start a subsegment, and those that are better off on a core. */
    uint32_t cuts, for_cores;
    const device *ran_on;
    uint64_t began_ns, spent_ns;
    uint64_t worked_ns; /* by the members of `tried` that have succeeded */
    uint64_t traced_ns; /* from began_ns to where the next member begins */
    trace_place worker;
    activity_entry *watched;
    bool failed;
    bool fills_late_rows;        /* those of its batch, before its first member runs */
    const char *_Atomic in_turn; /* the name of the member that has a strip in hand, or NULL */
    task_half half;
};

static inline const vsp_runtime *task_runtime(const task *self)
{
    return self->batch->exec->plan->runtime;
}

/* The current member's. */
static inline const factory *task_factory(const task *self)
{
    return self->members[self->done].stage->factory;
}

static inline bool task_is_half(const task *self)
{
    return self->half.ended != NULL;
}

/* Whether it has several factories that may run both on the cores and elsewhere. */
static inline bool task_may_be_cut(const task *self)
{
    const device_set cpu = DEVICE_BIT(CPU_DEVICE);

    return self->count > 1 && self->segment->devices & cpu && self->segment->devices != cpu;
}

task *task_new(batch *in, const factory *const *factories, unsigned count);
void task_free(task *self);
/* A member's tables by port, which must be filled in before each submission. */
vsp_table **task_tables(task *self, unsigned index);
/* Whether that factory's folds may need several parts for the batch. */
bool task_folds_periods(const task *self, const factory *of);

/* Gives it to StarPU. `ready` is called once its inputs are complete, and calls task_prepare() unless the batch is
 * lost. When it has ended, the batch is told, or the task that it is a half of. */
void task_submit(task *self, struct starpu_codelet *codelet, void (*ready)(void *self));
/* Finds its events and its size, and readies its outputs. */
void task_prepare(task *self);
/* Says that so many members, from the current one on, are to be tried together, and marks the tables that only they use
 * as scratch. */
void task_try(task *self, unsigned count);
/* Of the first `count` members that are being tried, how many needn't run again if the one after them does. The scratch
 * of an attempt on a device doesn't outlast it. */
unsigned task_count_lasting(const task *self, unsigned count);
/* A StarPU task with the tables of the members that are being tried, but for their scratch. */
struct starpu_task *task_describe(task *self, struct starpu_codelet *codelet, bool with_arena);
/* On a worker, before it runs the members that are being tried. */
void task_begin(task *self);
/* Lists the current member among the activities. The caller ends `watched`. */
void task_watch(task *self);

/* The current member has failed, and with it the job. Takes the error. */
void task_fail(task *self, vsp_error *error);
/* The current member has succeeded in that time, and the next becomes the current one. */
void task_succeed(task *self, uint64_t ns);
/* Records the current member's time in the trace. */
void task_trace(task *self, record_kind kind, uint64_t ns);
/* The members before `end` let go of their tables. */
void task_release_tables(task *self, unsigned end);

#endif
