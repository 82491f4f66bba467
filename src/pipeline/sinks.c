#include "pipeline/sinks.h"

#include "exec/activity.h"
#include "runtime/background.h"

static bool tell_sink(vsp_sink *sink, const scope *of, const batch *next, vsp_error **error)
{
    const vsp_table **tables = g_newa(const vsp_table *, sink->tables->len);
    const vsp_table *events = next->tables[of->events->index];

    for (guint i = 0; i < next->notes->len; i++) {
        if (!sink_note(sink, next->notes->pdata[i], error))
            return false;
    }
    for (guint i = 0; i < sink->tables->len; i++)
        tables[i] = next->tables[LISTED(sink->tables, i)->index];
    return sink->is_filled || !events->events || sink->type->write(sink->state, events, tables, error);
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
        sink->deferred.loan = &opened->loan;
        bool told = tell_sink(sink, SINK_SCOPE(plan, index), next, error);
        sink->deferred.loan = NULL;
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
    return (batch_consumer){opened, .take = take, .recycling = lend_tables};
}
