/* The tables that expressions can read: the source's, those of factories, and conditions. It notes what is read. */
#ifndef EXPR_CATALOGUE_H
#define EXPR_CATALOGUE_H

#include "job/declared.h"
#include "job/source.h"

typedef enum {
    FROM_SOURCE,
    FROM_FACTORY,
    FROM_CONDITION,
    FROM_VESPER /* the table "events", or scratch */
} table_origin;

typedef struct known_table known_table;
struct known_table {
    char *name;
    table_origin origin;
    layout *columns;         /* NULL while they aren't known, and it then seems to have any */
    const known_table *root; /* the table that it has a row for each row of, or itself */
    bool single;             /* its only row may stand for the event */
    bool is_filter, is_hidden;
    bool is_read_whole;
    GPtrArray *read;       /* of vsp_column */
    const char *window_of; /* the source's timed table that a factory takes its rows from, or NULL */
};

typedef struct {
    const declared_job *job;
    const source_description *source; /* NULL before it is open, when it seems to have any table */
    GPtrArray *tables;                /* those that have been asked for */
} catalogue;

/* Both arguments must outlive it. */
catalogue *catalogue_new(const declared_job *job, const source_description *source);
void catalogue_free(catalogue *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(catalogue, catalogue_free)

/* NULL if there is no such table. */
const known_table *catalogue_find(catalogue *self, const char *name);
/* A table without columns that no name finds. `root` may be NULL. */
known_table *catalogue_add_hidden(catalogue *self, const char *name, const known_table *root);
/* NULL if it has no such column. The same column has the same address, for as long as the catalogue lives. */
const vsp_column *catalogue_column(const catalogue *self, const known_table *table, const char *name);
/* Adds the names of all tables. */
void catalogue_names(const catalogue *self, GPtrArray *names);

#endif
