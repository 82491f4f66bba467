/* How the bytes of one connection after another are received. connections.c is the only caller. */
#ifndef LIVE_TRANSPORT_H
#define LIVE_TRANSPORT_H

#include "live/input.h"

typedef enum {
    TRANSPORT_FAILED, /* with the error set */
    TRANSPORT_BYTES,
    TRANSPORT_QUIET,     /* nothing has come in the time, whether it is connected or not */
    TRANSPORT_CLOSED,    /* the connection has ended, and the next call looks for another */
    TRANSPORT_BROKEN,    /* the same, but what was sent may be lost. The error is set */
    TRANSPORT_EXHAUSTED, /* there will be no other connection */
} transport_news;

typedef struct {
    /* Checks the options, which outlive it, and reaches out to nothing yet. */
    void *(*create)(const live_options *options, vsp_error **error);
    /* Waits up to that long for at most `*size` bytes, and sets how many have come. */
    transport_news (*receive)(void *self, void *bytes, size_t *size, int milliseconds, vsp_error **error);
    /* Thread-safe: how many bytes it knows to be waiting. May be NULL. */
    uint64_t (*waiting_bytes)(void *self);
    void (*destroy)(void *self);
} transport_type;

enum {
    RETRY_US = 100000 /* between attempts to connect */
};

/* Whether the time has come for another attempt. If not, it sleeps for up to that long. */
static inline bool is_retry_due(int64_t due, int milliseconds)
{
    const int64_t left = due - g_get_monotonic_time();

    if (left > 0 && milliseconds)
        g_usleep((gulong)MIN(left, (int64_t)milliseconds * 1000));
    return left <= 0;
}

extern const transport_type tcp_transport, zeromq_transport;

#endif
