#include "recipe/work.h"

void work_fail(work *self, uint32_t event, const char *cause, const char *message)
{
    event = MIN(event, self->events - 1);
    if (self->failures) {
        if (!self->lost)
            self->lost = g_new0(uint32_t, self->events);
        if (!self->lost[event])
            table_add_failure(self->failures, event, cause, message);
        self->lost[event] = 1;
    } else if (!self->error || (self->failed_event != VSP_NONE && event < self->failed_event)) {
        g_clear_pointer(&self->error, vsp_error_free);
        vsp_error_set(&self->error, VSP_ERROR_FACTORY, "%s", message);
        self->failed_event = event;
    }
}

void work_check_folded(work *self)
{
    if (self->error || !self->folded || !self->failures || table_failures(self->failures) == self->failures_unfolded)
        return;

    const event_failure *first = FAILURE(self->failures, self->failures_unfolded);
    self->failed_event = first->event;
    vsp_error_set(&self->error, VSP_ERROR_FACTORY,
                  "%s (on_error can't skip it, since \"%s\" may have added it to a fold, and can't be run again. Fail "
                  "the event in an earlier step, or move the fold to a factory without STATE and vsp_defer.)",
                  first->message, self->folded->name);
}

void work_refuse_rounding(work *self, const recipe *steps, const library_step *conversion, uint32_t event)
{
    const layout *from = TABLE_OF(steps, conversion->from)->layout;

    if (self->error)
        return;
    self->failed_event = event;
    vsp_error_set(
        &self->error, VSP_ERROR_FACTORY,
        "%s.%s has a whole number beyond 2^53, which would lose digits as the double `%s`. Subtract an offset "
        "first, or let the factory read it with EXACT_COLUMN.",
        from->schema.name, from->columns[conversion->from_column].name, TABLE_OF(steps, conversion->to)->name);
}

uint64_t payload_number(vsp_table *table)
{
    static _Atomic uint64_t given;
    uint64_t none = 0;

    if (!table->serial)
        atomic_compare_exchange_strong(&table->serial, &none, ++given);
    return table->serial;
}
