#include "plan/factory.h"

#include "recipe/request.h"

struct vsp_setup {
    factory *factory;
    GHashTable *properties;
};

factory *factory_new(const declared_factory *declared)
{
    factory *self = g_new(factory, 1);

    *self = (factory){g_strdup(declared->name),   declared,
                      .role = declared->role,     .condition = declared->condition,
                      .ports = g_ptr_array_new(), .map_port = NO_PORT};
    self->state = declared->tailored ? declared->tailored->state : NULL;
    return self;
}

void factory_free(factory *self)
{
    if (!self)
        return;
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT && !self->borrows_recipes; kind++) {
        for (device_kind later = kind + 1; later < KIND_COUNT; later++)
            self->recipes[later] = self->recipes[later] == self->recipes[kind] ? NULL : self->recipes[later];
        recipe_free(self->recipes[kind]);
    }
    if (self->destroy_state)
        self->destroy_state(self->state);
    choice_clear(&self->devices);
    g_ptr_array_unref(self->ports);
    g_free(self->name);
    g_free(self);
}

bool factory_report_logs(const factory *self, vsp_runtime *runtime, vsp_error **logs, bool fatal, vsp_error **error)
{
    g_autofree char *what = g_strdup_printf("%s \"%s\"", factory_word(self), self->name);

    for (const device *on = runtime->devices; on < runtime->devices + runtime->count; on++) {
        g_autoptr(vsp_error) log = logs[on->index];
        if (log && fatal)
            vsp_error_set(error, vsp_error_get_code(log), "%s doesn't compile for %s: %s", what, on->name,
                          vsp_error_message(log));
        else if (log)
            runtime_warn_of_log(runtime, what, on, log);
    }
    return !fatal;
}

bool factory_set_up(factory *self, GHashTable *properties, vsp_error **error)
{
    vsp_setup setup = {self, properties};

    FOR_EACH_ITEM(item, self->declared->type) {
        g_autoptr(vsp_error) problem = NULL;
        if (item->kind != VSP_ITEM_SETUP || ((vsp_setup_function)item->function)(&setup, &problem))
            continue;
        /* vsp_param_refuse() has named the place already. */
        g_autofree char *key = g_strconcat(": ", self->declared->section->name, ".", NULL);
        if (problem && strstr(vsp_error_message(problem), key))
            return error_copy(error, problem);
        return section_refuse(self->declared->section, NULL, error, "%s \"%s\": %s", factory_word(self), self->name,
                              problem ? vsp_error_message(problem) : "its set-up failed.");
    }
    return true;
}

const vsp_params *vsp_setup_params(const vsp_setup *setup)
{
    return setup->factory->declared->params;
}

bool vsp_setup_has(const vsp_setup *setup, const char *name)
{
    const declaration *found = declaration_find(setup->factory->declared, name);

    return found && declaration_is_read(found) && found->count;
}

bool vsp_setup_property(const vsp_setup *setup, const char *name, double *value)
{
    const double *found = g_hash_table_lookup(setup->properties, name);

    if (found)
        *value = *found;
    return found != NULL;
}

/* The output of "NAME" or "NAME.COLUMN", or NULL. */
static declaration *find_output(const vsp_setup *setup, const char *name)
{
    g_autofree char *table = g_strndup(name, strcspn(name, "."));
    declaration *found = declaration_find(setup->factory->declared, table);

    return found && declaration_is_output(found) ? found : NULL;
}

bool vsp_setup_omit(vsp_setup *setup, const char *name)
{
    declaration *found = find_output(setup, name);

    if (found)
        found->omitted = !strchr(name, '.');
    return found && (found->omitted || layout_omit(found->layout, strchr(name, '.') + 1));
}

bool vsp_setup_drop(vsp_setup *setup, const char *name)
{
    declaration *found = strchr(name, '.') ? find_output(setup, name) : NULL;

    return found && layout_remove(found->layout, strchr(name, '.') + 1);
}

const char *vsp_setup_given(const vsp_setup *setup, const char *name, size_t index)
{
    const declaration *found = declaration_find(setup->factory->declared, name);

    return found && found->given && index < found->given->len ? found->given->pdata[index] : NULL;
}

vsp_type vsp_setup_given_type(const vsp_setup *setup, const char *name, size_t index)
{
    const declaration *found = declaration_find(setup->factory->declared, name);

    for (guint i = 0; found && found->picks && i < found->picks->len; i++) {
        const column_pick *pick = AT(found->picks, column_pick, i);
        if (index < pick->count)
            return PORT(setup->factory, found->port)->layout->columns[pick->column].type;
        index -= pick->count;
    }
    return 0;
}

bool vsp_setup_categorize(vsp_setup *setup, const char *name, const char *const *categories)
{
    declaration *found = declaration_find(setup->factory->declared, name);

    if (!found || !found->categories)
        return false;
    g_strfreev(found->categories);
    found->categories = g_strdupv((char **)categories);
    return true;
}

bool vsp_setup_compute(vsp_setup *setup, const char *name, const void *values, size_t count)
{
    return params_compute(setup->factory->declared->params, name, values, count);
}

void *vsp_setup_kept(const vsp_setup *setup)
{
    return setup->factory->state;
}

void vsp_setup_keep(vsp_setup *setup, void *state, void (*destroy)(void *))
{
    factory *self = setup->factory;

    if (self->destroy_state)
        self->destroy_state(self->state);
    self->state = state;
    self->destroy_state = destroy;
}
