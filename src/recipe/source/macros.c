/* Finding a mistake in the use of Vesper's macros. A compiler sees only what they expand to, several times over, and
 * answers with dozens of errors about names that the author never wrote, or takes it silently, as it does an item
 * after a missing comma. The items, their fields and the types of
 * columns are all read from the headers' own definitions. */
#include <vesper/explain.h>

#include "recipe/source/spans.h"
#include "recipe/source/tokens.h"

#define ITEM_PREFIX "VSP_I_ITEM_"
#define TYPE_PREFIX "VSP_I_TYPE_"

enum {
    MOST_ARGUMENTS = 64, /* of VSP_I_EACH */
    DEEPEST = 8
};

typedef struct {
    char **fields; /* NULL if it takes no brackets. The last may be "..." */
    char **body;
} macro;

typedef struct {
    GHashTable *macros;
    GPtrArray *tables, *steps; /* the names that have been declared so far */
    GPtrArray *names;          /* those in the declaration in hand */
    const token *body_end;     /* of the latest kernel or host factory */
    vsp_error **error;
} checker;

static void macro_free(void *data)
{
    g_strfreev(((macro *)data)->fields);
    g_strfreev(((macro *)data)->body);
    g_free(data);
}

static GHashTable *read_definitions(const char *text)
{
    GHashTable *macros = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, macro_free);
    g_autoptr(GRegex) line =
        g_regex_new("^#define ((?:VSP|vsp)_\\w+)(?:(\\()(.*?)\\))?(.*)", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(line, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        macro one = {*parts[2] ? g_strsplit(parts[3], ",", -1) : NULL, split_tokens(parts[4], strchr(parts[4], 0))};
        g_hash_table_insert(macros, g_strdup(parts[1]), g_memdup2(&one, sizeof one));
    }
    return macros;
}

static const macro *find_macro(const checker *self, const char *prefix, const char *name)
{
    g_autofree char *whole = g_strconcat(prefix, name, NULL);

    return g_hash_table_lookup(self->macros, whole);
}

static char *suggest_macro(const checker *self, const char *prefix, const char *word)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(self->macros), (GCompareFunc)strcmp);

    for (const GList *each = all; each; each = each->next) {
        if (g_str_has_prefix(each->data, prefix) && !g_str_has_prefix((char *)each->data + strlen(prefix), "VSP_I_"))
            g_ptr_array_add(names, (char *)each->data + strlen(prefix));
    }
    return suggest(word, names, NULL);
}

G_GNUC_PRINTF(3, 4) static bool refuse(const checker *self, const token *place, const char *format, ...)
{
    g_autofree char *file = token_file(place);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return vsp_error_set(self->error, VSP_ERROR_DATA, "%s:%u: %s", file, place->line, message);
}

static char *spell(token_span text)
{
    GString *spelling = g_string_new(NULL);

    for (const token *at = text.at; at < text.end; at++) {
        if (at > text.at && (*at[-1].text == ',' || (is_name(at, text.end) && is_name(at - 1, text.end))))
            g_string_append_c(spelling, ' ');
        g_string_append(spelling, at->text);
    }
    return g_string_free(spelling, false);
}

/* As the preprocessor counts them. */
static unsigned count_arguments(token_span list)
{
    unsigned count = 1;

    for (int depth = 0; list.at < list.end; list.at++) {
        depth += (*list.at->text == '(') - (*list.at->text == ')');
        count += !depth && *list.at->text == ',';
    }
    return count;
}

static bool has(GPtrArray *names, const char *name)
{
    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL);
}

static bool check_name(const checker *self, token_span name, const char *of)
{
    g_autofree char *given = spell(name);

    return (is_name(name.at, name.end) && name.at + 1 == name.end) ||
           refuse(self, name.at, "the name of %s must be one word of C, without quotes, and not `%s`.", of, given);
}

