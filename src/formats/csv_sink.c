/* The CSV sink. Workers format the rows, part by part, and the parts are written in their order. */
#include "formats/csv_columns.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vesper/monitor.h>

#include "base/value.h"
#include "stream/label.h"
#include "stream/sink.h"

enum {
    FLUSH_BYTES = 1 << 18,
    LONGEST_HEADER = 16 << 20,
    CELLS_A_PART = 1 << 15,
    FEW_CELLS = 1 << 10 /* these take less time to format than to hand over */
};

static const vsp_item items[] = VSP_ITEMS(HELP("one table, each row after its run and event"));

typedef struct {
    vsp_sink *sink;
    vsp_output *output; /* NULL if it writes to `file` instead */
    int file;
    bool seeks, has_blocks, has_text;
    bool fills_file; /* standard output is a file that was empty */
    GArray *cells;
    GString *text;          /* not written yet */
    GPtrArray *spare_parts; /* whose text keeps its memory */
    vsp_error *failure;     /* of a write, after which no other is tried */
} state;

/* Some rows of a batch. */
typedef struct {
    state *owner;
    const GArray *cells;
    GString *text;
    const uint32_t *offsets, *runs, *blocks; /* `blocks` is NULL unless they are written */
    const uint64_t *numbers;
    uint32_t events, first, end;
    const char *columns[]; /* by cell */
} part;

static bool is_identifier(const char *name)
{
    return g_str_equal(name, "run") || g_str_equal(name, "event");
}

static bool check_csv(vsp_sink *sink, vsp_error **error)
{
    const vsp_schema *schema = vsp_sink_schema(sink, 0);

    if (!schema || vsp_sink_schema(sink, 1)) {
        g_autoptr(GString) names = g_string_new(NULL);
        for (size_t i = 0; (schema = vsp_sink_schema(sink, i)); i++)
            g_string_append_printf(names, "%s%s", i ? ", " : "", schema->name);
        return vsp_error_set(error, VSP_ERROR_USAGE, "CSV holds one table. Choose one of: %s.",
                             names->len ? names->str : "events");
    }
    for (uint32_t i = 0; i < schema->count && !g_str_equal(schema->name, "events"); i++) {
        if (is_identifier(schema->columns[i].name))
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "\"%s\" has a column \"%s\", which CSV writes for every table.", schema->name,
                                 schema->columns[i].name);
    }
    return true;
}

/* Results for each block have the same event number, so only their block tells them apart. */
static bool needs_blocks(const vsp_sink *sink)
{
    const char *name;
    double value;

    for (size_t i = 0; (name = vsp_sink_property(sink, i, &value)); i++) {
        if (g_str_equal(name, PER_BLOCK))
            return !g_str_equal(vsp_sink_schema(sink, 0)->name, "events");
    }
    return false;
}

