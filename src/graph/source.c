#include "graph/source.h"

#include "base/registry.h"
#include "graph/job.h"

static const vsp_item file_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_path, files, REQUIRED, "the files to read, with \";\" between"),
              PARAM_LIST(uint32_t, runs, "", "the run of each file, or one for all"));

static const vsp_source_type *find_type(const section *from, vsp_error **error)
{
    g_autofree char *name = section_text(from, "type");
    const setting *files = section_find(from, "files");
    g_auto(GStrv) paths = split_list(files ? files->value : "");

    if (!name && !*paths) {
        section_refuse(from, "files", error,
                       "the job has no input. Give [source] some `files`, or a `type` that needs none.");
        return NULL;
    }
    const vsp_source_type *type =
        name ? registry_find(VSP_KIND_SOURCE, name, error) : registry_find_for_file(VSP_KIND_SOURCE, *paths, error);
    if (!type)
        vsp_error_prefix(error, "%s: ", section_place(from, name ? "type" : "files"));
    return type;
}

static bool check_files(vsp_source *self, vsp_error **error)
{
    const param *files = params_find(self->params, "files"), *runs = params_find(self->params, "runs");

    self->files = files->texts;
    if (!files->count)
        return vsp_param_refuse(self->params, "files", error, "there is no file to read.");
    if (runs->count > 1 && runs->count != files->count)
        return vsp_param_refuse(self->params, "runs", error, "there are %u runs for %u file%s.", runs->count,
                                files->count, files->count > 1 ? "s" : "");
    for (char **path = self->files; *path; path++) {
        if (!check_readable(*path, error))
            return vsp_error_prefix(error, "%s: ", section_place(self->params->section, "files"));
    }
    return true;
}

static bool declare(vsp_source *self, vsp_error **error)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();

    g_ptr_array_add(others, "type");
    if ((!self->type->without_files && !params_declare(self->params, file_items, error)) ||
        !params_declare(self->params, self->type->items, error) || !params_check_keys(self->params, others, error))
        return false;
    for (const vsp_item *item = self->type->items; item && item->kind; item++) {
        if (item->kind == VSP_ITEM_EMITTED &&
            vsp_source_declare(self, &(vsp_schema){item->name, item->schema->columns, item->schema->count}, error) < 0)
            return false;
    }
    return self->type->without_files || check_files(self, error);
}

static void clear_wanted(void *data)
{
    layout_free(((wanted_table *)data)->layout);
}

static void *open_nothing(vsp_source *self, vsp_stream *stream G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    return self;
}

static bool declare_fed(vsp_source *self, const GPtrArray *fed, vsp_error **error)
{
    if (fed->len && self->params->section->settings->len) {
        const setting *first = self->params->section->settings->pdata[0];
        return section_refuse(self->params->section, first->key, error, "a job that is fed has no keys in [source].");
    }
    for (guint i = 0; i < fed->len; i++) {
        if (vsp_source_declare(self, &((const layout *)fed->pdata[i])->schema, error) < 0)
            return false;
    }
    return true;
}

vsp_source *source_new(const section *from, const GPtrArray *fed, vsp_error **error)
{
    static const vsp_source_type program = {sizeof program, "program", .without_files = true, .open = open_nothing};
    const vsp_source_type *type = fed->len ? &program : find_type(from, error);

    if (!type)
        return NULL;
    vsp_source *self = g_new(vsp_source, 1);
    *self = (vsp_source){type,
                         params_new(from),
                         g_ptr_array_new_with_free_func((GDestroyNotify)layout_free),
                         g_array_new(false, false, sizeof(wanted_table)),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                         g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(self->wanted, clear_wanted);
    if (declare_fed(self, fed, error) && declare(self, error))
        return self;
    source_free(self);
    return NULL;
}

static void close_file(vsp_source *self)
{
    if (self->state && self->type->close)
        self->type->close(self->state);
    self->state = NULL;
    g_clear_pointer(&self->stream, stream_free);
}

void source_free(vsp_source *self)
{
    if (!self)
        return;
    close_file(self);
    params_free(self->params);
    g_ptr_array_unref(self->layouts);
    g_array_unref(self->wanted);
    g_hash_table_unref(self->properties);
    g_ptr_array_unref(self->property_names);
    g_free(self);
}

/* Factories that disagree about a column are refused later, by name, when each is checked against the table. */
void source_want(vsp_source *self, const char *name, const vsp_schema *columns)
{
    guint index = 0;

    while (index < self->wanted->len && !g_str_equal(AT(self->wanted, wanted_table, index)->layout->schema.name, name))
        index++;
    if (index == self->wanted->len)
        g_array_append_vals(self->wanted, &(wanted_table){layout_new(name), false}, 1);
    if (columns)
        layout_merge(AT(self->wanted, wanted_table, index)->layout, columns, NULL);
    else
        AT(self->wanted, wanted_table, index)->whole = true;
}

static bool wait_for_bytes(void *data)
{
    vsp_source *self = data;

    return !self->reader || self->reader->waiting(self->reader->data, self->within_event);
}

static bool unexplained(const vsp_source *self, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DATA, "%s: the source failed, and didn't say why.",
                         self->stream ? vsp_stream_path(self->stream) : self->type->name);
}

