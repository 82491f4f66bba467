#include "expr/catalogue.h"

#include "job/timed.h"
#include "table/totals.h"

enum {
    LONGEST_CHAIN = 100 /* of tables that are like each other. The plan refuses one that is a cycle */
};

static void column_free(void *data)
{
    g_free((char *)((vsp_column *)data)->name);
    g_free(data);
}

static void known_table_free(void *data)
{
    known_table *self = data;

    layout_free(self->columns);
    g_ptr_array_unref(self->read);
    g_free(self->name);
    g_free(self);
}

catalogue *catalogue_new(const declared_job *job, const source_description *source)
{
    return g_memdup2(&(catalogue){job, source, g_ptr_array_new_with_free_func(known_table_free)}, sizeof(catalogue));
}

void catalogue_free(catalogue *self)
{
    g_ptr_array_unref(self->tables);
    g_free(self);
}

static known_table *add_table(catalogue *self, const char *name, table_origin origin, const vsp_schema *columns)
{
    known_table *made = g_new(known_table, 1);

    *made = (known_table){g_strdup(name), origin, columns ? layout_from(name, columns, NULL) : NULL, made,
                          .read = g_ptr_array_new_with_free_func(column_free)};
    g_ptr_array_add(self->tables, made);
    return made;
}

static const known_table *find(catalogue *self, const char *name, unsigned depth);

