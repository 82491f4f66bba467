#include "expr/statements.h"

enum {
    MOST_LINES = 10000,
    DEEPEST_BLOCK = 100,
    FEW_ROWS = 4
};

/* The text of an open block joins that of the one around it only when it is closed. So what is written to an outer
 * block meanwhile comes before it. */
struct code_block {
    code_block *outer;
    unsigned depth;
    const node *binds; /* the variable of its loop, or NULL */
    GString *text;
    GHashTable *known;    /* the C of each node that has been computed in it */
    GHashTable *declared; /* the name of each loop whose variables it has */
};

view *view_find(const GPtrArray *views, const known_table *table, bool any_like)
{
    for (guint i = 0; i < views->len; i++) {
        view *one = views->pdata[i];
        if (any_like ? one->table->root == table->root : one->table == table)
            return one;
    }
    return NULL;
}

const char *literal_of(graph *owner, const char *text)
{
    g_autoptr(GString) inside = g_string_new(NULL);

    for (const char *at = text; *at; at++)
        g_string_append_printf(inside, g_ascii_isalnum(*at) || strchr(" _.,", *at) ? "%c" : "\\%03o", (guchar)*at);
    return graph_text(owner, "\"%s\"", inside->str);
}

static void write_to(writer *self, code_block *to, const char *format, va_list arguments) G_GNUC_PRINTF(3, 0);
static void write_to(writer *self, code_block *to, const char *format, va_list arguments)
{
    g_string_append_printf(to->text, "%*s", 4 * (int)(to->depth + 2), "");
    g_string_append_vprintf(to->text, format, arguments);
    g_string_append_c(to->text, '\n');
    self->graph->is_too_large |= ++self->lines > MOST_LINES;
}

void write_line(writer *self, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_to(self, self->at, format, arguments);
    va_end(arguments);
}

static void declare_in(writer *self, code_block *to, const char *format, ...) VSP_PRINTF(3);
static void declare_in(writer *self, code_block *to, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_to(self, to, format, arguments);
    va_end(arguments);
}

static void open_block(writer *self, const char *head)
{
    code_block *made = g_new(code_block, 1);

    *made = (code_block){self->at,           self->at ? self->at->depth + 1 : 0, NULL,
                         g_string_new(NULL), g_hash_table_new(NULL, NULL),       g_hash_table_new(NULL, NULL)};
    if (head)
        g_string_printf(made->text, "%*s%s {\n", 4 * (int)(made->depth + 1), "", head);
    self->graph->is_too_large |= made->depth > DEEPEST_BLOCK;
    self->at = made;
}

#define OPEN(self, ...) open_block(self, graph_text((self)->graph, __VA_ARGS__))

static void leave_block(writer *self, GString *to)
{
    code_block *left = self->at;

    g_string_append(to, left->text->str);
    self->at = left->outer;
    g_string_free(left->text, true);
    g_hash_table_unref(left->known);
    g_hash_table_unref(left->declared);
    g_free(left);
}

void write_close(writer *self, const code_block *until)
{
    while (self->at != until) {
        leave_block(self, self->at->outer->text);
        write_line(self, "}");
    }
}

static void bind(writer *self, const node *variable, const char *name)
{
    self->at->binds = variable;
    g_hash_table_insert(self->at->known, (void *)variable, (char *)name);
}

writer writer_begin(graph *of, const GPtrArray *views, const char *event, const node *row)
{
    writer self = {of, views, event, g_ptr_array_new()};

    open_block(&self, NULL);
    if (row)
        bind(&self, row, "row");
    return self;
}

void writer_end(writer *self, GString *to)
{
    leave_block(self, to);
}

static bool matters_to(const code_block *one, const node *wanted)
{
    return !one->outer || (one->binds && node_depends_on(wanted, one->binds));
}

/* The outermost block in which the node has the value that it has here. */
static code_block *home_of(const writer *self, const node *wanted)
{
    code_block *one = self->at;

    while (!matters_to(one, wanted))
        one = one->outer;
    return one;
}

