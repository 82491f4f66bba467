#include "stream/parallel_write.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/files.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* since Linux 5.14. An older one refuses it */
#endif

enum {
    PADDING_BYTES = 256 << 20, /* a hole, which takes no memory */
    /* Unmapping pages interrupts every core, and mapped ones count as the process's own. */
    MOST_TOUCHED_BYTES = 16 << 20
};

static const uint64_t mapped_bytes = (uint64_t)1 << 38;

/* Not under a limit on the size of files, which pad() would reach before the data do. */
static bool map(parallel_writer *self)
{
    struct statfs system;
    struct rlimit limit;

    if (fstatfs(self->file, &system) != 0 || system.f_type != TMPFS_MAGIC || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        limit.rlim_cur != RLIM_INFINITY)
        return false;

    void *mapping = mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, self->file, 0);
    if (mapping == MAP_FAILED)
        return false;
    madvise(mapping, mapped_bytes, MADV_DONTDUMP);
    self->mapping = mapping;
    return true;
}

/* Lengthens the file, since a mapping can't be written past its end. Unlike ftruncate(), fallocate() can't take away
 * what another thread has just written. */
static bool pad(parallel_writer *self, uint64_t end)
{
    if (fallocate(self->file, 0, (off_t)(end + PADDING_BYTES - 1), 1) != 0)
        return false;
    self->padded_size = end + PADDING_BYTES;
    return true;
}

static bool prepare(parallel_writer *self, uint64_t end)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    return end <= mapped_bytes && (self->mapping || map(self)) && (end <= self->padded_size || pad(self, end));
}

/* Unmaps the written pages once they are many. The file keeps them, and a thread that is still copying to one just maps
 * it again. */
static void note_touched(parallel_writer *self, uint64_t from, uint64_t to)
{
    g_mutex_lock(&self->lock);
    from = self->touched_from = self->touched_to ? MIN(self->touched_from, from) : from;
    to = MAX(self->touched_to, to);
    self->touched_to = to - from < MOST_TOUCHED_BYTES ? to : 0;
    g_mutex_unlock(&self->lock);
    if (to - from >= MOST_TOUCHED_BYTES)
        madvise(self->mapping + from, to - from, MADV_DONTNEED);
}

/* The pages are asked for first, since a full file system would end a plain copy with SIGBUS. */
static bool write_mapped(parallel_writer *self, uint64_t offset, const void *bytes, size_t size)
{
    const uint64_t from = offset - offset % (uint64_t)getpagesize(), to = offset + size;

    if (!prepare(self, to) || madvise(self->mapping + from, to - from, MADV_POPULATE_WRITE) != 0)
        return false;
    memcpy(self->mapping + offset, bytes, size);
    note_touched(self, from, to);
    return true;
}

bool parallel_write(parallel_writer *self, uint64_t offset, const void *bytes, size_t size)
{
    if (!atomic_flag_test_and_set(&self->is_in_pwrite)) {
        const bool written = write_all(self->file, offset, bytes, size);
        atomic_flag_clear(&self->is_in_pwrite);
        return written;
    }
    if (!self->cannot_map && write_mapped(self, offset, bytes, size))
        return true;
    self->cannot_map = true;
    return write_all(self->file, offset, bytes, size);
}

bool parallel_writer_settle(parallel_writer *self, uint64_t size)
{
    const bool is_padded = self->padded_size;

    if (self->mapping)
        munmap(g_steal_pointer(&self->mapping), mapped_bytes);
    self->padded_size = self->touched_to = 0;
    return !is_padded || ftruncate(self->file, (off_t)size) == 0;
}
