/* Has the workers read a columnar file's groups ahead, within a bound on memory. One thread uses it at a time. */
#ifndef ARROW_READ_AHEAD_H
#define ARROW_READ_AHEAD_H

#include "arrow/group.h"

/* A group of the file that has rows. */
typedef struct {
    size_t index;
    uint64_t first_row, rows;
} row_group;

/* What all open files of one source have under way. */
typedef struct {
    uint64_t room; /* in bytes, or 0 to go by the workers */
    unsigned under_way;
    uint64_t taken, latest_bytes;
} reading_load;

/* Whether one more group may be read ahead. */
bool reading_load_has_room(const reading_load *self);

typedef struct {
    const vsp_columnar_file *file;
    const mapping *fields;
    vsp_event_id usual; /* that of the file's first row, as far as its fields don't say */
    /* It reads from `first` to just before `end`, and ahead only until `likely_end`. */
    const row_group *first, *likely_end, *end;
    reading_load *load;
} reading_plan;

typedef struct read_ahead read_ahead;

/* What the plan points to must outlive it. NULL if a group claims more than the machine's memory. */
read_ahead *read_ahead_new(const reading_plan *plan, vsp_error **error);
/* `self` may be NULL. */
void read_ahead_free(read_ahead *self);
/* Starts as many groups as there is room for. Returns whether that was all that are left. */
bool read_ahead_start(read_ahead *self);
/* Sets `next` to a group for the caller to release, or to NULL after the last. The message doesn't name the file. */
bool read_ahead_next(read_ahead *self, event_group **next, vsp_error **error);

#endif
