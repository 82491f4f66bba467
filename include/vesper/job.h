/* Running a job: describe it, start the workers, check it into a plan, run the plan.
 *
 * A program gives a job events with vsp_job_expect() and vsp_run_push(), and gets results with vsp_job_receive(). The
 * calls that are marked as secondary join a job to the tables of command.h. docs/embedding.md is the manual. */
#ifndef VESPER_JOB_H
#define VESPER_JOB_H

#include <vesper/command.h>

VSP_BEGIN_DECLS

/* Sections and keys, as in a job file. Nothing is checked against types until the plan. Not thread-safe. */
typedef struct vsp_job vsp_job;

/* An empty job, with the sections [job] and [source]. */
VSP_API vsp_job *vsp_job_new(void);
VSP_API vsp_job *vsp_job_load(const char *path, vsp_error **error);
/* The text of a job file. Its paths are relative to the working directory. */
VSP_API vsp_job *vsp_job_parse(const char *text, vsp_error **error);
VSP_API void vsp_job_free(vsp_job *job);
/* Adds a section of the kind "source", "condition", "factory" or "sink". */
VSP_API bool vsp_job_add(vsp_job *job, const char *kind, const char *name, vsp_error **error);
/* Removes every sink, so that a job file's tables can be sent elsewhere. */
VSP_API void vsp_job_remove_sinks(vsp_job *job);
/* Sets "NAME.KEY", as -P does. Paths are relative to the working directory. Messages call the setting `place`, which
 * may be NULL. */
VSP_API bool vsp_job_set(vsp_job *job, const char *key, const char *value, const char *place, vsp_error **error);
/* The text of "NAME.KEY", or NULL if it isn't set. Valid until the job changes. */
VSP_API const char *vsp_job_get(const vsp_job *job, const char *key);
/* Loads the job's plugins, which making a plan does too. */
VSP_API bool vsp_job_load_plugins(const vsp_job *job, vsp_error **error);

/* The job that puts together the files that one sink has written in all the shards of a job, in any order. It refuses
 * missing, repeated and mismatched ones. */
VSP_API vsp_job *vsp_job_merge(const char *const *shards, size_t count, const char *output, vsp_error **error);

/* Gives the job a table whose rows vsp_run_push() will bring, in place of [source]'s files. The schema is copied. */
VSP_API bool vsp_job_expect(vsp_job *job, const char *name, const vsp_schema *schema, vsp_error **error);

/* Is given each batch, in order, on one of Vesper's threads. `events` has the columns of vsp_event. The tables hold
 * until it returns. Returning false fails the job. */
typedef bool (*vsp_receiver)(const vsp_table *events, const vsp_table *const *tables, void *data, vsp_error **error);
/* Adds a sink that calls a function with `tables`, a list as in a job file. `data` must outlast the job's runs. */
VSP_API bool vsp_job_receive(vsp_job *job, const char *name, const char *tables, vsp_receiver receiver, void *data,
                             vsp_error **error);

/* Secondary, for batches that must not be copied: gives the job a table, named as the schema, that vsp_run_submit()
 * will bring. Such a job has no other source. */
VSP_API bool vsp_job_feed(vsp_job *job, const vsp_schema *schema, vsp_error **error);
/* Secondary, for results that must stay on a device: makes such a job keep a table of each batch, for vsp_cmd_table().
 * It then needs no sink. */
VSP_API void vsp_job_keep(vsp_job *job, const char *table);

/* Starts the workers that job.workers and job.scheduler ask for. `job` may be NULL. A process has one runtime at a
 * time. Any number of jobs may run on it at once, and share its workers; while it records a trace it runs one at a
 * time. It sets some of StarPU's environment variables and puts them back before it
 * returns, as does stopping with a trace, so no other thread may use the environment during either call. If the program
 * has started StarPU, it takes that as it is, sets no variable, and leaves it running. */
VSP_API vsp_runtime *vsp_runtime_start(const vsp_job *job, vsp_error **error);
/* The same, but if mpirun or srun has started several processes, each of them must call it, and is then a rank. They
 * all make a plan of one job, once, and run it together. Only rank 0 has the sinks, the whole summary and the first
 * error. */
VSP_API vsp_runtime *vsp_runtime_start_rank(const vsp_job *job, vsp_error **error);
/* 0 if it is alone. */
VSP_API unsigned vsp_runtime_rank(const vsp_runtime *runtime);
/* Waits for commands and callbacks, and stops. It refuses, and the runtime goes on, while there is a plan, a map or an
 * open user event. Afterwards its buffers, tables and kernels can only be released, and its events asked and released.
 */
VSP_API bool vsp_runtime_stop(vsp_runtime *runtime, vsp_error **error);

/* A checked job. It doesn't refer to the vsp_job. It has its first input open, so it runs once. */
typedef struct vsp_plan vsp_plan;

VSP_API vsp_plan *vsp_plan_new(const vsp_job *job, vsp_runtime *runtime, vsp_error **error);
VSP_API void vsp_plan_free(vsp_plan *plan);
/* Compiles every kernel for each device that may run it, and leaves out those where that fails. Unlike a run, it fails
 * if the CPU is all that a factory has left. */
