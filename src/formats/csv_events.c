/* Workers parse a plain file ahead, and this reads by itself what they can't: a pipe, converted text, and all from the
 * first line that they stop at. An event is handed over only once it is whole, so that earlier ones needn't wait on a
 * slow pipe. */
#include "formats/csv_events.h"

#include <inttypes.h>

struct csv_events {
    vsp_source *source;
    vsp_stream *stream;
    const csv_format *format;
    bool has_text, started;
    uint64_t records;

    vsp_event_id id; /* of the open event, if it has rows */
    size_t rows, capacity;
    uint64_t bytes;
    void **columns;
    GStringChunk *texts;

    vsp_chore_ring *ahead;    /* of stretches, or NULL if it reads by itself */
    uint64_t from, until;     /* the bytes that its stretches cover */
    uint64_t expected, lines; /* the byte where the next line starts, and the lines before it */

    /* A part of the file has the events after the one that its first line is in, up to the one that the next part's is
     * in. */
    bool is_divided, drops_first, is_last_event;
    uint64_t uncounted; /* the bytes between the header and the part, whose lines it doesn't know */
};

csv_events *csv_events_new(vsp_source *source, vsp_stream *stream, const csv_format *format)
{
    csv_events *self = g_new(csv_events, 1);
    int64_t size = vsp_stream_size(stream), first = size < 0 ? -1 : text_reader_offset(format->csv->text);

    *self = (csv_events){source,
                         stream,
                         format,
                         schema_has_text(&format->layout->schema),
                         .columns = g_new0(void *, format->layout->schema.count + 1),
                         .texts = g_string_chunk_new(1 << 12),
                         .lines = format->csv->header_line};
    if (first > 0) {
        self->expected = self->from = (uint64_t)first;
        self->until = (uint64_t)size;
    }
    return self;
}

static void stop_looking_ahead(csv_events *self)
{
    vsp_chore_ring_free(g_steal_pointer(&self->ahead), csv_stretch_clear);
}

void csv_events_free(csv_events *self)
{
    if (!self)
        return;
    stop_looking_ahead(self);
    for (uint32_t i = 0; i < self->format->layout->schema.count; i++)
        g_free(self->columns[i]);
    g_string_chunk_free(self->texts);
    g_free(self->columns);
    g_free(self);
}

static bool make_room(csv_events *self, size_t more, uint64_t text_bytes, vsp_error **error)
{
    const layout *kinds = self->format->layout;
    size_t rows = self->rows + more;

    self->bytes += more * MAX(kinds->row_bytes, VSP_LEAST_ROW_BYTES) + text_bytes;
    if (!vsp_source_check_size(self->source, self->id, self->bytes, error))
        return false;
    if (rows <= self->capacity)
        return true;
    self->capacity = rows + rows / 2 + 16;
    for (uint32_t i = 0; i < kinds->schema.count; i++) {
        void *larger = rows < VSP_MAX_ROWS ? g_try_realloc_n(self->columns[i], self->capacity, kinds->widths[i]) : NULL;
        if (!larger)
            return vsp_error_set(error, VSP_ERROR_SYSTEM, "%s: there is no room for an event of over %zu rows.",
                                 self->format->csv->path, self->rows);
        self->columns[i] = larger;
    }
    return true;
}

static bool continues(const csv_events *self, const vsp_event_id *id)
{
    return self->rows && id->number == self->id.number && id->run == self->id.run && id->block == self->id.block;
}

/* False if the job wants no more. */
static bool close_event(csv_events *self)
{
    const vsp_bulk_rows rows = {(uint32_t[]){0, (uint32_t)self->rows}, (const void *const *)self->columns};
    bool wanted = !self->rows || self->drops_first || vsp_source_add_events(self->source, &self->id, 1, &rows);

    self->drops_first &= !self->rows;
    self->rows = self->bytes = 0;
    g_string_chunk_clear(self->texts);
    return wanted;
}

