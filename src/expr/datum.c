#include "expr/datum.h"

#include "base/value.h"

/* NOLINTBEGIN(misc-no-recursion): a datum is no deeper than the expressions that it comes of */

void *refuse(const checker *self, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    formula_refuse(self->formula, self->at,
                   self->graph->is_too_large
                       ? "with the definitions that it names, the expression is too large to compile."
                       : message,
                   self->error);
    return NULL;
}

/* Parts may be shared, so a walk through a datum can take far longer than its text. */
static bool may_go_on(const checker *self)
{
    return graph_step(self->graph) || refuse(self, "it is too large.");
}

const datum *datum_new(const checker *self, datum model)
{
    return graph_copy(self->graph, &model, sizeof model);
}

const datum *datum_of(const checker *self, const node *made, const node *present)
{
    return datum_new(self, (datum){DATUM_NODE, present, made});
}

static const datum *with_presence(const checker *self, const datum *of, const node *present)
{
    datum model = *of;

    model.present = present;
    return present == of->present ? of : datum_new(self, model);
}

const datum *datum_if(const checker *self, const datum *of, const node *holds)
{
    return of ? with_presence(self, of, node_and(self->graph, holds, of->present)) : NULL;
}

const datum *datum_assumed(const checker *self, const datum *of)
{
    if (of->kind != DATUM_CHOICE || !graph_step(self->graph))
        return with_presence(self, of, self->graph->yes);
    return datum_choice(self, of->node, datum_assumed(self, of->parts[0]), datum_assumed(self, of->parts[1]));
}

const datum *datum_choice(const checker *self, const node *holds, const datum *a, const datum *b)
{
    if (!a || !b)
        return NULL;
    return datum_new(
        self, (datum){DATUM_CHOICE, node_choice(self->graph, holds, a->present, b->present), holds, .parts = {a, b}});
}

const datum *datum_substitute(const checker *self, substitution *how, const datum *in)
{
    if (!in || !graph_step(self->graph))
        return in;

    datum model = *in;
    model.present = substitute(how, in->present);
    model.node = in->node ? substitute(how, in->node) : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(in->parts); i++)
        model.parts[i] = datum_substitute(self, how, in->parts[i]);
    return datum_new(self, model);
}

static const datum *innermost(const datum *of)
{
    while (of->kind == DATUM_CHOICE || of->kind == DATUM_RECORD)
        of = of->parts[0];
    return of;
}

bool datum_is_vector(const datum *of)
{
    of = innermost(of);
    return of->kind == DATUM_NODE ? of->node->type == TYPE_VECTOR : of->kind == DATUM_TUPLE;
}

bool datum_has_fields(const datum *of)
{
    return datum_is_vector(of) || innermost(of)->kind == DATUM_ROW;
}

const node *datum_load(const checker *self, const datum *cell)
{
    const vsp_type type = cell->column->type == VSP_REFERENCE ? TYPE_ROW : cell->column->type;
    const node *in[] = {cell->node, cell->parts[0] ? cell->parts[0]->node : NULL};

    return node_make(self->graph, (node){OP_LOAD, type, .table = cell->table, .column = cell->column,
                                         .count = in[1] ? 2 : 1, .in = in});
}

