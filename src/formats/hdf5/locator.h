/* Where a dataset's rows lie in its file, so that any thread can read them without HDF5. Call these within h5_enter().
 */
#ifndef FORMATS_HDF5_LOCATOR_H
#define FORMATS_HDF5_LOCATOR_H

#include "formats/hdf5/h5.h"

typedef struct {
    uint64_t address;
    size_t size;
} file_extent;

typedef struct locator locator;

/* The dataset is of a file that h5_open_stream() has opened from that stream, and must outlive it. NULL unless the
 * values are in that very file, and there as that type has them in memory: with no filter, and in whole rows. */
locator *locator_new(hid_t dataset, vsp_type type, const vsp_stream *stream);
void locator_free(locator *self);
/* Appends the extents of those rows. False, and it appends none, if some of them aren't stored. */
bool locator_find(locator *self, uint64_t first, uint64_t rows, GArray *extents);

#endif
