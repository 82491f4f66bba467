#include "expr/definitions.h"

#include "base/registry.h"
#include "job/factory_type.h"

enum {
    MOST_DEFINITIONS = 10000
};

static const char *const shared_keys[] = {"require", "on", "on_error", NULL};

typedef struct {
    definitions *all;
    column_test source_has;
    vsp_error **error;
} reader;

static void definition_free(void *data)
{
    definition *self = data;

    formula_free(self->formula);
    g_ptr_array_unref(self->columns);
    g_ptr_array_unref(self->lone);
    g_free(self->name);
    g_free(self);
}

void definitions_free(definitions *self)
{
    g_hash_table_unref(self->by_name);
    g_ptr_array_unref(self->list);
    g_free(self);
}

const definition *definitions_find(const definitions *self, const char *name)
{
    return g_hash_table_lookup(self->by_name, name);
}

static definition *add(reader *self, definition_kind kind, const char *name, section *from, const char *place)
{
    const definition *other = definitions_find(self->all, name);

    if (other) {
        vsp_error_set(self->error, VSP_ERROR_USAGE, "%s: \"%s\" is defined already, at %s.", place, name,
                      other->kind == DEFINES_NAME ? other->formula->place : other->section->place);
        return NULL;
    }
    if (self->all->list->len == MOST_DEFINITIONS) {
        vsp_error_set(self->error, VSP_ERROR_USAGE, "%s: a job may have at most %d definitions.", place,
                      MOST_DEFINITIONS);
        return NULL;
    }

    definition *made = g_new(definition, 1);
    *made = (definition){kind,
                         g_strdup(name),
                         from,
                         NULL,
                         g_ptr_array_new_with_free_func((GDestroyNotify)formula_free),
                         .has_keys = kind != DEFINES_NAME,
                         .is_internal = kind == DEFINES_ENTRIES || from->is_generated,
                         .lone = g_ptr_array_new()};
    g_ptr_array_add(self->all->list, made);
    g_hash_table_insert(self->all->by_name, made->name, made);
    return made;
}

/* One for a key of that section, under a name that nothing else has. */
static definition *add_unnamed(reader *self, definition_kind kind, section *from, const char *ending)
{
    g_autoptr(GString) name = g_string_new(NULL);

    g_string_printf(name, "%s_%s", from->name, ending);
    while (definitions_find(self->all, name->str) || job_find(self->all->job, name->str))
        g_string_append_c(name, '_');
    return add(self, kind, name->str, from, from->place);
}

static formula *parse_setting(const reader *self, const setting *given)
{
    g_autofree char *text = unquote(given->value);

    return formula_parse(given->place, given->key, text, self->error);
}

static bool read_names(reader *self, section *from)
{
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        if (!is_identifier(given->key))
            return section_refuse(
                from, given->key, self->error,
                "\"%s\" can't be defined. A name has letters, digits and \"_\", starts with no digit, "
                "and is no word of the language.",
                given->key);
        definition *made = add(self, DEFINES_NAME, given->key, from, given->place);
        if (!made || !(made->formula = parse_setting(self, given)))
            return false;
    }
    return true;
}

static bool read_filter(reader *self, section *from)
{
    static const vsp_item items[] = VSP_ITEMS(PARAM(vsp_text, keep, REQUIRED, "the condition that an event must meet"));
    g_autoptr(vsp_params) params = params_new(from);
    g_autoptr(GPtrArray) keys = g_ptr_array_new();

    g_ptr_array_add(keys, "keep");
    for (const char *const *key = shared_keys; *key; key++)
        g_ptr_array_add(keys, (char *)*key);
    if (!params_check_keys(params, keys, self->error) || !params_declare(params, items, self->error))
        return false;

    definition *made = add(self, DEFINES_FILTER, from->name, from, from->place);
    return made && (made->formula = parse_setting(self, section_find(from, "keep")));
}