static const char *find_known(const writer *self, const node *wanted)
{
    for (const code_block *one = self->at;; one = one->outer) {
        const char *found = g_hash_table_lookup(one->known, wanted);
        if (found || matters_to(one, wanted))
            return found;
    }
}

/* The block just around the loops that the node doesn't depend on. */
static code_block *before_loops(const writer *self, const node *wanted)
{
    code_block *found = self->at;

    for (const code_block *one = self->at; !matters_to(one, wanted); one = one->outer)
        found = one->binds ? one->outer : found;
    return found;
}

static const char *new_name(writer *self)
{
    return graph_text(self->graph, "v%u", self->names++);
}

const char *column_text(const writer *self, const node *load)
{
    const view *of = view_find(self->views, load->table, false);
    guint index = 0;

    g_ptr_array_find(of->columns, load->column, &index);
    return graph_text(self->graph, "%s.c%u", of->name, index);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than a node may be */

/* Whether computing it here takes more than a branch would. */
static bool is_costly(const writer *self, const node *wanted)
{
    bool found = false;

    if (!wanted->has_costly || find_known(self, wanted) || !graph_step(self->graph))
        return false;
    for (unsigned i = 0; !found && i < wanted->count; i++)
        found = wanted->op == OP_COSTLY || node_is_loop(wanted) || is_costly(self, wanted->in[i]);
    return found;
}

static const char *fill_in(writer *self, const node *form)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (const char *at = form->text; *at; at++) {
        if (*at == '$')
            g_string_append(text, write_node(self, form->in[*++at - '0']));
        else if (*at != '#' || self->graph->real == VSP_FLOAT)
            g_string_append_c(text, *at == '#' ? 'f' : *at);
    }
    return graph_text(self->graph, "%s", text->str);
}

static const char *load_text(writer *self, const node *load)
{
    graph *into = self->graph;
    const char *row = write_node(self, load->in[0]);
    const char *element = load->count > 1 ? graph_text(into, "[%s]", write_node(self, load->in[1])) : "";
    const char *cell = graph_text(into, "%s[%s]%s", column_text(self, load), row, element);

    return load->in[0]->op == OP_VARIABLE ? cell : graph_text(into, "%s != VSP_NONE ? %s : 0", row, cell);
}

static const char *bound_text(const writer *self, const node *bound)
{
    const char *name = view_find(self->views, bound->table, true)->name;

    if (bound->op == OP_EXTENT && bound->number == VSP_MAX_RANK)
        return graph_text(self->graph, "vsp_rank(%s)", name);
    if (bound->op == OP_EXTENT)
        return graph_text(self->graph, "%2$u < vsp_rank(%1$s) ? vsp_shape(%1$s, %2$u) : 0", name, bound->number);
    if (bound->table->origin == FROM_CONDITION)
        return graph_text(self->graph, "%s.rows", name);
    return graph_text(self->graph, "vsp_%s(%s, %s)", bound->op == OP_FIRST ? "first" : "end", name, self->event);
}

static const char *define(writer *self, const node *made, const char *text)
{
    const char *name = new_name(self);

    write_line(self, "const %s %s = %s;", c_type_of(self->graph, made->type), name, text);
    return name;
}

static void assign_if(writer *self, const char *test, const char *name, const node *source)
{
    const code_block *outside = self->at;

    OPEN(self, "if (%s)", test);
    write_line(self, "%s = %s;", name, write_node(self, source));
    write_close(self, outside);
}

static const char *write_connective(writer *self, const node *made)
{
    const char *first = write_node(self, made->in[0]);

    if (!is_costly(self, made->in[1])) {
        const char *second = write_node(self, made->in[1]);
        return define(self, made, graph_text(self->graph, "%s %c %s", first, made->op == OP_AND ? '&' : '|', second));
    }

    const char *name = new_name(self);
    write_line(self, "bool %s = %s;", name, first);
    assign_if(self, graph_text(self->graph, "%s%s", made->op == OP_AND ? "" : "!", first), name, made->in[1]);
    return name;
}

