/* A dataset that grows by whole chunks. One that never fills a chunk has just its true size. */
#ifndef FORMATS_HDF5_APPENDER_H
#define FORMATS_HDF5_APPENDER_H

#include "formats/hdf5/chunks.h"
#include "formats/hdf5/compression.h"

enum {
    CHUNK_BYTES = 1 << 18
};

typedef struct appender appender;

/* The writer, the group and the column must outlive it. Text is never compressed. */
appender *appender_new(chunk_writer *writer, hid_t group, const vsp_column *column, compression packing);
/* Text is copied at once. Numbers are read as chunk_column_add() says, so chunk_writer_hand_over() must follow, and
 * they need no h5_enter(). */
bool appender_add(appender *self, const void *values, size_t rows);
/* The same for a column of uint64_t, which gets `base` plus each offset. */
void appender_add_offsets(appender *self, const uint32_t *offsets, size_t count, uint64_t base);
/* After whole chunks, adds one with that many rows that lies in the file already. */
bool appender_adopt(appender *self, haddr_t address, size_t rows);
/* Enters all whole chunks in the dataset, whether or not they have been written yet. Of compressed ones, it writes
 * those before the first that isn't ready. */
bool appender_index(appender *self);

/* The rest are for when no work is under way. */

/* After appender_index(): the rows that aren't in the file yet, as a floating "ay". */
GVariant *appender_save(const appender *self);
/* For a new appender: goes on after the dataset, if there is one, and the saved rows. */
bool appender_resume(appender *self, GVariant *saved);
bool appender_finish(appender *self);
void appender_free(appender *self);

#endif
