/* The only code that calls libzmq. Each socket has a context of its own, so closing it leaves no thread behind. */
#include "module.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <zmq.h>

#define EVENTS_ENDPOINT "inproc://events"

enum {
    LARGEST_SUBSCRIPTION = 4096
};

struct vsp_zmq {
    char *address;
    void *context, *socket;
    void *events;  /* the socket that tells of its connections, or NULL */
    int receivers; /* of a sender */

    /* For a receiver. */
    zmq_msg_t part;
    size_t given; /* of that part's bytes */
    bool has_topic, has_gone;
};

static bool fail(const vsp_zmq *self, const char *verb, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_SYSTEM, "can't %s %s: %s.", verb, self->address, zmq_strerror(errno));
}

static bool set_option(void *socket, int name, int value)
{
    return zmq_setsockopt(socket, name, &value, sizeof value) == 0;
}

static void close_socket(vsp_zmq *self, int milliseconds)
{
    zmq_msg_close(&self->part);
    if (self->socket) {
        zmq_socket_monitor(self->socket, NULL, 0);
        set_option(self->socket, ZMQ_LINGER, milliseconds);
        zmq_close(self->socket);
    }
    if (self->events)
        zmq_close(self->events);
    while (self->context && zmq_ctx_term(self->context) != 0 && errno == EINTR)
        continue;
    g_free(self->address);
    g_free(self);
}

/* Its socket is NULL if that can't be made. */
static vsp_zmq *socket_new(const zeromq_options *options, int type)
{
    vsp_zmq *self = g_new(vsp_zmq, 1);

    *self = (vsp_zmq){g_strdup(options->address), zmq_ctx_new()};
    zmq_msg_init(&self->part);
    self->socket = self->context ? zmq_socket(self->context, type) : NULL;
    if (self->socket)
        set_option(self->socket, ZMQ_IPV6, *options->endpoint == '[');
    return self;
}

static bool watch_events(vsp_zmq *self, int wanted)
{
    return zmq_socket_monitor(self->socket, EVENTS_ENDPOINT, wanted) == 0 &&
           (self->events = zmq_socket(self->context, ZMQ_PAIR)) && set_option(self->events, ZMQ_LINGER, 0) &&
           zmq_connect(self->events, EVENTS_ENDPOINT) == 0;
}

/* 0 if there is none. An event is two parts, of which the first starts with its number. */
static uint16_t next_event(const vsp_zmq *self, int flags)
{
    uint16_t event = 0;
    int size;

    while ((size = zmq_recv(self->events, &event, sizeof event, flags)) < 0 && errno == EINTR)
        continue;
    while (size >= 0 && zmq_recv(self->events, NULL, 0, 0) < 0 && errno == EINTR)
        continue;
    return event;
}

/* Unlike PUB, XPUB tells of subscriptions, before which a message would be lost. PUSH queues only for a peer that is
 * there. */
static bool prepare_sender(vsp_zmq *self, const zeromq_options *options)
{
    if (!self->socket || !set_option(self->socket, ZMQ_SNDHWM, (int)options->queued) ||
        !set_option(self->socket, ZMQ_IMMEDIATE, 1) ||
        zmq_setsockopt(self->socket, ZMQ_MAXMSGSIZE, &(int64_t){LARGEST_SUBSCRIPTION}, sizeof(int64_t)) != 0)
        return false;
    if (options->publishes)
        return set_option(self->socket, ZMQ_XPUB_NODROP, 1) && set_option(self->socket, ZMQ_XPUB_VERBOSER, 1);
    return watch_events(self, ZMQ_EVENT_CONNECTED | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED);
}

static vsp_zmq *open_sender(const zeromq_options *options, char **bound, vsp_error **error)
{
    vsp_zmq *self = socket_new(options, options->publishes ? ZMQ_XPUB : ZMQ_PUSH);
    g_autofree char *endpoint = g_strconcat("tcp://", options->endpoint, NULL);
    char own[256] = "";

    if (!prepare_sender(self, options) || (options->listens ? zmq_bind : zmq_connect)(self->socket, endpoint) != 0 ||
        zmq_getsockopt(self->socket, ZMQ_LAST_ENDPOINT, own, &(size_t){sizeof own}) != 0) {
        fail(self, options->listens ? "listen on" : "connect to", error);
        close_socket(self, 0);
        return NULL;
    }
    *bound = options->listens ? g_strdup(own + strlen("tcp://")) : NULL;
    return self;
}

/* A subscription to everything is the one byte 1, and its end the one byte 0. Messages have no topic for others. */
static unsigned count_receivers(vsp_zmq *self, int milliseconds)
{
    unsigned char subscribes;

    zmq_poll(&(zmq_pollitem_t){self->events ? self->events : self->socket, .events = ZMQ_POLLIN}, 1, milliseconds);
    for (uint16_t event; self->events && (event = next_event(self, ZMQ_DONTWAIT));)
        self->receivers += event == ZMQ_EVENT_DISCONNECTED ? -1 : 1;
    for (int size; !self->events && (size = zmq_recv(self->socket, &subscribes, 1, ZMQ_DONTWAIT)) >= 0;)
        self->receivers += size != 1 ? 0 : subscribes ? 1 : -1;
    return (unsigned)MAX(self->receivers, 0);
}

