#include "base/modules.h"

#include <dlfcn.h>

#include "base/code.h"

static const module_type types[] = {
    {"arrow", ".arrow;.arrows;.feather;.ipc", "arrow", "Arrow IPC and Feather files"},
    {"onnx", ".onnx", "onnx", "ONNX models", .is_factory = true},
    {"parquet", ".parquet;.parq;.pq", "arrow", "Parquet files"},
    {"root", ".root", "root", "ROOT files"},
};

const module_type *module_type_at(size_t index)
{
    return index < G_N_ELEMENTS(types) ? &types[index] : NULL;
}

char *installed_folder(void)
{
    g_autofree char *library = code_file(code_object_at(types)), *folder = g_path_get_dirname(library);

    return g_build_filename(folder, "vesper", NULL);
}

char *module_path(const module_type *type)
{
    g_autofree char *folder = installed_folder();

    return g_strdup_printf("%s/modules/%s.so", folder, type->module);
}

/* modules/lib is a link to the folder that they were built against. */
char *modules_library_path(const char *name)
{
    g_autofree char *folder = installed_folder();

    return g_build_filename(folder, "modules", "lib", name, NULL);
}

/* A program that has the system's library already keeps to that, since a second copy would serve nobody. */
static void preload(const char *name)
{
    g_autofree char *path = modules_library_path(name);

    if (g_file_test(path, G_FILE_TEST_EXISTS) && !code_is_loaded(name))
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

void modules_preload_cxx(void)
{
    preload("libstdc++.so.6");
}

/* The newer libssl doesn't work with the system's libcrypto. It then fails to load, and nothing is lost. */
void modules_preload_all(void)
{
    modules_preload_cxx();
    preload("libcrypto.so.3");
    preload("libssl.so.3");
}
