/* A record batch as rows of a table whose columns are known, as those of a condition are. */
#include "arrow/values.h"
#include "table/bulk.h"

/* What one row of the batch is: a row of the table, or a grid of them. */
typedef struct {
    uint32_t rank, sizes[VSP_MAX_RANK];
    uint64_t cells;
} row_shape;

static const arrow_field *find_field(const GPtrArray *fields, const vsp_schema *table, uint32_t column,
                                     vsp_error **error)
{
    const char *name = table->columns[column].name;
    const arrow_field *found = table->count == 1 && fields->len == 1 ? FIELD(fields, 0) : fields_find(fields, name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (guint i = 0; i < fields->len; i++) {
        g_ptr_array_add(names, FIELD(fields, i)->name);
        /* What a sink has written is a list of structs. */
        if (!found && g_str_equal(FIELD(fields, i)->table, table->name) && g_str_equal(FIELD(fields, i)->column, name))
            found = FIELD(fields, i);
    }
    if (found)
        return !found->unusable || field_refuse(found, error) ? found : NULL;

    g_autofree char *hint = suggest(name, names, "It has");
    vsp_error_set(error, VSP_ERROR_DATA, "there is no field for the column \"%s\" of \"%s\".%s", name, table->name,
                  hint);
    return NULL;
}

/* The innermost lists of fixed size make up the column's own values. */
static bool find_shape(const arrow_field *field, const vsp_column *column, row_shape *shape, vsp_error **error)
{
    const uint64_t wanted = (uint64_t)column->length << (column->type == VSP_RANGE);
    uint64_t inner = 1;

    *shape = (row_shape){field->rank, .cells = 1};
    while (shape->rank && inner < wanted)
        inner *= field->sizes[--shape->rank];
    for (uint32_t i = 0; i < shape->rank; i++)
        shape->cells *= shape->sizes[i] = field->sizes[i];
    return inner == wanted ||
           vsp_error_set(error, VSP_ERROR_DATA, "the field \"%s\" isn't made of arrays of %u, as the column \"%s\" is.",
                         field->label, (uint32_t)wanted, column->name);
}

static bool set_stated_shape(vsp_table *table, const char *text, vsp_error **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ",", VSP_MAX_RANK);
    uint32_t sizes[VSP_MAX_RANK], rank = 0;

    for (uint64_t size; parts[rank]; sizes[rank++] = (uint32_t)size) {
        if (!g_ascii_string_to_unsigned(g_strstrip(parts[rank]), 10, 0, VSP_MAX_ROWS, &size, NULL))
            return vsp_error_set(error, VSP_ERROR_DATA, "the shape \"%s\" isn't sizes with commas between.", text);
    }
    return vsp_table_set_shape(table, rank, sizes, error);
}

/* Rows that were appended earlier lengthen the first dimension. */
static bool set_shape(vsp_table *table, const arrow_schema *schema, const row_shape *shape, vsp_error **error)
{
    g_autofree char *stated = arrow_metadata(schema, VSP_ARROW_SHAPE);
    uint32_t sizes[1 + VSP_MAX_RANK] = {(uint32_t)(table->rows / shape->cells)};

    memcpy(sizes + 1, shape->sizes, sizeof shape->sizes);
    if (stated)
        return set_stated_shape(table, stated, error);
    if (table->shape[0] && (table->shape[0] != shape->rank + 1 ||
                            memcmp(table->shape + 2, shape->sizes, shape->rank * sizeof *sizes) != 0))
        return vsp_error_set(error, VSP_ERROR_DATA, "the batches of the grid \"%s\" differ in shape.",
                             table->layout->schema.name);
    return !shape->rank || vsp_table_set_shape(table, shape->rank + 1, sizes, error);
}

bool vsp_table_append_arrow(vsp_table *table, const arrow_schema *schema, const arrow_array *rows, vsp_error **error)
{
    const vsp_schema *wanted = vsp_table_schema(table);
    g_autoptr(GPtrArray) fields = fields_of(schema, error);
    g_autofree const void **columns = g_new(const void *, wanted->count + 1);
    g_auto(record_batch) batch = {schema, rows};
    const arrow_field *first = NULL;
    row_shape shape = {.cells = 1}, own;
    uint64_t count = (uint64_t)rows->length;

    for (uint32_t c = 0; fields && c < wanted->count; c++) {
        const arrow_field *field = find_field(fields, wanted, c, error);
        field_values found;
        if (!field || !find_shape(field, &wanted->columns[c], &own, error) ||
            !field_read(&batch, field, wanted->columns[c].type, 0, &found, error))
            return false;
        if (first &&
            (found.rows != count || own.rank != shape.rank || memcmp(own.sizes, shape.sizes, sizeof own.sizes) != 0))
            return vsp_error_set(error, VSP_ERROR_DATA, "the fields \"%s\" and \"%s\" differ in shape.", first->label,
                                 field->label);
        first = first ? first : field;
        shape = own;
        count = found.rows;
        columns[c] = found.values;
    }
    return fields && table_copy_rows(table, columns, count * shape.cells, error) &&
           set_shape(table, schema, &shape, error);
}
