/* Loading the ZeroMQ module, and opening a socket that sends. */
#ifndef LIVE_ZEROMQ_H
#define LIVE_ZEROMQ_H

#include "live/zmq/module.h"

/* NULL if it can't be loaded. The address is for the message. Thread-safe. */
const zeromq_module *zeromq_load(const char *address, vsp_error **error);
/* Connects or listens, as the address says, without waiting for a receiver. So many messages may wait for each. */
vsp_zmq *zeromq_open_sender(const char *address, const char *purpose, unsigned queued, vsp_error **error);

#endif
