/* The sections [variation NAME]. Each value of one makes a variant: the whole job again, with that value set. */
#ifndef JOB_VARIATION_H
#define JOB_VARIATION_H

#include "job/job.h"

/* The label of what no variation has changed. */
#define NOMINAL "nominal"

/* A table of which a variant changes columns. */
typedef struct {
    char *table;
    char *stand_in; /* the variant's section that makes a copy with those columns changed, and that copy */
    GPtrArray *columns;
} replacement;

typedef struct {
    const section *from;
    char *label;  /* "jes:up" */
    char *suffix; /* "@jes_up", after the name of whatever it makes again */
    vsp_job *job;
    GPtrArray *replacements;
} variant;

#define VARIANT(variants, index) ((variant *)(variants)->pdata[index])

/* In the order of the job, which must outlive them. Its plugins must be loaded. */
GPtrArray *variants_new(const vsp_job *job, vsp_error **error);
/* Appends the job's variations as a job file has them. */
void variations_write(const vsp_job *job, GString *to);

#endif
