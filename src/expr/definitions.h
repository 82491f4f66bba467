/* All that a job says with expressions, parsed. */
#ifndef EXPR_DEFINITIONS_H
#define EXPR_DEFINITIONS_H

#include "expr/catalogue.h"
#include "expr/syntax.h"
#include "job/job.h"

typedef enum {
    DEFINES_NAME,   /* a key of [define] */
    DEFINES_FILTER, /* a [filter NAME], or a `require` that is an expression */
    DEFINES_TABLE,  /* a [table NAME] */
    DEFINES_ENTRIES /* the table for those keys of a factory that take a column */
} definition_kind;

typedef struct {
    definition_kind kind;
    char *name;
    section *section;   /* that says it */
    formula *formula;   /* of a table, its rows. NULL if its columns settle those */
    GPtrArray *columns; /* of formula, whose key is the column's name */
    bool is_like;       /* a table with the key `like` */
    bool joins_tables;  /* entries with a list of columns of several tables */
    bool has_keys;      /* its section's `require` and `on` are its own */
    bool is_internal;   /* the job doesn't have its name, so no message suggests that */
    GPtrArray *lone;    /* of entries, the settings that are a list of one plain column, which they have left out */
} definition;

#define COLUMN_OF(of, index) ((const formula *)(of)->columns->pdata[index])

typedef struct {
    vsp_job *job;
    GPtrArray *list;
    GHashTable *by_name;
} definitions;

#define DEFINITION(all, index) ((const definition *)(all)->list->pdata[index])

/* Whether the source has a column of just that name. One that can be read only once isn't asked. */
typedef bool (*column_test)(const vsp_job *job, const char *table, const char *column, bool if_unknown);

/* Parses the job's expressions. A key that has one in place of a column or of filters gets the name of a new definition
 * as its value. The job's plugins must have been loaded, and it must outlive the result. */
definitions *definitions_read(vsp_job *job, column_test source_has, vsp_error **error);
void definitions_free(definitions *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(definitions, definitions_free)

/* NULL if there is none. */
const definition *definitions_find(const definitions *self, const char *name);
/* Gives the keys of DEFINES_ENTRIES back the values that they were written with. */
void definition_restore_keys(const definition *self);
/* Adds those of its `lone` columns that are arrays for each of some rows, which must go with the rows of the others. */
bool definitions_add_arrays(definitions *self, const definition *to, catalogue *tables, column_test source_has,
                            vsp_error **error);
/* Removes the job's sections of expressions, and keeps their text in it. */
void definitions_retire_sections(definitions *self);

#endif
