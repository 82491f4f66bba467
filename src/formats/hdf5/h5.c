#include "formats/hdf5/h5.h"

#include <float.h>

static GMutex lock;
static char reason[200];
static bool has_misread;

static herr_t take_reason(unsigned depth, const H5E_error2_t *entry, void *data G_GNUC_UNUSED)
{
    const char *system = strstr(entry->desc, "error message = '");

    has_misread |= !depth && system && entry->min_num == H5E_READERROR;
    if (!depth && !*reason) {
        g_strlcpy(reason, system ? strchr(system, '\'') + 1 : entry->desc, sizeof reason);
        reason[strcspn(reason, system ? "'" : "\n")] = 0;
    }
    return 0;
}

/* In place of printing, and before later calls clear the stack. */
static herr_t note_failure(hid_t stack, void *data G_GNUC_UNUSED)
{
    return H5Ewalk2(stack, H5E_WALK_UPWARD, take_reason, NULL);
}

GMutexLocker *h5_enter(void)
{
    GMutexLocker *held = g_mutex_locker_new(&lock);

    /* HDF5's own clean-up at exit crashes on a file that it has failed to close. */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, note_failure, NULL);
    *reason = 0;
    has_misread = false;
    return held;
}

bool h5_has_misread(void)
{
    return has_misread;
}

bool h5_fail(vsp_error **error, vsp_error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return vsp_error_set(error, code, "%s%s%s.", message, *reason ? ": " : "", reason);
}

void h5_close(hid_t id)
{
    if (id >= 0)
        H5Idec_ref(id);
}

int h5_column_shape(const vsp_column *column, hsize_t rows, hsize_t shape[3])
{
    int rank = 0;

    shape[rank++] = rows;
    if (column->length > 1)
        shape[rank++] = column->length;
    if (column->type == VSP_RANGE)
        shape[rank++] = 2;
    return rank;
}

hid_t h5_type(vsp_type type)
{
    const hid_t natives[] = {H5T_NATIVE_INT8,  H5T_NATIVE_UINT8,  H5T_NATIVE_INT16, H5T_NATIVE_UINT16,
                             H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64, H5T_NATIVE_UINT64,
                             H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_C_S1,         H5T_NATIVE_UINT32,
                             H5T_NATIVE_UINT32};
    hid_t copy = H5Tcopy(natives[type - VSP_INT8]);

    if (type == VSP_TEXT) {
        H5Tset_size(copy, H5T_VARIABLE);
        H5Tset_cset(copy, H5T_CSET_UTF8);
    }
    return copy;
}

vsp_type h5_type_of(hid_t dataset)
{
    g_auto(h5_id) type = H5Dget_type(dataset);
    size_t size = H5Tget_size(type);

    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_ENUM:
        return size > 8 ? 0
                        : (vsp_type)(VSP_INT8 + 2 * (size > 1 ? g_bit_storage(size - 1) : 0) +
                                     (H5Tget_sign(type) == H5T_SGN_NONE));
    case H5T_FLOAT:
        return size <= 4 ? VSP_FLOAT : VSP_DOUBLE;
    case H5T_STRING:
        return VSP_TEXT;
    default:
        return 0;
    }
}

/* Whether a real type would round an integer of over 32 bits. A float is expected to round smaller ones. */
static bool rounds_wide_integer(hid_t from, hid_t to, const void *value)
{
    uint64_t bits;

    if (H5Tget_class(from) != H5T_INTEGER || H5Tget_size(from) != sizeof bits)
        return false;
    memcpy(&bits, value, sizeof bits);
    bits = H5Tget_order(from) == H5T_ORDER_BE ? GUINT64_FROM_BE(bits) : GUINT64_FROM_LE(bits);
    bits = H5Tget_sign(from) != H5T_SGN_NONE && (int64_t)bits < 0 ? -bits : bits;
    return bits > UINT32_MAX &&
           bits >> __builtin_ctzll(bits) >> (H5Tget_size(to) == sizeof(float) ? FLT_MANT_DIG : DBL_MANT_DIG);
}

static H5T_conv_ret_t refuse_loss(H5T_conv_except_t kind, hid_t from, hid_t to, void *value, void *result G_GNUC_UNUSED,
                                  void *data G_GNUC_UNUSED)
{
    if (kind == H5T_CONV_EXCEPT_PRECISION && rounds_wide_integer(from, to, value)) {
        g_strlcpy(reason, "a 64-bit integer would lose digits", sizeof reason);
        return H5T_CONV_ABORT;
    }
    if (H5Tget_class(to) == H5T_FLOAT && kind != H5T_CONV_EXCEPT_RANGE_HI && kind != H5T_CONV_EXCEPT_RANGE_LOW)
        return H5T_CONV_UNHANDLED;
    if (H5Tget_class(to) == H5T_FLOAT && H5Tget_size(from) == sizeof(double) && isinf(*(double *)value))
        return H5T_CONV_UNHANDLED;
    g_strlcpy(reason, "a value doesn't fit that type", sizeof reason);
    return H5T_CONV_ABORT;
}

