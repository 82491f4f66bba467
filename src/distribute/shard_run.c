#include "distribute/shard_run.h"

#include "checkpoint/identity.h"
#include "checkpoint/released.h"
#include "distribute/shard.h"

shard_run *shard_run_new(const reader *into, progress *so_far)
{
    shard_run *run = g_memdup2(&(shard_run){so_far->opened, so_far, into}, sizeof *run);

    if (!run->opened->shards)
        return run;
    /* Merging needs the provenance of every payload. */
    so_far->history->keeps_all = true;
    run->identity = plan_identify(run->opened, true, STATE_FORMAT);
    run->first_identity = plan_identify(run->opened, true, 1);
    return run;
}

void shard_run_free(shard_run *run)
{
    g_bytes_unref(run->folds);
    g_clear_pointer(&run->identity, g_ptr_array_unref);
    g_clear_pointer(&run->first_identity, g_ptr_array_unref);
    g_free(run);
}

bool shards_end_round(shard_run *run, const round_plan *now, vsp_error **error)
{
    const vsp_plan *plan = run->opened;

    if (plan->shards) {
        const char *cause = released_difference(plan);
        /* No shard of format 1 has that in its identity, so none merges with this one. */
        if (cause) {
            g_ptr_array_add(run->first_identity, g_strdup_printf("between Vesper 0.1.0 and this one, %s", cause));
            g_ptr_array_add(run->first_identity, g_strdup(""));
        }
        archive file = archive_new();
        results_archive(run->progress->results, now->folds, &file);
        run->folds = archive_finish(&file);
    }
    for (guint i = 0; job_merges_results(plan->job) && i < plan->job->shards->len; i++) {
        const shard_record *one = plan->job->shards->pdata[i];
        archive file = archive_open(one->folds);
        file.format = one->format;
        results_archive(run->progress->results, NULL, &file);
        if (!archive_is_spent(&file))
            return vsp_error_set(error, VSP_ERROR_DATA, "%s has other folds than its job has now.", one->path);
    }
    return true;
}

static int by_first_event(const void *a, const void *b)
{
    uint64_t one = (*(vsp_provenance *const *)a)->first_event, other = (*(vsp_provenance *const *)b)->first_event;

    return (one > other) - (one < other);
}

static GArray *count_against_limits(const shard_run *run)
{
    const vsp_plan *plan = run->opened;
    GArray *limits = failure_limits_new();

    g_array_append_vals(
        limits,
        &(failure_limit){g_strdup("damaged places in the input"), plan->plan->options.tolerated, plan->source->damaged},
        1);
    for (guint i = 0; i < plan->plan->order->len; i++) {
        const factory *of = FACTORY(plan->plan, i);
        const uint64_t failed = failures_count(run->progress->failures, of);
        if (!failed)
            continue;
        char *counted = of->declared->own_policy ? g_strdup_printf("events that factory \"%s\" has failed", of->name)
                                                 : g_strdup("failed events");
        g_array_append_vals(limits, &(failure_limit){counted, of->tolerated, failed}, 1);
    }
    return limits;
}

static bool attach_record(const shard_run *run, vsp_sink *sink, vsp_error **error)
{
    const vsp_plan *plan = run->opened;
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    g_autoptr(evidence) found = evidence_collect(plan);
    g_autoptr(GArray) limits = count_against_limits(run);
    g_autoptr(GString) tables = g_string_new(NULL);
    bool has_results = sink->level != VSP_LEVEL_EVENT;

    for (guint i = 0; i < sink->tables->len; i++)
        g_string_append_printf(tables, "%s%s", i ? "; " : "", vsp_sink_schema(sink, i)->name);
    for (const condition_history *its = run->progress->history->of;
         its < run->progress->history->of + plan->conditions->list->len; its++) {
        for (guint k = 0; k < its->uses->len; k++)
            g_ptr_array_add(notes, AT(its->uses, served_payload, k)->provenance);
    }
    /* The sort is stable, so conditions that change together stay in their order. */
    g_ptr_array_sort(notes, by_first_event);
    evidence_add_stores(found, plan);

    g_autoptr(GBytes) record = shard_record_pack(
        &(shard_record){plan->shard, plan->shards, run->identity, sink->params->section->name, tables->str,
                        plan->plan->configuration, sink->level, run->reader->events_read, notes, plan->whole_job,
                        has_results ? run->folds : NULL, run->first_identity, found, limits, plan_is_cut(plan)});
    return sink->type->attach(sink->state, g_bytes_get_data(record, NULL), g_bytes_get_size(record), error) ||
           sink_blame(sink, error);
}

bool shards_tell_sink(shard_run *run, vsp_sink *sink, vsp_error **error)
{
    g_autoptr(GPtrArray) notes = plan_merged_notes(run->opened);

    for (guint i = 0; sink->level == VSP_LEVEL_EVENT && i < notes->len; i++) {
        if (!sink_note(sink, notes->pdata[i], error))
            return sink_blame(sink, error);
    }
    return !run->opened->shards || !sink->type->attach || attach_record(run, sink, error);
}
