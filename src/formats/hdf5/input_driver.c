#include "formats/hdf5/input_driver.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* HDF5 opens the files that this one links to with the same driver. */
typedef struct {
    H5FD_t base;
    const vsp_stream *stream;
    bool is_linked; /* and so not the stream's file */
    int file;
    haddr_t size, allocated;
} input;

/* Given this as its buffer, read_bytes() reads nothing, and notes here which bytes it was asked for. */
static file_extent described_read;

/* In the form that HDF5's own driver gives it, where h5_fail() finds it. */
static herr_t tell_reason(hid_t kind, const char *reason)
{
    H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_IO, kind, "error message = '%s'", reason);
    return -1;
}

/* The lock keeps it from a file that is being written. Where the file system has no locks, it goes on without. */
static H5FD_t *open_file(const char *name, unsigned flags G_GNUC_UNUSED, hid_t access, haddr_t limit G_GNUC_UNUSED)
{
    const vsp_stream *stream = *(const vsp_stream *const *)H5Pget_driver_info(access);
    int file = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (file >= 0 && (flock(file, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)) {
        input *self = g_new(input, 1);
        *self = (input){.stream = stream,
                        .is_linked = !g_str_equal(name, vsp_stream_path(stream)),
                        .file = file,
                        .size = (haddr_t)MAX(lseek(file, 0, SEEK_END), 0)};
        return &self->base;
    }
    tell_reason(H5E_CANTOPENFILE, file < 0 ? g_strerror(errno) : "a program is writing it");
    if (file >= 0)
        close(file);
    return NULL;
}

static herr_t close_file(H5FD_t *file)
{
    close(((input *)file)->file);
    g_free(file);
    return 0;
}

/* What open_file() gets for a linked file. HDF5 frees it. */
static void *copy_settings(H5FD_t *file)
{
    const vsp_stream **copy = H5allocate_memory(sizeof(vsp_stream *), false);

    if (copy)
        *copy = ((const input *)file)->stream;
    return copy;
}

static herr_t list_features(const H5FD_t *file G_GNUC_UNUSED, unsigned long *features)
{
    *features = H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_DATA_SIEVE;
    return 0;
}

static haddr_t get_allocated(const H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED)
{
    return ((const input *)file)->allocated;
}

static herr_t set_allocated(H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED, haddr_t end)
{
    ((input *)file)->allocated = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED)
{
    return ((const input *)file)->size;
}

static herr_t read_bytes(H5FD_t *file, H5FD_mem_t kind G_GNUC_UNUSED, hid_t transfer G_GNUC_UNUSED, haddr_t offset,
                         size_t size, void *bytes)
{
    const input *self = (input *)file;
    size_t done = 0;

    if (bytes == &described_read) {
        described_read.address = offset;
        described_read.size = size;
        return 0;
    }
    for (ptrdiff_t count = 1; count && done < size; done += (size_t)count) {
        char *to = (char *)bytes + done;
        count = !self->is_linked ? vsp_stream_read_at(self->stream, offset + done, to, size - done, NULL)
                                 : pread(self->file, to, size - done, (off_t)(offset + done));
        if (count < 0)
            return tell_reason(H5E_READERROR, g_strerror(errno));
    }
    memset((char *)bytes + done, 0, size - done);
    return 0;
}

static herr_t refuse_write(H5FD_t *file G_GNUC_UNUSED, H5FD_mem_t kind G_GNUC_UNUSED, hid_t transfer G_GNUC_UNUSED,
                           haddr_t offset G_GNUC_UNUSED, size_t size G_GNUC_UNUSED, const void *bytes G_GNUC_UNUSED)
{
    return -1;
}

static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 510, /* of those for private use */
#endif
    .name = "vesper-input",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(vsp_stream *),
    .fapl_get = copy_settings,
    .open = open_file,
    .close = close_file,
    .query = list_features,
    .get_eoa = get_allocated,
    .set_eoa = set_allocated,
    .get_eof = get_size,
    .read = read_bytes,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t h5_open_stream(const vsp_stream *stream)
{
    static hid_t id = H5I_INVALID_HID;
    g_auto(h5_id) access = H5Pcreate(H5P_FILE_ACCESS);

    if (H5Iget_type(id) != H5I_VFL)
        id = H5FDregister(&driver);
    return H5Pset_driver(access, id, (const void *)&stream) < 0 || !h5_keep_chunks(access)
               ? H5I_INVALID_HID
               : H5Fopen(vsp_stream_path(stream), H5F_ACC_RDONLY, access);
}

/* H5Dget_chunk_info_by_coord() would walk the whole index for each chunk. H5Dread_chunk() searches it, and hands the
 * caller's buffer straight to the driver, which so learns the address. */
file_extent h5_find_chunk(hid_t dataset, const hsize_t *start, uint32_t *skipped)
{
    described_read = (file_extent){0};
    return H5Dread_chunk(dataset, H5P_DEFAULT, start, skipped, &described_read) < 0 ? (file_extent){0} : described_read;
}
