#include "formats/hdf5/foreign.h"

#include <inttypes.h>

#include "formats/hdf5/nexus.h"
#include "formats/hdf5/search.h"

enum {
    GROUP_BYTES = 8 << 20, /* if all columns are read */
    MOST_GROUP_ROWS = 1 << 17,
    MOST_GROUPS = 1 << 24
};

/* Each column is one leaf of the schema: first the table's, and then any of the pulses. */
typedef struct {
    hid_t file;
    char *path; /* of the table in the file */
    GPtrArray *columns;
    uint64_t rows;
    GArray *group_rows;
    nexus_pulses pulses; /* it has no columns unless the table is NeXus event data */
    GArray *first_hits;  /* of each group, and then the number of all */
} foreign_table;

static void close_table(void *data)
{
    g_autoptr(h5_lock) held = h5_enter();
    foreign_table *self = data;

    nexus_clear(&self->pulses);
    g_clear_pointer(&self->columns, g_ptr_array_unref);
    g_array_unref(self->group_rows);
    g_array_unref(self->first_hits);
    h5_close(self->file);
    g_free(self->path);
    g_free(self);
}

static const h5_column *leaf_column(const foreign_table *self, int leaf)
{
    return (guint)leaf < self->columns->len ? H5_COLUMN(self->columns, leaf)
                                            : H5_COLUMN(self->pulses.columns, leaf - (int)self->columns->len);
}

