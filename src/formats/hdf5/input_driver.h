/* An HDF5 file driver that reads through a vsp_stream, so that checkpoints and shards know what has been read. Call
 * these within h5_enter(). */
#ifndef FORMATS_HDF5_INPUT_DRIVER_H
#define FORMATS_HDF5_INPUT_DRIVER_H

#include "formats/hdf5/h5.h"

typedef struct {
    uint64_t address;
    size_t size;
} file_extent;

/* As H5Fopen() for reading. The stream is of a plain file, and must outlive the result. */
hid_t h5_open_stream(const vsp_stream *stream);
/* For a dataset of such a file: where the chunk with that first value lies, and a bit for each filter that it hasn't
 * passed. The size is 0 if there is none. */
file_extent h5_find_chunk(hid_t dataset, const hsize_t *start, uint32_t *skipped);

#endif