static bool read_text(hid_t dataset, hid_t memory, hid_t part, vsp_text *to, GStringChunk *texts)
{
    g_auto(h5_id) type = H5Dget_type(dataset);
    size_t count = (size_t)H5Sget_select_npoints(part), size = H5Tget_size(type);
    bool variable = H5Tis_variable_str(type) > 0;
    g_autofree char *raw = g_try_malloc0_n(count + 1, variable ? sizeof(char *) : size);

    if (!raw || H5Tget_class(type) != H5T_STRING || H5Dread(dataset, type, memory, part, H5P_DEFAULT, raw) < 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        char *text = variable ? ((char **)raw)[i] : raw + i * size;
        g_autofree char *valid = g_utf8_make_valid(text ? text : "", variable ? -1 : (gssize)strnlen(text, size));
        to[i] = (vsp_text){g_string_chunk_insert(texts, valid)};
        if (variable)
            H5free_memory(text);
    }
    return true;
}

/* Making such a list takes longer than a small read. */
static hid_t lossless_transfer(void)
{
    static hid_t list = H5I_INVALID_HID;

    if (H5Iget_type(list) != H5I_GENPROP_LST)
        H5Pset_type_conv_cb(list = H5Pcreate(H5P_DATASET_XFER), refuse_loss, NULL);
    return list;
}

bool h5_read(hid_t dataset, vsp_type type, hsize_t first, hsize_t rows, void *to, GStringChunk *texts)
{
    hsize_t start[H5S_MAX_RANK] = {first}, shape[H5S_MAX_RANK];
    int rank = h5_shape(dataset, shape);
    g_auto(h5_id) part = H5Dget_space(dataset), native = h5_type(type);

    shape[0] = rows;
    if (rank < 0 || !rows)
        return rank >= 0;
    g_auto(h5_id) memory = H5Screate_simple(rank, shape, NULL);
    if (rank && H5Sselect_hyperslab(part, H5S_SELECT_SET, start, NULL, shape, NULL) < 0)
        return false;
    return type == VSP_TEXT ? read_text(dataset, memory, part, to, texts)
                            : H5Dread(dataset, native, memory, part, lossless_transfer(), to) >= 0;
}

void h5_keep_text(vsp_table *table, const vsp_column *column, void *values, size_t rows)
{
    vsp_text *texts = values;

    for (size_t i = 0; column->type == VSP_TEXT && i < rows * column->length; i++)
        texts[i] = vsp_table_keep_text(table, texts[i].chars, strlen(texts[i].chars));
}

bool h5_set_number(hid_t object, const char *name, vsp_type type, const void *value)
{
    g_auto(h5_id) native = h5_type(type), one = H5Screate(H5S_SCALAR);
    g_auto(h5_id) attribute = H5Acreate2(object, name, native, one, H5P_DEFAULT, H5P_DEFAULT);

    return attribute >= 0 && H5Awrite(attribute, native, value) >= 0;
}

bool h5_set_text(hid_t object, const char *name, const char *text)
{
    return h5_set_number(object, name, VSP_TEXT, &text);
}

static bool get_attribute(hid_t object, const char *name, vsp_type type, void *value)
{
    g_auto(h5_id) attribute = H5Aexists(object, name) > 0 ? H5Aopen(object, name, H5P_DEFAULT) : H5I_INVALID_HID;

    if (attribute < 0)
        return false;
    g_auto(h5_id) native = h5_type(type), space = H5Aget_space(attribute);
    bool found = H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, native, value) >= 0;
    *reason = 0;
    return found;
}

char *h5_get_text(hid_t object, const char *name)
{
    char *text = NULL, *copy = get_attribute(object, name, VSP_TEXT, &text) ? g_strdup(text) : NULL;

    H5free_memory(text);
    return copy;
}

bool h5_get_number(hid_t object, const char *name, double *value)
{
    return get_attribute(object, name, VSP_DOUBLE, value);
}

hid_t h5_open(hid_t group, const char *name, H5I_type_t kind)
{
    hid_t found = H5Lexists(group, name, H5P_DEFAULT) > 0 ? H5Oopen(group, name, H5P_DEFAULT) : H5I_INVALID_HID;

    if (found < 0 || H5Iget_type(found) == kind)
        return found;
    h5_close(found);
    return H5I_INVALID_HID;
}

GPtrArray *h5_members(hid_t group, H5I_type_t kind)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    H5G_info_t facts = {.nlinks = 0};
    char name[1024];

    H5Gget_info(group, &facts);
    for (hsize_t i = 0; i < facts.nlinks; i++) {
        if (H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, i, name, sizeof name, H5P_DEFAULT) < 0)
            break;
        g_auto(h5_id) member = h5_open(group, name, kind);
        if (member >= 0)
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}

int h5_shape(hid_t dataset, hsize_t shape[H5S_MAX_RANK])
{
    g_auto(h5_id) space = H5Dget_space(dataset);

    shape[0] = H5Sget_simple_extent_type(space) == H5S_SCALAR;
    return H5Sget_simple_extent_dims(space, shape, NULL);
}
