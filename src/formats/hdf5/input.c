#include "formats/hdf5/input.h"

static void table_free(void *data)
{
    table *self = data;

    for (guint i = 0; i < self->columns->len; i++)
        h5_close(COLUMN_AT(self, i)->dataset);
    h5_close(self->offsets_id);
    g_array_unref(self->columns);
    g_array_unref(self->schema);
    g_free(self->staged);
    g_free(self);
}

void h5_input_free(h5_input *self)
{
    g_ptr_array_unref(self->tables);
    for (size_t i = 0; i < G_N_ELEMENTS(self->events); i++)
        h5_close(self->events[i]);
    h5_close(self->file);
    g_string_chunk_free(self->names);
    g_free(self->attachment);
    g_free(self);
}

bool h5_input_damaged(const h5_input *self, const char *group, const char *name, const char *how, vsp_error **error)
{
    return h5_fail(error, VSP_ERROR_DATA, "%s: /%s/%s %s", self->path, group, name, how);
}

static bool has_length(hid_t dataset, uint64_t length)
{
    hsize_t shape[H5S_MAX_RANK];

    return dataset >= 0 && h5_type_of(dataset) && h5_shape(dataset, shape) == 1 && shape[0] == length;
}

static bool is_signed(hid_t dataset)
{
    g_auto(h5_id) type = H5Dget_type(dataset);

    return H5Tget_class(type) == H5T_INTEGER && H5Tget_sign(type) != H5T_SGN_NONE;
}

static bool open_events(h5_input *self, vsp_error **error)
{
    g_auto(h5_id) group = h5_open(self->file, "events", H5I_GROUP);
    hsize_t shape[H5S_MAX_RANK] = {0};
    double format = FILE_FORMAT;

    if (h5_get_number(self->file, "vesper_format", &format) && format > FILE_FORMAT)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s has format %g, which is newer than this Vesper's %d. Upgrade Vesper.", self->path,
                             format, FILE_FORMAT);
    if (group < 0)
        return h5_fail(error, VSP_ERROR_DATA, "%s has offsets as Vesper's output does, and no group /events",
                       self->path);
    for (uint32_t i = 0; i < G_N_ELEMENTS(self->events); i++) {
        const char *name = VSP_SCHEMA(vsp_event)->columns[i].name;
        self->events[i] = h5_open(group, name, H5I_DATASET);
        if (!i && self->events[i] >= 0)
            h5_shape(self->events[i], shape);
        if (!has_length(self->events[i], shape[0]))
            return h5_input_damaged(self, "events", name, "must have one value for each event", error);
        if (g_str_equal(name, "event") && h5_is_hollow(self->events[i]))
            return h5_input_damaged(self, "events", name, HOLLOW, error);
    }
    self->end = self->count = shape[0];
    self->has_signed_numbers = is_signed(self->events[NUMBERS]);
    return true;
}

bool h5_has_own_layout(hid_t file)
{
    g_autoptr(GPtrArray) groups = h5_members(file, H5I_GROUP);
    g_auto(h5_id) events = h5_open(file, "events", H5I_GROUP);
    H5G_info_t facts;
    bool has_ids = events >= 0 && H5Gget_info(events, &facts) >= 0 && facts.nlinks == VSP_SCHEMA(vsp_event)->count,
         has_offsets = false;

    for (uint32_t i = 0; has_ids && i < VSP_SCHEMA(vsp_event)->count; i++)
        has_ids = H5Lexists(events, VSP_SCHEMA(vsp_event)->columns[i].name, H5P_DEFAULT) > 0;
    for (guint i = 0; !has_offsets && i < groups->len; i++) {
        g_auto(h5_id) group = h5_open(file, groups->pdata[i], H5I_GROUP);
        has_offsets = H5Lexists(group, "offsets", H5P_DEFAULT) > 0;
    }
    return has_offsets || H5Aexists(file, "vesper_format") > 0 || has_ids;
}

