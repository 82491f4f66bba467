#include "stream/time/input.h"

#include <vesper/slices.h>

#include "base/value.h"

enum {
    AHEAD_OF_A_FILE = 1 << 20, /* bytes. No sender waits for it, and few stay in the cache */
    USUAL_LIMIT = 512 << 20,   /* for a source without the key `event_limit` */
    LONGEST_DELAY_US = 500     /* of rows that trickle in */
};

#define LOCK(input) g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&(input)->exchange->lock)

static bool read_policy(const vsp_params *keys, const char *key, bool *skips, vsp_error **error)
{
    const char *word = vsp_param_text(keys, key);

    *skips = !g_ascii_strcasecmp(word, "skip");
    return *skips || !g_ascii_strcasecmp(word, "stop") ||
           vsp_param_refuse(keys, key, error, "\"%s\" is neither stop nor skip.", word);
}

static bool read_keys(time_input *self, vsp_error **error)
{
    const vsp_params *keys = self->source->params;
    const double seconds = vsp_param_real(keys, "silence_seconds");

    if (!(seconds >= 0 && seconds <= 1e9))
        return vsp_param_refuse(keys, "silence_seconds", error, "it must be a time, or 0 to wait for ever.");
    self->silence_us = (int64_t)ceil(seconds * G_USEC_PER_SEC);
    if (!value_parse_bytes(vsp_param_text(keys, "ahead_limit"), &self->ahead_limit) || !self->ahead_limit)
        return vsp_param_refuse(keys, "ahead_limit", error, "it must be a size, such as 64 MiB.");
    if (!self->is_live && !self->source->is_program)
        self->ahead_limit = MIN(self->ahead_limit, AHEAD_OF_A_FILE);
    return read_policy(keys, "on_late", &(bool){false}, error) &&
           read_policy(keys, "on_silence", &self->skips_silence, error);
}

static uint64_t waiting_bytes(const time_input *self)
{
    uint64_t bytes = 0;

    for (const time_lane *lane = self->lanes; lane < self->lanes + self->lane_count; lane++)
        bytes += (uint64_t)lane->waiting->rows * lane->layout->row_bytes + lane->waiting->text_bytes;
    return bytes;
}

/* `held` is what the next slice needs of the blocks that have been handed over. */
static bool check_size(time_input *self, uint64_t held)
{
    const uint64_t limit = self->source->event_limit ? self->source->event_limit : USUAL_LIMIT;

    if (held + waiting_bytes(self) <= limit)
        return true;

    const char *section = self->source->params->section->name;
    g_autofree char *size = format_bytes(limit);
    return vsp_error_set(&self->problem, VSP_ERROR_DATA,
                         "%s: the rows that wait for one slice take more than the %s that %s.event_limit allows. "
                         "Lower job.slice_ns, job.overlap_ns or %s.late_ns, or check %s.unit_ns.",
                         source_origin(self->source), size, section, section, section);
}

/* Hands over the rows that no later one can precede, or all. */
static bool hand_over(time_input *self, bool all)
{
    const int64_t began = g_get_monotonic_time();
    time_block **blocks = g_newa(time_block *, self->lane_count + 1);
    instant reached = {self->run, FARTHEST_NS};

    for (guint i = 0; i < self->lane_count; i++) {
        time_lane *lane = &self->lanes[i];
        lane_release(lane, all ? FARTHEST_NS : lane->reached, &blocks[i], &self->problem);
        reached.time = MIN(reached.time, lane->reached);
    }

    /* With a long lateness many rows are held over, and this mustn't take up the thread. */
    const int64_t now = g_get_monotonic_time();
    self->rested_us = now + 4 * (now - began);
    self->has_news = false;

    LOCK(self);
    for (guint i = 0; i < self->lane_count; i++) {
        if (!blocks[i])
            continue;
        blocks[i]->run = self->run;
        self->held += block_bytes(blocks[i]);
        g_queue_push_tail(&self->ready[i], blocks[i]);
    }
    self->reached = self->problem ? self->reached : reached;
    self->first_run = self->first_run < 0 ? self->run : self->first_run;
    self->is_awaited = self->is_left_out = false;
    g_cond_signal(&self->exchange->news);
    return !self->problem;
}

/* Once it is full it waits for half its room, so that threads take turns seldom. False if it is to stop. */
static bool await_room(time_input *self)
{
    LOCK(self);
    const bool is_full = self->held >= self->ahead_limit;

    while (is_full && self->held > self->ahead_limit / 2 && !self->is_awaited && !self->stops)
        g_cond_wait(&self->resumed, &self->exchange->lock);
    return !self->stops &&
           check_size(self, is_full && self->is_awaited ? self->held - MIN(self->held, self->ahead_limit) : 0);
}

