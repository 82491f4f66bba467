/* `vesper build`: a plugin from its sources, with its kernels checked for every back end. */
#include "cli/compiler.h"

#include <dlfcn.h>
#include <vesper/inspect.h>

typedef struct {
    const char *architecture; /* of --cuda-arch, or NULL */
    const char *on;           /* of --on, or NULL */
    GPtrArray *portable;      /* the types that have kernels */
    GString *report;
} inspection;

static bool compile_for(inspection *self, vsp_runtime *runtime, const char *target, const char *title,
                        vsp_error **error)
{
    g_autoptr(GString) done = g_string_new(NULL);

    for (guint i = 0; i < self->portable->len; i++) {
        const vsp_factory_type *type = self->portable->pdata[i];
        g_autoptr(vsp_error) problem = NULL;
        vsp_compile_result result = vsp_factory_compile(type, runtime, target, &problem);
        if (!check_signals(error))
            return false;
        if (result == VSP_COMPILE_FAILED)
            return vsp_error_set(error, VSP_ERROR_DEVICE, "\"%s\" doesn't compile for %s: %s", type->name, title,
                                 vsp_error_message(problem));
        if (result == VSP_COMPILE_UNAVAILABLE)
            g_string_append_printf(self->report, "  %s: not checked for %s: %s\n", title, type->name,
                                   vsp_error_message(problem));
        if (result == VSP_COMPILE_DONE)
            g_string_append_printf(done, "%s%s", done->len ? ", " : "", type->name);
    }
    if (done->len)
        g_string_append_printf(self->report, "  %s: checked %s\n", title, done->str);
    return true;
}

/* Compiling for a device opens it. So unless devices are named, there are only those that OpenCL makes of the CPU. */
static vsp_runtime *start_for_checks(const char *on, vsp_error **error)
{
    g_autoptr(vsp_job) wish = vsp_job_new();

    if (!on)
        g_setenv("STARPU_OPENCL_ONLY_ON_CPUS", "1", true);
    return vsp_job_set(wish, "job.on", on ? on : "opencl", "--on", error) ? start_runtime(wish, error) : NULL;
}

static bool compile_for_back_ends(inspection *self, vsp_error **error)
{
    g_autoptr(vsp_runtime) runtime = start_for_checks(self->on, error);
    const vsp_device *device;
    bool opencl = false, cuda = false;

    if (!runtime)
        return false;
    for (size_t i = 1; (device = vsp_runtime_device(runtime, i)); i++) {
        opencl |= g_str_equal(device->kind, "opencl");
        cuda |= g_str_equal(device->kind, "cuda");
        if (!compile_for(self, runtime, device->name, device->name, error))
            return false;
    }
    if (self->on && !opencl && !cuda)
        return vsp_error_set(error, VSP_ERROR_USAGE, "--on %s names no accelerator here. `vesper devices` shows them.",
                             self->on);
    if (!opencl && !self->on)
        g_string_append(
            self->report,
            "  opencl: not checked: there is no device. PoCL makes one of the CPU, and --on opencl takes a GPU.\n");
    if (cuda && !self->architecture)
        return true;

    const char *architecture = self->architecture ? self->architecture : "sm_90";
    g_autofree char *title = g_strdup_printf("cuda (%s)", architecture);
    return compile_for(self, NULL, architecture, title, error);
}

static bool is_defined_in(const vsp_factory_type *type, const char *path)
{
    Dl_info found;

    return dladdr(type, &found) && !g_strcmp0(found.dli_fname, path);
}

static bool inspect(const char *path, void *data, vsp_error **error)
{
    inspection *self = data;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    const vsp_factory_type *type;
    unsigned count = 0;

    if (!dlopen(absolute, RTLD_NOW)) {
        const char *why = dlerror();
        return vsp_error_set(error, VSP_ERROR_DATA, "the plugin doesn't load: %s. Does it need another source, or -l?",
                             g_str_has_prefix(why, absolute) ? why + strlen(absolute) + strlen(": ") : why);
    }
    for (size_t i = 0; (type = vsp_factory_type_at(i)); i++) {
        if (!is_defined_in(type, absolute))
            continue;
        g_autoptr(vsp_error) problem = NULL;
        vsp_compile_result result = vsp_factory_compile(type, NULL, NULL, &problem);
        if (result == VSP_COMPILE_FAILED)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s", vsp_error_message(problem));
        if (result == VSP_COMPILE_DONE)
            g_ptr_array_add(self->portable, (void *)type);
        g_string_append_printf(self->report, "%s%s", count++ ? ", " : ", with ", type->name);
    }
    g_string_append(self->report, ".\n");
    return !self->portable->len || compile_for_back_ends(self, error);
}

