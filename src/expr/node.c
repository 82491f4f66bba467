#include "expr/node.h"

#include <inttypes.h>

enum {
    MOST_STEPS = 2000000,
    MOST_NODES = 200000,
    DEEPEST_NODE = 1000
};

static guint node_hash(const void *key)
{
    const node *self = key;
    guint hash = self->op * 31U + self->number + g_direct_hash(self->text) + g_direct_hash(self->column);

    for (unsigned i = 0; i < self->count; i++)
        hash = hash * 1000003U + self->in[i]->id;
    return hash;
}

static gboolean node_equal(const void *one, const void *other)
{
    const node *a = one, *b = other;

    return a->op == b->op && a->type == b->type && a->text == b->text && a->table == b->table &&
           a->column == b->column && a->number == b->number && a->count == b->count &&
           (!a->count || !memcmp((const void *)a->in, (const void *)b->in, a->count * sizeof(node *)));
}

static const node *constant(graph *self, vsp_type type, const char *text)
{
    return node_make(self, (node){OP_FORM, type, text});
}

graph *graph_new(vsp_type real)
{
    graph *self = g_new(graph, 1);

    *self = (graph){g_ptr_array_new_with_free_func(g_free), g_string_chunk_new(4096),
                    g_hash_table_new(node_hash, node_equal), real};
    self->yes = constant(self, VSP_BOOL, "true");
    self->no = constant(self, VSP_BOOL, "false");
    self->none = constant(self, TYPE_ROW, "VSP_NONE");
    self->zero = node_integer(self, TYPE_ROW, 0);
    return self;
}

void graph_free(graph *self)
{
    g_hash_table_unref(self->nodes);
    g_string_chunk_free(self->texts);
    g_ptr_array_unref(self->memory);
    g_free(self);
}

void *graph_copy(graph *self, const void *bytes, size_t size)
{
    void *copy = g_memdup2(bytes, size);

    g_ptr_array_add(self->memory, copy);
    return copy;
}

const char *graph_text(graph *self, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert_const(self->texts, text);
}

bool graph_step(graph *self)
{
    self->is_too_large |= ++self->work > MOST_STEPS;
    return !self->is_too_large;
}

static void find_variables(graph *self, node *made)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();

    if (made->op == OP_VARIABLE)
        g_ptr_array_add(found, made);
    for (unsigned i = 0; i < made->count; i++) {
        for (unsigned k = 0; k < made->in[i]->free_count; k++) {
            if (!g_ptr_array_find(found, made->in[i]->free[k], NULL))
                g_ptr_array_add(found, (void *)made->in[i]->free[k]);
        }
    }
    for (size_t i = 0; node_is_loop(made) && i < made->number; i++)
        g_ptr_array_remove(found, (void *)made->in[3 * i]);
    made->free_count = found->len;
    made->free = graph_copy(self, (const void *)found->pdata, found->len * sizeof(node *));
}

static void find_row(node *made)
{
    const bool is_plain = made->op == OP_FORM || made->op == OP_COSTLY || (made->op >= OP_AND && made->op <= OP_CHOICE);
    bool is_mixed = !is_plain;

    for (unsigned i = 0; i < made->count; i++) {
        const node *its = made->in[i]->row;
        is_mixed |=
            !made->in[i]->is_uniform &&
            (!its || (made->row && (its->in[0] != made->row->in[0] || its->table->root != made->row->table->root)));
        made->row = made->row ? made->row : its;
    }
    made->is_uniform = made->op == OP_PARAMETER || (!is_mixed && !made->row);
    made->row = is_mixed ? NULL : made->row;
    if (made->op == OP_LOAD && made->count == 1 && made->table->origin != FROM_CONDITION)
        made->row = made;
}

