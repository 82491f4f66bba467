#include "formats/hdf5/span.h"

#include "formats/hdf5/column.h"

enum {
    EVENTS_WITH_TEXT = 4096,   /* in a span, since the size of text isn't known */
    EVENTS_NEAR_DAMAGE = 4096, /* the most in the span that reports it */
    ID_COLUMNS = 4
};

/* A dataset that is read. The list of them has the events' columns, then each table's offsets, and then the columns of
 * the tables that have rows. */
typedef struct {
    const char *group, *name;
    vsp_type type;
    size_t width;
    guint table;
} field;

/* A field's values for a span. */
typedef struct {
    char *bytes;
    size_t room;
} field_values;

typedef struct {
    uint64_t first_row, end_row;
    uint32_t *offsets;
} table_rows;

typedef struct {
    event_span given;
    const span_reader *reader;
    uint64_t first;
    uint32_t room;        /* in events */
    table_rows *rows;     /* by the input's tables */
    field_values *values; /* by field */
    GStringChunk *texts;
    vsp_error *error;
} span;

struct span_reader {
    h5_input *input;
    GArray *fields;
    GPtrArray *columns;   /* by field */
    guint first_column;   /* among those */
    uint64_t usual_bytes; /* of a span, */
    uint32_t usual_count; /* and its events if they have the average size */
    uint64_t planned;     /* the first event that no span has */
    vsp_chore_ring *ring; /* of span */
    span *current;
    vsp_bulk_rows *tables; /* whose columns are the tables' `staged` */
};

#define FIELD(self, index) (&g_array_index((self)->fields, field, index))
#define TABLE(self, index) ((table *)(self)->input->tables->pdata[index])

/* h5_input_damaged() is only for within h5_enter(). */
static bool refuse(const span_reader *self, const field *which, const char *how, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DATA, "%s: /%s/%s %s.", self->input->path, which->group, which->name, how);
}

static bool read_field(const span_reader *self, guint index, uint64_t first, uint64_t rows, void *to,
                       GStringChunk *texts, vsp_error **error)
{
    const field *from = FIELD(self, index);

    return h5_column_read(H5_COLUMN(self->columns, index), from->type, first, rows, to, texts, error) ||
           vsp_error_prefix(error, "%s: /%s/%s can't be read: ", self->input->path, from->group, from->name);
}

static uint64_t add_bytes(uint64_t sum, const table *of, uint64_t rows)
{
    uint64_t bytes;

    return g_uint64_checked_mul(&bytes, rows, MAX(of->row_bytes, VSP_LEAST_ROW_BYTES)) &&
                   g_uint64_checked_add(&sum, sum, bytes)
               ? sum
               : UINT64_MAX;
}

/* Halves the usual number of events until their rows are few enough. It reads only the offsets at the span's two ends,
 * and takes ends that descend for too many rows. narrow_offsets() checks those between them. */
static bool choose_events(span_reader *self, span *next)
{
    const guint tables = self->input->tables->len;

    next->first = self->planned;
    for (guint i = 0; i < tables; i++) {
        if (!read_field(self, ID_COLUMNS + i, next->first, 1, &next->rows[i].first_row, NULL, &next->error))
            return false;
    }
    for (uint32_t count = (uint32_t)MIN(self->usual_count, self->input->end - next->first);; count /= 2) {
        uint64_t bytes = 0;
        for (guint i = 0; i < tables; i++) {
            table_rows *rows = &next->rows[i];
            if (!read_field(self, ID_COLUMNS + i, next->first + count, 1, &rows->end_row, NULL, &next->error))
                return false;

            const bool ascends = rows->first_row <= rows->end_row && rows->end_row <= TABLE(self, i)->rows;
            if (!ascends && count == 1)
                return refuse(self, FIELD(self, ID_COLUMNS + i), "doesn't ascend", &next->error);
            bytes = ascends ? add_bytes(bytes, TABLE(self, i), rows->end_row - rows->first_row) : UINT64_MAX;
        }
        next->given.count = count;
        next->given.bytes = bytes;
        if (count == 1 || bytes <= 2 * self->usual_bytes)
            return true;
    }
}

/* Which rows of the index'th field a span has. Returns how many. */
static uint64_t rows_of(const span *self, guint index, uint64_t *first)
{
    const span_reader *reader = self->reader;

    if (index < reader->first_column) {
        *first = self->first;
        return self->given.count + (index >= ID_COLUMNS);
    }
    *first = self->rows[FIELD(reader, index)->table].first_row;
    return self->given.count > 1 ? self->rows[FIELD(reader, index)->table].end_row - *first : 0;
}

static void make_room(span *self)
{
    if (self->room >= self->given.count)
        return;
    self->room = self->given.count;
    self->given.ids = g_renew(vsp_event_id, self->given.ids, self->room);
    for (guint i = 0; i < self->reader->input->tables->len; i++)
        self->rows[i].offsets = g_renew(uint32_t, self->rows[i].offsets, self->room + 1);
}

