/* Wiring decides which table each input of a factory or sink is, and inserts the factories that this takes. For this
 * folder alone. */
#ifndef PLAN_WIRING_H
#define PLAN_WIRING_H

#include "plan/draft.h"

/* Wires the source's tables, the needed factories, the learned conditions and the sinks. */
bool wire_job(draft *self);
/* Gives a factory whose inputs exist its scope, ports and recipes, and puts it at the end of the plan's order. */
bool wire_factory(draft *self, factory *one);

/* wire_conditions.c has the next four. This one takes the layout. */
plan_table *add_condition_table(draft *self, condition *of, layout *columns, const factory *producer);
/* Leaves `found` NULL where an optional one isn't there. */
bool resolve_condition(draft *self, const factory *reader, const declaration *read, const char *name,
                       const plan_table **found);
/* Tells a derived condition what its content depends on, once its factory is wired. */
void describe_derived(const draft *self, const factory *maker);
/* Finds what a learned condition learns from, once the factories are wired. */
bool wire_learning(draft *self, learning *one);

/* Adds the level whose events are that table's rows, with its tables and the factories that make them. */
bool wire_unfolding(draft *self, const plan_table *emitted);
/* Then adds the rows of the timed tables for those events, if they have windows. */
bool wire_windows(draft *self, const factory *maker, const declaration *made);
/* As source_add_joined(), for those tables. */
bool windows_add_joined(const draft *self, const char *stem, GPtrArray *names);
/* Once all else is wired, keeps failed events out of every output. */
bool wire_skipping(draft *self);
/* Once the factories are placed, adds the copies and comparisons of job.validate. */
void plan_add_validation(job_plan *self);

#endif