static bool add_name(const checker *self, GPtrArray *to, token_span name, const char *of)
{
    if (!check_name(self, name, of))
        return false;
    if (to && has(to, name.at->text))
        return refuse(self, name.at, "there is %s \"%s\" already.", of, name.at->text);
    if (to)
        g_ptr_array_add(to, (void *)name.at->text);
    return true;
}

static bool check_declared(const checker *self, GPtrArray *known, token_span name, const char *kind, const char *by)
{
    g_autofree char *given = spell(name), *hint = suggest(given, known, "So far there are:");

    return has(known, given) || g_str_has_prefix(given, "vsp_") ||
           refuse(self, name.at, "no %s before this line declares the %s \"%s\".%s", by, kind, given, hint);
}

static bool check_type(const checker *self, token_span type, const char *choices)
{
    const macro *found = is_name(type.at, type.end) ? find_macro(self, TYPE_PREFIX, type.at->text) : NULL;
    g_autofree char *given = spell(type), *hint = suggest_macro(self, TYPE_PREFIX, given);

    if (found && (found->fields ? is(type.at + 1, type.end, "(") : type.at + 1 == type.end))
        return true;
    return refuse(self, type.at, "`%s` is no type here. The type comes first, and is one of int8_t to uint64_t, %s.%s",
                  given, choices, hint);
}

static bool check_column(const checker *self, token_span column)
{
    g_autofree char *given = spell(column);
    token_span fields = inside(column.at, column.end);
    const token *after = skip(column.at, column.end);

    if (is(column.at, column.end, "(") && is(after, column.end, "("))
        return refuse(self, after - 1, "a comma is missing between two columns.");
    if (!is(column.at, column.end, "(") || after != column.end || count_arguments(fields) < 2 ||
        count_arguments(fields) > 3 || until(fields.at, fields.end, "[").end < fields.end)
        return refuse(self, column.at, "a column is (type, name), or (type, name, length) for an array, and not `%s`.",
                      given);
    return check_type(self, take_argument(&fields), "float, double, vsp_text, vsp_sum, REF(table) and RANGE(table)") &&
           add_name(self, self->names, take_argument(&fields), "a column");
}

/* Those that the definitions take as "...". */
static const struct {
    const char *item, *fields;
    unsigned least, most;
} open_items[] = {
    {"PARAM", "type, name, default[, \"help\"]", 3, 4},
    {"PARAM_LIST", "type, name, \"default\"[, \"help\"]", 3, 4},
    {"EMIT", "table, name[, over]", 2, 3},
    {"SCRATCH_EMIT", "table, name[, over]", 2, 3},
    {"UNFOLD", "table, name[, over]", 2, 3},
    {"STATE", "type, name[, create, destroy]", 2, 4},
    {"REPEAT", "limit, up to eight steps", 2, 9},
};

static bool check_count(const checker *self, const token *name, const token *end, const macro *of)
{
    g_autofree char *listed = g_strjoinv(", ", of->fields), *given = spell((token_span){name, skip(name + 1, end)});
    const token_span list = inside(name + 1, end);
    const unsigned count = list.at == list.end ? 0 : count_arguments(list);
    unsigned least = g_strv_length(of->fields), most = strstr(listed, "...") ? G_MAXUINT : least;
    const char *fields = listed;

    for (size_t i = 0; i < G_N_ELEMENTS(open_items); i++) {
        if (g_str_equal(open_items[i].item, name->text)) {
            fields = open_items[i].fields;
            least = open_items[i].least;
            most = open_items[i].most;
        }
    }
    return (is(name + 1, end, "(") && count >= least && count <= most) ||
           refuse(self, name, "`%s` should have the form %s(%s).", is(name + 1, end, "(") ? given : name->text,
                  name->text, fields);
}

