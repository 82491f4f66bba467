#include "stream/live_source.h"

#include "base/file_names.h"
#include "base/value.h"
#include "live/connections.h"
#include "live/folder.h"

static const vsp_item live_items[] = VSP_ITEMS(
    PARAM(bool, reconnect, false, "whether to wait for a sender that has gone, and note the gap"),
    PARAM(double, idle_seconds, 0, "end the input after this long without data; 0 waits for ever"),
    PARAM(vsp_text, on_overload, "hold", "hold or drop: whether a slow job holds the sender back or drops events"),
    PARAM(vsp_text, buffer, "16 MiB", "how much may wait before events are dropped"),
    PARAM(vsp_text, message_limit, "64 MiB", "the size of the largest message of ZeroMQ or Arrow"),
    PARAM(vsp_text, topic, "", "what the messages of zmq+sub:// must start with"),
    PARAM_LIST(vsp_path, record, "", "a new file for the bytes of each live input, for replay://"),
    PARAM(double, settle_seconds, 1, "how long a followed file must stay as it is to count as whole"),
    PARAM(bool, whole_files, false, "whether to wait until a followed file is whole, and not read it as it grows"));

bool is_live_file(const vsp_source *self, const char *path)
{
    return (is_connection_address(path) || g_str_has_prefix(path, FOLLOW_SCHEME)) && !source_takes_scheme(self, path);
}

/* One job file can thus serve a live input and a plain file, while a type's own keys may have any names. */
bool live_declare_keys(vsp_source *self, vsp_error **error)
{
    const param *files = self->type->without_files ? NULL : params_find(self->params, "files");
    bool has_use = false;

    for (uint32_t i = 0; files && i < files->count; i++)
        has_use |= is_live_file(self, files->texts[i]);
    for (const vsp_item *item = live_items; files && item->kind; item++)
        has_use |= section_find(self->params->section, item->name) && !params_find(self->params, item->name);
    return !has_use || params_declare(self->params, live_items, error);
}

static bool read_size(const vsp_params *params, const char *key, uint64_t *bytes, vsp_error **error)
{
    return (value_parse_bytes(vsp_param_text(params, key), bytes) && *bytes) ||
           vsp_param_refuse(params, key, error, "it must be a size, such as 64 MiB.");
}

static bool read_seconds(const vsp_params *params, const char *key, double *seconds, vsp_error **error)
{
    return (*seconds = vsp_param_real(params, key)) >= 0 ||
           vsp_param_refuse(params, key, error, "it can't be negative.");
}

static bool read_options(const vsp_source *self, live_options *options, vsp_error **error)
{
    const vsp_params *params = self->params;
    const param *records = params_find(params, "record"), *files = params_find(params, "files");
    const char *overload = vsp_param_text(params, "on_overload");

    /* A format that keeps an attachment has an index at its end. */
    *options = (live_options){self->files[self->first_file],
                              params->section->name,
                              section_find(params->section, "files")->folder,
                              vsp_param_text(params, "topic"),
                              records->count == files->count ? records->texts[self->first_file] : NULL,
                              vsp_param_integer(params, "reconnect"),
                              !g_ascii_strcasecmp(overload, "drop"),
                              vsp_param_integer(params, "whole_files") || self->type->attachment};
    options->takes_whole_files &= g_str_has_prefix(options->address, FOLLOW_SCHEME);
    if (!options->drops && g_ascii_strcasecmp(overload, "hold"))
        return vsp_param_refuse(params, "on_overload", error, "it must be hold or drop.");
    if (records->count && !options->record)
        return vsp_param_refuse(params, "record", error, "it needs one name for each of the %u in `files`.",
                                files->count);
    if (*options->topic && !g_str_has_prefix(options->address, "zmq+sub:") &&
        !g_str_has_prefix(options->address, "replay:"))
        return vsp_param_refuse(params, "topic", error, "only zmq+sub:// has topics.");
    return read_size(params, "buffer", &options->buffer, error) &&
           read_size(params, "message_limit", &options->message_limit, error) &&
           read_seconds(params, "idle_seconds", &options->idle_seconds, error) &&
           read_seconds(params, "settle_seconds", &options->settle_seconds, error);
}

bool live_attach(vsp_source *self, vsp_error **error)
{
    live_options options;

    if (!read_options(self, &options, error))
        return false;
    self->live = (is_connection_address(options.address) ? connections_new : folder_new)(&options, error);
    return self->live || vsp_error_prefix(error, "%s: ", section_place(self->params->section, "files"));
}

static vsp_source *whole_of(vsp_source *self)
{
    return self->whole ? self->whole : self;
}

static void end_part(vsp_source *self)
{
    const atomic_uint_fast64_t *events = whole_of(self)->events_read;

    live_end_part(self->live, events ? *events : 0);
}

/* Returns as live_await() does, and leaves the last stream open if there is no other. */
static int open_next_stream(vsp_source *self, vsp_error **error)
{
    const bool is_first = !self->settled && !self->live->options.takes_whole_files;
    const int news = is_first ? 1 : live_await(self->live, source_wait, self, error);

    if (news <= 0)
        return news;
    source_use_stream(self, live_open_part(self->live, error));
    return self->stream ? 1 : -1;
}

