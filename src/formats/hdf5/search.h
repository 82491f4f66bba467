/* Finding tables in files that other programs have laid out. Call these within h5_enter(). */
#ifndef FORMATS_HDF5_SEARCH_H
#define FORMATS_HDF5_SEARCH_H

#include "formats/hdf5/column.h"

typedef enum {
    FOUND_ARRAY,   /* a dataset that isn't compound */
    FOUND_RECORDS, /* one that is */
    FOUND_GROUP,   /* a group with such arrays, other than single values */
    FOUND_FRAME,   /* a group that pandas has written */
    FOUND_PULSES,  /* a group of the NeXus class NXevent_data */
    FOUND_NOTHING
} found_kind;

typedef struct {
    char *path;
    found_kind kind;
} found_object;

#define FOUND(objects, index) (&g_array_index(objects, found_object, index))

/* A group counts whatever it has. */
found_kind h5_kind_of(hid_t object);
/* The file's objects, each by one of its paths, without those that PyTables and pandas keep for themselves. NULL if the
 * file is damaged. */
GArray *h5_search(hid_t file);
/* Their paths as a phrase, of which only the first few are spelt out. */
char *h5_list_paths(const GArray *objects);
/* The columns of a group, a frame or a dataset. The stream is as for h5_storage_new(). */
GPtrArray *h5_table_columns(hid_t file, const char *path, const vsp_stream *stream, vsp_error **error);
/* Adds a group's subgroups and compound datasets, as columns that can't be read. */
void h5_add_inner_tables(GPtrArray *columns, hid_t group);

#endif
