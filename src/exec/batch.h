/* One batch: its tables, and the count of its tasks that have yet to end. A batch is used again and again within a
 * round, so that its StarPU handles and its memory are too. */
#ifndef EXEC_BATCH_H
#define EXEC_BATCH_H

#include "exec/executor.h"

/* What a batch's size is meant to suit. It narrows the choice for the segments that may run anywhere. */
typedef enum {
    CUT_FOR_ANY,
    CUT_FOR_CORES,
    CUT_FOR_ACCELERATOR /* a core takes it only if no accelerator can */
} batch_cut;

typedef struct batch batch;
struct batch {
    executor *exec;
    const round_plan *round;
    uint64_t number;   /* among the run's batches */
    uint64_t position; /* the round's events before it */
    uint32_t events;
    vsp_event_id first;
    GArray *periods;    /* the first event of each run or block that it has, by the round's fold_grain */
    vsp_table **tables; /* by the plan's index */
    GPtrArray *notes;   /* the provenance of the payloads that it is the first to use */
    GArray *late;       /* of late_rows */
    bool saves_state;   /* factories save their state just before it */
    bool fetched;       /* it has ended well, and the round's `held` tables are on the host */

    /* These belong to whoever fills and consumes the batch. exec/ only resets them. */
    const struct input_range *range; /* NULL unless the source reads parts of the input */
    void *source_data;
    uint64_t source_bytes;
    batch_cut cut_for;
    device_set sized_for; /* the accelerator that it suits best, if it is cut for one */
    bool *failed;         /* by event: a factory has failed it, and the job goes on. NULL if there is no such event */

    /* What it has cost. */
    atomic_uint_fast64_t busy_ns, device_ns, task_count;
    atomic_bool was_split;
    uint64_t opened_ns;

    /* These are for exec/ alone. */
    vsp_table **set_aside;      /* by index: its own table, while a borrowed one stands in for that */
    atomic_uint *users;         /* by table, its maker included */
    vsp_payload **payloads;     /* by condition, where a factory reads it */
    GPtrArray *payloads_in_use; /* those, and the inputs of the ones that this batch derives */
    struct task **tasks;        /* by the round's segments */
    atomic_uint pending;
    void (*ended)(void *data, batch *self);
    void *ended_data;
};

/* Gives it the tables of the executor's round, but no tasks. batch_new() of exec.h makes one that can run. */
void batch_init(batch *self, executor *exec);
void batch_clear(batch *self);
/* Readies it for another use, with no events. */
void batch_reset(batch *self, uint64_t number);
/* For one that isn't in flight, so that its payloads can leave the cache. */
void batch_release_conditions(batch *self);

/* Whether the job has failed at or before it, so that its tasks are skipped. */
static inline bool batch_is_lost(const batch *self)
{
    return self->number >= self->exec->errors->failed_batch;
}

/* Whether it can go on with that event. If the event starts another run or block, that is noted in `periods`. */
bool batch_extend_to(batch *self, const vsp_event_id *next);
/* Fills `starts` with where the events of a scope start each run or block, and then their number. */
void batch_find_starts(const batch *self, const scope *of, vsp_level level, GArray *starts);

/* An empty table like its own of that index, whose transfers are counted with those. */
vsp_table *batch_new_table(const batch *self, unsigned index);
/* Lets a table of the program stand in for its own until batch_restore_tables(). */
void batch_borrow_table(batch *self, unsigned index, vsp_table *table);
/* Once it has been consumed: gives borrowed tables back, and replaces those that the program has kept. */
void batch_restore_tables(batch *self);
/* One user is done with that table. After the last, its memory is recycled. */
void batch_release_table(batch *self, unsigned index);
/* Counts `pending` down. After the last task the `held` tables are fetched, and then `ended` is called. */
void batch_task_ended(batch *self);

#endif