bool source_open(vsp_source *self, vsp_error **error)
{
    if (self->files) {
        self->stream = stream_open(self->files[self->file], error);
        if (!self->stream)
            return false;
        stream_on_wait(self->stream, wait_for_bytes, self);
    }
    self->state = self->type->open(self, self->stream, error);
    return self->state || unexplained(self, error);
}

vsp_read_result source_read(vsp_source *self, source_reader *reader, vsp_error **error)
{
    self->reader = reader;
    if (!self->state && !source_open(self, error))
        return VSP_READ_FAILED;

    vsp_read_result result = self->type->read(self, self->state, error);
    self->within_event = false;
    if (result == VSP_READ_FAILED)
        unexplained(self, error);
    if (result != VSP_READ_END)
        return result;
    close_file(self);
    return self->files && self->files[++self->file] ? VSP_READ_MORE : VSP_READ_END;
}

const vsp_params *vsp_source_params(const vsp_source *source)
{
    return source->params;
}

size_t vsp_source_file(const vsp_source *source)
{
    return source->file;
}

bool vsp_source_run(const vsp_source *source, uint32_t *run)
{
    size_t count = 0;
    const uint32_t *runs = source->files ? vsp_param_list(source->params, "runs", &count) : NULL;

    *run = count ? runs[count > 1 ? source->file : 0] : 0;
    return count > 0;
}

int vsp_source_declare(vsp_source *source, const vsp_schema *schema, vsp_error **error)
{
    for (guint i = 0; i < source->layouts->len; i++) {
        const vsp_schema *known = &((const layout *)source->layouts->pdata[i])->schema;
        if (!g_str_equal(known->name, schema->name))
            continue;
        bool same = known->count == schema->count && schema_satisfies(schema, known, NULL);
        for (uint32_t k = 0; same && k < known->count; k++)
            same = g_str_equal(known->columns[k].name, schema->columns[k].name);
        if (same)
            return (int)i;
    }
    if (source->file) {
        vsp_error_set(error, VSP_ERROR_DATA, "%s: its table \"%s\" isn't as in the first file.",
                      source->files[source->file], schema->name);
        return -1;
    }
    if (!is_name(schema->name) || g_str_equal(schema->name, "events")) {
        section_refuse(source->params->section, NULL, error, "the source can't have a table named \"%s\".",
                       schema->name);
        return -1;
    }

    layout *columns = layout_from(schema->name, schema, error);
    if (!columns)
        return -1;
    g_ptr_array_add(source->layouts, columns);
    return (int)source->layouts->len - 1;
}

/* Later files are asked for just what the first one gave. */
const vsp_schema *vsp_source_wanted(const vsp_source *source, size_t index, bool *whole)
{
    *whole = false;
    if (source->file)
        return index < source->layouts->len ? &((const layout *)source->layouts->pdata[index])->schema : NULL;
    if (index >= source->wanted->len)
        return NULL;
    *whole = AT(source->wanted, wanted_table, index)->whole;
    return &AT(source->wanted, wanted_table, index)->layout->schema;
}

void vsp_source_set_property(vsp_source *source, const char *name, double value)
{
    if (!source->reader && g_hash_table_replace(source->properties, g_strdup(name), g_memdup2(&value, sizeof value)))
        g_ptr_array_add(source->property_names, g_strdup(name));
}

bool vsp_source_begin_event(vsp_source *source, vsp_event_id id)
{
    source->within_event = false;
    return source->within_event = source->reader && source->reader->begin_event(source->reader->data, &id);
}

vsp_table *vsp_source_table(vsp_source *source, int index)
{
    return source->within_event && index >= 0 && (guint)index < source->layouts->len ? source->reader->tables[index]
                                                                                     : NULL;
}
