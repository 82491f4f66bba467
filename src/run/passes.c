#include "run/passes.h"

#include "distribute/partition.h"
#include "pipeline/event_batcher.h"
#include "pipeline/sinks.h"
#include "run/summary.h"
#include "stream/live_source.h"

typedef struct {
    vsp_run *run;
    job_input input;
    bool is_prepared;
    compiler *compiler;
} passes;

static bool has_failed(const vsp_run *run)
{
    return latch_has_failed(&run->errors);
}

/* Before the first round: compiles the kernels, and waits for what the run is to start after. */
static void prepare(passes *self)
{
    vsp_run *run = self->run;
    vsp_error *error = NULL;

    self->is_prepared = true;
    self->compiler = compiler_start(run->exec, &error);
    if (self->compiler && run->after)
        await_event(run->after, &run->errors, &error);
    pipeline_fail(run->pipeline, error);
}

static batch_source choose_source(passes *self, const round_plan *now)
{
    vsp_run *run = self->run;

    if (now->phase != VSP_LEVEL_EVENT)
        return results_source(run->progress->results);
    if (!now->reads_source)
        return cache_source(run->progress->cache);
    if (run->plan->job->fed->len)
        return feed_source(run->feed);
    /* The shards that such a job merges have had the events. */
    if (job_merges_results(run->plan->job))
        return (batch_source){NULL};
    self->input.selector = run->distributed ? distributed_selector(run->distributed, self->input.has_read)
                                            : partition_of_shard(&run->pipeline->reader, self->input.has_read);
    self->input.notes_use = run->checkpoint->identity || self->input.selector;
    return event_batcher(&self->input);
}

static void add(GArray *consumers, batch_consumer one)
{
    g_array_append_val(consumers, one);
}

/* A batch with too many failed events reaches no sink, and one that a sink refuses isn't counted. */
static GArray *list_consumers(vsp_run *run, const round_plan *now)
{
    const progress *so_far = run->progress;
    const bool is_shared = run->distributed && now->phase == VSP_LEVEL_EVENT;
    observer *seen = now->phase == VSP_LEVEL_EVENT ? run->observer : NULL;
    GArray *all = g_array_new(false, false, sizeof(batch_consumer));

    if (!run->distributed)
        add(all, checkpoint_consumer(run->checkpoint));
    add(all, observer_locking(seen));
    add(all, failures_consumer(so_far->failures));
    add(all, observer_noting(seen));
    add(all, observer_unlocking(seen));
    add(all, gap_notes_consumer(run->gaps));
    add(all, is_shared ? distributed_consumer(run->distributed) : sinks_consumer(run->opened));
    add(all, observer_locking(seen));
    if (!is_shared)
        add(all, history_consumer(so_far->history));
    add(all, results_consumer(so_far->results));
    add(all, learner_consumer(so_far->learner));
    add(all, counts_consumer(so_far->counts));
    add(all, cache_consumer(so_far->cache));
    add(all, observer_finishing(seen));
    add(all, observer_unlocking(seen));
    add(all, feed_consumer(run->feed));
    return all;
}

static void begin_events(vsp_run *run, const round_plan *now, bool resumes, round_start start)
{
    cache_begin_pass(run->progress->cache, run->progress->passes, !start.position);
    if (run->distributed)
        distributed_begin_round(run->distributed, now, resumes);
    observer_begin_round(run->observer, summary_figures(run, start.position));
}

static void end_events(vsp_run *run, const round_plan *now)
{
    vsp_error *error = NULL;

    summary_freeze(run);
    source_finish_live(run->opened->source);
    run->pipeline->reader.cut_short |= source_live_failure(run->opened->source) != NULL;
    if (run->distributed)
        distributed_end_round(run->distributed);
    cache_end_pass(run->progress->cache, now->pass);
    shards_end_round(run->shard, now, &error);
    pipeline_fail(run->pipeline, error);
}

static void run_round(passes *self, const round_plan *now)
{
    vsp_run *run = self->run;
    const bool resumes = run->checkpoint->resuming;
    const round_start start = resumes ? run->checkpoint->state.start : (round_start){0};
    g_autoptr(GArray) consumers = list_consumers(run, now);

    run->checkpoint->resuming = false;
    if (!resumes)
        progress_begin_round(run->progress, now);
    if (now->phase == VSP_LEVEL_EVENT)
        begin_events(run, now, resumes, start);
    if (!self->is_prepared)
        prepare(self);
    if (now->phase == VSP_LEVEL_EVENT && run->opened->has_early_results)
        self->input.early = early_results_new(run->progress, &run->pipeline->reader, now->pass);
    pipeline_run_round(run->pipeline, now, start, choose_source(self, now), consumers);
    g_clear_pointer(&self->input.early, early_results_free);
    g_clear_pointer(&self->input.selector, partition_free);
    if (now->phase == VSP_LEVEL_EVENT)
        end_events(run, now);
}

/* An interrupted job of one process still finishes the results of its last pass, from the events that it has had. */
static void run_rounds(passes *self, const pass_plan *pass)
{
    vsp_run *run = self->run;

    for (vsp_level phase = VSP_LEVEL_EVENT; phase <= VSP_LEVEL_JOB && !has_failed(run); phase++) {
        if ((run->pipeline->reader.cut_short && (pass->learns || run->distributed)) ||
            (phase != VSP_LEVEL_EVENT && !run_leads(run)))
            return;

        const bool has_left = run->opened->has_early_results && (phase == VSP_LEVEL_BLOCK || phase == VSP_LEVEL_RUN);
        round_plan *now = has_left ? NULL : round_new(run->plan, pass, phase);
        if (!now)
            continue;
        run_round(self, now);
        round_free(now);
    }
}

/* A pass that learns gives the sinks nothing, so a job that ends after one has written no event. */
static void forget_written(vsp_run *run)
{
    run->progress->counts->written = run->progress->counts->filtered = 0;
}

/* Returns whether another pass follows. */
static bool run_pass(passes *self)
{
    vsp_run *run = self->run;
    progress *so_far = run->progress;

    if (run->distributed)
        distributed_begin_pass(run->distributed);

    g_auto(pass_plan) pass = pass_choose(run->plan, learner_unsettled(so_far->learner), so_far->have);
    so_far->passes++;
    if (run_leads(run))
        learner_begin_pass(so_far->learner, pass.learns);
    run_rounds(self, &pass);
    if (!pass.learns)
        return false;
    if (has_failed(run) || run->pipeline->reader.cut_short) {
        forget_written(run);
        return false;
    }
    learner_end_pass(so_far->learner, so_far->passes);
    results_end_pass(so_far->results, &pass);
    failures_end_pass(so_far->failures, so_far->passes);
    return true;
}

/* A validation writes nothing, and compares the devices as well with any values. */
static bool has_converged_so_far(vsp_run *run)
{
    vsp_error *error = NULL;

    if (!run_leads(run) || run->plan->options.validates || learner_check(run->progress->learner, &error))
        return true;
    forget_written(run);
    latch_fail(&run->errors, 0, error);
    return false;
}

void run_passes(vsp_run *run)
{
    passes self = {run};

    while (has_converged_so_far(run) && run_pass(&self))
        continue;
    compiler_stop(self.compiler);
}
