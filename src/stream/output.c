#include "stream/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "stream/parallel_write.h"
#include "stream/write_back.h"

enum {
    CHUNK_BYTES = 1 << 18,
    MOST_DEFERRED = 256,
    MOST_DEFERRED_BYTES = 16 << 20
};

/* The head of an overwrite. In the log the old bytes follow it, and in memory the new ones. The log has no version of
 * its own, since the token that holds the mark has one. */
typedef struct {
    uint64_t mark, offset, size;
} record;

struct vsp_output {
    int file, log;
    const char *log_path;
    uint64_t log_size;
    GMutex lock; /* for changing the next two, which workers do too */
    _Atomic uint64_t size;
    uint32_t checksum; /* the CRC-32 of the whole file */
    output_mark mark;
    bool logged_since_mark;
    atomic_int failure; /* the errno of a write that failed, after which the checksum and the log's end are unknown */
    /* The disk must have the log's record before the bytes that replace it, so overwrites share one wait for that. */
    GPtrArray *deferred; /* of record, oldest first */
    uint64_t deferred_bytes;
    write_back write_back;
    parallel_writer writer;
};

static bool read_all(int file, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ptrdiff_t count = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (!count)
            errno = ENODATA; /* the file is shorter than it should be */
        if (count <= 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

vsp_output *output_new(int file, const char *log_path)
{
    vsp_output *self = g_new(vsp_output, 1);

    *self = (vsp_output){
        file, -1, log_path, .deferred = g_ptr_array_new_with_free_func(g_free), .write_back = {file}, .writer = {file}};
    return self;
}

void output_free(vsp_output *self, bool keep_log)
{
    write_back_stop(&self->write_back);
    parallel_writer_settle(&self->writer, self->size);
    if (self->log >= 0 && (!keep_log || !lseek(self->log, 0, SEEK_END)))
        unlink(self->log_path);
    if (self->log >= 0)
        close(self->log);
    g_ptr_array_unref(self->deferred);
    g_free(self);
}

static bool make_log(vsp_output *self)
{
    struct stat status;

    if (self->log >= 0)
        return true;
    if (fstat(self->file, &status) == 0)
        self->log = open(self->log_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0666);
    return self->log >= 0 && sync_folder_of(self->log_path);
}

static bool write_deferred(vsp_output *self)
{
    bool written = !self->deferred->len || sync_file(self->log);

    for (guint i = 0; written && i < self->deferred->len; i++) {
        const record *one = self->deferred->pdata[i];
        written = write_all(self->file, one->offset, one + 1, one->size);
    }
    g_ptr_array_set_size(self->deferred, 0);
    self->deferred_bytes = 0;
    return written;
}

static bool read_as_written(const vsp_output *self, uint64_t offset, void *bytes, size_t size)
{
    if (!read_all(self->file, offset, bytes, size))
        return false;
    for (guint i = 0; i < self->deferred->len; i++) {
        const record *one = self->deferred->pdata[i];
        uint64_t first = MAX(one->offset, offset), end = MIN(one->offset + one->size, offset + size);
        if (first < end)
            memcpy((char *)bytes + (first - offset), (const char *)(one + 1) + (first - one->offset), end - first);
    }
    return true;
}

/* Takes the record, with the old bytes. */
static bool log_and_defer(vsp_output *self, record *entry, const void *bytes)
{
    g_ptr_array_add(self->deferred, entry);
    if (!make_log(self) || !write_all(self->log, self->log_size, entry, sizeof *entry + entry->size))
        return false;
    self->log_size += sizeof *entry + entry->size;
    self->logged_since_mark = true;
    memcpy(entry + 1, bytes, entry->size);
    self->deferred_bytes += entry->size;
    return (self->deferred->len < MOST_DEFERRED && self->deferred_bytes < MOST_DEFERRED_BYTES) || write_deferred(self);
}

/* Updates the size and the checksum for a write that ends at `end`, so that writes may come in any order. The file
 * first grows by zeros, which only shift the CRC's register, the complement of its value. And a CRC is linear: the
 * change to the whole is the change to the part, carried over the bytes after it. */
static void note_change(vsp_output *self, uint64_t end, uint32_t change)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (end > self->size) {
        self->checksum = ~(uint32_t)crc32_combine(~self->checksum, 0, (z_off_t)(end - self->size));
        self->size = end;
    }
    self->checksum ^= (uint32_t)crc32_combine(change, 0, (z_off_t)(self->size - end));
}

/* What those bytes change in a CRC where they replace zeros. */
static uint32_t crc_change(const void *bytes, size_t size)
{
    return ~libdeflate_crc32(UINT32_MAX, bytes, size);
}

static bool overwrite(vsp_output *self, uint64_t offset, const void *bytes, size_t size)
{
    g_autofree record *entry = g_malloc(sizeof *entry + size);

    *entry = (record){self->mark.number, offset, size};
    if (!read_as_written(self, offset, entry + 1, size))
        return false;
    note_change(self, offset + size, crc_change(entry + 1, size) ^ crc_change(bytes, size));

    size_t marked = entry->size = offset < self->mark.size ? MIN(size, self->mark.size - offset) : 0;
    return (!marked || log_and_defer(self, g_steal_pointer(&entry), bytes)) &&
           write_all(self->file, offset + marked, (const char *)bytes + marked, size - marked);
}

static bool write_over_zeros(vsp_output *self, uint64_t offset, const void *bytes, size_t size)
{
    const uint32_t change = crc_change(bytes, size);

    if (!parallel_write(&self->writer, offset, bytes, size))
        return false;
    note_change(self, offset + size, change);
    return true;
}

static size_t count_inside(const vsp_output *self, uint64_t offset, size_t size)
{
    const uint64_t end = self->size;

    return offset < end ? MIN(size, end - offset) : 0;
}

bool vsp_output_write(vsp_output *output, uint64_t offset, const void *bytes, size_t size, vsp_error **error)
{
    const size_t inside = count_inside(output, offset, size);

    if (!output->failure &&
        ((inside && !overwrite(output, offset, bytes, inside)) ||
         (inside < size && !write_over_zeros(output, offset + inside, (const char *)bytes + inside, size - inside))))
        output->failure = errno;
    write_back_request(&output->write_back, output->size);
    return !output->failure || vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write: %s.", g_strerror(output->failure));
}

void vsp_output_fill(vsp_output *output, uint64_t offset, const void *bytes, size_t size)
{
    if (output->failure || !size)
        return;
    if (offset < output->mark.size)
        output->failure = EINVAL;
    else if (!write_over_zeros(output, offset, bytes, size))
        output->failure = errno;
}

bool vsp_output_read(vsp_output *output, uint64_t offset, void *bytes, size_t size, vsp_error **error)
{
    const size_t inside = count_inside(output, offset, size);

    memset((char *)bytes + inside, 0, size - inside);
    return read_as_written(output, offset, bytes, inside) ||
           vsp_error_set(error, VSP_ERROR_SYSTEM, "can't read back: %s.", g_strerror(errno));
}

uint64_t vsp_output_size(const vsp_output *output)
{
    return output->size;
}

bool output_sync(vsp_output *self)
{
    write_back_stop(&self->write_back);
    if (!self->failure &&
        !(parallel_writer_settle(&self->writer, self->size) && write_deferred(self) && sync_file(self->file)))
        self->failure = errno;
    errno = self->failure;
    return !self->failure;
}

output_mark output_set_mark(vsp_output *self)
{
    self->logged_since_mark = false;
    return self->mark = (output_mark){self->mark.number + 1, self->size, self->checksum};
}

void output_forget_old_marks(vsp_output *self)
{
    if (self->log_size && !self->logged_since_mark && ftruncate(self->log, 0) == 0)
        self->log_size = 0;
}

typedef struct {
    uint64_t offset, size;
    uint64_t in_log; /* where the log has the old bytes */
} patch;

/* What was overwritten since the mark, newest first. A record that was cut short was never acted on. */
static GArray *list_patches(const vsp_output *self, output_mark mark)
{
    GArray *patches = g_array_new(false, false, sizeof(patch));
    record entry;

    for (uint64_t at = 0; read_all(self->log, at, &entry, sizeof entry); at += entry.size) {
        at += sizeof entry;
        if (at > self->log_size || entry.size > self->log_size - at)
            break;
        if (entry.mark >= mark.number && entry.offset < mark.size)
            g_array_prepend_vals(patches, &(patch){entry.offset, MIN(entry.size, mark.size - entry.offset), at}, 1);
    }
    return patches;
}

static bool read_as_marked(const vsp_output *self, const GArray *patches, uint64_t offset, char *to, size_t size)
{
    bool read = read_all(self->file, offset, to, size);

    for (guint i = 0; read && i < patches->len; i++) {
        const patch *one = AT(patches, patch, i);
        uint64_t first = MAX(one->offset, offset), end = MIN(one->offset + one->size, offset + size);
        read = first >= end || read_all(self->log, one->in_log + first - one->offset, to + first - offset, end - first);
    }
    return read;
}

static bool find_log(vsp_output *self, vsp_error **error)
{
    struct stat status;

    self->log = open(self->log_path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (self->log < 0 || fstat(self->log, &status) != 0)
        return errno == ENOENT || error_from_errno(error, VSP_ERROR_USAGE, "open", self->log_path);
    self->log_size = (uint64_t)status.st_size;
    if (S_ISREG(status.st_mode) && status.st_nlink == 1)
        return true;
    close(self->log);
    self->log = -1;
    return vsp_error_set(error, VSP_ERROR_USAGE, "%s is a link, or not a plain file.", self->log_path);
}

bool output_check(vsp_output *self, output_mark mark, const char *path, vsp_error **error)
{
    uint64_t size = (uint64_t)lseek(self->file, 0, SEEK_END);
    uint32_t checksum = 0;

    if (size < mark.size)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s has %" G_GUINT64_FORMAT " bytes, and had %" G_GUINT64_FORMAT " at the checkpoint.",
                             path, size, mark.size);
    if (!find_log(self, error))
        return false;

    g_autoptr(GArray) patches = list_patches(self, mark);
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    for (uint64_t at = 0; at < mark.size; at += CHUNK_BYTES) {
        size_t count = MIN(mark.size - at, CHUNK_BYTES);
        if (!read_as_marked(self, patches, at, chunk, count))
            return error_from_errno(error, VSP_ERROR_SYSTEM, "read", path);
        checksum = libdeflate_crc32(checksum, chunk, count);
    }
    return checksum == mark.checksum ||
           vsp_error_set(error, VSP_ERROR_USAGE, "%s has been changed since the checkpoint.", path);
}

/* The log is emptied last, so that going back can itself be killed and done again. */
bool output_go_back(vsp_output *self, output_mark mark, vsp_error **error)
{
    g_autoptr(GArray) patches = list_patches(self, mark);
    bool done = ftruncate(self->file, (off_t)mark.size) == 0;

    for (guint i = 0; done && i < patches->len; i++) {
        const patch *one = AT(patches, patch, i);
        g_autofree char *old = g_malloc(one->size);
        done = read_all(self->log, one->in_log, old, one->size) && write_all(self->file, one->offset, old, one->size);
    }
    if (!done || !sync_file(self->file) || (self->log >= 0 && ftruncate(self->log, 0) != 0))
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write: %s.", g_strerror(errno));
    self->size = mark.size;
    self->checksum = (uint32_t)mark.checksum;
    self->mark = mark;
    self->log_size = 0;
    return true;
}
