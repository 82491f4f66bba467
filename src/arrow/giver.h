/* Hands groups to the source, in their order. Where rows are grouped into events, an event may go on in the next group,
 * so a group's last one waits here. */
#ifndef ARROW_GIVER_H
#define ARROW_GIVER_H

#include "arrow/group.h"

typedef struct {
    vsp_source *source;
    const mapping *fields;
    /* Where rows are grouped, it gives just the events that start in these rows of the file, both included. */
    uint64_t least_start, most_start;

    /* The event that waits. */
    GArray *pieces;
    vsp_event_id id;
    uint64_t start, bytes;
} event_giver;

void giver_init(event_giver *self, vsp_source *source, const mapping *fields);
void giver_clear(event_giver *self);
/* VSP_READ_END if the job wants no more, or no later event is this giver's. */
vsp_read_result giver_take(event_giver *self, event_group *next, vsp_error **error);
/* After the last group. */
vsp_read_result giver_finish(event_giver *self, vsp_error **error);

#endif