static bool note_news(time_input *self)
{
    bool is_due = self->is_live && g_get_monotonic_time() >= self->rested_us + LONGEST_DELAY_US;

    /* No other thread writes it. */
    if (self->quiet_since) {
        LOCK(self);
        self->quiet_since = self->quiet_until = 0;
        self->is_given_up = false;
    }
    self->has_news = true;
    for (guint i = 0; i < self->lane_count; i++)
        is_due |= lane_is_due(&self->lanes[i]);
    return !is_due || (hand_over(self, false) && await_room(self));
}

static bool enter_run(time_input *self, uint32_t run)
{
    if (run < self->run)
        return vsp_error_set(&self->problem, VSP_ERROR_DATA,
                             "%s: run %u comes after run %u. Inputs that are joined must ascend by run.",
                             source_origin(self->source), run, (uint32_t)self->run);
    if (run > self->run && self->run >= 0) {
        if (!hand_over(self, true) || !await_room(self))
            return false;
        for (guint i = 0; i < self->lane_count; i++)
            lane_restart(&self->lanes[i]);
    }
    self->run = run;
    return true;
}

/* How many of the events from that one on are taken at once. */
static uint32_t count_next(const bulk *events, uint32_t from)
{
    const uint32_t most = MIN(events->count - from, ROWS_A_BLOCK);
    uint32_t count = events->ids ? 1 : most;

    while (count < most && events->ids[from + count].run == events->ids[from].run)
        count++;
    return count;
}

static bool take_events(time_input *self, const bulk *events)
{
    for (uint32_t from = 0, count; from < events->count; from += count) {
        count = count_next(events, from);
        if (self->problem || !enter_run(self, bulk_id(events, from).run))
            return false;
        for (time_lane *lane = self->lanes; lane < self->lanes + self->lane_count; lane++) {
            const vsp_bulk_rows *rows = &events->tables[lane->index];
            const uint32_t first = bulk_offset(rows, from);
            if (!lane_add(lane, rows->columns, first, bulk_offset(rows, from + count) - first, &self->problem))
                return false;
        }
        if (!note_news(self))
            return false;
    }
    return true;
}

static bool end_event(time_input *self)
{
    staging *event = &self->event;

    if (!event->ids || !event->ids->len)
        return !self->problem;

    vsp_bulk_rows *tables = g_newa(vsp_bulk_rows, event->count + 1);
    for (unsigned i = 0; i < event->count; i++)
        tables[i] = staging_rows(event, i);

    const bool is_taken = take_events(self, &(bulk){staging_next(event), .count = 1, .tables = tables});
    staging_restart(event);
    return is_taken;
}

static bool begin_event(void *data, const vsp_event_id *id)
{
    time_input *self = data;

    return end_event(self) && staging_begin_event(&self->event, id, &self->problem);
}

static bool add_bulk(void *data, const bulk *events)
{
    return end_event(data) && take_events(data, events);
}

static bool retract_event(void *data)
{
    staging_restart(&((time_input *)data)->event);
    return true;
}

static bool reach_time(void *data, double time)
{
    time_input *self = data;
    uint32_t run;

    if (!end_event(self) || ((source_given_run(self->source, &run) || self->run < 0) && !enter_run(self, run)))
        return false;
    for (guint i = 0; i < self->lane_count; i++)
        lane_reach(&self->lanes[i], time);
    return note_news(self);
}

static bool leave_out(time_input *self)
{
    const char *section = self->source->params->section->name;

    vsp_source_count(self->source, "silences", 1, NULL);
    vsp_log(VSP_LOG_WARNING,
            "input \"%s\" (%s) has been silent for %g s (%s.silence_seconds). The job goes on without it.",
            AT(self->tables, timed_table, 0)->name, source_origin(self->source),
            (double)self->silence_us / G_USEC_PER_SEC, section);
    if (!hand_over(self, true))
        return false;

    LOCK(self);
    self->is_given_up = false;
    self->is_left_out = true;
    g_cond_signal(&self->exchange->news);
    return !self->stops;
}

static bool waiting(void *data, bool within_event)
{
    time_input *self = data;

    if (!within_event && !end_event(self))
        return false;
    if (self->has_news && g_get_monotonic_time() < self->rested_us)
        return true;
    if (self->has_news && !(hand_over(self, false) && await_room(self)))
        return false;

    g_mutex_lock(&self->exchange->lock);
    self->quiet_until = g_get_monotonic_time();
    if (!self->quiet_since) {
        self->quiet_since = self->quiet_until;
        g_cond_signal(&self->exchange->news);
    }

    const bool stops = self->stops, is_given_up = self->is_given_up;
    g_mutex_unlock(&self->exchange->lock);
    return !stops && (!is_given_up || leave_out(self));
}

