/* Writing a trace's files. They are made in a folder of their own, and moved into place when they are complete. */
#include "trace/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/modules.h"
#include "trace/fxt_tool.h"

static const char *const own_files[] = {PERFETTO_FILE, REPORT_FILE, NULL};
static const char *const starpu_files[] = {STARPU_FILES, NULL};

static bool write_file(const vsp_trace *self, const char *folder, const char *name,
                       void (*write)(const vsp_trace *, FILE *), vsp_error **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL), *shown = g_build_filename(self->folder, name, NULL);
    FILE *file = fopen(path, "we");

    if (!file)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write", shown);
    write(self, file);
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || error_from_errno(error, VSP_ERROR_SYSTEM, "write", shown);
}

/* Renames StarPU's tasks that the summary doesn't count, such as failed ones, so that the counts agree. The name
 * includes the factories that succeeded in the task before one failed. */
static void write_new_names(const vsp_trace *self, FILE *to)
{
    for (guint i = 0; i < self->spans->len; i++) {
        const span *one = SPAN(self, i);
        if (!*span_suffix(one))
            continue;
        g_autoptr(GString) name = g_string_new(TEXT(self, one->name));
        for (uint32_t k = one->before; k != NO_SPAN; k = SPAN(self, k)->before) {
            if (SPAN(self, k)->kind == RECORD_TASK && SPAN(self, k)->detail == one->detail)
                g_string_prepend(g_string_prepend_c(name, '+'), TEXT(self, SPAN(self, k)->name));
        }
        fprintf(to, "%u %" PRIu64 " %s%s\n", TRACK(self, one->track)->rank, one->detail, name->str, span_suffix(one));
    }
}

/* StarPU's converter aborts on what it doesn't expect, so it has a process of its own. Returns 0 if it can't start. */
static GPid start_converter(vsp_trace *self, const char *folder)
{
    g_autofree char *installed = installed_folder(), *found = g_build_filename(installed, FXT_TOOL, NULL);
    g_autofree char *program = g_canonicalize_filename(found, NULL);
    g_autofree char *count = g_strdup_printf("%u", MIN(self->ranks, FXT_MOST_RANKS));
    char *arguments[] = {program, count, self->cut ? FXT_CUT : NULL, NULL};
    g_autoptr(GError) problem = NULL;
    GPid child = 0;

    if (self->ranks > FXT_MOST_RANKS)
        g_ptr_array_add(self->notes, g_strdup_printf("StarPU's files have only the first %d ranks.", FXT_MOST_RANKS));
    if (!g_spawn_async(folder, arguments, NULL,
                       G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                       &child, &problem))
        g_ptr_array_add(self->notes, g_strdup_printf(WITHOUT_PAJE "%s.", problem->message));
    return child;
}

static bool await_converter(vsp_trace *self, GPid child)
{
    int status = -1;

    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    bool lean = WIFEXITED(status) && WEXITSTATUS(status) == FXT_DONE_LEAN;
    if (lean)
        g_ptr_array_add(self->notes, g_strdup("To save memory, StarPU's files for so long a trace have the tasks and "
                                              "transfers, but not their dependencies, handles or queues."));
    else if (status)
        g_ptr_array_add(self->notes, g_strdup(WITHOUT_PAJE FXT_FILE " is damaged, or the disk is full."));
    return lean || !status;
}

static bool move_files(const char *const *names, const char *from, const char *to, vsp_error **error)
{
    for (; *names; names++) {
        g_autofree char *made = g_build_filename(from, *names, NULL), *place = g_build_filename(to, *names, NULL);
        if (rename(made, place) != 0 && errno != ENOENT)
            return error_from_errno(error, VSP_ERROR_SYSTEM, "write", place);
    }
    return true;
}

bool vsp_trace_convert(vsp_trace *trace, vsp_error **error)
{
    g_autofree char *folder = g_build_filename(trace->folder, "converting-XXXXXX", NULL);

    if (!g_mkdtemp(folder))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write in", trace->folder);

    bool good = write_file(trace, folder, FXT_NAMES, write_new_names, error);
    GPid converter = good && !*trace_fact(trace, "without_fxt") ? start_converter(trace, folder) : 0;
    good = good && write_file(trace, folder, PERFETTO_FILE, write_perfetto, error);
    bool converted = converter && await_converter(trace, converter);
    good = good && write_file(trace, folder, REPORT_FILE, write_report, error) &&
           move_files(own_files, folder, trace->folder, error) &&
           (!converted || move_files(starpu_files, folder, trace->folder, error));
    remove_folder(folder, NULL);
    return good;
}
