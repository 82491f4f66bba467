/* Factory types that depend on their section: those with a TAILOR, and those that take a file for a condition. */
#ifndef JOB_TAILOR_H
#define JOB_TAILOR_H

#include "job/job.h"

/* A type with the items that its TAILOR has added for one section. */
typedef struct {
    vsp_factory_type type;
    const vsp_factory_type *original;
    void *state;
    void (*destroy)(void *);
} tailored_type;

/* Leaves `made` NULL if the type has no TAILOR. `varied` has the sections that variations have added to the job. */
bool type_tailor(const vsp_factory_type *type, const section *from, const vsp_job *job, const GPtrArray *varied,
                 tailored_type **made, vsp_error **error);
void tailored_type_free(tailored_type *self);

/* Adds a [condition] for each key of a CONDITION_OR_FILE that names a file, and has the key name that instead. */
void job_add_file_conditions(vsp_job *job);

#endif
