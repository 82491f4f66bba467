/* A histogram as the page draws it: its axes, and an array for each quantity with a value for each cell. */
#ifndef MONITOR_GRID_H
#define MONITOR_GRID_H

#include <vesper/monitor.h>

/* JSON for the last result of a snapshot's first table, which the caller frees. */
char *grid_text(const vsp_snapshot *snapshot, vsp_error **error);

#endif
