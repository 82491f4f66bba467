#include "expr/kernel.h"

#include "expr/statements.h"

enum {
    MOST_ITEMS = 64,
    MOST_WRITTEN_IN_VAIN = 4 /* columns of a row that isn't kept */
};

/* Scratch with a row for each of a table's, and a column for each costly value of that row alone. A first step fills
 * it in a plain loop, which vectorises, so that no combination computes its members' four-vectors. */
typedef struct {
    known_table *table;
    const node *row;
    GPtrArray *values;  /* what its columns hold, in terms of `row` */
    GPtrArray *columns; /* of vsp_column */
} row_cache;

typedef struct {
    const checker *checker;
    output *const *outputs;
    unsigned count;
    GPtrArray *caches, *views;
    GHashTable *rewritten;
    kernel_text *result;
    GString *tables, *steps;
    unsigned schemas;
} drafting;

void kernel_text_free(kernel_text *self)
{
    g_ptr_array_unref(self->inputs);
    g_ptr_array_unref(self->parameters);
    g_free(self->source);
    g_free(self->steps);
    g_free(self);
}

static void cache_free(void *data)
{
    g_ptr_array_unref(((row_cache *)data)->values);
    g_ptr_array_unref(((row_cache *)data)->columns);
    g_free(data);
}

static void view_free(void *data)
{
    g_ptr_array_unref(((view *)data)->columns);
    g_free(((view *)data)->name);
    g_free(data);
}

static row_cache *cache_for(drafting *self, const known_table *table)
{
    for (guint i = 0; i < self->caches->len; i++) {
        if (((row_cache *)self->caches->pdata[i])->table->root == table->root)
            return self->caches->pdata[i];
    }

    const row_cache made = {catalogue_add_hidden(self->checker->tables, "cache", table->root),
                            node_variable(self->checker->graph, "cached"), g_ptr_array_new(), g_ptr_array_new()};
    g_ptr_array_add(self->caches, g_memdup2(&made, sizeof made));
    return self->caches->pdata[self->caches->len - 1];
}

/* A load of the value from the cache. NULL if that lacks it, and the row is no loop's. */
static const node *load_cached(drafting *self, row_cache *from, const node *held, const node *row)
{
    graph *into = self->checker->graph;
    guint index = from->values->len;

    if (!g_ptr_array_find(from->values, held, &index)) {
        if (!row->free_count)
            return NULL;
        g_ptr_array_add(from->values, (void *)held);
        g_ptr_array_add(from->columns, graph_copy(into, &(vsp_column){graph_text(into, "c%u", index), held->type, 1},
                                                  sizeof(vsp_column)));
    }
    return node_make(
        into, (node){OP_LOAD, held->type, .table = from->table, .column = from->columns->pdata[index], INPUTS(row)});
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than a node may be */
static const node *with_caches(drafting *self, const node *in);

static const node *from_cache(drafting *self, const node *costly)
{
    graph *into = self->checker->graph;
    const node *row = with_caches(self, costly->row->in[0]), *parts[4];
    row_cache *cache = cache_for(self, costly->row->table);
    g_auto(substitution) how = substitution_new(into);

    substitution_add(&how, costly->row->in[0], cache->row);

    const node *held = substitute(&how, costly);
    if (held->type != TYPE_VECTOR)
        return load_cached(self, cache, held, row);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!(parts[i] =
                  load_cached(self, cache, FORM(into, into->real, graph_text(into, "$0.%c", "xyzt"[i]), held), row)))
            return NULL;
    }
    return FORM(into, TYPE_VECTOR, "vsp_vec4#_of($0, $1, $2, $3)", parts[0], parts[1], parts[2], parts[3]);
}

static const node *with_caches(drafting *self, const node *in)
{
    const node *found = in->has_costly ? g_hash_table_lookup(self->rewritten, in) : in, *inputs[3 * MOST_LOOPS + 2];

    if (found)
        return found;
    found = in->op == OP_COSTLY && in->row ? from_cache(self, in) : NULL;
    if (!found) {
        node model = *in;
        for (unsigned i = 0; i < in->count; i++)
            inputs[i] = with_caches(self, in->in[i]);
        model.in = inputs;
        found = node_make(self->checker->graph, model);
    }
    g_hash_table_insert(self->rewritten, (void *)in, (void *)found);
    return found;
}
/* NOLINTEND(misc-no-recursion) */

