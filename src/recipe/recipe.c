#include "recipe/recipe.h"

#include "base/value.h"

static void clear_table(void *data)
{
    g_free(((recipe_table *)data)->name);
}

static void clear_step(void *data)
{
    recipe_step *self = data;

    if (self->kind == STEP_CALL) {
        g_array_unref(self->call.arguments);
        g_strfreev(self->call.plain_terms);
    } else if (self->kind == STEP_CODELET) {
        g_array_unref(self->codelet.arguments);
    } else if (self->kind >= STEP_SCAN && self->kind <= STEP_GATHER && self->library.copies) {
        g_array_unref(self->library.copies);
    }
}

recipe *recipe_new(const vsp_factory_type *type, const vsp_params *params)
{
    recipe *self = g_new(recipe, 1);

    *self = (recipe){type, params, .tables = g_array_new(false, false, sizeof(recipe_table)),
                     .steps = g_array_new(false, false, sizeof(recipe_step)), .map = NO_TABLE};
    g_array_set_clear_func(self->tables, clear_table);
    g_array_set_clear_func(self->steps, clear_step);
    return self;
}

void recipe_free(recipe *self)
{
    if (!self)
        return;
    g_array_unref(self->tables);
    g_array_unref(self->steps);
    g_free(self);
}

int recipe_add_table(recipe *self, recipe_table table)
{
    g_array_append_val(self->tables, table);
    return (int)self->tables->len - 1;
}

/* A mark in any function but a step's own body is in a helper, which each step of the plugin may call. */
static step_effects marked_effects(const vsp_step *code)
{
    static const char body[] = "vsp_i_body_";
    size_t found = code->effects;

    for (const vsp_i_mark *mark = code->marks; mark != code->marks_end; mark++) {
        if (!mark->function || !g_str_has_prefix(mark->function, body))
            found |= code->kind == VSP_STEP_PORTABLE ? mark->effect & VSP_I_MAY_FAIL : mark->effect;
        else if (g_str_equal(mark->function + strlen(body), code->name))
            found |= mark->effect;
    }
    /* Work that was deferred may end in a failure. */
    return (found & VSP_I_MAY_FAIL ? MAY_FAIL : 0) | (found & VSP_I_MAY_THROW ? MAY_THROW : 0) |
           (found & VSP_I_MAY_DEFER ? MAY_DEFER | MAY_FAIL : 0);
}

static step_effects effects_of_call(const call_step *call)
{
    step_effects found = marked_effects(call->code);

    for (const vsp_item *item = call->code->items; item->kind; item++)
        found |= (item->kind == VSP_ITEM_EMITTED ? EMITS : 0) | (item->flags & VSP_ITEM_IS_FOLD ? FOLDS : 0);
    return found;
}

static bool has_unshaped_table(const recipe *self)
{
    for (guint i = 0; i < self->tables->len; i++) {
        if (TABLE_OF(self, i)->made && !TABLE_OF(self, i)->shaped)
            return true;
    }
    return false;
}

static step_effects effects_of(const recipe *self, const recipe_step *step)
{
    switch (step->kind) {
    case STEP_CALL:
        return effects_of_call(&step->call);
    case STEP_REPEAT:
        return REPEATS;
    case STEP_SCAN:
    case STEP_SUM:
        /* A sum of integers fails the event in which it overflows. */
        return type_is_real(TABLE_OF(self, step->library.from)->layout->columns[step->library.from_column].type)
                   ? 0
                   : MAY_FAIL;
    case STEP_COMPACT:
    case STEP_GROUP:
        return EMITS;
    case STEP_GATHER:
        /* A range may reach past its parent's rows. */
        return EMITS | (step->library.bins == NO_TABLE ? 0 : MAY_FAIL);
    case STEP_HOST:
        return EMITS | MAY_FAIL;
    case STEP_NATIVE:
        return IS_NATIVE | (has_unshaped_table(self) ? EMITS : 0);
    case STEP_CODELET:
        return IS_NATIVE;
    case STEP_SORT:
    case STEP_BIN:
        return SORTS;
    case STEP_SHAPE:
    case STEP_ZERO:
    case STEP_CONVERT:
        break;
    }
    return 0;
}

void recipe_add_step(recipe *self, recipe_step step)
{
    if (step.kind == STEP_SHAPE)
        TABLE_OF(self, step.table)->shaped = true;
    step.effects |= effects_of(self, &step);
    self->effects |= step.effects;
    g_array_append_val(self->steps, step);
}

int recipe_find(const recipe *self, const char *name)
{
    for (guint i = 0; i < self->tables->len; i++) {
        if (g_str_equal(TABLE_OF(self, i)->name, name))
            return (int)i;
    }
    return NO_TABLE;
}

bool recipe_has_calls(const recipe *self)
{
    for (guint i = 0; i < STEP_COUNT(self); i++) {
        if (STEP_OF(self, i)->kind == STEP_CALL)
            return true;
    }
    return false;
}

bool recipe_allows_deferring(const recipe *self)
{
    for (guint i = 0; i + 1 < STEP_COUNT(self); i++) {
        if (STEP_OF(self, i)->kind != STEP_SHAPE)
            return false;
    }
    return !(self->effects & EMITS);
}

static bool has_event_objects(const call_step *call)
{
    for (const vsp_item *item = call->code->items; item->kind; item++) {
        if (item->flags & VSP_ITEM_IS_OBJECT && item->kind != VSP_ITEM_CONDITION)
            return true;
    }
    return false;
}

bool recipe_folds_by_range(const recipe *self)
{
    for (guint i = 0; i < STEP_COUNT(self); i++) {
        const recipe_step *step = STEP_OF(self, i);
        if (step->kind == STEP_CODELET || (step->effects & FOLDS && (step->effects & (REPEATS | EMITS | MAY_DEFER) ||
                                                                     has_event_objects(&step->call))))
            return false;
    }
    return !self->checked;
}