/* A number with a name is a parameter of its kernel, so variations that differ only in those are compiled once. The
 * text stays as it was written, for messages. */
static bool name_real_numbers(reader *self, section *from, formula *whole)
{
    for (guint i = 0; i < whole->terms->len; i++) {
        term *number = whole->terms->pdata[i];
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        if (number->kind != TERM_REAL)
            continue;

        g_autofree char *name = g_strdup_printf("varied_number_%u", self->all->list->len);
        definition *made = add(self, DEFINES_NAME, name, from, whole->place);
        g_ascii_formatd(digits, sizeof digits, "%.16e", number->real);
        if (!made || !(made->formula = formula_parse(whole->place, whole->key, digits, self->error)))
            return false;
        number->kind = TERM_NAME;
        g_free(number->word);
        number->word = g_steal_pointer(&name);
    }
    return true;
}

static bool read_table(reader *self, section *from)
{
    const setting *rows = section_find(from, "rows"), *like = section_find(from, "like");
    definition *made = add(self, DEFINES_TABLE, from->name, from, from->place);

    if (!made)
        return false;
    if (rows && like)
        return section_refuse(from, "like", self->error, "a table has `rows` or `like`, and not both.");
    made->is_like = like != NULL;
    if ((rows || like) && !(made->formula = parse_setting(self, rows ? rows : like)))
        return false;
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        g_autofree char *lower = g_ascii_strdown(given->key, -1);
        if (given == rows || given == like || g_strv_contains(shared_keys, lower))
            continue;
        formula *column = parse_setting(self, given);
        if (!column)
            return false;
        g_ptr_array_add(made->columns, column);
        if (from->is_generated && !name_real_numbers(self, from, column))
            return false;
    }
    return made->formula || made->columns->len ||
           section_refuse(from, NULL, self->error,
                          "table \"%s\" needs `rows = EXPRESSION` or some `COLUMN = EXPRESSION`.", from->name);
}

static void rewrite(setting *given, const char *text)
{
    given->written = given->value;
    given->value = g_strdup(text);
}

void definition_restore_keys(const definition *self)
{
    g_autofree char *start = g_strconcat(self->name, ".", NULL);

    for (guint i = 0; i < self->section->settings->len; i++) {
        setting *given = self->section->settings->pdata[i];
        if (given->written && g_str_has_prefix(given->value, start)) {
            g_free(given->value);
            given->value = g_steal_pointer(&given->written);
        }
    }
}

/* A requirement of filters has only names, brackets, `and`, `or` and `not`. Sections that require the same expression
 * share its filter, and so their selection of events. */
