/* Events whose run and number aren't read, because nothing in the job would see them. A source may then name each by
 * its file and its row there. Only a failure has to know more, and looks that up. */
#ifndef STREAM_UNREAD_H
#define STREAM_UNREAD_H

#include "plan/plan.h"
#include "stream/source.h"

#define UNREAD_TIME (VSP_NO_TIME + 1)
/* How messages name one: each of these comes before a number. */
#define UNREAD_FILE "input file "
#define UNREAD_ROW ", row "

static inline vsp_event_id unread_event_id(size_t file, uint64_t row)
{
    return (vsp_event_id){0, (uint32_t)file, row, UNREAD_TIME};
}

static inline bool event_id_is_unread(const vsp_event_id *id)
{
    return id->time == UNREAD_TIME;
}

/* Tells the source's inputs whether the plan sees ids, and how much memory they have for reading ahead. */
void source_heed_plan(vsp_source *self, const job_plan *plan);
/* "run 7, event 12", for the caller to free. */
char *event_describe(const vsp_event_id *id);
/* Once the source is no longer read: where the error starts with such an event, puts its run and number there. */
void unread_name_event(vsp_source *source, vsp_error **error);

#endif