static void add_text(GString *to, const char *text)
{
    bool formula = csv_needs_apostrophe(text);
    bool quoted = formula || strpbrk(text, ",;\t\"\r\n") || *text == ' ' || g_str_has_suffix(text, " ");

    g_string_append(to, formula ? "\"'" : quoted ? "\"" : "");
    for (; *text; text++)
        g_string_append_len(to, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    g_string_append(to, quoted ? "\"" : "");
}

static bool write_stream(const state *self, const GString *text, vsp_error **error)
{
    for (size_t done = 0; done < text->len;) {
        ptrdiff_t count = write(self->file, text->str + done, text->len - done);
        if (count < 0 && errno == EAGAIN)
            g_usleep(1000);
        else if (count < 0 && errno != EINTR)
            return vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write: %s.", g_strerror(errno));
        done += (size_t)MAX(count, 0);
    }
    return true;
}

static void write_out(state *self, GString *text)
{
    if (self->output && !self->failure)
        vsp_output_write(self->output, vsp_output_size(self->output), text->str, text->len, &self->failure);
    else if (!self->failure)
        write_stream(self, text, &self->failure);
    g_string_truncate(text, 0);
}

static bool check_writes(const state *self, vsp_error **error)
{
    if (self->failure)
        error_copy(error, self->failure);
    return !self->failure;
}

static bool flush(state *self, vsp_error **error)
{
    write_out(self, self->text);
    return check_writes(self, error);
}

static GArray *written_cells(const vsp_schema *schema)
{
    GArray *cells = csv_cells(schema);

    for (guint i = cells->len; i--;) {
        if (is_identifier(AT(cells, csv_cell, i)->name))
            g_array_remove_index(cells, i);
    }
    return cells;
}

static const char *block_column(const vsp_schema *schema)
{
    return vsp_schema_find(schema, "block") < 0 ? ",block" : ",event_block";
}

static void add_names(GString *to, const GArray *cells)
{
    for (guint i = 0; i < cells->len; i++)
        add_text(g_string_append_c(to, ','), AT(cells, csv_cell, i)->name);
}

static void add_row(const part *self, uint32_t row)
{
    char number[1 + VALUE_TEXT_MAX] = ",";

    for (guint i = 0; i < self->cells->len; i++) {
        const csv_cell *cell = AT(self->cells, csv_cell, i);
        const void *value = self->columns[i] + row * cell->width;
        if (cell->type == VSP_TEXT)
            add_text(g_string_append_c(self->text, ','),
                     ((const vsp_text *)value)->chars ? ((const vsp_text *)value)->chars : "");
        else if (cell->type == VSP_REFERENCE && *(const uint32_t *)value == VSP_NONE)
            g_string_append_c(self->text, ',');
        else
            g_string_append_len(self->text, number, value_format(number + 1, cell->type, value) - number);
    }
    g_string_append_c(self->text, '\n');
}

static void format_part(void *data)
{
    const part *self = data;

    for (uint32_t row = self->first, e = vsp_i_search(self->offsets, 0, self->events, row); row < self->end; e++) {
        if (self->offsets[e + 1] == row)
            continue;
        char start[3 * VALUE_TEXT_MAX], *end = value_format(start, VSP_UINT32, &self->runs[e]);
        *end = ',';
        end = value_format(end + 1, VSP_UINT64, &self->numbers[e]);
        if (self->blocks) {
            *end = ',';
            end = value_format(end + 1, VSP_UINT32, &self->blocks[e]);
        }
        for (; row < MIN(self->offsets[e + 1], self->end); row++) {
            g_string_append_len(self->text, start, end - start);
            add_row(self, row);
        }
    }
}

static void write_part(void *data)
{
    part *done = data;
    state *self = done->owner;

    if (done->text->len < FLUSH_BYTES / 8 && self->text->len < FLUSH_BYTES) {
        g_string_append_len(self->text, done->text->str, (gssize)done->text->len);
        g_string_truncate(done->text, 0);
    } else {
        write_out(self, self->text);
        write_out(self, done->text);
    }
    g_ptr_array_add(self->spare_parts, done);
}

static void part_free(void *data)
{
    g_string_free(((part *)data)->text, true);
    g_free(data);
}

static part *take_part(state *self, const vsp_table *events, const vsp_table *table, uint32_t first, uint32_t rows)
{
    const guint spares = self->spare_parts->len;
    part *taken = spares ? g_ptr_array_steal_index(self->spare_parts, spares - 1)
                         : g_malloc0(sizeof *taken + self->cells->len * sizeof *taken->columns);

    *taken = (part){self,
                    self->cells,
                    taken->text ? taken->text : g_string_new(NULL),
                    vsp_table_offsets(table),
                    vsp_table_column(events, 0),
                    self->has_blocks ? vsp_table_column(events, 1) : NULL,
                    vsp_table_column(events, 2),
                    vsp_table_events(events),
                    first,
                    first + rows};
    for (guint i = 0; i < self->cells->len; i++) {
        const csv_cell *cell = AT(self->cells, csv_cell, i);
        taken->columns[i] = (const char *)vsp_table_column(table, cell->column) + cell->offset;
    }
    return taken;
}

static state *state_new(vsp_sink *sink, int file)
{
    state *self = g_new(state, 1);

    *self = (state){sink,
                    vsp_sink_output(sink),
                    file,
                    file < 0 || lseek(file, 0, SEEK_CUR) >= 0,
                    needs_blocks(sink),
                    schema_has_text(vsp_sink_schema(sink, 0)),
                    .cells = written_cells(vsp_sink_schema(sink, 0)),
                    g_string_new(NULL),
                    g_ptr_array_new_with_free_func(part_free)};
    return self;
}

static void add_header(const state *self, const vsp_schema *schema)
{
    g_string_append(self->text, "run,event");
    if (self->has_blocks)
        g_string_append(self->text, block_column(schema));
    add_names(self->text, self->cells);
    g_string_append_c(self->text, '\n');
}

char *vsp_snapshot_csv(const vsp_snapshot *self, size_t index)
{
    vsp_level level;
    const vsp_table *table = vsp_snapshot_table(self, index), *events = vsp_snapshot_events(self, index, &level);

    if (!table)
        return NULL;

    g_autoptr(GArray) cells = written_cells(vsp_table_schema(table));
    g_autoptr(GPtrArray) no_parts = g_ptr_array_new();
    state writer = {.has_blocks = level == VSP_LEVEL_BLOCK, .cells = cells, .spare_parts = no_parts};
    g_autofree part *all = take_part(&writer, events, table, 0, vsp_table_rows(table));
    writer.text = all->text;
    add_header(&writer, vsp_table_schema(table));
    if (all->end)
        format_part(all);
    return g_string_free(all->text, false);
}

static void *open_csv(vsp_sink *sink, const char *path, vsp_error **error)
{
    int file = -1;

    if (!vsp_sink_output(sink)) {
        file = g_str_equal(path, "-") ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                      : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (file < 0) {
            error_from_errno(error, VSP_ERROR_SYSTEM, "write", path);
            return NULL;
        }
    }

    state *self = state_new(sink, file);
    struct stat status;
    self->fills_file = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size;
    add_header(self, vsp_sink_schema(sink, 0));
    return self;
}

static bool save_csv(void *data, const void **token G_GNUC_UNUSED, size_t *size, vsp_error **error)
{
    *size = 0;
    return flush(data, error);
}

static void *resume_csv(vsp_sink *sink, const char *path G_GNUC_UNUSED, const void *token G_GNUC_UNUSED,
                        size_t size G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    return state_new(sink, -1);
}

static bool write_csv(void *data, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    state *self = data;
    const uint32_t rows = vsp_table_rows(*tables), cells = self->cells->len + 2, most = CELLS_A_PART / cells + 1;
    /* Text goes with its batch, and whoever reads a pipe or a live job's file shouldn't have to wait for the next. */
    const bool is_prompt = !self->seeks || source_is_live(self->sink->source),
               must_finish = self->has_text || is_prompt;

    if (rows && rows <= (must_finish ? most : FEW_CELLS / cells)) {
        part *all = take_part(self, events, *tables, 0, rows);
        vsp_sink_finish_deferred(self->sink);
        format_part(all);
        write_part(all);
    } else {
        for (uint32_t first = 0; first < rows && !self->failure; first += most)
            vsp_sink_defer(self->sink, format_part, write_part,
                           take_part(self, events, *tables, first, MIN(most, rows - first)));
    }
    if (must_finish)
        vsp_sink_finish_deferred(self->sink);
    return is_prompt ? flush(self, error) : check_writes(self, error);
}

static bool close_csv(void *data, bool complete, vsp_error **error)
{
    state *self = data;
    bool written = !complete || flush(self, error);

    /* So a later job knows the file that `vesper dump ... > FILE` has made for an output. */
    if (complete && written && self->fills_file)
        output_set_label(self->file, LABEL_WHOLE);
    if (self->file >= 0 && close(self->file) != 0 && written)
        written = vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write: %s.", g_strerror(errno));
    g_array_unref(self->cells);
    g_string_free(self->text, true);
    g_ptr_array_unref(self->spare_parts);
    vsp_error_free(self->failure);
    g_free(self);
    return written;
}

/* Raw data often start with the same two columns, so only the same header makes a file its own. */
static vsp_likeness recognise_csv(vsp_sink *sink, const char *path)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, false, NULL);
    g_autoptr(GArray) cells = written_cells(vsp_sink_schema(sink, 0));
    g_autoptr(GString) names = g_string_new(NULL);
    const char *old = mapped ? g_mapped_file_get_contents(mapped) : NULL;
    const char *end = old ? memchr(old, '\n', MIN(g_mapped_file_get_length(mapped), LONGEST_HEADER)) : NULL;
    g_autofree char *header = end ? g_strndup(old, (size_t)(end - old)) : NULL;

    if (!header || !g_str_has_prefix(header, "run,event"))
        return VSP_FILE_FOREIGN;
    add_names(names, cells);

    /* Files of Vesper 0.1.0 have no column of blocks. */
    const char *rest = header + strlen("run,event"),
               *blocks = needs_blocks(sink) ? block_column(vsp_sink_schema(sink, 0)) : "";
    bool is_same = g_str_equal(rest, names->str) ||
                   (g_str_has_prefix(rest, blocks) && g_str_equal(rest + strlen(blocks), names->str));
    return is_same ? VSP_FILE_OWN : VSP_FILE_ALIKE;
}

static const vsp_sink_type csv_sink = {sizeof csv_sink, "csv",    items,      ".csv", false,
                                       check_csv,       open_csv, write_csv,  NULL,   close_csv,
                                       false,           save_csv, resume_csv, NULL,   recognise_csv};
VSP_REGISTER(VSP_KIND_SINK, csv_sink);
