#include "stream/job_source.h"

#include <sys/stat.h>

#include "base/registry.h"
#include "job/timed.h"
#include "stream/join.h"
#include "stream/queue.h"
#include "stream/time/slicer.h"

/* Each input of a join has a thread and an open file. */
enum {
    MOST_INPUTS = 1000
};

static void *open_nothing(vsp_source *self, vsp_stream *stream G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    return self;
}

static const vsp_source_type fed_type = {sizeof fed_type, "program", .without_files = true, .open = open_nothing};

static bool declare_all(vsp_source *self, const GPtrArray *layouts, vsp_error **error)
{
    for (guint i = 0; i < layouts->len; i++) {
        if (vsp_source_declare(self, &((const layout *)layouts->pdata[i])->schema, error) < 0)
            return false;
    }
    return true;
}

static vsp_source *fed_source(const section *from, const GPtrArray *fed, vsp_error **error)
{
    g_autoptr(vsp_source) self = source_alloc(&fed_type, from);

    self->is_program = true;
    if (from->settings->len) {
        section_refuse(from, ((const setting *)from->settings->pdata[0])->key, error,
                       "a job that is fed has no keys in [source].");
        return NULL;
    }
    return declare_all(self, fed, error) ? g_steal_pointer(&self) : NULL;
}

static bool add_pushed(GPtrArray *inputs, const section *from, const GPtrArray *pushed, vsp_error **error)
{
    vsp_source *self = source_alloc(&queue_type, from);

    self->is_program = true;
    g_ptr_array_add(inputs, self);
    if (section_find(from, "files") || section_find(from, "type"))
        return section_refuse(
            from, section_find(from, "files") ? "files" : "type", error,
            "the program pushes the events of [source]. Files to join them with go in a [source NAME].");
    if (!source_read_keys(self, error) || !declare_all(self, pushed, error))
        return false;
    return queue_attach(self, error);
}

/* A file is the same by any path or link. Under another run it gives other events, unless it is joined. */
static bool check_repeats(const vsp_source *self, bool joins, vsp_error **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t count;
    const uint32_t *runs = vsp_param_list(self->params, "runs", &count);
    struct stat status;

    /* A source that numbers its events gives a repeated file new numbers, as a further acquisition. */
    if (vsp_param_integer(self->params, "repeat") || (!joins && self->type->numbers_events))
        return true;
    for (size_t i = 0; self->files[i]; i++) {
        if (g_str_equal(self->files[i], "-") || stat(self->files[i], &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        char *key = g_strdup_printf("%ju %ju %u", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                                    count > 1 && !joins ? runs[i] : 0);
        const char *earlier = g_hash_table_lookup(seen, key);
        g_hash_table_insert(seen, key, self->files[i]);
        if (earlier)
            return vsp_param_refuse(self->params, "files", error,
                                    "file %zu of the list, %s, is the same as %s before it, so its events would count "
                                    "twice. Remove one, or set %s.repeat = true.",
                                    i + 1, self->files[i], earlier, self->params->section->name);
    }
    return true;
}

/* Adds the section's source, or one for each of its files. */
static bool add_inputs(GPtrArray *inputs, const section *from, vsp_error **error)
{
    const vsp_source_type *type = source_type_of(from, error);
    vsp_source *first = type ? source_alloc(type, from) : NULL;

    if (!first)
        return false;
    g_ptr_array_add(inputs, first);
    if (section_is_timed(from))
        slicer_prepare_section((section *)from, type);
    first->is_program = type == from->given_type;
    if (!source_read_keys(first, error))
        return false;

    bool joins = first->files && vsp_param_integer(first->params, "join");
    if (inputs->len + (joins ? first->end_file - 1 : 0) > MOST_INPUTS)
        return section_refuse(from, "files", error, "a job may join at most %d inputs.", MOST_INPUTS);
    if (first->files && !check_repeats(first, joins, error))
        return false;
    if (!joins)
        return true;
    first->numbered = true;
    first->end_file = 1;
    for (size_t i = 1; first->files[i]; i++) {
        vsp_source *next = source_alloc(type, from);
        g_ptr_array_add(inputs, next);
        next->numbered = true;
        next->first_file = next->file = i;
        if (!source_read_keys(next, error))
            return false;
    }
    return true;
}

static vsp_source *combine(const vsp_job *job, GPtrArray *inputs, vsp_error **error)
{
    bool is_timed = false;

    for (guint i = 0; i < inputs->len; i++)
        is_timed |= section_is_timed(((const vsp_source *)inputs->pdata[i])->params->section);
    if (!is_timed && !slicer_check_unused_keys(job, error))
        return NULL;
    if (!is_timed && !join_is_needed(inputs))
        return g_ptr_array_steal_index(inputs, 0);

    g_autoptr(vsp_source) self =
        source_alloc(is_timed ? &slicer_type : &join_type, ((const vsp_source *)inputs->pdata[0])->params->section);
    self->inputs = g_ptr_array_ref(inputs);
    self->stems = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < inputs->len; i++) {
        INPUT(self, i)->joined = inputs->len > 1;
        INPUT(self, i)->whole = self;
    }
    return !is_timed || slicer_attach(self, job, error) ? g_steal_pointer(&self) : NULL;
}

vsp_source *source_of_job(const vsp_job *job, vsp_error **error)
{
    const section *first = JOB_SECTION(job, SECTION_SOURCE);
    g_autoptr(GPtrArray) sections = g_ptr_array_new();
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)source_free);

    for (guint i = SECTION_SOURCE + 1; i < job->sections->len; i++) {
        if (JOB_SECTION(job, i)->kind == SECTION_SOURCE)
            g_ptr_array_add(sections, JOB_SECTION(job, i));
    }
    if (job->fed->len && sections->len) {
        section_refuse(sections->pdata[0], NULL, error, "a job that is fed has no other source.");
        return NULL;
    }
    if ((job->fed->len || job->pushed->len) && first->given) {
        section_refuse(first, NULL, error, "the program gives [source] both Arrow batches and tables of its own.");
        return NULL;
    }
    if (job->fed->len)
        return fed_source(first, job->fed, error);
    if (job->pushed->len && !add_pushed(inputs, first, job->pushed, error))
        return NULL;
    if (!job->pushed->len && (first->settings->len || first->given || !sections->len))
        g_ptr_array_insert(sections, 0, (section *)first);
    for (guint i = 0; i < sections->len; i++) {
        if (!add_inputs(inputs, sections->pdata[i], error))
            return NULL;
    }
    return combine(job, inputs, error);
}

GBytes *source_read_attachment(const char *path, const char *place, vsp_error **error)
{
    g_autoptr(vsp_job) job = vsp_job_new();
    g_autoptr(GString) list = g_string_new(NULL);
    size_t size = 0;

    list_append_quoted(list, path);
    vsp_job_set(job, "source.files", list->str, place, NULL);

    vsp_source *source = source_of_job(job, error);
    const void *bytes = source && source->type->attachment && source_open(source, error)
                            ? source->type->attachment(source->state, &size)
                            : NULL;
    GBytes *copy = bytes ? g_bytes_new(bytes, size) : NULL;
    source_free(source);
    return copy;
}