/* The table that the factory knows by that name, if that is one of its events' that the job has a name for. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than LONGEST_CHAIN */
static const known_table *find_bound(catalogue *self, const declared_factory *maker, const char *own, unsigned depth)
{
    const declaration *one = declaration_find(maker, own);
    const uint32_t apart = VSP_ITEM_IS_SCRATCH | VSP_ITEM_IS_PARENT | VSP_ITEM_IS_LIST | VSP_ITEM_IS_OPTIONAL;

    if (!one || one->item->flags & apart || one->item->kind == VSP_ITEM_CONDITION || depth > LONGEST_CHAIN)
        return NULL;
    return find(self, one->bound[0], depth + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const known_table *add_output(catalogue *self, const declared_factory *maker, const declaration *made,
                                     unsigned depth)
{
    const vsp_item *item = made->item;
    const bool folds = item->flags & VSP_ITEM_IS_FOLD, is_sized = item->kind == VSP_ITEM_SIZED;
    /* A table that is like NAME.given is like the one whose columns NAME reads. */
    g_autofree char *other = is_sized && !folds ? g_strndup(item->detail, strcspn(item->detail, ".")) : NULL;
    const known_table *like = other ? find_bound(self, maker, other, depth) : NULL;
    g_autoptr(layout) result = folds ? totals_result_layout(made->layout, made->bound[0]) : NULL;
    known_table *table = add_table(self, made->bound[0], FROM_FACTORY, &(folds ? result : made->layout)->schema);

    for (uint32_t i = 0; i < table->columns->schema.count; i++) {
        const vsp_column *column = &table->columns->columns[i];
        const declaration *named =
            column->type == VSP_REFERENCE && column->target ? declaration_find(maker, column->target) : NULL;
        if (named && named->bound && named->bound[0])
            layout_retarget(table->columns, i, named->bound[0]);
    }
    table->root = like ? like->root : table;
    table->single = like ? like->single : is_sized ? g_str_equal(item->detail, "1") : item->flags & VSP_ITEM_IS_UNFOLD;
    table->is_filter = item->flags & VSP_ITEM_IS_FILTER;
    return table;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const known_table *find_window(catalogue *self, const GArray *windows, const char *name, unsigned depth)
{
    for (guint i = 0; i < windows->len; i++) {
        const window_table *one = AT(windows, window_table, i);
        if (!g_str_equal(one->name, name))
            continue;

        const known_table *whole = find(self, one->wide, depth + 1);
        known_table *table =
            add_table(self, name, FROM_FACTORY, whole && whole->columns ? &whole->columns->schema : NULL);
        table->window_of = one->wide;
        return table;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const known_table *find_made(catalogue *self, const declared_factory *maker, const char *name, unsigned depth)
{
    for (guint i = 0; i < maker->declarations->len; i++) {
        const declaration *made = DECLARATION(maker, i);
        if (!declaration_is_output(made))
            continue;
        if (g_str_equal(made->bound[0], name))
            return add_output(self, maker, made, depth);

        g_autoptr(GArray) windows = factory_windows(maker, made, self->job->job);
        const known_table *window = find_window(self, windows, name, depth);
        if (window)
            return window;

        /* A range of an unfolded table becomes a table of the new level. */
        const int range = made->item->flags & VSP_ITEM_IS_UNFOLD ? vsp_schema_find(made->item->schema, name) : -1;
        if (range >= 0 && made->item->schema->columns[range].type == VSP_RANGE) {
            const known_table *whole = find_bound(self, maker, made->item->schema->columns[range].target, depth);
            return add_table(self, name, FROM_FACTORY, whole && whole->columns ? &whole->columns->schema : NULL);
        }
    }
    return NULL;
}

static const known_table *add_condition(catalogue *self, const char *name, named_condition named)
{
    const vsp_schema *columns = NULL;

    for (guint i = 0; named.maker && i < named.maker->declarations->len; i++) {
        const declaration *made = DECLARATION(named.maker, i);
        if (declaration_is_output(made) && (!named.table || g_str_equal(made->bound[0], named.table)))
            columns = made->item->schema;
    }

    known_table *table = add_table(self, name, FROM_CONDITION, columns);
    table->single = true;
    return table;
}

static const known_table *find_in_source(catalogue *self, const char *name)
{
    known_table *table = self->source ? NULL : add_table(self, name, FROM_SOURCE, NULL);

    for (guint i = 0; !table && i < self->source->layouts->len; i++) {
        const layout *columns = self->source->layouts->pdata[i];
        if (g_str_equal(columns->schema.name, name)) {
            table = add_table(self, name, FROM_SOURCE, &columns->schema);
            table->single = columns->single;
        }
    }
    return table;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const known_table *find(catalogue *self, const char *name, unsigned depth)
{
    const known_table *found = NULL;

    for (guint i = 0; i < self->tables->len; i++) {
        const known_table *one = self->tables->pdata[i];
        if (!one->is_hidden && g_str_equal(one->name, name))
            return one;
    }
    if (g_str_equal(name, "events")) {
        known_table *events = add_table(self, name, FROM_VESPER, VSP_SCHEMA(vsp_event));
        events->single = true;
        return events;
    }
    for (guint i = 0; !found && i < self->job->factories->len; i++) {
        if (!DECLARED_FACTORY(self->job, i)->condition)
            found = find_made(self, DECLARED_FACTORY(self->job, i), name, depth);
    }

    const named_condition named = declared_job_find_condition(self->job, name);
    return found ? found : named.condition ? add_condition(self, name, named) : find_in_source(self, name);
}

const known_table *catalogue_find(catalogue *self, const char *name)
{
    return find(self, name, 0);
}

known_table *catalogue_add_hidden(catalogue *self, const char *name, const known_table *root)
{
    known_table *made = add_table(self, name, FROM_VESPER, &(vsp_schema){0});

    made->root = root ? root : made;
    made->is_hidden = true;
    return made;
}

/* A payload's columns are loaded as the types that are declared, so an expression falls in with any factory. */
static const vsp_column *declared_by_factories(const catalogue *self, const char *condition_name, const char *name)
{
    for (guint i = 0; i < self->job->factories->len; i++) {
        const declared_factory *reader = DECLARED_FACTORY(self->job, i);
        for (guint k = 0; k < reader->declarations->len; k++) {
            const declaration *read = DECLARATION(reader, k);
            const int index = vsp_schema_find(&read->layout->schema, name);
            if (read->item->kind == VSP_ITEM_CONDITION && !g_strcmp0(read->bound[0], condition_name) && index >= 0)
                return &read->layout->columns[index];
        }
    }
    return NULL;
}

const vsp_column *catalogue_column(const catalogue *self, const known_table *table, const char *name)
{
    const vsp_column any = {name, VSP_DOUBLE, 1}, *model = NULL;

    for (guint i = 0; i < table->read->len; i++) {
        if (g_str_equal(((const vsp_column *)table->read->pdata[i])->name, name))
            return table->read->pdata[i];
    }
    if (table->columns) {
        const int index = vsp_schema_find(&table->columns->schema, name);
        if (index < 0)
            return NULL;
        model = &table->columns->columns[index];
    } else if (table->origin == FROM_CONDITION) {
        model = declared_by_factories(self, table->name, name);
    }

    vsp_column *column = g_memdup2(model ? model : &any, sizeof *column);
    column->name = g_strdup(name);
    g_ptr_array_add(table->read, column);
    return column;
}

void catalogue_names(const catalogue *self, GPtrArray *names)
{
    g_ptr_array_add(names, "events");
    for (guint i = 0; self->source && i < self->source->layouts->len; i++)
        g_ptr_array_add(names, (char *)((const layout *)self->source->layouts->pdata[i])->schema.name);
    for (guint i = 0; i < self->job->conditions->list->len; i++)
        g_ptr_array_add(names, (char *)((const condition *)self->job->conditions->list->pdata[i])->name);
    for (guint i = 0; i < self->job->factories->len; i++) {
        const declared_factory *maker = DECLARED_FACTORY(self->job, i);
        for (guint k = 0; k < maker->declarations->len; k++) {
            if (declaration_is_output(DECLARATION(maker, k)) && is_name(DECLARATION(maker, k)->bound[0]))
                g_ptr_array_add(names, DECLARATION(maker, k)->bound[0]);
        }
    }
}
