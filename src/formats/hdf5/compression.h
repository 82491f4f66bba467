/* The sink's key `compression`. */
#ifndef FORMATS_HDF5_COMPRESSION_H
#define FORMATS_HDF5_COMPRESSION_H

#include "formats/hdf5/filters.h"
#include "formats/hdf5/h5.h"

typedef struct {
    H5Z_filter_t filter; /* H5Z_FILTER_NONE for none */
    unsigned level;
} compression;

bool compression_parse(compression *self, const vsp_params *params, vsp_error **error);
/* The filters for chunks of that size, whose numbers have `width` bytes each. */
filter_chain compression_filters(compression self, size_t width, size_t chunk_bytes);

#endif
