/* The one interface for sources of batches, and the one way to make a batch:
 *
 *     while (has_more && (next = reader_open(reader))) {
 *         if (reader_start_at(reader, next, &first_event, &valid, &error))
 *             ... fill the round's `given` tables with events that `valid` has, or use batch_borrow_table() ...
 *             ... count them in next->events and reader->events_read, and their bytes in next->source_bytes ...
 *         reader_submit(reader, next, error);
 *     }
 *
 * Only the reader's thread may call these while a round runs. */
#ifndef PIPELINE_READER_H
#define PIPELINE_READER_H

#include "exec/exec.h"
#include "pipeline/consumer.h"
#include "pipeline/range.h"
#include "pipeline/slots.h"

typedef struct {
    executor *exec;
    slots *slots;
    const GArray *consumers; /* of batch_consumer, while a round runs */

    atomic_bool interrupted; /* any thread may set it, to ask the source to stop early */
    bool cut_short;          /* input has been left unread because of that */
    atomic_uint_fast64_t
        events_read; /* in the latest round of events. The source counts them, and any thread may look */

    /* A source that reads parts of the input sets this before it starts a batch of another part. It must outlive the
     * run's cached batches. It is NULL for a source that reads everything in order. */
    const input_range *range;
    const input_range *last_range;
    uint64_t position; /* the round's events that have been submitted */
    boundaries boundaries;
    /* A source sets this if it closes each batch at `limit`, and not at a number of events. */
    bool heeds_limit;
    uint64_t limit; /* the source's bytes that the open batch should have, or at most may */
    /* The previous batch's sizes, from which those of the next are guessed. The rows are by given table. */
    uint32_t *last_rows, last_events;
    uint64_t last_bytes;
} reader;

/* A source makes all of a round's batches in one call. It returns early if reader_open() gives NULL. A round whose
 * source has no function has no events. */
typedef struct {
    void *data;
    void (*produce)(void *data, reader *into);
} batch_source;

/* Waits for a free slot, and returns its batch with the round's `given` tables empty and ready to be filled. Returns
 * NULL if the job has failed. */
batch *reader_open(reader *self);
/* Gives the batch the payloads of conditions for its first event, and tells which events those are valid for. The error
 * names the event. */
bool reader_start_at(reader *self, batch *next, const vsp_event_id *first, validity *valid, vsp_error **error);
/* Submits the batch's tasks, without waiting for them. It must follow every reader_open() that gave a batch. It takes
 * `error`, which fails the job at this batch unless it is NULL, and returns whether there was none. */
bool reader_submit(reader *self, batch *next, vsp_error *error);

/* Fails the job at the batch that is open, or else at the next. It takes the error, and does nothing if that is NULL.
 */
void reader_fail(reader *self, vsp_error *error);

/* Whether the source should stop because the run was interrupted. A range that has been begun is always finished. */
static inline bool reader_is_interrupted(reader *self)
{
    return self->cut_short |= self->interrupted && !self->range;
}

/* Where a round starts: after that many events, the last batch of which began with `latest`. */
typedef struct {
    uint64_t position;
    vsp_event_id latest;
} round_start;

/* Called before the reader's thread starts, once the executor has its round. */
void reader_begin_round(reader *self, round_start start, const GArray *consumers);
/* All that the reader's thread does in a round. */
void reader_run(reader *self, batch_source source);
/* The last two steps of that, for a round whose batches are made now and then. */
void reader_end_round(reader *self);
void reader_clear(reader *self);

#endif
