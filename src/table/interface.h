/* Tables as StarPU's data: their handles, their life cycle and their copies between nodes. */
#ifndef TABLE_INTERFACE_H
#define TABLE_INTERFACE_H

#include "table/storage.h"

/* Called after StarPU has started. Back ends then add their own ways to copy. */
struct starpu_data_copy_methods *table_interface_init(void);

/* An empty table with a handle. The layout and the counters must outlive it. */
vsp_table *table_new(const layout *columns, traffic *counters);
/* Never blocks: StarPU frees it after its last task. */
void table_free(vsp_table *self);
void table_unref(vsp_table *self);
/* Returns once the tables with those counters, or all for NULL, have been freed and have gone. */
void tables_wait(const traffic *counters);
/* Makes it independent of its plan. */
void table_detach(vsp_table *self);

replica *table_replica(const vsp_table *self, unsigned node);

/* Starts to fill it on the host, outside any task. The table must have been recycled, or be new. */
bool table_begin_fill(vsp_table *self, uint32_t expected_rows, uint32_t expected_events, vsp_error **error);
void table_end_fill(vsp_table *self);

/* Reading on the host, outside any task. `ready` is called when it is there, on any thread. */
void table_fetch(vsp_table *self, void (*ready)(void *), void *data);
void table_end_fetch(vsp_table *self);

/* Once its tasks have ended: gives up the memory on every node, and keeps the handle. Never blocks. */
void table_recycle(vsp_table *self);
/* A task that has it among its buffers has written it on the host. */
void table_note_on_host(vsp_table *self);

/* Copies one range of bytes. Returns 0, or -EAGAIN if the copy goes on in the background. */
typedef int (*bytes_copier)(const replica *from, size_t from_offset, const replica *to, size_t to_offset, size_t size,
                            void *data);
/* Arranges for replica_arrived(transfer) once the copies in the background have ended. False if it can't. */
typedef bool (*copy_watcher)(void *transfer, void *data);
/* Calls `copy` once for a block without gaps, and else for each column and the offsets. Counts the traffic. `watch` is
 * for traces, and may be NULL. */
int replica_copy(const replica *from, unsigned from_node, replica *to, unsigned to_node, bytes_copier copy,
                 copy_watcher watch, void *data);
void replica_arrived(void *transfer);
/* Tells traces which batch the table's transfers are for. */
void table_set_batch(vsp_table *table, uint64_t batch);

#endif
