#include "base/params.h"

#include "base/value.h"

static void param_free(void *data)
{
    param *self = data;

    g_free(self->values);
    g_strfreev(self->texts);
    g_free(self);
}

vsp_params *params_new(const section *from)
{
    vsp_params *self = g_new(vsp_params, 1);

    *self = (vsp_params){from, g_ptr_array_new_with_free_func(param_free)};
    return self;
}

void params_free(vsp_params *self)
{
    if (self)
        g_ptr_array_unref(self->list);
    g_free(self);
}

const param *params_find(const vsp_params *self, const char *name)
{
    for (guint i = 0; i < self->list->len; i++) {
        const param *candidate = self->list->pdata[i];
        if (!g_ascii_strcasecmp(candidate->item->name, name))
            return candidate;
    }
    return NULL;
}

bool item_is_computed(const vsp_item *item)
{
    return item->kind == VSP_ITEM_PARAM && g_str_equal(item->detail, "COMPUTED");
}

bool params_compute(vsp_params *self, const char *name, const void *values, size_t count)
{
    param *found = (param *)params_find(self, name);

    if (!found || !item_is_computed(found->item) || (count != 1 && !(found->item->flags & VSP_ITEM_IS_LIST)))
        return false;

    size_t size = vsp_type_size(found->item->type);
    g_free(found->values);
    found->values = g_malloc0_n(count + 1, size);
    found->count = (uint32_t)count;
    if (count)
        memcpy(found->values, values, count * size);
    return true;
}

char *item_default(const vsp_item *item)
{
    if (item_is_computed(item))
        return g_strdup(item->flags & VSP_ITEM_IS_LIST ? "" : "0");
    if (g_str_equal(item->detail, "REQUIRED"))
        return NULL;
    if (item->detail[0] == '"') {
        g_autofree char *inside = g_strndup(item->detail + 1, strlen(item->detail) - 2);
        return g_strcompress(inside);
    }
    if (item->type == VSP_BOOL && g_ascii_isdigit(item->detail[0]))
        return g_strdup(item->detail[0] == '0' ? "false" : "true");

    /* The rest is a C literal, perhaps from a macro: (1.5f), 10UL. */
    char *text = g_strstrip(g_strdelimit(g_strdup(item->detail), "()", ' '));
    size_t length = strlen(text);
    while (length > 1 && strchr(strpbrk(text, "xXnN") ? "uUlL" : "fFuUlL", text[length - 1]))
        text[--length] = 0;
    return text;
}

static char **split_value(const vsp_item *item, const char *text)
{
    if (item->flags & VSP_ITEM_IS_LIST)
        return split_list(text);

    char **texts = g_new0(char *, 2);
    texts[0] = unquote(text);
    return texts;
}

/* What the text has beyond its nearest double, as far as that matters beside an integer of 64 bits. */
static double rest_of(const char *text, double nearest)
{
    bool negative = *text == '-';
    const char *digits = text + negative;
    size_t length = strlen(digits), whole = strpbrk(digits, "eE") ? length : strcspn(digits, ".,");
    uint64_t magnitude;
    double fraction = 0;

    if (fabs(nearest) > 0x1p64 || value_parse(VSP_UINT64, digits, whole, false, &magnitude))
        return 0;
    if (whole < length)
        value_parse(VSP_DOUBLE, digits + whole, length - whole, true, &fraction);

    double rest = (double)((__int128_t)magnitude - (__int128_t)fabs(nearest)) + (fraction - fmod(fabs(nearest), 1));
    return negative ? -rest : rest;
}

static const char *parse_number(vsp_type type, const char *text, void *value)
{
    const char *problem =
        value_parse(type == VSP_EXACT ? VSP_DOUBLE : type, text, strlen(text), type_is_integer(type), value);

    if (problem || (type != VSP_EXACT && type != VSP_DOUBLE) || !isfinite(*(double *)value))
        return problem;

    double rest = rest_of(text, *(double *)value);
    if (type == VSP_EXACT)
        ((vsp_exact *)value)->rest = rest;
    return type == VSP_DOUBLE && rest != 0 && !strpbrk(text, ".,eE") ? "is a whole number that would lose digits"
                                                                     : NULL;
}

