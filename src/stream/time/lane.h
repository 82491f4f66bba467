/* One timed table as its input's thread sees it. Rows come in the input's order, and leave in blocks in the order of
 * their times, once no earlier one can come. */
#ifndef STREAM_TIME_LANE_H
#define STREAM_TIME_LANE_H

#include "job/timed.h"
#include "stream/source.h"
#include "stream/time/block.h"
#include "stream/time/clock.h"

typedef struct {
    vsp_source *source;
    timed_table table;
    guint index;          /* of the source's table */
    layout *layout;       /* the columns that the job has a use for, and then the aligned times */
    GArray *kept;         /* for each but the last, the uint32_t index of the source's column */
    uint32_t time_column; /* in the source's table */
    input_clock clock;
    int64_t lateness; /* or -1 if its source tells how far it has got */
    bool skips_late;

    time_block *waiting;
    bool is_in_order;
    uint32_t held_over; /* how many of those rows were there when the last block left */
    int64_t latest;     /* of the run's times so far */
    int64_t reached;    /* an earlier row is too late */
    size_t file;
    uint64_t rows_of_file;
} time_lane;

/* Before the source is opened: asks it for the table's times, and for what the job wants of the table. */
void lane_ask(vsp_source *source, const timed_table *table);
/* Once the source is open. Clear it even if this fails. */
bool lane_init(time_lane *self, vsp_source *source, const timed_table *table, vsp_error **error);
void lane_clear(time_lane *self);

/* Takes those rows of the columns of the source's table. */
bool lane_add(time_lane *self, const void *const *columns, uint32_t first, uint32_t rows, vsp_error **error);
/* As vsp_source_reach_time(). */
void lane_reach(time_lane *self, double time);
/* Whether enough rows have come to be worth a block. */
bool lane_is_due(const time_lane *self);
/* Sets `ready` to the rows before that time, or to NULL if there are none. */
bool lane_release(time_lane *self, int64_t time, time_block **ready, vsp_error **error);
/* For a new run, once all rows have been released. */
void lane_restart(time_lane *self);

enum {
    ROWS_A_BLOCK = 1 << 13
};

#endif
