#include "text/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    BUFFER_SIZE = 1 << 16,
    FIRST_WAIT_MS = 2,
    LONGEST_WAIT_MS = 50,
    MEASURED_FROM = 4 << 20,
    GZIP_WINDOW = 16 + MAX_WBITS
};

static const unsigned char gzip[] = {0x1f, 0x8b, 8};

struct vsp_stream {
    char *path;
    int file; /* -1 in memory, and with a supply */
    stream_supply supply;
    const unsigned char *memory;
    size_t memory_size;
    bool standard, may_block, started, packed, within_member, measured;
    bool has_peeked; /* `peeked` is the next byte */
    unsigned char peeked;
    uint64_t offset, limit;
    const char *limited; /* what the limit is for, or NULL */
    const char *encoding;
    const unsigned char *next; /* read from the file but not yet passed on */
    size_t available;
    unsigned char *buffer;
    z_stream inflater;
    file_digest *digest;  /* sums what is read, unless it is NULL */
    uint64_t file_offset; /* of the next read() */
    bool (*waiting)(void *data);
    void *waiting_data;
};

bool check_readable(const char *path, vsp_error **error)
{
    if (g_str_equal(path, "-"))
        return true;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        errno = EISDIR;
    else if (access(path, R_OK) == 0)
        return true;
    return error_from_errno(error, VSP_ERROR_USAGE, "read", path);
}

vsp_stream *stream_from_memory(const char *path, const void *bytes, size_t size)
{
    vsp_stream *self = g_new(vsp_stream, 1);

    *self = (vsp_stream){
        .path = g_strdup(path), .file = -1, .memory = bytes, .memory_size = size, .next = bytes, .available = size};
    return self;
}

vsp_stream *stream_from_supply(const char *path, stream_supply supply)
{
    vsp_stream *self = stream_from_memory(path, NULL, 0);

    self->supply = supply;
    self->may_block = true;
    self->buffer = g_malloc(BUFFER_SIZE);
    return self;
}

vsp_stream *stream_open(const char *path, vsp_error **error)
{
    struct stat status;

    if (!check_readable(path, error))
        return NULL;
    /* Without O_NONBLOCK, opening a named pipe would wait for its writer and couldn't be cancelled. */
    bool standard = g_str_equal(path, "-");
    int file = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        error_from_errno(error, VSP_ERROR_USAGE, "read", path);
        return NULL;
    }

    vsp_stream *self = stream_from_memory(standard ? "standard input" : path, NULL, 0);
    self->file = file;
    self->standard = standard;
    self->may_block = fstat(file, &status) != 0 || !S_ISREG(status.st_mode);
    self->buffer = g_malloc(BUFFER_SIZE);
    if (!self->may_block)
        posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
    return self;
}

void stream_free(vsp_stream *self)
{
    if (!self)
        return;
    if (self->packed)
        inflateEnd(&self->inflater);
    if (self->file >= 0)
        close(self->file);
    g_free(self->buffer);
    g_free(self->path);
    g_free(self);
}

void stream_limit(vsp_stream *self, uint64_t bytes, const char *what)
{
    self->limit = bytes;
    self->limited = what;
}

void stream_set_encoding(vsp_stream *self, const char *name)
{
    self->encoding = name;
}

const char *stream_encoding(const vsp_stream *self)
{
    return self->encoding;
}

