#include "stream/source.h"

#include <libdeflate.h>
#include <sys/stat.h>

#include "base/registry.h"
#include "base/value.h"
#include "job/timed.h"
#include "live/input.h"
#include "text/decoder.h"

static const vsp_item file_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_path, files, REQUIRED, "the files to read, with \";\" between"),
              PARAM_LIST(uint32_t, runs, "", "the run of each file, or one for all"),
              PARAM(bool, join, false, "whether to read the files side by side, and number their tables"),
              PARAM(bool, repeat, false, "whether a file may be listed more than once, and so counts as often"),
              PARAM(vsp_text, event_limit, "512 MiB", "the size of the largest event that is read"));

static const vsp_item encoding_items[] =
    VSP_ITEMS(PARAM(vsp_text, encoding, "", "that of text files without a byte-order mark, if it isn't UTF-8"));

static char *scheme_of(const char *address)
{
    return g_strndup(address, (size_t)(strchr(address, ':') - address) + strlen("://"));
}

bool source_takes_scheme(const vsp_source *self, const char *address)
{
    g_autofree char *scheme = scheme_of(address);
    g_auto(GStrv) taken = g_strsplit(self->type->extensions ? self->type->extensions : "", ";", -1);

    return g_strv_contains((const char *const *)taken, scheme);
}

static bool check_input(const vsp_source *self, const char *path, vsp_error **error)
{
    if (!is_address(path))
        return check_readable(path, error);
    if (is_live_file(self, path))
        return self->end_file - self->first_file == 1 || vsp_param_integer(self->params, "join") ||
               vsp_error_set(error, VSP_ERROR_USAGE,
                             "the live input %s can't be read before or after other files. To read them side by side, "
                             "set %s.join = true.",
                             path, self->params->section->name);

    g_autofree char *scheme = scheme_of(path);
    return source_takes_scheme(self, path) ||
           vsp_error_set(error, VSP_ERROR_USAGE,
                         "the %s source can't read %s addresses. Copy %s to a file first. A live input starts with "
                         "tcp://, tcp-listen://, zmq+pull://, zmq+sub://, follow:// or replay://.",
                         self->type->name, scheme, path);
}

static bool check_files(vsp_source *self, vsp_error **error)
{
    const param *files = params_find(self->params, "files"), *runs = params_find(self->params, "runs");

    self->files = files->texts;
    self->has_unread_runs = runs->count > 0;
    self->end_file = self->numbered ? self->first_file + 1 : files->count;
    if (!value_parse_bytes(vsp_param_text(self->params, "event_limit"), &self->event_limit) || !self->event_limit)
        return vsp_param_refuse(self->params, "event_limit", error, "it must be a size, such as 512 MiB or 2 GiB.");
    if (!files->count)
        return vsp_param_refuse(self->params, "files", error, "there is no file to read.");
    if (runs->count > 1 && runs->count != files->count)
        return vsp_param_refuse(self->params, "runs", error, "there are %u runs for %u file%s.", runs->count,
                                files->count, files->count > 1 ? "s" : "");
    self->digests = g_ptr_array_new_with_free_func((GDestroyNotify)digest_free);
    for (size_t i = self->first_file; i < self->end_file; i++) {
        g_ptr_array_add(self->digests, digest_new());
        if (!check_input(self, self->files[i], error))
            return vsp_error_prefix(error, "%s: ", section_place(self->params->section, "files"));
    }
    return !is_live_file(self, self->files[self->first_file]) || live_attach(self, error);
}

const char *source_key_renames(const setting *given)
{
    return g_ascii_strncasecmp(given->key, "out.", 4) ? NULL : given->key + 4;
}

static bool declare_encoding(vsp_source *self, vsp_error **error)
{
    g_autoptr(vsp_error) problem = NULL;

    if (self->type->without_files || params_find(self->params, "encoding"))
        return true;
    if (!params_declare(self->params, encoding_items, error))
        return false;
    self->encoding = vsp_param_text(self->params, "encoding");
    return encoding_check(self->encoding, &problem) ||
           vsp_param_refuse(self->params, "encoding", error, "%s", vsp_error_message(problem));
}

