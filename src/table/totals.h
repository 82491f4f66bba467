/* A fold's table, added up over tasks. Every addition is exact, so their order doesn't matter. */
#ifndef TABLE_TOTALS_H
#define TABLE_TOTALS_H

#include "base/archive.h"
#include "table/part.h"

typedef struct {
    const layout *layout;
    uint32_t rows;
    struct fold_cells *cells; /* NULL while all are zero */
} totals;

/* Whether a fold can have that column. */
bool totals_can_hold(const vsp_column *column);
/* The columns of the result, in which each sum is a double. */
layout *totals_result_layout(const layout *columns, const char *name);

/* Adds each event of a task's table, which must be on the host, to the totals at that index of `each`. */
bool totals_add(totals *const *each, const vsp_table *part, vsp_error **error);
/* Adds others of the same fold. False if memory has run out. */
bool totals_merge(totals *self, const totals *other);
/* Takes others away again. The fold must have only integers. */
bool totals_subtract(totals *self, const totals *other);
/* The memory that they take once anything has been added, unless their sums need more digits than usual. */
size_t totals_bytes(const totals *self);
/* Makes them zero again. */
void totals_clear(totals *self);
/* Writes it, or reads totals and adds them to it. */
void totals_archive(totals *self, archive *file);
/* Rounds one of a column's sums to the nearest double. Something must have been added to the totals. */
double totals_round(const totals *self, uint32_t column, uint64_t cell);
/* Adds the result's rows to that table's last event. False too if an integer doesn't fit its column. */
bool totals_write(const totals *self, vsp_table *to, vsp_error **error);

#endif
