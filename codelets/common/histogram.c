/* Histograms, profiles and efficiencies of up to four columns. docs/histograms.md gives the order of their rows. */
#include "bins.h"

VSP_TABLE(entry, (uint32_t, slot));
/* A variance is the small difference of these sums, so each has the digits of two doubles. */
VSP_TABLE(bin_moments, (vsp_compact_sum, w), (vsp_compact_sum, vsp_rest_w), (vsp_compact_sum, wy),
          (vsp_compact_sum, vsp_rest_wy), (vsp_compact_sum, wy2), (vsp_compact_sum, vsp_rest_wy2));

/* The row of another column that goes with a row of x. That column has as many rows in the event, or one for them all.
 * With any other number this is VSP_NONE. */
VSP_FUNCTION uint32_t row_beside(uint32_t first, uint32_t count, vsp_range rows_of_x, uint32_t row)
{
    return count == 1 ? first : count == rows_of_x.count ? first + row - rows_of_x.first : VSP_NONE;
}

#define EVENT_OF(row) (is_one_table ? 0 : vsp_event_of(x, row))
#define BESIDE(column, event, row)                                                                                     \
    (is_one_table || !vsp_present(column)                                                                              \
         ? (row)                                                                                                       \
         : row_beside(vsp_first(column, event), vsp_count(column, event), vsp_rows_of(x, event), row))
