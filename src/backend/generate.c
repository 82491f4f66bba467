#include "backend/generate.h"

#include "backend/adders.h"
#include "backend/address_spaces.h"
#include "backend/prelude.h"
#include "backend/without_double.h"
#include "recipe/source/flatten.h"

PRELUDE(folds_text, "backend/kernels/folds.h");
PRELUDE(prepare_text, "backend/kernels/prepare.h");
PRELUDE(numbers_text, "backend/kernels/numbers.h");
PRELUDE(library_text, "backend/kernels/library.h");
PRELUDE(tiles_text, "backend/kernels/tiles.h");
PRELUDE(scan_text, "backend/kernels/scan.h");
PRELUDE(compact_text, "backend/kernels/compact.h");
PRELUDE(sort_text, "backend/kernels/sort.h");

enum {
    WIDEST_ROW_IN_PLACE = 256
};

size_t header_param(const recipe *steps, const param *wanted)
{
    size_t at = ROUND_UP(sizeof(uint32_t) * header_table((int)steps->tables->len, 0), 8);

    for (guint i = 0; i < steps->params->list->len && steps->params->list->pdata[i] != wanted; i++) {
        const param *one = steps->params->list->pdata[i];
        at += ROUND_UP(one->count * vsp_type_size(one->item->type), 8);
    }
    return at;
}

char *generate_library(bool has_double, uint32_t team)
{
    const char *const parts[] = {prepare_text, numbers_text, library_text, tiles_text,
                                 scan_text,    compact_text, sort_text};
    GString *text = prelude_new(has_double);

    g_string_append_printf(text, "#define VSP_I_TEAM %u\n", team);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_string_append(text, parts[i]);
    return g_string_free(text, false);
}

emit_way emit_way_of(const recipe *steps, const recipe_step *call, int table)
{
    const recipe_table *made = TABLE_OF(steps, table);

    if (made->port == NO_PORT && !recipe_uses_later(steps, call, table))
        return EMITS_UNORDERED;
    return made->over == NO_TABLE || call->call.together || made->layout->row_bytes > WIDEST_ROW_IN_PLACE
               ? EMITS_BY_ARRIVAL
               : EMITS_IN_PLACE;
}

char *generate_entry_name(const recipe *steps, const recipe_step *step)
{
    return g_strdup_printf("vsp_%.40s_%d", step->call.code->name, (int)(step - STEP_OF(steps, 0)));
}

typedef struct {
    const recipe *recipe;
    const recipe_step *step;
    GString *formals, *body, *ending; /* the last two are before and after the author's code */
    unsigned tables, folds, mirrors;
} entry;

/* In these, `n` numbers the table among the kernel's. */
static void bind_shape(entry *self, int index, unsigned n, const char *view, const char *events)
{
    size_form shape = recipe_shape_from_root(self->recipe, index);

    g_string_append_printf(self->body, "%s.vsp_i.events = vsp_i_events_of(", view);
    if (shape_has_root(self->recipe, shape)) {
        g_string_append_printf(self->formals, ", VSP_GLOBAL char *rb%u, uint64_t ro%u", n, n);
        g_string_append_printf(self->body, "VSP_I_ANY(rb%u + ro%u)", n, n);
    } else {
        g_string_append(self->body, "status");
    }
    if (shape_is_plain(self->recipe, shape)) {
        g_string_append_printf(self->body, ", %d, %d, %s);\n", (int)shape.scale, (int)shape.extra, events);
    } else {
        g_string_append_printf(self->formals, ", uint32_t s%u, uint32_t x%u", n, n);
        g_string_append_printf(self->body, ", s%u, x%u, %s);\n", n, n, events);
    }
    if (recipe_needs_offsets(self->recipe, index)) {
        g_string_append_printf(self->formals, ", uint32_t w%u", n);
        g_string_append_printf(self->ending, "if (w%u && k.events) vsp_i_write_offsets(offsets%u, %s.vsp_i.events);\n",
                               n, n, view);
    }
}

