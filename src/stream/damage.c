/* What a source reports of input that it leaves out or refuses. */
#include "stream/damage.h"

#include <inttypes.h>

#include "stream/source.h"

enum {
    MOST_WARNINGS = 10
};

GMutexLocker *damage_lock(void)
{
    static GMutex lock;

    return g_mutex_locker_new(&lock);
}

static void count_damage(vsp_source *all, bool is_new, uint64_t size)
{
    g_autoptr(GMutexLocker) held = damage_lock();

    all->damaged += is_new;
    all->damaged_bytes += size;
}

bool vsp_source_skip_damage(vsp_source *source, uint64_t offset, uint64_t size, const char *reason, vsp_error **error)
{
    /* Inputs that are joined by time read at once, and share the allowance. */
    static GMutex one_at_a_time;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&one_at_a_time);
    vsp_source *all = source->whole ? source->whole : source;
    const bool is_new = !source->damage_end || offset != source->damage_end;

    if (is_new) {
        g_autofree char *message =
            g_strdup_printf("%s, byte %" PRIu64 ": the file is damaged: %s", source_origin(source), offset, reason);
        if (!all->tolerated)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s With job.on_error = skip the rest is read.", message);
        if (all->damaged == all->tolerated)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s The job has skipped damage %" PRIu64 " time%s already.",
                                 message, all->damaged, all->damaged > 1 ? "s" : "");
        /* A later pass meets the same damage. */
        if (all->damaged >= all->warned && all->warned < MOST_WARNINGS)
            vsp_log(VSP_LOG_WARNING, "%s It is skipped.%s", message,
                    ++all->warned == MOST_WARNINGS ? " Further damage is only counted." : "");
    }
    source->damage_end = offset + size;
    count_damage(all, is_new, size);
    return true;
}

bool vsp_source_check_size(const vsp_source *source, vsp_event_id id, uint64_t bytes, vsp_error **error)
{
    if (!source->event_limit || bytes <= source->event_limit)
        return true;

    g_autofree char *limit = format_bytes(source->event_limit);
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "%s: run %u, event %" PRIu64 " is larger than the %s that %s.event_limit allows.",
                         source_origin(source), id.run, id.number, limit, source->params->section->name);
}

static void clear_count(void *data)
{
    g_free(((source_count *)data)->what);
    g_free(((source_count *)data)->path);
}

GArray *source_counts_new(void)
{
    GArray *counts = g_array_new(false, false, sizeof(source_count));

    g_array_set_clear_func(counts, clear_count);
    return counts;
}

void source_counts_restart(GArray *counts, size_t file)
{
    for (guint i = 0; i < counts->len; i++) {
        if (AT(counts, source_count, i)->file == file)
            AT(counts, source_count, i)->this_reading = 0;
    }
}

void vsp_source_count(vsp_source *source, const char *what, uint64_t count, const char *format, ...)
{
    source_count *found = NULL;
    bool is_new = true;

    for (guint i = source->counts->len; count && !found && i--;) {
        source_count *one = AT(source->counts, source_count, i);
        if (g_str_equal(one->what, what)) {
            is_new = false;
            found = one->file == source->file ? one : NULL;
        }
    }
    if (!count)
        return;

    GMutexLocker *held = damage_lock();
    if (!found) {
        g_array_append_vals(source->counts,
                            &(source_count){g_strdup(what), g_strdup(source_origin(source)), source->file}, 1);
        found = AT(source->counts, source_count, source->counts->len - 1);
    }
    found->this_reading += count;
    found->most = MAX(found->most, found->this_reading);
    g_mutex_locker_free(held);
    if (is_new && format) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        vsp_log(VSP_LOG_WARNING, "%s", message);
    }
}
