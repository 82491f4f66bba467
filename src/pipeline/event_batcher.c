#include "pipeline/event_batcher.h"

#include <inttypes.h>

#include "conditions/providers.h"
#include "exec/activity.h"
#include "pipeline/batch_sizer.h"
#include "stream/queue.h"
#include "stream/shedding.h"

/* A batch may hold several runs or blocks until it has this many of the source's bytes. Folding them in one task needs
 * the CPU, so a larger batch ends with its run or block, and can go to any device. */
static const uint64_t most_bytes_of_several_periods = 512 << 10;

typedef struct {
    source_reader source;
    reader *reader;
    const job_plan *plan;
    const round_plan *round;
    input_selector *selector; /* NULL for all of the input */
    early_results *early;     /* or NULL */
    batch *open;
    unsigned tables;               /* the events' and the source's */
    validity valid;                /* for the open batch's payloads */
    vsp_interval period;           /* the open batch's last run or block */
    validity extent;               /* of the open batch's events */
    bool notes_use, has_intervals; /* of conditions */
    uint64_t to_skip, to_read, most_bytes;
    uint32_t most_events;
    bool skipping; /* the open batch ends with an event that is to be dropped */
    bool stopped;
    vsp_error *error;
} gatherer;

static uint64_t bytes_so_far(const gatherer *self)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < self->tables; i++)
        bytes += (uint64_t)self->open->tables[i]->rows * self->open->tables[i]->layout->row_bytes;
    return bytes;
}

static bool has_failed(const gatherer *self)
{
    return latch_has_failed(self->reader->exec->errors);
}

static bool open_batch(gatherer *self)
{
    const uint64_t number = slots_submitted(self->reader->slots);
    const int64_t patience = self->most_events ? 0 : sizer_patience_us(number, self->round->tasks);

    if (patience)
        slots_drain(self->reader->slots, (double)patience / G_USEC_PER_SEC);
    if (!(self->open = reader_open(self->reader)))
        return false;
    self->extent = NO_EVENTS;
    self->source.tables = self->open->tables + 1;
    self->most_bytes = self->reader->limit;
    return true;
}

static void close_batch(gatherer *self)
{
    batch *full = self->open;

    if (!full)
        return;
    if (self->notes_use && full->events)
        conditions_note_use(full->exec->opened->conditions, &self->extent, &full->first);
    full->source_bytes = bytes_so_far(self);
    reader_submit(self->reader, g_steal_pointer(&self->open), NULL);
}

static bool is_full(const gatherer *self)
{
    return self->open->events == self->most_events || bytes_so_far(self) >= self->most_bytes;
}

/* Whether the open batch can go on with that event. If so, the event's run or block is among the batch's periods. */
static bool suits(gatherer *self, const vsp_event_id *id)
{
    if (!validity_has(&self->valid, id))
        return false;
    if (interval_has(self->period, id))
        return true;
    if (bytes_so_far(self) >= most_bytes_of_several_periods || !batch_extend_to(self->open, id))
        return false;
    self->period = interval_around(id, self->round->fold_grain);
    self->most_bytes = MIN(self->most_bytes, most_bytes_of_several_periods);
    return true;
}

static bool add_event(gatherer *self, const vsp_event_id *id)
{
    vsp_table **tables = self->open->tables;

    for (unsigned i = 0; i < self->tables; i++) {
        if (!table_add_event(tables[i], &self->error))
            return false;
    }
    return table_name_event(tables[EVENTS_TABLE], id, &self->error);
}

static void close_unless_fitting(gatherer *self, const vsp_event_id *id, bool wanted)
{
    if (self->open && self->open->events &&
        (is_full(self) || self->open->range != self->reader->range ||
         !(wanted ? suits(self, id) : validity_has(&self->valid, id))))
        close_batch(self);
}

/* Afterwards the open batch has room for that event, and no rows of one that was skipped. */
static bool make_room(gatherer *self, const vsp_event_id *id, bool wanted)
{
    close_unless_fitting(self, id, wanted);
    if (!self->open && self->early)
        early_results_reach(self->early, id);
    if (!self->open && !open_batch(self))
        return false;
    for (unsigned i = 0; self->skipping && i < self->tables; i++)
        table_restart_fill(self->open->tables[i]);
    self->skipping = false;
    return true;
}

