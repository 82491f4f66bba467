/* Users' buffers and tables. A buffer is a table of one column, without events. */
#ifndef COMMAND_BUFFER_H
#define COMMAND_BUFFER_H

#include "command/event.h"

struct vsp_buffer {
    vsp_table *table;
    size_t size; /* of one that is no table */
    unsigned generation;
    atomic_uint references;
    atomic_uint place; /* the device that last used it, or was named for it */

    /* For whoever starts a command. */
    bool initialised; /* StarPU can't read it before that */
    unsigned first_node;

    /* Under the hub's lock. */
    bool frozen, retired;
    unsigned writers; /* enqueued, and not ended */
    int read_holds, write_holds;
    GQueue kept_back;
    GList in_hub;
};

bool buffer_check(const vsp_buffer *self, vsp_error **error);
bool span_check(vsp_span span, bool writing, vsp_error **error);
/* The mode in which to write all of it. */
enum starpu_data_access_mode span_overwrite_mode(vsp_span span);
/* Of its replica there, which the caller holds. The buffer is NULL, with the error set, if that has no memory. */
vsp_address span_address(vsp_span span, const device *on, vsp_error **error);
/* What it takes of a device's memory. */
uint64_t buffer_footprint(const vsp_buffer *self);

/* While a command is started: a device that has the content, or is meant to get it. */
const device *buffer_home(const vsp_buffer *self);
/* Likewise, just before the use goes to StarPU: the mode to ask for. */
enum starpu_data_access_mode use_begin(const use *self);

/* A schema that the user has given, as a layout that lasts for good. */
const layout *user_layout(const vsp_schema *schema, vsp_error **error);
/* Gives a new table to the caller, for vsp_table_release(). */
vsp_table *table_own(vsp_table *table);
/* Makes a job's finished table the caller's, unless it is a user's already. The job then has a reference too, and gives
 * that up in place of recycling the table. */
vsp_table *table_adopt(vsp_table *table);
/* Under the lock: leaves of each buffer only what its release needs, and returns their handles to be freed. */
GPtrArray *buffers_retire(void);

#endif
