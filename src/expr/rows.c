#include "expr/rows.h"

static const row_set *rows_new(const checker *self, row_set model)
{
    return graph_copy(self->graph, &model, sizeof model);
}

const value *value_new(const checker *self, const row_set *rows, const datum *each)
{
    return rows && each ? graph_copy(self->graph, &(value){rows, each}, sizeof(value)) : NULL;
}

const value *value_of_event(const checker *self, const datum *one)
{
    return value_new(self, rows_new(self, (row_set){{.mask = self->graph->yes}}), one);
}

const value *value_of_table(const checker *self, const known_table *table)
{
    graph *into = self->graph;
    const loop only = {node_variable(into, graph_text(into, "table %s", table->root->name)),
                       node_bound(into, OP_FIRST, table), node_bound(into, OP_END, table)};

    return value_new(self, rows_new(self, (row_set){{1, {only}, into->yes}, table, table->name}),
                     datum_new(self, (datum){DATUM_ROW, into->yes, only.variable, table}));
}

static const row_set *rows_where(const checker *self, const row_set *rows, const node *holds)
{
    row_set model = *rows;

    model.nest.mask = node_and(self->graph, model.nest.mask, holds);
    return rows_new(self, model);
}

static bool is_single(const row_set *rows)
{
    return rows->table && rows->table->single;
}

static const value *only_row(const checker *self, const value *of)
{
    graph *into = self->graph;
    const loop *only = of->rows->nest.loops;
    const node *is_one = FORM(into, VSP_BOOL, "$1 - $0 == 1", only->first, only->end);
    const char *message = graph_text(
        into, "an expression takes \"%s\" for one value of the event, and it hasn't just one row here. Write %s[0].",
        of->rows->name, of->rows->name);
    g_auto(substitution) how = substitution_new(into);

    substitution_add(&how, only->variable,
                     node_make(into, (node){OP_CHECK, TYPE_ROW, message,
                                            INPUTS(is_one, node_choice(into, is_one, only->first, into->none))}));
    return value_of_event(
        self, datum_if(self, datum_substitute(self, &how, of->datum), substitute(&how, of->rows->nest.mask)));
}

bool rows_are_same(const row_set *a, const row_set *b)
{
    return a->nest.count == b->nest.count &&
           (!a->nest.count || a->nest.loops[0].variable == b->nest.loops[0].variable) &&
           (!a->nest.count || a->nest.loops[a->nest.count - 1].variable == b->nest.loops[b->nest.count - 1].variable);
}

/* Of two sets of rows, the one with the lower rank gives way. */
static int rank_of(const row_set *rows)
{
    return !rows->nest.count ? 0 : !is_single(rows) ? 3 : rows->table->origin == FROM_CONDITION ? 1 : 2;
}

const row_set *rows_meet(const checker *self, const value **values, unsigned count)
{
    const row_set *met = values[0]->rows;

    for (unsigned i = 1; i < count; i++)
        met = rank_of(values[i]->rows) > rank_of(met) ? values[i]->rows : met;
    for (unsigned i = 0; i < count; i++) {
        const row_set *its = values[i]->rows;
        if (rows_are_same(its, met))
            met = rows_where(self, met, its->nest.mask);
        else if (is_single(its))
            values[i] = only_row(self, values[i]);
        else if (its->nest.count && !self->is_lenient)
            return refuse(self,
                          "the rows of %s aren't those of %s. Make one value of either, as with sum() or [0]; combine "
                          "them with pairs() or nearest(); or loop over one, as in `any(... for x in ROWS)`.",
                          met->name, its->name);
    }
    return met;
}

const value *value_for_event(const checker *self, const value *of, const char *advice)
{
    if (!of || IS_OF_EVENT(of) || self->is_lenient)
        return of;
    return is_single(of->rows)
               ? only_row(self, of)
               : refuse(self, "one value for the event is needed, and this has one for each row of %s. %s",
                        of->rows->name, advice);
}

