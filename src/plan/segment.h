/* A segment is a run of factories that is one task for each batch. placement.c says where each ends, and this file
 * works out what follows from that. */
#ifndef PLAN_SEGMENT_H
#define PLAN_SEGMENT_H

#include "plan/placement.h"

typedef struct {
    char *name;                /* the names of its factories, with "+" between */
    const factory **factories; /* in their order */
    unsigned count;
    const scope *scope; /* of all its factories. NULL if it derives a condition, which a factory does alone */
    device_set devices; /* where it runs as long as all goes well */
    GPtrArray *inputs;  /* the tables that it reads and doesn't make */
    GPtrArray *outputs; /* those that it makes, and that something outside it reads */
    GPtrArray *scratch; /* the others that it makes */
    /* It may be cut after any factory but the last. cuts[i] has the tables that would then pass from the first i + 1
     * factories to the rest. */
    GPtrArray **cuts;
} segment;

/* The factory after that one of its own, or NULL for its last. */
const factory *segment_next(const segment *self, const factory *one);

typedef struct {
    GPtrArray *all;     /* each after those that it reads from. Those that derive conditions come first */
    const segment **of; /* by the index of a factory. NULL for one that doesn't run */
    /* By the index of a table that is scratch: the index of the last factory that makes or reads it. UINT_MAX for any
     * other table. */
    unsigned *last_user;
} segment_list;

/* Whether the table is scratch, and no factory after `last` needs it. */
static inline bool segment_ends_use(const segment_list *self, const plan_table *table, const factory *last)
{
    return !table->condition && self->last_user[table->index] <= last->index;
}

static inline bool segment_is_scratch(const segment_list *self, const plan_table *table)
{
    return !table->condition && self->last_user[table->index] != UINT_MAX;
}

#define SEGMENT_AT(list, index) ((const segment *)(list)->all->pdata[index])

/* Cuts factories that run together, in the plan's order, into segments. `held` has the tables that are read after the
 * last of them, or is NULL. The result depends on the arguments alone. */
segment_list segments_find(const job_plan *plan, const GPtrArray *factories, const GPtrArray *held);
void segments_clear(segment_list *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(segment_list, segments_clear)

#endif
