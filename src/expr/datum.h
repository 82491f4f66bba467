/* What an expression has for one row or one event: a number, a row, a pair and so on. */
#ifndef EXPR_DATUM_H
#define EXPR_DATUM_H

#include "expr/node.h"
#include "expr/syntax.h"

/* The state of checking expressions. Functions that take it return NULL for a mistake, with its error set. */
typedef struct {
    graph *graph;
    catalogue *tables;
    /* The source isn't open yet. What depends on its types and shapes passes, and all that counts is what is read. */
    bool is_lenient;
    const formula *formula;
    const term *at; /* the term that a mistake is blamed on */
    vsp_error **error;
} checker;

/* Returns NULL. */
void *refuse(const checker *self, const char *format, ...) VSP_PRINTF(2);

typedef enum {
    DATUM_NODE,   /* a number, a truth value or a four-vector */
    DATUM_ROW,    /* of `table` */
    DATUM_CELL,   /* `column` of such a row, as it is stored. Its part, if it has one, is the element of an array */
    DATUM_TUPLE,  /* of its parts, which are named a, b and c */
    DATUM_CHOICE, /* its first part if `node` holds, and else its second */
    DATUM_RECORD  /* its first part, with the second as the further field `name` */
} datum_kind;

typedef struct datum datum;
struct datum {
    datum_kind kind;
    const node *present; /* whether it has a value */
    const node *node;    /* the value, the row or the condition */
    const known_table *table;
    const vsp_column *column; /* a DATUM_NODE has that of the cell that it was, or NULL */
    const char *name;
    const datum *parts[3];
    bool is_whole; /* a parameter that was written as an integer */
    bool is_index; /* it is what int() gives, which square brackets never take for a condition */
};

const datum *datum_new(const checker *self, datum model);
const datum *datum_of(const checker *self, const node *made, const node *present);
/* It is missing where that doesn't hold. */
const datum *datum_if(const checker *self, const datum *of, const node *holds);
/* For where it is known to have a value. */
const datum *datum_assumed(const checker *self, const datum *of);
const datum *datum_choice(const checker *self, const node *holds, const datum *a, const datum *b);
const datum *datum_substitute(const checker *self, substitution *how, const datum *in);

/* Whether it is a row, a tuple or a four-vector. */
bool datum_has_fields(const datum *of);
/* Whether it can only be a four-vector. A row may also stand for its column `value`. */
bool datum_is_vector(const datum *of);
/* The cell's number in its stored type. It is a TYPE_ROW for a reference. */
const node *datum_load(const checker *self, const datum *cell);
const datum *datum_field(const checker *self, const datum *of, const char *name);
/* These give a DATUM_NODE: of a four-vector; of a truth value, an integer or a real; and of a truth value. */
const datum *datum_vector(const checker *self, const datum *of);
const datum *datum_number(const checker *self, const datum *of);
const datum *datum_truth(const checker *self, const datum *of);
/* Whether that DATUM_NODE was a column of uint8, which is how files' truth values come. */
bool datum_is_flag(const datum *number);
/* Whether it is such a flag, or a truth value proper. */
bool datum_is_truth(const datum *number);
/* Of a truth value: whether it is there, and true. */
const node *datum_holds(const checker *self, const datum *truth);
/* Whether both are one row of one table. */
const node *datum_is_same(const checker *self, const datum *a, const datum *b);
/* A row's number within its event. */
const datum *datum_index(const checker *self, const datum *of);
/* The row of that table that it is, or VSP_NONE. */
const node *datum_row_in(const checker *self, const datum *of, const known_table *table);

/* The type in which two numbers meet. */
vsp_type common_type(const checker *self, const node *a, const node *b);

#endif
