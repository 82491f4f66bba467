#include "formats/csv_table.h"

#include <inttypes.h>

#include "formats/csv_sample.h"

enum {
    SAMPLED_ROWS = 10000,
    SAMPLED_FILES = 100
};

static type_choice choice_of(const csv_table *self, const char *column)
{
    return (type_choice)GPOINTER_TO_INT(g_hash_table_lookup(self->choices, column));
}

static void choose(csv_table *self, const char *column, type_choice choice)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    g_hash_table_insert(self->choices, g_strdup(column), GINT_TO_POINTER(choice));
}

/* The wanted table of that name. Without a name, it is the first that factories need. A table that only a sink names
 * doesn't name this one: that would turn a misspelt name into a copy of the input. */
static const wanted_table *find_wanted(const vsp_source *source, const char *name)
{
    for (guint i = 0; i < source->wanted->len; i++) {
        const wanted_table *wanted = AT(source->wanted, wanted_table, i);
        const vsp_schema *columns = &wanted->layout->schema;
        if (*name ? g_str_equal(columns->name, name) : wanted->required && columns->count)
            return wanted;
    }
    return NULL;
}

static const char *given_name(const vsp_source *source)
{
    const char *name = vsp_param_text(source->params, "table");

    return *name || is_first_source(source->params->section) ? name : source->params->section->name;
}

/* A stated type doesn't replace one that a factory declares. */
static bool add_stated_columns(csv_table *self, const vsp_params *params, vsp_error **error)
{
    size_t count;
    const vsp_text *stated = vsp_param_list(params, "columns", &count);

    for (size_t i = 0; i < count; i++) {
        g_auto(GStrv) parts = g_strsplit(stated[i].chars, ":", 2);
        vsp_type type = parts[0] && parts[1] ? type_from_name(g_strstrip(parts[1])) : 0;
        if (!type)
            return vsp_param_refuse(
                params, "columns", error,
                "\"%s\" is not NAME: TYPE, with a type such as int32, uint16, float, double or text.", stated[i].chars);

        const char *name = g_strstrip(parts[0]);
        int index = layout_find(self->asked, name);
        if (index < 0 && !layout_add(self->asked, &(vsp_column){name, type, 1}, error))
            return false;
        if (index >= 0 && self->asked->columns[index].type != type) {
            if (choice_of(self, name) != TYPE_ANY_NUMBER)
                return vsp_param_refuse(params, "columns", error, "\"%s\" is read as %s, so it can't be %s too.", name,
                                        vsp_type_name(self->asked->columns[index].type), vsp_type_name(type));
            /* Only the name and the type of these columns are used. */
            self->asked->columns[index].type = type;
        }
        choose(self, name, TYPE_STATED);
    }
    return true;
}

static bool ask(csv_table *self, const vsp_source *source, const wanted_table *wanted, vsp_error **error)
{
    const char *name = wanted ? wanted->layout->schema.name : *given_name(source) ? given_name(source) : "rows";

    layout_free(self->asked);
    self->asked = layout_from(name, wanted ? &wanted->layout->schema : NULL, error);
    self->is_whole = !wanted || source_is_written(source, name);
    for (uint32_t i = 0; wanted && i < wanted->layout->schema.count; i++) {
        if (layout_find(wanted->typed, wanted->layout->columns[i].name) < 0)
            choose(self, wanted->layout->columns[i].name, TYPE_ANY_NUMBER);
    }
    return self->asked && add_stated_columns(self, source->params, error);
}

csv_table *csv_table_new(vsp_source *source, vsp_error **error)
{
    g_autoptr(csv_table) self = g_new0(csv_table, 1);

    self->choices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return ask(self, source, find_wanted(source, given_name(source)), error) ? g_steal_pointer(&self) : NULL;
}

void csv_table_free(void *table)
{
    csv_table *self = table;

    layout_free(self->asked);
    layout_free(self->layout);
    g_hash_table_unref(self->choices);
    g_free(self->model);
    g_free(self);
}

static bool find_identifiers(csv_format *format, const vsp_params *params, vsp_error **error)
{
    static const char *const keys[] = {"run_column", "event_column", "block_column", "time_column"};

    for (int i = 0; i < IDENTIFIERS; i++) {
        const char *name = vsp_param_text(params, keys[i]);
        bool absent = !*name || (i == RUN && g_str_equal(name, "run") && csv_find(format->csv, name) < 0);
        g_autoptr(vsp_error) problem = NULL;
        format->fields[i] = absent ? -1 : csv_require(format->csv, name, &problem);
        if (problem)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s The source's key `%s` names it.",
                                 vsp_error_message(problem), keys[i]);
    }
    return true;
}

