/* A condition's tables from an HDF5 file. A dataset of several dimensions is a grid. */
#include "formats/hdf5/search.h"

static const vsp_item items[] =
    VSP_ITEMS(HELP("a group with a dataset for each column, a compound table, or an array"));

/* These make HDF5 read the bytes where they are. It would copy them twice. */
static void *lend(size_t size G_GNUC_UNUSED, H5FD_file_image_op_t why G_GNUC_UNUSED, void *bytes)
{
    return bytes;
}

static void *copy_nothing(void *to, const void *from G_GNUC_UNUSED, size_t size G_GNUC_UNUSED,
                          H5FD_file_image_op_t why G_GNUC_UNUSED, void *bytes G_GNUC_UNUSED)
{
    return to;
}

static herr_t free_nothing(void *memory G_GNUC_UNUSED, H5FD_file_image_op_t why G_GNUC_UNUSED,
                           void *bytes G_GNUC_UNUSED)
{
    return 0;
}

static void *share(void *bytes)
{
    return bytes;
}

static herr_t unshare_bytes(void *bytes G_GNUC_UNUSED)
{
    return 0;
}

static hid_t open_image(const vsp_payload_file *file, vsp_error **error)
{
    H5FD_file_image_callbacks_t lending = {lend,          copy_nothing,       NULL, free_nothing, share,
                                           unshare_bytes, (void *)file->bytes};
    g_auto(h5_id) access = H5Pcreate(H5P_FILE_ACCESS);
    hid_t opened = H5I_INVALID_HID;

    /* The name must be one that no file has. */
    if (file->size && h5_keep_chunks(access) && H5Pset_fapl_core(access, 1, false) >= 0 &&
        H5Pset_file_image_callbacks(access, &lending) >= 0 &&
        H5Pset_file_image(access, (void *)file->bytes, file->size) >= 0)
        opened = H5Fopen("/dev/null/payload", H5F_ACC_RDONLY, access);
    if (opened < 0)
        h5_fail(error, VSP_ERROR_DATA, "%s can't be opened as an HDF5 file", file->path);
    return opened;
}

typedef struct {
    const char *path;
    vsp_table *table;
    void **columns;
    int rank; /* of the first column */
    hsize_t shape[H5S_MAX_RANK];
} loading;

static bool start_table(loading *self, const char *name, vsp_error **error)
{
    uint32_t sizes[VSP_MAX_RANK];
    uint64_t rows = 1;

    if (self->rank > VSP_MAX_RANK)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s: \"%s\" has %d dimensions. A grid may have %d.", self->path,
                             name, self->rank, VSP_MAX_RANK);
    for (int i = 0; i < self->rank; i++) {
        sizes[i] = (uint32_t)MIN(self->shape[i], UINT32_MAX);
        rows = MIN(rows * sizes[i], UINT32_MAX);
    }
    if (!vsp_table_append(self->table, rows, self->columns, error))
        return vsp_error_prefix(error, "%s: ", self->path);
    return self->rank < 2 || vsp_table_set_shape(self->table, (uint32_t)self->rank, sizes, error);
}

/* How many of its dimensions are the grid's. The rest must make up one of the column's arrays, or it returns -1. */
static int grid_rank(const h5_column *from, const vsp_column *column)
{
    uint64_t length = (uint64_t)column->length * (column->type == VSP_RANGE ? 2 : 1);
    int rank = from->rank;

    for (; length > 1 && rank && from->shape[rank - 1] && length % from->shape[rank - 1] == 0; rank--)
        length /= from->shape[rank - 1];
    return length == 1 ? rank : -1;
}

static bool load_column(loading *self, const h5_column *from, uint32_t index, vsp_error **error)
{
    const vsp_column *column = &vsp_table_schema(self->table)->columns[index];
    const int rank = grid_rank(from, column);

    if (from->unusable)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s: \"%s\" %s.", self->path, from->name, from->unusable);
    if (rank < 0)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s: the last dimension of \"%s\" must be %u.", self->path,
                             from->name, column->type == VSP_RANGE ? 2 : column->length);
    if (!index) {
        self->rank = rank;
        memcpy(self->shape, from->shape, sizeof from->shape);
        if (!start_table(self, from->name, error))
            return false;
    }
    if (rank != self->rank || memcmp(from->shape, self->shape, (size_t)rank * sizeof *from->shape) != 0) {
        return vsp_error_set(error, VSP_ERROR_DATA, "%s: \"%s\" has another shape than \"%s\".", self->path, from->name,
                             vsp_table_schema(self->table)->columns->name);
    }

    g_autoptr(GStringChunk) texts = g_string_chunk_new(1 << 10);
    if (!h5_column_read(from, column->type, 0, *from->shape, self->columns[index], texts, error))
        return vsp_error_prefix(error, "%s: \"%s\" can't be read as %s: ", self->path, from->name,
                                vsp_type_name(column->type));
    h5_keep_text(self->table, column, self->columns[index], vsp_table_rows(self->table));
    return true;
}