static void bind_emitter(entry *self, int index, unsigned n, const char *view)
{
    emit_way way = emit_way_of(self->recipe, self->step, index);

    g_string_append_printf(self->formals, ", uint64_t n%1$u, uint64_t t%1$u, uint32_t i%1$u, uint32_t l%1$u", n);
    g_string_append_printf(self->body,
                           "vsp_i_emitter e%1$u = {status + %2$zu, status + %3$zu, status + n%1$u / 4, "
                           "status + t%1$u / 4, i%1$u, l%1$u, %4$d, %5$d, 0, 0};\n%6$s.vsp_i.emitter = &e%1$u;\n",
                           n, header_table(index, way == EMITS_IN_PLACE ? TABLE_FURTHER : TABLE_EMITTED),
                           header_table(index, TABLE_LEARNED), way == EMITS_IN_PLACE, way != EMITS_UNORDERED, view);
    if (way == EMITS_IN_PLACE) {
        g_string_append_printf(self->ending,
                               "VSP_I_SHARED uint32_t emitted%1$u;\n"
                               "vsp_i_count_rows(status + %2$zu, &emitted%1$u, e%1$u.emitted);\n",
                               n, header_table(index, TABLE_EMITTED));
    }
}

static void mirror_column(entry *self, const layout *columns, uint32_t column, unsigned n, const char *view)
{
    vsp_type type = columns->columns[column].type;
    bool is_integer = type == VSP_INT64 || type == VSP_UINT64;

    if (!self->mirrors) {
        g_string_append(self->body, "VSP_I_SHARED uint32_t mirrored[VSP_I_MIRROR_WORDS];\nuint32_t used = 0;\n"
                                    "k.mirrored = mirrored;\n");
        g_string_append(self->ending, "VSP_I_MIRROR_BARRIER();\n");
    }
    g_string_append_printf(self->body,
                           "used = vsp_i_open_mirror(&k, %u, b%u + o%u + (uint64_t)c%u * %u, (uint64_t)%s.rows * %u, "
                           "VSP_I_%s_WORD, used);\n",
                           self->mirrors, n, n, n, columns->before[column], view, columns->widths[column],
                           is_integer ? "INTEGER" : "SUM");
    g_string_append_printf(self->ending, "vsp_i_close_%s(k, k.mirrors[%u], %s);\n", is_integer ? "integers" : "sums",
                           self->mirrors++,
                           is_integer        ? (type == VSP_INT64 ? "true" : "false")
                           : type == VSP_SUM ? "1, 1"
                                             : "VSP_I_WINDOW_WORDS, sizeof(vsp_compact_sum) / 8");
}

/* A kernel with teams gets no mirrors, since the local memory is its author's. */
static void bind_fold(entry *self, const argument *given, unsigned n, const char *view)
{
    const layout *columns = TABLE_OF(self->recipe, given->table)->layout;
    bool has_mirrors = given->item->flags & VSP_ITEM_IS_FOLD && !self->step->call.together;

    g_string_append_printf(
        self->body, "{ vsp_i_fold f = {(uint64_t)(size_t)(b%u + o%u), (uint64_t)c%u * %u, %zu}; k.folds[%u] = f; }\n",
        n, n, n, columns->row_bytes, header_table(given->table, TABLE_SPILLS), self->folds++);
    for (uint32_t i = 0; has_mirrors && i < columns->all_columns && self->mirrors < VSP_I_MOST_MIRRORS; i++)
        mirror_column(self, columns, i, n, view);
}

