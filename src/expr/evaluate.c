#include "expr/evaluate.h"

#include "expr/functions.h"
#include "expr/operators.h"

enum {
    DEEPEST = 400,              /* through all the definitions that an expression names */
    LARGEST_PARAMETER = 1 << 24 /* a larger integer stays one, since a real may not hold it */
};

/* The names of `for` clauses, and the dot. */
typedef struct binding {
    const char *name;
    const value *value;
    const struct binding *outer;
} binding;

static void meaning_free(void *data)
{
    g_ptr_array_unref(((meaning *)data)->requirements);
    g_free(data);
}

evaluator *evaluator_new(const definitions *all, const declared_job *job, const source_description *source,
                         vsp_type real, vsp_error **error)
{
    evaluator *self = g_new(evaluator, 1);

    *self = (evaluator){{graph_new(real), catalogue_new(job, source), !source, .error = error},
                        all,
                        g_hash_table_new_full(NULL, NULL, NULL, meaning_free),
                        g_ptr_array_new()};
    return self;
}

void evaluator_free(evaluator *self)
{
    g_hash_table_unref(self->meanings);
    g_ptr_array_unref(self->path);
    graph_free(self->checker.graph);
    catalogue_free(self->checker.tables);
    g_free(self);
}

void evaluator_blame(evaluator *self, const formula *whole)
{
    self->checker.formula = whole;
    self->checker.at = graph_copy(self->checker.graph, &(term){.until = (unsigned)strlen(whole->text)}, sizeof(term));
}

static const value *constant(const checker *self, const node *made)
{
    return value_of_event(self, datum_of(self, made, self->graph->yes));
}

static const value *refuse_name(const evaluator *self, const char *name, const binding *bound)
{
    const checker *check = &self->checker;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autofree char *prefix = g_strndup(name, strcspn(name, "_"));
    const known_table *table = catalogue_find(check->tables, prefix);
    checker quiet = *check;

    quiet.error = NULL;
    if (table && name[strlen(prefix)])
        return refuse(check, "nothing is named \"%s\". Did you mean `%s.%s`?", name, prefix, name + strlen(prefix) + 1);
    for (; bound; bound = bound->outer) {
        if (*bound->name == '.' && datum_has_fields(bound->value->datum) &&
            datum_field(&quiet, bound->value->datum, name))
            return refuse(check, "nothing is named \"%s\". Did you mean `.%s`?", name, name);
        if (*bound->name != '.')
            g_ptr_array_add(names, (char *)bound->name);
    }
    for (guint i = 0; i < self->definitions->list->len; i++) {
        if (!DEFINITION(self->definitions, i)->is_internal)
            g_ptr_array_add(names, DEFINITION(self->definitions, i)->name);
    }
    catalogue_names(check->tables, names);

    g_autofree char *hint = suggest(name, names, "There are");
    return refuse(check, "no table, condition or definition is named \"%s\".%s", name, hint);
}

static void require(const evaluator *self, const char *text)
{
    const meaning *own = g_hash_table_lookup(self->meanings, self->path->pdata[self->path->len - 1]);

    if (!g_ptr_array_find_with_equal_func(own->requirements, text, g_str_equal, NULL))
        g_ptr_array_add(own->requirements, g_strdup(text));
}