static bool read_values(span *self, guint index)
{
    field_values *values = &self->values[index];
    const size_t width = FIELD(self->reader, index)->width;
    uint64_t first, rows = rows_of(self, index, &first);

    if (values->room <= rows * width) {
        g_free(values->bytes);
        values->bytes = g_malloc(values->room = (rows + rows / 8) * width + 1);
    }
    return read_field(self->reader, index, first, rows, values->bytes, self->texts, &self->error);
}

static bool prepare_span(void *slot, uint64_t index G_GNUC_UNUSED, void *data)
{
    span_reader *self = data;
    span *next = slot;

    if (self->planned == self->input->end)
        return false;
    if (!next->reader) {
        next->reader = self;
        next->rows = g_new0(table_rows, self->input->tables->len);
        next->values = g_new0(field_values, self->fields->len);
        next->texts = g_string_chunk_new(1 << 12);
    }
    /* No span follows one that has failed. */
    self->planned = choose_events(self, next) ? self->planned + next->given.count : self->input->end;
    return true;
}

/* Some programs write an event's 32 bits as a signed number. */
static bool unwrap_numbers(int64_t *numbers, uint32_t count)
{
    for (uint32_t e = 0; e < count; e++) {
        if (numbers[e] < INT32_MIN)
            return false;
        if (numbers[e] < 0)
            numbers[e] = (uint32_t)numbers[e];
    }
    return true;
}

static bool gather_ids(span *self)
{
    const uint32_t *runs = (void *)self->values[0].bytes, *blocks = (void *)self->values[BLOCKS].bytes;
    const uint64_t *numbers = (void *)self->values[NUMBERS].bytes;
    const int64_t *times = (void *)self->values[NUMBERS + 1].bytes;
    vsp_event_id *restrict ids = self->given.ids;

    if (self->reader->input->has_signed_numbers && !unwrap_numbers((int64_t *)numbers, self->given.count))
        return refuse(self->reader, FIELD(self->reader, NUMBERS), "has a negative number", &self->error);
    for (uint32_t e = 0, count = self->given.count; e < count; e++)
        ids[e] = (vsp_event_id){runs[e], blocks[e], numbers[e], times[e]};
    return true;
}

/* Checks a table's offsets, and makes them count from the span's first row. The two ends are compared with what
 * choose_events() has read, since the file may have changed. A span of several events has fewer than 2^32 rows, so a
 * larger difference between neighbours has wrapped, and the offsets descend there. */
static bool narrow_offsets(span *self, guint index)
{
    const uint64_t *restrict wide = (void *)self->values[ID_COLUMNS + index].bytes;
    const table_rows rows = self->rows[index];
    const uint32_t count = self->given.count;
    uint32_t *restrict narrow = rows.offsets;
    uint64_t steps = 0;

    narrow[0] = 0;
    for (size_t e = 0; e < count; e++) {
        steps |= wide[e + 1] - wide[e];
        narrow[e + 1] = (uint32_t)(wide[e + 1] - rows.first_row);
    }
    return (wide[0] == rows.first_row && wide[count] == rows.end_row && (count == 1 || steps <= UINT32_MAX)) ||
           refuse(self->reader, FIELD(self->reader, ID_COLUMNS + index), "doesn't ascend", &self->error);
}

static void read_span(void *slot)
{
    span *self = slot;
    const span_reader *reader = self->reader;
    bool fine = !self->error;

    if (fine)
        make_room(self);
    g_string_chunk_clear(self->texts);
    for (guint i = 0; fine && i < reader->fields->len; i++)
        fine = read_values(self, i) && (i != ID_COLUMNS - 1 || gather_ids(self)) &&
               (i < ID_COLUMNS || i >= reader->first_column || narrow_offsets(self, i - ID_COLUMNS));
}

static void clear_span(void *slot)
{
    span *self = slot;

    for (guint i = 0; i < self->reader->fields->len; i++)
        g_free(self->values[i].bytes);
    for (guint i = 0; i < self->reader->input->tables->len; i++)
        g_free(self->rows[i].offsets);
    g_string_chunk_free(self->texts);
    vsp_error_free(self->error);
    g_free(self->given.ids);
    g_free(self->values);
    g_free(self->rows);
}

static void add_field(span_reader *self, const char *group, hid_t dataset, vsp_column described, guint table)
{
    const field added = {group, described.name, described.type, vsp_type_size(described.type) * described.length,
                         table};

    g_array_append_val(self->fields, added);
    h5_columns_add(self->columns, dataset, described.name, self->input->stream);
}

