/* The work that a sink's write() leaves to the workers, and the tables' memory that this work still reads when their
 * batch has gone on to other events. */
#ifndef STREAM_DEFERRED_H
#define STREAM_DEFERRED_H

#include "table/table.h"

/* The host memory of one batch's tables, which goes back to the pool when the last work on it has ended. */
typedef struct table_loan table_loan;

/* Takes the table's memory on the host, which nothing else may read any more. It may have been taken already. */
void table_loan_take(table_loan *self, vsp_table *table);
/* Thread-safe. */
void table_loan_unref(table_loan *self);

/* One sink's work under way. It starts as zeros. */
typedef struct {
    GQueue pending; /* oldest first */
    /* Set while the sink's write() is called: where the batch's loan is, or is to be put once there is work. */
    table_loan **loan;
} deferred_queue;

/* As vsp_sink_defer(). Outside write() it does the work at once. */
void deferred_add(deferred_queue *self, void (*work)(void *data), void (*done)(void *data), void *data);
void deferred_finish_all(deferred_queue *self);

#endif
