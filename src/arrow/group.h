/* A record batch as events, with the columns of the source's tables. Workers make these, and batches borrow them. */
#ifndef ARROW_GROUP_H
#define ARROW_GROUP_H

#include "arrow/mapping.h"
#include "arrow/values.h"

/* It is counted with g_atomic_rc_box_acquire(). */
typedef struct {
    arrow_array array;
    arrow_schema schema; /* released, unless the batch has brought its own and the caller has moved that here */
    record_batch batch;
    bulk events;
    const uint32_t *starts; /* where rows are grouped into events, each event's first row and the end. Else NULL */
    uint64_t bytes;         /* of all its rows, as the source's key event_limit counts them */
} event_group;

/* Takes the array, which starts at that row of its input. `usual` has what the fields don't say of the events: the
 * first one's number counts on. The message doesn't name the file. Thread-safe. */
event_group *group_new(const mapping *fields, const arrow_schema *schema, arrow_array *array, uint64_t first_row,
                       vsp_event_id usual, vsp_error **error);
void group_release(void *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(event_group, group_release)

/* As `bytes`, for `count` of its events. */
uint64_t group_bytes(const event_group *self, const mapping *fields, uint32_t first, uint32_t count);

#endif
