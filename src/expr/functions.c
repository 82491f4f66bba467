#include "expr/functions.h"

/* The arguments as numbers on their common rows. */
typedef struct {
    const row_set *rows;
    const node *in[MOST_ARGUMENTS], *present;
} numbers;

/* `type` is what they are converted to, or 0 for their own. */
static bool take_numbers(const checker *self, call *given, vsp_type type, numbers *to)
{
    *to = (numbers){rows_meet(self, given->arguments, given->count), .present = self->graph->yes};
    for (unsigned i = 0; to->rows && i < given->count; i++) {
        const datum *number = datum_number(self, given->arguments[i]->datum);
        if (!number)
            return false;
        to->in[i] = type ? node_cast(self->graph, type, number->node) : number->node;
        to->present = node_and(self->graph, to->present, number->present);
    }
    return to->rows != NULL;
}

static const value *of_reals(const checker *self, call *given, vsp_type type)
{
    const function *called = given->function;
    const char *form = called->form
                           ? called->form
                           : graph_text(self->graph, "%s#(%s)", called->name, given->count == 1 ? "$0" : "$0, $1");
    numbers all;

    if (!take_numbers(self, given, self->graph->real, &all))
        return NULL;
    return value_new(
        self, all.rows,
        datum_of(self, node_make(self->graph, (node){called->op, type, form, .count = given->count, .in = all.in}),
                 all.present));
}

static const value *real_function(const checker *self, call *given)
{
    return of_reals(self, given, self->graph->real);
}

static const value *test_of_real(const checker *self, call *given)
{
    return of_reals(self, given, VSP_BOOL);
}

static const value *make_vector(const checker *self, call *given)
{
    return of_reals(self, given, TYPE_VECTOR);
}

static const value *absolute(const checker *self, call *given)
{
    graph *into = self->graph;
    numbers all;

    if (!take_numbers(self, given, 0, &all))
        return NULL;
    return value_new(self, all.rows,
                     datum_of(self,
                              all.in[0]->type == into->real
                                  ? FORM(into, into->real, "fabs#($0)", all.in[0])
                                  : FORM(into, VSP_INT64, "$0 < 0 ? (int64_t)(0 - (uint64_t)$0) : $0",
                                         node_cast(into, VSP_INT64, all.in[0])),
                              all.present));
}

static const value *as_index(const checker *self, const row_set *rows, const node *number, const node *present)
{
    return value_new(self, rows, datum_new(self, (datum){DATUM_NODE, present, number, .is_index = true}));
}

static const value *to_integer(const checker *self, call *given)
{
    graph *into = self->graph;
    numbers all;

    if (!take_numbers(self, given, 0, &all))
        return NULL;
    if (all.in[0]->type != into->real)
        return as_index(self, all.rows, node_cast(into, VSP_INT64, all.in[0]), all.present);

    const node *fits = FORM(into, VSP_BOOL, "fabs#($0) < 9223372036854775808.0#", all.in[0]);
    return as_index(self, all.rows, FORM(into, VSP_INT64, "$1 ? (int64_t)$0 : 0", all.in[0], fits),
                    node_and(into, all.present, fits));
}

static const value *exists(const checker *self, call *given)
{
    const value *of = given->arguments[0];

    return value_new(self, of->rows, datum_of(self, of->datum->present, self->graph->yes));
}

static const value *with_default(const checker *self, call *given)
{
    const row_set *rows = rows_meet(self, given->arguments, 2);
    const datum *own = given->arguments[0]->datum;

    return rows ? value_new(self, rows,
                            datum_choice(self, own->present, datum_assumed(self, own), given->arguments[1]->datum))
                : NULL;
}

static const value *index_of(const checker *self, call *given)
{
    return value_new(self, given->arguments[0]->rows, datum_index(self, given->arguments[0]->datum));
}