static const datum *column_of(const checker *self, const datum *row, const char *name)
{
    const vsp_column *column = catalogue_column(self->tables, row->table, name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    if (column) {
        const datum *cell = datum_new(self, (datum){DATUM_CELL, row->present, row->node, row->table, column});
        const bool may_be_none = column->type == VSP_REFERENCE && column->length == 1;
        return may_be_none ? datum_if(self, cell, FORM(self->graph, VSP_BOOL, "$0 != VSP_NONE", datum_load(self, cell)))
                           : cell;
    }
    for (uint32_t i = 0; i < row->table->columns->schema.count; i++)
        g_ptr_array_add(names, (char *)row->table->columns->columns[i].name);
    if (g_strv_contains((const char *const[]){"px", "py", "pz", "energy", "rapidity", NULL}, name) &&
        g_ptr_array_find_with_equal_func(names, "eta", g_str_equal, NULL))
        return refuse(self, "\"%s\" has no column \"%s\". Its four-vector has: write `.p4.%s`.", row->table->name, name,
                      name);

    g_autofree char *hint = suggest(name, names, "It has");
    return refuse(self, "\"%s\" has no column \"%s\".%s", row->table->name, name, hint);
}

static const datum *component(const checker *self, const datum *of, const char *name)
{
    static const char *const forms[][2] = {
        {"px", "$0.x"},
        {"py", "$0.y"},
        {"pz", "$0.z"},
        {"energy", "$0.t"},
        {"pt", "vsp_vec4#_pt($0)"},
        {"eta", "vsp_vec4#_eta($0)"},
        {"phi", "vsp_vec4#_phi($0)"},
        {"mass", "vsp_vec4#_mass($0)"},
        {"p", "vsp_vec4#_p($0)"},
        {"theta", "vsp_vec4#_theta($0)"},
        {"rapidity", "vsp_vec4#_rapidity($0)"},
        {"mt", "vsp_vec4#_mt($0)"},
        {"et", "vsp_vec4#_et($0)"},
    };
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (size_t i = 0; of->kind == DATUM_TUPLE && i < G_N_ELEMENTS(of->parts) && of->parts[i]; i++)
        g_ptr_array_add(names, (char *)graph_text(self->graph, "%c", (int)('a' + i)));
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_ptr_array_add(names, (char *)forms[i][0]);
        if (!g_str_equal(name, forms[i][0]))
            continue;
        const datum *vector = datum_vector(self, of);
        return vector
                   ? datum_of(self, COSTLY(self->graph, self->graph->real, forms[i][1], vector->node), vector->present)
                   : NULL;
    }

    g_autofree char *hint = suggest(name, names, "It has");
    if (of->kind == DATUM_TUPLE && strlen(name) > 1)
        return refuse(self, "a combination has no \"%s\".%s A member's column is `.a.%s`.", name, hint, name);
    return refuse(self, "%s has no \"%s\".%s", of->kind == DATUM_TUPLE ? "a pair or triple" : "a four-vector", name,
                  hint);
}

/* A dot after a column names the end of a range, or a table within a condition's payload. */
static const datum *within_cell(const checker *self, const datum *cell, const char *name)
{
    if (cell->table->origin == FROM_CONDITION && !cell->table->columns)
        return refuse(
            self,
            "\"%s\" is taken for a column, which has no \"%s\". In square brackets a dot stands for what they "
            "follow, and one of a condition's tables is named as `%s.%s`, between backticks.",
            cell->column->name, name, cell->table->name, cell->column->name);
    if (self->is_lenient)
        return cell;
    if (cell->column->type == VSP_REFERENCE)
        return refuse(self, "a reference is a row's number. Write `%s[...].%s`.", cell->column->target, name);
    return refuse(self, "\"%s\" is a column, which has no \"%s\".", cell->column->name, name);
}

const datum *datum_field(const checker *self, const datum *of, const char *name)
{
    if (!of || !may_go_on(self))
        return NULL;
    if (of->kind == DATUM_RECORD && g_str_equal(of->name, name))
        return datum_if(self, of->parts[1], of->present);
    if (g_str_equal(name, "p4"))
        return datum_vector(self, of);
    switch (of->kind) {
    case DATUM_RECORD:
        return datum_if(self, datum_field(self, of->parts[0], name), of->present);
    case DATUM_CHOICE: {
        const datum *a = datum_field(self, of->parts[0], name);
        return datum_if(self, datum_choice(self, of->node, a, a ? datum_field(self, of->parts[1], name) : NULL),
                        of->present);
    }
    case DATUM_ROW:
        return column_of(self, of, name);
    case DATUM_CELL:
        return within_cell(self, of, name);
    case DATUM_TUPLE:
        if (*name >= 'a' && *name <= 'c' && !name[1] && of->parts[*name - 'a'])
            return datum_if(self, of->parts[*name - 'a'], of->present);
        break;
    case DATUM_NODE:
        if (of->node->type != TYPE_VECTOR)
            return refuse(self, "this is a number, which has no \"%s\".", name);
    }
    return component(self, of, name);
}

vsp_type common_type(const checker *self, const node *a, const node *b)
{
    return a->type == b->type                               ? a->type
           : type_is_real(a->type) || type_is_real(b->type) ? self->graph->real
                                                            : VSP_INT64;
}