VSP_API bool vsp_plan_compile(vsp_plan *plan, vsp_error **error);
/* Compiles every kernel for a CUDA architecture such as "sm_90", which needs no GPU. */
VSP_API bool vsp_plan_compile_cuda(const vsp_plan *plan, const char *architecture, vsp_error **error);

/* A plan under way, on threads of Vesper's. Every call but vsp_run_free() is thread-safe. */
typedef struct vsp_run vsp_run;

typedef enum vsp_counter {
    VSP_EVENTS_READ = 1,
    VSP_EVENTS_WRITTEN,
} vsp_counter;

/* Free the run before its plan. */
VSP_API vsp_run *vsp_run_start(vsp_plan *plan, vsp_error **error);
/* The same, but nothing is read until those events have ended. If one fails, the job does. */
VSP_API vsp_run *vsp_run_start_after(vsp_plan *plan, vsp_wait_list after, vsp_error **error);
/* An event that ends as the run does, for the caller to release. */
VSP_API vsp_cmd_event *vsp_run_event(vsp_run *run);

/* One event's rows of one table: an array of `count` values for each column, in the schema's order. */
typedef struct vsp_event_rows {
    size_t count;
    const void *const *columns;
    size_t column_count;
} vsp_event_rows;

/* VSP_EVENT_ROWS(count, x, y) in C. */
#define VSP_EVENT_ROWS(count, ...)                                                                                     \
    ((vsp_event_rows){count, (const void *const[]){__VA_ARGS__},                                                       \
                      sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *)})

typedef enum vsp_push_result {
    VSP_PUSH_FAILED, /* with the error set */
    VSP_PUSH_TAKEN,
    VSP_PUSH_FULL, /* the event wasn't taken, and can be pushed again */
} vsp_push_result;

/* Copies one event into the job's queue: the rows for each vsp_job_expect(), in that order. Waits while the queue is
 * full. Fails with the job's own error once that has failed, and once the run is closed or has all its events. */
VSP_API bool vsp_run_push(vsp_run *run, vsp_event_id id, const vsp_event_rows *tables, size_t count, vsp_error **error);
/* The same, but waits at most that long. With 0 it doesn't, so a receiver or a factory may call it. */
VSP_API vsp_push_result vsp_run_try_push(vsp_run *run, vsp_event_id id, const vsp_event_rows *tables, size_t count,
                                         double seconds, vsp_error **error);

/* Secondary: hands a job one batch without a copy: a table for each vsp_job_feed(), in that order, and an id for each
 * of their events. With `ids` NULL they are numbered on in run 0. Writes to the tables that are under way come first,
 * and later ones are refused. Batches keep the order of these calls; if one fails, or its wait list, the job does. The
 * event ends when the sinks have had the batch. Never blocks. */
VSP_API vsp_cmd_event *vsp_run_submit(vsp_run *run, vsp_table *const *tables, size_t count, const vsp_event_id *ids,
                                      vsp_wait_list after, vsp_error **error);
/* Secondary: waits for a submitted batch, and returns a table that vsp_job_keep() named, for the caller to release. It
 * is still on the device that made it, and can only be read. */
VSP_API vsp_table *vsp_cmd_table(vsp_cmd_event *batch, const char *name, vsp_error **error);
/* Says that nothing more will be pushed or submitted, so that the run can end. vsp_run_finish() says so too. */
VSP_API void vsp_run_close(vsp_run *run);
/* Whether the run has ended within that time. A negative time has no limit. */
VSP_API bool vsp_run_wait(vsp_run *run, double seconds);
/* Waits for the end, and tells whether the job succeeded. */
VSP_API bool vsp_run_finish(vsp_run *run, vsp_error **error);
/* Reads no more, finishes what is in flight and takes a checkpoint. Each sink's file is left valid under its unfinished
 * name, and the run ends with VSP_ERROR_STOPPED. A run that has read all of its input just ends as usual, and so does
 * one whose inputs are all live: this ends them. */
VSP_API void vsp_run_interrupt(vsp_run *run);
/* Ends the run soon, as failed. Existing output files stay as they were. */
VSP_API void vsp_run_cancel(vsp_run *run);
VSP_API uint64_t vsp_run_count(const vsp_run *run, vsp_counter counter);
/* Cancels the run if it hasn't ended. */
VSP_API void vsp_run_free(vsp_run *run);

/* Plans a job and runs it to its end. */
VSP_API bool vsp_job_run(const vsp_job *job, vsp_runtime *runtime, vsp_error **error);

/* Descriptions for people, whose layout may change. The caller frees each with vsp_free(). */
VSP_API char *vsp_runtime_describe(const vsp_runtime *runtime);
VSP_API char *vsp_plan_describe(const vsp_plan *plan);
/* Waits for the end. */
VSP_API char *vsp_run_describe(vsp_run *run);
/* The registered type of that name, or all for NULL, which loads the installed plugins. */
VSP_API char *vsp_describe_types(const char *name, vsp_error **error);

/* The summary in JSON, for the caller to vsp_free(). Waits for the end. */
VSP_API char *vsp_run_summary(vsp_run *run);
/* The summary of a job that was refused before it ran. */
VSP_API char *vsp_error_summary(const vsp_error *error);

VSP_END_DECLS

#endif
