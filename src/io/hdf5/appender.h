/* A dataset that grows by whole chunks. One that never fills a chunk is stored plainly, at its true size. */
#ifndef IO_HDF5_APPENDER_H
#define IO_HDF5_APPENDER_H

#include "io/hdf5/h5.h"

typedef struct appender appender;

/* The group and the column must outlive it. */
appender *appender_new(hid_t group, const vsp_column *column);
bool appender_add(appender *self, const void *values, size_t rows);
bool appender_finish(appender *self);
void appender_free(appender *self);

#endif
