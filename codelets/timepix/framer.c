#include "framer.h"

#include <inttypes.h>
#include <vesper/slices.h>

#include "raw_hits.h"
#include "released_clock.h"

enum {
    SAME_EDGE_TICKS = 2,
    MARGIN_TICKS = 6400,        /* 10 µs, which is more than any correction for time walk moves a cluster */
    TIMED_SLICE_TICKS = 640000, /* 1 ms. A join by time cuts its own slices, and only waits for these */
    MOST_TRIGGERS_BACK = 1 << 14
};

char *position_text(file_position at)
{
    return g_strdup_printf(at.is_line ? "%s:%" PRIu64 : "%s, byte %" PRIu64, at.path, at.offset);
}

static bool read_length(const vsp_params *params, const char *key, double least, double most, int64_t *ticks,
                        vsp_error **error)
{
    double ns = vsp_param_real(params, key);

    if (!(ns >= least && ns <= most))
        return vsp_param_refuse(params, key, error, "it must be from %g to %g.", least, most);
    *ticks = (int64_t)(ns / TPX_TICK_NS);
    return true;
}

static void begin_acquisition(framer *self)
{
    self->seen = self->floor = INT64_MIN / 2;
    self->earliest_in_row = INT64_MAX;
    self->dropped_triggers += self->triggers->len;
    g_array_set_size(self->triggers, 0);
    self->used_triggers = 0;
    self->started = self->must_give = self->has_hits = self->is_past_trigger = false;
    edge_choice_forget(&self->edges);
}

bool framer_init(framer *self, vsp_source *source, vsp_error **error)
{
    const vsp_params *params = vsp_source_params(source);

    *self = (framer){source, .uses_triggers = vsp_param_integer(params, "triggers") && !vsp_source_is_timed(source),
                     .trigger_table = -1, .raw_hits_table = -1, .triggers = g_array_new(false, false, sizeof(moment))};
    backlog_init(&self->hits);
    if (!edge_choice_init(&self->edges, source, error))
        return false;
    begin_acquisition(self);
    vsp_source_run(source, &self->id.run);
    vsp_source_set_property(source, "gap_ns", vsp_param_real(params, "gap_ns"));
    if (vsp_source_is_timed(source) && (self->raw_hits_table = raw_hits_declare(source, error)) < 0)
        return false;
    if (vsp_param_integer(params, "list_triggers")) {
        vsp_schema schema = *VSP_SCHEMA(tpx_trigger);
        schema.name = "triggers";
        self->trigger_table = vsp_source_declare(source, &schema, error);
        if (self->trigger_table < 0)
            return false;
    }

    const double block_ns = vsp_param_real(params, "block_ns");
    if (block_ns != 0 && !(block_ns >= 1e3 && block_ns <= 1e15))
        return vsp_param_refuse(params, "block_ns", error, "it must be from 1e3 to 1e15, or 0 for no blocks.");
    self->block_ns = (int64_t)block_ns;
    /* An event's hits must lie within half a turn of their clock from its start. */
    if (!read_length(params, "slice_ns", 25, 1e10, &self->slice, error))
        return false;
    if (self->raw_hits_table >= 0)
        self->slice = MIN(self->slice, TIMED_SLICE_TICKS);
    return read_length(params, "gap_ns", 0, 1e9, &self->gap, error) &&
           read_length(params, "late_ns", 0, 1e10, &self->late, error);
}

void framer_clear(framer *self)
{
    backlog_clear(&self->hits);
    g_array_unref(self->triggers);
}

static double to_ns(int64_t ticks)
{
    return floor((double)ticks * TPX_TICK_NS);
}

#define TRIGGER_AT(framer, index) (&g_array_index((framer)->triggers, moment, index))

static bool too_late(const framer *self, const char *what, int64_t ticks, file_position at, vsp_error **error)
{
    g_autofree char *where = position_text(at);

    return vsp_error_set(error, VSP_ERROR_DATA,
                         "%s: a %s comes %.3f ms late, after its event was closed. source.late_ns allows %.3f ms: "
                         "raise it, unless the camera's clock was reset here.",
                         where, what, to_ns(self->seen - ticks) / 1e6, to_ns(self->late) / 1e6);
}