static const char *write_choice(writer *self, const node *made)
{
    const char *test = write_node(self, made->in[0]);

    if (!is_costly(self, made->in[1]) && !is_costly(self, made->in[2])) {
        const char *a = write_node(self, made->in[1]), *b = write_node(self, made->in[2]);
        return define(self, made, graph_text(self->graph, "%s ? %s : %s", test, a, b));
    }

    const char *name = new_name(self);
    write_line(self, "%s %s;", c_type_of(self->graph, made->type), name);
    assign_if(self, test, name, made->in[1]);
    assign_if(self, graph_text(self->graph, "!%s", test), name, made->in[2]);
    return name;
}

static const char *write_check(writer *self, const node *made)
{
    const char *holds = write_node(self, made->in[0]);

    write_line(self, "if (!%s) vsp_fail(%s, %s);", holds, self->event, literal_of(self->graph, made->text));
    return write_node(self, made->in[1]);
}

static bool is_ready(const node *term, const nest *over, unsigned opened)
{
    for (unsigned i = opened; i < over->count; i++) {
        if (node_depends_on(term, over->loops[i].variable))
            return false;
    }
    return true;
}

/* Takes out and tests the terms that the loops so far decide. Cheap ones in a row share a branch. Returns the last of
 * those together, untested. */
static const node *test_terms(writer *self, GPtrArray *terms, const nest *over, unsigned opened)
{
    const node *pending = self->graph->yes;

    for (guint i = 0; i < terms->len;) {
        const node *term = terms->pdata[i];
        if (!is_ready(term, over, opened)) {
            i++;
            continue;
        }
        if (pending != self->graph->yes && (is_costly(self, term) || is_costly(self, pending))) {
            OPEN(self, "if (%s)", write_node(self, pending));
            pending = self->graph->yes;
        }
        pending = node_and(self->graph, pending, g_ptr_array_steal_index(terms, i));
    }
    return pending;
}

static void open_test(writer *self, const node *test)
{
    if (test != self->graph->yes)
        OPEN(self, "if (%s)", write_node(self, test));
}

/* A member of a combination stops where too few rows are left for the members after it. */
static const node *last_useful(graph *into, const nest *over, unsigned index)
{
    const loop *own = &over->loops[index], *last = own;

    while (last + 1 < over->loops + over->count && last[1].end == own->end &&
           last[1].first == FORM(into, TYPE_ROW, "$0 + 1", last->variable))
        last++;
    return last == own ? own->end
                       : FORM(into, TYPE_ROW, graph_text(into, "vsp_max($0, %1$tdU) - %1$td", last - own), own->end);
}

/* Opens the loops, which end early unless `going` holds. Returns the part of the mask that is left to test. */
static const node *open_loops(writer *self, const nest *over, const char *going)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();

    node_split(self->graph, over->mask, terms);
    for (unsigned i = 0; i < over->count; i++) {
        open_test(self, test_terms(self, terms, over, i));

        const char *first = write_node(self, over->loops[i].first),
                   *end = write_node(self, last_useful(self->graph, over, i));
        const char *name = new_name(self);
        OPEN(self, "for (uint32_t %1$s = %2$s; %1$s < %3$s%4$s; %1$s++)", name, first, end, going);
        bind(self, over->loops[i].variable, name);
    }
    return test_terms(self, terms, over, over->count);
}

code_block *write_if(writer *self, const char *test)
{
    code_block *outside = self->at;

    OPEN(self, "if (%s)", test);
    return outside;
}

code_block *write_nest(writer *self, const nest *over)
{
    code_block *outside = self->at;

    open_test(self, open_loops(self, over, ""));
    return outside;
}

