/* Sends a job's outputs to another folder, so that trial runs replace none of its files. */
#include <sys/stat.h>
#include <vesper/inspect.h>

#include "job/declared.h"
#include "job/delivery.h"
#include "job/file_list.h"

static bool check_rereadable(const section *from, const char *key, vsp_error **error)
{
    const setting *given = section_find(from, key);
    g_auto(GStrv) names = split_list(given ? given->value : "");

    for (char **name = names; given && *name; name++) {
        g_autofree char *path = resolve_path(given->folder, *name);
        struct stat status;
        if (g_str_equal(path, "-") ||
            (stat(path, &status) == 0 &&
             (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode) || S_ISSOCK(status.st_mode)))) {
            return section_refuse(from, key, error, "%s can't be read more than once. Save it to a file first.",
                                  g_str_equal(path, "-") ? "standard input" : path);
        }
    }
    return true;
}

/* The old name's ending stays, since it tells the format. */
static void move_path(section *sink, const char *key, const char *old, const char *folder)
{
    g_autofree char *name = g_path_get_basename(old), *place = g_strdup(section_place(sink, key));
    bool is_stream = (g_str_equal(old, "-") || g_str_has_prefix(old, "/dev/")) && !strchr(old, '.');
    const char *ending = is_address(old) ? "arrows" : is_stream ? "csv" : name;
    g_autofree char *path = g_strdup_printf("%s/%s.%s.%s", folder, sink->name, key, ending);

    section_set(sink, &(setting){(char *)key, path, place, NULL, true});
}

static bool divert_sink(section *from, const char *folder, vsp_error **error)
{
    g_autofree char *file = section_text(from, "file");

    /* Trials write one plain file, again and again. */
    for (const char *const *key = delivery_keys; *key; key++)
        section_unset(from, *key);
    if (file)
        move_path(from, "file", file, folder);

    declared_sink *sink = declared_sink_new(from, error);
    for (guint i = 0; sink && i < sink->params->list->len; i++) {
        const param *one = sink->params->list->pdata[i];
        if (one->item->type == VSP_PATH && one->count && **one->texts &&
            !(file && g_str_equal(one->item->name, "file")))
            move_path(from, one->item->name, *one->texts, folder);
    }
    if (!sink)
        return false;
    declared_sink_free(sink);
    return true;
}

bool vsp_job_divert(vsp_job *job, const char *folder, vsp_error **error)
{
    bool fit = vsp_job_load_plugins(job, error) && job_list_files(job, error);

    section_unset(JOB_SECTION(job, SECTION_JOB), "trace");
    for (guint i = 0; fit && i < job->sections->len; i++) {
        section *one = JOB_SECTION(job, i);
        if (one->kind == SECTION_SOURCE)
            fit = check_rereadable(one, "files", error);
        else if (one->kind == SECTION_CONDITION)
            fit = check_rereadable(one, "file", error) && check_rereadable(one, "intervals", error);
        else if (one->kind == SECTION_SINK)
            fit = divert_sink(one, folder, error);
    }
    return fit;
}
