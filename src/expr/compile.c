#include "expr/compile.h"

#include <dlfcn.h>
#include <sys/utsname.h>
#include <vesper/inspect.h>

#include "base/checked_file.h"
#include "base/code.h"
#include "base/files.h"

#define FOLDER_BESIDE_JOB "vesper-expressions"
#define TYPE_PREFIX "expression_"

static GMutex lock;
static GHashTable *loaded; /* the file of each type that this process has */

typedef struct {
    const kernel_text *text;
    char *name, *folder;
    GBytes *object;
    vsp_error *error;
} compilation;

static char *library_file(void)
{
    return code_file(code_object_at(&lock));
}

char *vsp_header_folder(void)
{
    static const char *const places[] = {"../../include", "../../../include"};
    g_autofree char *library = library_file();

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *folder = g_canonicalize_filename(places[i], library);
        g_autofree char *header = g_build_filename(folder, "vesper.h", NULL);
        if (g_file_test(header, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&folder);
    }
    return NULL;
}

/* Of all that the compiler puts into a kernel besides its text. */
static void *digest_headers(void *unused G_GNUC_UNUSED)
{
    g_autofree char *top = vsp_header_folder(), *folder = g_build_filename(top ? top : "/usr/include", "vesper", NULL);
    g_autoptr(GDir) headers = g_dir_open(folder, 0, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);

    for (const char *name; headers && (name = g_dir_read_name(headers));)
        g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    sort_texts(paths);
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *text = NULL;
        if (g_file_get_contents(paths->pdata[i], &text, NULL, NULL))
            g_checksum_update(sum, (const guchar *)text, -1);
    }
    return g_strconcat(vsp_version(), " ", g_checksum_get_string(sum), NULL);
}

char *kernel_type_name(const kernel_text *of)
{
    static GOnce headers = G_ONCE_INIT;
    g_autofree char *whole = g_strconcat(g_once(&headers, digest_headers, NULL), of->source, of->steps, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);

    return g_strdup_printf(TYPE_PREFIX "%.32s", digest);
}

/* Machines of several kinds may share a folder. */
static char *file_in(const char *folder, const char *type_name)
{
    struct utsname machine;

    uname(&machine);
    return folder ? g_strdup_printf("%s/%s.%s.so", folder, type_name + strlen(TYPE_PREFIX), machine.machine) : NULL;
}

static char *folder_beside(const char *job_path)
{
    g_autofree char *folder = job_path ? g_path_get_dirname(job_path) : NULL;

    return folder ? g_build_filename(folder, FOLDER_BESIDE_JOB, NULL) : NULL;
}

/* The record makes the type's name its identity in checkpoints and shards, whichever compiler has built it. */
static char *whole_source(const compilation *self)
{
    return g_strdup_printf(
        "%1$sVSP_FACTORY(%2$s, HELP(\"evaluates expressions of a job\")%3$s);\n\n#ifndef VSP_DEVICE\n"
        "__attribute__((constructor)) static void record(void)\n{\n"
        "    vsp_i_register_build(\"digest\\0%2$s\\0\");\n}\n#endif\n",
        self->text->source, self->name, self->text->steps);
}

/* Packing the parts of one four-vector into vectors costs the registers that a loop over combinations needs. */
static char **command_line(void)
{
    g_autoptr(GStrvBuilder) line = g_strv_builder_new();
    g_autofree char *headers = vsp_header_folder(), *library = library_file();
    g_auto(GStrv) chosen = NULL;

    if (g_getenv("CC") && g_shell_parse_argv(g_getenv("CC"), NULL, &chosen, NULL))
        g_strv_builder_addv(line, (const char **)chosen);
    else
        g_strv_builder_add(line, "cc");
    g_strv_builder_add_many(line, "-O3", "-w", "-pipe", "-fPIC", "-shared", "-ffp-contract=off", "-fno-math-errno",
                            "-fno-trapping-math", "-fno-tree-slp-vectorize", "-o", "kernel.so", "kernel.c", library,
                            "-lm", headers ? "-I" : NULL, headers, NULL);
    return g_strv_builder_end(line);
}

