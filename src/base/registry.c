#include "base/registry.h"

typedef struct {
    const descriptor *type;
    code_object object; /* that holds the descriptor */
} entry;

typedef bool (*matcher)(const descriptor *type, const char *text);

/* Constructors take this while they hold the loader's lock, so the loader is never called under it. */
static GMutex lock;
static GArray *registered[VSP_KIND_PREDICATE + 1];

const char *kind_name(vsp_kind kind)
{
    static const char *const names[] = {NULL, "factory", "source", "sink", "provider", "format", "predicate"};

    return names[kind];
}

void vsp_i_register(vsp_interface built_for, vsp_kind kind, const void *type)
{
    const entry added = {type, code_object_at(type)};

    if (built_for != VSP_INTERFACE)
        plugin_note_incompatible(added.object);
    if (kind < VSP_KIND_FACTORY || kind > VSP_KIND_PREDICATE)
        return;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    if (!registered[kind])
        registered[kind] = g_array_new(false, false, sizeof(entry));
    for (guint i = 0; i < registered[kind]->len; i++) {
        if (AT(registered[kind], entry, i)->type == type)
            return;
    }
    g_array_append_val(registered[kind], added);
}

void registry_withdraw(vsp_kind kind, const void *type)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    for (guint i = registered[kind]->len; i--;) {
        if (AT(registered[kind], entry, i)->type == type)
            g_array_remove_index(registered[kind], i);
    }
}

/* Binaries from before VSP_INTERFACE call this symbol. Without it the loader would end such a program before anything
 * could say that it must be built again. */
VSP_API void register_unstamped(vsp_kind kind, const void *type) __asm__("vsp_register");
void register_unstamped(vsp_kind kind, const void *type)
{
    vsp_i_register((vsp_interface)0, kind, type);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->type->name, ((const entry *)b)->type->name);
}

/* Those that aren't hidden, in the order of their names. With `matches` NULL, all of them. */
static GArray *visible_entries(vsp_kind kind, matcher matches, const char *text)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    GArray *found = g_array_new(false, false, sizeof(entry));

    g_mutex_lock(&lock);
    for (guint i = 0; registered[kind] && i < registered[kind]->len; i++) {
        const entry *one = AT(registered[kind], entry, i);
        if ((!matches || matches(one->type, text)) && !plugin_is_hidden(one->object))
            g_array_append_val(found, *one);
    }
    g_mutex_unlock(&lock);
    g_array_sort(found, by_name);
    return found;
}

GPtrArray *registry_list(vsp_kind kind)
{
    g_autoptr(GArray) all = visible_entries(kind, NULL, NULL);
    GPtrArray *list = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++) {
        if (!plugin_is_incompatible(AT(all, entry, i)->object))
            g_ptr_array_add(list, (void *)AT(all, entry, i)->type);
    }
    return list;
}

void registry_load_installed(void)
{
    g_autoptr(GPtrArray) names = plugins_available();

    for (guint i = 0; i < names->len; i++)
        plugin_load_unasked(names->pdata[i]);
}

static bool has_name(const descriptor *type, const char *name)
{
    return g_str_equal(type->name, name);
}

bool descriptor_takes_file(const descriptor *type, const char *path)
{
    g_auto(GStrv) extensions = g_strsplit(type->extensions ? type->extensions : "", ";", -1);

    for (char **extension = extensions; *extension; extension++) {
        if (g_str_has_suffix(path, *extension))
            return true;
    }
    return false;
}

/* A plugin that was loaded only in search of some type yields to any other that has this one. */
static GArray *loaded_matching(vsp_kind kind, matcher matches, const char *text)
{
    GArray *found = visible_entries(kind, matches, text);
    guint asked_for = 0;

    for (guint i = 0; i < found->len; i++)
        asked_for += !plugin_is_unasked(AT(found, entry, i)->object);
    for (guint i = found->len; asked_for && i--;) {
        if (plugin_is_unasked(AT(found, entry, i)->object))
            g_array_remove_index(found, i);
    }
    return found;
}

/* What the modules' types of that kind will look like to a matcher, once they are loaded. NULL past the last. */
static const module_type *describe_module_type(vsp_kind kind, size_t index, descriptor *described)
{
    const module_type *type;

    for (size_t i = 0; (type = module_type_at(i)); i++) {
        const bool is_own_kind =
            type->is_factory ? kind == VSP_KIND_FACTORY : kind == VSP_KIND_SOURCE || kind == VSP_KIND_SINK;
        if ((is_own_kind || kind == VSP_KIND_FORMAT) && !index--) {
            *described = (descriptor){.name = type->name, .extensions = type->extensions};
            break;
        }
    }
    return type;
}

