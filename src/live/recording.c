#include "live/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "text/text.h"

#define LOG_SUFFIX ".log"
#define LOG_HEAD "Vesper recording, format 1"

typedef struct {
    char *path;
    int file;
    uint64_t size;
} appended_file;

struct recording {
    appended_file bytes, log;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording, recording_free)

bool recording_check(const char *path, vsp_error **error)
{
    g_autofree char *log = g_strconcat(path, LOG_SUFFIX, NULL), *folder = g_path_get_dirname(path);
    const char *taken = access(path, F_OK) == 0 ? path : access(log, F_OK) == 0 ? log : NULL;

    if (taken)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s exists, and a recording replaces nothing. Choose another name, or remove it.", taken);
    return access(folder, W_OK) == 0 || error_from_errno(error, VSP_ERROR_USAGE, "write", path);
}

static bool create(appended_file *self, vsp_error **error)
{
    self->file = open(self->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return self->file >= 0 || error_from_errno(error, VSP_ERROR_SYSTEM, "create", self->path);
}

static bool append(appended_file *self, const void *bytes, size_t size, vsp_error **error)
{
    if (!write_all(self->file, self->size, bytes, size))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write", self->path);
    self->size += size;
    return true;
}

recording *recording_new(const char *path, vsp_error **error)
{
    g_autoptr(recording) self = g_new(recording, 1);

    *self = (recording){{g_strdup(path), -1}, {g_strconcat(path, LOG_SUFFIX, NULL), -1}};
    return create(&self->bytes, error) && create(&self->log, error) &&
                   append(&self->log, LOG_HEAD "\n", sizeof LOG_HEAD, error)
               ? g_steal_pointer(&self)
               : NULL;
}

static void clear(appended_file *self)
{
    if (self->file >= 0)
        close(self->file);
    g_free(self->path);
}

void recording_free(recording *self)
{
    clear(&self->bytes);
    clear(&self->log);
    g_free(self);
}

bool recording_add_bytes(recording *self, const void *bytes, size_t size, vsp_error **error)
{
    return append(&self->bytes, bytes, size, error);
}

bool recording_add_end(recording *self, vsp_error **error)
{
    g_autofree char *line = g_strdup_printf("end %" PRIu64 "\n", self->bytes.size);

    return append(&self->log, line, strlen(line), error);
}

bool recording_add_drop(recording *self, uint64_t first, uint64_t count, vsp_error **error)
{
    g_autofree char *line = g_strdup_printf("drop %" PRIu64 " %" PRIu64 "\n", first, count);

    return append(&self->log, line, strlen(line), error);
}

bool recording_sync(recording *self, vsp_error **error)
{
    return (sync_file(self->bytes.file) && sync_file(self->log.file) && sync_folder_of(self->bytes.path)) ||
           error_from_errno(error, VSP_ERROR_SYSTEM, "write", self->bytes.path);
}

typedef struct {
    uint64_t first, end;
} dropped_events;

typedef struct {
    char *path;
    int file;
    uint64_t offset;
    GArray *ends, *drops; /* of uint64_t and of dropped_events, both ascending */
    guint next_end, next_drop;
} replay;

static void replay_free(void *data)
{
    replay *self = data;

    if (self->file >= 0)
        close(self->file);
    g_array_unref(self->ends);
    g_array_unref(self->drops);
    g_free(self->path);
    g_free(self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(replay, replay_free)

static bool parse_count(const char *word, uint64_t least, uint64_t *count)
{
    return g_ascii_string_to_unsigned(word, 10, MIN(least, INT64_MAX), INT64_MAX, count, NULL);
}

static bool take_line(replay *self, slice line)
{
    g_autofree char *text = g_strndup(line.chars, line.length);
    g_auto(GStrv) words = g_strsplit(text, " ", 4);
    const guint count = g_strv_length(words), ends = self->ends->len, drops = self->drops->len;
    uint64_t at, events;

    if (count == 2 && g_str_equal(*words, "end") &&
        parse_count(words[1], ends ? *AT(self->ends, uint64_t, ends - 1) : 0, &at))
        return g_array_append_val(self->ends, at) != NULL;
    if (count == 3 && g_str_equal(*words, "drop") &&
        parse_count(words[1], drops ? AT(self->drops, dropped_events, drops - 1)->end : 0, &at) &&
        parse_count(words[2], 1, &events))
        return g_array_append_vals(self->drops, &(dropped_events){at, at + events}, 1) != NULL;
    return !count;
}

static bool read_log(replay *self, vsp_error **error)
{
    g_autofree char *path = g_strconcat(self->path, LOG_SUFFIX, NULL);
    g_autoptr(vsp_stream) stream = stream_open(path, error);
    g_autoptr(text_reader) lines = stream ? text_reader_new(stream) : NULL;
    slice line;
    int status = lines ? text_reader_next(lines, &line, error) : -1;

    if (status < 0)
        return false;
    if (!status || line.length != strlen(LOG_HEAD) || memcmp(line.chars, LOG_HEAD, line.length) != 0)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s doesn't start with \"" LOG_HEAD "\".", path);
    text_reader_let_go(lines);
    while ((status = text_reader_next(lines, &line, error)) > 0) {
        if (!take_line(self, line))
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 "%s:%" PRIu64 ": this is neither \"end BYTE\" nor \"drop EVENT COUNT\", in order.",
                                 path, text_reader_line(lines));
    }
    return !status;
}

static void *replay_new(const live_options *options, vsp_error **error)
{
    g_autoptr(replay) self = g_new(replay, 1);

    *self = (replay){resolve_path(options->folder, strstr(options->address, "://") + strlen("://")),
                     .ends = g_array_new(false, false, sizeof(uint64_t)),
                     .drops = g_array_new(false, false, sizeof(dropped_events))};
    self->file = open(self->path, O_RDONLY | O_CLOEXEC);
    return (self->file >= 0 || error_from_errno(error, VSP_ERROR_USAGE, "read", self->path)) && read_log(self, error)
               ? g_steal_pointer(&self)
               : NULL;
}

static transport_news replay_receive(void *data, void *bytes, size_t *size, G_GNUC_UNUSED int milliseconds,
                                     vsp_error **error)
{
    replay *self = data;
    const uint64_t end = self->next_end < self->ends->len ? *AT(self->ends, uint64_t, self->next_end) : UINT64_MAX;

    if (self->offset == end) {
        self->next_end++;
        return TRANSPORT_CLOSED;
    }

    const ssize_t count = TEMP_FAILURE_RETRY(read(self->file, bytes, MIN(*size, end - self->offset)));
    if (count > 0) {
        self->offset += *size = (size_t)count;
        return TRANSPORT_BYTES;
    }
    if (count < 0)
        error_from_errno(error, VSP_ERROR_SYSTEM, "read", self->path);
    else if (end != UINT64_MAX)
        vsp_error_set(error, VSP_ERROR_DATA, "%s has %" PRIu64 " bytes, and its log tells of %" PRIu64 ".", self->path,
                      self->offset, end);
    return count < 0 || end != UINT64_MAX ? TRANSPORT_FAILED : TRANSPORT_EXHAUSTED;
}

bool replay_has_dropped(void *data, uint64_t event)
{
    replay *self = data;

    while (self->next_drop < self->drops->len && AT(self->drops, dropped_events, self->next_drop)->end <= event)
        self->next_drop++;
    return self->next_drop < self->drops->len && AT(self->drops, dropped_events, self->next_drop)->first <= event;
}

const transport_type replay_transport = {replay_new, replay_receive, NULL, replay_free};
