/* The one interface for whatever takes a round's batches: sinks, folds, counts, the pass cache, checkpoints, and the
 * program that has submitted them. */
#ifndef PIPELINE_CONSUMER_H
#define PIPELINE_CONSUMER_H

#include "exec/batch.h"

/* Any function may be NULL. All but the first are called on the writer's thread, for batches in their order and for
 * consumers in the order of the round's list. Returning false fails the job at that batch. */
typedef struct {
    void *data;
    /* Called on the reader's thread, just before a batch's tasks are submitted, and may set `saves_state`. A round that
     * is cut short ends with a call for a batch without events, once all earlier batches have been consumed. */
    void (*submitting)(void *data, batch *next);
    /* Called before any consumer takes the batch, so all have had every earlier batch and none has had this one. The
     * batch may have no events. */
    bool (*before)(void *data, const batch *next, vsp_error **error);
    /* The batch has events, and the round's `held` tables can be read on the host. */
    bool (*take)(void *data, batch *next, vsp_error **error);
    /* Called for every batch, even after a failure. `taken` tells whether the job has got past it. */
    void (*after)(void *data, batch *next, bool taken);
    /* Called for every batch once no consumer reads its tables any more, just before they are recycled. */
    void (*recycling)(void *data, batch *next);
    /* Called between batches, and while none comes. It lowers `due_ns` to when it must be called again. */
    bool (*tick)(void *data, const executor *exec, uint64_t *due_ns, vsp_error **error);
} batch_consumer;

#endif
