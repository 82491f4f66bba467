/* run/ owns a job from its start to its end, and has the public calls for that. It makes the parts that the lower
 * layers provide, and joins them: conductor.c takes the run through the states of state.h, and passes.c gives each
 * round its source and its consumers. No other folder includes it. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include "distribute/distributed.h"
#include "distribute/shard_run.h"
#include "exec/compiler.h"
#include "pipeline/feed.h"
#include "pipeline/gap_notes.h"
#include "run/lifecycle.h"
#include "run/observer.h"

/* Each part owns its state, and has its own lock where it needs one. None of them knows this struct. */
struct vsp_run {
    const job_plan *plan;
    vsp_plan *opened;
    lifecycle life;
    error_latch errors;
    executor *exec;
    pipeline *pipeline;
    progress *progress;
    gap_notes *gaps;
    feed *feed;
    checkpoint *checkpoint;
    distributed *distributed; /* NULL for a job of one process */
    shard_run *shard;
    observer *observer; /* NULL unless it gives snapshots */

    vsp_cmd_event *after; /* what it starts after, or NULL */
    GThread *conductor;
    uint64_t peak_bytes[MOST_DEVICES];
};

vsp_run *run_new(vsp_plan *opened);
void run_free(vsp_run *self);

/* Whether this process has the sinks. */
static inline bool run_leads(const vsp_run *self)
{
    return distributed_leads(self->distributed);
}

#endif
