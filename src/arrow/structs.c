#include "arrow/structs.h"

#include "arrow/recycled.h"

enum {
    MOST_BUFFERS = 3
};

static const char *const formats[] = {
    [VSP_INT8] = "c",  [VSP_UINT8] = "C",  [VSP_INT16] = "s", [VSP_UINT16] = "S",
    [VSP_INT32] = "i", [VSP_UINT32] = "I", [VSP_INT64] = "l", [VSP_UINT64] = "L",
    [VSP_FLOAT] = "f", [VSP_DOUBLE] = "g", [VSP_TEXT] = "u",  [VSP_REFERENCE] = "I",
};

const char *vsp_arrow_format(vsp_type type)
{
    return (size_t)type < G_N_ELEMENTS(formats) ? formats[type] : NULL;
}

vsp_type arrow_number_type(const char *format)
{
    for (vsp_type type = VSP_INT8; type <= VSP_DOUBLE; type++) {
        if (g_str_equal(format, formats[type]))
            return type;
    }
    return 0;
}

typedef struct {
    GPtrArray *children;
    GByteArray *metadata;
} schema_parts;

static void free_field(void *field)
{
    arrow_schema_clear(field);
    g_free(field);
}

static void release_schema(arrow_schema *self)
{
    g_autofree schema_parts *parts = self->private_data;

    g_ptr_array_unref(parts->children);
    g_clear_pointer(&parts->metadata, g_byte_array_unref);
    g_clear_pointer(&self->dictionary, free_field);
    g_free((char *)self->format);
    g_free((char *)self->name);
    self->release = NULL;
}

void arrow_schema_start(arrow_schema *self, const char *name, const char *format)
{
    const schema_parts parts = {g_ptr_array_new_with_free_func(free_field)};

    *self = (arrow_schema){g_strdup(format), g_strdup(name), .release = release_schema,
                           .private_data = g_memdup2(&parts, sizeof parts)};
}

void vsp_arrow_schema_init(arrow_schema *schema)
{
    arrow_schema_start(schema, "", "+s");
}

arrow_schema *vsp_arrow_add_field(arrow_schema *parent, const char *name, const char *format)
{
    GPtrArray *children = ((schema_parts *)parent->private_data)->children;
    arrow_schema *child = g_new(arrow_schema, 1);

    arrow_schema_start(child, name, format);
    g_ptr_array_add(children, child);
    parent->children = (arrow_schema **)children->pdata;
    parent->n_children = children->len;
    return child;
}

/* Metadata is a count of pairs, and then each key and each value after its length. All three are int32_t. */
static void append_text(GByteArray *to, const char *text)
{
    const int32_t length = (int32_t)strlen(text);

    g_byte_array_append(to, (const guint8 *)&length, sizeof length);
    g_byte_array_append(to, (const guint8 *)text, (guint)length);
}

void vsp_arrow_add_metadata(arrow_schema *schema, const char *key, const char *value)
{
    schema_parts *parts = schema->private_data;

    if (!parts->metadata)
        parts->metadata = g_byte_array_new_take(g_malloc0(sizeof(int32_t)), sizeof(int32_t));
    append_text(parts->metadata, key);
    append_text(parts->metadata, value);
    ++*(int32_t *)parts->metadata->data;
    schema->metadata = (const char *)parts->metadata->data;
}

static size_t take_number(const char **at)
{
    int32_t number = 0;

    if (*at) {
        memcpy(&number, *at, sizeof number);
        *at += sizeof number;
    }
    return (size_t)MAX(number, 0);
}

/* Returns the text's start. */
static const char *take_text(const char **at, size_t *length)
{
    *length = take_number(at);
    *at += *length;
    return *at - *length;
}

bool vsp_arrow_get_metadata(const arrow_schema *schema, size_t index, char **key, char **value)
{
    const char *at = schema->metadata;
    size_t length;

    if (index >= take_number(&at))
        return false;
    for (size_t i = 0; i < 2 * index; i++)
        take_text(&at, &length);

    const char *start = take_text(&at, &length);
    *key = g_strndup(start, length);
    start = take_text(&at, &length);
    *value = g_strndup(start, length);
    return true;
}

