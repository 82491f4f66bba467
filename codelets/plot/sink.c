/* The plot sink: it keeps a panel for each result, and arranges and draws them at the end.
 *
 * cairo does the drawing and the file formats. Axes and legends are laid out here, since PLplot, the C library for
 * them, keeps its plot in a global variable and calls exit() on an error. Sinks of several jobs draw at once, within
 * a user's program. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <vesper/histogram.h>

#include "compare.h"
#include "tables.h"

enum {
    LEAST_SIZE = 240,
    MOST_SIZE = 4000,
    TITLE_HEIGHT = 30,
    BORDER = 6
};

static const vsp_item items[] =
    VSP_ITEMS(HELP("draws histograms and bars"), PARAM(vsp_text, title, "", "above all panels"),
              PARAM_LIST(vsp_text, panels, "", "a title for each table; 1-D histograms with the same share a panel"),
              PARAM_LIST(vsp_text, labels, "", "each table's name in the legend"),
              PARAM_LIST(vsp_text, x_label, "", "one, or one for each table, as for the next five"),
              PARAM_LIST(vsp_text, y_label, ""), PARAM_LIST(vsp_text, z_label, "", "of the colour bar"),
              PARAM_LIST(bool, log, "false", "a logarithmic scale for the contents"),
              PARAM_LIST(bool, errors, "false", "draw error bars"),
              PARAM_LIST(bool, stack, "false", "pile it on the other such histograms of its panel"),
              PARAM(bool, ratio, false, "below each panel, its curves divided by its stack, or else by the first"),
              PARAM_LIST(double, ratio_range, "", "the least and the greatest ratio to show"),
              PARAM(bool, overlay, false, "1-D results for several runs or blocks share a panel"),
              PARAM(uint32_t, columns, 0, "panels in a row; 0 chooses"),
              PARAM(uint32_t, width, 0, "of a panel, in CSS pixels; 0 chooses"), PARAM(uint32_t, height, 0));

typedef struct {
    vsp_sink *sink;
    const vsp_params *params;
    char *path;
    size_t tables;
    GPtrArray *results; /* the panels of each table of the first event, then of each of the second, and so on */
    GArray *ids;        /* of those events */
    uint64_t left_out, images_left_out;
} state;

static size_t count_tables(const vsp_sink *sink)
{
    size_t count = 0;

    while (vsp_sink_schema(sink, count))
        count++;
    return count;
}

static bool flag_for(const vsp_params *params, const char *key, size_t table)
{
    size_t count;
    const bool *flags = vsp_param_list(params, key, &count);

    return count && flags[count > 1 ? table : 0];
}

static bool check_comparisons(const vsp_sink *sink, const vsp_params *params, vsp_error **error)
{
    size_t count;
    const double *range = vsp_param_list(params, "ratio_range", &count);

    for (size_t i = 0; vsp_sink_schema(sink, i); i++) {
        const vsp_histogram_kind kind = vsp_histogram_kind_of(vsp_sink_schema(sink, i));
        if (flag_for(params, "stack", i) && kind != VSP_HISTOGRAM_COUNTS && kind != VSP_HISTOGRAM_CUT_FLOW)
            return vsp_param_refuse(params, "stack", error, "only counts add up, and \"%s\" has something else.",
                                    vsp_sink_schema(sink, i)->name);
    }
    if (count && !vsp_param_integer(params, "ratio"))
        return vsp_param_refuse(params, "ratio_range", error, "it would have no effect without `ratio = true`.");
    return !count || (count == 2 && isfinite(range[1] - range[0]) && range[1] - range[0] > LEAST_SPAN) ||
           vsp_param_refuse(params, "ratio_range", error, "it takes two numbers that ascend, as in 0.5; 1.5.");
}

