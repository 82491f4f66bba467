/* One call of a source's read() may give any number of events, so each input has a thread that can be held up within
 * that call. They take turns with the reader's thread: a plugin is never entered twice at once. */
#include "stream/join.h"

#include <inttypes.h>

#include "stream/staging.h"

enum {
    BYTES_A_TURN = 1 << 18,
    EVENTS_AT_ONCE = 1024
};

typedef struct {
    vsp_source *source;
    source_reader reader;
    staging events;
    uint32_t whole;                      /* how many of those are complete. The last may still be given rows */
    uint32_t before[EVENTS_AT_ONCE + 1]; /* how many of its events come before each joined one */
    vsp_event_id last;
    bool has_last, ended, stops, lacks_blocks;
    vsp_error *error; /* it is reported once its events have been given */
    GThread *thread;
    GMutex lock;
    GCond turned;
    bool runs; /* it is this thread's turn, and not the reader's */
} input;

typedef struct {
    guint count;
    bool started, has_last;
    vsp_event_id last; /* of the joined events */
    vsp_event_id ids[EVENTS_AT_ONCE];
    vsp_bulk_rows *tables;
    uint32_t (*offsets)[EVENTS_AT_ONCE + 1];
    input inputs[];
} join;

static int compare(const vsp_event_id *a, const vsp_event_id *b)
{
    return a->run != b->run ? (a->run > b->run) - (a->run < b->run) : (a->number > b->number) - (a->number < b->number);
}

static void give_turn(input *self, bool runs)
{
    g_mutex_lock(&self->lock);
    self->runs = runs;
    g_cond_signal(&self->turned);
    g_mutex_unlock(&self->lock);
}

static void await_turn(input *self, bool runs)
{
    g_mutex_lock(&self->lock);
    while (self->runs != runs)
        g_cond_wait(&self->turned, &self->lock);
    g_mutex_unlock(&self->lock);
}

/* On the input's thread. False if it is to stop. */
static bool yield(void *data, G_GNUC_UNUSED bool within_event)
{
    input *self = data;

    if (!self->stops) {
        give_turn(self, false);
        await_turn(self, true);
    }
    return !self->stops;
}

/* Called between events, so all that it has are complete. False if it is to stop. */
static bool make_room(input *self)
{
    if (self->error)
        return false;
    self->whole = self->events.ids->len;
    if (self->stops || (staging_bytes(&self->events) >= BYTES_A_TURN && !yield(self, false)))
        return false;
    if (self->events.given == self->whole) {
        staging_restart(&self->events);
        self->whole = 0;
    }
    return true;
}

static bool check_order(input *self, vsp_event_id id)
{
    if (self->has_last && compare(&id, &self->last) <= 0)
        return vsp_error_set(&self->error, VSP_ERROR_DATA,
                             "%s: run %u, event %" PRIu64 " comes after run %u, event %" PRIu64
                             ". Inputs that are joined must ascend by run and event.",
                             source_origin(self->source), id.run, id.number, self->last.run, self->last.number);
    self->last = id;
    return self->has_last = true;
}

static bool begin_event(void *data, const vsp_event_id *id)
{
    input *self = data;

    return make_room(self) && check_order(self, *id) && staging_begin_event(&self->events, id, &self->error);
}

static bool add_bulk(void *data, const bulk *events)
{
    input *self = data;
    bulk ascending = {events->ids, events->first, 0, events->tables};

    if (!make_room(self))
        return false;
    while (ascending.count < events->count && check_order(self, bulk_id(events, ascending.count)))
        ascending.count++;
    if (staging_add_bulk(&self->events, &ascending, &self->error))
        self->whole = self->events.ids->len;
    return !self->error;
}

static void *read_input(void *data)
{
    input *self = data;
    vsp_read_result result = VSP_READ_MORE;

    await_turn(self, true);
    while (result == VSP_READ_MORE && !self->error && !self->stops) {
        g_autoptr(vsp_error) problem = NULL;
        result = source_read(self->source, &self->reader, &problem);
        if (result == VSP_READ_FAILED)
            error_copy(&self->error, problem);
        else
            self->whole = self->events.ids->len;
    }
    self->ended = true;
    give_turn(self, false);
    return NULL;
}

/* Only a type with the key `block_column` can tell. For any other, block 0 may be a true block. */
static bool lacks_blocks(const vsp_source *source)
{
    return source->lacks_blocks ||
           (params_find(source->params, "block_column") && !*vsp_param_text(source->params, "block_column"));
}

static bool start(join *self, const vsp_source *source, vsp_error **error)
{
    self->started = true;
    self->tables = g_new(vsp_bulk_rows, source->layouts->len + 1);
    self->offsets = g_malloc_n(source->layouts->len + 1, sizeof *self->offsets);
    for (guint i = 0; i < self->count; i++) {
        input *one = &self->inputs[i];
        g_autoptr(GError) problem = NULL;
        *one = (input){INPUT(source, i), {begin_event, add_bulk, NULL, yield, one}};
        one->lacks_blocks = lacks_blocks(one->source);
        if (!staging_init(&one->events, one->source->layouts, error))
            return false;
        one->reader.tables = one->events.tables;
        one->thread = g_thread_try_new("vesper-input", read_input, one, &problem);
        if (!one->thread)
            return vsp_error_set(error, VSP_ERROR_SYSTEM, "%s: %s", source_origin(one->source), problem->message);
    }
    return true;
}

static bool has_event(const input *self)
{
    return self->events.given < self->whole;
}

