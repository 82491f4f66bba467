/* All that a run has added up from its batches. Only the writer's thread changes it. A checkpoint stores it, and
 * several processes can add theirs together. */
#ifndef PIPELINE_PROGRESS_H
#define PIPELINE_PROGRESS_H

#include "pipeline/cache.h"
#include "pipeline/counts.h"
#include "pipeline/failures.h"
#include "pipeline/history.h"
#include "pipeline/learning.h"
#include "pipeline/results.h"

typedef struct {
    const job_plan *plan;
    vsp_plan *opened;
    unsigned passes; /* that have begun */
    bool *have;      /* by table: an earlier pass has left it in the cache, or as a result */
    counts *counts;
    failures *failures;
    results *results;
    history *history;
    learner *learner;
    pass_cache *cache;
} progress;

progress *progress_new(vsp_plan *opened);
void progress_free(progress *self);
/* Forgets what earlier rounds have counted of the tables that this one makes. A resumed round doesn't call it. */
void progress_begin_round(progress *self, const round_plan *round);
/* After that, for a round of results that takes turns with it. */
void progress_add_round(progress *self, const round_plan *round);

/* What decides the work of the next pass: the passes so far, what they have learned and which results they have left,
 * and the state of the conditions' stores. Reading replaces it. */
bool progress_archive_pass(progress *self, archive *file, vsp_error **error);
/* The counts, failures and folds of a round of events. Reading adds to them. */
void progress_archive_round(progress *self, const round_plan *round, archive *file);

#endif
