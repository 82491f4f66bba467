/* What a source calls to hand over its events. */
#include "stream/source.h"

bool vsp_source_begin_event(vsp_source *source, vsp_event_id id)
{
    if (source->has_unread_runs)
        source_given_run(source, &id.run);
    source->within_event = false;
    return source->within_event = source->reader && source->reader->begin_event(source->reader->data, &id);
}

vsp_table *vsp_source_table(vsp_source *source, int index)
{
    return source->within_event && index >= 0 && (guint)index < source->layouts->len ? source->reader->tables[index]
                                                                                     : NULL;
}

bool source_add_bulk(vsp_source *source, const bulk *events)
{
    source->within_event = false;
    return source->reader && (!events->count || source->reader->add_bulk(source->reader->data, events));
}

bool source_drop_events(vsp_source *source, uint64_t count)
{
    return source->reader && source->reader->drop_events && source->reader->drop_events(source->reader->data, count);
}

bool vsp_source_add_events(vsp_source *source, const vsp_event_id *ids, uint32_t count, const vsp_bulk_rows *tables)
{
    g_autofree vsp_event_id *with_runs = source->has_unread_runs ? g_memdup2(ids, count * sizeof *ids) : NULL;

    for (uint32_t i = 0; with_runs && i < count; i++)
        source_given_run(source, &with_runs[i].run);
    return source_add_bulk(source, &(bulk){with_runs ? with_runs : ids, .count = count, .tables = tables});
}

bool vsp_source_add_counted(vsp_source *source, vsp_event_id first, uint32_t count, const vsp_bulk_rows *tables)
{
    if (source->has_unread_runs)
        source_given_run(source, &first.run);
    return source_add_bulk(source, &(bulk){NULL, first, count, tables});
}

void late_rows_fill(const late_rows *self, bool wanted)
{
    const replica *host = self->table->host;
    const layout *kinds = self->table->layout;
    void **columns = g_newa(void *, kinds->schema.count + 1);

    wanted = wanted && table_place_rows(self->table, NULL);
    for (uint32_t c = 0; wanted && c < kinds->schema.count; c++)
        columns[c] = (char *)replica_own_column(host, c) + (size_t)self->first * kinds->widths[c];
    self->fill(wanted ? columns : NULL, self->data);
}

bool vsp_source_append_later(vsp_source *source, int index, size_t rows, vsp_row_filler fill, void *data,
                             vsp_error **error)
{
    vsp_table *table = vsp_source_table(source, index);

    if (!table) {
        fill(NULL, data);
        return vsp_error_set(error, VSP_ERROR_USAGE, "rows were added outside an event, or to no table.");
    }

    const late_rows later = {table, table->rows, fill, data};
    if (source->reader->fill_later) {
        const bool added = table_append_unplaced(table, rows, error);
        if (added)
            source->reader->fill_later(source->reader->data, &later);
        else
            fill(NULL, data);
        return added;
    }

    void **columns = g_newa(void *, table->layout->schema.count + 1);
    const bool added = vsp_table_append(table, rows, columns, error);
    fill(added ? columns : NULL, data);
    return added;
}
