/* How many events pass each of a series of filters, and all those before it. */
#include "bins.h"

VSP_STEP(count_survivors, VERDICTS(cuts), OPTIONAL_COLUMN(weight), PARAM(uint32_t, stages, COMPUTED),
         FOLD(bin_count, counts, stages), FOLD(bin_weights, sums, has(weight) * stages))
{
    VSP_FOR_EVENTS(event) {
        if (vsp_present(weight) && vsp_count(weight, event) != 1) {
            vsp_fail(event, "`weight` must have one row in each event of a cut flow.");
            continue;
        }
        bool survives = true;
        for (uint32_t stage = 0; survives; stage++) {
            vsp_atomic_add(&counts.count[stage], 1);
            if (vsp_present(weight)) {
                double w = weight.value[vsp_first(weight, event)];
                vsp_compact_sum_add(&sums.sum_w[stage], w);
                vsp_compact_sum_add(&sums.sum_w2[stage], w * w);
            }
            survives = stage < cuts.count && vsp_count(cuts.at[stage], event) &&
                       cuts.at[stage].accept[vsp_first(cuts.at[stage], event)];
        }
    }
}

#ifndef VSP_DEVICE
#include <glib.h>

VSP_TABLE(survivors, (vsp_text, cut), (uint64_t, count), (double, sum_w), (double, sum_w2), (double, of_previous),
          (double, of_all));

/* Keeps the stages' labels. */
static bool name_stages(vsp_setup *setup, vsp_error **error)
{
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    const char *name;

    vsp_setup_keep(setup, labels, (GDestroyNotify)g_ptr_array_unref);
    g_ptr_array_add(labels, g_strdup("(all)"));
    while ((name = vsp_setup_given(setup, "cuts", labels->len - 1))) {
        /* A variation's own filter has its label after an "@", and the stage is the same. */
        g_autofree char *label = g_strndup(name, strcspn(name, "@"));
        if (g_ptr_array_find_with_equal_func(labels, label, g_str_equal, NULL))
            return vsp_param_refuse(vsp_setup_params(setup), "cuts", error, "\"%s\" is there twice.", label);
        g_ptr_array_add(labels, g_steal_pointer(&label));
    }
    vsp_setup_compute(setup, "stages", &labels->len, 1);
    return vsp_setup_has(setup, "weight") || vsp_setup_omit(setup, "sums");
}

static bool omit_sums(vsp_setup *setup, vsp_error **error)
{
    if (!vsp_setup_kept(setup))
        return vsp_error_set(error, VSP_ERROR_USAGE, "it only finishes a factory of the type `cutflow`.");
    return vsp_setup_has(setup, "sums") ||
           (vsp_setup_omit(setup, "self.sum_w") && vsp_setup_omit(setup, "self.sum_w2"));
}

static double fraction(double part, double whole)
{
    return whole == 0 || isnan(part / whole) ? NAN : part / whole;
}

VSP_HOST_FACTORY(cutflow_result, HELP("finishes a cut flow"), SETUP(omit_sums), IN(bin_count, counts),
                 OPTIONAL_IN(bin_sums, sums), OUT_LIKE(survivors, self, counts))
{
    const GPtrArray *labels = vsp_state();

    for (uint32_t row = 0; row < self.rows; row++) {
        self.cut[row] = vsp_keep_text(labels->pdata[row]);
        self.count[row] = counts.count[row];
        self.sum_w[row] = sums.rows ? sums.sum_w[row] : (double)counts.count[row];
        self.sum_w2[row] = sums.rows ? sums.sum_w2[row] : 0;
        self.of_previous[row] = fraction(self.sum_w[row], self.sum_w[row ? row - 1 : 0]);
        self.of_all[row] = fraction(self.sum_w[row], self.sum_w[0]);
    }
}

VSP_FACTORY(cutflow, HELP("counts the events that pass each filter and all those before it"), SETUP(name_stages),
            STEP(count_survivors), FINISH(cutflow_result));
#endif
