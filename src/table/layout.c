#include "table/layout.h"

enum {
    WIDEST_ROW = 1 << 28
};

layout *layout_new(const char *name)
{
    layout *self = g_new0(layout, 1);

    layout_rename(self, name);
    return self;
}

layout *layout_from(const char *name, const vsp_schema *schema, vsp_error **error)
{
    g_autoptr(layout) self = layout_new(name);

    for (uint32_t i = 0; schema && i < schema->count; i++) {
        if (!layout_add(self, &schema->columns[i], error))
            return NULL;
    }
    return g_steal_pointer(&self);
}

static layout *layout_copy(const layout *original)
{
    layout *self =
        layout_from(original->schema.name, &(vsp_schema){NULL, original->columns, original->all_columns}, NULL);

    self->schema.count = original->schema.count;
    for (uint32_t i = 0; i < self->all_columns; i++)
        self->before[i] = original->before[i];
    return self;
}

const layout *layout_intern(const layout *original)
{
    static GMutex lock;
    static GHashTable *known;
    g_autofree char *columns = schema_describe(&(vsp_schema){NULL, original->columns, original->all_columns});
    g_autoptr(GString) key = g_string_new(NULL);

    g_string_printf(key, "%s\n%s\n%u", original->schema.name, columns, original->schema.count);
    for (uint32_t i = 0; i < original->all_columns; i++)
        g_string_append_printf(key, " %u", original->before[i]);
    g_mutex_lock(&lock);
    if (!known)
        known = g_hash_table_new(g_str_hash, g_str_equal);
    layout *self = g_hash_table_lookup(known, key->str);
    if (!self)
        g_hash_table_insert(known, g_strdup(key->str), self = layout_copy(original));
    g_mutex_unlock(&lock);
    return self;
}

void layout_free(layout *self)
{
    if (!self)
        return;
    for (uint32_t i = 0; i < self->all_columns; i++) {
        g_free((char *)self->columns[i].name);
        g_free((char *)self->columns[i].target);
    }
    g_free((char *)self->schema.name);
    g_free(self->columns);
    g_free(self->widths);
    g_free(self->before);
    g_free(self);
}

void layout_rename(layout *self, const char *name)
{
    g_autofree char *old = (char *)self->schema.name;

    self->schema.name = g_strdup(name);
}

void layout_retarget(layout *self, uint32_t column, const char *target)
{
    g_autofree char *old = (char *)self->columns[column].target;

    self->columns[column].target = g_strdup(target);
}

bool layout_add(layout *self, const vsp_column *column, vsp_error **error)
{
    uint64_t width = (uint64_t)vsp_type_size(column->type) * column->length;
    const char *problem = NULL;

    if (!width || (column->type > VSP_SUM && column->type != VSP_COMPACT_SUM))
        problem = "has a type or a length that a column can't have";
    else if (layout_find(self, column->name) >= 0)
        problem = "is there twice";
    else if (self->all_columns == MOST_COLUMNS)
        problem = "is past the limit of 4096 columns";
    else if (self->row_bytes + width > WIDEST_ROW)
        problem = "takes a row past the limit of 256 MiB";
    if (problem) {
        return vsp_error_set(error, VSP_ERROR_USAGE, "column \"%s\" of table \"%s\" %s.", column->name,
                             self->schema.name, problem);
    }

    uint32_t index = self->all_columns++;
    self->schema.columns = self->columns = g_renew(vsp_column, self->columns, self->all_columns);
    self->schema.count = self->all_columns;
    self->widths = g_renew(uint32_t, self->widths, self->all_columns);
    self->before = g_renew(uint32_t, self->before, self->all_columns);
    self->columns[index] = (vsp_column){g_strdup(column->name), column->type, column->length, g_strdup(column->target)};
    self->widths[index] = (uint32_t)width;
    self->before[index] = self->row_bytes;
    self->row_bytes += (uint32_t)width;
    return true;
}

bool layout_merge(layout *self, const vsp_schema *schema, vsp_error **error)
{
    for (uint32_t i = 0; i < schema->count; i++) {
        if (layout_find(self, schema->columns[i].name) < 0 && !layout_add(self, &schema->columns[i], error))
            return false;
    }
    return schema_satisfies(&self->schema, schema, error);
}

