/* The job that merges shards. Those of single events are its input. For results it is the shards' own job again, whose
 * folds start from the shards' totals. */
#include <inttypes.h>

#include "checkpoint/identity.h"
#include "checkpoint/released.h"
#include "distribute/shard.h"

#include "base/registry.h"
#include "conditions/providers.h"
#include "stream/job_source.h"

static const archive_kind shard_kind = {"VESPERSH", STATE_FORMAT};
static const char place[] = "merge";

static void clear_limit(void *data)
{
    g_free(((failure_limit *)data)->counted);
}

GArray *failure_limits_new(void)
{
    GArray *limits = g_array_new(false, true, sizeof(failure_limit));

    g_array_set_clear_func(limits, clear_limit);
    return limits;
}

static void archive_record(shard_record *self, archive *file)
{
    ARCHIVE(file, self->index);
    ARCHIVE(file, self->count);
    archive_texts(file, self->identity);
    archive_text(file, &self->sink);
    archive_text(file, &self->tables);
    archive_text(file, &self->configuration);
    ARCHIVE(file, self->level);
    ARCHIVE(file, self->events);
    g_ptr_array_set_size(self->notes, (int)archive_count(file, self->notes->len));
    for (guint i = 0; i < self->notes->len; i++)
        self->notes->pdata[i] = provenance_archive(self->notes->pdata[i], file);
    archive_blob(file, &self->job);
    archive_blob(file, &self->folds);
    if (!archive_is_since(file, 2))
        return;
    archive_texts(file, self->first_identity);
    evidence_archive(self->evidence, file);
    g_array_set_size(self->limits, archive_count(file, self->limits->len));
    for (guint i = 0; i < self->limits->len; i++) {
        failure_limit *one = AT(self->limits, failure_limit, i);
        archive_text(file, &one->counted);
        ARCHIVE(file, one->allowed);
        ARCHIVE(file, one->count);
    }
    ARCHIVE(file, self->is_cut);
}

GBytes *shard_record_pack(const shard_record *self)
{
    archive file = archive_new();
    shard_record copy = *self;

    archive_seal(&file, shard_kind);
    archive_record(&copy, &file);
    return archive_finish(&file);
}

void shard_record_free(void *data)
{
    shard_record *self = data;

    g_ptr_array_unref(self->identity);
    g_ptr_array_unref(self->first_identity);
    g_ptr_array_unref(self->notes);
    evidence_free(self->evidence);
    g_array_unref(self->limits);
    g_bytes_unref(self->job);
    g_bytes_unref(self->folds);
    g_free(self->sink);
    g_free(self->tables);
    g_free(self->configuration);
    g_free(self->path);
    g_free(self);
}

static GBytes *read_attachment(const char *path, vsp_error **error)
{
    GBytes *bytes = source_read_attachment(path, place, error);

    if (!bytes)
        vsp_error_set(
            error, VSP_ERROR_USAGE,
            "%s is no shard: only files that `vesper run --shard` has written, other than CSV, can be merged.", path);
    return bytes;
}

shard_record *shard_record_unpack(GBytes *bytes, const char *path, vsp_error **error)
{
    archive file;

    if (!archive_unseal(&file, shard_kind, bytes, path, error))
        return NULL;

    shard_record *made = g_new(shard_record, 1);
    *made = (shard_record){.identity = g_ptr_array_new_with_free_func(g_free),
                           .notes = g_ptr_array_new_with_free_func(provenance_free),
                           .first_identity = g_ptr_array_new_with_free_func(g_free),
                           .evidence = evidence_new(),
                           .limits = failure_limits_new(),
                           .path = g_strdup(path),
                           .format = file.format};
    archive_record(made, &file);
    if (archive_is_spent(&file) && made->index && made->index <= made->count)
        return made;
    shard_record_free(made);
    vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged.", path);
    return NULL;
}

static bool add_record(GPtrArray *records, const char *path, vsp_error **error)
{
    if (g_regex_match_simple("\\.unfinished\\.[^./]+$", path, 0, 0))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s is of a shard that hasn't ended. Finish it with --resume.",
                             path);

    g_autoptr(GBytes) bytes = read_attachment(path, error);
    shard_record *made = bytes ? shard_record_unpack(bytes, path, error) : NULL;

    if (made)
        g_ptr_array_add(records, made);
    return made != NULL;
}

/* Its identity, in the format that both records have. */
static const GPtrArray *identity_for(const shard_record *self, const shard_record *other)
{
    return self->format > other->format ? self->first_identity : self->identity;
}

static bool check_alike(const shard_record *one, const shard_record *first, vsp_error **error)
{
    const char *different = identity_difference(identity_for(one, first), identity_for(first, one));

    if (one->count != first->count)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s is one of %" PRIu64 " shards, and %s one of %" PRIu64 ".",
                             one->path, one->count, first->path, first->count);
    if (different)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s and %s are of different jobs: %s differs.", first->path,
                             one->path, different);
    return g_str_equal(one->sink, first->sink) ||
           vsp_error_set(error, VSP_ERROR_USAGE,
                         "%s is of the sink \"%s\", and %s of \"%s\". Merge each sink's files by themselves.",
                         first->path, first->sink, one->path, one->sink);
}

