/* The text that a device's compiler is given, and the header of the arena, on which that text and the launches agree.
 */
#ifndef BACKEND_GENERATE_H
#define BACKEND_GENERATE_H

#include "backend/kernels/status.h"
#include "recipe/uses.h"

/* The text has a kernel named by generate_entry_name() for each call. Its arguments are the arena, the launch's number,
 * the round and the offset of the repeat's stamps, and then for each table a buffer, an offset in it and a capacity.
 * Those are followed
 *
 *   for a shaped table, by its root's offsets if it has one, its scale and extra unless they are plain, and whether to
 *   write its offsets if anything needs them;
 *   for an emitted one, by the offsets of its counts and tags, its iterations and its room;
 *   for one of the level above, by the map. */
char *generate_factory(const recipe *steps, bool has_double);
/* Its kernels that work in tiles must be launched with teams of that size. */
char *generate_library(bool has_double, uint32_t team);
char *generate_entry_name(const recipe *steps, const recipe_step *step);

/* Whether a shape from recipe_shape_from_root() follows another table's offsets. */
static inline bool shape_has_root(const recipe *steps, size_form shape)
{
    return shape.scale && !TABLE_OF(steps, shape.table)->whole;
}

/* Whether its numbers are in the text. Others are arguments, so that one compiled kernel serves all parameters. */
static inline bool shape_is_plain(const recipe *steps, size_form shape)
{
    return shape.scale + shape.extra <= 1 && (!shape.scale || shape_has_root(steps, shape));
}

/* How a call collects the rows that it emits into a table: see vsp_i_emitter. */
typedef enum {
    EMITS_IN_PLACE,   /* each iteration has a place for one row. Room for more is learned */
    EMITS_BY_ARRIVAL, /* for events and teams, which mostly emit many rows, and where places would take much memory */
    EMITS_UNORDERED   /* nothing reads the table */
} emit_way;

emit_way emit_way_of(const recipe *steps, const recipe_step *call, int table);

/* The header has the status, some words for each table, and the parameters. */
enum {
    TABLE_EMITTED, /* the rows of a table that a step with EMITS makes, even if they didn't all fit */
    TABLE_LEARNED, /* what the device asks OF_LEARNED to be from now on, at least */
    TABLE_EVENTS,  /* of a table of the level above */
    TABLE_SHAPE,
    TABLE_WORDS = TABLE_SHAPE + 1 + VSP_MAX_RANK,
    /* Tables that have no use for those words have these in their place. */
    TABLE_FURTHER = TABLE_EVENTS, /* of one that is emitted in place: the rows that weren't their iteration's first */
    TABLE_SPILLS = 0,             /* of a fold: see VSP_I_SPILL_COUNT */
    TABLE_ROUNDED = 0             /* of a converted column: see to_doubles() */
};

static inline size_t header_table(int table, int word)
{
    return VSP_I_STATUS_WORDS + (size_t)table * TABLE_WORDS + (size_t)word;
}

/* Where a parameter's values start, in bytes. NULL gives the header's size. */
size_t header_param(const recipe *steps, const param *wanted);

/* Where the marks of a tolerant recipe's events start, in bytes. They follow the header. */
static inline size_t header_marks(const recipe *steps)
{
    return header_param(steps, NULL);
}

/* An entry in a fold's list of spills, as vsp_i_spill_at() writes it. */
typedef struct {
    uint64_t offset, bits;
} listed_spill;

#endif