#define CHECK_ROWS(column, event)                                                                                      \
    if (vsp_present(column) && vsp_count(column, event) != 1 && vsp_count(column, event) != vsp_count(x, event))       \
    vsp_fail(event, "`" #column "` has neither as many rows as `x` in this event, nor one.")

/* Goes on from the slot that the earlier axes have given, which is VSP_NONE for an entry that is in no bin. */
VSP_FUNCTION uint32_t descend(uint32_t slot, axis along, VSP_GLOBAL const double *numbers,
                              VSP_IN(vsp_exact_number) column, uint32_t row)
{
    if (!vsp_present(column))
        return slot;
    if (slot == VSP_NONE || row == VSP_NONE || isnan(column.value[row]))
        return VSP_NONE;
    return slot * along.slots + slot_of(along, numbers, column.value[row], column.rest[row]);
}

VSP_STEP(locate_entries, EXACT_COLUMN(x), OPTIONAL_EXACT_COLUMN(y), OPTIONAL_EXACT_COLUMN(z), OPTIONAL_EXACT_COLUMN(t),
         PARAM_LIST(double, axes, COMPUTED), PARAM(uint32_t, slots, COMPUTED), PARAM(bool, is_one_table, COMPUTED),
         SCRATCH(entry, entries, x))
{
    axis along_x = axis_at(axes.at, 0), along_y = axis_at(axes.at, 1);
    axis along_z = axis_at(axes.at, 2), along_t = axis_at(axes.at, 3);

    if (is_plain(along_x) && !vsp_present(y)) {
        /* NaN comes out as the underflow. */
        double to_nan = slots - 1;
        VSP_FOR_ROWS(i, x)
            entries.slot[i] = (int32_t)(slot_by_steps(along_x, x.value[i]) + (isnan(x.value[i]) ? to_nan : 0.0));
    } else {
        VSP_FOR_ROWS(i, x) {
            uint32_t event = vsp_present(y) ? EVENT_OF(i) : 0, slot = descend(0, along_x, axes.at, x, i);
            slot = descend(slot, along_y, axes.at, y, BESIDE(y, event, i));
            slot = descend(slot, along_z, axes.at, z, BESIDE(z, event, i));
            slot = descend(slot, along_t, axes.at, t, BESIDE(t, event, i));
            entries.slot[i] = vsp_min(slot, slots - 1);
        }
    }
    if (!is_one_table && vsp_present(y)) {
        VSP_FOR_EVENTS(event) {
            CHECK_ROWS(y, event);
            CHECK_ROWS(z, event);
            CHECK_ROWS(t, event);
        }
    }
}

/* The first of the numbers in `weights` for a row of x, or VSP_NONE if the event has a wrong number of them. */
VSP_FUNCTION uint32_t first_weight(vsp_range given, uint32_t vector, bool may_be_by_row, vsp_range rows_of_x,
                                   uint32_t row)
{
    if (given.count == vector)
        return given.first;
    return may_be_by_row && given.count == (uint64_t)vector * rows_of_x.count
               ? given.first + (row - rows_of_x.first) * vector
               : VSP_NONE;
}

#define ADD_WEIGHT(to, cell, w)                                                                                        \
    do {                                                                                                               \
        vsp_compact_sum_add(&(to).sum_w[cell], w);                                                                     \
        vsp_compact_sum_add(&(to).sum_w2[cell], (w) * (w));                                                            \
    } while (0)

/* What a product lost in rounding. */
VSP_FUNCTION double rest_of_product(double a, double b)
{
    return isfinite(a * b) ? fma(a, b, -(a * b)) : 0;
}

#define ADD_MOMENTS(cell, weight, sample)                                                                              \
    do {                                                                                                               \
        double product = (weight) * (sample), rest = rest_of_product(weight, sample);                                  \
        vsp_compact_sum_add(&moments.w[cell], weight);                                                                 \
        vsp_compact_sum_add(&moments.wy[cell], product);                                                               \
        vsp_compact_sum_add(&moments.vsp_rest_wy[cell], rest);                                                         \
        vsp_compact_sum_add(&moments.wy2[cell], product *(sample));                                                    \
        vsp_compact_sum_add(&moments.vsp_rest_wy2[cell], rest_of_product(product, sample) + rest * (sample));          \
    } while (0)

#define CELLS (vector * slots)

VSP_STEP(add_entries, EXACT_COLUMN(x), IN(entry, entries), OPTIONAL_COLUMN(weight), OPTIONAL_COLUMNS(weights),
         OPTIONAL_COLUMN(profile), OPTIONAL_COLUMN(efficiency), PARAM(uint32_t, slots, COMPUTED),
         PARAM(uint32_t, vector, COMPUTED), PARAM(bool, is_one_table, COMPUTED), PARAM(bool, is_weighted, COMPUTED),
         PARAM(bool, may_be_by_row, COMPUTED), FOLD(bin_count, counts, slots),
         FOLD(bin_weights, sums, is_weighted *CELLS), FOLD(bin_moments, moments, has(profile) * CELLS),
         FOLD(bin_count, passed_counts, has(efficiency) * slots),
         FOLD(bin_weights, passed_sums, has(efficiency) * is_weighted * CELLS))
{
    if (!is_weighted && !vsp_present(profile) && !vsp_present(efficiency)) {
        VSP_FOR_ROWS(i, entries)
            vsp_atomic_add(&counts.count[entries.slot[i]], 1);
    } else {
        VSP_FOR_ROWS(i, entries) {
            uint32_t event = EVENT_OF(i), weight_row = BESIDE(weight, event, i);
            uint32_t sample_row = vsp_present(profile) ? BESIDE(profile, event, i) : BESIDE(efficiency, event, i);
            uint32_t first = vsp_present(weights) ? first_weight(vsp_rows_of(weights, event), vector, may_be_by_row,
                                                                 vsp_rows_of(x, event), i)
                                                  : 0;
            if (weight_row == VSP_NONE || sample_row == VSP_NONE || first == VSP_NONE)
                continue;

            double common = vsp_present(weight) ? weight.value[weight_row] : 1;
            double sample = vsp_present(profile)      ? profile.value[sample_row]
                            : vsp_present(efficiency) ? efficiency.value[sample_row]
                                                      : 0;
            bool passes = vsp_present(efficiency) && fabs(sample) > 0;
            uint32_t slot = isnan(sample) ? slots - 1 : entries.slot[i];
            vsp_atomic_add(&counts.count[slot], 1);
            if (passes)
                vsp_atomic_add(&passed_counts.count[slot], 1);
            for (uint32_t k = 0, cell = slot; k < vector; k++, cell += slots) {
                double w = vsp_present(weights) ? common * weights.value[first + k] : common;
                if (is_weighted)
                    ADD_WEIGHT(sums, cell, w);
                if (is_weighted && passes)
                    ADD_WEIGHT(passed_sums, cell, w);
                if (vsp_present(profile))
                    ADD_MOMENTS(cell, w, sample);
            }
        }
        VSP_FOR_EVENTS(event) {
            CHECK_ROWS(weight, event);
            CHECK_ROWS(profile, event);
            CHECK_ROWS(efficiency, event);
            if (vsp_present(weights) && first_weight(vsp_rows_of(weights, event), vector, may_be_by_row,
                                                     vsp_rows_of(x, event), vsp_first(x, event)) == VSP_NONE)
                vsp_fail(event, "`weights` has neither one vector of weights in this event, nor one for each row of "
                                "`x` in a list or an array. Its length is that of `weight_labels`, or `weight_count`.");
        }
    }
}

#ifndef VSP_DEVICE
#include "histogram_result.h"

#define AXIS_KEYS(prefix)                                                                                              \
    PARAM(uint32_t, prefix##bins, 0, "how many bins"),                                                                 \
        PARAM(double, prefix##low, "nan", "the first bin's lower edge"),                                               \
        PARAM(double, prefix##high, "nan", "the last bin's upper edge"),                                               \
        PARAM(vsp_text, prefix##scale, "", "linear, log or integer"),                                                  \
        PARAM_LIST(double, prefix##edges, "", "of bins of any widths"),                                                \
        PARAM_LIST(vsp_text, prefix##categories, "", "texts, or integers as in 11: electron; 13: muon")
#define HISTOGRAM_ITEMS                                                                                                \
    STEP(locate_entries), STEP(add_entries), AXIS_KEYS(), AXIS_KEYS(x_), AXIS_KEYS(y_), AXIS_KEYS(z_), AXIS_KEYS(t_),  \
        PARAM(bool, include_high, true, "whether an axis's last bin has its upper edge, or else the overflow"),        \
        PARAM_LIST(vsp_text, weight_labels, "", "a name for each of the `weights`"),                                   \
        PARAM(uint32_t, weight_count, 0, "how many rows `weights` has in each event"), FINISH(histogram_result)

static bool set_up_2d(vsp_setup *setup, vsp_error **error)
{
    return vsp_setup_has(setup, "y")
               ? histogram_set_up(setup, error)
               : vsp_param_refuse(vsp_setup_params(setup), "y", error, "it needs a column, as `y = TABLE.COLUMN`.");
}

VSP_FACTORY(histogram, HELP("counts the values of one to four columns in bins"), SETUP(histogram_set_up),
            HISTOGRAM_ITEMS);
VSP_FACTORY(histogram2d, HELP("a histogram that has `x` and `y`"), SETUP(set_up_2d), HISTOGRAM_ITEMS);
#endif
