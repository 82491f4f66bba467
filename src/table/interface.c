#include "table/interface.h"

#include <errno.h>

#include "base/recorder.h"

/* StarPU evicts and asks again for as long as an allocation fails. After this long the table goes on without memory,
 * and the task that finds it so fails. The wait starts afresh while tasks are running that may leave it room. */
static const uint64_t patience_ns = 2000000000;

static GMutex lock;
static GCond none_left;
static unsigned living;

static bool is_host(unsigned node)
{
    return starpu_node_get_kind(node) == STARPU_CPU_RAM;
}

static uint32_t rows_to_hold(const vsp_table *table)
{
    return table->filled ? table->rows : table->planned;
}

static void register_handle(starpu_data_handle_t handle, int home_node G_GNUC_UNUSED, void *model)
{
    for (unsigned node = 0; node < STARPU_MAXNODES; node++)
        *(replica *)starpu_data_get_interface_on_node(handle, node) = *(replica *)model;
    starpu_data_set_user_data(handle, ((replica *)model)->table);
}

/* The table isn't taken from a replica, which StarPU overwrites as it allocates. */
static vsp_table *table_of(starpu_data_handle_t handle)
{
    return starpu_data_get_user_data(handle);
}

static void uncount(vsp_table *self)
{
    traffic *counters = atomic_exchange(&self->traffic, NULL);

    if (counters && !--counters->living)
        g_cond_broadcast(&none_left);
}

static void unregister_handle(starpu_data_handle_t handle)
{
    vsp_table *table = table_of(handle);

    table_clear(table);
    table->host = NULL;
    g_mutex_lock(&lock);
    uncount(table);
    if (!--living)
        g_cond_broadcast(&none_left);
    g_mutex_unlock(&lock);
    table_unref(table);
}

