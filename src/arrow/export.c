#include "arrow/export.h"

#include "stream/opened.h"

enum {
    EVENT_COLUMNS = 4,
    /* An array doesn't hold on to a large block for a small part of it. */
    LARGE_BLOCK = 1 << 20,
    SMALL_PART = 8
};

/* By the column of vsp_event. */
static const char *const id_names[EVENT_COLUMNS] = {"run", "luminosityBlock", "event", "event_time"};
static const char *const id_keys[EVENT_COLUMNS] = {"vesper.run_column", "vesper.block_column", "vesper.event_column",
                                                   VSP_FILE_TIME_COLUMN};

static void add_metadata(arrow_schema *root, const char *prefix, const char *table, const char *column,
                         const char *value)
{
    g_autofree char *key = g_strconcat(prefix, table, column ? "." : NULL, column, NULL);

    vsp_arrow_add_metadata(root, key, value);
}

static arrow_schema *add_fixed_list(arrow_schema *parent, const char **name, uint32_t size)
{
    g_autofree char *format = g_strdup_printf("+w:%u", size);

    parent = vsp_arrow_add_field(parent, *name, format);
    *name = "item";
    return parent;
}

bool export_fields(arrow_schema *root, arrow_schema *parent, const vsp_schema *table, vsp_error **error)
{
    for (const vsp_column *column = table->columns; column < table->columns + table->count; column++) {
        const bool is_range = column->type == VSP_RANGE;
        const char *name = column->name, *format = vsp_arrow_format(is_range ? VSP_UINT32 : column->type);
        if (!format)
            return vsp_error_set(error, VSP_ERROR_USAGE, "column \"%s\" of \"%s\" is %s, for which Arrow has no type.",
                                 name, table->name, vsp_type_name(column->type));

        arrow_schema *within = column->length > 1 ? add_fixed_list(parent, &name, column->length) : parent;
        within = is_range ? add_fixed_list(within, &name, 2) : within;
        vsp_arrow_add_field(within, name, format);
        if (column->target)
            add_metadata(root, is_range ? KEY_RANGE : KEY_REFERENCE, table->name, column->name, column->target);
    }
    return true;
}

static bool is_events(const vsp_schema *table)
{
    return g_str_equal(table->name, "events");
}

static bool has_id(const vsp_sink *sink, vsp_arrow_shape shape, int id)
{
    double value;
    bool is_per_block = false;

    for (size_t i = 0; vsp_sink_property(sink, i, &value); i++)
        is_per_block |= g_str_equal(vsp_sink_property(sink, i, &value), PER_BLOCK);
    return shape == VSP_ARROW_EVENTS || id == 0 || id == 2 || (id == 1 && is_per_block);
}

static bool is_taken(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, const char *name)
{
    const vsp_schema *one;

    for (size_t i = 0; shape == VSP_ARROW_EVENTS && (one = vsp_sink_schema(sink, i)); i++) {
        if (g_str_equal(one->name, name))
            return true;
    }
    return shape == VSP_ARROW_ROWS && vsp_schema_find(vsp_sink_schema(sink, table), name) >= 0;
}

/* The metadata also says which there are none of, so that no column is taken for one. */
static void add_id_fields(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, arrow_schema *schema)
{
    for (int id = 0; id < EVENT_COLUMNS; id++) {
        g_autoptr(GString) name = g_string_new(has_id(sink, shape, id) ? id_names[id] : "");
        while (name->len && is_taken(sink, shape, table, name->str))
            g_string_prepend(name, "event_");
        if (name->len)
            vsp_arrow_add_field(schema, name->str, vsp_arrow_format(VSP_SCHEMA(vsp_event)->columns[id].type));
        vsp_arrow_add_metadata(schema, id_keys[id], name->str);
    }
}

static bool add_lists(const vsp_sink *sink, arrow_schema *schema, vsp_error **error)
{
    const vsp_schema *table;

    vsp_arrow_add_metadata(schema, KEY_ROWS, "events");
    for (size_t i = 0; (table = vsp_sink_schema(sink, i)); i++) {
        if (is_events(table))
            continue;
        arrow_schema *list = vsp_arrow_add_field(schema, table->name, table->count ? "+l" : "I");
        if (!table->count)
            add_metadata(schema, KEY_COUNTS, table->name, NULL, "1");
        else if (!export_fields(schema, vsp_arrow_add_field(list, "item", "+s"), table, error))
            return false;
    }
    return true;
}

