/* Writing nodes as statements of the kernel language. Nothing of a job's text gets into them but within string
 * literals, and the names of parameters, which are identifiers, after "p_". */
#ifndef EXPR_STATEMENTS_H
#define EXPR_STATEMENTS_H

#include "expr/node.h"

/* A table that the kernel has a variable for. Its columns are the members c0, c1 and so on. */
typedef struct {
    const known_table *table;
    char *name;
    GPtrArray *columns; /* of vsp_column */
} view;

/* The view of that table; or if `any_like` is set, the first of a table with its rows. NULL if there is none. */
view *view_find(const GPtrArray *views, const known_table *table, bool any_like);

typedef struct code_block code_block;

typedef struct {
    graph *graph;
    const GPtrArray *views;
    const char *event; /* C for the event in hand */
    GPtrArray *sorted; /* the tables whose rows it sorts. The kernel has the scratch `order0` and so on like each */
    code_block *at;
    unsigned names, lines;
} writer;

/* Starts the body of a kernel's loop. `row` is the variable that is called `row` in there, or NULL. */
writer writer_begin(graph *of, const GPtrArray *views, const char *event, const node *row);
/* Appends all that was written. The caller frees `sorted`. The graph is too large now if the statements are. */
void writer_end(writer *self, GString *to);

void write_line(writer *self, const char *format, ...) VSP_PRINTF(2);
/* Computes it, unless that has been done, and returns C for its value. */
const char *write_node(writer *self, const node *wanted);
/* Opens the loops and the tests of their mask. Returns what write_close() takes to close them. */
code_block *write_nest(writer *self, const nest *over);
/* The same for a branch, whose test is C. */
code_block *write_if(writer *self, const char *test);
void write_close(writer *self, const code_block *until);
/* The column of an OP_LOAD, without its row. */
const char *column_text(const writer *self, const node *load);
/* Any text as a string literal. */
const char *literal_of(graph *owner, const char *text);

#endif
