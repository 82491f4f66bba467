/* What a recipe is built from: a factory's type, bound to one job's tables and parameters. */
#ifndef RECIPE_REQUEST_H
#define RECIPE_REQUEST_H

#include "recipe/recipe.h"

/* Numbers that lie side by side in each row of a column. */
typedef struct {
    uint32_t column, element, count;
} column_pick;

/* What the job has made of one table that the type declares. */
typedef struct {
    const vsp_item *item;          /* the first that names it */
    const layout *layout;          /* the columns that the type reads or makes */
    unsigned port, count;          /* the task's tables that it stands for. Scratch and an absent input have none */
    const GArray *picks;           /* the numbers that a COLUMN reads, or NULL for the first of the table */
    const char *const *categories; /* if it reads text */
    bool is_output;
} table_binding;

/* The recipe keeps pointers to the type, the parameters, the state and the layouts. */
typedef struct {
    const vsp_factory_type *type;
    const vsp_params *params;
    void *state;
    const char *name; /* with the seed, it gives the key for random numbers */
    uint64_t seed;
    const table_binding *bindings;
    size_t binding_count;
    const layout *const *ports; /* the layout of each of the task's tables */
    int map_port, guard_port;   /* the table of the events' parents, and that of the failed events, or NO_PORT */
    bool checked;
    bool derives_condition;
    bool has_device_only_code; /* see source/check.h */
} recipe_request;

#endif