static const value *refuse_cycle(const evaluator *self, guint first)
{
    const definition *again = self->path->pdata[first];
    g_autoptr(GString) others = g_string_new(NULL);

    for (guint i = first + 1; i < self->path->len; i++)
        g_string_append_printf(others, "%s\"%s\"", i == first + 1 ? ", by way of " : " and ",
                               ((const definition *)self->path->pdata[i])->name);
    return refuse(&self->checker,
                  "\"%s\" is defined by itself%s. A definition can't replace a table: give it another name.",
                  again->name, others->str);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than DEEPEST */
static const value *of_term(evaluator *self, const term *at, const binding *bound);

static const value *of_name(evaluator *self, const char *name, const binding *bound)
{
    const checker *check = &self->checker;
    const definition *defined = definitions_find(self->definitions, name);
    guint first;

    for (const binding *one = bound; one; one = one->outer) {
        if (g_str_equal(one->name, name))
            return one->value;
    }
    if (g_str_equal(name, "."))
        return refuse(
            check, "a dot stands for the row in hand, as in `Jet[.pt > 30]`, and here there is none. Name the table.");
    if (defined && g_ptr_array_find(self->path, defined, &first))
        return refuse_cycle(self, first);
    if (defined) {
        const meaning *found = evaluate(self, defined);
        for (guint i = 0; found && i < found->requirements->len; i++)
            require(self, found->requirements->pdata[i]);
        return found ? found->value : NULL;
    }
    if (!g_ascii_strcasecmp(name, "true") || !g_ascii_strcasecmp(name, "false"))
        return constant(check, g_ascii_tolower(*name) == 't' ? check->graph->yes : check->graph->no);
    if (g_str_equal(name, "pi") || g_str_equal(name, "inf") || g_str_equal(name, "nan"))
        return constant(check, node_real(check->graph, *name == 'p' ? G_PI : *name == 'i' ? INFINITY : NAN));

    const known_table *table = catalogue_find(check->tables, name);
    return table ? value_of_table(check, table) : refuse_name(self, name, bound);
}

/* Adds the clause's loops to the call, and its condition to the conditions. Returns what its name stands for. */
static const value *enter_clause(evaluator *self, const term *clause, const binding *bound, call *to,
                                 GPtrArray *conditions)
{
    checker *check = &self->checker;
    const value *rows = of_term(self, PART(clause, 0), bound);

    check->at = PART(clause, 0);
    if (!(rows = value_with_rows(check, rows)))
        return NULL;
    rows = value_apart(check, value_present(check, rows),
                       graph_text(check->graph, "for %" G_GUINT64_FORMAT, check->graph->work++));

    const nest *own = &rows->rows->nest;
    if (to->loops.count + own->count > MOST_LOOPS)
        return refuse(check, "this would take more than %d loops within each other.", MOST_LOOPS);
    memcpy(to->loops.loops + to->loops.count, own->loops, own->count * sizeof(loop));
    to->loops.count += own->count;
    to->loops.mask = node_and(check->graph, to->loops.mask, own->mask);

    const binding named = {clause->word, value_of_event(check, rows->datum), bound};
    const value *holds = clause->parts->len > 1 ? of_term(self, PART(clause, 1), &named) : named.value;
    if (holds && clause->parts->len > 1)
        g_ptr_array_add(conditions, (void *)holds);
    return holds ? named.value : NULL;
}

static const value *of_call(evaluator *self, const term *at, const binding *bound)
{
    checker *check = &self->checker;
    call made = {function_find(check, at->word), .loops.mask = check->graph->yes};
    g_autoptr(GPtrArray) conditions = g_ptr_array_new();
    binding clauses[MOST_LOOPS];
    guint count = 0;

    while (count < at->parts->len && PART(at, count)->kind != TERM_FOR)
        count++;
    if (!made.function)
        return NULL;

    const bool has_clauses = count < at->parts->len;
    if (count < made.function->least || count > (has_clauses ? made.function->least : made.function->most))
        return refuse(check, "write %s.", made.function->usage);
    if (has_clauses && !made.function->reduces)
        return refuse(check, "`for` goes with count, sum, mean, any, all, min, max, min_by and max_by.");
    for (guint i = count; i < at->parts->len; i++) {
        const value *row = enter_clause(self, PART(at, i), bound, &made, conditions);
        if (!row)
            return NULL;
        clauses[i - count] = (binding){PART(at, i)->word, row, bound};
        bound = &clauses[i - count];
    }
    for (; made.count < count; made.count++) {
        const binding subject = {".", made.arguments[0], bound};
        const bool has_subject = made.count && made.function->has_subject && !has_clauses;
        if (!(made.arguments[made.count] = of_term(self, PART(at, made.count), has_subject ? &subject : bound)))
            return NULL;
    }
    for (guint i = 0; i < conditions->len; i++)
        made.arguments[made.count++] = conditions->pdata[i];
    check->at = at;
    return made.function->apply(check, &made);
}

static const value *of_operation(evaluator *self, const term *at, const binding *bound)
{
    checker *check = &self->checker;
    const value *parts[MOST_ARGUMENTS] = {0};
    const guint count = at->parts->len;

    if (count > MOST_ARGUMENTS)
        return refuse(check, "there are too many indexes.");
    for (guint i = 0; i < count; i++) {
        const binding subject = {".", parts[0], bound};
        if (PART(at, i) && !(parts[i] = of_term(self, PART(at, i), i && at->kind == TERM_SUBSCRIPT ? &subject : bound)))
            return NULL;
    }
    check->at = at;
    switch (at->kind) {
    case TERM_OPERATOR:
        return apply_operator(check, at->word, parts, count);
    case TERM_CONDITIONAL:
        return apply_conditional(check, parts, count);
    case TERM_SUBSCRIPT:
        return apply_subscript(check, parts, count, PART(at, 1)->kind == TERM_INTEGER && PART(at, 1)->integer < 0);
    default:
        return apply_slice(check, parts);
    }
}

static const value *of_kind(evaluator *self, const term *at, const binding *bound)
{
    checker *check = &self->checker;

    switch (at->kind) {
    case TERM_INTEGER:
        return constant(check, node_integer(check->graph, VSP_INT64, at->integer));
    case TERM_REAL:
        return constant(check, node_real(check->graph, at->real));
    case TERM_NAME:
    case TERM_SUBJECT:
        return of_name(self, at->kind == TERM_NAME ? at->word : ".", bound);
    case TERM_FIELD: {
        const value *of = of_term(self, PART(at, 0), bound);
        check->at = at;
        return of ? value_new(check, of->rows, datum_field(check, of->datum, at->word)) : NULL;
    }
    case TERM_CALL:
        return of_call(self, at, bound);
    default:
        return of_operation(self, at, bound);
    }
}

static const value *of_term(evaluator *self, const term *at, const binding *bound)
{
    checker *check = &self->checker;

    check->at = at;
    if (self->depth == DEEPEST)
        return refuse(check, "with the definitions that it names, an expression may be at most %d operations deep.",
                      DEEPEST);
    self->depth++;

    const value *found = graph_step(check->graph) ? of_kind(self, at, bound) : NULL;
    self->depth--;
    return check->graph->is_too_large ? refuse(check, "it is too large.") : found;
}

static const value *of_formula(evaluator *self, const formula *whole, const value *subject)
{
    self->checker.formula = whole;

    const value *found = of_term(self, whole->root, subject ? &(binding){".", subject} : NULL);
    evaluator_blame(self, whole);
    return found;
}

/* A plain number is a parameter of the kernel, so that another value needs no compiler. */
static const value *of_named(evaluator *self, const definition *of)
{
    const checker *check = &self->checker;
    const term *root = of->formula->root;

    if (root->kind > TERM_REAL || llabs(root->integer) > LARGEST_PARAMETER)
        return of_formula(self, of->formula, NULL);

    const node *parameter = node_make(check->graph, (node){OP_PARAMETER, check->graph->real, of->name});
    return value_of_event(check, datum_new(check, (datum){DATUM_NODE, check->graph->yes, parameter,
                                                          .is_whole = root->kind == TERM_INTEGER}));
}

/* A table's name alone is its column `value`, and no reference to its rows. */
static const value *of_column(evaluator *self, const formula *column, const value *rows)
{
    const value *found = of_formula(self, column, rows);

    if (!found || column->root->kind != TERM_NAME || definitions_find(self->definitions, column->root->word))
        return found;
    return value_new(&self->checker, found->rows, datum_number(&self->checker, found->datum));
}

static const datum *with_field(const checker *self, const datum *base, const formula *column, const datum *field)
{
    return datum_new(self, (datum){DATUM_RECORD, base->present, .name = column->key, .parts = {base, field}});
}

/* A column is missing in the rows that it leaves out. */
static const value *of_table_with_rows(evaluator *self, const definition *of)
{
    const checker *check = &self->checker;
    const value *rows = of_formula(self, of->formula, NULL);

    if (rows && of->is_like &&
        (rows->datum->kind != DATUM_ROW || !rows->rows->table || rows->rows->nest.mask != check->graph->yes))
        return refuse(check, "`like` names a stored table. Use `rows` for any other.");
    rows = rows ? value_present(check, rows) : NULL;

    const datum *each = rows ? rows->datum : NULL;
    for (guint i = 0; rows && i < of->columns->len; i++) {
        const value *column = of_column(self, COLUMN_OF(of, i), rows);
        if (column && !rows_are_same(column->rows, rows->rows))
            column = value_for_event(check, column,
                                     "A column has a value for each of the table's own rows, or one for all.");
        if (!column)
            return NULL;
        each = with_field(check, each, COLUMN_OF(of, i), datum_if(check, column->datum, column->rows->nest.mask));
    }
    return rows ? value_new(check, rows->rows, each) : NULL;
}

/* It has the rows that its columns share. Entries are only those in which none is missing. */
static const value *of_columns(evaluator *self, const definition *of)
{
    const checker *check = &self->checker;
    const datum *each = datum_new(check, (datum){DATUM_ROW, check->graph->yes, check->graph->zero,
                                                 catalogue_add_hidden(check->tables, of->name, NULL)});
    g_autofree const value **columns = g_new(const value *, of->columns->len);
    const row_set *rows = NULL;

    for (guint i = 0; i < of->columns->len; i++) {
        columns[i] = of_column(self, COLUMN_OF(of, i), NULL);
        if (columns[i] && of->kind == DEFINES_ENTRIES && columns[i]->datum->kind != DATUM_CELL)
            columns[i] = value_new(check, columns[i]->rows, datum_number(check, columns[i]->datum));
        if (!columns[i] || !(rows = rows_meet(check, columns, i + 1)))
            return NULL;
    }
    for (guint i = 0; i < of->columns->len; i++) {
        each = with_field(check, each, COLUMN_OF(of, i), columns[i]->datum);
        if (of->kind == DEFINES_ENTRIES)
            each = datum_if(check, each, columns[i]->datum->present);
    }
    return value_new(check, rows, each);
}

const meaning *evaluate(evaluator *self, const definition *of)
{
    meaning *found = g_hash_table_lookup(self->meanings, of);
    const checker outer = self->checker;
    g_autofree char *required = of->has_keys ? section_text(of->section, "require") : NULL;

    if (found)
        return found->value ? found : NULL;
    found = g_memdup2(&(meaning){NULL, g_ptr_array_new_with_free_func(g_free)}, sizeof *found);
    g_hash_table_insert(self->meanings, (void *)of, found);
    g_ptr_array_add(self->path, (void *)of);
    if (required)
        require(self, required);
    found->value = of->kind == DEFINES_NAME     ? of_named(self, of)
                   : of->kind == DEFINES_FILTER ? of_formula(self, of->formula, NULL)
                   : of->formula                ? of_table_with_rows(self, of)
                                                : of_columns(self, of);
    g_ptr_array_remove_index(self->path, self->path->len - 1);
    self->checker = outer;
    return found->value ? found : NULL;
}
/* NOLINTEND(misc-no-recursion) */
