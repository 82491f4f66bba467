/* Memory for chunks, of the kind that Vesper recycles. Fresh pages of that size cost more than unpacking into them. */
#ifndef FORMATS_HDF5_BUFFER_H
#define FORMATS_HDF5_BUFFER_H

#include <glib.h>

#include <vesper/arrow.h>

/* It starts as zeros, and then holds one piece of memory. */
typedef struct ArrowArray chunk_buffer;

/* NULL if there is no memory. */
static inline char *chunk_buffer_allocate(chunk_buffer *self, uint64_t size)
{
    vsp_arrow_array_init(self, 0);
    return vsp_arrow_allocate_buffer(self, size, NULL);
}

static inline void chunk_buffer_clear(chunk_buffer *self)
{
    if (self->release)
        self->release(self);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(chunk_buffer, chunk_buffer_clear)

#endif
