/* Making a plan. The job first tells what it wants of its source, the caller opens the source, and the plan is then
 * made from a description of what that has. */
#ifndef PLAN_PLANNER_H
#define PLAN_PLANNER_H

#include "plan/plan.h"

/* An array of wanted_table, for the caller to free. NULL if the factories can't be ordered. */
GArray *plan_find_wanted(const declared_job *declared, vsp_error **error);
/* Wires the job as far as that succeeds, and makes no plan. Its factories' declarations then lack what their set-ups
 * have withdrawn. */
void plan_set_up_factories(declared_job *declared, const source_description *source, const vsp_runtime *runtime);
/* Wires, checks and places the job. That completes the declarations of its factories and the tables of its conditions,
 * so a declared job serves one plan. It, the source's arrays and the runtime must outlive the plan. Of the runtime only
 * the devices' descriptions are read. */
job_plan *plan_new(declared_job *declared, const source_description *source, const vsp_runtime *runtime,
                   vsp_error **error);

#endif
