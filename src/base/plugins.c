#include "base/plugins.h"

#include <dlfcn.h>
#include <link.h>

#include "base/staleness.h"

/* One build of a plugin. */
typedef struct {
    code_object object;
    char *digest;      /* of its file when it was loaded. NULL for Vesper's own, which are never out of date */
    bool is_asked_for; /* and not only loaded in search of a type */
    bool is_current;   /* it passed its last check */
    bool is_hidden;    /* it has been replaced or unloaded */
} plugin;

static GRecMutex lock;
static GHashTable *by_object;
static GHashTable *by_path; /* the latest build that was loaded from each absolute path */
static unsigned reloads;

/* Constructors add to this while they hold the loader's lock, so they can't wait for the one above. */
static GMutex incompatible_lock;
static GSList *incompatible;

GRecMutexLocker *plugins_lock(void)
{
    GRecMutexLocker *held = g_rec_mutex_locker_new(&lock);

    if (!by_object) {
        by_object = g_hash_table_new(NULL, NULL);
        by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    return held;
}

static GPtrArray *plugin_folders(const char *first)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    const char *path = g_getenv("VESPER_PLUGIN_PATH");
    g_auto(GStrv) listed = g_strsplit(path ? path : "", G_SEARCHPATH_SEPARATOR_S, -1);

    if (first)
        g_ptr_array_add(folders, g_strdup(first));
    for (char **folder = listed; *folder; folder++) {
        if (**folder)
            g_ptr_array_add(folders, g_strdup(*folder));
    }
    g_ptr_array_add(folders, installed_folder());
    return folders;
}

static GPtrArray *plugin_names(const char *first)
{
    g_autoptr(GPtrArray) folders = plugin_folders(first);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < folders->len; i++) {
        g_autoptr(GDir) folder = g_dir_open(folders->pdata[i], 0, NULL);
        for (const char *file; folder && (file = g_dir_read_name(folder));) {
            if (g_str_has_suffix(file, ".so"))
                g_ptr_array_add(names, g_strndup(file, strlen(file) - 3));
        }
    }
    return names;
}

GPtrArray *plugins_available(void)
{
    GPtrArray *names = plugin_names(NULL);

    sort_texts(names);
    return names;
}

bool plugin_is_hidden(code_object object)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    const plugin *found = g_hash_table_lookup(by_object, object);

    return found && found->is_hidden;
}

bool plugin_is_unasked(code_object object)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    const plugin *found = g_hash_table_lookup(by_object, object);

    return found && !found->is_asked_for;
}

void plugin_note_incompatible(code_object object)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&incompatible_lock);

    if (!g_slist_find(incompatible, object))
        incompatible = g_slist_prepend(incompatible, (void *)object);
}

bool plugin_is_incompatible(code_object object)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&incompatible_lock);

    return g_slist_find(incompatible, object) != NULL;
}

static bool check_interface(code_object object, vsp_error **error)
{
    if (!plugin_is_incompatible(object))
        return true;

    g_autofree char *file = code_file(object);
    return vsp_error_set(error, VSP_ERROR_USAGE, "%s was built for another version of Vesper. Build it again.", file);
}

static bool file_has_changed(const plugin *self, const char *path)
{
    g_autofree char *now = self->digest ? code_digest_of_file(path) : NULL;

    return now && !g_str_equal(now, self->digest);
}

static bool check_sources(plugin *self, const char *path, vsp_error **error)
{
    return self->is_current = !self->digest || check_plugin_sources(path, self->object, error);
}

bool plugin_check(code_object object, vsp_error **error)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    plugin *self = g_hash_table_lookup(by_object, object);

    if (!check_interface(object, error))
        return false;
    /* A plugin that has passed isn't looked at again, so that editing its source doesn't end a job that runs. */
    if (!self || self->is_current)
        return true;

    g_autofree char *path = code_file(object);
    if (file_has_changed(self, path))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "the plugin %s has changed since this program loaded it. Load it again, with job.plugins "
                             "or vsp_load_plugin().",
                             path);
    return check_sources(self, path, error);
}

/* The loader answers a name that it knows with the code that it has, whatever has become of the file. So each reload
 * spells the path in a new way, with "/." or "//." for each bit of a counter. A copy of the file under another name
 * would lose $ORIGIN, and mislead debuggers. */
static char *respell(const char *absolute)
{
    const char *name = strrchr(absolute, '/');
    GString *spelling = g_string_new_len(absolute, name - absolute);

    for (unsigned bits = ++reloads; bits; bits >>= 1)
        g_string_append(spelling, bits & 1 ? "/." : "//.");
    return g_string_free(g_string_append(spelling, name), false);
}

/* What to do about the loader's complaint, as a further sentence or as nothing. */
static char *advise(const char *why)
{
    const char *after_library = strstr(why, ": version `");

    if (strstr(why, "symbol: vsp_") || strstr(why, "version `VESPER_"))
        return g_strdup(". It was built for another version of Vesper. Build it again.");

    g_autofree char *library = g_strndup(why, after_library ? (size_t)(after_library - why) : 0);
    g_autofree char *name = g_path_get_basename(library), *newer = modules_library_path(name);
    if (!after_library || !g_file_test(newer, G_FILE_TEST_EXISTS))
        return g_strdup("");
    return g_strdup_printf(". This program has loaded an older %s than it needs. Add %s to LD_PRELOAD.", name, newer);
}