h5_input *h5_input_open(hid_t file, const char *path, const vsp_stream *stream, vsp_error **error)
{
    h5_input *self = g_new0(h5_input, 1);

    self->path = path;
    self->file = file;
    self->stream = stream;
    self->tables = g_ptr_array_new_with_free_func(table_free);
    self->names = g_string_chunk_new(1 << 10);
    for (size_t i = 0; i < G_N_ELEMENTS(self->events); i++)
        self->events[i] = H5I_INVALID_HID;
    if (open_events(self, error))
        return self;
    h5_input_free(self);
    return NULL;
}

static bool add_column(h5_input *self, table *to, hid_t group, const char *name, vsp_error **error)
{
    column made = {h5_open(group, name, H5I_DATASET)};
    hsize_t shape[H5S_MAX_RANK], expected[3];

    g_array_append_val(to->columns, made);
    if (made.dataset < 0)
        return h5_input_damaged(self, to->name, name, "is missing", error);

    g_autofree char *reference = h5_get_text(made.dataset, "reference_into"),
                    *range = h5_get_text(made.dataset, "range_into");
    int rank = h5_shape(made.dataset, shape);
    vsp_column described = {g_string_chunk_insert(self->names, name), h5_type_of(made.dataset),
                            rank > 1 + !!range ? (uint32_t)shape[1] : 1};
    if (reference || range) {
        described.type = range ? VSP_RANGE : VSP_REFERENCE;
        described.target = g_string_chunk_insert(self->names, range ? range : reference);
    }
    if (!described.type || !described.length)
        return h5_input_damaged(self, to->name, name, "has a type that no column can have", error);
    if (h5_column_shape(&described, to->rows, expected) != rank ||
        memcmp(shape, expected, (size_t)rank * sizeof *shape) != 0)
        return h5_input_damaged(self, to->name, name, "doesn't have the rows that the offsets say", error);
    if (described.type == VSP_TEXT && h5_is_hollow(made.dataset))
        return h5_input_damaged(self, to->name, name, HOLLOW, error);
    to->row_bytes += vsp_type_size(described.type) * described.length;
    g_array_append_val(to->schema, described);
    return true;
}

/* The sink's order of columns, and then any that were added since. */
static GPtrArray *column_names(hid_t group)
{
    GPtrArray *names = h5_members(group, H5I_DATASET);
    g_autofree char *text = h5_get_text(group, "columns");
    g_auto(GStrv) order = g_strsplit(text ? text : "", "\n", -1);
    guint index, placed = 0;

    for (char **name = order; *name; name++) {
        if (g_ptr_array_find_with_equal_func(names, *name, g_str_equal, &index) && index >= placed)
            g_ptr_array_insert(names, (int)placed++, g_ptr_array_steal_index(names, index));
    }
    if (g_ptr_array_find_with_equal_func(names, "offsets", g_str_equal, &index))
        g_ptr_array_remove_index(names, index);
    return names;
}

table *h5_input_open_table(h5_input *self, const char *name, vsp_error **error)
{
    g_auto(h5_id) group = h5_open(self->file, name, H5I_GROUP);
    g_autoptr(GPtrArray) names = column_names(group);
    table *made = g_new0(table, 1);
    uint64_t first = 0;

    made->name = g_string_chunk_insert(self->names, name);
    made->offsets_id = h5_open(group, "offsets", H5I_DATASET);
    made->columns = g_array_new(false, false, sizeof(column));
    made->schema = g_array_new(false, false, sizeof(vsp_column));
    g_ptr_array_add(self->tables, made);
    bool fine = (has_length(made->offsets_id, self->count + 1) &&
                 h5_read(made->offsets_id, VSP_UINT64, self->count, 1, &made->rows) &&
                 h5_read(made->offsets_id, VSP_UINT64, 0, 1, &first)) ||
                h5_input_damaged(self, name, "offsets", "must have one more value than there are events", error);
    fine = fine && (!first || h5_input_damaged(self, name, "offsets",
                                               "must start at 0, or the first rows are of no event", error));
    for (guint i = 0; fine && i < names->len; i++)
        fine = add_column(self, made, group, names->pdata[i], error);
    return fine ? made : NULL;
}
