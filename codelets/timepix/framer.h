/* From hits and triggers to events. It reads nothing of a hit but its time. Times are in ticks of 1.5625 ns. */
#ifndef TIMEPIX_FRAMER_H
#define TIMEPIX_FRAMER_H

#include "backlog.h"
#include "edge_choice.h"
#include "passage.h"

/* Where in a file a word is, for messages. The path must outlive the framer. */
typedef struct {
    const char *path;
    uint64_t offset; /* a byte, or a line */
    bool is_line;
} file_position;

/* The caller frees it. */
char *position_text(file_position at);

typedef struct {
    int64_t ticks;
    double ns;
} moment;

typedef struct {
    vsp_source *source;
    const char *path; /* of the latest word */
    int64_t slice, gap, late;
    int64_t block_ns;     /* or 0 */
    int64_t block_period; /* which of the clock's periods of that length the latest event starts in */
    bool uses_triggers;   /* triggers start events */
    int trigger_table;    /* the index of the table that lists triggers, or -1 */
    int raw_hits_table;   /* the same for the one that a join by time reads */

    edge_choice edges;
    int64_t seen;            /* hits before this, less `late`, have all come */
    int64_t earliest_in_row; /* the earliest time of the row of hits that is being added */
    bool has_hits, is_past_trigger;

    backlog hits;
    GArray *triggers; /* moments, ascending, of which events have taken `used_triggers` */
    guint used_triggers;
    uint64_t dropped_triggers; /* how many have been removed from the front of `triggers` */
    bool started, must_give;   /* the second: the open event is given even if it has no hits */
    moment start;
    int64_t floor; /* earlier hits belong to events that are gone */
    int64_t reach; /* how far past a cut its gap is looked for */
    vsp_event_id id;
} framer;

/* Clear it even if this fails. */
bool framer_init(framer *self, vsp_source *source, vsp_error **error);
void framer_clear(framer *self);
/* With `goes_on`, the next hits are in one row with these. */
bool framer_add_hits(framer *self, span hits, bool goes_on, file_position at, vsp_error **error);
/* `ticks` is its time without the fine step. */
bool framer_add_trigger(framer *self, uint64_t word, int64_t ticks, file_position at, vsp_error **error);
/* The kind of the edges that it keeps as triggers, or -1. */
int framer_kept_edge(const framer *self);
/* Whether adding a passage at once, with its zero at that time, gives just what adding its chunks in turn would. */
bool framer_accepts(const framer *self, const passage *next, int64_t zero);
void framer_add_passage(framer *self, const passage *next, int64_t zero, const char *path);

/* These return VSP_READ_END only if the job wants no more. */

/* Gives the source the events that are complete. */
vsp_read_result framer_give(framer *self, vsp_error **error);
/* Gives the source all events, since no more hits will come. */
vsp_read_result framer_finish(framer *self, vsp_error **error);
/* Finishes, and what follows is a new acquisition, whose events and triggers are numbered on. */
vsp_read_result framer_start_over(framer *self, file_position at, bool starts_file, vsp_error **error);

#endif