static void use_caches(drafting *self, output *of)
{
    for (loop *one = of->nest.loops; one < of->nest.loops + of->nest.count; one++)
        *one = (loop){one->variable, with_caches(self, one->first), with_caches(self, one->end)};
    of->nest.mask = with_caches(self, of->nest.mask);
    for (guint i = 0; i < of->columns->len; i++)
        OUTPUT_COLUMN(of, i)->value = with_caches(self, OUTPUT_COLUMN(of, i)->value);
}

static GPtrArray *list_nodes(const drafting *self)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *nodes = g_ptr_array_new();

    for (unsigned i = 0; i < self->count; i++)
        output_list_nodes(self->outputs[i], seen, nodes);
    for (guint i = 0; i < self->caches->len; i++) {
        const row_cache *cache = self->caches->pdata[i];
        for (guint k = 0; k < cache->values->len; k++)
            node_list(cache->values->pdata[k], seen, nodes);
    }
    return nodes;
}

static bool is_of_table(const output *of)
{
    return of->table && of->table->origin != FROM_CONDITION;
}

/* A loop over rows fills a GPU however they are spread over events, but would repeat a loop over an event for each. */
static bool goes_by_rows(const drafting *self)
{
    g_autoptr(GPtrArray) nodes = list_nodes(self);
    bool suits = self->count == 1 && is_of_table(self->outputs[0]);

    for (guint i = 0; suits && i < nodes->len; i++)
        suits = !node_is_loop(nodes->pdata[i]) || !((const node *)nodes->pdata[i])->needs_event;
    return suits;
}

static view *add_view(drafting *self, const known_table *table, char *name, GPtrArray *columns)
{
    g_ptr_array_add(self->views, g_memdup2(&(view){table, name, columns}, sizeof(view)));
    return self->views->pdata[self->views->len - 1];
}

static view *add_input(drafting *self, const known_table *table, bool any_like)
{
    view *known = view_find(self->views, table, any_like);

    if (known)
        return known;
    g_ptr_array_add(self->result->inputs, (void *)table);
    return add_view(self, table, g_strdup_printf("input%u", self->result->inputs->len - 1), g_ptr_array_new());
}

/* A table of which only the rows are counted is left out where another input has the same rows. */
static void find_inputs(drafting *self)
{
    g_autoptr(GPtrArray) nodes = list_nodes(self);

    for (guint i = 0; i < nodes->len; i++) {
        const node *one = nodes->pdata[i];
        GPtrArray *columns =
            one->op == OP_LOAD && !one->table->is_hidden ? add_input(self, one->table, false)->columns : NULL;
        if (columns && !g_ptr_array_find(columns, one->column, NULL))
            g_ptr_array_add(columns, (void *)one->column);
        if (one->op == OP_PARAMETER)
            g_ptr_array_add(self->result->parameters, (char *)one->text);
    }
    for (unsigned i = 0; i < self->count; i++) {
        for (guint k = 0; k < self->outputs[i]->columns->len; k++) {
            if (OUTPUT_COLUMN(self->outputs[i], k)->target)
                add_input(self, OUTPUT_COLUMN(self->outputs[i], k)->target, false);
        }
    }
    for (guint i = 0; i < nodes->len; i++) {
        const node *one = nodes->pdata[i];
        if (one->table && one->op != OP_LOAD)
            add_input(self, one->table, true);
    }
}

