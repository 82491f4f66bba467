/* A job with the types of its conditions, factories and sinks found, and their keys checked. Nothing is wired yet. */
#ifndef JOB_DECLARED_H
#define JOB_DECLARED_H

#include "job/factory.h"
#include "job/job.h"

/* A table that a variant makes again, and that a sink writes. */
typedef struct {
    const char *nominal;
    char *name;
    const char *label; /* of its rows, which follow the nominal one's. NULL if it is written in that one's place */
} varied_table;

/* A sink as its section and its type declare it. */
typedef struct {
    const vsp_sink_type *type;
    vsp_params *params;
    char **names;     /* the names in its key `tables` */
    const char *path; /* NULL if its type writes no file */
    char **columns;   /* see column_choice.h. NULL if it writes all */
    char *required;   /* its key `require`, as it holds in its variation, or NULL */
    char *variation;  /* the label of the only one that it writes, or NULL */
    GArray *varied;   /* of varied_table */
    bool is_series;   /* it has the key `new_file`, and writes one file after another */
} declared_sink;

/* Finds its type and checks its keys. The section must outlive it. */
declared_sink *declared_sink_new(const section *from, vsp_error **error);
void declared_sink_free(declared_sink *self);

typedef struct {
    const vsp_job *job;
    const job_options *options;
    condition_set *conditions;
    GPtrArray *factories; /* in the job's order, each before its companions. Some may derive conditions */
    GPtrArray *sinks;
    const GPtrArray *variants;  /* see vary.h. NULL until that has been done */
    GPtrArray *varied_sections; /* the copies that those have added */
} declared_job;

#define DECLARED_FACTORY(declared, index) ((declared_factory *)(declared)->factories->pdata[index])
#define DECLARED_SINK(declared, index) ((const declared_sink *)(declared)->sinks->pdata[index])

/* Adds the job's conditions to the empty set, without opening them. All three arguments must outlive it. */
declared_job *declared_job_new(const vsp_job *job, const job_options *options, condition_set *conditions,
                               vsp_error **error);
/* Adds a section that the job itself lacks, which must outlive it. */
bool declared_job_add(declared_job *self, const section *from, vsp_error **error);
void declared_job_free(declared_job *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(declared_job, declared_job_free)

/* What a name means to a factory that reads a condition. */
typedef struct {
    condition *condition;    /* NULL if the job has none of that name */
    declared_factory *maker; /* NULL unless the condition is derived */
    const char *table;       /* NULL for its only table */
} named_condition;

/* A name is a condition, or CONDITION.TABLE, or the output of a derived one. */
named_condition declared_job_find_condition(const declared_job *self, const char *name);

#endif