static const value *origin_of(const checker *self, call *given)
{
    checker quiet = *self;

    quiet.error = NULL;
    for (const datum *one = given->arguments[0]->datum; one->kind == DATUM_RECORD || one->kind == DATUM_CHOICE;
         one = one->parts[0]) {
        const datum *found = one->name && g_str_equal(one->name, ORIGIN)
                                 ? datum_field(&quiet, given->arguments[0]->datum, ORIGIN)
                                 : NULL;
        if (found)
            return value_new(self, given->arguments[0]->rows, found);
    }
    return refuse(self, "only the rows of concat() have an origin.");
}

/* Gives the call the fields `names` of each of its arguments in their place. A number stands for its only field. */
static bool take_fields(const checker *self, call *given, const char *const *names, unsigned count)
{
    const value *whole[] = {given->arguments[0], given->arguments[1]};

    given->count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(whole); i++) {
        for (unsigned k = 0; k < count; k++) {
            const datum *field = count == 1 && !datum_has_fields(whole[i]->datum)
                                     ? whole[i]->datum
                                     : datum_field(self, whole[i]->datum, names[k]);
            if (!field)
                return false;
            given->arguments[given->count++] = value_new(self, whole[i]->rows, field);
        }
    }
    return true;
}

static const char *const angles[] = {"eta", "phi"};

static const value *delta_phi(const checker *self, call *given)
{
    return take_fields(self, given, angles + 1, 1) ? real_function(self, given) : NULL;
}

static const value *delta_r(const checker *self, call *given)
{
    if (given->count == 3)
        return refuse(self, "write %s.", given->function->usage);
    return given->count == 4 || take_fields(self, given, angles, 2) ? real_function(self, given) : NULL;
}

/* What a function makes one value of: `inner` are the loops that it runs, and `outer` the rows of its result. */
typedef struct {
    nest inner;
    const row_set *outer;
    const datum *each[2];
} reduction;

static bool depends_on_loops(const node *one, const nest *loops)
{
    for (unsigned i = 0; i < loops->count; i++) {
        if (node_depends_on(one, loops->loops[i].variable))
            return true;
    }
    return false;
}

/* With `for` clauses the arguments' own rows remain, less any condition on them that names a clause's row. */
static const row_set *split_rows(const checker *self, const row_set *rows, nest *inner)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    row_set outer = *rows;

    for (unsigned i = 0; i < rows->nest.count && !self->is_lenient; i++) {
        if (depends_on_loops(rows->nest.loops[i].first, inner) || depends_on_loops(rows->nest.loops[i].end, inner))
            return refuse(self, "the rows of %s differ for each row of the `for`. Give them a `for` of their own.",
                          rows->name);
    }
    node_split(self->graph, rows->nest.mask, terms);
    outer.nest.mask = self->graph->yes;
    for (guint i = 0; i < terms->len; i++) {
        const node **mask = depends_on_loops(terms->pdata[i], inner) ? &inner->mask : &outer.nest.mask;
        *mask = node_and(self->graph, *mask, terms->pdata[i]);
    }
    return graph_copy(self->graph, &outer, sizeof outer);
}

/* The conditions of `for` clauses follow the arguments proper. Those may have rows too. */
static bool start_reduction(const checker *self, call *given, unsigned count, reduction *to)
{
    const row_set *rows = rows_meet(self, given->arguments, given->count);

    *to = (reduction){given->loops, .each = {given->arguments[0]->datum, given->arguments[count - 1]->datum}};
    for (unsigned i = count; rows && i < given->count; i++) {
        const datum *truth = datum_truth(self, given->arguments[i]->datum);
        if (!truth)
            return false;
        to->inner.mask = node_and(self->graph, to->inner.mask, datum_holds(self, truth));
    }
    if (rows && given->loops.count) {
        to->outer = split_rows(self, rows, &to->inner);
    } else if (rows) {
        const value *with_rows = value_with_rows(self, value_new(self, rows, to->each[0]));
        to->inner = with_rows ? with_rows->rows->nest : to->inner;
        to->outer = with_rows ? value_of_event(self, to->each[0])->rows : NULL;
    }
    return to->outer != NULL;
}

static const value *reduced(const checker *self, const reduction *of, const node *result, const node *present)
{
    return value_new(self, of->outer, datum_of(self, result, present));
}