const node *node_make(graph *self, node model)
{
    model.text = model.text ? g_string_chunk_insert_const(self->texts, model.text) : NULL;

    const node *known = g_hash_table_lookup(self->nodes, &model);
    if (known)
        return known;

    node *made = graph_copy(
        self, &(node){model.op, model.type, model.text, model.table, model.column, model.number, model.count},
        sizeof *made);
    made->in = graph_copy(self, (const void *)model.in, model.count * sizeof(node *));
    made->id = g_hash_table_size(self->nodes);
    made->height = made->op == OP_VARIABLE ? made->number : 0;
    made->has_costly = made->op == OP_COSTLY || node_is_loop(made);
    made->needs_event = (made->op == OP_FIRST || made->op == OP_END) && made->table->origin != FROM_CONDITION;
    for (unsigned i = 0; i < made->count; i++) {
        made->depth = MAX(made->depth, made->in[i]->depth + 1);
        made->height = MAX(made->height, made->in[i]->height);
        made->has_costly |= made->in[i]->has_costly;
        made->has_loop |= made->in[i]->has_loop;
        made->needs_event |= made->in[i]->needs_event;
    }
    made->has_loop |= node_is_loop(made);
    find_variables(self, made);
    find_row(made);
    self->is_too_large |= made->depth > DEEPEST_NODE || made->id > MOST_NODES;
    g_hash_table_add(self->nodes, made);
    return made;
}

const node *node_variable(graph *self, const char *key)
{
    return node_make(self, (node){OP_VARIABLE, TYPE_ROW, key});
}

const node *node_integer(graph *self, vsp_type type, int64_t value)
{
    return constant(self, type, graph_text(self, "((%s)%" PRId64 ")", c_type_of(self, type), value));
}

const node *node_real(graph *self, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    value = self->real == VSP_FLOAT ? (float)value : value;
    if (!isfinite(value))
        return constant(self, self->real,
                        graph_text(self, "((%s)%s)", c_type_of(self, self->real),
                                   isnan(value) ? "NAN"
                                   : value > 0  ? "INFINITY"
                                                : "-INFINITY"));
    return constant(self, self->real,
                    graph_text(self, "(%s#)", g_ascii_formatd(digits, sizeof digits, "%.16e", value)));
}

static bool is_negation(const node *self)
{
    return self->op == OP_FORM && g_str_equal(self->text, "!$0");
}

const node *node_not(graph *self, const node *a)
{
    if (a == self->yes || a == self->no)
        return a == self->yes ? self->no : self->yes;
    return is_negation(a) ? a->in[0] : FORM(self, VSP_BOOL, "!$0", a);
}

/* Whether the first holds wherever the second does, as far as a glance shows. */
static bool follows_from(const graph *self, const node *a, const node *b)
{
    return a == b || a == self->yes || b == self->no || (a->op == OP_OR && (a->in[0] == b || a->in[1] == b)) ||
           (b->op == OP_AND && (b->in[0] == a || b->in[1] == a));
}

const node *node_and(graph *self, const node *a, const node *b)
{
    return follows_from(self, a, b)   ? b
           : follows_from(self, b, a) ? a
                                      : node_make(self, (node){OP_AND, VSP_BOOL, INPUTS(a, b)});
}

const node *node_or(graph *self, const node *a, const node *b)
{
    if ((is_negation(a) && a->in[0] == b) || (is_negation(b) && b->in[0] == a))
        return self->yes;
    return follows_from(self, a, b)   ? a
           : follows_from(self, b, a) ? b
                                      : node_make(self, (node){OP_OR, VSP_BOOL, INPUTS(a, b)});
}

const node *node_choice(graph *self, const node *condition_holds, const node *a, const node *b)
{
    if (a == b || condition_holds == self->yes || condition_holds == self->no)
        return condition_holds == self->no ? b : a;
    return node_make(self, (node){OP_CHOICE, a->type, INPUTS(condition_holds, a, b)});
}

const node *node_cast(graph *self, vsp_type type, const node *a)
{
    return a->type == type ? a : FORM(self, type, graph_text(self, "(%s)$0", c_type_of(self, type)), a);
}

const node *node_bound(graph *self, operation op, const known_table *table)
{
    if (op == OP_FIRST && table->origin == FROM_CONDITION)
        return self->zero;
    return node_make(self, (node){op, TYPE_ROW, .table = table->root});
}