static bool parse(vsp_params *self, const vsp_item *item, vsp_error **error)
{
    const setting *given = section_find(self->section, item->name);
    g_autofree char *text = given ? g_strdup(given->value) : item_default(item);

    if (!text) {
        return section_refuse(self->section, NULL, error, "%s \"%s\" needs the key \"%s\"%s%s.",
                              section_kind_name(self->section->kind), self->section->name, item->name,
                              item->help ? ": " : "", item->help ? item->help : "");
    }

    param *result = g_new(param, 1);
    size_t size = vsp_type_size(item->type);
    *result = (param){.item = item, .texts = split_value(item, text)};
    result->count = g_strv_length(result->texts);
    result->values = g_malloc0_n(result->count + 1, size);
    g_ptr_array_add(self->list, result);

    for (uint32_t i = 0; i < result->count; i++) {
        void *value = (char *)result->values + i * size;
        if (item->type == VSP_PATH && *result->texts[i]) {
            g_autofree char *relative = result->texts[i];
            result->texts[i] = resolve_path(given ? given->folder : NULL, relative);
        }
        const char *one = result->texts[i], *problem = NULL;
        if (item->type == VSP_PATH || item->type == VSP_TEXT)
            *(vsp_text *)value = (vsp_text){one};
        else
            problem = parse_number(item->type, one, value);
        if (problem) {
            g_autofree char *quoted = value_quote(one, strlen(one));
            return vsp_param_refuse(
                self, item->name, error, "%s%s %s. It takes %s %s.", given ? "" : "its default ", quoted, problem,
                item->flags & VSP_ITEM_IS_LIST ? "a list, with \";\" between, of" : "one", vsp_type_name(item->type));
        }
    }
    return true;
}

bool params_declare(vsp_params *self, const vsp_item *items, vsp_error **error)
{
    for (const vsp_item *item = items; item && item->kind; item++) {
        if (item->kind != VSP_ITEM_PARAM)
            continue;
        const param *earlier = params_find(self, item->name);
        if (!earlier) {
            if (!parse(self, item, error))
                return false;
        } else if (earlier->item->type != item->type || earlier->item->flags != item->flags ||
                   !g_str_equal(earlier->item->detail, item->detail)) {
            return vsp_param_refuse(self, item->name, error, "it is declared twice, with different types or defaults.");
        }
    }
    return true;
}

static GPtrArray *declared_names(const vsp_params *self)
{
    GPtrArray *names = g_ptr_array_new();

    for (guint i = 0; i < self->list->len; i++) {
        const vsp_item *item = ((const param *)self->list->pdata[i])->item;
        if (!item_is_computed(item))
            g_ptr_array_add(names, (void *)item->name);
    }
    return names;
}

bool params_check_keys(const vsp_params *self, GPtrArray *others, vsp_error **error)
{
    g_autoptr(GPtrArray) known = declared_names(self);

    if (others)
        g_ptr_array_extend(known, others, NULL, NULL);

    for (guint i = 0; i < self->section->settings->len; i++) {
        const setting *given = self->section->settings->pdata[i];
        guint k = 0;
        while (k < known->len && g_ascii_strcasecmp(known->pdata[k], given->key))
            k++;
        if (k == known->len) {
            g_autofree char *hint = suggest(given->key, known, "Its keys are");
            return section_refuse(self->section, given->key, error, "\"%s\" has no key \"%s\".%s", self->section->name,
                                  given->key, hint);
        }
    }
    return true;
}

/* The record is read elsewhere and later, where the working folder and the job file's are unknown. */
static char *recorded_value(const vsp_params *self, const param *one, const char *text)
{
    const setting *given = section_find(self->section, one->item->name);

    if (one->item->type == VSP_PATH)
        return absolute_path(text);
    if (!given || self->section->kind != SECTION_JOB || !g_str_equal(one->item->name, "plugins"))
        return g_strdup(text);

    bool is_path = strchr(text, '/') || g_str_has_suffix(text, ".so");
    g_autofree char *name = g_strconcat(text, is_path ? "" : ".so", NULL), *path = resolve_path(given->folder, name);
    return is_path || g_file_test(path, G_FILE_TEST_EXISTS) ? absolute_path(path) : g_strdup(text);
}

