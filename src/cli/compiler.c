#include "cli/compiler.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vesper/explain.h>
#include <vesper/inspect.h>

#include "cli/build_record.h"

/* The Makefile defines both of these. */
#ifndef INCLUDEDIR
#define INCLUDEDIR "/usr/local/include"
#define NATIVE_CFLAGS ""
#endif

typedef struct {
    const char *variable, *usual;
    const char *extensions[5];
    const char *flag;
} language;

static const language languages[] = {
    {"CC", "cc", {".c"}, "-Werror=implicit-function-declaration"},
    {"CXX", "c++", {".cc", ".cpp", ".cxx", ".C"}, "-std=gnu++17"},
};

static const char *extension_of(const char *path)
{
    return strrchr(path, '.') ? strrchr(path, '.') : "";
}

/* NULL for a file that goes straight to the linker. */
static const language *language_of(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++) {
        if (g_strv_contains(languages[i].extensions, extension_of(path)))
            return &languages[i];
    }
    return NULL;
}

static const char *library_path(void)
{
    Dl_info library = {0};

    dladdr(dlsym(RTLD_DEFAULT, "vsp_version"), &library);
    return library.dli_fname;
}

/* An installation can be moved, so its headers are looked for above the library first. */
static char *find_headers(void)
{
    char *found = vsp_header_folder();

    return found ? found : g_strdup(INCLUDEDIR);
}

static void add_words(GStrvBuilder *line, const char *text)
{
    g_auto(GStrv) words = NULL;

    if (g_shell_parse_argv(text, NULL, &words, NULL))
        g_strv_builder_addv(line, (const char **)words);
    else if (text[strspn(text, " ")])
        g_strv_builder_add(line, text);
}

static GStrvBuilder *command_for(const language *of)
{
    const char *chosen = g_getenv(of->variable);
    GStrvBuilder *line = g_strv_builder_new();

    add_words(line, chosen && chosen[strspn(chosen, " ")] ? chosen : of->usual);
    return line;
}

/* With no `error` it is silent too. `output`, unless NULL, gets what the compiler prints. */
static bool call(const language *of, GStrvBuilder *line, const char *subject, char **output, vsp_error **error)
{
    const GSpawnFlags silent = (output ? 0 : G_SPAWN_STDOUT_TO_DEV_NULL) | G_SPAWN_STDERR_TO_DEV_NULL;
    g_auto(GStrv) words = g_strv_builder_end(line);
    /* A compiler cache doesn't know that comments and other back ends' code are embedded too. */
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "CCACHE_DISABLE", "1", true);
    g_autofree char *shown = g_strjoinv(" ", words);
    g_autoptr(GError) problem = NULL;
    int status;

    if (error)
        vsp_log(VSP_LOG_VERBOSE, "%s", shown);
    if (!g_spawn_sync(NULL, words, environment, G_SPAWN_SEARCH_PATH | (error ? 0 : silent), NULL, NULL, output, NULL,
                      &status, &problem))
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "%s. Install a compiler, or name one in %s.", problem->message,
                             of->variable);
    return check_signals(error) && (!status || vsp_error_set(error, VSP_ERROR_DATA, "%s didn't build.", subject));
}

/* GCC would blame Vesper's macros for a mistake in their arguments. Other compilers refuse the first of these. */
static const char *plain_errors(const language *of)
{
    static const char flags[] = "-ftrack-macro-expansion=0 -fmax-errors=5";
    g_autoptr(GStrvBuilder) line = command_for(of);

    add_words(line, flags);
    add_words(line, "-E -x c /dev/null");
    return call(of, line, "", NULL, NULL) ? flags : "";
}

static bool is_for_linker(const char *flag)
{
    return g_str_has_prefix(flag, "-l") || g_str_has_prefix(flag, "-L") || g_str_has_prefix(flag, "-Wl,");
}

/* In these, `words` are a compiler and its options, without any output. */
static bool preprocess(char *const *words, const char *options, const char *source, char **output, vsp_error **error)
{
    g_autoptr(GStrvBuilder) line = g_strv_builder_new();

    g_strv_builder_addv(line, (const char **)words);
    add_words(line, options);
    g_strv_builder_add_many(line, "-w", "-E", source, NULL);
    return call(language_of(source), line, source, output, error);
}

/* A macro with too few arguments fails the first call, which still lists the definitions. Any other failure is left to
 * the compiler to tell. */
static bool check_macros(char *const *words, const char *source, vsp_error **error)
{
    g_autofree char *definitions = NULL, *text = NULL;

    preprocess(words, "-dM", source, &definitions, NULL);
    return !definitions || !preprocess(words, VSP_I_KEEP_MACROS, source, &text, NULL) ||
           vsp_i_check_macros(text, definitions, error);
}

