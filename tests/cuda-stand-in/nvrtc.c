/* The stand-in for NVRTC. A program goes through the real one, whose verdict and log count, and then through the host's
 * C++ compiler, which makes the code that runs. */
#include <dlfcn.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <stdbool.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
int stand_in_inject(const char *name, int usual_error);
#pragma GCC visibility pop

#include "config.h"
#include "image.h"

#define TARGET_OPTION "--gpu-architecture="
#define REAL(name) ((__typeof__(name) *)dlsym(real_nvrtc(), #name))
/* Begins a call. */
#define UNLESS_INJECTED(work) ((nvrtcResult)stand_in_inject(__func__, NVRTC_ERROR_OUT_OF_MEMORY) ?: (work))

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): NVRTC's name */
    char *source, *name, *image;
    GString *log;
    bool is_ptx;
};

static void *open_real(void *data G_GNUC_UNUSED)
{
    /* It looks for its built-ins by name alone. */
    dlopen(CUDA_LIBDIR "/libnvrtc-builtins.so", RTLD_NOW);
    return dlopen(CUDA_LIBDIR "/libnvrtc.so", RTLD_NOW | RTLD_LOCAL);
}

/* NULL where there is none. */
static void *real_nvrtc(void)
{
    static GOnce once = G_ONCE_INIT;

    return g_once(&once, open_real, NULL);
}

static nvrtcResult give(int *to, const int *values, size_t count)
{
    memcpy(to, values, count * sizeof *values);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    return UNLESS_INJECTED(give(major, &(int){CUDA_MAJOR}, 1) ?: give(minor, &(int){CUDA_MINOR}, 1));
}

static const int usual_architectures[] = {80, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    return UNLESS_INJECTED(real_nvrtc() ? REAL(nvrtcGetNumSupportedArchs)(count)
                                        : give(count, &(int){G_N_ELEMENTS(usual_architectures)}, 1));
}

nvrtcResult nvrtcGetSupportedArchs(int *architectures)
{
    return UNLESS_INJECTED(real_nvrtc() ? REAL(nvrtcGetSupportedArchs)(architectures)
                                        : give(architectures, usual_architectures, G_N_ELEMENTS(usual_architectures)));
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return real_nvrtc() ? REAL(nvrtcGetErrorString)(result) : "NVRTC_ERROR";
}

static nvrtcResult create(nvrtcProgram *made, const char *source, const char *name, int header_count)
{
    struct _nvrtcProgram self = {g_strdup(source), g_strdup(name ?: "default_program"), .log = g_string_new(NULL)};

    if (header_count)
        g_error("the CUDA stand-in lacks NVRTC's named headers.");
    *made = g_memdup2(&self, sizeof self);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *made, const char *source, const char *name, int header_count,
                               const char *const *headers G_GNUC_UNUSED, const char *const *names G_GNUC_UNUSED)
{
    return UNLESS_INJECTED(source ? create(made, source, name, header_count) : NVRTC_ERROR_INVALID_INPUT);
}

static nvrtcResult destroy(nvrtcProgram self)
{
    g_free(self->source);
    g_free(self->name);
    g_free(self->image);
    g_string_free(self->log, true);
    g_free(self);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *self)
{
    return UNLESS_INJECTED(*self ? destroy(g_steal_pointer(self)) : NVRTC_ERROR_INVALID_PROGRAM);
}

