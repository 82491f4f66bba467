/* This folder owns tables: their columns, their memory on each node, and their StarPU data interface. A table is one
 * StarPU handle with a replica on each node that has needed it. Vesper's own tables lie in one block from the pool; a
 * borrowed one has its columns wherever their owners put them. Every later folder may call it.
 *
 * layout.h and storage.h say where values lie, interface.h has their life cycle, and this header adds events and
 * borrowed columns. */
#ifndef TABLE_TABLE_H
#define TABLE_TABLE_H

#include "table/interface.h"

/* These are for a table between table_begin_fill() and table_end_fill(). */

/* Makes room for that many rows and events in all. */
bool table_make_room(vsp_table *self, uint64_t rows, uint32_t events, vsp_error **error);
bool table_add_event(vsp_table *self, vsp_error **error);
/* Adds rows to the last event that take no memory yet. */
bool table_append_unplaced(vsp_table *self, size_t rows, vsp_error **error);
/* Gives such rows memory, and no more than they need. If there is none, the table is left empty. */
bool table_place_rows(vsp_table *self, vsp_error **error);
/* Fills the row of the event that a table with the columns of vsp_event has just been given. */
bool table_name_event(vsp_table *self, const vsp_event_id *id, vsp_error **error);

/* For a filled table that nothing uses yet: closes the gaps between its columns, so that one copy moves it to a device.
 * It does nothing where that would move much of the table. */
void table_fit(vsp_table *self);

/* Fills a new table whose layout omits nothing, as vsp_table_borrow() describes. Whether or not that succeeds, the
 * table takes the owners, and releases them when it goes. */
bool table_borrow(vsp_table *self, uint32_t events, const vsp_borrowed *offsets, const vsp_borrowed *columns,
                  vsp_error **error);

#endif
