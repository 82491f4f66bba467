#include "table/storage.h"

#include <inttypes.h>

enum {
    MOST_SINGLE_EVENTS = 1 << 20,
    GROWTH = 1 << 12
};

uint32_t single_offsets[MOST_SINGLE_EVENTS + GROWTH];

bool replica_make_single(replica *self, uint32_t events)
{
    static GMutex lock;
    static atomic_uint filled;

    if (events > MOST_SINGLE_EVENTS)
        return false;
    if (events >= filled) {
        g_mutex_lock(&lock);
        uint32_t end = MAX(filled, (events / GROWTH + 1) * GROWTH);
        for (uint32_t e = filled; e < end; e++)
            single_offsets[e] = e;
        filled = end;
        g_mutex_unlock(&lock);
    }
    return self->single = true;
}

void replica_spell_out(replica *self)
{
    if (self->single && !self->borrowed)
        memcpy(replica_own_offsets(self), single_offsets, (self->table->events + (size_t)1) * sizeof(uint32_t));
    self->single = false;
}

void table_spell_out(vsp_table *self)
{
    if (!self->counted)
        return;

    const vsp_event_id first = self->counted_from;
    uint32_t *restrict runs = replica_own_column(self->host, 0), *restrict blocks = replica_own_column(self->host, 1);
    uint64_t *restrict numbers = replica_own_column(self->host, 2);
    int64_t *restrict times = replica_own_column(self->host, 3);
    for (uint32_t e = 0, count = self->rows; e < count; e++) {
        runs[e] = first.run;
        blocks[e] = first.block;
        numbers[e] = first.number + e;
        times[e] = first.time;
    }
    self->counted = false;
}

void *replica_borrowed_at(const replica *self, size_t offset)
{
    const layout *columns = self->table->layout;
    uint32_t found = 0;

    if (offset >= replica_offsets(self))
        return self->borrowed[columns->all_columns] + (offset - replica_offsets(self));
    /* No column of such a table is omitted, so they lie in their order. */
    for (uint32_t end = columns->all_columns; end - found > 1;) {
        const uint32_t middle = found + (end - found) / 2;
        if (replica_column(self, middle) <= offset)
            found = middle;
        else
            end = middle;
    }
    return self->borrowed[found] + (offset - replica_column(self, found));
}

static void release_owner(void *data)
{
    const column_owner *self = data;

    self->release(self->owner);
}

void table_add_owner(vsp_table *self, column_owner added)
{
    if (!self->owners) {
        self->owners = g_array_new(false, false, sizeof added);
        g_array_set_clear_func(self->owners, release_owner);
    }
    g_array_append_val(self->owners, added);
}

void table_end_borrowing(vsp_table *self)
{
    self->host->borrowed = NULL;
    g_clear_pointer(&self->owners, g_array_unref);
}

void table_restart_fill(vsp_table *self)
{
    self->events = self->rows = self->unplaced = 0;
    self->counted = self->host->single = false;
    *replica_own_offsets(self->host) = 0;
    table_drop_failures(self);
    if (self->texts)
        g_string_chunk_clear(self->texts);
}

void table_clear(vsp_table *self)
{
    pool_give(STARPU_MAIN_RAM, &self->host->memory);
    table_drop_objects(self);
    table_drop_failures(self);
    g_clear_pointer(&self->spills, g_array_unref);
    g_clear_pointer(&self->texts, g_string_chunk_free);
    table_end_borrowing(self);
}

void **table_make_objects(vsp_table *self, void (*destroy)(void *))
{
    table_drop_objects(self);
    self->destroy_object = destroy;
    self->object_count = self->events;
    return self->objects = g_new0(void *, self->events + 1);
}

void table_drop_objects(vsp_table *self)
{
    for (; self->object_count; self->object_count--) {
        if (self->destroy_object && self->objects[self->object_count - 1])
            self->destroy_object(self->objects[self->object_count - 1]);
    }
    g_clear_pointer(&self->objects, g_free);
}

static void clear_failure(void *data)
{
    g_free(((event_failure *)data)->cause);
    g_free(((event_failure *)data)->message);
}

