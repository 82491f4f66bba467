/* A schema that owns its strings and knows where each column lies.
 *
 * A table's block holds `capacity` rows of each column in turn, and then the events' offsets. A capacity is a multiple
 * of 64, so every column is aligned, and one number tells a kernel where they all are. */
#ifndef TABLE_LAYOUT_H
#define TABLE_LAYOUT_H

#include "base/base.h"

enum {
    MOST_COLUMNS = 4096
};

typedef struct {
    vsp_schema schema;    /* without the omitted columns */
    uint32_t all_columns; /* counts the omitted columns too, which come last */
    vsp_column *columns;
    uint32_t *widths, *before; /* bytes in a row: of each column, and of those stored before it */
    uint32_t row_bytes;
    const char *object_type; /* for host objects, which have no columns */
    bool flat;               /* a buffer, which has no offsets */
    bool single;             /* a source has said that its table has one row an event */
} layout;

layout *layout_new(const char *name);
/* Copies the columns of `schema`, which may be NULL. */
layout *layout_from(const char *name, const vsp_schema *schema, vsp_error **error);
/* A copy that lasts for good, and is the same for equal layouts. Thread-safe. */
const layout *layout_intern(const layout *original);
void layout_free(layout *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(layout, layout_free)

bool layout_add(layout *self, const vsp_column *column, vsp_error **error);
/* Adds the columns that it lacks. Refuses one that it has with another type. */
bool layout_merge(layout *self, const vsp_schema *schema, vsp_error **error);
/* Finds omitted columns too. */
int layout_find(const layout *self, const char *name);
bool layout_omit(layout *self, const char *name);
/* Takes a column out altogether. */
bool layout_remove(layout *self, const char *name);
/* Stores the omitted columns before the others, so that those and the offsets are one range of a block. */
void layout_put_omitted_first(layout *self);
void layout_rename(layout *self, const char *name);
void layout_retarget(layout *self, uint32_t column, const char *target);

/* Whether it has just the columns of `wanted`, each stored in the same place. The message names no place. */
bool layout_matches(const layout *have, const layout *wanted, vsp_error **error);
/* Whether it has each column of `wanted`, with the same type. The message names no place. */
bool schema_satisfies(const vsp_schema *have, const vsp_schema *wanted, vsp_error **error);
bool schema_has_text(const vsp_schema *schema);
/* "x: double, cov: float[15]" */
char *schema_describe(const vsp_schema *schema);

#endif
