/* Reading an HDF5 file's events ahead, in spans of consecutive ones. Workers read and unpack them.
 * Call these outside h5_enter(). */
#ifndef FORMATS_HDF5_SPAN_H
#define FORMATS_HDF5_SPAN_H

#include "formats/hdf5/input.h"

/* It holds until the next is taken. */
typedef struct {
    uint32_t count;
    vsp_event_id *ids;
    /* By the index that each table was declared with. The columns are there only if it has several events, so that a
     * large one needn't be copied. */
    const vsp_bulk_rows *tables;
    uint64_t bytes; /* of all its rows, as the source's key event_limit counts them */
} event_span;

typedef struct span_reader span_reader;

/* For the input's events from `done` to just before `end`. The input must outlive it. */
span_reader *span_reader_new(h5_input *input, uint64_t usual_bytes);
/* `self` may be NULL. */
void span_reader_free(span_reader *self);
/* There must be events left. NULL if the file is damaged or can't be read. */
const event_span *span_reader_next(span_reader *self, vsp_error **error);
/* For a span of one event: appends its rows of the input's index'th table. */
bool span_reader_append(span_reader *self, guint index, vsp_table *to, vsp_error **error);
/* As `bytes`, for one of the span's events. */
uint64_t span_reader_event_bytes(const span_reader *self, uint32_t event);

#endif
