/* The results of folds, for each block, each run and the job. As a consumer it adds up each batch's parts. As a source
 * it gives a round of results one event for each block or run, or one for the job. */
#ifndef PIPELINE_RESULTS_H
#define PIPELINE_RESULTS_H

#include "pipeline/reader.h"
#include "table/totals.h"

typedef struct results results;

/* `have` is by table and must outlive it. It says there which results are complete. */
results *results_new(const job_plan *plan, bool *have);
void results_free(results *self);
batch_consumer results_consumer(results *self);
batch_source results_source(results *self);

/* For results that leave early, on the reader's thread while no batch is in flight. The first submits the lowest result
 * of the reader's round as a batch, and returns true, if its block or run lies before that event. NULL lies after all.
 * The second forgets that result, after which an event that is not past it fails the job. */
bool results_give_first(results *self, reader *into, const vsp_event_id *next);
void results_drop_first(results *self, vsp_level level);

/* Forgets the results that depend on what the pass has learned, and notes that its others are complete. */
void results_end_pass(results *self, const pass_plan *pass);
void results_forget(results *self);
/* Which results are complete, without their values. */
void results_archive_state(results *self, archive *file);
/* Their values. Reading adds to them. `only` lists the folds to write, or is NULL for all. */
void results_archive(results *self, const GPtrArray *only, archive *file);

/* The table of that batch which is added up for a fold: its part, or the one made again without failed events. */
const plan_table *results_part_of(const batch *written, const plan_table *part);

typedef struct {
    vsp_event_id id; /* as its round of results will name it */
    uint32_t count;
    totals *folds; /* by their numbers */
} result_copy;

/* For any thread: an array of result_copy with the level's results so far, or only that of one event. `wanted` tells by
 * their numbers which folds to copy. */
GArray *results_copy(results *self, vsp_level level, const bool *wanted, const vsp_event_id *only, vsp_error **error);
/* The same with all zeros, for that event's result. If it is NULL, only the job has one. */
GArray *results_blank(const job_plan *plan, vsp_level level, const vsp_event_id *event);

#endif
