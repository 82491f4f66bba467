#include "stream/unread.h"

#include <inttypes.h>

#include "base/recorder.h"

/* Those that the plan has inserted only carry ids from one scope to another. */
static bool factory_sees_ids(const factory *self)
{
    const declared_factory *declared = self->declared;
    bool sees = self->condition || self->tolerated || declared->concurrency.state || declared->concurrency.finest ||
                (declared->per && declared->per != VSP_LEVEL_JOB) || self->scope->level->origin;

    for (guint i = 0; !sees && i < self->inputs; i++) {
        const plan_table *read = PORT(self, i);
        sees = read->condition || (self->role != ROLE_INSERTED && read == read->scope->events);
    }
    return sees;
}

static bool plan_sees_ids(const job_plan *plan)
{
    const job_options *options = &plan->options;
    bool sees = options->has_only || options->validates || options->tolerated || plan->learning->len || tracing() ||
                vsp_param_integer(plan->params, "checked");

    for (guint i = 0; i < plan->sinks->len; i++)
        sees |= SINK_SCOPE(plan, i)->phase != VSP_LEVEL_JOB;
    for (guint i = 0; i < plan->order->len; i++)
        sees |= factory_sees_ids(FACTORY(plan, i));
    return sees;
}

void source_heed_plan(vsp_source *self, const job_plan *plan)
{
    const guint count = self->inputs ? self->inputs->len : 1;

    /* A join by time has told its inputs already, since they may be reading. */
    for (guint i = 0; !self->joins_by_time && i < count; i++) {
        vsp_source *one = (vsp_source *)source_input(self, i);
        one->ids_are_unseen = count == 1 && !one->live && !plan_sees_ids(plan);
        /* A join is one thread, which the least reading ahead keeps busy. */
        one->read_ahead_bytes = count > 1 ? 1 : plan->options.memory / 2;
    }
}

char *event_describe(const vsp_event_id *id)
{
    return event_id_is_unread(id) ? g_strdup_printf(UNREAD_FILE "%u" UNREAD_ROW "%" PRIu64, id->block + 1, id->number)
                                  : g_strdup_printf("run %u, event %" PRIu64, id->run, id->number);
}

typedef struct {
    uint64_t before; /* the events still to pass */
    vsp_event_id id;
    bool is_found;
} search;

static bool drop_events(void *data, uint64_t count)
{
    search *self = data;
    const bool are_before = count <= self->before;

    self->before -= are_before ? count : 0;
    return are_before;
}

static bool add_bulk(void *data, const bulk *events)
{
    search *self = data;

    if (drop_events(self, events->count))
        return true;
    self->id = bulk_id(events, (uint32_t)self->before);
    self->is_found = true;
    return false;
}

/* A source that leaves ids unread gives its events in bulk, from a file that never keeps it waiting. */
static bool begin_event(void *data G_GNUC_UNUSED, const vsp_event_id *id G_GNUC_UNUSED)
{
    return false;
}

static bool waiting(void *data G_GNUC_UNUSED, bool within_event G_GNUC_UNUSED)
{
    return false;
}

void unread_name_event(vsp_source *source, vsp_error **error)
{
    vsp_source *input = (vsp_source *)source_input(source, 0);
    const char *message = *error ? vsp_error_message(*error) : "";
    char *rest;

    if (!input->ids_are_unseen || !g_str_has_prefix(message, UNREAD_FILE))
        return;

    const uint64_t file = g_ascii_strtoull(message + strlen(UNREAD_FILE), &rest, 10) - 1;
    if (file >= input->end_file || !g_str_has_prefix(rest, UNREAD_ROW))
        return;

    search state = {g_ascii_strtoull(rest + strlen(UNREAD_ROW), &rest, 10)};
    source_reader reader = {begin_event, add_bulk, NULL, waiting, &state, .drop_events = drop_events};
    input->ids_are_unseen = false;
    for (bool more = source_go_to(input, file, NULL); more && !state.is_found;)
        more = source_read_file(input, &reader, NULL) == VSP_READ_MORE;
    input->reader = NULL;
    if (!state.is_found)
        return;

    g_autoptr(vsp_error) old = g_steal_pointer(error);
    g_autofree char *event = event_describe(&state.id);
    vsp_error_set(error, vsp_error_get_code(old), "%s%s", event, rest);
}
