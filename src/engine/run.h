/* A plan under way. The reader's thread fills batches and submits each one's whole graph; StarPU's workers run the
 * tasks; the writer's thread takes the batches in order and frees their places. */
#ifndef ENGINE_RUN_H
#define ENGINE_RUN_H

#include "engine/pace.h"
#include "graph/plan.h"

#define NO_BATCH UINT64_MAX

typedef struct batch batch;
typedef struct task task;

/* A factory in this run. */
typedef struct {
    vsp_run *run;
    factory *factory;
    struct starpu_codelet on_cpu, deciding, attempting;
    _Atomic device_set ready; /* its kernels have compiled there */
    atomic_bool warned;
    atomic_uint_fast64_t tasks[MOST_DEVICES], fallbacks, retries, ns;
} stage;

struct batch {
    vsp_run *run;
    uint64_t number;
    uint32_t events;
    vsp_event_id first;
    vsp_table **tables;
    atomic_uint *users;     /* of each table, its maker included */
    vsp_payload **payloads; /* by condition, where a factory reads it */
    GPtrArray *held;        /* those, and the inputs of the ones that this batch derives */
    GPtrArray *notes;       /* the provenance that starts with it */
    task **tasks;           /* by stage */
    atomic_uint pending;
    bool fetched, done;
    uint64_t source_bytes;
    atomic_uint_fast64_t busy_ns, task_count;
};

/* A payload, and how many events it served. */
typedef struct {
    vsp_provenance *provenance;
    uint64_t events;
} service;

typedef struct {
    GArray *services; /* the first MOST_SERVICES */
    uint64_t omitted;
} history;

struct vsp_run {
    vsp_plan *plan;
    stage *stages;
    batch *batches;
    unsigned places;
    GThread *reader, *writer, *compiler;

    GMutex lock;
    GCond place_freed, batch_done, ended_changed;
    uint64_t submitted, written; /* batches */
    bool reader_ended, ended;
    pace pace;
    vsp_error *error;
    atomic_uint_fast64_t failed_batch; /* it and all later ones are skipped */

    atomic_bool compiler_stops;
    atomic_uint_fast64_t events_read, events_written;
    uint64_t *rows;     /* by table */
    history *histories; /* by condition */
    uint64_t started_ns, ended_ns;
    uint64_t peak_bytes[MOST_DEVICES];
};

/* Takes the error, and keeps the one of the earliest batch. */
void run_fail(vsp_run *self, uint64_t number, vsp_error *error);

static inline bool batch_is_lost(const batch *self)
{
    return self->number >= self->run->failed_batch;
}

/* batch.c */
void batch_init(batch *self, vsp_run *run);
void batch_clear(batch *self);
/* Waits for the place of the next batch. NULL if the job has failed. For the reader. */
batch *batch_take(vsp_run *run);
/* Takes the payloads for its first event, and gives the events that they hold for. */
bool batch_select_conditions(batch *self, const vsp_event_id *first, validity *valid, vsp_error **error);
void batch_release_conditions(batch *self);
/* Also for one that is lost, since a derived condition's task may be under way. */
void batch_submit(batch *self);
void batch_release_table(batch *self, unsigned index);
void batch_task_ended(batch *self);
void send_ahead(vsp_run *run, vsp_payload *payload);

/* task.c */
void stage_init(stage *self, vsp_run *run, factory *of);
task *task_new(stage *of, batch *in);
void task_free(task *self);
/* To be filled before each submission, by port. */
vsp_table **task_tables(task *self);
/* `derives` is the payload that it makes, or NULL. */
void task_submit(task *self, vsp_payload *derives);

/* compiler.c: compiles what the first event must wait for, and starts a thread for the rest. */
bool compile_kernels(vsp_run *self, vsp_error **error);

void *read_events(void *run);
/* Returns when the last batch is written. */
void write_batches(vsp_run *self);

#endif