/* What VSP_TABLE declares, for columns that may have any names, and any number. Returns the schema's name. */
static const char *add_schema(drafting *self, const vsp_column *const *columns, guint count)
{
    graph *into = self->checker->graph;
    const char *name = graph_text(into, "vsp_i_numbered%u", self->schemas++);

    for (int is_input = 0; is_input < 2; is_input++) {
        g_string_append(self->tables, "typedef struct {\n    uint32_t rows;\n    vsp_view vsp_i;\n");
        for (guint i = 0; i < count; i++) {
            g_string_append_printf(self->tables, "    VSP_I_MEMBER(%s, (%s, c%u%s))\n", is_input ? "const" : "",
                                   c_type_of(into, columns[i]->type), i,
                                   columns[i]->length > 1 ? graph_text(into, ", %u", columns[i]->length) : "");
        }
        g_string_append_printf(self->tables, "} vsp_i_%s_%s;\n", is_input ? "in" : "out", name);
    }
    g_string_append_printf(
        self->tables,
        "#ifndef VSP_DEVICE\nstatic const vsp_schema vsp_i_schema_%1$s = {\"%1$s\", (const vsp_column[]){\n", name);
    for (guint i = 0; i < count; i++) {
        g_string_append_printf(self->tables, "    {%s, %d, %u, %s},\n", literal_of(into, columns[i]->name),
                               columns[i]->type, columns[i]->length,
                               columns[i]->target ? literal_of(into, columns[i]->target) : "NULL");
    }
    g_string_append_printf(self->tables, "    {NULL}}, %u};\n#endif\n\n", count);
    return name;
}

static const char *schema_of(drafting *self, const GPtrArray *columns)
{
    return add_schema(self, (const vsp_column *const *)columns->pdata, columns->len);
}

#define ADD_ITEM(self, items, ...) g_ptr_array_add(items, (char *)graph_text((self)->checker->graph, __VA_ARGS__))

static GPtrArray *input_items(drafting *self)
{
    GPtrArray *items = g_ptr_array_new();

    for (guint i = 0; i < self->views->len; i++) {
        const view *one = self->views->pdata[i];
        ADD_ITEM(self, items, "%s(%s, %s)", one->table->origin == FROM_CONDITION ? "CONDITION" : "IN",
                 schema_of(self, one->columns), one->name);
    }
    for (guint i = 0; i < self->result->parameters->len; i++)
        ADD_ITEM(self, items, "PARAM(%s, p_%s, REQUIRED)", c_type_of(self->checker->graph, self->checker->graph->real),
                 (const char *)self->result->parameters->pdata[i]);
    return items;
}

static const char *like(const drafting *self, const known_table *table)
{
    return view_find(self->views, table, true)->name;
}

/* `rows` is the head of its loop over a table's rows, or NULL for a loop over the events. */
static void add_step(drafting *self, const char *name, const GPtrArray *items, const char *rows, writer *body)
{
    g_autofree char *earlier = self->result->steps;

    /* A loop over events doesn't vectorise, so building it for each width of vectors would only take longer. */
    if (!rows)
        g_string_append(self->steps, "#ifndef VSP_DEVICE\n#undef VSP_I_VECTOR_ENTRY_POINTS\n#undef VSP_I_VECTOR_NAMES\n"
                                     "#define VSP_I_VECTOR_ENTRY_POINTS(...)\n"
                                     "#define VSP_I_VECTOR_NAMES(step) NULL, NULL\n#endif\n");
    g_string_append_printf(self->steps, "VSP_STEP(%s", name);
    for (guint i = 0; i < items->len; i++)
        g_string_append_printf(self->steps, ",\n         %s", (const char *)items->pdata[i]);
    g_string_append_printf(self->steps, ")\n{\n    %s {\n", rows ? rows : "VSP_FOR_EVENTS(event)");
    writer_end(body, self->steps);
    g_ptr_array_unref(body->sorted);
    g_string_append(self->steps, "    }\n}\n\n");
    self->result->steps = g_strdup_printf("%s, STEP(%s)", earlier ? earlier : "", name);
    self->checker->graph->is_too_large |= items->len > MOST_ITEMS;
}

