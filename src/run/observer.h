/* What lets other threads see a run's progress, which only the writer's thread changes. During a round of events they
 * share a lock with the consumers that change it. None of those waits for anything, so the lock is never held long. At
 * all other times they see the summary as the last such round left it.
 *
 * A run has an observer only if it was started for snapshots. Every call takes NULL for none. */
#ifndef RUN_OBSERVER_H
#define RUN_OBSERVER_H

#include "base/json.h"
#include "pipeline/consumer.h"
#include "pipeline/recent.h"

/* The figures that change while a round runs, and that the parts of a run add up only at its end. */
typedef struct {
    uint64_t finished; /* the source's events that all consumers have had */
    uint64_t reader_ns, writer_ns, background_ns;
} run_figures;

typedef struct observer observer;
struct observer {
    const job_plan *plan;
    double recent_seconds;
    GPtrArray *tables; /* that snapshots can have: see fold_tables.h */
    atomic_uint_fast64_t finished;
    atomic_uint_fast64_t round_reader_ns;

    GMutex lock; /* for all below, and for the run's progress while `frozen` is NULL */
    JsonNode *frozen;
    run_figures before; /* the round */
    uint64_t round_writer_ns, writer_began_ns, background_began_ns;
    bool has_event;
    vsp_event_id latest;     /* the first event of the latest run or block that a fold has a result for */
    vsp_provenance **in_use; /* by condition, or NULL */
    GArray *failures;        /* of timed_message: the latest events that the job has gone on without */
    recent *recent;

    bool is_held; /* the writer's own note that it has the lock */
};

observer *observer_new(const job_plan *plan, results *so_far, double recent_seconds);
void observer_free(observer *self);

/* On the writer's thread, before the consumers of a round of events run. */
void observer_begin_round(observer *self, run_figures so_far);
/* On the same thread, before anything else changes the progress. Takes the summary. */
void observer_freeze(observer *self, JsonNode *summary);
/* With the lock. */
run_figures observer_figures(const observer *self);

/* A round's consumers that change the progress stand between the first two. The others note a batch's conditions and
 * failures, and that the job has finished it. They stand between those too. */
batch_consumer observer_locking(observer *self);
batch_consumer observer_unlocking(observer *self);
batch_consumer observer_noting(observer *self);
batch_consumer observer_finishing(observer *self);

#endif