/* Moves the compiler's options to `flags`, and returns the other arguments. GOption wouldn't take "-Ifolder". */
static char **take_flags(char **arguments, GStrvBuilder *flags)
{
    static const char *const with_path[] = {"-isystem", "-iquote", "-idirafter", "-include", NULL};
    g_autoptr(GStrvBuilder) rest = g_strv_builder_new();

    for (char **word = arguments; *word; word++) {
        const char *text = *word;
        if (text[0] != '-' || !text[1] || strchr("-ohv", text[1])) {
            g_strv_builder_add(rest, text);
            continue;
        }
        bool apart = word[1] && ((!text[2] && strchr("DUILl", text[1])) || g_strv_contains(with_path, text));
        g_autofree char *flag = g_strconcat(text, apart ? *++word : NULL, NULL);
        g_strv_builder_add(flags, flag);
    }
    return g_strv_builder_end(rest);
}

static char *output_for(const char *source, bool program)
{
    const char *dot = strrchr(source, '.');

    return g_strdup_printf("%.*s%s", (int)(dot ? (size_t)(dot - source) : strlen(source)), source,
                           program ? "" : ".so");
}

static char *as_typed(char **arguments)
{
    GString *line = g_string_new("vesper");

    for (char **word = arguments; *word; word++) {
        g_autofree char *quoted = for_shell(*word);
        g_string_append_printf(line, " %s", quoted);
    }
    return g_string_free(line, false);
}

static bool names_a_job(char **arguments)
{
    while (*arguments && !(g_str_has_suffix(*arguments, ".ini") && **arguments != '-'))
        arguments++;
    return *arguments != NULL;
}

static int build_job(char **arguments)
{
    static const usage how = {"build",
                              "JOB.ini",
                              "Compiles a job's expressions for the columns that its input has, and keeps them in the "
                              "folder vesper-expressions beside it. A machine without a compiler can then run the job.",
                              1,
                              1,
                              "batch skip events seed trace resume"};
    g_autoptr(vsp_error) error = NULL;
    g_auto(GStrv) operands = parse_options(&how, arguments, job_options, NULL, &error);
    g_autoptr(vsp_job) job = operands ? load_job_to_look_at(*operands, &error) : NULL;
    g_autoptr(vsp_runtime) runtime = job ? start_runtime(job, &error) : NULL;
    g_autoptr(vsp_plan) plan = runtime ? vsp_plan_new(job, runtime, &error) : NULL;
    unsigned count;

    if (!plan || !vsp_plan_save_expressions(plan, &count, &error))
        return report(error);
    if (count)
        printf("Built %u kernel%s in vesper-expressions, beside %s.\n", count, count > 1 ? "s" : "", *operands);
    else
        printf("%s has no expressions to compile.\n", *operands);
    return EXIT_DONE;
}

SUBCOMMAND(build, 31, "make a plugin and check its kernels, or compile a job's expressions")
{
    if (names_a_job(arguments))
        return build_job(arguments);

    static const usage how = {"build", "SOURCE...",
                              "Makes a plugin of C and C++ files, named as the first and beside it, and compiles its "
                              "kernels for every back end that can be had. Options such as -I, -D, -L, -l and -O go to "
                              "the compiler, which CC and CXX can name. Devices get the same macros and headers. "
                              "`vesper build JOB.ini` compiles a job's expressions instead.",
                              1, G_MAXUINT};
    g_autofree char *output = NULL, *architecture = NULL, *on = NULL;
    gboolean program = false, unchecked = false, verbose = false;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Make this file", "FILE"},
        {"program", 0, 0, G_OPTION_ARG_NONE, &program, "Make a program, such as a test, in place of a plugin", NULL},
        {"cuda-arch", 0, 0, G_OPTION_ARG_FILENAME, &architecture, "Check for this CUDA architecture", "sm_90"},
        {"on", 0, 0, G_OPTION_ARG_FILENAME, &on, "Check on this device, which opens it: opencl, cuda1", "DEVICE"},
        {"no-check", 0, 0, G_OPTION_ARG_NONE, &unchecked, "Only compile and link", NULL},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Show the compiler's command lines", NULL},
        {NULL},
    };
    g_autoptr(vsp_error) error = NULL;
    g_autoptr(GStrvBuilder) taken = g_strv_builder_new();
    g_auto(GStrv) rest = take_flags(arguments, taken), flags = g_strv_builder_end(taken);
    g_auto(GStrv) sources = parse_options(&how, rest, entries, NULL, &error);

    if (!sources)
        return report(error);
    if ((architecture || on) && (program || unchecked)) {
        vsp_error_set(&error, VSP_ERROR_USAGE, "%s would have no effect beside %s, which checks no kernels.",
                      on ? "--on" : "--cuda-arch", program ? "--program" : "--no-check");
        return report(error);
    }
    start_messages(verbose ? VSP_LOG_VERBOSE : VSP_LOG_WARNING);
    output = output ? output : output_for(*sources, program);

    g_autoptr(GPtrArray) portable = g_ptr_array_new();
    g_autoptr(GString) text = g_string_new(program || unchecked ? ".\n" : "");
    inspection found = {architecture, on, portable, text};
    g_autofree char *command = as_typed(arguments);
    compilation what = {sources, flags, output, program, program || unchecked ? NULL : inspect, &found, command};
    if (compile(&what, &error))
        printf("Built %s%s", output, text->str);
    return report(error);
}