void params_write(const vsp_params *self, GString *to)
{
    const section *from = self->section;

    if (from->kind == SECTION_JOB || is_first_source(from))
        g_string_append_printf(to, "[%s]\n", from->name);
    else
        g_string_append_printf(to, "[%s %s]\n", section_kind_name(from->kind), from->name);
    for (guint i = 0; i < self->list->len; i++) {
        const param *one = self->list->pdata[i];
        if (item_is_computed(one->item))
            continue;
        /* A job that was resumed, or merged of shards, gives the output of one that wasn't. */
        if (from->kind == SECTION_JOB &&
            (g_str_equal(one->item->name, "resume") || g_str_equal(one->item->name, "shard")))
            continue;
        g_string_append_printf(to, "%s =", one->item->name);
        for (uint32_t k = 0; k < one->count && *one->texts[k]; k++) {
            g_autofree char *text = recorded_value(self, one, one->texts[k]);
            bool is_plain =
                !strpbrk(text, ";#") && !strchr("\"' \t", *text) && !g_ascii_isspace(text[strlen(text) - 1]);
            const char *quote = is_plain ? "" : strchr(text, '"') ? "'" : "\"";
            g_string_append_printf(to, "%s %s%s%s", k ? ";" : "", quote, text, quote);
        }
        g_string_append_c(to, '\n');
    }
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        if (!params_find(self, given->key))
            g_string_append_printf(to, "%s = %s\n", given->key, given->written ? given->written : given->value);
    }
    g_string_append_c(to, '\n');
}

/* Takes the reason. */
static void note_bad_request(const vsp_params *self, const char *name, char *reason)
{
    section *of = (section *)self->section;
    char *none = NULL, *message = g_strdup_printf("the code of %s \"%s\" asks for the parameter \"%s\"%s",
                                                  section_kind_name(of->kind), of->name, name, reason);

    if (!atomic_compare_exchange_strong(&of->bad_request, &none, message))
        g_free(message);
    g_free(reason);
}

bool params_check_requests(const section *of, vsp_error **error)
{
    if (!of->bad_request)
        return true;
    if (error)
        g_clear_pointer(error, vsp_error_free);
    return section_refuse(of, NULL, error, "%s", of->bad_request);
}

static const param *request(const vsp_params *self, const char *name)
{
    const param *found = params_find(self, name);

    if (found || self->section->bad_request)
        return found;

    g_autoptr(GPtrArray) declared = declared_names(self);
    g_autofree char *hint = suggest(name, declared, NULL);
    note_bad_request(self, name,
                     g_strconcat(", which it doesn't declare.", *hint ? hint : " Add a PARAM for it.", NULL));
    return NULL;
}

static const param *request_as(const vsp_params *self, const char *name, bool as_text)
{
    const param *found = request(self, name);

    if (!found || as_text == (found->item->type == VSP_TEXT || found->item->type == VSP_PATH))
        return found;
    note_bad_request(self, name,
                     g_strdup_printf(" as %s, but declares it as %s.", as_text ? "text" : "a number",
                                     vsp_type_name(found->item->type)));
    return NULL;
}

int64_t vsp_param_integer(const vsp_params *params, const char *name)
{
    const param *found = request_as(params, name, false);

    return found ? value_as_integer(found->item->type, found->values) : 0;
}

double vsp_param_real(const vsp_params *params, const char *name)
{
    const param *found = request_as(params, name, false);

    return found ? value_as_real(found->item->type == VSP_EXACT ? VSP_DOUBLE : found->item->type, found->values) : 0;
}

const char *vsp_param_text(const vsp_params *params, const char *name)
{
    const param *found = request_as(params, name, true);

    /* The caller must get as far as the check, so it isn't given NULL. */
    return found ? found->texts[0] : "";
}

const void *vsp_param_list(const vsp_params *params, const char *name, size_t *count)
{
    static const vsp_exact zero;
    const param *found = request(params, name);

    *count = found ? found->count : 0;
    return found ? found->values : &zero;
}

bool vsp_param_refuse(const vsp_params *params, const char *name, vsp_error **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return section_refuse(params->section, name, error, "%s.%s: %s", params->section->name, name, message);
}
