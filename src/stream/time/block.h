/* Rows of one timed table and one run, on their way from an input to the slices. One thread uses a block at a time. */
#ifndef STREAM_TIME_BLOCK_H
#define STREAM_TIME_BLOCK_H

#include "table/layout.h"

typedef struct {
    const layout *layout; /* its last column has the aligned times */
    int64_t run;
    uint32_t rows, capacity;
    char *memory;
    GStringChunk *texts; /* NULL until it has any */
    uint64_t text_bytes;
} time_block;

/* It has no memory yet. The layout must outlive it. */
time_block *block_new(const layout *columns);
void block_free(time_block *self);

static inline void *block_at(const time_block *self, uint32_t column, size_t row)
{
    return self->memory + (size_t)self->capacity * self->layout->before[column] + row * self->layout->widths[column];
}

static inline int64_t *block_times(const time_block *self)
{
    return block_at(self, self->layout->schema.count - 1, 0);
}

/* What it takes of the machine's memory. */
uint64_t block_bytes(const time_block *self);
/* Makes room for that many rows more. */
bool block_reserve(time_block *self, size_t rows, vsp_error **error);
/* Copies a column's values, with their text, to that many rows after the last. The caller then counts them in. */
void block_fill(time_block *self, uint32_t column, const void *values, size_t rows);
/* Adds the rows that the other has from that one on. */
bool block_add_rest(time_block *self, const time_block *other, uint32_t first, vsp_error **error);
/* Orders the rows by time, and keeps the order of equal ones. */
bool block_sort(time_block *self, vsp_error **error);
/* Of rows in order, the first from `from` on that isn't before that time, or their end. */
uint32_t block_find(const time_block *self, uint32_t from, int64_t time);

#endif
