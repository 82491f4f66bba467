/* live/ owns sockets, and the inputs whose bytes come while the job runs. It knows nothing of events but their count,
 * and stream/ may call it.
 *
 * A live input comes in parts, each of which a source reads as it would a file: the connections of a sender, or the
 * files of a folder. One thread reads it at a time, as follows, and any thread may call what says so.
 *
 *     while (live_await(input, ...) > 0) {
 *         stream = live_open_part(input, error);
 *         ... read and free the stream ...
 *         live_end_part(input, events_so_far);
 *     }
 */
#ifndef LIVE_INPUT_H
#define LIVE_INPUT_H

#include "base/json.h"
#include "text/stream.h"

/* Its texts must outlive the input. docs/live.md says what they mean. */
typedef struct {
    const char *address;
    const char *section; /* the name of the source's */
    const char *folder;  /* that a relative path in the address starts from, or NULL */
    const char *topic, *record;
    bool reconnects, drops, takes_whole_files;
    uint64_t buffer, message_limit;
    double idle_seconds, settle_seconds;
} live_options;

/* Where something may be missing: between two connections, or after a last record that was cut short. */
typedef struct {
    int64_t since, until; /* in µs since 1970. The second is 0 if nothing has followed */
    uint64_t byte, first_event;
    uint64_t cut_bytes;
    char *reason;
} live_gap;

typedef struct live_input live_input;

/* These return what stream_supply's read() does. */
typedef struct {
    /* Waits up to that long for the next part, and returns 1 if it has begun. */
    ptrdiff_t (*await)(live_input *self, int milliseconds, vsp_error **error);
    vsp_stream *(*open_part)(live_input *self, vsp_error **error);
    /* Thread-safe: the bytes that have come and wait to be read. */
    uint64_t (*backlog)(live_input *self);
    /* Makes sure of what it has read or recorded, after the last part. */
    bool (*finish)(live_input *self, vsp_error **error);
    void (*clear)(live_input *self);
    bool has_gaps; /* between its parts */
} live_kind;

/* Each kind's own structure starts with this. */
struct live_input {
    const live_kind *kind;
    live_options options;
    bool is_replay; /* it reads a recording, so it has an end of its own */
    atomic_bool is_stopping, is_connected;
    atomic_uint_fast64_t parts, bytes;
    int64_t quiet_since; /* or 0 */
    vsp_error *failure;  /* what has ended it, and fails the job once the events so far are safe */

    live_gap ending;     /* of the open or latest part. Its `since` is 0 until that has ended */
    bool is_ending_open; /* the latest part has been left, and no other has begun */
    bool is_cut;         /* its last record is */
    uint64_t part_start; /* in `bytes` */

    GMutex lock; /* for the gaps */
    GArray *gaps;
};

void live_free(live_input *self);

/* Calls `waiting` as a stream does. Returns 1 if another part has begun, 0 if none will, or -1. */
int live_await(live_input *self, bool (*waiting)(void *data), void *data, vsp_error **error);
/* The first part may be opened without live_await(), unless it must be a whole file. Its first read then waits. */
vsp_stream *live_open_part(live_input *self, vsp_error **error);
/* Whether the open part's stream has been read to an end that may lie within a record. */
bool live_has_lost_sender(const live_input *self);
/* Says that the open part ends within a record, which `size` bytes are of. `reason` is a sentence, or NULL. */
void live_cut_short(live_input *self, uint64_t size, const char *reason);
void live_end_part(live_input *self, uint64_t events);
/* After the last read. Sets `failure` if it finds one. */
void live_finish(live_input *self);

/* Thread-safe: has the input end with what has arrived. */
void live_stop(live_input *self);
/* Thread-safe: copies the index'th gap, whose reason lasts as long as the input. False if there is none yet. */
bool live_get_gap(live_input *self, guint index, live_gap *gap);
/* Thread-safe: adds its members to an object of the summary. */
void live_summarise(live_input *self, JsonBuilder *json);
/* As in 2024-05-01T12:00:00.25Z, or "" for 0. The caller frees it. */
char *live_time_text(int64_t microseconds);

/* The rest is for the kinds. */

/* Makes one of that size, which is zero past this structure. */
void *live_alloc(const live_kind *kind, size_t size, const live_options *options);
/* Notes what a read has returned, and returns that. */
ptrdiff_t live_note_read(live_input *self, ptrdiff_t count);
/* Says that the open part has ended through a fault of the connection. */
void live_note_break(live_input *self, const vsp_error *cause);

#endif