static bool record_build(char *const *words, const char *source, build_facts facts, const char *path, vsp_error **error)
{
    g_autofree char *preprocessed = NULL;

    if (!check_macros(words, source, error) || !preprocess(words, "-dD -dI", source, &preprocessed, error))
        return false;
    facts.preprocessed = preprocessed;
    return write_build_record(&facts, path, error);
}

/* The objects and archives, and the libraries of -l that are only an archive in a folder of -L. */
static char **linked_files(const compilation *what)
{
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();

    for (char *const *source = what->sources; *source; source++) {
        if (!language_of(*source))
            g_strv_builder_add(files, *source);
    }
    for (char *const *name = what->flags; name && *name; name++) {
        for (char *const *folder = what->flags; g_str_has_prefix(*name, "-l") && *folder; folder++) {
            g_autofree char *shared = g_strdup_printf("%s/lib%s.so", *folder + 2, *name + 2);
            g_autofree char *archive = g_strdup_printf("%s/lib%s.a", *folder + 2, *name + 2);
            if (g_str_has_prefix(*folder, "-L") && !g_file_test(shared, G_FILE_TEST_EXISTS))
                g_strv_builder_add(files, archive);
        }
    }
    return g_strv_builder_end(files);
}

static bool compile_one(const compilation *what, const char *source, const char *object, vsp_error **error)
{
    const language *of = language_of(source);
    g_autoptr(GStrvBuilder) start = command_for(of), line = g_strv_builder_new();
    g_autofree char *headers = find_headers(), *folder = g_path_get_dirname(what->output);
    g_autofree char *record = g_strconcat(object, ".h", NULL);

    add_words(start, "-O3 -g -Wall -fPIC -ffp-contract=off -fno-math-errno");
    add_words(start, plain_errors(of));
    g_strv_builder_add_many(start, of->flag, "-I", headers, NULL);
    for (char *const *flag = what->flags; flag && *flag; flag++) {
        if (!is_for_linker(*flag))
            g_strv_builder_add(start, *flag);
    }
    add_words(start, NATIVE_CFLAGS);

    g_auto(GStrv) words = g_strv_builder_end(start), linked = linked_files(what);
    g_strv_builder_addv(line, (const char **)words);
    g_strv_builder_add_many(line, "-include", record, "-c", source, "-o", object, NULL);
    return record_build(words, source, (build_facts){NULL, folder, what->command, what->flags, linked}, record,
                        error) &&
           call(of, line, source, NULL, error);
}

static void add_run_path(GStrvBuilder *line, const char *folder)
{
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);

    g_strv_builder_add_many(line, "-Xlinker", "-rpath", "-Xlinker", absolute, NULL);
}

static bool link_all(const compilation *what, const language *of, char **objects, const char *path, vsp_error **error)
{
    g_autoptr(GStrvBuilder) line = command_for(of);
    g_autofree char *folder = g_path_get_dirname(library_path());

    g_strv_builder_add_many(line, "-o", path, what->program ? NULL : "-shared", NULL);
    g_strv_builder_addv(line, (const char **)objects);
    for (char *const *flag = what->flags; flag && *flag; flag++) {
        g_strv_builder_add(line, *flag);
        if (g_str_has_prefix(*flag, "-L"))
            add_run_path(line, *flag + 2);
    }
    g_strv_builder_add_many(line, library_path(), "-lm", NULL);
    if (what->program)
        add_run_path(line, folder);
    return call(of, line, what->output, NULL, error);
}

static bool cannot_write(const char *path, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write %s: %s.", path, g_strerror(errno));
}

static bool compile_in(const compilation *what, const char *folder, vsp_error **error)
{
    g_autoptr(GStrvBuilder) inputs = g_strv_builder_new();
    g_autofree char *path = g_build_filename(folder, "new.so", NULL);
    const language *linker = languages;

    for (char *const *source = what->sources; *source; source++) {
        const language *of = language_of(*source);
        g_autofree char *object = g_strdup_printf("%s/%td.o", folder, source - what->sources);
        if (of && !compile_one(what, *source, object, error))
            return false;
        g_strv_builder_add(inputs, of ? object : *source);
        linker = of && of != languages ? of : linker;
    }
    g_auto(GStrv) objects = g_strv_builder_end(inputs);
    return link_all(what, linker, objects, path, error) && (!what->check || what->check(path, what->data, error)) &&
           check_signals(error) && (g_rename(path, what->output) == 0 || cannot_write(what->output, error));
}

/* Whether the file is what a build makes, or has nothing to lose. */
static bool is_built(const char *path)
{
    FILE *file = fopen(path, "re");
    char start[SELFMAG];
    size_t size = file ? fread(start, 1, sizeof start, file) : 1;

    if (file)
        fclose(file);
    return !size || g_str_has_suffix(path, ".so") || (size == sizeof start && !memcmp(start, ELFMAG, sizeof start));
}