/* An array by itself is the only column, whatever its name. */
static const h5_column *find_column(const GPtrArray *columns, found_kind kind, const vsp_schema *schema, uint32_t index)
{
    return kind == FOUND_ARRAY ? (schema->count == 1 ? columns->pdata[0] : NULL)
                               : h5_columns_find(columns, schema->columns[index].name);
}

static bool load_object(loading *self, hid_t file, found_object from, vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(self->table);
    g_autoptr(GPtrArray) columns = h5_table_columns(file, from.path, NULL, error);

    if (!columns)
        return vsp_error_prefix(error, "%s: ", self->path);
    for (uint32_t i = 0; i < schema->count; i++) {
        const h5_column *found = find_column(columns, from.kind, schema, i);
        g_autoptr(GString) list = g_string_new(NULL);
        for (guint k = 0; !found && k < columns->len; k++)
            g_string_append_printf(list, "%s%s", k ? ", " : "", H5_COLUMN(columns, k)->name);
        if (!found)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s has no dataset \"%s\" for table \"%s\". It has %s.",
                                 self->path, schema->columns[i].name, schema->name,
                                 list->len ? list->str : "none there");
        if (!load_column(self, found, i, error))
            return false;
    }
    return true;
}

static bool has_columns(hid_t file, found_object object, const vsp_schema *schema)
{
    g_autoptr(GPtrArray) columns = h5_table_columns(file, object.path, NULL, NULL);
    bool has = columns != NULL;

    for (uint32_t i = 0; has && i < schema->count; i++)
        has = find_column(columns, object.kind, schema, i) != NULL;
    return has;
}

/* How well an object of the file suits a table, from the worst to the best. */
typedef enum {
    SUITS_NOT,
    IS_ANY_ARRAY,
    HAS_COLUMNS,
    HAS_NAME,
    IS_ROOT
} suitability;

static suitability rate(hid_t file, found_object object, const vsp_schema *schema, bool only)
{
    const bool is_named = g_str_equal(strrchr(object.path, '/') + 1, schema->name);

    if (!is_named && only && object.kind == FOUND_ARRAY)
        return schema->count == 1 ? IS_ANY_ARRAY : SUITS_NOT;
    if ((!is_named && !only) || !has_columns(file, object, schema))
        return SUITS_NOT;
    return is_named ? HAS_NAME : g_str_equal(object.path, "/") ? IS_ROOT : HAS_COLUMNS;
}

static void keep_most_suitable(GArray *objects, hid_t file, const vsp_schema *schema, bool only)
{
    suitability best = IS_ANY_ARRAY;

    for (guint i = objects->len; i--;) {
        const suitability own = rate(file, *FOUND(objects, i), schema, only);
        if (own < best)
            g_array_remove_index(objects, i);
        else if (own > best)
            g_array_set_size(objects, i + 1);
        best = MAX(best, own);
    }
}

/* Sets `found` unless the file has nothing for the table. */
static bool load_from(loading *self, hid_t file, bool only, bool *found, vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(self->table);
    g_autofree char *path = g_strconcat("/", schema->name, NULL);
    g_auto(h5_id) named = h5_open(file, schema->name, H5I_GROUP);
    g_autoptr(GArray) objects = named < 0 ? h5_search(file) : NULL;

    *found = true;
    if (named >= 0)
        return load_object(self, file, (found_object){path, FOUND_GROUP}, error);
    if (!objects)
        return h5_fail(error, VSP_ERROR_DATA, "%s is damaged", self->path);

    g_autofree char *all = h5_list_paths(objects);
    keep_most_suitable(objects, file, schema, only);
    if (objects->len == 1)
        return load_object(self, file, *FOUND(objects, 0), error);

    g_autofree char *several = h5_list_paths(objects);
    *found = objects->len || only;
    if (objects->len)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s has no dataset named as the table \"%s\" or its columns alone. It could be any of %s. "
                             "A factory chooses one as `in.NAME = CONDITION.DATASET`.",
                             self->path, schema->name, several);
    return !only || vsp_error_set(error, VSP_ERROR_DATA,
                                  "%s has no place with all the columns of table \"%s\", such as \"%s\". It has %s.",
                                  self->path, schema->name, schema->count ? schema->columns->name : "", all);
}

static bool load_h5(const vsp_payload_file *files, size_t count, bool only, vsp_table *table, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    const vsp_schema *schema = vsp_table_schema(table);
    g_autofree void **columns = g_new0(void *, schema->count + 1);
    bool found = false;

    for (size_t i = 0; i < count && !found; i++) {
        g_auto(h5_id) file = open_image(&files[i], error);
        if (file < 0 || !load_from(&(loading){files[i].path, table, columns}, file, only && count == 1, &found, error))
            return false;
    }
    return found || vsp_error_set(error, VSP_ERROR_DATA,
                                  "%s has no group or dataset \"%s\", for the payload's table of that name.",
                                  files->path, schema->name);
}

static bool check_h5(const vsp_payload_file *file, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    g_auto(h5_id) opened = open_image(file, error);

    return opened >= 0;
}

static const vsp_format_type hdf5_payload = {sizeof hdf5_payload, "hdf5", items, READ_EXTENSIONS, load_h5, check_h5};
VSP_REGISTER(VSP_KIND_FORMAT, hdf5_payload);