/* Adds one of a stretch's events to the open one. */
static bool keep_rows(csv_events *self, const csv_stretch *from, uint32_t event, vsp_error **error)
{
    const layout *kinds = self->format->layout;
    const size_t first = from->offsets[event], count = from->offsets[event + 1] - first;

    self->id = self->rows ? self->id : from->ids[event];
    if (!make_room(self, count, 0, error))
        return false;
    for (uint32_t c = 0; c < kinds->schema.count; c++) {
        size_t width = kinds->widths[c];
        vsp_text *added = memcpy((char *)self->columns[c] + self->rows * width,
                                 (const char *)from->columns[c] + first * width, count * width);
        for (size_t i = 0; kinds->columns[c].type == VSP_TEXT && i < count * kinds->columns[c].length; i++) {
            self->bytes += strlen(added[i].chars);
            added[i].chars = g_string_chunk_insert(self->texts, added[i].chars);
        }
    }
    self->rows += count;
    return vsp_source_check_size(self->source, self->id, self->bytes, error);
}

static vsp_read_result take_events(csv_events *self, const csv_stretch *from, vsp_error **error)
{
    uint32_t first = 0, count = from->events;

    for (uint32_t e = 0; self->format->fields[EVENT] < 0 && e < count; e++)
        from->ids[e].number += self->records;
    self->records += from->offsets[count];
    if (count && (!self->rows || continues(self, from->ids)) && !keep_rows(self, from, first++, error))
        return VSP_READ_FAILED;
    if (first == count)
        return VSP_READ_MORE;
    if (!close_event(self) ||
        !vsp_source_add_events(self->source, from->ids + first, count - 1 - first,
                               &(vsp_bulk_rows){from->offsets + first, (const void *const *)from->columns}))
        return VSP_READ_END;
    return keep_rows(self, from, count - 1, error) ? VSP_READ_MORE : VSP_READ_FAILED;
}

static bool read_on_alone(csv_events *self, vsp_error **error)
{
    stop_looking_ahead(self);
    text_reader_restart(self->format->csv->text, self->lines);
    return vsp_stream_seek(self->stream, self->expected, error);
}

static bool prepare_stretch(void *slot, uint64_t index, void *data)
{
    const csv_events *self = data;
    csv_stretch *next = slot;

    next->format = self->format;
    next->from = self->from + index * STRETCH_BYTES;
    next->until = MIN(next->from + STRETCH_BYTES, self->until);
    return next->from < self->until;
}

