/* The HDF5 sink. Workers, or ranks, write most chunks of numbers by themselves, and it adopts those through its file
 * driver. HDF5 writes only text, each column's last rows, the metadata and what workers have compressed. */
#include "formats/hdf5/appender.h"

static const vsp_item items[] =
    VSP_ITEMS(HELP("any number of tables, as /TABLE/COLUMN, with the events and the job's provenance"),
              PARAM(vsp_text, compression, "none", "of numbers: none, gzip, zstd, lz4 or blosc, perhaps with a level"));

VSP_TABLE(provenance, (vsp_text, condition), (vsp_text, origin), (vsp_text, tag), (vsp_text, since), (vsp_text, until),
          (vsp_text, hash), (uint64_t, first_event));

static const vsp_column offsets_column = {"offsets", VSP_UINT64, 1};

typedef struct {
    hid_t id;
    GPtrArray *appenders; /* its columns, then its offsets */
    appender *offsets;    /* NULL where rows don't belong to events */
    uint64_t rows;
} group;

enum {
    /* HDF5 takes a fraction of the time for each chunk if it gets many in a row. */
    BYTES_INDEXED_AT_ONCE = 64 << 20
};

enum {
    EVENTS,
    PROVENANCE,
    FIRST_TABLE
};

typedef struct {
    driver_file driven;
    chunk_writer chunks;
    hid_t file;
    GArray *groups;
    compression packing;
    GVariant *token;
    bool has_text;   /* in a table */
    haddr_t indexed; /* the datasets have all chunks below this address */
} state;

/* For each group, its rows so far and what its appenders hold. */
#define TOKEN_TYPE G_VARIANT_TYPE("a(taay)")
#define GROUP_AT(self, index) (&g_array_index((self)->groups, group, index))

static bool can_fill_h5(vsp_sink *sink)
{
    compression packing;

    return compression_parse(&packing, vsp_sink_params(sink), NULL) && !packing.filter;
}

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
    return compression_parse(&(compression){0}, vsp_sink_params(sink), error);
}

