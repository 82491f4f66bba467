/* The tables that a snapshot can have, and making them from totals outside any task. Each is the result of a fold of
 * events, or what a FINISH makes of such results. */
#ifndef RUN_FOLD_TABLES_H
#define RUN_FOLD_TABLES_H

#include "pipeline/results.h"

/* Of plan_table, in the plan's order. */
GPtrArray *fold_tables_list(const job_plan *plan);
/* The factory that folds for one of those. */
const factory *fold_table_maker(const plan_table *which);
/* Marks, by their numbers, the folds that it is made of. */
void fold_table_mark_folds(const plan_table *which, bool *folds);

/* These two have an event for each of the results, all of which must be of the table's level. They make tables that
 * StarPU doesn't know, for fold_table_free(). */
vsp_table *fold_table_new(const plan_table *which, const GArray *copies, vsp_error **error);
vsp_table *fold_table_events(const job_plan *plan, const GArray *copies, vsp_error **error);
void fold_table_free(void *table);

#endif
