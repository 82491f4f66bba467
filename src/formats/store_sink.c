/* The sink that adds results to a conditions store. They wait as an intervals file and its payloads in a temporary
 * folder, and go in as one transaction, or each by itself if they leave early. */
#include "formats/csv_columns.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/value.h"
#include "stream/sink.h"

#define INTERVALS_HEADER "since,until,file\n"

static const vsp_item items[] = VSP_ITEMS(
    HELP("results of folds, as a condition in a store"), PARAM(vsp_path, store, REQUIRED, "the store to add to"),
    PARAM(vsp_text, name, "", "the condition's name; by default the first table's"),
    PARAM(vsp_text, tag, "default", "the tag to add it under"),
    PARAM(vsp_text, since, "", "where a result for the job starts to be valid, which must be said"),
    PARAM(vsp_text, until, "", "where it ends; by default never"));

typedef struct {
    vsp_sink *sink;
    char *folder;
    GString *intervals;
    size_t results;
    bool has_added, keeps_folder;
} state;

static const char *key(const vsp_sink *sink, const char *name)
{
    return vsp_param_text(vsp_sink_params(sink), name);
}

static const char *condition_name(const vsp_sink *sink)
{
    return *key(sink, "name") ? key(sink, "name") : vsp_sink_schema(sink, 0)->name;
}

static bool job_interval(const vsp_sink *sink, vsp_interval *interval, vsp_error **error)
{
    return vsp_interval_parse(key(sink, "since"), key(sink, "until"), interval, error);
}

static bool check_keys(const vsp_sink *sink, vsp_interval *interval, vsp_error **error)
{
    const vsp_params *params = vsp_sink_params(sink);
    const char *bound = *key(sink, "since") ? "since" : "until";
    g_autoptr(vsp_error) problem = NULL;

    if (vsp_sink_level(sink) == VSP_LEVEL_EVENT || !vsp_sink_schema(sink, 0))
        return vsp_param_refuse(params, "tables", error,
                                "a store takes the results of folds, or tables made from them, and not single events.");
    if (!*key(sink, "tag") || !*key(sink, "store"))
        return vsp_param_refuse(params, *key(sink, "tag") ? "store" : "tag", error, "it can't be empty.");
    if (vsp_sink_level(sink) != VSP_LEVEL_JOB && *key(sink, bound))
        return vsp_param_refuse(params, bound, error, "each of these results is valid for its own %s.",
                                vsp_sink_level(sink) == VSP_LEVEL_RUN ? "run" : "block");
    *interval = (vsp_interval){VSP_AXIS_RUN};
    if (vsp_sink_level(sink) != VSP_LEVEL_JOB)
        return true;
    if (!*key(sink, "since"))
        return vsp_param_refuse(params, "since", error,
                                "the result is of the whole job, and would replace what the store has wherever it is "
                                "valid. Say where with `since = RUN` and perhaps `until`, or fold `per = run`.");
    return job_interval(sink, interval, &problem) ||
           vsp_param_refuse(params, bound, error, "%s", vsp_error_message(problem));
}

static bool has_axis(const vsp_store_entry *entry, void *data, vsp_error **error)
{
    return entry->interval.axis == ((const vsp_interval *)data)->axis ||
           vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" goes by %s under tag \"%s\", and these results don't.",
                         entry->name, entry->interval.axis == VSP_AXIS_TIME ? "time" : "run", entry->tag);
}

static bool check_store(vsp_sink *sink, vsp_error **error)
{
    const char *path = key(sink, "store");
    g_autofree char *folder = g_path_get_dirname(path), *inside = g_strconcat(folder, "/.", NULL);
    g_autoptr(vsp_error) problem = NULL;
    vsp_interval interval;

    if (!check_keys(sink, &interval, error))
        return false;
    if (access(inside, W_OK | X_OK) != 0 || (access(path, F_OK) == 0 && access(path, W_OK) != 0))
        error_from_errno(&problem, VSP_ERROR_USAGE, "write", path);

    vsp_store *store = problem ? NULL : vsp_store_open(path, true, &problem);
    if (store)
        vsp_store_history(store, condition_name(sink), key(sink, "tag"), has_axis, &interval, &problem);
    vsp_store_close(store);
    return !problem || vsp_param_refuse(vsp_sink_params(sink), "store", error, "%s", vsp_error_message(problem));
}

static void *open_store(vsp_sink *sink, const char *path G_GNUC_UNUSED, vsp_error **error)
{
    g_autoptr(GError) problem = NULL;
    char *folder = g_dir_make_tmp("vesper-store-XXXXXX", &problem);

    if (folder)
        return g_memdup2(&(state){sink, folder, g_string_new(INTERVALS_HEADER)}, sizeof(state));
    vsp_error_set(error, VSP_ERROR_SYSTEM, "%s", problem->message);
    return NULL;
}

