/* The fields of one file that the job's events and tables are made of. */
#ifndef ARROW_MAPPING_H
#define ARROW_MAPPING_H

#include "arrow/fields.h"
#include "stream/source.h"

enum {
    ID_RUN,
    ID_BLOCK,
    ID_EVENT,
    ID_TIME,
    ID_COLUMNS
};

typedef struct {
    const layout *layout;     /* the source's */
    GPtrArray *fields;        /* by column */
    const arrow_field *shape; /* one that tells its rows, which is the first of those if there are any */
} mapped_table;

/* What the source's first file has settled for the later ones. */
typedef struct {
    char *own_table; /* the name of the table that is no collection */
    char *model;     /* the first file with rows */
    bool has_ids[ID_COLUMNS];
    GHashTable *units;  /* from "TABLE.COLUMN" to the int64_t unit_ns of a column of times. It may be NULL */
    GPtrArray *untyped; /* the labels of the lists that a sink lacks because they had no type. It may be NULL */
} settled_mapping;

typedef struct {
    GPtrArray *fields;
    GArray *tables;                     /* of mapped_table, by the source's index */
    const arrow_field *ids[ID_COLUMNS]; /* each may be NULL */
    GPtrArray *counters;   /* the fields that are left out on condition that they are their lists' lengths */
    bool is_flat;          /* it has no lists */
    bool may_split_events; /* it has lists, but the job reads it as it would a flat file with event numbers */
} mapping;

#define MAPPED(mapping, index) AT((mapping)->tables, mapped_table, index)

/* In the source's open(): declares its tables and properties. Errors name the file. */
bool mapping_init(mapping *self, vsp_source *source, const arrow_schema *schema, bool is_empty,
                  settled_mapping *settled, vsp_error **error);
void mapping_clear(mapping *self);
void settled_mapping_clear(settled_mapping *self);

/* Whether consecutive rows with one run, block and number are one event. Otherwise each row is. */
static inline bool mapping_groups_rows(const mapping *self)
{
    return self->is_flat && self->ids[ID_EVENT];
}

/* By the index of a field, whether it is to be read. The caller frees the array. */
bool *mapping_choose_fields(const mapping *self);

#endif
