/* An open file of the HDF5 source that has Vesper's own layout. Call these within h5_enter(). */
#ifndef FORMATS_HDF5_INPUT_H
#define FORMATS_HDF5_INPUT_H

#include "formats/hdf5/h5.h"

/* The indices of two columns of the events. */
enum {
    BLOCKS = 1,
    NUMBERS = 2
};

typedef struct {
    hid_t dataset;
} column;

typedef struct {
    const char *name;
    int index;
    hid_t offsets_id;
    GArray *columns, *schema;
    uint64_t rows, row_bytes;
    const void **staged; /* by column: its values for the events that are being given */
} table;

typedef struct {
    const char *path;
    bool is_later; /* it isn't the job's first file */
    bool has_signed_numbers;
    hid_t file, events[4];
    GPtrArray *tables;
    GStringChunk *names;
    uint64_t size; /* of the file */
    uint64_t count, done, end;
    void *attachment;
    const vsp_stream *stream;
    struct span_reader *spans; /* NULL until the first read */
} h5_input;

#define COLUMN_AT(table, index) (&g_array_index((table)->columns, column, index))
#define SCHEMA_AT(table, index) (&g_array_index((table)->schema, vsp_column, index))

/* input.c */

/* Whether a file is meant to have that layout, even if it is wrong in places. */
bool h5_has_own_layout(hid_t file);
/* Takes the file. The path and the stream must outlive it. The stream is NULL for a look at a later file's columns. */
h5_input *h5_input_open(hid_t file, const char *path, const vsp_stream *stream, vsp_error **error);
void h5_input_free(h5_input *self);
/* The input owns the table. */
table *h5_input_open_table(h5_input *self, const char *name, vsp_error **error);
/* Says how a dataset is wrong. Returns false. */
bool h5_input_damaged(const h5_input *self, const char *group, const char *name, const char *how, vsp_error **error);

/* input_tables.c: opens and declares the tables that the job has a use for. */
bool h5_input_add_tables(h5_input *self, vsp_source *source, vsp_error **error);

#endif
