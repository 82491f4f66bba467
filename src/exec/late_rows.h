/* The rows that a source has left to a worker, which fills them in just before the batch's factories read them. Only
 * then does their table take its memory, which so has just the size that it needs. */
#ifndef EXEC_LATE_ROWS_H
#define EXEC_LATE_ROWS_H

#include "exec/batch.h"

/* Submits a task that fills them, ahead of the batch's others. */
void late_rows_submit(batch *self);

/* In place of that, a batch's only task may fill them itself. That saves a task, and leaves the rows in its core's
 * cache. The reader keeps the tables for it, and they are released when it has ended, whether or not it has run. */
void late_rows_keep_tables(batch *self);
void late_rows_fill_here(batch *self);
void late_rows_release_tables(batch *self);

/* For a batch that has no tasks. */
void late_rows_drop(batch *self);

#endif
