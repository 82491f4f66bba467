/* A sink's key `columns`. Each entry is COLUMN, which is for all the sink's tables, or TABLE.COLUMN. Both parts may
 * have the wildcards * and ?. A table that no entry is for keeps all its columns. */
#ifndef JOB_COLUMN_CHOICE_H
#define JOB_COLUMN_CHOICE_H

#include "base/base.h"

/* The entry's pattern for the columns of that table, or NULL if it is for other tables. It lies within the entry. */
const char *column_choice_pattern(const char *entry, const char *table);
/* Whether it names what every sink writes anyway, and so doesn't make a table lose its other columns. */
bool column_choice_is_implied(const char *entry);
/* For a name in the sink's key `tables`, while the source's tables aren't known: patterns for at least the columns that
 * the sink writes of the tables that it stands for. They lie within the entries, which may be NULL. */
GPtrArray *column_choice_cover(char *const *entries, const char *name);

#endif
