/* This is on getaddrinfo(), since GIO's sockets have the whole process ignore SIGPIPE. */
#include "live/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
    WAITING_CONNECTIONS = 128,
    SECONDS_BETWEEN_PROBES = 5,
    UNANSWERED_PROBES = 5
};

typedef struct addrinfo places;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(places, freeaddrinfo)

char *vsp_address_host(const char *address, uint16_t *port, vsp_error **error)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(?:[a-z+-]+://)?(?:(?|\\[([[:xdigit:]:.]+(?:%\\w+)?)\\]|([\\w.-]*)):)?(\\d{1,5})/?$",
                    G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts = g_regex_match(form, address, 0, &match) ? g_match_info_fetch_all(match) : NULL;
    guint64 number = 0;

    if (!parts || !g_ascii_string_to_unsigned(parts[2], 10, 0, UINT16_MAX, &number, NULL)) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "%s has no HOST:PORT, with a port up to 65535. Without a host it is 127.0.0.1, and 0.0.0.0 "
                      "listens on all of this machine's addresses.",
                      address);
        return NULL;
    }
    if (port)
        *port = (uint16_t)number;
    return g_strdup(*parts[1] ? parts[1] : "127.0.0.1");
}

static places *look_up(const char *address, vsp_error **error)
{
    uint16_t port = 0;
    g_autofree char *host = vsp_address_host(address, &port, error), *service = g_strdup_printf("%u", port);
    places *found = NULL;

    if (!host)
        return NULL;

    const int failure =
        getaddrinfo(host, service, &(places){.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        vsp_error_set(error, VSP_ERROR_SYSTEM, "%s: can't find the host %s: %s.", address, host, gai_strerror(failure));
    return failure ? NULL : found;
}

/* A name such as localhost may stand for both kinds of address, and most programs try only the older. */
static const places *preferred(const places *all)
{
    for (const places *one = all; one; one = one->ai_next) {
        if (one->ai_family == AF_INET)
            return one;
    }
    return all;
}

static char *in_numbers(const struct sockaddr *place, socklen_t size)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(place, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

char *address_in_numbers(const char *address, vsp_error **error)
{
    g_autoptr(places) all = look_up(address, error);

    return all ? in_numbers(preferred(all)->ai_addr, preferred(all)->ai_addrlen) : NULL;
}

void announce_listening(const char *host_and_port, const char *purpose)
{
    vsp_log(VSP_LOG_NOTICE, "listening on %s for %s.", host_and_port, purpose);
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

int vsp_tcp_listen(const char *address, const char *purpose, uint16_t *port, vsp_error **error)
{
    g_autoptr(places) all = look_up(address, error);
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;

    if (!all)
        return -1;

    const places *place = preferred(all);
    const int listener = socket(place->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (listener >= 0)
        set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listener < 0 || bind(listener, place->ai_addr, place->ai_addrlen) != 0 ||
        listen(listener, WAITING_CONNECTIONS) != 0 || getsockname(listener, (struct sockaddr *)&own, &size) != 0) {
        error_from_errno(error, VSP_ERROR_SYSTEM, "listen on", address);
        if (listener >= 0)
            close(listener);
        return -1;
    }

    g_autofree char *bound = in_numbers((struct sockaddr *)&own, size);
    g_free(vsp_address_host(bound, port, NULL));
    announce_listening(bound, purpose);
    return listener;
}

static int prepared(int connection)
{
    if (connection >= 0) {
        set_option(connection, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(connection, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(connection, IPPROTO_TCP, TCP_KEEPIDLE, SECONDS_BETWEEN_PROBES);
        set_option(connection, IPPROTO_TCP, TCP_KEEPINTVL, SECONDS_BETWEEN_PROBES);
        set_option(connection, IPPROTO_TCP, TCP_KEEPCNT, UNANSWERED_PROBES);
    }
    return connection;
}

int vsp_tcp_accept(int listener)
{
    return prepared(accept4(listener, NULL, NULL, SOCKET_FLAGS));
}

/* Where nothing listens, the system may pick that very port for this end, and TCP then joins the socket to itself. */
static bool is_own_peer(int connection, const places *peer)
{
    struct sockaddr_storage own;
    socklen_t size = sizeof own;

    return getsockname(connection, (struct sockaddr *)&own, &size) == 0 && size == peer->ai_addrlen &&
           !memcmp(&own, peer->ai_addr, size);
}

/* Returns 0, or else what errno would say. */
static int reach(int connection, const places *peer, double seconds)
{
    struct pollfd watched = {.fd = connection, .events = POLLOUT};
    int cause = 0;

    if (connect(connection, peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS)
        return errno;
    if (TEMP_FAILURE_RETRY(poll(&watched, 1, (int)CLAMP(1000 * seconds, -1, INT_MAX))) <= 0)
        return ETIMEDOUT;
    getsockopt(connection, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return !cause && is_own_peer(connection, peer) ? ECONNREFUSED : cause;
}

int vsp_tcp_connect(const char *address, double seconds, vsp_error **error)
{
    g_autoptr(places) all = look_up(address, error);
    int cause = 0;

    for (const places *one = all; one; one = one->ai_next) {
        const int connection = socket(one->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
        cause = connection < 0 ? errno : reach(connection, one, seconds);
        if (!cause)
            return prepared(connection);
        if (connection >= 0)
            close(connection);
    }
    errno = cause;
    if (all)
        error_from_errno(error, VSP_ERROR_SYSTEM, "connect to", address);
    return -1;
}