static bool check_plot(vsp_sink *sink, vsp_error **error)
{
    static const char *const lists[] = {"panels", "labels", "x_label", "y_label", "z_label", "log", "errors", "stack"};
    static const char *const sizes[] = {"width", "height"};
    const vsp_params *params = vsp_sink_params(sink);
    size_t tables = count_tables(sink), count;

    for (size_t i = 0; i < tables; i++) {
        if (!table_check(vsp_sink_schema(sink, i), error))
            return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        if (vsp_param_list(params, lists[i], &count) && count > 1 && count != tables) {
            return vsp_param_refuse(
                params, lists[i], error,
                "it has %zu values, and `tables` %zu. Give one, or one for each table; quote a text "
                "that has a \";\".",
                count, tables);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        int64_t size = vsp_param_integer(params, sizes[i]);
        if (size && (size < LEAST_SIZE || size > MOST_SIZE))
            return vsp_param_refuse(params, sizes[i], error, "it must be from %d to %d.", LEAST_SIZE, MOST_SIZE);
    }
    return check_comparisons(sink, params, error);
}

static void *open_plot(vsp_sink *sink, const char *path, G_GNUC_UNUSED vsp_error **error)
{
    state *self = g_new(state, 1);

    *self = (state){sink,
                    vsp_sink_params(sink),
                    g_strdup(path),
                    count_tables(sink),
                    g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
                    g_array_new(false, false, sizeof(vsp_event_id))};
    return self;
}

static GPtrArray *add_result(const state *self)
{
    GPtrArray *panels = g_ptr_array_new_with_free_func(panel_free);

    g_ptr_array_add(self->results, panels);
    return panels;
}

static bool write_plot(void *data, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    state *self = data;
    const uint32_t *runs = vsp_table_column(events, 0), *blocks = vsp_table_column(events, 1);
    const uint64_t *numbers = vsp_table_column(events, 2);
    uint32_t taken = MIN(vsp_table_events(events), MOST_RESULTS - self->ids->len);

    for (uint32_t event = 0; event < taken; event++) {
        g_array_append_vals(self->ids, &(vsp_event_id){runs[event], blocks[event], numbers[event]}, 1);
        for (size_t i = 0; i < self->tables; i++) {
            if (!table_panels(tables[i], event, flag_for(self->params, "stack", i), add_result(self),
                              &self->images_left_out, error))
                return false;
        }
    }
    self->left_out += vsp_table_events(events) - taken;
    return true;
}

/* A list has one value for all tables, or one for each. */
static const char *text_for(const state *self, const char *key, size_t table, const char *otherwise)
{
    size_t count;
    const vsp_text *texts = vsp_param_list(self->params, key, &count);

    return count ? texts[count > 1 ? table : 0].chars : otherwise;
}

/* Results that were read from a file have no level, so their numbers are told as far as they differ. */
static char *name_result(const state *self, guint event)
{
    const vsp_event_id *ids = (const vsp_event_id *)self->ids->data, *id = ids + event;
    bool by_block = vsp_sink_level(self->sink) == VSP_LEVEL_BLOCK, by_run = vsp_sink_level(self->sink) == VSP_LEVEL_RUN;
    bool by_number = false;
    GString *name = g_string_new(NULL);

    for (guint i = 1; i < self->ids->len; i++) {
        by_run |= ids[i].run != ids->run;
        by_block |= ids[i].block != ids->block;
        by_number |= ids[i].number != ids->number;
    }
    if (by_run || by_block)
        g_string_append_printf(name, "run %" PRIu32, id->run);
    if (by_block)
        g_string_append_printf(name, ", block %" PRIu32, id->block);
    if (by_number)
        g_string_append_printf(name, "%sevent %" PRIu64, name->len ? ", " : "", id->number);
    return g_string_free(name, false);
}

static char *join(const char *first, const char *second)
{
    return g_strconcat(first, *first && *second ? ", " : "", second, NULL);
}

/* By default an axis is named for the column that its histogram's section gives. */
static void name_axes(const state *self, size_t table, panel *to)
{
    const vsp_schema *schema = vsp_sink_schema(self->sink, table);
    g_autoptr(GKeyFile) job = g_key_file_new();
    g_autofree char *section = g_strconcat("factory ", schema->name, NULL);

    g_key_file_load_from_data(job, vsp_sink_configuration(self->sink), (gsize)-1, G_KEY_FILE_NONE, NULL);
    g_autofree char *x = g_key_file_get_value(job, section, "x", NULL),
                    *y = g_key_file_get_value(job, section, "y", NULL);
    g_autofree char *averaged = g_key_file_get_value(job, section, "profile", NULL);
    g_autofree char *mean = g_strconcat("mean", averaged ? " of " : NULL, averaged, NULL);
    const vsp_histogram_kind kind = vsp_histogram_kind_of(schema);
    const char *content = to->kind == PANEL_BARS                  ? ""
                          : kind == VSP_HISTOGRAM_PROFILE         ? mean
                          : kind == VSP_HISTOGRAM_EFFICIENCY      ? "efficiency"
                          : vsp_schema_find(schema, "sum_w") >= 0 ? "sum of weights"
                          : kind == VSP_HISTOGRAM_CUT_FLOW        ? "events"
                                                                  : "entries";

    to->x_label = g_strdup(text_for(self, "x_label", table, x ? x : ""));
    to->y_label = g_strdup(text_for(self, "y_label", table, to->kind != PANEL_IMAGE ? content : y ? y : ""));
    to->z_label = g_strdup(text_for(self, "z_label", table, content));
    to->log = flag_for(self->params, "log", table);
    to->errors = flag_for(self->params, "errors", table);
}

static const GPtrArray *panels_at(const state *self, size_t table, guint event)
{
    return self->results->pdata[event * self->tables + table];
}

static panel *result_at(const state *self, size_t table, guint event)
{
    return panels_at(self, table, event)->pdata[0];
}

static bool have_same_categories(const panel *one, const panel *other)
{
    bool same = one->categories->len == other->categories->len;

    for (guint i = 0; same && i < one->categories->len; i++)
        same = g_str_equal(one->categories->pdata[i], other->categories->pdata[i]);
    return same;
}

static bool share_a_panel(const state *self, size_t a, size_t b)
{
    const panel *first = result_at(self, a, 0), *second = result_at(self, b, 0);

    if (first->kind != PANEL_STEPS || second->kind != PANEL_STEPS || !have_same_categories(first, second))
        return a == b;
    if (text_for(self, "panels", a, NULL))
        return g_str_equal(text_for(self, "panels", a, NULL), text_for(self, "panels", b, NULL));
    return a == b || (first->x.low == second->x.low && first->x.high == second->x.high &&
                      vsp_histogram_kind_of(vsp_sink_schema(self->sink, a)) ==
                          vsp_histogram_kind_of(vsp_sink_schema(self->sink, b)));
}

static void absorb(panel *self, panel *other)
{
    self->x = (axis){fmin(self->x.low, other->x.low), fmax(self->x.high, other->x.high), self->x.log && other->x.log,
                     self->x.whole && other->x.whole};
    self->outside += other->outside;
    self->not_numbers += other->not_numbers;
    while (other->series->len)
        g_ptr_array_add(self->series, g_ptr_array_steal_index(other->series, 0));
}

/* Names a result, and either adds it to those that are shown or puts its curve into an earlier one. */
static void place_result(const state *self, size_t table, guint event, const size_t *leaders, GPtrArray *shown)
{
    panel *one = result_at(self, table, event);
    bool overlaid = one->kind == PANEL_STEPS && vsp_param_integer(self->params, "overlay"), alone = true;
    const char *name = text_for(self, "labels", table, vsp_sink_schema(self->sink, table)->name);
    g_autofree char *when = name_result(self, event);
    panel *home = result_at(self, leaders[table], overlaid ? 0 : event);

    for (size_t other = 0; other < self->tables; other++)
        alone &= other == table || leaders[other] != leaders[table];
    for (guint i = 0; one->kind == PANEL_STEPS && i < one->series->len; i++) {
        g_autofree char *own = SERIES(one, i)->label,
                        *start = join(alone || (SERIES(one, i)->is_stacked && *own) ? "" : name, overlaid ? when : "");
        SERIES(one, i)->label = join(start, own);
    }
    if (home != one) {
        absorb(home, one);
        return;
    }
    bool needs_name = alone && (self->tables > 1 || (!*when && !*vsp_param_text(self->params, "title")));
    g_autofree char *title = join(text_for(self, "panels", table, needs_name ? name : ""), overlaid ? "" : when);
    for (guint i = 0; i < panels_at(self, table, event)->len; i++) {
        panel *each = panels_at(self, table, event)->pdata[i];
        g_autofree char *own = each->title;
        each->title = join(title, own ? own : "");
        name_axes(self, table, each);
        g_ptr_array_add(shown, each);
    }
}

static GPtrArray *arrange(state *self)
{
    g_autofree size_t *leaders = g_new0(size_t, self->tables); /* the first table in each one's panel */
    GPtrArray *shown = g_ptr_array_new();

    /* Without events there are no results for runs or blocks. */
    if (!self->results->len) {
        panel *empty = panel_new(PANEL_STEPS);
        empty->title = g_strdup("");
        name_axes(self, 0, empty);
        g_ptr_array_add(add_result(self), empty);
        g_ptr_array_add(shown, empty);
        return shown;
    }
    for (size_t table = 0; table < self->tables; table++) {
        while (!share_a_panel(self, leaders[table], table))
            leaders[table]++;
    }
    for (size_t table = 0; table < self->tables; table++) {
        for (guint event = 0; event < self->ids->len; event++)
            place_result(self, table, event, leaders, shown);
    }
    return shown;
}

static double number_or(const state *self, const char *key, double otherwise)
{
    return vsp_param_integer(self->params, key) ? vsp_param_real(self->params, key) : otherwise;
}

static bool compare(const state *self, const GPtrArray *panels, vsp_error **error)
{
    size_t count;
    const double *range = vsp_param_list(self->params, "ratio_range", &count);

    for (guint i = 0; i < panels->len; i++) {
        if (!panel_stack(panels->pdata[i], error))
            return vsp_error_prefix(error, "can't stack: ");
        if (vsp_param_integer(self->params, "ratio") && !panel_add_ratio(panels->pdata[i], count ? range : NULL, error))
            return vsp_error_prefix(error, "can't draw a ratio: ");
    }
    return true;
}

/* What the plot has left out, or "". */
static char *tell_part(const state *self)
{
    if (self->left_out)
        return g_strdup_printf("the first %d of %" PRIu64 " results", MOST_RESULTS, MOST_RESULTS + self->left_out);
    return self->images_left_out ? g_strdup_printf("without %" PRIu64 " further images", self->images_left_out)
                                 : g_strdup("");
}

static GString *draw(state *self, vsp_error **error)
{
    g_autoptr(GPtrArray) panels = arrange(self);
    g_autofree char *file = g_ascii_strdown(vsp_param_text(self->params, "file"), -1);
    g_autofree char *part = tell_part(self);
    g_autofree char *title = join(vsp_param_text(self->params, "title"), part);
    guint count = panels->len;
    guint columns = (guint)fmin(number_or(self, "columns", count <= 3 ? count : ceil(sqrt(count))), count);
    guint rows = (count + columns - 1) / columns;
    double width = number_or(self, "width", count <= 2 ? 560 : count <= 6 ? 460 : 380);
    double height = number_or(self, "height", round((vsp_param_integer(self->params, "ratio") ? 0.9 : 0.75) * width)),
           top = BORDER + (*title ? TITLE_HEIGHT : 0);
    canvas picture;

    if (!compare(self, panels, error))
        return NULL;
    canvas_open(&picture, columns * width + 2 * BORDER, top + rows * height + BORDER, g_str_has_suffix(file, ".png"));
    canvas_text(&picture, title, BORDER + columns * width / 2, BORDER + 20,
                (lettering){18, 0.5, columns * width - 20, .bold = true});
    for (guint i = 0; i < count; i++) {
        guint row = i / columns;
        panel_draw(panels->pdata[i], &picture, (box){BORDER + i % columns * width, top + row * height, width, height});
    }
    return canvas_close(&picture, error);
}

static bool save(state *self, vsp_error **error)
{
    g_autoptr(GString) bytes = draw(self, error);

    if (!bytes)
        return false;
    if (self->left_out) {
        vsp_log(VSP_LOG_WARNING, "%s shows the first %d results, and leaves out %" PRIu64 ".",
                vsp_param_text(self->params, "file"), MOST_RESULTS, self->left_out);
    }
    FILE *file = g_str_equal(self->path, "-") ? stdout : fopen(self->path, "ae");
    bool written = file && fwrite(bytes->str, 1, bytes->len, file) == bytes->len;
    written &= file && (file == stdout ? fflush(file) : fclose(file)) == 0;
    return written || vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write: %s.", g_strerror(errno));
}

static bool close_plot(void *data, bool complete, vsp_error **error)
{
    state *self = data;
    bool saved = !complete || save(self, error);

    g_ptr_array_unref(self->results);
    g_array_unref(self->ids);
    g_free(self->path);
    g_free(self);
    return saved;
}

static vsp_likeness recognise_plot(vsp_sink *sink G_GNUC_UNUSED, const char *path)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, false, NULL);

    return mapped ? canvas_recognise(g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped))
                  : VSP_FILE_FOREIGN;
}

static const vsp_sink_type plot = {sizeof plot,
                                   "plot",
                                   items,
                                   ".svg;.png",
                                   false,
                                   check_plot,
                                   open_plot,
                                   write_plot,
                                   NULL,
                                   close_plot,
                                   .recognise = recognise_plot};
VSP_REGISTER(VSP_KIND_SINK, plot);