static void declare_parts(writer *self, code_block *in, const char *name, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        declare_in(self, in, "uint32_t %s_%u = VSP_NONE;", name, i);
}

static void keep_parts(writer *self, const char *name, const nest *over, const char *test)
{
    for (unsigned i = 0; i < over->count; i++)
        write_line(self, "%1$s_%2$u = %3$s ? %4$s : %1$s_%2$u;", name, i, test,
                   write_node(self, over->loops[i].variable));
}

static void declare_results(writer *self, code_block *in, const node *made, const char *name)
{
    const bool finds_real = made->op != OP_SUM && made->type == self->graph->real;

    declare_in(self, in, "%s %s = %s;", c_type_of(self->graph, made->type), name,
               made->type == TYPE_VECTOR ? "{0, 0, 0, 0}"
               : finds_real              ? "NAN"
                                         : "0");
    if (made->op >= OP_LEAST)
        declare_parts(self, in, name, made->number);
}

static void write_sum(writer *self, const node *made, const char *name, const char *test, const char *operand)
{
    if (made->type == TYPE_VECTOR)
        write_line(self, "if (%3$s) %1$s = %4$s_add(%1$s, %2$s);", name, operand, test,
                   c_type_of(self->graph, made->type));
    else if (made->type == VSP_INT64)
        write_line(self, "%1$s = (int64_t)((uint64_t)%1$s + (uint64_t)(%3$s ? %2$s : 0));", name, operand, test);
    else
        write_line(self, "%s += %s ? %s : 0;", name, test, operand);
}

/* The best real so far starts as NaN, which any key but NaN beats. */
static void write_best(writer *self, const node *made, const char *name, const char *test, const char *key)
{
    const char *better = new_name(self);
    const nest over = node_nest(made);

    write_line(self,
               made->type == VSP_INT64 ? "const bool %1$s = %2$s & (!(%3$s %5$s %4$s) | (%4$s_0 == VSP_NONE));"
                                       : "const bool %1$s = %2$s & !(%3$s %5$s %4$s) & (%3$s == %3$s);",
               better, test, key, name, made->op == OP_LEAST ? ">=" : "<=");
    write_line(self, "%1$s = %2$s ? %3$s : %1$s;", name, better, key);
    keep_parts(self, name, &over, better);
}

static bool is_of_row_alone(const node *self, const node *variable)
{
    return !self->has_costly && (self->is_uniform || (self->row && self->row->in[0] == variable));
}

/* Whether it counts a table's rows, or looks for any, by a test that is cheap and safe to make of any row. */
static bool is_cheap_count(const node *made, const nest *over)
{
    const loop *only = over->loops;

    return (made->op == OP_ANY || (made->op == OP_SUM && made->type == VSP_INT64)) && over->count == 1 &&
           only->first->op == OP_FIRST && only->end->op == OP_END && only->end->needs_event &&
           is_of_row_alone(over->mask, only->variable) && is_of_row_alone(OPERAND(made), only->variable);
}

/* A core can't predict how many rows an event has. So it takes the first few without a branch, whether or not the event
 * has them, and `over` is left with the rest, of which there mostly are none. */
static void count_first_few(writer *self, const node *made, const char *name, nest *over)
{
    const char *table = view_find(self->views, over->loops->end->table, true)->name, *row = new_name(self);
    const char *first = write_node(self, over->loops->first), *end = write_node(self, over->loops->end);
    const code_block *outside = self->at;

    OPEN(self, "if (%s.rows)", table);
    OPEN(self, "for (uint32_t %1$s_k = 0; %1$s_k < %2$d; %1$s_k++)", row, FEW_ROWS);
    write_line(self, "const uint32_t %1$s = vsp_min(%2$s + %1$s_k, %3$s.rows - 1);", row, first, table);
    bind(self, over->loops->variable, row);

    const char *test =
        graph_text(self->graph, "(%s & (%s + %s_k < %s))", write_node(self, over->mask), first, row, end);
    if (made->op == OP_SUM)
        write_sum(self, made, name, test, write_node(self, OPERAND(made)));
    else
        write_line(self, "%s |= %s;", name, test);
    write_close(self, outside);
    over->loops->first = FORM(self->graph, TYPE_ROW, graph_text(self->graph, "$0 + %d", FEW_ROWS), over->loops->first);
}

