/* zmq+pull:// and zmq+sub://. The messages of a connection are one stream of bytes. */
#include "live/tcp.h"
#include "live/transport.h"
#include "live/zeromq.h"

/* The library counts its queue in messages, each of which may be as large as the limit. */
enum {
    QUEUED_MESSAGES = 64
};

typedef struct {
    const live_options *options;
    const zeromq_module *module;
    vsp_zmq *socket; /* NULL between connections */
    int64_t next_attempt;
    bool has_told;
} zeromq_input;

static void *create(const live_options *options, vsp_error **error)
{
    g_autofree char *host = vsp_address_host(options->address, NULL, error);
    const zeromq_input made = {options, host ? zeromq_load(options->address, error) : NULL};

    return made.module ? g_memdup2(&made, sizeof made) : NULL;
}

static void disconnect(zeromq_input *self)
{
    if (self->socket)
        self->module->close(g_steal_pointer(&self->socket), 0);
}

static void destroy(void *data)
{
    disconnect(data);
    g_free(data);
}

static bool reach_sender(zeromq_input *self, vsp_error **error)
{
    const live_options *given = self->options;
    g_autofree char *endpoint = address_in_numbers(given->address, error);
    const zeromq_options options = {given->address,
                                    endpoint,
                                    g_str_has_prefix(given->address, "zmq+sub:"),
                                    .queued = QUEUED_MESSAGES,
                                    .topic = given->topic,
                                    .message_limit = given->message_limit};

    self->next_attempt = g_get_monotonic_time() + RETRY_US;
    self->socket = endpoint ? self->module->open_receiver(&options, error) : NULL;
    return self->socket != NULL;
}

static transport_news refuse(const live_options *options, vsp_error **error)
{
    g_autofree char *limit = format_bytes(options->message_limit);

    vsp_error_set(error, VSP_ERROR_DATA,
                  "%s: the sender was cut off. It has sent a message over the %s that %s.message_limit allows, or it "
                  "is no ZeroMQ socket of the type %s.",
                  options->address, limit, options->section,
                  g_str_has_prefix(options->address, "zmq+sub:") ? "PUB" : "PUSH");
    return TRANSPORT_FAILED;
}

/* As is usual with ZeroMQ, it waits for a sender that isn't there yet. */
static transport_news receive(void *data, void *bytes, size_t *size, int milliseconds, vsp_error **error)
{
    zeromq_input *self = data;

    if (!self->socket && !is_retry_due(self->next_attempt, milliseconds))
        return TRANSPORT_QUIET;
    if (!self->socket && !reach_sender(self, error))
        return TRANSPORT_FAILED;

    const zeromq_news news = self->module->receive(self->socket, bytes, size, milliseconds, error);
    if (news == ZEROMQ_BYTES || news == ZEROMQ_QUIET)
        return news == ZEROMQ_BYTES ? TRANSPORT_BYTES : TRANSPORT_QUIET;
    disconnect(self);
    if (news == ZEROMQ_ABSENT && !self->has_told)
        vsp_log(VSP_LOG_NOTICE, "nothing listens at %s. The job waits for the sender.", self->options->address);
    self->has_told = news == ZEROMQ_ABSENT;
    return news == ZEROMQ_ABSENT    ? TRANSPORT_QUIET
           : news == ZEROMQ_CLOSED  ? TRANSPORT_CLOSED
           : news == ZEROMQ_REFUSED ? refuse(self->options, error)
                                    : TRANSPORT_FAILED;
}

const transport_type zeromq_transport = {create, receive, NULL, destroy};
