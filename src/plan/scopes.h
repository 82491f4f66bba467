/* Selections of a level's events, and carrying tables between them. For this folder alone. */
#ifndef PLAN_SCOPES_H
#define PLAN_SCOPES_H

#include "plan/draft.h"

/* The scope for a factory or sink that reads those tables and has that requirement, which is NULL or has been checked.
 * It also requires what the makers of the first `narrowing` tables do. `what` names it in messages. */
const scope *scope_for(draft *self, const GPtrArray *tables, guint narrowing, const char *required, const section *from,
                       const char *what);
/* Whether any of those guards but `own`, which may be NULL, can fail an event of that scope or its parent. */
bool scope_is_open_to(const scope *of, const GPtrArray *guards, const plan_table *own);
/* Those of its events that none of the guards fails. With `after_failures` a batch in which none fails has none. */
const scope *scope_without(draft *self, const scope *from, const GPtrArray *guards, bool after_failures);
/* The same table without the events that its factory has failed. */
const plan_table *scope_survivors(draft *self, const plan_table *table);
/* The same table with the events of another scope of its level. */
const plan_table *scope_bring(draft *self, const plan_table *table, const scope *to);

#endif
