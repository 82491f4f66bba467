#include "backend/program.h"

#include "base/checked_file.h"
#include "base/recorder.h"

struct program {
    const device *device;
    void *module;
    vsp_error *error;
    GMutex lock; /* for the kernels, since a device's workers may have a thread each */
    GHashTable *kernels;
};

static char *key_of(const device *on, const char *source)
{
    g_autofree char *whole = g_strconcat(on->compiler, "\n", source, NULL);

    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
}

static char *path_of(const char *key)
{
    g_autofree char *folder = cache_folder("kernels");

    return folder ? g_build_filename(folder, key, NULL) : NULL;
}

bool program_is_cached(const device *on, const char *source)
{
    g_autofree char *key = key_of(on, source), *path = path_of(key);

    return path && g_file_test(path, G_FILE_TEST_EXISTS);
}

static void *build(const device *on, const char *source, const char *key, vsp_error **error)
{
    uint64_t began = trace_now();
    g_autofree char *path = path_of(key);
    g_autoptr(GBytes) cached = checked_file_read(path);
    void *module = cached ? on->backend->load(on, cached, NULL) : NULL;

    if (module) {
        TRACE(RECORD_COMPILE, on->name, RECORD_NO_BATCH, began);
        return module;
    }
    vsp_log(VSP_LOG_VERBOSE, "compiling kernels for %s.", on->name);
    g_autoptr(GBytes) binary = on->backend->compile(on, source, error);
    if (binary && path)
        checked_file_write(path, binary, 0600, NULL);
    module = binary ? on->backend->load(on, binary, error) : NULL;
    TRACE(RECORD_COMPILE, on->name, RECORD_NO_BATCH, began, .amount = 1);
    return module;
}

static void program_free(void *data)
{
    program *self = data;
    GHashTableIter each;
    void *found;

    for (g_hash_table_iter_init(&each, self->kernels); g_hash_table_iter_next(&each, NULL, &found);) {
        if (self->device->backend->drop_kernel)
            self->device->backend->drop_kernel(((kernel *)found)->handle);
    }
    g_hash_table_unref(self->kernels);
    if (self->module)
        self->device->backend->unload(self->device, self->module);
    vsp_error_free(self->error);
    g_free(self);
}

program *program_get(device *on, const char *source, vsp_error **error)
{
    g_autofree char *key = key_of(on, source);

    g_mutex_lock(&on->compiling);
    if (!on->programs)
        on->programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, program_free);
    program *self = g_hash_table_lookup(on->programs, key);
    if (!self) {
        self = g_new(program, 1);
        *self = (program){on, .kernels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
        self->module = build(on, source, key, &self->error);
        g_hash_table_insert(on->programs, g_steal_pointer(&key), self);
    }
    g_mutex_unlock(&on->compiling);
    if (self->module)
        return self;
    error_copy(error, self->error);
    return NULL;
}

const kernel *program_kernel(program *self, const char *name, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    kernel *known = g_hash_table_lookup(self->kernels, name), found;

    if (known)
        return known;
    found.handle = self->device->backend->find_kernel(self->device, self->module, name, &found.largest_team, error);
    if (!found.handle)
        return NULL;
    known = g_memdup2(&found, sizeof found);
    g_hash_table_insert(self->kernels, g_strdup(name), known);
    return known;
}
