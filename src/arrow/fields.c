#include "arrow/fields.h"

#include "base/value.h"

enum {
    LONGEST_ARRAY = 1 << 28
};

typedef struct {
    const arrow_schema *root;
    GPtrArray *fields;
    GPtrArray *path;
} walk;

/* What the parents of a field have said. */
typedef struct {
    arrow_field so_far;
    guint table_depth; /* how many names lead to the list of structs that it is in */
    bool in_records;   /* it is in such a list */
} ancestry;

int64_t fixed_list_size(const char *format)
{
    return g_str_has_prefix(format, "+w:") ? MAX(g_ascii_strtoll(format + 3, NULL, 10), 0) : -1;
}

int64_t leaf_unit_ns(const arrow_schema *leaf)
{
    static const char units[] = "nums";
    const char *format = leaf->format;
    const bool has_unit = format[0] == 't' && format[1] && strchr("sDt", format[1]) && format[2];
    const char *unit = has_unit ? strchr(units, format[2]) : NULL;
    int64_t ns = unit != NULL;

    for (; unit && unit > units; unit--)
        ns *= 1000;
    return ns;
}

vsp_type leaf_type(const arrow_schema *leaf)
{
    static const struct {
        const char *format;
        vsp_type type;
    } others[] = {{"b", VSP_UINT8},   {"e", VSP_FLOAT},   {"u", VSP_TEXT},    {"U", VSP_TEXT},   {"vu", VSP_TEXT},
                  {"tdD", VSP_INT32}, {"tdm", VSP_INT64}, {"tts", VSP_INT32}, {"ttm", VSP_INT32}};

    if (leaf->dictionary && (leaf->dictionary->dictionary || !type_is_integer(arrow_number_type(leaf->format))))
        return 0;
    leaf = leaf->dictionary ? leaf->dictionary : leaf;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (g_str_equal(leaf->format, others[i].format))
            return others[i].type;
    }
    return leaf_unit_ns(leaf) ? VSP_INT64 : arrow_number_type(leaf->format);
}

static const char *why_unusable(const char *format)
{
    static const char *const reasons[][2] = {
        {"n", "has only nulls"},      {"z", "is binary"},       {"Z", "is binary"},
        {"vz", "is binary"},          {"w:", "is binary"},      {"d:", "is a decimal"},
        {"ti", "is a calendar span"}, {"+m", "is a map"},       {"+u", "is a union"},
        {"+r", "is run-end encoded"}, {"+v", "is a list view"}, {"+s", "is an empty struct"}};

    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        if (g_str_has_prefix(format, reasons[i][0]))
            return reasons[i][1];
    }
    return "has a type that Vesper doesn't know";
}

static void field_free(void *data)
{
    arrow_field *self = data;

    g_strfreev(self->path);
    g_free(self->label);
    g_free(self->name);
    g_free(self->table);
    g_free(self->column);
    g_free(self->unusable);
    g_free((char *)self->natural.target);
    g_free(self);
}

/* Names that are empty are left out: Awkward Array gives that to an array that is no record. */
static char *join(char *const *names, guint count, char between)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < count; i++) {
        if (text->len && *names[i])
            g_string_append_c(text, between);
        g_string_append(text, names[i]);
    }
    return g_string_free(text, false);
}

/* How much of its label is its table's name. */
static size_t table_length(const arrow_field *self, const ancestry *above)
{
    guint first = 0, depth = g_strv_length(self->path);

    while (first < depth && !*self->path[first])
        first++;
    if (above->in_records || first + 1 < depth) {
        g_autofree char *table = join(self->path, above->in_records ? above->table_depth : first + 1, '.');
        return strlen(table);
    }

    const char *start = self->label + strspn(self->label, "_."), *end = strchr(start, '.');
    end = end ? end : strchr(start, '_');
    return end && end[1] ? (size_t)(end - self->label) : strlen(self->label);
}

