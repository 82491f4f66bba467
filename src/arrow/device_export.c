/* One of the program's tables as an array of Arrow's device interface. It is mapped while any part of that lives. */
#include "arrow/export.h"
#include "backend/launch.h"
#include "command/map.h"

static void release_map(void *map)
{
    vsp_cmd_release(map);
}

/* An OpenCL buffer is a handle, so the place of the first value, of that size, goes into the array's offset. */
static bool add_span(arrow_array *to, vsp_span span, size_t size, vsp_cmd_event *map, const device *on,
                     vsp_error **error)
{
    const vsp_address at = span_address(span, on, error);
    const bool is_handle = on->backend->buffers_are_handles;

    if (!at.buffer)
        return false;
    to->offset = is_handle ? (int64_t)(at.offset / size) : 0;
    vsp_arrow_add_buffer(to, (char *)at.buffer + (is_handle ? 0 : at.offset), release_map, vsp_cmd_retain(map));
    return true;
}

static bool fill_array(arrow_array *list, const vsp_table *table, vsp_cmd_event *map, const device *on,
                       vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(table);
    arrow_array *rows = vsp_arrow_add_child(list, table->rows);
    bool fine = add_span(list, vsp_offsets_span(table), sizeof(uint32_t), map, on, error);

    for (uint32_t c = 0; fine && c < schema->count; c++) {
        const vsp_column *column = &schema->columns[c];
        const size_t size = column->type == VSP_RANGE ? sizeof(uint32_t) : vsp_type_size(column->type);
        fine = column->type == VSP_TEXT ? export_text(rows, table, c, error)
                                        : add_span(export_leaf(rows, column, table->rows),
                                                   vsp_column_span(table, column->name), size, map, on, error);
    }
    return fine;
}

static const device *find_device(const vsp_table *table, vsp_devices chosen, vsp_error **error)
{
    if (!chosen || chosen & (chosen - 1) || (unsigned)__builtin_ctz(chosen) >= hub.runtime->count) {
        vsp_error_set(error, VSP_ERROR_USAGE, "an array lies on just one of the runtime's devices.");
        return NULL;
    }

    const device *on = &hub.runtime->devices[__builtin_ctz(chosen)];
    const uint64_t footprint = buffer_footprint(table->owner);
    if (!is_accelerator(on))
        return on;
    if (schema_has_text(vsp_table_schema(table)))
        vsp_error_set(error, VSP_ERROR_USAGE, "it has text, which stays on the host.");
    else if (device_has_room(on, 0, footprint, footprint, error))
        return on;
    vsp_error_prefix(error, "\"%s\" can't go to %s: ", vsp_table_schema(table)->name, on->name);
    return NULL;
}

bool vsp_table_to_arrow(const vsp_table *table, vsp_devices on, vsp_wait_list after, arrow_schema *schema,
                        struct ArrowDeviceArray *array, vsp_error **error)
{
    static const ArrowDeviceType types[KIND_COUNT] = {ARROW_DEVICE_CPU, ARROW_DEVICE_OPENCL, ARROW_DEVICE_CUDA};
    const device *where = buffer_check(vsp_table_buffer(table), error) ? find_device(table, on, error) : NULL;
    g_auto(arrow_schema) described = {0};
    g_auto(arrow_array) list = {0};

    if (!where)
        return false;
    arrow_schema_start(&described, vsp_table_schema(table)->name, "+l");
    if (!export_fields(&described, vsp_arrow_add_field(&described, "item", "+s"), vsp_table_schema(table), error))
        return false;

    vsp_cmd_event *map = map_on(where->index, vsp_offsets_span(table), VSP_ACCESS_READ, after, error);
    vsp_arrow_array_init(&list, table->events);

    const bool is_filled = map && vsp_cmd_result(map, error) && fill_array(&list, table, map, where, error);
    vsp_cmd_release(map);
    if (!is_filled)
        return false;
    *schema = arrow_schema_move(&described);
    *array =
        (struct ArrowDeviceArray){arrow_array_move(&list), is_accelerator(where) ? where->id : -1, types[where->kind]};
    return true;
}
