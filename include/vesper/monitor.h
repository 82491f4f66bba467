/* Looking at a job while it runs: snapshots, and the server of `vesper run --monitor`. vesper.h doesn't include this.
 * docs/monitor.md is the manual. */
#ifndef VESPER_MONITOR_H
#define VESPER_MONITOR_H

#include <vesper/job.h>

VSP_BEGIN_DECLS

#define VSP_RECENT_SECONDS 10.0

/* Like vsp_run_start_after(), for a run of which snapshots can be taken. `recent_seconds` is how far back
 * VSP_SPAN_RECENT reaches, from 0.01 to a day. */
VSP_API vsp_run *vsp_run_start_observed(vsp_plan *plan, vsp_wait_list after, double recent_seconds, vsp_error **error);
/* How many events such a run has read and not finished yet. Thread-safe. */
VSP_API uint64_t vsp_run_backlog(vsp_run *run);

/* Which events a snapshot's tables have. */
typedef enum vsp_snapshot_span {
    VSP_SPAN_TOTAL = 1, /* all so far. A fold for each run or block has a result for each that the job still holds */
    VSP_SPAN_CURRENT,   /* the same, but with only the result that the latest event went into */
    VSP_SPAN_RECENT,    /* those that were finished in the last seconds, as one result */
} vsp_snapshot_span;

/* A summary and the tables of folds, all for the same finished events. */
typedef struct vsp_snapshot vsp_snapshot;

/* Takes one at any time until the run is freed, without waiting for its source, its sinks or its workers. `tables` ends
 * with NULL, or is NULL for all; another name than a fold's is a usage error. A fold's FINISH runs on the calling
 * thread. Thread-safe. The caller frees the snapshot before the run. */
VSP_API vsp_snapshot *vsp_run_snapshot(vsp_run *run, const char *const *tables, vsp_snapshot_span span,
                                       vsp_error **error);
VSP_API void vsp_snapshot_free(vsp_snapshot *self);

/* What these three return lasts as long as the snapshot. */

/* The summary so far in JSON. Its `status` is "running" until the run has ended. */
VSP_API const char *vsp_snapshot_summary(vsp_snapshot *self);
/* The index'th table, or NULL past the last. It has an event for each result. */
VSP_API const vsp_table *vsp_snapshot_table(const vsp_snapshot *self, size_t index);
/* Those events, with the columns of vsp_event. `level`, unless NULL, gets what there is a result for. */
VSP_API const vsp_table *vsp_snapshot_events(const vsp_snapshot *self, size_t index, vsp_level *level);

/* That table as a CSV sink writes it, for the caller to vsp_free(). */
VSP_API char *vsp_snapshot_csv(const vsp_snapshot *self, size_t index);

/* A server of snapshots over HTTP, on a thread of its own. */
typedef struct vsp_monitor vsp_monitor;

/* Listens at "[HOST:]PORT". The host is 127.0.0.1 unless it is named, and port 0 is any free one. It answers at once,
 * with the `status` "starting" until it has a run. */
VSP_API vsp_monitor *vsp_monitor_open(const char *address, vsp_error **error);
/* Such as "http://127.0.0.1:8080/". It lasts as long as the monitor. */
VSP_API const char *vsp_monitor_url(const vsp_monitor *self);
/* Shows a run from vsp_run_start_observed(), or none for NULL. The run must not be freed while it is shown. */
VSP_API void vsp_monitor_show(vsp_monitor *self, vsp_run *run);
/* Closes all connections, without waiting for their clients. `self` may be NULL. */
VSP_API void vsp_monitor_close(vsp_monitor *self);

/* The rest is filled and read by macros. The module of the monitor exports this as vsp_i_monitor_module. */
struct vsp_i_monitor_module {
    void *(*open)(const char *address, const char **url, vsp_error **error);
    void (*show)(void *server, vsp_run *run);
    void (*close)(void *server);
};

VSP_END_DECLS

#endif
