/* Many events at once, as a source has them. */
#ifndef TABLE_BULK_H
#define TABLE_BULK_H

#include "table/table.h"

typedef struct {
    const vsp_event_id *ids; /* NULL if the events are numbered on from `first` */
    vsp_event_id first;
    uint32_t count;
    const vsp_bulk_rows *tables;
    /* Unless this is NULL, the rows stay as they are for whoever takes a reference with g_atomic_rc_box_acquire(). */
    void *owner;
    void (*release)(void *owner);
} bulk;

static inline vsp_event_id bulk_id(const bulk *self, uint32_t event)
{
    return self->ids ? self->ids[event]
                     : (vsp_event_id){self->first.run, self->first.block, self->first.number + event, self->first.time};
}

static inline uint32_t bulk_offset(const vsp_bulk_rows *self, uint32_t event)
{
    return self->offsets ? self->offsets[event] : event;
}

/* Adds `count` events to a table that is being filled, from the event `from` on. */
bool table_add_bulk(vsp_table *self, const vsp_bulk_rows *rows, uint32_t from, uint32_t count, vsp_error **error);
/* The same for an empty table, which then borrows the columns, unless it has text, and can take no more events. */
bool table_borrow_bulk(vsp_table *self, const bulk *events, const vsp_bulk_rows *rows, uint32_t from, uint32_t count,
                       vsp_error **error);
/* As table_add_bulk(), for a table with the columns of vsp_event. If `lazily`, events that are numbered on may be left
 * unwritten: see `counted` in storage.h. */
bool table_name_bulk(vsp_table *self, const bulk *events, uint32_t from, uint32_t count, bool lazily,
                     vsp_error **error);
/* Copies rows to the last event, with their text. */
bool table_copy_rows(vsp_table *self, const void *const *columns, size_t rows, vsp_error **error);

#endif
