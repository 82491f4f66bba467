/* What a table consists of, and where its values lie. Nothing here calls StarPU. */
#ifndef TABLE_STORAGE_H
#define TABLE_STORAGE_H

#include <starpu.h>

#include <vesper/native.h>

#include "table/layout.h"
#include "table/pool.h"

/* What StarPU has moved of all the tables of one name. */
typedef struct {
    atomic_uint_fast64_t bytes_to[STARPU_MAXNODES], bytes_from[STARPU_MAXNODES], copies_to[STARPU_MAXNODES];
    unsigned living; /* how many such tables exist */
} traffic;

/* A table on one memory node, which StarPU calls an "interface". A position in it is an offset into the block that
 * layout.h describes, even if the columns are borrowed. Replicas of one table may differ in capacity. */
typedef struct {
    vsp_table *table;
    block memory;
    char *const *borrowed; /* where each column starts, and then the offsets. NULL if they lie in `memory` */
    uint32_t capacity;
    bool single; /* each event has one row, so it uses single_offsets and its own aren't written. Only on the host */
    bool lost;   /* StarPU takes it for valid, but there was no memory to copy it into, or the copy failed */
} replica;

/* An event that a factory has failed, and that the job goes on without. */
typedef struct {
    uint32_t event;
    char *cause; /* the message without what differs from event to event */
    char *message;
} event_failure;

typedef struct {
    void (*release)(void *owner);
    void *owner;
} column_owner;

/* What StarPU has of a table. While that is only the host's replica there is nothing to keep coherent, so the table is
 * filled, read and recycled without a word to StarPU. That saves three internal tasks for each table and batch. */
typedef enum {
    HAS_NO_REPLICA,    /* or none that is known to be valid */
    HAS_HOST_REPLICA,  /* and no other */
    HAS_DEVICE_REPLICA /* or has had one since it was last recycled */
} table_whereabouts;

struct vsp_table {
    const layout *layout;
    uint32_t events, rows;
    uint32_t unplaced; /* so many of the last rows are left to a worker, and may lie beyond the capacity until then */
    uint32_t planned;  /* the rows to allocate on a device, until it is filled */
    bool filled;
    bool fleeting;   /* its rows last only while a task works on their strip, so its memory has just its offsets */
    bool is_scratch; /* only the task that makes it reads it, and doesn't have it among its StarPU buffers */
    bool is_final;   /* it leaves the attempt that makes it, where no later factory reads it */
    bool counted;    /* a table of events that are numbered on from `counted_from`, whose columns aren't written yet */
    vsp_event_id counted_from;
    uint32_t shape[1 + VSP_MAX_RANK]; /* the rank, which is 0 if it is no grid, then the sizes */
    starpu_data_handle_t handle;
    replica *host;
    _Atomic table_whereabouts whereabouts;
    atomic_uint acquired;     /* how often it is held on the host through StarPU, for filling or reading */
    traffic *_Atomic traffic; /* NULL if its transfers aren't counted */
    _Atomic uint64_t batch;   /* for traces: its batch's number plus 1, or 0 for none */
    _Atomic uint64_t serial;  /* what vsp_call_payload() calls it, or 0 until that has been asked */

    /* These stay on the host, and each is NULL until it is needed. */
    GStringChunk *texts;
    void **objects; /* one for each event, if its layout has an object type */
    uint32_t object_count;
    void (*destroy_object)(void *);
    size_t object_bytes;
    GArray *failures; /* of event_failure */
    GArray *spills;   /* what didn't fit the cells of a fold: see part.h */
    GArray *owners;   /* of column_owner, for its borrowed columns. A reference keeps them */

    uint64_t short_since;      /* when allocations began to fail */
    const char *_Atomic fault; /* why a copy of these rows has failed, or NULL */
    vsp_buffer *owner;         /* set if the table belongs to the program and not to a job */
    bool lent;                 /* the sinks have it at this moment, and may keep it */
    atomic_uint references;    /* one for its handle, and one for an owner that outlasts the runtime */
};

/* Forgets the events so far, and goes on filling. */
void table_restart_fill(vsp_table *self);
/* Frees all that it holds on the host, and releases its borrowed columns. */
void table_clear(vsp_table *self);
void table_add_owner(vsp_table *self, column_owner added);
void table_end_borrowing(vsp_table *self);

/* Gives it a NULL for each event, in place of any earlier objects. `destroy` is NULL where another table owns them. */
void **table_make_objects(vsp_table *self, void (*destroy)(void *));
void table_drop_objects(vsp_table *self);
void table_add_failure(vsp_table *self, uint32_t event, const char *cause, const char *message);
void table_drop_failures(vsp_table *self);

