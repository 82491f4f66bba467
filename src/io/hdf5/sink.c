/* The HDF5 sink. */
#include "io/hdf5/appender.h"

static const vsp_item items[] =
    VSP_ITEMS(HELP("any number of tables, as /TABLE/COLUMN, with the events and the job's provenance"));

VSP_TABLE(provenance, (vsp_text, condition), (vsp_text, origin), (vsp_text, tag), (vsp_text, since), (vsp_text, until),
          (vsp_text, hash), (uint64_t, first_event));

static const vsp_column offsets_column = {"offsets", VSP_UINT64, 1};

typedef struct {
    hid_t id;
    GPtrArray *columns;
    appender *offsets; /* NULL where rows don't belong to events */
    uint64_t rows;
} group;

enum {
    EVENTS,
    PROVENANCE,
    FIRST_TABLE
};

typedef struct {
    hid_t file;
    GArray *groups;
} state;

#define GROUP_AT(self, index) (&g_array_index((self)->groups, group, index))

static bool check_h5(vsp_sink *sink, vsp_error **error)
{
    const vsp_schema *schema;

    for (size_t i = 0; (schema = vsp_sink_schema(sink, i)); i++) {
        if (g_str_equal(schema->name, "provenance"))
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "HDF5 output keeps the name \"provenance\" for itself. Rename that table.");
        for (uint32_t k = 0; k < schema->count; k++) {
            const char *name = schema->columns[k].name;
            if (g_str_equal(name, "offsets") || g_str_equal(name, ".") || strpbrk(name, "/\n"))
                return vsp_error_set(error, VSP_ERROR_USAGE,
                                     "HDF5 output can't have a column named \"%s\", as \"%s\" does.", name,
                                     schema->name);
        }
    }
    return true;
}

/* A sink that names the events gets a group without an identifier, since they are written anyway. */
static bool add_group(state *self, const char *name, const vsp_schema *schema)
{
    g_autoptr(GString) order = g_string_new(NULL);
    bool is_table = self->groups->len >= FIRST_TABLE;
    group made = {H5I_INVALID_HID, g_ptr_array_new_with_free_func((GDestroyNotify)appender_free)};

    if (is_table && g_str_equal(name, "events"))
        return g_array_append_val(self->groups, made);
    made.id = H5Gcreate2(self->file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    made.offsets = is_table ? appender_new(made.id, &offsets_column) : NULL;
    for (uint32_t i = 0; i < schema->count; i++) {
        g_ptr_array_add(made.columns, appender_new(made.id, &schema->columns[i]));
        g_string_append_printf(order, "%s%s", i ? "\n" : "", schema->columns[i].name);
    }
    g_array_append_val(self->groups, made);
    return made.id >= 0 && h5_set_text(made.id, "columns", order->str) &&
           (!is_table || appender_add(made.offsets, &made.rows, 1));
}

static bool lay_out(state *self, vsp_sink *sink)
{
    const vsp_schema *schema;
    const char *name;
    double value;

    if (!h5_set_number(self->file, "vesper_format", VSP_INT32, &(int32_t){FILE_FORMAT}) ||
        !h5_set_text(self->file, "vesper_version", vsp_version()) ||
        !add_group(self, "events", VSP_SCHEMA(vsp_event)) || !add_group(self, "provenance", VSP_SCHEMA(provenance)) ||
        !h5_set_text(GROUP_AT(self, PROVENANCE)->id, "configuration", vsp_sink_configuration(sink)))
        return false;
    for (size_t i = 0; (name = vsp_sink_property(sink, i, &value)); i++) {
        if (!h5_set_number(GROUP_AT(self, EVENTS)->id, name, VSP_DOUBLE, &value))
            return false;
    }
    for (size_t i = 0; (schema = vsp_sink_schema(sink, i)); i++) {
        if (!add_group(self, schema->name, schema))
            return false;
    }
    return true;
}

static bool finish(state *self, bool complete)
{
    for (guint i = 0; i < self->groups->len; i++) {
        group *one = GROUP_AT(self, i);
        if (one->offsets)
            g_ptr_array_add(one->columns, one->offsets);
        for (guint k = 0; k < one->columns->len; k++)
            complete = complete && appender_finish(one->columns->pdata[k]);
        g_ptr_array_unref(one->columns);
        h5_close(one->id);
    }
    complete &= self->file >= 0 && H5Fclose(self->file) >= 0;
    g_array_unref(self->groups);
    g_free(self);
    return complete;
}

/* Only the last nodes of each column's index are used again, and HDF5 would keep megabytes of the others. */
static hid_t create_file(const char *path)
{
    g_auto(h5_id) access = H5Pcreate(H5P_FILE_ACCESS);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};

    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = 1 << 17;
    cache.incr_mode = H5C_incr__off;
    cache.flash_incr_mode = H5C_flash_incr__off;
    cache.decr_mode = H5C_decr__off;
    /* What is evicted must be read back. */
    cache.evictions_enabled = !g_str_equal(path, "/dev/null");
    H5Pset_mdc_config(access, &cache);
    return H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
}