static bool find_cells(csv_format *format, const layout *columns, vsp_error **error)
{
    g_clear_pointer(&format->cells, g_array_unref);
    format->cells = csv_cells(&columns->schema);
    return csv_cells_find(format->cells, format->csv, error);
}

bool csv_table_open(const csv_table *self, vsp_source *source, vsp_stream *stream, csv_format *format,
                    vsp_error **error)
{
    g_autoptr(GArray) cells = csv_cells(&self->asked->schema);
    g_autoptr(GPtrArray) expected = g_ptr_array_new();
    const char *events = vsp_param_text(source->params, "event_column");

    csv_cell_names(cells, expected);
    if (*events)
        g_ptr_array_add(expected, (char *)events);
    *format = (csv_format){stream, csv_open(stream, expected, error), .usual = {.time = VSP_NO_TIME}};
    return format->csv && find_identifiers(format, source->params, error) && find_cells(format, self->asked, error);
}

/* A table that would have no name takes that of an optional input whose columns the file has. */
static bool serve_optional_input(csv_table *self, const vsp_source *source, csv_format *first, vsp_error **error)
{
    if (*given_name(source) || find_wanted(source, "") || find_wanted(source, "rows"))
        return true;
    for (guint i = 0; i < source->wanted->len; i++) {
        const wanted_table *wanted = AT(source->wanted, wanted_table, i);
        g_autoptr(GArray) cells = csv_cells(&wanted->layout->schema);
        if (cells->len && csv_cells_find(cells, first->csv, NULL))
            return ask(self, source, wanted, error) && find_cells(first, self->asked, error);
    }
    return true;
}

static bool is_taken(const csv_format *format, int field)
{
    bool taken = false;

    for (int i = 0; i < IDENTIFIERS; i++)
        taken |= format->fields[i] == field;
    for (guint i = 0; i < format->cells->len; i++)
        taken |= AT(format->cells, csv_cell, i)->field == field;
    return taken;
}

static bool add_asked_column(csv_table *self, uint32_t index, const csv_sample *sample, const csv_cell *cell,
                             vsp_error **error)
{
    vsp_column column = self->asked->columns[index];

    if (choice_of(self, column.name) == TYPE_ANY_NUMBER)
        column.type = csv_sample_number_type(sample, cell->field);
    return layout_add(self->layout, &column, error);
}

/* A whole table has the file's order of columns. */
static bool add_columns(csv_table *self, const csv_format *model, const csv_sample *sample, vsp_error **error)
{
    for (guint i = 0; !self->is_whole && i < model->cells->len; i++) {
        const csv_cell *cell = AT(model->cells, csv_cell, i);
        if (!cell->offset && !add_asked_column(self, cell->column, sample, cell, error))
            return false;
    }
    for (int field = 0; self->is_whole && field < (int)model->csv->names->len; field++) {
        const char *given = model->csv->names->pdata[field];
        g_autofree char *name = csv_column_name(model->csv, field);
        for (guint i = 0; i < model->cells->len; i++) {
            const csv_cell *cell = AT(model->cells, csv_cell, i);
            if (cell->field == field && !cell->offset && !add_asked_column(self, cell->column, sample, cell, error))
                return false;
        }
        if (is_taken(model, field) || (!*given && !csv_sample_has_values(sample, field)))
            continue;
        if (!csv_check_name(model->csv, field, error) || (*given && csv_require(model->csv, name, error) < 0) ||
            !layout_add(self->layout, &(vsp_column){name, csv_sample_type(sample, field), 1}, error))
            return false;
        choose(self, name, TYPE_GUESSED);
    }
    return true;
}

static bool check_width(const csv_table *self, const csv_format *format, vsp_error **error)
{
    const csv_reader *csv = format->csv;

    return !self->is_whole || csv->names->len <= format->cells->len + IDENTIFIERS + MOST_COLUMNS ||
           vsp_error_set(error, VSP_ERROR_DATA, "%s:%" PRIu64 ": the header has %u columns, and a table may have %d.",
                         csv->path, csv->header_line, csv->names->len, MOST_COLUMNS);
}

/* How many rows must be seen before the types are known. A pipe isn't kept waiting for more than that. */
static unsigned rows_to_sample(const csv_table *self, const vsp_source *source, const csv_format *model)
{
    const unsigned if_any = g_file_test(model->csv->path, G_FILE_TEST_IS_REGULAR) ? SAMPLED_ROWS : 1;

    for (int field = 0; self->is_whole && field < (int)model->csv->names->len; field++) {
        if (!is_taken(model, field))
            return source_is_timed(source) ? if_any : SAMPLED_ROWS;
    }
    for (uint32_t i = 0; i < self->asked->schema.count; i++) {
        if (choice_of(self, self->asked->columns[i].name) == TYPE_ANY_NUMBER)
            return if_any;
    }
    return 0;
}

