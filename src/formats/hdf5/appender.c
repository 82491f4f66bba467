#include "formats/hdf5/appender.h"

struct appender {
    hid_t group, dataset;
    const vsp_column *column;
    size_t width, chunk_rows;
    hsize_t written; /* the dataset's rows */

    /* For numbers. */
    driver_file *file;
    compression packing;
    chunk_column *chunks;
    GArray *unindexed; /* the places of the chunks that follow the dataset's rows */
    size_t unused;     /* how many rows the last of those has room for and lacks */

    /* For text. */
    GArray *waiting; /* of vsp_text */
    GStringChunk *texts;
};

static filter_chain filters_of(const appender *self)
{
    const vsp_type number = self->column->type == VSP_RANGE ? VSP_UINT32 : self->column->type;

    return compression_filters(self->packing, vsp_type_size(number), self->chunk_rows * self->width);
}

static void clear_place(void *data)
{
    packed_chunk *packed = ((chunk_place *)data)->packed;

    if (packed)
        g_bytes_unref(packed->bytes);
    g_free(packed);
}

appender *appender_new(chunk_writer *writer, hid_t group, const vsp_column *column, compression packing)
{
    appender *self = g_new(appender, 1);
    size_t width = vsp_type_size(column->type) * column->length;

    *self = (appender){group, H5I_INVALID_HID, column, width, MAX(CHUNK_BYTES / width, 1), .file = writer->file};
    if (column->type == VSP_TEXT) {
        self->waiting = g_array_new(false, false, sizeof(vsp_text));
        self->texts = g_string_chunk_new(1 << 12);
    } else {
        self->packing = packing;
        self->chunks = chunk_column_new(writer, self->chunk_rows * width, filters_of(self));
        self->unindexed = g_array_new(false, false, sizeof(chunk_place));
        g_array_set_clear_func(self->unindexed, clear_place);
    }
    return self;
}

static hid_t uncached_access(void)
{
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);

    H5Pset_chunk_cache(access, 0, 0, 0);
    return access;
}

static bool create(appender *self, hsize_t rows, bool growing)
{
    const vsp_column *column = self->column;
    hsize_t shape[3], limits[3], chunk[3];
    int rank = h5_column_shape(column, rows, shape);

    h5_column_shape(column, growing ? H5S_UNLIMITED : rows, limits);
    h5_column_shape(column, self->chunk_rows, chunk);
    g_auto(h5_id) type = h5_type(column->type), space = H5Screate_simple(rank, shape, limits);
    g_auto(h5_id) making = H5Pcreate(H5P_DATASET_CREATE), access = uncached_access();
    const filter_chain filters = filters_of(self);
    if ((growing || (rows && filters.count)) &&
        (H5Pset_chunk(making, rank, chunk) < 0 || !filters_set(&filters, making)))
        return false;
    /* With a fill value, HDF5 would clear a chunk in memory of its own, and copy into that. */
    if (column->type != VSP_TEXT)
        H5Pset_fill_time(making, H5D_FILL_TIME_NEVER);
    H5Pset_obj_track_times(making, false);
    self->dataset = H5Dcreate2(self->group, column->name, type, space, H5P_DEFAULT, making, access);
    if (self->dataset < 0 || column->type < VSP_REFERENCE)
        return self->dataset >= 0;
    return h5_set_text(self->dataset, column->type == VSP_RANGE ? "range_into" : "reference_into",
                       column->target ? column->target : "");
}

/* Creates the dataset if need be, which then can't grow again if those rows are the last. */
static bool grow(appender *self, size_t rows, bool last)
{
    hsize_t total[3];

    h5_column_shape(self->column, self->written += rows, total);
    return self->dataset < 0 ? create(self, self->written, !last) : H5Dset_extent(self->dataset, total) >= 0;
}

