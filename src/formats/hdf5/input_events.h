/* The HDF5 source, for a file in Vesper's own layout: what the sink wrote, as events again. These are as the functions
 * of a vsp_source_type. */
#ifndef FORMATS_HDF5_INPUT_EVENTS_H
#define FORMATS_HDF5_INPUT_EVENTS_H

#include "formats/hdf5/input.h"

/* Call it within h5_enter(). It takes the file, which h5_open_stream() has opened from that stream. */
h5_input *h5_input_start(hid_t file, vsp_source *source, const vsp_stream *stream, vsp_error **error);
vsp_read_result h5_input_read(h5_input *self, vsp_source *source, vsp_error **error);
bool h5_input_divide(h5_input *self, uint64_t from, uint64_t until);
const void *h5_input_attachment(h5_input *self, size_t *size);
void h5_input_close(h5_input *self);

#endif
