/* The writer's thread: gives batches to the sinks in their order. */
#include "engine/run.h"

/* The summary lists this many payloads for a condition. Sinks are told of all. */
enum {
    MOST_SERVICES = 1000
};

static bool tell_sink(vsp_sink *sink, const batch *next, vsp_error **error)
{
    const vsp_table **tables = g_newa(const vsp_table *, sink->tables->len);

    for (guint i = 0; sink->type->note && i < next->notes->len; i++) {
        if (!sink->type->note(sink->state, next->notes->pdata[i], error))
            return false;
    }
    for (guint i = 0; i < sink->tables->len; i++)
        tables[i] = next->tables[((const plan_table *)sink->tables->pdata[i])->index];
    return sink->type->write(sink->state, next->tables[EVENTS_TABLE], tables, error);
}

static bool tell_sinks(const vsp_plan *plan, const batch *next, vsp_error **error)
{
    for (guint i = 0; i < plan->tables->len; i++) {
        vsp_table *table = next->tables[i];
        table->lent = TABLE(plan, i)->written;
        if (TABLE(plan, i)->written && (table->host->lost || !table->host->memory.address))
            return table_out_of_memory(table, table->rows, error);
    }
    for (guint i = 0; i < plan->sinks->len; i++) {
        if (!tell_sink(SINK(plan, i), next, error))
            return sink_blame(SINK(plan, i), error);
    }
    return true;
}

static void keep_history(vsp_run *self, batch *next)
{
    for (guint i = 0; i < self->plan->conditions->list->len; i++) {
        history *its = &self->histories[i];
        for (guint k = 0; k < next->notes->len; k++) {
            if (((const vsp_provenance *)next->notes->pdata[k])->condition != CONDITION(self->plan, i)->name)
                continue;
            if (its->services->len == MOST_SERVICES)
                its->omitted++;
            else
                g_array_append_vals(its->services, &(service){g_ptr_array_steal_index(next->notes, k), 0}, 1);
            break;
        }
        if (its->services->len && !its->omitted)
            AT(its->services, service, its->services->len - 1)->events += next->events;
    }
}

/* Returns the bytes of all its tables. */
static uint64_t count(vsp_run *self, batch *next)
{
    uint64_t bytes = 0;

    for (guint i = 0; i < self->plan->tables->len; i++) {
        self->rows[i] += next->tables[i]->rows;
        bytes += table_used_bytes(next->tables[i]);
    }
    keep_history(self, next);
    self->events_written += next->events;
    return bytes;
}

static uint64_t write_batch(vsp_run *self, batch *next)
{
    vsp_error *error = NULL;
    uint64_t bytes = 0;

    if (next->fetched && !batch_is_lost(next) && tell_sinks(self->plan, next, &error))
        bytes = count(self, next);
    else if (error)
        run_fail(self, next->number, error);
    for (guint i = 0; next->fetched && i < self->plan->tables->len; i++) {
        const plan_table *table = TABLE(self->plan, i);
        next->tables[i]->lent = false;
        if (table->written)
            table_end_fetch(next->tables[i]);
        if (table->written && !table->kept)
            batch_release_table(next, i);
    }
    batch_hand_over(next, bytes > 0);
    return bytes;
}

void write_batches(vsp_run *self)
{
    g_mutex_lock(&self->lock);
    while (!self->reader_ended || self->written < self->submitted) {
        batch *next = &self->batches[self->written % self->places];
        if (self->written == self->submitted || !next->done) {
            g_cond_wait(&self->batch_done, &self->lock);
            continue;
        }
        g_mutex_unlock(&self->lock);
        uint64_t bytes = write_batch(self, next);
        g_mutex_lock(&self->lock);
        if (bytes)
            pace_learn(&self->pace, next->source_bytes, bytes, next->busy_ns, next->task_count);
        next->done = false;
        self->written++;
        g_cond_signal(&self->place_freed);
    }
    g_mutex_unlock(&self->lock);
}
