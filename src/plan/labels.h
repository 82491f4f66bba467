/* What a sink gets of the tables that variations make again. For this folder alone. In the first two, `varied` has a
 * plan_table for each of the sink's varied tables, and `tables` those that it writes, which are changed. */
#ifndef PLAN_LABELS_H
#define PLAN_LABELS_H

#include "plan/draft.h"

/* For a sink of one variation: puts that one's tables in the place of the nominal ones, under those names. */
void labels_substitute(draft *self, const declared_sink *sink, const GPtrArray *varied, GPtrArray *tables);
/* For any other, once its tables have its scope: adds the rows of each variation to the nominal ones, and a first
 * column `variation` with their labels. */
bool labels_stack(draft *self, const declared_sink *sink, const GPtrArray *varied, GPtrArray *tables);
/* Adds the tables that it has been stacked of, or else the table itself. */
void labels_add_parts(const plan_table *table, GPtrArray *parts);

#endif
