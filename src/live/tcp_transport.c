/* tcp:// and tcp-listen://. What isn't read stays with the system, which holds the sender back. */
#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "live/tcp.h"
#include "live/transport.h"

/* A request to stop may have to wait this long. */
static const double connect_seconds = 3;

typedef struct {
    const live_options *options;
    bool listens, has_told;
    bool has_data;            /* a connection has brought some */
    int listener, connection; /* each -1 unless it is open */
    int64_t next_attempt;
    GMutex lock; /* for changing `connection` */
} tcp_input;

static void *create(const live_options *options, vsp_error **error)
{
    g_autofree char *host = vsp_address_host(options->address, NULL, error);
    const tcp_input made = {options, g_str_has_prefix(options->address, "tcp-listen:"), .listener = -1,
                            .connection = -1};

    return host ? g_memdup2(&made, sizeof made) : NULL;
}

static void set_connection(tcp_input *self, int connection)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (self->connection >= 0)
        close(self->connection);
    self->connection = connection;
}

static void stop_listening(tcp_input *self)
{
    if (self->listener >= 0)
        close(self->listener);
    self->listener = -1;
}

static void destroy(void *data)
{
    stop_listening(data);
    set_connection(data, -1);
    g_free(data);
}

static bool is_readable(int socket, int milliseconds)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, milliseconds) > 0;
}

static bool accept_sender(tcp_input *self, int milliseconds, vsp_error **error)
{
    if (self->listener < 0)
        self->listener = vsp_tcp_listen(self->options->address, self->options->section, NULL, error);
    if (self->listener < 0 || !is_readable(self->listener, milliseconds))
        return self->listener >= 0;

    const int connection = vsp_tcp_accept(self->listener);
    if (connection < 0)
        return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR ||
               error_from_errno(error, VSP_ERROR_SYSTEM, "accept a sender on", self->options->address);
    set_connection(self, connection);
    return true;
}

static bool reach_sender(tcp_input *self, int milliseconds, vsp_error **error)
{
    g_autoptr(vsp_error) problem = NULL;

    if (!is_retry_due(self->next_attempt, milliseconds))
        return true;
    set_connection(self, vsp_tcp_connect(self->options->address, connect_seconds, &problem));
    self->next_attempt = g_get_monotonic_time() + RETRY_US;
    if (problem && !self->options->reconnects)
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "%s With %s.reconnect = true the job waits for the sender.",
                             vsp_error_message(problem), self->options->section);
    if (problem && !self->has_told)
        vsp_log(VSP_LOG_NOTICE, "%s The job waits for the sender.", vsp_error_message(problem));
    self->has_told = problem != NULL;
    return true;
}

static transport_news receive(void *data, void *bytes, size_t *size, int milliseconds, vsp_error **error)
{
    tcp_input *self = data;

    if (self->connection < 0 && !(self->listens ? accept_sender : reach_sender)(self, milliseconds, error))
        return TRANSPORT_FAILED;
    if (self->connection < 0 || (milliseconds && !is_readable(self->connection, milliseconds)))
        return TRANSPORT_QUIET;

    const ssize_t count = read(self->connection, bytes, *size);
    *size = (size_t)MAX(count, 0);
    self->has_data |= count > 0;
    /* A job that takes one sender refuses others, who would else send their data to nobody. */
    if (self->has_data && !self->options->reconnects)
        stop_listening(self);
    if (count > 0)
        return TRANSPORT_BYTES;
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return TRANSPORT_QUIET;
    if (self->listens && !self->has_data) {
        /* That was only a probe of the port. */
        set_connection(self, -1);
        return TRANSPORT_QUIET;
    }
    if (count < 0)
        vsp_error_set(error, VSP_ERROR_SYSTEM, "the connection broke: %s.", g_strerror(errno));
    set_connection(self, -1);
    return count < 0 ? TRANSPORT_BROKEN : TRANSPORT_CLOSED;
}

static uint64_t waiting_bytes(void *data)
{
    tcp_input *self = data;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    int count = 0;

    if (self->connection >= 0)
        ioctl(self->connection, FIONREAD, &count);
    return (uint64_t)count;
}

const transport_type tcp_transport = {create, receive, waiting_bytes, destroy};
