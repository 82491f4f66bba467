/* The records of which payload served which events. */
#include "conditions/provenance.h"

#include <inttypes.h>

#include "conditions/condition.h"

void provenance_free(void *record)
{
    vsp_provenance *self = record;

    if (!self)
        return;
    g_free((char *)self->since);
    g_free((char *)self->until);
    g_free((char *)self->hash);
    g_free(self);
}

vsp_provenance *provenance_copy(const vsp_provenance *original)
{
    vsp_provenance *self = g_memdup2(original, sizeof *original);

    self->since = g_strdup(original->since);
    self->until = g_strdup(original->until);
    self->hash = g_strdup(original->hash);
    return self;
}

void provenance_add_members(const vsp_provenance *self, JsonBuilder *json)
{
    add_text(json, "origin", self->origin);
    add_text(json, "tag", self->tag);
    add_text(json, "since", self->since);
    add_text(json, "until", self->until);
    add_text(json, "hash", self->hash);
    add_count(json, "first_event", self->first_event);
}

vsp_provenance *condition_note(condition *self, const vsp_event_id *event, uint64_t position)
{
    const validity *valid = &self->valid;
    bool by_time = valid->times.since != 0, by_run = !by_time || valid->runs.since || valid->runs.until != VSP_OPEN;
    char since[2][24] = {"", ""}, until[2][24] = {"", ""};
    g_autofree char *origin = g_strconcat(self->origin, self->view ? " as of " : NULL, self->view, NULL);
    vsp_provenance *record = g_new(vsp_provenance, 1);

    if (by_run)
        vsp_interval_format(valid->runs, since[0], until[0]);
    if (by_time)
        vsp_interval_format(valid->times, since[1], until[1]);
    *record = (vsp_provenance){self->name,
                               g_intern_string(origin),
                               self->tag,
                               g_strstrip(g_strjoin(" ", since[0], since[1], NULL)),
                               g_strstrip(g_strjoin(" ", until[0], until[1], NULL)),
                               g_strdup(self->key),
                               position};
    self->changed = false;
    if (log_wants(VSP_LOG_VERBOSE)) {
        vsp_log(VSP_LOG_VERBOSE, "run %u, event %" PRIu64 ": \"%s\" is now %.12s from %s, valid from %s%s%s.",
                event->run, event->number, self->name, self->key, origin, record->since, *record->until ? " to " : "",
                record->until);
    }
    return record;
}

static void archive_interned(archive *file, const char **text)
{
    g_autofree char *copy = g_strdup(*text);

    archive_text(file, &copy);
    *text = g_intern_string(copy);
}

vsp_provenance *provenance_archive(vsp_provenance *self, archive *file)
{
    self = archive_reads(file) ? g_new0(vsp_provenance, 1) : self;
    archive_interned(file, &self->condition);
    archive_interned(file, &self->origin);
    archive_interned(file, &self->tag);
    archive_text(file, (char **)&self->since);
    archive_text(file, (char **)&self->until);
    archive_text(file, (char **)&self->hash);
    ARCHIVE(file, self->first_event);
    return self;
}

bool provenance_is_news(GHashTable *latest, const vsp_provenance *self)
{
    const vsp_provenance *before = g_hash_table_lookup(latest, self->condition);

    g_hash_table_insert(latest, (char *)self->condition, (void *)self);
    return !before || !g_str_equal(before->since, self->since) || !g_str_equal(before->until, self->until);
}