void table_add_failure(vsp_table *self, uint32_t event, const char *cause, const char *message)
{
    if (!self->failures) {
        self->failures = g_array_new(false, false, sizeof(event_failure));
        g_array_set_clear_func(self->failures, clear_failure);
    }
    g_array_append_vals(self->failures, &(event_failure){event, g_strdup(cause), g_strdup(message)}, 1);
}

void table_drop_failures(vsp_table *self)
{
    g_clear_pointer(&self->failures, g_array_unref);
}

/* An odd multiple of 64, so that columns don't fall into the same sets of the cache. */
uint32_t capacity_for(uint64_t rows)
{
    return (uint32_t)((MIN(rows, VSP_MAX_ROWS) / 64 + 1) | 1) * 64;
}

size_t layout_bytes(const layout *columns, uint32_t capacity, uint32_t events)
{
    return (size_t)capacity * columns->row_bytes + (events + (size_t)1) * sizeof(uint32_t);
}

size_t layout_footprint(const layout *columns, uint64_t rows, uint32_t events)
{
    return pool_round(layout_bytes(columns, capacity_for(rows), events));
}

size_t table_used_bytes(const vsp_table *self)
{
    if (self->fleeting)
        return self->host->single ? 0 : layout_bytes(self->layout, 0, self->events);
    return layout_bytes(self->layout, self->rows, self->events) - (self->layout->flat ? sizeof(uint32_t) : 0);
}

static block take_memory(const vsp_table *table, unsigned node, size_t size)
{
    return pool_take(node == STARPU_MAIN_RAM && table->is_scratch ? POOL_UNPINNED : node, size);
}

bool replica_prepare(replica *self, unsigned node, uint32_t rows)
{
    uint32_t capacity = capacity_for(rows);
    size_t size = layout_bytes(self->table->layout, capacity, self->table->events);

    if (self->memory.size < size || self->memory.shared) {
        pool_give(node, &self->memory);
        self->memory = take_memory(self->table, node, size);
    }
    self->capacity = self->memory.address ? capacity : 0;
    self->lost = self->single = false;
    self->borrowed = NULL;
    return self->memory.address != NULL;
}

bool replica_grow(replica *self, unsigned node, uint64_t rows, uint32_t events, uint32_t rows_kept)
{
    const layout *columns = self->table->layout;
    replica grown = {self->table, .capacity = capacity_for(rows), .single = self->single};

    grown.memory = take_memory(self->table, node, layout_bytes(columns, grown.capacity, events));
    if (!grown.memory.address)
        return false;
    for (uint32_t i = 0; i < columns->all_columns && !self->table->counted; i++) {
        memcpy(replica_at(&grown, replica_column(&grown, i)), replica_at(self, replica_column(self, i)),
               (size_t)rows_kept * columns->widths[i]);
    }
    memcpy(replica_at(&grown, replica_offsets(&grown)), replica_at(self, replica_offsets(self)),
           (self->table->events + (size_t)1) * sizeof(uint32_t));
    pool_give(node, &self->memory);
    *self = grown;
    return true;
}

void replica_shrink(replica *self)
{
    const vsp_table *table = self->table;
    const replica wide = *self;

    self->capacity = capacity_for(table->rows);
    for (uint32_t i = 1; i < table->layout->all_columns && !table->counted; i++)
        memmove(replica_own_column(self, i), replica_own_column(&wide, i),
                (size_t)table->rows * table->layout->widths[i]);
    if (!self->single)
        memmove(replica_own_offsets(self), replica_own_offsets(&wide), (table->events + (size_t)1) * sizeof(uint32_t));
}

bool table_out_of_memory(const vsp_table *self, uint64_t rows, vsp_error **error)
{
    if (rows > VSP_MAX_ROWS) {
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "table \"%s\" would have %" PRIu64 " rows in one batch, past the limit of %u.",
                             self->layout->schema.name, rows, VSP_MAX_ROWS);
    }
    if (self->fault)
        return vsp_error_set(error, VSP_ERROR_DEVICE, "table \"%s\" couldn't be copied: %s", self->layout->schema.name,
                             self->fault);
    g_autofree char *size = format_bytes(rows * self->layout->row_bytes);
    return vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for %" PRIu64 " rows (%s) of table \"%s\".", rows,
                         size, self->layout->schema.name);
}
