#include "formats/hdf5/h5.h"

#include <float.h>

#include "formats/hdf5/filters.h"

enum {
    KEPT_CHUNKS = 3 /* of each dataset */
};

static GRecMutex lock;
static char reason[200];
/* Why the system has failed a read. Calls that only look for something clear `reason`, but not this. */
static char misread[sizeof reason];

static herr_t take_reason(unsigned depth, const H5E_error2_t *entry, void *data G_GNUC_UNUSED)
{
    const char *system = strstr(entry->desc, "error message = '");

    if (!depth && system && entry->min_num == H5E_READERROR) {
        g_strlcpy(misread, strchr(system, '\'') + 1, sizeof misread);
        misread[strcspn(misread, "'")] = 0;
    }
    if ((!depth && !*reason) || g_str_has_prefix(entry->desc, "required filter")) {
        g_strlcpy(reason, system ? strchr(system, '\'') + 1 : entry->desc, sizeof reason);
        reason[strcspn(reason, system ? "'" : "\n")] = 0;
    }
    if (!depth && g_str_has_prefix(entry->desc, "bad version number") && !strchr(reason, ','))
        g_strlcat(reason,
                  ", unless its format is newer than HDF5 " G_STRINGIFY(H5_VERS_MAJOR) "." G_STRINGIFY(
                      H5_VERS_MINOR) " reads",
                  sizeof reason);
    return 0;
}

/* In place of printing, and before later calls clear the stack. */
static herr_t note_failure(hid_t stack, void *data G_GNUC_UNUSED)
{
    return H5Ewalk2(stack, H5E_WALK_UPWARD, take_reason, NULL);
}

h5_lock *h5_enter(void)
{
    h5_lock *held = g_rec_mutex_locker_new(&lock);

    /* HDF5's own clean-up at exit crashes on a file that it has failed to close. */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, note_failure, NULL);
    *reason = *misread = 0;
    return held;
}

bool h5_has_misread(void)
{
    return *misread;
}

bool h5_fail(vsp_error **error, vsp_error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    const char *cause = *misread ? misread : reason;
    return vsp_error_set(error, code, "%s%s%s.", message, *cause ? ": " : "", cause);
}

bool h5_give_cause(vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DATA, "%s.", *reason ? reason : "HDF5 gives no reason");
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

vsp_type h5_nearest_type(hid_t type)
{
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

vsp_type h5_type_of(hid_t dataset)
{
    g_auto(h5_id) type = H5Dget_type(dataset);

    return h5_nearest_type(type);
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

/* Making such a list takes longer than a small read. */
static hid_t lossless_transfer(void)
{
    static hid_t list = H5I_INVALID_HID;

    if (H5Iget_type(list) != H5I_GENPROP_LST)
        H5Pset_type_conv_cb(list = H5Pcreate(H5P_DATASET_XFER), refuse_loss, NULL);
    return list;
}

/* HDF5's own reason would be about the folders in which it has looked. */
static void blame_missing_filter(hid_t making)
{
    for (int i = 0; i < H5Pget_nfilters(making); i++) {
        char name[40] = "";
        const H5Z_filter_t id = H5Pget_filter2(making, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(id) > 0)
            continue;
        g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS " _-", '\n')[strcspn(name, "\n")] = 0;
        g_snprintf(reason, sizeof reason,
                   "it needs HDF5's filter %d%s%s%s. Install its plugin, and set HDF5_PLUGIN_PATH to that folder", id,
                   *name ? " (" : "", name, *name ? ")" : "");
    }
}

bool h5_read_rows(hid_t dataset, hid_t type, hsize_t first, hsize_t rows, void *to)
{
    hsize_t start[H5S_MAX_RANK] = {first}, shape[H5S_MAX_RANK];
    int rank = h5_shape(dataset, shape);
    g_auto(h5_id) part = H5Dget_space(dataset), making = H5Dget_create_plist(dataset);

    shape[0] = rows;
    if (rank < 0 || !rows)
        return rank >= 0;
    g_auto(h5_id) memory = H5Screate_simple(rank, shape, NULL);
    if (rank && H5Sselect_hyperslab(part, H5S_SELECT_SET, start, NULL, shape, NULL) < 0)
        return false;
    filters_offer(making);
    *reason = 0;
    if (H5Dread(dataset, type, memory, part, lossless_transfer(), to) >= 0)
        return true;
    blame_missing_filter(making);
    return false;
}

bool h5_read(hid_t dataset, vsp_type type, hsize_t first, hsize_t rows, void *to)
{
    g_auto(h5_id) native = h5_type(type);

    return h5_read_rows(dataset, native, first, rows, to);
}

bool h5_convert(hid_t from, vsp_type to, void *values, size_t count)
{
    g_auto(h5_id) native = h5_type(to);

    return H5Tconvert(from, native, count, values, NULL, lossless_transfer()) >= 0;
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

/* H5I_INVALID_HID unless it has one value. */
static hid_t open_attribute(hid_t object, const char *name)
{
    const hid_t attribute = H5Aexists(object, name) > 0 ? H5Aopen(object, name, H5P_DEFAULT) : H5I_INVALID_HID;
    g_auto(h5_id) space = attribute < 0 ? H5I_INVALID_HID : H5Aget_space(attribute);

    if (attribute >= 0 && H5Sget_simple_extent_npoints(space) == 1)
        return attribute;
    h5_close(attribute);
    return H5I_INVALID_HID;
}

char *h5_get_text(hid_t object, const char *name)
{
    g_auto(h5_id) attribute = open_attribute(object, name);
    g_auto(h5_id) type = attribute < 0 ? H5I_INVALID_HID : H5Aget_type(attribute);
    char *text = NULL;

    if (attribute < 0 || H5Tget_class(type) != H5T_STRING)
        return NULL;
    if (H5Tis_variable_str(type) <= 0) {
        g_autofree char *fixed = g_try_malloc0(H5Tget_size(type) + 1);
        return fixed && H5Aread(attribute, type, fixed) >= 0 ? g_steal_pointer(&fixed) : NULL;
    }

    char *copy = H5Aread(attribute, type, (void *)&text) >= 0 ? g_strdup(text) : NULL;
    H5free_memory(text);
    return copy;
}

bool h5_get_number(hid_t object, const char *name, double *value)
{
    g_auto(h5_id) attribute = open_attribute(object, name);
    const bool found = attribute >= 0 && H5Aread(attribute, H5T_NATIVE_DOUBLE, value) >= 0;

    *reason = 0;
    return found;
}

hid_t h5_open(hid_t group, const char *name, H5I_type_t kind)
{
    hid_t found = H5Lexists(group, name, H5P_DEFAULT) > 0 ? H5Oopen(group, name, H5P_DEFAULT) : H5I_INVALID_HID;

    if (found < 0 || H5Iget_type(found) == kind)
        return found;
    h5_close(found);
    return H5I_INVALID_HID;
}

static herr_t add_link(hid_t group G_GNUC_UNUSED, const char *name, const H5L_info_t *facts G_GNUC_UNUSED, void *names)
{
    g_ptr_array_add(names, g_strdup(name));
    return 0;
}

GPtrArray *h5_links(hid_t group)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    return H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, add_link, names) < 0 ? NULL : g_steal_pointer(&names);
}

