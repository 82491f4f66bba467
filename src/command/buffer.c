#include "command/buffer.h"

#include "table/table.h"

enum {
    WIDE_UNIT = 256
};

static const uint32_t OFFSETS = UINT32_MAX, NO_COLUMN = UINT32_MAX - 1;

/* A table's rows are counted in 31 bits, so a larger buffer has wider ones. */
static const layout *flat_layout(size_t size)
{
    static vsp_column columns[] = {{"bytes", VSP_UINT8, 1}, {"bytes", VSP_UINT8, WIDE_UNIT}};
    static uint32_t widths[] = {1, WIDE_UNIT}, start;
    static const layout layouts[] = {
        {{"buffer", columns, 1}, 1, columns, widths, &start, 1, .flat = true},
        {{"buffer", columns + 1, 1}, 1, columns + 1, widths + 1, &start, WIDE_UNIT, .flat = true},
    };

    return &layouts[size > VSP_MAX_ROWS];
}

static vsp_buffer *own(vsp_table *table)
{
    vsp_buffer *self = table->owner = g_new(vsp_buffer, 1);

    *self = (vsp_buffer){table, .generation = hub.generation, .references = 1, .initialised = true, .in_hub = {self}};
    g_mutex_lock(&hub.lock);
    g_queue_push_tail_link(&hub.buffers, &self->in_hub);
    g_mutex_unlock(&hub.lock);
    return self;
}

vsp_table *table_own(vsp_table *table)
{
    return own(table)->table;
}

/* StarPU lets no worker wait for a new handle. */
bool buffer_may_make(const vsp_runtime *runtime, vsp_error **error)
{
    return hub_runs(runtime, error) &&
           (starpu_worker_get_id() < 0 ||
            vsp_error_set(error, VSP_ERROR_USAGE, "a running factory can't make a buffer or a table."));
}

vsp_buffer *vsp_buffer_new(vsp_runtime *runtime, size_t size, vsp_error **error)
{
    if (!buffer_may_make(runtime, error))
        return NULL;

    g_autofree char *asked = format_bytes(size), *most = format_bytes(runtime->devices[CPU_DEVICE].memory);
    if (!size || size > MIN(runtime->devices[CPU_DEVICE].memory, (uint64_t)VSP_MAX_ROWS * WIDE_UNIT)) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a buffer can't have %s. It has at least a byte, and fits the host's %s.",
                      asked, most);
        return NULL;
    }

    vsp_table *table = table_new(flat_layout(size), NULL);
    table->rows = (uint32_t)((size - 1) / table->layout->row_bytes + 1);
    table->filled = true;
    /* StarPU takes a table to be on the host already, where there is no other place. */
    if (runtime->count == 1 && !replica_prepare(table->host, STARPU_MAIN_RAM, table->rows)) {
        vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for a buffer of %s.", asked);
        table_free(table);
        return NULL;
    }
    vsp_buffer *self = own(table);
    self->size = size;
    self->initialised = runtime->count == 1;
    return self;
}

vsp_buffer *vsp_buffer_retain(vsp_buffer *buffer)
{
    if (buffer)
        buffer->references++;
    return buffer;
}

void vsp_buffer_release(vsp_buffer *buffer)
{
    if (!buffer || --buffer->references)
        return;

    g_mutex_lock(&hub.lock);
    bool retired = buffer->retired;
    if (!retired)
        g_queue_unlink(&hub.buffers, &buffer->in_hub);
    g_mutex_unlock(&hub.lock);
    if (retired)
        table_unref(buffer->table);
    else
        table_free(buffer->table);
    g_free(buffer);
}

GPtrArray *buffers_retire(void)
{
    GPtrArray *handles = g_ptr_array_new();

    for (GList *link; (link = g_queue_pop_head_link(&hub.buffers));) {
        vsp_buffer *one = link->data;
        one->retired = true;
        one->table->references++;
        g_ptr_array_add(handles, one->table->handle);
    }
    return handles;
}

static bool fill_with_zeros(vsp_table *table, uint32_t events, const uint32_t *counts, vsp_error **error)
{
    const layout *columns = table->layout;
    uint64_t rows = 0;

    for (uint32_t e = 0; e < events; e++)
        rows += counts[e];
    if (rows > VSP_MAX_ROWS)
        return table_out_of_memory(table, rows, error);
    if (!table_begin_fill(table, (uint32_t)rows, events, error))
        return false;

    uint32_t *offsets = replica_own_offsets(table->host);
    for (uint32_t e = 0; e < events; e++)
        offsets[e + 1] = offsets[e] + counts[e];
    for (uint32_t i = 0; i < columns->all_columns; i++)
        memset(replica_at(table->host, replica_column(table->host, i)), 0, rows * columns->widths[i]);
    table->events = events;
    table->rows = (uint32_t)rows;
    table_end_fill(table);
    return true;
}

