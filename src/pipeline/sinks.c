#include "pipeline/sinks.h"

#include "exec/activity.h"
#include "runtime/background.h"
#include "stream/sink_write.h"

static bool tell_notes(vsp_sink *sink, const batch *next, vsp_error **error)
{
    for (guint i = 0; i < next->notes->len; i++) {
        if (!sink_note(sink, next->notes->pdata[i], error))
            return false;
    }
    return true;
}

static bool tell_sink(vsp_sink *sink, const scope *of, const batch *next, vsp_error **error)
{
    const vsp_table **tables = g_newa(const vsp_table *, sink->tables->len);
    const vsp_table *events = next->tables[of->events->index];

    for (guint i = 0; i < sink->tables->len; i++)
        tables[i] = next->tables[LISTED(sink->tables, i)->index];
    return tell_notes(sink, next, error) &&
           (sink->is_filled || !events->events || sink_write(sink, events, tables, &next->exec->opened->loan, error));
}

/* Where a store is followed, only the events' provenance tells how to repeat the job, so sinks of results get it too.
 */
static bool announce(void *data, const batch *next, vsp_error **error)
{
    const vsp_plan *opened = data;
    const vsp_level phase = next->round->phase;

    for (guint i = 0; i < opened->plan->sinks->len && opened->grain != VSP_LEVEL_JOB && next->events; i++) {
        vsp_sink *sink = SINK(opened, i);
        if (next->round->pass->learns || opened->options.validates ||
            (phase != VSP_LEVEL_EVENT && phase != sink->level))
            continue;

        activity_entry *watched = activity_enter(next->exec, ACTIVITY_SINK, sink->params->section->name, next);
        const bool fine = sink_reach(sink, &next->first, error) &&
                          (phase == sink->level || !opened->conditions->has_views || tell_notes(sink, next, error));
        activity_end(watched);
        if (!fine)
            return sink_blame(sink, error);
    }
    return true;
}

/* A tick without work isn't an activity, or the watchdog would take it for progress. */
static bool tick(void *data, const executor *exec, uint64_t *due_ns, vsp_error **error)
{
    const vsp_plan *opened = data;

    for (guint i = 0; i < opened->sinks->len; i++) {
        vsp_sink *sink = SINK(opened, i);
        activity_entry *watched = sink->series && now_ns() >= sink->series->due_ns
                                      ? activity_enter(exec, ACTIVITY_SINK, sink->params->section->name, NULL)
                                      : NULL;
        const bool fine = sink_tick(sink, due_ns, error);
        g_clear_pointer(&watched, activity_end);
        if (!fine)
            return sink_blame(sink, error);
    }
    return true;
}

/* Memory on loan isn't counted against the job's limit, and results are too few to be worth it. */
static bool can_lend(const batch *next)
{
    return next->round->phase == VSP_LEVEL_EVENT && !next->exec->plan->options.memory;
}

static bool take(void *data, batch *next, vsp_error **error)
{
    vsp_plan *opened = data;
    const job_plan *plan = opened->plan;

    for (guint i = 0; i < next->round->sinks->len && !plan->options.validates; i++) {
        const guint index = *AT(next->round->sinks, guint, i);
        vsp_sink *sink = SINK(opened, index);
        const char *name = sink->params->section->name;
        const uint64_t began = trace_now();
        activity_entry *watched = activity_enter(next->exec, ACTIVITY_SINK, name, next);

        background_name(name);
        bool told = tell_sink(sink, SINK_SCOPE(plan, index), next, error);
        if (!told || !can_lend(next))
            vsp_sink_finish_deferred(sink);
        activity_end(watched);
        if (!told)
            return sink_blame(sink, error);
        TRACE(RECORD_WRITE, name, next->number, began);
    }
    return true;
}

/* The memory of a table that the program has given or kept can't be taken, so the work on that must end. */
static void lend(table_loan *loan, vsp_sink *sink, const batch *next, const plan_table *which)
{
    vsp_table *table = next->tables[which->index];

    if (which->kept || table->owner)
        vsp_sink_finish_deferred(sink);
    else if (sink->deferred.pending.length)
        table_loan_take(loan, table);
}

static void lend_tables(void *data, batch *next)
{
    vsp_plan *opened = data;

    if (!opened->loan)
        return;
    for (guint i = 0; i < next->round->sinks->len; i++) {
        const guint index = *AT(next->round->sinks, guint, i);
        vsp_sink *sink = SINK(opened, index);
        activity_entry *watched = activity_enter(next->exec, ACTIVITY_SINK, sink->params->section->name, next);

        lend(opened->loan, sink, next, SINK_SCOPE(opened->plan, index)->events);
        for (guint k = 0; k < sink->tables->len; k++)
            lend(opened->loan, sink, next, LISTED(sink->tables, k));
        activity_end(watched);
    }
    table_loan_unref(g_steal_pointer(&opened->loan));
}

batch_consumer sinks_consumer(vsp_plan *opened)
{
    return (batch_consumer){opened, .before = announce, .take = take, .recycling = lend_tables, .tick = tick};
}
