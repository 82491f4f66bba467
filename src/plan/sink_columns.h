/* Gives a sink with the key `columns` copies of its tables that have just those. Whatever writes, journals or counts a
 * sink's tables then sees no others, and from a device only those come back. For this folder alone. */
#ifndef PLAN_SINK_COLUMNS_H
#define PLAN_SINK_COLUMNS_H

#include "plan/draft.h"

/* Puts the copies in place of those tables, which are all in that scope. */
bool choose_sink_columns(draft *self, const declared_sink *sink, GPtrArray *tables, const scope *of);

#endif