const value *value_with_rows(const checker *self, const value *of)
{
    if (!of || !IS_OF_EVENT(of))
        return of;
    if (!self->is_lenient)
        return refuse(self, "rows are needed here, and this has one value for the event.");

    const loop any = {node_variable(self->graph, "any"), self->graph->zero, self->graph->zero};
    return value_new(self, rows_new(self, (row_set){{1, {any}, self->graph->yes}, .name = ""}), of->datum);
}

const value *value_where(const checker *self, const value *of, const node *holds)
{
    return IS_OF_EVENT(of) ? value_new(self, of->rows, datum_if(self, of->datum, holds))
                           : value_new(self, rows_where(self, of->rows, holds), of->datum);
}

const value *value_present(const checker *self, const value *of)
{
    return value_new(self, rows_where(self, of->rows, of->datum->present), datum_assumed(self, of->datum));
}

/* The same value with those nodes in the place of its variables. */
static const value *with_variables(const checker *self, const value *of, const node *const *variables)
{
    g_auto(substitution) how = substitution_new(self->graph);
    row_set rows = *of->rows;

    for (unsigned i = 0; i < rows.nest.count; i++)
        substitution_add(&how, rows.nest.loops[i].variable, variables[i]);
    for (loop *one = rows.nest.loops; one < rows.nest.loops + rows.nest.count; one++)
        *one = (loop){substitute(&how, one->variable), substitute(&how, one->first), substitute(&how, one->end)};
    rows.nest.mask = substitute(&how, rows.nest.mask);
    rows.table = NULL;
    return value_new(self, rows_new(self, rows), datum_substitute(self, &how, of->datum));
}

const value *value_apart(const checker *self, const value *of, const char *key)
{
    const node *variables[MOST_LOOPS];

    for (unsigned i = 0; i < of->rows->nest.count; i++)
        variables[i] = node_variable(self->graph, graph_text(self->graph, "%s, %u", key, i));
    return with_variables(self, of, variables);
}

static bool is_plain_range(const checker *self, const nest *over)
{
    return over->count == 1 && over->mask == self->graph->yes;
}

const node *rows_count(const checker *self, const nest *over)
{
    if (is_plain_range(self, over))
        return FORM(self->graph, VSP_INT64, "(int64_t)($1 - $0)", over->loops->first, over->loops->end);
    return node_loop(self->graph, OP_SUM, over, node_integer(self->graph, VSP_INT64, 1));
}

static const datum *datum_with(const checker *self, const nest *over, const datum *each, const node *const *variables)
{
    g_auto(substitution) how = substitution_new(self->graph);

    for (unsigned i = 0; i < over->count; i++)
        substitution_add(&how, over->loops[i].variable, variables[i]);
    return datum_substitute(self, &how, each);
}

static const datum *datum_found(const checker *self, const nest *over, const datum *each, const node *found)
{
    const node *variables[MOST_LOOPS];

    for (unsigned i = 0; i < over->count; i++)
        variables[i] = node_part(self->graph, found, i);
    return datum_with(self, over, each, variables);
}

const datum *datum_at(const checker *self, const nest *over, const datum *each, const node *found)
{
    return datum_if(self, datum_found(self, over, each, found),
                    FORM(self->graph, VSP_BOOL, "$0 != VSP_NONE", node_part(self->graph, found, 0)));
}

const datum *value_nth(const checker *self, const value *of, const node *position)
{
    graph *into = self->graph;
    const nest *over = &of->rows->nest;

    if (!is_plain_range(self, over))
        return datum_at(self, over, of->datum, node_loop(into, OP_NTH, over, position));

    const node *is_there = FORM(into, VSP_BOOL, "$2 < $1 - $0", over->loops->first, over->loops->end, position);
    const node *row =
        node_choice(into, is_there, FORM(into, TYPE_ROW, "$0 + $1", over->loops->first, position), into->none);
    return datum_if(self, datum_with(self, over, of->datum, &row), is_there);
}