static bool read_requirement(reader *self, section *from)
{
    setting *given = (setting *)section_find(from, "require");

    if (!given ||
        !g_regex_match_simple("[<>=.[]|\\b(?!(and|or|not)\\()\\w+\\(", given->value, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return true;

    g_auto(GStrv) terms = split_list(given->value);
    g_autofree char *joined = g_strjoinv(") and (", terms);
    g_autofree char *text = g_strv_length(terms) > 1 ? g_strconcat("(", joined, ")", NULL) : g_strdup(joined);
    for (guint i = 0; i < self->all->list->len; i++) {
        const definition *other = DEFINITION(self->all, i);
        if (other->kind == DEFINES_FILTER && !other->has_keys && g_str_equal(other->formula->text, text)) {
            rewrite(given, other->name);
            return true;
        }
    }

    definition *made = add_unnamed(self, DEFINES_FILTER, from, "require");
    if (!made || !(made->formula = formula_parse(given->place, given->key, text, self->error)))
        return false;
    made->has_keys = false;
    rewrite(given, made->name);
    return true;
}

/* TABLE.COLUMN needs no backticks for an odd name, so where the text could be either, the source is asked. If it
 * can't be, what is no expression and has no second dot is a column. */
static bool is_plain_column(const reader *self, const char *text)
{
    const char *dot = strchrnul(text, '.');
    g_autofree char *table = g_strstrip(g_strndup(text, (size_t)(dot - text)));
    g_autofree char *first_word = g_strndup(table, strcspn(table, "-")), *column = g_strstrip(g_strdup(dot + !!*dot));

    if (!*dot || !is_name(table) || definitions_find(self->all, table) || definitions_find(self->all, first_word) ||
        !table[strspn(table, G_CSET_DIGITS "-")] || (!*first_word || (strchr(table, '-') && g_ascii_isdigit(*table))))
        return false;
    if (g_regex_match_simple(is_identifier(table) ? "^\\w+$" : "^\\w+(\\[\\d+\\])?$", column, G_REGEX_RAW, 0))
        return true;

    g_autoptr(formula) parsed = formula_parse("", "", text, NULL);
    return (!parsed || !strpbrk(text, " [(")) &&
           self->source_has(self->all->job, table, column, !parsed && !strchr(column, '.'));
}

static bool has_column(const definition *of, const char *name)
{
    for (guint i = 0; i < of->columns->len; i++) {
        if (g_str_equal(COLUMN_OF(of, i)->key, name))
            return true;
    }
    return false;
}

static formula *parse_item(const reader *self, const setting *given, const char *text)
{
    g_auto(GStrv) names = g_strsplit(text, ".", 2);

    if (!is_plain_column(self, text) || (is_identifier(names[0]) && is_identifier(names[1])) || strchr(text, '['))
        return formula_parse(given->place, given->key, text, self->error);

    g_autofree char *quoted = g_strdup_printf("`%s`.`%s`", g_strstrip(names[0]), g_strstrip(names[1]));
    return formula_parse(given->place, given->key, quoted, self->error);
}

/* A column is named as its key. In a list, where the name may become a label, it is named as what it ends in. */
static bool add_entry_columns(reader *self, definition *to, setting *given, char **items, bool is_list)
{
    g_autoptr(GString) bound = g_string_new(NULL);

    for (char **item = items; *item; item++) {
        formula *column = parse_item(self, given, *item);
        if (!column)
            return false;

        const term *last = column->root;
        const bool has_name = (last->kind == TERM_NAME || last->kind == TERM_FIELD) && is_identifier(last->word);
        g_autoptr(GString) name = g_string_new(is_list && has_name ? last->word : given->key);
        if (is_list && !has_name)
            g_string_append_printf(name, "_%td", item - items);
        while (has_column(to, name->str))
            g_string_append_c(name, '_');
        g_free(column->key);
        column->key = g_strdup(name->str);
        g_ptr_array_add(to->columns, column);
        g_string_append_printf(bound, "%s%s.%s", bound->len ? "; " : "", to->name, name->str);
    }
    to->joins_tables |= is_list && items[0] && items[1];
    rewrite(given, bound->str);
    return true;
}

static char **items_of(const setting *given, const vsp_item *item)
{
    if (item->flags & VSP_ITEM_IS_SEVERAL)
        return split_list(given->value);

    char **only = g_new0(char *, 2);
    only[0] = unquote(given->value);
    return only;
}

/* Whether they are plain columns, all of one table. */
static bool are_plain_columns(const reader *self, char **items)
{
    char **item = items;

    while (*item && is_plain_column(self, *item) && !strncmp(*item, *items, strcspn(*items, ".") + 1))
        item++;
    return !*item;
}

/* NOLINTNEXTLINE(misc-no-recursion): a companion's own companions are left out */
static void find_column_items(const vsp_factory_type *type, bool is_companion, const section *from, GPtrArray *found)
{
    FOR_EACH_ITEM(item, type) {
        const setting *given = item->flags & VSP_ITEM_IS_COLUMN ? section_find(from, item->name) : NULL;
        if (given && *given->value)
            g_ptr_array_add(found, (void *)item);
        if (item->kind == VSP_ITEM_PREPARE && !is_companion)
            find_column_items((const vsp_factory_type *)item->function, true, from, found);
    }
}

/* If any of a factory's columns is an expression, all come from one table, whose rows are those that they share. A
 * list of one plain column stays as it is, since its rows may be the list's items. */
static bool read_entries(reader *self, section *from)
{
    g_autofree char *name = section_text(from, "type");
    const vsp_factory_type *type = registry_find(VSP_KIND_FACTORY, name ? name : from->name, NULL);
    g_autoptr(GPtrArray) takes_column = g_ptr_array_new();
    bool are_plain = true;

    if (type)
        find_column_items(type, false, from, takes_column);
    for (guint i = 0; are_plain && i < takes_column->len; i++) {
        const vsp_item *item = takes_column->pdata[i];
        g_auto(GStrv) items = items_of(section_find(from, item->name), item);
        are_plain = are_plain_columns(self, items);
    }

    definition *made = are_plain ? NULL : add_unnamed(self, DEFINES_ENTRIES, from, "entries");
    for (guint i = 0; made && i < takes_column->len; i++) {
        const vsp_item *item = takes_column->pdata[i];
        const bool is_list = item->flags & VSP_ITEM_IS_SEVERAL;
        setting *given = (setting *)section_find(from, item->name);
        g_auto(GStrv) items = items_of(given, item);
        if (given->written || !*items)
            continue;
        if (is_list && !items[1] && are_plain_columns(self, items))
            g_ptr_array_add(made->lone, given);
        else if (!add_entry_columns(self, made, given, items, is_list))
            return false;
    }
    return are_plain || made;
}

bool definitions_add_arrays(definitions *self, const definition *to, catalogue *tables, column_test source_has,
                            vsp_error **error)
{
    for (guint i = 0; i < to->lone->len; i++) {
        setting *given = to->lone->pdata[i];
        g_auto(GStrv) items = split_list(given->value);
        g_auto(GStrv) names = g_strsplit(items[0], ".", 2);
        const known_table *table = catalogue_find(tables, g_strstrip(names[0]));
        const vsp_column *column =
            table && !table->single ? catalogue_column(tables, table, g_strstrip(names[1])) : NULL;
        if (column && column->length > 1 && !given->written &&
            !add_entry_columns(&(reader){self, source_has, error}, (definition *)to, given, items, true))
            return false;
    }
    return true;
}

definitions *definitions_read(vsp_job *job, column_test source_has, vsp_error **error)
{
    g_autoptr(definitions) all = g_new(definitions, 1);
    reader self = {all, source_has, error};

    *all =
        (definitions){job, g_ptr_array_new_with_free_func(definition_free), g_hash_table_new(g_str_hash, g_str_equal)};
    for (guint i = 0; i < job->sections->len; i++) {
        section *one = JOB_SECTION(job, i);
        if (holds_expressions(one) && !(one->kind == SECTION_DEFINE   ? read_names
                                        : one->kind == SECTION_FILTER ? read_filter
                                                                      : read_table)(&self, one))
            return NULL;
    }
    for (guint i = 0; i < job->sections->len; i++) {
        section *one = JOB_SECTION(job, i);
        const bool may_require = one->kind >= SECTION_FACTORY && one->kind != SECTION_DEFINE;
        if ((may_require && !read_requirement(&self, one)) ||
            (one->kind == SECTION_FACTORY && !read_entries(&self, one)))
            return NULL;
    }
    return g_steal_pointer(&all);
}

void definitions_retire_sections(definitions *self)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < self->job->sections->len;) {
        g_autoptr(vsp_params) keys = params_new(JOB_SECTION(self->job, i));
        if (holds_expressions(keys->section)) {
            params_write(keys, text);
            g_ptr_array_remove_index(self->job->sections, i);
        } else {
            i++;
        }
    }
    self->job->expressions = g_string_free(text, false);
}