/* The assembler tells each kernel's registers and static shared memory, which limit its launches. */
static void note_resources(const char *log, GKeyFile *facts)
{
    g_autoptr(GRegex) usage = g_regex_new(
        "entry function '(\\w+)'.*?Used (\\d+) registers(?:[^\\n]*? (\\d+) bytes smem)?", G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(usage, log, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        g_autofree char *group = g_strconcat("kernel ", parts[1], NULL);
        g_key_file_set_value(facts, group, "registers", parts[2]);
        g_key_file_set_value(facts, group, "shared", parts[3] ?: "0");
    }
}

static nvrtcResult compile_really(nvrtcProgram self, int count, const char *const *options)
{
    nvrtcProgram real = NULL;
    size_t size = 0;
    nvrtcResult status = REAL(nvrtcCreateProgram)(&real, self->source, self->name, 0, NULL, NULL)
                             ?: REAL(nvrtcCompileProgram)(real, count, options);

    REAL(nvrtcGetProgramLogSize)(real, &size);

    g_autofree char *log = g_malloc0(size + 1);
    REAL(nvrtcGetProgramLog)(real, log);
    REAL(nvrtcDestroyProgram)(&real);
    g_string_assign(self->log, log);
    return status;
}

/* PTX is assembled too, as the driver would do later. */
static nvrtcResult compile_for_gpu(nvrtcProgram self, int count, const char *const *options, const char *architecture,
                                   GKeyFile *facts)
{
    g_autofree char *target = g_strconcat(TARGET_OPTION "sm", strchr(architecture, '_'), NULL);
    g_autofree const char **all = g_new(const char *, count + 1);

    for (int i = 0; i < count; i++)
        all[i] = g_str_has_prefix(options[i], TARGET_OPTION) ? target : options[i];
    all[count] = "--ptxas-options=-v";
    stand_in_inject("programs through the real NVRTC", 0);
    /* That option's report takes the place of the assembler's errors. */
    if (compile_really(self, count + 1, all))
        return compile_really(self, count, all);
    note_resources(self->log->str, facts);
    g_string_truncate(self->log, 0);
    return NVRTC_SUCCESS;
}

/* The shell gets its words from the environment, so none needs quoting. */
static bool run(nvrtcProgram self, const char *folder, const char *command)
{
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    g_autofree char *complaint = NULL;
    int status = -1;

    environment = g_environ_setenv(environment, "PATH", COMPILER_PATH, true);
    environment = g_environ_setenv(environment, "sources", STAND_IN_SOURCES, true);
    environment = g_environ_setenv(environment, "libraries", STAND_IN_LIBRARIES, true);
    g_spawn_sync(folder, (char *[]){"/bin/sh", "-c", (char *)command, NULL}, environment, G_SPAWN_DEFAULT, NULL, NULL,
                 NULL, &complaint, &status, NULL);
    if (status)
        g_string_printf(self->log, "the CUDA stand-in can't compile this for the host:\n%s", complaint ?: "");
    return !status;
}

static void replace(char **text, const char *pattern, const char *with)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autofree char *old = *text;

    *text = g_regex_replace(regex, old, -1, 0, with, 0, NULL);
}