static bool is_unwanted(const gatherer *self, const vsp_event_id *id)
{
    const job_plan *plan = self->plan;

    return plan->options.has_only && (id->run != plan->options.only.run || id->number != plan->options.only.number);
}

static void count_read(gatherer *self, uint32_t events)
{
    atomic_store_explicit(&self->reader->events_read, self->reader->events_read + events, memory_order_relaxed);
    self->to_read -= events;
}

/* Makes sure that the open batch, which has room for the event, has its conditions too. */
static bool serve(gatherer *self, const vsp_event_id *id)
{
    if (!self->open->events)
        self->period = interval_around(id, self->round->fold_grain);
    if (self->open->events || reader_start_at(self->reader, self->open, id, &self->valid, &self->error))
        return true;
    count_read(self, 1);
    return false;
}

/* The events that are built from a slice have its conditions, which would depend on where it was cut. */
static bool check_whole_slice(gatherer *self, const vsp_event_id *id)
{
    const int64_t length = vsp_param_integer(self->plan->params, "slice_ns");

    return validity_has(&self->valid, &(vsp_event_id){id->run, id->block, id->number, id->time + length - 1}) ||
           vsp_error_set(&self->error, VSP_ERROR_DATA,
                         "run %u: a condition changes within the slice from %" PRId64 " to %" PRId64
                         " ns. Choose a job.slice_ns that divides the times of its intervals.",
                         id->run, id->time, id->time + length);
}

static bool take_event(gatherer *self, const vsp_event_id *id, bool own)
{
    bool wanted = own && !self->to_skip && !is_unwanted(self, id);

    if (!make_room(self, id, wanted))
        return false;
    if (!wanted) {
        self->skipping = true;
        self->to_skip -= own && self->to_skip;
        return add_event(self, id);
    }
    if (!serve(self, id) ||
        (self->has_intervals && self->reader->exec->opened->source->joins_by_time && !check_whole_slice(self, id)))
        return false;
    count_read(self, 1);
    self->open->events++;
    extent_add(&self->extent, id);
    return add_event(self, id);
}

static bool must_stop(gatherer *self)
{
    return self->stopped = self->stopped || !self->to_read || has_failed(self) || reader_is_interrupted(self->reader);
}

/* How many of the next events the selector takes, or drops, alike. 0 if the source should stop. */
static uint64_t events_alike(input_selector *selector)
{
    if (!selector)
        return UINT64_MAX;
    return selector->position < selector->until || selector->advance(selector) ? selector->until - selector->position
                                                                               : 0;
}

static bool begin_event(void *data, const vsp_event_id *id)
{
    gatherer *self = data;

    if (must_stop(self) || !events_alike(self->selector))
        return false;
    if (self->selector)
        self->selector->position++;
    self->stopped = !take_event(self, id, !self->selector || self->selector->takes);
    return !self->stopped;
}

static uint64_t bytes_of(const gatherer *self, const bulk *events, uint32_t from, uint32_t count)
{
    const job_plan *plan = self->plan;
    uint64_t bytes = (uint64_t)count * plan->events->row_bytes;

    for (unsigned i = 1; i < self->tables; i++) {
        const vsp_bulk_rows *rows = &events->tables[i - 1];
        bytes +=
            (uint64_t)(bulk_offset(rows, from + count) - bulk_offset(rows, from)) * TABLE(plan, i)->layout->row_bytes;
    }
    return bytes;
}

/* How many events from `from` on it takes to reach that many bytes. It is at least one, and at most `count`. */
static uint32_t events_with(const gatherer *self, const bulk *events, uint32_t from, uint32_t count, uint64_t bytes)
{
    uint32_t too_few = bytes_of(self, events, from, count) < bytes ? count - 1 : 0;

    while (count - too_few > 1) {
        uint32_t middle = too_few + (count - too_few) / 2;
        *(bytes_of(self, events, from, middle) < bytes ? &too_few : &count) = middle;
    }
    return count;
}

/* How many events from that one on the open batch takes. */
static uint32_t count_fitting(const gatherer *self, const bulk *events, uint32_t from)
{
    uint32_t count = (uint32_t)MIN(events->count - from, self->to_read), valid = 1;
    validity within = self->valid;

    if (self->most_events)
        count = MIN(count, self->most_events - self->open->events);
    count = events_with(self, events, from, count, self->most_bytes - MIN(bytes_so_far(self), self->most_bytes));
    validity_narrow(&within, self->period);
    if (!events->ids || validity_is_always(&within))
        return count;
    while (valid < count && validity_has(&within, &events->ids[from + valid]))
        valid++;
    return valid;
}