/* A source that fails just as it meets the end of a connection has found a record that is cut short. */
static bool is_cut_short(vsp_source *self, bool had_ended, const vsp_error *problem, uint64_t size)
{
    if (had_ended || !live_has_lost_sender(self->live) || !vsp_stream_is_live(self->stream) ||
        vsp_error_get_code(problem) != VSP_ERROR_DATA || self->type->numbers_events)
        return false;
    if (self->live->bytes > self->live->part_start)
        live_cut_short(self->live, size, vsp_error_message(problem));
    return true;
}

/* A format that marks its own end, as Arrow's does, may start again on the same connection. Any other stream that the
 * source has finished with is a part that has ended. */
static int find_stream(vsp_source *self, vsp_error **error)
{
    const bool may_go_on = self->stream && vsp_stream_is_live(self->stream) && !self->live->ending.since &&
                           vsp_stream_offset(self->stream) > self->opened_at;
    const int news = may_go_on ? stream_has_more(self->stream, error) : 0;

    if (self->stream && !news)
        end_part(self);
    return news ? news : open_next_stream(self, error);
}

vsp_read_result live_open(vsp_source *self, vsp_error **error)
{
    const bool is_first = !self->settled;
    g_autoptr(vsp_error) problem = NULL;
    int news;

    while ((news = find_stream(self, error)) > 0) {
        self->opened_at = vsp_stream_offset(self->stream);
        g_clear_pointer(&problem, vsp_error_free);
        /* The tables are settled by the first part that can be opened. */
        self->settled = !is_first;
        if (source_open_type(self, &problem))
            return VSP_READ_MORE;
        if (!is_cut_short(self, false, problem, vsp_stream_offset(self->stream) - self->opened_at))
            break;
    }
    if (!news && !is_first)
        return VSP_READ_END;
    if (!news && !self->live->bytes)
        vsp_error_set(error, VSP_ERROR_DATA, "%s has ended without any data.", self->live->options.address);
    if (news >= 0 && (self->live->failure || problem))
        error_copy(error, self->live->failure ? self->live->failure : problem);
    return VSP_READ_FAILED;
}

bool live_next_stream(vsp_source *self, vsp_stream **next, vsp_error **error)
{
    self->within_event = false;
    end_part(self);

    const int news = open_next_stream(self, error);
    *next = news > 0 ? self->stream : NULL;
    return news >= 0;
}

/* False if the event that the source was giving when it failed can't be taken back. */
static bool retract_event(vsp_source *self, bool is_within_event)
{
    const source_reader *reader = self->reader;

    if (!is_within_event)
        return true;
    if (!reader->retract_event || !reader->retract_event(reader->data))
        return false;
    vsp_source_count(self, "events_cut_short", 1, NULL);
    return true;
}

/* What has come can't be read again, so a failure ends the input, and is reported once the events so far are written.
 * A join would go on without this input's tables, so it fails at once. */
static vsp_read_result end_input(vsp_source *self, const vsp_error *problem, vsp_error **error)
{
    if (problem)
        error_copy(&self->live->failure, problem);
    if (!self->live->failure || !self->joined)
        return VSP_READ_END;
    error_copy(error, self->live->failure);
    return VSP_READ_FAILED;
}

static bool is_stop(const vsp_error *problem, vsp_error **error)
{
    return problem && vsp_error_get_code(problem) == VSP_ERROR_STOPPED && !error_copy(error, problem);
}

vsp_read_result live_read(vsp_source *self, vsp_error **error)
{
    g_autoptr(vsp_error) problem = NULL;

    if (!self->state && live_open(self, &problem) != VSP_READ_MORE)
        return is_stop(problem, error) ? VSP_READ_FAILED : end_input(self, problem, error);

    const bool had_ended = live_has_lost_sender(self->live);
    const vsp_read_result result = self->type->read(self, self->state, &problem);
    const bool is_within_event = self->within_event;

    self->within_event = false;
    if (result == VSP_READ_MORE)
        return result;
    if (result == VSP_READ_FAILED) {
        source_blame(self, &problem);
        if (is_stop(problem, error) || (!retract_event(self, is_within_event) && !error_copy(error, problem)))
            return VSP_READ_FAILED;
        if (!is_cut_short(self, had_ended, problem, 0))
            return end_input(self, problem, error);
    }
    if (self->type->close)
        self->type->close(self->state);
    self->state = NULL;
    return VSP_READ_MORE;
}

bool source_stop_live(vsp_source *self)
{
    const vsp_source *one;

    for (guint i = 0; (one = source_input(self, i)); i++) {
        if (!one->live || one->live->is_replay)
            return false;
    }
    for (guint i = 0; (one = source_input(self, i)); i++)
        live_stop(one->live);
    return true;
}

void source_finish_live(vsp_source *self)
{
    const vsp_source *one;

    source_stop_threads(self);
    for (guint i = 0; (one = source_input(self, i)); i++) {
        if (one->live)
            live_finish(one->live);
    }
}

const vsp_error *source_live_failure(const vsp_source *self)
{
    const vsp_source *one;

    for (guint i = 0; (one = source_input(self, i)); i++) {
        if (one->live && one->live->failure)
            return one->live->failure;
    }
    return NULL;
}

void source_summarise_live(const vsp_source *self, JsonBuilder *json)
{
    const vsp_source *one;

    open_object(json, "live");
    for (guint i = 0; (one = source_input(self, i)); i++) {
        if (!one->live)
            continue;
        g_autofree char *name =
            g_strdup_printf(one->numbered ? "%s%zu" : "%s", one->params->section->name, one->first_file);
        live_summarise(one->live, open_object(json, name));
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}