/* Returns the item by which a later step reads it. */
static const char *add_cache_step(drafting *self, const row_cache *cache, const GPtrArray *inputs)
{
    graph *into = self->checker->graph;
    const char *schema = schema_of(self, cache->columns), *table = like(self, cache->table);
    const view *own =
        add_view(self, cache->table, g_strdup_printf("cache%u", self->views->len), g_ptr_array_ref(cache->columns));
    g_autoptr(GPtrArray) items = g_ptr_array_copy((GPtrArray *)inputs, NULL, NULL);
    writer body = writer_begin(into, self->views, NULL, cache->row);

    for (guint i = 0; i < cache->values->len; i++)
        write_line(&body, "%s.c%u[row] = %s;", own->name, i, write_node(&body, cache->values->pdata[i]));
    ADD_ITEM(self, items, "SCRATCH(%s, %s, %s)", schema, own->name, table);
    add_step(self, graph_text(into, "fill_%s", own->name), items, graph_text(into, "VSP_FOR_ROWS(row, %s)", table),
             &body);
    return graph_text(into, "IN(%s, %s)", schema, own->name);
}

static bool is_emitted(const graph *of, const output *made)
{
    return made->nest.mask != of->yes || (made->nest.count && !is_of_table(made));
}

static const char *output_item(drafting *self, unsigned index, const char *over)
{
    graph *into = self->checker->graph;
    const output *of = self->outputs[index];
    g_autoptr(GPtrArray) columns = g_ptr_array_new();

    if (of->is_filter)
        return graph_text(into, "FILTER(output%u)", index);
    for (guint i = 0; i < of->columns->len; i++) {
        output_column *one = OUTPUT_COLUMN(of, i);
        if (one->target)
            one->column.target = view_find(self->views, one->target, false)->name;
        g_ptr_array_add(columns, &one->column);
    }

    const char *schema = schema_of(self, columns);
    if (is_emitted(into, of))
        return graph_text(into, "EMIT(%s, output%u%s%s)", schema, index, over ? ", " : "", over ? over : "");
    return graph_text(into, "OUT(%s, output%u, %s)", schema, index, of->nest.count ? like(self, of->table) : "1");
}

/* Whether it selects rows whose values cost less than a branch, and are safe to take of any row. */
static bool is_cheap_selection(const drafting *self)
{
    const output *of = self->outputs[0];
    g_autoptr(GPtrArray) nodes = list_nodes(self);
    bool is_cheap = is_emitted(self->checker->graph, of) && of->columns->len <= MOST_WRITTEN_IN_VAIN;

    for (guint i = 0; is_cheap && i < nodes->len; i++)
        is_cheap = ((const node *)nodes->pdata[i])->op != OP_CHECK;
    for (guint i = 0; is_cheap && i < of->columns->len; i++) {
        const output_column *one = OUTPUT_COLUMN(of, i);
        is_cheap = !one->copied && !one->value->has_costly && !one->value->needs_event;
    }
    return is_cheap;
}

/* Computes the output's values, and stores them in that row. `declaration` is C that declares the row, or NULL. */
static void write_columns(writer *body, const output *of, unsigned index, const char *row, const char *declaration)
{
    for (guint i = 0; i < of->columns->len; i++)
        write_node(body, OUTPUT_COLUMN(of, i)->value);
    if (declaration)
        write_line(body, "%s", declaration);
    for (guint i = 0; i < of->columns->len; i++) {
        const output_column *one = OUTPUT_COLUMN(of, i);
        const char *from = write_node(body, one->value);
        const char *to =
            of->is_filter ? "output0.accept[event]" : graph_text(body->graph, "output%u.c%u[%s]", index, i, row);
        if (one->copied && one->column.length > 1)
            write_line(body, "for (uint32_t k = 0; k < %u; k++) %s[k] = %s[%s][k];", one->column.length, to,
                       column_text(body, one->copied), from);
        else if (one->copied)
            write_line(body, "%s = %s[%s];", to, column_text(body, one->copied), from);
        else
            write_line(body, "%s = %s;", to, from);
    }
}

static void write_output(writer *body, const output *of, unsigned index, bool by_rows)
{
    const code_block *outside = write_nest(body, by_rows ? &(nest){.mask = of->nest.mask} : &of->nest);
    const bool emits = is_emitted(body->graph, of);
    const char *row = emits            ? graph_text(body->graph, "row%u", index)
                      : of->nest.count ? write_node(body, of->nest.loops->variable)
                                       : "event";

    write_columns(body, of, index, row, emits ? graph_text(body->graph, "VSP_EMIT(%s, output%u);", row, index) : NULL);
    write_close(body, outside);
}

