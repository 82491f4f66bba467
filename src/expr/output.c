#include "expr/output.h"

#include "base/value.h"

typedef struct {
    output *made;
    const checker *checker;
    const wanted_table *wanted;
    const datum *each;
    GPtrArray *assumed; /* the conditions that hold for all its rows */
} builder;

void output_release(output *self)
{
    g_array_unref(self->columns);
    g_free(self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(output, output_release)

static bool has_column(const builder *self, const char *name)
{
    for (guint i = 0; i < self->made->columns->len; i++) {
        if (g_str_equal(OUTPUT_COLUMN(self->made, i)->column.name, name))
            return true;
    }
    return false;
}

/* What is left of a condition in the table's rows. */
static const node *unless_assumed(const builder *self, const node *holds)
{
    graph *into = self->checker->graph;
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    const node *left = into->yes;

    node_split(into, holds, terms);
    for (guint i = 0; i < terms->len; i++)
        left = g_ptr_array_find(self->assumed, terms->pdata[i], NULL) ? left : node_and(into, left, terms->pdata[i]);
    return left;
}

/* NOLINTBEGIN(misc-no-recursion): a datum is no deeper than the expressions that it comes of */

/* The number in the type that it is stored in, if it is just a copy. Else NULL. */
static const node *as_stored(const checker *self, const datum *of)
{
    if (of->kind == DATUM_RECORD)
        return as_stored(self, of->parts[0]);
    if (of->kind == DATUM_CELL)
        return of->column->type <= VSP_DOUBLE && (of->column->length == 1 || of->parts[0]) ? datum_load(self, of)
                                                                                           : NULL;
    if (of->kind != DATUM_CHOICE || !graph_step(self->graph))
        return NULL;

    const node *a = as_stored(self, of->parts[0]), *b = a ? as_stored(self, of->parts[1]) : NULL;
    return b && a->type == b->type ? node_choice(self->graph, of->node, a, b) : NULL;
}

static void find_tables(const checker *self, const datum *of, GPtrArray *tables)
{
    if (of->kind == DATUM_ROW && !of->table->is_hidden && !g_ptr_array_find(tables, of->table, NULL))
        g_ptr_array_add(tables, (void *)of->table);
    if ((of->kind == DATUM_RECORD || of->kind == DATUM_CHOICE) && graph_step(self->graph))
        find_tables(self, of->parts[0], tables);
    if (of->kind == DATUM_CHOICE && graph_step(self->graph))
        find_tables(self, of->parts[1], tables);
}

/* A row becomes a reference to each table that it may be of, and a combination those of its members. `name` is NULL
 * for the table's own rows. */
static void add_references(builder *self, const char *name, const datum *of)
{
    checker quiet = *self->checker;
    graph *into = quiet.graph;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();

    quiet.error = NULL;
    find_tables(&quiet, of, tables);
    for (guint i = 0; i < tables->len; i++) {
        const known_table *table = tables->pdata[i];
        const char *own = !name ? table->name : tables->len > 1 ? graph_text(into, "%s_%s", name, table->name) : name;
        const node *reference = FORM(into, TYPE_ROW, "$0 == VSP_NONE ? $0 : $0 - $1", datum_row_in(&quiet, of, table),
                                     node_bound(into, OP_FIRST, table));
        if (has_column(self, own) || table->origin == FROM_VESPER)
            continue;
        /* A reference counts within an event, which a condition doesn't have. */
        const vsp_column column = {own, table->origin == FROM_CONDITION ? VSP_UINT32 : VSP_REFERENCE, 1};
        g_array_append_vals(self->made->columns,
                            &(output_column){column, reference, .target = column.type == VSP_REFERENCE ? table : NULL},
                            1);
    }
    for (const char *member = "a\0b\0c\0"; datum_is_vector(of) && *member; member += 2) {
        const datum *part = datum_field(&quiet, of, member);
        if (part && datum_has_fields(part))
            add_references(self, name ? graph_text(into, "%s_%s", name, member) : member, part);
    }
}

static const node *narrowed(const checker *self, const node *number, vsp_type type, const char *name)
{
    graph *into = self->graph;
    const node *made = node_cast(into, type, number);

    if (!type_is_integer(type) || number->type == VSP_BOOL || number->type == type)
        return made;

    const char *message =
        graph_text(into, "a value of column \"%s\" doesn't fit the %s that it is read as.", name, vsp_type_name(type));
    const node *fits = FORM(into, VSP_BOOL, "(int64_t)$0 == (int64_t)$1 && ($0 < 1) == ($1 < 1)", made, number);
    return node_make(into, (node){OP_CHECK, type, message, INPUTS(fits, made)});
}

/* The type that it is to have whatever it is computed in, or 0. */
static vsp_type asked_type(const builder *self, const char *name)
{
    const known_table *like = self->made->of->is_like ? self->made->table : NULL;
    const layout *asked = like ? like->columns : self->wanted->typed;
    const int index = asked ? vsp_schema_find(&asked->schema, name) : -1;

    return index >= 0 && asked->columns[index].type <= VSP_DOUBLE ? asked->columns[index].type : 0;
}

static bool add_number(builder *self, const char *name, const datum *of)
{
    const checker *check = self->checker;
    graph *into = check->graph;
    const node *number = as_stored(check, of);
    const bool is_copy = number != NULL;

    of = is_copy ? of : datum_number(check, of);
    if (!of)
        return false;
    number = is_copy ? number : of->node;

    const node *present = unless_assumed(self, of->present);
    vsp_type type = asked_type(self, name);
    if (type_is_integer(type) && type_is_real(number->type) && self->made->of->is_like && !check->is_lenient)
        return refuse(check, "\"%s\" is a column of integers. Write int(x).", name);
    if (!type || (type_is_integer(type) && type_is_real(number->type)))
        type = number->type == VSP_BOOL ? VSP_UINT8 : number->type;
    if (present != into->yes && !type_is_real(type) && !check->is_lenient)
        return refuse(
            check, "\"%s\" may be missing, and only a real number can be NaN. Write default(x, 0), or real(x).", name);
    number = narrowed(check, number, type, name);
    if (type_is_real(type) && (!is_copy || present != into->yes))
        number =
            FORM(into, type, type == VSP_FLOAT ? "vsp_i_or_nanf($0, $1)" : "vsp_i_or_nan($0, $1)", present, number);
    g_array_append_vals(self->made->columns, &(output_column){{name, type, 1}, number}, 1);
    return true;
}

static bool is_plain_vector(const datum *of)
{
    while (of->kind == DATUM_RECORD || of->kind == DATUM_CHOICE)
        of = of->parts[0];
    return of->kind == DATUM_NODE;
}

/* What is no number: a row, a combination or a four-vector. `name` is NULL for the table's own rows. */
static bool add_fields(builder *self, const char *name, const datum *of)
{
    add_references(self, name, of);
    for (const char *const *field = (const char *const[]){"pt", "eta", "phi", "mass", NULL};
         is_plain_vector(of) && *field; field++) {
        const char *own = name ? graph_text(self->checker->graph, "%s_%s", name, *field) : *field;
        const datum *number = datum_field(self->checker, of, *field);
        if (!number || (!has_column(self, own) && !add_number(self, own, number)))
            return false;
    }
    return true;
}

static bool add_column(builder *self, const char *name, const datum *of)
{
    const checker *check = self->checker;

    if (!of || has_column(self, name))
        return of != NULL;
    if (datum_has_fields(of))
        return add_fields(self, name, of);
    if (of->kind != DATUM_CELL || as_stored(check, of))
        return add_number(self, name, of);

    const node *present = unless_assumed(self, of->present), *load = datum_load(check, of);
    output_column made = {{name, of->column->type, of->parts[0] ? 1 : of->column->length, of->column->target}};
    if (made.column.type == VSP_REFERENCE && made.column.length == 1)
        made.value = node_choice(check->graph, present, load, check->graph->none);
    else if (present != check->graph->yes || of->parts[0])
        return refuse(check, "\"%s\" holds no single number, so it can only be copied whole, from rows that are there.",
                      name);
    else
        made = (output_column){made.column, of->node, load};
    g_array_append_val(self->made->columns, made);
    return true;
}

/* The names of all its fields: the stored ones first, in their order. */
static void list_fields(const checker *self, const datum *of, GPtrArray *names)
{
    if (of->kind == DATUM_ROW) {
        ((known_table *)of->table)->is_read_whole = true;
        for (uint32_t i = 0; of->table->columns && i < of->table->columns->schema.count; i++)
            g_ptr_array_add(names, (char *)of->table->columns->columns[i].name);
    }
    for (int i = 0; i < (of->kind == DATUM_CHOICE ? 2 : of->kind == DATUM_RECORD) && graph_step(self->graph); i++)
        list_fields(self, of->parts[i], names);
    if (of->kind == DATUM_RECORD && !g_str_equal(of->name, ORIGIN))
        g_ptr_array_add(names, (char *)of->name);
}
/* NOLINTEND(misc-no-recursion) */

static const formula *listed(const definition *of, const char *name)
{
    for (guint i = 0; i < of->columns->len; i++) {
        if (g_str_equal(COLUMN_OF(of, i)->key, name))
            return COLUMN_OF(of, i);
    }
    return NULL;
}

/* A `like` table has the columns that the job reads in any case, and doesn't make it read more. */
static void list_stored_fields(const builder *self, GPtrArray *names)
{
    const known_table *like = self->made->of->is_like ? self->made->table : NULL;

    if (self->wanted->whole)
        list_fields(self->checker, self->each, names);
    for (uint32_t i = 0; like && like->columns && i < like->columns->schema.count; i++)
        g_ptr_array_add(names, (char *)like->columns->columns[i].name);
}

/* Of the rows of several tables, only the numbers that all of them have are stored. */
static bool add_stored_fields(builder *self, evaluator *from)
{
    const definition *of = self->made->of;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    checker quiet = *self->checker;

    quiet.error = NULL;
    list_stored_fields(self, names);

    const guint optional = names->len;
    for (guint i = 0; i < of->columns->len; i++)
        g_ptr_array_add(names, COLUMN_OF(of, i)->key);
    for (guint i = 0; i < names->len; i++) {
        const formula *own = listed(of, names->pdata[i]);
        const datum *field = datum_field(&quiet, self->each, names->pdata[i]);
        if (!own && i < optional && (!field || (field->kind == DATUM_CHOICE && !datum_number(&quiet, field))))
            continue;
        evaluator_blame(from, own ? own : of->formula);
        if (!add_column(self, names->pdata[i], field))
            return false;
    }
    return true;
}

static bool add_columns(builder *self, evaluator *from)
{
    const definition *of = self->made->of;
    const formula *whole = of->formula ? of->formula : COLUMN_OF(of, 0);
    const vsp_schema *read = &self->wanted->layout->schema;

    if (!add_stored_fields(self, from))
        return false;
    evaluator_blame(from, whole);
    if (of->formula && !of->is_like &&
        !(datum_has_fields(self->each) ? add_fields(self, NULL, self->each) : add_column(self, "value", self->each)))
        return false;
    for (uint32_t i = 0; i < read->count; i++) {
        const char *name = graph_text(self->checker->graph, "%s", read->columns[i].name);
        if (!has_column(self, name) && !add_column(self, name, datum_field(self->checker, self->each, name)))
            return false;
    }
    return true;
}

/* An event for which the condition is missing is rejected. */
static bool add_verdict(output *self, const checker *check)
{
    const value *verdict =
        value_for_event(check, self->meaning->value, "Write any(...), all(...) or `count(...) >= 2`.");
    const datum *truth = verdict ? datum_truth(check, verdict->datum) : NULL;

    self->nest.mask = check->graph->yes;
    if (truth)
        g_array_append_vals(self->columns, &(output_column){{"accept", VSP_UINT8, 1}, datum_holds(check, truth)}, 1);
    return truth != NULL;
}

output *output_define(evaluator *from, const definition *of, const wanted_table *wanted)
{
    const meaning *found = evaluate(from, of);
    const checker *check = &from->checker;

    if (!found)
        return NULL;

    g_autoptr(output) self = g_new(output, 1);
    *self = (output){of, found, !wanted, .columns = g_array_new(false, false, sizeof(output_column))};
    evaluator_blame(from, of->formula ? of->formula : COLUMN_OF(of, 0));
    if (!wanted)
        return add_verdict(self, check) ? g_steal_pointer(&self) : NULL;

    const value *kept = value_present(check, found->value);
    g_autoptr(GPtrArray) assumed = g_ptr_array_new();
    self->nest = kept->rows->nest;
    self->table = kept->rows->table;
    node_split(check->graph, self->nest.mask, assumed);
    if (!add_columns(&(builder){self, check, wanted, kept->datum, assumed}, from))
        return NULL;
    return check->graph->is_too_large ? refuse(check, "it is too large.") : g_steal_pointer(&self);
}

void output_list_nodes(const output *self, GHashTable *seen, GPtrArray *nodes)
{
    for (const loop *one = self->nest.loops; one < self->nest.loops + self->nest.count; one++) {
        node_list(one->first, seen, nodes);
        node_list(one->end, seen, nodes);
    }
    node_list(self->nest.mask, seen, nodes);
    for (guint i = 0; i < self->columns->len; i++) {
        const output_column *one = OUTPUT_COLUMN(self, i);
        node_list(one->copied ? one->copied : one->value, seen, nodes);
    }
}
