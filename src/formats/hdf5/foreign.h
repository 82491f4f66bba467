/* The HDF5 source, for a file that another program has laid out. It describes one of the file's tables as
 * vesper/columnar.h asks, and Vesper makes events of that. */
#ifndef FORMATS_HDF5_FOREIGN_H
#define FORMATS_HDF5_FOREIGN_H

#include <vesper/columnar.h>

#include "formats/hdf5/h5.h"

/* Call it within h5_enter(). It takes the file, which h5_open_stream() has opened from that stream. */
bool h5_describe_foreign(vsp_columnar_file *described, hid_t file, vsp_source *source, const vsp_stream *stream,
                         vsp_error **error);

#endif