static bool check_request(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, vsp_error **error)
{
    return (sink && (shape == VSP_ARROW_EVENTS || (shape == VSP_ARROW_ROWS && vsp_sink_schema(sink, table)))) ||
           vsp_error_set(error, VSP_ERROR_USAGE, "there is no such sink, shape or table.");
}

bool vsp_sink_arrow_schema(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, arrow_schema *schema,
                           vsp_error **error)
{
    g_auto(arrow_schema) made = {0};
    const char *property;
    double value;

    if (!check_request(sink, shape, table, error))
        return false;
    vsp_arrow_schema_init(&made);
    vsp_arrow_add_metadata(&made, KEY_FORMAT, G_STRINGIFY(METADATA_FORMAT));
    for (size_t i = 0; (property = vsp_sink_property(sink, i, &value)); i++) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        add_metadata(&made, KEY_PROPERTY, property, NULL, g_ascii_dtostr(text, sizeof text, value));
    }

    for (guint i = 0; i < sink->tables->len; i++) {
        if (LISTED(sink->tables, i)->layout->single && (shape == VSP_ARROW_EVENTS || i == table))
            add_metadata(&made, KEY_SINGLE, vsp_sink_schema(sink, i)->name, NULL, "1");
    }

    const vsp_schema *only = shape == VSP_ARROW_ROWS ? vsp_sink_schema(sink, table) : NULL;
    if (only)
        vsp_arrow_add_metadata(&made, VSP_FILE_TABLE, only->name);
    if (!only || !is_events(only))
        add_id_fields(sink, shape, table, &made);
    if (!(only ? export_fields(&made, &made, only, error) : add_lists(sink, &made, error)))
        return false;
    *schema = arrow_schema_move(&made);
    return true;
}

/* What keeps a table's columns once the table has gone on to other events. */
typedef struct {
    shared_block *block;
    GArray *owners;
} hold;

static void hold_release(void *data)
{
    g_autofree hold *self = data;

    pool_unshare(self->block);
    g_clear_pointer(&self->owners, g_array_unref);
}

/* The bytes are part of the table. Each array has a hold of its own, since it may be moved out of its parent. */
static bool add_bytes(arrow_array *to, const vsp_table *table, const void *bytes, size_t size, vsp_error **error)
{
    block *memory = &table->host->memory;
    const bool is_wasteful = memory->size > LARGE_BLOCK && table_used_bytes(table) < memory->size / SMALL_PART;
    const hold held = {is_wasteful ? NULL : pool_share(memory), table->owners};

    if (held.block) {
        if (held.owners)
            g_array_ref(held.owners);
        vsp_arrow_add_buffer(to, bytes, hold_release, g_memdup2(&held, sizeof held));
        return true;
    }

    void *copy = vsp_arrow_allocate_buffer(to, size, error);
    return copy && memcpy(copy, bytes, size);
}

arrow_array *export_leaf(arrow_array *parent, const vsp_column *column, uint32_t rows)
{
    arrow_array *array = vsp_arrow_add_child(parent, rows);

    if (column->length > 1)
        array = vsp_arrow_add_child(array, array->length * column->length);
    return column->type == VSP_RANGE ? vsp_arrow_add_child(array, array->length * 2) : array;
}

bool export_text(arrow_array *parent, const vsp_table *table, uint32_t column, vsp_error **error)
{
    arrow_array *leaf = export_leaf(parent, &table->layout->columns[column], table->rows);
    const vsp_text *texts = vsp_table_column(table, column);
    int32_t *offsets = vsp_arrow_allocate_buffer(leaf, ((uint64_t)leaf->length + 1) * sizeof *offsets, error);
    uint64_t bytes = 0;

    if (!offsets)
        return false;
    offsets[0] = 0;
    for (int64_t i = 0; i < leaf->length; i++)
        offsets[i + 1] = (int32_t)(bytes += texts[i].chars ? strlen(texts[i].chars) : 0);
    if (bytes > INT32_MAX)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "column \"%s\" of \"%s\" has over 2 GiB of text in one batch. Set a smaller job.batch.",
                             table->layout->columns[column].name, table->layout->schema.name);

    char *chars = vsp_arrow_allocate_buffer(leaf, bytes, error);
    for (int64_t i = 0; chars && i < leaf->length; i++) {
        if (texts[i].chars)
            memcpy(chars + offsets[i], texts[i].chars, (size_t)(offsets[i + 1] - offsets[i]));
    }
    return chars != NULL;
}

