#include "run/expressions.h"

#include <vesper/inspect.h>

#include "distribute/shard.h"
#include "expr/translation.h"
#include "job/variation.h"
#include "stream/job_source.h"

static bool open_source_for(vsp_plan *self, const GPtrArray *translations, vsp_error **error)
{
    for (guint i = 0; i < translations->len; i++) {
        if (!translation_find_needs(translations->pdata[i], &self->options, error))
            return false;
    }
    self->source = source_of_job(self->job, error);
    if (!self->source || !plan_check_divisible_source(self, error))
        return false;
    self->source->tolerated = self->options.tolerated;
    for (guint i = 0; i < translations->len; i++)
        translation_add_wanted(translations->pdata[i], self->source->wanted);
    if (source_open(self->source, error))
        return true;
    /* Each may find a better message, and the job's own comes first. */
    for (guint i = translations->len; i--;)
        translation_explain(translations->pdata[i], error);
    return false;
}

/* Each variant is a whole job, and they share the source. */
bool plan_translate_expressions(vsp_plan *self, vsp_error **error)
{
    g_autoptr(GPtrArray) translations = g_ptr_array_new_with_free_func((GDestroyNotify)translation_free);
    bool has_any = false;

    for (guint i = 0; i <= self->variants->len; i++) {
        translation *said = translation_new(i ? VARIANT(self->variants, i - 1)->job : self->job, &self->options, error);
        if (!said)
            return false;
        g_ptr_array_add(translations, said);
        has_any |= !translation_is_empty(said);
    }
    if (!has_any || !open_source_for(self, translations, error))
        return !has_any;

    const source_description source = source_describe(self->source);
    for (guint i = 0; i < translations->len; i++) {
        if (!translation_finish(translations->pdata[i], &source, self->runtime, error))
            return false;
    }
    return true;
}

bool vsp_plan_save_expressions(const vsp_plan *plan, unsigned *count, vsp_error **error)
{
    return job_save_expressions(plan->declared, count, error);
}
