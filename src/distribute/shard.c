#include "distribute/shard.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/registry.h"
#include "base/value.h"

static GBytes *job_pack(const vsp_job *self)
{
    archive file = archive_new();

    archive_count(&file, self->sections->len);
    for (guint i = 0; i < self->sections->len; i++) {
        section *one = JOB_SECTION(self, i);
        archive_number(&file, one->kind);
        archive_text(&file, &one->name);
        archive_count(&file, one->settings->len);
        for (guint k = 0; k < one->settings->len; k++) {
            setting *given = one->settings->pdata[k];
            archive_text(&file, &given->key);
            archive_text(&file, &given->value);
            archive_text(&file, &given->folder);
        }
    }
    return archive_finish(&file);
}

static void unpack_settings(section *to, archive *file)
{
    for (uint32_t left = archive_count(file, 0); left; left--) {
        g_autofree char *key = NULL, *value = NULL, *folder = NULL;
        archive_text(file, &key);
        archive_text(file, &value);
        archive_text(file, &folder);
        section_set(to, &(setting){key, value, to->place, *folder ? folder : NULL});
    }
}

vsp_job *job_unpack(GBytes *packed, const char *place, vsp_error **error)
{
    g_autoptr(vsp_job) self = vsp_job_new();
    archive file = archive_open(packed);
    uint32_t count = archive_count(&file, 0);

    g_ptr_array_set_size(self->sections, 0);
    for (uint32_t i = 0; i < count && !file.broken; i++) {
        uint64_t kind = archive_number(&file, 0);
        g_autofree char *name = NULL;
        archive_text(&file, &name);
        file.broken |= kind >= SECTION_KINDS || (i <= SECTION_SOURCE ? kind != i : kind == SECTION_JOB);
        g_ptr_array_add(self->sections, section_new((section_kind)MIN(kind, SECTION_KINDS - 1), name, place));
        unpack_settings(JOB_SECTION(self, i), &file);
    }
    if (count > SECTION_SOURCE && archive_is_spent(&file))
        return g_steal_pointer(&self);
    vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged.", place);
    return NULL;
}

void sink_section_change_format(section *sink, const setting *file)
{
    declared_sink *old = section_find(sink, "columns") ? declared_sink_new(sink, NULL) : NULL;
    const char *const kept[] = {"tables", "require", "file", old && old->columns ? "columns" : NULL, NULL};

    g_clear_pointer(&old, declared_sink_free);
    section_set(sink, file);
    for (guint i = sink->settings->len; i--;) {
        g_autofree char *key = g_ascii_strdown(((const setting *)sink->settings->pdata[i])->key, -1);
        if (!g_strv_contains(kept, key))
            g_ptr_array_remove_index(sink->settings, i);
    }
}

/* A name that the job file gives would be every shard's. A sink that names its type keeps its format, and so does
 * one of ROOT, Parquet or Arrow. Any other writes HDF5, and its old extension keeps a.csv and a.h5 apart. */
static void rename_file(const vsp_plan *self, section *sink)
{
    const setting *given = section_find(sink, "file");
    g_autofree char *path = section_text(sink, "file"), *type = section_text(sink, "type");

    if (!path || given->overrides || is_stream_path(path))
        return;

    const bool keeps_format = type || is_shard_format_of_module(path);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *dot = strrchr(name, '.');
    dot = dot && dot > name && (keeps_format || g_str_equal(dot, ".h5")) ? dot : strchr(name, 0);
    g_autofree char *renamed = g_strdup_printf("%.*s.shard-%u-of-%u%s", (int)(dot - path), path, self->shard,
                                               self->shards, keeps_format ? dot : ".h5");
    setting file = {"file", renamed, given->place, given->folder};
    if (keeps_format || g_str_has_suffix(path, ".h5") || g_str_has_suffix(path, ".hdf5"))
        section_set(sink, &file);
    else
        sink_section_change_format(sink, &file);
}

bool plan_read_shard(vsp_plan *self, vsp_error **error)
{
    const char *text = vsp_param_text(self->options.params, "shard"), *slash = strchr(text, '/');

    if (!*text)
        return true;
    if (!slash || value_parse(VSP_UINT32, text, (size_t)(slash - text), false, &self->shard) ||
        value_parse(VSP_UINT32, slash + 1, strlen(slash + 1), false, &self->shards) || !self->shard ||
        self->shard > self->shards)
        return vsp_param_refuse(self->options.params, "shard", error,
                                "\"%s\" is not I/N with I from 1 to N, as in 3/8.", text);
    self->whole_job = job_pack(self->job);
    for (guint i = 0; i < self->job->sections->len; i++) {
        if (JOB_SECTION(self->job, i)->kind == SECTION_SINK)
            rename_file(self, JOB_SECTION(self->job, i));
    }
    return true;
}

/* What the processes that divide the input are called, or NULL if this one has all of it. */
static const char *dividers(const vsp_plan *self)
{
    return self->shards ? "shards" : self->runtime->ranks ? "ranks" : NULL;
}

bool plan_check_divisible_source(const vsp_plan *self, vsp_error **error)
{
    g_autofree char *why = dividers(self) ? g_strdup_printf("%s each open the input", dividers(self)) : NULL;

    if (why && (self->options.has_only || self->options.validates))
        return vsp_param_refuse(self->options.params, self->options.has_only ? "only" : "validate", error,
                                "it is for one process, not for %s.", dividers(self));
    return !why || source_check_rewinds(self->source, why, error);
}

static bool check_sink(const vsp_plan *self, const vsp_sink *sink, vsp_error **error)
{
    const section *from = sink->params->section;

    if (self->shards && sink->level != VSP_LEVEL_EVENT && (!sink->path || g_str_equal(sink->path, "-")))
        return section_refuse(from, NULL, error,
                              "sink \"%s\" would take one shard's results for the whole job's. Give it a `file`.",
                              from->name);
    for (guint i = 0; !self->shards && sink->level == VSP_LEVEL_EVENT && i < sink->tables->len; i++) {
        const layout *kinds = ((const plan_table *)sink->tables->pdata[i])->layout;
        if (kinds->object_type)
            return section_refuse(from, "tables", error, "\"%s\" is a host object, which can't leave its rank.",
                                  kinds->schema.name);
    }
    return true;
}

bool plan_check_divisible(const vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; dividers(self) && i < self->plan->order->len; i++) {
        const factory *one = FACTORY(self->plan, i);
        if (one->declared->concurrency.ordered && one->scope && one->scope->phase == VSP_LEVEL_EVENT)
            return section_refuse(one->declared->section, NULL, error,
                                  "factory \"%s\" must see every event in order, so the job can't be divided among %s.",
                                  one->name, dividers(self));
    }
    for (guint i = 0; dividers(self) && i < self->sinks->len; i++) {
        if (!check_sink(self, SINK(self, i), error))
            return false;
    }
    return !self->shards || !self->plan->learning->len ||
           section_refuse(LEARNING(self->plan, 0)->condition->params->section, "from", error,
                          "condition \"%s\" is learned from all events, and a shard sees only some. Use mpirun, or "
                          "learn it in a job of its own.",
                          LEARNING(self->plan, 0)->condition->name);
}