static void bind_table(entry *self, const argument *given, uint32_t member, const char *view)
{
    int index = given->table + (int)member;
    const recipe_table *table = TABLE_OF(self->recipe, index);
    const vsp_schema *schema = given->item->schema;
    bool is_emitted = given->item->kind == VSP_ITEM_EMITTED;
    unsigned n = self->tables++;
    g_autofree char *events = table->above
                                  ? g_strdup_printf("k.events ? status[%zu] : 0", header_table(index, TABLE_EVENTS))
                                  : g_strdup(is_emitted     ? "0"
                                             : table->whole ? "k.events != 0"
                                                            : "k.events");

    g_string_append_printf(self->formals, ", VSP_GLOBAL char *b%u, uint64_t o%u, uint32_t c%u", n, n, n);
    for (uint32_t i = 0; i < schema->count; i++) {
        /* The columns of expressions may have any names, so their members are numbered. */
        g_autofree char *numbered = g_str_has_prefix(schema->name, "vsp_i_numbered") ? g_strdup_printf("c%u", i) : NULL;
        g_string_append_printf(self->body, "%s.%s = VSP_I_ANY(b%u + o%u + (uint64_t)c%u * %u);\n", view,
                               numbered ? numbered : schema->columns[i].name, n, n, n,
                               given->before[member * schema->count + i]);
    }
    g_string_append_printf(self->body,
                           "VSP_GLOBAL uint32_t *offsets%1$u = VSP_I_ANY(b%1$u + o%1$u + (uint64_t)c%1$u * %2$u);\n"
                           "%3$s.vsp_i.shape = status + %4$zu;\n%3$s.vsp_i.present = %5$d;\n%3$s.vsp_i.apart = %6$d;\n",
                           n, table->layout->row_bytes, view, header_table(index, TABLE_SHAPE), !table->absent,
                           !recipe_table_has_events(table));
    if (table->shaped)
        bind_shape(self, index, n, view, events);
    else
        g_string_append_printf(self->body, "%s.vsp_i.events = vsp_i_events_of(offsets%u, 1, 0, %s);\n", view, n,
                               events);
    g_string_append_printf(self->body, "%1$s.rows = %2$s ? vsp_first(%1$s, %1$s.vsp_i.events.count) : 0;\n", view,
                           is_emitted ? "0" : "k.events");
    if (table->above) {
        g_string_append_printf(self->formals, ", VSP_GLOBAL char *mb%u, uint64_t mo%u, uint32_t mc%u", n, n, n);
        g_string_append_printf(self->body, "%s.vsp_i.parents = VSP_I_ANY(mb%u + mo%u + (uint64_t)mc%u * %u);\n", view,
                               n, n, n, TABLE_OF(self->recipe, self->recipe->map)->layout->before[MAP_PARENT]);
    }
    if (recipe_table_is_part(table))
        bind_fold(self, given, n, view);
    if (is_emitted)
        bind_emitter(self, index, n, view);
}

static void declare_param(const entry *self, const param *value, const char *name)
{
    vsp_type type = value->item->type;
    size_t at = header_param(self->recipe, value) / sizeof(uint32_t);
    g_autofree char *code = g_ascii_strup(vsp_type_name(type), -1);

    if (value->item->flags & VSP_ITEM_IS_LIST) {
        g_string_append_printf(self->body,
                               "vsp_i_values_VSP_%s %s;\n%s.count = %u;\n%s.at = VSP_I_ANY(status + %zu);\n", code,
                               name, name, value->count, name, at);
    } else if (type == VSP_TEXT || type == VSP_PATH) {
        g_string_append_printf(self->body, "vsp_text %s = {0};\n", name);
    } else if (type == VSP_EXACT) {
        g_string_append_printf(self->body, "vsp_exact %s = *(VSP_GLOBAL vsp_exact *)(status + %zu);\n", name, at);
    } else {
        g_autofree char *c_type = g_strconcat(vsp_type_name(type == VSP_BOOL ? VSP_UINT8 : type),
                                              type == VSP_FLOAT || type == VSP_DOUBLE ? "" : "_t", NULL);
        g_string_append_printf(self->body, "%s %s = *(VSP_GLOBAL %s *)(status + %zu);\n", c_type, name, c_type, at);
    }
}

