/* An array of Arrow's device interface as one of the program's tables. */
#include "arrow/values.h"
#include "backend/foreign.h"
#include "backend/launch.h"
#include "command/compute.h"
#include "table/bulk.h"

/* It is counted with g_atomic_rc_box_acquire(), for a table that borrows from it. */
typedef struct {
    struct ArrowDeviceArray given;
    record_batch batch;
} imported;

/* One table's columns, wherever they lie. */
typedef struct {
    imported *from;
    const arrow_schema *schema;
    const foreign_memory *memory; /* NULL on the host */
    device_kind kind;
    const layout *layout;
    uint32_t events, rows;
    uint32_t *offsets; /* on the host, from 0 */
    vsp_address *columns;
    vsp_error **error;
} importer;

typedef struct {
    computation base;
    const importer *from;
} gathering;

static void imported_clear(void *data)
{
    imported *self = data;

    record_batch_clear(&self->batch);
    arrow_array_clear(&self->given.array);
}

static void imported_release(void *data)
{
    g_atomic_rc_box_release_full(data, imported_clear);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(imported, imported_release)

static bool refuse(const importer *self, const char *problem)
{
    return vsp_error_set(self->error, VSP_ERROR_USAGE, "%s", problem);
}

static void *allocate(const importer *self, uint64_t count, size_t size)
{
    return record_batch_allocate(&self->from->batch, count, size, self->error);
}

static const layout *layout_of(const importer *self, const GPtrArray *fields)
{
    g_autofree vsp_column *columns = g_new(vsp_column, fields->len);

    for (guint i = 0; i < fields->len; i++) {
        if (FIELD(fields, i)->unusable && !field_refuse(FIELD(fields, i), self->error))
            return NULL;
        columns[i] = FIELD(fields, i)->natural;
        columns[i].name = FIELD(fields, i)->column;
    }
    return user_layout(&(vsp_schema){self->schema->name, columns, fields->len}, self->error);
}

static vsp_table *borrow(const importer *self, const uint32_t *offsets, const void *const *columns)
{
    const bulk events = {.owner = self->from, .release = imported_release};
    vsp_table *table = table_new(self->layout, NULL);
    bool is_filled = table_begin_fill(table, 0, 0, self->error);

    if (is_filled) {
        is_filled = table_borrow_bulk(table, &events, &(vsp_bulk_rows){offsets, columns}, 0, self->events, self->error);
        table_end_fill(table);
    }
    if (is_filled)
        return table_own(table);
    table_free(table);
    return NULL;
}

static vsp_table *import_from_host(const importer *self, const GPtrArray *fields)
{
    g_autofree const void **columns = g_new(const void *, fields->len);
    field_values found = {0};

    for (guint c = 0; c < fields->len; c++) {
        if (!field_read(&self->from->batch, FIELD(fields, c), FIELD(fields, c)->natural.type, 0, &found, self->error))
            return NULL;
        columns[c] = found.values;
    }
    return borrow(self, found.offsets, columns);
}

/* Whether it has those elements, and none that is null. */
static bool has_elements(const importer *self, const arrow_schema *schema, const arrow_array *array, uint64_t first,
                         uint64_t count)
{
    if (array->n_children != schema->n_children || array->n_buffers < 1 || array->offset < 0 || array->length < 0 ||
        first + count > (uint64_t)array->length)
        return refuse(self, "it isn't laid out as its schema and its offsets say.");
    return !array->null_count || !array->buffers[0] || refuse(self, "on a device its null_count must be 0.");
}

static bool read_foreign(const importer *self, void *to, vsp_address from, size_t size)
{
    return !size || self->memory->read(self->from->given.device_id, to, from, size, self->error);
}

/* Sets `first` to the row that the first event starts at. */
static bool read_offsets(importer *self, uint64_t *first)
{
    const arrow_array *list = &self->from->given.array;
    const bool is_wide = self->schema->format[1] == 'L';
    const size_t size = is_wide ? sizeof(int64_t) : sizeof(int32_t), count = self->events + (size_t)1;
    const int64_t *wide = allocate(self, count, size);
    const int32_t *narrow = (const int32_t *)wide;

    if (!wide || !(self->offsets = allocate(self, count, sizeof(uint32_t))) ||
        !has_elements(self, self->schema, list, 0, self->events) ||
        !(list->n_buffers > 1 || refuse(self, "it has no offsets.")) ||
        !read_foreign(self, (void *)wide, (vsp_address){(void *)list->buffers[1], (uint64_t)list->offset * size},
                      count * size))
        return false;

    const int64_t start = is_wide ? wide[0] : narrow[0];
    for (size_t e = 0; e < count; e++) {
        const int64_t at = is_wide ? wide[e] : narrow[e];
        if (start < 0 || at < start || at - start < self->rows || at - start > VSP_MAX_ROWS)
            return refuse(self, "its offsets descend, or give more rows than a table can hold.");
        self->offsets[e] = self->rows = (uint32_t)(at - start);
    }
    *first = (uint64_t)start;
    return true;
}

static bool find_column(const importer *self, const arrow_schema *schema, const arrow_array *array, uint64_t first,
                        vsp_address *found)
{
    uint64_t count = self->rows;

    for (int64_t size; has_elements(self, schema, array, first, count); count *= (uint64_t)size) {
        first += (uint64_t)array->offset;
        if ((size = fixed_list_size(schema->format)) < 0) {
            const vsp_type type = schema->dictionary ? 0 : arrow_number_type(schema->format);
            if (!type || array->n_buffers < 2 || (count && !array->buffers[1]))
                return refuse(self, "on a device each column must be plain numbers, or lists of them of fixed size.");
            *found = (vsp_address){(void *)array->buffers[1], first * vsp_type_size(type)};
            return true;
        }
        first *= (uint64_t)size;
        schema = schema->children[0];
        array = array->children[0];
    }
    return false;
}

static bool find_columns(importer *self)
{
    const arrow_schema *members = self->schema->children[0];
    uint64_t first = 0;

    if (!read_offsets(self, &first))
        return false;

    const arrow_array *rows = self->from->given.array.children[0];
    bool fine = has_elements(self, members, rows, first, self->rows) &&
                (self->columns = allocate(self, (uint64_t)members->n_children, sizeof(vsp_address)));
    for (int64_t c = 0; fine && c < members->n_children; c++)
        fine = find_column(self, members->children[c], rows->children[c], first + (uint64_t)rows->offset,
                           &self->columns[c]);
    return fine;
}

static vsp_table *copy_to_host(const importer *self)
{
    const uint32_t count = self->layout->schema.count;
    g_autofree const void **columns = g_new(const void *, count);

    for (uint32_t c = 0; c < count; c++) {
        void *copy = allocate(self, self->rows, self->layout->widths[c]);
        if (!copy || !read_foreign(self, copy, self->columns[c], (size_t)self->rows * self->layout->widths[c]))
            return NULL;
        columns[c] = copy;
    }
    arrow_array_clear(&self->from->given.array);
    return borrow(self, self->offsets, columns);
}

static void gather(computation *base, const device *on)
{
    const importer *from = ((gathering *)base)->from;
    const vsp_table *table = base->event.uses->buffer->table;
    vsp_span span = vsp_offsets_span(table);
    const vsp_address offsets = span_address(span, on, &base->error);
    bool fine = offsets.buffer && on->backend->write(on, offsets, from->offsets, span.size, &base->error);

    for (uint32_t c = 0; fine && table->rows && c < table->layout->schema.count; c++) {
        span = vsp_column_span(table, table->layout->columns[c].name);
        fine = on->backend->copy(on, span_address(span, on, NULL), from->columns[c], span.size, &base->error);
    }
}

static void start_gathering(vsp_cmd_event *event)
{
    computation *self = (computation *)event;

    computation_submit(self, codelets_for("import"), self->devices, NULL);
}

static vsp_table *copy_within(const importer *self, const device *on)
{
    static const command_kind kind = {start_gathering, .unlisted = true};
    const uint64_t footprint = layout_footprint(self->layout, self->rows, self->events);

    if (!device_has_room(on, 0, footprint, footprint, self->error))
        return NULL;

    vsp_table *table = table_own(table_new(self->layout, NULL));
    table->events = self->events;
    table->rows = self->rows;
    table->filled = true;
    table->owner->initialised = false;

    gathering *command = command_new(&kind, sizeof *command, 1);
    command->from = self;
    command->base.run = gather;
    command->base.devices = DEVICE_BIT(on->index);
    command_use(&command->base.event, table->owner, STARPU_W);

    vsp_cmd_event *event = command_enqueue(&command->base.event, VSP_NOW, NULL, self->error);
    if (!event || !vsp_cmd_result(event, self->error))
        g_clear_pointer(&table, vsp_table_release);
    vsp_cmd_release(event);
    return table;
}

static vsp_table *import_from_device(importer *self, const vsp_runtime *runtime)
{
    const struct ArrowDeviceArray *given = &self->from->given;

    if (!find_columns(self))
        return NULL;
    for (const device *on = runtime->devices; on < runtime->devices + runtime->count; on++) {
        if (on->kind == self->kind && self->memory->is_on(on, given->device_id, given->array.buffers[1]))
            return copy_within(self, on);
    }
    return copy_to_host(self);
}

static bool await_array(importer *self)
{
    const struct ArrowDeviceArray *given = &self->from->given;
    const ArrowDeviceType type = given->device_type;
    const bool is_cuda = type == ARROW_DEVICE_CUDA || type == ARROW_DEVICE_CUDA_MANAGED;
    const foreign_memory *memory = type == ARROW_DEVICE_OPENCL                 ? &opencl_foreign_memory
                                   : is_cuda || type == ARROW_DEVICE_CUDA_HOST ? &cuda_foreign_memory
                                                                               : NULL;

    if (type == ARROW_DEVICE_CPU)
        return true;
    if (!memory || !memory->wait)
        return refuse(self, "it lies on a kind of device that this Vesper can't use.");
    self->kind = type == ARROW_DEVICE_OPENCL ? KIND_OPENCL : KIND_CUDA;
    self->memory = type == ARROW_DEVICE_CUDA_HOST ? NULL : memory;
    return !given->sync_event || memory->wait(given->sync_event, self->error);
}

/* Fields are read from record batches, so the list becomes the only field of one. */
static vsp_table *import(importer *self, const vsp_runtime *runtime)
{
    arrow_array *list = &self->from->given.array;
    const arrow_schema *schema = self->schema;

    if (!list->release || !is_list(schema->format) || schema->n_children != 1 ||
        !is_struct(schema->children[0]->format) || list->length < 1 || list->length > VSP_MAX_ROWS) {
        refuse(self, "it must be a list of structs, with at least one event.");
        return NULL;
    }

    const arrow_schema wrapper = {"+s",
                                  "",
                                  schema->metadata,
                                  .n_children = 1,
                                  .children = (arrow_schema *[]){(arrow_schema *)schema},
                                  .release = schema->release};
    const arrow_array batch = {list->length, .n_children = 1, .children = &list};
    g_autoptr(GPtrArray) fields = fields_of(&wrapper, self->error);
    self->from->batch = (record_batch){&wrapper, &batch};
    self->events = (uint32_t)list->length;
    if (!fields || !(self->layout = layout_of(self, fields)) || !await_array(self))
        return NULL;
    return self->memory ? import_from_device(self, runtime) : import_from_host(self, fields);
}

vsp_table *vsp_table_from_arrow(vsp_runtime *runtime, const arrow_schema *schema, struct ArrowDeviceArray *array,
                                vsp_error **error)
{
    g_autoptr(imported) from = g_atomic_rc_box_new0(imported);
    importer self = {from, schema, .error = error};

    from->given = *array;
    array->array.release = NULL;

    vsp_table *table = buffer_may_make(runtime, error) ? import(&self, runtime) : NULL;
    if (table)
        table->owner->frozen = true;
    else
        vsp_error_prefix(error, "the array \"%s\": ", schema->name ? schema->name : "");
    return table;
}