/* A sink that names the events gets a group without an identifier, since they are written anyway. */
static group *push_group(state *self, const char *name, const vsp_schema *schema, bool exists)
{
    bool is_table = self->groups->len >= FIRST_TABLE;
    const compression packing = self->groups->len == PROVENANCE ? (compression){0} : self->packing;
    group made = {H5I_INVALID_HID, g_ptr_array_new_with_free_func((GDestroyNotify)appender_free)};

    if (!is_table || !g_str_equal(name, "events")) {
        made.id = exists ? H5Gopen2(self->file, name, H5P_DEFAULT)
                         : H5Gcreate2(self->file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        for (uint32_t i = 0; i < schema->count; i++) {
            g_ptr_array_add(made.appenders, appender_new(&self->chunks, made.id, &schema->columns[i], packing));
            self->has_text |= is_table && schema->columns[i].type == VSP_TEXT;
        }
        if (is_table)
            g_ptr_array_add(made.appenders,
                            made.offsets = appender_new(&self->chunks, made.id, &offsets_column, packing));
    }
    g_array_append_val(self->groups, made);
    return GROUP_AT(self, self->groups->len - 1);
}

static bool create_group(state *self, const char *name, const vsp_schema *schema)
{
    g_autoptr(GString) order = g_string_new(NULL);
    group *made = push_group(self, name, schema, false);

    for (uint32_t i = 0; i < schema->count; i++)
        g_string_append_printf(order, "%s%s", i ? "\n" : "", schema->columns[i].name);
    return !made->appenders->len || (made->id >= 0 && h5_set_text(made->id, "columns", order->str));
}

static bool start_group(state *self, const char *name, const vsp_schema *schema)
{
    static const uint64_t no_rows = 0;

    if (!create_group(self, name, schema))
        return false;

    group *made = GROUP_AT(self, self->groups->len - 1);
    return !made->offsets || appender_add(made->offsets, &no_rows, 1);
}

static bool resume_group(state *self, const char *name, const vsp_schema *schema)
{
    g_autoptr(GVariant) held = NULL;

    if (self->groups->len >= g_variant_n_children(self->token))
        return false;

    group *made = push_group(self, name, schema, true);
    g_variant_get_child(self->token, self->groups->len - 1, "(t@aay)", &made->rows, &held);
    bool fits = g_variant_n_children(held) == made->appenders->len;
    for (guint i = 0; fits && i < made->appenders->len; i++) {
        g_autoptr(GVariant) saved = g_variant_get_child_value(held, i);
        fits = made->id >= 0 && appender_resume(made->appenders->pdata[i], saved);
    }
    return fits;
}

static bool add_groups(state *self, vsp_sink *sink, bool (*add)(state *, const char *, const vsp_schema *))
{
    const vsp_schema *schema;
    bool added = self->file >= 0 && add(self, "events", VSP_SCHEMA(vsp_event)) &&
                 add(self, "provenance", VSP_SCHEMA(provenance));

    for (size_t i = 0; added && (schema = vsp_sink_schema(sink, i)); i++)
        added = add(self, schema->name, schema);
    chunk_writer_hand_over(&self->chunks);
    return added;
}

static bool add_attributes(state *self, vsp_sink *sink)
{
    const char *name;
    double value;

    if (!h5_set_number(self->file, "vesper_format", VSP_INT32, &(int32_t){FILE_FORMAT}) ||
        !h5_set_text(self->file, "vesper_version", vsp_version()) ||
        !h5_set_text(GROUP_AT(self, PROVENANCE)->id, "configuration", vsp_sink_configuration(sink)))
        return false;
    for (size_t i = 0; (name = vsp_sink_property(sink, i, &value)); i++) {
        if (!h5_set_number(GROUP_AT(self, EVENTS)->id, name, VSP_DOUBLE, &value))
            return false;
    }
    return true;
}

/* A lost write is the cause of whatever HDF5 says afterwards. */
static bool outcome(vsp_output *output, bool done, vsp_error **error)
{
    return driver_check(output, error) && (done || h5_fail(error, VSP_ERROR_SYSTEM, "can't write"));
}

/* Ends each call that adds rows, which must not be read afterwards by any but deferred work. */
static bool end_adding(state *self, bool added, vsp_error **error)
{
    chunk_writer_hand_over(&self->chunks);
    return outcome(self->driven.output, added, error);
}

static bool finish(state *self, bool complete)
{
    for (guint i = 0; i < self->groups->len; i++) {
        group *one = GROUP_AT(self, i);
        for (guint k = 0; k < one->appenders->len; k++)
            complete = complete && appender_finish(one->appenders->pdata[k]);
        g_ptr_array_unref(one->appenders);
        h5_close(one->id);
    }
    complete &= self->file >= 0 && H5Fclose(self->file) >= 0;
    g_clear_pointer(&self->token, g_variant_unref);
    g_array_unref(self->groups);
    chunk_writer_clear(&self->chunks);
    g_free(self);
    return complete;
}

/* Only the last nodes of each column's index are used again, and HDF5 would keep megabytes of the others. */
static state *state_new(vsp_sink *sink, const char *path, bool exists, uint64_t filled_end)
{
    vsp_output *output = vsp_sink_output(sink);
    g_auto(h5_id) access = H5Pcreate(H5P_FILE_ACCESS);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};

    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = 1 << 17;
    cache.incr_mode = H5C_incr__off;
    cache.flash_incr_mode = H5C_flash_incr__off;
    cache.decr_mode = H5C_decr__off;
    /* What is evicted must be read back. */
    cache.evictions_enabled = output != NULL;
    H5Pset_mdc_config(access, &cache);

    state *self = g_new(state, 1);
    *self =
        (state){{output, filled_end}, {sink, &self->driven}, H5I_INVALID_HID, g_array_new(false, false, sizeof(group))};
    compression_parse(&self->packing, vsp_sink_params(sink), NULL);
    if (driver_use(access, &self->driven))
        self->file = exists ? H5Fopen(path, H5F_ACC_RDWR, access) : H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    return self;
}

static void *open_h5(vsp_sink *sink, const char *path, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    vsp_output *output = vsp_sink_output(sink);

    if (!output && !g_str_equal(path, "/dev/null")) {
        vsp_error_set(error, VSP_ERROR_USAGE, "HDF5 can only be written to a file, not to a pipe.");
        return NULL;
    }

    state *self = state_new(sink, path, false, 0);
    if (outcome(output, add_groups(self, sink, start_group) && add_attributes(self, sink), error))
        return self;
    finish(self, false);
    return NULL;
}

static void *open_filled_h5(vsp_sink *sink, const char *path, uint64_t end, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    state *self = state_new(sink, path, false, end);

    if (outcome(self->driven.output, add_groups(self, sink, create_group) && add_attributes(self, sink), error))
        return self;
    finish(self, false);
    return NULL;
}

static bool index_chunks(state *self)
{
    for (guint i = 0; i < self->groups->len; i++) {
        const GPtrArray *appenders = GROUP_AT(self, i)->appenders;
        for (guint k = 0; k < appenders->len; k++) {
            if (!appender_index(appenders->pdata[k]))
                return false;
        }
    }
    self->indexed = self->driven.allocated;
    return true;
}

