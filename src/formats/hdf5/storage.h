/* Getting a dataset's rows out of its file, as they are stored. Where it can, it asks HDF5 only where they lie, and
 * reads and unpacks them on the caller's thread. */
#ifndef FORMATS_HDF5_STORAGE_H
#define FORMATS_HDF5_STORAGE_H

#include "formats/hdf5/h5.h"

typedef struct h5_storage h5_storage;

/* These two are for within h5_enter(). The dataset's type has no variable parts, and must outlive it. The stream is the
 * one that h5_open_stream() has opened its file from, or NULL. */
h5_storage *h5_storage_new(hid_t dataset, const vsp_stream *stream);
void h5_storage_free(h5_storage *self);

/* How many rows are unpacked together, which is 1 where nothing is. */
uint64_t h5_storage_unit(const h5_storage *self);
/* Thread-safe. `first` is a multiple of the unit, and so is `rows` unless they end with the dataset. The message is
 * only the cause. */
bool h5_storage_read(const h5_storage *self, uint64_t first, uint64_t rows, char *to, vsp_error **error);

#endif
