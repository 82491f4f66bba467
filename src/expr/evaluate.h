/* Checking definitions, and working out what they compute. A name stands for its definition wherever it is used. */
#ifndef EXPR_EVALUATE_H
#define EXPR_EVALUATE_H

#include "expr/definitions.h"
#include "expr/rows.h"

typedef struct {
    const value *value;
    GPtrArray *requirements; /* the keys `require` of its own section, and of the definitions that it names */
} meaning;

typedef struct {
    checker checker;
    const definitions *definitions;
    GHashTable *meanings; /* by definition, of those that have been checked */
    GPtrArray *path;      /* the definitions that are being checked */
    unsigned depth;
} evaluator;

/* `source` is NULL before that is open, and it is then lenient. All arguments must outlive it. */
evaluator *evaluator_new(const definitions *all, const declared_job *job, const source_description *source,
                         vsp_type real, vsp_error **error);
void evaluator_free(evaluator *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(evaluator, evaluator_free)

/* NULL for a mistake. The columns of a table are DATUM_RECORD fields of its value. */
const meaning *evaluate(evaluator *self, const definition *of);
/* Makes messages point at the whole of that expression. */
void evaluator_blame(evaluator *self, const formula *whole);

#endif
