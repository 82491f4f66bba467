/* A plan under way. The reader's thread fills batches and submits each one's whole graph; StarPU's workers run the
 * tasks; the writer's thread takes the batches in order and frees their places. */
#ifndef ENGINE_RUN_H
#define ENGINE_RUN_H

#include "engine/pace.h"
#include "graph/plan.h"

#define NO_BATCH UINT64_MAX

typedef struct batch batch;
typedef struct task task;
typedef struct submission submission;

/* A factory in this run. */
typedef struct {
    vsp_run *run;
    factory *factory;
    struct starpu_codelet on_cpu, deciding, attempting;
    struct starpu_codelet fusing; /* it and those after it in its task */
    char *fused_name;
    bool compiled;            /* before the first event */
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
    task **tasks;           /* by stage; NULL for one that follows another in its task */
    submission *submission; /* or NULL */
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
    vsp_cmd_event *after, *event; /* what it starts after, or NULL; and its own end */

    GMutex lock;
    GCond place_freed, batch_done, ended_changed;
    uint64_t submitted, written; /* batches */
    bool reader_ended, ended;
    GQueue submissions;
    bool closed; /* to more of them */
    pace pace;
    vsp_error *error;
    atomic_uint_fast64_t failed_batch; /* it and all later ones are skipped */

    atomic_bool compiler_stops;
    atomic_uint_fast64_t events_read, events_written;
    atomic_uint_fast64_t waits[MOST_DEVICES]; /* how often the host has had to see a task end there */
    uint64_t *rows;                           /* by table */
    history *histories;                       /* by condition */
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
/* Fills the row of the event that the events' table has just been given. */
bool batch_name_event(batch *self, const vsp_event_id *id, vsp_error **error);
void batch_release_conditions(batch *self);
/* Also for one that is lost, since a derived condition's task may be under way. */
void batch_submit(batch *self);
void batch_release_table(batch *self, unsigned index);
void batch_task_ended(batch *self);
void send_ahead(vsp_run *run, vsp_payload *payload);

/* task.c */
void stage_init(stage *self, vsp_run *run, factory *of);
/* For a stage and those that are fused with it. */
task *task_new(stage *first, batch *in);
void task_free(task *self);
/* To be filled before each submission, by port, for each of its factories. */
vsp_table **task_tables(task *self, unsigned index);
/* `derives` is the payload that it makes, or NULL. */
void task_submit(task *self, vsp_payload *derives);

/* compiler.c: compiles what the first event must wait for, and starts a thread for the rest. */
bool compile_kernels(vsp_run *self, vsp_error **error);

/* feed.c */
/* For the reader: false if the event or the job has failed. */
bool run_await(vsp_run *run, vsp_cmd_event *event, vsp_error **error);
/* For the reader: until the run is closed, or has failed. */
void feed_all(vsp_run *run);
/* For the writer: ends a submission, and replaces the tables that have been kept. */
void batch_hand_over(batch *self, bool written);

void *read_events(void *run);
/* Returns when the last batch is written. */
void write_batches(vsp_run *self);

#endif
