#include "expr/operators.h"

#include "base/value.h"

#define WRAPPING(sign) "(int64_t)((uint64_t)$0 " sign " (uint64_t)$1)"

/* An operator's C for integers and for reals, either of which may be NULL. */
typedef struct {
    const char *word, *integers, *reals;
    bool divides; /* for integers it is missing where the second is 0 */
} arithmetic;

static const arithmetic arithmetics[] = {
    {"+", WRAPPING("+"), "$0 + $1"},
    {"-", WRAPPING("-"), "$0 - $1"},
    {"*", WRAPPING("*"), "$0 * $1"},
    {"/", NULL, "$0 / $1"},
    {"//", "vsp_i_quotient($0, $1)", "vsp_i_real_quotient#($0, $1)", true},
    {"%", "vsp_i_modulo($0, $1)", "vsp_i_real_modulo#($0, $1)", true},
    {"&", "$0 & $1"},
    {"|", "$0 | $1"},
    {"<<", "(uint64_t)$1 < 64 ? (int64_t)((uint64_t)$0 << $1) : 0"},
    {">>", "$0 >> ((uint64_t)$1 < 64 ? $1 : 63)"},
};

static const datum *refuse_reals(const checker *self, const char *word)
{
    return refuse(self, "`%s` takes integers, and binds tighter than a comparison. For conditions write `%s`.", word,
                  *word == '|'   ? "or"
                  : *word == '~' ? "not"
                                 : "and");
}

/* A missing side doesn't matter where the other decides. */
static const datum *connect(const checker *self, bool is_and, const datum *a, const datum *b)
{
    graph *into = self->graph;

    a = datum_truth(self, a);
    b = a ? datum_truth(self, b) : NULL;
    if (!b)
        return NULL;

    const node *a_fails = node_and(into, a->present, node_not(into, a->node));
    const node *b_fails = node_and(into, b->present, node_not(into, b->node));
    const node *holds = (is_and ? node_and : node_or)(into, datum_holds(self, a), datum_holds(self, b));
    const node *fails = (is_and ? node_or : node_and)(into, a_fails, b_fails);
    return datum_of(self, holds,
                    a->present == into->yes && b->present == into->yes ? into->yes : node_or(into, holds, fails));
}

static const datum *power(const checker *self, const node *a, const node *b, const node *present)
{
    graph *into = self->graph;
    const bool is_square = b == node_integer(into, VSP_INT64, 2) || b == node_real(into, 2);

    a = node_cast(into, into->real, a);
    return datum_of(self,
                    is_square ? FORM(into, into->real, "$0 * $0", a)
                              : COSTLY(into, into->real, "pow#($0, $1)", a, node_cast(into, into->real, b)),
                    present);
}

static bool is_integer(const checker *self, const datum *number)
{
    return number->node->type != self->graph->real || number->is_whole || self->is_lenient;
}

/* Files' truth values come as uint8, so `a & b` and `a * b` of such columns must be a flag too, or square brackets
 * would take it for an index. Bits of any other column are as doubtful there as that column is. */
static const vsp_column *column_of_result(const char *word, const datum *a, const datum *b)
{
    if (!strchr("&|", *word) && !(*word == '*' && datum_is_truth(a) && datum_is_truth(b)))
        return NULL;
    return !a->column || (datum_is_flag(a) && b->column) ? b->column : a->column;
}