/* A file that is opened before its turn. What is wrong with it is reported when that comes. */
typedef struct {
    vsp_stream *stream;
    csv_format format;
} preview;

static void preview_clear(preview *self)
{
    csv_format_clear(&self->format);
    g_clear_pointer(&self->stream, stream_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(preview, preview_clear)

/* False for a pipe, which can be read only once, and for a file without rows. */
static bool preview_open(preview *self, const csv_table *table, vsp_source *source, const char *path)
{
    preview_clear(self);
    if (!g_str_equal(path, "-") && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        self->stream = stream_open(path, NULL);
    return self->stream && csv_table_open(table, source, self->stream, &self->format, NULL) &&
           csv_has_rows(self->format.csv);
}

bool csv_table_settle(csv_table *self, vsp_source *source, csv_format *first, vsp_error **error)
{
    g_auto(preview) later_model = {0}, other = {0};
    const csv_format *model = first;
    size_t next = source->file + 1;

    if (!serve_optional_input(self, source, first, error))
        return false;
    for (bool found = next == source->end_file || csv_has_rows(first->csv); !found && next < source->end_file; next++) {
        found = preview_open(&later_model, self, source, source->files[next]);
        model = found ? &later_model.format : first;
    }
    if (!check_width(self, model, error))
        return false;

    const unsigned rows = rows_to_sample(self, source, model);
    if (rows > 1 && vsp_stream_is_live(model->stream))
        vsp_log(VSP_LOG_NOTICE,
                "%s: the job waits for %u rows, to learn their types. With the types in %s.columns it starts at once.",
                model->csv->path, rows, source->params->section->name);

    g_autofree csv_sample *sample = csv_sample_new(model->csv, rows);
    for (size_t end = MIN(source->end_file, next + SAMPLED_FILES); next < end && !csv_sample_is_full(sample); next++) {
        if (preview_open(&other, self, source, source->files[next]))
            csv_sample_add(sample, other.format.csv);
    }
    self->model = g_strdup(model->csv->path);
    self->model_has_runs = model->fields[RUN] >= 0;
    self->layout = layout_new(self->asked->schema.name);
    return add_columns(self, model, sample, error);
}

static bool check_runs(const csv_table *self, const vsp_source *source, const csv_format *format, vsp_error **error)
{
    const bool has_runs = format->fields[RUN] >= 0;
    uint32_t run;

    return has_runs == self->model_has_runs || vsp_source_run(source, &run) ||
           vsp_error_set(error, VSP_ERROR_DATA,
                         "%s has no column \"run\", and %s has. Give each file's run in %s.runs.",
                         has_runs ? self->model : format->csv->path, has_runs ? format->csv->path : self->model,
                         source->params->section->name);
}

static void name_kept_columns(const csv_table *self, csv_reader *csv)
{
    for (guint field = 0; field < csv->names->len; field++) {
        char **given = (char **)&csv->names->pdata[field];
        g_autofree char *name = **given ? NULL : csv_column_name(csv, (int)field);
        if (name && layout_find(self->layout, name) >= 0) {
            g_free(*given);
            *given = g_steal_pointer(&name);
        }
        csv->refuses_unnamed |= !**given;
    }
}

static bool check_nothing_left(const csv_table *self, const csv_format *format, vsp_error **error)
{
    const csv_reader *csv = format->csv;

    for (guint field = 0; field < csv->names->len; field++) {
        const char *name = csv->names->pdata[field];
        if (*name && !is_taken(format, (int)field))
            return csv_check_name(csv, (int)field, error) &&
                   vsp_error_set(error, VSP_ERROR_DATA,
                                 "%s:%" PRIu64 ": the header has a column \"%s\", which %s lacks, so the table \"%s\" "
                                 "would lose it. Give the files the same columns, or read them in separate jobs.",
                                 csv->path, csv->header_line, name, self->model, self->layout->schema.name);
    }
    return true;
}

bool csv_table_bind(const csv_table *self, const vsp_source *source, csv_format *format, vsp_error **error)
{
    g_autoptr(vsp_error) problem = NULL;

    format->layout = self->layout;
    if (self->is_whole)
        name_kept_columns(self, format->csv);
    /* A file without rows has nothing to lose. */
    if (!(find_cells(format, self->layout, &problem) && check_runs(self, source, format, &problem) &&
          (!self->is_whole || check_nothing_left(self, format, &problem)))) {
        format->is_empty = !csv_has_rows(format->csv);
        return format->is_empty || error_copy(error, problem);
    }
    for (guint i = 0; i < format->cells->len; i++) {
        csv_cell *cell = AT(format->cells, csv_cell, i);
        cell->choice = choice_of(self, self->layout->columns[cell->column].name);
        cell->sheds_apostrophe = true;
    }
    return true;
}
