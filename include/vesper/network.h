/* Sockets, for sinks and other code that talks to a running job's neighbours. A source needs none of this, since its
 * stream may be a connection. docs/live.md is the manual.
 *
 * An address is `HOST:PORT`, `[IPV6]:PORT`, `:PORT` or `PORT`, after any `SCHEME://`. Without a host it means
 * 127.0.0.1. Whatever listens logs the notice "listening on HOST:PORT for PURPOSE.", which is how the port that the
 * system has chosen for port 0 is made known. */
#ifndef VESPER_NETWORK_H
#define VESPER_NETWORK_H

#include <vesper/base.h>

VSP_BEGIN_DECLS

/* Returns the host without brackets, which the caller frees, or NULL if that is no address. `port` may be NULL. */
VSP_API char *vsp_address_host(const char *address, uint16_t *port, vsp_error **error);

/* Returns a listening socket that doesn't block, or -1. Unless `port` is NULL, it is set to the one that is in use. */
VSP_API int vsp_tcp_listen(const char *address, const char *purpose, uint16_t *port, vsp_error **error);
/* Returns the next connection, or -1 with errno set, to EAGAIN if none is waiting. A connection doesn't block, sends
 * without delay, and fails within a minute if it is idle and the other machine has gone. */
VSP_API int vsp_tcp_accept(int listener);
/* Returns such a connection, or -1 if it is refused or takes longer than that. */
VSP_API int vsp_tcp_connect(const char *address, double seconds, vsp_error **error);

/* A ZeroMQ socket that sends, for one thread at a time. */
typedef struct vsp_zmq vsp_zmq;

/* `zmq+push://` and `zmq+pub://` connect, and `zmq+push-listen://` and `zmq+pub-listen://` listen. Neither waits for a
 * receiver. Up to `queued` messages may wait for each. It loads the module, or says how to get that. */
VSP_API vsp_zmq *vsp_zmq_open(const char *address, const char *purpose, unsigned queued, vsp_error **error);
/* Sends a copy as one message. Returns 1, or 0 if there was no room for that long, or -1. A full queue holds a `pub`
 * socket back too, but what that sends while nobody subscribes is gone. */
VSP_API int vsp_zmq_send(vsp_zmq *socket, const void *bytes, size_t size, double seconds, vsp_error **error);
/* Waits up to that long for the queued messages to leave, or without limit if it is negative. `socket` may be NULL. */
VSP_API void vsp_zmq_close(vsp_zmq *socket, double seconds);

VSP_END_DECLS

#endif