static vsp_read_result take_stretch(csv_events *self, vsp_error **error)
{
    const csv_stretch *next = vsp_chore_ring_next(self->ahead);

    if (!next || next->start != self->expected || !csv_merge_mark(self->format->csv, next->mark))
        return read_on_alone(self, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    self->expected = next->end;
    self->lines += next->lines;
    return take_events(self, next, error);
}

static uint64_t text_bytes(const csv_events *self)
{
    const GArray *cells = self->format->cells;
    uint64_t bytes = 0;

    for (guint i = 0; self->has_text && i < cells->len; i++) {
        if (AT(cells, csv_cell, i)->type == VSP_TEXT)
            bytes += csv_field(self->format->csv, AT(cells, csv_cell, i)->field).length;
    }
    return bytes;
}

static bool refuse_line_break(const csv_reader *csv, vsp_error **error)
{
    return vsp_error_set(
        error, VSP_ERROR_DATA,
        "%s:%" PRIu64
        ": a field goes over several lines, so the file can't be read in parts. Set source.divide = false.",
        csv->path, csv->line);
}

/* Whether a line that is cut short shows enough to be of another event than the open one. */
static bool starts_other_event(const csv_events *self, slice cut)
{
    const csv_format *format = self->format;
    vsp_event_id id = format->usual;

    if (!csv_split(format->csv, cut))
        return false;
    for (int i = 0; i < IDENTIFIERS; i++) {
        if (format->fields[i] + 1 >= (int)format->csv->fields->len)
            return false;
    }
    return csv_read_id(format, format->csv, &id, NULL) && !continues(self, &id);
}

/* A sender that has gone within a line may not have sent all of the open event. */
static void leave_out_cut_event(csv_events *self)
{
    const slice cut = text_reader_cut_line(self->format->csv->text);

    if (!cut.length || !self->rows || starts_other_event(self, cut))
        return;
    vsp_source_count(self->source, "events_cut_short", 1, NULL);
    self->rows = 0;
}

static vsp_read_result take_record(csv_events *self, vsp_error **error)
{
    const csv_format *format = self->format;
    vsp_event_id id = format->usual;
    int status = csv_next(format->csv, error);

    id.number = self->records++;
    if (status < 0 || (status && !csv_read_id(format, format->csv, &id, error)))
        return VSP_READ_FAILED;
    if (status && self->is_divided && format->csv->line != text_reader_line(format->csv->text) &&
        !refuse_line_break(format->csv, error))
        return VSP_READ_FAILED;
    if (!status)
        leave_out_cut_event(self);
    if ((!status || !continues(self, &id)) && (!close_event(self) || !status || self->is_last_event))
        return VSP_READ_END;
    self->is_last_event |= self->is_divided && text_reader_line_offset(format->csv->text) >= self->until;
    self->id = self->rows ? self->id : id;
    if (!make_room(self, 1, text_bytes(self), error) ||
        !csv_cells_read(format->cells, format->csv, self->columns, self->rows++, self->texts, error))
        return VSP_READ_FAILED;
    /* A row that is an event by itself needn't wait for the next. */
    return format->fields[EVENT] >= 0 || close_event(self) ? VSP_READ_MORE : VSP_READ_END;
}

/* Counts the lines from byte `first` until one ends at or past `until`. Returns the byte after that line. */
static uint64_t count_lines(const csv_events *self, uint64_t first, uint64_t until, uint64_t *count)
{
    char bytes[1 << 12], before = 0;
    ptrdiff_t size;

    for (uint64_t at = first; (size = vsp_stream_read_at(self->stream, at, bytes, sizeof bytes, NULL)) > 0;) {
        for (ptrdiff_t i = 0; i < size; before = bytes[i++], at++) {
            if (bytes[i] != '\n' && before != '\r')
                continue;
            uint64_t after = at + (bytes[i] == '\n');
            ++*count;
            if (after >= until)
                return after;
        }
    }
    return (uint64_t)vsp_stream_size(self->stream);
}

/* Messages have a line's number, which is worked out only for them, by meeting the mistake again. */
static void name_true_line(csv_events *self, vsp_error **error)
{
    g_autoptr(vsp_error) again = NULL;
    csv_reader *csv = self->format->csv;
    uint64_t wrong = csv->line;

    count_lines(self, self->from - self->uncounted, self->from, &wrong);
    self->expected = csv->record_offset;
    self->lines = wrong - 1;
    if (read_on_alone(self, NULL) && take_record(self, &again) == VSP_READ_FAILED && error) {
        vsp_error_free(*error);
        *error = g_steal_pointer(&again);
    }
}

vsp_read_result csv_events_read(csv_events *self, vsp_error **error)
{
    if (!self->started && self->from && !text_reader_converts(self->format->csv->text) &&
        vsp_source_check_size(self->source, self->id, STRETCH_EVENT_BYTES, NULL))
        self->ahead = vsp_chore_ring_new(sizeof(csv_stretch), prepare_stretch, csv_stretch_parse, self);
    else if (!self->started && self->is_divided && !read_on_alone(self, error))
        return VSP_READ_FAILED;
    self->started = true;
    if (self->ahead)
        return take_stretch(self, error);

    vsp_read_result result = take_record(self, error);
    if (result == VSP_READ_FAILED && self->uncounted)
        name_true_line(self, error);
    return result;
}

bool csv_events_divide(csv_events *self, uint64_t from, uint64_t until)
{
    const uint64_t first = self->from;
    char head[1 << 14];
    ptrdiff_t size = first ? vsp_stream_read_at(self->stream, first - 1, head, sizeof head, NULL) : 0;

    /* Quotes may hide line ends, and rows that are counted need all those before them. */
    if (size < 1 || *head != '\n' || memchr(head, '"', (size_t)size) || self->format->fields[EVENT] < 0)
        return false;
    self->is_divided = true;
    self->drops_first = from > first || until <= first;
    self->until = CLAMP(until, first, self->until);
    self->expected = self->from = count_lines(self, CLAMP(from, first, self->until) - 1, 0, &(uint64_t){0});
    self->uncounted = self->from - first;
    return true;
}
