/* exec/ runs one batch: it takes the payloads of its conditions, gives StarPU a task for each of the round's segments,
 * tries a task again where a device fails it, and says when the batch's tables are on the host. It knows nothing of
 * other batches, or of where one comes from and goes to. pipeline/ calls it, and later layers read its figures.
 * standalone/ runs one factory outside any job, as a command. */
#ifndef EXEC_EXEC_H
#define EXEC_EXEC_H

#include "exec/boundaries.h"

/* Both must outlive it. */
executor *executor_new(vsp_plan *opened, error_latch *errors);
void executor_free(executor *self);
/* Makes the states of the round's factories. executor_end_round() must follow even if that fails. */
bool executor_begin_round(executor *self, const round_plan *now, vsp_error **error);
/* The same for a round of another phase that takes turns with it. While no batch is in flight, `round` may then be set
 * to either. */
bool executor_add_round(executor *self, const round_plan *other, vsp_error **error);
/* Once the round's batches have been freed. */
void executor_end_round(executor *self);

/* A batch for the executor's round. After each submission, `ended` is called once, on any thread. */
batch *batch_new(executor *exec, void (*ended)(void *data, batch *self), void *data);
void batch_free(batch *self);

/* One thread at a time may call these two, for batches in their order. */

/* Takes the payloads for its first event, and tells which events they are valid for. Those that have yet to be derived
 * get their tasks at once, so the batch must be submitted even if this fails. */
bool batch_select_conditions(batch *self, const vsp_event_id *first, validity *valid, vsp_error **error);
/* Submits all its tasks, without waiting. One that is lost, or has no events, gets none and just ends. */
void batch_submit(batch *self, boundaries *so_far);

#endif
