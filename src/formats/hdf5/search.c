#include "formats/hdf5/search.h"

#include "formats/hdf5/pandas.h"

enum {
    LISTED_PATHS = 20
};

found_kind h5_kind_of(hid_t object)
{
    if (H5Iget_type(object) == H5I_DATASET) {
        g_auto(h5_id) type = H5Dget_type(object);
        return H5Tget_class(type) == H5T_COMPOUND ? FOUND_RECORDS : FOUND_ARRAY;
    }
    if (H5Iget_type(object) != H5I_GROUP)
        return FOUND_NOTHING;

    g_autofree char *class = h5_get_text(object, "NX_class");
    if (class && g_str_equal(g_strstrip(class), "NXevent_data") && H5Lexists(object, "event_index", H5P_DEFAULT) > 0)
        return FOUND_PULSES;
    return is_pandas_frame(object) ? FOUND_FRAME : FOUND_GROUP;
}

typedef struct {
    GArray *objects;
    GHashTable *holders; /* the paths of groups that have arrays */
    char *frame;         /* the path of the latest, and a slash */
} searching;

static void clear_object(void *data)
{
    g_free(((found_object *)data)->path);
}

/* PyTables keeps the index of a table NAME in a group _i_NAME. */
static herr_t visit(hid_t file, const char *name, const H5O_info_t *facts G_GNUC_UNUSED, void *data)
{
    searching *self = data;
    g_autofree char *path = g_strconcat("/", g_str_equal(name, ".") ? "" : name, NULL);
    hsize_t shape[H5S_MAX_RANK];

    if (strstr(path, "/_i_") || (self->frame && g_str_has_prefix(path, self->frame)))
        return 0;

    g_auto(h5_id) object = H5Oopen(file, name, H5P_DEFAULT);
    const found_kind kind = object < 0 ? FOUND_NOTHING : h5_kind_of(object);
    if (kind == FOUND_ARRAY && h5_shape(object, shape) > 0)
        g_hash_table_add(self->holders, g_path_get_dirname(path));
    if (kind == FOUND_FRAME) {
        g_free(self->frame);
        self->frame = g_strconcat(path, "/", NULL);
    }
    if (kind != FOUND_NOTHING)
        g_array_append_vals(self->objects, &(found_object){g_steal_pointer(&path), kind}, 1);
    return object < 0 ? -1 : 0;
}

GArray *h5_search(hid_t file)
{
    g_autoptr(GArray) objects = g_array_new(false, false, sizeof(found_object));
    g_autoptr(GHashTable) holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    searching state = {objects, holders};

    g_array_set_clear_func(objects, clear_object);
    const herr_t outcome = H5Ovisit2(file, H5_INDEX_NAME, H5_ITER_INC, visit, &state, H5O_INFO_BASIC);
    g_free(state.frame);
    for (guint i = objects->len; i--;) {
        if (FOUND(objects, i)->kind == FOUND_GROUP && !g_hash_table_contains(holders, FOUND(objects, i)->path))
            g_array_remove_index(objects, i);
    }
    return outcome < 0 ? NULL : g_steal_pointer(&objects);
}

char *h5_list_paths(const GArray *objects)
{
    g_autoptr(GString) text = g_string_new(objects->len ? NULL : "none");

    for (guint i = 0; i < MIN(objects->len, LISTED_PATHS); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", FOUND(objects, i)->path);
    if (objects->len > LISTED_PATHS)
        g_string_append_printf(text, " and %u more", objects->len - LISTED_PATHS);
    return g_utf8_make_valid(text->str, -1);
}

/* A link that leads nowhere may stand for a column, so it isn't passed over in silence. */
static bool add_members(GPtrArray *columns, hid_t group, const vsp_stream *stream, vsp_error **error)
{
    g_autoptr(GPtrArray) names = h5_links(group);

    for (guint i = 0; names && i < names->len; i++) {
        g_auto(h5_id) member = H5Oopen(group, names->pdata[i], H5P_DEFAULT);
        H5L_info_t link;
        if (member < 0 && (H5Lget_info(group, names->pdata[i], &link, H5P_DEFAULT) < 0 || link.type == H5L_TYPE_HARD))
            return h5_give_cause(error);
        if (member < 0)
            h5_columns_add_unusable(columns, names->pdata[i], "is a link to something that can't be opened");
        else if (H5Iget_type(member) == H5I_DATASET && h5_kind_of(member) == FOUND_ARRAY)
            h5_columns_add(columns, member, names->pdata[i], stream);
    }
    return names || h5_give_cause(error);
}

void h5_add_inner_tables(GPtrArray *columns, hid_t group)
{
    g_autoptr(GPtrArray) names = h5_links(group);

    for (guint i = 0; names && i < names->len; i++) {
        g_auto(h5_id) member = H5Oopen(group, names->pdata[i], H5P_DEFAULT);
        const found_kind kind = member < 0 ? FOUND_NOTHING : h5_kind_of(member);
        if (kind != FOUND_NOTHING && kind != FOUND_ARRAY)
            h5_columns_add_unusable(columns, names->pdata[i],
                                    kind == FOUND_RECORDS ? "is a compound dataset (name it in the key `dataset`)"
                                                          : "is a group (name it in the key `dataset`)");
    }
}

static bool add_columns(GPtrArray *columns, hid_t file, const char *path, const vsp_stream *stream, vsp_error **error)
{
    g_autofree char *name = g_path_get_basename(path), *above = g_path_get_dirname(path);
    g_auto(h5_id) object = H5Oopen(file, path, H5P_DEFAULT);

    if (object < 0)
        return h5_give_cause(error);
    if (H5Iget_type(object) != H5I_DATASET)
        return is_pandas_frame(object) ? pandas_add_columns(columns, object, stream, error)
                                       : add_members(columns, object, stream, error);

    g_auto(h5_id) parent = H5Oopen(file, above, H5P_DEFAULT);
    if (g_str_equal(name, PANDAS_TABLE) && is_pandas_frame(parent))
        return pandas_add_columns(columns, parent, stream, error);
    h5_columns_add(columns, object, name, stream);
    return true;
}

GPtrArray *h5_table_columns(hid_t file, const char *path, const vsp_stream *stream, vsp_error **error)
{
    g_autoptr(GPtrArray) columns = h5_columns_new();

    if (!add_columns(columns, file, path, stream, error)) {
        vsp_error_prefix(error, "%s can't be read: ", path);
        return NULL;
    }
    for (guint i = 0; i < columns->len; i++) {
        if (H5_COLUMN(columns, i)->is_hollow)
            h5_column_refuse(H5_COLUMN(columns, i), HOLLOW);
    }
    return g_steal_pointer(&columns);
}
