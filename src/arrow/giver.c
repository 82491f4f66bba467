#include "arrow/giver.h"

/* One group's rows of the event that waits. */
typedef struct {
    event_group *group;
    uint32_t event;
} piece;

static void piece_clear(void *data)
{
    group_release(((piece *)data)->group);
}

void giver_init(event_giver *self, vsp_source *source, const mapping *fields)
{
    *self = (event_giver){source, fields, 0, UINT64_MAX, g_array_new(false, false, sizeof(piece))};
    g_array_set_clear_func(self->pieces, piece_clear);
}

void giver_clear(event_giver *self)
{
    g_clear_pointer(&self->pieces, g_array_unref);
}

/* The columns of a table from that row on, for the caller to free. */
static const void **columns_from(const layout *kinds, const vsp_bulk_rows *rows, uint32_t row)
{
    const void **columns = g_new(const void *, kinds->schema.count + 1);

    for (uint32_t c = 0; c < kinds->schema.count; c++)
        columns[c] = (const char *)rows->columns[c] + (size_t)row * kinds->widths[c];
    return columns;
}

static bool give_range(const event_giver *self, const event_group *from, uint32_t first, uint32_t end)
{
    g_autoptr(GPtrArray) shifted = g_ptr_array_new_with_free_func(g_free);
    g_autofree vsp_bulk_rows *tables = g_new(vsp_bulk_rows, self->fields->tables->len + 1);
    bulk part = from->events;

    for (guint i = 0; i < self->fields->tables->len; i++) {
        tables[i] = part.tables[i];
        if (tables[i].offsets) {
            tables[i].offsets += first;
        } else if (first) {
            tables[i].columns = columns_from(MAPPED(self->fields, i)->layout, &tables[i], first);
            g_ptr_array_add(shifted, (void *)tables[i].columns);
        }
    }
    part.ids = part.ids ? part.ids + first : NULL;
    part.first.number += first;
    part.count = end - first;
    part.tables = tables;
    return source_add_bulk(self->source, &part);
}

/* The events before one that is too large are still given. */
static vsp_read_result give_whole_events(const event_giver *self, const event_group *from, uint32_t first, uint32_t end,
                                         vsp_error **error)
{
    uint32_t fitting = vsp_source_check_size(self->source, from->events.first, from->bytes, NULL) ? end : first;
    g_autoptr(vsp_error) problem = NULL;

    while (fitting < end && vsp_source_check_size(self->source, bulk_id(&from->events, fitting),
                                                  group_bytes(from, self->fields, fitting, 1), &problem))
        fitting++;
    if (!give_range(self, from, first, fitting))
        return VSP_READ_END;
    return !problem || error_copy(error, problem) ? VSP_READ_MORE : VSP_READ_FAILED;
}

static bool keep(event_giver *self, event_group *from, uint32_t event, vsp_error **error)
{
    if (!self->pieces->len) {
        self->id = from->events.ids[event];
        self->start = from->batch.first_row + from->starts[event];
        self->bytes = 0;
    }
    g_array_append_vals(self->pieces, &(piece){g_atomic_rc_box_acquire(from), event}, 1);
    self->bytes += group_bytes(from, self->fields, event, 1);
    return vsp_source_check_size(self->source, self->id, self->bytes, error);
}

static bool append_piece(const event_giver *self, const piece *one, vsp_error **error)
{
    const uint32_t *starts = one->group->starts + one->event;

    for (guint i = 0; i < self->fields->tables->len; i++) {
        g_autofree const void **columns =
            columns_from(MAPPED(self->fields, i)->layout, &one->group->events.tables[i], starts[0]);
        if (!table_copy_rows(vsp_source_table(self->source, (int)i), columns, starts[1] - starts[0], error))
            return false;
    }
    return true;
}

static vsp_read_result give_waiting(event_giver *self, vsp_error **error)
{
    const bool is_own = self->pieces->len && self->start >= self->least_start;
    vsp_read_result result = !is_own || vsp_source_begin_event(self->source, self->id) ? VSP_READ_MORE : VSP_READ_END;

    for (guint i = 0; is_own && result == VSP_READ_MORE && i < self->pieces->len; i++)
        result = append_piece(self, AT(self->pieces, piece, i), error) ? result : VSP_READ_FAILED;
    g_array_set_size(self->pieces, 0);
    return result;
}

static bool continues(const event_giver *self, const vsp_event_id *id)
{
    return self->pieces->len && id->number == self->id.number && id->run == self->id.run && id->block == self->id.block;
}

vsp_read_result giver_take(event_giver *self, event_group *next, vsp_error **error)
{
    const uint32_t count = next->events.count;
    const uint64_t first_row = next->batch.first_row;
    uint32_t first = 0, end = count;

    if (!next->starts || !count)
        return give_whole_events(self, next, 0, count, error);
    if (continues(self, next->events.ids) && !keep(self, next, first++, error))
        return VSP_READ_FAILED;
    if (first == count)
        return VSP_READ_MORE;

    vsp_read_result result = give_waiting(self, error);
    while (first + 1 < count && first_row + next->starts[first] < self->least_start)
        first++;
    while (end > first && first_row + next->starts[end - 1] > self->most_start)
        end--;
    if (result == VSP_READ_MORE)
        result = give_whole_events(self, next, first, MIN(end, count - 1), error);
    if (result != VSP_READ_MORE || end < count)
        return result == VSP_READ_FAILED ? result : VSP_READ_END;
    return keep(self, next, count - 1, error) ? VSP_READ_MORE : VSP_READ_FAILED;
}

vsp_read_result giver_finish(event_giver *self, vsp_error **error)
{
    return give_waiting(self, error) == VSP_READ_FAILED ? VSP_READ_FAILED : VSP_READ_END;
}
