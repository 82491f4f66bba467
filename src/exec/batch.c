#include "exec/batch.h"

#include "runtime/idle.h"

vsp_table *batch_new_table(const batch *self, unsigned index)
{
    return table_new(TABLE(self->exec->plan, index)->layout, &self->exec->opened->traffic[index]);
}

void batch_init(batch *self, executor *exec)
{
    const guint tables = exec->plan->tables->len;

    *self = (batch){
        exec,
        exec->round,
        .periods = g_array_new(false, false, sizeof(vsp_event_id)),
        .tables = g_new0(vsp_table *, tables),
        .notes = g_ptr_array_new_with_free_func(provenance_free),
        .late = g_array_new(false, false, sizeof(late_rows)),
        .set_aside = g_new0(vsp_table *, tables),
        .users = g_new0(atomic_uint, tables),
        .payloads = g_new0(vsp_payload *, exec->opened->conditions->list->len + 1),
        .payloads_in_use = g_ptr_array_new(),
    };
    for (guint i = 0; i < self->round->tables->len; i++)
        self->tables[LISTED(self->round->tables, i)->index] =
            batch_new_table(self, LISTED(self->round->tables, i)->index);
}

void batch_release_conditions(batch *self)
{
    for (guint i = 0; i < self->payloads_in_use->len; i++)
        payload_release(self->exec->opened->conditions, self->payloads_in_use->pdata[i]);
    g_ptr_array_set_size(self->payloads_in_use, 0);
}

void batch_clear(batch *self)
{
    batch_release_conditions(self);
    for (guint i = 0; i < self->exec->plan->tables->len; i++)
        table_free(self->tables[i]);
    g_ptr_array_unref(self->payloads_in_use);
    g_array_unref(self->late);
    g_array_unref(self->periods);
    g_ptr_array_unref(self->notes);
    g_free(self->tables);
    g_free(self->set_aside);
    g_free((void *)self->users);
    g_free(self->payloads);
    g_free(self->failed);
}

void batch_reset(batch *self, uint64_t number)
{
    self->number = number;
    self->events = 0;
    self->saves_state = self->fetched = false;
    self->range = NULL;
    self->source_data = NULL;
    self->source_bytes = 0;
    self->cut_for = CUT_FOR_ANY;
    self->sized_for = 0;
    g_clear_pointer(&self->failed, g_free);
    self->busy_ns = self->device_ns = self->task_count = 0;
    self->was_split = false;
    /* One more than its tasks, until all have been submitted. */
    self->pending = 1;
    g_ptr_array_set_size(self->notes, 0);
    idle_keep_devices(1);
    self->opened_ns = trace_now();
    for (guint i = 0; tracing() && i < self->round->tables->len; i++)
        table_set_batch(self->tables[LISTED(self->round->tables, i)->index], number);
}

static bool is_within(const vsp_event_id *event, const vsp_event_id *other, vsp_level level)
{
    return interval_has(interval_around(other, level), event);
}

bool batch_extend_to(batch *self, const vsp_event_id *next)
{
    const round_plan *now = self->round;

    if (is_within(next, AT(self->periods, vsp_event_id, self->periods->len - 1), now->fold_grain))
        return true;
    return self->periods->len < now->most_periods && g_array_append_vals(self->periods, next, 1);
}

void batch_find_starts(const batch *self, const scope *of, vsp_level level, GArray *starts)
{
    const vsp_table *events = self->tables[of->events->index];
    vsp_event_id first = {0};

    g_array_set_size(starts, 0);
    for (uint32_t e = 0; e < events->events; e++) {
        vsp_event_id id = event_id_at(events, e);
        if (e && is_within(&id, &first, level))
            continue;
        first = id;
        g_array_append_val(starts, e);
    }
    g_array_append_val(starts, events->events);
}

void batch_borrow_table(batch *self, unsigned index, vsp_table *table)
{
    self->set_aside[index] = self->tables[index];
    self->tables[index] = table;
}

void batch_restore_tables(batch *self)
{
    for (guint i = 0; i < self->exec->plan->tables->len; i++) {
        if (self->set_aside[i]) {
            self->tables[i] = g_steal_pointer(&self->set_aside[i]);
        } else if (self->tables[i] && self->tables[i]->owner) {
            vsp_table_release(self->tables[i]);
            self->tables[i] = batch_new_table(self, i);
        }
    }
}

void batch_release_table(batch *self, unsigned index)
{
    if (!--self->users[index] && !self->tables[index]->owner)
        table_recycle(self->tables[index]);
}

static void fetch_ended(void *data)
{
    batch *self = data;

    if (--self->pending)
        return;
    idle_keep_devices(-1);
    self->ended(self->ended_data, self);
}

/* The tables are fetched only after the last task, because StarPU can't fetch what a skipped task never wrote. */
void batch_task_ended(batch *self)
{
    const GPtrArray *held = self->round->held;

    if (--self->pending)
        return;
    self->pending = 1;
    self->fetched = self->events && !batch_is_lost(self);
    for (guint i = 0; self->fetched && i < held->len; i++) {
        self->pending++;
        table_fetch(self->tables[LISTED(held, i)->index], fetch_ended, self);
    }
    fetch_ended(self);
}