/* `field` is what the item's definition calls it. */
static bool check_field(const checker *self, const char *item, const char *field, token_span given, unsigned index)
{
    if (g_str_equal(field, "table") && !g_str_equal(item, "ZERO"))
        return check_declared(self, self->tables, given, "table", "VSP_TABLE");
    if (g_str_equal(field, "step") || (g_str_equal(item, "REPEAT") && index))
        return check_declared(self, self->steps, given, "step", "VSP_STEP");
    if (g_str_equal(field, "type") && g_str_has_prefix(item, "PARAM"))
        return check_type(self, given, "float, double, bool, vsp_text, vsp_path and vsp_exact");
    if (g_str_equal(field, "name") || (g_str_equal(field, "...") && index == 1))
        return add_name(self, self->names, given, "an item");
    if (g_str_equal(field, "text") || (g_str_has_prefix(item, "PARAM") && index == 3))
        return !is_name(given.at, given.end) || !is_name(given.at + 1, given.end) ||
               refuse(self, given.at, "the text of %s must be in quotes.", item);
    return true;
}

static bool check_item(const checker *self, token_span item)
{
    const token *name = item.at;
    const macro *of = find_macro(self, ITEM_PREFIX, name->text);
    const token *after = of && of->fields && is(name + 1, item.end, "(") ? skip(name + 1, item.end) : name + 1;
    g_autofree char *upper = g_ascii_strup(name->text, -1), *hint = of ? NULL : suggest_macro(self, ITEM_PREFIX, upper);

    if (!of)
        return refuse(self, name, "`%s` is no item.%s", name->text,
                      *hint ? hint : " Items are IN, OUT_LIKE, EMIT, CONDITION, PARAM and their kin.");
    if (after < item.end && (!of->fields || after > name + 1))
        return refuse(self, after - 1,
                      is_name(after, item.end) ? "a comma is missing after %s."
                                               : "there is more after %s than it takes.",
                      name->text);
    if (!of->fields || !check_count(self, name, item.end, of))
        return !of->fields;

    token_span fields = inside(name + 1, item.end);
    for (unsigned i = 0; fields.at < fields.end; i++) {
        const char *field = of->fields[MIN(i, g_strv_length(of->fields) - 1)];
        if (!check_field(self, name->text, field, take_argument(&fields), i))
            return false;
    }
    return true;
}

static bool check_list(const checker *self, const token *name, token_span list, const char *what,
                       bool (*check)(const checker *self, token_span one))
{
    if (list.at == list.end)
        return refuse(self, name, "%s needs at least one %s.", name->text, what);
    if (count_arguments(list) > MOST_ARGUMENTS)
        return refuse(self, name, "%s has %u %ss, and takes at most %d.", name->text, count_arguments(list), what,
                      MOST_ARGUMENTS);
    while (list.at < list.end) {
        const token_span one = take_argument(&list);
        if (one.at == one.end || (list.at == list.end && one.end < list.end))
            return refuse(self, one.end, "no %s follows this comma.", what);
        if (!check(self, one))
            return false;
    }
    return true;
}

static bool check_declaration(checker *self, const token *name, const token *end)
{
    const bool is_table = g_str_equal(name->text, "VSP_TABLE"), is_factory = g_str_equal(name->text, "VSP_FACTORY");
    const token *after = skip(name + 1, end);
    token_span list = inside(name + 1, end);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    const token *stray = until(list.at, list.end, ";{").end;

    if (stray < list.end || !is(after - 1, end, ")"))
        return refuse(self, name, "the bracket after %s isn't closed.", name->text);
    if (list.at < list.end && is(list.at + 1, list.end, "("))
        return refuse(self, name, "%s needs a name of its own first.", name->text);
    /* A factory may name one table twice. */
    self->names = is_factory ? NULL : names;
    if (!add_name(self,
                  is_table     ? self->tables
                  : is_factory ? NULL
                               : self->steps,
                  take_argument(&list), is_table ? "a table" : "a step or factory") ||
        !check_list(self, name, list, is_table ? "column" : "item", is_table ? check_column : check_item))
        return false;
    if (is_table || is_factory)
        return is(after, end, ";") || refuse(self, after - 1, "a semicolon is missing after %s(...).", name->text);
    self->body_end = skip(after, end);
    return is(after, end, "{") || refuse(self, after - 1, "%s(...) needs its body next, in braces.", name->text);
}

