#include "checkpoint/evidence.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "checkpoint/identity.h"
#include "conditions/learned.h"
#include "conditions/providers.h"

static void clear_input(void *data)
{
    input_evidence *self = data;

    g_free(self->path);
    g_array_unref(self->ranges);
}

static void clear_condition(void *data)
{
    condition_evidence *self = data;

    g_free(self->name);
    g_array_unref(self->uses);
    g_free(self->store);
    g_free(self->series);
    g_free(self->tag);
    g_free(self->last_added);
}

evidence *evidence_new(void)
{
    evidence *self = g_new(evidence, 1);

    *self = (evidence){g_array_new(false, true, sizeof(input_evidence)),
                       g_array_new(false, true, sizeof(condition_evidence))};
    g_array_set_clear_func(self->inputs, clear_input);
    g_array_set_clear_func(self->conditions, clear_condition);
    return self;
}

void evidence_free(evidence *self)
{
    if (!self)
        return;
    g_array_unref(self->inputs);
    g_array_unref(self->conditions);
    g_free(self);
}

typedef struct {
    const char *path;
    file_digest *digest;
} input_file;

static void list_own_files(const vsp_source *source, GArray *files)
{
    for (size_t i = source->first_file; source->files && i < source->end_file; i++)
        g_array_append_vals(files, &(input_file){source->files[i], source->digests->pdata[i - source->first_file]}, 1);
}

static GArray *list_files(const vsp_source *source)
{
    GArray *files = g_array_new(false, false, sizeof(input_file));

    list_own_files(source, files);
    for (guint i = 0; source->inputs && i < source->inputs->len; i++)
        list_own_files(INPUT(source, i), files);
    return files;
}

evidence *evidence_collect(const vsp_plan *plan)
{
    g_autoptr(GArray) files = list_files(plan->source);
    evidence *self = evidence_new();

    for (guint i = 0; i < files->len; i++) {
        const char *path = AT(files, input_file, i)->path;
        input_evidence one = {is_address(path) ? g_strdup(path) : g_canonicalize_filename(path, NULL)};
        one.ranges = digest_ranges(AT(files, input_file, i)->digest, &one.stamp);
        g_array_append_val(self->inputs, one);
    }
    for (guint i = 0; i < plan->conditions->list->len; i++) {
        const condition *of = CONDITION(plan, i);
        g_array_append_vals(self->conditions, &(condition_evidence){g_strdup(of->name), usage_list(of->usage)}, 1);
    }
    return self;
}

void evidence_add_stores(evidence *self, const vsp_plan *plan)
{
    for (guint i = 0; i < plan->conditions->list->len; i++) {
        const condition *of = CONDITION(plan, i);
        const store_series *series = provider_series(of);
        condition_evidence *one = AT(self->conditions, condition_evidence, i);
        if (!series)
            continue;
        const char *name = vsp_param_text(of->params, "name");
        one->store = g_canonicalize_filename(store_path(series->store), NULL);
        one->series = g_strdup(*name ? name : of->name);
        one->tag = g_strdup(of->tag);
        one->last_added = store_last_added(series->store);
        one->last = store_last(series->store);
    }
}

static void archive_input(input_evidence *self, archive *file)
{
    uint64_t done = 0;

    self->ranges = self->ranges ? self->ranges : g_array_new(false, true, sizeof(summed_range));
    archive_text(file, &self->path);
    ARCHIVE(file, self->stamp.inode);
    ARCHIVE(file, self->stamp.size);
    ARCHIVE(file, self->stamp.modified_ns);
    ARCHIVE(file, self->stamp.changed_ns);
    g_array_set_size(self->ranges, archive_count(file, self->ranges->len));
    for (guint i = 0; i < self->ranges->len; i++) {
        summed_range *one = AT(self->ranges, summed_range, i);
        ARCHIVE(file, one->from);
        ARCHIVE(file, one->until);
        ARCHIVE(file, one->crc);
        file->broken |= one->from < done || one->until <= one->from || one->until > INT64_MAX;
        done = one->until;
    }
}

static void archive_condition(condition_evidence *self, archive *file)
{
    char **const texts[] = {&self->name, &self->store, &self->series, &self->tag, &self->last_added};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        archive_text(file, texts[i]);
    self->last = (int64_t)archive_number(file, (uint64_t)self->last);
    self->uses = self->uses ? self->uses : payload_uses_new();
    g_array_set_size(self->uses, archive_count(file, self->uses->len));
    for (guint i = 0; i < self->uses->len; i++) {
        payload_use *one = AT(self->uses, payload_use, i);
        one->valid.axis = archive_number(file, one->valid.axis) == VSP_AXIS_RUN ? VSP_AXIS_RUN : VSP_AXIS_TIME;
        ARCHIVE(file, one->valid.since);
        ARCHIVE(file, one->valid.until);
        ARCHIVE(file, one->first);
        ARCHIVE(file, one->last);
        archive_event(file, &one->event);
        archive_text(file, &one->key);
    }
}

