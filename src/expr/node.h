/* What a kernel computes, as a graph of operations on single values. Equal operations are one node.
 *
 * Any node may be computed whether or not it is needed: a row that doesn't exist is VSP_NONE, and reading it gives 0.
 * So conditions only spare work, and statements.c is free to move nodes. */
#ifndef EXPR_NODE_H
#define EXPR_NODE_H

#include "expr/catalogue.h"

/* A node's type is a column's, or VSP_BOOL, or one of these. */
#define TYPE_ROW VSP_UINT32 /* counted from the batch's start */
#define TYPE_VECTOR ((vsp_type)100)

enum {
    MOST_LOOPS = 8 /* of one nest */
};

typedef enum {
    OP_VARIABLE,  /* of a loop */
    OP_FORM,      /* `text` is C, with $0 to $3 for its inputs and # for the "f" of single precision */
    OP_COSTLY,    /* the same, if it is worth a branch to avoid it, and a column to keep it */
    OP_PARAMETER, /* the job's number that is named `text` */
    OP_LOAD,      /* `column` of `table`, at a row, and perhaps at an element of that */
    OP_FIRST,     /* these two bound the rows that `table` has in the event */
    OP_END,
    OP_EXTENT, /* of the axis `number` of a condition's grid, or its rank for VSP_MAX_RANK */
    OP_AND,
    OP_OR,
    OP_CHOICE, /* a condition, the value if that holds, and the other */
    OP_CHECK,  /* fails the event with the message `text` unless its first input holds, and gives its second */

    /* These run `number` loops. Their inputs are each loop's variable, first and end; a mask; and an operand. */
    OP_SUM,
    OP_ANY,
    OP_LEAST, /* these two give the operand, and OP_PART has the variables */
    OP_GREATEST,
    OP_NTH,   /* its operand counts the iterations to pass over, and lies outside the loops */
    OP_ORDER, /* of the iterations by the operand, for OP_RANKED */

    OP_RANKED, /* the iteration of an OP_ORDER that has that many before it */
    OP_PART    /* the variable `number` of the iteration that its input has found, or VSP_NONE */
} operation;

typedef struct node node;
struct node {
    operation op;
    vsp_type type;
    const char *text;
    const known_table *table;
    const vsp_column *column;
    unsigned number, count;
    const node *const *in;

    /* The rest follows from those. */
    unsigned id, depth;
    unsigned height; /* how deeply loops nest in it */
    unsigned free_count;
    const node *const *free; /* the variables that it depends on */
    bool is_uniform;         /* it depends on constants and parameters alone */
    const node *row;         /* if it depends besides only on columns at one row, a load of that row. Else NULL */
    bool has_costly, has_loop, needs_event;
};

typedef struct {
    const node *variable, *first, *end;
} loop;

typedef struct {
    unsigned count;
    loop loops[MOST_LOOPS];
    const node *mask;
} nest;

typedef struct {
    GPtrArray *memory;
    GStringChunk *texts;
    GHashTable *nodes;
    vsp_type real; /* VSP_DOUBLE or VSP_FLOAT */
    const node *yes, *no, *none, *zero;
    uint64_t work;
    bool is_too_large; /* once this is set, results mean nothing */
} graph;

graph *graph_new(vsp_type real);
void graph_free(graph *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(graph, graph_free)
/* These two give what lives as long as the graph. */
void *graph_copy(graph *self, const void *bytes, size_t size);
const char *graph_text(graph *self, const char *format, ...) VSP_PRINTF(2);
/* Counts a step of a walk that the text's length doesn't bound. False once there have been too many. */
bool graph_step(graph *self);

#define INPUTS(...)                                                                                                    \
    .count = sizeof((const node *[]){__VA_ARGS__}) / sizeof(node *), .in = (const node *[])                            \
    {                                                                                                                  \
        __VA_ARGS__                                                                                                    \
    }
/* Takes the members up to `in`, and copies what they point to. */
const node *node_make(graph *self, node model);
#define FORM(graph, type, text, ...) node_make(graph, (node){OP_FORM, type, text, INPUTS(__VA_ARGS__)})
#define COSTLY(graph, type, text, ...) node_make(graph, (node){OP_COSTLY, type, text, INPUTS(__VA_ARGS__)})

/* Variables with one key are the same. */
const node *node_variable(graph *self, const char *key);
const node *node_integer(graph *self, vsp_type type, int64_t value);
const node *node_real(graph *self, double value);
const node *node_not(graph *self, const node *a);
const node *node_and(graph *self, const node *a, const node *b);
const node *node_or(graph *self, const node *a, const node *b);
const node *node_choice(graph *self, const node *condition_holds, const node *a, const node *b);
const node *node_cast(graph *self, vsp_type type, const node *a);
const node *node_bound(graph *self, operation op, const known_table *table);
const node *node_loop(graph *self, operation op, const nest *over, const node *operand);
const node *node_part(graph *self, const node *found, unsigned index);

static inline bool node_is_loop(const node *self)
{
    return self->op >= OP_SUM && self->op <= OP_ORDER;
}

/* The loops of such a node, and its operand. */
nest node_nest(const node *self);
#define OPERAND(of) ((of)->in[(of)->count - 1])

bool node_depends_on(const node *self, const node *variable);
/* Adds it and all that it is computed from, inputs first, except those in the set `seen`, which it adds to. */
void node_list(const node *self, GHashTable *seen, GPtrArray *nodes);
/* Adds the conditions that must all hold for it to hold. */
void node_split(const graph *self, const node *condition_holds, GPtrArray *terms);

/* Puts nodes in the place of others, all at once. */
typedef struct {
    graph *graph;
    GHashTable *done;
} substitution;

substitution substitution_new(graph *of);
void substitution_clear(substitution *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(substitution, substitution_clear)
/* Before the first call of substitute(). */
void substitution_add(substitution *self, const node *from, const node *to);
const node *substitute(substitution *self, const node *in);

/* "double", "int64_t" and so on. */
const char *c_type_of(const graph *self, vsp_type type);

#endif