/* Rows are known by their variables, so the same operation on the same rows gives rows that go together. */
static const char *key_of(const checker *self, const char *operation_name, const value *const *values, unsigned count)
{
    g_autoptr(GString) key = g_string_new(operation_name);

    for (unsigned i = 0; i < count; i++) {
        const nest *over = &values[i]->rows->nest;
        g_string_append_printf(key, " (%u", over->mask->id);
        for (const loop *one = over->loops; one < over->loops + over->count; one++)
            g_string_append_printf(key, " %u %u %u", one->variable->id, one->first->id, one->end->id);
    }
    return graph_text(self->graph, "%s", key->str);
}

static const char *name_of(const checker *self, const char *operation_name, const value *const *values, unsigned count)
{
    g_autoptr(GString) name = g_string_new(NULL);

    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(name, "%s%s", i ? ", " : "", IS_OF_EVENT(values[i]) ? "..." : values[i]->rows->name);
    return graph_text(self->graph, "%s(%.80s)", operation_name, name->str);
}

static const row_set *positions(const checker *self, const char *operation_name, const value *of, const node *first,
                                const node *end, const node *also)
{
    graph *into = self->graph;
    const char *key =
        graph_text(into, "%s %u %u %u", key_of(self, operation_name, &of, 1), first->id, end->id, also->id);

    return rows_new(self, (row_set){{1, {{node_variable(into, key), first, end}}, into->yes},
                                    .name = name_of(self, operation_name, &of, 1)});
}

const value *value_slice(const checker *self, const value *of, const node *first, const node *end)
{
    graph *into = self->graph;

    end = FORM(into, TYPE_ROW, "vsp_min($0, $1)", end, node_cast(into, TYPE_ROW, rows_count(self, &of->rows->nest)));

    const row_set *rows = positions(self, "slice", of, FORM(into, TYPE_ROW, "vsp_min($0, $1)", first, end), end, end);
    const datum *each = value_nth(self, of, rows->nest.loops->variable);
    return value_new(self, rows, of->datum->present == into->yes ? datum_assumed(self, each) : each);
}

const value *value_sorted(const checker *self, const value *of, const datum *key)
{
    graph *into = self->graph;
    const value *kept = value_present(self, value_where(self, of, key->present));
    const nest *over = &kept->rows->nest;
    const node *bits =
        FORM(into, VSP_UINT64,
             key->node->type == into->real ? "vsp_i_order_of_real#($0)" : "vsp_i_order_of_integer($0)", key->node);
    const node *order = node_loop(into, OP_ORDER, over, bits);
    const row_set *rows =
        positions(self, "sort", kept, into->zero, node_cast(into, TYPE_ROW, rows_count(self, over)), order);
    const node *found = node_make(into, (node){OP_RANKED, TYPE_ROW, INPUTS(order, rows->nest.loops->variable)});

    return value_new(self, rows, datum_found(self, over, kept->datum, found));
}

static const value *refuse_loops(const checker *self)
{
    return refuse(self, "this would take more than %d loops within each other.", MOST_LOOPS);
}

/* Makes the loops of `later`, which are a copy of those of `earlier`, start just after the iteration of those. */
static void start_after(graph *into, loop *later, const loop *earlier, unsigned count)
{
    const node *is_level = into->yes;

    for (unsigned i = 0; i < count; i++) {
        const node *next = i + 1 < count ? earlier[i].variable : FORM(into, TYPE_ROW, "$0 + 1", earlier[i].variable);
        later[i].first = node_choice(into, is_level, next, later[i].first);
        is_level = node_and(into, is_level, FORM(into, VSP_BOOL, "$0 == $1", later[i].variable, earlier[i].variable));
    }
}

