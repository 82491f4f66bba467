#include "run/run.h"

#include "stream/live_source.h"
#include "stream/queue.h"

static void stop_awaiting_receivers(const vsp_run *self)
{
    for (guint i = 0; i < self->opened->sinks->len; i++)
        SINK(self->opened, i)->is_stopping = true;
}

/* Wakes whatever waits for input or for a slot, so that it sees the failure. */
static void hear_failure(void *data, const vsp_error *error)
{
    vsp_run *self = data;

    if (run_state_can_fail(lifecycle_apply(&self->life, RUN_FAILED)) && self->distributed)
        distributed_fail(self->distributed, error);
    stop_awaiting_receivers(self);
    slots_wake(self->pipeline->slots);
    vsp_run_close(self);
}

vsp_run *run_new(vsp_plan *opened)
{
    vsp_run *self = g_new(vsp_run, 1);

    *self = (vsp_run){opened->plan, opened};
    lifecycle_init(&self->life);
    latch_init(&self->errors, hear_failure, self);
    self->exec = executor_new(opened, &self->errors);
    self->pipeline = pipeline_new(self->exec);
    opened->source->events_read = &self->pipeline->reader.events_read;
    self->gaps = gap_notes_new(opened);
    self->progress = progress_new(opened);
    self->feed = feed_new(self->plan, &self->errors);
    self->checkpoint =
        checkpoint_new(self->pipeline, self->progress, self->opened->runtime->ranks != NULL, distributed_remove_folder);
    self->distributed = distributed_new(self->pipeline, self->progress, self->checkpoint);
    self->shard = shard_run_new(&self->pipeline->reader, self->progress);
    return self;
}

void run_free(vsp_run *self)
{
    vsp_cmd_release(self->after);
    observer_free(self->observer);
    shard_run_free(self->shard);
    g_clear_pointer(&self->distributed, distributed_free);
    checkpoint_free(self->checkpoint);
    feed_free(self->feed);
    progress_free(self->progress);
    g_free(self->gaps);
    pipeline_free(self->pipeline);
    executor_free(self->exec);
    latch_clear(&self->errors);
    lifecycle_clear(&self->life);
    g_free(self);
}

vsp_cmd_event *vsp_run_event(vsp_run *run)
{
    return vsp_cmd_retain(run->life.event);
}

void vsp_run_close(vsp_run *run)
{
    feed_close(run->feed);
    source_close_input(run->opened->source);
}

bool vsp_run_wait(vsp_run *run, double seconds)
{
    return lifecycle_wait(&run->life, seconds);
}

bool vsp_run_finish(vsp_run *run, vsp_error **error)
{
    vsp_run_close(run);
    vsp_run_wait(run, -1);
    return !run->life.outcome || error_copy(error, run->life.outcome);
}

void vsp_run_interrupt(vsp_run *run)
{
    stop_awaiting_receivers(run);
    if (source_stop_live(run->opened->source))
        return;
    run->pipeline->reader.interrupted = true;
    if (run->plan->job->fed->len)
        vsp_run_close(run);
}

void vsp_run_cancel(vsp_run *run)
{
    vsp_error *error = NULL;

    vsp_error_set(&error, VSP_ERROR_STOPPED, "the job was stopped.");
    latch_fail(&run->errors, 0, error);
    for (guint i = 0; i < run->opened->sinks->len; i++)
        SINK(run->opened, i)->is_cancelled = true;
}

uint64_t vsp_run_count(const vsp_run *run, vsp_counter counter)
{
    return counter == VSP_EVENTS_READ ? run->pipeline->reader.events_read : run->progress->counts->written;
}

bool vsp_run_is_abandoned(vsp_run *run)
{
    return lifecycle_state(&run->life) == RUN_ABANDONED;
}