static const datum *calculate(const checker *self, const char *word, const datum *a, const datum *b)
{
    graph *into = self->graph;
    const node *present = node_and(into, a->present, b->present);
    const arithmetic *how = NULL;
    bool in_reals = common_type(self, a->node, b->node) == into->real;

    if (g_str_equal(word, "**"))
        return power(self, a->node, b->node, present);
    if (strchr("&|", *word) && (a->node->type == VSP_BOOL || b->node->type == VSP_BOOL))
        return connect(self, *word == '&', a, b);
    if (*word == '*' && a->node->type == VSP_BOOL && b->node->type == VSP_BOOL)
        return datum_of(self, node_and(into, a->node, b->node), present);
    for (size_t i = 0; i < G_N_ELEMENTS(arithmetics); i++)
        how = g_str_equal(arithmetics[i].word, word) ? &arithmetics[i] : how;
    if (how && !how->reals && !(is_integer(self, a) && is_integer(self, b)))
        return refuse_reals(self, word);
    if (how)
        in_reals = !how->integers || (in_reals && how->reals);

    const vsp_type type = in_reals ? into->real : VSP_INT64;
    const node *left = node_cast(into, type, a->node), *right = node_cast(into, type, b->node);
    if (!how)
        return datum_of(self, FORM(into, VSP_BOOL, graph_text(into, "$0 %s $1", word), left, right), present);

    /* A real would lose the last digits of a large integer, which are all that a prescale looks at. */
    if (how->divides && a->node->type == VSP_INT64 && b->is_whole) {
        const node *exact = FORM(into, VSP_INT64, how->integers, a->node, node_cast(into, VSP_INT64, right));
        return datum_of(self,
                        node_choice(into, FORM(into, VSP_BOOL, "$0 != 0", right), node_cast(into, type, exact),
                                    FORM(into, type, "$0 / $1", *word == '%' ? right : left, right)),
                        present);
    }

    const bool is_constant = right->op == OP_FORM && !right->count && right != node_integer(into, VSP_INT64, 0);
    if (!in_reals && how->divides && !is_constant)
        present = node_and(into, present, FORM(into, VSP_BOOL, "$0 != 0", right));
    return datum_new(self,
                     (datum){DATUM_NODE, present, FORM(into, type, in_reals ? how->reals : how->integers, left, right),
                             .column = column_of_result(word, a, b)});
}

static const datum *vector_operation(const checker *self, const char *word, const datum *a, const datum *b)
{
    graph *into = self->graph;
    const bool scales = strchr("*/", *word);

    if (word[1] || !strchr("+-*/", *word))
        return refuse(self, "four-vectors can be added, subtracted and scaled. Write `.pt` or `.mass`, say.");
    if (*word == '*' && !datum_is_vector(a)) {
        const datum *number = a;
        a = b;
        b = number;
    }
    a = datum_vector(self, a);
    b = !a ? NULL : scales ? datum_number(self, b) : datum_vector(self, b);
    if (!b)
        return NULL;

    const char *form = *word == '+'   ? "vsp_vec4#_add($0, $1)"
                       : *word == '-' ? "vsp_vec4#_sub($0, $1)"
                       : *word == '*' ? "vsp_vec4#_scale($0, $1)"
                                      : "vsp_vec4#_scale($0, 1 / $1)";
    return datum_of(self,
                    FORM(into, TYPE_VECTOR, form, a->node, scales ? node_cast(into, into->real, b->node) : b->node),
                    node_and(into, a->present, b->present));
}

/* What is read of the source is settled before its tables are known. So it is the operator that says whether a row
 * stands for its column `value`, or else for itself or its four-vector. */
static const datum *binary(const checker *self, const char *word, const datum *a, const datum *b, bool are_tables)
{
    const bool is_equality = g_str_equal(word, "==") || g_str_equal(word, "!=");
    const bool takes_rows =
        !are_tables && (is_equality || strchr("+-", *word)) && datum_has_fields(a) && datum_has_fields(b);

    if (g_str_equal(word, "and") || g_str_equal(word, "or"))
        return connect(self, *word == 'a', a, b);
    if (!takes_rows && !datum_is_vector(a) && !datum_is_vector(b)) {
        a = datum_number(self, a);
        b = a ? datum_number(self, b) : NULL;
        return b ? calculate(self, word, a, b) : NULL;
    }
    if (!is_equality)
        return vector_operation(self, word, a, b);

    if (a->kind == DATUM_ROW && b->kind == DATUM_ROW && a->table->root != b->table->root)
        return refuse(self, "a row of \"%s\" is never one of \"%s\". Compare their columns.", a->table->name,
                      b->table->name);

    const node *same = datum_is_same(self, a, b);
    return same ? datum_of(self, *word == '=' ? same : node_not(self->graph, same),
                           node_and(self->graph, a->present, b->present))
                : NULL;
}

