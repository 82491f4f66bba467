#include "histograms.h"

static double shown(double value)
{
    return isfinite(value) && fabs(value) > LEAST_SPAN ? value : 0;
}

void cell_set(cell *self, double value, double below, double above)
{
    self->value = shown(value);
    self->below = isfinite(value) ? fmax(shown(below), 0) : 0;
    self->above = isfinite(value) ? fmax(shown(above), 0) : 0;
}

/* An integer lies in the middle of its bin. */
static double edge_of(const vsp_histogram_axis *along, uint32_t index)
{
    return along->edges[index] - (along->kind == VSP_BINS_INTEGER ? 0.5 : 0);
}

static axis extent_of(const vsp_histogram_axis *along, GPtrArray *categories)
{
    for (uint32_t i = 0; along->labels && i < along->bins; i++)
        g_ptr_array_add(categories, g_strdup(along->labels[i]));
    return (axis){edge_of(along, 0), edge_of(along, along->bins), along->kind == VSP_BINS_LOG,
                  along->kind == VSP_BINS_INTEGER};
}

static size_t offset_of(const vsp_histogram_axis *along, uint32_t bin)
{
    return (bin + along->underflow) * along->stride;
}

static bool has_means(const vsp_histogram *self)
{
    return self->kind == VSP_HISTOGRAM_PROFILE || self->kind == VSP_HISTOGRAM_EFFICIENCY;
}

static void add_cell(panel *to, const vsp_histogram *from, size_t index, cell one)
{
    const double value = from->values[index], error = sqrt(from->variances[index]);

    if (from->kind == VSP_HISTOGRAM_EFFICIENCY)
        cell_set(&one, value, value - from->efficiency_low[index], from->efficiency_high[index] - value);
    else
        cell_set(&one, value, error, error);
    to->not_numbers += isfinite(value) ? 0 : from->count[index];
    if (has_means(from) ? isfinite(value) : to->kind == PANEL_STEPS || one.value != 0)
        g_array_append_val(SERIES(to, to->series->len - 1)->cells, one);
}

/* Counts the entries of one whole histogram. Those of a cut flow's bins are the same events. */
static void count_entries(panel *to, const vsp_histogram *from, size_t slice)
{
    const size_t cells = from->cells / from->slices;

    to->entries = to->not_numbers = from->not_numbers[slice];
    for (size_t i = slice * cells; from->kind != VSP_HISTOGRAM_CUT_FLOW && i < (slice + 1) * cells; i++) {
        bool is_outside = false;
        for (const vsp_histogram_axis *along = from->axes + from->label_axes; along < from->axes + from->rank;
             along++) {
            size_t place = i / along->stride % (along->underflow + along->bins + along->overflow);
            is_outside |= place < along->underflow || place >= along->underflow + along->bins;
        }
        to->entries += from->count[i];
        to->outside += is_outside ? from->count[i] : 0;
    }
}

static void describe_bin(GString *to, const vsp_histogram_axis *along, uint32_t bin)
{
    char low[G_ASCII_DTOSTR_BUF_SIZE], high[G_ASCII_DTOSTR_BUF_SIZE];

    g_ascii_formatd(low, sizeof low, along->kind == VSP_BINS_INTEGER ? "%.0f" : "%g", along->edges[bin]);
    g_ascii_formatd(high, sizeof high, "%g", along->edges[bin + 1]);
    g_string_append(to, to->len ? ", " : "");
    if (along->labels)
        g_string_append(to, along->labels[bin]);
    else if (along->kind == VSP_BINS_INTEGER)
        g_string_append_printf(to, "%s = %s", along->name, low);
    else
        g_string_append_printf(to, "%s from %s to %s", along->name, low, high);
}

/* The axes that aren't drawn part a histogram into curves or images. */
typedef struct {
    const vsp_histogram_axis *axes[VSP_MAX_AXES];
    uint32_t rank;
    size_t count;
} parts;

static parts find_parts(const vsp_histogram *from, uint32_t drawn, bool with_labels)
{
    parts self = {.count = 1};

    for (uint32_t i = 0; i < from->rank; i++) {
        if (i < from->label_axes ? with_labels : i >= from->label_axes + drawn) {
            self.axes[self.rank++] = &from->axes[i];
            self.count *= from->axes[i].bins;
        }
    }
    return self;
}

/* Returns that part's name, and sets `first` to its first cell. */
static char *locate_part(const parts *self, size_t index, size_t *first)
{
    GString *name = g_string_new(NULL);
    size_t later = self->count;

    *first = 0;
    for (uint32_t i = 0; i < self->rank; i++) {
        later /= self->axes[i]->bins;

        const uint32_t bin = (uint32_t)(index / later % self->axes[i]->bins);
        describe_bin(name, self->axes[i], bin);
        *first += offset_of(self->axes[i], bin);
    }
    return g_string_free(name, false);
}

static panel *curves_of(const vsp_histogram *from, bool is_stacked)
{
    const vsp_histogram_axis *x = &from->axes[from->label_axes];
    const parts all = find_parts(from, 1, !is_stacked);
    panel *self = panel_new(PANEL_STEPS);

    self->x = extent_of(x, self->categories);
    self->is_floating = from->kind == VSP_HISTOGRAM_PROFILE;
    count_entries(self, from, 0);
    for (size_t part = 0, first; part < all.count; part++) {
        g_autofree char *name = locate_part(&all, part, &first);
        series *added = panel_add_series(self, name);
        added->is_points = has_means(from);
        added->is_stacked = is_stacked;
        for (uint32_t i = 0; i < x->bins; i++)
            add_cell(self, from, first + offset_of(x, i), (cell){edge_of(x, i), edge_of(x, i + 1)});
    }
    return self;
}

static panel *image_of(const vsp_histogram *from, size_t first)
{
    const vsp_histogram_axis *x = &from->axes[from->label_axes], *y = x + 1;
    panel *self = panel_new(PANEL_IMAGE);

    self->x = extent_of(x, self->categories);
    self->y = extent_of(y, self->y_categories);
    self->is_floating = has_means(from);
    if (from->rank == from->label_axes + 2)
        count_entries(self, from, first / (from->cells / from->slices));
    panel_add_series(self, "");
    for (uint32_t i = 0; i < x->bins; i++) {
        for (uint32_t k = 0; k < y->bins; k++)
            add_cell(self, from, first + offset_of(x, i) + offset_of(y, k),
                     (cell){edge_of(x, i), edge_of(x, i + 1), edge_of(y, k), edge_of(y, k + 1)});
    }
    return self;
}

size_t histogram_panels(const vsp_histogram *from, bool is_stacked, size_t most, GPtrArray *panels)
{
    const vsp_histogram_axis *x = &from->axes[from->label_axes];
    const uint32_t rank = from->rank - from->label_axes;
    const parts all = find_parts(from, 2, true);

    if (!from->cells || !all.count) {
        g_ptr_array_add(panels, panel_new(PANEL_STEPS));
        return 0;
    }
    if (rank == 1 || (rank == 2 && x[1].labels && (is_stacked || !x->labels))) {
        g_ptr_array_add(panels, curves_of(from, is_stacked));
        return 0;
    }
    for (size_t part = 0, first; part < MIN(all.count, most); part++) {
        char *name = locate_part(&all, part, &first);
        panel *image = image_of(from, first);
        image->title = name;
        g_ptr_array_add(panels, image);
    }
    return all.count - MIN(all.count, most);
}
