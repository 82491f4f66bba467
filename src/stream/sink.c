#include "stream/sink.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vesper/columnar.h>
#include <vesper/network.h>

#include "base/registry.h"
#include "conditions/provenance.h"

enum {
    TOKEN_FORMAT = 1,
    TOKEN_WITH_PROVENANCE
};

/* The start of a sink's token in a checkpoint. The bytes that its type has saved follow, in the second format after
 * the provenance and a zero. */
typedef struct {
    uint64_t format;
    unfinished_state file;
} token_head;

static bool check_writable(vsp_sink *self, vsp_error **error)
{
    struct stat status;
    bool exists = stat(self->path, &status) == 0;

    if (g_str_equal(self->path, "-"))
        return true;
    if (is_address(self->path))
        return outlet_check_address(self->path, error) ||
               vsp_error_prefix(error, "%s: ", section_place(self->params->section, "file"));
    if (exists && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
    } else if (exists && (!S_ISREG(status.st_mode) || g_str_has_prefix(self->path, "/dev/std") ||
                          g_str_has_prefix(self->path, "/dev/fd/"))) {
        if (access(self->path, W_OK) == 0)
            return true;
    } else {
        char *real = realpath(self->path, NULL);
        self->target = real ? g_strdup(real) : g_canonicalize_filename(self->path, NULL);
        free(real);
        self->file = unfinished_new(self->target);
        g_autofree char *folder = g_path_get_dirname(self->target), *inside = g_strconcat(folder, "/.", NULL);
        if (access(inside, W_OK | X_OK) == 0 && (!exists || access(self->target, W_OK) == 0))
            return true;
    }
    error_from_errno(error, VSP_ERROR_USAGE, "write", self->path);
    return vsp_error_prefix(error, "%s: ", section_place(self->params->section, "file"));
}

static bool read_series(vsp_sink *self, vsp_error **error)
{
    if (!self->target)
        return vsp_param_refuse(self->params, "new_file", error, "%s is no file, so there can be no series of them.",
                                g_str_equal(self->path, "-") ? "standard output" : self->path);
    return (self->series = series_new(self->params, self->target, error)) != NULL;
}

vsp_sink *sink_new(const declared_sink *declared, vsp_error **error)
{
    vsp_sink *self = g_new(vsp_sink, 1);

    *self = (vsp_sink){declared->type, declared->params, declared->path, .provenance = g_string_new("[]"),
                       .tables = g_ptr_array_new()};
    if (!self->path || (check_writable(self, error) && (!declared->is_series || read_series(self, error))))
        return self;
    sink_free(self);
    return NULL;
}