static const datum *unary(const checker *self, const char *word, const datum *of)
{
    graph *into = self->graph;

    of = *word == 'n' ? datum_truth(self, of) : datum_number(self, of);
    if (!of || *word == '+')
        return of;
    if (*word != '-' && of->node->type == VSP_BOOL)
        return datum_of(self, node_not(into, of->node), of->present);
    if (*word == '~' && datum_is_flag(of))
        return refuse(self, "\"%s\" could be a flag or bits. Write `not x`, or `~int(x)`.", of->column->name);
    if (of->node->type == into->real)
        return *word == '-' || self->is_lenient ? datum_of(self, FORM(into, into->real, "-$0", of->node), of->present)
                                                : refuse_reals(self, word);
    return datum_of(self,
                    FORM(into, VSP_INT64, *word == '-' ? "(int64_t)(0 - (uint64_t)$0)" : "~$0",
                         node_cast(into, VSP_INT64, of->node)),
                    of->present);
}

static bool is_table(const value *of)
{
    return of->datum->kind == DATUM_ROW && of->datum->table == of->rows->table;
}

const value *apply_operator(const checker *self, const char *word, const value **operands, unsigned count)
{
    const bool are_tables = is_table(operands[0]) && is_table(operands[count - 1]);
    const row_set *rows = rows_meet(self, operands, count);

    if (!rows)
        return NULL;
    return value_new(self, rows,
                     count == 1 ? unary(self, word, operands[0]->datum)
                                : binary(self, word, operands[0]->datum, operands[1]->datum, are_tables));
}

const value *apply_conditional(const checker *self, const value **operands, unsigned count)
{
    const row_set *rows = rows_meet(self, operands, count);
    const datum *truth = rows ? datum_truth(self, operands[1]->datum) : NULL;

    if (!truth)
        return NULL;
    if (count == 2)
        return value_new(self, rows, datum_if(self, operands[0]->datum, datum_holds(self, truth)));
    return value_new(
        self, rows,
        datum_if(self, datum_choice(self, truth->node, operands[0]->datum, operands[2]->datum), truth->present));
}

/* A number as a position, which is VSP_NONE if it is negative or has a fraction. */
static const node *position_of(const checker *self, const node *number)
{
    if (number->type == self->graph->real)
        return FORM(self->graph, TYPE_ROW,
                    "$0 >= 0 && $0 < 2147483648.0# && $0 == floor#($0) ? (uint32_t)$0 : VSP_NONE", number);
    return FORM(self->graph, TYPE_ROW, "(uint64_t)$0 < VSP_NONE ? (uint32_t)$0 : VSP_NONE",
                node_cast(self->graph, VSP_INT64, number));
}

static const value *element(const checker *self, const value **operands, bool from_end)
{
    graph *into = self->graph;
    const row_set *rows = rows_meet(self, operands, 2);
    const datum *index = rows ? datum_number(self, operands[1]->datum) : NULL;

    if (!index)
        return NULL;

    datum cell = *operands[0]->datum;
    const node *length = node_integer(into, VSP_INT64, cell.column->length);
    const node *position =
        position_of(self, from_end ? FORM(into, VSP_INT64, "$0 + $1", length, index->node) : index->node);
    const node *is_there = FORM(into, VSP_BOOL, "$0 < $1", position, length);
    const term *written = PART(self->at, 1);
    if (written->kind == TERM_INTEGER &&
        (written->integer >= cell.column->length || -written->integer > cell.column->length))
        return refuse(self, "name one of %s[0] to %s[%u].", cell.column->name, cell.column->name,
                      cell.column->length - 1);
    cell.parts[0] = datum_of(self, node_choice(into, is_there, position, into->zero), into->yes);
    return value_new(self, rows,
                     datum_if(self, datum_new(self, cell),
                              written->kind == TERM_INTEGER ? into->yes : node_and(into, index->present, is_there)));
}

