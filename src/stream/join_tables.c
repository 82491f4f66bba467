/* Which of a job's tables each input of a join has, and under what names. */
#include "stream/join.h"

#define LAYOUT(source, index) ((const layout *)(source)->layouts->pdata[index])

/* The job's name for an input's table, but for its number. */
static char *stem_of(const vsp_source *input, const char *own)
{
    g_autofree char *key = g_strconcat("out.", own, NULL);
    char *given = section_text(input->params->section, key);

    return given ? given : g_strdup(own);
}

static char *name_in_job(const vsp_source *input, const char *own)
{
    g_autofree char *stem = stem_of(input, own);

    return input->numbered ? g_strdup_printf("%s%zu", stem, input->first_file) : g_steal_pointer(&stem);
}

/* The input's table that the job's name stands for, alone or with others. NULL if there is none. */
static const layout *table_for(const vsp_source *input, const char *name)
{
    for (guint i = 0; i < input->layouts->len; i++) {
        g_autofree char *stem = stem_of(input, LAYOUT(input, i)->schema.name),
                        *whole = name_in_job(input, LAYOUT(input, i)->schema.name);
        if (g_str_equal(stem, name) || g_str_equal(whole, name))
            return LAYOUT(input, i);
    }
    return NULL;
}

static void want_stem(vsp_source *input, const char *stem, const wanted_table *wanted, bool is_taken)
{
    const GPtrArray *settings = input->params->section->settings;
    g_autofree char *renamed = stem_of(input, stem);
    const char *own = g_str_equal(renamed, stem) ? stem : NULL;

    for (guint i = 0; i < settings->len; i++) {
        const setting *given = settings->pdata[i];
        g_autofree char *value = unquote(given->value);
        own = source_key_renames(given) && g_str_equal(value, stem) ? source_key_renames(given) : own;
    }
    if (!own)
        return;

    const unsigned how = wanted->required ? 0 : WANT_IF_PRESENT;
    wanted_tables_add(input->wanted, own, is_taken ? &(vsp_schema){0} : &wanted->layout->schema,
                      how | WANT_ANY_NUMBERS);
    if (!is_taken)
        wanted_tables_add(input->wanted, own, &wanted->typed->schema, how);
    for (guint i = 0; !is_taken && i < wanted->indexed->len; i++)
        wanted_tables_add_indexed(input->wanted, own, wanted->indexed->pdata[i]);
    if (wanted->whole)
        wanted_tables_add_written(input->wanted, own, wanted->written, how);
}

/* Files that are joined are all asked for the same, so "hits2" asks each for "hits". It may be a table's own name too.
 */
static void want(vsp_source *input, const wanted_table *wanted, bool is_taken)
{
    const char *name = wanted->layout->schema.name;

    for (const char *digits = name + 1; input->numbered && *digits; digits++) {
        g_autofree char *stem = g_strndup(name, (size_t)(digits - name));
        if (g_ascii_string_to_unsigned(digits, 10, 0, g_strv_length(input->files) - 1, NULL, NULL))
            want_stem(input, stem, wanted, is_taken);
    }
    want_stem(input, name, wanted, is_taken);
}

/* A table that another section has is asked for without columns: a source that names its table after what factories
 * read then passes it over, and one that really has it is found out. */
static void pass_on_wants(const vsp_source *self, vsp_source *input)
{
    for (guint w = 0; w < self->wanted->len; w++) {
        const wanted_table *wanted = AT(self->wanted, wanted_table, w);
        bool taken = false;
        for (guint i = 0; !taken && i < self->inputs->len; i++) {
            const vsp_source *other = INPUT(self, i);
            taken = other->params->section != input->params->section && table_for(other, wanted->layout->schema.name);
        }
        want(input, wanted, taken);
    }
}

static bool check_renamings(const vsp_source *input, vsp_error **error)
{
    const section *from = input->params->section;
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (guint i = 0; i < input->layouts->len; i++)
        g_ptr_array_add(names, (char *)LAYOUT(input, i)->schema.name);
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        g_autofree char *name = unquote(given->value);
        if (!source_key_renames(given) || table_for(input, name))
            continue;
        g_autofree char *hint = suggest(source_key_renames(given), names, "It gives");
        return section_refuse(from, given->key, error, "%s gives no table \"%s\" to rename as \"%s\".%s",
                              source_origin(input), source_key_renames(given), name, hint);
    }
    return true;
}

/* `owners` has the section of every name so far, numbered or not. */
static bool claim(GHashTable *owners, const vsp_source *input, const char *own, vsp_error **error)
{
    const section *from = input->params->section;
    g_autofree char *stem = stem_of(input, own), *name = name_in_job(input, own);
    const section *of_stem = g_hash_table_lookup(owners, stem), *of_name = g_hash_table_lookup(owners, name);

    if (of_name || (of_stem && !input->first_file) || (of_stem && of_stem != from))
        return section_refuse(from, NULL, error,
                              "\"%s\" has a table \"%s\", as \"%s\" does. Rename one with `out.%s = NAME`.", from->name,
                              of_name ? name : stem, (of_name ? of_name : of_stem)->name, own);
    g_hash_table_insert(owners, g_steal_pointer(&stem), (section *)from);
    g_hash_table_insert(owners, g_steal_pointer(&name), (section *)from);
    return true;
}

static bool declare_tables(vsp_source *self, const vsp_source *input, GHashTable *owners, vsp_error **error)
{
    for (guint i = 0; i < input->layouts->len; i++) {
        const vsp_schema *own = &LAYOUT(input, i)->schema;
        g_autofree char *name = name_in_job(input, own->name);
        g_autoptr(layout) renamed = layout_from(name, own, NULL);
        for (uint32_t c = 0; c < own->count; c++) {
            g_autofree char *target = own->columns[c].target ? name_in_job(input, own->columns[c].target) : NULL;
            layout_retarget(renamed, c, target);
        }
        if (!claim(owners, input, own->name, error) || vsp_source_declare(self, &renamed->schema, error) < 0)
            return false;
        if (LAYOUT(input, i)->single)
            vsp_source_declare_single(self, (int)self->layouts->len - 1);
        g_ptr_array_add(self->stems, stem_of(input, own->name));
    }
    return true;
}

static bool take_properties(vsp_source *self, const vsp_source *input, vsp_error **error)
{
    for (guint i = 0; i < input->property_names->len; i++) {
        const char *name = input->property_names->pdata[i];
        const double *value = g_hash_table_lookup(input->properties, name);
        if (!source_check_property(self, source_origin(input), name, *value, error))
            return false;
        vsp_source_set_property(self, name, *value);
    }
    return true;
}

bool join_open_inputs(vsp_source *self, vsp_error **error)
{
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    /* [source] comes last, since it may take its table's name from what the others leave. */
    for (int first = 0; first < 2; first++) {
        for (guint i = 0; i < self->inputs->len; i++) {
            vsp_source *input = INPUT(self, i);
            if (is_first_source(input->params->section) != first)
                continue;
            pass_on_wants(self, input);
            if (!source_open(input, error) || !check_renamings(input, error))
                return false;
        }
    }
    for (guint i = 0; i < self->inputs->len; i++) {
        if (!declare_tables(self, INPUT(self, i), owners, error) || !take_properties(self, INPUT(self, i), error))
            return false;
    }
    return true;
}
