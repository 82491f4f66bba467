#include "expr/translation.h"

#include "expr/compile.h"
#include "expr/needs.h"
#include "plan/planner.h"
#include "stream/job_source.h"

enum {
    MOST_SHARING = 8 /* the outputs of one kernel */
};

struct translation {
    definitions *definitions;
    needs *needs; /* NULL until they have been found */
    vsp_type real;
};

/* The job's source a second time, not yet open. NULL for one that can be read only once. */
static vsp_source *second_source(const vsp_job *job)
{
    g_autoptr(vsp_source) source = job->fed->len || job->pushed->len ? NULL : source_of_job(job, NULL);

    return source && source_check_rewinds(source, NULL, NULL) ? g_steal_pointer(&source) : NULL;
}

/* Opens that, to see what it has. */
static vsp_source *probe(const vsp_job *job, const char *table, const vsp_schema *columns)
{
    g_autoptr(vsp_source) source = second_source(job);

    if (!source)
        return NULL;
    wanted_tables_add(source->wanted, table, columns, WANT_ANY_NUMBERS);
    return source_open(source, NULL) ? g_steal_pointer(&source) : NULL;
}

static bool source_has(const vsp_job *job, const char *table, const char *column, bool if_unknown)
{
    g_autoptr(vsp_source) askable = second_source(job);

    if (!askable)
        return if_unknown;

    g_autoptr(vsp_source) source = probe(job, table, &(vsp_schema){NULL, &(vsp_column){column, VSP_DOUBLE, 1}, 1});
    for (guint i = 0; source && i < source->layouts->len; i++) {
        const vsp_schema *its = &((const layout *)source->layouts->pdata[i])->schema;
        if (g_str_equal(its->name, table) && vsp_schema_find(its, column) >= 0)
            return true;
    }
    return false;
}

translation *translation_new(vsp_job *job, const job_options *options, vsp_error **error)
{
    const char *precision = vsp_param_text(options->params, "precision");
    g_autoptr(translation) self = g_new0(translation, 1);

    self->real = !g_ascii_strcasecmp(precision, "double") ? VSP_DOUBLE : VSP_FLOAT;
    if (self->real == VSP_FLOAT && g_ascii_strcasecmp(precision, "single")) {
        vsp_param_refuse(options->params, "precision", error, "\"%s\" is neither double nor single.", precision);
        return NULL;
    }
    self->definitions = definitions_read(job, source_has, error);
    return self->definitions ? g_steal_pointer(&self) : NULL;
}

bool translation_find_needs(translation *self, const job_options *options, vsp_error **error)
{
    self->needs = needs_find(self->definitions, options, self->real, error);
    return self->needs != NULL;
}

void translation_free(translation *self)
{
    g_clear_pointer(&self->needs, needs_free);
    g_clear_pointer(&self->definitions, definitions_free);
    g_free(self);
}

bool translation_is_empty(const translation *self)
{
    return !self->definitions->list->len && !job_has_expressions(self->definitions->job);
}

void translation_add_wanted(const translation *self, GArray *wanted)
{
    for (guint i = 0; i < self->needs->wanted->len; i++) {
        const wanted_table *one = AT(self->needs->wanted, wanted_table, i);
        const char *name = one->layout->schema.name;
        const unsigned how = one->required ? 0 : WANT_IF_PRESENT;
        if (definitions_find(self->definitions, name))
            continue;
        wanted_tables_add(wanted, name, &one->typed->schema, how);
        wanted_tables_add(wanted, name, &one->layout->schema, how | WANT_ANY_NUMBERS);
        if (one->whole)
            wanted_tables_add(wanted, name, NULL, how);
    }
}

/* A file of one table names that as the job does, and calls it "rows" where nothing asks for it by name. */
static void name_only_table(const translation *self, const vsp_source *source)
{
    layout *only = source->layouts->len == 1 ? source->layouts->pdata[0] : NULL;
    const char *name = NULL;
    int most = 0;

    for (guint i = 0; only && g_str_equal(only->schema.name, "rows") && i < self->needs->wanted->len; i++) {
        const vsp_schema *asked = &AT(self->needs->wanted, wanted_table, i)->layout->schema;
        int found = asked->count && !definitions_find(self->definitions, asked->name);
        for (uint32_t k = 0; found && k < asked->count; k++)
            found += vsp_schema_find(&only->schema, asked->columns[k].name) >= 0;
        name = found > most ? asked->name : name;
        most = MAX(most, found);
    }
    if (name)
        layout_rename(only, name);
}