/* A batch that borrows has those events alone, so they must be enough for one. An accelerator copies faster from the
 * batch's own memory. What is left of the events is cut evenly, so that the last part can be borrowed too. */
static bool will_borrow(const gatherer *self, const bulk *events, uint32_t from, uint32_t *count)
{
    const uint32_t left = events->count - from, parts = (left - 1) / *count + 1, even = (left - 1) / parts + 1;

    if (!events->owner || self->open->events || !(tables_stay_on_host() || self->open->cut_for == CUT_FOR_CORES))
        return false;
    if (self->most_events)
        return *count == self->most_events;
    if (bytes_of(self, events, from, even) < self->most_bytes / 3)
        return false;
    *count = even;
    return true;
}

/* Returns how many it has taken or skipped, or 0 if the job has failed. */
static uint32_t take_events(gatherer *self, const bulk *events, uint32_t from)
{
    const round_plan *now = self->round;
    vsp_event_id first = bulk_id(events, from);
    uint32_t count = (uint32_t)MIN(self->to_skip, events->count - from);

    self->to_skip -= count;
    if (count || is_unwanted(self, &first))
        return MAX(count, 1);
    if (!make_room(self, &first, true) || !serve(self, &first))
        return 0;
    count = count_fitting(self, events, from);

    const bool borrows = will_borrow(self, events, from, &count);
    count_read(self, count);
    self->open->events += count;
    extent_add(&self->extent, &first);
    if (self->notes_use && events->ids && self->has_intervals)
        extent_add_all(&self->extent, events->ids + from, count);

    bool only_sinks_read = now->readers[EVENTS_TABLE] == 1 && !now->pass->learns;
    bool added = table_name_bulk(self->open->tables[EVENTS_TABLE], events, from, count, only_sinks_read, &self->error);
    for (unsigned i = 1; added && i < self->tables; i++)
        added = borrows ? table_borrow_bulk(self->open->tables[i], events, &events->tables[i - 1], from, count,
                                            &self->error)
                        : table_add_bulk(self->open->tables[i], &events->tables[i - 1], from, count, &self->error);
    if (added && borrows)
        close_batch(self);
    return added ? count : 0;
}

static bool add_bulk(void *data, const bulk *events)
{
    gatherer *self = data;
    bulk alike = *events;

    for (uint32_t from = 0, taken; from < events->count && !must_stop(self); from += taken) {
        const uint64_t in_a_row = events_alike(self->selector);
        if (!in_a_row)
            return false;
        alike.count = from + (uint32_t)MIN(in_a_row, events->count - from);
        taken = !self->selector || self->selector->takes ? take_events(self, &alike, from) : alike.count - from;
        self->stopped = !taken;
        if (self->selector)
            self->selector->position += taken;
    }
    return !self->stopped;
}

static bool drop_events(void *data, uint64_t count)
{
    gatherer *self = data;
    input_selector *selector = self->selector;

    if (selector ? events_alike(selector) < count || selector->takes : self->to_skip < count)
        return false;
    if (selector)
        selector->position += count;
    else
        self->to_skip -= count;
    return true;
}

static void fill_later(void *data, const late_rows *rows)
{
    gatherer *self = data;

    if (self->skipping)
        rows->fill(NULL, rows->data);
    else
        g_array_append_vals(self->open->late, rows, 1);
}

static bool waiting(void *data, bool within_event)
{
    gatherer *self = data;

    if (self->open && self->open->events && !within_event)
        close_batch(self);
    self->stopped |= !within_event && reader_is_interrupted(self->reader);
    return !has_failed(self) && !self->stopped;
}

static bool has_room(void *data, const vsp_event_id *id, double seconds)
{
    gatherer *self = data;

    if (must_stop(self))
        return true;
    close_unless_fitting(self, id, !self->to_skip && !is_unwanted(self, id));
    return self->open || slots_await_room(self->reader->slots, self->reader->heeds_limit, seconds);
}

static uint32_t start_of_last_event(const vsp_table *table)
{
    return replica_own_offsets(table->host)[table->events - 1];
}

