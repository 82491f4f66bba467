/* The thread that takes a run through its states. While the run's passes are under way, it is the pipeline's writer. */
#include "run/run.h"

#include <vesper/monitor.h>

#include "command/event.h"
#include "pipeline/watchdog.h"
#include "run/admission.h"
#include "run/outputs.h"
#include "run/passes.h"
#include "run/summary.h"
#include "run/tracing.h"
#include "stream/unread.h"

static run_event run_batches(vsp_run *self)
{
    const vsp_runtime *runtime = self->plan->runtime;

    run_passes(self);
    if (self->plan->job->fed->len)
        feed_refuse_rest(self->feed);
    cache_forget(self->progress->cache);
    if (!self->observer)
        results_forget(self->progress->results);
    for (unsigned i = 0; i < runtime->count; i++)
        self->peak_bytes[i] = pool_peak(runtime->devices[i].node);
    admission_leave(self->plan);
    if (self->distributed && !latch_has_failed(&self->errors)) {
        g_autoptr(JsonNode) own = run_leads(self) ? NULL : summary_of_own(self);
        distributed_gather_summaries(self->distributed, own ? json_node_get_object(own) : NULL);
    }
    /* The other ranks learn of an interruption from the error that rank 0 ends with. */
    return self->pipeline->reader.cut_short && run_leads(self) ? RUN_INPUT_CUT_SHORT : RUN_INPUT_ENDED;
}

static run_event suspend(vsp_run *self)
{
    pipeline_fail(self->pipeline, outputs_suspend(self));
    return RUN_FAILED;
}

static run_event close_sinks(vsp_run *self)
{
    vsp_error *error = NULL;

    if ((!run_leads(self) || outputs_close(self, &error)) && plan_check_requests(self->opened, &error))
        return RUN_SINKS_CLOSED;
    pipeline_fail(self->pipeline, error);
    return RUN_FAILED;
}

/* A request to stop that comes meanwhile counts only if a sink then hangs. Else the outcome is what the files say. */
static run_event commit(vsp_run *self)
{
    vsp_error *error = NULL;

    if (run_leads(self))
        outputs_commit(self, &error);
    latch_overrule(&self->errors, error);
    return RUN_SINKS_COMMITTED;
}

static run_event tidy(vsp_run *self)
{
    latch_seal(&self->errors);
    if (run_leads(self))
        outputs_tidy(self, !latch_check(&self->errors, NULL));
    return RUN_TIDIED;
}

static void tell_outcome(vsp_run *self)
{
    vsp_error *outcome = NULL;

    /* An undeclared parameter may be the cause of another error, so it takes that one's place. */
    if (!latch_check(&self->errors, &outcome) && vsp_error_get_code(outcome) != VSP_ERROR_STOPPED)
        plan_check_requests(self->opened, &outcome);
    unread_name_event(self->opened->source, &outcome);
    if (self->distributed)
        distributed_finish(self->distributed, &outcome);
    trace_outcome(outcome);
    lifecycle_end(&self->life, outcome);
}

/* The work of each state, which returns the event that ends it. */
static run_event (*const work_of[RUN_STATES])(vsp_run *self) = {
    [RUN_RUNNING] = run_batches, [RUN_FAILING] = run_batches, [RUN_SUSPENDING] = suspend,
    [RUN_CLOSING] = close_sinks, [RUN_COMMITTING] = commit,   [RUN_TIDYING] = tidy,
};

/* On the watchdog's thread. */
static void give_up(void *data, const char *stuck)
{
    vsp_run *self = data;
    vsp_error *outcome = NULL;

    vsp_run_cancel(self);
    if (run_state_after(lifecycle_apply(&self->life, RUN_GOT_STUCK), RUN_GOT_STUCK) != RUN_GIVING_UP)
        return;
    latch_seal(&self->errors);
    if (!latch_check(&self->errors, &outcome) && vsp_error_get_code(outcome) == VSP_ERROR_STOPPED)
        g_clear_pointer(&outcome, vsp_error_free);
    vsp_error_set(&outcome, VSP_ERROR_SYSTEM, "the job was stopped, and gave up waiting for %s.", stuck);
    self->opened->abandoned = true;
    lifecycle_end(&self->life, outcome);
}

static void *conduct(void *data)
{
    vsp_run *self = data;
    watchdog *guard = watchdog_start(self->pipeline, give_up, self);
    run_state state;

    while (work_of[state = lifecycle_state(&self->life)]) {
        const run_event done = work_of[state](self);
        /* The work may have stopped for a failure whose thread has yet to apply it. */
        if (latch_has_failed(&self->errors))
            lifecycle_apply(&self->life, RUN_FAILED);
        lifecycle_apply(&self->life, done);
    }
    if (state == RUN_SETTLED)
        tell_outcome(self);
    watchdog_stop(guard);
    return NULL;
}

/* Opens the sinks, and meets the other ranks. */
static bool prepare(vsp_run *self, vsp_error **error)
{
    return self->distributed ? distributed_start(self->distributed, error)
                             : checkpoint_start(self->checkpoint, NULL, NULL, error);
}

/* It gives no snapshots if `recent_seconds` is 0. */
static vsp_run *start(vsp_plan *plan, vsp_wait_list after, double recent_seconds, vsp_error **error)
{
    if (plan->has_run) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a plan runs once. Make another from the job.");
        return NULL;
    }
    if (!wait_list_check(after, error) || !admission_enter(plan->plan, error))
        return NULL;

    vsp_run *self = run_new(plan);
    if (!prepare(self, error)) {
        admission_leave(self->plan);
        command_end(self->life.event, NULL);
        run_free(self);
        return NULL;
    }
    plan->has_run = true;
    trace_plan(plan);
    self->observer = recent_seconds > 0 ? observer_new(self->plan, self->progress->results, recent_seconds) : NULL;
    summary_freeze(self);
    self->after = after.count ? vsp_cmd_marker(plan->runtime, after, NULL) : NULL;
    self->conductor = g_thread_new("vesper-write", conduct, self);
    return self;
}

vsp_run *vsp_run_start_after(vsp_plan *plan, vsp_wait_list after, vsp_error **error)
{
    return start(plan, after, 0, error);
}

vsp_run *vsp_run_start_observed(vsp_plan *plan, vsp_wait_list after, double recent_seconds, vsp_error **error)
{
    if (recent_seconds >= 0.01 && recent_seconds <= 24 * 60 * 60)
        return start(plan, after, recent_seconds, error);
    vsp_error_set(error, VSP_ERROR_USAGE, "snapshots can look back from 0.01 to 86400 seconds, and not %g.",
                  recent_seconds);
    return NULL;
}

vsp_run *vsp_run_start(vsp_plan *plan, vsp_error **error)
{
    return vsp_run_start_after(plan, VSP_NOW, error);
}

void vsp_run_free(vsp_run *run)
{
    if (!run)
        return;
    vsp_run_cancel(run);
    vsp_run_wait(run, -1);
    if (vsp_run_is_abandoned(run))
        return;
    g_thread_join(run->conductor);
    run_free(run);
}