static starpu_ssize_t allocate(void *data, unsigned node)
{
    replica *self = data;
    vsp_table *table = self->table;

    self->memory = (block){0};
    /* A writer on the host takes memory when it starts, which gets it what is still in its core's cache. */
    if (!table->filled && is_host(node))
        return 0;
    if (!is_host(node))
        table->whereabouts = HAS_DEVICE_REPLICA;
    if (!replica_prepare(self, node, rows_to_hold(table))) {
        uint64_t now = now_ns(), since = 0;
        if (pool_node_is_busy(node))
            __atomic_store_n(&table->short_since, now, __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(&table->short_since, &since, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
            now < since + patience_ns)
            return -ENOMEM;
    }
    __atomic_store_n(&table->short_since, 0, __ATOMIC_RELAXED);
    return (starpu_ssize_t)self->memory.size;
}

static void release(void *data, unsigned node)
{
    replica *self = data;

    pool_give(node, &self->memory);
    if (self->borrowed)
        table_end_borrowing(self->table);
    self->borrowed = NULL;
    self->capacity = 0;
    self->lost = false;
}

static void *to_pointer(void *data, unsigned node G_GNUC_UNUSED)
{
    return ((replica *)data)->memory.address;
}

/* What a transfer has to move, which FxT reports. That leaves out text, and columns that the job has no use for. */
static size_t used_size(starpu_data_handle_t handle)
{
    const vsp_table *table = table_of(handle);
    const layout *columns = table->layout;
    size_t size = columns->flat ? 0 : (table->events + (size_t)1) * sizeof(uint32_t);

    for (uint32_t i = 0; i < columns->schema.count; i++)
        size += columns->columns[i].type == VSP_TEXT ? 0 : (size_t)table->rows * columns->widths[i];
    return table->filled ? size : 0;
}

static size_t allocated_size(starpu_data_handle_t handle)
{
    const vsp_table *table = table_of(handle);

    return layout_footprint(table->layout, rows_to_hold(table), table->events);
}

static uint32_t footprint(starpu_data_handle_t handle)
{
    return table_of(handle)->layout->row_bytes;
}

/* The pool does the recycling, so StarPU must never hand one table's memory to another. */
static int never_alike(void *a G_GNUC_UNUSED, void *b G_GNUC_UNUSED)
{
    return 0;
}

static starpu_ssize_t describe(void *data, char *buffer, size_t size)
{
    return snprintf(buffer, size, "%s", ((replica *)data)->table->layout->schema.name);
}

void table_set_batch(vsp_table *table, uint64_t batch)
{
    atomic_store_explicit(&table->batch, batch + 1, memory_order_relaxed);
}

void replica_arrived(void *transfer)
{
    recorder_add(transfer);
    g_free(transfer);
}

/* A driver may tell of the end when the table has gone. */
static trace_entry *transfer_new(const vsp_table *table, unsigned from_node, unsigned to_node, uint64_t began)
{
    uint64_t batch = atomic_load_explicit(&table->batch, memory_order_relaxed) - 1;
    trace_entry *made = g_new(trace_entry, 1);

    *made =
        (trace_entry){RECORD_TRANSFER,   g_intern_string(table->layout->schema.name), batch, began, .detail = to_node,
                      .place = from_node};
    return made;
}

/* How many bytes one copy takes that runs from the first column to the end of the offsets. 0 if it would carry so much
 * besides the table that a copy for each column is better. */
static size_t size_in_one_copy(const replica *from, const replica *to)
{
    /* The bus moves this much in a fraction of the time that it takes to start a copy. */
    const size_t negligible = 16 << 10;
    const vsp_table *table = from->table;
    const layout *columns = table->layout;

    if (from->borrowed || from->capacity != to->capacity || !table->rows || !columns->schema.count || columns->flat ||
        schema_has_text(&columns->schema))
        return 0;

    const size_t size = layout_bytes(columns, from->capacity, table->events) - replica_column(from, 0);
    const size_t used = used_size(table->handle);
    return size <= used + used / 64 + negligible ? size : 0;
}

/* Adds the bytes that it copies to `total`. */
static int copy_by_columns(const replica *from, const replica *to, bool with_text, bytes_copier copy, void *data,
                           size_t *total)
{
    const vsp_table *table = from->table;
    const layout *columns = table->layout;

    *total = columns->flat ? 0 : (table->events + (size_t)1) * sizeof(uint32_t);
    int status = *total ? copy(from, replica_offsets(from), to, replica_offsets(to), *total, data) : 0;
    for (uint32_t i = 0; i < columns->schema.count && table->rows; i++) {
        size_t size = (size_t)table->rows * columns->widths[i];
        if (columns->columns[i].type == VSP_TEXT && !with_text)
            continue;
        if (copy(from, replica_column(from, i), to, replica_column(to, i), size, data))
            status = -EAGAIN;
        *total += size;
    }
    return status;
}

int replica_copy(const replica *from, unsigned from_node, replica *to, unsigned to_node, bytes_copier copy,
                 copy_watcher watch, void *data)
{
    const vsp_table *table = from->table;
    uint64_t began = trace_now();

    /* What isn't filled is a failed attempt, or a task's scratch, being evicted. */
    if (!table->filled || from->lost || !replica_prepare(to, to_node, table->rows)) {
        to->lost = true;
        return 0;
    }

    /* It stays single, since tasks on the host may be reading it. */
    if (from->single && !from->borrowed)
        memcpy(replica_own_offsets(from), single_offsets, (table->events + (size_t)1) * sizeof(uint32_t));

    const size_t span = size_in_one_copy(from, to);
    size_t total = used_size(table->handle);
    int status = span ? copy(from, replica_column(from, 0), to, replica_column(to, 0), span, data)
                      : copy_by_columns(from, to, is_host(from_node) && is_host(to_node), copy, data, &total);
    traffic *counters = table->traffic;
    if (counters) {
        counters->bytes_from[from_node] += total;
        counters->bytes_to[to_node] += total;
        counters->copies_to[to_node]++;
    }
    starpu_interface_data_copy(from_node, to_node, total);
    if (began) {
        trace_entry *transfer = transfer_new(table, from_node, to_node, began);
        transfer->amount = total;
        if (!status || !watch || !watch(transfer, data))
            replica_arrived(transfer);
    }
    return status;
}

typedef struct {
    unsigned from, to;
    void *channel;
} route;

static int copy_bytes(const replica *from, size_t from_offset, const replica *to, size_t to_offset, size_t size,
                      void *data)
{
    const route *way = data;
    const vsp_address source = replica_address(from, from_offset);

    return starpu_interface_copy((uintptr_t)source.buffer, source.offset, way->from, (uintptr_t)to->memory.address,
                                 to_offset, way->to, size, way->channel);
}

static int copy_anywhere(void *from, unsigned from_node, void *to, unsigned to_node, void *channel)
{
    return replica_copy(from, from_node, to, to_node, copy_bytes, NULL, &(route){from_node, to_node, channel});
}

static struct starpu_data_copy_methods copy_methods = {.any_to_any = copy_anywhere};

static struct starpu_data_interface_ops operations = {
    .name = "vesper_table",
    .interfaceid = STARPU_UNKNOWN_INTERFACE_ID,
    .interface_size = sizeof(replica),
    .dontcache = 1,
    .register_data_handle = register_handle,
    .unregister_data_handle = unregister_handle,
    .allocate_data_on_node = allocate,
    .free_data_on_node = release,
    .copy_methods = &copy_methods,
    .to_pointer = to_pointer,
    .get_size = used_size,
    .get_alloc_size = allocated_size,
    .footprint = footprint,
    .alloc_footprint = footprint,
    .compare = never_alike,
    .alloc_compare = never_alike,
    .describe = describe,
};

struct starpu_data_copy_methods *table_interface_init(void)
{
    operations.interfaceid = starpu_data_interface_get_next_id();
    return &copy_methods;
}

static void table_register(vsp_table *table)
{
    /* With a home on the host, StarPU would write tables back from devices unasked. */
    starpu_data_register(&table->handle, -1, &(replica){.table = table}, &operations);
    starpu_data_set_name(table->handle, table->layout->schema.name);
    /* A program that has started StarPU itself may have turned it off by default. */
    starpu_data_set_sequential_consistency_flag(table->handle, 1);
    starpu_data_set_ooc_flag(table->handle, 0);
    table->host = table_replica(table, STARPU_MAIN_RAM);
}

vsp_table *table_new(const layout *columns, traffic *counters)
{
    vsp_table *self = g_new(vsp_table, 1);

    *self = (vsp_table){.layout = columns, .traffic = counters, .references = 1};
    g_mutex_lock(&lock);
    living++;
    if (counters)
        counters->living++;
    g_mutex_unlock(&lock);
    table_register(self);
    /* With devices a table may be made in a callback, which mustn't wait. Its first writer then does the same. */
    if (tables_stay_on_host()) {
        starpu_data_acquire(self->handle, STARPU_W);
        starpu_data_release(self->handle);
        table_note_on_host(self);
    }
    return self;
}

void table_free(vsp_table *self)
{
    if (self)
        starpu_data_unregister_submit(self->handle);
}

void table_unref(vsp_table *self)
{
    if (!--self->references)
        g_free(self);
}

void table_detach(vsp_table *self)
{
    self->layout = layout_intern(self->layout);
    if (self->host->memory.address) {
        replica_spell_out(self->host);
        table_spell_out(self);
    }
    g_mutex_lock(&lock);
    uncount(self);
    g_mutex_unlock(&lock);
}

void tables_wait(const traffic *counters)
{
    g_mutex_lock(&lock);
    while (counters ? counters->living : living)
        g_cond_wait(&none_left, &lock);
    g_mutex_unlock(&lock);
}

replica *table_replica(const vsp_table *self, unsigned node)
{
    return starpu_data_get_interface_on_node(self->handle, node);
}

void table_note_on_host(vsp_table *self)
{
    table_whereabouts none = HAS_NO_REPLICA;

    if (self->whereabouts == none)
        atomic_compare_exchange_strong(&self->whereabouts, &none, HAS_HOST_REPLICA);
}

/* The program may send a table of its own to a device at any time. */
static bool needs_starpu(const vsp_table *self)
{
    return !tables_stay_on_host() && (self->whereabouts != HAS_HOST_REPLICA || self->owner);
}

bool table_begin_fill(vsp_table *self, uint32_t expected_rows, uint32_t expected_events, vsp_error **error)
{
    self->filled = false;
    self->fault = NULL;
    if (needs_starpu(self)) {
        starpu_data_acquire(self->handle, STARPU_W);
        self->acquired++;
        table_note_on_host(self);
    }
    if (self->host->borrowed)
        table_end_borrowing(self);
    self->events = expected_events;
    if (!replica_prepare(self->host, STARPU_MAIN_RAM, expected_rows)) {
        table_end_fetch(self);
        return table_out_of_memory(self, expected_rows, error);
    }
    table_restart_fill(self);
    return true;
}

void table_end_fill(vsp_table *self)
{
    self->filled = true;
    table_end_fetch(self);
}

typedef struct {
    vsp_table *table;
    void (*ready)(void *data);
    void *data;
} fetch;

static void note_acquired(void *data)
{
    g_autofree fetch *self = data;

    self->table->acquired++;
    self->ready(self->data);
}

void table_fetch(vsp_table *self, void (*ready)(void *), void *data)
{
    if (needs_starpu(self))
        starpu_data_acquire_cb(self->handle, STARPU_R, note_acquired,
                               g_memdup2(&(fetch){self, ready, data}, sizeof(fetch)));
    else
        ready(data);
}

/* A sink may keep a table that was fetched without StarPU, and feed it to another run. The two writers can't tell whose
 * acquisition is counted, so either may release it, but only once and only after StarPU has granted it. */
void table_end_fetch(vsp_table *self)
{
    unsigned count = self->acquired;

    while (count && !atomic_compare_exchange_weak(&self->acquired, &count, count - 1))
        continue;
    if (count)
        starpu_data_release(self->handle);
}

void table_recycle(vsp_table *self)
{
    if (self->whereabouts != HAS_DEVICE_REPLICA) {
        pool_give(STARPU_MAIN_RAM, &self->host->memory);
        table_end_borrowing(self);
        return;
    }
    self->whereabouts = HAS_NO_REPLICA;
    starpu_data_invalidate_submit(self->handle);
}