static GBytes *compile_in(const char *folder, const char *source, vsp_error **error)
{
    g_autofree char *input = g_build_filename(folder, "kernel.c", NULL),
                    *object = g_build_filename(folder, "kernel.so", NULL);
    g_auto(GStrv) words = command_line();
    /* A compiler cache doesn't know that the source is embedded too. */
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "CCACHE_DISABLE", "1", true);
    g_autoptr(GError) problem = NULL;
    g_autofree char *log = NULL;
    char *bytes;
    size_t size;
    int status;

    if (!g_file_set_contents_full(input, source, -1, G_FILE_SET_CONTENTS_NONE, 0600, &problem))
        vsp_error_set(error, VSP_ERROR_SYSTEM, "%s.", problem->message);
    else if (!g_spawn_sync(folder, words, environment, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL,
                           NULL, &log, &status, &problem))
        vsp_error_set(error, VSP_ERROR_SYSTEM,
                      "expressions need a C compiler, and \"%s\" can't be run. Install one, or name one in CC. Or run "
                      "`vesper build JOB` with this Vesper and such an input on a machine that has one, and copy the "
                      "folder " FOLDER_BESIDE_JOB " with the job.",
                      *words);
    else if (status || !g_file_get_contents(object, &bytes, &size, NULL))
        vsp_error_set(error, VSP_ERROR_SYSTEM, "%s has failed on the job's expressions:\n%.2000s", *words,
                      g_strchomp(log));
    else
        return g_bytes_new_take(bytes, size);
    return NULL;
}

static void compile_one(void *data, void *unused G_GNUC_UNUSED)
{
    compilation *self = data;
    g_autoptr(GError) problem = NULL;
    g_autofree char *source = whole_source(self);

    self->folder = g_dir_make_tmp("vesper-XXXXXX", &problem);
    if (self->folder)
        self->object = compile_in(self->folder, source, &self->error);
    else
        vsp_error_set(&self->error, VSP_ERROR_SYSTEM, "%s.", problem->message);
}

static bool load(const char *name, const char *path, GBytes *object, vsp_error **error)
{
    if (!dlopen(path, RTLD_NOW | RTLD_LOCAL))
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "can't load the job's compiled expressions: %s", dlerror());
    return g_hash_table_insert(loaded, g_strdup(name), g_bytes_ref(object));
}

static bool load_kept(const char *folder, const char *name)
{
    g_autofree char *path = file_in(folder, name);
    g_autoptr(GBytes) object = checked_file_read(path);

    return object && load(name, path, object, NULL);
}

static void compilation_free(void *data)
{
    compilation *self = data;

    g_bytes_unref(self->object);
    vsp_error_free(self->error);
    if (self->folder)
        remove_folder(self->folder, NULL);
    g_free(self->folder);
    g_free(self->name);
    g_free(self);
}

static bool compile_all(const GPtrArray *missing, const char *cache, vsp_error **error)
{
    GThreadPool *pool =
        g_thread_pool_new(compile_one, NULL, (int)MIN(missing->len, g_get_num_processors()), true, NULL);

    vsp_log(VSP_LOG_VERBOSE, "compiling %u kernel%s of expressions.", missing->len, missing->len > 1 ? "s" : "");
    for (guint i = 0; i < missing->len; i++)
        g_thread_pool_push(pool, missing->pdata[i], NULL);
    g_thread_pool_free(pool, false, true);
    for (guint i = 0; i < missing->len; i++) {
        const compilation *one = missing->pdata[i];
        g_autofree char *path = file_in(cache, one->name);
        if (!one->object)
            return error_copy(error, one->error);
        if (path && checked_file_write(path, one->object, 0600, NULL) && load(one->name, path, one->object, NULL))
            continue;

        g_autofree char *temporary = g_build_filename(one->folder, "kernel.so", NULL);
        if (!load(one->name, temporary, one->object, error))
            return false;
    }
    return true;
}

bool kernels_load(const GPtrArray *kernels, const char *job_path, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    g_autoptr(GPtrArray) missing = g_ptr_array_new_with_free_func(compilation_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *cache = cache_folder("expressions"), *beside = folder_beside(job_path);

    loaded = loaded ? loaded : g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < kernels->len; i++) {
        g_autofree char *name = kernel_type_name(kernels->pdata[i]);
        if (g_hash_table_contains(loaded, name) || g_hash_table_contains(seen, name) || load_kept(cache, name) ||
            load_kept(beside, name))
            continue;
        g_hash_table_add(seen, name);
        g_ptr_array_add(missing,
                        g_memdup2(&(compilation){kernels->pdata[i], g_steal_pointer(&name)}, sizeof(compilation)));
    }
    return !missing->len || compile_all(missing, cache, error);
}

bool kernel_save(const char *type_name, const char *job_path, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    g_autofree char *folder = folder_beside(job_path), *path = file_in(folder, type_name);

    if (g_mkdir_with_parents(folder, 0777) != 0)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "make", folder);
    return checked_file_write(path, g_hash_table_lookup(loaded, type_name), 0666, error);
}
