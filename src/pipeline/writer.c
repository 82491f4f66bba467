#include "pipeline/writer.h"

static bool lend_tables(const batch *next, vsp_error **error)
{
    const round_plan *now = next->round;

    for (guint i = 0; i < now->held->len; i++) {
        vsp_table *table = next->tables[LISTED(now->held, i)->index];
        table->lent = true;
        if (table->host->lost || !table->host->memory.address)
            return table_out_of_memory(table, table->rows, error);
    }
    return true;
}

static void let_go(batch *next)
{
    const round_plan *now = next->round;

    for (guint i = 0; next->fetched && i < now->held->len; i++) {
        const plan_table *table = LISTED(now->held, i);
        next->tables[table->index]->lent = false;
        table_end_fetch(next->tables[table->index]);
        if (!table->kept)
            batch_release_table(next, table->index);
    }
    for (guint i = now->tables->len; i--;)
        table_drop_objects(next->tables[LISTED(now->tables, i)->index]);
}

/* Returns whether every consumer has taken it, or it has no events for them. */
static bool offer(batch *next, const batch_consumer *first, const batch_consumer *end, vsp_error **error)
{
    /* Work that has used the value of an undeclared parameter must reach no file. */
    if (batch_is_lost(next) || !plan_check_requests(next->exec->opened, error))
        return false;
    for (const batch_consumer *one = first; one < end; one++) {
        if (one->before && !one->before(one->data, next, error))
            return false;
    }
    if (!next->events)
        return true;
    if (!lend_tables(next, error))
        return false;
    for (const batch_consumer *one = first; one < end; one++) {
        if (one->take && !one->take(one->data, next, error))
            return false;
    }
    return true;
}

static void write_batch(batch *next, const batch_consumer *first, const batch_consumer *end)
{
    vsp_error *error = NULL;
    const bool taken = offer(next, first, end, &error);

    if (error)
        latch_fail(next->exec->errors, next->number, error);
    for (const batch_consumer *one = first; one < end; one++) {
        if (one->recycling)
            one->recycling(one->data, next);
    }
    let_go(next);
    TRACE(RECORD_BATCH, NULL, next->number, next->opened_ns, 0,
          next->round->phase == VSP_LEVEL_EVENT ? next->events : 0, next->first.number, next->first.run);
    for (const batch_consumer *one = first; one < end; one++) {
        if (one->after)
            one->after(one->data, next, taken);
    }
    batch_restore_tables(next);
}

/* Returns when the next is due. */
static uint64_t tick(slots *from, const batch_consumer *first, const batch_consumer *end)
{
    const executor *exec = slots_executor(from);
    uint64_t due_ns = UINT64_MAX;

    for (const batch_consumer *one = first; one < end && !latch_has_failed(exec->errors); one++) {
        vsp_error *error = NULL;
        if (one->tick && !one->tick(one->data, exec, &due_ns, &error))
            latch_fail(exec->errors, slots_look(from).consumed, error);
    }
    return due_ns;
}

void writer_run(slots *from, const GArray *consumers)
{
    const batch_consumer *first = AT(consumers, batch_consumer, 0), *end = first + consumers->len;

    for (batch *next; slots_await_oldest(from, tick(from, first, end), &next);) {
        if (!next)
            continue;
        write_batch(next, first, end);
        slots_release(from);
    }
}
