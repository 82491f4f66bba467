/* Finding a histogram's axes and contents from a table's columns and rows. */
#include <vesper/histogram.h>

#include "base/value.h"

#define OTHER_CATEGORY "(other)"
#define NO_CATEGORY "(NaN)"

enum {
    /* Rows may be left out of a grid, but a few rows mustn't ask for gigabytes. */
    MOST_CELLS_WITHOUT_ROWS = 1 << 24
};

typedef struct {
    vsp_histogram shown;
    GPtrArray *blocks;
    GStringChunk *texts;
} histogram;

/* An axis as the schema has it. A column that it lacks is -1. */
typedef struct {
    const char *name;
    int low, high, value, category;
    bool has_flow;
} axis_columns;

typedef struct {
    const vsp_schema *schema;
    const void *const *columns;
    size_t rows;
    histogram *made;
    uint32_t *slices, *cells; /* for each row: its histogram, and its cell within that or VSP_NONE */
    vsp_error **error;
} reader;

/* The column's index, or -1 unless it holds one text or one number in a row, as asked. */
static int find_column(const vsp_schema *schema, const char *prefix, const char *name, bool is_text)
{
    g_autofree char *whole = g_strconcat(prefix, name, NULL);
    int index = vsp_schema_find(schema, whole);
    const vsp_column *column = index < 0 ? NULL : &schema->columns[index];

    return column && column->length == 1 && (is_text ? column->type == VSP_TEXT : column->type <= VSP_DOUBLE) ? index
                                                                                                              : -1;
}

static bool has_numbers(const vsp_schema *schema, const char *name)
{
    return find_column(schema, "", name, false) >= 0;
}

static bool find_binned_axis(const vsp_schema *schema, const char *name, const char *prefix, axis_columns *found)
{
    *found = (axis_columns){name,
                            find_column(schema, prefix, "low", false),
                            find_column(schema, prefix, "high", false),
                            find_column(schema, prefix, "value", false),
                            find_column(schema, prefix, "category", true),
                            true};
    if (found->low >= 0 && found->high >= 0) {
        found->value = found->category = -1;
        return true;
    }
    found->low = -1;
    return (found->value >= 0) != (found->category >= 0);
}

static bool find_text_axis(const vsp_schema *schema, const char *name, axis_columns *found)
{
    *found = (axis_columns){name, -1, -1, -1, find_column(schema, "", name, true)};
    return found->category >= 0;
}

/* Returns the rank, or 0 if it has no axis besides those of labels. */
static uint32_t find_axes(const vsp_schema *schema, axis_columns axes[VSP_MAX_AXES], uint32_t *label_axes)
{
    static const char *const names[][2] = {{"x", "x_"}, {"y", "y_"}, {"z", "z_"}, {"t", "t_"}};
    uint32_t count = 0;

    count += find_text_axis(schema, "variation", &axes[count]);
    count += find_text_axis(schema, "weight", &axes[count]);
    *label_axes = count;
    for (size_t i = 0; i < G_N_ELEMENTS(names) && find_binned_axis(schema, names[i][0], names[i][1], &axes[count]); i++)
        count++;
    if (count >= *label_axes + 2)
        return count;
    count = *label_axes;
    return find_binned_axis(schema, "x", "", &axes[count]) || find_text_axis(schema, "cut", &axes[count]) ? count + 1
                                                                                                          : 0;
}

vsp_histogram_kind vsp_histogram_kind_of(const vsp_schema *schema)
{
    axis_columns axes[VSP_MAX_AXES];
    uint32_t label_axes, rank = find_axes(schema, axes, &label_axes);

    if (!rank || !has_numbers(schema, "count"))
        return VSP_HISTOGRAM_NONE;
    if (!axes[rank - 1].has_flow)
        return VSP_HISTOGRAM_CUT_FLOW;
    if (has_numbers(schema, "mean") && has_numbers(schema, "variance") && has_numbers(schema, "error"))
        return VSP_HISTOGRAM_PROFILE;
    if (has_numbers(schema, "passed") && has_numbers(schema, "efficiency") && has_numbers(schema, "efficiency_low") &&
        has_numbers(schema, "efficiency_high"))
        return VSP_HISTOGRAM_EFFICIENCY;
    return VSP_HISTOGRAM_COUNTS;
}

static inline double number_at(const reader *self, int column, size_t row)
{
    vsp_type type = self->schema->columns[column].type;

    return type == VSP_DOUBLE ? ((const double *)self->columns[column])[row]
                              : value_as_real(type, (const char *)self->columns[column] + row * vsp_type_size(type));
}

