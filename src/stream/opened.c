#include "stream/opened.h"

#include "conditions/providers.h"

/* A payload that holds for every event is loaded now, so that a wrong one is refused before the first. */
static bool open_condition(vsp_plan *self, condition *one, vsp_error **error)
{
    validity valid = ALWAYS;

    if (!one->used || one->inputs)
        return true;
    if (provider_open(self->conditions, one, error)) {
        if (!provider_is_constant(one))
            return true;
        vsp_payload *payload = condition_select(self->conditions, one, &(vsp_event_id){0}, &valid, error)
                                   ? condition_payload(self->conditions, one, NULL, NULL, error)
                                   : NULL;
        if (payload) {
            payload_release(self->conditions, payload);
            return true;
        }
    }
    return vsp_error_prefix(error,
                            "%s: ", section_place(one->params->section, condition_origin(one->params->section, NULL)));
}

bool opened_start_conditions(vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->conditions->list->len; i++) {
        if (!open_condition(self, CONDITION(self, i), error))
            return false;
    }
    return true;
}

static void add_paths(GPtrArray *paths, const vsp_params *params)
{
    for (guint i = 0; i < params->list->len; i++) {
        const param *one = params->list->pdata[i];
        for (char **path = one->texts; one->item->type == VSP_PATH && *path; path++)
            g_ptr_array_add(paths, *path);
    }
}

/* The paths of all files that the job reads. */
static GPtrArray *list_inputs(const vsp_plan *self)
{
    GPtrArray *paths = g_ptr_array_new();

    if (self->job->path)
        g_ptr_array_add(paths, self->job->path);
    for (guint i = 0; source_of_section(self->source, i); i++)
        add_paths(paths, source_of_section(self->source, i)->params);
    for (guint i = 0; i < self->conditions->list->len; i++) {
        add_paths(paths, CONDITION(self, i)->params);
        g_ptr_array_extend_and_steal(paths, provider_listed_files(CONDITION(self, i)));
    }
    for (guint i = 0; i < self->declared->factories->len; i++)
        add_paths(paths, DECLARED_FACTORY(self->declared, i)->params);
    return paths;
}

static bool check_file(const vsp_plan *self, guint index, vsp_error **error)
{
    vsp_sink *sink = SINK(self, index);
    g_autoptr(GPtrArray) inputs = list_inputs(self);

    for (guint i = 0; i < inputs->len; i++) {
        if (sink_replaces(sink, inputs->pdata[i]))
            return vsp_param_refuse(sink->params, "file", error, "it would overwrite %s, which the job reads.",
                                    (const char *)inputs->pdata[i]);
    }
    for (guint i = 0; i < index; i++) {
        const vsp_sink *other = SINK(self, i);
        if (other->target ? sink_replaces(sink, other->target)
                          : !g_strcmp0(other->path, "-") && !g_strcmp0(sink->path, "-"))
            return vsp_param_refuse(sink->params, "file", error, "sink \"%s\" writes there too.",
                                    other->params->section->name);
    }
    return true;
}

bool opened_prepare_sinks(vsp_plan *self, vsp_error **error)
{
    for (guint i = 0, planned = 0; i < self->sinks->len; i++) {
        vsp_sink *sink = SINK(self, i);
        if (!check_file(self, i, error))
            return false;
        /* The plan of a merge has only the sink that is merged. */
        if (planned == self->plan->sinks->len || PLAN_SINK(self->plan, planned)->declared->params != sink->params)
            continue;
        const plan_sink *wired = PLAN_SINK(self->plan, planned++);
        g_ptr_array_extend(sink->tables, wired->tables, NULL, NULL);
        sink->level = wired->scope->level->origin ? VSP_LEVEL_EVENT : wired->scope->phase;
        sink->source = self->source;
        sink->configuration = self->plan->configuration;
        for (guint k = 0; sink->series && k < sink->tables->len; k++) {
            if (LISTED(sink->tables, k)->layout->object_type)
                return vsp_param_refuse(sink->params, "new_file", error, "a batch of host objects can't be divided.");
        }
        if (sink->type->check && !sink->type->check(sink, error))
            return sink_blame(sink, error);
    }
    return true;
}

bool plan_check_requests(const vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->job->sections->len; i++) {
        if (!params_check_requests(JOB_SECTION(self->job, i), error))
            return false;
    }
    return true;
}