bool stream_use_digest(vsp_stream *self, file_digest *digest, vsp_error **error)
{
    struct stat status;

    if (self->standard || fstat(self->file, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
        return true;
    self->digest = digest;
    return digest_check(digest, self->file, self->path, true, error);
}

bool stream_check_unchanged(const vsp_stream *self, vsp_error **error)
{
    return !self->digest || digest_check(self->digest, self->file, self->path, false, error);
}

void stream_on_wait(vsp_stream *self, bool (*waiting)(void *data), void *data)
{
    self->waiting = waiting;
    self->waiting_data = data;
}

int stream_next_wait(int milliseconds)
{
    return CLAMP(2 * milliseconds, FIRST_WAIT_MS, LONGEST_WAIT_MS);
}

static bool may_wait_on(const vsp_stream *self, vsp_error **error)
{
    return !self->waiting || self->waiting(self->waiting_data) ||
           vsp_error_set(error, VSP_ERROR_STOPPED, "stopped while waiting for %s.", self->path);
}

/* The first look doesn't wait, so that the events so far leave as soon as the sender pauses. */
static ptrdiff_t read_supply(const vsp_stream *self, void *to, size_t size, vsp_error **error)
{
    for (int wait = 0;; wait = stream_next_wait(wait)) {
        const ptrdiff_t count = self->supply.read(self->supply.data, to, size, wait, error);
        if (count != STREAM_QUIET)
            return count;
        if (!may_wait_on(self, error))
            return -1;
    }
}

static ptrdiff_t read_raw(vsp_stream *self, void *to, size_t size, vsp_error **error)
{
    struct pollfd watched = {.fd = self->file, .events = POLLIN};

    if (self->supply.read)
        return read_supply(self, to, size, error);
    for (int wait = FIRST_WAIT_MS; self->file >= 0; wait = stream_next_wait(wait)) {
        if (self->may_block && poll(&watched, 1, wait) <= 0) {
            if (may_wait_on(self, error))
                continue;
            return -1;
        }
        ptrdiff_t count = read(self->file, to, size);
        if (count > 0 && self->digest)
            digest_add(self->digest, self->file_offset, to, (size_t)count);
        self->file_offset += (uint64_t)MAX(count, 0);
        if (count >= 0)
            return count;
        if (errno != EINTR && errno != EAGAIN) {
            error_from_errno(error, VSP_ERROR_SYSTEM, "read", self->path);
            return -1;
        }
    }
    return 0;
}

/* Afterwards `least` bytes are available, unless the file has ended. */
static bool fill(vsp_stream *self, size_t least, vsp_error **error)
{
    while (self->buffer && self->available < least) {
        if (self->available)
            memmove(self->buffer, self->next, self->available);
        self->next = self->buffer;
        ptrdiff_t count = read_raw(self, self->buffer + self->available, BUFFER_SIZE - self->available, error);
        if (count <= 0)
            return count == 0;
        self->available += (size_t)count;
    }
    return true;
}

static bool start(vsp_stream *self, vsp_error **error)
{
    if (!fill(self, 1, error) || (self->available && *self->next == *gzip && !fill(self, sizeof gzip, error)))
        return false;
    self->started = true;
    if (self->available < sizeof gzip || memcmp(self->next, gzip, sizeof gzip) != 0)
        return true;
    self->packed = inflateInit2(&self->inflater, GZIP_WINDOW) == Z_OK;
    return self->packed || vsp_error_set(error, VSP_ERROR_SYSTEM, "%s: no memory to unpack it.", self->path);
}

static ptrdiff_t read_packed(vsp_stream *self, void *to, size_t size, vsp_error **error)
{
    z_stream *inflater = &self->inflater;

    for (;;) {
        uInt offered = (uInt)MIN(self->available, INT_MAX), room = (uInt)MIN(size, INT_MAX);
        inflater->next_in = self->next;
        inflater->avail_in = offered;
        inflater->next_out = to;
        inflater->avail_out = room;
        self->within_member |= offered > 0;
        int status = inflate(inflater, Z_NO_FLUSH);
        self->next = inflater->next_in;
        self->available -= offered - inflater->avail_in;
        if (status == Z_STREAM_END) {
            self->within_member = false;
            inflateReset(inflater);
        } else if (status != Z_OK && status != Z_BUF_ERROR) {
            vsp_error_set(error, VSP_ERROR_DATA, "%s: the gzip data are damaged after %" PRIu64 " bytes, unpacked: %s.",
                          self->path, self->offset, inflater->msg ? inflater->msg : zError(status));
            return -1;
        }
        if (inflater->avail_out < room)
            return room - inflater->avail_out;
        if (!fill(self, 1, error))
            return -1;
        if (!self->available && self->within_member)
            vsp_error_set(error, VSP_ERROR_DATA, "%s: the gzip data are cut short after %" PRIu64 " bytes, unpacked.",
                          self->path, self->offset);
        if (!self->available)
            return self->within_member ? -1 : 0;
    }
}

static ptrdiff_t read_plain(vsp_stream *self, void *to, size_t size, vsp_error **error)
{
    if (!self->available && size >= BUFFER_SIZE / 4)
        return read_raw(self, to, size, error);
    if (!fill(self, 1, error))
        return -1;

    size_t count = MIN(size, self->available);
    if (count) {
        memcpy(to, self->next, count);
        self->next += count;
        self->available -= count;
    }
    return (ptrdiff_t)count;
}

/* Unpacks a copy of it and keeps nothing, which costs a small part of what parsing up to the limit would. */
static bool will_pass_limit(const vsp_stream *self)
{
    g_autoptr(GMappedFile) mapped = self->file < 0 ? NULL : g_mapped_file_new_from_fd(self->file, false, NULL);
    g_autoptr(vsp_stream) copy =
        mapped ? stream_from_memory(self->path, g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped))
               : stream_from_memory(self->path, self->memory, self->memory_size);
    uint64_t size = copy->available;

    if (start(copy, NULL) && copy->packed) {
        g_autofree char *bytes = g_malloc(BUFFER_SIZE);
        ptrdiff_t count;
        for (size = 0; size <= self->limit && (count = read_packed(copy, bytes, BUFFER_SIZE, NULL)) > 0;)
            size += (uint64_t)count;
    }
    return size > self->limit;
}

/* Most files end long before their limit, so only one that has gone on for a while is measured. */
static bool is_too_large(vsp_stream *self)
{
    if (self->measured || self->may_block || self->offset < MEASURED_FROM)
        return self->offset > self->limit;
    self->measured = true;
    return self->offset > self->limit || will_pass_limit(self);
}

ptrdiff_t vsp_stream_read_some(vsp_stream *stream, void *buffer, size_t size, vsp_error **error)
{
    if (!size)
        return 0;
    if (stream->has_peeked) {
        stream->has_peeked = false;
        stream->offset++;
        *(unsigned char *)buffer = stream->peeked;
        return 1;
    }
    if (!stream->started && !start(stream, error))
        return -1;

    ptrdiff_t count = (stream->packed ? read_packed : read_plain)(stream, buffer, size, error);
    stream->offset += (uint64_t)MAX(count, 0);
    if (!stream->limited || !is_too_large(stream))
        return count;

    g_autofree char *limit = format_bytes(stream->limit);
    vsp_error_set(error, VSP_ERROR_DATA, "%s is larger than the limit of %s for %s.", stream->path, limit,
                  stream->limited);
    return -1;
}

int stream_has_more(vsp_stream *self, vsp_error **error)
{
    const ptrdiff_t count = vsp_stream_read_some(self, &self->peeked, 1, error);

    self->has_peeked = count > 0;
    self->offset -= self->has_peeked;
    return (int)count;
}

ptrdiff_t vsp_stream_read(vsp_stream *stream, void *buffer, size_t size, vsp_error **error)
{
    size_t total = 0;

    for (ptrdiff_t count; (count = vsp_stream_read_some(stream, (char *)buffer + total, size - total, error));) {
        if (count < 0)
            return -1;
        total += (size_t)count;
    }
    return (ptrdiff_t)total;
}

static ptrdiff_t peek(const vsp_stream *stream, uint64_t offset, void *buffer, size_t size, vsp_error **error)
{
    size_t total = 0;

    if (stream->file < 0 && offset < stream->memory_size) {
        total = MIN(size, stream->memory_size - offset);
        memcpy(buffer, stream->memory + offset, total);
    }
    while (stream->file >= 0 && total < size) {
        ptrdiff_t count = pread(stream->file, (char *)buffer + total, size - total, (off_t)(offset + total));
        if (count < 0 && errno != EINTR) {
            error_from_errno(error, VSP_ERROR_SYSTEM, "read", stream->path);
            return -1;
        }
        if (!count)
            break;
        total += (size_t)MAX(count, 0);
    }
    return (ptrdiff_t)total;
}

int64_t vsp_stream_size(const vsp_stream *stream)
{
    unsigned char head[sizeof gzip];
    struct stat status;

    if (stream->may_block || stream->standard || stream->packed)
        return -1;
    ptrdiff_t count = stream->started ? 0 : peek(stream, 0, head, sizeof head, NULL);
    if (count == sizeof head && !memcmp(head, gzip, sizeof head))
        return -1;
    if (stream->file < 0)
        return (int64_t)stream->memory_size;
    return count >= 0 && fstat(stream->file, &status) == 0 ? status.st_size : -1;
}

ptrdiff_t vsp_stream_read_at(const vsp_stream *stream, uint64_t offset, void *buffer, size_t size, vsp_error **error)
{
    ptrdiff_t count = peek(stream, offset, buffer, size, error);

    if (count > 0 && stream->digest)
        digest_add(stream->digest, offset, buffer, (size_t)count);
    return count;
}

bool vsp_stream_seek(vsp_stream *stream, uint64_t offset, vsp_error **error)
{
    if (stream->file >= 0 && lseek(stream->file, (off_t)offset, SEEK_SET) < 0)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "read", stream->path);
    stream->available = stream->memory_size - MIN(offset, stream->memory_size);
    if (stream->available)
        stream->next = stream->memory + offset;
    stream->offset = stream->file_offset = offset;
    return stream->started = true;
}

