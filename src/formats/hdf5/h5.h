/* formats/hdf5/ owns the HDF5 source, sink and format of payloads. It is a plugin on the public headers, so nothing
 * calls it but through those types. This header has what its files share, and docs/formats.md the format. */
#ifndef FORMATS_HDF5_H5_H
#define FORMATS_HDF5_H5_H

#include <glib.h>
#include <hdf5.h>
#include <string.h>

#include <vesper.h>

enum {
    FILE_FORMAT = 1
};

/* Those of files that are read. */
#define READ_EXTENSIONS ".h5;.hdf5;.hdf;.nxs;.nx5"

/* The data set in /provenance that holds a shard's record. */
#define ATTACHMENT "shard"

/* Any of HDF5's identifiers, for g_auto(). */
typedef hid_t h5_id;
void h5_close(hid_t id);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(h5_id, h5_close, H5I_INVALID_HID)

/* Most builds of HDF5 aren't thread-safe, so whatever calls it starts with `g_autoptr(h5_lock) held = h5_enter();`.
 * That may be nested. */
typedef GRecMutexLocker h5_lock;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(h5_lock, g_rec_mutex_locker_free)
h5_lock *h5_enter(void);
/* Whether the system has failed a read since then. What was looked for meanwhile may only seem to be missing. */
bool h5_has_misread(void);
/* Sets an error that ends in HDF5's own reason. Returns false. */
bool h5_fail(vsp_error **error, vsp_error_code code, const char *format, ...) VSP_PRINTF(3);
/* Sets an error that is only that reason. Returns false. */
bool h5_give_cause(vsp_error **error);

/* A column's dataset has its rows, then its length if that is over 1, then 2 for a range. Returns the rank. */
int h5_column_shape(const vsp_column *column, hsize_t rows, hsize_t shape[3]);
/* The caller closes the type. */
hid_t h5_type(vsp_type type);
/* The type that is nearest to one of HDF5's, or to a dataset's. 0 if there is none. */
vsp_type h5_nearest_type(hid_t type);
vsp_type h5_type_of(hid_t dataset);
/* These three refuse values that the type in memory can't hold. The last converts in place. */
bool h5_read_rows(hid_t dataset, hid_t type, hsize_t first, hsize_t rows, void *to);
bool h5_read(hid_t dataset, vsp_type type, hsize_t first, hsize_t rows, void *to);
bool h5_convert(hid_t from, vsp_type to, void *values, size_t count);
/* Makes the table own the text, if any, in those rows of one of its columns. */
void h5_keep_text(vsp_table *table, const vsp_column *column, void *values, size_t rows);

bool h5_set_text(hid_t object, const char *name, const char *text);
bool h5_set_number(hid_t object, const char *name, vsp_type type, const void *value);
/* These two return NULL or false if the attribute is missing. */
char *h5_get_text(hid_t object, const char *name);
bool h5_get_number(hid_t object, const char *name, double *value);

/* The names of all a group's members, and of its groups or datasets. The first is NULL if the group is damaged. */
GPtrArray *h5_links(hid_t group);
GPtrArray *h5_members(hid_t group, H5I_type_t kind);
/* Returns H5I_INVALID_HID if the member is missing, or of another kind. */
hid_t h5_open(hid_t group, const char *name, H5I_type_t kind);
/* Returns the rank, or -1. */
int h5_shape(hid_t dataset, hsize_t shape[H5S_MAX_RANK]);

/* A few bytes of HDF5 can claim any number of values, which then read as 0. */
#define HOLLOW "claims far more values than the file holds"

/* Whether it is over 512 MiB, and most of that was never written. */
bool h5_is_hollow(hid_t dataset);

/* Sets in a file's access properties that HDF5 keeps the last few chunks that it has unpacked, however large. */
bool h5_keep_chunks(hid_t access);

#endif