static void place(arrow_field *self, const ancestry *above)
{
    const size_t length = table_length(self, above);
    const char *rest = self->name + length + (length && self->name[length]);
    g_autofree char *table =
        g_strcanon(g_strndup(self->name, length), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-", '_');

    self->is_loose = !length || !*rest;
    self->column = g_strdup(*rest ? rest : VALUE_COLUMN);
    /* Every job has a table "events" of its own. */
    self->table = g_strdup(!length ? "rows" : g_str_equal(table, "events") ? "events_" : table);
}

static char *metadata_of(const walk *self, const char *prefix, const char *table, const char *column)
{
    g_autofree char *key = g_strconcat(prefix, table, column ? "." : NULL, column, NULL);

    return arrow_metadata(self->root, key);
}

static char *target_of(const walk *self, const char *prefix, const arrow_field *field)
{
    g_autofree char *flat = arrow_metadata(self->root, VSP_FILE_TABLE);
    char *target = metadata_of(self, prefix, field->table, field->column);

    return target || !flat ? target : metadata_of(self, prefix, flat, field->label);
}

/* What a sink has said of a field of uint32. */
static void heed_metadata(const walk *self, arrow_field *field)
{
    vsp_column *column = &field->natural;
    g_autofree char *counts = metadata_of(self, KEY_COUNTS, field->name, NULL);

    if (counts && !field->in_list && !field->rank) {
        g_free(field->table);
        field->table = g_strdup(field->name);
        field->is_count = field->in_list = true;
        field->is_loose = false;
    } else if ((column->target = target_of(self, KEY_REFERENCE, field))) {
        column->type = VSP_REFERENCE;
    } else if (column->length % 2 == 0 && (column->target = target_of(self, KEY_RANGE, field))) {
        column->type = VSP_RANGE;
        column->length /= 2;
    }
}

static void add_leaf(walk *self, const arrow_schema *leaf, const ancestry *above)
{
    arrow_field *field = g_memdup2(&above->so_far, sizeof *field);

    field->index = (int)self->fields->len;
    field->path = g_new0(char *, self->path->len + 1);
    for (guint i = 0; i < self->path->len; i++)
        field->path[i] = g_strdup(self->path->pdata[i]);
    field->label = join(field->path, self->path->len, '.');
    field->name = g_strdelimit(g_strdup(field->label), ".", '_');
    field->natural.type = leaf_type(leaf);
    field->unit_ns = leaf_unit_ns(leaf);
    field->is_hidden |= g_str_has_prefix(field->name, "__index_level_");
    field->is_untyped = !field->unusable && field->in_list && !field->rank && g_str_equal(leaf->format, "n");
    if (!field->unusable && !field->natural.type)
        field->unusable = (char *)why_unusable((leaf->dictionary ? leaf->dictionary : leaf)->format);
    field->unusable = g_strdup(field->unusable);
    place(field, above);
    if (!*field->name) {
        g_free(field->name);
        field->name = g_strdup(VALUE_COLUMN);
    }
    if (field->natural.type == VSP_UINT32 && self->root->metadata)
        heed_metadata(self, field);
    g_ptr_array_add(self->fields, field);
}

/* Returns why what is inside can't be a column, or NULL. */
static const char *enter(ancestry *self, const char *format, guint depth)
{
    arrow_field *field = &self->so_far;
    const int64_t size = fixed_list_size(format);

    if (is_struct(format)) {
        self->table_depth = self->in_records ? self->table_depth : depth;
        self->in_records |= field->in_list;
        return NULL;
    }
    if (is_list(format)) {
        const bool is_nested = field->in_list || field->rank;
        field->in_list = true;
        return is_nested ? "is a list within a list" : NULL;
    }
    if (size < 0)
        return why_unusable(format);
    if (!size || size > LONGEST_ARRAY / field->natural.length || field->rank == VSP_MAX_RANK)
        return size ? "is too large an array" : "is an empty array";
    field->sizes[field->rank++] = (uint32_t)size;
    field->natural.length *= (uint32_t)size;
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static void add_fields(walk *self, const arrow_schema *node, ancestry above)
{
    g_autofree char *unusable = arrow_metadata(node, VSP_FIELD_UNUSABLE),
                    *hidden = arrow_metadata(node, VSP_FIELD_HIDDEN);
    const char *problem = node->n_children ? enter(&above, node->format, self->path->len) : NULL;

    if (!above.so_far.unusable)
        above.so_far.unusable = unusable ? unusable : (char *)problem;
    above.so_far.is_hidden |= hidden != NULL;
    if (!node->n_children)
        add_leaf(self, node, &above);
    for (int64_t i = 0; i < node->n_children; i++) {
        const arrow_schema *child = node->children[i];
        const guint depth = self->path->len;
        if (is_struct(node->format))
            g_ptr_array_add(self->path, (char *)(child->name ? child->name : ""));
        above.so_far.top = node == self->root ? (int)i : above.so_far.top;
        add_fields(self, child, above);
        g_ptr_array_set_size(self->path, (gint)depth);
    }
}

GPtrArray *fields_of(const arrow_schema *schema, vsp_error **error)
{
    if (!schema->release || !is_struct(schema->format)) {
        vsp_error_set(error, VSP_ERROR_USAGE, "its schema must be that of a record batch: a struct of fields.");
        return NULL;
    }

    g_autoptr(GPtrArray) path = g_ptr_array_new();
    walk self = {schema, g_ptr_array_new_with_free_func(field_free), path};
    if (schema->n_children)
        add_fields(&self, schema, (ancestry){.so_far.natural.length = 1});
    return self.fields;
}

arrow_field *fields_find(const GPtrArray *fields, const char *name)
{
    g_autofree char *joined = g_strdelimit(g_strdup(name), ".", '_');
    arrow_field *alike = NULL;
    unsigned count = 0;

    for (guint i = 0; i < fields->len; i++) {
        arrow_field *one = FIELD(fields, i);
        if (g_str_equal(one->name, joined))
            return one;
        if (!g_ascii_strcasecmp(one->name, joined) && !count++)
            alike = one;
    }
    return count == 1 ? alike : NULL;
}

bool field_refuse(const arrow_field *self, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DATA, "the field \"%s\" %s, so it can't be a column.", self->label,
                         self->unusable);
}
