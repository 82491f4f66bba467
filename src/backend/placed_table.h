/* Where a table lies on a device, for one attempt. */
#ifndef BACKEND_PLACED_TABLE_H
#define BACKEND_PLACED_TABLE_H

#include "recipe/recipe.h"

typedef struct {
    vsp_address start;
    uint32_t capacity;
    uint32_t rows;    /* that it has at most */
    uint32_t learned; /* see OF_LEARNED */
} placed_table;

static inline vsp_address address_plus(vsp_address start, uint64_t bytes)
{
    return (vsp_address){start.buffer, start.offset + bytes};
}

/* `before` is the bytes of a row that are stored before the column. With a whole row's, this is the offsets' address.
 */
static inline vsp_address column_address(const placed_table *table, uint32_t before)
{
    return address_plus(table->start, (uint64_t)table->capacity * before);
}

#endif
