#include "plan/wiring.h"

#include "base/registry.h"
#include "plan/columns.h"
#include "plan/inserted.h"
#include "plan/labels.h"
#include "plan/scopes.h"
#include "plan/sink_columns.h"
#include "table/totals.h"

static bool add_source_tables(draft *self)
{
    const source_description *source = &self->plan->source;
    const scope *root = plan_root(self->plan, VSP_LEVEL_EVENT);

    g_hash_table_insert(self->tables, g_strdup("events"), (void *)root->events);
    for (guint i = 0; i < source->layouts->len; i++) {
        const layout *columns = source->layouts->pdata[i];
        const declared_factory *other = g_hash_table_lookup(self->order->makers, columns->schema.name);
        if (other && g_ptr_array_find(self->order->needed, other, NULL)) {
            return section_refuse(other->section, NULL, self->error,
                                  "factory \"%s\" makes \"%s\", which the source has too. Rename it with `out.NAME =`.",
                                  other->name, columns->schema.name);
        }
        draft_name(self, columns->schema.name, plan_add_table(self->plan, columns, NULL, root));
    }
    return true;
}

/* The tables that the names stand for, where `join` has made several of one. */
static GPtrArray *expand(const draft *self, char **names)
{
    GPtrArray *all = g_ptr_array_new();

    for (char **name = names; *name; name++) {
        if (g_hash_table_contains(self->tables, *name) ||
            !(source_add_joined(&self->plan->source, *name, all) || windows_add_joined(self, *name, all)))
            g_ptr_array_add(all, *name);
    }
    return all;
}

static bool refuse_conversion(const plan_table *product, const char *wanted, vsp_error **error)
{
    const char *name = product->layout->schema.name, *has = product->layout->object_type;

    if (has)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "\"%s\" is a host object of type %s, which has no pack function. Write VSP_PACK(%s, ...).",
                             name, has, has);
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "\"%s\" is a table, and the type %s has no unpack function. Write VSP_UNPACK(%s, ...).", name,
                         wanted, wanted);
}

/* The product as `wanted`, which is an object's C type or NULL for a table, with a conversion if need be. NULL if there
 * is none: the message then names no place. */
/* NOLINTNEXTLINE(misc-no-recursion): a conversion's own input needs none */
static const plan_table *wire_conversion(draft *self, const plan_table *product, const char *wanted, vsp_error **error)
{
    const char *has = product->layout->object_type, *verb = has ? "pack" : "unpack";
    const char *name = product->layout->schema.name;

    if (!g_strcmp0(has, wanted))
        return product;
    if (has && wanted) {
        vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" is a host object of type %s, not %s.", name, has, wanted);
        return NULL;
    }

    g_autofree char *type_name = g_strconcat(verb, "_", has ? has : wanted, NULL);
    g_autofree char *converted = g_strconcat(name, ".", type_name, NULL), *label = g_strconcat(verb, ":", name, NULL);
    if (g_hash_table_contains(self->tables, converted))
        return g_hash_table_lookup(self->tables, converted);

    const vsp_factory_type *type = registry_find(VSP_KIND_FACTORY, type_name, NULL);
    if (!type) {
        refuse_conversion(product, wanted, error);
        return NULL;
    }
    declared_factory *declared =
        declared_factory_new_conversion(inserted_section(self->plan, label), type, name, converted, error);
    if (!declared)
        return NULL;
    g_ptr_array_add(self->plan->owned.declared, declared);

    factory *one = plan_add_factory(self->plan, declared);
    draft inner = *self;
    inner.error = error;
    if (!wire_factory(&inner, one))
        return NULL;
    plan_table *result = one->ports->pdata[one->inputs];
    layout_rename((layout *)result->layout, name);
    result->hidden = true;
    result->copy_of = product;
    return result;
}

