#include "distribute/batch_journal.h"

#include "pipeline/sinks.h"
#include "table/packed.h"

static const archive_kind batch_kind = {"VESPEREV", 2};

void batch_journal_init(batch_journal *self, const char *folder, journal_owner own)
{
    *self = (batch_journal){journal_new(folder, EVENTS_ENDING, batch_kind, own), .tables = g_ptr_array_new()};
}

void batch_journal_clear(batch_journal *self, bool keep)
{
    if (!self->file)
        return;
    journal_free(g_steal_pointer(&self->file), keep);
    g_ptr_array_unref(self->tables);
}

void batch_journal_begin_round(batch_journal *self, const vsp_plan *opened, const round_plan *now)
{
    self->round = now;
    g_ptr_array_set_size(self->tables, 0);
    for (guint i = 0; i < opened->plan->tables->len; i++) {
        bool wanted = false;
        for (guint k = 0; k < now->sinks->len; k++) {
            const guint sink = *AT(now->sinks, guint, k);
            wanted |= !SINK(opened, sink)->is_filled &&
                      (SINK_SCOPE(opened->plan, sink)->events->index == i ||
                       g_ptr_array_find(SINK(opened, sink)->tables, TABLE(opened->plan, i), NULL));
        }
        if (wanted)
            list_add(self->tables, TABLE(opened->plan, i));
    }
}

static bool write_tables(batch_journal *self, batch *next, dealt_range *of, vsp_error **error)
{
    archive record = journal_begin(self->file);
    uint64_t offset = 0;

    archive_number(&record, next->events);
    archive_event(&record, &next->first);
    for (guint i = 0; i < self->tables->len; i++)
        table_pack(next->tables[LISTED(self->tables, i)->index], &record);

    bool written = journal_append(self->file, &record, &offset, error);
    of->owner = journal_own(self->file);
    of->offset = of->events ? of->offset : offset;
    return written;
}

bool batch_journal_add(batch_journal *self, batch *next, vsp_error **error)
{
    dealt_range *of = (dealt_range *)next->range;

    if (self->tables->len && !write_tables(self, next, of, error))
        return false;
    while (next->notes->len) {
        vsp_provenance *note = g_ptr_array_steal_index(next->notes, 0);
        note->first_event = of->events;
        g_ptr_array_add(of->notes, note);
    }
    of->events += next->events;
    return true;
}

typedef struct {
    batch_journal *from;
    pipeline *pipeline;
    progress *progress;
    batch batch;
    GHashTable *latest; /* the provenance that each condition has last told */
    uint64_t position;
} replay;

/* A sink reads a row of `events`, and a range of each table, for every event. */
static bool has_every_event(const replay *self)
{
    const vsp_plan *opened = self->progress->opened;
    const GArray *sinks = self->from->round->sinks;
    bool has = true;

    for (guint i = 0; i < sinks->len; i++) {
        const guint index = *AT(sinks, guint, i);
        const vsp_sink *sink = SINK(opened, index);
        const vsp_table *events = self->batch.tables[SINK_SCOPE(opened->plan, index)->events->index];
        has &= sink->is_filled || events->rows == events->events;
        for (guint k = 0; !sink->is_filled && k < sink->tables->len; k++)
            has &= self->batch.tables[LISTED(sink->tables, k)->index]->events == events->events;
    }
    return has;
}

static bool read_tables(replay *self, journal_owner owner, uint64_t *offset, vsp_error **error)
{
    const GPtrArray *tables = self->from->tables;
    archive record;

    if (!journal_read(self->from->file, owner, offset, &record, error))
        return false;
    ARCHIVE(&record, self->batch.events);
    archive_event(&record, &self->batch.first);
    for (guint i = 0; i < tables->len; i++) {
        vsp_table *table = self->batch.tables[LISTED(tables, i)->index];
        if (!(table->lent = table_begin_fill(table, 0, 0, error)) || !table_unpack(table, &record, error))
            return false;
    }
    return journal_end_read(self->from->file, &record, has_every_event(self), error);
}

static void release_tables(replay *self)
{
    const GPtrArray *tables = self->from->tables;

    for (guint i = 0; i < tables->len; i++) {
        vsp_table *table = self->batch.tables[LISTED(tables, i)->index];
        if (!table->lent)
            continue;
        table->lent = false;
        table_end_fill(table);
        if (!table->owner)
            table_recycle(table);
    }
    batch_restore_tables(&self->batch);
}

#define NOTE_AT(range, index) ((const vsp_provenance *)(range)->notes->pdata[index])

/* Each range starts with notes of all its conditions, of which one process would have told only the new ones. */
static void take_notes(replay *self, const dealt_range *of, guint *next, uint64_t done)
{
    g_ptr_array_set_size(self->batch.notes, 0);
    for (; *next < of->notes->len && NOTE_AT(of, *next)->first_event == done; ++*next) {
        if (!provenance_is_news(self->latest, of->notes->pdata[*next]))
            continue;
        vsp_provenance *copy = provenance_copy(of->notes->pdata[*next]);
        copy->first_event = self->position;
        g_ptr_array_add(self->batch.notes, copy);
    }
}

/* Without tables, a batch reaches from one change of conditions to the next. */
static bool replay_range(replay *self, const dealt_range *of, vsp_error **error)
{
    const batch_consumer sinks = sinks_consumer(self->progress->opened),
                         history = history_consumer(self->progress->history);
    const bool has_tables = self->from->tables->len;
    reader *input = &self->pipeline->reader;
    uint64_t offset = of->offset;
    guint note = 0;
    bool fine = true;

    for (uint64_t done = 0; fine && done < of->events; done += self->batch.events) {
        take_notes(self, of, &note, done);

        const uint64_t until = note < of->notes->len ? NOTE_AT(of, note)->first_event : of->events;
        self->batch.events = (uint32_t)MIN(until - done, UINT32_MAX);
        input->cut_short |= input->interrupted && has_tables;
        fine = !input->cut_short && !latch_has_failed(self->pipeline->exec->errors) &&
               (!has_tables || read_tables(self, of->owner, &offset, error)) &&
               sinks.take(sinks.data, &self->batch, error) && history.take(history.data, &self->batch, error);
        sinks.recycling(sinks.data, &self->batch);
        release_tables(self);
        self->position += self->batch.events;
    }
    return fine;
}

void batch_journal_replay(batch_journal *self, pipeline *batches, progress *so_far, const GPtrArray *ranges)
{
    replay under_way = {self, batches, so_far, .latest = g_hash_table_new(g_str_hash, g_str_equal)};
    vsp_error *error = NULL;

    batches->exec->round = self->round;
    batch_init(&under_way.batch, batches->exec);
    under_way.batch.number = NO_BATCH;
    for (guint i = 0; i < ranges->len && replay_range(&under_way, ranges->pdata[i], &error); i++)
        continue;
    batch_clear(&under_way.batch);
    batches->exec->round = NULL;
    g_hash_table_unref(under_way.latest);
    pipeline_fail(batches, error);
}