/* Whether it uses the variable that only the body of a kernel or host factory has. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static bool needs_kernel(const checker *self, const macro *of, unsigned depth)
{
    for (char **word = of ? of->body : NULL; word && *word && depth < DEEPEST; word++) {
        if (g_str_equal(*word, "vsp_i_k") || needs_kernel(self, find_macro(self, "", *word), depth + 1))
            return true;
    }
    return false;
}

static bool is_item_of(const token *kernel, const token *end, token_span name)
{
    for (token_span items = inside(kernel + 1, end); items.at < items.end; items.at++) {
        if (is(name.at, name.end, items.at->text) && *items.at[-1].text == ',')
            return true;
    }
    return false;
}

/* `kernel` is the latest declaration. */
static bool check_use(const checker *self, const token *name, const token *end, const token *kernel)
{
    const macro *of = find_macro(self, "", name->text);
    token_span list = inside(name + 1, end);
    const token_span first = take_argument(&list);

    if (!of && *name->text == 'V') {
        g_autofree char *hint = suggest_macro(self, "", name->text);
        return refuse(self, name, "Vesper has no macro %s.%s", name->text, hint);
    }
    if (!of || !of->fields || !check_count(self, name, end, of))
        return !of || !of->fields;
    if (IS_ONE_OF(name->text, "VSP_IN", "VSP_OUT", "VSP_SCHEMA"))
        return check_declared(self, self->tables, first, "table", "VSP_TABLE");
    if (g_str_equal(name->text, "VSP_ITEMS"))
        return check_list(self, name, inside(name + 1, end), "item", check_item);
    if (name >= self->body_end && needs_kernel(self, of, 0))
        return refuse(self, name, "%s belongs in the body of a kernel or a factory itself, and not in a helper.",
                      name->text);
    if (IS_ONE_OF(name->text, "VSP_FOR_ROWS", "VSP_FOR_GROUPS", "VSP_EMIT") && kernel &&
        is_item_of(kernel, end, first) && !is_item_of(kernel, end, list))
        return refuse(self, name, "%s takes the name of a new variable first, and then the table.", name->text);
    return true;
}

bool vsp_i_check_macros(const char *preprocessed, const char *definitions, vsp_error **error)
{
    g_autoptr(GRegex) mark = g_regex_new("^# (?=\\d)", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autofree char *text = g_regex_replace_literal(mark, preprocessed, -1, 0, "#line ", 0, NULL);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
    g_autoptr(GArray) tokens = expand_macros(text, false, strings, &(bool){false});
    g_autoptr(GHashTable) macros = read_definitions(definitions);
    g_autoptr(GPtrArray) tables = g_ptr_array_new(), steps = g_ptr_array_new();
    const token *const first = (const token *)tokens->data, *const end = tokens->len ? first + tokens->len : first;
    checker self = {macros, tables, steps, NULL, first, error};
    const token *kernel = NULL;
    bool is_sound = true;

    for (const token *at = first; is_sound && at < end && find_macro(&self, "", "VSP_TABLE"); at++) {
        if (g_ascii_strncasecmp(at->text, "vsp_", 4) || !g_ascii_strncasecmp(at->text, "vsp_i_", 6) ||
            !is(at + 1, end, "("))
            continue;
        self.names = NULL;
        if (IS_ONE_OF(at->text, "VSP_PACK", "VSP_UNPACK", "VSP_PREDICATE"))
            self.body_end = skip(skip(at + 1, end), end);
        if (IS_ONE_OF(at->text, "VSP_TABLE", "VSP_FACTORY", "VSP_KERNEL", "VSP_STEP", "VSP_CPU_STEP",
                      "VSP_HOST_FACTORY"))
            is_sound = check_declaration(&self, kernel = at, end);
        else
            is_sound = check_use(&self, at, end, kernel);
    }
    return is_sound;
}
