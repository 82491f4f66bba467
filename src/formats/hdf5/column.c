#include "formats/hdf5/column.h"

enum {
    DEEPEST_MEMBER = 16
};

/* What the columns of one dataset share. */
typedef struct shared_dataset {
    hid_t id;
    slab_cache *slabs; /* NULL if it has parts of variable size, or can't be read */
} shared_dataset;

static void clear_dataset(void *data)
{
    shared_dataset *self = data;

    g_clear_pointer(&self->slabs, slab_cache_free);
    h5_close(self->id);
}

static void column_free(void *data)
{
    h5_column *self = data;

    h5_close(self->stored);
    h5_close(self->picking);
    if (self->dataset)
        g_rc_box_release_full(self->dataset, clear_dataset);
    g_free(self->unusable);
    g_free(self->name);
    g_free(self);
}

GPtrArray *h5_columns_new(void)
{
    return g_ptr_array_new_with_free_func(column_free);
}

h5_column *h5_columns_find(const GPtrArray *columns, const char *name)
{
    for (guint i = 0; i < columns->len; i++) {
        if (g_str_equal(H5_COLUMN(columns, i)->name, name))
            return H5_COLUMN(columns, i);
    }
    return NULL;
}

void h5_column_refuse(h5_column *self, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    self->unusable = self->unusable ? self->unusable : g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

h5_column *h5_columns_add_alias(GPtrArray *columns, const h5_column *model, const char *name)
{
    h5_column *made = g_memdup2(model, sizeof *model);

    made->name = g_utf8_make_valid(name, -1);
    made->unusable = g_strdup(model->unusable);
    made->dataset = model->dataset ? g_rc_box_acquire(model->dataset) : NULL;
    made->stored = model->stored < 0 ? H5I_INVALID_HID : H5Tcopy(model->stored);
    made->picking = model->picking < 0 ? H5I_INVALID_HID : H5Tcopy(model->picking);
    g_ptr_array_add(columns, made);
    return made;
}

/* Such a type has another size in the file than in memory. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as HDF5 has gone to open it */
static bool is_variable(hid_t type)
{
    const H5T_class_t kind = H5Tget_class(type);
    g_auto(h5_id) element = kind == H5T_ARRAY ? H5Tget_super(type) : H5I_INVALID_HID;

    for (int i = kind == H5T_COMPOUND ? H5Tget_nmembers(type) : 0; i > 0; i--) {
        g_auto(h5_id) member = H5Tget_member_type(type, (unsigned)i - 1);
        if (is_variable(member))
            return true;
    }
    return kind == H5T_ARRAY ? is_variable(element)
                             : kind == H5T_VLEN || kind == H5T_REFERENCE || H5Tis_variable_str(type) > 0;
}

/* h5py stores truth values as an enumeration, and PyTables as a bit field. Any other enumeration gives its numbers. */
static hid_t plain_type(hid_t type)
{
    const H5T_class_t kind = H5Tget_class(type);

    if (kind == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 &&
        H5Tget_member_index(type, "TRUE") >= 0)
        return H5Tcopy(H5T_NATIVE_UINT8);
    if (kind != H5T_BITFIELD)
        return kind == H5T_ENUM ? H5Tget_super(type) : H5Tcopy(type);

    const hid_t number = H5Tcopy(H5T_STD_U64LE);
    H5Tset_size(number, H5Tget_size(type));
    H5Tset_order(number, H5Tget_order(type));
    return number;
}

static void set_value_type(h5_column *self, hid_t type)
{
    const H5T_class_t kind = H5Tget_class(type);

    self->stored = plain_type(type);
    self->value_bytes = H5Tget_size(type);
    self->type = h5_nearest_type(self->stored);
    if (kind == H5T_VLEN || kind == H5T_COMPOUND)
        h5_column_refuse(self, kind == H5T_VLEN ? "holds lists of varying length" : "holds arrays of records");
    if (!self->type || (kind == H5T_FLOAT && H5Tget_size(type) > sizeof(double)))
        h5_column_refuse(self, "has a type that no column can have");

    g_auto(h5_id) native = self->type ? h5_type(self->type) : H5I_INVALID_HID;
    self->is_plain = self->type && H5Tequal(native, self->stored) > 0;
}

/* Takes the dimensions of any arrays, and then the type of their elements. */
static void set_type(h5_column *self, hid_t type)
{
    g_auto(h5_id) value = H5Tcopy(type);
    uint64_t bytes = H5Tget_size(type);

    for (int i = 1; i < self->rank; i++)
        bytes *= self->shape[i];
    self->part.size = H5Tget_size(type);
    while (H5Tget_class(value) == H5T_ARRAY && MAX(self->rank, 1) + H5Tget_array_ndims(value) <= H5S_MAX_RANK) {
        const hid_t array = value;
        self->rank = MAX(self->rank, 1);
        self->rank += H5Tget_array_dims2(array, self->shape + self->rank);
        value = H5Tget_super(array);
        h5_close(array);
    }
    set_value_type(self, value);
    self->length = bytes / MAX(self->value_bytes, 1);
    if (!self->length || self->part.offset + self->part.size > self->part.stride)
        h5_column_refuse(self, "has no values in a row");
}

/* The members that lead from a dataset's type to a column's. */
typedef struct {
    char *names[DEEPEST_MEMBER + 1];
    int depth;
} member_path;

static hid_t pick_member(const member_path *path, hid_t type)
{
    hid_t picked = H5Tcopy(type);

    for (int i = path->depth; i--;) {
        g_auto(h5_id) inner = picked;
        picked = H5Tcreate(H5T_COMPOUND, H5Tget_size(inner));
        H5Tinsert(picked, path->names[i], 0, inner);
    }
    return picked;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_MEMBER */
static void add_members(GPtrArray *columns, const h5_column *model, hid_t type, size_t offset, member_path *path)
{
    const bool has_members = H5Tget_class(type) == H5T_COMPOUND && path->depth < DEEPEST_MEMBER;

    for (int i = 0, count = has_members ? H5Tget_nmembers(type) : 0; i < count; i++) {
        g_auto(h5_id) member = H5Tget_member_type(type, (unsigned)i);
        path->names[path->depth++] = H5Tget_member_name(type, (unsigned)i);
        if (path->names[path->depth - 1])
            add_members(columns, model, member, offset + H5Tget_member_offset(type, (unsigned)i), path);
        H5free_memory(g_steal_pointer(&path->names[--path->depth]));
    }
    if (has_members)
        return;

    g_autofree char *joined = g_strjoinv("_", path->names);
    h5_column *made = h5_columns_add_alias(columns, model, path->depth ? joined : model->name);
    made->part.offset = offset;
    set_type(made, type);
    if (!made->unusable && !model->dataset->slabs)
        made->picking = pick_member(path, type);
}

/* A virtual dataset reads as its fill value where a part is missing. */
static char *find_missing_part(hid_t dataset)
{
    g_auto(h5_id) making = H5Dget_create_plist(dataset);
    char own[PATH_MAX] = "", file[PATH_MAX], name[PATH_MAX];
    size_t count = 0;

    if (H5Pget_layout(making) != H5D_VIRTUAL || H5Pget_virtual_count(making, &count) < 0)
        return NULL;
    H5Fget_name(dataset, own, sizeof own);

    g_autofree char *folder = g_path_get_dirname(own);
    for (size_t i = 0; i < count; i++) {
        if (H5Pget_virtual_filename(making, i, file, sizeof file) < 0 ||
            H5Pget_virtual_dsetname(making, i, name, sizeof name) < 0 || strchr(file, '%') || strchr(name, '%'))
            continue;
        g_autofree char *base = g_path_get_basename(file);
        g_autofree char *beside = g_build_filename(folder, g_path_is_absolute(file) ? base : file, NULL);
        g_auto(h5_id) holder = g_str_equal(file, ".") ? H5Iget_file_id(dataset)
                                                      : H5Fopen(g_file_test(file, G_FILE_TEST_EXISTS) ? file : beside,
                                                                H5F_ACC_RDONLY, H5P_DEFAULT);
        g_auto(h5_id) part = holder < 0 ? H5I_INVALID_HID : H5Dopen2(holder, name, H5P_DEFAULT);
        if (part < 0)
            return g_strdup_printf("has its values in %s of %s, which can't be opened", name, file);
    }
    return NULL;
}

void h5_columns_add(GPtrArray *columns, hid_t dataset, const char *name, const vsp_stream *stream)
{
    g_auto(h5_id) type = H5Dget_type(dataset);
    g_autofree char *unusable = find_missing_part(dataset);
    h5_column model = {(char *)name,
                       unusable,
                       h5_is_hollow(dataset),
                       .dataset = g_rc_box_new0(shared_dataset),
                       .stored = H5I_INVALID_HID,
                       .picking = H5I_INVALID_HID};
    size_t row_bytes = model.part.stride = H5Tget_size(type);

    H5Iinc_ref(model.dataset->id = dataset);
    model.rank = h5_shape(dataset, model.shape);
    for (int i = 1; i < model.rank; i++) {
        if (!g_size_checked_mul(&row_bytes, row_bytes, model.shape[i]))
            model.unusable = HOLLOW;
    }
    if (model.rank < 0)
        model.unusable = "is damaged";
    if (!model.unusable && row_bytes && !is_variable(type))
        model.dataset->slabs = slab_cache_new(dataset, stream, *model.shape, row_bytes);
    add_members(columns, &model, type, 0, &(member_path){0});
    g_rc_box_release_full(model.dataset, clear_dataset);
}

h5_column *h5_columns_add_unusable(GPtrArray *columns, const char *name, const char *why)
{
    return h5_columns_add_alias(
        columns, &(h5_column){.unusable = (char *)why, .stored = H5I_INVALID_HID, .picking = H5I_INVALID_HID}, name);
}

h5_column *h5_columns_add_element(GPtrArray *columns, const h5_column *array, uint64_t element, const char *name)
{
    h5_column *made = h5_columns_add_alias(columns, array, name);

    made->rank = 1;
    made->length = 1;
    if (!array->unusable && !array->dataset->slabs)
        h5_column_refuse(made, "is in a table with values of varying length");
    if (made->unusable)
        return made;
    made->part.size = made->value_bytes;
    made->part.offset += element * made->part.size;
    made->part.stride *= array->length * made->part.size / array->part.size;
    return made;
}

static bool read_stored(const h5_column *self, uint64_t first, uint64_t rows, void *to, vsp_error **error)
{
    if (self->dataset->slabs)
        return slab_cache_read(self->dataset->slabs, first, rows, self->part, to, error);

    g_autoptr(h5_lock) held = h5_enter();
    return h5_read_rows(self->dataset->id, self->picking, first, rows, to) || h5_give_cause(error);
}

static bool keep_text(const h5_column *self, const char *chars, size_t length, GStringChunk *texts, vsp_text *to,
                      vsp_error **error)
{
    *to = (vsp_text){g_string_chunk_insert_len(texts, chars, (gssize)length)};
    if (!g_utf8_validate_len(chars, length, NULL))
        return vsp_error_set(error, VSP_ERROR_DATA, "a text isn't UTF-8.");
    return g_strcmp0(to->chars, self->missing) != 0 ||
           vsp_error_set(error, VSP_ERROR_DATA, "a value is missing, and a column has no nulls.");
}

static bool convert_texts(const h5_column *self, char *raw, size_t count, vsp_text *to, GStringChunk *texts,
                          vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    const bool is_pointed_to = H5Tis_variable_str(self->stored) > 0;
    const bool has_spaces_after = H5Tget_strpad(self->stored) == H5T_STR_SPACEPAD;
    bool fine = true;

    if (!is_pointed_to)
        g_clear_pointer(&held, g_rec_mutex_locker_free);
    for (size_t i = 0; i < count; i++) {
        char *chars = is_pointed_to ? ((char **)raw)[i] : raw + i * self->value_bytes;
        size_t length = !chars ? 0 : is_pointed_to ? strlen(chars) : strnlen(chars, self->value_bytes);
        while (has_spaces_after && length && chars[length - 1] == ' ')
            length--;
        fine = fine && keep_text(self, chars ? chars : "", length, texts, &to[i], error);
        if (is_pointed_to)
            H5free_memory(chars);
    }
    return fine;
}

static bool convert_numbers(const h5_column *self, vsp_type type, char *raw, size_t count, void *to, vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();

    if (!h5_convert(self->stored, type, raw, count))
        return h5_give_cause(error);
    memcpy(to, raw, count * vsp_type_size(type));
    return true;
}

bool h5_column_read(const h5_column *self, vsp_type type, uint64_t first, uint64_t rows, void *to, GStringChunk *texts,
                    vsp_error **error)
{
    type = type == VSP_REFERENCE || type == VSP_RANGE ? VSP_UINT32 : type;
    if (!rows)
        return true;
    if (self->unusable)
        return vsp_error_set(error, VSP_ERROR_DATA, "it %s.", self->unusable);
    if ((type == VSP_TEXT) != (self->type == VSP_TEXT))
        return vsp_error_set(error, VSP_ERROR_DATA, "it holds %s.", type == VSP_TEXT ? "numbers" : "text");
    if (type == self->type && self->is_plain && type != VSP_TEXT)
        return read_stored(self, first, rows, to, error);

    const size_t count = rows * self->length;
    g_autofree char *raw = g_try_malloc0_n(count, MAX(self->value_bytes, vsp_type_size(type)));
    if (!raw)
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for its values.");
    return read_stored(self, first, rows, raw, error) &&
           (type == VSP_TEXT ? convert_texts(self, raw, count, to, texts, error)
                             : convert_numbers(self, type, raw, count, to, error));
}
