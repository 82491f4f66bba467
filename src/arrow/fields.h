/* arrow/ owns Arrow's C interfaces. On the way in, a schema is a list of fields (this header), of which mapping.h picks
 * those that the job's tables need. values.h reads one field of a record batch, group.h all that were picked, and
 * giver.h hands the result to the source. columnar.c does that for a file, reading ahead. On the way out, export.h
 * makes arrays of tables. No other folder calls it: formats and programs use the public calls. */
#ifndef ARROW_FIELDS_H
#define ARROW_FIELDS_H

#include "arrow/structs.h"

/* The column of a field that has no other name than its table's. */
#define VALUE_COLUMN "value"

/* A leaf of a schema. */
typedef struct arrow_field {
    int index, top;                     /* among the leaves, and that of the schema's child that it is in */
    char **path;                        /* the names of the members of structs that lead to it */
    char *label;                        /* for messages: those with "." between */
    char *name;                         /* the same with "_" in place of every "." */
    char *table, *column;               /* where it goes unless the job asks for it by another name */
    bool is_loose;                      /* it is in no collection, so its column is VALUE_COLUMN */
    bool in_list;                       /* a row has any number of its values */
    bool is_count;                      /* it is the number of rows of a table without columns */
    bool is_hidden;                     /* it is read only if the job names it */
    bool is_untyped;                    /* a list whose writer has seen no value. Only a later file may have one */
    char *unusable;                     /* why it can't be a column, or NULL */
    vsp_column natural;                 /* the column that keeps its values as they are. It has no name */
    uint32_t rank, sizes[VSP_MAX_RANK]; /* of the lists of fixed size around it */
    int64_t unit_ns;                    /* for a time or a duration. Otherwise 0 */
    const struct arrow_field *counted;  /* a list whose length it is, if its name tells the truth. Or NULL */
} arrow_field;

#define FIELD(fields, index) ((arrow_field *)(fields)->pdata[index])

/* All leaves of a record batch's schema, in their order. NULL if it isn't one. */
GPtrArray *fields_of(const arrow_schema *schema, vsp_error **error);
/* The field of that whole name, or else the only one that differs from it just in letter case. NULL if there is none.
 */
arrow_field *fields_find(const GPtrArray *fields, const char *name);
/* An error that says why it can't be a column. Returns false. */
bool field_refuse(const arrow_field *self, vsp_error **error);

/* The type that the values of a leaf of that format are read as, or 0. */
vsp_type leaf_type(const arrow_schema *leaf);
/* In ns, the unit of a leaf of times or durations. Otherwise 0. */
int64_t leaf_unit_ns(const arrow_schema *leaf);
/* The size of a list of fixed size, or -1 for any other format. */
int64_t fixed_list_size(const char *format);

static inline bool is_list(const char *format)
{
    return g_str_equal(format, "+l") || g_str_equal(format, "+L");
}

static inline bool is_struct(const char *format)
{
    return g_str_equal(format, "+s");
}

#endif