static void keep_where(const checker *self, reduction *of, const node *holds)
{
    of->inner.mask = node_and(self->graph, of->inner.mask, holds);
}

static const value *count_rows(const checker *self, call *given)
{
    reduction of;

    if (!start_reduction(self, given, 1, &of))
        return NULL;

    const datum *each = of.each[0];
    const bool is_other_cell =
        each->kind == DATUM_CELL && (each->column->type > VSP_DOUBLE || each->column->length > 1);
    each = datum_has_fields(each) || is_other_cell ? each : datum_number(self, each);
    if (!each)
        return NULL;
    if (each->kind == DATUM_NODE && datum_is_flag(each))
        return refuse(self, "\"%s\" could be a flag or a number. Write `count(x != 0)`, or count its table.",
                      each->column->name);
    keep_where(self, &of,
               each->kind == DATUM_NODE && each->node->type == VSP_BOOL ? datum_holds(self, each) : each->present);
    return reduced(self, &of, rows_count(self, &of.inner), self->graph->yes);
}

static const value *add_up(const checker *self, call *given)
{
    graph *into = self->graph;
    const bool is_mean = g_str_equal(given->function->name, "mean");
    reduction of;

    if (!start_reduction(self, given, 1, &of))
        return NULL;

    const datum *each = (!is_mean && datum_is_vector(of.each[0]) ? datum_vector : datum_number)(self, of.each[0]);
    if (!each)
        return NULL;
    keep_where(self, &of, each->present);

    const vsp_type type = is_mean ? into->real : each->node->type == VSP_BOOL ? VSP_INT64 : each->node->type;
    const node *sum = node_loop(into, OP_SUM, &of.inner, node_cast(into, type, each->node));
    if (!is_mean)
        return reduced(self, &of, sum, into->yes);

    const node *count = rows_count(self, &of.inner);
    return reduced(self, &of, FORM(into, type, "$0 / $1", sum, node_cast(into, type, count)),
                   FORM(into, VSP_BOOL, "$0 > 0", count));
}

static const value *any_or_all(const checker *self, call *given)
{
    graph *into = self->graph;
    const bool is_all = g_str_equal(given->function->name, "all");
    reduction of;
    const datum *truth = start_reduction(self, given, 1, &of) ? datum_truth(self, of.each[0]) : NULL;

    if (!truth)
        return NULL;
    keep_where(self, &of, node_and(into, truth->present, is_all ? node_not(into, truth->node) : truth->node));

    const node *found = node_loop(into, OP_ANY, &of.inner, into->yes);
    return reduced(self, &of, is_all ? node_not(into, found) : found, into->yes);
}

/* The iteration with the least or greatest key. The first wins a tie, and NaN never wins. */
static const node *find_best(const checker *self, reduction *of, operation op)
{
    const datum *key = datum_number(self, of->each[1]);

    if (!key)
        return NULL;
    keep_where(self, of, node_and(self->graph, of->each[0]->present, key->present));
    return node_loop(self->graph, op, &of->inner,
                     key->node->type == VSP_BOOL ? node_cast(self->graph, VSP_INT64, key->node) : key->node);
}

static const value *best_by(const checker *self, call *given)
{
    reduction of;
    const node *found = start_reduction(self, given, 2, &of) ? find_best(self, &of, given->function->op) : NULL;

    return found ? value_new(self, of.outer, datum_at(self, &of.inner, datum_assumed(self, of.each[0]), found)) : NULL;
}

static const value *extreme(const checker *self, call *given)
{
    graph *into = self->graph;
    reduction of;
    numbers all;

    if (given->count == 1 || given->loops.count) {
        const node *found = start_reduction(self, given, 1, &of) ? find_best(self, &of, given->function->op) : NULL;
        return found ? reduced(self, &of, found, FORM(into, VSP_BOOL, "$0 != VSP_NONE", node_part(into, found, 0)))
                     : NULL;
    }
    if (!take_numbers(self, given, 0, &all))
        return NULL;

    const node *best = all.in[0];
    for (unsigned i = 1; i < given->count; i++) {
        const vsp_type type = common_type(self, best, all.in[i]);
        best = FORM(into, type, given->function->form, node_cast(into, type, best), node_cast(into, type, all.in[i]));
    }
    return value_new(self, all.rows, datum_of(self, best, all.present));
}

