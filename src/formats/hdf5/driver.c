#include "formats/hdf5/driver.h"

typedef struct {
    H5FD_t base;
    driver_file *file;
} driven;

static driver_file *file_of(const H5FD_t *file)
{
    return ((const driven *)file)->file;
}

bool driver_check(vsp_output *output, vsp_error **error)
{
    return !output || vsp_output_write(output, 0, "", 0, error);
}

haddr_t driver_allocate(driver_file *file, size_t size)
{
    const haddr_t address = file->allocated;

    file->allocated = MAX(address + size, file->filled_end);
    return address;
}

static H5FD_t *open_file(const char *name G_GNUC_UNUSED, unsigned flags G_GNUC_UNUSED, hid_t access,
                         haddr_t limit G_GNUC_UNUSED)
{
    driven *self = g_new0(driven, 1);

    self->file = *(driver_file *const *)H5Pget_driver_info(access);
    return &self->base;
}

static herr_t close_file(H5FD_t *file)
{
    g_free(file);
    return 0;
}

/* HDF5's aggregators would take space for a chunk without asking allocate(). */
static herr_t list_features(const H5FD_t *file G_GNUC_UNUSED, unsigned long *features)
{
    *features = H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_DATA_SIEVE;
    return 0;
}

/* The superblock is allocated first, and so gets address 0. */
static haddr_t allocate(H5FD_t *file, H5FD_mem_t kind, hid_t transfer G_GNUC_UNUSED, hsize_t size)
{
    driver_file *self = file_of(file);

    return self->adopting && kind == H5FD_MEM_DRAW ? self->adopting : driver_allocate(self, size);
}

static haddr_t get_allocated(const H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED)
{
    return file_of(file)->allocated;
}

static herr_t set_allocated(H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED, haddr_t end)
{
    file_of(file)->allocated = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED)
{
    return file_of(file)->output ? vsp_output_size(file_of(file)->output) : 0;
}

/* After a write was lost, HDF5 would be given stale metadata. */
static herr_t read_bytes(H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED, hid_t transfer G_GNUC_UNUSED, haddr_t offset,
                         size_t size, void *bytes)
{
    vsp_output *output = file_of(file)->output;

    if (!output)
        memset(bytes, 0, size);
    return !output || (driver_check(output, NULL) && vsp_output_read(output, offset, bytes, size, NULL)) ? 0 : -1;
}

static herr_t write_bytes(H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED, hid_t transfer G_GNUC_UNUSED, haddr_t offset,
                          size_t size, const void *bytes)
{
    driver_file *self = file_of(file);

    if (offset && offset == self->adopting)
        self->adopting = 0;
    else if (self->output)
        vsp_output_write(self->output, offset, bytes, size, NULL);
    return 0;
}

/* Readers refuse a file that is shorter than what was allocated, and don't mind a longer one. */
static herr_t fit_size(H5FD_t *file, hid_t transfer G_GNUC_UNUSED, hbool_t closing G_GNUC_UNUSED)
{
    const driver_file *self = file_of(file);

    if (self->output && vsp_output_size(self->output) < self->allocated)
        vsp_output_write(self->output, self->allocated - 1, "", 1, NULL);
    return 0;
}

static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* of those for private use. It isn't stored in the file */
#endif
    .name = "vesper",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(driver_file *),
    .open = open_file,
    .close = close_file,
    .query = list_features,
    .alloc = allocate,
    .get_eoa = get_allocated,
    .set_eoa = set_allocated,
    .get_eof = get_size,
    .read = read_bytes,
    .write = write_bytes,
    .truncate = fit_size,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

bool driver_use(hid_t access, driver_file *file)
{
    static hid_t id = H5I_INVALID_HID;

    if (H5Iget_type(id) != H5I_VFL)
        id = H5FDregister(&driver);
    return H5Pset_driver(access, id, &file) >= 0;
}
