#include "formats/hdf5/storage.h"

#include <errno.h>
#include <inttypes.h>

#include "formats/hdf5/buffer.h"
#include "formats/hdf5/filters.h"
#include "formats/hdf5/input_driver.h"

typedef enum {
    BY_LIBRARY, /* one thread at a time */
    IN_PLACE,   /* whole rows lie in the stream's file as they are */
    BY_CHUNKS
} access_kind;

struct h5_storage {
    hid_t dataset;
    const vsp_stream *stream; /* NULL unless the dataset is in that very file */
    access_kind access;
    int rank;
    hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK]; /* a dataset without chunks counts as one */
    size_t value_bytes, row_bytes, chunk_bytes;
    uint64_t unit;
    bool has_chunks, splits_rows;
    file_extent whole; /* if it has no chunks */
    filter_chain filters;
};

/* A chunk that is to be read. */
typedef struct {
    file_extent stored;
    uint32_t skipped; /* a bit for each filter that it hasn't passed */
    char *bytes;      /* NULL if they are yet to be read */
} found_chunk;

static bool is_in_file(hid_t dataset, const char *path)
{
    const size_t length = strlen(path);
    g_autofree char *name = g_malloc(length + 1);

    return H5Fget_name(dataset, name, length + 1) == (ssize_t)length && g_str_equal(name, path);
}

static access_kind study_chunks(h5_storage *self, hid_t making)
{
    unsigned options = 0;

    self->has_chunks = true;
    self->chunk_bytes = self->value_bytes;
    for (int i = 0; i < self->rank; i++) {
        self->splits_rows |= i && self->chunk[i] != self->shape[i];
        if (!self->chunk[i] || !g_size_checked_mul(&self->chunk_bytes, self->chunk_bytes, self->chunk[i]))
            return BY_LIBRARY;
    }
    if (!H5Pget_nfilters(making) && !self->splits_rows)
        return self->stream ? IN_PLACE : BY_LIBRARY;
    self->unit = *self->chunk;
    return filters_get(&self->filters, making) && H5Pget_chunk_opts(making, &options) >= 0 && !options ? BY_CHUNKS
                                                                                                       : BY_LIBRARY;
}

h5_storage *h5_storage_new(hid_t dataset, const vsp_stream *stream)
{
    g_auto(h5_id) making = H5Dget_create_plist(dataset), type = H5Dget_type(dataset);
    h5_storage *self = g_new(h5_storage, 1);
    const H5D_layout_t layout = H5Pget_layout(making);

    *self = (h5_storage){dataset, stream && is_in_file(dataset, vsp_stream_path(stream)) ? stream : NULL, .unit = 1};
    self->rank = h5_shape(dataset, self->shape);
    self->row_bytes = self->value_bytes = H5Tget_size(type);
    for (int i = 1; i < self->rank; i++)
        self->row_bytes *= self->shape[i];
    if (self->rank > 0 && layout == H5D_CHUNKED && H5Pget_chunk(making, H5S_MAX_RANK, self->chunk) == self->rank) {
        self->access = study_chunks(self, making);
    } else if (self->rank > 0 && layout == H5D_CONTIGUOUS && self->stream && !H5Pget_external_count(making)) {
        self->access = IN_PLACE;
        *self->chunk = *self->shape;
        self->whole = (file_extent){H5Dget_offset(dataset), H5Dget_storage_size(dataset)};
    }
    return self;
}

void h5_storage_free(h5_storage *self)
{
    g_free(self);
}

uint64_t h5_storage_unit(const h5_storage *self)
{
    return self->unit;
}

static bool read_by_library(const h5_storage *self, uint64_t first, uint64_t rows, char *to, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    g_auto(h5_id) type = H5Dget_type(self->dataset);

    return h5_read_rows(self->dataset, type, first, rows, to) || h5_give_cause(error);
}

static bool read_extent(const h5_storage *self, file_extent extent, char *to, vsp_error **error)
{
    const ptrdiff_t count = vsp_stream_read_at(self->stream, extent.address, to, extent.size, NULL);

    return count == (ptrdiff_t)extent.size ||
           vsp_error_set(error, VSP_ERROR_DATA, "%s.", count < 0 ? g_strerror(errno) : "the file has shrunk");
}

static bool lies_in_file(const h5_storage *self, file_extent extent)
{
    const uint64_t size = (uint64_t)vsp_stream_size(self->stream);

    return extent.size && extent.address < size && extent.size <= size - extent.address;
}

/* False if some of the rows aren't stored. */
static bool find_extents(const h5_storage *self, uint64_t first, uint64_t rows, GArray *extents)
{
    g_autoptr(h5_lock) held = self->has_chunks ? h5_enter() : NULL;

    for (uint64_t count; rows; first += count, rows -= count) {
        const uint64_t within = first % *self->chunk;
        const hsize_t start[H5S_MAX_RANK] = {first - within};
        const file_extent stored = self->has_chunks ? h5_find_chunk(self->dataset, start, &(uint32_t){0}) : self->whole;
        if (!lies_in_file(self, stored) || stored.size / self->row_bytes < *self->chunk)
            return false;
        count = MIN(rows, *self->chunk - within);

        const file_extent next = {stored.address + within * self->row_bytes, count * self->row_bytes};
        file_extent *last = extents->len ? &g_array_index(extents, file_extent, extents->len - 1) : NULL;
        if (last && last->address + last->size == next.address)
            last->size += next.size;
        else
            g_array_append_val(extents, next);
    }
    return true;
}

