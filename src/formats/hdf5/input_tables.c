/* Which of an HDF5 file's tables the source gives, with columns that all its files can fill. */
#include "formats/hdf5/input.h"

enum {
    CONSULTED_FILES = 100
};

static void copy_schema(h5_input *self, table *to, const vsp_column *columns, uint32_t count)
{
    g_array_set_size(to->schema, count);
    for (uint32_t i = 0; i < count; i++) {
        const vsp_column *from = &columns[i];
        *SCHEMA_AT(to, i) = (vsp_column){g_string_chunk_insert(self->names, from->name), from->type, from->length,
                                         from->target ? g_string_chunk_insert(self->names, from->target) : NULL};
    }
}

static bool is_wide_integer(const vsp_column *own)
{
    return own->type == VSP_INT64 || own->type == VSP_UINT64;
}

/* Whole numbers from CSV are guessed to be integers, even where other files have fractions. Reading refuses an integer
 * that a double would round. */
static void widen(table *self, const vsp_schema *other)
{
    for (guint i = 0; i < self->schema->len; i++) {
        int index = vsp_schema_find(other, SCHEMA_AT(self, i)->name);
        if (index >= 0 && is_wide_integer(SCHEMA_AT(self, i)) && other->columns[index].type == VSP_DOUBLE)
            SCHEMA_AT(self, i)->type = VSP_DOUBLE;
    }
}

static bool may_widen(const table *self)
{
    for (guint i = 0; i < self->schema->len; i++) {
        if (is_wide_integer(SCHEMA_AT(self, i)))
            return true;
    }
    return false;
}

/* False if no file has rows of the table. What is wrong with a later file is reported when its turn comes. */
static bool consult_later_files(h5_input *self, table *own, const vsp_params *params)
{
    size_t count;
    const vsp_path *files = vsp_param_list(params, "files", &count);
    bool has_rows = own->rows;

    if (vsp_param_integer(params, "join"))
        return has_rows;
    for (size_t i = 1; i < count && (!has_rows || (i <= CONSULTED_FILES && may_widen(own))); i++) {
        const char *path = files[i].chars;
        const hid_t file =
            g_file_test(path, G_FILE_TEST_IS_REGULAR) ? H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT) : H5I_INVALID_HID;
        h5_input *later = file < 0 ? NULL : h5_input_open(file, path, NULL, NULL);
        const table *other = later ? h5_input_open_table(later, own->name, NULL) : NULL;
        if (other && other->rows && has_rows)
            widen(own, &(vsp_schema){NULL, SCHEMA_AT(other, 0), other->schema->len});
        else if (other && other->rows)
            copy_schema(self, own, SCHEMA_AT(other, 0), other->schema->len);
        has_rows |= other && other->rows;
        if (later)
            h5_input_free(later);
    }
    return has_rows;
}

static void take_order(table *self, const vsp_schema *known)
{
    for (uint32_t i = 0; i < MIN(known->count, self->schema->len); i++) {
        int index = vsp_schema_find(&(vsp_schema){NULL, SCHEMA_AT(self, 0), self->schema->len}, known->columns[i].name);
        if (index < 0)
            return;

        const vsp_column described = *SCHEMA_AT(self, index);
        const column opened = *COLUMN_AT(self, index);
        *SCHEMA_AT(self, index) = *SCHEMA_AT(self, i);
        *COLUMN_AT(self, index) = *COLUMN_AT(self, i);
        *SCHEMA_AT(self, i) = described;
        *COLUMN_AT(self, i) = opened;
    }
}

static void take_wanted_types(table *empty, const vsp_schema *wanted)
{
    for (guint i = 0; wanted && i < empty->schema->len; i++) {
        vsp_column *own = SCHEMA_AT(empty, i);
        int index = vsp_schema_find(wanted, own->name);
        if (index >= 0 && !own->target && !wanted->columns[index].target)
            own->type = wanted->columns[index].type;
    }
}

