/* stream/ owns a job's ends at run time: its source, with joins and the program's queue, and its sinks, with the
 * unfinished files that they write and the checks of what those may replace. exec/ and the folders after it may call
 * it.
 *
 * The public vsp_plan is a constant plan together with all that a run of it changes. run/open_plan.c makes it. */
#ifndef STREAM_OPENED_H
#define STREAM_OPENED_H

#include <vesper/network.h>

#include "backend/launch.h"
#include "stream/sink.h"

struct vsp_plan {
    const job_plan *plan;

    /* What the plan is made from. */
    vsp_job *job; /* a copy of the caller's */
    job_options options;
    GPtrArray *variants;
    declared_job *declared;
    vsp_runtime *runtime;

    vsp_source *source;
    GPtrArray *sinks; /* in the order of the plan's */
    table_loan *loan; /* of the batch that the sinks have, if they have deferred work on it */
    condition_set *conditions;
    traffic *traffic; /* by the index of a table */
    /* These two are by the index of a factory. */
    device_recipe *(*on_device)[KIND_COUNT];
    device_set *uncompiled; /* where vsp_plan_compile() has failed */

    vsp_level grain;        /* a batch ends where a block or run does, if this is that level */
    bool has_early_results; /* those of blocks and runs leave when these end */

    uint32_t shard, shards; /* the first is from 1. Both are 0 unless the job is a shard */
    GBytes *whole_job;      /* the job that it is a shard of, packed */
    bool merges_part;       /* it merges only some of a job's events or tables */
    bool has_run;
    bool abandoned; /* its run has a task that is stuck, so nothing may be freed */
};

#define SINK(opened, index) ((vsp_sink *)(opened)->sinks->pdata[index])
#define CONDITION(opened, index) ((condition *)(opened)->conditions->list->pdata[index])

/* Opens the conditions that the plan reads, and loads those that hold for every event. */
bool opened_start_conditions(vsp_plan *self, vsp_error **error);
/* Tells the sinks what they are to write. Refuses one whose type won't take that, or whose file the job reads or
 * another sink writes. */
bool opened_prepare_sinks(vsp_plan *self, vsp_error **error);
/* After those two: settles when results leave, and where batches must end for that, for new files and for stores that
 * are followed. */
bool opened_settle_periods(vsp_plan *self, vsp_error **error);
/* Fails if code has asked for a parameter that it doesn't declare: see params_check_requests(). Thread-safe. */
bool plan_check_requests(const vsp_plan *self, vsp_error **error);

/* Whether the command line has the job process fewer events than its file says, or it merges only a part. */
bool plan_is_cut(const vsp_plan *self);
/* Before its sinks are made: with job.only, gives other files to those that would destroy a whole run's work. */
void plan_divert_only(vsp_plan *self);
/* Before its sinks are opened: refuses one that may not replace its file, and tells each whether it writes a part. */
bool plan_check_replacing(const vsp_plan *self, vsp_error **error);

#endif
