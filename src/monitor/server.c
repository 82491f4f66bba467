/* This folder is the module of the monitor, on the public headers alone. libmicrohttpd's one thread serves all clients
 * without ever waiting for one, and an answer is a finished copy, so a client that stalls holds nothing of the job's.
 */
#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#include <vesper/network.h>

#include "answers.h"
#include "hosts.h"
#include "page.h"

enum {
    MOST_CONNECTIONS = 128, /* which leaves the job its file descriptors */
    IDLE_SECONDS = 60
};

typedef struct {
    char *url, *policy;
    GPtrArray *hosts;
    struct MHD_Daemon *daemon;
    GMutex lock; /* for the answers */
    answers *answers;
} server;

static bool only_reads(const char *method)
{
    return g_str_equal(method, MHD_HTTP_METHOD_GET) || g_str_equal(method, MHD_HTTP_METHOD_HEAD);
}

static answer choose_answer(server *self, struct MHD_Connection *connection, const char *method, const char *path)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    if (!hosts_allow(self->hosts, host, socket))
        return answer_refusal(MHD_HTTP_FORBIDDEN, "the monitor answers only to its own host name or address. To give "
                                                  "it another, start the job with --monitor HOST:PORT.");
    if (!only_reads(method))
        return answer_refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "the monitor can only be read.");

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    return answers_get(self->answers, path, MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "span"));
}

static void release_body(void *body)
{
    g_bytes_unref(body);
}

static enum MHD_Result send_answer(const server *self, struct MHD_Connection *connection, answer given)
{
    const char *const headers[][2] = {
        {"Content-Type", given.type},          {"Allow", "GET, HEAD"},
        {"Cache-Control", "no-store"},         {"Content-Security-Policy", self->policy},
        {"X-Content-Type-Options", "nosniff"}, {"Cross-Origin-Resource-Policy", "same-origin"},
    };
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(given.body), (void *)g_bytes_get_data(given.body, NULL), release_body, given.body);

    if (!response) {
        g_bytes_unref(given.body);
        return MHD_NO;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);

    const enum MHD_Result queued = MHD_queue_response(connection, given.status, response);
    MHD_destroy_response(response);
    return queued;
}

/* It is called for the headers, for each part of a body, and at the end. An answer to the first closes the connection.
 */
static enum MHD_Result serve(void *data, struct MHD_Connection *connection, const char *path, const char *method,
                             const char *version G_GNUC_UNUSED, const char *body G_GNUC_UNUSED, size_t *body_left,
                             void **has_begun)
{
    if (only_reads(method) && (!*has_begun || *body_left)) {
        *has_begun = data;
        *body_left = 0;
        return MHD_YES;
    }
    return send_answer(data, connection, choose_answer(data, connection, method, path));
}

static void close_server(void *data)
{
    server *self = data;

    g_clear_pointer(&self->daemon, MHD_stop_daemon);
    answers_free(self->answers);
    g_ptr_array_unref(self->hosts);
    g_free(self->policy);
    g_free(self->url);
    g_free(self);
}

static void *open_server(const char *address, const char **url, vsp_error **error)
{
    uint16_t port;
    g_autofree char *host = vsp_address_host(address, NULL, error);
    const int listener = host ? vsp_tcp_listen(address, "the monitor", &port, error) : -1;

    if (listener < 0)
        return NULL;

    server *self = g_new(server, 1);
    *self = (server){g_uri_join(G_URI_FLAGS_NONE, "http", NULL, host, port, "/", NULL, NULL), page_policy(),
                     hosts_of(host, listener), .answers = answers_new()};
    self->daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, self,
                                    MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS,
                                    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    *url = self->url;
    if (self->daemon)
        return self;
    vsp_error_set(error, VSP_ERROR_SYSTEM, "can't serve %s: %s.", self->url, g_strerror(errno));
    close_server(self);
    return NULL;
}

static void show(void *data, vsp_run *run)
{
    server *self = data;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    answers_show(self->answers, run);
}

VSP_API const struct vsp_i_monitor_module vsp_i_monitor_module = {open_server, show, close_server};