static bool check_source(const char *path, const char *output, vsp_error **error)
{
    struct stat source, old;

    if (stat(path, &source) != 0)
        return vsp_error_set(error, VSP_ERROR_USAGE, "can't read %s: %s.", path, g_strerror(errno));
    if (!language_of(path) && !g_strv_contains((const char *const[]){".o", ".a", NULL}, extension_of(path)))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s is no .c, .cc, .cpp, .cxx, .o or .a file.", path);
    if (stat(output, &old) != 0)
        return true;
    if (!S_ISREG(old.st_mode) || language_of(output) || !is_built(output) ||
        (old.st_dev == source.st_dev && old.st_ino == source.st_ino))
        return vsp_error_set(error, VSP_ERROR_USAGE, "the build would replace %s. Name another file with -o.", output);
    return true;
}

bool compile(const compilation *what, vsp_error **error)
{
    g_autofree char *beside = g_path_get_dirname(what->output);
    g_autofree char *folder = g_build_filename(beside, ".vesper-build-XXXXXX", NULL);

    for (char *const *source = what->sources; *source; source++) {
        if (!check_source(*source, what->output, error))
            return false;
    }
    catch_signals();
    if (!g_mkdtemp(folder))
        return cannot_write(what->output, error);

    bool done = compile_in(what, folder, error);
    remove_scratch(folder);
    return done;
}

/* A compiler's command line, taken apart. */
typedef struct {
    const char *source, *output;
    unsigned sources;
    bool only_compiles;
} given_line;

/* Adds the words that the preprocessor needs to `options`. */
static given_line read_line(char *const *words, GStrvBuilder *options)
{
    static const char *const with_output[] = {"-o", "-MF", "-MT", "-MQ", NULL};
    given_line found = {0};

    for (char *const *word = words; *word; word++) {
        bool is_operand = word > words && **word != '-' && !g_str_equal(word[-1], "-include");
        if (g_strv_contains(with_output, *word) && word[1]) {
            found.output = g_str_equal(*word, "-o") ? word[1] : found.output;
            word++;
        } else if (g_str_has_prefix(*word, "-o")) {
            found.output = *word + 2;
        } else if (is_operand && language_of(*word)) {
            found.source = *word;
            found.sources++;
        } else if (g_str_equal(*word, "-c")) {
            found.only_compiles = true;
        } else if (!g_str_has_prefix(*word, "-M")) {
            g_strv_builder_add(options, *word);
        }
    }
    return found;
}

bool compile_as_given(char *const *words, vsp_error **error)
{
    g_autoptr(GStrvBuilder) start = g_strv_builder_new(), line = g_strv_builder_new();
    given_line given = read_line(words, start);
    g_auto(GStrv) options = g_strv_builder_end(start);

    g_strv_builder_addv(line, (const char **)words);
    if (!given.sources)
        return call(languages, line, given.output ? given.output : *words, NULL, error);
    if (given.sources > 1 || !given.output)
        return vsp_error_set(error, VSP_ERROR_USAGE, "`vesper compile` needs one source at a time, and -o FILE.");

    /* Beside an object it stays, since the compiler lists it among that one's dependencies. */
    g_autofree char *record = g_strconcat(given.output, ".record.h", NULL);
    g_autofree char *folder = given.only_compiles ? NULL : g_path_get_dirname(given.output);
    g_strv_builder_add_many(line, "-include", record, NULL);
    bool done = record_build(options, given.source, (build_facts){.folder = folder}, record, error) &&
                call(language_of(given.source), line, given.source, NULL, error);
    if (!given.only_compiles)
        g_remove(record);
    return done;
}

char *for_shell(const char *word)
{
    return word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-./=,+")] ? g_shell_quote(word) : g_strdup(word);
}

/* The plugin's source of that name, or NULL. */
static char *find_source(const char *stem)
{
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++) {
        for (const char *const *extension = languages[i].extensions; *extension; extension++) {
            g_autofree char *path = g_strconcat(stem, *extension, NULL);
            if (g_file_test(path, G_FILE_TEST_EXISTS))
                return g_steal_pointer(&path);
        }
    }
    return NULL;
}

bool check_plugins_are_built(const vsp_job *job, const char *job_path, vsp_error **error)
{
    const char *plugins = vsp_job_get(job, "job.plugins"), *slash = strrchr(job_path, '/');
    g_autofree char *folder = g_strndup(job_path, slash ? (size_t)(slash + 1 - job_path) : 0);
    g_auto(GStrv) names = g_strsplit(plugins ? plugins : "", ";", -1);

    for (char **name = names; *name; name++) {
        g_autofree char *stem = g_strconcat(folder, g_strstrip(*name), NULL), *plugin = g_strconcat(stem, ".so", NULL);
        g_autofree char *source = find_source(stem);
        if (source && !g_file_test(plugin, G_FILE_TEST_EXISTS) && !vsp_load_plugin(*name, NULL, NULL))
            return vsp_error_set(error, VSP_ERROR_USAGE, "%s: there is no plugin %s yet. `vesper build %s` makes it.",
                                 job_path, plugin, source);
    }
    return true;
}