static void list_fields(span_reader *self)
{
    g_autoptr(h5_lock) held = h5_enter();
    const h5_input *input = self->input;

    for (guint i = 0; i < ID_COLUMNS; i++) {
        vsp_column described = VSP_SCHEMA(vsp_event)->columns[i];
        described.type = i == NUMBERS && input->has_signed_numbers ? VSP_INT64 : described.type;
        add_field(self, "events", input->events[i], described, 0);
    }
    /* A negative offset then looks like one that is far too large. */
    for (guint i = 0; i < input->tables->len; i++) {
        const hid_t offsets = TABLE(self, i)->offsets_id;
        const vsp_type type = h5_type_of(offsets) == VSP_INT64 ? VSP_INT64 : VSP_UINT64;
        add_field(self, TABLE(self, i)->name, offsets, (vsp_column){"offsets", type, 1}, i);
    }
    self->first_column = self->fields->len;
    for (guint i = 0; i < input->tables->len; i++) {
        const table *one = TABLE(self, i);
        for (guint k = 0; one->rows && k < one->columns->len; k++)
            add_field(self, one->name, COLUMN_AT(one, k)->dataset, *SCHEMA_AT(one, k), i);
    }
}

static uint32_t count_usual_events(const span_reader *self)
{
    double bytes = 2 * sizeof(vsp_event_id), most = UINT32_MAX;

    for (guint i = 0; i < self->input->tables->len; i++)
        bytes += sizeof(uint64_t) + sizeof(uint32_t) +
                 (double)add_bytes(0, TABLE(self, i), TABLE(self, i)->rows) / (double)self->input->count;
    for (guint i = 0; i < self->fields->len; i++)
        most = FIELD(self, i)->type == VSP_TEXT ? EVENTS_WITH_TEXT : most;
    return (uint32_t)CLAMP((double)self->usual_bytes / bytes, 1, most);
}

span_reader *span_reader_new(h5_input *input, uint64_t usual_bytes)
{
    span_reader *self = g_new(span_reader, 1);

    *self = (span_reader){input,
                          g_array_new(false, false, sizeof(field)),
                          h5_columns_new(),
                          .usual_bytes = usual_bytes,
                          .planned = input->done,
                          vsp_chore_ring_new(sizeof(span), prepare_span, read_span, self),
                          .tables = g_new(vsp_bulk_rows, input->tables->len + 1)};
    list_fields(self);
    self->usual_count = count_usual_events(self);
    return self;
}

void span_reader_free(span_reader *self)
{
    if (!self)
        return;
    vsp_chore_ring_free(self->ring, clear_span);

    g_autoptr(h5_lock) held = h5_enter();
    g_ptr_array_unref(self->columns);
    g_array_unref(self->fields);
    g_free(self->tables);
    g_free(self);
}

static void stage_columns(span_reader *self, const span *taken)
{
    for (guint i = self->first_column, column = 0; i < self->fields->len; i++, column++) {
        const field *one = FIELD(self, i);
        column = i > self->first_column && one[-1].table == one->table ? column : 0;
        TABLE(self, one->table)->staged[column] = taken->values[i].bytes;
    }
}

/* A job that wants only the events before the damage in a file can have them, so a span that fails is read again in
 * smaller ones. */
static span *take_span(span_reader *self)
{
    span *taken = vsp_chore_ring_next(self->ring);

    while (taken->error && self->usual_count > EVENTS_NEAR_DAMAGE) {
        self->usual_count = MAX(self->usual_count / 4, EVENTS_NEAR_DAMAGE);
        self->planned = taken->first;
        vsp_chore_ring_free(self->ring, clear_span);
        self->ring = vsp_chore_ring_new(sizeof(span), prepare_span, read_span, self);
        taken = vsp_chore_ring_next(self->ring);
    }
    return taken;
}

const event_span *span_reader_next(span_reader *self, vsp_error **error)
{
    span *taken = self->current = take_span(self);

    if (taken->error) {
        vsp_error_set(error, VSP_ERROR_DATA, "%s", vsp_error_message(taken->error));
        return NULL;
    }
    for (guint i = 0; i < self->input->tables->len; i++)
        self->tables[TABLE(self, i)->index] = (vsp_bulk_rows){taken->rows[i].offsets, TABLE(self, i)->staged};
    taken->given.tables = self->tables;
    stage_columns(self, taken);
    return &taken->given;
}

bool span_reader_append(span_reader *self, guint index, vsp_table *to, vsp_error **error)
{
    const table *from = TABLE(self, index);
    const uint64_t first = self->current->rows[index].first_row, rows = self->current->rows[index].end_row - first;
    void **columns = g_newa(void *, from->schema->len + 1);

    if (rows && !vsp_table_append(to, rows, columns, error))
        return false;
    for (guint i = self->first_column, column = 0; rows && i < self->fields->len; i++) {
        if (FIELD(self, i)->table != index)
            continue;
        if (!read_field(self, i, first, rows, columns[column], self->current->texts, error))
            return false;
        h5_keep_text(to, SCHEMA_AT(from, column), columns[column], rows);
        column++;
    }
    return true;
}

uint64_t span_reader_event_bytes(const span_reader *self, uint32_t event)
{
    uint64_t bytes = 0;

    for (guint i = 0; i < self->input->tables->len; i++) {
        const uint64_t *offsets = (void *)self->current->values[ID_COLUMNS + i].bytes;
        bytes = add_bytes(bytes, TABLE(self, i), offsets[event + 1] - offsets[event]);
    }
    return bytes;
}