static const char *text_at(const reader *self, int column, size_t row)
{
    const char *chars = ((const vsp_text *)self->columns[column])[row].chars;

    return chars ? chars : "";
}

/* The histogram frees it. */
static void *keep(const reader *self, void *block)
{
    g_ptr_array_add(self->made->blocks, block);
    return block;
}

static bool refuse(const reader *self, const char *reason)
{
    return vsp_error_set(self->error, VSP_ERROR_DATA, "\"%s\" has a histogram's columns, but %s.",
                         self->schema->name ? self->schema->name : "the table", reason);
}

static void number_the_edges(const reader *self, vsp_histogram_axis *axis, double first)
{
    double *edges = keep(self, g_new(double, axis->bins + (size_t)1));

    for (uint32_t i = 0; i <= axis->bins; i++)
        edges[i] = first + i;
    axis->edges = edges;
}

/* These three fill in the axis, and give each row its place along it, or VSP_NONE. */
static bool read_categories(const reader *self, const axis_columns *from, vsp_histogram_axis *axis, uint32_t *places)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *labels = g_ptr_array_new();
    const uint32_t other = VSP_NONE - 1;

    if (from->has_flow) {
        g_hash_table_insert(known, OTHER_CATEGORY, GUINT_TO_POINTER(other));
        g_hash_table_insert(known, NO_CATEGORY, GUINT_TO_POINTER(VSP_NONE));
    }
    for (size_t row = 0; row < self->rows; row++) {
        const char *label = text_at(self, from->category, row);
        void *place;
        if (!g_hash_table_lookup_extended(known, label, NULL, &place)) {
            place = GUINT_TO_POINTER(labels->len);
            g_hash_table_insert(known, (char *)label, place);
            g_ptr_array_add(labels, g_string_chunk_insert(self->made->texts, label));
        }
        places[row] = GPOINTER_TO_UINT(place);
    }
    *axis = (vsp_histogram_axis){from->name, VSP_BINS_CATEGORY, labels->len, 0, from->has_flow};
    for (size_t row = 0; row < self->rows; row++)
        places[row] = places[row] == other ? axis->bins : places[row];
    g_ptr_array_add(labels, NULL);
    axis->labels = keep(self, g_ptr_array_free(labels, false));
    number_the_edges(self, axis, 0);
    return true;
}

