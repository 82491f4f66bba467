#include "job/declared.h"

#include "base/registry.h"
#include "conditions/providers.h"
#include "job/delivery.h"
#include "job/timed.h"
#include "job/variation.h"

static const vsp_item table_items[] = VSP_ITEMS(PARAM_LIST(vsp_text, tables, REQUIRED, "the tables to write"));
static const vsp_item column_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_text, columns, "", "the columns to write, as COLUMN or TABLE.COLUMN; else all"));
static const vsp_item file_items[] =
    VSP_ITEMS(PARAM(vsp_path, file, REQUIRED, "where to write, or - for standard output"));

static void *open_receiver(vsp_sink *self, const char *path G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    return (section *)vsp_sink_params(self)->section;
}

static bool tell_receiver(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    const section *from = state;

    return from->receiver(events, tables, from->receiver_data, error);
}

static const vsp_sink_type receiver_type = {sizeof receiver_type, "program", .without_file = true,
                                            .open = open_receiver, .write = tell_receiver};

static const vsp_sink_type *find_sink_type(const section *from, vsp_error **error)
{
    g_autofree char *name = section_text(from, "type"), *path = section_text(from, "file");

    if (!name && from->receiver)
        return &receiver_type;
    if (!name && from->given_type)
        return from->given_type;
    if (!name && !path) {
        section_refuse(from, "file", error, "sink \"%s\" needs a `file`, such as out.csv or out.h5.", from->name);
        return NULL;
    }
    if (!name && is_address(path))
        name = g_strdup("arrow");
    if (!name && (g_str_equal(path, "-") || g_str_has_prefix(path, "/dev/")) && !strchr(path, '.'))
        name = g_strdup("csv");
    const vsp_sink_type *type =
        name ? registry_find(VSP_KIND_SINK, name, error) : registry_find_for_file(VSP_KIND_SINK, path, error);
    if (!type)
        vsp_error_prefix(error, "%s: ", section_place(from, name ? "type" : "file"));
    return type;
}

/* A type may have a key of that name for itself, as a plot has for its panels. */
static bool declare_columns(declared_sink *self, vsp_error **error)
{
    if (params_find(self->params, "columns"))
        return true;
    if (!params_declare(self->params, column_items, error))
        return false;

    const param *given = params_find(self->params, "columns");
    self->columns = given->count ? given->texts : NULL;
    return true;
}

static bool declare_sink(declared_sink *self, vsp_error **error)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    g_ptr_array_add(others, "type");
    g_ptr_array_add(others, "tables");
    g_ptr_array_add(others, "require");
    g_ptr_array_add(others, "variation");
    /* A misspelt key is the better message, so `tables` is missed only after that check. */
    if ((!self->type->without_file && !params_declare(self->params, file_items, error)) ||
        !params_declare(self->params, self->type->items, error) || !declare_columns(self, error) ||
        !declare_delivery(self->params, self->type, others, &self->is_series, error) ||
        !params_check_keys(self->params, others, error) || !params_declare(self->params, table_items, error))
        return false;
    self->names = params_find(self->params, "tables")->texts;
    for (char **name = self->names; *name; name++) {
        if (!g_hash_table_add(seen, *name))
            return vsp_param_refuse(self->params, "tables", error, "\"%s\" is there twice.", *name);
    }
    if (!*self->names)
        return vsp_param_refuse(self->params, "tables", error, "it names no table.");
    self->required = section_text(self->params->section, "require");
    self->variation = section_text(self->params->section, "variation");
    /* A payload with the rows of all variations would be no condition. */
    if (!self->variation && g_str_equal(self->type->name, "store"))
        self->variation = g_strdup(NOMINAL);
    self->path = self->type->without_file ? NULL : vsp_param_text(self->params, "file");
    return true;
}

