/* A job's sink, and the file that it replaces only once the new one is complete. */
#ifndef STREAM_SINK_H
#define STREAM_SINK_H

#include "live/outlet.h"
#include "plan/plan.h"
#include "stream/deferred.h"
#include "stream/series.h"
#include "stream/source.h"
#include "stream/unfinished.h"

struct vsp_sink {
    const vsp_sink_type *type;
    const vsp_params *params;
    const char *path; /* NULL if its type writes no file */
    char *target;     /* the path, past any links, if the file is to be replaced */
    unfinished *file; /* what it writes in place of the target, if it has one */
    void *state;      /* its type's, while it is open */
    deferred_queue deferred;
    GString *provenance; /* as vsp_sink_provenance() gives it */

    /* NULL unless it has the key `new_file`. The target then only lends its name, and `state` is NULL between files. */
    file_series *series;

    /* For one whose path is an address. */
    outlet *outlet; /* while it is open */
    outlet_figures published;
    char *purpose;           /* what messages call it */
    uint32_t events_in_hand; /* in write() */

    atomic_bool is_stopping;  /* its run is, so it mustn't wait for receivers that have yet to come */
    atomic_bool is_cancelled; /* its run is, so it mustn't wait for the program or a receiver any longer */
    bool has_early_results;   /* it is being given results of blocks or runs that have ended while the input goes on */

    /* These are set once the plan is made. */
    GPtrArray *tables; /* of plan_table */
    vsp_level level;
    const char *configuration;
    const vsp_source *source;

    /* Other processes may write most of its file, as vsp_sink_type describes. These are set before it is opened. */
    bool is_filled;
    bool resumes_filling;  /* the unfinished file has rows of an earlier start of the job */
    uint64_t filled_inode; /* by which that file is known if it has got its final name */
};

/* Checks that its file can be written. The declaration must outlive it. */
vsp_sink *sink_new(const declared_sink *declared, vsp_error **error);
/* Removes what it has written, unless that was committed or suspended. */
void sink_free(vsp_sink *self);
/* Whether writing would destroy that file. */
bool sink_replaces(const vsp_sink *self, const char *path);

/* A sink that ranks fill only creates its file here. sink_open_filled() opens it once they have written up to `end`. */
bool sink_open(vsp_sink *self, vsp_error **error);
bool sink_open_filled(vsp_sink *self, uint64_t end, vsp_error **error);
/* Tells it which payload serves the next events. */
bool sink_note(vsp_sink *self, const vsp_provenance *record, vsp_error **error);
/* Whether it is open. A series keeps notes for its next file. */
bool sink_takes_notes(const vsp_sink *self);
/* These two are for a series, and their errors don't name the sink. The first comes before each write, and opens a file
 * for that event if there is none. The second completes the open file, and gives it its final name. */
bool sink_prepare_file(vsp_sink *self, const vsp_event_id *first, vsp_error **error);
bool sink_next_file(vsp_sink *self, vsp_error **error);
bool sink_close(vsp_sink *self, bool complete, vsp_error **error);
/* Gives the complete file its final name. */
bool sink_commit(vsp_sink *self, vsp_error **error);
/* Removes what is neither committed nor suspended. Until then, a sink that was committed can still be resumed. A series
 * completes its open file instead, since its events may not come again. */
void sink_discard(vsp_sink *self);

/* A series never can. Other sinks of results always can: they are given nothing before the last checkpoint. */
bool sink_can_resume(const vsp_sink *self);
/* Between batches: makes all that was written survive a kill, and returns the token to resume from. The one before
 * stays good until sink_saved() says that the checkpoint has the new one. */
GBytes *sink_save(vsp_sink *self, vsp_error **error);
void sink_saved(vsp_sink *self);
/* In place of sink_open(). If it fails, the file is kept. */
bool sink_resume(vsp_sink *self, GBytes *token, vsp_error **error);
/* Closes it at any stage, publishes nothing, and keeps the unfinished file: readable if `valid`, else only as far as a
 * token needs it. */
bool sink_suspend(vsp_sink *self, bool valid, vsp_error **error);
/* The file that is being written or was kept, or NULL. */
const char *sink_unfinished_path(const vsp_sink *self);

/* Puts the sink's name and file in front of the error. Returns false. */
bool sink_blame(const vsp_sink *self, vsp_error **error);

#endif
