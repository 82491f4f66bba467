/* One timed table as the reader's thread sees it: its rows in order, from which slices are cut. */
#ifndef STREAM_TIME_TRACK_H
#define STREAM_TIME_TRACK_H

#include "stream/time/input.h"

/* A row, or the end of its block. */
typedef struct {
    guint block;
    uint32_t row;
} track_place;

typedef struct {
    GPtrArray *blocks;
    track_place wide; /* earlier rows are done with */
    track_place own;  /* earlier rows have been in their own slice */
    instant last;     /* of the latest row that it has taken */
    int64_t run;
    uint64_t rows_before;      /* of that run, before `wide` */
    uint64_t freed_bytes;      /* of blocks, which its input hasn't been told of */
    int own_table, wide_table; /* among the job's source's, or -1 */
} time_track;

void track_init(time_track *self);
void track_clear(time_track *self);
/* Takes a block. Returns how many of its rows it leaves out, for being before `given` or before those that it has. */
uint32_t track_take(time_track *self, time_block *block, instant given);
/* Of the first row that hasn't been in its own slice, or AFTER_ALL. */
instant track_next(const time_track *self);
/* Adds its rows to the open event, which is that slice. */
bool track_cut(time_track *self, vsp_source *source, instant start, int64_t length, int64_t overlap, vsp_error **error);

#endif