static int by_index(const void *a, const void *b)
{
    uint64_t one = (*(shard_record *const *)a)->index, other = (*(shard_record *const *)b)->index;

    return (one > other) - (one < other);
}

static bool check_complete(const GPtrArray *records, vsp_error **error)
{
    const uint64_t count = RECORD(records, 0)->count, shown = 20;
    g_autoptr(GString) missing = g_string_new(NULL);

    for (guint i = 1; i < records->len; i++) {
        if (RECORD(records, i)->index == RECORD(records, i - 1)->index)
            return vsp_error_set(error, VSP_ERROR_USAGE, "shard %" PRIu64 " is repeated: it is both %s and %s.",
                                 RECORD(records, i)->index, RECORD(records, i - 1)->path, RECORD(records, i)->path);
    }
    for (uint64_t index = 1, at = 0; index <= count && index - at <= shown; index++) {
        if (at < records->len && RECORD(records, at)->index == index)
            at++;
        else
            g_string_append_printf(missing, "%s%" PRIu64, missing->len ? ", " : "", index);
    }
    return !missing->len ||
           vsp_error_set(error, VSP_ERROR_USAGE, "%" PRIu64 " of the %" PRIu64 " shards %s missing: %s%s.",
                         count - records->len, count, count - records->len > 1 ? "are" : "is", missing->str,
                         count - records->len > shown ? " and more" : "");
}

/* An output in the format of the job's own sink gets that sink's keys, such as its compression. */
static void copy_format_keys(section *to, const shard_record *first, const char *output)
{
    g_autoptr(vsp_job) job = g_bytes_get_size(first->job) ? job_unpack(first->job, first->path, NULL) : NULL;
    const section *sink = job ? job_find(job, first->sink) : NULL;
    g_autofree char *name = sink ? section_text(sink, "type") : NULL, *file = sink ? section_text(sink, "file") : NULL;
    const vsp_sink_type *type = file ? registry_find_for_file(VSP_KIND_SINK, output, NULL) : NULL;
    g_autofree char *lower = file ? g_ascii_strdown(file, -1) : NULL;

    if (!type || !(name ? g_str_equal(name, type->name) : descriptor_takes_file((const descriptor *)type, lower)))
        return;
    for (const vsp_item *item = type->items; item && item->kind; item++) {
        if (item->kind == VSP_ITEM_PARAM && section_find(sink, item->name))
            section_set(to, section_find(sink, item->name));
    }
}

static vsp_job *job_for_events(const GPtrArray *records, const char *output, vsp_error **error)
{
    g_autoptr(vsp_job) job = vsp_job_new();
    g_autoptr(GString) files = g_string_new(NULL);

    for (guint i = 0; i < records->len; i++)
        list_append_quoted(files, RECORD(records, i)->path);
    if (!vsp_job_set(job, "source.files", files->str, place, error) || !vsp_job_add(job, "sink", "output", error) ||
        !vsp_job_set(job, "output.tables", RECORD(records, 0)->tables, place, error) ||
        !vsp_job_set(job, "output.file", output, "-o", error))
        return NULL;
    copy_format_keys(job_find(job, "output"), RECORD(records, 0), output);
    return g_steal_pointer(&job);
}

static vsp_job *job_for_results(const shard_record *first, const char *output, vsp_error **error)
{
    static const char *const dropped[] = {"shard", "resume", "trace", "workers", "on"};
    g_autoptr(vsp_job) job = job_unpack(first->job, first->path, error);
    section *sink = job ? job_find(job, first->sink) : NULL;

    if (!sink) {
        vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged.", first->path);
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(dropped); i++)
        section_unset(JOB_SECTION(job, SECTION_JOB), dropped[i]);
    for (guint i = 0; i < job->sections->len; i++)
        section_unset(JOB_SECTION(job, i), "on");

    g_autofree char *old = section_text(sink, "file");
    setting file = {"file", (char *)output, "-o"};
    if (!old || registry_find_for_file(VSP_KIND_SINK, old, NULL) == registry_find_for_file(VSP_KIND_SINK, output, NULL))
        section_set(sink, &file);
    else
        sink_section_change_format(sink, &file);
    job->merged_sink = g_strdup(first->sink);
    return g_steal_pointer(&job);
}

