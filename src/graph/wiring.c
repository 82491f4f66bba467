/* Which factories run, in what order, and which table each of their inputs is. */
#include "graph/plan.h"

enum {
    DEEPEST = 2000
};

typedef struct {
    vsp_plan *plan;
    GHashTable *makers; /* a table's name to its factory */
    GHashTable *tables; /* and to its plan_table, once that is made */
    GPtrArray *path;    /* the factories being visited */
    vsp_error **error;
} wiring;

/* Where a factory's condition is to be found. */
typedef struct {
    condition *condition;
    factory *maker;    /* if it is derived */
    const char *table; /* NULL for the only one */
} condition_place;

static char *key_of(const declaration *one)
{
    return g_strconcat(declaration_is_read(one) ? "in." : "out.", one->item->name, NULL);
}

static bool refuse(const wiring *self, const factory *reader, const declaration *one, const char *format, ...)
    VSP_PRINTF(4);

static bool refuse(const wiring *self, const factory *reader, const declaration *one, const char *format, ...)
{
    g_autofree char *key = key_of(one);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return section_refuse(reader->section, key, self->error, "%s \"%s\" %s", factory_word(reader), reader->name,
                          message);
}

static bool note_outputs(wiring *self, factory *maker)
{
    for (guint i = 0; !maker->condition && i < maker->declarations->len; i++) {
        const declaration *one = DECLARATION(maker, i);
        if (!declaration_is_output(one))
            continue;
        const factory *other = g_hash_table_lookup(self->makers, one->bound[0]);
        if (other || g_str_equal(one->bound[0], "events")) {
            return refuse(self, maker, one, "makes \"%s\", as %s does. Rename one with `out.%s = NAME`.", one->bound[0],
                          other ? other->name : "every source", one->item->name);
        }
        g_hash_table_insert(self->makers, one->bound[0], maker);
    }
    return true;
}

static bool has_output(const factory *maker, const char *name)
{
    for (guint i = 0; i < maker->declarations->len; i++) {
        if (declaration_is_output(DECLARATION(maker, i)) && g_str_equal(DECLARATION(maker, i)->bound[0], name))
            return true;
    }
    return false;
}

/* A name is a condition, or CONDITION.TABLE, or the output of a derived one. */
static condition_place find_condition(const vsp_plan *plan, const char *name)
{
    const char *dot = strchrnul(name, '.');
    g_autofree char *first = g_strndup(name, (size_t)(dot - name));
    condition_place place = {.table = *dot ? dot + 1 : NULL};

    for (guint i = 0; i < plan->conditions->list->len; i++)
        place.condition = g_str_equal(CONDITION(plan, i)->name, first) ? CONDITION(plan, i) : place.condition;
    for (guint i = 0; i < plan->factories->len; i++) {
        factory *maker = plan->factories->pdata[i];
        if (maker->condition && place.condition == maker->condition)
            place.maker = maker;
        else if (maker->condition && !place.condition && has_output(maker, name))
            return (condition_place){maker->condition, maker, name};
    }
    return place;
}

