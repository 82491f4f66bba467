#include "recipe/uses.h"

static bool is_library(const recipe_step *step)
{
    return step->kind >= STEP_SCAN && step->kind <= STEP_GATHER;
}

static bool call_uses(const recipe *self, const call_step *call, int table)
{
    for (guint i = 0; i < call->arguments->len; i++) {
        const argument *given = ARGUMENT_OF(call->arguments, i);
        if ((table >= given->table && table < given->table + (int)given->count) ||
            (given->item->kind == VSP_ITEM_EMITTED && TABLE_OF(self, given->table)->over == table))
            return true;
    }
    return false;
}

static bool step_uses(const recipe *self, const recipe_step *step, int table)
{
    if (is_library(step))
        return table == step->library.from || table == step->library.to || table == step->library.bins;
    if (step->kind == STEP_SHAPE || step->kind == STEP_ZERO)
        return table == step->table || table == TABLE_OF(self, step->table)->like;
    return step->kind == STEP_CALL ? call_uses(self, &step->call, table) : step->kind != STEP_REPEAT;
}

bool recipe_uses_later(const recipe *self, const recipe_step *step, int table)
{
    while (++step < STEP_OF(self, STEP_COUNT(self))) {
        if (step_uses(self, step, table))
            return true;
    }
    return false;
}

bool recipe_needs_offsets(const recipe *self, int table)
{
    bool needed = TABLE_OF(self, table)->port != NO_PORT || self->effects & IS_NATIVE;

    for (guint i = 0; i < self->tables->len; i++)
        needed |= TABLE_OF(self, i)->over == table;
    for (const recipe_step *step = STEP_OF(self, 0); step < STEP_OF(self, STEP_COUNT(self)); step++)
        needed |= is_library(step) && (step->library.from == table || step->library.bins == table);
    return needed;
}

size_form recipe_shape_from_root(const recipe *self, int table)
{
    /* Unsigned, as they may wrap round in a table that can have no rows. */
    uint32_t scale = 1, extra = 0;

    do {
        const recipe_table *one = TABLE_OF(self, table);
        extra += scale * one->extra;
        scale *= one->like == NO_TABLE ? 0 : one->scale;
        table = scale ? one->like : NO_TABLE;
    } while (table != NO_TABLE && TABLE_OF(self, table)->shaped && !TABLE_OF(self, table)->whole);
    return (size_form){table, scale, extra};
}
