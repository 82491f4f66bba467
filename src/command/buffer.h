/* Users' buffers and tables. A buffer is a table of one column, without events. */
#ifndef COMMAND_BUFFER_H
#define COMMAND_BUFFER_H

#include "command/hub.h"

struct vsp_buffer {
    vsp_table *table;
    size_t size; /* 0 if it is one of the user's tables */
    unsigned generation;
    atomic_uint references;
    atomic_uint last_device; /* that has used it, or that was named for it */

    /* Only the thread that is starting a command uses these. */
    bool initialised; /* something has been written to it, without which StarPU can't read it */
    unsigned first_node;

    /* Under the hub's lock. */
    bool frozen, retired;
    unsigned writers; /* the commands that write it and haven't ended */
    int read_holds, write_holds;
    GQueue kept_back;
    GList in_hub;
};

/* One command's access to one buffer. */
typedef struct {
    vsp_buffer *buffer;
    enum starpu_data_access_mode mode;
} use;

/* Whether that runtime is running, and this thread may make a buffer or a table. */
bool buffer_may_make(const vsp_runtime *runtime, vsp_error **error);
bool buffer_check(const vsp_buffer *self, vsp_error **error);
bool span_check(vsp_span span, bool writing, vsp_error **error);
/* The mode in which to write all of it. */
enum starpu_data_access_mode span_overwrite_mode(vsp_span span);
/* The span's address on a device where the caller holds the buffer. Without memory there, it is NULL and an error. */
vsp_address span_address(vsp_span span, const device *on, vsp_error **error);
/* What it takes of a device's memory. */
uint64_t buffer_footprint(const vsp_buffer *self);

/* These two are for a command's `start`. This returns a device that has the content, or is meant to get it. */
const device *buffer_home(const vsp_buffer *self);
/* Call this just before the use goes to StarPU. It returns the mode to ask for. */
enum starpu_data_access_mode use_begin(const use *self);

/* A schema that the user has given, as a layout that lasts for good. */
const layout *user_layout(const vsp_schema *schema, vsp_error **error);
/* Gives a new table to the caller, for vsp_table_release(). */
vsp_table *table_own(vsp_table *table);
/* Makes a job's finished table the caller's, unless it is a user's already. The job then has a reference too, and gives
 * that up in place of recycling the table. */
vsp_table *table_adopt(vsp_table *table);
/* Leaves of each buffer only what its release needs, and returns their StarPU handles for the caller to free. The
 * caller holds the hub's lock. */
GPtrArray *buffers_retire(void);

#endif