const layout *user_layout(const vsp_schema *schema, vsp_error **error)
{
    if (!schema || !schema->name) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a table for commands needs a schema with a name.");
        return NULL;
    }
    g_autoptr(layout) columns = layout_from(schema->name, schema, error);
    return columns ? layout_intern(columns) : NULL;
}

vsp_table *vsp_table_new(vsp_runtime *runtime, const vsp_schema *schema, uint32_t events, const uint32_t *counts,
                         vsp_error **error)
{
    const layout *columns = buffer_may_make(runtime, error) ? user_layout(schema, error) : NULL;

    if (!columns)
        return NULL;
    if (schema_has_text(schema)) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a table that commands write needs a schema without text.");
        return NULL;
    }
    if (!events || events > VSP_MAX_ROWS || !counts) {
        vsp_error_set(error, VSP_ERROR_USAGE, "table \"%s\" needs 1 to %u events, and their numbers of rows.",
                      schema->name, VSP_MAX_ROWS);
        return NULL;
    }

    vsp_table *table = table_new(columns, NULL);
    if (fill_with_zeros(table, events, counts, error))
        return table_own(table);
    table_free(table);
    return NULL;
}

static void release_borrowed(const vsp_borrowed *given)
{
    if (given->release)
        given->release(given->owner);
}

static const layout *check_borrowed(vsp_runtime *runtime, const vsp_schema *schema, uint32_t events,
                                    const vsp_borrowed *columns, vsp_error **error)
{
    const layout *checked = buffer_may_make(runtime, error) ? user_layout(schema, error) : NULL;

    if (!checked || (events && events <= VSP_MAX_ROWS && (columns || !schema->count)))
        return checked;
    vsp_error_set(error, VSP_ERROR_USAGE, "table \"%s\" needs 1 to %u events, and its columns.", schema->name,
                  VSP_MAX_ROWS);
    return NULL;
}

vsp_table *vsp_table_borrow(vsp_runtime *runtime, const vsp_schema *schema, uint32_t events, vsp_borrowed offsets,
                            const vsp_borrowed *columns, vsp_error **error)
{
    const layout *checked = check_borrowed(runtime, schema, events, columns, error);

    if (!checked) {
        release_borrowed(&offsets);
        for (uint32_t i = 0; schema && columns && i < schema->count; i++)
            release_borrowed(&columns[i]);
        return NULL;
    }

    vsp_table *table = table_new(checked, NULL);
    if (!table_borrow(table, events, &offsets, columns, error)) {
        table_free(table);
        return NULL;
    }
    own(table)->frozen = true;
    return table;
}

/* Text may lie in any table upstream. */
static void copy_texts(vsp_table *table)
{
    for (uint32_t i = 0; i < table->layout->schema.count; i++) {
        const vsp_column *column = &table->layout->columns[i];
        vsp_text *texts = column->type == VSP_TEXT ? (vsp_text *)vsp_table_column(table, i) : NULL;
        for (size_t k = 0; texts && k < (size_t)table->rows * column->length; k++) {
            if (texts[k].chars)
                texts[k] = vsp_table_keep_text(table, texts[k].chars, strlen(texts[k].chars));
        }
    }
}

vsp_table *table_adopt(vsp_table *table)
{
    if (!table->owner) {
        table_detach(table);
        copy_texts(table);
        own(table)->frozen = true;
    }
    return vsp_buffer_retain(table->owner)->table;
}

vsp_table *vsp_table_keep(const vsp_table *table, vsp_error **error)
{
    if (table && (table->owner || table->lent))
        return table_adopt((vsp_table *)table);
    vsp_error_set(error, VSP_ERROR_USAGE, "only the caller's own tables and those given to a sink can be kept.");
    return NULL;
}

void vsp_table_release(vsp_table *table)
{
    vsp_buffer_release(vsp_table_buffer(table));
}

vsp_buffer *vsp_table_buffer(const vsp_table *table)
{
    return table ? table->owner : NULL;
}

