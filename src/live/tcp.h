/* Addresses and TCP sockets. vesper/network.h has the calls. */
#ifndef LIVE_TCP_H
#define LIVE_TCP_H

#include <vesper/network.h>

#include "base/base.h"

/* "HOST:PORT" in numbers, of the first place that the address stands for. The caller frees it. */
char *address_in_numbers(const char *address, vsp_error **error);
/* Logs the notice that vesper/network.h promises. */
void announce_listening(const char *host_and_port, const char *purpose);

#endif