static void write_cheap_selection(writer *body, const output *of)
{
    const char *holds = write_node(body, of->nest.mask);
    const code_block *outside = write_if(body, graph_text(body->graph, "VSP_I_MAY_KEEP(%s)", holds));

    write_columns(body, of, 0, "row0", graph_text(body->graph, "VSP_I_KEEP(row0, output0, %s);", holds));
    write_close(body, outside);
}

static void add_last_step(drafting *self, GPtrArray *items, bool by_rows)
{
    static const vsp_column key = {"key", VSP_UINT64, 1}, row = {"row", VSP_UINT32, 1};
    graph *into = self->checker->graph;
    const char *over = by_rows ? like(self, self->outputs[0]->table) : NULL;
    writer body = writer_begin(into, self->views, by_rows ? graph_text(into, "vsp_event_of(%s, row)", over) : "event",
                               by_rows ? self->outputs[0]->nest.loops->variable : NULL);
    const bool keeps = by_rows && is_cheap_selection(self);

    for (unsigned i = 0; i < self->count; i++) {
        if (keeps)
            write_cheap_selection(&body, self->outputs[i]);
        else
            write_output(&body, self->outputs[i], i, by_rows);
        g_ptr_array_add(items, (char *)output_item(self, i, over));
    }
    for (guint i = 0; i < body.sorted->len; i++)
        ADD_ITEM(self, items, "SCRATCH(%s, order%u, %s)", add_schema(self, (const vsp_column *[]){&key, &row}, 2), i,
                 like(self, body.sorted->pdata[i]));

    const char *rows = keeps     ? graph_text(into, "VSP_I_FOR_ROWS_TO_KEEP(row, %s, output0)", over)
                       : by_rows ? graph_text(into, "VSP_FOR_ROWS(row, %s)", over)
                                 : NULL;
    add_step(self, "evaluate", items, rows, &body);
}

static void write_steps(drafting *self)
{
    const bool by_rows = goes_by_rows(self);

    for (unsigned i = 0; !by_rows && i < self->count; i++)
        use_caches(self, self->outputs[i]);
    find_inputs(self);

    g_autoptr(GPtrArray) inputs = input_items(self), items = g_ptr_array_copy(inputs, NULL, NULL);
    for (guint i = 0; i < self->caches->len; i++) {
        if (((const row_cache *)self->caches->pdata[i])->values->len)
            g_ptr_array_add(items, (char *)add_cache_step(self, self->caches->pdata[i], inputs));
    }
    add_last_step(self, items, by_rows);
}

kernel_text *kernel_write(evaluator *from, output *const *outputs, unsigned count)
{
    g_autoptr(kernel_text) result =
        g_memdup2(&(kernel_text){.inputs = g_ptr_array_new(), .parameters = g_ptr_array_new()}, sizeof(kernel_text));
    g_autoptr(GPtrArray) caches = g_ptr_array_new_with_free_func(cache_free),
                         views = g_ptr_array_new_with_free_func(view_free);
    g_autoptr(GHashTable) rewritten = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) tables = g_string_new(NULL), steps = g_string_new(NULL);
    const definition *first = outputs[0]->of;

    write_steps(&(drafting){&from->checker, outputs, count, caches, views, rewritten, result, tables, steps});
    evaluator_blame(from, first->formula ? first->formula : COLUMN_OF(first, 0));
    if (from->checker.graph->is_too_large)
        return refuse(&from->checker, "it is too large.");

    const bool has_vectors = strstr(steps->str, "vsp_vec4") || strstr(steps->str, "vsp_delta_");
    result->source = g_strconcat("#include <vesper/expression.h>\n",
                                 has_vectors ? "#include <vesper/vectors.h>\n\n" : "\n", tables->str, steps->str, NULL);
    return g_steal_pointer(&result);
}