char *arrow_metadata(const arrow_schema *self, const char *key)
{
    const char *at = self->metadata;

    for (size_t left = take_number(&at), key_length, length; left; left--) {
        const char *name = take_text(&at, &key_length), *value = take_text(&at, &length);
        if (key_length == strlen(key) && !memcmp(name, key, key_length))
            return g_strndup(value, length);
    }
    return NULL;
}

/* `leaf` counts those before `from`. Returns whether any of it is chosen. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static bool copy_chosen(arrow_schema *to, const arrow_schema *from, const bool *chosen, size_t *leaf)
{
    GPtrArray *children = ((schema_parts *)to->private_data)->children;

    to->flags = from->flags;
    if (from->dictionary)
        arrow_schema_copy(to->dictionary = g_new(arrow_schema, 1), from->dictionary, NULL);
    if (!from->n_children)
        return !chosen || chosen[(*leaf)++];
    for (int64_t i = 0; i < from->n_children; i++) {
        const arrow_schema *child = from->children[i];
        if (!copy_chosen(vsp_arrow_add_field(to, child->name, child->format), child, chosen, leaf))
            g_ptr_array_remove_index(children, (guint)--to->n_children);
    }
    return to->n_children > 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void arrow_schema_copy(arrow_schema *to, const arrow_schema *from, const bool *chosen)
{
    arrow_schema_start(to, from->name, from->format);
    copy_chosen(to, from, from->n_children ? chosen : NULL, &(size_t){0});
    for (size_t i = 0;; i++) {
        g_autofree char *key = NULL, *value = NULL;
        if (!vsp_arrow_get_metadata(from, i, &key, &value))
            return;
        vsp_arrow_add_metadata(to, key, value);
    }
}

typedef struct {
    GPtrArray *children; /* NULL while it has none */
    const void *buffers[MOST_BUFFERS];
    void (*releases[MOST_BUFFERS])(void *owner);
    void *owners[MOST_BUFFERS];
} array_parts;

static void free_child(void *child)
{
    arrow_array_clear(child);
    g_free(child);
}

static void release_array(arrow_array *self)
{
    g_autofree array_parts *parts = self->private_data;

    g_clear_pointer(&parts->children, g_ptr_array_unref);
    for (int i = 0; i < MOST_BUFFERS; i++) {
        if (parts->releases[i])
            parts->releases[i](parts->owners[i]);
    }
    self->release = NULL;
}

void vsp_arrow_array_init(arrow_array *array, int64_t length)
{
    array_parts *parts = g_new0(array_parts, 1);

    *array = (arrow_array){length, .n_buffers = 1, .buffers = parts->buffers, .release = release_array,
                           .private_data = parts};
}

arrow_array *vsp_arrow_add_child(arrow_array *parent, int64_t length)
{
    array_parts *parts = parent->private_data;
    arrow_array *child = g_new(arrow_array, 1);

    vsp_arrow_array_init(child, length);
    if (!parts->children)
        parts->children = g_ptr_array_new_with_free_func(free_child);
    g_ptr_array_add(parts->children, child);
    parent->children = (arrow_array **)parts->children->pdata;
    parent->n_children = parts->children->len;
    return child;
}

void vsp_arrow_add_buffer(arrow_array *array, const void *buffer, void (*release)(void *owner), void *owner)
{
    array_parts *parts = array->private_data;
    const int64_t index = array->n_buffers;

    if (index == MOST_BUFFERS) {
        if (release)
            release(owner);
        return;
    }
    parts->buffers[index] = buffer;
    parts->releases[index] = release;
    parts->owners[index] = owner;
    array->n_buffers++;
}

void *vsp_arrow_allocate_buffer(arrow_array *array, uint64_t size, vsp_error **error)
{
    if (array->n_buffers == MOST_BUFFERS) {
        vsp_error_set(error, VSP_ERROR_USAGE, "an array has at most %d buffers.", MOST_BUFFERS);
        return NULL;
    }

    void *memory = recycled_take(size, error);
    if (memory)
        vsp_arrow_add_buffer(array, memory, recycled_give, memory);
    return memory;
}