static bool refuse_cycle(const wiring *self, const factory *again)
{
    g_autoptr(GString) names = g_string_new(again->name);
    guint first = 0;

    g_ptr_array_find(self->path, again, &first);
    for (guint i = first + 1; i <= self->path->len; i++)
        g_string_append_printf(names, "%s %s", i == first + 1 ? " needs" : ", which needs",
                               (i < self->path->len ? (factory *)self->path->pdata[i] : again)->name);
    return section_refuse(again->section, NULL, self->error, "there is a cycle of %s: %s.%s",
                          again->condition ? "derived conditions" : "factories", names->str,
                          first + 1 == self->path->len ? " Give its output another name, with `out.NAME =`." : "");
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static bool visit(wiring *self, factory *one)
{
    if (one->mark != UNSEEN)
        return one->mark == ORDERED || refuse_cycle(self, one);
    if (self->path->len == DEEPEST)
        return section_refuse(one->section, NULL, self->error, "a chain may have at most %d factories.", DEEPEST);
    one->mark = VISITING;
    g_ptr_array_add(self->path, one);
    for (guint i = 0; i < one->declarations->len; i++) {
        const declaration *read = DECLARATION(one, i);
        bool is_condition = read->item->kind == VSP_ITEM_CONDITION;
        for (char **name = read->bound; declaration_is_read(read) && *name; name++) {
            factory *maker =
                is_condition ? find_condition(self->plan, *name).maker : g_hash_table_lookup(self->makers, *name);
            if (maker && !visit(self, maker))
                return false;
            if (!maker && !is_condition && !g_str_equal(*name, "events") &&
                (read->chosen || !(read->item->flags & VSP_ITEM_IS_OPTIONAL)))
                source_want(self->plan->source, *name, &read->layout->schema);
        }
    }
    g_ptr_array_remove_index(self->path, self->path->len - 1);
    one->mark = ORDERED;
    g_ptr_array_add(self->plan->order, one);
    return true;
}

static bool order_factories(wiring *self)
{
    for (guint i = 0; i < self->plan->factories->len; i++) {
        if (!note_outputs(self, self->plan->factories->pdata[i]))
            return false;
    }
    for (guint i = 0; i < self->plan->sinks->len; i++) {
        for (char **name = SINK(self->plan, i)->names; *name; name++) {
            factory *maker = g_hash_table_lookup(self->makers, *name);
            if (maker && !visit(self, maker))
                return false;
            if (!maker && !g_str_equal(*name, "events"))
                source_want(self->plan->source, *name, NULL);
        }
    }
    for (guint i = 0; i < self->plan->job->kept->len; i++) {
        factory *maker = g_hash_table_lookup(self->makers, self->plan->job->kept->pdata[i]);
        if (maker && !visit(self, maker))
            return false;
    }
    return true;
}

static plan_table *add_table(wiring *self, const layout *columns, factory *producer)
{
    plan_table *table = g_new(plan_table, 1);

    *table = (plan_table){columns, producer, .index = self->plan->tables->len};
    g_ptr_array_add(self->plan->tables, table);
    g_hash_table_insert(self->tables, (char *)columns->schema.name, table);
    return table;
}

/* Takes the layout. */
static plan_table *add_condition_table(wiring *self, condition *of, layout *columns, factory *producer)
{
    plan_table *table = g_new(plan_table, 1);

    *table = (plan_table){columns, producer, of, of->tables->len};
    condition_add_table(of, columns);
    g_ptr_array_add(self->plan->condition_tables, table);
    return table;
}

static bool add_source_tables(wiring *self)
{
    const vsp_source *source = self->plan->source;

    add_table(self, self->plan->events, NULL);
    for (guint i = 0; i < source->layouts->len; i++) {
        const layout *columns = source->layouts->pdata[i];
        const factory *other = g_hash_table_lookup(self->makers, columns->schema.name);
        if (other && other->mark == ORDERED) {
            return section_refuse(other->section, NULL, self->error,
                                  "factory \"%s\" makes \"%s\", which the source has too. Rename it with `out.NAME =`.",
                                  other->name, columns->schema.name);
        }
        add_table(self, columns, NULL);
    }
    return true;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static char *suggest_table(const wiring *self, const char *name)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    GHashTableIter each;
    void *known;

    for (g_hash_table_iter_init(&each, self->makers); g_hash_table_iter_next(&each, &known, NULL);) {
        if (g_str_equal(known, name))
            return g_strdup(" Its factory has withdrawn it, given what the job sets.");
        g_ptr_array_add(names, known);
    }
    for (guint i = 0; i <= self->plan->source->layouts->len; i++)
        g_ptr_array_add(names, (char *)TABLE(self->plan, i)->layout->schema.name);
    g_ptr_array_sort(names, by_text);
    return suggest(name, names, "There are");
}

static plan_table *find_condition_table(wiring *self, condition_place place, const declaration *read)
{
    const char *name = place.table ? place.table : place.condition->name;

    for (guint i = 0; i < self->plan->condition_tables->len; i++) {
        plan_table *table = self->plan->condition_tables->pdata[i];
        if (table->condition == place.condition && (g_str_equal(table->layout->schema.name, name) ||
                                                    (place.maker && !place.table && place.condition->tables->len == 1)))
            return table;
    }
    if (place.maker)
        return NULL;
    layout *columns = layout_new(name);
    columns->object_type = read->layout->object_type;
    return add_condition_table(self, place.condition, columns, NULL);
}

/* Leaves `found` NULL where an optional one isn't there. */
static bool resolve_condition(wiring *self, factory *reader, const declaration *read, const char *name,
                              plan_table **found)
{
    condition_place place = find_condition(self->plan, name);
    bool optional = read->item->flags & VSP_ITEM_IS_OPTIONAL;

    if (!place.condition) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        for (guint i = 0; i < self->plan->conditions->list->len; i++)
            g_ptr_array_add(names, (char *)CONDITION(self->plan, i)->name);
        g_autofree char *hint = suggest(name, names, "There are");
        return (optional && !read->chosen) ||
               refuse(self, reader, read, "needs the condition \"%s\", and the job has no such section.%s", name, hint);
    }
    if (!place.maker && !place.condition->provider) {
        return optional ||
               section_refuse(
                   place.condition->params->section, NULL, self->error,
                   "condition \"%s\", which \"%s\" needs, has no `file`, `intervals`, `store`, `provider` or `type`.",
                   place.condition->name, reader->name);
    }
    *found = find_condition_table(self, place, read);
    if (!*found)
        return refuse(self, reader, read,
                      "reads \"%s\", which isn't one table of the derived condition. Name one as %s.TABLE.", name,
                      place.condition->name);
    if (g_strcmp0((*found)->layout->object_type, read->layout->object_type) != 0) {
        return refuse(self, reader, read, "takes \"%s\" for %s, but it is %s.", name,
                      read->layout->object_type ? read->layout->object_type : "a table",
                      (*found)->layout->object_type ? (*found)->layout->object_type : "a table");
    }
    if (!place.maker)
        layout_merge((layout *)(*found)->layout, &read->layout->schema, NULL);
    place.condition->used = true;
    return true;
}

