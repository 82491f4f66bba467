#include "live/outlet.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "live/zeromq.h"

enum {
    QUEUED_MESSAGES = 16, /* by ZeroMQ, for each receiver */
    GLANCE_MS = 50,       /* how soon a wait sees that the job has stopped */
    CONNECTING_SECONDS = 30,
    LAST_CHANCE_MS = 2000 /* for the last message, where receivers may be too slow for it */
};

typedef struct {
    int socket;
    GByteArray *unsent; /* from `sent` on */
    size_t sent;
    bool has_had_events, has_had_last;
} connection;

struct outlet {
    outlet_options options;
    GBytes *head, *end;
    bool has_begun; /* the awaited receivers have come */

    int listener; /* or -1 */
    GArray *connections;

    const zeromq_module *module; /* NULL for TCP */
    vsp_zmq *socket;
    bool has_queued_last;
};

#define CONNECTION(self, index) AT((self)->connections, connection, index)

bool outlet_check_address(const char *address, vsp_error **error)
{
    if (!g_regex_match_simple("^(tcp|zmq\\+push|zmq\\+pub)(-listen)?://", address, G_REGEX_RAW, 0))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "nothing can be sent to %s. Use tcp://, zmq+push:// or zmq+pub:// to connect, and "
                             "tcp-listen://, zmq+push-listen:// or zmq+pub-listen:// to listen.",
                             address);

    g_autofree char *host = vsp_address_host(address, NULL, error);
    return host && (!g_str_has_prefix(address, "zmq") || zeromq_load(address, error));
}

/* TCP */

static bool is_behind(const connection *self)
{
    return self->unsent->len > 0;
}

/* A plain close between two messages would look like the end of the stream. But one with unread bytes is a reset too,
 * which would cost the receiver its last messages. */
