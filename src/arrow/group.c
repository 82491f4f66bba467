#include "arrow/group.h"

#include <inttypes.h>

#include "job/job.h"

static void group_clear(void *data)
{
    event_group *self = data;

    record_batch_clear(&self->batch);
    arrow_array_clear(&self->array);
    arrow_schema_clear(&self->schema);
}

void group_release(void *group)
{
    g_atomic_rc_box_release_full(group, group_clear);
}

static bool check_lengths(const event_group *self, const mapped_table *table, const uint32_t *offsets,
                          const arrow_field *other, const uint32_t *its, vsp_error **error)
{
    uint64_t row = 0;

    if (offsets == its || !memcmp(offsets, its, ((size_t)self->array.length + 1) * sizeof *its))
        return true;
    while (offsets[row + 1] == its[row + 1])
        row++;
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "in row %" PRIu64 " the field \"%s\" has %u values and \"%s\" has %u, so they can't both be "
                         "columns of \"%s\". Read the second as %s." VALUE_COLUMN ".",
                         self->batch.first_row + row, table->shape->label, offsets[row + 1] - offsets[row],
                         other->label, its[row + 1] - its[row], table->layout->schema.name, other->name);
}

static bool read_table(event_group *self, const mapped_table *table, vsp_bulk_rows *rows, vsp_error **error)
{
    const void **columns = record_batch_allocate(&self->batch, table->fields->len + 1, sizeof *columns, error);
    field_values shape, found;

    if (!columns || !field_read(&self->batch, table->shape, 0, 0, &shape, error))
        return false;
    for (guint c = 0; c < table->fields->len; c++) {
        const arrow_field *field = FIELD(table->fields, c);
        if (!field_read(&self->batch, field, table->layout->columns[c].type, 0, &found, error) ||
            !check_lengths(self, table, shape.offsets, field, found.offsets, error))
            return false;
        columns[c] = found.values;
    }
    *rows = (vsp_bulk_rows){shape.offsets, columns};
    return true;
}

static bool check_counter(event_group *self, const arrow_field *counter, vsp_error **error)
{
    field_values lists, found;

    if (!field_read(&self->batch, counter->counted, 0, 0, &lists, error) ||
        !field_read(&self->batch, counter, VSP_INT64, 0, &found, error))
        return false;

    const int64_t *counts = found.values;
    uint32_t row = 0;
    while (row < found.rows && counts[row] == lists.offsets[row + 1] - lists.offsets[row])
        row++;
    if (row == found.rows)
        return true;

    g_autofree char *remedy = is_name(counter->name) && !g_str_equal(counter->name, counter->counted->table)
                                  ? g_strdup_printf("Keep it with `tables = *; %s`", counter->name)
                                  : g_strdup("Rename it");
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "in row %" PRIu64 " the field \"%s\" is %" PRId64 " and \"%s\" has %u values, so it is no "
                         "counter that `tables = *` may leave out. %s, or name the tables that you want.",
                         self->batch.first_row + row, counter->label, counts[row], counter->counted->label,
                         lists.offsets[row + 1] - lists.offsets[row], remedy);
}

static bool times_to_ns(event_group *self, const arrow_field *field, field_values *times, vsp_error **error)
{
    int64_t *in_ns = record_batch_allocate(&self->batch, times->rows, sizeof *in_ns, error);

    for (uint32_t i = 0; in_ns && i < times->rows; i++) {
        if (__builtin_mul_overflow(((const int64_t *)times->values)[i], times->unit_ns, &in_ns[i]))
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 "the field \"%s\" has a time in row %" PRIu64 " that is beyond 2^63 ns.", field->label,
                                 self->batch.first_row + i);
    }
    times->values = in_ns;
    return in_ns != NULL;
}

/* Some programs write an event's 32 bits as a signed number. */
static bool read_id_columns(event_group *self, const mapping *fields, field_values columns[ID_COLUMNS],
                            vsp_error **error)
{
    for (int id = 0; id < ID_COLUMNS; id++) {
        if (fields->ids[id] && !field_read(&self->batch, fields->ids[id], VSP_SCHEMA(vsp_event)->columns[id].type,
                                           id == ID_EVENT ? INT32_MIN : 0, &columns[id], error))
            return false;
    }
    return columns[ID_TIME].unit_ns <= 1 || times_to_ns(self, fields->ids[ID_TIME], &columns[ID_TIME], error);
}

