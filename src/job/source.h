/* What passes between planning and a source: the tables that the job wants, and a description of what the source then
 * has. Opening it, between the two, is the business of stream/. */
#ifndef JOB_SOURCE_H
#define JOB_SOURCE_H

#include "base/params.h"
#include "table/layout.h"

/* The type that a section names, or that its first file's ending stands for. */
const vsp_source_type *source_type_of(const section *from, vsp_error **error);

typedef struct {
    layout *layout;
    layout *typed;      /* those of its columns that must have their type. The others may be any numbers */
    GPtrArray *written; /* patterns for the columns that sinks take */
    bool whole;         /* a sink takes it, with those columns as the source has them */
    bool required;      /* something reads it that isn't an optional input */
    GPtrArray *indexed; /* the names of the arrays of which a factory takes one element */
} wanted_table;

enum {
    WANT_IF_PRESENT = 1,
    WANT_ANY_NUMBERS = 2
};

/* An empty array of wanted_table. */
GArray *wanted_tables_new(void);
/* NULL if nothing reads that table. */
const wanted_table *wanted_tables_find(const GArray *self, const char *name);
/* Notes that something reads this table. `columns` is NULL for all that there are. `how` is made of WANT_ flags. */
void wanted_tables_add(GArray *self, const char *name, const vsp_schema *columns, unsigned how);
/* Notes that a factory takes one element of an array of a table that has been added. */
void wanted_tables_add_indexed(GArray *self, const char *name, const char *array);
/* As wanted_tables_add(), for a sink that takes the columns which match those patterns. */
void wanted_tables_add_written(GArray *self, const char *name, const GPtrArray *patterns, unsigned how);

typedef struct {
    const vsp_source_type *type;
    const vsp_params *params;
    bool is_joined; /* its files are read side by side */
} source_section_description;

/* Its arrays are the source's, and don't change once that is open. */
typedef struct {
    const char *type_name;
    const GArray *sections;   /* of source_section_description */
    const GPtrArray *layouts; /* of its tables */
    const GPtrArray *stems;   /* each table's name without the number that `join` has given it. NULL without a join */
    GHashTable *properties;   /* a name to a double */
} source_description;

/* Adds the names of the tables that `join` has made of one of that name. False if there are none. */
bool source_add_joined(const source_description *self, const char *name, GPtrArray *names);

#define SOURCE_SECTION(description, index) AT((description)->sections, const source_section_description, index)

#endif
