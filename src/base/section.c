#include "base/section.h"

const char *section_kind_name(section_kind kind)
{
    static const char *const names[] = {"job",    "source", "condition", "factory",  "sink",
                                        "define", "filter", "table",     "variation"};

    return names[kind];
}

static void setting_free(void *data)
{
    setting *self = data;

    g_free(self->key);
    g_free(self->value);
    g_free(self->place);
    g_free(self->folder);
    g_free(self->written);
    g_free(self);
}

section *section_new(section_kind kind, const char *name, const char *place)
{
    section *self = g_new(section, 1);

    *self = (section){kind, g_strdup(name), g_strdup(place), g_ptr_array_new_with_free_func(setting_free)};
    return self;
}

section *section_copy(const section *original)
{
    section *self = section_new(original->kind, original->name, original->place);

    self->is_generated = original->is_generated;
    self->receiver = original->receiver;
    self->receiver_data = original->receiver_data;
    self->given_type = original->given_type;
    self->given = original->given ? g_bytes_ref(original->given) : NULL;
    for (guint i = 0; i < original->settings->len; i++)
        section_set(self, original->settings->pdata[i]);
    return self;
}

void section_free(section *self)
{
    g_free(self->name);
    g_free(self->place);
    g_free(self->bad_request);
    g_clear_pointer(&self->given, g_bytes_unref);
    g_ptr_array_unref(self->settings);
    g_free(self);
}

bool is_first_source(const section *self)
{
    return self->kind == SECTION_SOURCE && g_str_equal(self->name, "source");
}

const char *nominal_name(const char *name)
{
    const char *label = strchr(name, '@');
    g_autofree char *plain = label ? g_strdup_printf("%.*s%s", (int)(label - name), name, strchrnul(label, '.')) : NULL;

    return plain ? g_intern_string(plain) : name;
}

const setting *section_find(const section *self, const char *key)
{
    for (guint i = 0; key && i < self->settings->len; i++) {
        const setting *candidate = self->settings->pdata[i];
        if (!g_ascii_strcasecmp(candidate->key, key))
            return candidate;
    }
    return NULL;
}

char *section_text(const section *self, const char *key)
{
    const setting *found = section_find(self, key);

    return found && *found->value ? unquote(found->value) : NULL;
}

const char *section_place(const section *self, const char *key)
{
    const setting *found = section_find(self, key);

    return found ? found->place : self->place;
}

void section_unset(section *self, const char *key)
{
    g_ptr_array_remove(self->settings, (void *)section_find(self, key));
}

void section_set(section *self, const setting *value)
{
    setting *copy = g_new(setting, 1);

    *copy = (setting){g_strdup(value->key),   g_strstrip(g_strdup(value->value)),
                      g_strdup(value->place), g_strdup(value->folder),
                      value->overrides,       g_strdup(value->written)};

    /* The keys of a table are its columns, which keep their order. */
    guint index = self->settings->len;
    const bool stays =
        self->kind == SECTION_TABLE && g_ptr_array_find(self->settings, section_find(self, copy->key), &index);
    section_unset(self, copy->key);
    g_ptr_array_insert(self->settings, stays ? (int)index : -1, copy);
}

bool section_refuse(const section *self, const char *key, vsp_error **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return vsp_error_set(error, VSP_ERROR_USAGE, "%s: %s", section_place(self, key), message);
}

char *unquote(const char *text)
{
    size_t length = strlen(text);

    if (length >= 2 && (*text == '"' || *text == '\'') && strchr(text + 1, *text) == text + length - 1)
        return g_strndup(text + 1, length - 2);
    return g_strdup(text);
}

bool check_list_length(const char *text, vsp_error **error)
{
    unsigned count = 1;

    for (; (text = strpbrk(text, ";,|")); text++)
        count++;
    return count <= LONGEST_LIST ||
           vsp_error_set(error, VSP_ERROR_USAGE, "a list may have at most %d values.", LONGEST_LIST);
}

char **split_list(const char *text)
{
    GPtrArray *items = g_ptr_array_new();

    while (*text) {
        text += strspn(text, " \t");
        const char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
        const char *end = strchrnul(closing ? closing : text, ';');
        g_autofree char *item = g_strchomp(g_strndup(text, (size_t)(end - text)));
        if (*item)
            g_ptr_array_add(items, unquote(item));
        text = end + (*end != 0);
    }
    g_ptr_array_add(items, NULL);
    return (char **)g_ptr_array_free(items, false);
}
