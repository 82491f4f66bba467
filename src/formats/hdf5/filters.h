/* The filters that chunks pass through, applied without HDF5 so that workers can do it side by side. The compressing
 * itself is the work of each format's own library. */
#ifndef FORMATS_HDF5_FILTERS_H
#define FORMATS_HDF5_FILTERS_H

#include <glib.h>
#include <hdf5.h>
#include <stdbool.h>

/* The numbers that The HDF Group has registered. */
enum {
    FILTER_LZF = 32000,
    FILTER_BLOSC = 32001,
    FILTER_LZ4 = 32004,
    FILTER_BITSHUFFLE = 32008,
    FILTER_ZSTD = 32015
};

typedef struct {
    H5Z_filter_t id;
    size_t count;
    unsigned values[8]; /* its settings, as the file has them */
} filter_step;

/* In the order in which they are applied when a chunk is written. */
typedef struct {
    int count;
    filter_step steps[2];
} filter_chain;

/* These three are for within h5_enter(), and take a dataset's creation properties. */

/* False if only HDF5 can undo its filters. */
bool filters_get(filter_chain *self, hid_t making);
bool filters_set(const filter_chain *self, hid_t making);
/* Before HDF5 itself reads the dataset: gives it those of the filters that it lacks. */
void filters_offer(hid_t making);

/* These two are thread-safe. */

/* `skipped` has a bit for each step that the chunk hasn't passed. False unless it gives just `size` bytes. */
bool filters_undo(const filter_chain *self, uint32_t skipped, const char *packed, size_t packed_size, char *to,
                  size_t size);
/* The chain must be one of gzip, zstd, LZ4 or Blosc, perhaps after a shuffle. NULL if memory has run out. */
GBytes *filters_apply(const filter_chain *self, const char *chunk, size_t size);

#endif