/* A loop's variables are named by how deeply loops nest within it. So equal loops are one node, and nothing that is
 * substituted later has one of those variables free. */
const node *node_loop(graph *self, operation op, const nest *over, const node *operand)
{
    g_auto(substitution) renaming = substitution_new(self);
    const node *in[3 * MOST_LOOPS + 2];
    unsigned count = 0, height = 0;

    for (const loop *one = over->loops; one < over->loops + over->count; one++) {
        in[count++] = one->variable;
        in[count++] = one->first;
        in[count++] = one->end;
    }
    in[count++] = over->mask;
    in[count++] = operand;
    for (unsigned i = 0; i < count; i++)
        height = MAX(height, in[i]->height);
    for (unsigned i = 0; i < over->count; i++)
        substitution_add(
            &renaming, over->loops[i].variable,
            node_make(self, (node){OP_VARIABLE, TYPE_ROW, graph_text(self, "%u", i), .number = height + 1}));
    for (unsigned i = 0; i < count - (op == OP_NTH); i++)
        in[i] = substitute(&renaming, in[i]);
    return node_make(self, (node){op, operand->type, .number = over->count, .count = count, .in = in});
}

const node *node_part(graph *self, const node *found, unsigned index)
{
    return node_make(self, (node){OP_PART, TYPE_ROW, .number = index, INPUTS(found)});
}

nest node_nest(const node *self)
{
    nest found = {self->number, .mask = self->in[self->count - 2]};

    for (size_t i = 0; i < found.count; i++)
        found.loops[i] = (loop){self->in[3 * i], self->in[3 * i + 1], self->in[3 * i + 2]};
    return found;
}

bool node_depends_on(const node *self, const node *variable)
{
    for (unsigned i = 0; i < self->free_count; i++) {
        if (self->free[i] == variable)
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_NODE */
void node_list(const node *self, GHashTable *seen, GPtrArray *nodes)
{
    if (!g_hash_table_add(seen, (void *)self))
        return;
    for (unsigned i = 0; i < self->count; i++)
        node_list(self->in[i], seen, nodes);
    g_ptr_array_add(nodes, (void *)self);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_NODE */
static void split(const node *condition_holds, GHashTable *seen, GPtrArray *terms)
{
    if (!g_hash_table_add(seen, (void *)condition_holds))
        return;
    for (unsigned i = 0; condition_holds->op == OP_AND && i < 2; i++)
        split(condition_holds->in[i], seen, terms);
    if (condition_holds->op != OP_AND)
        g_ptr_array_add(terms, (void *)condition_holds);
}

void node_split(const graph *self, const node *condition_holds, GPtrArray *terms)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    g_hash_table_add(seen, (void *)self->yes);
    split(condition_holds, seen, terms);
}

substitution substitution_new(graph *of)
{
    return (substitution){of, g_hash_table_new(NULL, NULL)};
}

void substitution_clear(substitution *self)
{
    g_hash_table_unref(self->done);
}

void substitution_add(substitution *self, const node *from, const node *to)
{
    g_hash_table_insert(self->done, (void *)from, (void *)to);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_NODE */
const node *substitute(substitution *self, const node *in)
{
    const node *known = g_hash_table_lookup(self->done, in), *inputs[3 * MOST_LOOPS + 2];

    if (known || !in->count || !graph_step(self->graph))
        return known ? known : in;

    node model = *in;
    for (unsigned i = 0; i < in->count; i++)
        inputs[i] = substitute(self, in->in[i]);
    model.in = inputs;
    known = node_make(self->graph, model);
    substitution_add(self, in, known);
    return known;
}

const char *c_type_of(const graph *self, vsp_type type)
{
    static const char *const names[] = {NULL,      "int8_t",   "uint8_t",  "int16_t",      "uint16_t",
                                        "int32_t", "uint32_t", "int64_t",  "uint64_t",     "float",
                                        "double",  "vsp_text", "uint32_t", "RANGE(table)", [VSP_BOOL] = "bool"};

    if (type == TYPE_VECTOR)
        return self->real == VSP_FLOAT ? "vsp_vec4f" : "vsp_vec4";
    return names[type];
}
