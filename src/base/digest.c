#include "base/digest.h"

#include <errno.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    BUFFER_BYTES = 1 << 18
};

typedef struct {
    summed_range range;
    bool is_summed; /* else a thread is at it, outside the lock */
} entry;

struct file_digest {
    GMutex lock;
    GCond settled;
    GTree *entries; /* by their first byte. Those that touch become one */
    unsigned unsummed;
    file_stamp stamp;
};

static uint64_t in_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

file_stamp file_stamp_of(int file)
{
    struct stat status;

    if (fstat(file, &status) != 0)
        return (file_stamp){0};
    return (file_stamp){status.st_ino, (uint64_t)status.st_size, in_ns(status.st_mtim), in_ns(status.st_ctim)};
}

static int by_offset(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    const uint64_t one = *(const uint64_t *)a, other = *(const uint64_t *)b;

    return (one > other) - (one < other);
}

file_digest *digest_new(void)
{
    file_digest *self = g_new0(file_digest, 1);

    self->entries = g_tree_new_full(by_offset, NULL, NULL, g_free);
    return self;
}

void digest_free(file_digest *self)
{
    g_tree_unref(self->entries);
    g_free(self);
}

static entry *insert(file_digest *self, entry value)
{
    entry *made = g_memdup2(&value, sizeof value);

    g_tree_insert(self->entries, &made->range.from, made);
    return made;
}

static entry *entry_at(GTreeNode *node)
{
    return node ? g_tree_node_value(node) : NULL;
}

/* Takes the first bytes between the two that no entry has. NULL if there are none. */
static entry *reserve(file_digest *self, uint64_t from, uint64_t until)
{
    GTreeNode *next = g_tree_upper_bound(self->entries, &from);
    const entry *before = entry_at(next ? g_tree_node_previous(next) : g_tree_node_last(self->entries));

    from = before ? MAX(from, before->range.until) : from;
    for (; next && from < until && entry_at(next)->range.from == from; next = g_tree_node_next(next))
        from = entry_at(next)->range.until;
    if (from >= until)
        return NULL;
    self->unsummed++;
    return insert(self, (entry){{from, next ? MIN(until, entry_at(next)->range.from) : until}});
}

static void join_if_touching(file_digest *self, entry *first, entry *second)
{
    if (!first || !second || !first->is_summed || !second->is_summed || first->range.until != second->range.from)
        return;
    first->range.crc =
        crc32_combine(first->range.crc, second->range.crc, (z_off_t)(second->range.until - second->range.from));
    first->range.until = second->range.until;
    g_tree_remove(self->entries, &second->range.from);
}

static void settle(file_digest *self, entry *own, uint32_t crc)
{
    GTreeNode *node = g_tree_lookup_node(self->entries, &own->range.from);
    entry *before = entry_at(g_tree_node_previous(node)), *after = entry_at(g_tree_node_next(node));

    own->range.crc = crc;
    own->is_summed = true;
    join_if_touching(self, own, after);
    join_if_touching(self, before, own);
    if (!--self->unsummed)
        g_cond_broadcast(&self->settled);
}

void digest_add(file_digest *self, uint64_t offset, const void *bytes, size_t size)
{
    g_mutex_lock(&self->lock);
    for (entry *own; (own = reserve(self, offset, offset + size));) {
        const summed_range range = own->range;
        g_mutex_unlock(&self->lock);
        uint32_t crc = libdeflate_crc32(0, (const char *)bytes + (range.from - offset), range.until - range.from);
        g_mutex_lock(&self->lock);
        settle(self, own, crc);
    }
    g_mutex_unlock(&self->lock);
}

/* Bytes that one thread is summing may have been read and used by another, so it waits for them. */
GArray *digest_ranges(file_digest *self, file_stamp *stamp)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    GArray *ranges = g_array_new(false, false, sizeof(summed_range));

    while (self->unsummed)
        g_cond_wait(&self->settled, &self->lock);
    for (GTreeNode *node = g_tree_node_first(self->entries); node; node = g_tree_node_next(node))
        g_array_append_val(ranges, entry_at(node)->range);
    *stamp = self->stamp;
    return ranges;
}

void digest_adopt(file_digest *self, const GArray *ranges, const file_stamp *stamp)
{
    g_tree_remove_all(self->entries);
    for (guint i = 0; i < ranges->len; i++)
        insert(self, (entry){*AT(ranges, summed_range, i), true});
    self->stamp = *stamp;
}

bool digest_settle(file_digest *self, const summed_range *range)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    const entry *known = entry_at(g_tree_node_first(self->entries));

    return !memcmp(&(known ? known : insert(self, (entry){*range, true}))->range, range, sizeof *range);
}

bool digest_check(file_digest *self, int file, const char *path, bool is_opening, vsp_error **error)
{
    const file_stamp now = file_stamp_of(file);
    int64_t wrong = -1;

    if (file_stamps_agree(&now, &self->stamp))
        return true;

    file_stamp before;
    g_autoptr(GArray) ranges = digest_ranges(self, &before);
    bool is_resized = is_opening && before.changed_ns && before.size != now.size;
    if (!is_resized && !find_changed_range(file, ranges, &wrong))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "read", path);
    if (is_resized || wrong >= 0)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s has changed while the job ran. Run the job again once nothing writes that file.",
                             path);
    g_mutex_lock(&self->lock);
    self->stamp = now;
    g_mutex_unlock(&self->lock);
    return true;
}

/* An end of a range. */
typedef struct {
    uint64_t offset;
    guint range;
    bool opens;
} border;

/* Adds those bytes to the CRC, unless the file ends before them. */
static bool sum_on(int file, uint64_t from, uint64_t until, char *buffer, uint32_t *crc, bool *is_short)
{
    while (from < until && !*is_short) {
        ptrdiff_t count = pread(file, buffer, MIN(until - from, BUFFER_BYTES), (off_t)from);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        *is_short = !count;
        *crc = libdeflate_crc32(*crc, buffer, (size_t)count);
        from += (uint64_t)count;
    }
    return true;
}

/* One CRC runs over all the bytes that any range has. Where a range ends, it must be what it was where that began,
 * combined with the range's own. */
bool find_changed_range(int file, const GArray *ranges, int64_t *wrong)
{
    g_autoptr(GArray) borders = g_array_new(false, false, sizeof(border));
    g_autofree uint32_t *before = g_new0(uint32_t, ranges->len + 1);
    g_autofree char *buffer = g_malloc(BUFFER_BYTES);
    uint32_t crc = 0, depth = 0;
    bool is_short = false;

    for (guint i = 0; i < ranges->len; i++) {
        const summed_range *one = AT(ranges, summed_range, i);
        g_array_append_vals(borders, (border[]){{one->from, i, true}, {one->until, i, false}}, 2);
    }
    g_array_sort_with_data(borders, by_offset, NULL);
    *wrong = -1;
    for (guint i = 0; i < borders->len && *wrong < 0; i++) {
        const border *here = AT(borders, border, i);
        const summed_range *its = AT(ranges, summed_range, here->range);
        if (depth && !sum_on(file, here[-1].offset, here->offset, buffer, &crc, &is_short))
            return false;
        depth = here->opens ? depth + 1 : depth - 1;
        if (here->opens)
            before[here->range] = crc;
        else if (is_short || crc != crc32_combine(before[here->range], its->crc, (z_off_t)(its->until - its->from)))
            *wrong = here->range;
    }
    return true;
}