static bool find_starts(event_group *self, const field_values columns[ID_COLUMNS], vsp_error **error)
{
    const uint32_t *runs = columns[ID_RUN].values, *blocks = columns[ID_BLOCK].values, rows = self->events.count;
    const uint64_t *numbers = columns[ID_EVENT].values;
    uint32_t *starts = record_batch_allocate(&self->batch, rows + (uint64_t)1, sizeof *starts, error), count = rows > 0;

    if (!starts)
        return false;
    starts[0] = 0;
    for (uint32_t i = 1; i < rows; i++) {
        starts[count] = i;
        count +=
            (numbers[i] != numbers[i - 1]) | (runs && runs[i] != runs[i - 1]) | (blocks && blocks[i] != blocks[i - 1]);
    }
    starts[count] = rows;
    self->starts = starts;
    self->events.count = count;
    return true;
}

/* A table of hits that also has a list, such as each hit's waveform, would pass for one event a hit. */
static bool check_events_differ(const event_group *self, vsp_error **error)
{
    const vsp_event_id *ids = self->events.ids;

    for (uint32_t e = 1; e < self->events.count; e++) {
        if (ids[e].number == ids[e - 1].number && ids[e].run == ids[e - 1].run && ids[e].block == ids[e - 1].block)
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 "row %" PRIu64 " has the same event as the row before, but in a file with lists each "
                                 "row is an event. Save it without the lists, or leave the key `event_column` empty.",
                                 self->batch.first_row + e);
    }
    return true;
}

static bool name_events(event_group *self, const mapping *fields, vsp_error **error)
{
    field_values columns[ID_COLUMNS] = {0};

    if (!read_id_columns(self, fields, columns, error) ||
        (mapping_groups_rows(fields) && !find_starts(self, columns, error)))
        return false;

    const uint32_t *runs = columns[ID_RUN].values, *blocks = columns[ID_BLOCK].values, *starts = self->starts;
    const uint64_t *numbers = columns[ID_EVENT].values;
    const int64_t *times = columns[ID_TIME].values;
    const vsp_event_id usual = self->events.first;
    if (!runs && !blocks && !numbers && !times)
        return true;

    vsp_event_id *restrict ids = record_batch_allocate(&self->batch, self->events.count, sizeof *ids, error);
    for (uint32_t e = 0, count = ids ? self->events.count : 0; e < count; e++) {
        const uint32_t row = starts ? starts[e] : e;
        ids[e] = (vsp_event_id){runs ? runs[row] : usual.run, blocks ? blocks[row] : usual.block,
                                numbers ? numbers[row] : usual.number + row, times ? times[row] : usual.time};
    }
    self->events.ids = ids;
    return ids && (!fields->may_split_events || check_events_differ(self, error));
}

event_group *group_new(const mapping *fields, const arrow_schema *schema, arrow_array *array, uint64_t first_row,
                       vsp_event_id usual, vsp_error **error)
{
    g_autoptr(event_group) self = g_atomic_rc_box_new0(event_group);

    self->array = arrow_array_move(array);
    self->batch = (record_batch){schema, &self->array, first_row};
    if (self->array.length < 0 || self->array.length > VSP_MAX_ROWS) {
        vsp_error_set(error, VSP_ERROR_DATA, "a batch has %" PRId64 " rows, and may have %u.", self->array.length,
                      VSP_MAX_ROWS);
        return NULL;
    }

    vsp_bulk_rows *tables = record_batch_allocate(&self->batch, fields->tables->len + 1, sizeof *tables, error);
    self->events = (bulk){NULL, usual, (uint32_t)self->array.length, tables, self, group_release};
    if (!tables || !name_events(self, fields, error))
        return NULL;
    for (guint i = 0; i < fields->tables->len; i++) {
        if (!read_table(self, MAPPED(fields, i), &tables[i], error))
            return NULL;
        if (self->events.count < self->array.length)
            tables[i].offsets = self->starts;
    }
    for (guint i = 0; i < fields->counters->len; i++) {
        if (!check_counter(self, FIELD(fields->counters, i), error))
            return NULL;
    }
    self->batch.schema = NULL;
    self->bytes = group_bytes(self, fields, 0, self->events.count);
    return g_steal_pointer(&self);
}

uint64_t group_bytes(const event_group *self, const mapping *fields, uint32_t first, uint32_t count)
{
    uint64_t bytes = 0;

    for (guint i = 0; i < fields->tables->len; i++) {
        const vsp_bulk_rows *rows = &self->events.tables[i];
        bytes += (uint64_t)(bulk_offset(rows, first + count) - bulk_offset(rows, first)) *
                 MAX(MAPPED(fields, i)->layout->row_bytes, VSP_LEAST_ROW_BYTES);
    }
    return bytes;
}
