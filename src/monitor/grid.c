#include "grid.h"

#include <json-glib/json-glib.h>
#include <math.h>

#include <vesper/histogram.h>

enum {
    MOST_CELLS = 4500000 /* an image of 2048 × 2048 fits */
};

static void add_text(GString *to, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), valid);
    g_autofree char *quoted = json_to_string(node, false);

    g_string_append(to, quoted);
}

/* Nearly all are counts, for which printf() would take most of the monitor's time. */
static void add_number(GString *to, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE], *end = text + sizeof text, *start = end;

    if (!(value >= 0 && value < 0x1p53 && value == (double)(int64_t)value)) {
        g_string_append(to, isfinite(value) ? g_ascii_formatd(text, sizeof text, "%.15g", value) : "null");
        return;
    }
    for (int64_t left = (int64_t)value; left || start == end; left /= 10)
        *--start = (char)('0' + left % 10);
    while (start < end)
        g_string_append_c(to, *start++);
}

static void add_numbers(GString *to, const char *name, const double *values, size_t count)
{
    if (!values)
        return;
    g_string_append_printf(to, ",\"%s\":[", name);
    for (size_t i = 0; i < count; i++)
        add_number(i ? g_string_append_c(to, ',') : to, values[i]);
    g_string_append_c(to, ']');
}

static void add_axis(GString *to, const vsp_histogram_axis *axis)
{
    g_string_append_printf(to, "{\"name\":\"%s\",\"bins\":%u,\"underflow\":%u,\"overflow\":%u,\"stride\":%zu",
                           axis->name, axis->bins, axis->underflow, axis->overflow, axis->stride);
    g_string_append_printf(to, ",\"is_log\":%s", axis->kind == VSP_BINS_LOG ? "true" : "false");
    add_numbers(to, "edges", axis->edges, axis->bins + (size_t)1);
    for (uint32_t i = 0; axis->labels && i < axis->bins; i++)
        add_text(g_string_append(to, i ? "," : ",\"labels\":["), axis->labels[i]);
    g_string_append(to, axis->labels && axis->bins ? "]}" : "}");
}

static char *describe(const vsp_histogram *grid, uint32_t run, uint32_t block)
{
    static const char *const kinds[] = {[VSP_HISTOGRAM_COUNTS] = "counts",
                                        [VSP_HISTOGRAM_PROFILE] = "profile",
                                        [VSP_HISTOGRAM_EFFICIENCY] = "efficiency",
                                        [VSP_HISTOGRAM_CUT_FLOW] = "cut flow"};
    GString *text = g_string_sized_new(3 * grid->cells);

    g_string_printf(text, "{\"kind\":\"%s\",\"run\":%u,\"block\":%u,\"label_axes\":%u,\"axes\":[", kinds[grid->kind],
                    run, block, grid->label_axes);
    for (uint32_t i = 0; i < grid->rank; i++)
        add_axis(g_string_append(text, i ? "," : ""), &grid->axes[i]);
    g_string_append_c(text, ']');
    add_numbers(text, "not_numbers", grid->not_numbers, grid->slices);
    add_numbers(text, "values", grid->values, grid->cells);
    add_numbers(text, "count", grid->count == grid->values ? NULL : grid->count, grid->cells);
    add_numbers(text, "variances", grid->kind == VSP_HISTOGRAM_PROFILE ? grid->variances : NULL, grid->cells);
    add_numbers(text, "efficiency_low", grid->efficiency_low, grid->cells);
    add_numbers(text, "efficiency_high", grid->efficiency_high, grid->cells);
    return g_string_free(g_string_append(text, "}\n"), false);
}

char *grid_text(const vsp_snapshot *snapshot, vsp_error **error)
{
    const vsp_table *table = vsp_snapshot_table(snapshot, 0), *events = vsp_snapshot_events(snapshot, 0, NULL);
    const uint32_t last = vsp_table_events(table) - 1;

    if (!vsp_table_events(table))
        return g_strdup("null\n");
    if (vsp_table_rows(table) - vsp_table_offsets(table)[last] > MOST_CELLS) {
        vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" has too many bins to draw.", vsp_table_schema(table)->name);
        return NULL;
    }

    vsp_histogram *grid = vsp_histogram_from_table(table, last, error);
    char *text = grid ? describe(grid, ((const uint32_t *)vsp_table_column(events, 0))[last],
                                 ((const uint32_t *)vsp_table_column(events, 1))[last])
                      : NULL;
    vsp_histogram_free(grid);
    return text;
}
