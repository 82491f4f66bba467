/* An expression's value is a datum for each of some rows of an event. These are the operations on those rows. */
#ifndef EXPR_ROWS_H
#define EXPR_ROWS_H

#include "expr/datum.h"

/* Rows are the iterations of some loops for which a mask holds. Without loops there is one, the event. */
typedef struct {
    nest nest;
    const known_table *table; /* if the one loop is over its rows */
    const char *name;         /* for messages */
} row_set;

typedef struct {
    const row_set *rows;
    const datum *datum;
} value;

#define IS_OF_EVENT(of) ((of)->rows->nest.count == 0)

/* NULL if either is. */
const value *value_new(const checker *self, const row_set *rows, const datum *each);
const value *value_of_event(const checker *self, const datum *one);
const value *value_of_table(const checker *self, const known_table *table);

/* Whether both are the same loops, whatever their masks. */
bool rows_are_same(const row_set *a, const row_set *b);
/* The rows that all of the values have. Those of the event spread over them, and it replaces them as need be. */
const row_set *rows_meet(const checker *self, const value **values, unsigned count);
/* Refuses a value that has rows, unless they are of a table of one row an event. `advice` ends the message. */
const value *value_for_event(const checker *self, const value *of, const char *advice);
/* Refuses a value of the event. */
const value *value_with_rows(const checker *self, const value *of);

/* Leaves out the rows for which that doesn't hold. A value of the event is missing then. */
const value *value_where(const checker *self, const value *of, const node *holds);
/* Leaves out the rows for which it is missing. */
const value *value_present(const checker *self, const value *of);
/* The same rows under new variables, so that they can be looped over within a loop over the old. */
const value *value_apart(const checker *self, const value *of, const char *key);

const node *rows_count(const checker *self, const nest *over);
/* What it has for the iteration that the node has found. It is missing if there is none. */
const datum *datum_at(const checker *self, const nest *over, const datum *each, const node *found);
/* What it has in the row with that many before it, which is a TYPE_ROW. */
const datum *value_nth(const checker *self, const value *of, const node *position);
/* Its rows from one such position to just before another. */
const value *value_slice(const checker *self, const value *of, const node *first, const node *end);
const value *value_sorted(const checker *self, const value *of, const datum *key);

/* Every set of `count` of its rows, in lexical order. */
const value *value_combinations(const checker *self, const value *of, unsigned count);
/* Every way to take one row of each. */
const value *value_product(const checker *self, const value *const *values, unsigned count);
/* The rows of each in turn. They get the field ORIGIN, which says which of the values they are of. */
const value *value_concatenation(const checker *self, const value *const *values, unsigned count);
#define ORIGIN "(origin)"

#endif