/* An Arrow stream has no index by which its shard's record could be found. */
bool is_shard_format_of_module(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    descriptor promised;

    for (size_t i = 0; describe_module_type(VSP_KIND_SINK, i, &promised); i++) {
        if (descriptor_takes_file(&promised, lower))
            return !g_str_has_suffix(lower, ".arrows");
    }
    return false;
}

/* Some plugins bring large libraries, so no more are loaded than it takes. `missing` is set if a module that would have
 * matched can't be loaded. */
static GArray *matching(vsp_kind kind, matcher matches, const char *text, vsp_error **missing)
{
    GArray *found = loaded_matching(kind, matches, text);
    const module_type *type;
    descriptor promised;

    for (size_t i = 0; !found->len && (type = describe_module_type(kind, i, &promised)); i++) {
        if (matches(&promised, text) && plugin_load_module(type, missing)) {
            g_array_unref(found);
            found = loaded_matching(kind, matches, text);
        }
    }

    g_autoptr(GPtrArray) names = found->len ? g_ptr_array_new() : plugins_available();

    for (guint i = 0; i < names->len && !found->len; i++) {
        plugin_load_unasked(names->pdata[i]);
        g_array_unref(found);
        found = loaded_matching(kind, matches, text);
    }
    return found;
}

static const void *checked(const entry *found, vsp_error **error)
{
    return plugin_check(found->object, error) ? found->type : NULL;
}

const void *registry_find(vsp_kind kind, const char *name, vsp_error **error)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    g_autoptr(vsp_error) missing = NULL;
    g_autoptr(GArray) found = matching(kind, has_name, name, &missing);
    descriptor promised;

    if (found->len == 1)
        return checked(AT(found, entry, 0), error);
    if (found->len) {
        g_autofree char *one = code_file(AT(found, entry, 0)->object), *other = code_file(AT(found, entry, 1)->object);
        vsp_error_set(error, VSP_ERROR_USAGE, "both %s and %s define the %s type \"%s\".", one, other, kind_name(kind),
                      name);
        return NULL;
    }
    if (missing) {
        error_copy(error, missing);
        return NULL;
    }

    g_autoptr(GPtrArray) names = registry_list(kind);
    for (guint i = 0; i < names->len; i++)
        names->pdata[i] = (void *)((const descriptor *)names->pdata[i])->name;
    for (size_t i = 0; describe_module_type(kind, i, &promised); i++)
        g_ptr_array_add(names, (void *)promised.name);
    g_autofree char *hint = suggest(name, names, NULL);
    vsp_error_set(error, VSP_ERROR_USAGE, "there is no %s type \"%s\".%s", kind_name(kind), name,
                  *hint ? hint : " Is its plugin in job.plugins? `vesper list` shows the types.");
    return NULL;
}

static char *list_extensions(vsp_kind kind)
{
    g_autoptr(GPtrArray) all = registry_list(kind);
    GString *known = g_string_new(NULL);
    descriptor promised;

    for (guint i = 0; i < all->len; i++) {
        const descriptor *type = all->pdata[i];
        if (type->extensions)
            g_string_append_printf(known, "%s%s", known->len ? " " : "", type->extensions);
    }
    for (size_t i = 0; describe_module_type(kind, i, &promised); i++) {
        if (!strstr(known->str, promised.extensions))
            g_string_append_printf(known, " %s", promised.extensions);
    }
    return g_strdelimit(g_string_free(known, false), ";", ' ');
}

const void *registry_find_for_file(vsp_kind kind, const char *path, vsp_error **error)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);

    if (kind != VSP_KIND_SINK && g_str_has_suffix(lower, ".gz"))
        lower[strlen(lower) - 3] = 0;

    g_autoptr(GRecMutexLocker) held = plugins_lock();
    g_autoptr(vsp_error) missing = NULL;
    g_autoptr(GArray) found = matching(kind, descriptor_takes_file, lower, &missing);
    if (found->len)
        return checked(AT(found, entry, 0), error);
    if (missing) {
        vsp_error_set(error, VSP_ERROR_USAGE, "%s: %s", path, vsp_error_message(missing));
        return NULL;
    }

    g_autofree char *known = list_extensions(kind);
    vsp_error_set(error, VSP_ERROR_USAGE, "the name of %s doesn't tell its format. Use one of %s%s.", path, known,
                  kind == VSP_KIND_FORMAT ? "" : ", or set `type`");
    return NULL;
}