/* The source has given only what was asked for, so a suggestion takes a look at all that it has. */
void translation_explain(const translation *self, vsp_error **error)
{
    g_autoptr(vsp_source) whole = error ? probe(self->definitions->job, "*", NULL) : NULL;
    vsp_error *better = NULL;

    if (!whole)
        return;
    name_only_table(self, whole);

    const source_description all = source_describe(whole);
    g_autoptr(evaluator) strict = evaluator_new(self->definitions, self->needs->declared, &all, self->real, &better);
    g_autoptr(GPtrArray) outputs = needs_outputs(self->needs, strict);
    if (!outputs) {
        vsp_error_free(*error);
        *error = better;
    }
}

static bool is_plain_element(catalogue *tables, const definitions *all, const term *at)
{
    const bool has_index = at->kind == TERM_SUBSCRIPT && at->parts->len == 2 && PART(at, 1)->kind == TERM_INTEGER;
    const term *field = has_index ? PART(at, 0) : at;

    if (field->kind != TERM_FIELD || PART(field, 0)->kind != TERM_NAME || definitions_find(all, PART(field, 0)->word))
        return false;

    const known_table *table = catalogue_find(tables, PART(field, 0)->word);
    const vsp_column *column =
        table && table->origin != FROM_CONDITION ? catalogue_column(tables, table, field->word) : NULL;
    return column && (!has_index || (column->length > 1 && PART(at, 1)->integer >= 0));
}

/* TABLE.COLUMN[2] is no expression if the column turns out to be an array, and then needs no compiler. */
static void leave_plain_columns(translation *self, catalogue *tables)
{
    GArray *wanted = self->needs->wanted;

    for (guint i = wanted->len; i--;) {
        const definition *one = definitions_find(self->definitions, AT(wanted, wanted_table, i)->layout->schema.name);
        bool are_plain = one && one->kind == DEFINES_ENTRIES && !one->joins_tables;
        for (guint k = 0; are_plain && k < one->columns->len; k++)
            are_plain = is_plain_element(tables, self->definitions, COLUMN_OF(one, k)->root);
        if (!are_plain)
            continue;
        definition_restore_keys(one);
        g_array_remove_index(wanted, i);
    }
}

static bool add_arrays(translation *self, catalogue *tables, vsp_error **error)
{
    for (guint i = 0; i < self->definitions->list->len; i++) {
        const definition *one = DEFINITION(self->definitions, i);
        if (one->lone->len && wanted_tables_find(self->needs->wanted, one->name) &&
            !definitions_add_arrays(self->definitions, one, tables, source_has, error))
            return false;
    }
    return true;
}

static char *joined_requirement(const output *of)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < of->meaning->requirements->len; i++)
        g_string_append_printf(text, "%s%s", i ? "; " : "", (const char *)of->meaning->requirements->pdata[i]);
    return g_string_free(text, false);
}

static const setting *own_key(const output *of, const char *key)
{
    const definition *said = of->of;

    return said->has_keys && (said->kind != DEFINES_ENTRIES || g_str_equal(key, "on"))
               ? section_find(said->section, key)
               : NULL;
}

/* What outputs must have in common to be made by one factory: their events, their device, and the factories that they
 * wait for. `loops` gets those that it would share. NULL for an output that needs a factory of its own. */
static char *circumstances_of(const output *of, GPtrArray *loops)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new(), tables = g_ptr_array_new();
    g_autofree char *required = joined_requirement(of);

    if (of->is_filter || of->of->is_like || own_key(of, "on_error"))
        return NULL;
    output_list_nodes(of, seen, nodes);
    for (guint i = 0; i < nodes->len; i++) {
        const node *one = nodes->pdata[i];
        if (node_is_loop(one) && !one->free_count && (one->number > 1 || OPERAND(one)->has_costly || one->height > 1))
            g_ptr_array_add(loops, (void *)one);
        if (one->table && one->table->origin == FROM_FACTORY && !g_ptr_array_find(tables, one->table->name, NULL))
            g_ptr_array_add(tables, one->table->name);
    }
    sort_texts(tables);
    g_ptr_array_add(tables, required);
    g_ptr_array_add(tables, own_key(of, "on") ? own_key(of, "on")->value : "");
    g_ptr_array_add(tables, NULL);
    return g_strjoinv("\n", (char **)tables->pdata);
}

/* Outputs that take the same costly loop, such as a search for the best triple, share a kernel, which runs it once.
 * Returns an array of arrays of output. */
static GPtrArray *group(const GPtrArray *outputs)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_loop = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < outputs->len; i++) {
        g_autoptr(GPtrArray) loops = g_ptr_array_new();
        g_autofree char *circumstances = circumstances_of(outputs->pdata[i], loops);
        GPtrArray *joined = NULL;
        for (guint k = 0; k < loops->len; k++) {
            loops->pdata[k] = g_strdup_printf("%u %s", ((const node *)loops->pdata[k])->id, circumstances);
            GPtrArray *other = g_hash_table_lookup(by_loop, loops->pdata[k]);
            joined = other && other->len < MOST_SHARING ? other : joined;
        }
        if (!joined)
            g_ptr_array_add(groups, joined = g_ptr_array_new());
        g_ptr_array_add(joined, outputs->pdata[i]);
        for (guint k = 0; k < loops->len; k++)
            g_hash_table_insert(by_loop, loops->pdata[k], joined);
    }
    return groups;
}