vsp_job *vsp_job_merge(const char *const *shards, size_t count, const char *output, vsp_error **error)
{
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(shard_record_free);

    if (!count || !output) {
        vsp_error_set(error, VSP_ERROR_USAGE, "merging takes shards and a file to write.");
        return NULL;
    }
    for (size_t i = 0, newest = 0; i < count; i++) {
        if (!add_record(records, shards[i], error) || !check_alike(RECORD(records, i), RECORD(records, newest), error))
            return NULL;
        newest = RECORD(records, i)->format > RECORD(records, newest)->format ? i : newest;
    }
    g_ptr_array_sort(records, by_index);
    if (!check_complete(records, error) || !shards_check_agreement(records, error))
        return NULL;

    vsp_job *job = RECORD(records, 0)->level == VSP_LEVEL_EVENT ? job_for_events(records, output, error)
                                                                : job_for_results(RECORD(records, 0), output, error);
    if (job) {
        vsp_job_set(job, "job.checkpoint_seconds", "0", place, NULL);
        job->shards = g_steal_pointer(&records);
    }
    return job;
}

static bool keep_one_sink(vsp_plan *self, const shard_record *first, vsp_error **error)
{
    g_autoptr(GPtrArray) identity = plan_identify(self, true, first->format);
    const char *changed = identity_difference(first->identity, identity);

    if (changed)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "results are merged by their own job, and %s has changed since %s was written.", changed,
                             first->path);
    for (guint i = self->sinks->len; i--;) {
        if (g_str_equal(SINK(self, i)->params->section->name, first->sink))
            continue;
        g_ptr_array_remove_index(self->sinks, i);
    }
    return true;
}

/* Factories of results get the conditions that the shards had, whatever has been added since. */
static bool rewind_stores(const vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->conditions->list->len; i++) {
        const store_series *series = provider_series(CONDITION(self, i));
        const condition_evidence *seen = shards_latest_store(self->job->shards, CONDITION(self, i)->name);
        g_autofree char *as_of = series && seen ? g_strdup_printf("#%" PRId64, seen->last) : NULL;
        if (as_of && !vsp_store_rewind(series->store, as_of, error))
            return false;
    }
    return true;
}

static bool check_released(const vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->job->shards->len; i++) {
        const shard_record *one = RECORD(self->job->shards, i);
        if (one->format == 1)
            return released_check(self, UINT64_MAX, one->path, error) ||
                   vsp_error_prefix(error, "the shards must be run again: ");
    }
    return true;
}

static bool replaces_input(const vsp_sink *sink, const shard_record *record)
{
    for (guint i = 0; i < record->evidence->inputs->len; i++) {
        if (sink_replaces(sink, AT(record->evidence->inputs, input_evidence, i)->path))
            return true;
    }
    return false;
}

/* An input is known by where it was, and also by its name and content, since the job's folder may have been moved. */
static bool check_keeps_inputs(const vsp_sink *sink, const GPtrArray *records, vsp_error **error)
{
    const shard_record *first = RECORD(records, 0);
    bool replaces =
        sink->target && identity_has_file(first->format > 1 ? first->first_identity : first->identity, sink->path);

    for (guint i = 0; i < records->len && !replaces; i++)
        replaces = replaces_input(sink, RECORD(records, i));
    return !replaces ||
           vsp_error_set(error, VSP_ERROR_USAGE, "-o: it would overwrite %s, which the shards' job reads.", sink->path);
}

/* Leaving tables out makes a part only of an output whose format could hold them all, as a shard's can. */
static bool merges_fewer_tables(const vsp_plan *self)
{
    g_auto(GStrv) all = split_list(RECORD(self->job->shards, 0)->tables);

    return SINK(self, 0)->type->attach && SINK(self, 0)->tables->len < g_strv_length(all);
}

bool plan_settle_merge(vsp_plan *self, vsp_error **error)
{
    const GPtrArray *records = self->job->shards;

    if (!records)
        return true;
    if (job_merges_results(self->job) &&
        !(keep_one_sink(self, RECORD(records, 0), error) && rewind_stores(self, error) && check_released(self, error)))
        return false;
    for (guint i = 0; i < records->len; i++) {
        if (sink_replaces(SINK(self, 0), RECORD(records, i)->path))
            return vsp_error_set(error, VSP_ERROR_USAGE, "-o: it would overwrite the shard %s.",
                                 RECORD(records, i)->path);
    }
    self->merges_part = RECORD(records, 0)->is_cut || merges_fewer_tables(self);
    SINK(self, 0)->configuration = RECORD(records, 0)->configuration;
    return check_keeps_inputs(SINK(self, 0), records, error);
}

GPtrArray *plan_merged_notes(const vsp_plan *self)
{
    const GPtrArray *records = self->job->shards;
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);
    uint64_t position = 0;

    for (guint i = 0; records && i < records->len; position += RECORD(records, i++)->events) {
        for (guint k = 0; k < RECORD(records, i)->notes->len; k++) {
            vsp_provenance note = *(vsp_provenance *)RECORD(records, i)->notes->pdata[k];
            note.first_event += position;
            if (provenance_is_news(latest, RECORD(records, i)->notes->pdata[k]))
                g_ptr_array_add(notes, g_memdup2(&note, sizeof note));
        }
    }
    return notes;
}
