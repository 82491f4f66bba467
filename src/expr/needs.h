/* Which definitions a job needs as tables or filters, and so what it wants of its source. */
#ifndef EXPR_NEEDS_H
#define EXPR_NEEDS_H

#include "expr/output.h"

typedef struct {
    const definitions *definitions;
    vsp_job *job; /* a copy, which keeps the tables of factories that expressions read */
    condition_set *conditions;
    declared_job *declared; /* of that copy */
    GArray *wanted;         /* of wanted_table: what is read that no factory makes, definitions included */
    GPtrArray *filters;     /* the definitions that are needed as filters */
    GHashTable *used;       /* the set of all that are needed, or named by those */
} needs;

/* Checks the definitions as far as that can be done without the source. The arguments must outlive it. */
needs *needs_find(const definitions *all, const job_options *options, vsp_type real, vsp_error **error);
void needs_free(needs *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(needs, needs_free)

/* An array of output, in the job's order. NULL for a mistake. */
GPtrArray *needs_outputs(const needs *self, evaluator *with);

#endif