bool source_read_keys(vsp_source *self, vsp_error **error)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    const GPtrArray *settings = self->params->section->settings;

    g_ptr_array_add(others, "type");
    for (guint i = 0; i < settings->len; i++) {
        if (source_key_renames(settings->pdata[i]))
            g_ptr_array_add(others, ((setting *)settings->pdata[i])->key);
    }
    if ((!self->type->without_files && !params_declare(self->params, file_items, error)) ||
        !params_declare(self->params, self->type->items, error) || !declare_encoding(self, error) ||
        !live_declare_keys(self, error) ||
        (section_is_timed(self->params->section) && !timed_declare_keys(self->params, error)) ||
        !params_check_keys(self->params, others, error))
        return false;
    for (const vsp_item *item = self->type->items; item && item->kind; item++) {
        if (item->kind == VSP_ITEM_EMITTED &&
            vsp_source_declare(self, &(vsp_schema){item->name, item->schema->columns, item->schema->count}, error) < 0)
            return false;
    }
    return self->type->without_files || check_files(self, error);
}

vsp_source *source_alloc(const vsp_source_type *type, const section *from)
{
    vsp_source *self = g_new(vsp_source, 1);

    *self = (vsp_source){type,
                         params_new(from),
                         g_ptr_array_new_with_free_func((GDestroyNotify)layout_free),
                         wanted_tables_new(),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                         g_ptr_array_new_with_free_func(g_free)};
    self->counts = source_counts_new();
    self->sections = g_array_new(false, false, sizeof(source_section_description));
    return self;
}

static void close_stream(vsp_source *self)
{
    self->damage_end = 0;
    g_clear_pointer(&self->stream, stream_free);
}

static void close_file(vsp_source *self)
{
    if (self->state && self->type->close)
        self->type->close(self->state);
    self->state = NULL;
    close_stream(self);
}

typedef struct {
    vsp_stream *stream;
    void *state;
} open_file;

static void swap_open_file(vsp_source *self, open_file *other)
{
    const open_file own = {self->stream, self->state};

    self->stream = other->stream;
    self->state = other->state;
    *other = own;
}

/* The first of those that were opened ahead becomes the open one, of which there is none. False if there are none. */
static bool take_opened_ahead(vsp_source *self)
{
    g_autofree open_file *next = g_queue_pop_head(&self->opened_ahead);

    if (next)
        swap_open_file(self, next);
    return next != NULL;
}

static void close_files(vsp_source *self)
{
    do
        close_file(self);
    while (take_opened_ahead(self));
    self->reads_on = false;
}

void source_free(vsp_source *self)
{
    if (!self)
        return;
    close_files(self);
    live_free(self->live);
    if (self->inputs)
        g_ptr_array_unref(self->inputs);
    g_clear_pointer(&self->stems, g_ptr_array_unref);
    g_clear_pointer(&self->units, g_hash_table_unref);
    g_array_unref(self->sections);
    vsp_error_free(self->changed);
    g_clear_pointer(&self->digests, g_ptr_array_unref);
    if (self->free_shared)
        self->free_shared(self->shared);
    params_free(self->params);
    g_ptr_array_unref(self->layouts);
    g_array_unref(self->wanted);
    g_array_unref(self->counts);
    g_hash_table_unref(self->properties);
    g_ptr_array_unref(self->property_names);
    g_free(self);
}

bool source_is_live(const vsp_source *self)
{
    bool is_live = false;

    for (guint i = 0; source_input(self, i); i++)
        is_live |= source_input(self, i)->live != NULL;
    return is_live;
}

const vsp_source *source_of_section(const vsp_source *self, guint index)
{
    for (guint i = 0; source_input(self, i); i++) {
        if (!source_input(self, i)->first_file && !index--)
            return source_input(self, i);
    }
    return NULL;
}

source_description source_describe(vsp_source *self)
{
    const vsp_source *one;

    for (guint i = self->sections->len; (one = source_of_section(self, i)); i++)
        g_array_append_vals(self->sections, &(source_section_description){one->type, one->params, one->numbered}, 1);
    return (source_description){self->type->name, self->sections, self->layouts, self->stems, self->properties};
}

bool source_wait(void *source)
{
    vsp_source *self = source;

    return !self->reader || self->reader->waiting(self->reader->data, self->within_event);
}

bool source_pause(vsp_source *self)
{
    self->within_event = false;
    return source_wait(self);
}

const char *source_origin(const vsp_source *self)
{
    return self->stream ? vsp_stream_path(self->stream) : self->type->name;
}

