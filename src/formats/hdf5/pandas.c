#include "formats/hdf5/pandas.h"

#include <inttypes.h>

#define ADVICE "write the frame with format=\"table\""

enum {
    MOST_NAMES = 1 << 20
};

bool is_pandas_frame(hid_t group)
{
    g_autofree char *type = h5_get_text(group, "pandas_type");

    return type && (g_str_has_prefix(type, "frame") || g_str_has_prefix(type, "series"));
}

/* Python's encoding raw-unicode-escape: Latin-1, with \uXXXX and \UXXXXXXXX for other characters. */
static char *decode_pickled(const char *text)
{
    GString *decoded = g_string_new(NULL);

    while (*text) {
        const size_t digits = *text != '\\' ? 0 : text[1] == 'u' ? 4 : text[1] == 'U' ? 8 : 0;
        g_autofree char *code = digits ? g_strndup(text + 2, digits) : NULL;
        g_string_append_unichar(decoded, code ? (gunichar)g_ascii_strtoull(code, NULL, 16) : (guchar)*text);
        text += code ? 2 + strlen(code) : 1;
    }
    return g_string_free(decoded, false);
}

/* PyTables keeps Python's values in attributes as pickles of protocol 0, in which each text and each integer ends a
 * line. This gives those in their order, and runs nothing. */
static GPtrArray *pickled_names(hid_t object, const char *attribute)
{
    g_autofree char *pickle = h5_get_text(object, attribute);
    g_auto(GStrv) lines = g_strsplit(pickle ? pickle : "", "\n", -1);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (char **line = lines; *line; line++) {
        const char *item = *line + strspn(*line, "(adlstN");
        if (*item == 'V')
            g_ptr_array_add(names, decode_pickled(item + 1));
        else if (*item == 'I' || *item == 'L')
            g_ptr_array_add(names, g_strndup(item + 1, strcspn(item + 1, "L")));
        else if (*item == 'S' && strlen(item) > 2)
            g_ptr_array_add(names, g_strndup(item + 2, strlen(item) - 3));
    }
    return names;
}

/* `type` is NumPy's name for it. Old files say only "datetime64". */
static void heed_time_unit(h5_column *self, const char *type)
{
    static const char *const formats[][3] = {
        {"[s", "tss:", "tDs"}, {"[ms", "tsm:", "tDm"}, {"[us", "tsu:", "tDu"}, {"", "tsn:", "tDn"}};
    const bool is_span = type && g_str_has_prefix(type, "timedelta64");
    size_t i = 0;

    if (!type || self->type != VSP_INT64 || (!is_span && !g_str_has_prefix(type, "datetime64")))
        return;
    while (!strstr(type, formats[i][0]))
        i++;
    self->format = formats[i][1 + is_span];
}

static void add_block(GPtrArray *columns, const h5_column *block, const GPtrArray *names)
{
    for (guint i = 0; i < names->len; i++) {
        h5_column *made = block->length > 1 ? h5_columns_add_element(columns, block, i, names->pdata[i])
                                            : h5_columns_add_alias(columns, block, names->pdata[i]);
        made->rank = 1;
    }
}

static void put_in_order(GPtrArray *columns, guint first, const GPtrArray *names, guint first_name)
{
    for (guint i = first_name; i < names->len; i++) {
        guint index;
        if (g_ptr_array_find(columns, h5_columns_find(columns, names->pdata[i]), &index) && index >= first)
            g_ptr_array_insert(columns, (int)first++, g_ptr_array_steal_index(columns, index));
    }
}

/* Python's None is there as its pickle. */
static char *text_unless_none(hid_t object, const char *attribute)
{
    g_autofree char *text = h5_get_text(object, attribute);

    return g_strcmp0(text, "N.") ? g_steal_pointer(&text) : NULL;
}

