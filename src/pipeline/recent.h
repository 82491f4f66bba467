/* What the last seconds' batches have added to the folds. Time is cut into slices, each with totals of its own, since
 * an exact sum can't be taken apart again. Its owner calls it from one thread at a time. */
#ifndef PIPELINE_RECENT_H
#define PIPELINE_RECENT_H

#include "exec/batch.h"
#include "table/totals.h"

typedef struct recent recent;

recent *recent_new(const job_plan *plan, double seconds);
void recent_free(recent *self);
/* Forgets all, as a round of events begins. */
void recent_restart(recent *self, uint64_t ns);
/* For a batch of events that the consumer of results has taken. */
void recent_add(recent *self, const batch *written, uint64_t ns);

/* The slices at one moment. It needs no lock, and doesn't change as batches are added. */
typedef struct {
    uint64_t ns, events; /* that it spans */
    GPtrArray *slices;
} recent_window;

/* `wanted` tells by their numbers which folds will be asked for, and is NULL for none. */
recent_window recent_look(const recent *self, const bool *wanted, uint64_t ns);
void recent_window_clear(recent_window *self);
/* Adds what the window has of a fold to those totals. */
bool recent_window_add(const recent_window *self, const plan_table *part, totals *to, vsp_error **error);

#endif
