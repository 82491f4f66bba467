/* The CSV reader, for the sources of plugins. Workers parse a plain file ahead, as they do for csv_events.c. */
#include "formats/csv_stretch.h"

struct vsp_csv {
    csv_reader *reader;
    vsp_stream *stream;
    const vsp_column *columns;
    uint32_t count;

    layout *kinds;
    csv_format format;     /* for the stretches. It borrows `reader` and `kinds` */
    vsp_chore_ring *ahead; /* NULL if it reads by itself */
    uint64_t from, until;  /* the bytes that its stretches cover */
    uint64_t expected;     /* the byte where the next stretch must start */
    const csv_stretch *parsed;
    uint32_t row, rows; /* of that stretch */

    int fields[];
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_csv, vsp_csv_free)

static bool prepare_stretch(void *slot, uint64_t index, void *data)
{
    const vsp_csv *self = data;
    csv_stretch *next = slot;

    next->format = &self->format;
    next->from = self->from + index * STRETCH_BYTES;
    next->until = MIN(next->from + STRETCH_BYTES, self->until);
    return next->from < self->until;
}

static void look_ahead(vsp_csv *self)
{
    const int64_t size = vsp_stream_size(self->stream), first = size < 0 ? -1 : text_reader_offset(self->reader->text);

    if (first <= 0 || size - first < STRETCH_BYTES || text_reader_converts(self->reader->text))
        return;
    /* A file's names needn't suit a table. */
    self->kinds = layout_new("rows");
    for (uint32_t i = 0; i < self->count; i++) {
        g_autofree char *name = g_strdup_printf("column_%u", i);
        if (!layout_add(self->kinds, &(vsp_column){name, self->columns[i].type, 1}, NULL))
            return;
    }
    self->format =
        (csv_format){self->stream, self->reader, self->kinds, csv_cells(&self->kinds->schema), {-1, -1, -1, -1}};
    for (uint32_t i = 0; i < self->count; i++)
        AT(self->format.cells, csv_cell, i)->field = self->fields[i];
    self->expected = self->from = (uint64_t)first;
    self->until = (uint64_t)size;
    self->reader->line = self->reader->header_line;
    self->ahead = vsp_chore_ring_new(sizeof(csv_stretch), prepare_stretch, csv_stretch_parse, self);
}

vsp_csv *vsp_csv_open(vsp_stream *stream, const vsp_schema *schema, vsp_error **error)
{
    g_autoptr(vsp_csv) self = g_malloc0(sizeof *self + schema->count * sizeof *self->fields);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    self->stream = stream;
    self->columns = schema->columns;
    self->count = schema->count;
    for (const vsp_column *column = self->columns; column < self->columns + self->count; column++) {
        if (column->length > 1 || column->type > VSP_DOUBLE) {
            vsp_error_set(error, VSP_ERROR_USAGE, "vsp_csv_open() reads single numbers, unlike column \"%s\".",
                          column->name);
            return NULL;
        }
        g_ptr_array_add(names, (char *)column->name);
    }
    self->reader = csv_open(stream, names, error);
    for (uint32_t i = 0; self->reader && i < self->count; i++) {
        self->fields[i] = csv_require(self->reader, self->columns[i].name, error);
        if (self->fields[i] < 0)
            return NULL;
    }
    if (!self->reader)
        return NULL;
    look_ahead(self);
    return g_steal_pointer(&self);
}

/* A stretch is used only if each of its lines is a row, since lines are counted by rows. From the first that isn't, the
 * usual reader takes over for the rest of the file. */
static bool take_stretch(vsp_csv *self, vsp_error **error)
{
    const csv_stretch *next = self->parsed = vsp_chore_ring_next(self->ahead);

    self->row = self->rows = 0;
    if (next && next->start == self->expected && next->lines == next->offsets[next->events] &&
        csv_merge_mark(self->reader, next->mark)) {
        self->expected = next->end;
        self->rows = (uint32_t)next->lines;
        return true;
    }
    vsp_chore_ring_free(g_steal_pointer(&self->ahead), csv_stretch_clear);
    text_reader_restart(self->reader->text, self->reader->line);
    return vsp_stream_seek(self->stream, self->expected, error);
}

/* Each size is a constant, which makes its copy one instruction. */
static void copy_value(void *to, const char *column, size_t row, size_t size)
{
    if (size == 8)
        memcpy(to, column + 8 * row, 8);
    else if (size == 4)
        memcpy(to, column + 4 * row, 4);
    else if (size == 2)
        memcpy(to, column + 2 * row, 2);
    else
        memcpy(to, column + row, 1);
}

int vsp_csv_next(vsp_csv *csv, void *const *values, vsp_error **error)
{
    while (csv->ahead && csv->row == csv->rows) {
        if (!take_stretch(csv, error))
            return -1;
    }
    if (csv->ahead) {
        for (uint32_t i = 0; i < csv->count; i++)
            copy_value(values[i], csv->parsed->columns[i], csv->row, csv->kinds->widths[i]);
        csv->row++;
        csv->reader->line++;
        return 1;
    }

    int status = csv_next(csv->reader, error);
    for (uint32_t i = 0; status > 0 && i < csv->count; i++)
        status =
            csv_number(csv->reader, csv->fields[i], csv->columns[i].type, TYPE_DECLARED, values[i], error) ? 1 : -1;
    return status;
}

uint64_t vsp_csv_line(const vsp_csv *csv)
{
    return csv->reader->line;
}

void vsp_csv_free(vsp_csv *csv)
{
    if (!csv)
        return;
    vsp_chore_ring_free(csv->ahead, csv_stretch_clear);
    g_clear_pointer(&csv->format.cells, g_array_unref);
    g_clear_pointer(&csv->kinds, layout_free);
    csv_free(csv->reader);
    g_free(csv);
}
