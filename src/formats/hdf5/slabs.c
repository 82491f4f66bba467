#include "formats/hdf5/slabs.h"

#include "formats/hdf5/buffer.h"
#include "formats/hdf5/storage.h"

enum {
    LEAST_SLAB_BYTES = 256 << 10,
    MOST_BYTES_AHEAD = 64 << 20 /* but always one slab */
};

typedef struct {
    uint64_t index;
    unsigned users; /* the thread that loads it is one */
    bool is_loaded;
    char *bytes;
    chunk_buffer memory;
    vsp_error *error;
} slab;

struct slab_cache {
    h5_storage *storage;
    uint64_t rows, slab_rows;
    size_t row_bytes;

    GMutex lock; /* for the rest */
    GCond loaded;
    GPtrArray *slabs;
    uint64_t longest_read; /* in rows */
};

static void slab_free(void *data)
{
    slab *self = data;

    vsp_error_free(self->error);
    chunk_buffer_clear(&self->memory);
    g_free(self);
}

slab_cache *slab_cache_new(hid_t dataset, const vsp_stream *stream, uint64_t rows, size_t row_bytes)
{
    slab_cache *self = g_new0(slab_cache, 1);

    self->storage = h5_storage_new(dataset, stream);
    self->rows = rows;
    self->row_bytes = row_bytes;

    const uint64_t unit = h5_storage_unit(self->storage);
    self->slab_rows = unit * MAX(LEAST_SLAB_BYTES / row_bytes / unit, 1);
    self->slabs = g_ptr_array_new_with_free_func(slab_free);
    g_mutex_init(&self->lock);
    g_cond_init(&self->loaded);
    return self;
}

void slab_cache_free(slab_cache *self)
{
    h5_storage_free(self->storage);
    g_ptr_array_unref(self->slabs);
    g_mutex_clear(&self->lock);
    g_cond_clear(&self->loaded);
    g_free(self);
}

static uint64_t rows_in_slab(const slab_cache *self, uint64_t index)
{
    return MIN(self->slab_rows, self->rows - index * self->slab_rows);
}

/* The next five are called with the lock held. */

static slab *find(const slab_cache *self, uint64_t index)
{
    for (guint i = self->slabs->len; i--;) {
        if (((slab *)self->slabs->pdata[i])->index == index)
            return self->slabs->pdata[i];
    }
    return NULL;
}

/* One for each worker but the one that loads the slab in hand. There are two chores for each, and two more. */
static uint64_t slabs_ahead(const slab_cache *self)
{
    const uint64_t workers = vsp_chore_count() / 2 - 1;

    return CLAMP(MOST_BYTES_AHEAD / self->row_bytes / self->slab_rows, 1, MAX(workers, 2) - 1);
}

/* Reads come in the order of their rows, but for those that are under way together. */
static void drop_far_slabs(slab_cache *self, uint64_t first, uint64_t rows)
{
    self->longest_read = MAX(self->longest_read, rows);

    const uint64_t reach = self->longest_read * vsp_chore_count();
    const uint64_t lowest = (first - MIN(reach, first)) / self->slab_rows;
    const uint64_t highest = (first + rows + reach) / self->slab_rows + slabs_ahead(self);
    for (guint i = self->slabs->len; i--;) {
        const slab *one = self->slabs->pdata[i];
        if (!one->users && (one->index < lowest || one->index > highest))
            g_ptr_array_remove_index_fast(self->slabs, i);
    }
}

/* The caller becomes a user. */
static slab *load(slab_cache *self, uint64_t index)
{
    const uint64_t rows = rows_in_slab(self, index);
    slab *made = g_memdup2(&(slab){index, 1}, sizeof *made);

    g_ptr_array_add(self->slabs, made);
    g_mutex_unlock(&self->lock);
    made->bytes =
        rows <= SIZE_MAX / self->row_bytes ? chunk_buffer_allocate(&made->memory, rows * self->row_bytes) : NULL;
    if (made->bytes)
        h5_storage_read(self->storage, index * self->slab_rows, rows, made->bytes, &made->error);
    else
        vsp_error_set(&made->error, VSP_ERROR_SYSTEM, "there is no memory for its chunks.");
    g_mutex_lock(&self->lock);
    made->is_loaded = true;
    g_cond_broadcast(&self->loaded);
    return made;
}

/* Many reads want a large slab at the same time. In place of waiting, each but the first loads one that follows, so
 * that those are unpacked side by side. */
static slab *acquire(slab_cache *self, uint64_t index)
{
    slab *wanted = find(self, index);

    if (!wanted)
        return load(self, index);
    wanted->users++;

    const uint64_t last = MIN(index + slabs_ahead(self), (self->rows - 1) / self->slab_rows);
    for (uint64_t next = index + 1; !wanted->is_loaded && self->slab_rows > self->longest_read && next <= last;
         next++) {
        if (!find(self, next))
            load(self, next)->users--;
    }
    while (!wanted->is_loaded)
        g_cond_wait(&self->loaded, &self->lock);
    return wanted;
}

/* A constant size makes each copy one move. */
static inline void pick(char *restrict to, const char *restrict from, size_t count, size_t size, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * stride, size);
}

static void copy_part(char *to, const char *from, size_t count, row_part part)
{
    from += part.offset;
    if (part.size == part.stride)
        memcpy(to, from, count * part.size);
    else if (part.size == 1)
        pick(to, from, count, 1, part.stride);
    else if (part.size == 2)
        pick(to, from, count, 2, part.stride);
    else if (part.size == 4)
        pick(to, from, count, 4, part.stride);
    else if (part.size == 8)
        pick(to, from, count, 8, part.stride);
    else
        pick(to, from, count, part.size, part.stride);
}

/* The rows lie in one slab. If they are all of it, no other read needs that. */
static bool read_within(slab_cache *self, uint64_t first, uint64_t rows, row_part part, char *to, vsp_error **error)
{
    const uint64_t index = first / self->slab_rows;

    g_mutex_lock(&self->lock);
    slab *held = part.size == part.stride && rows == rows_in_slab(self, index) && !find(self, index)
                     ? NULL
                     : acquire(self, index);
    g_mutex_unlock(&self->lock);
    if (!held)
        return h5_storage_read(self->storage, first, rows, to, error);

    const bool fine = !held->error;
    if (fine)
        copy_part(to, held->bytes + first % self->slab_rows * self->row_bytes, rows * self->row_bytes / part.stride,
                  part);
    else
        vsp_error_set(error, vsp_error_get_code(held->error), "%s", vsp_error_message(held->error));
    g_mutex_lock(&self->lock);
    held->users--;
    g_mutex_unlock(&self->lock);
    return fine;
}

bool slab_cache_read(slab_cache *self, uint64_t first, uint64_t rows, row_part part, char *to, vsp_error **error)
{
    if (part.size == part.stride && h5_storage_unit(self->storage) == 1)
        return h5_storage_read(self->storage, first, rows, to, error);
    g_mutex_lock(&self->lock);
    drop_far_slabs(self, first, rows);
    g_mutex_unlock(&self->lock);
    for (uint64_t count; rows; first += count, rows -= count) {
        count = MIN(rows, self->slab_rows - first % self->slab_rows);
        if (!read_within(self, first, count, part, to, error))
            return false;
        to += count * self->row_bytes / part.stride * part.size;
    }
    return true;
}
