#include "job/file_list.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/file_names.h"
#include "base/files.h"
#include "text/text.h"

#define WILDCARDS "*?["

typedef struct {
    GPtrArray *paths;
    GPtrArray *outputs; /* the real paths of the sinks' files */
    bool is_shard;
    const char *encoding; /* of lists */
} listing;

static bool exists(const char *folder, const char *name)
{
    g_autofree char *path = resolve_path(folder, name);

    return access(path, F_OK) == 0;
}

static bool is_pattern(const char *folder, const char *name)
{
    return strpbrk(name, WILDCARDS) && !is_address(name) && !exists(folder, name);
}

static char *real_path(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *whole = realpath(path, NULL), *place = realpath(folder, NULL);

    return whole ? g_steal_pointer(&whole) : g_build_filename(place ? place : folder, name, NULL);
}

/* Whether it is named as that output with `mark` before or after the extension, as out.shard-1-of-2.h5 is. */
static bool is_named_after(const char *path, const char *output, const char *mark)
{
    const char *dot = strrchr(strrchr(output, '/'), '.');
    const size_t whole = strlen(output), stem = dot ? (size_t)(dot - output) : whole;

    return (!strncmp(path, output, stem) && g_str_has_prefix(path + stem, mark)) ||
           (g_str_has_prefix(path, output) && g_str_has_prefix(path + whole, mark));
}

/* These come and go while the job runs, so they must not decide what it reads. */
static bool is_work_file(const listing *self, const char *real)
{
    for (guint i = 0; i < self->outputs->len; i++) {
        const char *output = self->outputs->pdata[i];
        if (is_named_after(real, output, ".unfinished") || is_named_after(real, output, ".checkpoint") ||
            (self->is_shard && is_named_after(real, output, ".shard-")))
            return true;
    }
    return false;
}

static bool is_output(const listing *self, const char *real)
{
    for (guint i = 0; i < self->outputs->len; i++) {
        const char *output = self->outputs->pdata[i];
        if (g_str_equal(real, output) || is_named_after(real, output, ".shard-") ||
            is_named_after(real, output, ".only-"))
            return true;
    }
    return false;
}

static bool add_path(listing *self, const char *path, vsp_error **error)
{
    if (self->paths->len == LONGEST_LIST)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a source may have at most %d files.", LONGEST_LIST);
    if (strchr(path, '"') && strchr(path, '\''))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s has both kinds of quotes in its name. Rename it.", path);
    g_ptr_array_add(self->paths, g_strdup(path));
    return true;
}

/* Arrow, Spark and Dask take such a folder for one data set. */
static bool is_parquet_folder(const char *folder, const char *name)
{
    g_autofree char *path = resolve_path(folder, name);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    const char *entry = NULL;

    while (entries && (entry = g_dir_read_name(entries)) && !g_str_has_suffix(entry, ".parquet"))
        continue;
    return entry != NULL;
}

static bool refuse_parquet_folder(const char *name, vsp_error **error)
{
    g_autofree char *pattern = g_build_filename(name, "*.parquet", NULL);

    return vsp_error_set(error, VSP_ERROR_USAGE, "%s is a folder. For its files, write %s.", name, pattern);
}

static bool add_match(listing *self, const char *pattern, const char *path, vsp_error **error)
{
    g_autofree char *real = real_path(path), *name = g_path_get_basename(path);

    if (g_str_has_suffix(path, ".parquet/") && is_parquet_folder(NULL, path))
        return refuse_parquet_folder(path, error);
    if (g_str_has_suffix(path, "/") || is_work_file(self, real))
        return true;
    if (is_output(self, real))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s matches %s, which is this job's output. Narrow the pattern, write to another folder, "
                             "or remove that file.",
                             pattern, path);
    if (strstr(name, ".unfinished."))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s matches %s, which a job hasn't finished. Finish or remove it, or narrow the pattern.",
                             pattern, path);
    return add_path(self, g_str_equal(path, "-") ? "./-" : path, error);
}

