#include "stream/shedding.h"

#include "live/connections.h"
#include "stream/staging.h"

/* While the job has no room, the input is taken in this often. */
static const double seconds_between_looks = 0.001;

struct shedder {
    source_reader own, *inner;
    room_test has_room;
    vsp_source *source;
    GPtrArray *inputs; /* the live ones */
    bool replays;      /* the recordings say what to drop */
    staging discarded; /* takes the rows of a dropped event */
    uint64_t position; /* the events that the source has begun */
    uint64_t in_a_row; /* how many of the latest ones were dropped */
    bool has_warned;
    vsp_error *error;
};

static bool any_input(const shedder *self, bool (*is_so)(live_input *input))
{
    bool found = false;

    for (guint i = 0; i < self->inputs->len; i++)
        found |= is_so(self->inputs->pdata[i]);
    return found;
}

static bool should_drop(shedder *self, const vsp_event_id *id)
{
    if (self->replays) {
        bool was_dropped = false;
        for (guint i = 0; i < self->inputs->len; i++)
            was_dropped |= connections_have_dropped(self->inputs->pdata[i], self->position);
        return was_dropped;
    }
    for (double wait = 0; !self->has_room(self->inner->data, id, wait); wait = seconds_between_looks) {
        if (any_input(self, connections_are_behind))
            return true;
    }
    return false;
}

static bool record_drops(shedder *self)
{
    for (guint i = 0; self->in_a_row && i < self->inputs->len; i++)
        connections_record_drop(self->inputs->pdata[i], self->position - self->in_a_row, self->in_a_row, &self->error);
    self->in_a_row = 0;
    return !self->error;
}

/* Decides on the next event, and counts it. */
static bool drops(shedder *self, const vsp_event_id *id)
{
    const bool does = should_drop(self, id);

    if (!does)
        record_drops(self);
    if (does && !self->has_warned && !self->replays)
        vsp_log(VSP_LOG_WARNING, "the job is behind its input, and drops events. They are counted.");
    self->has_warned |= does;
    self->position++;
    self->in_a_row += does;
    self->source->dropped += does;
    return does;
}

static bool begin_event(void *data, const vsp_event_id *id)
{
    shedder *self = data;

    if (!drops(self, id)) {
        const bool is_wanted = !self->error && self->inner->begin_event(self->inner->data, id);
        self->own.tables = self->inner->tables;
        return is_wanted;
    }
    if (!self->discarded.ids && !staging_init(&self->discarded, self->source->layouts, &self->error))
        return false;
    staging_restart(&self->discarded);
    self->own.tables = self->discarded.tables;
    return staging_begin_event(&self->discarded, id, &self->error);
}

static bool add_bulk(void *data, const bulk *events)
{
    shedder *self = data;
    const guint count = self->source->layouts->len;
    vsp_bulk_rows *rows = g_newa(vsp_bulk_rows, count + 1);
    uint32_t *offsets = g_newa(uint32_t, 2 * (size_t)count + 1);

    for (uint32_t e = 0; e < events->count; e++) {
        const vsp_event_id id = bulk_id(events, e);
        if (drops(self, &id))
            continue;
        for (size_t i = 0; i < count; i++) {
            offsets[2 * i] = bulk_offset(&events->tables[i], e);
            offsets[2 * i + 1] = bulk_offset(&events->tables[i], e + 1);
            rows[i] = (vsp_bulk_rows){offsets + 2 * i, events->tables[i].columns};
        }
        if (self->error || !self->inner->add_bulk(self->inner->data, &(bulk){&id, .count = 1, .tables = rows}))
            return false;
    }
    return true;
}

static void fill_later(void *data, const late_rows *rows)
{
    const shedder *self = data;

    if (self->in_a_row)
        rows->fill(NULL, rows->data);
    else
        self->inner->fill_later(self->inner->data, rows);
}

static bool waiting(void *data, bool within_event)
{
    const shedder *self = data;

    return self->inner->waiting(self->inner->data, within_event && !self->in_a_row);
}

/* One that was dropped then counts as cut short instead. */
static bool retract_event(void *data)
{
    shedder *self = data;

    self->source->dropped -= self->in_a_row > 0;
    return self->in_a_row || self->inner->retract_event(self->inner->data);
}

shedder *shedder_new(vsp_source *source, source_reader *reader, room_test has_room)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    const vsp_source *one;
    bool may_drop = false, replays = false;

    for (guint i = 0; (one = source_input(source, i)); i++) {
        if (!one->live)
            continue;
        g_ptr_array_add(inputs, one->live);
        may_drop |= one->live->options.drops;
        replays |= one->live->is_replay;
    }
    if ((!may_drop && !replays) || source->joins_by_time)
        return NULL;

    shedder *self = g_new(shedder, 1);
    *self = (shedder){{begin_event, add_bulk, fill_later, waiting, self, .retract_event = retract_event},
                      reader,
                      has_room,
                      source,
                      g_steal_pointer(&inputs),
                      !may_drop};
    return self;
}

source_reader *shedder_reader(shedder *self)
{
    return &self->own;
}

bool shedder_end(shedder *self, vsp_error **error)
{
    if (!self)
        return true;

    const bool is_fine = record_drops(self) || error_pass(error, self->error);
    staging_clear(&self->discarded);
    g_ptr_array_unref(self->inputs);
    g_free(self);
    return is_fine;
}