static void set_key(section *to, const char *key, const char *text, const char *place)
{
    section_set(to, &(setting){(char *)key, (char *)text, (char *)place});
}

static section *factory_for(const translation *self, const GPtrArray *outputs, const kernel_text *text, graph *owner)
{
    const output *first = outputs->pdata[0];
    const char *place = first->of->formula ? first->of->formula->place : COLUMN_OF(first->of, 0)->place;
    section *made = section_new(SECTION_FACTORY, first->of->name, place);
    g_autofree char *type = kernel_type_name(text), *required = joined_requirement(first);

    made->is_generated = true;
    set_key(made, "type", type, place);
    if (*required)
        set_key(made, "require", required, section_place(first->of->section, "require"));
    for (const char *const *key = (const char *const[]){"on", "on_error", NULL}; *key; key++) {
        if (own_key(first, *key))
            set_key(made, *key, own_key(first, *key)->value, own_key(first, *key)->place);
    }
    for (guint i = 0; i < text->inputs->len; i++)
        set_key(made, graph_text(owner, "in.input%u", i), ((const known_table *)text->inputs->pdata[i])->name, place);
    for (guint i = 0; i < outputs->len; i++)
        set_key(made, graph_text(owner, "out.output%u", i), ((const output *)outputs->pdata[i])->of->name, place);
    for (guint i = 0; i < text->parameters->len; i++) {
        const formula *number = definitions_find(self->definitions, text->parameters->pdata[i])->formula;
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(digits, sizeof digits, "%.16e", number->root->real + (double)number->root->integer);
        set_key(made, graph_text(owner, "p_%s", (const char *)text->parameters->pdata[i]), digits, number->place);
    }
    return made;
}

static bool add_factories(const translation *self, evaluator *strict, const GPtrArray *outputs, vsp_error **error)
{
    vsp_job *job = self->definitions->job;
    g_autoptr(GPtrArray) groups = group(outputs),
                         kernels = g_ptr_array_new_with_free_func((GDestroyNotify)kernel_text_free);

    for (guint i = 0; i < groups->len; i++) {
        const GPtrArray *together = groups->pdata[i];
        kernel_text *text = kernel_write(strict, (output *const *)together->pdata, together->len);
        if (!text)
            return false;
        g_ptr_array_add(kernels, text);
        g_ptr_array_add(job->sections, factory_for(self, together, text, strict->checker.graph));
    }
    return kernels_load(kernels, job->path, error) ||
           vsp_error_prefix(error, "%s: ", JOB_SECTION(job, SECTION_JOB)->place);
}

/* A factory's set-up may withdraw columns, which a selection of its rows must then not copy. Only the factories that
 * expressions read are set up here, those that are furthest upstream first. */
static void settle_factories(const needs *self, const source_description *source, const vsp_runtime *runtime)
{
    GPtrArray *kept = self->job->kept;

    for (guint i = 0; i + 1 < kept->len; i++)
        g_ptr_array_insert(kept, (int)i, g_ptr_array_steal_index(kept, kept->len - 1));
    g_ptr_array_set_size(self->declared->sinks, 0);
    if (kept->len)
        plan_set_up_factories(self->declared, source, runtime);
}

bool translation_finish(translation *self, const source_description *source, const vsp_runtime *runtime,
                        vsp_error **error)
{
    settle_factories(self->needs, source, runtime);

    g_autoptr(evaluator) strict = evaluator_new(self->definitions, self->needs->declared, source, self->real, error);
    leave_plain_columns(self, strict->checker.tables);
    if (!add_arrays(self, strict->checker.tables, error))
        return false;

    g_autoptr(GPtrArray) outputs = needs_outputs(self->needs, strict);
    if (!outputs)
        translation_explain(self, error);
    if (!outputs || !add_factories(self, strict, outputs, error))
        return false;
    definitions_retire_sections(self->definitions);
    return true;
}

bool job_save_expressions(const declared_job *declared, unsigned *count, vsp_error **error)
{
    const vsp_job *job = declared->job;
    g_autoptr(GHashTable) saved = g_hash_table_new(g_str_hash, g_str_equal);

    if (!job->path)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "compiled expressions are kept beside a job's file, and this job has none.");
    for (guint i = 0; i < declared->factories->len; i++) {
        const section *one = DECLARED_FACTORY(declared, i)->section;
        char *type = one->is_generated ? section_find(one, "type")->value : NULL;
        if (type && g_hash_table_add(saved, type) && !kernel_save(type, job->path, error))
            return false;
    }
    *count = g_hash_table_size(saved);
    return true;
}
