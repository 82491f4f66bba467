/* The data frames that pandas stores, in its formats "table" and "fixed". Both keep the columns of one type together
 * in a block, and their names elsewhere. Call these within h5_enter(). */
#ifndef FORMATS_HDF5_PANDAS_H
#define FORMATS_HDF5_PANDAS_H

#include "formats/hdf5/column.h"

/* The dataset in a frame's group that has the rows, in the format "table". */
#define PANDAS_TABLE "table"

bool is_pandas_frame(hid_t group);
/* Adds the index, which is hidden unless it has a name, and then the frame's columns. The message is only the cause. */
bool pandas_add_columns(GPtrArray *columns, hid_t group, const vsp_stream *stream, vsp_error **error);

#endif