vsp_span vsp_whole(vsp_buffer *buffer)
{
    return vsp_part(buffer, 0, buffer ? buffer->size : 0);
}

vsp_span vsp_part(vsp_buffer *buffer, size_t offset, size_t size)
{
    return (vsp_span){buffer, offset, size, buffer && buffer->size ? 0 : NO_COLUMN};
}

static size_t column_size(const vsp_buffer *self, uint32_t column)
{
    const vsp_table *table = self->table;

    if (self->size)
        return self->size;
    return column == OFFSETS ? (table->events + (size_t)1) * sizeof(uint32_t)
                             : (size_t)table->rows * table->layout->widths[column];
}

vsp_span vsp_column_span(const vsp_table *table, const char *column)
{
    int index = vsp_table_buffer(table) && column ? vsp_schema_find(&table->layout->schema, column) : -1;

    if (index < 0)
        return (vsp_span){vsp_table_buffer(table), .column = NO_COLUMN};
    return (vsp_span){table->owner, 0, column_size(table->owner, (uint32_t)index), (uint32_t)index};
}

vsp_span vsp_offsets_span(const vsp_table *table)
{
    vsp_buffer *buffer = vsp_table_buffer(table);

    return (vsp_span){buffer, 0, buffer ? column_size(buffer, OFFSETS) : 0, OFFSETS};
}

bool buffer_check(const vsp_buffer *self, vsp_error **error)
{
    if (!self)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the buffer is NULL, or the table isn't the caller's.");
    return hub_has(self->generation, self->size ? "the buffer" : "the table", error);
}

bool span_check(vsp_span span, bool writing, vsp_error **error)
{
    if (!buffer_check(span.buffer, error))
        return false;

    const vsp_schema *schema = &span.buffer->table->layout->schema;
    if (span.column >= schema->count && (span.column != OFFSETS || span.buffer->size)) {
        g_autofree char *columns = schema_describe(schema);
        return vsp_error_set(error, VSP_ERROR_USAGE, "the span is of no column of \"%s\", which has %s.", schema->name,
                             columns);
    }
    if (span.column == OFFSETS && writing)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the offsets of \"%s\" can only be read.", schema->name);

    size_t size = column_size(span.buffer, span.column);
    return (span.offset <= size && span.size <= size - span.offset) ||
           vsp_error_set(error, VSP_ERROR_USAGE, "%zu bytes from offset %zu are out of bounds: the %s has %zu.",
                         span.size, span.offset, span.buffer->size ? "buffer" : "column", size);
}

enum starpu_data_access_mode span_overwrite_mode(vsp_span span)
{
    return span.size && span.size == span.buffer->size ? STARPU_W : STARPU_RW;
}

vsp_address span_address(vsp_span span, const device *on, vsp_error **error)
{
    const replica *there = table_replica(span.buffer->table, on->node);

    if (there->lost || !there->memory.address) {
        g_autofree char *size = format_bytes(buffer_footprint(span.buffer));
        vsp_error_set(error, VSP_ERROR_SYSTEM, "%s has no memory for a buffer of %s.", on->name, size);
        return (vsp_address){0};
    }

    const size_t start = span.column == OFFSETS ? replica_offsets(there) : replica_column(there, span.column);
    return replica_address(there, start + span.offset);
}

uint64_t buffer_footprint(const vsp_buffer *self)
{
    return layout_footprint(self->table->layout, self->table->rows, self->table->events);
}

const device *buffer_home(const vsp_buffer *self)
{
    const device *devices = hub.runtime->devices, *named = &devices[atomic_load(&self->last_device)];

    if (!self->initialised || starpu_data_is_on_node(self->table->handle, named->node))
        return named;
    for (const device *on = devices; on < devices + hub.runtime->count; on++) {
        if (starpu_data_is_on_node(self->table->handle, on->node))
            return on;
    }
    return named;
}

static void release_first(void *data)
{
    const vsp_buffer *self = data;

    starpu_data_release_on_node(self->table->handle, (int)self->first_node);
}

enum starpu_data_access_mode use_begin(const use *self)
{
    vsp_buffer *buffer = self->buffer;

    if (buffer->initialised)
        return self->mode;
    buffer->initialised = true;
    if (self->mode & STARPU_W)
        return STARPU_W;
    buffer->first_node = hub.runtime->devices[buffer->last_device].node;
    starpu_data_acquire_on_node_cb(buffer->table->handle, (int)buffer->first_node, STARPU_W, release_first, buffer);
    return STARPU_R;
}