static bool add_column(arrow_array *parent, const vsp_table *table, uint32_t column, vsp_error **error)
{
    const layout *kinds = table->layout;

    if (kinds->columns[column].type == VSP_TEXT)
        return export_text(parent, table, column, error);
    return add_bytes(export_leaf(parent, &kinds->columns[column], table->rows), table, vsp_table_column(table, column),
                     (size_t)table->rows * kinds->widths[column], error);
}

static bool add_columns(arrow_array *parent, const vsp_table *table, vsp_error **error)
{
    for (uint32_t c = 0; c < table->layout->schema.count; c++) {
        if (!add_column(parent, table, c, error))
            return false;
    }
    return true;
}

static bool add_list(arrow_array *batch, const vsp_table *table, vsp_error **error)
{
    arrow_array *list = vsp_arrow_add_child(batch, table->events);
    const uint32_t *offsets = vsp_table_offsets(table);

    if (table->layout->schema.count)
        return add_bytes(list, table, offsets, (table->events + (size_t)1) * sizeof *offsets, error) &&
               add_columns(vsp_arrow_add_child(list, table->rows), table, error);

    uint32_t *counts = vsp_arrow_allocate_buffer(list, table->events * sizeof *counts, error);
    for (uint32_t e = 0; counts && e < table->events; e++)
        counts[e] = offsets[e + 1] - offsets[e];
    return counts != NULL;
}

/* One of the events' columns, with its value again for each of the event's rows. */
static bool add_repeated(arrow_array *batch, const vsp_table *events, uint32_t column, const vsp_table *table,
                         vsp_error **error)
{
    const uint32_t *offsets = vsp_table_offsets(table), width = events->layout->widths[column];
    const void *from = vsp_table_column(events, column);
    void *to = vsp_arrow_allocate_buffer(vsp_arrow_add_child(batch, table->rows), (uint64_t)table->rows * width, error);

    for (uint32_t e = 0; to && e < table->events; e++) {
        for (uint32_t row = offsets[e], end = offsets[e + 1]; width == sizeof(uint32_t) && row < end; row++)
            ((uint32_t *)to)[row] = ((const uint32_t *)from)[e];
        for (uint32_t row = offsets[e], end = offsets[e + 1]; width == sizeof(uint64_t) && row < end; row++)
            ((uint64_t *)to)[row] = ((const uint64_t *)from)[e];
    }
    return to != NULL;
}

static bool fill_rows(const vsp_sink *sink, const vsp_table *events, const vsp_table *table, arrow_array *batch,
                      vsp_error **error)
{
    for (int id = 0; id < EVENT_COLUMNS && !is_events(&table->layout->schema); id++) {
        if (has_id(sink, VSP_ARROW_ROWS, id) && !add_repeated(batch, events, (uint32_t)id, table, error))
            return false;
    }
    return add_columns(batch, table, error);
}

static bool fill_events(const vsp_sink *sink, const vsp_table *events, const vsp_table *const *tables,
                        arrow_array *batch, vsp_error **error)
{
    bool fine = add_columns(batch, events, error);

    for (guint i = 0; fine && i < sink->tables->len; i++)
        fine = is_events(vsp_sink_schema(sink, i)) || add_list(batch, tables[i], error);
    return fine;
}

bool vsp_sink_arrow_batch(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, const vsp_table *events,
                          const vsp_table *const *tables, arrow_array *batch, vsp_error **error)
{
    g_auto(arrow_array) made = {0};

    if (!check_request(sink, shape, table, error))
        return false;
    vsp_arrow_array_init(&made, shape == VSP_ARROW_ROWS ? tables[table]->rows : events->rows);
    if (!(shape == VSP_ARROW_ROWS ? fill_rows(sink, events, tables[table], &made, error)
                                  : fill_events(sink, events, tables, &made, error)))
        return false;
    *batch = arrow_array_move(&made);
    return true;
}

/* Other sources only guess at it, and a join has events that an input lacks. */
bool vsp_sink_is_single(const vsp_sink *sink, const char *table)
{
    const vsp_source *source = sink->source;

    if (sink->level != VSP_LEVEL_EVENT || source->type->read != vsp_columnar_read)
        return false;
    for (guint i = 0; i < source->layouts->len; i++) {
        const layout *one = source->layouts->pdata[i];
        if (g_str_equal(one->schema.name, table))
            return one->single;
    }
    return false;
}

const vsp_sink *vsp_plan_sink(const vsp_plan *plan, const char *name)
{
    for (guint i = 0; i < plan->sinks->len; i++) {
        if (!g_strcmp0(SINK(plan, i)->params->section->name, name))
            return SINK(plan, i);
    }
    return NULL;
}