/* Makes one node of a choice, once `convert` has made one of each side. */
static const datum *convert_choice(const checker *self, const datum *of,
                                   const datum *(*convert)(const checker *, const datum *))
{
    const datum *a = convert(self, of->parts[0]), *b = a ? convert(self, of->parts[1]) : NULL;
    graph *into = self->graph;

    if (!b)
        return NULL;

    const vsp_type type = common_type(self, a->node, b->node);
    const node *present = node_and(into, of->present, node_choice(into, of->node, a->present, b->present));
    const vsp_column *either = a->column ? a->column : b->column;
    return datum_new(
        self, (datum){DATUM_NODE, present,
                      node_choice(into, of->node, node_cast(into, type, a->node), node_cast(into, type, b->node)),
                      .column = datum_is_truth(a) && datum_is_truth(b) ? either : NULL});
}

static const char *const coordinates[] = {"pt", "eta", "phi", "mass", NULL};

static const datum *vector_of_fields(const checker *self, const datum *of)
{
    const node *in[4], *present = self->graph->yes;

    for (size_t i = 0; coordinates[i]; i++) {
        if (of->kind == DATUM_ROW && !catalogue_column(self->tables, of->table, coordinates[i]))
            return refuse(self,
                          "a row is a four-vector if it has pt, eta, phi and mass, and \"%s\" has no \"%s\". Make one "
                          "with p4(pt, eta, phi, mass) or p4_xyz(px, py, pz, energy).",
                          of->table->name, coordinates[i]);
        const datum *number = datum_number(self, datum_field(self, of, coordinates[i]));
        if (!number)
            return NULL;
        in[i] = node_cast(self->graph, self->graph->real, number->node);
        present = node_and(self->graph, present, number->present);
    }
    return datum_of(
        self, COSTLY(self->graph, TYPE_VECTOR, "vsp_vec4#_pt_eta_phi_mass($0, $1, $2, $3)", in[0], in[1], in[2], in[3]),
        present);
}

static const datum *sum_of_parts(const checker *self, const datum *tuple)
{
    const node *sum = NULL, *present = tuple->present;

    for (size_t i = 0; i < G_N_ELEMENTS(tuple->parts) && tuple->parts[i]; i++) {
        const datum *one = datum_vector(self, tuple->parts[i]);
        if (!one)
            return NULL;
        sum = sum ? FORM(self->graph, TYPE_VECTOR, "vsp_vec4#_add($0, $1)", sum, one->node) : one->node;
        present = node_and(self->graph, present, one->present);
    }
    return datum_of(self, sum, present);
}

const datum *datum_vector(const checker *self, const datum *of)
{
    if (!of || !may_go_on(self))
        return NULL;
    if (of->kind == DATUM_CHOICE)
        return convert_choice(self, of, datum_vector);
    if (!datum_has_fields(of))
        return refuse(self, "a four-vector or a row is needed here, and this is a number.");
    if (of->kind != DATUM_RECORD)
        return of->kind == DATUM_NODE  ? of
               : of->kind == DATUM_ROW ? vector_of_fields(self, of)
                                       : sum_of_parts(self, of);
    if (g_str_equal(of->name, "p4"))
        return datum_if(self, datum_vector(self, of->parts[1]), of->present);
    return g_strv_contains(coordinates, of->name) ? vector_of_fields(self, of)
                                                  : datum_if(self, datum_vector(self, of->parts[0]), of->present);
}

/* A number as it is stored, in the type that expressions compute in. */
static const datum *widen(const checker *self, const datum *stored, const node *number)
{
    graph *into = self->graph;
    const vsp_column *column = stored->column;

    if (number->type == VSP_UINT64) {
        const char *message =
            graph_text(into, "column \"%s\" has a value of 2^63 or more, which expressions can't hold.", column->name);
        number = node_make(
            into, (node){OP_CHECK, VSP_UINT64, message, INPUTS(FORM(into, VSP_BOOL, "$0 >> 63 == 0", number), number)});
    }
    number = node_cast(into, type_is_real(number->type) ? into->real : VSP_INT64, number);
    return datum_new(self, (datum){DATUM_NODE, stored->present, number, stored->table, column});
}

static const datum *number_of_cell(const checker *self, const datum *cell)
{
    const vsp_column *column = cell->column;

    if (column->type == VSP_TEXT || column->type == VSP_RANGE)
        return refuse(self, "\"%s\" holds %s, and expressions compute with numbers.", column->name,
                      column->type == VSP_TEXT ? "text" : "ranges");
    if (column->length > 1 && !cell->parts[0])
        return refuse(self, "\"%s\" is an array. Name one of %s[0] to %s[%u].", column->name, column->name,
                      column->name, column->length - 1);
    return widen(self, cell, datum_load(self, cell));
}