/* Turns the prelude's marks into C++, and adds the way in to each kernel that is no template. */
static char *complete(const char *preprocessed)
{
    g_autoptr(GRegex) kernels = g_regex_new("(>\\s*)?STAND_IN_GLOBAL[\\w\\s]*?(\\w+)\\s*\\(", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GString *text = g_string_new(preprocessed);

    for (g_regex_match(kernels, preprocessed, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        g_autofree char *line = g_strdup_printf(
            "extern \"C\" __attribute__((visibility(\"default\"))) constexpr stand_in_kernel stand_in_kernel_%1$s ="
            " stand_in_entry<decltype(%1$s), %1$s>::facts;\n",
            parts[2]);
        if (!*parts[1] && !strstr(text->str, line))
            g_string_append(text, line);
    }

    char *whole = g_string_free(text, false);
    replace(&whole, "STAND_IN_GLOBAL", "");
    replace(&whole, "extern\\s+STAND_IN_SHARED([^;]*\\])\\s*;", "extern \\1 asm(\"stand_in_dynamic_shared\");");
    replace(&whole, "(static\\s+)?STAND_IN_SHARED", "static __thread");
    return whole;
}

static bool write_in(const char *folder, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static char *read_in(const char *folder, const char *name, size_t *size)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, size, NULL);
    return text;
}

/* Returns the shared library in base64, or NULL. accesses.c says what the sanitizer is for. */
static char *compile_in(nvrtcProgram self, const char *folder, const char *architecture)
{
    g_autofree char *source =
        g_strdup_printf("#define __CUDA_ARCH__ %d0\n#include \"prelude.hpp\"\n#line 1 \"%s\"\n%s",
                        (int)g_ascii_strtoll(strchr(architecture, '_') + 1, NULL, 10), self->name, self->source);
    size_t size = 0;

    if (!write_in(folder, "source.cpp", source) ||
        !run(self, folder, "g++ -std=gnu++17 -w -nostdinc -I\"$sources\" -E source.cpp -o marked.ii"))
        return NULL;

    g_autofree char *marked = read_in(folder, "marked.ii", NULL), *whole = complete(marked);
    if (!write_in(folder, "whole.ii", whole) ||
        !run(self, folder,
             "g++ -std=gnu++17 -w -O1 -fPIC -fno-plt -fvisibility=hidden -fno-exceptions -fno-strict-aliasing"
             " -ffp-contract=off -fno-math-errno -fsanitize=thread --param=tsan-instrument-func-entry-exit=0"
             " --param=tsan-distinguish-volatile=1 -pipe -c whole.ii"
             " && gcc -shared -s -Wl,--no-undefined,-Bsymbolic whole.o \"$libraries/libcudart.so\" -lm"
             " -o module.so"))
        return NULL;

    g_autofree char *code = read_in(folder, "module.so", &size);
    return g_base64_encode((const guchar *)code, size);
}

static char *compile_for_host(nvrtcProgram self, const char *architecture)
{
    g_autofree char *folder = g_dir_make_tmp("cuda-stand-in-XXXXXX", NULL);
    char *code = folder ? compile_in(self, folder, architecture) : NULL;

    if (folder && run(self, folder, "rm -f source.cpp marked.ii whole.ii whole.o module.so"))
        g_rmdir(folder);
    return code;
}

static nvrtcResult compile(nvrtcProgram self, int count, const char *const *options)
{
    g_autoptr(GKeyFile) facts = g_key_file_new();
    const char *architecture = "compute_75";

    for (int i = 0; i < count; i++)
        architecture = g_str_has_prefix(options[i], TARGET_OPTION) ? options[i] + strlen(TARGET_OPTION) : architecture;
    if (!g_str_has_prefix(architecture, "sm_") && !g_str_has_prefix(architecture, "compute_")) {
        g_string_assign(self->log, "nvrtc: error: invalid value for --gpu-architecture (-arch)");
        return NVRTC_ERROR_INVALID_OPTION;
    }

    nvrtcResult status = real_nvrtc() ? compile_for_gpu(self, count, options, architecture, facts) : NVRTC_SUCCESS;
    g_autofree char *code = status ? NULL : compile_for_host(self, architecture);
    if (!code)
        return status ?: NVRTC_ERROR_COMPILATION;
    g_key_file_set_value(facts, IMAGE_GROUP, "architecture", architecture);
    g_key_file_set_value(facts, IMAGE_GROUP, "stamp", IMAGE_STAMP);
    g_key_file_set_value(facts, IMAGE_GROUP, "code", code);

    g_autofree char *text = g_key_file_to_data(facts, NULL, NULL);
    g_free(self->image);
    self->image = g_strdup_printf(IMAGE_HEAD "%zu\n%s", strlen(text), text);
    self->is_ptx = g_str_has_prefix(architecture, "compute_");
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram self, int count, const char *const *options)
{
    return UNLESS_INJECTED(compile(self, count, options));
}

/* NVRTC's reference: the sizes of the log and of PTX count a NUL, and a virtual architecture has a cubin of size 0. */
static nvrtcResult give_text(const char *text, bool with_nul, char *to, size_t *size)
{
    size_t length = text ? strlen(text) + with_nul : 0;

    if (size)
        *size = length;
    if (to && text)
        memcpy(to, text, length); /* NOLINT(bugprone-not-null-terminated-result): a cubin has no zero at its end */
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram self, size_t *size)
{
    return UNLESS_INJECTED(give_text(self->log->str, true, NULL, size));
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram self, char *log)
{
    return UNLESS_INJECTED(give_text(self->log->str, true, log, NULL));
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram self, size_t *size)
{
    return UNLESS_INJECTED(give_text(self->is_ptx ? NULL : self->image, false, NULL, size));
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram self, char *cubin)
{
    return UNLESS_INJECTED(give_text(self->is_ptx ? NULL : self->image, false, cubin, NULL));
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram self, size_t *size)
{
    return UNLESS_INJECTED(give_text(self->image, true, NULL, size));
}

nvrtcResult nvrtcGetPTX(nvrtcProgram self, char *ptx)
{
    return UNLESS_INJECTED(give_text(self->image, true, ptx, NULL));
}
