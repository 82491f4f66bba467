/* A definition as a table that a kernel stores, or as a filter's verdict. */
#ifndef EXPR_OUTPUT_H
#define EXPR_OUTPUT_H

#include "expr/evaluate.h"

typedef struct {
    vsp_column column;
    const node *value;         /* or, if `copied` is set, the row to copy */
    const node *copied;        /* a load of an array, a text or a range, which is copied as it is */
    const known_table *target; /* of a reference that the expression makes, or NULL */
} output_column;

typedef struct {
    const definition *of;
    const meaning *meaning;
    bool is_filter; /* it has one column, for the event */
    nest nest;
    const known_table *table; /* if the one loop is over its rows */
    GArray *columns;
} output;

#define OUTPUT_COLUMN(of, index) AT((of)->columns, output_column, index)

/* `wanted` has the columns that the job reads of it, and is NULL for a filter. NULL for a mistake. */
output *output_define(evaluator *from, const definition *of, const wanted_table *wanted);
void output_release(output *self);
/* Adds each node that it computes, once. Inputs come before what takes them. `seen` is a set of those to leave out. */
void output_list_nodes(const output *self, GHashTable *seen, GPtrArray *nodes);

#endif