static bool add_texts(struct ArrowArray *array, const vsp_text *texts, uint64_t count, vsp_error **error)
{
    int64_t *offsets = vsp_arrow_allocate_buffer(array, (count + 1) * sizeof *offsets, error);

    if (!offsets)
        return false;
    *offsets = 0;
    for (uint64_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + (int64_t)strlen(texts[i].chars);

    char *chars = vsp_arrow_allocate_buffer(array, (uint64_t)offsets[count] + 1, error);
    for (uint64_t i = 0; chars && i < count; i++)
        memcpy(chars + offsets[i], texts[i].chars, (size_t)(offsets[i + 1] - offsets[i]));
    return chars != NULL;
}

static bool read_values(const foreign_table *self, const h5_column *from, uint64_t first, uint64_t rows,
                        struct ArrowArray *array, vsp_error **error)
{
    const uint64_t count = rows * from->length;

    if (from->type == VSP_TEXT) {
        g_autoptr(GStringChunk) kept = g_string_chunk_new(1 << 14);
        g_autofree vsp_text *texts = g_new(vsp_text, count);
        return h5_column_read(from, VSP_TEXT, first, rows, texts, kept, error) && add_texts(array, texts, count, error);
    }

    const bool is_time = from == self->pulses.times;
    void *values = vsp_arrow_allocate_buffer(array, count * vsp_type_size(is_time ? VSP_INT64 : from->type), error);
    return values && (is_time ? nexus_read_times(&self->pulses, first, rows, values, error)
                              : h5_column_read(from, from->type, first, rows, values, NULL, error));
}

static bool read_column(const foreign_table *self, int leaf, uint64_t first, uint64_t rows, struct ArrowArray *parent,
                        vsp_error **error)
{
    const h5_column *from = leaf_column(self, leaf);
    struct ArrowArray *array = vsp_arrow_add_child(parent, (int64_t)rows);

    if (from->length > 1)
        array = vsp_arrow_add_child(array, (int64_t)(rows * from->length));
    return read_values(self, from, first, rows, array, error) ||
           vsp_error_prefix(error, "\"%s\" of %s can't be read: ", from->name, self->path);
}

/* Returns the struct that the hits' columns go in. */
static struct ArrowArray *add_hit_list(const foreign_table *self, const vsp_group_request *request,
                                       struct ArrowArray *batch, uint64_t *first_hit, vsp_error **error)
{
    struct ArrowArray *list = vsp_arrow_add_child(batch, (int64_t)request->rows);
    int64_t *offsets = vsp_arrow_allocate_buffer(list, (request->rows + 1) * sizeof *offsets, error);

    if (!offsets || !nexus_read_index(&self->pulses, request->first_row, request->rows, offsets, error))
        return NULL;
    *first_hit = (uint64_t)*offsets;
    for (uint64_t i = 0; i <= request->rows; i++)
        offsets[i] -= (int64_t)*first_hit;
    return vsp_arrow_add_child(list, offsets[request->rows]);
}

static bool is_hit_leaf(const foreign_table *self, const vsp_group_request *request, size_t index)
{
    return self->pulses.columns && index < request->leaf_count && (guint)request->leaves[index] < self->columns->len;
}

static bool read_group(void *data, const vsp_group_request *request, struct ArrowArray *batch,
                       struct ArrowSchema *schema G_GNUC_UNUSED, vsp_error **error)
{
    const foreign_table *self = data;
    uint64_t first_hit = 0;

    vsp_arrow_array_init(batch, (int64_t)request->rows);

    struct ArrowArray *hits = batch;
    bool fine = !is_hit_leaf(self, request, 0) || (hits = add_hit_list(self, request, batch, &first_hit, error));
    for (size_t i = 0; fine && i < request->leaf_count; i++)
        fine = is_hit_leaf(self, request, i)
                   ? read_column(self, request->leaves[i], first_hit, (uint64_t)hits->length, hits, error)
                   : read_column(self, request->leaves[i], request->first_row, request->rows, batch, error);
    if (!fine)
        batch->release(batch);
    return fine;
}

static double stored_row_bytes(const h5_column *self)
{
    return (double)self->length * (double)MAX(self->value_bytes, vsp_type_size(self->type));
}

static uint64_t measure_group(void *data, const vsp_group_request *request)
{
    const foreign_table *self = data;
    const uint64_t *first_hits = (uint64_t *)self->first_hits->data;
    double bytes = 0;

    for (size_t i = 0; i < request->leaf_count; i++) {
        const uint64_t rows =
            is_hit_leaf(self, request, i) ? first_hits[request->group + 1] - first_hits[request->group] : request->rows;
        bytes += (double)rows * stored_row_bytes(leaf_column(self, request->leaves[i]));
    }
    return (uint64_t)MIN(bytes, 0x1p63);
}

static bool is_wanted(const vsp_source *source, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    const vsp_schema *wanted;
    bool whole, found = g_str_equal(vsp_param_text(vsp_source_params(source), "table"), name);

    for (size_t i = 0; !found && (wanted = vsp_source_wanted(source, i, &whole)); i++)
        found = g_str_equal(wanted->name, name);
    return found;
}

/* Beside event data, NeXus has many logs that would pass for tables. */
static void keep_tables(GArray *objects)
{
    bool has_pulses = false;

    for (guint i = 0; i < objects->len; i++)
        has_pulses |= FOUND(objects, i)->kind == FOUND_PULSES;
    for (guint i = objects->len; i--;) {
        if (has_pulses ? FOUND(objects, i)->kind != FOUND_PULSES : FOUND(objects, i)->kind == FOUND_ARRAY)
            g_array_remove_index(objects, i);
    }
}

/* The table that the key names, or the only one, or the only one that is named as a table that the job reads. */
static char *choose_table(hid_t file, const vsp_source *source, vsp_error **error)
{
    const char *given = vsp_param_text(vsp_source_params(source), "dataset");
    g_autofree char *path = g_canonicalize_filename(given, "/");
    g_auto(h5_id) named = *given ? H5Oopen(file, path, H5P_DEFAULT) : H5I_INVALID_HID;

    if (named >= 0)
        return g_steal_pointer(&path);

    g_autoptr(GArray) objects = h5_search(file);
    if (!objects) {
        h5_fail(error, VSP_ERROR_DATA, "it is damaged");
        return NULL;
    }
    keep_tables(objects);

    guint count = 0, last = 0;
    for (guint i = 0; !*given && i < objects->len; i++) {
        if (objects->len == 1 || is_wanted(source, FOUND(objects, i)->path)) {
            count++;
            last = i;
        }
    }
    if (count == 1)
        return g_strdup(FOUND(objects, last)->path);

    g_autofree char *list = h5_list_paths(objects);
    if (*given)
        vsp_error_set(error, VSP_ERROR_DATA, "it has no %s, which the key `dataset` names. Its tables: %s.", path,
                      list);
    else if (objects->len)
        vsp_error_set(error, VSP_ERROR_USAGE, "it has several tables: %s. Name one with the source's key `dataset`.",
                      list);
    else
        vsp_error_set(error, VSP_ERROR_DATA, "it has no table: no compound dataset, and no group of arrays.");
    return NULL;
}

static guint count_alike(const GPtrArray *columns, uint64_t rows)
{
    guint count = 0;

    for (guint i = 0; i < columns->len; i++)
        count += H5_COLUMN(columns, i)->rank && *H5_COLUMN(columns, i)->shape == rows;
    return count;
}

/* The length of the column of event numbers, or else the one that most have, or else the greatest of those. */
static bool count_rows(foreign_table *self, const char *event_column, vsp_error **error)
{
    const h5_column *chosen = NULL, *refused = NULL;
    guint most = 0;

    for (guint i = 0; i < self->columns->len && most <= self->columns->len; i++) {
        const h5_column *one = H5_COLUMN(self->columns, i);
        refused = refused || !one->unusable ? refused : one;
        if (one->unusable || !one->rank)
            continue;
        const guint count = g_str_equal(one->name, event_column)      ? G_MAXUINT
                            : chosen && *chosen->shape == *one->shape ? most
                                                                      : count_alike(self->columns, *one->shape);
        if (!chosen || count > most || (count == most && *one->shape > *chosen->shape)) {
            chosen = one;
            most = count;
        }
    }
    if (!chosen && refused)
        return vsp_error_set(error, VSP_ERROR_DATA, "\"%s\" %s.", refused->name, refused->unusable);
    self->rows = chosen ? *chosen->shape : 0;
    return chosen || vsp_error_set(error, VSP_ERROR_DATA, "it has no arrays to be columns.");
}

/* A single value beside the columns describes them, as an attribute would. */
static void drop_single_values(GPtrArray *columns)
{
    for (guint i = columns->len; i--;) {
        if (!H5_COLUMN(columns, i)->rank && H5_COLUMN(columns, i)->dataset)
            g_ptr_array_remove_index(columns, i);
    }
}

/* A power of two, as chunks often have. */
static uint64_t usual_group_rows(const foreign_table *self)
{
    uint64_t rows = MOST_GROUP_ROWS;
    double bytes = 0;

    for (guint i = 0; i < self->columns->len; i++)
        bytes += H5_COLUMN(self->columns, i)->unusable ? 0 : stored_row_bytes(H5_COLUMN(self->columns, i));
    while (rows > 1 && (double)rows * bytes > GROUP_BYTES)
        rows /= 2;
    return rows;
}

static bool open_table(foreign_table *self, vsp_source *source, vsp_error **error)
{
    g_auto(h5_id) object = H5Oopen(self->file, self->path, H5P_DEFAULT);
    const bool has_pulses = h5_kind_of(object) == FOUND_PULSES;

    drop_single_values(self->columns);
    if (has_pulses ? !nexus_open(&self->pulses, object, self->columns, error)
                   : !count_rows(self, vsp_param_text(vsp_source_params(source), "event_column"), error))
        return false;
    self->rows = has_pulses ? self->pulses.hits : self->rows;
    for (guint i = 0; i < self->columns->len; i++) {
        h5_column *one = H5_COLUMN(self->columns, i);
        const double unit = has_pulses ? nexus_unit_ns(object, one->name) : 0;
        g_autofree char *property = g_strconcat(one->name, "_unit_ns", NULL);
        if (*one->shape != self->rows)
            h5_column_refuse(one, "has %" PRIu64 " rows, where the table has %" PRIu64, (uint64_t)*one->shape,
                             self->rows);
        if (unit > 0)
            vsp_source_set_property(source, property, unit);
    }
    if (has_pulses || h5_kind_of(object) == FOUND_GROUP)
        h5_add_inner_tables(self->columns, object);

    const uint64_t usual = usual_group_rows(self);
    if (MAX(self->rows, self->pulses.count) / usual > MOST_GROUPS)
        return vsp_error_set(error, VSP_ERROR_DATA, "it " HOLLOW ".");
    for (uint64_t row = 0; !has_pulses && row < self->rows; row += usual)
        g_array_append_vals(self->group_rows, &(uint64_t){MIN(usual, self->rows - row)}, 1);
    if (has_pulses && !nexus_divide(&self->pulses, usual, self->group_rows, self->first_hits, error))
        return false;
    g_array_append_val(self->first_hits, self->rows);
    return true;
}

static void add_fields(struct ArrowSchema *parent, const GPtrArray *columns)
{
    for (guint i = 0; i < columns->len; i++) {
        const h5_column *one = H5_COLUMN(columns, i);
        const char *format = one->format ? one->format : one->type == VSP_TEXT ? "U" : vsp_arrow_format(one->type);
        g_autofree char *list = one->length > 1 ? g_strdup_printf("+w:%" PRIu64, one->length) : NULL;
        struct ArrowSchema *field = vsp_arrow_add_field(parent, one->name, one->unusable ? "n" : list ? list : format);
        if (one->unusable)
            vsp_arrow_add_metadata(field, VSP_FIELD_UNUSABLE, one->unusable);
        else if (list)
            vsp_arrow_add_field(field, "item", format);
        if (one->is_hidden)
            vsp_arrow_add_metadata(field, VSP_FIELD_HIDDEN, "");
    }
}

/* As for a flat file: the name that the job gives, or that of a table that factories read. */
static const char *name_hits(const foreign_table *self, const vsp_source *source, const char *own)
{
    const char *given = vsp_param_text(vsp_source_params(source), "table");
    const vsp_schema *wanted;
    bool whole;

    for (size_t i = 0; !*given && (wanted = vsp_source_wanted(source, i, &whole)); i++) {
        bool fits = wanted->count && !h5_columns_find(self->pulses.columns, wanted->name);
        for (uint32_t c = 0; fits && vsp_source_is_joined(source) && c < wanted->count; c++)
            fits = h5_columns_find(self->columns, wanted->columns[c].name) != NULL;
        if (fits)
            return wanted->name;
    }
    return *given ? given : own;
}

static void make_schema(const foreign_table *self, const vsp_source *source, struct ArrowSchema *schema)
{
    g_autofree char *name = g_path_get_basename(self->path);
    const bool is_usable = g_regex_match_simple("^(?!events$)[A-Za-z_][A-Za-z0-9_]*$", name, G_REGEX_RAW, 0);

    vsp_arrow_schema_init(schema);
    if (!self->pulses.columns) {
        if (is_usable)
            vsp_arrow_add_metadata(schema, VSP_FILE_TABLE, name);
        add_fields(schema, self->columns);
        return;
    }

    struct ArrowSchema *list = vsp_arrow_add_field(schema, name_hits(self, source, is_usable ? name : "rows"), "+L");
    add_fields(vsp_arrow_add_field(list, "item", "+s"), self->columns);
    add_fields(schema, self->pulses.columns);
    if (self->pulses.times)
        vsp_arrow_add_metadata(schema, VSP_FILE_TIME_COLUMN, PULSE_TIMES);
}

bool h5_describe_foreign(vsp_columnar_file *described, hid_t file, vsp_source *source, const vsp_stream *stream,
                         vsp_error **error)
{
    foreign_table *self = g_new(foreign_table, 1);

    *self = (foreign_table){file, choose_table(file, source, error),
                            .group_rows = g_array_new(false, false, sizeof(uint64_t)),
                            .first_hits = g_array_new(false, false, sizeof(uint64_t))};
    self->columns = self->path ? h5_table_columns(file, self->path, stream, error) : NULL;
    if (!self->columns || (h5_has_misread() && !h5_fail(error, VSP_ERROR_SYSTEM, "it can't be read")) ||
        (!open_table(self, source, error) && !vsp_error_prefix(error, "%s: ", self->path))) {
        close_table(self);
        return vsp_error_prefix(error, "%s: ", vsp_stream_path(stream));
    }
    if (self->pulses.timeless)
        vsp_log(VSP_LOG_WARNING, "%s: %s/" PULSE_TIMES " %s, so the events have no time.", vsp_stream_path(stream),
                self->path, self->pulses.timeless);
    *described = (vsp_columnar_file){sizeof *described,
                                     .group_rows = (uint64_t *)self->group_rows->data,
                                     .groups = self->group_rows->len,
                                     .read = read_group,
                                     .measure = measure_group,
                                     .close = close_table,
                                     .data = self};
    make_schema(self, source, &described->schema);
    return true;
}