/* Leaves `found` NULL where an optional one isn't there. */
/* NOLINTNEXTLINE(misc-no-recursion): a conversion's own input needs none */
static bool resolve_table(draft *self, const factory *reader, const declaration *read, const char *name,
                          const plan_table **found)
{
    g_autoptr(vsp_error) problem = NULL;
    const plan_table *product = g_hash_table_lookup(self->tables, name);

    if (product) {
        *found = wire_conversion(self, product, read->layout->object_type, &problem);
        return *found || draft_refuse(self, reader, read, "can't read \"%s\": %s", name, vsp_error_message(problem));
    }
    if (read->item->flags & VSP_ITEM_IS_OPTIONAL && (!read->chosen || g_hash_table_contains(self->order->makers, name)))
        return true;

    g_autofree char *hint = draft_suggest(self, name);
    return draft_refuse(self, reader, read, "reads \"%s\", which nothing produces.%s", name, hint);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool wire_input(draft *self, factory *reader, declaration *read)
{
    bool is_condition = read->item->kind == VSP_ITEM_CONDITION;
    g_autoptr(GPtrArray) names = is_condition ? NULL : expand(self, read->bound);
    guint count = names ? names->len : g_strv_length(read->bound);

    if (names && count > 1 && !(read->item->flags & VSP_ITEM_IS_LIST))
        return draft_refuse(self, reader, read, "reads one table, and \"%s\" stands for %u. Name one, such as \"%s\".",
                            read->bound[0], count, (const char *)names->pdata[0]);
    read->port = reader->ports->len;
    read->given = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < count; i++) {
        const char *name = names ? names->pdata[i] : read->bound[i];
        g_autoptr(vsp_error) problem = NULL;
        const plan_table *table = NULL;
        if (!(is_condition ? resolve_condition : resolve_table)(self, reader, read, name, &table))
            return false;
        if (!table)
            continue;
        if (read->columns ? !columns_find(read, table->layout, &problem)
                          : !schema_satisfies(&table->layout->schema, &read->layout->schema, &problem))
            return draft_refuse(self, reader, read, "can't read \"%s\": %s", name, vsp_error_message(problem));
        if (declaration_is_verdicts(read) && !table->is_filter)
            return draft_refuse(self, reader, read, "takes filters, and \"%s\" is none.", name);
        if (!read->columns)
            g_ptr_array_add(read->given, g_strdup(name));
        list_add(reader->ports, table);
        read->count++;
    }
    return true;
}

/* Every level has a table "events", so reading that says nothing of the reader's level. */
static bool tells_level(const plan_table *table)
{
    return table->scope && table != table->scope->events;
}

static bool bring_parent(draft *self, factory *reader, const declaration *read)
{
    const plan_table **port = (const plan_table **)&reader->ports->pdata[read->port];
    const scope *origin = reader->scope->level->origin;

    if (!origin || (tells_level(*port) && (*port)->scope->level != origin->level))
        return draft_refuse(self, reader, read, "is on the level of %s, and \"%s\" isn't of the one just above.",
                            reader->scope->level->name, read->bound[0]);
    *port = scope_bring(self, scope_survivors(self, *port), origin->level);
    return true;
}

/* Settles its scope, and gives it each input with that scope's events. */
static bool find_scope(draft *self, factory *one)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    guint narrowing = 0;
    g_autofree char *what = g_strdup_printf("factory \"%s\"", one->name);
    bool needs_map = false;

    for (guint i = 0; i < one->declared->declarations->len; i++) {
        const declaration *read = DECLARATION(one->declared, i);
        for (unsigned k = 0; k < read->count && !(read->item->flags & VSP_ITEM_IS_PARENT); k++) {
            if (tells_level(PORT(one, read->port + k)))
                g_ptr_array_insert(tables, declaration_is_verdicts(read) ? -1 : (int)narrowing++,
                                   one->ports->pdata[read->port + k]);
        }
    }
    if (!one->repeats)
        one->scope = scope_for(self, tables, narrowing, one->declared->required, one->declared->section, what);
    if (one->scope && factory_waits_for_failures(self->plan->declared, one->declared))
        one->scope = scope_without(self, one->scope, self->sink_guards, false);
    for (guint i = 0; one->scope && i < one->declared->declarations->len; i++) {
        const declaration *read = DECLARATION(one->declared, i);
        bool above = read->item->flags & VSP_ITEM_IS_PARENT;
        if (above && !bring_parent(self, one, read))
            return false;
        for (unsigned k = read->port; !above && read->item->kind == VSP_ITEM_INPUT && k < read->port + read->count; k++)
            one->ports->pdata[k] = (void *)scope_bring(self, PORT(one, k), one->scope);
        needs_map |= above;
    }
    /* Without an input, nothing else would make it wait for its events to be known. */
    if (one->scope && one->scope->map && (needs_map || !tables->len)) {
        one->map_port = (int)one->ports->len;
        list_add(one->ports, one->scope->map);
    }
    return one->scope != NULL;
}

