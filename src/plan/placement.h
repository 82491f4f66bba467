/* The rules of placement: where each factory may run, where the job would like it to, and which factories share a
 * segment. These are the rules that hold for the whole job. Those that depend on a batch, such as its size or a
 * device's free memory, narrow that choice in choose_devices() of exec/attempt.c. */
#ifndef PLAN_PLACEMENT_H
#define PLAN_PLACEMENT_H

#include "plan/plan.h"

/* The most factories in a segment. */
enum {
    MOST_FUSED = 32
};

/* Sets the factory's `devices` from its code, its type's needs and its keys. The set may turn out empty. */
bool factory_choose_devices(factory *self, const vsp_runtime *runtime, vsp_error **error);
/* Places every factory of a plan that is being made. Refuses one that can run nowhere. */
bool plan_place(job_plan *self, vsp_error **error);
/* Given factories of events that run together, in their order, sets `joins` for each that is to share a segment with
 * the one before it. */
void placement_join(const job_plan *plan, const factory *const *factories, guint count, bool *joins);

#endif