bool source_blame(const vsp_source *self, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DATA, "%s: the source failed, and didn't say why.", source_origin(self));
}

/* The source's type opens an address itself. */
static vsp_stream *stream_for(const char *path, vsp_error **error)
{
    return is_address(path) ? stream_from_memory(path, NULL, 0) : stream_open(path, error);
}

void source_use_stream(vsp_source *self, vsp_stream *stream)
{
    close_stream(self);
    if (!(self->stream = stream))
        return;
    stream_set_encoding(stream, self->encoding);
    stream_on_wait(stream, source_wait, self);
}

static bool open_stream(vsp_source *self, vsp_error **error)
{
    source_counts_restart(self->counts, self->file);
    source_use_stream(self, stream_for(self->files[self->file], error));
    return self->stream && stream_use_digest(self->stream, self->digests->pdata[self->file - self->first_file], error);
}

void source_stop_threads(vsp_source *self)
{
    if (self->joins_by_time)
        close_file(self);
}

/* The error is kept, since a reader that wants no more of the file doesn't heed how the last read ends. */
static bool check_own_unchanged(vsp_source *self, vsp_error **error)
{
    if (self->stream && !self->changed)
        stream_check_unchanged(self->stream, &self->changed);
    return !self->changed || error_copy(error, self->changed);
}

bool source_check_unchanged(vsp_source *self, vsp_error **error)
{
    source_stop_threads(self);
    for (guint i = 0; self->inputs && i < self->inputs->len; i++) {
        if (!check_own_unchanged(INPUT(self, i), error))
            return false;
    }
    return check_own_unchanged(self, error);
}

bool source_file_follows(const vsp_source *self, size_t file)
{
    size_t count = 0;

    if (!self->type->numbers_events || file <= self->first_file || file >= self->end_file)
        return false;

    const uint32_t *runs = vsp_param_list(self->params, "runs", &count);
    return count < 2 || runs[file] == runs[file - 1];
}

bool vsp_source_next_file(vsp_source *source, vsp_stream **next, vsp_error **error)
{
    *next = NULL;
    if (source->live)
        return live_next_stream(source, next, error);
    if (!source_file_follows(source, source->file + 1))
        return true;
    if (!check_own_unchanged(source, error))
        return false;
    close_stream(source);
    source->file++;
    source->within_event = false;
    *next = open_stream(source, error) ? source->stream : NULL;
    return *next != NULL;
}

bool source_open_type(vsp_source *self, vsp_error **error)
{
    self->state = self->type->open(self, self->stream, error);
    self->settled = true;
    if (self->conflict)
        return error_pass(error, g_steal_pointer(&self->conflict));
    return self->state || source_blame(self, error);
}

bool source_open(vsp_source *self, vsp_error **error)
{
    if (self->live)
        return live_open(self, error) == VSP_READ_MORE;
    return (!self->files || open_stream(self, error)) && source_open_type(self, error);
}

vsp_read_result source_read_file(vsp_source *self, source_reader *reader, vsp_error **error)
{
    self->reader = reader;
    if (!self->state && source_file_follows(self, self->file))
        return VSP_READ_END;
    if (!self->state && !source_open(self, error))
        return VSP_READ_FAILED;

    vsp_read_result result = self->type->read(self, self->state, error);
    self->within_event = false;
    if (result == VSP_READ_FAILED)
        source_blame(self, error);
    return result != VSP_READ_END || check_own_unchanged(self, error) ? result : VSP_READ_FAILED;
}

vsp_read_result source_read(vsp_source *self, source_reader *reader, vsp_error **error)
{
    if (self->live) {
        self->reader = reader;
        return live_read(self, error);
    }
    self->reads_on = true;

    vsp_read_result result = source_read_file(self, reader, error);
    if (result != VSP_READ_END)
        return result;
    close_file(self);
    take_opened_ahead(self);
    return ++self->file < self->end_file ? VSP_READ_MORE : VSP_READ_END;
}

bool source_go_to(vsp_source *self, size_t file, vsp_error **error)
{
    close_files(self);
    self->file = file;
    self->reader = NULL;
    return source_file_follows(self, file) || source_open(self, error);
}