static int compare_matches(const void *first, const void *second)
{
    return compare_naturally(*(char *const *)first, *(char *const *)second);
}

/* A folder that can't be listed may hold some of the files. */
static int stops_search(const char *folder G_GNUC_UNUSED, int cause)
{
    return cause != ENOENT && cause != ENOTDIR;
}

/* The folder's own name is no pattern. */
static char *pattern_in(const char *folder, const char *pattern)
{
    g_autoptr(GString) plain = g_string_new(NULL);

    for (const char *at = folder; at && *at; at++)
        g_string_append_printf(plain, strchr(WILDCARDS, *at) ? "[%c]" : "%c", *at);
    return resolve_path(folder ? plain->str : NULL, pattern);
}

static bool add_matches(listing *self, const char *folder, const char *pattern, vsp_error **error)
{
    g_autofree char *whole = pattern_in(folder, pattern), *shown = resolve_path(folder, pattern);
    const guint before = self->paths->len;
    glob_t found = {0};

    if (strstr(pattern, "**"))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s: a pattern has one * for each level of folders, and no **. For files at any depth, "
                             "make a list with `find`, and name it as @LIST.",
                             shown);

    const int outcome = glob(whole, GLOB_MARK | GLOB_NOSORT | GLOB_NOESCAPE, stops_search, &found);
    bool fine = !outcome || outcome == GLOB_NOMATCH || error_from_errno(error, VSP_ERROR_USAGE, "list", shown);
    if (!outcome)
        qsort((void *)found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_matches);
    for (size_t i = 0; fine && i < found.gl_pathc; i++)
        fine = add_match(self, shown, found.gl_pathv[i], error);
    globfree(&found);
    return fine && (self->paths->len > before || vsp_error_set(error, VSP_ERROR_USAGE, "no file matches %s.", shown));
}

static bool add_name(listing *self, const char *folder, const char *name, vsp_error **error)
{
    g_autofree char *path = resolve_path(folder, name);

    if (is_parquet_folder(folder, name))
        return refuse_parquet_folder(name, error);
    return is_pattern(folder, name) ? add_matches(self, folder, name, error) : add_path(self, path, error);
}

/* A line that names a file as it stands means that file. Any other loses what people and spreadsheets put around a
 * name: a comment, empty cells, quotes and Windows' backslashes. The result is "" if nothing is left. */
static char *name_in_line(const char *folder, slice line)
{
    const slice trimmed = slice_trim(line);
    g_autofree char *text = g_strndup(trimmed.chars, trimmed.length);

    if (*text && *text != '#' && exists(folder, text))
        return g_steal_pointer(&text);

    const char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    const char *end = closing ? closing : text;
    while (*end && (*end != '#' || (end > text && !g_ascii_isspace(end[-1]))))
        end++;
    while (end > text && strchr(",; \t", end[-1]))
        end--;
    text[end - text] = 0;

    char *name = unquote(text);
    return is_address(name) || exists(folder, name) ? name : g_strdelimit(name, "\\", '/');
}

static bool add_line(listing *self, const char *folder, slice line, vsp_error **error)
{
    g_autofree char *name = name_in_line(folder, line), *path = resolve_path(folder, name);

    if (!*name)
        return true;
    if (is_address(name) || is_pattern(folder, name) || exists(folder, name))
        return add_name(self, folder, name, error);
    g_autofree char *shown = g_utf8_make_valid(path, -1);
    return error_from_errno(error, VSP_ERROR_USAGE, "read", shown) ||
           vsp_error_prefix(error, "a list has one file a line, from the list's own folder: ");
}

