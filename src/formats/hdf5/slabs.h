/* Reading any rows of a dataset, from several threads, while each of its chunks is unpacked only once. It keeps slabs,
 * which are runs of rows that end with chunks, for as long as reads are near them. */
#ifndef FORMATS_HDF5_SLABS_H
#define FORMATS_HDF5_SLABS_H

#include "formats/hdf5/h5.h"

/* `size` bytes out of every `stride`, which divides the size of a row. */
typedef struct {
    size_t offset, size, stride;
} row_part;

typedef struct slab_cache slab_cache;

/* These two are as h5_storage_new() and h5_storage_free(). */
slab_cache *slab_cache_new(hid_t dataset, const vsp_stream *stream, uint64_t rows, size_t row_bytes);
void slab_cache_free(slab_cache *self);

/* Thread-safe. While other threads may read, it isn't for within h5_enter(). The message is only the cause. */
bool slab_cache_read(slab_cache *self, uint64_t first, uint64_t rows, row_part part, char *to, vsp_error **error);

#endif