static void write_iterations(writer *self, const node *made, const char *name)
{
    nest over = node_nest(made);

    if (is_cheap_count(made, &over))
        count_first_few(self, made, name, &over);

    const char *position = made->op == OP_NTH ? write_node(self, OPERAND(made)) : NULL;
    const char *going = position ? graph_text(self->graph, " && %s_0 == VSP_NONE", name)
                        : made->op == OP_ANY && over.mask->has_costly ? graph_text(self->graph, " && !%s", name)
                                                                      : "";
    const node *left = open_loops(self, &over, going);

    if (!position && is_costly(self, OPERAND(made))) {
        open_test(self, left);
        left = self->graph->yes;
    }

    const char *test = write_node(self, left), *operand = position ? position : write_node(self, OPERAND(made));
    if (made->op == OP_SUM) {
        write_sum(self, made, name, test, operand);
    } else if (made->op == OP_ANY) {
        write_line(self, "%s |= %s;", name, test);
    } else if (made->op == OP_NTH) {
        keep_parts(self, name, &over, graph_text(self->graph, "%s & (%s == %s)", test, name, position));
        write_line(self, "%s += %s;", name, test);
    } else {
        write_best(self, made, name, test, operand);
    }
}

/* A loop's results belong to its home, where they are worked out when they are first needed. */
static const char *write_loop(writer *self, const node *made)
{
    code_block *home = home_of(self, made), *outside = self->at;
    const char *name = g_hash_table_lookup(home->declared, made);
    const bool is_certain = !name && home == outside;

    if (!name) {
        g_hash_table_insert(home->declared, (void *)made, (char *)(name = new_name(self)));
        declare_results(self, home, made, name);
        if (!is_certain)
            declare_in(self, home, "bool %s_done = false;", name);
    }
    if (!is_certain) {
        OPEN(self, "if (!%s_done)", name);
        write_line(self, "%s_done = true;", name);
    }
    write_iterations(self, made, name);
    write_close(self, outside);
    return name;
}

/* The rows of a table are sorted once for the event, in scratch. */
static void rank_in_scratch(writer *self, const node *order, const char *position, const char *result)
{
    code_block *home = home_of(self, order), *outside = self->at;
    const char *name = g_hash_table_lookup(home->declared, order);
    const nest over = node_nest(order);

    if (!name) {
        name = graph_text(self->graph, "order%u", self->sorted->len);
        g_hash_table_insert(home->declared, (void *)order, (char *)name);
        g_ptr_array_add(self->sorted, (void *)over.loops->first->table);
        declare_in(self, home, "uint32_t %s_count = VSP_NONE;", name);
    }

    const char *first = write_node(self, over.loops->first);
    OPEN(self, "if (%s_count == VSP_NONE)", name);
    write_line(self, "%s_count = 0;", name);

    const code_block *sorting = write_nest(self, &over);
    write_line(self, "%1$s.c0[%2$s + %1$s_count] = %3$s;", name, first, write_node(self, OPERAND(order)));
    write_line(self, "%1$s.c1[%2$s + %1$s_count++] = %3$s;", name, first, write_node(self, over.loops->variable));
    write_close(self, sorting);
    write_line(self, "vsp_i_heap_sort(&%1$s.c0[%2$s], &%1$s.c1[%2$s], %1$s_count);", name, first);
    write_close(self, outside);
    write_line(self, "const uint32_t %4$s_0 = %3$s < %1$s_count ? %1$s.c1[%2$s + %3$s] : VSP_NONE;", name, first,
               position, result);
}

