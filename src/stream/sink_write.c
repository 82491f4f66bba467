#include "stream/sink_write.h"

enum {
    /* A new receiver waits this long at most for its stream's head, and a slow one for the rest of a message. */
    SERVING_INTERVAL_NS = 20000000
};

static bool write_whole(vsp_sink *self, const vsp_table *events, const vsp_table *const *tables, table_loan **loan,
                        vsp_error **error)
{
    self->deferred.loan = loan;
    self->events_in_hand = events->events;

    const bool written = self->type->write(self->state, events, tables, error);
    self->deferred.loan = NULL;
    return written;
}

static vsp_table *copy_events(const vsp_table *table, uint32_t from, uint32_t count, vsp_error **error)
{
    const void **columns = g_newa(const void *, table->layout->schema.count + 1);
    vsp_table *copy = table_new(layout_intern(table->layout), NULL);
    bool is_copied = table_begin_fill(copy, 0, 0, error);

    for (uint32_t c = 0; c < table->layout->schema.count; c++)
        columns[c] = vsp_table_column(table, c);
    if (is_copied) {
        is_copied = table_add_bulk(copy, &(vsp_bulk_rows){vsp_table_offsets(table), columns}, from, count, error);
        table_end_fill(copy);
    }
    if (is_copied)
        return copy;
    table_free(copy);
    return NULL;
}

/* Without a loan, the sink is done with the copies when the call returns. */
static bool write_part(vsp_sink *self, const vsp_table *events, const vsp_table *const *tables, uint32_t from,
                       uint32_t count, vsp_error **error)
{
    g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func((GDestroyNotify)table_free);

    for (guint i = 0; i <= self->tables->len; i++) {
        vsp_table *copy = copy_events(i ? tables[i - 1] : events, from, count, error);
        if (!copy)
            return false;
        g_ptr_array_add(copies, copy);
    }
    return write_whole(self, copies->pdata[0], (const vsp_table *const *)copies->pdata + 1, NULL, error);
}

static bool write_series(vsp_sink *self, const vsp_table *events, const vsp_table *const *tables, table_loan **loan,
                         vsp_error **error)
{
    file_series *series = self->series;

    for (uint32_t from = 0, count; from < events->events; from += count) {
        const vsp_event_id first = event_id_at(events, from);
        count = series_take_events(series, tables, self->tables->len, from, events->events - from);
        series->is_broken =
            count && !(sink_prepare_file(self, &first, error) &&
                       (count == events->events ? write_whole(self, events, tables, loan, error)
                                                : write_part(self, events, tables, from, count, error)));

        const bool is_full = from + count < events->events || series->events == series->most_events;
        if (series->is_broken || (is_full && !sink_next_file(self, error)))
            return false;
    }
    return true;
}

bool sink_write(vsp_sink *self, const vsp_table *events, const vsp_table *const *tables, table_loan **loan,
                vsp_error **error)
{
    return (self->series ? write_series : write_whole)(self, events, tables, loan, error);
}

bool sink_reach(vsp_sink *self, const vsp_event_id *event, vsp_error **error)
{
    const file_series *series = self->series;

    return !series || !self->state || interval_has(interval_around(&series->first, series->level), event) ||
           sink_next_file(self, error);
}

bool sink_tick(vsp_sink *self, uint64_t *due_ns, vsp_error **error)
{
    if (self->outlet) {
        *due_ns = MIN(*due_ns, now_ns() + SERVING_INTERVAL_NS);
        return outlet_serve(self->outlet, error);
    }
    if (!self->series || !self->state)
        return true;
    if (now_ns() >= self->series->due_ns)
        return sink_next_file(self, error);
    *due_ns = MIN(*due_ns, self->series->due_ns);
    return true;
}
