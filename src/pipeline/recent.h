/* What the last seconds' batches have added to the folds. Its owner calls it from one thread at a time.
 *
 * Time is cut into slices. For a fold of integers over the whole job, such as a large image, a slice keeps the result
 * as it was at the slice's start, which costs a batch nothing. Any other fold is added up again within each slice,
 * since a NaN can't be taken out of a sum, and the results of runs and blocks come and go. */
#ifndef PIPELINE_RECENT_H
#define PIPELINE_RECENT_H

#include "pipeline/results.h"

typedef struct recent recent;

recent *recent_new(const job_plan *plan, results *so_far, double seconds);
void recent_free(recent *self);
/* Forgets all, as a round of events begins. */
void recent_restart(recent *self, uint64_t ns);
/* For a batch of events that the consumer of results has taken. */
void recent_add(recent *self, const batch *written, uint64_t ns);
/* At the end of that round, after which the results may be forgotten, or get those of other ranks. */
void recent_stop(recent *self);

/* The slices at one moment. It needs no lock, and doesn't change as batches are added. */
typedef struct {
    uint64_t ns, events; /* that it spans */
    GPtrArray *slices;
    GArray *whole; /* the job's result at that moment, or NULL */
} recent_window;

/* `wanted` tells by their numbers which folds will be asked for, and is NULL for none. */
recent_window recent_look(const recent *self, const bool *wanted, uint64_t ns);
void recent_window_clear(recent_window *self);
/* Adds what the window has of a fold to those totals. */
bool recent_window_add(const recent_window *self, const plan_table *part, totals *to, vsp_error **error);

#endif
