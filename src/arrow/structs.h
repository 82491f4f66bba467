/* Arrow's C structures: owning them, and their metadata. structs.c also has the public calls that make them. */
#ifndef ARROW_STRUCTS_H
#define ARROW_STRUCTS_H

#include <vesper/columnar.h>

#include "base/base.h"

typedef struct ArrowSchema arrow_schema;
typedef struct ArrowArray arrow_array;

/* The keys of a schema's metadata that a sink writes and a source heeds, besides the public ones. */
#define KEY_FORMAT "vesper.format"
#define KEY_ROWS "vesper.rows"            /* "events" if no two rows are of one event */
#define KEY_PROPERTY "vesper.property."   /* and its name */
#define KEY_REFERENCE "vesper.reference." /* and TABLE.COLUMN */
#define KEY_RANGE "vesper.range."         /* the same */
#define KEY_COUNTS "vesper.counts."       /* and the name of a table without columns */
#define KEY_SINGLE "vesper.single."       /* and that of one which is said to have one row an event */
#define METADATA_FORMAT 1

static inline void arrow_schema_clear(arrow_schema *self)
{
    if (self->release)
        self->release(self);
    self->release = NULL;
}

static inline void arrow_array_clear(arrow_array *self)
{
    if (self->release)
        self->release(self);
    self->release = NULL;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(arrow_schema, arrow_schema_clear)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(arrow_array, arrow_array_clear)

static inline arrow_schema arrow_schema_move(arrow_schema *from)
{
    const arrow_schema moved = *from;

    from->release = NULL;
    return moved;
}

static inline arrow_array arrow_array_move(arrow_array *from)
{
    const arrow_array moved = *from;

    from->release = NULL;
    return moved;
}

/* Starts a schema of any type. The texts are copied. */
void arrow_schema_start(arrow_schema *self, const char *name, const char *format);
/* Copies just the leaves that `chosen` has true, by their index, and their parents. With NULL it copies all. */
void arrow_schema_copy(arrow_schema *to, const arrow_schema *from, const bool *chosen);
/* The value for that key, for the caller to free, or NULL. */
char *arrow_metadata(const arrow_schema *self, const char *key);
/* The type that a format of numbers stands for, or 0. */
vsp_type arrow_number_type(const char *format);

#endif