bool framer_add_hits(framer *self, span hits, bool goes_on, file_position at, vsp_error **error)
{
    for (size_t i = 0; hits.times.first < self->floor; i++, at.offset += WORD) {
        if (tpx_hit_ticks(hits.words[i], hits.near) == hits.times.first)
            return too_late(self, "hit", hits.times.first, at, error);
    }
    backlog_add(&self->hits, hits);
    self->path = at.path;
    self->has_hits = true;
    /* By the earliest, so that one stray time doesn't close events. */
    self->earliest_in_row = MIN(self->earliest_in_row, hits.times.first);
    if (!goes_on) {
        self->seen = MAX(self->seen, self->earliest_in_row);
        self->earliest_in_row = INT64_MAX;
    }
    return true;
}

static guint triggers_up_to(const framer *self, int64_t ticks)
{
    guint count = 0, end = self->triggers->len;

    /* Most come in their order. */
    if (end && TRIGGER_AT(self, end - 1)->ticks <= ticks)
        return end;
    while (count < end) {
        guint middle = count + (end - count) / 2;
        if (TRIGGER_AT(self, middle)->ticks <= ticks)
            count = middle + 1;
        else
            end = middle;
    }
    return count;
}

static moment moment_of(uint64_t trigger, int64_t ticks)
{
    return (moment){edge_ticks(trigger, ticks), ((double)ticks + (double)fine_step(trigger) / 6) * TPX_TICK_NS};
}

/* Finds an edge's place among the triggers. False if it is there already, since every chip repeats each edge. */
static bool is_new_trigger(const framer *self, moment edge, guint *index)
{
    *index = triggers_up_to(self, edge.ticks + SAME_EDGE_TICKS);
    return !*index || TRIGGER_AT(self, *index - 1)->ticks < edge.ticks - SAME_EDGE_TICKS;
}

static bool insert_trigger(framer *self, moment edge, file_position at, vsp_error **error)
{
    guint index;

    if (!is_new_trigger(self, edge, &index))
        return true;
    if ((self->started && edge.ticks < self->start.ticks) ||
        (self->trigger_table >= 0 && edge.ticks < self->floor + MARGIN_TICKS))
        return too_late(self, "trigger", edge.ticks, at, error);
    if (self->triggers->len - index > MOST_TRIGGERS_BACK)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s, byte %" PRIu64 ": a trigger comes after over %d later ones.",
                             at.path, at.offset, MOST_TRIGGERS_BACK);
    g_array_insert_val(self->triggers, index, edge);
    return true;
}

int framer_kept_edge(const framer *self)
{
    return self->uses_triggers || self->trigger_table >= 0 ? self->edges.kind : -1;
}

bool framer_add_trigger(framer *self, uint64_t word, int64_t ticks, file_position at, vsp_error **error)
{
    const int kind = trigger_kind(word), before = self->edges.kind;

    self->path = at.path;
    if (framer_kept_edge(self) >= 0) {
        if (!edge_choice_add(&self->edges, kind, ticks, error))
            return vsp_error_prefix(error, "%s, byte %" PRIu64 ": ", at.path, at.offset);
        if (self->edges.kind != before)
            g_array_set_size(self->triggers, 0);
        if (kind == self->edges.kind && !insert_trigger(self, moment_of(word, ticks), at, error))
            return false;
    }
    self->seen = MAX(self->seen, ticks);
    return true;
}

/* All that waits counts as the open event, since its end isn't known. */
static uint64_t waiting_bytes(const framer *self, size_t more_hits, size_t more_triggers)
{
    return (self->hits.hits + more_hits) * sizeof(uint64_t) +
           (self->triggers->len - self->used_triggers + more_triggers) * sizeof(moment);
}

/* Cuts don't depend on when they are made, as long as no word comes later than `late` and no limit is reached. */
bool framer_accepts(const framer *self, const passage *next, int64_t zero)
{
    const int64_t earliest = zero + next->times.first;
    const int edge = framer_kept_edge(self);

    if (earliest < self->seen - self->late || self->edges.is_open)
        return false;
    if (next->edges && (next->edge != edge || (edge >= 0 && next->edges & ~self->edges.seen)))
        return false;
    return self->triggers->len - triggers_up_to(self, earliest) + next->trigger_count <= MOST_TRIGGERS_BACK &&
           vsp_source_check_size(self->source, self->id, waiting_bytes(self, next->hits.count, next->trigger_count),
                                 NULL);
}

