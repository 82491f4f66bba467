#include "tables.h"

#include "histograms.h"

/* The column's index, or -1 unless it holds one text or one number in a row, as asked. */
static int find_column(const vsp_schema *schema, const char *name, bool is_text)
{
    int index = vsp_schema_find(schema, name);
    const vsp_column *column = index < 0 ? NULL : &schema->columns[index];

    return column && column->length == 1 && (is_text ? column->type == VSP_TEXT : column->type <= VSP_DOUBLE) ? index
                                                                                                              : -1;
}

static bool has_bars(const vsp_schema *schema)
{
    return find_column(schema, "category", true) >= 0 && find_column(schema, "value", false) >= 0;
}

bool table_check(const vsp_schema *schema, vsp_error **error)
{
    return vsp_histogram_kind_of(schema) || has_bars(schema) ||
           vsp_error_set(error, VSP_ERROR_USAGE,
                         "\"%s\" can't be drawn: it lacks a histogram's columns, such as low, high and count. Give "
                         "its column to a factory of the type `histogram`, and draw that.",
                         schema->name);
}

typedef struct {
    const void *values; /* NULL if the table has no such column */
    vsp_type type;
} column;

static column column_of(const vsp_table *table, const char *name, bool is_text)
{
    const vsp_schema *schema = vsp_table_schema(table);
    int index = find_column(schema, name, is_text);

    return index < 0 ? (column){0} : (column){vsp_table_column(table, (uint32_t)index), schema->columns[index].type};
}

static double number(column from, uint32_t row)
{
#define CASE(code, type)                                                                                               \
    case code:                                                                                                         \
        return (double)((const type *)from.values)[row]
    switch (from.type) {
        CASE(VSP_INT8, int8_t);
        CASE(VSP_UINT8, uint8_t);
        CASE(VSP_INT16, int16_t);
        CASE(VSP_UINT16, uint16_t);
        CASE(VSP_INT32, int32_t);
        CASE(VSP_UINT32, uint32_t);
        CASE(VSP_INT64, int64_t);
        CASE(VSP_UINT64, uint64_t);
        CASE(VSP_FLOAT, float);
        CASE(VSP_DOUBLE, double);
    default:
        return 0;
    }
}

static const char *text(column from, uint32_t row)
{
    const char *chars = from.values ? ((const vsp_text *)from.values)[row].chars : NULL;

    return chars ? chars : "";
}

static void widen(axis *range, double low, double high)
{
    range->low = fmin(range->low, low);
    range->high = fmax(range->high, high);
}

/* For rows that make no grid, as where bins overlap. */
static void add_rectangles(panel *self, const vsp_table *table, vsp_range rows)
{
    bool is_image = self->kind == PANEL_IMAGE;
    column x_low = column_of(table, is_image ? "x_low" : "low", false), y_low = column_of(table, "y_low", false);
    column x_high = column_of(table, is_image ? "x_high" : "high", false), y_high = column_of(table, "y_high", false);
    column counts = column_of(table, "count", false), sums = column_of(table, "sum_w", false);
    column squares = column_of(table, "sum_w2", false);
    GArray *cells = panel_add_series(self, "")->cells;

    VSP_FOR_RANGE(row, rows) {
        cell one = {number(x_low, row), number(x_high, row), is_image ? number(y_low, row) : 0,
                    is_image ? number(y_high, row) : 1};
        double count = number(counts, row), value = sums.values ? number(sums, row) : count;
        self->entries += count;
        if (!(one.x_low <= one.x_high && one.y_low <= one.y_high)) {
            self->not_numbers += count;
        } else if (isinf(one.x_low) || isinf(one.x_high) || isinf(one.y_low) || isinf(one.y_high)) {
            self->outside += count;
        } else {
            self->not_numbers += isfinite(value) ? 0 : count;
            double error = sqrt(sums.values ? number(squares, row) : count);
            cell_set(&one, value, error, error);
            widen(&self->x, one.x_low, one.x_high);
            widen(&self->y, one.y_low, one.y_high);
            if (!is_image || one.value != 0)
                g_array_append_val(cells, one);
        }
    }
}

static gboolean has_label(const void *one, const void *label)
{
    return g_str_equal(((const series *)one)->label, label);
}

static void add_bars(panel *self, const vsp_table *table, vsp_range rows)
{
    column categories = column_of(table, "category", true), labels = column_of(table, "series", true);
    column values = column_of(table, "value", false), errors = column_of(table, "error", false);

    VSP_FOR_RANGE(row, rows) {
        guint category = self->categories->len, index = self->series->len;
        if (!g_ptr_array_find_with_equal_func(self->categories, text(categories, row), g_str_equal, &category))
            g_ptr_array_add(self->categories, g_strdup(text(categories, row)));
        if (!g_ptr_array_find_with_equal_func(self->series, text(labels, row), has_label, &index))
            panel_add_series(self, text(labels, row));
        cell one = {category, category + 1};
        cell_set(&one, number(values, row), fabs(number(errors, row)), fabs(number(errors, row)));
        widen(&self->x, one.x_low, one.x_high);
        g_array_append_val(SERIES(self, index)->cells, one);
    }
}

/* Whether each row has its own edges along one or two axes, and no more. */
static bool has_rectangles(const vsp_schema *schema)
{
    return vsp_histogram_kind_of(schema) == VSP_HISTOGRAM_COUNTS && vsp_schema_find(schema, "variation") < 0 &&
           (vsp_schema_find(schema, "low") >= 0 ||
            (vsp_schema_find(schema, "x_low") >= 0 && vsp_schema_find(schema, "y_low") >= 0 &&
             vsp_schema_find(schema, "z_low") < 0));
}

bool table_panels(const vsp_table *table, uint32_t event, bool is_stacked, GPtrArray *panels, uint64_t *left_out,
                  vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(table);
    const uint32_t *offsets = vsp_table_offsets(table);
    const bool is_image = vsp_schema_find(schema, "y_low") >= 0, is_bars = !vsp_histogram_kind_of(schema);
    vsp_histogram *histogram =
        is_bars ? NULL : vsp_histogram_from_table(table, event, has_rectangles(schema) && !is_stacked ? NULL : error);

    if (histogram) {
        *left_out += histogram_panels(histogram, is_stacked, MOST_RESULTS, panels);
        vsp_histogram_free(histogram);
        return true;
    }
    if (!is_bars && (!has_rectangles(schema) || is_stacked))
        return false;

    panel *self = panel_new(is_bars ? PANEL_BARS : is_image ? PANEL_IMAGE : PANEL_STEPS);
    (is_bars ? add_bars : add_rectangles)(self, table, vsp_between(offsets[event], offsets[event + 1]));
    g_ptr_array_add(panels, self);
    return true;
}