uint64_t vsp_stream_offset(const vsp_stream *stream)
{
    return stream->offset;
}

const char *vsp_stream_path(const vsp_stream *stream)
{
    return stream->path;
}

bool vsp_stream_is_live(const vsp_stream *stream)
{
    return stream->supply.read && stream->supply.is_live(stream->supply.data);
}

void vsp_stream_cut_short(vsp_stream *stream, uint64_t size)
{
    if (vsp_stream_is_live(stream))
        stream->supply.cut_short(stream->supply.data, size);
}

bool vsp_stream_check_message(const vsp_stream *stream, uint64_t size, vsp_error **error)
{
    if (!stream->supply.message_limit || size <= stream->supply.message_limit)
        return true;

    g_autofree char *limit = format_bytes(stream->supply.message_limit);
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "a message of %" PRIu64 " bytes is over the %s that the source's key `message_limit` allows.",
                         size, limit);
}

GBytes *read_file(const char *path, vsp_error **error)
{
    g_autoptr(GMappedFile) mapped =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, false, NULL) : NULL;

    if (mapped)
        return g_mapped_file_get_bytes(mapped);

    g_autoptr(vsp_stream) stream = stream_open(path, error);
    if (!stream)
        return NULL;
    stream_limit(stream, LARGEST_TEXT_PAYLOAD, "a condition that isn't in a plain file");

    /* Only the pages that are written take memory. */
    g_autofree char *bytes = g_try_malloc(LARGEST_TEXT_PAYLOAD + 1);
    ptrdiff_t size = bytes ? vsp_stream_read(stream, bytes, LARGEST_TEXT_PAYLOAD + 1, error) : -1;
    if (size >= 0)
        return g_bytes_new_take(g_realloc(g_steal_pointer(&bytes), (size_t)size), (size_t)size);
    vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory to read %s.", path);
    return NULL;
}
