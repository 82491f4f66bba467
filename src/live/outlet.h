/* The receivers of a sink that publishes: over TCP, where each gets one stream of messages between a head and an end,
 * or over ZeroMQ, where each message is such a stream by itself. One thread uses it at a time. */
#ifndef LIVE_OUTLET_H
#define LIVE_OUTLET_H

#include "base/base.h"

enum {
    MOST_RECEIVERS = 64
};

/* Any thread may read these. */
typedef struct {
    atomic_uint receivers;        /* at present */
    atomic_uint_fast64_t dropped; /* the events that nobody was sent, or that some receiver had no room for */
} outlet_figures;

/* All that it points to must outlive the outlet. */
typedef struct {
    const char *address, *purpose;
    unsigned awaited; /* receivers, before the first message */
    bool drops;       /* it doesn't wait for a receiver that is slow or absent */
    outlet_figures *figures;
    const atomic_bool *is_stopping;  /* it no longer waits for receivers to come, */
    const atomic_bool *is_cancelled; /* or for anything */
} outlet_options;

typedef struct outlet outlet;

/* Refuses an address that nothing could be sent to. It opens no socket. */
bool outlet_check_address(const char *address, vsp_error **error);
outlet *outlet_open(const outlet_options *options, vsp_error **error);
/* Receivers that haven't had all of the last message find their connection broken. */
void outlet_free(outlet *self);

/* Before the first message. It takes both. */
void outlet_frame(outlet *self, GBytes *head, GBytes *end);
/* Sends a message that has so many events. */
bool outlet_send(outlet *self, const void *bytes, size_t size, uint64_t events, vsp_error **error);
/* Sends the last one, which has its own end. */
bool outlet_send_last(outlet *self, const void *bytes, size_t size, vsp_error **error);
/* Between messages: lets new receivers in and goes on with slow ones, without waiting. */
bool outlet_serve(outlet *self, vsp_error **error);

#endif