static inline guint table_failures(const vsp_table *self)
{
    return self->failures ? self->failures->len : 0;
}

#define FAILURE(table, index) AT((table)->failures, event_failure, index)

/* A capacity for that many rows and a spare one. */
uint32_t capacity_for(uint64_t rows);
size_t layout_bytes(const layout *columns, uint32_t capacity, uint32_t events);
/* What a device sets aside for such a table. */
size_t layout_footprint(const layout *columns, uint64_t rows, uint32_t events);
size_t table_used_bytes(const vsp_table *self);
/* Gives the replica room, losing its content. The caller must hold it for writing. */
bool replica_prepare(replica *self, unsigned node, uint32_t rows);
/* Gives a replica on a host node room, and keeps its first `rows_kept` rows and all its offsets. */
bool replica_grow(replica *self, unsigned node, uint64_t rows, uint32_t events, uint32_t rows_kept);
/* Gives a replica on the host the least capacity for its table's rows, within the block that it has. It keeps its rows
 * and offsets. No column of it may be omitted. */
void replica_shrink(replica *self);
/* Says why it couldn't have that many rows. Returns false. */
bool table_out_of_memory(const vsp_table *self, uint64_t rows, vsp_error **error);

/* The offsets at which a column and the events' offsets start. */
static inline size_t replica_column(const replica *self, uint32_t column)
{
    return (size_t)self->capacity * self->table->layout->before[column];
}

static inline size_t replica_offsets(const replica *self)
{
    return (size_t)self->capacity * self->table->layout->row_bytes;
}

void *replica_borrowed_at(const replica *self, size_t offset);

/* The address of an offset, where the node's memory has addresses. It holds up to the end of that column's rows. */
static inline void *replica_at(const replica *self, size_t offset)
{
    return G_UNLIKELY(self->borrowed) ? replica_borrowed_at(self, offset) : (char *)self->memory.address + offset;
}

/* The same on any node, since OpenCL has buffers and no addresses. */
static inline vsp_address replica_address(const replica *self, size_t offset)
{
    return self->borrowed ? (vsp_address){replica_at(self, offset), 0} : (vsp_address){self->memory.address, offset};
}

/* These two are for a table that Vesper fills, which is never borrowed. */
static inline void *replica_own_column(const replica *self, uint32_t column)
{
    return (char *)self->memory.address + replica_column(self, column);
}

static inline uint32_t *replica_own_offsets(const replica *self)
{
    return (uint32_t *)((char *)self->memory.address + replica_offsets(self));
}

/* 0, 1, 2 and so on, which all tables of one row an event share. */
extern uint32_t single_offsets[];

/* Those of a replica that is single or borrowed must not be written. */
static inline uint32_t *replica_host_offsets(const replica *self)
{
    return self->single ? single_offsets : replica_at(self, replica_offsets(self));
}

/* Makes it use single_offsets. False if those are too few. */
bool replica_make_single(replica *self, uint32_t events);
/* Writes the offsets of a replica that is single, which then isn't. */
void replica_spell_out(replica *self);
/* Writes the columns of a table that is counted, which then isn't. */
void table_spell_out(vsp_table *self);

/* With no memory node but the host's there is nothing to keep coherent. */
static inline bool tables_stay_on_host(void)
{
    return pool_node_count() == 1;
}

/* These two are for a table with the columns of vsp_event, on the host. */
static inline vsp_event_id event_id_at(const vsp_table *events, uint32_t row)
{
    const replica *host = events->host;
    vsp_event_id first = events->counted_from;

    if (events->counted)
        return (vsp_event_id){first.run, first.block, first.number + row, first.time};
    return (vsp_event_id){
        ((const uint32_t *)replica_own_column(host, 0))[row], ((const uint32_t *)replica_own_column(host, 1))[row],
        ((const uint64_t *)replica_own_column(host, 2))[row], ((const int64_t *)replica_own_column(host, 3))[row]};
}

static inline void event_id_set(vsp_table *events, uint32_t row, vsp_event_id id)
{
    const replica *host = events->host;

    ((uint32_t *)replica_own_column(host, 0))[row] = id.run;
    ((uint32_t *)replica_own_column(host, 1))[row] = id.block;
    ((uint64_t *)replica_own_column(host, 2))[row] = id.number;
    ((int64_t *)replica_own_column(host, 3))[row] = id.time;
}

#endif