GPtrArray *h5_members(hid_t group, H5I_type_t kind)
{
    GPtrArray *names = h5_links(group);

    for (guint i = names ? names->len : 0; i--;) {
        g_auto(h5_id) member = h5_open(group, names->pdata[i], kind);
        if (member < 0)
            g_ptr_array_remove_index(names, i);
    }
    return names ? names : g_ptr_array_new();
}

int h5_shape(hid_t dataset, hsize_t shape[H5S_MAX_RANK])
{
    g_auto(h5_id) space = H5Dget_space(dataset);

    shape[0] = H5Sget_simple_extent_type(space) == H5S_SCALAR;
    return H5Sget_simple_extent_dims(space, shape, NULL);
}

/* The values that a virtual dataset takes from others. A part that may grow counts for all. */
static double count_mapped(hid_t making)
{
    size_t parts = 0;
    double values = 0;

    H5Pget_virtual_count(making, &parts);
    for (size_t i = 0; i < parts; i++) {
        g_auto(h5_id) part = H5Pget_virtual_vspace(making, i);
        values += (double)(hsize_t)H5Sget_select_npoints(part);
    }
    return values;
}

/* Only what is packed more tightly than deflate can do it has its chunks counted. Zstandard reaches 32,768 to 1. */
bool h5_is_hollow(hid_t dataset)
{
    g_auto(h5_id) type = H5Dget_type(dataset), space = H5Dget_space(dataset), making = H5Dget_create_plist(dataset);
    hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK], stored = 0;
    const int rank = h5_shape(dataset, shape);
    double values = 1, chunks = 1;

    for (int i = 0; i < rank; i++)
        values *= (double)shape[i];

    const double bytes = values * (double)H5Tget_size(type);
    if (bytes <= 0x1p29)
        return false;
    if (H5Pget_layout(making) == H5D_VIRTUAL)
        return count_mapped(making) < values / 2;

    const double ratio = bytes / (double)MAX(H5Dget_storage_size(dataset), 1);
    if (ratio <= 2000 || ratio > 40000 || H5Pget_chunk(making, H5S_MAX_RANK, chunk) != rank)
        return ratio > 2000;
    for (int i = 0; i < rank; i++)
        chunks *= ceil((double)shape[i] / (double)chunk[i]);
    return H5Dget_num_chunks(dataset, space, &stored) < 0 || (double)stored < chunks / 2;
}

bool h5_keep_chunks(hid_t access)
{
    return H5Pset_cache(access, 0, KEPT_CHUNKS, G_MAXSSIZE, 1) >= 0;
}
