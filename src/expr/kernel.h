/* The source of a factory that makes some outputs. */
#ifndef EXPR_KERNEL_H
#define EXPR_KERNEL_H

#include "expr/output.h"

/* The factory calls its tables input0, output0 and so on, and its parameters p_NAME. */
typedef struct {
    char *source;          /* all but the VSP_FACTORY */
    char *steps;           /* that one's items */
    GPtrArray *inputs;     /* of known_table */
    GPtrArray *parameters; /* their names */
} kernel_text;

/* It may change the outputs' nodes. NULL if the kernel would be too large. */
kernel_text *kernel_write(evaluator *from, output *const *outputs, unsigned count);
void kernel_text_free(kernel_text *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(kernel_text, kernel_text_free)

#endif
