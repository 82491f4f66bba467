/* The text that a device's compiler is given, and the header of the arena, on which that text and the launches agree.
 */
#ifndef BACKEND_GENERATE_H
#define BACKEND_GENERATE_H

#include "backend/kernels/status.h"
#include "recipe/recipe.h"

/* The text has a kernel named by generate_entry_name() for each call. Its arguments are the arena, the launch's number,
 * the round and the offset of the repeat's stamps; then for each table a buffer, an offset in it and a capacity; for an
 * emitted one also the offsets of its counts and tags, its limit and its iterations; and after one of the level above,
 * the map.
 */
char *generate_factory(const recipe *steps, bool has_double);
char *generate_library(bool has_double);
char *generate_entry_name(const recipe *steps, const recipe_step *step);

/* The header has the status, some words for each table, one for each step, and the parameters. */
enum {
    TABLE_EMITTED, /* the rows of a table that a step with EMITS makes, even if they didn't all fit */
    TABLE_LONGEST,
    TABLE_EVENTS, /* of a table of the level above */
    TABLE_SHAPE,
    TABLE_WORDS = TABLE_SHAPE + 1 + VSP_MAX_RANK,
    /* Tables that need none of the first three have these in their place. */
    TABLE_SPILLS = 0, /* of a fold: see VSP_I_SPILL_COUNT */
    TABLE_ROUNDED = 0 /* of a converted column: see to_doubles() */
};

static inline size_t header_table(int table, int word)
{
    return VSP_I_STATUS_WORDS + (size_t)table * TABLE_WORDS + (size_t)word;
}

static inline size_t header_step(const recipe *steps, const recipe_step *step)
{
    return header_table((int)steps->tables->len, 0) + (size_t)(step - STEP_OF(steps, 0));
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