/* A table of one loose branch has the column `value`, and a filter has `accept`. */
static const datum *number_of_row(const checker *self, const datum *row)
{
    const known_table *table = row->table;
    const char *name = table->is_filter ? "accept" : "value";

    if (catalogue_column(self->tables, table, name))
        return datum_number(self, column_of(self, row, name));
    return refuse(self, "a number is needed here, and these are rows of \"%s\". Name a column, as in `%s.%s`.",
                  table->name, table->name, table->columns->schema.count ? table->columns->columns[0].name : "x");
}

const datum *datum_number(const checker *self, const datum *of)
{
    if (!of || !may_go_on(self))
        return NULL;
    switch (of->kind) {
    case DATUM_CHOICE:
        return convert_choice(self, of, datum_number);
    case DATUM_RECORD:
        return datum_if(self, datum_number(self, of->parts[0]), of->present);
    case DATUM_CELL:
        return number_of_cell(self, of);
    case DATUM_ROW:
        return number_of_row(self, of);
    case DATUM_TUPLE:
        return refuse(self, "a number is needed here, and these are combinations. Write `.mass` or `.a.pt`, say.");
    case DATUM_NODE:
        break;
    }
    return of->node->type != TYPE_VECTOR
               ? of
               : refuse(self, "a number is needed here, and this is a four-vector. Write `.mass` or `.pt`, say.");
}

bool datum_is_flag(const datum *number)
{
    return number->column && number->column->type == VSP_UINT8;
}

bool datum_is_truth(const datum *number)
{
    return number->node->type == VSP_BOOL || datum_is_flag(number);
}

const datum *datum_truth(const checker *self, const datum *of)
{
    const datum *number = datum_number(self, of);

    if (!number || number->node->type == VSP_BOOL)
        return number;
    if (!datum_is_flag(number) && !self->is_lenient)
        return refuse(self, "true or false is needed here, and this is a number. Compare it, as in `x != 0`.");
    return datum_of(self, FORM(self->graph, VSP_BOOL, "$0 != 0", number->node), number->present);
}

const node *datum_holds(const checker *self, const datum *truth)
{
    return node_and(self->graph, truth->present, truth->node);
}

const node *datum_is_same(const checker *self, const datum *a, const datum *b)
{
    graph *into = self->graph;

    if (!may_go_on(self))
        return NULL;
    if (a->kind == DATUM_RECORD)
        return datum_is_same(self, a->parts[0], b);
    if (a->kind == DATUM_CHOICE) {
        const node *first = datum_is_same(self, a->parts[0], b);
        const node *second = first ? datum_is_same(self, a->parts[1], b) : NULL;
        return second ? node_choice(into, a->node, first, second) : NULL;
    }
    if (b->kind == DATUM_RECORD || b->kind == DATUM_CHOICE)
        return datum_is_same(self, b, a);
    if (a->kind != DATUM_ROW || b->kind != DATUM_ROW)
        return refuse(self, "only numbers and rows can be compared. Of a combination, compare `.a` or `.b`.");
    return a->table->root == b->table->root ? FORM(into, VSP_BOOL, "$0 == $1", a->node, b->node) : into->no;
}

const datum *datum_index(const checker *self, const datum *of)
{
    if (!may_go_on(self))
        return NULL;
    if (of->kind == DATUM_CHOICE)
        return convert_choice(self, of, datum_index);
    if (of->kind == DATUM_RECORD)
        return datum_if(self, datum_index(self, of->parts[0]), of->present);
    if (of->kind != DATUM_ROW && of->kind != DATUM_CELL)
        return refuse(self, "only a table's row has an index.");
    return datum_of(
        self,
        FORM(self->graph, VSP_INT64, "(int64_t)($0 - $1)", of->node, node_bound(self->graph, OP_FIRST, of->table)),
        of->present);
}

const node *datum_row_in(const checker *self, const datum *of, const known_table *table)
{
    graph *into = self->graph;
    const node *row = of->kind == DATUM_ROW && of->table->root == table->root ? of->node : into->none;

    if (of->kind == DATUM_RECORD)
        row = datum_row_in(self, of->parts[0], table);
    if (of->kind == DATUM_CHOICE && graph_step(into))
        row = node_choice(into, of->node, datum_row_in(self, of->parts[0], table),
                          datum_row_in(self, of->parts[1], table));
    return node_choice(into, of->present, row, into->none);
}

/* NOLINTEND(misc-no-recursion) */
