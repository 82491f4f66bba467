/* Results of blocks and runs that leave as soon as those end. Their rounds take turns with the round of events, on the
 * reader's thread and through the same slots and consumers: the batches in flight drain, each result is a batch, and
 * the events go on. */
#ifndef PIPELINE_EARLY_RESULTS_H
#define PIPELINE_EARLY_RESULTS_H

#include "pipeline/progress.h"

typedef struct early_results early_results;

/* Before the round of events, whose reader that is: starts the pass's rounds of blocks and of runs, which then need no
 * run of their own. An error fails the job. */
early_results *early_results_new(progress *so_far, reader *events, const pass_plan *pass);
/* Once that round has ended. */
void early_results_free(early_results *self);

/* These are for its source of batches, while that has no batch open. */

/* The next event is that one, so the results of all lower blocks and runs are complete. */
void early_results_reach(early_results *self, const vsp_event_id *next);
/* The input has ended, and so have the last block and run. */
void early_results_end(early_results *self);

#endif
