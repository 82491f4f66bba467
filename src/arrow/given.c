#include "arrow/given.h"

section *given_section(vsp_job *job, section_kind kind, const char *name, vsp_error **error)
{
    section *found = name ? job_find(job, name) : NULL;

    if (found && found->kind == kind)
        return found;
    return vsp_job_add(job, section_kind_name(kind), name ? name : "", error) ? job_find(job, name) : NULL;
}

static bool is_kept(const char *key, const char *const *kept)
{
    while (*kept && g_ascii_strncasecmp(key, *kept, strlen(*kept) + !g_str_has_suffix(*kept, ".")))
        kept++;
    return *kept;
}

void given_set(section *to, const void *type, void *data, GDestroyNotify free_data, const char *const *kept_keys)
{
    for (guint i = to->settings->len; i--;) {
        if (!is_kept(((const setting *)to->settings->pdata[i])->key, kept_keys))
            g_ptr_array_remove_index(to->settings, i);
    }
    g_clear_pointer(&to->given, g_bytes_unref);
    to->given = g_bytes_new_with_free_func(data, 1, free_data, data);
    to->given_type = type;
}
