#include "compare.h"

#include <float.h>

static bool refuse_bins(const series *one, const series *other, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" and \"%s\" have different bins.", one->label, other->label);
}

static bool is_same_bin(const cell *one, const cell *other)
{
    return one->x_low == other->x_low && one->x_high == other->x_high;
}

static bool add_layer(series *layer, const series *below, vsp_error **error)
{
    if (layer->cells->len != below->cells->len)
        return refuse_bins(below, layer, error);
    for (guint i = 0; i < layer->cells->len; i++) {
        cell *one = &g_array_index(layer->cells, cell, i), *under = &g_array_index(below->cells, cell, i);
        if (!is_same_bin(one, under))
            return refuse_bins(below, layer, error);
        one->value = CLAMP(one->value + under->value, -DBL_MAX, DBL_MAX);
        one->above = one->below = fmin(hypot(one->above, under->above), DBL_MAX);
    }
    return true;
}

static void make_points(series *self)
{
    GArray *filled = g_array_new(false, false, sizeof(cell));

    EACH(one, self) {
        if (self->is_points || one->value != 0)
            g_array_append_val(filled, *one);
    }
    g_array_unref(self->cells);
    self->cells = filled;
    self->is_points = true;
}

bool panel_stack(panel *self, vsp_error **error)
{
    const series *top = NULL;
    guint pens = 0;
    bool has_ink = false;

    for (guint i = 0; i < self->series->len; i++) {
        series *one = SERIES(self, i);
        if (one->is_stacked && top && !add_layer(one, top, error))
            return false;
        top = one->is_stacked ? one : top;
    }
    for (guint i = 0; i < self->series->len; i++) {
        series *one = SERIES(self, i);
        const bool lies_on_stack = top && !one->is_stacked;
        one->pen = lies_on_stack && !has_ink ? INK_PEN : pens++;
        has_ink |= lies_on_stack;
        if (lies_on_stack)
            make_points(one);
    }
    return true;
}

/* Either may lack cells that the other has. The errors are those of the numerator alone. */
static bool divide(series *to, const series *numerator, const series *reference, vsp_error **error)
{
    const cell *base = (const cell *)reference->cells->data, *end = base + reference->cells->len;

    EACH(one, numerator) {
        while (base < end && base->x_high <= one->x_low)
            base++;
        if (base == end || base->x_low >= one->x_high)
            continue;
        if (!is_same_bin(one, base))
            return refuse_bins(reference, numerator, error);

        const cell ratio = {one->x_low, one->x_high, .value = one->value / base->value, one->below / fabs(base->value),
                            one->above / fabs(base->value)};
        if (isfinite(ratio.value) && isfinite(ratio.below) && isfinite(ratio.above))
            g_array_append_val(to->cells, ratio);
    }
    return true;
}

/* It has 1, and every ratio. */
static axis range_of(const panel *ratios)
{
    double low = 0.99, high = 1.01;

    for (guint i = 0; i < ratios->series->len; i++) {
        EACH(one, SERIES(ratios, i)) {
            low = fmin(low, one->value);
            high = fmax(high, one->value);
        }
    }

    const double margin = 0.15 * high - 0.15 * low;
    return (axis){fmax(low - margin, -DBL_MAX), fmin(high + margin, DBL_MAX)};
}

bool panel_add_ratio(panel *self, const double *range, vsp_error **error)
{
    if (self->kind != PANEL_STEPS || self->series->len < 2)
        return true;

    const series *reference = SERIES(self, 0);
    for (guint i = 0; i < self->series->len; i++)
        reference = SERIES(self, i)->is_stacked ? SERIES(self, i) : reference;

    panel *ratios = self->ratio = panel_new(PANEL_STEPS);
    ratios->is_floating = true;
    ratios->errors = self->errors;
    ratios->y_label = g_strdup("ratio");
    for (guint i = 0; i < self->series->len; i++) {
        const series *one = SERIES(self, i);
        if (one == reference || one->is_stacked)
            continue;

        series *added = panel_add_series(ratios, "");
        added->pen = one->pen;
        added->is_points = one->is_points;
        if (!divide(added, one, reference, error))
            return false;
    }
    ratios->y = range ? (axis){range[0], range[1]} : range_of(ratios);
    if (!ratios->series->len)
        g_clear_pointer(&self->ratio, panel_free);
    return true;
}
