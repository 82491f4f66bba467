/* Which of a file's fields a table's name stands for. docs/formats.md has the rules. Nothing here knows the job. */
#ifndef ARROW_COLLECTIONS_H
#define ARROW_COLLECTIONS_H

#include "arrow/fields.h"

/* A field that can be a column of some table. */
typedef struct {
    const arrow_field *field;
    const char *column;
    bool is_usual; /* it is part of the whole table. Otherwise it must be named */
} member;

/* Hides the fields that are named as counters of collections, and sets their `counted`. */
void fields_hide_counters(GPtrArray *fields);
/* The members of the collection of that name, which may be none. */
GArray *collection_members(const GPtrArray *fields, const char *name);
/* Every field under its whole name. The usual ones are all of a flat file's, and else those in no collection. */
GArray *own_table_members(const GPtrArray *fields, bool is_flat);
/* The member that gives that column, or NULL. `other` is set to a second one with as good a claim, or to NULL. */
const member *members_find(const GArray *members, const char *column, const member **other);
/* Whether most of the usual ones are lists. A table has either those or the others. */
bool members_are_lists(const GArray *members);
/* The names of the tables that together have all fields that aren't hidden. Loose fields count only if `with_loose`. */
GPtrArray *collection_names(const GPtrArray *fields, bool with_loose);

#endif
