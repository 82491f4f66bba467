/* Which names a request may have for the monitor. A page of another site can make its own name lead to this machine,
 * and would otherwise be let in by the browser. */
#ifndef MONITOR_HOSTS_H
#define MONITOR_HOSTS_H

#include <glib.h>
#include <stdbool.h>

/* The names of a socket that listens at that host. */
GPtrArray *hosts_of(const char *host, int listener);
/* Whether a Host header, which may be NULL, has one of those or the address that the connection came to. Any port will
 * do, since a tunnel has its own. */
bool hosts_allow(GPtrArray *names, const char *header, int connection);

#endif
