/* A group of the NeXus class NXevent_data. What NeXus calls events are hits here, and each pulse is an event. */
#ifndef FORMATS_HDF5_NEXUS_H
#define FORMATS_HDF5_NEXUS_H

#include "formats/hdf5/column.h"

#define PULSE_TIMES "event_time_zero"

typedef struct {
    GPtrArray *columns; /* those that have a value for each pulse. They are hidden */
    uint64_t count, hits;
    const h5_column *index; /* each pulse's first hit */
    const h5_column *times; /* NULL unless there are some, and they have a unit */
    char *timeless;         /* why times that have a unit are of no use, to follow their name. Else NULL */
    int64_t unit_ns, start_ns;
} nexus_pulses;

/* These four are for within h5_enter(), while no other thread reads the columns. */

/* Moves the pulses' columns out of the group's. It must be cleared even if this fails. */
bool nexus_open(nexus_pulses *self, hid_t group, GPtrArray *columns, vsp_error **error);
void nexus_clear(nexus_pulses *self);
/* Cuts the pulses into runs of about `usual` hits or pulses. Appends the pulses of each, and its first hit. */
bool nexus_divide(const nexus_pulses *self, uint64_t usual, GArray *pulses, GArray *first_hits, vsp_error **error);
/* The length in ns of the unit of one of the group's datasets. 0 if it has none, or none of time. */
double nexus_unit_ns(hid_t group, const char *name);

/* These two are thread-safe. The first gives `count` + 1 positions among the hits. */
bool nexus_read_index(const nexus_pulses *self, uint64_t first, uint64_t count, int64_t *to, vsp_error **error);
/* In ns since 1970, in UTC. The message is only the cause. */
bool nexus_read_times(const nexus_pulses *self, uint64_t first, uint64_t count, int64_t *to, vsp_error **error);

#endif
