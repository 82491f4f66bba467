/* A summary's figures in Prometheus's text format. */
#ifndef MONITOR_METRICS_H
#define MONITOR_METRICS_H

/* The summary is JSON. The caller frees the result. */
char *metrics_text(const char *summary);

#endif