static int send_message(vsp_zmq *self, const void *bytes, size_t size, int milliseconds, vsp_error **error)
{
    set_option(self->socket, ZMQ_SNDTIMEO, milliseconds);
    if (zmq_send(self->socket, bytes, size, 0) >= 0)
        return 1;
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    fail(self, "send to", error);
    return -1;
}

/* The library's own reconnecting would hide the gap, so it is put off for days. */
static vsp_zmq *open_receiver(const zeromq_options *options, vsp_error **error)
{
    vsp_zmq *self = socket_new(options, options->publishes ? ZMQ_SUB : ZMQ_PULL);
    g_autofree char *endpoint = g_strconcat("tcp://", options->endpoint, NULL);
    const int64_t limit = (int64_t)MIN(options->message_limit, INT64_MAX);
    const int wanted =
        ZMQ_EVENT_CONNECTED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_MONITOR_STOPPED;

    self->has_topic = *options->topic;
    if (!self->socket || !watch_events(self, wanted) || !set_option(self->socket, ZMQ_RCVHWM, (int)options->queued) ||
        !set_option(self->socket, ZMQ_RECONNECT_IVL, INT_MAX / 2) || !set_option(self->socket, ZMQ_TCP_KEEPALIVE, 1) ||
        !set_option(self->socket, ZMQ_TCP_KEEPALIVE_IDLE, 5) || !set_option(self->socket, ZMQ_TCP_KEEPALIVE_INTVL, 5) ||
        zmq_setsockopt(self->socket, ZMQ_MAXMSGSIZE, &limit, sizeof limit) != 0 ||
        (options->publishes &&
         zmq_setsockopt(self->socket, ZMQ_SUBSCRIBE, options->topic, strlen(options->topic)) != 0) ||
        zmq_connect(self->socket, endpoint) != 0) {
        fail(self, "connect to", error);
        close_socket(self, 0);
        return NULL;
    }
    return self;
}

/* The library doesn't say why a connection has ended, but it plans another only if the sender was not at fault. Closing
 * the socket brings that event out before the last one. */
static zeromq_news explain_end(vsp_zmq *self)
{
    zeromq_news news = ZEROMQ_REFUSED;

    set_option(self->socket, ZMQ_LINGER, 0);
    zmq_close(g_steal_pointer(&self->socket));
    for (uint16_t event; (event = next_event(self, 0)) && event != ZMQ_EVENT_MONITOR_STOPPED;)
        news = event == ZMQ_EVENT_CONNECT_RETRIED ? ZEROMQ_CLOSED : news;
    return news;
}

/* False, with errno set, if no part with bytes is waiting. A topic in a part of its own is no data. */
static bool take_part(vsp_zmq *self)
{
    while (self->given == zmq_msg_size(&self->part)) {
        const bool starts_message = !zmq_msg_more(&self->part);
        zmq_msg_t next;
        zmq_msg_init(&next);
        if (zmq_msg_recv(&next, self->socket, ZMQ_DONTWAIT) < 0)
            return false;
        zmq_msg_move(&self->part, &next);
        self->given = self->has_topic && starts_message && zmq_msg_more(&self->part) ? zmq_msg_size(&self->part) : 0;
    }
    return true;
}

static zeromq_news receive(vsp_zmq *self, void *bytes, size_t *size, int milliseconds, vsp_error **error)
{
    zmq_pollitem_t watched[] = {{self->socket, .events = ZMQ_POLLIN}, {self->events, .events = ZMQ_POLLIN}};

    while (!take_part(self)) {
        if (errno == EINTR)
            continue;
        if (errno != EAGAIN) {
            fail(self, "read", error);
            return ZEROMQ_FAILED;
        }
        if (self->has_gone)
            return explain_end(self);
        if (zmq_poll(watched, G_N_ELEMENTS(watched), milliseconds) <= 0)
            return ZEROMQ_QUIET;
        milliseconds = 0;

        const uint16_t event = next_event(self, ZMQ_DONTWAIT);
        if (event == ZMQ_EVENT_CONNECT_RETRIED)
            return ZEROMQ_ABSENT;
        self->has_gone = event == ZMQ_EVENT_DISCONNECTED;
        /* Asking for this has the socket look at once for messages that its thread has announced. */
        zmq_getsockopt(self->socket, ZMQ_EVENTS, &(int){0}, &(size_t){sizeof(int)});
    }
    *size = MIN(*size, zmq_msg_size(&self->part) - self->given);
    memcpy(bytes, (const char *)zmq_msg_data(&self->part) + self->given, *size);
    self->given += *size;
    return ZEROMQ_BYTES;
}

VSP_API const zeromq_module vsp_i_zeromq = {open_sender,   count_receivers, send_message,
                                            open_receiver, receive,         close_socket};
