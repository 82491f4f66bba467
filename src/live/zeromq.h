/* Loading the ZeroMQ module. vesper/network.h has the calls that send. */
#ifndef LIVE_ZEROMQ_H
#define LIVE_ZEROMQ_H

#include "live/zmq/module.h"

/* NULL if it can't be loaded. The address is for the message. Thread-safe. */
const zeromq_module *zeromq_load(const char *address, vsp_error **error);

#endif