void framer_add_passage(framer *self, const passage *next, int64_t zero, const char *path)
{
    span hits = next->hits;

    hits.near = zero;
    hits.times = (period){zero + hits.times.first, zero + hits.times.last};
    if (hits.count)
        backlog_add(&self->hits, hits);
    for (guint i = 0, index; i < next->trigger_count; i++) {
        const moment edge = moment_of(next->triggers[i].word, zero + next->triggers[i].ticks);
        if (is_new_trigger(self, edge, &index))
            g_array_insert_val(self->triggers, index, edge);
    }
    self->path = path;
    self->has_hits |= hits.count > 0;
    self->seen = MAX(self->seen, zero + next->seen);
}

static const moment *next_trigger(const framer *self)
{
    return self->used_triggers < self->triggers->len ? TRIGGER_AT(self, self->used_triggers) : NULL;
}

static int64_t earliest(const framer *self)
{
    return MIN(self->hits.earliest, next_trigger(self) ? next_trigger(self)->ticks : INT64_MAX);
}

static bool start_first_event(framer *self, int64_t complete)
{
    int64_t first = earliest(self);

    if (first >= complete)
        return false;
    if (!self->uses_triggers)
        first -= (first % self->slice + self->slice) % self->slice;
    self->start = (moment){first, to_ns(first)};
    self->reach = 4 * (self->gap + 1);
    return self->started = self->must_give = true;
}

/* Passes over the slices that are known to be empty. */
static void skip_dark_slices(framer *self, int64_t complete)
{
    int64_t until = MIN(earliest(self), complete);

    if (!self->must_give && until - self->start.ticks > self->slice) {
        self->start.ticks += (until - 1 - self->start.ticks) / self->slice * self->slice;
        self->start.ns = to_ns(self->start.ticks);
    }
}

/* False if more of the file is needed first. */
static bool find_cut(framer *self, int64_t wanted, int64_t complete, int64_t *cut)
{
    const int64_t limit = MIN(complete - 1, wanted + 2 * SECOND + 16 * self->gap);

    *cut = self->floor;
    if (wanted > self->floor) {
        if (wanted + self->reach > limit)
            return false;
        *cut = backlog_find_gap(&self->hits, wanted, self->gap, limit);
        while (wanted + self->reach < *cut && wanted + self->reach <= limit)
            self->reach *= 2;
        if (wanted + self->reach > limit)
            return false;
    }
    self->reach = 4 * (self->gap + 1);
    return true;
}

/* Whether a trigger that starts no event lies before the cut. */
static bool passes_trigger(const framer *self, int64_t cut)
{
    return !self->uses_triggers && next_trigger(self) && next_trigger(self)->ticks < cut;
}

/* Every trigger that can be the last before one of the event's clusters. */
static bool list_triggers(const framer *self, int64_t cut, vsp_error **error)
{
    guint first = self->used_triggers;

    while (first && TRIGGER_AT(self, first - 1)->ticks >= self->floor - MARGIN_TICKS)
        first--;
    for (guint i = MAX(first, 1) - 1; i < self->triggers->len && TRIGGER_AT(self, i)->ticks < cut + MARGIN_TICKS; i++) {
        const moment *edge = TRIGGER_AT(self, i);
        const bool is_inside = edge->ticks >= self->floor && edge->ticks < cut;
        void *columns[3];
        if (!is_inside && self->raw_hits_table >= 0)
            continue;
        if (!vsp_table_append(vsp_source_table(self->source, self->trigger_table), 1, columns, error))
            return false;
        *(double *)columns[0] = edge->ns;
        *(uint64_t *)columns[1] = self->dropped_triggers + i + 1;
        *(uint8_t *)columns[2] = is_inside;
    }
    return true;
}

static void start_next_event(framer *self, const moment *trigger)
{
    self->must_give = trigger != NULL;
    self->start =
        trigger ? *trigger : (moment){self->start.ticks + self->slice, to_ns(self->start.ticks + self->slice)};
    self->used_triggers += self->must_give;
    while (passes_trigger(self, self->floor))
        self->used_triggers++;
    /* Some are kept, to know a late chip's repeats by. */
    if (self->used_triggers > 8192) {
        g_array_remove_range(self->triggers, 0, self->used_triggers - 4096);
        self->dropped_triggers += self->used_triggers - 4096;
        self->used_triggers = 4096;
    }
}

static vsp_read_result wait_for_more(const framer *self, bool at_end, vsp_error **error)
{
    if (!vsp_source_check_size(self->source, self->id, waiting_bytes(self, 0, 0), error))
        vsp_error_prefix(error, "slice_ns, gap_ns or late_ns is too long: ");
    else if (!at_end)
        return VSP_READ_MORE;
    vsp_error_set(error, VSP_ERROR_DATA,
                  "%s: event %" PRIu64 " has no gap between its hits for seconds. Lower source.gap_ns.", self->path,
                  self->id.number);
    return VSP_READ_FAILED;
}