static bool resolve_table(wiring *self, factory *reader, const declaration *read, const char *name, plan_table **found)
{
    *found = g_hash_table_lookup(self->tables, name);
    if (*found ||
        (read->item->flags & VSP_ITEM_IS_OPTIONAL && (!read->chosen || g_hash_table_contains(self->makers, name))))
        return true;

    g_autofree char *hint = suggest_table(self, name);
    return refuse(self, reader, read, "reads \"%s\", which nothing produces.%s", name, hint);
}

static bool wire_input(wiring *self, factory *reader, declaration *read)
{
    read->port = reader->ports->len;
    for (char **name = read->bound; *name; name++) {
        g_autoptr(vsp_error) problem = NULL;
        plan_table *table = NULL;
        if (!(read->item->kind == VSP_ITEM_CONDITION ? resolve_condition : resolve_table)(self, reader, read, *name,
                                                                                          &table))
            return false;
        if (!table)
            continue;
        if (!schema_satisfies(&table->layout->schema, &read->layout->schema, &problem))
            return refuse(self, reader, read, "can't read \"%s\": %s", *name, vsp_error_message(problem));
        table->readers++;
        g_ptr_array_add(reader->ports, table);
        read->count++;
    }
    return true;
}

static void wire_output(wiring *self, factory *maker, declaration *made)
{
    for (uint32_t i = 0; i < made->layout->all_columns; i++) {
        const char *target = made->layout->columns[i].target;
        const declaration *named = target ? factory_find(maker, target) : NULL;
        if (named && named->bound && named->bound[0])
            layout_retarget(made->layout, i, named->bound[0]);
    }
    layout_rename(made->layout, made->bound[0]);
    made->port = maker->ports->len;
    made->count = 1;
    made->lent = maker->condition != NULL;
    g_ptr_array_add(maker->ports, maker->condition ? add_condition_table(self, maker->condition, made->layout, maker)
                                                   : add_table(self, made->layout, maker));
}