bool source_glance_at(vsp_source *self, size_t file, vsp_error **error)
{
    vsp_stream *const own_stream = self->stream;
    const size_t own_file = self->file;

    self->file = file;
    self->stream = stream_for(self->files[file], error);

    void *state = self->stream ? self->type->open(self, self->stream, error) : NULL;
    if (!state)
        source_blame(self, error);
    else if (self->type->close)
        self->type->close(state);
    stream_free(self->stream);
    self->stream = own_stream;
    self->file = own_file;
    return state != NULL;
}

bool source_open_ahead(vsp_source *self)
{
    const size_t own_file = self->file, file = own_file + 1 + self->opened_ahead.length;
    open_file other = {0};

    if (!self->reads_on || file >= self->end_file || g_str_equal(self->files[file], "-") ||
        !(is_address(self->files[file]) || g_file_test(self->files[file], G_FILE_TEST_IS_REGULAR)))
        return false;
    swap_open_file(self, &other);
    self->file = file;

    const bool is_open = source_open(self, NULL);
    if (!is_open)
        close_file(self);
    self->file = own_file;
    swap_open_file(self, &other);
    if (is_open)
        g_queue_push_tail(&self->opened_ahead, g_memdup2(&other, sizeof other));
    return is_open;
}

bool source_check_fingerprint(vsp_source *self, const char *fingerprint, vsp_error **error)
{
    if (!self->files || self->live || !is_address(self->files[self->file]))
        return true;
    if (!fingerprint || !*fingerprint)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s: its source gives no fingerprint.", source_origin(self));

    const size_t size = strlen(fingerprint);
    return digest_settle(self->digests->pdata[vsp_source_file(self)],
                         &(summed_range){0, size, libdeflate_crc32(0, fingerprint, size)}) ||
           vsp_error_set(error, VSP_ERROR_DATA, "%s has changed since the job first read it.", source_origin(self));
}

bool source_divide(vsp_source *self, uint64_t from, uint64_t until)
{
    return self->type->divide && self->stream && vsp_stream_size(self->stream) > 0 &&
           self->type->divide(self->state, from, until);
}

bool source_check_rewinds(const vsp_source *self, const char *why, vsp_error **error)
{
    const vsp_source *one;
    struct stat status;
    const bool is_for_passes = !why;

    why = why ? why : "the job goes over its input several times";
    for (guint k = 0; (one = source_input(self, k)); k++) {
        if (one->is_program && !(one->program_rewinds && is_for_passes))
            return section_refuse(one->params->section, NULL, error, "%s, and the program's events come only once.",
                                  why);
        if (one->live)
            return vsp_param_refuse(one->params, "files", error,
                                    "%s, and the live input %s can be read only once. Run it on files, such as one "
                                    "that the key `record` has saved.",
                                    why, one->files[one->first_file]);
        for (size_t i = one->first_file; i < one->end_file; i++) {
            bool standard = g_str_equal(one->files[i], "-");
            if (standard || (stat(one->files[i], &status) == 0 && !S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)))
                return vsp_param_refuse(
                    one->params, "files", error, "%s, and %s%s can be read only once. Save it to a file first.", why,
                    standard ? "" : "the pipe or device ", standard ? "standard input" : one->files[i]);
        }
    }
    return true;
}

static void go_to_start(vsp_source *self)
{
    close_files(self);
    self->file = self->first_file;
    self->damaged = self->damaged_bytes = 0;
    self->reader = NULL;
    self->within_event = false;
}

bool source_rewind(vsp_source *self, vsp_error **error)
{
    if (!source_check_rewinds(self, NULL, error))
        return false;
    go_to_start(self);
    for (guint i = 0; self->inputs && i < self->inputs->len; i++)
        go_to_start(INPUT(self, i));
    return true;
}

const vsp_params *vsp_source_params(const vsp_source *source)
{
    return source->params;
}

size_t vsp_source_file(const vsp_source *source)
{
    return source->file - source->first_file;
}

bool vsp_source_is_joined(const vsp_source *source)
{
    return source->joined;
}

bool source_given_run(const vsp_source *source, uint32_t *run)
{
    size_t count = 0;
    const uint32_t *runs = source->files ? vsp_param_list(source->params, "runs", &count) : NULL;

    *run = count ? runs[count > 1 ? source->file : 0] : 0;
    return count > 0;
}

bool vsp_source_run(const vsp_source *source, uint32_t *run)
{
    if (source->has_unread_runs)
        ((vsp_source *)source)->has_unread_runs = false;
    return source_given_run(source, run);
}
