#include "plan/planner.h"

#include "job/variation.h"
#include "plan/placement.h"
#include "plan/wiring.h"

GArray *plan_find_wanted(const declared_job *declared, vsp_error **error)
{
    g_auto(job_order) order = {0};

    return job_order_find(&order, declared, error) ? g_array_ref(order.wanted) : NULL;
}

static bool wire(job_plan *self, vsp_error **error)
{
    g_auto(job_order) order = {0};
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) needed = g_ptr_array_new(), guards = g_ptr_array_new();
    draft state = {self, &order, needed, tables, guards, error};

    return job_order_find(&order, self->declared, error) && wire_job(&state) && wire_skipping(&state);
}

void plan_set_up_factories(declared_job *declared, const source_description *source, const vsp_runtime *runtime)
{
    g_autoptr(job_plan) trial = plan_alloc(declared, source, runtime);

    wire(trial, NULL);
}

static char *write_configuration(const job_plan *self)
{
    GString *text = g_string_new(NULL);

    params_write(self->params, text);
    for (guint i = 0; i < self->source.sections->len; i++)
        params_write(SOURCE_SECTION(&self->source, i)->params, text);
    for (guint i = 0; i < self->conditions->list->len; i++) {
        if (!PLAN_CONDITION(self, i)->inputs && plan_reads_condition(self, PLAN_CONDITION(self, i)) &&
            !strchr(PLAN_CONDITION(self, i)->name, '@'))
            params_write(PLAN_CONDITION(self, i)->params, text);
    }
    g_string_append(text, self->job->expressions ? self->job->expressions : "");
    for (guint i = 0; i < self->order->len; i++) {
        if (FACTORY(self, i)->role == ROLE_MAIN && !FACTORY(self, i)->declared->section->is_generated &&
            !strchr(FACTORY(self, i)->name, '@'))
            params_write(FACTORY(self, i)->declared->params, text);
    }
    variations_write(self->job, text);
    for (guint i = 0; i < self->sinks->len; i++)
        params_write(PLAN_SINK(self, i)->declared->params, text);
    g_string_truncate(text, text->len - 1);

    g_autofree char *raw = g_string_free(text, false);
    return g_utf8_make_valid(raw, -1);
}

/* A merge wires all sinks, so that it numbers the folds as its shards did, but it writes only one. */
static void keep_merged_sink(job_plan *self)
{
    for (guint i = self->sinks->len; job_merges_results(self->job) && i--;) {
        if (!g_str_equal(PLAN_SINK(self, i)->declared->params->section->name, self->job->merged_sink))
            g_array_remove_index(self->sinks, i);
    }
}

job_plan *plan_new(declared_job *declared, const source_description *source, const vsp_runtime *runtime,
                   vsp_error **error)
{
    g_autoptr(job_plan) self = plan_alloc(declared, source, runtime);

    if (!wire(self, error) || (!vsp_param_integer(self->params, "resume") && !plan_check_effects(self, error)) ||
        !plan_place(self, error))
        return NULL;
    if (self->options.validates)
        plan_add_validation(self);
    for (guint i = 0; i < self->order->len; i++)
        ((factory *)self->order->pdata[i])->index = i;
    self->configuration = write_configuration(self);
    keep_merged_sink(self);
    return g_steal_pointer(&self);
}
