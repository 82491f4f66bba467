#include "table/bulk.h"

static void copy_columns(vsp_table *self, uint32_t to, const void *const *columns, size_t from, size_t rows)
{
    const layout *kinds = self->layout;

    for (uint32_t c = 0; rows && c < kinds->schema.count; c++) {
        void *added = (char *)replica_own_column(self->host, c) + (size_t)to * kinds->widths[c];
        memcpy(added, (const char *)columns[c] + from * kinds->widths[c], rows * kinds->widths[c]);
        for (size_t i = 0; kinds->columns[c].type == VSP_TEXT && i < rows * kinds->columns[c].length; i++) {
            vsp_text *text = (vsp_text *)added + i;
            size_t length = text->chars ? strlen(text->chars) : 0;
            *text = length ? vsp_table_keep_text(self, text->chars, length) : (vsp_text){""};
        }
    }
}

bool table_copy_rows(vsp_table *self, const void *const *columns, size_t rows, vsp_error **error)
{
    uint32_t first = self->rows;

    if (!vsp_table_append(self, rows, g_newa(void *, self->layout->schema.count + 1), error))
        return false;
    copy_columns(self, first, columns, 0, rows);
    return true;
}

/* Leaves the rows' values to the caller. */
static bool add_events(vsp_table *self, const uint32_t *theirs, uint32_t count, vsp_error **error)
{
    uint64_t rows = (uint64_t)self->rows + (theirs ? theirs[count] - theirs[0] : count);

    if (!table_make_room(self, rows, self->events + count, error))
        return false;
    if (theirs || (self->events && !self->host->single) || !replica_make_single(self->host, self->events + count)) {
        replica_spell_out(self->host);

        uint32_t *restrict offsets = replica_own_offsets(self->host) + self->events;
        uint32_t shift = self->rows - (theirs ? theirs[0] : 0);
        for (size_t e = 1; theirs && e <= count; e++)
            offsets[e] = theirs[e] + shift;
        for (uint32_t e = 1; !theirs && e <= count; e++)
            offsets[e] = e + shift;
    }
    self->events += count;
    self->rows = (uint32_t)rows;
    self->unplaced = 0;
    return true;
}

bool table_add_bulk(vsp_table *self, const vsp_bulk_rows *rows, uint32_t from, uint32_t count, vsp_error **error)
{
    uint32_t first = self->rows;

    if (!add_events(self, rows->offsets ? rows->offsets + from : NULL, count, error))
        return false;
    copy_columns(self, first, rows->columns, bulk_offset(rows, from), self->rows - first);
    return true;
}

VECTORS static void rebase(uint32_t *restrict to, const uint32_t *offsets, size_t events)
{
    for (size_t e = 0; e <= events; e++)
        to[e] = offsets[e] - offsets[0];
}

/* The table's own block holds where its columns start, and its offsets if those must be made to count from 0. Text
 * isn't borrowed, since other tables may point to it for longer than this one has its rows. */
bool table_borrow_bulk(vsp_table *self, const bulk *events, const vsp_bulk_rows *rows, uint32_t from, uint32_t count,
                       vsp_error **error)
{
    const layout *kinds = self->layout;
    const uint32_t first = bulk_offset(rows, from), columns = kinds->all_columns;
    const size_t head = ROUND_UP((columns + 1) * sizeof(void *), 64);
    replica *host = self->host;

    if (!columns || schema_has_text(&kinds->schema) || (!rows->offsets && !replica_make_single(host, count)))
        return table_add_bulk(self, rows, from, count, error);
    if (!table_make_room(self, 0, (uint32_t)(head / sizeof(uint32_t)) + (rows->offsets && first ? count : 0), error))
        return false;

    const void **starts = host->memory.address;
    uint32_t *own_offsets = (uint32_t *)((char *)starts + head);
    for (uint32_t c = 0; c < columns; c++)
        starts[c] = (const char *)rows->columns[c] + (size_t)first * kinds->widths[c];
    if (rows->offsets && first)
        rebase(own_offsets, rows->offsets + from, count);
    starts[columns] = !rows->offsets ? single_offsets : first ? own_offsets : rows->offsets + from;
    self->events = count;
    self->rows = bulk_offset(rows, from + count) - first;
    host->capacity = capacity_for(self->rows);
    host->borrowed = (char *const *)starts;
    table_add_owner(self, (column_owner){events->release, g_atomic_rc_box_acquire(events->owner)});
    return true;
}

static bool counts_on(const vsp_table *self, vsp_event_id next)
{
    const vsp_event_id *first = &self->counted_from;

    return self->counted && first->run == next.run && first->block == next.block && first->time == next.time &&
           first->number + self->rows == next.number;
}

static void write_ids(const vsp_table *self, uint32_t to, const bulk *events, uint32_t from, uint32_t count)
{
    const replica *host = self->host;
    uint32_t *restrict runs = (uint32_t *)replica_own_column(host, 0) + to;
    uint32_t *restrict blocks = (uint32_t *)replica_own_column(host, 1) + to;
    uint64_t *restrict numbers = (uint64_t *)replica_own_column(host, 2) + to;
    int64_t *restrict times = (int64_t *)replica_own_column(host, 3) + to;
    const bulk all = *events;

    for (uint32_t e = 0; e < count; e++) {
        vsp_event_id id = bulk_id(&all, from + e);
        runs[e] = id.run;
        blocks[e] = id.block;
        numbers[e] = id.number;
        times[e] = id.time;
    }
}

bool table_name_bulk(vsp_table *self, const bulk *events, uint32_t from, uint32_t count, bool lazily, vsp_error **error)
{
    uint32_t first = self->rows;

    lazily &= !events->ids && (!first || counts_on(self, bulk_id(events, from)));
    if (!lazily)
        table_spell_out(self);
    if (!add_events(self, NULL, count, error))
        return false;
    if (!lazily)
        write_ids(self, first, events, from, count);
    else if (!first)
        self->counted_from = bulk_id(events, from);
    self->counted = lazily;
    return true;
}
