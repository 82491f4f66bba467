/* The functions that expressions can call. */
#ifndef EXPR_FUNCTIONS_H
#define EXPR_FUNCTIONS_H

#include "expr/rows.h"

enum {
    MOST_ARGUMENTS = 16
};

typedef struct function function;

typedef struct {
    const function *function;
    const value *arguments[MOST_ARGUMENTS];
    unsigned count;
    nest loops; /* those of its `for` clauses, with their conditions as the mask */
} call;

struct function {
    const char *name, *usage;
    unsigned least, most;
    const value *(*apply)(const checker *self, call *given);
    const char *form; /* its C, where `apply` serves several */
    operation op;
    bool reduces;     /* it may have `for` clauses */
    bool has_subject; /* in its second argument, a dot stands for the first */
};

/* Refuses a name that is no function's. */
const function *function_find(const checker *self, const char *name);

#endif