static void *open_h5(vsp_sink *sink, const char *path, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = h5_enter();

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) && !g_str_equal(path, "/dev/null")) {
        vsp_error_set(error, VSP_ERROR_USAGE, "HDF5 can only be written to a file, not to a pipe.");
        return NULL;
    }

    state *self = g_new(state, 1);
    *self = (state){create_file(path), g_array_new(false, false, sizeof(group))};
    if (self->file >= 0 && lay_out(self, sink))
        return self;
    h5_fail(error, VSP_ERROR_SYSTEM, "can't write");
    finish(self, false);
    return NULL;
}

static bool add_offsets(group *to, const vsp_table *table)
{
    const uint32_t *offsets = vsp_table_offsets(table);
    uint64_t wide[1024];

    for (uint32_t done = 0, count; done < vsp_table_events(table); done += count) {
        count = MIN(vsp_table_events(table) - done, G_N_ELEMENTS(wide));
        for (uint32_t i = 0; i < count; i++)
            wide[i] = to->rows + offsets[done + i + 1];
        if (!appender_add(to->offsets, wide, count))
            return false;
    }
    to->rows += vsp_table_rows(table);
    return true;
}

static bool add_table(group *to, const vsp_table *table)
{
    for (guint i = 0; i < to->columns->len; i++) {
        if (!appender_add(to->columns->pdata[i], vsp_table_column(table, i), vsp_table_rows(table)))
            return false;
    }
    return !to->offsets || add_offsets(to, table);
}

static bool write_h5(void *data, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = h5_enter();
    state *self = data;
    bool written = add_table(GROUP_AT(self, EVENTS), events);

    for (guint i = FIRST_TABLE; written && i < self->groups->len; i++)
        written = add_table(GROUP_AT(self, i), tables[i - FIRST_TABLE]);
    return written || h5_fail(error, VSP_ERROR_SYSTEM, "can't write");
}

static bool note_h5(void *data, const vsp_provenance *record, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = h5_enter();
    const void *const values[] = {&record->condition, &record->origin, &record->tag,        &record->since,
                                  &record->until,     &record->hash,   &record->first_event};

    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        if (!appender_add(GROUP_AT((state *)data, PROVENANCE)->columns->pdata[i], values[i], 1))
            return h5_fail(error, VSP_ERROR_SYSTEM, "can't write");
    }
    return true;
}

static bool close_h5(void *data, bool complete, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = h5_enter();

    return finish(data, complete) || !complete || h5_fail(error, VSP_ERROR_SYSTEM, "can't write");
}

static const vsp_sink_type hdf5_sink = {sizeof hdf5_sink, "hdf5",  items,    ".h5;.hdf5", false,
                                        check_h5,         open_h5, write_h5, note_h5,     close_h5};
VSP_REGISTER(VSP_KIND_SINK, hdf5_sink);
