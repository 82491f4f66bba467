#include "run/expressions.h"

#include <vesper/inspect.h>

#include "distribute/shard.h"
#include "expr/translation.h"
#include "stream/job_source.h"

bool plan_translate_expressions(vsp_plan *self, vsp_error **error)
{
    g_autoptr(translation) said = translation_new(self->job, &self->options, error);

    if (!said || translation_is_empty(said))
        return said != NULL;
    self->source = source_of_job(self->job, error);
    if (!self->source || !plan_check_divisible_source(self, error))
        return false;
    self->source->tolerated = self->options.tolerated;
    translation_add_wanted(said, self->source->wanted);
    if (!source_open(self->source, error)) {
        translation_explain(said, error);
        return false;
    }

    const source_description source = source_describe(self->source);
    return translation_finish(said, &source, self->runtime, error);
}

bool vsp_plan_save_expressions(const vsp_plan *plan, unsigned *count, vsp_error **error)
{
    return job_save_expressions(plan->job, count, error);
}