static void retarget(const factory *maker, layout *columns)
{
    for (uint32_t i = 0; i < columns->all_columns; i++) {
        const char *target = columns->columns[i].target;
        const declaration *named = target ? declaration_find(maker->declared, target) : NULL;
        if (named && named->count && declaration_is_read(named) && !(named->item->flags & VSP_ITEM_IS_LIST))
            layout_retarget(columns, i, PORT(maker, named->port)->layout->schema.name);
        else if (named && named->bound && named->bound[0])
            layout_retarget(columns, i, named->bound[0]);
    }
}

static bool add_result(draft *self, factory *maker, plan_table *part)
{
    const char *name = part->layout->schema.name;

    if (maker->declared->per <= maker->scope->phase)
        return section_refuse(maker->declared->section, "per", self->error,
                              "factory \"%s\" reads %s, so it can't fold per %s.", maker->name,
                              plan_root(self->plan, maker->scope->phase)->name, level_word(maker->declared->per));

    layout *columns = totals_result_layout(part->layout, name);
    plan_table *result = plan_add_table(self->plan, columns, NULL, plan_root(self->plan, maker->declared->per));
    g_ptr_array_add(self->plan->owned.layouts, columns);
    result->part = part;
    result->learned = part->learned;
    part->result = result;
    draft_name(self, name, result);
    return true;
}

static bool wire_output(draft *self, factory *maker, declaration *made)
{
    retarget(maker, made->layout);
    layout_rename(made->layout, made->bound[0]);
    made->port = maker->ports->len;
    made->count = 1;
    made->lent = maker->condition != NULL;

    plan_table *table = maker->condition ? add_condition_table(self, maker->declared->condition, made->layout, maker)
                                         : plan_add_table(self->plan, made->layout, maker, maker->scope);
    g_ptr_array_add(maker->ports, table);
    table->is_part = made->item->flags & VSP_ITEM_IS_FOLD;
    if (maker->repeats)
        return true;
    table->is_filter = made->item->flags & VSP_ITEM_IS_FILTER;
    if (made->item->flags & VSP_ITEM_IS_FOLD)
        return add_result(self, maker, table);
    if (!maker->condition && !(made->item->flags & VSP_ITEM_IS_UNFOLD))
        draft_name(self, made->bound[0], table);
    return true;
}

/* Only events can be skipped, so a factory of results or of a condition gets no guard. */
static void add_guard(draft *self, factory *one)
{
    g_autofree char *name = g_strconcat(one->name, ".ok", NULL);

    one->tolerated = one->declared->own_policy ? one->declared->tolerated : self->plan->options.tolerated;
    if (!one->tolerated || !one->scope || one->repeats || one->scope->phase != VSP_LEVEL_EVENT)
        return;

    layout *nothing = layout_new(name);
    g_ptr_array_add(self->plan->owned.layouts, nothing);

    plan_table *guard = plan_add_table(self->plan, nothing, one, one->scope);
    guard->is_guard = true;
    one->guard = guard;
    g_ptr_array_add(one->ports, guard);
    g_hash_table_insert(self->tables, g_steal_pointer(&name), guard);
}

/* Folds and conditions may be stored, so their columns stay where they were declared. */
static void set_omitted_columns_aside(const factory *one)
{
    for (guint i = 0; !one->condition && i < one->declared->declarations->len; i++) {
        const declaration *made = DECLARATION(one->declared, i);
        if (declaration_is_output(made) && !(made->item->flags & VSP_ITEM_IS_FOLD))
            layout_put_omitted_first(made->layout);
    }
}

