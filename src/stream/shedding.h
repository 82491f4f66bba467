/* Dropping whole events of a live input while the job is behind, and dropping the same ones in its replay. It stands
 * between a job's source and the reader of that. */
#ifndef STREAM_SHEDDING_H
#define STREAM_SHEDDING_H

#include "stream/source.h"

typedef struct shedder shedder;

/* Waits up to that long until the event could be taken without a wait. It is given the reader's `data`. */
typedef bool (*room_test)(void *data, const vsp_event_id *id, double seconds);

/* NULL if the source drops nothing. The reader must outlive it. */
shedder *shedder_new(vsp_source *source, source_reader *reader, room_test has_room);
/* What the source is to give its events to. */
source_reader *shedder_reader(shedder *self);
/* After the last read: frees it. False if it has failed, and so told the source to stop. `self` may be NULL. */
bool shedder_end(shedder *self, vsp_error **error);

#endif