static const value *nearest(const checker *self, call *given)
{
    const value *from = given->arguments[0], *among = value_with_rows(self, given->arguments[1]);

    if (!among)
        return NULL;
    among = value_apart(self, among, graph_text(self->graph, "nearest %" G_GUINT64_FORMAT, self->graph->work++));

    const function square = {.form = "vsp_delta_r2#($0, $1, $2, $3)", .op = OP_FORM};
    call distance = {&square, {from, value_of_event(self, among->datum)}};
    const value *key = take_fields(self, &distance, angles, 2) ? real_function(self, &distance) : NULL;
    if (!key)
        return NULL;

    checker quiet = *self;
    quiet.error = NULL;

    const node *is_itself = datum_is_same(&quiet, from->datum, among->datum);
    reduction of = {among->rows->nest, key->rows, {among->datum, key->datum}};
    keep_where(self, &of, is_itself ? node_not(self->graph, is_itself) : self->graph->yes);

    const node *found = find_best(self, &of, OP_LEAST);
    return found ? value_new(self, of.outer, datum_at(self, &of.inner, datum_assumed(self, among->datum), found))
                 : NULL;
}

static const value *sort(const checker *self, call *given)
{
    const row_set *rows = rows_meet(self, given->arguments, given->count);
    const value *of = value_with_rows(self, value_new(self, rows, given->arguments[0]->datum));
    const datum *key = of ? datum_number(self, given->arguments[given->count - 1]->datum) : NULL;

    return key ? value_sorted(self, of, key) : NULL;
}

static const value *combinations(const checker *self, call *given)
{
    const unsigned members = given->function->most;

    if (given->count != 1 && given->count != members)
        return refuse(self, "write %s.", given->function->usage);
    for (unsigned i = 0; i < given->count; i++) {
        if (!(given->arguments[i] = value_with_rows(self, given->arguments[i])))
            return NULL;
    }
    return given->count == 1 ? value_combinations(self, given->arguments[0], members)
                             : value_product(self, given->arguments, members);
}

static const value *concatenate(const checker *self, call *given)
{
    return value_concatenation(self, given->arguments, given->count);
}

#define OF_ONE(name) {#name, #name "(x)", 1, 1, real_function, .op = OP_COSTLY}
#define OF_TWO(name, usage, op_) {#name, #name usage, 2, 2, real_function, .op = op_}
#define EXACT(name, form) {#name, #name "(x)", 1, 1, real_function, form, OP_FORM}

