#include "job/vary.h"

#include "job/requirement.h"
#include "job/timed.h"
#include "job/variation.h"

/* One variant, and what differs in it. */
typedef struct {
    const variant *variant;
    const source_description *source;
    const declared_job *own; /* the variant's whole job */
    GHashTable *sections;    /* the names of the factories and conditions that differ */
    GHashTable *tables;      /* and of the tables that those make */
} varying;

static bool is_same_setting(const setting *one, const setting *other)
{
    return other && g_str_equal(one->value, other->value) && !g_strcmp0(one->folder, other->folder);
}

static bool is_same_section(const section *one, const section *other)
{
    bool same = other && one->settings->len == other->settings->len;

    for (guint i = 0; same && i < one->settings->len; i++) {
        const setting *given = one->settings->pdata[i];
        same = is_same_setting(given, section_find(other, given->key));
    }
    return same;
}

/* All values of a variation run the same sections again, even one that equals the nominal value. */
static GHashTable *find_changed(const vsp_job *nominal, const GPtrArray *variants, const section *variation)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < variants->len; i++) {
        const vsp_job *job = VARIANT(variants, i)->job;
        for (guint k = 0; VARIANT(variants, i)->from == variation && k < job->sections->len; k++) {
            if (!is_same_section(JOB_SECTION(job, k), job_find(nominal, JOB_SECTION(job, k)->name)))
                g_hash_table_add(names, JOB_SECTION(job, k)->name);
        }
    }
    return names;
}

static void add_names(GHashTable *to, GHashTable *from)
{
    GHashTableIter each;
    void *name;

    for (g_hash_table_iter_init(&each, from); g_hash_table_iter_next(&each, &name, NULL);)
        g_hash_table_add(to, name);
}

static const replacement *find_replacement(const varying *self, const char *name, bool by_stand_in)
{
    for (guint i = 0; i < self->variant->replacements->len; i++) {
        const replacement *one = self->variant->replacements->pdata[i];
        if (g_str_equal(by_stand_in ? one->stand_in : one->table, name))
            return one;
    }
    return NULL;
}

static bool is_varied(const varying *self, const char *table)
{
    return g_hash_table_contains(self->tables, table) || find_replacement(self, table, false);
}

static bool is_varied_condition(const varying *self, const char *name)
{
    const condition *found = declared_job_find_condition(self->own, name).condition;

    return found && g_hash_table_contains(self->sections, found->name);
}

static bool unfolds(const declared_factory *self)
{
    bool found = false;

    for (guint i = 0; i < self->declarations->len; i++)
        found |= DECLARATION(self, i)->item->flags & VSP_ITEM_IS_UNFOLD;
    return found;
}

/* What unfolds a table, or makes objects of it, passes on columns that it doesn't declare. */
static bool reads_column(const declared_factory *reader, const declaration *read, const char *column)
{
    for (char **name = read->columns; name && *name; name++) {
        if (strcspn(*name, " [") == strlen(column) && g_str_has_prefix(*name, column))
            return true;
    }
    return unfolds(reader) || read->layout->object_type || (!read->columns && layout_find(read->layout, column) >= 0);
}

static bool reads_varied(const varying *self, const declared_factory *reader, const declaration *read, const char *name)
{
    const replacement *replaced = find_replacement(self, name, false);

    if (read->item->kind == VSP_ITEM_CONDITION)
        return is_varied_condition(self, name);
    for (guint i = 0; replaced && i < replaced->columns->len; i++) {
        if (reads_column(reader, read, replaced->columns->pdata[i]))
            return true;
    }
    return g_hash_table_contains(self->tables, name);
}

static GPtrArray *names_read(const varying *self, const declaration *read)
{
    GPtrArray *all = g_ptr_array_new();

    for (char **name = read->bound; *name; name++) {
        if (read->item->kind == VSP_ITEM_CONDITION || !source_add_joined(self->source, *name, all))
            g_ptr_array_add(all, *name);
    }
    return all;
}

/* A `require` that can't be parsed is refused when the job is planned. */
static bool requires_any(const declared_factory *one, GHashTable *filters)
{
    g_autoptr(requirement) required = one->required ? requirement_parse(one->required, NULL) : NULL;

    for (guint i = 0; required && i < required->names->len; i++) {
        if (g_hash_table_contains(filters, required->names->pdata[i]))
            return true;
    }
    return false;
}