/* Rows that don't fill a chunk go in the token, so that checkpoints leave no mark on the datasets. */
static bool save_h5(void *data, const void **token, size_t *size, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    state *self = data;
    GVariantBuilder groups, appenders;
    const bool indexed = index_chunks(self);

    g_variant_builder_init(&groups, TOKEN_TYPE);
    for (guint i = 0; i < self->groups->len; i++) {
        const group *one = GROUP_AT(self, i);
        g_variant_builder_init(&appenders, G_VARIANT_TYPE("aay"));
        for (guint k = 0; k < one->appenders->len; k++)
            g_variant_builder_add_value(&appenders, appender_save(one->appenders->pdata[k]));
        g_variant_builder_add(&groups, "(taay)", one->rows, &appenders);
    }
    g_clear_pointer(&self->token, g_variant_unref);
    self->token = g_variant_ref_sink(g_variant_builder_end(&groups));
    *token = g_variant_get_data(self->token);
    *size = g_variant_get_size(self->token);
    return outcome(self->driven.output, indexed && H5Fflush(self->file, H5F_SCOPE_LOCAL) >= 0, error);
}

static void *resume_h5(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    g_autoptr(GBytes) copy = g_bytes_new(token, size);
    state *self = state_new(sink, path, true, 0);

    self->token = g_variant_ref_sink(g_variant_new_from_bytes(TOKEN_TYPE, copy, false));
    if (add_groups(self, sink, resume_group))
        return self;
    if (driver_check(self->driven.output, error))
        h5_fail(error, VSP_ERROR_USAGE, "%s doesn't fit the checkpoint", path);
    finish(self, false);
    return NULL;
}

static bool add_table(group *to, const vsp_table *table)
{
    for (guint i = 0; i < to->appenders->len - (to->offsets != NULL); i++) {
        if (!appender_add(to->appenders->pdata[i], vsp_table_column(table, i), vsp_table_rows(table)))
            return false;
    }
    if (to->offsets)
        appender_add_offsets(to->offsets, vsp_table_offsets(table) + 1, vsp_table_events(table), to->rows);
    to->rows += to->offsets ? vsp_table_rows(table) : 0;
    return true;
}

static bool index_if_due(state *self, vsp_error **error)
{
    const bool is_due = self->packing.filter || self->driven.allocated - self->indexed >= BYTES_INDEXED_AT_ONCE;
    g_autoptr(h5_lock) held = is_due ? h5_enter() : NULL;

    return !is_due || outcome(self->driven.output, index_chunks(self), error);
}

/* Numbers are added without HDF5, so a source that needs it doesn't wait while this waits for the workers. */
static bool write_h5(void *data, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    state *self = data;
    g_autoptr(h5_lock) held = self->has_text ? h5_enter() : NULL;
    bool written = index_if_due(self, error) && add_table(GROUP_AT(self, EVENTS), events);

    for (guint i = FIRST_TABLE; written && i < self->groups->len; i++)
        written = add_table(GROUP_AT(self, i), tables[i - FIRST_TABLE]);
    return end_adding(self, written, error);
}

static bool add_part_h5(void *data, const vsp_column_part *part, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    state *self = data;
    appender *to = GROUP_AT(self, part->table ? FIRST_TABLE + part->table - 1 : EVENTS)->appenders->pdata[part->column];

    return end_adding(
        self, part->values ? appender_add(to, part->values, part->rows) : appender_adopt(to, part->address, part->rows),
        error);
}

static bool note_h5(void *data, const vsp_provenance *record, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    const void *const values[] = {&record->condition, &record->origin, &record->tag,        &record->since,
                                  &record->until,     &record->hash,   &record->first_event};
    state *self = data;
    bool written = true;

    for (size_t i = 0; written && i < G_N_ELEMENTS(values); i++)
        written = appender_add(GROUP_AT(self, PROVENANCE)->appenders->pdata[i], values[i], 1);
    return end_adding(self, written, error);
}

static bool attach_h5(void *data, const void *bytes, size_t size, vsp_error **error)
{
    static const vsp_column column = {ATTACHMENT, VSP_UINT8, 1};
    g_autoptr(h5_lock) held = h5_enter();
    state *self = data;
    appender *made = appender_new(&self->chunks, GROUP_AT(self, PROVENANCE)->id, &column, (compression){0});

    g_ptr_array_add(GROUP_AT(self, PROVENANCE)->appenders, made);
    return end_adding(self, appender_add(made, bytes, size), error);
}

static bool close_h5(void *data, bool complete, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    vsp_output *output = ((state *)data)->driven.output;
    bool closed = finish(data, complete);

    return !complete || outcome(output, closed, error);
}

static vsp_likeness recognise_h5(vsp_sink *sink G_GNUC_UNUSED, const char *path)
{
    g_autoptr(h5_lock) held = h5_enter();
    g_auto(h5_id) file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);

    return file >= 0 && H5Aexists(file, "vesper_format") > 0 ? VSP_FILE_OWN : VSP_FILE_FOREIGN;
}

static const vsp_sink_type hdf5_sink = {
    sizeof hdf5_sink, "hdf5",      items,          ".h5;.hdf5", false,      check_h5,  open_h5,
    write_h5,         note_h5,     close_h5,       false,       save_h5,    resume_h5, attach_h5,
    recognise_h5,     CHUNK_BYTES, open_filled_h5, add_part_h5, can_fill_h5};
VSP_REGISTER(VSP_KIND_SINK, hdf5_sink);
