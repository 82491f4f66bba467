#include "table/table.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

static uint32_t event_capacity(const vsp_table *self)
{
    return (uint32_t)MIN((self->host->memory.size - replica_offsets(self->host)) / sizeof(uint32_t) - 1, VSP_MAX_ROWS);
}

static uint32_t placed_rows(const vsp_table *self)
{
    return self->rows - self->unplaced;
}

bool table_make_room(vsp_table *self, uint64_t rows, uint32_t events, vsp_error **error)
{
    replica *host = self->host;
    uint64_t more_rows = rows < host->capacity ? host->capacity - 1 : MAX(rows, 2 * (uint64_t)self->rows);

    return (rows < host->capacity && events <= event_capacity(self)) ||
           (rows <= VSP_MAX_ROWS &&
            replica_grow(host, STARPU_MAIN_RAM, more_rows, MAX(events, 2 * self->events + 64), placed_rows(self))) ||
           table_out_of_memory(self, rows, error);
}

void table_fit(vsp_table *self)
{
    /* Moving this many bytes takes about as long as it does to start one copy. */
    const uint64_t negligible = 32 << 10;
    const layout *columns = self->layout;

    if (self->owner || self->host->borrowed || self->host->capacity <= capacity_for(self->rows) ||
        !columns->all_columns || columns->all_columns != columns->schema.count)
        return;
    if ((uint64_t)self->rows * (columns->row_bytes - columns->widths[0]) <= table_used_bytes(self) / 4 + negligible)
        replica_shrink(self->host);
}

bool table_add_event(vsp_table *self, vsp_error **error)
{
    if (self->host->single || self->counted) {
        replica_spell_out(self->host);
        table_spell_out(self);
    }
    if (self->events == event_capacity(self) && !table_make_room(self, placed_rows(self), self->events + 1, error))
        return false;
    replica_own_offsets(self->host)[++self->events] = self->rows;
    return true;
}

/* One call maps new memory in half the time that a fault for each page takes. It is only advice, and may fail. */
static void map_pages(G_GNUC_UNUSED char *start, G_GNUC_UNUSED size_t size)
{
#ifdef MADV_POPULATE_WRITE
    const size_t page = (size_t)getpagesize(), lead = (uintptr_t)start % page;

    if (size >= 64 * page)
        madvise(start - lead, size + lead, MADV_POPULATE_WRITE);
#endif
}

static bool check_within_event(const vsp_table *self, vsp_error **error)
{
    return (!self->filled && self->events) ||
           vsp_error_set(error, VSP_ERROR_USAGE, "rows were added to \"%s\" outside an event.",
                         self->layout->schema.name);
}

bool table_append_unplaced(vsp_table *self, size_t rows, vsp_error **error)
{
    const uint64_t total = self->rows + (uint64_t)MIN(rows, UINT64_MAX / 2);

    if (!check_within_event(self, error) || (total > VSP_MAX_ROWS && !table_out_of_memory(self, total, error)))
        return false;
    self->unplaced += (uint32_t)rows;
    replica_own_offsets(self->host)[self->events] = self->rows = (uint32_t)total;
    return true;
}

bool table_place_rows(vsp_table *self, vsp_error **error)
{
    if (!self->unplaced)
        return true;
    if (self->rows >= self->host->capacity &&
        !replica_grow(self->host, STARPU_MAIN_RAM, self->rows, self->events, placed_rows(self))) {
        table_out_of_memory(self, self->rows, error);
        table_restart_fill(self);
        return false;
    }
    self->unplaced = 0;
    return true;
}

bool vsp_table_append(vsp_table *table, size_t rows, void **columns, vsp_error **error)
{
    replica *host = table->host;
    uint64_t total = table->rows + (uint64_t)MIN(rows, UINT64_MAX / 2);

    if (!check_within_event(table, error))
        return false;
    bool grows = total >= host->capacity;
    if (grows && !table_make_room(table, total, table->events, error))
        return false;

    for (uint32_t i = 0; i < table->layout->schema.count; i++)
        columns[i] = (char *)replica_own_column(host, i) + (size_t)table->rows * table->layout->widths[i];
    for (uint32_t i = 0; grows && i < table->layout->schema.count; i++)
        map_pages(columns[i], rows * table->layout->widths[i]);
    table->unplaced = 0;
    replica_own_offsets(host)[table->events] = table->rows = (uint32_t)total;
    return true;
}

bool table_name_event(vsp_table *self, const vsp_event_id *id, vsp_error **error)
{
    void *columns[4];

    if (!vsp_table_append(self, 1, columns, error))
        return false;
    event_id_set(self, self->rows - 1, *id);
    return true;
}

const vsp_schema *vsp_table_schema(const vsp_table *table)
{
    return &table->layout->schema;
}

uint32_t vsp_table_rows(const vsp_table *table)
{
    return table->rows;
}

uint32_t vsp_table_events(const vsp_table *table)
{
    return table->events;
}

const uint32_t *vsp_table_offsets(const vsp_table *table)
{
    return !table->host || !table->host->memory.address ? NULL : replica_host_offsets(table->host);
}

const void *vsp_table_column(const vsp_table *table, uint32_t column)
{
    if (column >= table->layout->schema.count || !vsp_table_offsets(table))
        return NULL;
    if (table->counted)
        table_spell_out((vsp_table *)table);
    return replica_at(table->host, replica_column(table->host, column));
}

vsp_text vsp_table_keep_text(vsp_table *table, const char *chars, size_t length)
{
    if (!table->texts)
        table->texts = g_string_chunk_new(1 << 14);
    return (vsp_text){g_string_chunk_insert_len(table->texts, chars, (gssize)length)};
}

bool vsp_table_set_shape(vsp_table *table, uint32_t rank, const uint32_t *sizes, vsp_error **error)
{
    uint64_t rows = 1;

    if (rank < 1 || rank > VSP_MAX_RANK) {
        return vsp_error_set(error, VSP_ERROR_DATA, "grid \"%s\" has %u dimensions. It may have 1 to %d.",
                             table->layout->schema.name, rank, VSP_MAX_RANK);
    }
    for (uint32_t i = 0; i < rank; i++)
        rows = MIN(rows * sizes[i], UINT32_MAX);
    if (rows != table->rows) {
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "the shape of grid \"%s\" has %" PRIu64 " cells, but it has %u rows.",
                             table->layout->schema.name, rows, table->rows);
    }
    table->shape[0] = rank;
    memcpy(table->shape + 1, sizes, rank * sizeof *sizes);
    return true;
}

uint32_t vsp_table_shape(const vsp_table *table, uint32_t sizes[VSP_MAX_RANK])
{
    memcpy(sizes, table->shape + 1, VSP_MAX_RANK * sizeof *sizes);
    if (!table->shape[0])
        sizes[0] = table->rows;
    return MAX(table->shape[0], 1);
}
