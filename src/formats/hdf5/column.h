/* The columns that a dataset holds: itself, or each member of its compound type. */
#ifndef FORMATS_HDF5_COLUMN_H
#define FORMATS_HDF5_COLUMN_H

#include "formats/hdf5/slabs.h"

typedef struct {
    char *name;
    char *unusable;              /* why it can't be read, to follow its name. Else NULL */
    bool is_hollow;              /* see h5_is_hollow() */
    vsp_type type;               /* the nearest to what is stored */
    int rank;                    /* 0 for a single value, which counts as one row */
    hsize_t shape[H5S_MAX_RANK]; /* the dataset's, and then those of arrays within its values */
    uint64_t length;             /* the values in a row */

    /* What the file's layout says of it. */
    bool is_hidden;      /* it is read only if the job names it */
    const char *format;  /* Arrow's, if that isn't its type's */
    const char *missing; /* a text that stands for none, or NULL */

    /* How it is read. */
    struct shared_dataset *dataset;
    row_part part;
    hid_t stored;       /* the type of one value */
    size_t value_bytes; /* and its size */
    bool is_plain;      /* that is how `type` lies in memory */
    hid_t picking;      /* in a dataset with parts of variable size, the type that has HDF5 give just this column */
} h5_column;

#define H5_COLUMN(columns, index) ((h5_column *)(columns)->pdata[index])

/* All but the last are for within h5_enter(). */

/* An empty array that owns its columns. */
GPtrArray *h5_columns_new(void);
/* Adds the dataset's columns. A member of a compound has its own name, and one of a nested compound both, with "_"
 * between. Any other dataset is one column, with the name given. The stream is as for h5_storage_new(). */
void h5_columns_add(GPtrArray *columns, hid_t dataset, const char *name, const vsp_stream *stream);
/* These two add another column under a new name, and one element of its array. */
h5_column *h5_columns_add_alias(GPtrArray *columns, const h5_column *model, const char *name);
h5_column *h5_columns_add_element(GPtrArray *columns, const h5_column *array, uint64_t element, const char *name);
h5_column *h5_columns_add_unusable(GPtrArray *columns, const char *name, const char *why);
h5_column *h5_columns_find(const GPtrArray *columns, const char *name);
void h5_column_refuse(h5_column *self, const char *format, ...) VSP_PRINTF(2);

/* Reads rows into memory as that type, and refuses values that it can't hold. Text is kept in `texts`. It is
 * thread-safe as slab_cache_read() is, and the message is only the cause. */
bool h5_column_read(const h5_column *self, vsp_type type, uint64_t first, uint64_t rows, void *to, GStringChunk *texts,
                    vsp_error **error);

#endif