bool time_input_init(time_input *self, vsp_source *source, GArray *tables, time_exchange *exchange, vsp_error **error)
{
    *self = (time_input){source,
                         tables,
                         .reader = {begin_event, add_bulk, NULL, waiting, self, .retract_event = retract_event,
                                    .reach_time = reach_time},
                         .lanes = g_new0(time_lane, tables->len),
                         .run = -1,
                         .exchange = exchange,
                         .ready = g_new0(GQueue, tables->len),
                         .reached = BEFORE_ALL,
                         .first_run = -1};
    for (size_t i = source->first_file; i < source->end_file; i++)
        self->is_live |= g_str_equal(source->files[i], "-") || !g_file_test(source->files[i], G_FILE_TEST_IS_REGULAR);
    self->may_read = self->is_live;
    return read_keys(self, error);
}

/* In a later pass the source opens its file again as it is first read. */
static bool open_input(time_input *self, vsp_error **error)
{
    vsp_source *source = self->source;

    for (guint i = 0; !source->settled && i < self->tables->len; i++)
        lane_ask(source, AT(self->tables, timed_table, i));
    if (!source->settled && !source_open(source, error))
        return false;
    while (self->lane_count < self->tables->len) {
        const guint i = self->lane_count++;
        if (!lane_init(&self->lanes[i], source, AT(self->tables, timed_table, i), error))
            return false;
    }
    if (!staging_init(&self->event, source->layouts, error))
        return false;
    self->reader.tables = self->event.tables;

    LOCK(self);
    self->is_open = true;
    self->lacks_runs = source->lacks_runs || !params_find(source->params, "run_column");
    self->quiet_since = self->quiet_until = 0;
    g_cond_signal(&self->exchange->news);
    return true;
}

static bool await_start(time_input *self)
{
    LOCK(self);

    while (!self->may_read && !self->stops)
        g_cond_wait(&self->resumed, &self->exchange->lock);
    return !self->stops;
}

static bool is_stopped(time_input *self)
{
    LOCK(self);

    return self->stops;
}

static void *read_input(void *data)
{
    time_input *self = data;
    g_autoptr(vsp_error) failure = NULL;
    vsp_read_result result = VSP_READ_FAILED;

    self->source->reader = &self->reader;
    if ((!self->is_live || open_input(self, &failure)) && await_start(self)) {
        do
            result = source_read(self->source, &self->reader, &failure);
        while (result != VSP_READ_FAILED && end_event(self) && result == VSP_READ_MORE && !is_stopped(self));
    }
    if (failure)
        error_copy(&self->problem, failure);
    if (!self->problem && result == VSP_READ_END)
        hand_over(self, true);

    LOCK(self);
    self->has_ended = true;
    self->error = self->problem;
    self->is_left_out = false;
    self->reached = self->error ? self->reached : AFTER_ALL;
    g_cond_signal(&self->exchange->news);
    return NULL;
}

bool time_input_start(time_input *self, vsp_error **error)
{
    g_autoptr(GError) problem = NULL;

    if (!self->is_live && !open_input(self, error))
        return false;
    self->thread = g_thread_try_new("vesper-input", read_input, self, &problem);
    return self->thread || vsp_error_set(error, VSP_ERROR_SYSTEM, "%s: %s", time_input_origin(self), problem->message);
}

void time_input_clear(time_input *self)
{
    if (self->thread) {
        g_mutex_lock(&self->exchange->lock);
        self->stops = true;
        g_cond_signal(&self->resumed);
        g_mutex_unlock(&self->exchange->lock);
        g_thread_join(self->thread);
    }
    self->source->reader = NULL;
    staging_clear(&self->event);
    for (guint i = 0; i < self->lane_count; i++) {
        g_queue_clear_full(&self->ready[i], (GDestroyNotify)block_free);
        lane_clear(&self->lanes[i]);
    }
    g_free(self->ready);
    g_free(self->lanes);
    g_array_unref(self->tables);
    vsp_error_free(self->problem);
}

const char *time_input_origin(const time_input *self)
{
    return self->source->files ? self->source->files[self->source->first_file] : self->source->type->name;
}

void time_input_relieve(time_input *self, uint64_t bytes)
{
    self->held -= bytes;
    if (bytes && self->held <= self->ahead_limit / 2)
        g_cond_signal(&self->resumed);
}

bool time_input_is_silent(const time_input *self, int64_t since_us)
{
    return self->silence_us && self->quiet_since &&
           self->quiet_until - MAX(self->quiet_since, since_us) >= self->silence_us;
}

bool vsp_source_is_timed(const vsp_source *source)
{
    return source_is_timed(source);
}

bool vsp_source_reach_time(vsp_source *source, double time)
{
    if (time == -INFINITY) {
        source->tells_time = true;
        return true;
    }
    source->within_event = false;
    return source->reader && (!source->reader->reach_time || source->reader->reach_time(source->reader->data, time));
}