static bool read_integers(const reader *self, const axis_columns *from, vsp_histogram_axis *axis, uint32_t *places)
{
    double least = INFINITY, greatest = -INFINITY;

    for (size_t row = 0; row < self->rows; row++) {
        double value = number_at(self, from->value, row);
        if (!isfinite(value))
            continue;
        if (value != floor(value))
            return refuse(self, "the values along its axis aren't integers");
        least = fmin(least, value);
        greatest = fmax(greatest, value);
    }
    if (greatest - least >= (double)(self->rows + MOST_CELLS_WITHOUT_ROWS))
        return refuse(self, "its rows are too few for their grid");
    *axis = (vsp_histogram_axis){from->name, VSP_BINS_INTEGER, greatest < least ? 0 : (uint32_t)(greatest - least) + 1,
                                 1, 1};
    for (size_t row = 0; row < self->rows; row++) {
        double value = number_at(self, from->value, row);
        places[row] = isnan(value)      ? VSP_NONE
                      : isfinite(value) ? (uint32_t)(value - least) + 1
                      : value < 0       ? 0
                                        : axis->bins + 1;
    }
    number_the_edges(self, axis, axis->bins ? least : 0);
    return true;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts them, and drops those that repeat. */
static void settle_edges(GArray *edges)
{
    double *at = (double *)edges->data;
    guint count = 0;

    g_array_sort(edges, compare_doubles);
    for (guint i = 0; i < edges->len; i++) {
        if (!count || at[i] != at[count - 1])
            at[count++] = at[i];
    }
    g_array_set_size(edges, count);
}

/* Its index among the first `count`, which are sorted, or VSP_NONE. Rows are usually in order, so it looks first at
 * the one that was found last, and at the next. */
static inline uint32_t find_edge(const GArray *edges, guint count, double edge, uint32_t *last)
{
    const double *at = (const double *)edges->data;

    for (uint32_t i = *last; i < count && i < *last + 2; i++) {
        if (at[i] == edge)
            return *last = i;
    }

    const double *found = count ? bsearch(&edge, at, count, sizeof edge, compare_doubles) : NULL;
    return found ? *last = (uint32_t)(found - at) : VSP_NONE;
}

static GArray *collect_edges(const reader *self, const axis_columns *from)
{
    GArray *edges = g_array_new(false, false, sizeof(double));
    guint sorted = 0;
    uint32_t last = 0;
    double previous[2] = {NAN, NAN};

    for (size_t i = 0; i < 2 * self->rows; i++) {
        double edge = number_at(self, i % 2 ? from->high : from->low, i / 2);
        const bool is_repeated = edge == previous[i % 2];
        previous[i % 2] = edge;
        if (is_repeated || !isfinite(edge) || find_edge(edges, sorted, edge, &last) != VSP_NONE)
            continue;
        g_array_append_val(edges, edge);
        if (edges->len > 2 * sorted) {
            settle_edges(edges);
            sorted = edges->len;
        }
    }
    settle_edges(edges);
    if (!edges->len)
        g_array_append_vals(edges, &(double){0}, 1);
    return edges;
}

static vsp_binning kind_of_edges(const double *edges, uint32_t bins)
{
    const double step = (edges[bins] - edges[0]) / bins, factor = log(edges[bins] / edges[0]) / bins;
    bool is_regular = bins > 0, is_log = bins > 0 && edges[0] > 0;

    for (uint32_t i = 1; i < bins; i++) {
        is_regular &= edges[i] == i * step + edges[0];
        is_log &= fabs(log(edges[i] / edges[0]) - i * factor) < 1e-12 * factor * bins;
    }
    return is_regular ? VSP_BINS_REGULAR : is_log ? VSP_BINS_LOG : VSP_BINS_VARIABLE;
}

static bool read_edges(const reader *self, const axis_columns *from, vsp_histogram_axis *axis, uint32_t *places)
{
    g_autoptr(GArray) edges = collect_edges(self, from);
    const uint32_t bins = edges->len - 1;
    const double *at = keep(self, g_memdup2(edges->data, edges->len * sizeof(double)));
    uint32_t last = 0;

    *axis = (vsp_histogram_axis){from->name, kind_of_edges(at, bins), bins, 1, 1, .edges = at};
    for (size_t row = 0; row < self->rows; row++) {
        double low = number_at(self, from->low, row), high = number_at(self, from->high, row);
        if (isnan(low) || isnan(high)) {
            places[row] = VSP_NONE;
            continue;
        }
        places[row] = isfinite(low) ? find_edge(edges, edges->len, low, &last) + 1 : 0;
        if (low == INFINITY || high != (places[row] <= bins ? at[places[row]] : INFINITY))
            return refuse(self, "its bins overlap, or have no width");
    }
    return true;
}

static uint32_t extent_of(const vsp_histogram_axis *axis)
{
    return axis->underflow + axis->bins + axis->overflow;
}

static bool read_axes(const reader *self)
{
    vsp_histogram *to = &self->made->shown;
    axis_columns axes[VSP_MAX_AXES];
    g_autofree uint32_t *places = g_new(uint32_t, self->rows + 1);

    to->rank = find_axes(self->schema, axes, &to->label_axes);
    to->cells = to->slices = 1;
    for (uint32_t i = 0; i < to->rank; i++) {
        if (!(axes[i].category >= 0 ? read_categories
              : axes[i].value >= 0  ? read_integers
                                    : read_edges)(self, &axes[i], &to->axes[i], places))
            return false;

        const uint32_t extent = extent_of(&to->axes[i]);
        uint32_t *indexes = i < to->label_axes ? self->slices : self->cells;
        to->cells *= extent;
        to->slices *= i < to->label_axes ? extent : 1;
        if (to->cells > self->rows + MOST_CELLS_WITHOUT_ROWS)
            return refuse(self, "its rows are too few for their grid");
        for (size_t row = 0; row < self->rows; row++) {
            bool is_lost = places[row] == VSP_NONE || indexes[row] == VSP_NONE;
            indexes[row] = is_lost ? VSP_NONE : indexes[row] * extent + places[row];
        }
    }
    for (size_t i = to->rank, stride = 1; i--; stride *= extent_of(&to->axes[i]))
        to->axes[i].stride = stride;
    return true;
}

/* Makes each row's cell count from the first of all, and adds up the rows that have none. */
static bool place_rows(const reader *self)
{
    vsp_histogram *to = &self->made->shown;
    g_autofree bool *is_taken = g_new0(bool, to->cells + 1);
    double *not_numbers = keep(self, g_new0(double, to->slices + 1));
    const int counts = vsp_schema_find(self->schema, "count");

    to->not_numbers = not_numbers;
    for (size_t row = 0; row < self->rows; row++) {
        if (self->cells[row] == VSP_NONE) {
            not_numbers[self->slices[row]] += number_at(self, counts, row);
            continue;
        }
        self->cells[row] += self->slices[row] * (uint32_t)(to->cells / to->slices);
        if (is_taken[self->cells[row]])
            return refuse(self, "several of its rows are the same bin");
        is_taken[self->cells[row]] = true;
    }
    return true;
}

/* NULL if the table lacks that column. */
static double *spread(const reader *self, const char *name, double empty)
{
    const int column = find_column(self->schema, "", name, false);
    double *cells = column < 0 ? NULL : keep(self, g_new(double, self->made->shown.cells + 1));

    for (size_t i = 0; cells && i < self->made->shown.cells; i++)
        cells[i] = empty;
    for (size_t row = 0; cells && row < self->rows; row++) {
        if (self->cells[row] != VSP_NONE)
            cells[self->cells[row]] = number_at(self, column, row);
    }
    return cells;
}

static void read_profile(const reader *self, vsp_histogram *to)
{
    double *errors = spread(self, "error", NAN);

    to->values = to->mean = spread(self, "mean", NAN);
    to->variance = spread(self, "variance", NAN);
    for (size_t i = 0; i < to->cells; i++)
        errors[i] *= errors[i];
    to->variances = errors;
}

static void read_efficiency(const reader *self, vsp_histogram *to)
{
    double *variances = keep(self, g_new(double, to->cells + 1));

    to->values = spread(self, "efficiency", NAN);
    to->passed = spread(self, "passed", 0);
    to->passed_w = spread(self, "passed_w", 0);
    to->passed_w2 = spread(self, "passed_w2", 0);
    to->efficiency_low = spread(self, "efficiency_low", NAN);
    to->efficiency_high = spread(self, "efficiency_high", NAN);
    for (size_t i = 0; i < to->cells; i++)
        variances[i] = pow((to->efficiency_high[i] - to->efficiency_low[i]) / 2, 2);
    to->variances = variances;
}

static void read_contents(const reader *self)
{
    vsp_histogram *to = &self->made->shown;

    to->count = spread(self, "count", 0);
    to->sum_w = spread(self, "sum_w", 0);
    to->sum_w2 = spread(self, "sum_w2", 0);
    to->values = to->sum_w ? to->sum_w : to->count;
    to->variances = to->sum_w ? to->sum_w2 : to->count;
    if (!to->variances)
        to->variances = keep(self, g_new0(double, to->cells + 1));
    if (to->kind == VSP_HISTOGRAM_PROFILE)
        read_profile(self, to);
    if (to->kind == VSP_HISTOGRAM_EFFICIENCY)
        read_efficiency(self, to);
}

vsp_histogram *vsp_histogram_new(const vsp_schema *schema, const void *const *columns, size_t rows, vsp_error **error)
{
    const vsp_histogram_kind kind = vsp_histogram_kind_of(schema);

    if (!kind || rows > VSP_MAX_ROWS) {
        vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" is no histogram: it %s.",
                      schema->name ? schema->name : "the table",
                      kind ? "has too many rows" : "lacks a histogram's columns, such as low, high and count");
        return NULL;
    }

    g_autofree uint32_t *slices = g_new0(uint32_t, rows + 1), *cells = g_new0(uint32_t, rows + 1);
    const reader self = {schema, columns, rows, g_new(histogram, 1), slices, cells, error};
    *self.made = (histogram){{kind}, g_ptr_array_new_with_free_func(g_free), g_string_chunk_new(256)};
    if (!read_axes(&self) || !place_rows(&self)) {
        vsp_histogram_free(&self.made->shown);
        return NULL;
    }
    read_contents(&self);
    return &self.made->shown;
}

vsp_histogram *vsp_histogram_from_table(const vsp_table *table, uint32_t event, vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(table);

    if (event >= vsp_table_events(table)) {
        vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" has no event %u.", schema->name, event);
        return NULL;
    }

    const uint32_t *offsets = vsp_table_offsets(table) + event;
    g_autofree const void **columns = g_new(const void *, schema->count + 1);
    for (uint32_t i = 0; i < schema->count; i++)
        columns[i] = (const char *)vsp_table_column(table, i) +
                     offsets[0] * vsp_type_size(schema->columns[i].type) * schema->columns[i].length;
    return vsp_histogram_new(schema, columns, offsets[1] - offsets[0], error);
}

void vsp_histogram_free(vsp_histogram *self)
{
    histogram *whole = (histogram *)self;

    if (!self)
        return;
    g_ptr_array_unref(whole->blocks);
    g_string_chunk_free(whole->texts);
    g_free(self);
}