/* The types of a table without rows may be mere guesses, so they give way to other files' and to the factories'. */
static void settle_columns(h5_input *self, table *own, const vsp_source *source)
{
    const vsp_schema *known;
    bool whole;

    if (!self->is_later && !consult_later_files(self, own, vsp_source_params(source)))
        take_wanted_types(own, vsp_source_find_wanted(source, own->name));
    for (size_t i = 0; self->is_later && (known = vsp_source_wanted(source, i, &whole)); i++) {
        if (!g_str_equal(known->name, own->name))
            continue;
        if (own->rows) {
            take_order(own, known);
            widen(own, known);
        } else {
            copy_schema(self, own, known->columns, known->count);
        }
    }
}

static bool is_written(const vsp_source *source, const char *name)
{
    const vsp_schema *wanted;
    bool whole;

    for (size_t i = 0; (wanted = vsp_source_wanted(source, i, &whole)); i++) {
        if (whole && (g_str_equal(wanted->name, name) || g_str_equal(wanted->name, "*")))
            return true;
    }
    return false;
}

/* A table that lacks a wanted column keeps all, so that the message can list them. Arrays stay too, since a factory
 * that takes one element doesn't say so here. */
static void drop_unread_columns(table *own, const vsp_source *source)
{
    const vsp_schema *wanted = vsp_source_find_wanted(source, own->name);

    if (!wanted || (!wanted->count && !is_written(source, own->name)))
        return;
    for (uint32_t i = 0; i < wanted->count; i++) {
        if (vsp_schema_find(&(vsp_schema){NULL, (vsp_column *)own->schema->data, own->schema->len},
                            wanted->columns[i].name) < 0)
            return;
    }
    for (guint i = own->schema->len; i--;) {
        const vsp_column *one = SCHEMA_AT(own, i);
        if (one->length > 1 || vsp_schema_find(wanted, one->name) >= 0 ||
            vsp_source_is_column_written(source, own->name, one->name))
            continue;
        if (own->rows) {
            own->row_bytes -= vsp_type_size(one->type);
            h5_close(COLUMN_AT(own, i)->dataset);
            g_array_remove_index(own->columns, i);
        }
        g_array_remove_index(own->schema, i);
    }
}

static bool add_table(h5_input *self, vsp_source *source, const char *name, vsp_error **error)
{
    table *made = h5_input_open_table(self, name, error);

    if (!made)
        return false;
    settle_columns(self, made, source);
    drop_unread_columns(made, source);
    made->staged = g_new(const void *, made->schema->len + 1);
    for (guint i = 0; i < made->schema->len; i++)
        made->staged[i] = "";
    made->index =
        vsp_source_declare(source, &(vsp_schema){name, (vsp_column *)made->schema->data, made->schema->len}, error);
    if (made->rows == self->count)
        vsp_source_declare_single(source, made->index);
    return made->index >= 0;
}

/* Where the job wants a table that only this file could have and it lacks, all are declared, so that the message can
 * list them. */
bool h5_input_add_tables(h5_input *self, vsp_source *source, vsp_error **error)
{
    g_autoptr(GPtrArray) present = h5_members(self->file, H5I_GROUP), chosen = g_ptr_array_new();
    const vsp_schema *wanted;
    size_t count;
    const vsp_text *listed = vsp_param_list(vsp_source_params(source), "tables", &count);
    bool whole, all = false;

    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(chosen, (char *)listed[i].chars);
    for (size_t i = 0; (wanted = vsp_source_wanted(source, i, &whole)); i++)
        g_ptr_array_add(chosen, (char *)wanted->name);
    for (guint i = 0; i < chosen->len; i++) {
        const char *name = chosen->pdata[i];
        bool missing = !g_ptr_array_find_with_equal_func(present, name, g_str_equal, NULL);
        if (missing && (i < count || self->is_later))
            return vsp_error_set(error, VSP_ERROR_DATA, "%s has no table \"%s\".", self->path, name);
        all |= missing && !vsp_source_is_joined(source);
    }
    for (guint i = 0; i < present->len; i++) {
        const char *name = present->pdata[i];
        if (!g_str_equal(name, "events") && !g_str_equal(name, "provenance") &&
            (all || vsp_source_find_wanted(source, name) ||
             g_ptr_array_find_with_equal_func(chosen, name, g_str_equal, NULL)) &&
            !add_table(self, source, name, error))
            return false;
    }
    return true;
}
