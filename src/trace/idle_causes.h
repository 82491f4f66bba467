/* Why workers are idle at one moment. docs/traces.md states these rules. */
#ifndef TRACE_IDLE_CAUSES_H
#define TRACE_IDLE_CAUSES_H

#include "trace/trace.h"

enum {
    /* Stands for the device of a batch's next task, where it has none left. */
    NO_DEVICE = MOST_TRACED_DEVICES
};

typedef enum {
    /* These count what is under way in a rank, under the index 0. */
    NOW_OPENED, /* batches so far */
    NOW_IN_FLIGHT,
    NOW_DONE, /* batches that wait for the writer, or are being written */
    NOW_DRAINING,
    NOW_STARTING, /* the source waits for kernels, or a driver compiles at a first launch */
    NOW_READING,
    NOW_LOADING,
    NOW_SUBMITTING,
    NOW_WRITING,
    NOW_MERGING,
    NOW_SAVING, /* a checkpoint */
    NOW_TRANSFERRING,
    NOW_ALLOCATING,
    NOW_ALLOCATING_OFF_WORKERS,

    /* These count it on each device. */
    NOW_AT_WORK,
    NOW_WITHOUT_BATCH, /* of those workers */
    NOW_COMPILING,

    /* These count the batches that have no task running, under the device of their next one. */
    NOW_READY,
    NOW_QUEUED, /* for a worker that is busy */
    NOW_BEFORE_TRANSFER,
    NOW_IN_TRANSFER,
    NOW_BEFORE_TURN, /* at a serial factory or a resource */
    NOW_BEING_READ,  /* by a CPU worker, for another device */
    NOW_COUNTERS
} counter;

/* One rank at one moment. */
typedef struct {
    const vsp_trace *trace;
    int workers[NO_DEVICE + 1], all_workers;
    int slots; /* the most batches that it ever has in flight */
    int counts[NOW_COUNTERS][NO_DEVICE + 1];
} moment;

/* Shares out a device's idle workers among the causes. Returns the cause for the one that would be first to work. */
idle_cause explain_idle(const moment *now, unsigned device, int workers[IDLE_CAUSES]);

#endif
