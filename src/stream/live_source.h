/* What a run asks of its source's live inputs. That source may be a join, and may have none. */
#ifndef STREAM_LIVE_SOURCE_H
#define STREAM_LIVE_SOURCE_H

#include "live/input.h"
#include "stream/source.h"

/* Thread-safe: has each input end with what has arrived. It does nothing, and returns false, unless all are live and
 * none is a replay. */
bool source_stop_live(vsp_source *self);
/* After the last read: lets go of the senders, and finishes the recordings. */
void source_finish_live(vsp_source *self);
/* After that: what has ended an input before its time, or NULL. */
const vsp_error *source_live_failure(const vsp_source *self);
/* Thread-safe: adds the member `live` to the summary. */
void source_summarise_live(const vsp_source *self, JsonBuilder *json);

#endif
