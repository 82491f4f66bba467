/* What a diagnosis says: for each cause the claim, its evidence and what to try. */
#ifndef TRACE_FINDINGS_H
#define TRACE_FINDINGS_H

#include "trace/trace.h"

/* Adds a finding that still lacks its texts. */
finding *finding_add(vsp_trace *trace, const char *cause, const char *subject, double fraction);
/* Adds the finding that `cause` keeps the device's workers idle for that fraction of their time. */
void find_idle(vsp_trace *trace, idle_cause cause, const traced_device *idle, double fraction);
/* What the transfers came to, as two sentences. The caller frees it. */
char *describe_transfers(const vsp_trace *trace);

/* The node of that kind that took longest, or NULL if none did anything. */
const node *slowest_node(const vsp_trace *trace, record_kind kind);
/* The device besides `idle` that was busiest, or NULL. */
const traced_device *busiest_besides(const vsp_trace *trace, const traced_device *idle);

#endif
