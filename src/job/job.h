/* job/ owns what a job says: its file, its sections and their keys, and what the types of its factories, sources and
 * sinks declare. It opens none of the job's data, and knows of no device. plan/ and the folders after it may call it.
 *
 * This header has the job as text, and declared.h has it with its types found and its keys checked. */
#ifndef JOB_JOB_H
#define JOB_JOB_H

#include "base/params.h"

struct vsp_job {
    char *path;          /* NULL unless it was loaded from a file */
    GPtrArray *sections; /* [job] and [source] come first */
    GPtrArray *fed;      /* the layouts of the tables that the program submits in batches */
    GPtrArray *kept;     /* the names of the tables that it takes back from those batches */
    GPtrArray *pushed;   /* the layouts of the tables that the program pushes event by event */
    GPtrArray *shards;   /* the records of the shards that the job merges, in their order, or NULL */
    char *expressions;   /* the sections that have become factories, as in a job file, or NULL */
    char *merged_sink;   /* where those shards hold the results of folds, the name of the sink that wrote them */
};

#define JOB_SECTION(job, index) ((section *)(job)->sections->pdata[index])

vsp_job *job_copy(const vsp_job *original);
section *job_find(const vsp_job *self, const char *name);
section *job_add_section(vsp_job *self, const char *kind, const char *name, const char *place, vsp_error **error);
/* Whether it is a [define], a [filter NAME] or a [table NAME]. */
bool holds_expressions(const section *self);
/* Whether it has such a section that expr/ has yet to turn into factories. */
bool job_has_expressions(const vsp_job *self);
bool job_is_shard(const vsp_job *self);
/* Whether its round of events only adds up the folds of shards. */
bool job_merges_results(const vsp_job *self);
/* The keys of [job], parsed and checked. */
vsp_params *job_params(const vsp_job *self, vsp_error **error);
/* Whether the text is fit to name a section or a table. */
bool is_name(const char *text);
/* Adds a value to the text of a key that takes a list. */
void list_append_quoted(GString *list, const char *value);

/* How far a device's real numbers may lie from the CPU's in a validation. At most one of them isn't 0. */
typedef struct {
    uint64_t ulp;
    double relative;
} closeness;

/* The keys of [job] that need more parsing than their type gives them. */
typedef struct {
    vsp_params *params; /* all keys of [job] */
    uint64_t tolerated; /* how many failed events the job may go on without */
    uint64_t conditions_cache, pass_cache;
    uint64_t memory, device_memory; /* room for the batches in flight, or 0 for all that there is */
    bool has_only;
    vsp_event_id only; /* the one event to process */
    bool validates;
    closeness tolerance;
    bool waits_for_kernels;   /* the first event waits until all kernels are compiled */
    bool loads_kernels_first; /* the first event waits for the kernels that the cache has */
} job_options;

/* The job must outlive them. The caller frees `params`, even if this fails. */
bool job_options_read(job_options *self, const vsp_job *job, vsp_error **error);
/* Reads a section's key `on_error`, and leaves `tolerated` as it is if that isn't set. */
bool read_tolerance(const vsp_params *keys, uint64_t *tolerated, vsp_error **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_job, vsp_job_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_params, params_free)

#endif
