/* Where each factory may run, and where the job would like it to. */
#include "graph/plan.h"

static bool has_double(const recipe *steps)
{
    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i);
        for (uint32_t k = 0; table->made && k < table->layout->all_columns; k++) {
            if (table->layout->columns[k].type == VSP_DOUBLE)
                return true;
        }
    }
    return false;
}

const char *placement_obstacle(const factory *self, const device *on)
{
    if (!self->recipes[on->kind])
        return self->host_only && on->kind != KIND_CPU ? self->host_only : "it has only native code for other devices";
    return on->has_double || !has_double(self->recipes[on->kind]) ? NULL : "it needs double precision";
}

/* Also notes which kinds the key names, whether or not they have workers. */
static bool find_devices(const vsp_plan *plan, const section *from, device_set *found, bool kinds[KIND_COUNT],
                         vsp_error **error)
{
    const setting *given = section_find(from, "on");
    g_autofree char *text = g_strdelimit(g_strdup(given ? given->value : ""), ",", ';');
    g_auto(GStrv) names = split_list(text);

    *found = 0;
    for (char **name = names; *name; name++) {
        device_set one;
        if (!runtime_find(plan->runtime, *name, &one, error))
            return vsp_error_prefix(error, "%s: ", section_place(from, "on"));
        *found |= one;
        for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++)
            kinds[kind] |= !g_ascii_strncasecmp(*name, device_kind_name(kind), strlen(device_kind_name(kind)));
    }
    return true;
}

static bool refuse_placement(const vsp_plan *plan, const factory *one, device_set wanted, vsp_error **error)
{
    g_autofree char *all = runtime_names(plan->runtime, runtime_devices(plan->runtime));
    g_autofree char *on = section_text(one->section, "on");

    if (!wanted)
        return section_refuse(one->section, "on", error, "%s \"%s\" must run on %s, but the workers are: %s.",
                              factory_word(one), one->name, on, all);

    const device *first = &plan->runtime->devices[__builtin_ctz(wanted)];
    g_autofree char *names = runtime_names(plan->runtime, wanted);
    return section_refuse(one->section, "on", error, "%s \"%s\" can't run on %s: %s.%s", factory_word(one), one->name,
                          names, placement_obstacle(one, first), on ? "" : " Add workers that it can use.");
}

static bool place(const vsp_plan *plan, factory *one, device_set preferred, const bool kinds[KIND_COUNT],
                  vsp_error **error)
{
    g_autofree char *on = section_text(one->section, "on");
    device_set wanted = runtime_devices(plan->runtime);
    bool own_kinds[KIND_COUNT] = {0};

    one->pinned = on != NULL;
    if (on && !find_devices(plan, one->section, &wanted, own_kinds, error))
        return false;
    for (unsigned i = 0; i < plan->runtime->count; i++) {
        if (wanted & DEVICE_BIT(i) && !placement_obstacle(one, &plan->runtime->devices[i]))
            one->allowed |= DEVICE_BIT(i);
    }
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT && !on; kind++)
        one->may_fall_back |= kinds[kind] && one->recipes[kind];
    one->preferred = on ? 0 : one->allowed & preferred;
    return one->allowed || refuse_placement(plan, one, wanted, error);
}

bool plan_place(vsp_plan *self, vsp_error **error)
{
    const char *on = vsp_param_text(self->params, "on");
    bool kinds[KIND_COUNT] = {0};
    device_set preferred;

    if (!find_devices(self, self->params->section, &preferred, kinds, error))
        return false;
    if (*on && !preferred)
        vsp_log(VSP_LOG_WARNING, "%s: there is no %s worker, so the job runs elsewhere.",
                section_place(self->params->section, "on"), on);
    for (guint i = 0; i < self->order->len; i++) {
        if (!place(self, FACTORY(self, i), preferred, kinds, error))
            return false;
    }
    return true;
}