static bool depends(const varying *self, const declared_factory *one)
{
    for (guint i = 0; i < one->declarations->len; i++) {
        const declaration *read = DECLARATION(one, i);
        g_autoptr(GPtrArray) names = declaration_is_read(read) ? names_read(self, read) : NULL;
        for (guint k = 0; names && k < names->len; k++) {
            if (reads_varied(self, one, read, names->pdata[k]))
                return true;
        }
    }
    return requires_any(one, self->tables);
}

/* `flags` picks some of them, or is 0 for all. */
static void add_outputs(GHashTable *names, const declared_job *job, const declared_factory *maker, uint32_t flags)
{
    for (guint i = 0; !maker->condition && i < maker->declarations->len; i++) {
        const declaration *made = DECLARATION(maker, i);
        if (!declaration_is_output(made) || (made->item->flags & flags) != flags)
            continue;
        g_hash_table_add(names, made->bound[0]);
        for (uint32_t k = 0; made->item->flags & VSP_ITEM_IS_UNFOLD && k < made->layout->all_columns; k++) {
            if (made->layout->columns[k].type == VSP_RANGE)
                g_hash_table_add(names, (char *)made->layout->columns[k].name);
        }

        g_autoptr(GArray) windows = factory_windows(maker, made, job->job);
        for (guint k = 0; k < windows->len; k++) {
            g_hash_table_add(names, (char *)AT(windows, window_table, k)->name);
            g_hash_table_add(names, (char *)AT(windows, window_table, k)->stem);
        }
    }
}

static const char *const learning_keys[] = {"from", "until"};

/* The job's order needn't be that of its data, and a learned condition closes a loop. */
static void find_dependents(const varying *self)
{
    for (guint known = 0; known < g_hash_table_size(self->sections) + g_hash_table_size(self->tables);) {
        known = g_hash_table_size(self->sections) + g_hash_table_size(self->tables);
        for (guint i = 0; i < self->own->factories->len; i++) {
            const declared_factory *one = DECLARED_FACTORY(self->own, i);
            if (!g_hash_table_contains(self->sections, one->section->name) && !depends(self, one))
                continue;
            g_hash_table_add(self->sections, one->section->name);
            add_outputs(self->tables, self->own, one, 0);
        }
        for (guint i = 0; i < self->own->conditions->list->len; i++) {
            const section *from = ((const condition *)self->own->conditions->list->pdata[i])->params->section;
            for (size_t k = 0; k < G_N_ELEMENTS(learning_keys); k++) {
                g_autofree char *name = section_text(from, learning_keys[k]);
                if (name && is_varied(self, name))
                    g_hash_table_add(self->sections, from->name);
            }
        }
    }
}

/* These three give what stands for a name, or for the names in a `require`, in the variant. */
static char *rename_table(const varying *self, const char *name)
{
    return g_strconcat(name, is_varied(self, name) ? self->variant->suffix : "", NULL);
}

static char *rename_condition(const varying *self, const char *name)
{
    const named_condition named = declared_job_find_condition(self->own, name);
    const char *suffix = is_varied_condition(self, name) ? self->variant->suffix : "", *rest = strchrnul(name, '.');

    return g_strdup_printf("%.*s%s%s%s", (int)(rest - name), name, suffix, rest, *rest && named.maker ? suffix : "");
}

static char *rename_filters(const varying *self, const char *text)
{
    GString *renamed = g_string_new(NULL);

    for (size_t length; *text; text += length) {
        length = MAX(strcspn(text, " \t()"), 1);
        g_autofree char *word = g_strndup(text, length), *own = rename_table(self, word);
        g_string_append(renamed, own);
    }
    return g_string_free(renamed, false);
}

/* Takes the value. */
static void rebind(section *copy, const char *key, char *value)
{
    g_autofree char *owned = value;

    section_set(copy, &(setting){(char *)key, owned, (char *)section_place(copy, key)});
}

static char *list_inputs(const varying *self, const declaration *read)
{
    g_autoptr(GPtrArray) names = names_read(self, read);
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < names->len; i++) {
        g_autofree char *name =
            (read->item->kind == VSP_ITEM_CONDITION ? rename_condition : rename_table)(self, names->pdata[i]);
        for (char **column = read->columns; column && *column; column++)
            g_string_append_printf(list, "%s%s.%s", list->len ? "; " : "", name, *column);
        if (!read->columns)
            g_string_append_printf(list, "%s%s", list->len ? "; " : "", name);
    }
    return g_string_free(list, false);
}