static char *member_attribute(hid_t table, const h5_column *member, const char *what)
{
    g_autofree char *name = g_strconcat(member->name, "_", what, NULL);

    return text_unless_none(table, name);
}

static void add_table_index(GPtrArray *columns, hid_t group, const h5_column *index)
{
    g_autofree char *info = h5_get_text(group, "info");
    g_autoptr(GRegex) named = g_regex_new("index_name'?\\np\\d+\\nV(.*)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *pickled = info && g_regex_match(named, info, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
    g_autofree char *name = pickled ? decode_pickled(pickled) : NULL;

    h5_columns_add_alias(columns, index, name ? name : index->name)->is_hidden = !name;
}

static bool add_table_member(GPtrArray *columns, hid_t table, h5_column *member, vsp_error **error)
{
    g_autofree char *key = g_strconcat(member->name, "_kind", NULL), *meta = member_attribute(table, member, "meta");
    g_autoptr(GPtrArray) names = pickled_names(table, key);

    if (!g_str_has_prefix(member->name, "values_block_")) {
        g_ptr_array_set_size(names, 0);
        g_ptr_array_add(names, g_strdup(member->name));
    } else if (!member->unusable && names->len != member->length) {
        return vsp_error_set(error, VSP_ERROR_DATA, "the names of its columns aren't plain texts or numbers.");
    }
    if (!g_strcmp0(meta, "category"))
        h5_column_refuse(member, "is categorical, and has only the numbers of its categories");
    add_block(columns, member, names);
    return true;
}

/* The list of columns follows the number of their axis. */
static bool add_table_columns(GPtrArray *columns, hid_t group, hid_t table, const vsp_stream *stream, vsp_error **error)
{
    g_autoptr(GPtrArray) members = h5_columns_new(), order = pickled_names(group, "non_index_axes");
    g_autofree char *usual = text_unless_none(group, "nan_rep");

    h5_columns_add(members, table, PANDAS_TABLE, stream);
    for (guint i = 0; i < members->len; i++) {
        h5_column *member = H5_COLUMN(members, i);
        g_autofree char *type = member_attribute(table, member, i ? "dtype" : "kind");
        g_autofree char *missing = member_attribute(table, member, "nan_rep");
        heed_time_unit(member, type);
        member->missing = g_intern_string(missing ? missing : usual);
        if (!i)
            add_table_index(columns, group, member);
        else if (!add_table_member(columns, table, member, error))
            return false;
    }
    put_in_order(columns, 1, order, 1);
    return true;
}

/* An array without values is stored as one made-up value, with its shape beside it. NULL if it is missing. */
static h5_column *open_array(GPtrArray *opened, hid_t group, const char *name, const vsp_stream *stream)
{
    g_auto(h5_id) dataset = h5_open(group, name, H5I_DATASET);

    if (dataset < 0)
        return NULL;

    g_auto(h5_id) stored = H5Dget_type(dataset);
    if (H5Tget_class(stored) == H5T_VLEN)
        return h5_columns_add_unusable(opened, name, "is pickled, as text is in pandas' format \"fixed\" (" ADVICE ")");
    if (H5Tget_class(stored) == H5T_COMPOUND)
        return h5_columns_add_unusable(opened, name, "holds complex numbers");
    h5_columns_add(opened, dataset, name, stream);

    h5_column *made = H5_COLUMN(opened, opened->len - 1);
    g_autofree char *type = h5_get_text(dataset, "value_type"), *kind = h5_get_text(dataset, "kind");
    heed_time_unit(made, type ? type : kind);
    *made->shape = H5Aexists(dataset, "shape") > 0 ? 0 : *made->shape;
    return made;
}

static GPtrArray *read_names(hid_t group, const char *name, vsp_error **error)
{
    g_autoptr(GPtrArray) opened = h5_columns_new(), names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GStringChunk) texts = g_string_chunk_new(1 << 10);
    const h5_column *from = open_array(opened, group, name, NULL);

    if (!from || from->unusable || from->length != 1 || *from->shape > MOST_NAMES) {
        vsp_error_set(error, VSP_ERROR_DATA, "the names of its columns aren't plain texts or numbers.");
        return NULL;
    }

    g_autofree union {
        vsp_text text;
        int64_t number;
    } *values = g_malloc_n(*from->shape + 1, sizeof *values);
    const bool are_texts = from->type == VSP_TEXT;
    if (!h5_column_read(from, are_texts ? VSP_TEXT : VSP_INT64, 0, *from->shape, values, texts, error))
        return NULL;
    for (size_t i = 0; i < *from->shape; i++)
        g_ptr_array_add(names,
                        are_texts ? g_strdup(values[i].text.chars) : g_strdup_printf("%" PRId64, values[i].number));
    return g_steal_pointer(&names);
}