/* The last index of a grid varies fastest. */
static const value *grid_cell(const checker *self, const value **operands, unsigned count)
{
    graph *into = self->graph;
    const known_table *table = operands[0]->rows->table;
    const node *position = into->zero, *is_there = into->yes;

    if (!table || table->origin != FROM_CONDITION || operands[0]->rows->nest.mask != into->yes ||
        count - 1 > VSP_MAX_RANK)
        return refuse(self, "only a condition that is a grid takes several indexes, and at most %d.", VSP_MAX_RANK);

    const row_set *rows = rows_meet(self, operands + 1, count - 1);
    for (unsigned axis = 0; rows && axis + 1 < count; axis++) {
        const datum *index = datum_number(self, operands[axis + 1]->datum);
        const node *extent = node_make(into, (node){OP_EXTENT, TYPE_ROW, .table = table, .number = axis});
        if (!index)
            return NULL;
        position = FORM(into, TYPE_ROW, "$0 * $1 + $2", position, extent, position_of(self, index->node));
        is_there = node_and(
            into, is_there,
            node_and(into, index->present, FORM(into, VSP_BOOL, "$0 < $1", position_of(self, index->node), extent)));
    }

    const node *rank = node_make(into, (node){OP_EXTENT, TYPE_ROW, .table = table, .number = VSP_MAX_RANK});
    const char *message = graph_text(into, "the condition \"%s\" is no grid of %u dimensions.", table->name, count - 1);
    position =
        node_make(into, (node){OP_CHECK, TYPE_ROW, message,
                               INPUTS(FORM(into, VSP_BOOL, "$0 == $1", rank, node_integer(into, TYPE_ROW, count - 1)),
                                      node_choice(into, is_there, position, into->none))});
    return value_new(self, rows, value_nth(self, operands[0], position));
}

static const value *selection(const checker *self, const value **operands)
{
    const row_set *rows = rows_meet(self, operands, 2);
    const datum *truth = rows ? datum_truth(self, operands[1]->datum) : NULL;

    return truth ? value_where(self, value_new(self, rows, operands[0]->datum), datum_holds(self, truth)) : NULL;
}

/* What it has at that position in its whole table. It is missing for a row that its selection leaves out. */
static const datum *in_whole_table(const checker *self, const value *of, const node *position)
{
    row_set all = *of->rows;

    all.nest.mask = self->graph->yes;
    return value_nth(self, &(value){&all, datum_if(self, of->datum, of->rows->nest.mask)}, position);
}

static const value *at_row(const checker *self, const value *of, const value *row)
{
    const node *index = datum_row_in(self, row->datum, of->rows->table);
    const node *position =
        FORM(self->graph, TYPE_ROW, "$0 == VSP_NONE ? $0 : $0 - $1", index, of->rows->nest.loops->first);

    return value_new(self, row->rows, in_whole_table(self, of, position));
}

/* A reference counts in the table that it refers to. One that is a definition is known by its name alone. */
static const datum *at_reference(const checker *self, const value *of, const datum *reference)
{
    const char *name = reference->column->target;
    const known_table *target = catalogue_find(self->tables, name);
    const node *position = position_of(self, reference->node);
    const term *written = PART(self->at, 0);

    while (written->kind == TERM_FIELD)
        written = PART(written, 0);
    if (target && of->rows->table && target->root == of->rows->table->root)
        return in_whole_table(self, of, position);
    if (written->kind == TERM_NAME && g_str_equal(written->word, name))
        return value_nth(self, of, position);
    return refuse(self,
                  "\"%s\" refers to the rows of \"%s\". Write `%s[...]`, or `[int(x)]` to count within these rows.",
                  reference->column->name, name, name);
}

typedef enum {
    HAS_TRUTH = 1,
    HAS_OTHER = 2
} ingredients;

/* What a number is computed from, besides constants and parameters. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the expressions that it comes of */
static unsigned ingredients_of(const checker *self, const node *number, bool with_conditions)
{
    unsigned found = 0;

    if (number->is_uniform || !graph_step(self->graph))
        return 0;
    if (number->type == VSP_BOOL || (number->op == OP_LOAD && number->type == VSP_UINT8))
        return HAS_TRUTH;
    if (number->op != OP_FORM && number->op != OP_COSTLY && number->op != OP_CHOICE)
        return HAS_OTHER;
    for (unsigned i = number->op == OP_CHOICE && !with_conditions; i < number->count && !(found & HAS_OTHER); i++)
        found |= ingredients_of(self, number->in[i], with_conditions);
    return found;
}

