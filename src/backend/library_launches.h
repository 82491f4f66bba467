/* The steps that Vesper does itself, as launches of the kernels in kernels/library.h and beside it. */
#ifndef BACKEND_LIBRARY_LAUNCHES_H
#define BACKEND_LIBRARY_LAUNCHES_H

#include "backend/generate.h"
#include "backend/launch_list.h"

/* A shaped table's offsets are written only when something needs them, and if possible by a kernel that runs anyway.
 * The first returns whether the next entry is to write them, and the second launches a kernel if they are still due. */
bool library_take_on_offsets(launch_list *list, int table);
void library_require_offsets(launch_list *list, int table);
/* The `extra` of a vsp_i_events for that shape. */
amount library_extra_rows(const launch_list *list, size_form shape);

void library_zero(launch_list *list, int table);
/* For any step that has a library_step. */
void library_add_step(launch_list *list, const recipe_step *step);
/* Stops the task if an event still wants a round after those that were enqueued. */
void library_check_rounds(launch_list *list, operand stamps);

/* Where a call leaves the rows that it emits into a table: see vsp_i_emitter. */
typedef struct {
    int table, collector; /* the recipe's table, and the list's that collects the rows */
    emit_way way;
    operand counts, tags;
    amount iterations;
} emitted_rows;

/* Moves them into the table, in the order that the CPU would have given them. */
void library_order_emitted(launch_list *list, const recipe_step *call, const emitted_rows *from);

#endif