static bool add_list(listing *self, const char *path, vsp_error **error)
{
    g_autoptr(vsp_stream) stream = check_readable(path, error) ? stream_open(path, error) : NULL;
    g_autofree char *folder = is_stream_path(path) ? NULL : g_path_get_dirname(path);
    const guint before = self->paths->len;
    slice line;
    int got;

    if (!stream)
        return false;
    stream_set_encoding(stream, self->encoding);
    stream_limit(stream, LARGEST_TEXT_PAYLOAD, "a list of files");

    g_autoptr(text_reader) reader = text_reader_new(stream);
    text_reader_let_go(reader);
    while ((got = text_reader_next(reader, &line, error)) > 0) {
        if (!add_line(self, folder, line, error))
            return vsp_error_prefix(error, "%s:%" PRIu64 ": ", path, text_reader_line(reader));
    }
    return !got && (self->paths->len > before || vsp_error_set(error, VSP_ERROR_USAGE, "%s lists no file.", path));
}

static bool is_list(const char *folder, const char *name)
{
    return *name == '@' && name[1] && !exists(folder, name);
}

static void set_list(section *in, const char *key, const GPtrArray *values)
{
    const setting *old = section_find(in, key);
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < values->len; i++)
        list_append_quoted(text, values->pdata[i]);
    section_set(in, &(setting){old->key, text->str, old->place, NULL, old->overrides});
}

/* The job would read what it has written. */
static bool check_followed(const listing *self, const setting *files, const char *address, vsp_error **error)
{
    g_autofree char *pattern = followed_pattern(files->folder, address), *real = real_path(pattern);

    for (guint i = 0; i < self->outputs->len; i++) {
        if (!fnmatch(real, self->outputs->pdata[i], FNM_PATHNAME | FNM_PERIOD | FNM_NOESCAPE))
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "%s: %s matches %s, which is this job's output. Narrow the pattern, or write to "
                                 "another folder.",
                                 files->place, address, (const char *)self->outputs->pdata[i]);
    }
    return true;
}

static bool list_section(section *from, listing *self, vsp_error **error)
{
    const setting *files = section_find(from, "files"), *given_runs = section_find(from, "runs");
    g_auto(GStrv) names = split_list(files ? files->value : ""), runs = split_list(given_runs ? given_runs->value : "");
    g_autoptr(GPtrArray) paths = self->paths = g_ptr_array_new_with_free_func(g_free), each_run = g_ptr_array_new();
    g_autofree char *encoding = section_text(from, "encoding");
    const bool has_run_each = *runs && runs[1] && g_strv_length(runs) == g_strv_length(names);
    bool is_plain = true;

    for (char **name = names; files && *name; name++) {
        if (g_str_has_prefix(*name, FOLLOW_SCHEME) && !check_followed(self, files, *name, error))
            return false;
        is_plain &= !is_list(files->folder, *name) && !is_pattern(files->folder, *name) &&
                    !is_parquet_folder(files->folder, *name);
    }
    if (is_plain)
        return true;
    self->encoding = encoding ? encoding : "";
    for (size_t i = 0; names[i]; i++) {
        g_autofree char *list = is_list(files->folder, names[i]) ? resolve_path(files->folder, names[i] + 1) : NULL;
        if (list ? !add_list(self, list, error) : !add_name(self, files->folder, names[i], error))
            return vsp_error_prefix(error, "%s: ", files->place);
        while (has_run_each && each_run->len < paths->len)
            g_ptr_array_add(each_run, runs[i]);
    }
    set_list(from, "files", paths);
    if (has_run_each)
        set_list(from, "runs", each_run);
    return true;
}

bool job_list_files(vsp_job *self, vsp_error **error)
{
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func(g_free);
    listing state = {.outputs = outputs, .is_shard = job_is_shard(self)};

    for (guint i = 0; i < self->sections->len; i++) {
        const section *one = JOB_SECTION(self, i);
        g_autofree char *name = one->kind == SECTION_SINK ? section_text(one, "file") : NULL;
        g_autofree char *path = name ? resolve_path(section_find(one, "file")->folder, name) : NULL;
        if (path && !is_stream_path(path))
            g_ptr_array_add(outputs, real_path(path));
    }
    for (guint i = 0; i < self->sections->len; i++) {
        if (JOB_SECTION(self, i)->kind == SECTION_SOURCE && !list_section(JOB_SECTION(self, i), &state, error))
            return false;
    }
    return true;
}