/* The factory that it is the FINISH of, or itself if it reads none of that one's folds. */
static const factory *finished_by(const draft *self, const factory *companion)
{
    for (guint i = self->plan->order->len; i--;) {
        if (FACTORY(self->plan, i)->declared->companions[ROLE_FINISH] == companion->declared)
            return FACTORY(self->plan, i);
    }
    return companion;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
bool wire_factory(draft *self, factory *one)
{
    for (guint i = 0; i < one->declared->declarations->len; i++) {
        if (declaration_is_read(DECLARATION(one->declared, i)) && !wire_input(self, one, DECLARATION(one->declared, i)))
            return false;
    }
    if (!one->condition && !find_scope(self, one))
        return false;
    one->inputs = one->ports->len;
    one->learned = one->scope ? one->scope->events->learned : 0;
    for (unsigned i = 0; i < one->inputs; i++)
        one->learned |= PORT(one, i)->learned;
    one->seed = (uint64_t)vsp_param_integer(self->plan->params, "seed");
    one->checked = vsp_param_integer(self->plan->params, "checked");
    if (one->role == ROLE_FINISH)
        one->state = finished_by(self, one)->state;
    if (!factory_set_up(one, self->plan->source.properties, self->error) || !columns_check_text(one, self->error))
        return false;
    set_omitted_columns_aside(one);
    for (guint i = 0; i < one->declared->declarations->len; i++) {
        if (declaration_is_output(DECLARATION(one->declared, i)) &&
            !wire_output(self, one, DECLARATION(one->declared, i)))
            return false;
    }
    add_guard(self, one);
    if (one->condition)
        describe_derived(self, one);
    g_ptr_array_add(self->plan->order, one);
    if (!factory_write_recipes(one, self->error))
        return false;
    for (guint i = 0; i < one->declared->declarations->len; i++) {
        const declaration *made = DECLARATION(one->declared, i);
        if (made->count && made->item->flags & VSP_ITEM_IS_FOLD)
            draft_edit(self, PORT(one, made->port))->fold_rows = made->rows;
        if (made->count && made->item->flags & VSP_ITEM_IS_UNFOLD && !one->repeats &&
            !(wire_unfolding(self, PORT(one, made->port)) && wire_windows(self, one, made)))
            return false;
    }
    return true;
}

static const plan_table *find_written(draft *self, const section *sink, const char *name)
{
    const plan_table *table = g_hash_table_lookup(self->tables, name);
    g_autoptr(vsp_error) problem = NULL;

    for (guint i = 0; !table && i < self->plan->learning->len; i++) {
        if (g_str_equal(LEARNING(self->plan, i)->condition->name, name))
            return LEARNING(self->plan, i)->values;
    }
    if (!table) {
        g_autofree char *hint = draft_suggest(self, name);
        section_refuse(sink, "tables", self->error, "sink \"%s\" writes \"%s\", which nothing produces.%s", sink->name,
                       name, hint);
    } else if (!(table = wire_conversion(self, table, NULL, &problem))) {
        section_refuse(sink, "tables", self->error, "sink \"%s\" can't write \"%s\": %s", sink->name, name,
                       vsp_error_message(problem));
    }
    return table;
}

static bool wire_sink(draft *self, const declared_sink *sink)
{
    const section *from = sink->params->section;
    g_autoptr(GPtrArray) names = expand(self, sink->names), telling = g_ptr_array_new(), varied = g_ptr_array_new();
    g_autofree char *what = g_strdup_printf("sink \"%s\"", from->name);
    GPtrArray *tables = g_ptr_array_new();

    g_ptr_array_add(self->plan->owned.lists, tables);
    for (guint i = 0; i < names->len; i++) {
        bool all = g_str_equal(names->pdata[i], "*");
        const plan_table *table = all ? NULL : find_written(self, from, names->pdata[i]);
        for (guint k = 1; all && k <= self->plan->source.layouts->len; k++)
            list_add_once(tables, TABLE(self->plan, k));
        if (table)
            list_add_once(tables, table);
        else if (!all)
            return false;
    }
    for (guint i = 0; i < sink->varied->len; i++) {
        list_add(varied, find_written(self, from, AT(sink->varied, varied_table, i)->name));
        if (!varied->pdata[i])
            return false;
    }
    labels_substitute(self, sink, varied, tables);
    for (guint i = 0; i < tables->len; i++) {
        if (tells_level(tables->pdata[i]))
            g_ptr_array_add(telling, tables->pdata[i]);
    }
    if (!sink->variation)
        g_ptr_array_extend(telling, varied, NULL, NULL);

    const scope *of = scope_for(self, telling, 0, sink->required, from, what);
    for (guint i = 0; of && i < tables->len; i++)
        tables->pdata[i] = (void *)scope_bring(self, tables->pdata[i], of);
    g_array_append_vals(self->plan->sinks, &(plan_sink){sink, tables, of}, 1);
    return of && labels_stack(self, sink, varied, tables) &&
           (!sink->columns || choose_sink_columns(self, sink, tables, of));
}

static bool keep_table(draft *self, const char *name)
{
    const plan_table *table = g_hash_table_lookup(self->tables, name);

    if (table && table->scope->phase != VSP_LEVEL_EVENT)
        return vsp_error_set(self->error, VSP_ERROR_USAGE,
                             "the job is to keep \"%s\", a result that only a sink can take.", name);
    if (!table || (!table->producer && table->index != EVENTS_TABLE)) {
        g_autofree char *hint = table ? g_strdup("") : draft_suggest(self, name);
        return vsp_error_set(self->error, VSP_ERROR_USAGE, "the job is to keep \"%s\", which no factory produces.%s",
                             name, hint);
    }
    table = wire_conversion(self, table, NULL, self->error);
    if (!table)
        return false;

    const scope *left = scope_without(self, table->scope, self->sink_guards, false);
    draft_edit(self, scope_bring(self, scope_bring(self, table, left), left->level))->kept = true;
    return true;
}

static bool wire_factories(draft *self)
{
    for (int late = 0; late < 2; late++) {
        for (guint i = 0; i < self->needed->len; i++) {
            factory *one = self->needed->pdata[i];
            if (g_hash_table_contains(self->order->late, one->declared) != late)
                continue;
            if (!wire_factory(self, one))
                return false;
            if (one->guard && i < self->order->for_sinks)
                list_add(self->sink_guards, one->guard);
        }
    }
    /* Shards know folds by these numbers, so being late doesn't change them. */
    for (guint i = 0; i < self->needed->len; i++) {
        const factory *one = self->needed->pdata[i];
        for (guint k = one->inputs; k < one->ports->len; k++) {
            if (PORT(one, k)->is_part)
                draft_edit(self, PORT(one, k))->fold = self->plan->folds++;
        }
    }
    return true;
}

bool wire_job(draft *self)
{
    job_plan *plan = self->plan;
    bool fine = true;

    for (guint i = 0; i < self->order->learned->len; i++)
        g_array_append_vals(plan->learning, &(learning){self->order->learned->pdata[i]}, 1);
    for (guint i = 0; i < self->order->needed->len; i++)
        g_ptr_array_add(self->needed, plan_add_factory(plan, self->order->needed->pdata[i]));
    if (!add_source_tables(self) || !wire_factories(self))
        return false;
    for (guint i = 0; fine && i < plan->learning->len; i++)
        fine = wire_learning(self, AT(plan->learning, learning, i));
    for (guint i = 0; fine && i < plan->declared->sinks->len; i++)
        fine = wire_sink(self, DECLARED_SINK(plan->declared, i));
    for (guint i = 0; fine && i < plan->job->kept->len; i++)
        fine = keep_table(self, plan->job->kept->pdata[i]);
    if (!g_hash_table_size(self->order->late)) {
        plan->tables_in_format_1 = plan->tables->len;
        plan->factories_in_format_1 = plan->order->len;
    }
    return fine;
}
