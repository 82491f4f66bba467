#include "job/variation.h"

#include "base/registry.h"
#include "job/factory.h"

enum {
    MOST_VARIANTS = 1000,
    LONGEST_LABEL = 100
};

#define LABEL_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-.+"
#define SETTING(from, index) ((const setting *)(from)->settings->pdata[index])

static void replacement_free(void *data)
{
    replacement *self = data;

    g_free(self->table);
    g_free(self->stand_in);
    g_ptr_array_unref(self->columns);
    g_free(self);
}

static void variant_free(void *data)
{
    variant *self = data;

    g_free(self->label);
    g_free(self->suffix);
    vsp_job_free(self->job);
    g_ptr_array_unref(self->replacements);
    g_free(self);
}

static bool is_labels(const setting *given)
{
    return !g_ascii_strcasecmp(given->key, "labels");
}

static bool is_label(const char *text)
{
    return *text && strlen(text) <= LONGEST_LABEL && !text[strspn(text, LABEL_CHARACTERS)];
}

/* Whether the text has that name as a whole word. */
static bool mentions(const char *text, const char *name)
{
    g_autofree char *quoted = g_regex_escape_string(name, -1), *pattern = g_strconcat("\\b", quoted, "\\b", NULL);

    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

/* Whether NAME.KEY is a key of that section, and not a column of the table that has its name. */
static bool is_key(const section *of, const char *key, const char *value)
{
    g_autofree char *type_name = section_text(of, "type");

    if (of->kind == SECTION_TABLE)
        return !g_ascii_strcasecmp(key, "rows") || !g_ascii_strcasecmp(key, "like") ||
               (section_find(of, key) && !mentions(value, of->name));
    if (of->kind != SECTION_FACTORY || !g_regex_match_simple("\\.[A-Za-z_]", value, G_REGEX_RAW, 0))
        return true;

    const vsp_factory_type *type = registry_find(VSP_KIND_FACTORY, type_name ? type_name : of->name, NULL);
    return !type || type_has_key(type, key);
}

static section *find_or_add(vsp_job *job, section_kind kind, const char *name, const setting *cause, vsp_error **error)
{
    section *found = job_find(job, name);

    return found && found->kind == kind ? found
                                        : job_add_section(job, section_kind_name(kind), name, cause->place, error);
}

static bool replace_column(variant *self, const char *table, const setting *column, vsp_error **error)
{
    g_autofree char *stand_in = g_strconcat(table, "_as_varied", NULL);
    section *copy = find_or_add(self->job, SECTION_TABLE, stand_in, column, error);
    replacement *found = NULL;

    if (!copy)
        return false;
    copy->is_generated = true; /* so its real numbers become parameters */
    for (guint i = 0; i < self->replacements->len; i++) {
        if (g_str_equal(((replacement *)self->replacements->pdata[i])->table, table))
            found = self->replacements->pdata[i];
    }
    if (!found) {
        found = g_new(replacement, 1);
        *found = (replacement){g_strdup(table), g_strdup(stand_in), g_ptr_array_new_with_free_func(g_free)};
        g_ptr_array_add(self->replacements, found);
        section_set(copy, &(setting){"like", (char *)table, column->place});
    }
    g_ptr_array_add(found->columns, g_strdup(column->key));
    section_set(copy, &(setting){column->key, column->value, column->place});
    return true;
}

/* A name without a section is one of [define], or one that only the variation's own expressions use. */
static bool define(variant *self, const vsp_job *nominal, const setting *given, vsp_error **error)
{
    const section *defined = job_find(nominal, "define");
    bool is_used = defined && section_find(defined, given->key);

    for (guint i = 0; i < self->from->settings->len; i++)
        is_used |= !is_labels(SETTING(self->from, i)) && mentions(SETTING(self->from, i)->value, given->key);
    if (!is_used)
        return section_refuse(self->from, given->key, error,
                              "variation \"%s\" sets \"%s\", which is no name of [define], and which none of its "
                              "expressions uses. Its other keys are `labels`, SECTION.KEY and TABLE.COLUMN.",
                              self->from->name, given->key);

    section *to = find_or_add(self->job, SECTION_DEFINE, "define", given, error);
    if (to)
        section_set(to, given);
    return to != NULL;
}

/* Expressions read a definition's own inputs in its place, so they wouldn't see a changed copy of it. */
static bool check_is_stored(const variant *self, const vsp_job *nominal, const setting *given, const char *table,
                            vsp_error **error)
{
    const section *own = job_find(nominal, table), *defined = job_find(nominal, "define");
    const setting *name = defined ? section_find(defined, table) : NULL;

    return !((own && own->kind == SECTION_TABLE) || (name && g_str_equal(name->key, table))) ||
           section_refuse(
               self->from, given->key, error,
               "\"%s\" is defined by an expression. Vary that, or the column of the table that it is made of.", table);
}

static bool apply(variant *self, const vsp_job *nominal, const setting *given, char *value, vsp_error **error)
{
    const char *dot = strchr(given->key, '.');
    setting one = {dot ? (char *)dot + 1 : given->key, value, given->place, given->folder};
    g_autofree char *name = dot ? g_strndup(given->key, (size_t)(dot - given->key)) : NULL;
    section *to = name ? job_find(self->job, name) : NULL;

    if (!dot)
        return define(self, nominal, &one, error);
    if (!is_name(name) || !*one.key)
        return section_refuse(self->from, given->key, error, "\"%s\" is neither SECTION.KEY nor TABLE.COLUMN.",
                              given->key);
    if (!to || !is_key(to, one.key, value))
        return check_is_stored(self, nominal, given, name, error) && replace_column(self, name, &one, error);
    if (to->kind == SECTION_JOB || to->kind == SECTION_SOURCE || to->kind == SECTION_SINK ||
        to->kind == SECTION_VARIATION)
        return section_refuse(self->from, given->key, error,
                              "a key of a %s can't vary, since all variations share one pass over the input, and "
                              "the sinks. Those of factories and conditions can, and columns.",
                              section_kind_name(to->kind));
    /* The call drops a condition's old origin, and the setting has the folder that a path is from. */
    if (!vsp_job_set(self->job, given->key, value, given->place, error))
        return false;
    one.overrides = !holds_expressions(to);
    section_set(to, &one);
    return true;
}

/* Without `labels`, a variation of several values is labelled by those of its first list, or else by their places. One
 * of a single value gets no labels. */
static char **find_labels(const section *from, const GPtrArray *values)
{
    char **listed = NULL;
    bool are_labels = true;

    for (guint i = 0; i < values->len; i++) {
        if (is_labels(SETTING(from, i)))
            return g_strdupv(values->pdata[i]);
        listed = !listed && g_strv_length(values->pdata[i]) > 1 ? values->pdata[i] : listed;
    }

    char **labels = listed ? g_strdupv(listed) : g_new0(char *, 1);
    for (char **label = labels; *label; label++)
        are_labels &= is_label(*label);
    for (char **label = labels; !are_labels && *label; label++) {
        g_free(*label);
        *label = g_strdup_printf("%td", label - labels + 1);
    }
    return labels;
}

static variant *add_variant(GPtrArray *all, const vsp_job *job, const section *from, const char *label,
                            vsp_error **error)
{
    if (label && !is_label(label)) {
        section_refuse(from, "labels", error, "a label is at most %d letters, digits, \"_\", \"-\", \"+\" and \".\".",
                       LONGEST_LABEL);
        return NULL;
    }

    variant *self = g_new(variant, 1);
    *self = (variant){from, g_strconcat(from->name, label ? ":" : NULL, label, NULL), .job = job_copy(job),
                      g_ptr_array_new_with_free_func(replacement_free)};
    self->suffix = g_strdelimit(g_strconcat("@", self->label, NULL), ":.+", '_');
    g_ptr_array_add(all, self);
    for (guint i = 0; i + 1 < all->len; i++) {
        if (g_str_equal(VARIANT(all, i)->suffix, self->suffix)) {
            section_refuse(from, "labels", error, "\"%s\" is too like the label \"%s\". Give each its own in `labels`.",
                           self->label, VARIANT(all, i)->label);
            return NULL;
        }
    }
    return self;
}

static bool check_counts(const section *from, const GPtrArray *values, guint count, vsp_error **error)
{
    if (g_str_equal(from->name, NOMINAL))
        return section_refuse(from, NULL, error, "\"" NOMINAL "\" labels what isn't varied. Choose another name.");
    if (from->settings->len == (section_find(from, "labels") != NULL))
        return section_refuse(from, NULL, error,
                              "variation \"%s\" varies nothing. Give it SECTION.KEY or TABLE.COLUMN.", from->name);
    for (guint i = 0; i < values->len; i++) {
        const guint has = g_strv_length(values->pdata[i]);
        if (has > 1 && has != count)
            return section_refuse(from, SETTING(from, i)->key, error,
                                  "%s has %u values, and the variation %u. Give one for all, or one for each; quote a "
                                  "value that is a list itself.",
                                  SETTING(from, i)->key, has, count);
    }
    return true;
}

static bool add_variation(GPtrArray *all, const vsp_job *job, const section *from, vsp_error **error)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (guint i = 0; i < from->settings->len; i++)
        g_ptr_array_add(values, split_list(SETTING(from, i)->value));

    g_auto(GStrv) labels = find_labels(from, values);
    const guint count = MAX(g_strv_length(labels), 1);
    if (all->len + count > MOST_VARIANTS)
        return section_refuse(from, NULL, error, "a job's variations may have at most %d values in all.",
                              MOST_VARIANTS);
    if (!check_counts(from, values, count, error))
        return false;
    for (guint index = 0; index < count; index++) {
        variant *one = add_variant(all, job, from, labels[index], error);
        if (!one)
            return false;
        for (guint i = 0; i < values->len; i++) {
            char **own = values->pdata[i];
            if (!is_labels(SETTING(from, i)) &&
                !apply(one, job, SETTING(from, i), *own ? own[own[1] ? index : 0] : "", error))
                return false;
        }
    }
    return true;
}

GPtrArray *variants_new(const vsp_job *job, vsp_error **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(variant_free);

    for (guint i = 0; i < job->sections->len; i++) {
        if (JOB_SECTION(job, i)->kind == SECTION_VARIATION && !add_variation(all, job, JOB_SECTION(job, i), error))
            return NULL;
    }
    return g_steal_pointer(&all);
}

void variations_write(const vsp_job *job, GString *to)
{
    for (guint i = 0; i < job->sections->len; i++) {
        g_autoptr(vsp_params) keys =
            JOB_SECTION(job, i)->kind == SECTION_VARIATION ? params_new(JOB_SECTION(job, i)) : NULL;
        if (keys)
            params_write(keys, to);
    }
}
