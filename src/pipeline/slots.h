/* The batches between the reader and the writer. A slot's tables and tasks serve one batch after another, and the
 * writer gets batches in their order however their tasks end. lanes.h decides when there is room for another. */
#ifndef PIPELINE_SLOTS_H
#define PIPELINE_SLOTS_H

#include "exec/exec.h"

typedef struct slots slots;

slots *slots_new(executor *exec);
void slots_free(slots *self);
const executor *slots_executor(const slots *self);
/* How many batches are usually under way. */
unsigned slots_count(const slots *self);
/* The batches of the run so far, which is also the number of the next. */
uint64_t slots_submitted(const slots *self);

/* For the reader. */

/* Waits for the slot of the next batch, and tells at how many of the source's bytes that should close. Unless it
 * `is_sized` by that, the limit only keeps it within the memory. NULL if the job has failed. */
batch *slots_take(slots *self, bool is_sized, uint64_t *limit);
/* Waits up to that long until slots_take() would return at once, and tells whether it would. */
bool slots_await_room(slots *self, bool is_sized, double seconds);
/* That batch is about to be submitted. */
void slots_fill(slots *self);
/* Waits until no batch is in flight, the job has failed, or that many seconds have passed. A negative time has no
 * limit. */
void slots_drain(slots *self, double seconds);
/* The round has no more batches. */
void slots_close(slots *self);

/* For the writer. */

/* Waits for the oldest batch to end, and gives it, or NULL if that time comes first. False once the round is closed and
 * has none left. */
bool slots_await_oldest(slots *self, uint64_t due_ns, batch **next);
/* Frees the slot of that batch. */
void slots_release(slots *self);
/* Once the reader has ended too: frees the round's batches, and opens for the next. */
void slots_end_round(slots *self);

/* For any thread. */

/* Makes a reader that waits look again whether the job has failed. */
void slots_wake(slots *self);

typedef struct {
    uint64_t submitted, consumed;
    /* If those differ, the rest describes the oldest batch in flight. */
    vsp_event_id first;
    uint32_t events;
    vsp_level phase;
} slots_view;

slots_view slots_look(slots *self);

#endif