static bool read_in_place(const h5_storage *self, uint64_t first, uint64_t rows, char *to, vsp_error **error)
{
    g_autoptr(GArray) extents = g_array_new(false, false, sizeof(file_extent));

    if (!find_extents(self, first, rows, extents))
        return read_by_library(self, first, rows, to, error);
    for (guint i = 0; i < extents->len; to += g_array_index(extents, file_extent, i++).size) {
        if (!read_extent(self, g_array_index(extents, file_extent, i), to, error))
            return false;
    }
    return true;
}

/* Moves on to the next chunk, with the last index varying fastest. */
static void advance(const h5_storage *self, hsize_t *start)
{
    int i = self->rank - 1;

    for (start[i] += self->chunk[i]; i && start[i] >= self->shape[i]; start[i] += self->chunk[i])
        start[i--] = 0;
}

static bool find_chunk(const h5_storage *self, const hsize_t *start, found_chunk *found)
{
    hsize_t size = 0;

    if (self->stream)
        return lies_in_file(self, found->stored = h5_find_chunk(self->dataset, start, &found->skipped));
    if (H5Dget_chunk_storage_size(self->dataset, start, &size) < 0)
        return false;
    found->bytes = g_try_malloc(found->stored.size = size);
    return found->bytes && H5Dread_chunk(self->dataset, H5P_DEFAULT, start, &found->skipped, found->bytes) >= 0;
}

/* False if some aren't stored. */
static bool find_chunks(const h5_storage *self, uint64_t first, uint64_t rows, GArray *chunks)
{
    g_autoptr(h5_lock) held = h5_enter();

    for (hsize_t start[H5S_MAX_RANK] = {first}; *start < first + rows; advance(self, start)) {
        g_array_set_size(chunks, chunks->len + 1);
        if (!find_chunk(self, start, &g_array_index(chunks, found_chunk, chunks->len - 1)))
            return false;
    }
    return true;
}

/* Copies the part of a chunk that is within the dataset, from dimension `i` on. The strides are those of that
 * dimension. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
static void place(const h5_storage *self, const hsize_t *start, int i, const char *from, size_t from_stride, char *to,
                  size_t to_stride)
{
    const size_t count = MIN(self->chunk[i], self->shape[i] - start[i]);

    if (i == self->rank - 1 || !self->splits_rows) {
        memcpy(to, from, count * to_stride);
        return;
    }

    const size_t from_inner = from_stride / self->chunk[i + 1], to_inner = to_stride / self->shape[i + 1];
    for (size_t k = 0; k < count; k++)
        place(self, start, i + 1, from + k * from_stride, from_inner, to + k * to_stride + start[i + 1] * to_inner,
              to_inner);
}

/* `to` is where the chunk's first row goes. */
static bool unpack(const h5_storage *self, const found_chunk *found, const hsize_t *start, char *to, vsp_error **error)
{
    const bool is_read = found->bytes, is_whole = !self->splits_rows && *self->chunk <= *self->shape - *start;
    g_auto(chunk_buffer) for_packed = {0}, for_plain = {0};
    char *packed = is_read ? found->bytes : chunk_buffer_allocate(&for_packed, found->stored.size);
    char *plain = is_whole ? NULL : chunk_buffer_allocate(&for_plain, self->chunk_bytes);

    if (!packed || (!is_whole && !plain))
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for a chunk of %zu bytes.",
                             self->chunk_bytes);
    if (!is_read && !read_extent(self, found->stored, packed, error))
        return false;
    if (!filters_undo(&self->filters, found->skipped, packed, found->stored.size, is_whole ? to : plain,
                      self->chunk_bytes))
        return vsp_error_set(error, VSP_ERROR_DATA, "the chunk from row %" PRIu64 " on is damaged.", (uint64_t)*start);
    if (!is_whole)
        place(self, start, 0, plain, self->chunk_bytes / *self->chunk, to, self->row_bytes);
    return true;
}

static void clear_chunk(void *data)
{
    g_free(((found_chunk *)data)->bytes);
}

/* HDF5 knows what stands in for a chunk that was never written. */
static bool read_by_chunks(const h5_storage *self, uint64_t first, uint64_t rows, char *to, vsp_error **error)
{
    g_autoptr(GArray) chunks = g_array_new(false, true, sizeof(found_chunk));
    hsize_t start[H5S_MAX_RANK] = {first};

    g_array_set_clear_func(chunks, clear_chunk);
    if (!find_chunks(self, first, rows, chunks))
        return read_by_library(self, first, rows, to, error);
    for (guint i = 0; i < chunks->len; i++, advance(self, start)) {
        if (!unpack(self, &g_array_index(chunks, found_chunk, i), start, to + (*start - first) * self->row_bytes,
                    error))
            return false;
    }
    return true;
}

bool h5_storage_read(const h5_storage *self, uint64_t first, uint64_t rows, char *to, vsp_error **error)
{
    if (self->access == BY_LIBRARY)
        return read_by_library(self, first, rows, to, error);
    return (self->access == IN_PLACE ? read_in_place : read_by_chunks)(self, first, rows, to, error);
}