static plugin *open_file(const char *spelling, const char *path, vsp_error **error)
{
    if (code_brings_libraries(path))
        modules_preload_all();

    void *handle = dlopen(spelling, RTLD_NOW | RTLD_LOCAL);
    code_object object = NULL;

    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&object) != 0) {
        g_autofree char *why = g_strdup(dlerror()), *advice = advise(why);
        vsp_error_set(error, VSP_ERROR_USAGE, "can't load the plugin %s: %s%s", path, why, advice);
        return NULL;
    }

    plugin *self = g_hash_table_lookup(by_object, object);
    if (self && file_has_changed(self, path)) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "the plugin %s was overwritten in place, which has damaged its loaded code. Start the program "
                      "again, and from then on replace the file, as compilers and `mv` do.",
                      path);
        return NULL;
    }
    if (self)
        return self;
    self = g_new(plugin, 1);
    *self = (plugin){object, code_is_vespers(object) ? NULL : code_digest_of_file(path)};
    g_hash_table_insert(by_object, (void *)object, self);
    /* This stores its identity, while the file is still the one that was loaded. */
    g_free(code_identity(object->l_ld));
    return self;
}

static void hide(plugin *self)
{
    self->is_hidden = true;
    self->is_asked_for = self->is_current = false;
}

static bool load_file(const char *path, bool is_asked_for, vsp_error **error)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    plugin *earlier = g_hash_table_lookup(by_path, absolute), *self = earlier;

    if (!earlier || earlier->is_hidden || file_has_changed(earlier, path)) {
        g_autofree char *spelling = earlier ? respell(absolute) : g_strdup(absolute);
        /* If the new build doesn't load, the old one must not run in its place. */
        if (earlier)
            earlier->is_current = false;
        self = open_file(spelling, path, error);
        if (!self)
            return false;
        is_asked_for |= earlier && earlier->is_asked_for;
        if (earlier && earlier != self)
            hide(earlier);
        self->is_hidden = false;
        g_hash_table_insert(by_path, g_steal_pointer(&absolute), self);
    }
    self->is_asked_for |= is_asked_for;
    return check_interface(self->object, error) && (!is_asked_for || check_sources(self, path, error));
}

static bool is_path(const char *name)
{
    return strchr(name, '/') || g_str_has_suffix(name, ".so");
}

/* The files that a name may mean, in the order in which they are tried. */
static GPtrArray *candidates(const char *name, const char *folder)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) folders = plugin_folders(folder);

    if (is_path(name)) {
        g_ptr_array_add(paths, resolve_path(folder, name));
        g_ptr_array_add(paths, g_strconcat(paths->pdata[0], ".so", NULL));
        return paths;
    }
    for (guint i = 0; i < folders->len; i++)
        g_ptr_array_add(paths, g_strdup_printf("%s/%s.so", (const char *)folders->pdata[i], name));
    return paths;
}

static bool load_plugin(const char *name, const char *folder, bool is_asked_for, vsp_error **error)
{
    g_autoptr(GPtrArray) paths = candidates(name, folder);

    for (guint i = 0; i < paths->len; i++) {
        if (g_file_test(paths->pdata[i], G_FILE_TEST_IS_REGULAR))
            return load_file(paths->pdata[i], is_asked_for, error);
    }
    if (is_path(name))
        return load_file(paths->pdata[0], is_asked_for, error);

    g_autoptr(GPtrArray) names = plugin_names(folder);
    g_autofree char *hint = suggest(name, names, "There are");
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "there is no plugin %s.so beside the job, in VESPER_PLUGIN_PATH or installed.%s", name, hint);
}

bool vsp_load_plugin(const char *name, const char *folder, vsp_error **error)
{
    return load_plugin(name, folder, true, error);
}

void plugin_load_unasked(const char *name)
{
    g_autoptr(vsp_error) error = NULL;

    if (!load_plugin(name, NULL, false, &error))
        vsp_log(VSP_LOG_WARNING, "%s", vsp_error_message(error));
}

bool plugin_load_module(const module_type *type, vsp_error **error)
{
    g_autofree char *path = module_path(type);

    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return load_file(path, false, error);
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "%s need the module \"%s\", which isn't installed. Run `./quickstart extras` in Vesper's "
                         "source folder.",
                         type->files, type->module);
}

bool vsp_unload_plugin(const char *name, const char *folder, vsp_error **error)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    g_autoptr(GPtrArray) paths = candidates(name, folder);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *absolute = g_canonicalize_filename(paths->pdata[i], NULL);
        plugin *found = g_hash_table_lookup(by_path, absolute);
        if (found && !found->is_hidden) {
            hide(found);
            return true;
        }
    }
    return vsp_error_set(error, VSP_ERROR_USAGE, "the plugin %s isn't loaded.", name);
}
