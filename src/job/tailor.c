#include "job/tailor.h"

#include "base/registry.h"
#include "conditions/survey.h"
#include "job/factory_type.h"

struct vsp_tailor {
    const vsp_params *params;
    const vsp_job *job;
    const GPtrArray *varied;
    tailored_type *made;
};

const vsp_params *vsp_tailor_params(const vsp_tailor *tailor)
{
    return tailor->params;
}

const char *vsp_tailor_name(const vsp_tailor *tailor)
{
    return nominal_name(tailor->params->section->name);
}

static const section *find_condition(const vsp_tailor *self, const char *name)
{
    const section *found = job_find(self->job, name);

    for (guint i = 0; !found && i < self->varied->len; i++)
        found = g_str_equal(((const section *)self->varied->pdata[i])->name, name) ? self->varied->pdata[i] : NULL;
    return found && found->kind == SECTION_CONDITION ? found : NULL;
}

bool vsp_tailor_visit(vsp_tailor *tailor, const char *name, vsp_payload_visitor visit, void *data, vsp_error **error)
{
    const section *from = tailor->params->section;
    const vsp_item *item = tailor->made->original->items;

    while (item->kind && !(item->flags & VSP_ITEM_MAY_BE_FILE && g_str_equal(item->name, name)))
        item++;
    if (!item->kind)
        return type_refuse(tailor->made->original, from, error, "it has no CONDITION_OR_FILE \"%s\".", name);

    g_autofree char *given = section_text(from, name);
    const section *found = find_condition(tailor, given ? given : name);
    if (!found && !given)
        return section_refuse(from, NULL, error, "factory \"%s\" needs `%s = FILE`, or `%s = CONDITION`.", from->name,
                              name, name);
    if (!found)
        return vsp_param_refuse(tailor->params, name, error,
                                "the job has no [condition %s]. A file is named with its ending.", given);

    const vsp_schema table = {nominal_name(found->name), item->schema->columns, item->schema->count};
    return condition_survey(found, &table, visit, data, error) ||
           vsp_error_prefix(error, "%s: %s.%s: ", section_place(from, name), from->name, name);
}

static size_t count_items(const vsp_item *items)
{
    size_t count = 0;

    while (items[count].kind)
        count++;
    return count;
}

void vsp_tailor_add(vsp_tailor *tailor, const vsp_item *items, void *state, void (*destroy)(void *))
{
    tailored_type *self = tailor->made;
    const size_t own = count_items(self->original->items), added = count_items(items);
    vsp_item *all = g_new(vsp_item, own + added + 1);

    memcpy(all, self->original->items, own * sizeof *all);
    memcpy(all + own, items, (added + 1) * sizeof *all);
    self->type.items = all;
    self->state = state;
    self->destroy = destroy;
}

void tailored_type_free(tailored_type *self)
{
    if (self->destroy)
        self->destroy(self->state);
    if (self->type.items != self->original->items)
        g_free((vsp_item *)self->type.items);
    g_free(self);
}

bool type_tailor(const vsp_factory_type *type, const section *from, const vsp_job *job, const GPtrArray *varied,
                 tailored_type **made, vsp_error **error)
{
    const vsp_item *item = type->items;

    while (item->kind && item->kind != VSP_ITEM_TAILOR)
        item++;
    if (!item->kind)
        return true;

    g_autoptr(vsp_params) params = params_new(from);
    vsp_tailor tailor = {params, job, varied, g_memdup2(&(tailored_type){*type, type}, sizeof(tailored_type))};
    if (params_declare(params, type->items, error) && ((vsp_tailor_function)item->function)(&tailor, error)) {
        *made = tailor.made;
        return true;
    }
    tailored_type_free(tailor.made);
    return type_refuse(type, from, error, "its TAILOR failed.");
}

static void add_file_condition(vsp_job *job, section *reader, const char *key)
{
    const setting *given = section_find(reader, key);
    g_autofree char *path = section_text(reader, key);

    if (!path || is_name(path))
        return;

    g_autoptr(GString) name = g_string_new(NULL), files = g_string_new(NULL);
    g_string_printf(name, "%s_%s", reader->name, key);
    while (job_find(job, name->str))
        g_string_append_c(name, '_');
    list_append_quoted(files, path);

    section *added = section_new(SECTION_CONDITION, name->str, given->place);
    g_ptr_array_add(job->sections, added);
    section_set(added, &(setting){"file", files->str, given->place, given->folder});
    section_set(reader, &(setting){(char *)key, name->str, given->place, NULL, given->overrides});
}

/* A type that isn't there is refused when the job is declared. */
void job_add_file_conditions(vsp_job *job)
{
    for (guint i = 0; i < job->sections->len; i++) {
        section *one = JOB_SECTION(job, i);
        g_autofree char *name = section_text(one, "type");
        const vsp_factory_type *type =
            one->kind == SECTION_FACTORY ? registry_find(VSP_KIND_FACTORY, name ? name : one->name, NULL) : NULL;
        for (const vsp_item *item = type ? type->items : NULL; item && item->kind; item++) {
            if (item->flags & VSP_ITEM_MAY_BE_FILE)
                add_file_condition(job, one, item->name);
        }
    }
}
