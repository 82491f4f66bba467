#include "pipeline/reader.h"

#include <inttypes.h>

/* The trace gets the time since the reader last turned from waiting or submitting to reading. */
static void trace_reading(const reader *self)
{
    trace_lap(RECORD_READ, self->exec->round->phase == VSP_LEVEL_EVENT ? "source" : NULL, slots_submitted(self->slots));
}

static batch *take_slot(reader *self)
{
    trace_reading(self);

    batch *next = slots_take(self->slots, self->heeds_limit, &self->limit);
    if (next) {
        next->position = self->position;
        trace_skip_lap();
    }
    return next;
}

static void tell_consumers(const reader *self, batch *next)
{
    for (guint i = 0; i < self->consumers->len; i++) {
        const batch_consumer *one = AT(self->consumers, batch_consumer, i);
        if (one->submitting)
            one->submitting(one->data, next);
    }
}

static void submit(reader *self, batch *next)
{
    const uint64_t number = next->number;

    trace_reading(self);
    slots_fill(self->slots);
    self->position += next->events;
    batch_submit(next, &self->boundaries);
    trace_lap(RECORD_SUBMIT, "submit", number);
}

void reader_fail(reader *self, vsp_error *error)
{
    if (error)
        latch_fail(self->exec->errors, slots_submitted(self->slots), error);
}

/* The batch's own table, even if a borrowed one stands in for it. */
static vsp_table *given_table(const batch *next, guint given)
{
    const unsigned index = LISTED(next->round->given, given)->index;

    return next->set_aside[index] ? next->set_aside[index] : next->tables[index];
}

/* How many times the previous batch's rows the open one should have room for, so that its tables needn't grow. It will
 * go past the limit by up to one event. */
static double expected_growth(const reader *self)
{
    if (!self->heeds_limit || !self->last_bytes || !self->last_events)
        return 1.25;
    return 1.125 * ((double)self->limit / (double)self->last_bytes + 1.0 / self->last_events);
}

static uint32_t scaled(uint32_t count, double growth)
{
    return (uint32_t)MIN(count * growth, VSP_MAX_ROWS - 1);
}

batch *reader_open(reader *self)
{
    batch *next = take_slot(self);
    const double growth = expected_growth(self);
    vsp_error *error = NULL;

    for (guint i = 0; next && i < next->round->given->len; i++) {
        if (table_begin_fill(given_table(next, i), scaled(self->last_rows[i], growth),
                             scaled(self->last_events, growth) + 1, &error))
            continue;
        while (i--)
            table_end_fill(given_table(next, i));
        reader_fail(self, error);
        submit(self, next);
        return NULL;
    }
    return next;
}

static void forget_conditions(const vsp_plan *opened)
{
    for (guint i = 0; i < opened->conditions->list->len; i++)
        condition_forget(CONDITION(opened, i));
}

bool reader_start_at(reader *self, batch *next, const vsp_event_id *first, validity *valid, vsp_error **error)
{
    /* Provenance is noted only where a payload changes. Another process may have had the events before this range, so
     * the range starts afresh, and notes every payload that it uses. */
    if (self->range != self->last_range)
        forget_conditions(self->exec->opened);
    self->last_range = next->range = self->range;
    return batch_select_conditions(next, first, valid, error) ||
           vsp_error_prefix(error, "run %u, event %" PRIu64 ": ", first->run, first->number);
}

bool reader_submit(reader *self, batch *next, vsp_error *error)
{
    const bool fine = !error;

    reader_fail(self, error);
    for (guint i = 0; i < next->round->given->len; i++) {
        self->last_rows[i] = given_table(next, i)->rows - given_table(next, i)->unplaced;
        table_end_fill(given_table(next, i));
    }
    self->last_events = next->events;
    self->last_bytes = next->source_bytes;
    if (next->events && !batch_is_lost(next))
        tell_consumers(self, next);
    submit(self, next);
    return fine;
}

/* Sinks were told of the payloads that the last batch before a checkpoint had, and mustn't be told again. */
static bool recall_conditions(const reader *self, vsp_error **error)
{
    const vsp_plan *opened = self->exec->opened;
    const GPtrArray *used = self->exec->round->conditions;
    validity valid = ALWAYS;

    for (guint i = 0; i < used->len; i++) {
        if (!condition_select(opened->conditions, used->pdata[i], &self->boundaries.latest, &valid, error))
            return false;
    }
    for (guint i = 0; i < opened->conditions->list->len; i++)
        CONDITION(opened, i)->changed = false;
    return true;
}

void reader_begin_round(reader *self, round_start start, const GArray *consumers)
{
    const bool resumes = start.position > 0;

    self->consumers = consumers;
    self->range = self->last_range = NULL;
    self->position = start.position;
    self->boundaries = (boundaries){resumes, start.latest, resumes};
    if (self->exec->round->phase == VSP_LEVEL_EVENT)
        self->events_read = start.position;
    self->last_rows = g_new0(uint32_t, self->exec->round->given->len + 1);
    self->last_events = 0;
    self->heeds_limit = false;
    forget_conditions(self->exec->opened);
}

void reader_clear(reader *self)
{
    g_clear_pointer(&self->last_rows, g_free);
}

/* A batch without events carries the factories' last calls, and lets consumers save what an interruption leaves. */
void reader_end_round(reader *self)
{
    const bool is_cut = self->cut_short && self->exec->round->phase == VSP_LEVEL_EVENT;

    if (is_cut)
        slots_drain(self->slots, -1);

    batch *empty = is_cut || round_has_calls(self->exec->round) ? take_slot(self) : NULL;
    if (!empty)
        return;
    if (is_cut)
        tell_consumers(self, empty);
    boundaries_submit(&self->boundaries, empty, true);
    submit(self, empty);
}

void reader_run(reader *self, batch_source source)
{
    vsp_error *error = NULL;

    if (self->position && !latch_has_failed(self->exec->errors))
        recall_conditions(self, &error);
    reader_fail(self, error);
    trace_skip_lap();
    if (source.produce && !latch_has_failed(self->exec->errors))
        source.produce(source.data, self);
    reader_end_round(self);
    TRACE(RECORD_DRAIN, NULL, RECORD_NO_BATCH);
    reader_clear(self);
}
