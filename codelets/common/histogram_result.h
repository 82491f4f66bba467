/* The host's part of histogram.c: it puts the bins beside the sums, and works out means and efficiencies. */
#include "histogram_keys.h"

#define AXIS_COLUMNS(prefix)                                                                                           \
    (double, prefix##low), (double, prefix##high), (double, prefix##value), (vsp_text, prefix##category)

VSP_TABLE(summed_moments, (double, w), (double, vsp_rest_w), (double, wy), (double, vsp_rest_wy), (double, wy2),
          (double, vsp_rest_wy2));
/* A result has only those of these columns that its keys call for. */
VSP_TABLE(bin, (vsp_text, weight), AXIS_COLUMNS(), AXIS_COLUMNS(x_), AXIS_COLUMNS(y_), AXIS_COLUMNS(z_),
          AXIS_COLUMNS(t_), (uint64_t, count), (double, sum_w), (double, sum_w2), (double, mean), (double, variance),
          (double, error), (uint64_t, passed), (double, passed_w), (double, passed_w2), (double, efficiency),
          (double, efficiency_low), (double, efficiency_high));

static void drop_unless(vsp_setup *setup, bool are_needed, const char *prefix, const char *columns)
{
    g_auto(GStrv) names = g_strsplit(are_needed ? "" : columns, " ", -1);

    for (char **name = names; *name; name++) {
        g_autofree char *whole = g_strconcat("self.", prefix, *name, NULL);
        vsp_setup_drop(setup, whole);
    }
}

/* Which of the five sets of columns an axis has. */
static uint32_t column_set(const histogram_shape *shape, uint32_t axis_index)
{
    return shape->rank == 1 ? 0 : axis_index + 1;
}

static bool choose_columns(vsp_setup *setup, vsp_error **error)
{
    static const char *const prefixes[MOST_AXES + 1] = {"", "x_", "y_", "z_", "t_"};
    const histogram_shape *shape = vsp_setup_kept(setup);
    const named_axis *axes[MOST_AXES + 1] = {0};

    if (!shape)
        return vsp_error_set(error, VSP_ERROR_USAGE, "it only finishes a factory of the type `histogram`.");
    for (uint32_t i = 0; i < shape->rank; i++)
        axes[column_set(shape, i)] = &shape->axes[i];
    for (uint32_t i = 0; i <= MOST_AXES; i++) {
        drop_unless(setup, axes[i] && axes[i]->edges && !axes[i]->is_integer, prefixes[i], "low high");
        drop_unless(setup, axes[i] && axes[i]->is_integer, prefixes[i], "value");
        drop_unless(setup, axes[i] && axes[i]->labels, prefixes[i], "category");
    }
    drop_unless(setup, shape->weight_labels, "", "weight");
    drop_unless(setup, shape->is_weighted, "", "sum_w sum_w2");
    drop_unless(setup, shape->is_profile, "", "mean variance error");
    drop_unless(setup, shape->is_efficiency, "", "passed efficiency efficiency_low efficiency_high");
    drop_unless(setup, shape->is_efficiency && shape->is_weighted, "", "passed_w passed_w2");

    const uint32_t cells = shape->slots * (shape->weight_labels ? g_strv_length(shape->weight_labels) : 1);
    return vsp_setup_compute(setup, "cells", &cells, 1);
}

typedef struct {
    double *low, *high, *value;
    vsp_text *category;
} axis_columns;

#define COLUMNS_OF(prefix) {self.prefix##low, self.prefix##high, self.prefix##value, self.prefix##category}

/* The lower edge of a slot, which is the upper edge of the one before. */
static double slot_edge(const named_axis *along, uint32_t slot)
{
    return slot == 0 ? -INFINITY : slot > along->bins + 1 ? INFINITY : along->edges[slot - 1];
}

/* `labels` has a text for each slot, and then that for NaN, which is the slot after the last. */
static void write_bin(axis_columns to, uint32_t row, const named_axis *along, uint32_t slot, const vsp_text *labels)
{
    const bool is_nan = slot == along->slots;

    if (along->labels) {
        to.category[row] = labels[slot];
    } else if (along->is_integer) {
        to.value[row] = is_nan ? NAN : slot > along->bins ? INFINITY : slot_edge(along, slot);
    } else {
        to.low[row] = is_nan ? NAN : slot_edge(along, slot);
        to.high[row] = is_nan ? NAN : slot_edge(along, slot + 1);
    }
}

/* a - factor × b, where a and b each have a rest, with the digits that remain when the two nearly cancel. */
static double subtract_multiple(double a, double a_rest, double factor, double b, double b_rest)
{
    return (a - factor * b) + ((a_rest - rest_of_product(factor, b)) - factor * b_rest);
}

/* Arithmetic gives a NaN a sign that depends on the processor. */
static double plain(double value)
{
    return isnan(value) ? NAN : value;
}

static void write_profile(VSP_OUT(bin) to, uint32_t row, VSP_IN(summed_moments) sums, double w2)
{
    const double w = sums.w[row], guess = sums.wy[row] / w;
    const double missing = subtract_multiple(sums.wy[row], sums.vsp_rest_wy[row], guess, w, sums.vsp_rest_w[row]);
    const double mean = w == 0 ? NAN : isfinite(guess) ? guess + missing / w : guess;
    double squares =
        subtract_multiple(sums.wy2[row], sums.vsp_rest_wy2[row], guess, sums.wy[row], sums.vsp_rest_wy[row]) -
        missing * mean;

    /* Less than this is the sums' own rounding, which is all that equal values leave. */
    squares = fabs(squares) < 0x1p-100 * fabs(sums.wy2[row]) ? 0 : squares;
    to.mean[row] = plain(mean);
    to.variance[row] = to.count[row] < 2 ? NAN : plain(squares / (w - w2 / w));
    to.error[row] = plain(sqrt(to.variance[row] * (w2 / w / w)));
}

/* Wilson's interval of one standard deviation, for the effective number of entries. */
static void write_efficiency(VSP_OUT(bin) to, uint32_t row, double passed, double w, double w2)
{
    const double p = w == 0 ? NAN : passed / w, inverse = w2 / w / w;
    const double middle = p + inverse / 2, reach = p < 0 || p > 1 ? NAN : sqrt((p * (1 - p) + inverse / 4) * inverse);

    to.efficiency[row] = plain(p);
    to.efficiency_low[row] = p == 0 ? 0 : plain((middle - reach) / (1 + inverse));
    to.efficiency_high[row] = p == 1 ? 1 : plain((middle + reach) / (1 + inverse));
}

VSP_HOST_FACTORY(histogram_result, HELP("finishes a histogram"), SETUP(choose_columns), IN(bin_count, counts),
                 OPTIONAL_IN(bin_sums, sums), OPTIONAL_IN(summed_moments, moments),
                 OPTIONAL_IN(bin_count, passed_counts), OPTIONAL_IN(bin_sums, passed_sums),
                 PARAM(uint32_t, cells, COMPUTED), OUT(bin, self, cells))
{
    const histogram_shape *shape = vsp_state();
    const axis_columns sets[] = {COLUMNS_OF(), COLUMNS_OF(x_), COLUMNS_OF(y_), COLUMNS_OF(z_), COLUMNS_OF(t_)};

    for (uint32_t i = shape->rank, stride = 1; i--; stride *= shape->axes[i].slots) {
        const named_axis *along = &shape->axes[i];
        g_autofree vsp_text *labels = along->labels ? g_new(vsp_text, along->bins + 2) : NULL;
        for (uint32_t k = 0; labels && k < along->bins + 2; k++)
            labels[k] = vsp_keep_text(k < along->bins ? along->labels[k] : k == along->bins ? "(other)" : "(NaN)");
        for (uint32_t row = 0; row < cells; row++) {
            uint32_t slot = row % shape->slots;
            write_bin(sets[column_set(shape, i)], row, along,
                      slot == shape->slots - 1 ? along->slots : slot / stride % along->slots, labels);
        }
    }
    for (uint32_t row = 0; row < cells; row++) {
        const uint32_t slot = row % shape->slots;
        double w = (double)(self.count[row] = counts.count[slot]), w2 = w;
        if (shape->weight_labels)
            self.weight[row] = slot ? self.weight[row - 1] : vsp_keep_text(shape->weight_labels[row / shape->slots]);
        if (shape->is_weighted) {
            w = self.sum_w[row] = sums.sum_w[row];
            w2 = self.sum_w2[row] = sums.sum_w2[row];
        }
        if (shape->is_profile)
            write_profile(self, row, moments, w2);
        if (!shape->is_efficiency)
            continue;

        double passed = (double)(self.passed[row] = passed_counts.count[slot]);
        if (shape->is_weighted) {
            passed = self.passed_w[row] = passed_sums.sum_w[row];
            self.passed_w2[row] = passed_sums.sum_w2[row];
        }
        write_efficiency(self, row, passed, w, w2);
    }
}