static const function functions[] = {
    {"count", "count(rows) or count(condition)", 1, 1, count_rows, .reduces = true},
    {"sum", "sum(values)", 1, 1, add_up, .reduces = true},
    {"mean", "mean(values)", 1, 1, add_up, .reduces = true},
    {"any", "any(condition)", 1, 1, any_or_all, .reduces = true},
    {"all", "all(condition)", 1, 1, any_or_all, .reduces = true},
    {"min", "min(values) or min(a, b, ...)", 1, MOST_ARGUMENTS, extreme, "$1 < $0 || $0 != $0 ? $1 : $0", OP_LEAST,
     true},
    {"max", "max(values) or max(a, b, ...)", 1, MOST_ARGUMENTS, extreme, "$1 > $0 || $0 != $0 ? $1 : $0", OP_GREATEST,
     true},
    {"min_by", "min_by(rows, key)", 2, 2, best_by, NULL, OP_LEAST, true, true},
    {"max_by", "max_by(rows, key)", 2, 2, best_by, NULL, OP_GREATEST, true, true},
    {"sort", "sort(values)", 1, 1, sort},
    {"sort_by", "sort_by(rows, key)", 2, 2, sort, .has_subject = true},
    {"pairs", "pairs(rows) or pairs(rows, other_rows)", 1, 2, combinations},
    {"triples", "triples(rows), or triples(a, b, c) for one row of each", 1, 3, combinations},
    {"concat", "concat(rows, other_rows, ...)", 2, MOST_ARGUMENTS, concatenate},
    {"nearest", "nearest(row, other_rows)", 2, 2, nearest},
    {"index", "index(row)", 1, 1, index_of},
    {"origin", "origin(row)", 1, 1, origin_of},
    {"exists", "exists(value)", 1, 1, exists},
    {"default", "default(value, other_value)", 2, 2, with_default},

    {"p4", "p4(pt, eta, phi, mass)", 4, 4, make_vector, "vsp_vec4#_pt_eta_phi_mass($0, $1, $2, $3)", OP_COSTLY},
    {"p4_xyz", "p4_xyz(px, py, pz, energy)", 4, 4, make_vector, "vsp_vec4#_of($0, $1, $2, $3)", OP_FORM},
    {"delta_phi", "delta_phi(a, b)", 2, 2, delta_phi, "vsp_delta_phi#($0, $1)", OP_FORM},
    {"delta_r", "delta_r(a, b) or delta_r(eta1, phi1, eta2, phi2)", 2, 4, delta_r, "vsp_delta_r#($0, $1, $2, $3)",
     OP_FORM},

    {"abs", "abs(x)", 1, 1, absolute},
    {"int", "int(x)", 1, 1, to_integer},
    {"isnan", "isnan(x)", 1, 1, test_of_real, "$0 != $0", OP_FORM},
    {"isfinite", "isfinite(x)", 1, 1, test_of_real, "$0 - $0 == 0", OP_FORM},
    EXACT(real, "$0"),
    EXACT(sqrt, NULL),
    EXACT(floor, NULL),
    EXACT(ceil, NULL),
    EXACT(trunc, NULL),
    EXACT(round, "rint#($0)"),
    OF_ONE(sin),
    OF_ONE(cos),
    OF_ONE(tan),
    OF_ONE(asin),
    OF_ONE(acos),
    OF_ONE(atan),
    OF_ONE(sinh),
    OF_ONE(cosh),
    OF_ONE(tanh),
    OF_ONE(asinh),
    OF_ONE(acosh),
    OF_ONE(atanh),
    OF_ONE(exp),
    OF_ONE(exp2),
    OF_ONE(expm1),
    OF_ONE(log),
    OF_ONE(log2),
    OF_ONE(log10),
    OF_ONE(log1p),
    OF_ONE(cbrt),
    OF_ONE(erf),
    OF_ONE(erfc),
    OF_TWO(atan2, "(y, x)", OP_COSTLY),
    OF_TWO(pow, "(x, y)", OP_COSTLY),
    OF_TWO(hypot, "(x, y)", OP_COSTLY),
    OF_TWO(copysign, "(x, sign)", OP_FORM),
};

const function *function_find(const checker *self, const char *name)
{
    /* What other tools call them. */
    static const char *const others[][2] = {
        {"len", "count"},     {"num", "count"},          {"size", "count"},      {"argmin", "min_by"},
        {"argmax", "max_by"}, {"combinations", "pairs"}, {"cartesian", "pairs"}, {"concatenate", "concat"},
        {"fabs", "abs"},      {"fill_none", "default"},  {"sorted", "sort_by"},  {"float", "real"},
        {"double", "real"},   {"arctan2", "atan2"},      {"dr", "delta_r"},      {"dphi", "delta_phi"}};
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        if (g_str_equal(functions[i].name, name))
            return &functions[i];
        g_ptr_array_add(names, (char *)functions[i].name);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (!g_ascii_strcasecmp(others[i][0], name))
            return refuse(self, "there is no function \"%s\". Did you mean \"%s\"?", name, others[i][1]);
    }

    g_autofree char *hint = suggest(name, names, "There are");
    return refuse(self, "there is no function \"%s\".%s", name, hint);
}