/* `given` is 1 if the members are all of the first value, and then come in its order. */
static const value *combine(const checker *self, const value *const *values, unsigned given, unsigned count)
{
    const char *operation_name = count == 2 ? "pairs" : "triples";
    const value *present[3];
    row_set rows = {{.mask = self->graph->yes}, .name = name_of(self, operation_name, values, given)};
    datum tuple = {DATUM_TUPLE, self->graph->yes};

    for (unsigned i = 0; i < given; i++)
        present[i] = value_present(self, values[i]);
    for (unsigned i = 0; i < count; i++) {
        const value *member =
            value_apart(self, present[i % given],
                        graph_text(self->graph, "%u of %s", i, key_of(self, operation_name, present, given)));
        const nest *its = &member->rows->nest;
        loop *added = rows.nest.loops + rows.nest.count;
        if ((rows.nest.count += its->count) > MOST_LOOPS)
            return refuse_loops(self);
        memcpy(added, its->loops, its->count * sizeof(loop));
        if (i && given == 1)
            start_after(self->graph, added, added - its->count, its->count);
        rows.nest.mask = node_and(self->graph, rows.nest.mask, its->mask);
        tuple.parts[i] = member->datum;
    }
    return value_new(self, rows_new(self, rows), datum_new(self, tuple));
}

const value *value_combinations(const checker *self, const value *of, unsigned count)
{
    return combine(self, &of, 1, count);
}

const value *value_product(const checker *self, const value *const *values, unsigned count)
{
    return combine(self, values, count, count);
}

/* An outer loop counts the values, and the inner ones have the bounds of the value in hand. */
const value *value_concatenation(const checker *self, const value *const *values, unsigned count)
{
    graph *into = self->graph;
    g_autofree const value **present = g_new(const value *, count);
    row_set rows = {{1}, .name = name_of(self, "concat", values, count)};
    const datum *each = NULL;

    for (unsigned i = 0; i < count; i++) {
        present[i] = value_present(self, values[i]);
        rows.nest.count = MAX(rows.nest.count, present[i]->rows->nest.count + 1);
    }
    if (rows.nest.count > MOST_LOOPS)
        return refuse_loops(self);
    for (unsigned k = 0; k < rows.nest.count; k++)
        rows.nest.loops[k].variable =
            node_variable(into, graph_text(into, "%u of %s", k, key_of(self, "concat", present, count)));

    const node *side = rows.nest.loops->variable, *one = node_integer(into, TYPE_ROW, 1);
    rows.nest.loops[0] = (loop){side, into->zero, node_integer(into, TYPE_ROW, count)};
    for (unsigned i = count; i--;) {
        const node *is_its = FORM(into, VSP_BOOL, "$0 == $1", side, node_integer(into, TYPE_ROW, i));
        const node *variables[MOST_LOOPS] = {0};
        for (unsigned k = 1; k < rows.nest.count; k++)
            variables[k - 1] = node_choice(into, is_its, rows.nest.loops[k].variable, into->none);

        const value *its = with_variables(self, present[i], variables);
        const nest *over = &its->rows->nest;
        for (unsigned k = 1; k < rows.nest.count; k++) {
            const loop own = k <= over->count ? over->loops[k - 1] : (loop){NULL, into->zero, one};
            loop *to = &rows.nest.loops[k];
            to->first = each ? node_choice(into, is_its, own.first, to->first) : own.first;
            to->end = each ? node_choice(into, is_its, own.end, to->end) : own.end;
        }
        rows.nest.mask = each ? node_choice(into, is_its, over->mask, rows.nest.mask) : over->mask;
        each = each ? datum_choice(self, is_its, its->datum, each) : its->datum;
    }

    const datum *origin = datum_of(self, node_cast(into, VSP_INT64, side), into->yes);
    return value_new(self, rows_new(self, rows),
                     datum_new(self, (datum){DATUM_RECORD, into->yes, .name = ORIGIN, .parts = {each, origin}}));
}
