/* One input of a join by time. It has a thread of its own, so that no input waits for another's bytes. That thread
 * hands over blocks of rows in order, and says how far they are complete. It is held back once it is far ahead. */
#ifndef STREAM_TIME_INPUT_H
#define STREAM_TIME_INPUT_H

#include "stream/staging.h"
#include "stream/time/lane.h"

/* Runs ascend, and times do within each. */
typedef struct {
    int64_t run, time;
} instant;

#define BEFORE_ALL ((instant){-1, 0})
#define AFTER_ALL ((instant){INT64_MAX, 0})

static inline bool is_before(instant a, instant b)
{
    return a.run != b.run ? a.run < b.run : a.time < b.time;
}

/* What the inputs and the reader's thread have in common. */
typedef struct {
    GMutex lock;
    GCond news; /* for the reader's thread */
} time_exchange;

typedef struct {
    vsp_source *source;
    GArray *tables; /* of timed_table */
    bool is_live;   /* its bytes may keep it waiting */
    uint64_t ahead_limit;
    int64_t silence_us; /* or 0 */
    bool skips_silence;
    GThread *thread;

    /* Its thread has these. The others may read the lanes' layouts once it is open. */
    source_reader reader;
    time_lane *lanes;
    guint lane_count;
    staging event;     /* the open one, for a source that doesn't give them in bulk */
    int64_t run;       /* or -1 */
    bool has_news;     /* since it last handed over */
    int64_t rested_us; /* when it may do so again */
    vsp_error *problem;

    /* The exchange's lock guards the rest. */
    time_exchange *exchange;
    GCond resumed;
    GQueue *ready;   /* blocks, for each lane */
    instant reached; /* all its earlier rows have been handed over */
    uint64_t held;   /* the bytes of the blocks that it has handed over, until they are freed */
    bool is_open, has_ended;
    bool lacks_runs;                  /* it has no column of them */
    int64_t first_run;                /* or -1 */
    vsp_error *error;                 /* why it has ended */
    int64_t quiet_since, quiet_until; /* the first and the last time that it has found no bytes, or both 0 */
    bool is_left_out;                 /* the job goes on without it, until it has rows again */
    /* The reader's thread sets these. */
    bool may_read, stops;
    bool is_awaited;  /* it may hand over once more, however much it holds */
    bool is_given_up; /* it is to hand over all that it has, and be left out */
} time_input;

/* Takes the array. Free it even if this fails. */
bool time_input_init(time_input *self, vsp_source *source, GArray *tables, time_exchange *exchange, vsp_error **error);
/* Stops its thread first. */
void time_input_clear(time_input *self);
/* A live input is opened by its thread, and reads on at once, since its sender may have to be rid of those bytes before
 * it can begin another input. Any other is open when this returns. */
bool time_input_start(time_input *self, vsp_error **error);
/* Its first file, or its type. Any thread may ask. */
const char *time_input_origin(const time_input *self);

/* These are called with the lock. */

/* Notes that blocks of that many bytes have been freed. */
void time_input_relieve(time_input *self, uint64_t bytes);
/* Whether it has had no bytes for as long as its key allows, counting from that time at the earliest. */
bool time_input_is_silent(const time_input *self, int64_t since_us);

#endif
