/* Sockets, for sinks and other code that talks to a running job's neighbours. A source needs none of this, since its
 * stream may be a connection. docs/live.md is the manual.
 *
 * An address is `HOST:PORT`, `[IPV6]:PORT`, `:PORT` or `PORT`, after any `SCHEME://`. Without a host it means
 * 127.0.0.1. Whatever listens logs the notice "listening on HOST:PORT for PURPOSE.", which is how the port that the
 * system has chosen for port 0 is made known. */
#ifndef VESPER_NETWORK_H
#define VESPER_NETWORK_H

#include <vesper/io.h>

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

/* A sink whose type's `extensions` include "tcp://" may have an address as its `file`, of TCP or of ZeroMQ. Vesper then
 * looks after the receivers, and the type only encodes messages. docs/live-output.md is the manual. */

/* From check() on: whether its `file` is an address. */
VSP_API bool vsp_sink_publishes(const vsp_sink *sink);
/* In open() of such a sink: the bytes that each receiver's stream starts and ends with, which are copied. Over ZeroMQ
 * each message is a whole stream. */
VSP_API void vsp_sink_frame(vsp_sink *sink, const void *head, size_t head_size, const void *end, size_t end_size);
/* In write(), at most once: sends the batch as one message. It may wait for the receivers. */
VSP_API bool vsp_sink_publish(vsp_sink *sink, const void *bytes, size_t size, vsp_error **error);
/* In close(): sends the last message, in place of the frame's end. Without one, connections are reset. */
VSP_API bool vsp_sink_publish_last(vsp_sink *sink, const void *bytes, size_t size, vsp_error **error);

VSP_END_DECLS

#endif