static void describe_derived(const factory *maker)
{
    condition *made = maker->condition;
    GString *text = g_string_new(maker->type->name);

    for (guint i = 0; i < maker->params->list->len; i++) {
        const param *one = maker->params->list->pdata[i];
        g_autofree char *values = g_strjoinv(";", one->texts);
        g_string_append_printf(text, "\n%s=%s", one->item->name, values);
    }
    made->recipe = g_string_free(text, false);
    made->origin = g_strdup(maker->type->name);
    made->inputs = g_ptr_array_new();
    for (unsigned i = 0; i < maker->inputs; i++)
        g_ptr_array_add(made->inputs, PORT(maker, i)->condition);
}

static bool wire_factory(wiring *self, factory *one)
{
    for (guint i = 0; i < one->declarations->len; i++) {
        if (declaration_is_read(DECLARATION(one, i)) && !wire_input(self, one, DECLARATION(one, i)))
            return false;
    }
    one->inputs = one->ports->len;
    if (!factory_set_up(one, self->plan->source->properties, self->error))
        return false;
    for (guint i = 0; i < one->declarations->len; i++) {
        if (declaration_is_output(DECLARATION(one, i)))
            wire_output(self, one, DECLARATION(one, i));
    }
    if (one->condition)
        describe_derived(one);
    return factory_write_recipes(one, self->error);
}

static void write_table(vsp_sink *sink, plan_table *table)
{
    table->readers += !table->written;
    table->written = true;
    if (!g_ptr_array_find(sink->tables, table, NULL))
        g_ptr_array_add(sink->tables, table);
}

static bool wire_sink(wiring *self, vsp_sink *sink)
{
    for (char **name = sink->names; *name; name++) {
        if (g_str_equal(*name, "*")) {
            for (guint i = 1; i <= self->plan->source->layouts->len; i++)
                write_table(sink, TABLE(self->plan, i));
            continue;
        }
        plan_table *table = g_hash_table_lookup(self->tables, *name);
        if (!table) {
            g_autofree char *hint = suggest_table(self, *name);
            return section_refuse(sink->params->section, "tables", self->error,
                                  "sink \"%s\" writes \"%s\", which nothing produces.%s", sink->params->section->name,
                                  *name, hint);
        }
        write_table(sink, table);
    }
    return true;
}

static bool keep_table(wiring *self, const char *name)
{
    plan_table *table = g_hash_table_lookup(self->tables, name);

    if (!table || (!table->producer && table->index != EVENTS_TABLE)) {
        g_autofree char *hint = table ? g_strdup("") : suggest_table(self, name);
        return vsp_error_set(self->error, VSP_ERROR_USAGE, "the job is to keep \"%s\", which no factory produces.%s",
                             name, hint);
    }
    table->readers += !table->written && !table->kept;
    table->kept = true;
    return true;
}

bool plan_wire(vsp_plan *self, vsp_error **error)
{
    g_autoptr(GHashTable) makers = g_hash_table_new(g_str_hash, g_str_equal),
                          tables = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    wiring state = {self, makers, tables, path, error};

    if (!order_factories(&state) || !source_open(self->source, error) || !add_source_tables(&state))
        return false;
    /* Every sink is given the events, and messages name them. */
    TABLE(self, EVENTS_TABLE)->written = true;
    TABLE(self, EVENTS_TABLE)->readers = 1;
    for (guint i = 0; i < self->order->len; i++) {
        if (!wire_factory(&state, FACTORY(self, i)))
            return false;
    }
    for (guint i = 0; i < self->sinks->len; i++) {
        if (!wire_sink(&state, SINK(self, i)))
            return false;
    }
    for (guint i = 0; i < self->job->kept->len; i++) {
        if (!keep_table(&state, self->job->kept->pdata[i]))
            return false;
    }
    return true;
}
