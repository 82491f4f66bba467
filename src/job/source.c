#include "job/source.h"

#include "base/registry.h"

const vsp_source_type *source_type_of(const section *from, vsp_error **error)
{
    g_autofree char *name = section_text(from, "type");
    const setting *files = section_find(from, "files");
    g_auto(GStrv) paths = split_list(files ? files->value : "");

    if (!name && !*paths && from->given_type)
        return from->given_type;
    if (!name && !*paths) {
        section_refuse(from, "files", error,
                       "the %s has no input. Give [%s%s] some `files`, or a `type` that needs none.",
                       is_first_source(from) ? "job" : "section", is_first_source(from) ? "" : "source ", from->name);
        return NULL;
    }
    const vsp_source_type *type =
        name ? registry_find(VSP_KIND_SOURCE, name, error) : registry_find_for_file(VSP_KIND_SOURCE, *paths, error);
    if (!type)
        vsp_error_prefix(error, "%s: ", section_place(from, name ? "type" : "files"));
    return type;
}

static void clear_wanted(void *data)
{
    layout_free(((wanted_table *)data)->layout);
    layout_free(((wanted_table *)data)->typed);
    g_ptr_array_unref(((wanted_table *)data)->written);
    g_ptr_array_unref(((wanted_table *)data)->indexed);
}

GArray *wanted_tables_new(void)
{
    GArray *self = g_array_new(false, false, sizeof(wanted_table));

    g_array_set_clear_func(self, clear_wanted);
    return self;
}

const wanted_table *wanted_tables_find(const GArray *self, const char *name)
{
    for (guint i = 0; i < self->len; i++) {
        if (g_str_equal(AT(self, wanted_table, i)->layout->schema.name, name))
            return AT(self, wanted_table, i);
    }
    return NULL;
}

/* Factories that disagree about a column are refused later, by name, when each is checked against the table. */
void wanted_tables_add(GArray *self, const char *name, const vsp_schema *columns, unsigned how)
{
    if (!wanted_tables_find(self, name))
        g_array_append_vals(self,
                            &(wanted_table){layout_new(name), layout_new(name),
                                            .written = g_ptr_array_new_with_free_func(g_free),
                                            .indexed = g_ptr_array_new_with_free_func(g_free)},
                            1);

    wanted_table *wanted = (wanted_table *)wanted_tables_find(self, name);
    wanted->whole |= !columns;
    wanted->required |= !(how & WANT_IF_PRESENT);
    if (!columns)
        g_ptr_array_add(wanted->written, g_strdup("*"));
    else
        layout_merge(wanted->layout, columns, NULL);
    if (columns && !(how & WANT_ANY_NUMBERS))
        layout_merge(wanted->typed, columns, NULL);
}

void wanted_tables_add_indexed(GArray *self, const char *name, const char *array)
{
    g_ptr_array_add(wanted_tables_find(self, name)->indexed, g_strdup(array));
}

void wanted_tables_add_written(GArray *self, const char *name, const GPtrArray *patterns, unsigned how)
{
    wanted_tables_add(self, name, &(vsp_schema){0}, how);

    wanted_table *wanted = (wanted_table *)wanted_tables_find(self, name);
    wanted->whole = true;
    for (guint i = 0; i < patterns->len; i++)
        g_ptr_array_add(wanted->written, g_strdup(patterns->pdata[i]));
}

bool source_add_joined(const source_description *self, const char *name, GPtrArray *names)
{
    const guint before = names->len;

    for (guint i = 0; self->stems && i < self->stems->len; i++) {
        if (g_str_equal(self->stems->pdata[i], name))
            g_ptr_array_add(names, (char *)((const layout *)self->layouts->pdata[i])->schema.name);
    }
    return names->len > before;
}
