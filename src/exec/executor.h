/* What the tasks of a run's batches have in common: the plan, the round, a stage for each factory, and what has been
 * learned of the devices. Fields that tasks change are atomic, so there is no lock. */
#ifndef EXEC_EXECUTOR_H
#define EXEC_EXECUTOR_H

#include "exec/concurrency.h"
#include "exec/error_latch.h"
#include "exec/warm_up.h"
#include "plan/round.h"
#include "recipe/work.h"
#include "stream/opened.h"

/* What a factory's tasks have done, for the summary. */
typedef struct {
    atomic_uint_fast64_t tasks[MOST_DEVICES], fallbacks, retries, splits, ns;
} stage_figures;

/* Factories in a row that are given to StarPU as one task: as a rule a whole segment, and else a part of one. */
typedef struct {
    struct starpu_codelet *on_cpu, *attempt;
    warm_up warm_up;
} subsegment;

/* An amount for each byte of a segment's inputs, near the least that recent batches have had. Threads that add to it at
 * the same time may lose each other's samples. */
typedef struct {
    _Atomic float per_byte;
    atomic_uint samples;
} measured_rate;

/* A rate counts as measured once it has this many. */
enum {
    LEAST_SAMPLES = 3
};

/* A factory in this run. */
typedef struct {
    const factory *factory;
    device_recipe *const *on_device;             /* by kind of device */
    subsegment *_Atomic subsegments[MOST_FUSED]; /* the round's that start with it, by length. Each is made on demand */
    struct starpu_codelet *placeholder;
    factory_state state;
    _Atomic device_set ready; /* its kernels have compiled there */
    atomic_bool is_compiled;  /* for all devices that can have it, so `ready` is complete */
    atomic_bool warned;       /* that a device can't run it */
    measured_rate ns[MOST_DEVICES];
    stage_figures figures;
} stage;

/* What a run has seen of a device. */
typedef struct {
    atomic_uint refusals;         /* of launches, in a row */
    atomic_uint_fast64_t waits;   /* how often the host has had to see a task end there */
    atomic_uint_fast64_t busy_ns; /* of the factories that have succeeded there */
} device_use;

/* What StarPU calls for a task. Those who submit tasks also run them, so the codelets are given these. */
typedef struct {
    codelet_function on_cpu, on_device;
    int (*may_run)(unsigned worker, struct starpu_task *attempt, unsigned implementation);
} task_functions;

typedef struct {
    const job_plan *plan;
    vsp_plan *opened;
    error_latch *errors;
    const round_plan *round;    /* NULL between rounds */
    stage *stages;              /* in the plan's order */
    measured_rate *table_bytes; /* by the plan's index */
    task_functions functions;
    device_use devices[MOST_DEVICES];
    _Atomic device_set retired; /* for refusing too many launches */
} executor;

/* A factory has done that work there in that time, in a segment whose inputs have that many bytes. */
void executor_note_rates(executor *self, stage *of, const work *done, const device *on, uint64_t ns, uint64_t bytes);
/* The accelerators that can run some of a segment. There are none until all its kernels have been compiled, so that its
 * tables don't cross the bus on the way to a factory that comes next. */
device_set executor_ready_for(const executor *self, const segment *one);
/* Those that can run some of the round's segments of events, and aren't retired. */
device_set executor_accelerators(const executor *self);
/* Starts copying a payload to the devices that are sure to read it. */
void executor_send_ahead(const executor *self, vsp_payload *payload);

#endif