/* Afterwards it has an event, unless it has ended. */
static bool refill(input *self, vsp_source *source, vsp_error **error)
{
    for (bool idle = false; !has_event(self) && !self->ended; idle = true) {
        if (idle && !source_pause(source))
            return vsp_error_set(error, VSP_ERROR_STOPPED, "stopped while waiting for %s.",
                                 source_origin(self->source));
        give_turn(self, true);
        await_turn(self, false);
    }
    return has_event(self) || !self->error || error_copy(error, self->error);
}

/* An event that no input with blocks has stays in the block before it, or at the start of a run joins the first. */
static uint32_t choose_block(const join *self, uint32_t index)
{
    const vsp_event_id *id = &self->ids[index], *later = NULL;

    for (const input *one = self->inputs; one < self->inputs + self->count; one++) {
        if (one->lacks_blocks || one->events.given + one->before[index] == one->whole)
            continue;
        const vsp_event_id *next = staging_next(&one->events) + one->before[index];
        if (!compare(next, id))
            return next->block;
        later = next->run == id->run && (!later || compare(next, later) < 0) ? next : later;
    }
    return self->has_last && self->last.run == id->run ? self->last.block : later ? later->block : 0;
}

/* Finds the next joined event. False if there is none, or if an input has to read on before that is known. */
static bool merge_one(join *self, uint32_t index)
{
    vsp_event_id *id = &self->ids[index];
    bool found = false;

    for (const input *one = self->inputs; one < self->inputs + self->count; one++) {
        const vsp_event_id *next = staging_next(&one->events) + one->before[index];
        if (one->events.given + one->before[index] == one->whole) {
            if (!one->ended || one->error)
                return false;
            continue;
        }
        int order = found ? compare(next, id) : -1;
        if (order < 0)
            *id = *next;
        else if (!order && id->time == VSP_NO_TIME)
            id->time = next->time;
        found = true;
    }
    if (!found)
        return false;
    id->block = choose_block(self, index);
    self->last = *id;
    self->has_last = true;
    for (input *one = self->inputs; one < self->inputs + self->count; one++) {
        uint32_t earlier = one->before[index];
        one->before[index + 1] =
            earlier + (one->events.given + earlier < one->whole && !compare(staging_next(&one->events) + earlier, id));
    }
    return true;
}

/* Each input's rows stay as they lie, and only get offsets for the joined events. */
static bool give(join *self, vsp_source *source, uint32_t count)
{
    unsigned table = 0;

    for (input *one = self->inputs; one < self->inputs + self->count; one++) {
        for (unsigned i = 0; i < one->events.count; i++, table++) {
            vsp_bulk_rows own = staging_rows(&one->events, i);
            for (uint32_t e = 0; e <= count; e++)
                self->offsets[table][e] = own.offsets[one->before[e]];
            self->tables[table] = (vsp_bulk_rows){self->offsets[table], own.columns};
        }
        one->events.given += one->before[count];
    }
    return vsp_source_add_events(source, self->ids, count, self->tables);
}

/* An input that doesn't say its run would match none of the others' events. */
static bool check_runs(const vsp_source *source, uint32_t run, vsp_error **error)
{
    for (guint i = 0; run && i < source->inputs->len; i++) {
        const vsp_source *one = INPUT(source, i);
        if (one->lacks_runs)
            return vsp_error_set(
                error, VSP_ERROR_DATA,
                "%s has no column of runs, and is joined with an input of run %u. Give its run in %s.runs.",
                one->files ? one->files[one->first_file] : source_origin(one), run, one->params->section->name);
    }
    return true;
}

static vsp_read_result read_join(vsp_source *source, void *data, vsp_error **error)
{
    join *self = data;
    uint32_t count = 0;

    /* One input only has its tables renamed. */
    if (self->count == 1)
        return source_read(INPUT(source, 0), source->reader, error);
    if (!self->started && !start(self, source, error))
        return VSP_READ_FAILED;
    for (input *one = self->inputs; one < self->inputs + self->count; one++) {
        if (!refill(one, source, error))
            return VSP_READ_FAILED;
    }
    while (count < EVENTS_AT_ONCE && merge_one(self, count))
        count++;
    if (count && !check_runs(source, self->ids[count - 1].run, error))
        return VSP_READ_FAILED;
    return count && give(self, source, count) ? VSP_READ_MORE : VSP_READ_END;
}

/* In a later pass, each input opens its file again as it is first read. */
static void *open_join(vsp_source *source, G_GNUC_UNUSED vsp_stream *stream, vsp_error **error)
{
    if (!source->settled && !join_open_inputs(source, error))
        return NULL;

    join *self = g_malloc0(sizeof *self + source->inputs->len * sizeof(input));
    self->count = source->inputs->len;
    return self;
}

static void close_join(void *data)
{
    join *self = data;

    for (input *one = self->inputs; one < self->inputs + self->count; one++) {
        if (one->thread) {
            one->stops = true;
            give_turn(one, true);
            g_thread_join(one->thread);
            one->source->reader = NULL;
        }
        staging_clear(&one->events);
        vsp_error_free(one->error);
    }
    g_free(self->tables);
    g_free(self->offsets);
    g_free(self);
}

bool join_is_needed(const GPtrArray *inputs)
{
    const vsp_source *first = inputs->pdata[0];
    const GPtrArray *settings = first->params->section->settings;
    bool needed = inputs->len > 1 || first->numbered;

    for (guint i = 0; i < settings->len; i++)
        needed |= source_key_renames(settings->pdata[i]) != NULL;
    return needed;
}

const vsp_source_type join_type = {sizeof join_type, "join", NULL, NULL, true, open_join, read_join, close_join};
