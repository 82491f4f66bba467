#include "plan/sink_columns.h"

#include "job/column_choice.h"
#include "plan/inserted.h"

typedef struct {
    const job_plan *plan;
    const declared_sink *sink;
    bool *has_matched; /* by entry */
    GPtrArray *known;  /* all columns, with and without their table's name */
} choosing;

/* A table of joined files also goes by its name without the number. */
static const char *pattern_for(const choosing *self, const char *entry, const char *table)
{
    const source_description *source = &self->plan->source;
    const char *pattern = column_choice_pattern(entry, table);

    for (guint i = 0; !pattern && source->stems && i < source->stems->len; i++) {
        if (g_str_equal(((const layout *)source->layouts->pdata[i])->schema.name, table))
            pattern = column_choice_pattern(entry, source->stems->pdata[i]);
    }
    return pattern;
}

/* NULL if no entry is for that table. */
static layout *choose(const choosing *self, const vsp_schema *from)
{
    layout *chosen = NULL;

    for (uint32_t c = 0; c < from->count; c++) {
        g_ptr_array_add(self->known, g_strdup(from->columns[c].name));
        g_ptr_array_add(self->known, g_strconcat(from->name, ".", from->columns[c].name, NULL));
    }
    for (size_t i = 0; self->sink->columns[i]; i++) {
        const char *entry = self->sink->columns[i], *pattern = pattern_for(self, entry, from->name);
        if (column_choice_is_implied(entry) && vsp_schema_find(from, entry) < 0)
            continue;
        if (pattern && !chosen)
            chosen = layout_new(from->name);
        for (uint32_t c = 0; pattern && c < from->count; c++) {
            if (!g_pattern_match_simple(pattern, from->columns[c].name))
                continue;
            self->has_matched[i] = true;
            layout_merge(chosen, &(vsp_schema){NULL, &from->columns[c], 1}, NULL);
        }
    }
    return chosen;
}

static bool check_entries(const choosing *self, vsp_error **error)
{
    for (size_t i = 0; self->sink->columns[i]; i++) {
        const char *entry = self->sink->columns[i];
        if (self->has_matched[i] || column_choice_is_implied(entry))
            continue;
        g_autofree char *hint = suggest(entry, self->known, NULL);
        return vsp_param_refuse(self->sink->params, "columns", error, "its tables have no column \"%s\".%s", entry,
                                !*hint && strchr(entry, ',') ? " A list has \";\" between its items." : hint);
    }
    return true;
}

bool choose_sink_columns(draft *self, const declared_sink *sink, GPtrArray *tables, const scope *of)
{
    g_autofree bool *has_matched = g_new0(bool, g_strv_length(sink->columns));
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    const choosing state = {self->plan, sink, has_matched, known};
    const char *emptied = NULL;

    for (guint i = 0; i < tables->len; i++) {
        const plan_table *whole = LISTED(tables, i);
        layout *chosen = choose(&state, &whole->layout->schema);
        if (!chosen)
            continue;
        emptied = emptied || chosen->schema.count ? emptied : whole->layout->schema.name;

        plan_table *copy = inserted_gather(self->plan, whole, chosen, of, NULL, 0);
        copy->copy_of = whole;
        tables->pdata[i] = copy;
    }
    return check_entries(&state, self->error) &&
           (!emptied || vsp_param_refuse(sink->params, "columns", self->error,
                                         "it leaves \"%s\" no column. Add one, or %s.* for all.", emptied, emptied));
}
