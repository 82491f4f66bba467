/* What the job wants of a source, and the tables and properties that the source then declares. */
#include "stream/source.h"

#define LAYOUT(source, index) ((const layout *)(source)->layouts->pdata[index])

bool source_is_written(const vsp_source *self, const char *name)
{
    const wanted_table *wanted = wanted_tables_find(self->wanted, name);

    return wanted_tables_find(self->wanted, "*") || (wanted && wanted->whole);
}

static bool writes_column(const wanted_table *wanted, const char *column)
{
    for (guint i = 0; wanted && i < wanted->written->len; i++) {
        if (g_pattern_match_simple(wanted->written->pdata[i], column))
            return true;
    }
    return false;
}

bool vsp_source_is_column_written(const vsp_source *source, const char *table, const char *column)
{
    return writes_column(wanted_tables_find(source->wanted, table), column) ||
           writes_column(wanted_tables_find(source->wanted, "*"), column);
}

/* Later files are asked for just what the first one gave. */
const vsp_schema *vsp_source_wanted(const vsp_source *source, size_t index, bool *whole)
{
    *whole = false;
    if (vsp_source_file(source) && index < source->layouts->len) {
        *whole = source_is_written(source, LAYOUT(source, index)->schema.name);
        return &LAYOUT(source, index)->schema;
    }
    for (guint i = 0; !vsp_source_file(source) && i < source->wanted->len; i++) {
        const wanted_table *wanted = AT(source->wanted, wanted_table, i);
        if (wanted->required && !index--) {
            *whole = wanted->whole;
            return &wanted->layout->schema;
        }
    }
    return NULL;
}

const vsp_schema *vsp_source_find_wanted(const vsp_source *source, const char *name)
{
    const wanted_table *wanted = wanted_tables_find(source->wanted, name);

    wanted = wanted ? wanted : wanted_tables_find(source->wanted, "*");
    return wanted ? &wanted->layout->schema : NULL;
}

static bool is_alike(const vsp_schema *one, const vsp_schema *other)
{
    bool alike = one->count == other->count && schema_satisfies(one, other, NULL);

    for (uint32_t i = 0; alike && i < one->count; i++)
        alike = g_str_equal(one->columns[i].name, other->columns[i].name);
    return alike;
}

/* `known` is NULL if there was no table of its name. */
static void refuse_change(const vsp_source *self, const vsp_schema *schema, const vsp_schema *known, vsp_error **error)
{
    const char *first = vsp_source_file(self) ? "file" : "pass";
    g_autofree char *has = schema_describe(schema), *had = known ? schema_describe(known) : NULL;

    if (known)
        vsp_error_set(error, VSP_ERROR_DATA,
                      "%s: its table \"%s\" isn't as in the first %s. It has the columns (%s), and not (%s).",
                      source_origin(self), schema->name, first, has, had);
    else
        vsp_error_set(
            error, VSP_ERROR_DATA,
            "%s has a table \"%s\", which the job would use and the first %s lacks. Read them in separate jobs.",
            source_origin(self), schema->name, first);
}

int vsp_source_declare(vsp_source *source, const vsp_schema *schema, vsp_error **error)
{
    const vsp_schema *known = NULL;

    for (guint i = 0; i < source->layouts->len; i++) {
        if (!g_str_equal(LAYOUT(source, i)->schema.name, schema->name))
            continue;
        known = &LAYOUT(source, i)->schema;
        if (is_alike(schema, known))
            return (int)i;
    }
    if (source->settled) {
        refuse_change(source, schema, known, error);
        return -1;
    }
    if (!is_name(schema->name) || g_str_equal(schema->name, "events")) {
        section_refuse(source->params->section, NULL, error, "the source can't have a table named \"%s\".",
                       schema->name);
        return -1;
    }

    layout *columns = layout_from(schema->name, schema, error);
    if (!columns)
        return -1;
    g_ptr_array_add(source->layouts, columns);
    return (int)source->layouts->len - 1;
}

void vsp_source_declare_single(vsp_source *source, int index)
{
    if (!source->settled && index >= 0 && (guint)index < source->layouts->len)
        ((layout *)source->layouts->pdata[index])->single = true;
}

/* A property can't change, since factories were set up with its first value and sinks pass that on. */
bool source_check_property(const vsp_source *self, const char *origin, const char *name, double value,
                           vsp_error **error)
{
    const double *known = g_hash_table_lookup(self->properties, name);

    return !known || *known == value || (isnan(*known) && isnan(value)) ||
           vsp_error_set(error, VSP_ERROR_DATA,
                         "%s has %s = %g, and an earlier input has %g. Read them in separate jobs.", origin, name,
                         value, *known);
}

void vsp_source_set_property(vsp_source *source, const char *name, double value)
{
    if (source->settled)
        source_check_property(source, source_origin(source), name, value, &source->conflict);
    else if (g_hash_table_replace(source->properties, g_strdup(name), g_memdup2(&value, sizeof value)))
        g_ptr_array_add(source->property_names, g_strdup(name));
}