declared_sink *declared_sink_new(const section *from, vsp_error **error)
{
    const vsp_sink_type *type = find_sink_type(from, error);

    if (!type)
        return NULL;

    declared_sink *self = g_memdup2(&(declared_sink){type, params_new(from)}, sizeof *self);
    self->varied = g_array_new(false, false, sizeof(varied_table));
    if (declare_sink(self, error))
        return self;
    declared_sink_free(self);
    return NULL;
}

void declared_sink_free(declared_sink *self)
{
    for (guint i = 0; i < self->varied->len; i++)
        g_free(AT(self->varied, varied_table, i)->name);
    g_array_unref(self->varied);
    g_free(self->required);
    g_free(self->variation);
    params_free(self->params);
    g_free(self);
}

bool declared_job_add(declared_job *self, const section *from, vsp_error **error)
{
    condition *made = from->kind == SECTION_CONDITION ? condition_add(self->conditions, from) : NULL;
    const char *origin = made ? condition_origin(from, error) : "type";

    if (from->kind == SECTION_SOURCE || from->kind == SECTION_VARIATION || holds_expressions(from))
        return true;
    if (from->kind == SECTION_SINK) {
        declared_sink *sink = declared_sink_new(from, error);
        if (sink)
            g_ptr_array_add(self->sinks, sink);
        return sink != NULL;
    }
    if (!origin || !g_str_equal(origin, "type"))
        return origin && provider_declare(made, error);

    declared_factory *one = declared_factory_new_in_job(from, self->job, self->varied_sections, error);
    if (!one)
        return false;
    one->condition = made;
    g_ptr_array_add(self->factories, one);
    for (factory_role role = ROLE_PREPARE; role <= ROLE_FINISH; role++) {
        if (one->companions[role])
            g_ptr_array_add(self->factories, one->companions[role]);
    }
    return factory_bind_timed(one, self->job, error);
}

declared_job *declared_job_new(const vsp_job *job, const job_options *options, condition_set *conditions,
                               vsp_error **error)
{
    g_autoptr(declared_job) self = g_new(declared_job, 1);

    *self = (declared_job){job,
                           options,
                           conditions,
                           g_ptr_array_new(),
                           g_ptr_array_new_with_free_func((GDestroyNotify)declared_sink_free),
                           .varied_sections = g_ptr_array_new_with_free_func((GDestroyNotify)section_free)};
    for (guint i = SECTION_SOURCE + 1; i < job->sections->len; i++) {
        if (!declared_job_add(self, JOB_SECTION(job, i), error))
            return NULL;
    }
    return g_steal_pointer(&self);
}

void declared_job_free(declared_job *self)
{
    if (!self)
        return;
    /* Backwards, since a factory frees the companions that follow it. */
    for (guint i = self->factories->len; i--;) {
        if (DECLARED_FACTORY(self, i)->role == ROLE_MAIN)
            declared_factory_free(DECLARED_FACTORY(self, i));
    }
    g_ptr_array_unref(self->factories);
    g_ptr_array_unref(self->sinks);
    g_ptr_array_unref(self->varied_sections);
    g_free(self);
}

static bool has_output(const declared_factory *maker, const char *name)
{
    for (guint i = 0; i < maker->declarations->len; i++) {
        if (declaration_is_output(DECLARATION(maker, i)) && g_str_equal(DECLARATION(maker, i)->bound[0], name))
            return true;
    }
    return false;
}

named_condition declared_job_find_condition(const declared_job *self, const char *name)
{
    const char *dot = strchrnul(name, '.');
    g_autofree char *first = g_strndup(name, (size_t)(dot - name));
    named_condition found = {condition_find(self->conditions, first), .table = *dot ? dot + 1 : NULL};

    for (guint i = 0; i < self->factories->len; i++) {
        declared_factory *maker = DECLARED_FACTORY(self, i);
        if (maker->condition && found.condition == maker->condition)
            found.maker = maker;
        else if (maker->condition && !found.condition && has_output(maker, name))
            return (named_condition){maker->condition, maker, name};
    }
    return found;
}