static void close_connection(void *data)
{
    connection *self = data;

    recv(self->socket, NULL, INT_MAX, MSG_TRUNC);
    if (is_behind(self) || !self->has_had_last)
        setsockopt(self->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(self->socket);
    g_byte_array_unref(self->unsent);
}

static void add_connection(outlet *self, int socket)
{
    g_array_append_vals(self->connections, &(connection){socket, g_byte_array_new()}, 1);
}

/* Returns how many bytes there was room for, or -1 if the receiver has gone. */
static ptrdiff_t send_some(const connection *to, const void *bytes, size_t size)
{
    const ptrdiff_t count = size ? send(to->socket, bytes, size, MSG_NOSIGNAL) : 0;

    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : count;
}

static void warn_of_leaving(const outlet *self)
{
    vsp_log(VSP_LOG_WARNING, "a receiver has left %s, perhaps without the last events that it was sent.",
            self->options.purpose);
}

/* Those who come to a listener may leave it again. */
static bool lose_connection(outlet *self, guint index, vsp_error **error)
{
    if (self->listener >= 0 && CONNECTION(self, index)->has_had_events)
        warn_of_leaving(self);
    g_array_remove_index(self->connections, index);
    self->options.figures->receivers = self->connections->len;
    return self->listener >= 0 || vsp_error_set(error, VSP_ERROR_SYSTEM, "the receiver has closed the connection.");
}

static bool catch_up(connection *self)
{
    const ptrdiff_t count = send_some(self, self->unsent->data + self->sent, self->unsent->len - self->sent);

    self->sent += (size_t)MAX(count, 0);
    if (self->sent == self->unsent->len)
        g_byte_array_set_size(self->unsent, (guint)(self->sent = 0));
    return count >= 0;
}

static bool begin_message(connection *to, const void *bytes, size_t size)
{
    const ptrdiff_t count = is_behind(to) ? 0 : send_some(to, bytes, size);

    if (count >= 0)
        g_byte_array_append(to->unsent, (const guint8 *)bytes + count, (guint)(size - (size_t)count));
    return count >= 0;
}

static void greet(const outlet *self, connection *newcomer)
{
    g_byte_array_append(newcomer->unsent, g_bytes_get_data(self->head, NULL), (guint)g_bytes_get_size(self->head));
    catch_up(newcomer);
}

static void let_in(outlet *self)
{
    for (int socket; (socket = vsp_tcp_accept(self->listener)) >= 0;) {
        add_connection(self, socket);
        if (self->connections->len > MOST_RECEIVERS)
            g_array_set_size(self->connections, MOST_RECEIVERS);
        else
            greet(self, CONNECTION(self, self->connections->len - 1));
    }
}

/* Waits up to that long for room at a receiver that is behind, or for a new one if it `admits` any. */
static bool serve_connections(outlet *self, bool admits, int milliseconds, vsp_error **error)
{
    struct pollfd watched[MOST_RECEIVERS + 1];
    const guint count = self->connections->len;

    for (guint i = 0; i < count; i++)
        watched[i] = (struct pollfd){CONNECTION(self, i)->socket, is_behind(CONNECTION(self, i)) ? POLLOUT : 0};
    watched[count] = (struct pollfd){admits ? self->listener : -1, POLLIN};
    poll(watched, count + 1, milliseconds);
    for (guint i = count; i--;) {
        const short news = watched[i].revents;
        if (news && (news != POLLOUT || !catch_up(CONNECTION(self, i))) && !lose_connection(self, i, error))
            return false;
    }
    if (watched[count].revents)
        let_in(self);
    self->options.figures->receivers = self->connections->len;
    return true;
}

static bool has_laggards(const outlet *self)
{
    for (guint i = 0; i < self->connections->len; i++) {
        if (is_behind(CONNECTION(self, i)))
            return true;
    }
    return false;
}

/* Both kinds */

static bool check_not_cancelled(const outlet *self, vsp_error **error)
{
    return !*self->options.is_cancelled || vsp_error_set(error, VSP_ERROR_STOPPED, "the job was stopped.");
}

static bool look_for_receivers(outlet *self, int milliseconds, vsp_error **error)
{
    if (!self->module)
        return serve_connections(self, true, milliseconds, error);

    const unsigned count = self->module->count_receivers(self->socket, milliseconds);
    if (self->has_begun && count < self->options.figures->receivers)
        warn_of_leaving(self);
    self->options.figures->receivers = count;
    return true;
}

static bool await_receivers(outlet *self, bool needs_one, vsp_error **error)
{
    const unsigned wanted = MAX(self->has_begun ? 0 : self->options.awaited, (unsigned)needs_one);
    const outlet_options *options = &self->options;

    if (!look_for_receivers(self, 0, error))
        return false;
    if (options->figures->receivers < wanted && !*options->is_stopping)
        vsp_log(VSP_LOG_NOTICE, "%s waits for %u receiver%s.", options->purpose, wanted, wanted > 1 ? "s" : "");
    while (options->figures->receivers < wanted && !*options->is_stopping) {
        if (!check_not_cancelled(self, error) || !look_for_receivers(self, GLANCE_MS, error))
            return false;
    }
    self->has_begun = true;
    return true;
}

typedef struct {
    const void *bytes;
    size_t size;
    bool is_last;
    uint64_t deadline_ns; /* for the wait for room */
    bool is_missed;       /* by a receiver that had no room */
} message;

static bool send_to_connections(outlet *self, message *next, vsp_error **error)
{
    for (guint i = self->connections->len; i--;) {
        connection *to = CONNECTION(self, i);
        const bool has_room = !is_behind(to) || !self->options.drops || next->is_last;
        next->is_missed |= !has_room;
        to->has_had_events |= has_room && !next->is_last;
        to->has_had_last = next->is_last;
        if (has_room && !begin_message(to, next->bytes, next->size) && !lose_connection(self, i, error))
            return false;
    }
    while (has_laggards(self) && now_ns() < next->deadline_ns) {
        if (!check_not_cancelled(self, error) || !serve_connections(self, false, GLANCE_MS, error))
            return false;
    }
    return true;
}

static void append_bytes(GString *to, GBytes *bytes)
{
    g_string_append_len(to, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

static bool send_to_socket(outlet *self, message *next, vsp_error **error)
{
    g_autoptr(GString) whole =
        g_string_sized_new(g_bytes_get_size(self->head) + next->size + g_bytes_get_size(self->end));
    int outcome = 0;

    append_bytes(whole, self->head);
    g_string_append_len(whole, next->bytes, (gssize)next->size);
    if (!next->is_last)
        append_bytes(whole, self->end);
    for (int wait = 0; self->options.figures->receivers; wait = GLANCE_MS) {
        outcome = self->module->send(self->socket, whole->str, whole->len, wait, error);
        if (outcome || now_ns() >= next->deadline_ns)
            break;
        if (!check_not_cancelled(self, error) || !look_for_receivers(self, 0, error))
            return false;
    }
    next->is_missed = !outcome && self->options.figures->receivers;
    self->has_queued_last = outcome > 0 && next->is_last;
    return outcome >= 0;
}

static bool send_message(outlet *self, message *next, vsp_error **error)
{
    if (next->size > INT32_MAX)
        return vsp_error_set(error, VSP_ERROR_DATA, "a batch takes over 2 GiB to send. Set a smaller job.batch.");
    return (self->module ? send_to_socket : send_to_connections)(self, next, error);
}

bool outlet_send(outlet *self, const void *bytes, size_t size, uint64_t events, vsp_error **error)
{
    const outlet_options *options = &self->options;
    message next = {bytes, size, .deadline_ns = options->drops ? 0 : UINT64_MAX};

    /* If all receivers leave during a message, the next one to come gets it. */
    do {
        if (!await_receivers(self, !options->drops, error) || !send_message(self, &next, error))
            return false;
    } while (!options->figures->receivers && !options->drops && !*options->is_stopping);
    options->figures->dropped += next.is_missed || !options->figures->receivers ? events : 0;
    return true;
}

bool outlet_send_last(outlet *self, const void *bytes, size_t size, vsp_error **error)
{
    message last = {bytes, size, true, self->options.drops ? now_ns() + LAST_CHANCE_MS * 1000000ULL : UINT64_MAX};

    return await_receivers(self, !self->has_begun && !self->options.drops, error) && send_message(self, &last, error);
}

bool outlet_serve(outlet *self, vsp_error **error)
{
    return look_for_receivers(self, 0, error);
}

void outlet_frame(outlet *self, GBytes *head, GBytes *end)
{
    self->head = head;
    self->end = end;
    for (guint i = 0; i < self->connections->len; i++)
        greet(self, CONNECTION(self, i));
}

static bool open_socket(outlet *self, vsp_error **error)
{
    const char *address = self->options.address;

    if (g_str_has_prefix(address, "zmq")) {
        self->module = zeromq_load(address, error);
        self->socket = self->module ? zeromq_open_sender(address, self->options.purpose, QUEUED_MESSAGES, error) : NULL;
        return self->socket != NULL;
    }
    if (g_str_has_prefix(address, "tcp-listen"))
        return (self->listener = vsp_tcp_listen(address, self->options.purpose, NULL, error)) >= 0;

    const int socket = vsp_tcp_connect(address, CONNECTING_SECONDS, error);
    if (socket >= 0)
        add_connection(self, socket);
    return socket >= 0;
}

outlet *outlet_open(const outlet_options *options, vsp_error **error)
{
    outlet *self = g_new(outlet, 1);

    *self = (outlet){*options, .listener = -1, .connections = g_array_new(false, false, sizeof(connection))};
    g_array_set_clear_func(self->connections, close_connection);
    if (open_socket(self, error))
        return self;
    outlet_free(self);
    return NULL;
}

void outlet_free(outlet *self)
{
    const bool may_give_up = self->options.drops || *self->options.is_cancelled;

    if (self->socket)
        self->module->close(self->socket, !self->has_queued_last ? 0 : may_give_up ? LAST_CHANCE_MS : -1);
    if (self->listener >= 0)
        close(self->listener);
    g_array_unref(self->connections);
    g_bytes_unref(self->head);
    g_bytes_unref(self->end);
    g_free(self);
}
