#include "formats/hdf5/locator.h"

#include "formats/hdf5/input.h"

struct locator {
    hid_t dataset;
    uint64_t file_size;
    size_t width;
    uint64_t chunk_rows; /* a dataset without chunks counts as one */
    /* The last chunk that was looked up, which the next rows mostly start in. */
    uint64_t chunk;
    file_extent stored;
};

static bool is_in_file(hid_t dataset, const char *path)
{
    const size_t length = strlen(path);
    g_autofree char *name = g_malloc(length + 1);

    return H5Fget_name(dataset, name, length + 1) == (ssize_t)length && g_str_equal(name, path);
}

static bool has_type(hid_t dataset, vsp_type type)
{
    g_auto(h5_id) stored = H5Dget_type(dataset), native = h5_type(type);

    return type != VSP_TEXT && H5Tequal(stored, native) > 0;
}

/* 0 if it has no chunks of whole rows. */
static uint64_t rows_in_chunk(hid_t making, int rank, const hsize_t *shape)
{
    hsize_t chunk[H5S_MAX_RANK];

    return H5Pget_layout(making) == H5D_CHUNKED && !H5Pget_nfilters(making) &&
                   H5Pget_chunk(making, H5S_MAX_RANK, chunk) == rank &&
                   !memcmp(chunk + 1, shape + 1, (size_t)(rank - 1) * sizeof *chunk)
               ? chunk[0]
               : 0;
}

locator *locator_new(hid_t dataset, vsp_type type, const vsp_stream *stream)
{
    g_auto(h5_id) making = H5Dget_create_plist(dataset);
    hsize_t shape[H5S_MAX_RANK];
    const int rank = h5_shape(dataset, shape);
    locator made = {dataset, (uint64_t)vsp_stream_size(stream), vsp_type_size(type == VSP_RANGE ? VSP_UINT32 : type)};

    if (rank < 1 || !has_type(dataset, type) || !is_in_file(dataset, vsp_stream_path(stream)))
        return NULL;
    for (int i = 1; i < rank; i++)
        made.width *= shape[i];
    if (H5Pget_layout(making) == H5D_CONTIGUOUS && !H5Pget_external_count(making)) {
        made.chunk_rows = shape[0];
        made.stored = (file_extent){H5Dget_offset(dataset), H5Dget_storage_size(dataset)};
    } else {
        made.chunk_rows = rows_in_chunk(making, rank, shape);
        made.chunk = UINT64_MAX;
    }
    return made.chunk_rows && made.width ? g_memdup2(&made, sizeof made) : NULL;
}

void locator_free(locator *self)
{
    g_free(self);
}

static bool look_up(locator *self, uint64_t chunk)
{
    if (chunk != self->chunk) {
        self->chunk = chunk;
        self->stored = (file_extent){0};
        h5_find_chunk(self->dataset, chunk * self->chunk_rows, &self->stored.address, &self->stored.size);
    }
    return self->stored.size / self->width >= self->chunk_rows && self->stored.address < self->file_size &&
           self->stored.size <= self->file_size - self->stored.address;
}

bool locator_find(locator *self, uint64_t first, uint64_t rows, GArray *extents)
{
    const guint before = extents->len;

    for (uint64_t count; rows; first += count, rows -= count) {
        const uint64_t within = first % self->chunk_rows;
        if (!look_up(self, first / self->chunk_rows)) {
            g_array_set_size(extents, before);
            return false;
        }
        count = MIN(rows, self->chunk_rows - within);
        g_array_append_vals(extents, &(file_extent){self->stored.address + within * self->width, count * self->width},
                            1);
    }
    return true;
}
