/* Writing columns of numbers in whole chunks, on the workers and without HDF5. The sink's thread only cuts the rows
 * into pieces at the ends of chunks, and gives each chunk its address. A compressed chunk can't have one before its
 * size is known, so the worker leaves it in memory. */
#ifndef FORMATS_HDF5_CHUNKS_H
#define FORMATS_HDF5_CHUNKS_H

#include <stdatomic.h>

#include "formats/hdf5/driver.h"
#include "formats/hdf5/filters.h"

/* What one file's columns share. It starts as zeros but for the first two. */
typedef struct {
    vsp_sink *sink;
    driver_file *file;
    struct piece_list *open; /* the pieces that haven't been handed over, or NULL */
    GSList *spare_lists;
} chunk_writer;

/* A column's values. With `widens` they are uint32_t offsets, which become uint64_t and get `base` added. */
typedef struct {
    const void *first;
    bool widens;
    uint64_t base;
} chunk_values;

typedef struct {
    atomic_bool is_ready;
    GBytes *bytes; /* NULL if compressing has failed */
} packed_chunk;

/* Where a chunk goes once it has all its values. */
typedef struct {
    haddr_t address;
    packed_chunk *packed; /* NULL unless the column has filters. Whoever is given the place frees it */
} chunk_place;

typedef struct chunk_column chunk_column;

chunk_column *chunk_column_new(chunk_writer *writer, size_t chunk_bytes, filter_chain filters);
/* Once no work is under way. */
void chunk_column_free(chunk_column *self);
/* Adds values that take `size` bytes in the file, and appends the place of each chunk that they complete. They are
 * read from here on, until the work that chunk_writer_hand_over() defers has ended. */
void chunk_column_add(chunk_column *self, chunk_values values, size_t size, GArray *places);
/* Once no work is under way: the bytes after the last whole chunk. The pointer is never NULL. */
const void *chunk_column_rest(const chunk_column *self, size_t *size);

/* Defers the work on all pieces so far, or does it if that is little. */
void chunk_writer_hand_over(chunk_writer *self);
void chunk_writer_clear(chunk_writer *self);

#endif