/* Hits before the first trigger belong to no pulse. */
static void count_untriggered(framer *self, int64_t cut)
{
    const int64_t first = self->triggers->len ? TRIGGER_AT(self, 0)->ticks : INT64_MAX;

    vsp_source_count(self->source, "hits_before_first_trigger", backlog_count_before(&self->hits, MIN(first, cut)),
                     NULL);
    self->is_past_trigger = first <= cut;
}

/* Blocks are counted, and not named by their time, so that they ascend when the clock is reset. */
static void date_event(framer *self)
{
    self->id.time = (int64_t)floor(self->start.ns + 0.5);

    const int64_t clock_period = self->block_ns ? self->id.time / self->block_ns : 0;
    self->id.block += self->id.number && clock_period != self->block_period;
    self->block_period = clock_period;
}

static vsp_read_result give(framer *self, bool at_end, vsp_error **error)
{
    const size_t waiting = self->hits.hits + self->triggers->len;
    int64_t complete = at_end ? INT64_MAX / 2 : edge_choice_limit(&self->edges, self->seen - self->late, waiting), cut;

    while (!at_end || self->hits.hits || next_trigger(self) || self->must_give) {
        if (!self->started && !start_first_event(self, complete))
            return wait_for_more(self, at_end, error);
        skip_dark_slices(self, complete);

        const moment *trigger = next_trigger(self);
        trigger = self->uses_triggers && trigger && trigger->ticks <= self->start.ticks + self->slice ? trigger : NULL;
        if (!find_cut(self, trigger ? trigger->ticks : self->start.ticks + self->slice, complete, &cut) ||
            (self->trigger_table >= 0 && cut + MARGIN_TICKS >= complete))
            return wait_for_more(self, at_end, error);
        if (self->must_give || self->hits.earliest < cut || passes_trigger(self, cut)) {
            if (self->edges.kind && self->edges.seen)
                vsp_source_count(self->source, UNLIKE_RELEASE("the triggers that aren't tdc1-rise"), 1, NULL);
            date_event(self);
            if (!vsp_source_begin_event(self->source, self->id))
                return VSP_READ_END;
            if (self->trigger_table >= 0 && !self->is_past_trigger)
                count_untriggered(self, cut);
            if (!backlog_take(&self->hits, cut, self->source, error) ||
                (self->raw_hits_table >= 0 &&
                 !raw_hits_list(self->source, self->raw_hits_table, self->start.ticks, error)) ||
                (self->trigger_table >= 0 && !list_triggers(self, cut, error)))
                return VSP_READ_FAILED;
            self->id.number++;
        }
        self->floor = cut;
        start_next_event(self, trigger);
    }
    return VSP_READ_MORE;
}

vsp_read_result framer_give(framer *self, vsp_error **error)
{
    const vsp_read_result result = give(self, false, error);

    if (result != VSP_READ_MORE || self->raw_hits_table < 0)
        return result;

    /* A trigger's own time may be a fine step before its ticks. */
    const int64_t passed = MIN(earliest(self), self->seen - self->late) - SAME_EDGE_TICKS;
    return vsp_source_reach_time(self->source, to_ns(passed)) ? VSP_READ_MORE : VSP_READ_END;
}

vsp_read_result framer_finish(framer *self, vsp_error **error)
{
    if (self->has_hits && !edge_choice_check(&self->edges, self->path, self->trigger_table >= 0, error))
        return VSP_READ_FAILED;
    return give(self, true, error);
}

vsp_read_result framer_start_over(framer *self, file_position at, bool starts_file, vsp_error **error)
{
    vsp_read_result result = framer_finish(self, error);
    g_autofree char *where = position_text(at);

    if (starts_file)
        vsp_source_count(self->source, "files_that_start_over", 1,
                         "%s: the clock starts over, so this file is read as a new acquisition of run %u. The parts "
                         "of one acquisition must be listed in their order.",
                         at.path, self->id.run);
    else if (self->has_hits)
        vsp_source_count(self->source, "clock_resets", 1,
                         "%s: the camera's clock was reset. Hits before and after have their own clock's times.",
                         where);
    begin_acquisition(self);
    return result;
}