void sink_free(vsp_sink *self)
{
    sink_discard(self);
    g_ptr_array_unref(self->tables);
    g_string_free(self->provenance, true);
    g_clear_pointer(&self->file, unfinished_free);
    g_clear_pointer(&self->series, series_free);
    g_free(self->purpose);
    g_free(self->target);
    g_free(self);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat first, second;

    return g_str_equal(one, other) || (stat(one, &first) == 0 && stat(other, &second) == 0 &&
                                       first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

bool sink_replaces(const vsp_sink *self, const char *path)
{
    return self->target && (is_same_file(self->target, path) || is_same_file(self->file->path, path) ||
                            is_same_file(self->file->log_path, path));
}

bool sink_blame(const vsp_sink *self, vsp_error **error)
{
    vsp_error_set(error, VSP_ERROR_SYSTEM, "it failed, and didn't say why.");
    if (!self->path)
        return vsp_error_prefix(error, "sink \"%s\": ", self->params->section->name);
    return vsp_error_prefix(error, "sink \"%s\", %s: ", self->params->section->name,
                            g_str_equal(self->path, "-") ? "standard output" : self->path);
}

static const char *written_path(const vsp_sink *self)
{
    return self->file ? self->file->path : self->path;
}

static bool open_outlet(vsp_sink *self, vsp_error **error)
{
    self->purpose = g_strdup_printf("sink \"%s\"", self->params->section->name);
    self->outlet =
        outlet_open(&(outlet_options){self->path, self->purpose, (unsigned)vsp_param_integer(self->params, "receivers"),
                                      !g_ascii_strcasecmp(vsp_param_text(self->params, "on_overload"), "drop"),
                                      &self->published, &self->is_stopping, &self->is_cancelled},
                    error);
    return self->outlet != NULL;
}

/* For a series or a live input, what an earlier job has left may be all there is of some events. */
static bool keep_earlier_file(vsp_sink *self, vsp_error **error)
{
    g_autofree char *aside = self->series ? series_unfinished_name(self->series) : unfinished_spare_name(self->file);
    bool is_moved;

    if (!unfinished_set_aside(self->file, aside, &is_moved, error))
        return false;
    if (is_moved)
        vsp_log(VSP_LOG_WARNING, "an earlier job has left a file unfinished, which is kept as %s.", aside);
    if (self->series)
        self->series->number += is_moved;
    return true;
}

bool sink_open(vsp_sink *self, vsp_error **error)
{
    g_string_assign(self->provenance, "[]");
    if (self->file && (self->series || source_is_live(self->source)) && !keep_earlier_file(self, error))
        return sink_blame(self, error);
    if (self->series)
        return unfinished_create(self->file, error) || sink_blame(self, error);
    if (vsp_sink_publishes(self) && !open_outlet(self, error))
        return sink_blame(self, error);
    if (self->resumes_filling)
        return unfinished_resume(self->file, &(unfinished_state){self->filled_inode}, error) || sink_blame(self, error);
    if (self->file && !unfinished_create(self->file, error))
        return sink_blame(self, error);
    return self->is_filled || (self->state = self->type->open(self, written_path(self), error)) ||
           sink_blame(self, error);
}

bool sink_open_filled(vsp_sink *self, uint64_t end, vsp_error **error)
{
    self->state = self->type->open_filled(self, written_path(self), end, error);
    return self->state || sink_blame(self, error);
}

static bool has_provenance(const vsp_sink *self)
{
    return self->provenance->len > strlen("[]");
}

static bool note_in_file(vsp_sink *self, const vsp_provenance *record, vsp_error **error)
{
    if (self->type->note || !self->type->attach)
        return !self->type->note || self->type->note(self->state, record, error);

    JsonBuilder *json = open_object(json_builder_new(), NULL);
    add_text(json, "condition", record->condition);
    provenance_add_members(record, json);

    g_autofree char *text = json_finish(json);
    const char *comma = has_provenance(self) ? "," : "";
    g_string_append_printf(g_string_truncate(self->provenance, self->provenance->len - 1), "%s%s]", comma, text);
    return true;
}

bool sink_note(vsp_sink *self, const vsp_provenance *record, vsp_error **error)
{
    if (self->series)
        series_note(self->series, record);
    return self->series || note_in_file(self, record, error);
}

bool sink_takes_notes(const vsp_sink *self)
{
    return self->state || self->series;
}

static bool close_type(vsp_sink *self, bool complete, vsp_error **error)
{
    void *state = g_steal_pointer(&self->state);

    deferred_finish_all(&self->deferred);

    const bool is_closed = !state || !self->type->close || self->type->close(state, complete, error);
    g_clear_pointer(&self->outlet, outlet_free);
    return is_closed;
}

static bool close_now(vsp_sink *self, bool complete, vsp_error **error)
{
    const bool was_open = self->state != NULL;

    if (!close_type(self, complete, error))
        return sink_blame(self, error);
    return !was_open || !complete || !self->file || unfinished_check(self->file, error);
}

bool sink_prepare_file(vsp_sink *self, const vsp_event_id *first, vsp_error **error)
{
    g_autoptr(GPtrArray) notes = series_take_notes(self->series, !self->state);

    if (!self->state) {
        g_string_assign(self->provenance, "[]");
        series_begin_file(self->series, first);
        self->state = self->type->open(self, written_path(self), error);
    }
    for (guint i = 0; self->state && i < notes->len; i++) {
        if (!note_in_file(self, notes->pdata[i], error))
            return false;
    }
    return self->state != NULL;
}

static bool finish_file(vsp_sink *self, vsp_error **error)
{
    g_autofree char *name = series_name(self->series);

    self->series->is_broken = !sink_prepare_file(self, NULL, error) || !close_type(self, true, error) ||
                              !unfinished_check(self->file, error) || !unfinished_publish_as(self->file, name, error);
    if (self->series->is_broken)
        return false;
    unfinished_let_go(self->file, false);
    series_end_file(self->series);
    vsp_log(VSP_LOG_NOTICE, "%s is complete.", name);
    return true;
}

/* The next file is made at once, since its lock keeps other jobs from the series. */
bool sink_next_file(vsp_sink *self, vsp_error **error)
{
    return finish_file(self, error) && unfinished_create(self->file, error);
}

bool sink_close(vsp_sink *self, bool complete, vsp_error **error)
{
    if (self->series)
        return !self->state || self->series->is_broken || finish_file(self, error) || sink_blame(self, error);
    return (complete && self->type->closes_last) || close_now(self, complete, error);
}

bool sink_commit(vsp_sink *self, vsp_error **error)
{
    return self->series || (close_now(self, true, error) &&
                            (!self->file || !self->file->output || unfinished_publish(self->file, error)));
}

void sink_discard(vsp_sink *self)
{
    g_autoptr(vsp_error) problem = NULL;

    self->is_stopping = true;
    if (self->series && !sink_close(self, true, &problem))
        vsp_log(VSP_LOG_WARNING, "%s", vsp_error_message(problem));
    close_now(self, false, NULL);
    if (self->file)
        unfinished_let_go(self->file, self->series && self->series->is_broken);
}

bool sink_can_resume(const vsp_sink *self)
{
    return !self->series &&
           (self->level != VSP_LEVEL_EVENT || ((self->file || !self->path) && self->type->save && self->type->resume));
}

GBytes *sink_save(vsp_sink *self, vsp_error **error)
{
    unfinished_state file = {0};
    const void *own = NULL;
    size_t size = 0;

    if (self->level != VSP_LEVEL_EVENT)
        return g_bytes_new(NULL, 0);
    deferred_finish_all(&self->deferred);
    if (!self->type->save(self->state, &own, &size, error) ||
        (self->file && !unfinished_save(self->file, &file, error))) {
        sink_blame(self, error);
        return NULL;
    }

    const token_head head = {has_provenance(self) ? TOKEN_WITH_PROVENANCE : TOKEN_FORMAT, file};
    GString *token = g_string_new_len((const char *)&head, sizeof head);
    if (has_provenance(self))
        g_string_append_len(token, self->provenance->str, (gssize)self->provenance->len + 1);
    return g_string_free_to_bytes(size ? g_string_append_len(token, own, (gssize)size) : token);
}

void sink_saved(vsp_sink *self)
{
    if (self->file)
        output_forget_old_marks(self->file->output);
}

/* Takes the head and the provenance. Returns the type's own bytes, as a copy so that they are aligned, or NULL. */
static GBytes *unpack_token(vsp_sink *self, GBytes *token, token_head *head)
{
    size_t size, used = sizeof *head;
    const char *bytes = g_bytes_get_data(token, &size);

    if (size < used)
        return NULL;
    memcpy(head, bytes, used);

    const bool keeps = head->format == TOKEN_WITH_PROVENANCE;
    if (keeps ? !memchr(bytes + used, 0, size - used) || !bytes[used] : head->format != TOKEN_FORMAT)
        return NULL;
    g_string_assign(self->provenance, keeps ? bytes + used : "[]");
    used += keeps ? self->provenance->len + 1 : 0;
    /* Even a token of no bytes has an address. */
    return g_bytes_new_take(memcpy(g_malloc(size - used + 1), bytes + used, size - used), size - used);
}

bool sink_resume(vsp_sink *self, GBytes *token, vsp_error **error)
{
    if (self->level != VSP_LEVEL_EVENT)
        return sink_open(self, error);

    token_head head;
    g_autoptr(GBytes) own = unpack_token(self, token, &head);
    if (!own)
        vsp_error_set(error, VSP_ERROR_USAGE, "its part of the checkpoint is damaged, or from another version.");
    else if (!self->file || unfinished_resume(self->file, &head.file, error))
        self->state =
            self->type->resume(self, written_path(self), g_bytes_get_data(own, NULL), g_bytes_get_size(own), error);
    if (!self->state && self->file)
        unfinished_let_go(self->file, true);
    return self->state || sink_blame(self, error);
}

bool sink_suspend(vsp_sink *self, bool valid, vsp_error **error)
{
    self->is_stopping = true;
    if (self->series)
        return sink_close(self, true, error);

    /* A stream has no unfinished name, so it has to break off. */
    bool complete = valid && self->path && !self->type->closes_last && !vsp_sink_publishes(self);
    bool closed = close_now(self, complete, error);

    if (self->file)
        unfinished_let_go(self->file, (complete && closed) || self->file->needed);
    return closed;
}

const char *sink_unfinished_path(const vsp_sink *self)
{
    return self->file && !self->series && (self->file->file >= 0 || self->file->kept) ? self->file->path : NULL;
}

vsp_output *vsp_sink_output(vsp_sink *sink)
{
    if (!sink->file)
        return NULL;
    sink->file->uses_output = true;
    return sink->file->output;
}

bool vsp_sink_publishes(const vsp_sink *sink)
{
    return sink->path && is_address(sink->path);
}

void vsp_sink_frame(vsp_sink *sink, const void *head, size_t head_size, const void *end, size_t end_size)
{
    outlet_frame(sink->outlet, g_bytes_new(head, head_size), g_bytes_new(end, end_size));
}

bool vsp_sink_publish(vsp_sink *sink, const void *bytes, size_t size, vsp_error **error)
{
    return outlet_send(sink->outlet, bytes, size, sink->events_in_hand, error);
}

bool vsp_sink_publish_last(vsp_sink *sink, const void *bytes, size_t size, vsp_error **error)
{
    return outlet_send_last(sink->outlet, bytes, size, error);
}

void vsp_sink_defer(vsp_sink *sink, void (*work)(void *data), void (*done)(void *data), void *data)
{
    deferred_add(&sink->deferred, work, done, data);
}

void vsp_sink_finish_deferred(vsp_sink *sink)
{
    deferred_finish_all(&sink->deferred);
}

const vsp_params *vsp_sink_params(const vsp_sink *sink)
{
    return sink->params;
}

const vsp_schema *vsp_sink_schema(const vsp_sink *sink, size_t index)
{
    return index < sink->tables->len ? &((const plan_table *)sink->tables->pdata[index])->layout->schema : NULL;
}

vsp_level vsp_sink_level(const vsp_sink *sink)
{
    return sink->level;
}

const char *vsp_sink_configuration(const vsp_sink *sink)
{
    return sink->configuration;
}

const char *vsp_sink_provenance(const vsp_sink *sink)
{
    return sink->provenance->str;
}

const char *vsp_sink_property(const vsp_sink *sink, size_t index, double *value)
{
    const vsp_source *source = sink->source;

    for (guint i = 0; i < source->property_names->len; i++) {
        const char *name = source->property_names->pdata[i];
        if ((sink->level == VSP_LEVEL_EVENT || !g_str_equal(name, PER_BLOCK)) && !index--) {
            *value = *(const double *)g_hash_table_lookup(source->properties, name);
            return name;
        }
    }
    if (index || sink->level != VSP_LEVEL_BLOCK)
        return NULL;
    *value = 1;
    return PER_BLOCK;
}
