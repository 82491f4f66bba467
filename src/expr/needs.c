#include "expr/needs.h"

#include "job/requirement.h"
#include "plan/order.h"

void needs_free(needs *self)
{
    condition_set_free(self->conditions);
    declared_job_free(self->declared);
    vsp_job_free(self->job);
    g_array_unref(self->wanted);
    g_ptr_array_unref(self->filters);
    g_hash_table_unref(self->used);
    g_free(self);
}

static bool is_read_as_verdict(const wanted_table *wanted)
{
    return wanted && wanted->layout->schema.count == 1 && vsp_schema_find(&wanted->typed->schema, "accept") == 0;
}

GPtrArray *needs_outputs(const needs *self, evaluator *with)
{
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)output_release);

    for (guint i = 0; i < self->definitions->list->len; i++) {
        const definition *one = DEFINITION(self->definitions, i);
        const wanted_table *wanted = wanted_tables_find(self->wanted, one->name);
        const bool is_filter = g_ptr_array_find(self->filters, one, NULL) || (wanted && one->kind == DEFINES_FILTER) ||
                               (one->kind == DEFINES_NAME && is_read_as_verdict(wanted));
        if (!wanted && !is_filter)
            continue;

        output *made = output_define(with, one, is_filter ? NULL : wanted);
        if (!made)
            return NULL;
        g_ptr_array_add(outputs, made);
    }
    return g_steal_pointer(&outputs);
}

static void keep(needs *self, const char *name)
{
    if (!g_ptr_array_find_with_equal_func(self->job->kept, name, g_str_equal, NULL))
        vsp_job_keep(self->job, name);
}

static void need_filter(needs *self, const definition *one)
{
    if (!g_ptr_array_find(self->filters, one, NULL))
        g_ptr_array_add(self->filters, (void *)one);
}

/* The plan refuses a text that is no requirement, and a name that is no filter's. */
static void note_requirement(needs *self, const char *text)
{
    g_autoptr(requirement) parsed = text ? requirement_parse(text, NULL) : NULL;

    for (guint i = 0; parsed && i < parsed->names->len; i++) {
        const definition *one = definitions_find(self->definitions, parsed->names->pdata[i]);
        if (one && (one->kind == DEFINES_FILTER || one->kind == DEFINES_NAME))
            need_filter(self, one);
        else if (!one)
            keep(self, parsed->names->pdata[i]);
    }
}

static void note_key(needs *self, const section *from, const char *key)
{
    g_autofree char *text = section_text(from, key);

    note_requirement(self, text);
}

static bool note_factories(needs *self, vsp_error **error)
{
    g_auto(job_order) order = {0};

    if (!job_order_find(&order, self->declared, error))
        return false;
    g_array_unref(self->wanted);
    self->wanted = g_array_ref(order.wanted);
    for (guint i = 0; i < order.needed->len; i++)
        note_requirement(self, ((const declared_factory *)order.needed->pdata[i])->required);
    for (guint i = 0; i < self->declared->sinks->len; i++)
        note_key(self, DECLARED_SINK(self->declared, i)->params->section, "require");
    for (guint i = 0; i < order.learned->len; i++) {
        const vsp_params *keys = ((const condition *)order.learned->pdata[i])->params;
        note_key(self, keys->section, "until");
        if (definitions_find(self->definitions, vsp_param_text(keys, "from")))
            wanted_tables_add(self->wanted, vsp_param_text(keys, "from"), NULL, 0);
    }
    for (guint i = 0; i < self->job->kept->len; i++) {
        if (definitions_find(self->definitions, self->job->kept->pdata[i]))
            wanted_tables_add(self->wanted, self->job->kept->pdata[i], NULL, 0);
    }
    for (guint i = 0; i < self->definitions->list->len; i++) {
        const definition *one = DEFINITION(self->definitions, i);
        if (one->is_like)
            wanted_tables_add(self->wanted, one->name, &(vsp_schema){0}, 0);
        if (one->kind != DEFINES_FILTER && g_hash_table_contains(order.makers, one->name))
            return vsp_error_set(error, VSP_ERROR_USAGE, "%s: \"%s\" is a table of the factory \"%s\" too. Rename one.",
                                 one->formula ? one->formula->place : one->section->place, one->name,
                                 ((const declared_factory *)g_hash_table_lookup(order.makers, one->name))->name);
    }
    return true;
}