int vsp_schema_find(const vsp_schema *schema, const char *name)
{
    for (uint32_t i = 0; i < schema->count; i++) {
        if (g_str_equal(schema->columns[i].name, name))
            return (int)i;
    }
    return -1;
}

int layout_find(const layout *self, const char *name)
{
    return vsp_schema_find(&(vsp_schema){NULL, self->columns, self->all_columns}, name);
}

static void move_to_end(void *array, size_t size, uint32_t index, uint32_t count)
{
    char *at = (char *)array + index * size;
    g_autofree void *moved = g_memdup2(at, size);

    memmove(at, at + size, (count - index - 1) * size);
    memcpy((char *)array + (count - 1) * size, moved, size);
}

bool layout_omit(layout *self, const char *name)
{
    int index = vsp_schema_find(&self->schema, name);

    if (index < 0)
        return false;
    move_to_end(self->columns, sizeof *self->columns, (uint32_t)index, self->all_columns);
    move_to_end(self->widths, sizeof *self->widths, (uint32_t)index, self->all_columns);
    move_to_end(self->before, sizeof *self->before, (uint32_t)index, self->all_columns);
    self->schema.count--;
    return true;
}

bool layout_remove(layout *self, const char *name)
{
    if (!layout_omit(self, name))
        return false;

    const uint32_t last = --self->all_columns;
    for (uint32_t i = 0; i < last; i++)
        self->before[i] -= self->before[i] > self->before[last] ? self->widths[last] : 0;
    self->row_bytes -= self->widths[last];
    g_free((char *)self->columns[last].name);
    g_free((char *)self->columns[last].target);
    return true;
}

void layout_put_omitted_first(layout *self)
{
    for (uint32_t i = 0, bytes = 0; i < self->all_columns; i++) {
        const uint32_t column = (self->schema.count + i) % self->all_columns;
        self->before[column] = bytes;
        bytes += self->widths[column];
    }
}

static char *describe_type(const vsp_column *column)
{
    GString *text = g_string_new(vsp_type_name(column->type));

    if (column->length > 1)
        g_string_append_printf(text, "[%u]", column->length);
    if (column->target)
        g_string_append_printf(text, " into %s", column->target);
    return g_string_free(text, false);
}

bool schema_satisfies(const vsp_schema *have, const vsp_schema *wanted, vsp_error **error)
{
    for (uint32_t i = 0; i < wanted->count; i++) {
        const vsp_column *column = &wanted->columns[i];
        int index = vsp_schema_find(have, column->name);
        if (index < 0) {
            g_autoptr(GPtrArray) names = g_ptr_array_new();
            for (uint32_t k = 0; k < have->count; k++)
                g_ptr_array_add(names, (void *)have->columns[k].name);
            g_autofree char *hint = suggest(column->name, names, "It has");
            return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" has no column \"%s\".%s", have->name, column->name,
                                 hint);
        }
        if (have->columns[index].type != column->type || have->columns[index].length != column->length) {
            g_autofree char *is = describe_type(&have->columns[index]), *should_be = describe_type(column);
            return vsp_error_set(error, VSP_ERROR_USAGE, "column \"%s\" of \"%s\" is %s, not %s.", column->name,
                                 have->name, is, should_be);
        }
    }
    return true;
}

bool layout_matches(const layout *have, const layout *wanted, vsp_error **error)
{
    bool same = have->row_bytes == wanted->row_bytes;

    if (!schema_satisfies(&have->schema, &wanted->schema, error))
        return false;
    for (uint32_t i = 0; i < wanted->schema.count; i++)
        same &= have->before[layout_find(have, wanted->columns[i].name)] == wanted->before[i];
    if (same)
        return true;
    g_autofree char *columns = schema_describe(&wanted->schema);
    return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" must have just these columns, in this order: %s.",
                         have->schema.name, columns);
}

bool schema_has_text(const vsp_schema *schema)
{
    for (uint32_t i = 0; i < schema->count; i++) {
        if (schema->columns[i].type == VSP_TEXT)
            return true;
    }
    return false;
}

char *schema_describe(const vsp_schema *schema)
{
    GString *text = g_string_new(NULL);

    for (uint32_t i = 0; i < schema->count; i++) {
        g_autofree char *type = describe_type(&schema->columns[i]);
        g_string_append_printf(text, "%s%s: %s", i ? ", " : "", schema->columns[i].name, type);
    }
    return g_string_free(text, false);
}
