#include "job/factory.h"

#include "base/registry.h"
#include "base/value.h"
#include "job/job.h"
#include "table/totals.h"

static const char *const own_keys[] = {"type",   "on",      "needs",     "require", "per",
                                       "serial", "ordered", "resources", "on_error"};

declaration *declaration_find(const declared_factory *self, const char *name)
{
    for (guint i = 0; i < self->declarations->len; i++) {
        if (g_str_equal(DECLARATION(self, i)->item->name, name))
            return DECLARATION(self, i);
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): for companions */
bool type_has_key(const vsp_factory_type *type, const char *key)
{
    bool has = g_str_has_prefix(key, "in.") || g_str_has_prefix(key, "out.");

    for (size_t i = 0; i < G_N_ELEMENTS(own_keys); i++)
        has |= !g_ascii_strcasecmp(key, own_keys[i]);
    FOR_EACH_ITEM(item, type) {
        if (item->kind == VSP_ITEM_PREPARE || item->kind == VSP_ITEM_FINISH)
            has |= type_has_key((const vsp_factory_type *)item->function, key);
        else if (item->kind == VSP_ITEM_PARAM || item->flags & (VSP_ITEM_IS_COLUMN | VSP_ITEM_MAY_BE_FILE))
            has |= !g_ascii_strcasecmp(key, item->name);
    }
    return has;
}

static void declaration_free(void *data)
{
    declaration *self = data;

    if (!self->lent)
        layout_free(self->layout);
    g_strfreev(self->bound);
    g_strfreev(self->columns);
    g_strfreev(self->categories);
    g_clear_pointer(&self->picks, g_array_unref);
    g_clear_pointer(&self->given, g_ptr_array_unref);
    g_free(self);
}

/* A name that an earlier item has declared is the same table. */
static bool declare_again(declared_factory *self, declaration *earlier, const vsp_item *item, vsp_error **error)
{
    const uint32_t kinds = VSP_ITEM_IS_LIST | VSP_ITEM_IS_OBJECT | VSP_ITEM_IS_RANDOM | VSP_ITEM_IS_FOLD |
                           VSP_ITEM_IS_PARENT | VSP_ITEM_IS_COLUMN;
    bool made = item->kind == VSP_ITEM_SIZED || item->kind == VSP_ITEM_EMITTED;
    g_autoptr(vsp_error) problem = NULL;

    if ((earlier->item->flags & kinds) != (item->flags & kinds) ||
        (declaration_is_read(earlier) ? item->kind != earlier->item->kind : item->kind == VSP_ITEM_CONDITION))
        return type_refuse(self->type, self->section, error, "\"%s\" is declared in two ways that don't agree.",
                           item->name);
    if (!item->schema)
        return true;
    if (declaration_is_read(earlier)
            ? layout_merge(earlier->layout, item->schema, &problem)
            : schema_satisfies(&earlier->layout->schema, item->schema, &problem) &&
                  (!made || schema_satisfies(item->schema, &earlier->layout->schema, &problem)))
        return true;
    return type_refuse(self->type, self->section, error, "%s", vsp_error_message(problem));
}

static bool declare(declared_factory *self, const vsp_item *item, vsp_error **error)
{
    for (size_t i = 0; item->kind == VSP_ITEM_PARAM && i < G_N_ELEMENTS(own_keys); i++) {
        if (!g_ascii_strcasecmp(item->name, own_keys[i]))
            return type_refuse(self->type, self->section, error,
                               "a parameter can't be named \"%s\", which is a key of every factory.", item->name);
    }
    if (item->kind < VSP_ITEM_INPUT || item->kind > VSP_ITEM_UPDATE)
        return true;
    declaration *earlier = declaration_find(self, item->name);
    if (earlier)
        return declare_again(self, earlier, item, error);
    if (item->kind == VSP_ITEM_UPDATE)
        return type_refuse(self->type, self->section, error, "it updates \"%s\" before any step has made it.",
                           item->name);

    for (uint32_t i = 0; item->schema && i < item->schema->count; i++) {
        const vsp_column *column = &item->schema->columns[i];
        if (item->flags & VSP_ITEM_IS_FOLD && !totals_can_hold(column))
            return type_refuse(
                self->type, self->section, error,
                "column \"%s\" of the fold \"%s\" must be int64_t, uint64_t or vsp_sum, or vsp_compact_sum.",
                column->name, item->name);
        if (!(item->flags & VSP_ITEM_IS_FOLD) && type_is_sum(column->type))
            return type_refuse(self->type, self->section, error,
                               "column \"%s\" of \"%s\" is a vsp_sum, which only a FOLD has. "
                               "In a fold's result it is a double.",
                               column->name, item->name);
    }

    layout *columns = layout_from(item->name, item->schema, error);
    if (!columns)
        return vsp_error_prefix(error, "%s: ", section_place(self->section, "type"));
    columns->object_type = item->flags & VSP_ITEM_IS_OBJECT ? item->detail : NULL;
    g_ptr_array_add(self->declarations, g_memdup2(&(declaration){item, columns}, sizeof(declaration)));
    return true;
}

static bool declare_params(vsp_params *params, const vsp_factory_type *type, vsp_error **error)
{
    for (const vsp_item *item = type->items; item->kind; item++) {
        if (item->step && !params_declare(params, item->step->items, error))
            return false;
    }
    return params_declare(params, type->items, error);
}

char *declaration_key(const declaration *self)
{
    bool is_bare = self->item->flags & (VSP_ITEM_IS_COLUMN | VSP_ITEM_MAY_BE_FILE) || declaration_is_verdicts(self);
    const char *way = is_bare ? "" : declaration_is_read(self) ? "in." : "out.";

    return g_strconcat(way, self->item->name, NULL);
}

bool declaration_refuse(const declaration *self, const declared_factory *of, vsp_error **error, const char *format, ...)
{
    g_autofree char *key = declaration_key(self);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return section_refuse(of->section, key, error, "%s \"%s\" %s", section_kind_name(of->section->kind), of->name,
                          message);
}

static void bind_to(declaration *one, char *name)
{
    one->bound = g_new0(char *, 2);
    one->bound[0] = name;
}

static bool bind_column(declared_factory *self, declaration *one, const char *key, vsp_error **error)
{
    const setting *given = section_find(self->section, key);
    g_auto(GStrv) texts = split_list(given ? given->value : "");
    const guint count = g_strv_length(texts);
    bool fits = count ? count == 1 || one->item->flags & VSP_ITEM_IS_SEVERAL : one->item->flags & VSP_ITEM_IS_OPTIONAL;

    bind_to(one, NULL);
    one->chosen = count > 0;
    one->columns = count ? g_new0(char *, count + 1) : NULL;
    for (guint i = 0; fits && i < count && (fits = strchr(texts[i], '.')); i++) {
        g_auto(GStrv) parts = g_strsplit(texts[i], ".", 2);
        one->bound[0] = i ? one->bound[0] : g_strdup(g_strstrip(parts[0]));
        one->columns[i] = g_strdup(g_strstrip(parts[1]));
        if (!g_str_equal(g_strstrip(parts[0]), one->bound[0]))
            return section_refuse(self->section, key, error,
                                  "%s.%s takes columns of one table, and names \"%s\" and \"%s\".", self->name, key,
                                  one->bound[0], parts[0]);
    }
    return fits || section_refuse(self->section, key, error, "factory \"%s\" needs a column, as `%s = TABLE.COLUMN`.",
                                  self->name, key);
}

static bool bind(declared_factory *self, declaration *one, const char *key, vsp_error **error)
{
    const setting *given = section_find(self->section, key);
    bool as_section =
        one->item->flags & VSP_ITEM_IS_FILTER || (!declaration_is_read(one) && g_str_equal(one->item->name, "self"));

    if (one->item->flags & VSP_ITEM_IS_COLUMN)
        return bind_column(self, one, key, error);
    if (declaration_is_verdicts(one) && !given)
        return section_refuse(self->section, NULL, error, "factory \"%s\" needs filters, as `%s = FILTER; FILTER`.",
                              self->name, key);
    one->bound = split_list(given ? given->value : as_section ? self->section->name : one->item->name);
    one->chosen = given != NULL;
    for (char **name = one->bound; declaration_is_verdicts(one) && *name; name++) {
        if (!is_name(nominal_name(*name)))
            return section_refuse(self->section, key, error,
                                  "`%s` takes the names of filters. Name this one in a section [filter NAME], with "
                                  "`keep = %s`.",
                                  key, *name);
    }

    guint count = g_strv_length(one->bound);
    if (!(one->item->flags & VSP_ITEM_IS_LIST) && (count > 1 || (!count && !(one->item->flags & VSP_ITEM_IS_OPTIONAL))))
        return section_refuse(self->section, key, error, "%s.%s takes one name.", self->name, key);
    if (!declaration_is_read(one) && !is_name(one->bound[0]) && !strchr(self->name, '@'))
        return section_refuse(self->section, key, error, "a table's name is of letters, digits, \"_\" and \"-\".");
    return true;
}

/* Adds the keys that bind them. */
static bool bind_all(declared_factory *self, GPtrArray *keys, vsp_error **error)
{
    for (guint i = 0; i < self->declarations->len; i++) {
        declaration *one = DECLARATION(self, i);
        if (self->section->kind == SECTION_CONDITION && one->item->kind == VSP_ITEM_INPUT)
            return section_refuse(
                self->section, "type", error,
                "condition \"%s\" can't be derived by \"%s\", which reads the table \"%s\" of events.", self->name,
                self->type->name, one->item->name);
        if (one->item->flags & VSP_ITEM_IS_RANDOM)
            bind_to(one, g_strdup("events"));
        if (one->bound || one->item->flags & VSP_ITEM_IS_SCRATCH)
            continue;
        g_ptr_array_add(keys, declaration_key(one));
        if (!bind(self, one, keys->pdata[keys->len - 1], error))
            return false;
    }
    return true;
}

/* Gives those outputs of `maker` that have the flags a name that no job can spell, and `reader` the same. */
static void link_privately(declared_factory *maker, declared_factory *reader, uint32_t flags)
{
    for (guint i = 0; i < maker->declarations->len; i++) {
        declaration *made = DECLARATION(maker, i), *read = declaration_find(reader, made->item->name);
        if (!declaration_is_output(made) || (made->item->flags & flags) != flags)
            continue;
        bind_to(made, g_strconcat(maker->section->name, ".", made->item->name, NULL));
        if (read && read->item->kind == VSP_ITEM_INPUT)
            bind_to(read, g_strdup(made->bound[0]));
    }
}

declared_factory *declared_factory_alloc(const section *from, const vsp_factory_type *type, const char *name,
                                         factory_role role)
{
    declared_factory *self = g_new(declared_factory, 1);

    *self = (declared_factory){g_strdup(name),
                               from,
                               type,
                               params_new(from),
                               role,
                               .declarations = g_ptr_array_new_with_free_func(declaration_free),
                               .concurrency.resources = g_ptr_array_new_with_free_func(g_free)};
    return self;
}

static void add_resources(concurrency *to, const char *list)
{
    g_auto(GStrv) names = split_list(list);

    for (char **name = names; *name; name++) {
        if (!g_ptr_array_find_with_equal_func(to->resources, *name, g_str_equal, NULL))
            g_ptr_array_add(to->resources, g_strdup(*name));
    }
}

static bool note_concurrency(declared_factory *self, const vsp_item *item, vsp_error **error)
{
    concurrency *to = &self->concurrency;

    to->serial |= item->kind == VSP_ITEM_SERIAL;
    to->ordered |= item->kind == VSP_ITEM_SERIAL && item->count;
    if (item->kind == VSP_ITEM_RESOURCE)
        add_resources(to, item->detail);
    if (item->kind == VSP_ITEM_SAVE || item->kind == VSP_ITEM_LOAD)
        *(item->kind == VSP_ITEM_SAVE ? &to->save : &to->load) = (vsp_state_function)item->function;
    if (item->kind == VSP_ITEM_STATE) {
        if (to->state && !g_str_equal(to->state->detail, item->detail))
            return type_refuse(self->type, self->section, error, "it has two kinds of STATE. Put them in one struct.");
        to->state = to->state ? to->state : item;
    }
    if (item->kind == VSP_ITEM_BEGIN_CALL || item->kind == VSP_ITEM_END_CALL) {
        vsp_boundary_function *call = &(item->kind == VSP_ITEM_BEGIN_CALL ? to->begin : to->end)[item->count];
        if (*call)
            return type_refuse(self->type, self->section, error, "it has two calls for one end of a %s.",
                               level_word(item->count));
        *call = (vsp_boundary_function)item->function;
        to->finest = to->finest ? MIN(to->finest, item->count) : item->count;
    }
    return true;
}

/* A key can't take away what the type asks for. A companion shares its section with another type, so there the
 * keys may say less. */
static bool read_switch(const declared_factory *self, const char *key, bool *value, vsp_error **error)
{
    g_autofree char *text = section_text(self->section, key);
    bool given = false;

    if (text && value_parse(VSP_BOOL, text, strlen(text), false, &given))
        return vsp_param_refuse(self->params, key, error, "\"%s\" is neither true nor false.", text);
    if (text && *value && !given && self->role == ROLE_MAIN)
        return vsp_param_refuse(self->params, key, error, "it can't be false, since %s.",
                                self->concurrency.ordered && !g_str_equal(key, "ordered")
                                    ? "the factory is ordered"
                                    : "the factory's type asks for it");
    *value |= given;
    return true;
}

static bool read_concurrency(declared_factory *self, vsp_error **error)
{
    const setting *resources = section_find(self->section, "resources");
    concurrency *to = &self->concurrency;

    FOR_EACH_ITEM(item, self->type) {
        if (!note_concurrency(self, item, error))
            return false;
    }
    if (!read_switch(self, "ordered", &to->ordered, error))
        return false;
    to->serial |= to->ordered;
    if (!read_switch(self, "serial", &to->serial, error))
        return false;
    add_resources(to, resources ? resources->value : "");
    return !to->save == !to->load ||
           type_refuse(self->type, self->section, error, "it needs both SAVE and LOAD, or neither.");
}

static bool read_per(declared_factory *self, vsp_error **error)
{
    g_autofree char *text = self->role == ROLE_MAIN ? section_text(self->section, "per") : NULL;

    if (text && !type_folds(self->type))
        return vsp_param_refuse(self->params, "per", error, "the type \"%s\" folds nothing.", self->type->name);
    for (self->per = VSP_LEVEL_JOB; self->per > VSP_LEVEL_EVENT; self->per--) {
        if (!text || !g_ascii_strcasecmp(text, level_word(self->per)))
            return true;
    }
    return vsp_param_refuse(self->params, "per", error, "\"%s\" is none of job, run and block.", text);
}

static bool read_own_keys(declared_factory *self, vsp_error **error)
{
    const char *misplaced = type_needs_events(self->type);
    g_autofree char *policy = section_text(self->section, "on_error");

    self->own_policy = policy != NULL;
    self->required = self->role == ROLE_FINISH ? NULL : section_text(self->section, "require");
    if (self->section->kind == SECTION_CONDITION && (misplaced || self->required))
        return section_refuse(self->section, misplaced ? "type" : "require", error,
                              "condition \"%s\" has no events, so it can't have %s.", self->name,
                              misplaced ? misplaced : "a requirement");
    return read_concurrency(self, error) && read_per(self, error) &&
           read_tolerance(self->params, &self->tolerated, error);
}

static bool declare_all(declared_factory *self, vsp_error **error)
{
    FOR_EACH_ITEM(item, self->type) {
        if (!declare(self, item, error))
            return false;
    }
    return declare_params(self->params, self->type, error) && read_own_keys(self, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): a companion's own companions are refused */
static bool add_companions(declared_factory *self, vsp_error **error)
{
    FOR_EACH_ITEM(item, self->type) {
        factory_role role = item->kind == VSP_ITEM_PREPARE ? ROLE_PREPARE : ROLE_FINISH;
        if (item->kind != VSP_ITEM_PREPARE && item->kind != VSP_ITEM_FINISH)
            continue;
        if (self->role != ROLE_MAIN || self->companions[role])
            return type_refuse(self->type, self->section, error,
                               "a factory has one PREPARE and one FINISH at most, and those have none.");

        g_autofree char *name = g_strconcat(self->name, role == ROLE_PREPARE ? ".prepare" : ".finish", NULL);
        declared_factory *other = self->companions[role] =
            declared_factory_alloc(self->section, (const vsp_factory_type *)item->function, name, role);
        if (!declare_all(other, error) || !add_companions(other, error))
            return false;
        if (role == ROLE_PREPARE)
            link_privately(other, self, 0);
        else
            link_privately(self, other, VSP_ITEM_IS_FOLD);
    }
    return true;
}

static bool bind_with_companions(declared_factory *self, vsp_error **error)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < G_N_ELEMENTS(own_keys); i++)
        g_ptr_array_add(keys, g_strdup(own_keys[i]));
    if (!add_companions(self, error) || !bind_all(self, keys, error))
        return false;
    for (factory_role role = ROLE_PREPARE; role <= ROLE_FINISH; role++) {
        declared_factory *other = self->companions[role];
        if (other && (!declare_params(self->params, other->type, error) || !bind_all(other, keys, error)))
            return false;
    }
    return params_check_keys(self->params, keys, error);
}