/* Any other rows are stored nowhere. Each pass over them finds the one that follows the last that was found. */
static void rank_by_passes(writer *self, const node *order, const char *position, const char *result)
{
    code_block *home = home_of(self, order), *outside = self->at;
    const char *name = g_hash_table_lookup(home->declared, order);
    const nest over = node_nest(order);

    if (!name) {
        g_hash_table_insert(home->declared, (void *)order, (char *)(name = new_name(self)));
        declare_in(self, home, "uint64_t %1$s_passes = 0, %1$s_key = 0, %1$s_place = 0;", name);
        declare_parts(self, home, name, over.count);
    }
    write_line(self, "if ((uint64_t)%2$s + 1 < %1$s_passes) %1$s_passes = 0;", name, position);
    OPEN(self, "for (; %2$s != VSP_NONE && %1$s_passes <= %2$s && (!%1$s_passes || %1$s_0 != VSP_NONE); %1$s_passes++)",
         name, position);
    write_line(self, "uint64_t %1$s_key = %2$s_key, %1$s_place = %2$s_place, %1$s_at = 0;", result, name);
    write_line(self, "%s_0 = VSP_NONE;", name);
    write_nest(self, &over);

    const char *key = write_node(self, OPERAND(order)), *better = new_name(self);
    write_line(self,
               "const bool %1$s = (!%2$s_passes || %4$s > %3$s_key || (%4$s == %3$s_key && %3$s_at > %3$s_place)) && "
               "(%2$s_0 == VSP_NONE || %4$s < %2$s_key);",
               better, name, result, key);
    write_line(self, "if (%1$s) %2$s_key = %4$s, %2$s_place = %3$s_at;", better, name, result, key);
    write_line(self, "%s_at++;", result);
    keep_parts(self, name, &over, better);
    write_close(self, outside);
    for (unsigned i = 0; i < over.count; i++)
        write_line(self, "const uint32_t %1$s_%3$u = %4$s == VSP_NONE || %2$s_0 == VSP_NONE ? VSP_NONE : %2$s_%3$u;",
                   result, name, i, position);
}

static const char *write_ranked(writer *self, const node *made)
{
    const node *order = made->in[0];
    const nest over = node_nest(order);
    const char *position = write_node(self, made->in[1]), *name = new_name(self);
    const bool is_table = over.count == 1 && over.loops->first->op == OP_FIRST && over.loops->end->op == OP_END;

    (is_table && !order->free_count ? rank_in_scratch : rank_by_passes)(self, order, position, name);
    return name;
}

static const char *write_new(writer *self, const node *made)
{
    switch (made->op) {
    case OP_FORM:
    case OP_COSTLY:
        return made->count ? define(self, made, fill_in(self, made)) : fill_in(self, made);
    case OP_PARAMETER:
        return graph_text(self->graph, "p_%s", made->text);
    case OP_LOAD:
        return define(self, made, load_text(self, made));
    case OP_FIRST:
    case OP_END:
    case OP_EXTENT:
        return define(self, made, bound_text(self, made));
    case OP_AND:
    case OP_OR:
        return write_connective(self, made);
    case OP_CHOICE:
        return write_choice(self, made);
    case OP_CHECK:
        return write_check(self, made);
    case OP_RANKED:
        return write_ranked(self, made);
    case OP_PART:
        return graph_text(self->graph, "%s_%u", write_node(self, made->in[0]), made->number);
    default:
        g_assert(node_is_loop(made));
        return write_loop(self, made);
    }
}

const char *write_node(writer *self, const node *wanted)
{
    const char *found = graph_step(self->graph) ? find_known(self, wanted) : "0";
    code_block *here = self->at;

    if (found)
        return found;
    self->at = wanted->has_loop ? here : before_loops(self, wanted);
    found = write_new(self, wanted);
    g_hash_table_insert(self->at->known, (void *)wanted, (char *)found);
    self->at = here;
    return found;
}
/* NOLINTEND(misc-no-recursion) */
