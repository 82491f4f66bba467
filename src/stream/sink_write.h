/* Giving events to an open sink. One that writes a series of files goes on to the next where that is due. */
#ifndef STREAM_SINK_WRITE_H
#define STREAM_SINK_WRITE_H

#include "stream/sink.h"

/* The errors of these don't name the sink. */

/* `loan` is as in deferred_queue. */
bool sink_write(vsp_sink *self, const vsp_table *events, const vsp_table *const *tables, table_loan **loan,
                vsp_error **error);
/* The job has come to that event, so a file for another run or block is complete. */
bool sink_reach(vsp_sink *self, const vsp_event_id *event, vsp_error **error);
/* Does what is due whether or not events come, and lowers `due_ns` to when it should be called again. */
bool sink_tick(vsp_sink *self, uint64_t *due_ns, vsp_error **error);

#endif