/* What a factory and its companions pass to each other is named after their section, and so follows it. */
static bool is_private(const declared_factory *of, const declaration *one)
{
    g_autofree char *name = g_strconcat(of->section->name, ".", one->item->name, NULL);

    return !g_strcmp0(one->bound[0], name) && one->item->kind != VSP_ITEM_CONDITION && !one->chosen;
}

/* The expressions of a variation's columns read what is nominal, so a stand-in keeps its inputs. */
static void rebind_factory(const varying *self, const declared_factory *one, section *copy)
{
    const replacement *stands_in = find_replacement(self, one->section->name, true);

    for (guint i = 0; i < one->declarations->len; i++) {
        const declaration *each = DECLARATION(one, i);
        if (!each->bound || is_private(one, each))
            continue;

        g_autofree char *key = declaration_key(each), *inputs = NULL;
        if (!declaration_is_read(each))
            rebind(copy, key,
                   g_strconcat(stands_in && g_str_equal(each->bound[0], stands_in->stand_in) ? stands_in->table
                                                                                             : each->bound[0],
                               self->variant->suffix, NULL));
        else if (!stands_in && strchr(inputs = list_inputs(self, each), '@'))
            rebind(copy, key, g_steal_pointer(&inputs));
    }
    if (one->required && !stands_in)
        rebind(copy, "require", rename_filters(self, one->required));
}

static section *copy_section(const varying *self, const section *from)
{
    section *copy = section_copy(from);

    g_free(copy->name);
    copy->name = g_strconcat(from->name, self->variant->suffix, NULL);
    if (from->kind == SECTION_FACTORY && !section_find(from, "type"))
        rebind(copy, "type", g_strdup(from->name));
    for (guint i = 0; i < self->own->factories->len; i++) {
        if (DECLARED_FACTORY(self->own, i)->section == from)
            rebind_factory(self, DECLARED_FACTORY(self->own, i), copy);
    }
    for (size_t i = 0; from->kind == SECTION_CONDITION && i < G_N_ELEMENTS(learning_keys); i++) {
        g_autofree char *name = section_text(from, learning_keys[i]);
        if (name && !section_find(from, "type"))
            rebind(copy, learning_keys[i], rename_table(self, name));
    }
    return copy;
}

/* NULL if the table is of a kind whose columns only the plan knows. */
static const layout *find_layout(const varying *self, const char *table)
{
    for (guint i = 0; i < self->own->factories->len; i++) {
        const declared_factory *maker = DECLARED_FACTORY(self->own, i);
        for (guint k = 0; k < maker->declarations->len; k++) {
            if (declaration_is_output(DECLARATION(maker, k)) && g_str_equal(DECLARATION(maker, k)->bound[0], table))
                return DECLARATION(maker, k)->layout;
        }
    }
    for (guint i = 0; i < self->source->layouts->len; i++) {
        if (g_str_equal(((const layout *)self->source->layouts->pdata[i])->schema.name, table))
            return self->source->layouts->pdata[i];
    }
    return NULL;
}

static bool check_replacement(const varying *self, const replacement *one, vsp_error **error)
{
    const section *from = self->variant->from;
    const layout *original = find_layout(self, one->table);
    g_autoptr(GPtrArray) known = g_ptr_array_new();

    for (uint32_t i = 0; original && i < original->schema.count; i++)
        g_ptr_array_add(known, (char *)original->columns[i].name);
    for (guint i = 0; original && i < one->columns->len; i++) {
        const char *column = one->columns->pdata[i];
        if (layout_find(original, column) >= 0)
            continue;

        g_autofree char *key = g_strconcat(one->table, ".", column, NULL), *hint = suggest(column, known, "It reads");
        return section_refuse(from, key, error, "the job reads no column \"%s\" of \"%s\" that could vary.%s", column,
                              one->table, hint);
    }
    return !g_hash_table_contains(self->tables, one->table) ||
           section_refuse(from, NULL, error,
                          "variation \"%s\" changes a column of \"%s\", and also what that table is made of. Vary "
                          "only one of them, or each in a variation of its own.",
                          from->name, one->table);
}

static bool add_copies(const varying *self, declared_job *to, vsp_error **error)
{
    const vsp_job *job = self->variant->job;
    const guint first = to->varied_sections->len;

    for (guint i = 0; i < self->variant->replacements->len; i++) {
        if (!check_replacement(self, self->variant->replacements->pdata[i], error))
            return false;
    }
    for (guint i = 0; i < job->sections->len; i++) {
        const section *from = JOB_SECTION(job, i);
        if ((from->kind == SECTION_FACTORY || from->kind == SECTION_CONDITION) &&
            g_hash_table_contains(self->sections, from->name))
            g_ptr_array_add(to->varied_sections, copy_section(self, from));
    }
    /* All are there by now, since a TAILOR may read a condition that comes after its factory. */
    for (guint i = first; i < to->varied_sections->len; i++) {
        if (!declared_job_add(to, to->varied_sections->pdata[i], error))
            return false;
    }
    return true;
}

