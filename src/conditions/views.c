#include "conditions/views.h"

#include <inttypes.h>

#include "base/section.h"
#include "conditions/interval.h"

typedef struct {
    int64_t last;  /* the latest addition that is seen */
    uint64_t from; /* a block's position. The first view holds for earlier ones too */
    const char *text;
} view;

struct store_views {
    store_series *series;
    bool follows;
    int64_t examined; /* the store's additions up to this one */
    GMutex lock;      /* for growing the list, and for other threads to read it */
    GArray *list;     /* ascending */
};

#define VIEW(self, index) AT((self)->list, view, index)

static const view *latest(const store_views *self)
{
    return self->list->len ? VIEW(self, self->list->len - 1) : NULL;
}

static void add_view(store_views *self, int64_t last, uint64_t from)
{
    g_autofree char *text = g_strdup_printf("#%" PRId64 " from %u:%u", last, (uint32_t)(from >> 32), (uint32_t)from);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    g_array_append_vals(self->list, &(view){last, from, g_intern_string(text)}, 1);
}

bool views_are_listed(const char *as_of)
{
    return strstr(as_of, "from") || strchr(as_of, ';');
}

/* Several records of the provenance may have one entry, so that may be repeated. */
static bool read_entry(store_views *self, const char *entry, vsp_error **error)
{
    g_autoptr(GRegex) form = g_regex_new("^#(\\d{1,18})(?:\\s+from\\s+([\\d:]+))?$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts = g_regex_match(form, entry, 0, &match) ? g_match_info_fetch_all(match) : NULL;
    const view *before = latest(self);
    vsp_interval from = {0};

    if (!parts || (parts[2] && !vsp_interval_parse(parts[2], NULL, &from, NULL)))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "\"%s\" is no addition with its first block, as `#12 from 7:3` is.", entry);

    const int64_t last = g_ascii_strtoll(parts[1], NULL, 10);
    if (last > store_last(self->series->store))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s has no addition #%" PRId64 ".",
                             store_path(self->series->store), last);
    if (before && before->from == from.since && before->last == last)
        return true;
    if (before && before->from >= from.since)
        return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" comes after \"%s\", and must be from a later block.",
                             entry, before->text);
    add_view(self, last, from.since);
    return true;
}

store_views *views_new(store_series *series, const char *list, vsp_error **error)
{
    g_auto(GStrv) entries = split_list(list);
    store_views *self = g_new(store_views, 1);

    *self = (store_views){series, !*list, .list = g_array_new(false, false, sizeof(view))};
    for (char **entry = entries; *entry && read_entry(self, *entry, error); entry++) {
        if (entry[1])
            continue;
        series->last = VIEW(self, 0)->last;
        return self;
    }
    if (self->follows)
        return self;
    vsp_error_set(error, VSP_ERROR_USAGE, "it names no addition.");
    views_free(self);
    return NULL;
}

void views_free(store_views *self)
{
    g_array_unref(self->list);
    g_free(self);
}

vsp_store *views_followed_store(const store_views *self)
{
    return self->follows ? self->series->store : NULL;
}

bool views_extend(store_views *self, const vsp_event_id *event, vsp_error **error)
{
    int64_t last = 0;

    if (self->examined < store_last(self->series->store) &&
        !store_find_news(self->series, self->examined, &last, error))
        return false;
    self->examined = store_last(self->series->store);
    if (last || !latest(self))
        add_view(self, last, event_position(event, VSP_AXIS_RUN));
    return true;
}

const char *views_choose(store_views *self, const vsp_event_id *event)
{
    guint index = self->list->len - 1;

    while (index && VIEW(self, index)->from > event_position(event, VSP_AXIS_RUN))
        index--;
    self->series->last = VIEW(self, index)->last;
    return VIEW(self, index)->text;
}

char *views_describe(store_views *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < self->list->len; i++)
        g_string_append_printf(text, "%s%s", i ? "; " : "", VIEW(self, i)->text);
    return g_string_free(text, false);
}
