/* Large pieces of memory, from which blocks are cut. A block that comes back joins its free neighbours. Nothing here
 * allocates a slab or touches its bytes, and the caller does the locking. */
#ifndef TABLE_SLABS_H
#define TABLE_SLABS_H

#include "base/base.h"

typedef struct {
    char *address;
    size_t size;
    void *handle; /* for whoever allocated it */
} slab;

/* All zeros is an empty one. */
typedef struct {
    GArray *gaps; /* in order of address */
    size_t bytes; /* of all its slabs */
} slabs;

void slabs_add(slabs *self, slab added);
/* Takes away one of which nothing is in use. False if there is none. */
bool slabs_remove_unused(slabs *self, slab *removed);

/* From the smallest gap that has room, or NULL. */
void *slabs_cut(slabs *self, size_t size, slab **from);
void slabs_put_back(slabs *self, void *address, size_t size, slab *from);

#endif