static bool write_rows(appender *self, const void *values, size_t rows, bool last)
{
    hsize_t start[3] = {self->written}, shape[3];
    int rank = h5_column_shape(self->column, rows, shape);

    if (!grow(self, rows, last))
        return false;

    g_auto(h5_id) type = h5_type(self->column->type), memory = H5Screate_simple(rank, shape, NULL),
                  part = H5Dget_space(self->dataset);
    return !rows || (H5Sselect_hyperslab(part, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                     H5Dwrite(self->dataset, type, memory, part, H5P_DEFAULT, values) >= 0);
}

/* HDF5 can't be told where a chunk lies, so it is asked to write one. The driver gives it that address and skips the
 * write, without a look at the buffer. If `adopting` is still set afterwards, HDF5 has put the chunk elsewhere. */
static bool index_chunk(const appender *self, hsize_t first_row, haddr_t address)
{
    const hsize_t start[3] = {first_row};

    self->file->adopting = address;

    const bool adopted =
        H5Dwrite_chunk(self->dataset, H5P_DEFAULT, 0, start, self->chunk_rows * self->width, "") >= 0 &&
        !self->file->adopting;
    self->file->adopting = 0;
    return adopted;
}

static bool write_packed(const appender *self, hsize_t first_row, GBytes *packed)
{
    const hsize_t start[3] = {first_row};

    return packed && H5Dwrite_chunk(self->dataset, H5P_DEFAULT, 0, start, g_bytes_get_size(packed),
                                    g_bytes_get_data(packed, NULL)) >= 0;
}

bool appender_index(appender *self)
{
    const chunk_place *places = self->chunks ? (chunk_place *)self->unindexed->data : NULL;
    hsize_t row = self->written;
    guint count = 0;

    while (places && count < self->unindexed->len && (!places[count].packed || places[count].packed->is_ready))
        count++;
    if (!count)
        return true;

    bool indexed = grow(self, count * self->chunk_rows - self->unused, false);
    for (guint i = 0; indexed && i < count; i++, row += self->chunk_rows)
        indexed = places[i].packed ? write_packed(self, row, places[i].packed->bytes)
                                   : index_chunk(self, row, places[i].address);
    g_array_remove_range(self->unindexed, 0, count);
    return indexed;
}

static bool write_texts(appender *self, bool last)
{
    const bool written = write_rows(self, self->waiting->data, self->waiting->len / self->column->length, last);

    g_array_set_size(self->waiting, 0);
    g_string_chunk_clear(self->texts);
    return written;
}

static bool add_text(appender *self, const char *chars)
{
    g_array_append_vals(self->waiting, &(vsp_text){g_string_chunk_insert(self->texts, chars ? chars : "")}, 1);
    return self->waiting->len < self->chunk_rows * self->column->length || write_texts(self, false);
}

bool appender_add(appender *self, const void *values, size_t rows)
{
    if (self->chunks) {
        chunk_column_add(self->chunks, (chunk_values){values}, rows * self->width, self->unindexed);
        return true;
    }
    for (size_t i = 0; i < rows * self->column->length; i++) {
        if (!add_text(self, ((const vsp_text *)values)[i].chars))
            return false;
    }
    return true;
}

void appender_add_offsets(appender *self, const uint32_t *offsets, size_t count, uint64_t base)
{
    chunk_column_add(self->chunks, (chunk_values){offsets, true, base}, count * self->width, self->unindexed);
}

bool appender_adopt(appender *self, haddr_t address, size_t rows)
{
    size_t rest = 1;

    if (self->chunks)
        chunk_column_rest(self->chunks, &rest);
    if (rest || self->unused || rows > self->chunk_rows)
        return false;
    g_array_append_vals(self->unindexed, &(chunk_place){address}, 1);
    self->unused = self->chunk_rows - rows;
    return true;
}

GVariant *appender_save(const appender *self)
{
    if (self->chunks) {
        size_t size;
        const void *rest = chunk_column_rest(self->chunks, &size);
        return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, rest, size, 1);
    }

    g_autoptr(GString) joined = g_string_new(NULL);
    for (guint i = 0; i < self->waiting->len; i++)
        g_string_append_c(g_string_append(joined, g_array_index(self->waiting, vsp_text, i).chars), 0);
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, joined->str, joined->len, 1);
}

bool appender_resume(appender *self, GVariant *saved)
{
    size_t size;
    const char *bytes = g_variant_get_fixed_array(saved, &size, 1);

    if (H5Lexists(self->group, self->column->name, H5P_DEFAULT) > 0) {
        g_auto(h5_id) access = uncached_access();
        hsize_t shape[H5S_MAX_RANK];
        self->dataset = H5Dopen2(self->group, self->column->name, access);
        if (self->dataset < 0 || h5_shape(self->dataset, shape) < 0)
            return false;
        self->written = shape[0];
    }
    if (self->column->type != VSP_TEXT)
        return appender_add(self, bytes, size / self->width);

    g_autoptr(GArray) texts = g_array_new(false, false, sizeof(vsp_text));
    for (const char *end; size && (end = memchr(bytes, 0, size)); size -= (size_t)(end + 1 - bytes), bytes = end + 1)
        g_array_append_vals(texts, &(vsp_text){bytes}, 1);
    return appender_add(self, texts->data, texts->len / self->column->length);
}

/* HDF5 wants a whole chunk. A dataset's only one can be made to fit. */
static bool pack_rest(appender *self, const void *rest, size_t rows)
{
    const hsize_t first = self->written;

    self->chunk_rows = first ? self->chunk_rows : rows;

    const filter_chain filters = filters_of(self);
    g_autofree char *whole = memcpy(g_malloc0_n(self->chunk_rows, self->width), rest, rows * self->width);
    g_autoptr(GBytes) packed = filters_apply(&filters, whole, self->chunk_rows * self->width);
    return grow(self, rows, true) && write_packed(self, first, packed);
}

static bool write_rest(appender *self)
{
    size_t size;
    const void *rest = chunk_column_rest(self->chunks, &size);

    return appender_index(self) && (size && self->packing.filter ? pack_rest(self, rest, size / self->width)
                                                                 : write_rows(self, rest, size / self->width, true));
}

bool appender_finish(appender *self)
{
    bool written = self->chunks ? write_rest(self) : write_texts(self, true);
    hid_t dataset = self->dataset;

    self->dataset = H5I_INVALID_HID;
    return dataset >= 0 && H5Dclose(dataset) >= 0 && written;
}

void appender_free(appender *self)
{
    h5_close(self->dataset);
    g_clear_pointer(&self->chunks, chunk_column_free);
    g_clear_pointer(&self->unindexed, g_array_unref);
    g_clear_pointer(&self->waiting, g_array_unref);
    g_clear_pointer(&self->texts, g_string_chunk_free);
    g_free(self);
}
