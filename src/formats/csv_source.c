/* formats/ holds the built-in sources, sinks and formats of payloads. Each registers itself, and is reached only
 * through its descriptor. testing/ alone includes a header of this folder, csv_columns.h.
 *
 * This is the CSV source: its keys, and its life from file to file. csv_table.h settles its columns, and csv_events.h
 * reads them. */
#include "formats/csv_events.h"
#include "formats/csv_table.h"

static const vsp_item items[] = VSP_ITEMS(
    HELP("rows of numbers and text under a header; consecutive rows with one run and event are an event"),
    PARAM(vsp_text, table, "", "the table's name; by default the section's, the one that factories read, or \"rows\""),
    PARAM(vsp_text, run_column, "run", "the column of runs; without one they are 0"),
    PARAM(vsp_text, event_column, "event", "the column of event numbers; if empty, each row is an event"),
    PARAM(vsp_text, block_column, "", "the column of blocks"),
    PARAM(vsp_text, time_column, "", "the column of event times, in whole ns"),
    PARAM_LIST(vsp_text, columns, "", "types for columns that no factory declares, as in charge: double; note: text"),
    PARAM(vsp_text, decimal_mark, "",
          "\"comma\" or \"point\", for a file whose numbers could all have thousands separators"),
    PARAM(bool, divide, true,
          "whether ranks and shards may start at any line, so that no field may hold a line break"));

typedef struct {
    csv_format format;
    csv_events *events; /* NULL if the format is empty */
    bool divides;
} state;

static void close_csv(void *data)
{
    state *self = data;

    csv_events_free(self->events);
    csv_format_clear(&self->format);
    g_free(self);
}

static bool take_decimal_mark(csv_reader *csv, const vsp_params *params, vsp_error **error)
{
    const char *word = vsp_param_text(params, "decimal_mark");
    bool is_comma = !g_ascii_strcasecmp(word, "comma") || g_str_equal(word, ",");

    if (!*word)
        return true;
    if (!is_comma && g_ascii_strcasecmp(word, "point") && !g_str_equal(word, "."))
        return vsp_param_refuse(params, "decimal_mark", error, "it must be \"comma\" or \"point\".");
    csv->mark = (csv_mark){is_comma ? ',' : '.', .is_sure = true};
    csv->takes_either_mark |= is_comma;
    return true;
}

static bool prepare(csv_format *format, vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    g_autoptr(csv_table) fresh = source->shared ? NULL : csv_table_new(source, error);
    csv_table *table = source->shared ? source->shared : fresh;

    if (!table || !csv_table_open(table, source, stream, format, error) ||
        (fresh && !csv_table_settle(fresh, source, format, error)))
        return false;
    if (fresh) {
        source->shared = g_steal_pointer(&fresh);
        source->free_shared = csv_table_free;
    }
    if (!csv_table_bind(table, source, format, error) || !take_decimal_mark(format->csv, source->params, error))
        return false;

    bool is_run_given = vsp_source_run(source, &format->usual.run);
    if (is_run_given)
        format->fields[RUN] = -1;
    source->lacks_runs = !is_run_given && !table->model_has_runs;
    /* Rows without event numbers are joined by their position. */
    format->csv->counts_rows = source->joined && !source_is_timed(source) && format->fields[EVENT] < 0;

    int index = vsp_source_declare(source, &table->layout->schema, error);
    if (format->fields[EVENT] < 0)
        vsp_source_declare_single(source, index);
    return index >= 0;
}

static void *open_csv(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    state *self = g_new0(state, 1);

    self->divides = vsp_param_integer(source->params, "divide");
    if (!prepare(&self->format, source, stream, error)) {
        close_csv(self);
        return NULL;
    }
    if (!self->format.is_empty)
        self->events = csv_events_new(source, stream, &self->format);
    return self;
}

static vsp_read_result read_csv(vsp_source *source G_GNUC_UNUSED, void *data, vsp_error **error)
{
    const state *self = data;

    return self->events ? csv_events_read(self->events, error) : VSP_READ_END;
}

static bool divide_csv(void *data, uint64_t from, uint64_t until)
{
    const state *self = data;

    return self->divides && self->events && csv_events_divide(self->events, from, until);
}

static const vsp_source_type csv_source = {sizeof csv_source, "csv",    items,     ".csv;.tsv", false,
                                           open_csv,          read_csv, close_csv, divide_csv};
VSP_REGISTER(VSP_KIND_SOURCE, csv_source);