static void note_reads(needs *self, const catalogue *tables)
{
    for (guint i = 0; i < tables->tables->len; i++) {
        const known_table *table = tables->tables->pdata[i];
        if (table->origin == FROM_FACTORY)
            keep(self, table->name);

        const char *name = table->origin == FROM_SOURCE ? table->name : table->window_of;
        if (!name)
            continue;
        wanted_tables_add(self->wanted, name, table->is_read_whole ? NULL : &(vsp_schema){0}, 0);
        for (guint k = 0; k < table->read->len; k++)
            wanted_tables_add(self->wanted, name, &(vsp_schema){NULL, table->read->pdata[k], 1}, WANT_ANY_NUMBERS);
    }
}

static bool note_expressions(needs *self, vsp_type real, vsp_error **error)
{
    g_autoptr(evaluator) lenient = evaluator_new(self->definitions, self->declared, NULL, real, error);
    g_autoptr(GPtrArray) outputs = needs_outputs(self, lenient);
    GHashTableIter each;
    void *used;

    for (guint i = 0; outputs && i < outputs->len; i++) {
        const GPtrArray *requirements = ((const output *)outputs->pdata[i])->meaning->requirements;
        for (guint k = 0; k < requirements->len; k++)
            note_requirement(self, requirements->pdata[k]);
    }
    for (g_hash_table_iter_init(&each, lenient->meanings); g_hash_table_iter_next(&each, &used, NULL);)
        g_hash_table_add(self->used, used);
    note_reads(self, lenient->checker.tables);
    return outputs != NULL;
}

static bool is_mentioned(const vsp_job *job, const definition *one)
{
    g_autofree char *pattern = g_strdup_printf("(?<![\\w.])%s(?!\\w)", one->name);
    g_autoptr(GRegex) word = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);

    for (guint i = SECTION_SOURCE + 1; i < job->sections->len; i++) {
        const section *from = JOB_SECTION(job, i);
        for (guint k = 0; k < from->settings->len; k++) {
            const setting *given = from->settings->pdata[k];
            if (g_regex_match(word, given->written ? given->written : given->value, 0, NULL))
                return true;
        }
    }
    return false;
}

static bool is_set_for_this_run(const vsp_job *job, const char *key)
{
    for (guint i = 0; i < job->sections->len; i++) {
        const setting *given = section_find(JOB_SECTION(job, i), key);
        if (given && given->overrides)
            return true;
    }
    return false;
}

/* As for factories, a job file may hold what one run has no use for, but its command line may not. */
static bool check_unused(const needs *self, const definition *one, vsp_error **error)
{
    const vsp_job *job = self->definitions->job;

    if (job->shards || is_set_for_this_run(job, "tables") || is_set_for_this_run(job, "require") ||
        !holds_expressions(one->section))
        return true;
    if (one->kind == DEFINES_FILTER && one->has_keys && !is_mentioned(job, one))
        return section_refuse(
            one->section, NULL, error,
            "nothing requires the filter \"%s\", so it would reject no event. Give a factory or a sink "
            "`require = %s`, or remove it.",
            one->name, one->name);
    for (guint i = 0; job->path && i < one->section->settings->len; i++) {
        const setting *given = one->section->settings->pdata[i];
        if (given->overrides && (one->kind != DEFINES_NAME || g_str_equal(given->key, one->name)))
            return section_refuse(one->section, given->key, error,
                                  "it would have no effect, since nothing that the sinks need uses \"%s\".", one->name);
    }
    return true;
}

static bool check_the_rest(const needs *self, vsp_type real, vsp_error **error)
{
    g_autoptr(evaluator) lenient = evaluator_new(self->definitions, self->declared, NULL, real, error);

    for (guint i = 0; i < self->definitions->list->len; i++) {
        const definition *one = DEFINITION(self->definitions, i);
        if (!g_hash_table_contains(self->used, one) && !(evaluate(lenient, one) && check_unused(self, one, error)))
            return false;
    }
    return true;
}

needs *needs_find(const definitions *all, const job_options *options, vsp_type real, vsp_error **error)
{
    g_autoptr(needs) self = g_new(needs, 1);

    *self = (needs){all,
                    job_copy(all->job),
                    condition_set_new(),
                    NULL,
                    wanted_tables_new(),
                    g_ptr_array_new(),
                    g_hash_table_new(NULL, NULL)};
    self->declared = declared_job_new(self->job, options, self->conditions, error);
    if (!self->declared)
        return NULL;
    /* Factories and expressions may read each other's tables, so each round may find more. */
    for (guint known = G_MAXUINT; known != self->job->kept->len + self->filters->len;) {
        known = self->job->kept->len + self->filters->len;
        if (!note_factories(self, error) || !note_expressions(self, real, error))
            return NULL;
    }
    return check_the_rest(self, real, error) ? g_steal_pointer(&self) : NULL;
}
