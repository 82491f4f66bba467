#include "pipeline/progress.h"

#include <inttypes.h>

#include "conditions/store.h"

progress *progress_new(vsp_plan *opened)
{
    const job_plan *plan = opened->plan;
    progress *self = g_new(progress, 1);

    *self = (progress){plan, opened, .have = g_new0(bool, plan->tables->len), counts_new(plan)};
    self->failures = failures_new(plan, self->counts);
    self->results = results_new(plan, self->have);
    self->history = history_new(opened->conditions);
    self->learner = learner_new(opened);
    self->cache = cache_new(plan, self->have);
    return self;
}

void progress_free(progress *self)
{
    cache_free(self->cache);
    learner_free(self->learner);
    history_free(self->history);
    results_free(self->results);
    failures_free(self->failures);
    g_free(self->counts);
    g_free(self->have);
    g_free(self);
}

void progress_add_round(progress *self, const round_plan *round)
{
    for (guint i = 0; i < round->tables->len; i++) {
        const plan_table *table = LISTED(round->tables, i);
        self->counts->tables[table->index] = (tally){.is_open = true};
        if (table->is_guard)
            failures_forget(self->failures, table->producer);
    }
}

void progress_begin_round(progress *self, const round_plan *round)
{
    for (guint i = 0; i < self->plan->tables->len; i++)
        self->counts->tables[i].is_open = false;
    progress_add_round(self, round);
    if (round->phase != VSP_LEVEL_EVENT)
        return;
    history_forget(self->history);
    self->counts->written = self->counts->filtered = 0;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool archive_stores(const progress *self, archive *file, vsp_error **error)
{
    GHashTable *stores = self->opened->conditions->stores;
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(stores), by_text);

    for (const GList *key = keys; key; key = key->next) {
        vsp_store *store = g_hash_table_lookup(stores, key->data);
        int64_t last = (int64_t)archive_number(file, (uint64_t)store_last(store));
        g_autofree char *as_of = g_strdup_printf("#%" PRId64, last);
        if (last > store_last(store))
            return vsp_error_set(error, VSP_ERROR_USAGE, "%s has lost additions.", store_path(store));
        if (archive_reads(file) && !vsp_store_rewind(store, as_of, error))
            return false;
    }
    return true;
}

bool progress_archive_pass(progress *self, archive *file, vsp_error **error)
{
    const uint64_t passes = archive_number(file, self->passes);

    if (archive_reads(file))
        self->passes = (unsigned)passes;
    learner_archive(self->learner, file);
    results_archive_state(self->results, file);
    if (archive_is_since(file, 2))
        failures_archive_earlier(self->failures, file);
    return archive_stores(self, file, error);
}

void progress_archive_round(progress *self, const round_plan *round, archive *file)
{
    uint64_t written = self->counts->written, filtered = self->counts->filtered;

    archive_sum(file, &written);
    archive_sum(file, &filtered);
    self->counts->written = written;
    self->counts->filtered = filtered;
    for (guint i = 0; i < self->plan->tables->len; i++) {
        tally *its = &self->counts->tables[i];
        if (!its->is_open)
            continue;
        archive_sum(file, &its->events);
        archive_sum(file, &its->rows);
        archive_sum(file, &its->accepted);
        if (TABLE(self->plan, i)->is_guard)
            failures_archive(self->failures, TABLE(self->plan, i)->producer, file);
    }
    results_archive(self->results, round->folds, file);
}
