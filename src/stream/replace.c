/* What a sink's file may take the place of: an earlier output of its kind, but no whole result if it is only a part. */
#include "stream/opened.h"

#include <sys/stat.h>
#include <vesper/conditions.h>

#include "base/files.h"
#include "base/registry.h"
#include "stream/job_source.h"
#include "stream/label.h"

static bool is_overridden(const section *from, const char *key)
{
    return section_find(from, key) && section_find(from, key)->overrides;
}

static bool is_shard_file(const char *path)
{
    g_autoptr(GBytes) bytes =
        g_str_has_suffix(path, ".h5") || g_str_has_suffix(path, ".hdf5") || is_shard_format_of_module(path)
            ? source_read_attachment(path, NULL, NULL)
            : NULL;

    return bytes != NULL;
}

bool plan_is_cut(const vsp_plan *self)
{
    const section *keys = self->options.params->section;

    if (self->job->shards)
        return self->merges_part;
    return self->options.has_only ||
           (self->job->path && ((is_overridden(keys, "skip") && vsp_param_integer(self->options.params, "skip")) ||
                                (is_overridden(keys, "events") &&
                                 (uint64_t)vsp_param_integer(self->options.params, "events") != UINT64_MAX)));
}

static bool holds_data(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size;
}

static bool has_work_to_lose(const char *path)
{
    static const char *const endings[] = {".checkpoint", ".ranks"};
    char *real = realpath(path, NULL);
    g_autofree char *target = g_strdup(real ? real : path);
    unfinished *beside = unfinished_new(target);
    bool has = holds_data(beside->path) || (holds_data(target) && output_label_of(target) != LABEL_PART);

    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *kept = g_strconcat(target, endings[i], NULL);
        has |= g_file_test(kept, G_FILE_TEST_EXISTS);
    }
    unfinished_free(beside);
    free(real);
    return has;
}

static void divert_sink(const vsp_plan *self, section *sink)
{
    const setting *given = section_find(sink, "file");
    g_autofree char *name = section_text(sink, "file"), *path = name ? resolve_path(given->folder, name) : NULL;

    if (!path || is_stream_path(path) || !has_work_to_lose(path))
        return;

    g_autofree char *ending =
        g_strdup_printf(".only-%u-%" G_GUINT64_FORMAT, self->options.only.run, self->options.only.number);
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *dot = strrchr(base, '.');
    dot = dot && dot > base ? dot : strchr(base, 0);
    g_autofree char *other = g_strdup_printf("%.*s%s%s", (int)(dot - path), path, ending, dot);
    g_autofree char *place = g_strdup(given->place);
    if (!self->options.validates)
        vsp_log(VSP_LOG_WARNING, "%s is left as it is, and the one event goes to %s.", path, other);
    section_set(sink, &(setting){"file", other, place, NULL, true});
}

void plan_divert_only(vsp_plan *self)
{
    for (guint i = 0; self->options.has_only && i < self->job->sections->len; i++) {
        if (JOB_SECTION(self->job, i)->kind == SECTION_SINK)
            divert_sink(self, JOB_SECTION(self->job, i));
    }
}

static bool is_own_kind(vsp_sink *sink, output_label label)
{
    if ((label == LABEL_WHOLE || label == LABEL_PART) &&
        descriptor_takes_file((const descriptor *)sink->type, sink->target))
        return true;

    vsp_likeness likeness = sink->type->recognise ? sink->type->recognise(sink, sink->target) : VSP_FILE_OWN;

    return likeness == VSP_FILE_OWN || (likeness == VSP_FILE_ALIKE && label != LABEL_NONE);
}

static bool check_sink(const vsp_plan *self, vsp_sink *sink, vsp_error **error)
{
    const output_label label = output_label_of(sink->target);
    const bool is_named_shard = self->shards && is_overridden(sink->params->section, "file");

    if (!is_own_kind(sink, label))
        return vsp_param_refuse(sink->params, "file", error,
                                "it would overwrite %s, which isn't known as an earlier output of a %s sink. Name "
                                "another file, or remove that one.",
                                sink->path, sink->type->name);
    if (self->job->shards && is_shard_file(sink->target))
        return vsp_error_set(error, VSP_ERROR_USAGE, "-o: it would overwrite the shard %s.", sink->path);
    if (label == LABEL_PART || self->options.has_only ||
        !(plan_is_cut(self) || (is_named_shard && !is_shard_file(sink->target))))
        return true;
    if (self->job->shards)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "-o: a merge of only some events or tables would replace %s, which may be a whole result. "
                             "Name another file, or remove that one.",
                             sink->path);
    return vsp_param_refuse(sink->params, "file", error,
                            "%s would replace %s, which may be a whole result, by a part of one. Name another file "
                            "with -P %s.file=NAME, or remove that one.",
                            plan_is_cut(self) ? "a run with --skip or --events" : "a shard", sink->path,
                            sink->params->section->name);
}

static bool note_entry(const vsp_store_entry *entry G_GNUC_UNUSED, void *found, vsp_error **error G_GNUC_UNUSED)
{
    return *(bool *)found = true;
}

/* Jobs get a store's latest addition, so adding a partial result would hide a whole one. */
static bool check_store_sink(const vsp_sink *sink, vsp_error **error)
{
    const char *path = vsp_param_text(sink->params, "store"), *tag = vsp_param_text(sink->params, "tag");
    const char *name = vsp_param_text(sink->params, "name"), *own = sink->params->section->name;
    vsp_store *store = vsp_store_open(path, false, NULL);
    bool found = false;

    name = *name ? name : vsp_sink_schema(sink, 0)->name;
    if (store)
        vsp_store_history(store, name, tag, note_entry, &found, NULL);
    vsp_store_close(store);
    return !found || vsp_param_refuse(sink->params, "store", error,
                                      "a result of only some events would take the place of the \"%s\" that %s has "
                                      "under tag \"%s\". Name a new tag with -P %s.tag=NAME, or another store.",
                                      name, path, tag, own);
}

bool plan_check_replacing(const vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->sinks->len; i++) {
        vsp_sink *sink = SINK(self, i);
        if (g_str_equal(sink->type->name, "store") && plan_is_cut(self) && !self->options.has_only &&
            !check_store_sink(sink, error))
            return false;
        if (!sink->target)
            continue;
        if (sink->series ? !series_find_start(sink->series, sink->params, error)
                         : holds_data(sink->target) && !check_sink(self, sink, error))
            return false;
        sink->file->is_part = plan_is_cut(self);
    }
    return true;
}