void evidence_archive(evidence *self, archive *file)
{
    if (!archive_is_since(file, 2))
        return;
    g_array_set_size(self->inputs, archive_count(file, self->inputs->len));
    for (guint i = 0; i < self->inputs->len; i++)
        archive_input(AT(self->inputs, input_evidence, i), file);
    g_array_set_size(self->conditions, archive_count(file, self->conditions->len));
    for (guint i = 0; i < self->conditions->len; i++)
        archive_condition(AT(self->conditions, condition_evidence, i), file);
}

#define EVIDENCE(all, index) ((const evidence *)(all)->pdata[index])

/* A source that opens its file by itself leaves no ranges. A small file's content is in the identity. */
static bool is_known_by_stamp(const input_evidence *self)
{
    return !self->ranges->len && self->stamp.size > LARGEST_CHECKED;
}

/* Its one range stands for its fingerprint. The source compares that if it has yet to open the address. */
static bool resume_address(const input_file *input, const GPtrArray *all, guint index, const char *origin,
                           vsp_error **error)
{
    for (guint i = 0; i < all->len; i++) {
        const GArray *inputs = EVIDENCE(all, i)->inputs;
        const GArray *then = index < inputs->len ? AT(inputs, input_evidence, index)->ranges : NULL;
        if (then && then->len && !digest_settle(input->digest, AT(then, summed_range, 0)))
            return vsp_error_set(error, VSP_ERROR_USAGE, "the file %s has changed since %s was written.", input->path,
                                 origin);
    }
    return true;
}

static bool resume_input(const input_file *input, const GPtrArray *all, guint index, const char *origin,
                         vsp_error **error)
{
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(summed_range));
    int file = open(input->path, O_RDONLY | O_CLOEXEC);
    const file_stamp now = file_stamp_of(file);
    bool is_doubtful = false;
    int64_t wrong = -1;

    for (guint i = 0; i < all->len; i++) {
        if (index >= EVIDENCE(all, i)->inputs->len)
            continue;
        const input_evidence *one = AT(EVIDENCE(all, i)->inputs, input_evidence, index);
        g_array_append_vals(ranges, one->ranges->data, one->ranges->len);
        is_doubtful |= is_known_by_stamp(one) && !file_stamps_agree(&one->stamp, &now);
    }

    bool is_read = (file >= 0 && find_changed_range(file, ranges, &wrong)) ||
                   error_from_errno(error, VSP_ERROR_SYSTEM, "read", input->path);
    if (file >= 0)
        close(file);
    if (!is_read)
        return false;
    if (wrong >= 0)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the file %s has changed since %s was written.", input->path,
                             origin);
    if (is_doubtful)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "the file %s has been changed or copied since %s was written. Its source reads it in its "
                             "own way, so Vesper can't tell which.",
                             input->path, origin);

    const GArray *own = EVIDENCE(all, 0)->inputs;
    if (index < own->len && AT(own, input_evidence, index)->stamp.changed_ns)
        digest_adopt(input->digest, AT(own, input_evidence, index)->ranges, &now);
    return true;
}

/* What has been learned is in the checkpoint itself. */
static bool resume_condition(condition *now, const condition_evidence *then, const char *origin, vsp_error **error)
{
    for (guint i = 0; now->state && now->provider != &learned_provider && i < then->uses->len; i++) {
        const payload_use *one = AT(then->uses, payload_use, i);
        vsp_event_id where;
        bool same;
        if (!use_compare(one, now->provider, now->state, &same, &where, error))
            return vsp_error_prefix(error, "condition \"%s\": ", now->name);
        if (!same)
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "the condition \"%s\" (%s) has changed for run %u%s since %s was written.", now->name,
                                 now->origin, where.run, use_is_chain(one) ? " or a later one" : "", origin);
        usage_add(now->usage, one);
    }
    return true;
}

bool evidence_resume(const vsp_plan *plan, const GPtrArray *all, const char *origin, vsp_error **error)
{
    g_autoptr(GArray) files = list_files(plan->source);

    for (guint i = 0; i < all->len; i++) {
        const GArray *conditions = EVIDENCE(all, i)->conditions;
        for (guint k = 0; k < conditions->len; k++) {
            const condition_evidence *then = AT(conditions, condition_evidence, k);
            condition *now = condition_find(plan->conditions, then->name);
            if (now && !resume_condition(now, then, origin, error))
                return false;
        }
    }
    for (guint i = 0; i < files->len; i++) {
        const input_file *input = AT(files, input_file, i);
        if (!(is_address(input->path) ? resume_address : resume_input)(input, all, i, origin, error))
            return false;
    }
    return true;
}
