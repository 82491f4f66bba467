/* Which table of which condition a name is, and what a learned condition learns from. */
#include "plan/wiring.h"

#include "plan/scopes.h"

plan_table *add_condition_table(draft *self, condition *of, layout *columns, const factory *producer)
{
    const learning *learned = plan_find_learning(self->plan, of);
    plan_table *table = g_new(plan_table, 1);

    *table = (plan_table){columns, producer, of, of->tables->len};
    table->learned = producer ? producer->learned : learned ? LEARNED_BIT(learned - LEARNING(self->plan, 0)) : 0;
    condition_add_table(of, columns);
    g_ptr_array_add(self->plan->condition_tables, table);
    return table;
}

static const plan_table *find_condition_table(draft *self, named_condition named, const declaration *read)
{
    const char *name = named.table ? named.table : nominal_name(named.condition->name);

    for (guint i = 0; i < self->plan->condition_tables->len; i++) {
        const plan_table *table = self->plan->condition_tables->pdata[i];
        if (table->condition == named.condition && (g_str_equal(table->layout->schema.name, name) ||
                                                    (named.maker && !named.table && named.condition->tables->len == 1)))
            return table;
    }
    if (named.maker)
        return NULL;
    layout *columns = layout_new(name);
    columns->object_type = read->layout->object_type;
    return add_condition_table(self, named.condition, columns, NULL);
}

bool resolve_condition(draft *self, const factory *reader, const declaration *read, const char *name,
                       const plan_table **found)
{
    named_condition named = declared_job_find_condition(self->plan->declared, name);
    bool optional = read->item->flags & VSP_ITEM_IS_OPTIONAL;

    if (!named.condition) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        for (guint i = 0; i < self->plan->conditions->list->len; i++)
            g_ptr_array_add(names, (char *)PLAN_CONDITION(self->plan, i)->name);
        g_autofree char *hint = suggest(name, names, "There are");
        return (optional && !read->chosen) ||
               draft_refuse(self, reader, read, "needs the condition \"%s\", and the job has no such section.%s", name,
                            hint);
    }
    if (!named.maker && !named.condition->provider) {
        return optional ||
               section_refuse(
                   named.condition->params->section, NULL, self->error,
                   "condition \"%s\", which \"%s\" needs, has no `file`, `intervals`, `store`, `provider` or `type`.",
                   named.condition->name, reader->name);
    }
    *found = find_condition_table(self, named, read);
    if (!*found)
        return draft_refuse(self, reader, read,
                            "reads \"%s\", which isn't one table of the derived condition. Name one as %s.TABLE.", name,
                            named.condition->name);
    if (g_strcmp0((*found)->layout->object_type, read->layout->object_type) != 0) {
        return draft_refuse(self, reader, read, "takes \"%s\" for %s, but it is %s.", name,
                            read->layout->object_type ? read->layout->object_type : "a table",
                            (*found)->layout->object_type ? (*found)->layout->object_type : "a table");
    }
    if (!named.maker)
        layout_merge((layout *)(*found)->layout, &read->layout->schema, NULL);
    named.condition->used = true;
    return true;
}

void describe_derived(const draft *self, const factory *maker)
{
    condition *made = maker->declared->condition;
    GString *text = g_string_new(maker->declared->type->name);

    for (guint i = 0; i < maker->declared->params->list->len; i++) {
        const param *one = maker->declared->params->list->pdata[i];
        g_autofree char *values = g_strjoinv(";", one->texts);
        g_string_append_printf(text, "\n%s=%s", one->item->name, values);
    }
    made->recipe = g_string_free(text, false);
    made->origin = g_strdup(maker->declared->type->name);
    made->inputs = g_ptr_array_new();
    for (unsigned i = 0; i < maker->inputs; i++)
        g_ptr_array_add(made->inputs, self->plan->conditions->list->pdata[PORT(maker, i)->condition->index]);
}

/* A table of results that the condition's key names, with all the events of its level. */
static const plan_table *find_result(draft *self, const condition *of, const char *key)
{
    const char *name = vsp_param_text(of->params, key);
    const plan_table *table = g_hash_table_lookup(self->tables, name);
    g_autofree char *hint = table ? NULL : draft_suggest(self, name);

    if (!table)
        vsp_param_refuse(of->params, key, self->error, "nothing produces \"%s\".%s", name, hint);
    else if (table->scope->phase == VSP_LEVEL_EVENT || table->scope->level->origin || table->layout->object_type)
        vsp_param_refuse(of->params, key, self->error, "\"%s\" is no fold's result, nor a table made from one.", name);
    else if (g_str_equal(key, "until") && !table->is_filter)
        vsp_param_refuse(of->params, key, self->error, "\"%s\" is no filter.", name);
    else
        return scope_bring(self, table, table->scope->level);
    return NULL;
}

bool wire_learning(draft *self, learning *one)
{
    const condition *of = one->condition;
    bool tested = *vsp_param_text(of->params, "until");
    g_autoptr(vsp_error) problem = NULL;

    one->limit = (unsigned)vsp_param_integer(of->params, "passes");
    if (!one->limit && section_find(of->params->section, "passes"))
        return vsp_param_refuse(of->params, "passes", self->error, "it takes at least one pass to learn.");
    one->limit = one->limit ? one->limit : tested ? 20 : 1;
    if (!(one->from = find_result(self, of, "from")) || (tested && !(one->until = find_result(self, of, "until"))))
        return false;
    for (guint i = 0; i < of->tables->len; i++) {
        const layout *wanted = CONDITION_TABLE(of, i)->layout;
        if (i || wanted->object_type)
            return vsp_param_refuse(of->params, "from", self->error, "a learned condition is one table.");
        if (!schema_satisfies(&one->from->layout->schema, &wanted->schema, &problem))
            return vsp_param_refuse(of->params, "from", self->error, "%s", vsp_error_message(problem));
    }

    layout *columns = layout_from(of->name, &one->from->layout->schema, NULL);
    g_ptr_array_add(self->plan->owned.layouts, columns);
    one->values = plan_add_table(self->plan, columns, NULL, one->from->scope);
    return true;
}