static void add_quoted(GString *to, const char *text)
{
    g_string_append_c(to, '"');
    for (; text && *text; text++)
        g_string_append_len(to, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    g_string_append_c(to, '"');
}

/* Each row starts with its number, under no column's name, since a reader passes over a row of empty fields. */
static GString *format_rows(const vsp_table *table, uint32_t event)
{
    g_autoptr(GArray) cells = csv_cells(vsp_table_schema(table));
    const uint32_t *offsets = vsp_table_offsets(table) + event;
    GString *text = g_string_new("(index)");
    char number[VALUE_TEXT_MAX];

    for (guint i = 0; i < cells->len; i++)
        add_quoted(g_string_append_c(text, ','), AT(cells, csv_cell, i)->name);
    for (uint32_t row = offsets[0]; row < offsets[1]; row++) {
        g_string_append_printf(text, "\n%u", row - offsets[0]);
        for (guint i = 0; i < cells->len; i++) {
            const csv_cell *cell = AT(cells, csv_cell, i);
            const void *value = (const char *)vsp_table_column(table, cell->column) + row * cell->width + cell->offset;
            vsp_type type = cell->type == VSP_REFERENCE ? VSP_UINT32 : cell->type;
            g_string_append_c(text, ',');
            if (type == VSP_TEXT)
                add_quoted(text, ((const vsp_text *)value)->chars);
            else
                g_string_append_len(text, number, value_format(number, type, value) - number);
        }
    }
    return g_string_append_c(text, '\n');
}

static bool save(const state *self, const char *name, const GString *text, vsp_error **error)
{
    g_autofree char *path = g_build_filename(self->folder, name, NULL), *folder = g_path_get_dirname(path);
    g_autoptr(GError) problem = NULL;

    g_mkdir_with_parents(folder, 0700);
    return g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_NONE, 0600, &problem) ||
           vsp_error_set(error, VSP_ERROR_SYSTEM, "%s", problem->message);
}

static void add_interval(state *self, uint32_t run, uint32_t block)
{
    vsp_level level = vsp_sink_level(self->sink);
    vsp_interval interval = {VSP_AXIS_RUN, VSP_RUN_POSITION(run, level == VSP_LEVEL_RUN ? 0 : block),
                             VSP_RUN_POSITION(run, level == VSP_LEVEL_RUN ? UINT32_MAX : block)};
    char since[24], until[24];

    if (level == VSP_LEVEL_JOB)
        job_interval(self->sink, &interval, NULL);
    vsp_interval_format(interval, since, until);
    g_string_append_printf(self->intervals, "%s,%s,", since, until);
}

static bool add_results(const state *self, vsp_error **error)
{
    g_autofree char *list = g_build_filename(self->folder, "intervals.csv", NULL);
    g_autoptr(vsp_error) problem = NULL;

    if (!self->results) {
        vsp_log(VSP_LOG_WARNING, "the job has no result to add to %s.", key(self->sink, "store"));
        return true;
    }

    vsp_store *store = save(self, "intervals.csv", self->intervals, &problem)
                           ? vsp_store_open(key(self->sink, "store"), true, &problem)
                           : NULL;
    if (store)
        vsp_store_add_intervals(store, condition_name(self->sink), key(self->sink, "tag"), list, &problem);
    vsp_store_close(store);
    return !problem || vsp_error_set(error, vsp_error_get_code(problem), "%s The results are in %s.",
                                     vsp_error_message(problem), self->folder);
}

/* The next results take the same files. A failure keeps those for the user. */
static bool add_early(state *self, vsp_error **error)
{
    self->has_added = true;
    self->keeps_folder = !add_results(self, error);
    self->results = 0;
    g_string_assign(self->intervals, INTERVALS_HEADER);
    return !self->keeps_folder;
}

static bool write_store(void *data, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    state *self = data;
    const uint32_t *runs = vsp_table_column(events, 0), *blocks = vsp_table_column(events, 1);

    for (uint32_t e = 0; e < vsp_table_events(events); e++, self->results++) {
        add_interval(self, runs[e], blocks[e]);
        for (size_t i = 0; vsp_sink_schema(self->sink, i); i++) {
            g_autofree char *name = g_strdup_printf("%zu/%s.csv", self->results, vsp_sink_schema(self->sink, i)->name);
            g_autoptr(GString) text = format_rows(tables[i], e);
            if (!save(self, name, text, error))
                return false;
            g_string_append_printf(self->intervals, "%s%s", i ? ";" : "", name);
        }
        g_string_append_c(self->intervals, '\n');
    }
    return !self->sink->has_early_results || add_early(self, error);
}

static int remove_one(const char *path, const struct stat *status G_GNUC_UNUSED, int kind G_GNUC_UNUSED,
                      struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

static bool close_store(void *data, bool complete, vsp_error **error)
{
    state *self = data;
    bool done = !complete || (self->has_added && !self->results) || add_results(self, error);

    if (done && !self->keeps_folder)
        nftw(self->folder, remove_one, 2, FTW_DEPTH | FTW_PHYS);
    g_string_free(self->intervals, true);
    g_free(self->folder);
    g_free(self);
    return done;
}

static const vsp_sink_type store_sink = {sizeof store_sink, "store",     items, NULL,        true, check_store,
                                         open_store,        write_store, NULL,  close_store, true};
VSP_REGISTER(VSP_KIND_SINK, store_sink);