static void remove_last_event(const gatherer *self)
{
    GArray *late = self->open->late;

    for (guint i = late->len; i--;) {
        const late_rows *rows = AT(late, late_rows, i);
        if (rows->first < start_of_last_event(rows->table))
            continue;
        rows->fill(NULL, rows->data);
        g_array_remove_index(late, i);
    }
    for (unsigned i = 0; i < self->tables; i++) {
        vsp_table *table = self->open->tables[i];
        const uint32_t start = start_of_last_event(table);
        table->unplaced -= MIN(table->unplaced, table->rows - start);
        table->rows = start;
        table->events--;
    }
}

static bool retract_event(void *data)
{
    gatherer *self = data;
    batch *open = self->open;

    if (self->skipping || !open)
        return self->skipping;

    const vsp_event_id last = event_id_at(open->tables[EVENTS_TABLE], open->events - 1);
    const guint period = open->periods->len - 1;
    if (period && !memcmp(AT(open->periods, vsp_event_id, period), &last, sizeof last))
        g_array_set_size(open->periods, period);
    remove_last_event(self);
    open->events--;
    self->reader->events_read--;
    self->to_read++;
    /* No sink is told of the payloads of an empty batch, so the next one must note them again. */
    for (guint i = 0; !open->events && i < self->round->conditions->len; i++)
        condition_forget(self->round->conditions->pdata[i]);
    close_batch(self);
    return true;
}

static void read_all(gatherer *self, vsp_source *source)
{
    const job_plan *plan = self->plan;
    g_autoptr(vsp_error) problem = NULL;
    vsp_read_result result = VSP_READ_MORE;
    shedder *shedding = shedder_new(source, &self->source, has_room);
    activity_entry *watched = activity_enter(self->reader->exec, ACTIVITY_SOURCE, source->params->section->name, NULL);

    while (result == VSP_READ_MORE && !self->stopped && self->to_read && !has_failed(self))
        result = self->selector ? self->selector->read(self->selector, &self->source, &problem)
                                : source_read(source, shedding ? shedder_reader(shedding) : &self->source, &problem);
    activity_end(watched);
    shedder_end(shedding, &self->error);
    if (result == VSP_READ_FAILED && !self->stopped)
        error_copy(&self->error, problem);
    if (plan->options.has_only && self->to_read && result == VSP_READ_END && !self->stopped)
        vsp_error_set(&self->error, VSP_ERROR_DATA, "the input has no run %u, event %" PRIu64 ".",
                      plan->options.only.run, plan->options.only.number);
}

/* A round that resumes skips the events that it has had already. */
static void set_limits(gatherer *self)
{
    const job_plan *plan = self->plan;
    const uint64_t done = self->reader->position;

    self->to_skip = self->selector ? 0 : (uint64_t)vsp_param_integer(plan->params, "skip");
    self->to_read = self->selector ? UINT64_MAX : (uint64_t)vsp_param_integer(plan->params, "events");
    self->to_read = plan->options.has_only ? 1 - done : self->to_read - done;
    self->to_skip += plan->options.has_only ? 0 : MIN(done, UINT64_MAX - self->to_skip);
    self->most_events = (uint32_t)vsp_param_integer(plan->params, "batch");
    /* Only in a batch of one event is an index into the next event out of bounds. */
    if (!self->most_events && vsp_param_integer(plan->params, "checked"))
        self->most_events = 1;
    self->reader->heeds_limit = !self->most_events;
}

static void produce(void *data, reader *into)
{
    job_input *input = data;
    vsp_source *source = into->exec->opened->source;
    gatherer self = {
        {begin_event, add_bulk, fill_later, waiting, &self, .drop_events = drop_events, .retract_event = retract_event},
        into,
        into->exec->plan,
        into->exec->round,
        input->selector,
        input->early,
        .tables = source->layouts->len + 1,
        .notes_use = input->notes_use};

    set_limits(&self);
    for (guint i = 0; i < self.round->conditions->len; i++)
        self.has_intervals |= !provider_is_constant(self.round->conditions->pdata[i]);
    if (self.selector || !input->has_read || source_rewind(source, &self.error))
        read_all(&self, source);
    if (!self.error && !has_failed(&self))
        source_check_unchanged(source, &self.error);
    reader_fail(into, self.error);
    input->has_read = true;
    close_batch(&self);
    if (self.early)
        early_results_end(self.early);
    source_close_input(source);
    source->reader = NULL;
}

batch_source event_batcher(job_input *input)
{
    return (batch_source){input, produce};
}