static bool reads_any(const declared_factory *one, GHashTable *tables)
{
    for (guint i = 0; i < one->declarations->len; i++) {
        const declaration *read = DECLARATION(one, i);
        for (char **name = read->bound; read->item->kind == VSP_ITEM_INPUT && *name; name++) {
            if (g_hash_table_contains(tables, *name))
                return true;
        }
    }
    return requires_any(one, tables);
}

/* The names of the folds' results, of all that is made of those, and of the conditions. */
static GHashTable *find_results(const declared_job *job)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < job->factories->len; i++)
        add_outputs(names, job, DECLARED_FACTORY(job, i), VSP_ITEM_IS_FOLD);
    for (guint known = 0; known < g_hash_table_size(names);) {
        known = g_hash_table_size(names);
        for (guint i = 0; i < job->factories->len; i++) {
            if (reads_any(DECLARED_FACTORY(job, i), names))
                add_outputs(names, job, DECLARED_FACTORY(job, i), 0);
        }
    }
    return names;
}

static void tell_sink(const varying *self, declared_sink *sink, GHashTable *results)
{
    const bool is_chosen = !g_strcmp0(sink->variation, self->variant->label);

    for (char **name = sink->names; *name; name++) {
        const condition *learned = condition_find(self->own->conditions, *name);
        const bool is_learned = learned && section_find(learned->params->section, "from");
        if (!is_varied(self, *name) && !(is_learned && is_varied_condition(self, *name)))
            continue;
        if (is_chosen || (!sink->variation && (is_learned || g_hash_table_contains(results, *name)))) {
            varied_table added = {*name, g_strconcat(*name, self->variant->suffix, NULL),
                                  is_chosen ? NULL : self->variant->label};
            g_array_append_val(sink->varied, added);
        }
    }
    if (is_chosen && sink->required) {
        g_autofree char *nominal = sink->required;
        sink->required = rename_filters(self, nominal);
    }
}

static bool add_variant(declared_job *to, varying *self, GHashTable *results, vsp_error **error)
{
    condition_set *conditions = condition_set_new();
    declared_job *own = declared_job_new(self->variant->job, to->options, conditions, error);
    bool added = (self->own = own) != NULL;

    if (added) {
        find_dependents(self);
        added = add_copies(self, to, error);
    }
    for (guint i = 0; added && i < to->sinks->len; i++)
        tell_sink(self, to->sinks->pdata[i], results);
    condition_set_free(conditions);
    declared_job_free(own);
    return added;
}

static bool check_choices(const declared_job *self, const GPtrArray *variants, vsp_error **error)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new();

    g_ptr_array_add(labels, NOMINAL);
    for (guint i = 0; i < variants->len; i++)
        g_ptr_array_add(labels, VARIANT(variants, i)->label);
    for (guint i = 0; i < self->sinks->len; i++) {
        const declared_sink *sink = DECLARED_SINK(self, i);
        if (!sink->variation || g_ptr_array_find_with_equal_func(labels, sink->variation, g_str_equal, NULL))
            continue;

        g_autofree char *hint = suggest(sink->variation, labels, "There are");
        return vsp_param_refuse(sink->params, "variation", error, "no variation has the label \"%s\".%s",
                                sink->variation, hint);
    }
    return true;
}

bool declared_job_vary(declared_job *self, const GPtrArray *variants, const source_description *source,
                       vsp_error **error)
{
    g_autoptr(GHashTable) results = find_results(self), changed = NULL;

    for (guint i = 0; i < variants->len; i++) {
        const variant *one = VARIANT(variants, i);
        if (!i || one->from != VARIANT(variants, i - 1)->from) {
            g_clear_pointer(&changed, g_hash_table_unref);
            changed = find_changed(self->job, variants, one->from);
        }

        g_autoptr(GHashTable) sections = g_hash_table_new(g_str_hash, g_str_equal);
        g_autoptr(GHashTable) tables = g_hash_table_new(g_str_hash, g_str_equal);
        add_names(sections, changed);
        if (!add_variant(self, &(varying){one, source, NULL, sections, tables}, results, error))
            return false;
    }
    self->variants = variants;
    return check_choices(self, variants, error);
}