static char *name_of(hid_t group, const char *member)
{
    g_auto(h5_id) object = H5Oopen(group, member, H5P_DEFAULT);

    return text_unless_none(object, "name");
}

static void add_fixed_index(GPtrArray *columns, hid_t group, const char *axis, const vsp_stream *stream)
{
    g_autoptr(GPtrArray) opened = h5_columns_new();
    const h5_column *index = open_array(opened, group, axis, stream);
    g_autofree char *name = index ? name_of(group, axis) : NULL;

    if (index)
        h5_columns_add_alias(columns, index, name ? name : "index")->is_hidden = !name;
    for (int level = 0; !index; level++) {
        g_autofree char *values = g_strdup_printf("%s_level%d", axis, level);
        if (H5Lexists(group, values, H5P_DEFAULT) <= 0)
            return;
        g_autofree char *own = name_of(group, values);
        h5_columns_add_unusable(columns, own ? own : values, "is a level of a MultiIndex (" ADVICE ")");
    }
}

static bool add_fixed_block(GPtrArray *columns, hid_t group, int number, const vsp_stream *stream, vsp_error **error)
{
    g_autofree char *items = g_strdup_printf("block%d_items", number);
    g_autofree char *values = g_strdup_printf("block%d_values", number);
    g_autoptr(GPtrArray) opened = h5_columns_new(), names = read_names(group, items, error);
    h5_column *block = names ? open_array(opened, group, values, stream) : NULL;

    if (!block || (!block->unusable && *block->shape && block->length != names->len))
        return vsp_error_set(error, VSP_ERROR_DATA, "%s doesn't fit %s.", values, items);
    add_block(columns, block, names);
    return true;
}

static bool add_fixed_columns(GPtrArray *columns, hid_t group, const vsp_stream *stream, vsp_error **error)
{
    double blocks = 0;

    if (!h5_get_number(group, "nblocks", &blocks)) {
        g_autoptr(GPtrArray) opened = h5_columns_new();
        g_autofree char *name = name_of(group, ".");
        const h5_column *series = open_array(opened, group, "values", stream);
        add_fixed_index(columns, group, "index", stream);
        return series ? h5_columns_add_alias(columns, series, name ? name : series->name) != NULL
                      : vsp_error_set(error, VSP_ERROR_DATA, "it has no values.");
    }
    add_fixed_index(columns, group, "axis1", stream);

    const guint first = columns->len;
    g_autoptr(GPtrArray) order = read_names(group, "axis0", error);
    for (int i = 0; order && i < blocks; i++) {
        if (!add_fixed_block(columns, group, i, stream, error))
            return false;
    }
    if (order)
        put_in_order(columns, first, order, 0);
    return order != NULL;
}

bool pandas_add_columns(GPtrArray *columns, hid_t group, const vsp_stream *stream, vsp_error **error)
{
    g_auto(h5_id) table = h5_open(group, PANDAS_TABLE, H5I_DATASET);

    return table < 0 ? add_fixed_columns(columns, group, stream, error)
                     : add_table_columns(columns, group, table, stream, error);
}
