/* Memory for decoded columns. It is used again, since the page faults of new memory cost as much as decompressing does.
 * Unlike the tables' pool it needs no runtime. Thread-safe. */
#ifndef ARROW_RECYCLED_H
#define ARROW_RECYCLED_H

#include "base/base.h"

/* Aligned for vectors, and not cleared. NULL if there is no memory. */
void *recycled_take(uint64_t size, vsp_error **error);
void recycled_give(void *memory);

#endif
