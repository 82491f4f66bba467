#include "live/input.h"

#include <inttypes.h>

enum {
    LISTED_GAPS = 1000,
    MOST_WARNINGS = 10
};

static void clear_gap(void *data)
{
    g_free(((live_gap *)data)->reason);
}

void *live_alloc(const live_kind *kind, size_t size, const live_options *options)
{
    live_input *self = g_malloc0(size);

    *self = (live_input){kind, *options, .gaps = g_array_new(false, false, sizeof(live_gap))};
    g_array_set_clear_func(self->gaps, clear_gap);
    return self;
}

void live_free(live_input *self)
{
    if (!self)
        return;
    self->kind->clear(self);
    clear_gap(&self->ending);
    g_array_unref(self->gaps);
    vsp_error_free(self->failure);
    g_free(self);
}

void live_stop(live_input *self)
{
    self->is_stopping = true;
}

/* Only the time in which the job asks for more counts, so a job that is slow doesn't take its sender for idle. */
static void note_quiet(live_input *self, bool is_quiet)
{
    const double limit = self->options.idle_seconds;
    const int64_t now = is_quiet && limit > 0 ? g_get_monotonic_time() : 0;

    if (!now || !self->quiet_since) {
        self->quiet_since = now;
    } else if ((double)(now - self->quiet_since) > limit * G_USEC_PER_SEC && !self->is_stopping) {
        vsp_log(VSP_LOG_NOTICE, "%s has had nothing for %g s, so it ends.", self->options.address, limit);
        live_stop(self);
    }
}

ptrdiff_t live_note_read(live_input *self, ptrdiff_t count)
{
    note_quiet(self, count == STREAM_QUIET);
    self->bytes += (uint64_t)MAX(count, 0);
    if (!count && !self->ending.since)
        self->ending.since = g_get_real_time();
    return count;
}

static void add_gap(live_input *self, int64_t until)
{
    live_gap gap = self->ending;

    gap.until = until;
    gap.reason = gap.reason ? g_steal_pointer(&self->ending.reason) : g_strdup("the sender closed the connection.");
    g_mutex_lock(&self->lock);
    g_array_append_val(self->gaps, gap);
    g_mutex_unlock(&self->lock);
    if (self->gaps->len <= MOST_WARNINGS && !self->failure)
        vsp_log(VSP_LOG_WARNING, "%s %s at byte %" PRIu64 ": %s%s", self->options.address, until ? "has a gap" : "ends",
                gap.byte, gap.reason, self->gaps->len == MOST_WARNINGS ? " Further gaps are only counted." : "");
}

static void close_ending(live_input *self, bool part_follows)
{
    if (self->is_ending_open && (self->ending.reason || (part_follows && self->kind->has_gaps)))
        add_gap(self, part_follows ? g_get_real_time() : 0);
    clear_gap(&self->ending);
    self->ending = (live_gap){0};
    self->is_ending_open = self->is_cut = false;
    self->part_start = self->bytes;
}

int live_await(live_input *self, bool (*waiting)(void *data), void *data, vsp_error **error)
{
    ptrdiff_t news = 0;

    for (int wait = 0; !self->failure && (news = self->kind->await(self, wait, error)) == STREAM_QUIET;
         wait = stream_next_wait(wait)) {
        note_quiet(self, true);
        if (!waiting(data)) {
            vsp_error_set(error, VSP_ERROR_STOPPED, "stopped while waiting for %s.", self->options.address);
            return -1;
        }
    }
    note_quiet(self, false);
    if (news >= 0)
        close_ending(self, news > 0);
    return (int)news;
}

vsp_stream *live_open_part(live_input *self, vsp_error **error)
{
    return self->kind->open_part(self, error);
}

bool live_has_lost_sender(const live_input *self)
{
    return self->ending.since && (self->kind->has_gaps || self->is_stopping);
}

/* Without `reconnect`, a fault of the sender fails the job. Stopping may cut a record through no fault of anyone. */
static void note_fault(live_input *self, vsp_error_code code, const char *reason)
{
    if (!self->ending.reason)
        self->ending.reason = g_strdup(reason);
    if (!self->options.reconnects && !self->is_stopping)
        vsp_error_set(&self->failure, code, "%s, byte %" PRIu64 ": %s With %s.reconnect = true the job goes on.",
                      self->options.address, (uint64_t)self->bytes, reason, self->options.section);
}

void live_note_break(live_input *self, const vsp_error *cause)
{
    note_fault(self, VSP_ERROR_SYSTEM, vsp_error_message(cause));
}

void live_cut_short(live_input *self, uint64_t size, const char *reason)
{
    g_autofree char *usual =
        g_strdup_printf("the stream ends in the middle of a record, whose %" PRIu64 " bytes are left out.", size);

    self->is_cut = true;
    self->ending.cut_bytes = MAX(self->ending.cut_bytes, size);
    note_fault(self, VSP_ERROR_DATA, reason ? reason : usual);
}

void live_end_part(live_input *self, uint64_t events)
{
    self->ending.byte = self->bytes;
    self->ending.first_event = events;
    self->is_ending_open = true;
}

void live_finish(live_input *self)
{
    close_ending(self, false);
    self->kind->finish(self, &self->failure);
    self->is_connected = false;
}

bool live_get_gap(live_input *self, guint index, live_gap *gap)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (index < self->gaps->len)
        *gap = *AT(self->gaps, live_gap, index);
    return index < self->gaps->len;
}

char *live_time_text(int64_t microseconds)
{
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC);
    g_autoptr(GDateTime) moment = g_date_time_add(second, microseconds % G_USEC_PER_SEC);

    return microseconds ? g_date_time_format_iso8601(moment) : g_strdup("");
}

static void summarise_gap(const live_gap *gap, JsonBuilder *json)
{
    g_autofree char *since = live_time_text(gap->since), *until = live_time_text(gap->until);

    open_object(json, NULL);
    add_text(json, "since", since);
    add_text(json, "until", until);
    add_count(json, "byte", gap->byte);
    add_count(json, "first_event", gap->first_event);
    add_count(json, "cut_bytes", gap->cut_bytes);
    add_text(json, "reason", gap->reason);
    json_builder_end_object(json);
}

void live_summarise(live_input *self, JsonBuilder *json)
{
    uint64_t cut_bytes = 0;
    guint count = 0;

    add_text(json, "address", self->options.address);
    json_builder_add_boolean_value(json_member(json, "connected"), self->is_connected);
    add_count(json, "connections", self->parts);
    add_count(json, "bytes", self->bytes);
    add_count(json, "backlog_bytes", self->kind->backlog(self));
    open_array(json, "gaps");
    for (live_gap gap; live_get_gap(self, count, &gap); count++) {
        cut_bytes += gap.cut_bytes;
        if (count < LISTED_GAPS)
            summarise_gap(&gap, json);
    }
    json_builder_end_array(json);
    add_count(json, "gap_count", count);
    add_count(json, "cut_bytes", cut_bytes);
}