static void declare(entry *self, const argument *given, const char *name)
{
    const vsp_item *item = given->item;

    if (item->kind == VSP_ITEM_PARAM) {
        declare_param(self, given->param, name);
    } else if (item->kind == VSP_ITEM_LOCAL) {
        g_string_append_printf(self->body, "VSP_I_SHARED %s %s[%u];\n", item->detail, name, item->count);
    } else if (item->flags & VSP_ITEM_IS_LIST) {
        g_string_append_printf(self->body, "vsp_i_in_%s %s_views[%u];\nvsp_i_list_%s %s = {%u, %s_views};\n",
                               item->schema->name, name, MAX(given->count, 1), item->schema->name, name, given->count,
                               name);
        for (uint32_t i = 0; i < given->count; i++) {
            g_autofree char *view = g_strdup_printf("%s_views[%u]", name, i);
            bind_table(self, given, i, view);
        }
    } else {
        bool read = item->kind == VSP_ITEM_INPUT || item->kind == VSP_ITEM_CONDITION;
        g_string_append_printf(self->body, "vsp_i_%s_%s %s;\n", read ? "in" : "out", item->schema->name, name);
        bind_table(self, given, 0, name);
    }
}

static void add_entry(GString *to, const recipe *steps, const recipe_step *step)
{
    g_autoptr(GString) formals = g_string_new(NULL), body = g_string_new(NULL), actuals = g_string_new(NULL);
    g_autoptr(GString) ending = g_string_new(NULL);
    entry self = {steps, step, formals, body, ending};
    g_autofree char *kernel = generate_entry_name(steps, step);
    char name[16];

    if (steps->tolerant)
        g_string_append_printf(body, "k.tolerant = 1;\nk.marks = status + %zu;\n",
                               header_marks(steps) / sizeof(uint32_t));
    for (guint i = 0; i < step->call.arguments->len; i++) {
        g_snprintf(name, sizeof name, "a%u", i);
        declare(&self, ARGUMENT_OF(step->call.arguments, i), name);
        g_string_append_printf(actuals, ", %s", name);
    }
    if (self.mirrors)
        g_string_append(body, "VSP_I_MIRROR_BARRIER();\n");
    g_string_append_printf(to,
                           "VSP_I_KERNEL void %s(VSP_GLOBAL uint32_t *arena, uint32_t launch, uint32_t number, "
                           "uint64_t stamps%s)\n{\nVSP_GLOBAL uint32_t *const status = vsp_i_status(arena, launch);\n"
                           "vsp_i_kernel k = vsp_i_start(status, launch, %d, %d, status + stamps / 4, number);\n"
                           "%sVSP_I_JOIN(vsp_i_body_, %s)(k%s);\n%s}\n",
                           kernel, formals->str, step->call.together, (step->effects & REPEATS) != 0, body->str,
                           step->call.code->name, actuals->str, ending->str);
}

char *generate_factory(const recipe *steps, bool has_double)
{
    GString *text = prelude_new(has_double);
    g_autoptr(GString) source = g_string_new(NULL);
    unsigned folds = 0, columns = 0;

    flatten_factory(steps->type, source);
    prelude_add_maths(text, source->str, has_double);
    for (const recipe_table *table = TABLE_OF(steps, 0); table < TABLE_OF(steps, steps->tables->len); table++) {
        folds += recipe_table_is_part(table);
        columns += recipe_table_is_part(table) ? table->layout->all_columns : 0;
    }
    if (folds) {
        g_autofree char *definitions =
            g_strdup_printf("#define VSP_I_FOLDS %u\n#define VSP_I_MIRRORS %u\n#define VSP_I_USES_OLD_VALUES %d\n",
                            folds, CLAMP(columns, 1, VSP_I_MOST_MIRRORS), adders_use_results(source->str));
        g_string_append(g_string_prepend(text, definitions), folds_text);
        adders_pass_kernel(source);
    }
    if (!has_double) {
        g_autofree char *whole = g_strdup(source->str);
        append_without_double(g_string_truncate(source, 0), whole, steps);
    }
    append_with_address_spaces(text, source->str);
    g_string_append(text, "#line 1 \"vesper's entry points\"\n");
    for (guint i = 0; i < STEP_COUNT(steps); i++) {
        if (STEP_OF(steps, i)->kind == STEP_CALL)
            add_entry(text, steps, STEP_OF(steps, i));
    }
    return g_string_free(text, false);
}