declared_factory *declared_factory_new_in_job(const section *from, const vsp_job *job, const GPtrArray *varied,
                                              vsp_error **error)
{
    g_autofree char *name = section_text(from, "type");
    const vsp_factory_type *type = registry_find(VSP_KIND_FACTORY, name ? name : from->name, error);

    if (!type) {
        vsp_error_prefix(error, "%s: %s", section_place(from, "type"),
                         name ? "" : "the section has no key \"type\", and ");
        return NULL;
    }

    tailored_type *tailored = NULL;
    if (job && !type_tailor(type, from, job, varied, &tailored, error))
        return NULL;

    declared_factory *self = declared_factory_alloc(from, tailored ? &tailored->type : type, from->name, ROLE_MAIN);
    self->tailored = tailored;
    if (declare_all(self, error) && bind_with_companions(self, error))
        return self;
    declared_factory_free(self);
    return NULL;
}

declared_factory *declared_factory_new(const section *from, vsp_error **error)
{
    return declared_factory_new_in_job(from, NULL, NULL, error);
}

declared_factory *declared_factory_new_conversion(const section *made, const vsp_factory_type *type, const char *from,
                                                  const char *to, vsp_error **error)
{
    declared_factory *self = declared_factory_alloc(made, type, made->name, ROLE_INSERTED);

    if (declare_all(self, error) && self->declarations->len == 2 && declaration_is_read(DECLARATION(self, 0)) &&
        declaration_is_output(DECLARATION(self, 1))) {
        bind_to(DECLARATION(self, 0), g_strdup(from));
        bind_to(DECLARATION(self, 1), g_strdup(to));
        return self;
    }
    type_refuse(self->type, self->section, error, "a conversion has one input and then one output.");
    declared_factory_free(self);
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): companions have none */
void declared_factory_free(declared_factory *self)
{
    if (!self)
        return;
    for (factory_role role = ROLE_PREPARE; role <= ROLE_FINISH; role++)
        declared_factory_free(self->companions[role]);
    g_ptr_array_unref(self->declarations);
    g_ptr_array_unref(self->concurrency.resources);
    params_free(self->params);
    g_clear_pointer(&self->tailored, tailored_type_free);
    g_free(self->required);
    g_free(self->name);
    g_free(self);
}