const value *apply_subscript(const checker *self, const value **operands, unsigned count, bool from_end)
{
    const value *of = operands[0], *by = operands[1];
    const known_table *table = of->rows->table;

    if (count > 2)
        return grid_cell(self, operands, count);
    if (of->datum->kind == DATUM_CELL && of->datum->column->length > 1 && !of->datum->parts[0] &&
        !(by->datum->kind == DATUM_NODE && by->datum->node->type == VSP_BOOL))
        return element(self, operands, from_end);
    if (table && by->datum->kind == DATUM_ROW && by->datum->table->root == table->root)
        return at_row(self, of, by);

    const datum *index = datum_number(self, by->datum);
    if (!index)
        return NULL;

    /* A column of numbers on the same rows may be a flag or an index. */
    const bool is_alongside = table && by->rows->table ? by->rows->table->root == table->root
                                                       : !IS_OF_EVENT(of) && rows_are_same(of->rows, by->rows);
    const bool is_for_event = IS_OF_EVENT(by) || (by->rows->table && by->rows->table->single);
    const bool is_lookup = table && table->origin == FROM_CONDITION;
    const bool may_select = !is_lookup && (is_alongside || is_for_event || !table);
    if (index->node->type == VSP_BOOL || (self->is_lenient && index->column && !is_lookup) ||
        (datum_is_flag(index) && may_select))
        return selection(self, operands);
    if (may_select && !self->is_lenient && !index->is_index &&
        ingredients_of(self, index->node, is_alongside) == HAS_TRUTH)
        return refuse(self, "a number that is made of truth values could select rows or name them. Select with `not`, "
                            "`and` and `or`, or write `[int(x)]` to name.");
    if (is_alongside && index->column && index->column->type != VSP_REFERENCE)
        return refuse(self, "\"%s\" could select rows or name them. Write `[x != 0]` to select, or `[int(x)]` to name.",
                      index->column->name);
    of = value_with_rows(self, of);
    if (!of)
        return NULL;
    if (!is_lookup && index->column && index->column->type == VSP_REFERENCE && index->column->target)
        return value_new(self, by->rows, datum_if(self, at_reference(self, of, index), index->present));

    const node *number = from_end
                             ? FORM(self->graph, VSP_INT64, "$0 + $1", rows_count(self, &of->rows->nest), index->node)
                             : index->node;
    return value_new(self, by->rows, datum_if(self, value_nth(self, of, position_of(self, number)), index->present));
}

/* As in Python, a negative end counts back, and one that lies outside stands for the nearest within. */
static const node *slice_end(const checker *self, const value *of, const value *given, const node *otherwise,
                             const node **present)
{
    graph *into = self->graph;

    if (!given)
        return otherwise;
    given = value_for_event(self, given, "The ends of a slice are the same for all rows.");

    const datum *number = given ? datum_number(self, given->datum) : NULL;
    if (!number)
        return NULL;
    if (!is_integer(self, number))
        return refuse(self, "the ends of a slice are integers. Write int(x).");
    *present = node_and(into, *present, number->present);
    return FORM(into, TYPE_ROW, "(uint32_t)($0 < 0 ? vsp_max($0 + $1, 0) : vsp_min($0, $1))",
                node_cast(into, VSP_INT64, number->node), rows_count(self, &of->rows->nest));
}

const value *apply_slice(const checker *self, const value **operands)
{
    const value *of = value_with_rows(self, operands[0]);
    const node *present = self->graph->yes;
    const node *first = of ? slice_end(self, of, operands[1], self->graph->zero, &present) : NULL;
    const node *end = first ? slice_end(self, of, operands[2], self->graph->none, &present) : NULL;

    return end ? value_where(self, value_slice(self, of, first, end), present) : NULL;
}
