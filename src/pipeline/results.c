#include "pipeline/results.h"

#include <inttypes.h>

#include "conditions/learned.h"
#include "stream/unread.h"

/* Many results share batches, of at most so many bytes, but leave at least so many for each slot. */
enum {
    RESULTS_ROOM = 1 << 20,
    BATCHES_OF_A_SLOT = 8
};

typedef struct {
    uint64_t position;
    vsp_event_id first;
    input_range origin; /* the start of the range that has that event, or zeros */
    uint32_t count;
    totals folds[]; /* by their numbers */
} result;

struct results {
    const job_plan *plan;
    bool *have;
    GTree *of[VSP_LEVEL_JOB + 1]; /* by level: each result under its position, or NULL while there are none */
    GMutex lock;                  /* is held to change those, and by results_copy() */
    /* By level: the first event of the last result that has left early. */
    bool has_left[VSP_LEVEL_JOB + 1];
    vsp_event_id left[VSP_LEVEL_JOB + 1];
};

static int by_position(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void result_free(void *data)
{
    result *self = data;

    for (uint32_t i = 0; i < self->count; i++)
        totals_clear(&self->folds[i]);
    g_free(self);
}

static void name_folds(const job_plan *plan, totals *folds)
{
    for (guint i = 0; i < plan->tables->len; i++) {
        const plan_table *part = TABLE(plan, i)->part;
        if (part)
            folds[part->fold] = (totals){part->layout, part->fold_rows};
    }
}

/* `origin` may be NULL. */
static result *result_for(results *self, vsp_level level, const vsp_event_id *event, const input_range *origin)
{
    const job_plan *plan = self->plan;
    uint64_t position = interval_around(event, level).since;

    if (!self->of[level])
        self->of[level] = g_tree_new_full(by_position, NULL, NULL, result_free);

    result *found = g_tree_lookup(self->of[level], &position);
    if (found && origin && input_range_compare(origin, &found->origin) < 0) {
        found->first = *event;
        found->origin = (input_range){origin->file, origin->from};
    }
    if (found)
        return found;
    found = g_malloc0(sizeof *found + plan->folds * sizeof(totals));
    *found = (result){position, *event, {origin ? origin->file : 0, origin ? origin->from : 0}, plan->folds};
    name_folds(plan, found->folds);
    g_tree_insert(self->of[level], &found->position, found);
    return found;
}

static bool has_failures(const batch *written, const scope *of)
{
    bool found = false;

    for (guint i = 0; of && i < of->guards->len; i++)
        found |= table_failures(written->tables[LISTED(of->guards, i)->index]) > 0;
    return found;
}

/* A part that can't be made again mustn't have any event that a later factory has failed. */
static bool check_unspoilt(const batch *written, const plan_table *part, const scope *left, vsp_error **error)
{
    const factory *of = part->producer;
    uint32_t folded = written->tables[of->scope->events->index]->events -
                      (of->guard ? table_failures(written->tables[of->guard->index]) : 0);

    return written->tables[left->events->index]->events == folded ||
           vsp_error_set(
               error, VSP_ERROR_FACTORY,
               "run %u, event %" PRIu64 " onwards: on_error would skip an event that is in the fold \"%s\" "
               "already. Factory \"%s\" has state, so it can't fold again without that event. Move the fold to "
               "a factory without state, or set on_error = stop to see the failure.",
               written->first.run, written->first.number, part->layout->schema.name, of->name);
}

const plan_table *results_part_of(const batch *written, const plan_table *part)
{
    const refold *again = refold_of(written->round, part);

    return again->part && has_failures(written, again->left) ? again->part : part;
}

static bool add_part(results *self, const batch *written, const plan_table *part, const input_range *origin,
                     vsp_error **error)
{
    const refold *again = refold_of(written->round, part);
    const plan_table *made = results_part_of(written, part);
    const vsp_table *table = written->tables[made->index];
    vsp_level level = part->result->scope->phase;

    if (!again->part && has_failures(written, again->left) && !check_unspoilt(written, part, again->left, error))
        return false;
    if (!table->events)
        return true;
    if (written->periods->len == 1 || level == VSP_LEVEL_JOB)
        return totals_add((totals *[]){&result_for(self, level, &written->first, origin)->folds[part->fold]}, table,
                          error);

    g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint32_t));
    g_autofree totals **each = g_new(totals *, table->events);
    batch_find_starts(written, made->scope, level, starts);
    for (uint32_t k = 0; k < table->events; k++) {
        vsp_event_id id = event_id_at(written->tables[made->scope->events->index], *AT(starts, uint32_t, k));
        each[k] = &result_for(self, level, &id, origin)->folds[part->fold];
    }
    return totals_add(each, table, error);
}

/* So they are the very results that the end of the job would give, in the same order. */
static bool check_order(void *data, const batch *next, vsp_error **error)
{
    const results *self = data;

    for (vsp_level level = VSP_LEVEL_BLOCK;
         next->events && next->round->phase == VSP_LEVEL_EVENT && level <= VSP_LEVEL_RUN; level++) {
        if (!self->has_left[level] ||
            interval_around(&next->first, level).since > interval_around(&self->left[level], level).since)
            continue;
        g_autofree char *late = period_describe(&next->first, level),
                        *gone = period_describe(&self->left[level], level);
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "event %" PRIu64 " of %s comes after the result of %s has left. Where runs or blocks "
                             "don't ascend, set job.results = at_end.",
                             next->first.number, late, gone);
    }
    return true;
}

static bool take(void *data, batch *written, vsp_error **error)
{
    results *self = data;
    const GPtrArray *folds = written->round->folds;
    const input_range *origin = written->range;
    uint64_t began = trace_now();
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    /* A run has its result even where filters have left nothing of it. */
    for (vsp_level level = written->round->phase + 1; level <= VSP_LEVEL_JOB; level++) {
        for (guint k = 0; self->plan->roots[level] && k < written->periods->len; k++)
            result_for(self, level, AT(written->periods, vsp_event_id, k), origin);
    }
    for (guint i = 0; i < folds->len; i++) {
        if (!add_part(self, written, LISTED(folds, i), origin, error))
            return false;
    }
    if (folds->len)
        TRACE(RECORD_MERGE, "folds", written->number, began);
    return true;
}

batch_consumer results_consumer(results *self)
{
    return (batch_consumer){self, .before = check_order, .take = take};
}

static void forget(results *self, const plan_table *table)
{
    GTree *all = self->of[table->scope->phase];

    for (GTreeNode *node = all ? g_tree_node_first(all) : NULL; node; node = g_tree_node_next(node))
        totals_clear(&((result *)g_tree_node_value(node))->folds[table->part->fold]);
    self->have[table->index] = false;
}

void results_end_pass(results *self, const pass_plan *pass)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    for (guint i = 0; i < self->plan->tables->len; i++) {
        const plan_table *table = TABLE(self->plan, i);
        if (table->part && !result_lasts(self->plan, table, pass->learns))
            forget(self, table);
        else if (table->part)
            self->have[i] |= pass->needs.tables[i];
    }
}

void results_forget(results *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    for (guint i = 0; i < self->plan->tables->len; i++) {
        if (TABLE(self->plan, i)->part)
            forget(self, TABLE(self->plan, i));
    }
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_JOB; level++)
        g_clear_pointer(&self->of[level], g_tree_unref);
}

results *results_new(const job_plan *plan, bool *have)
{
    return g_memdup2(&(results){plan, have}, sizeof(results));
}

void results_free(results *self)
{
    results_forget(self);
    g_free(self);
}

void results_archive_state(results *self, archive *file)
{
    for (guint i = 0; i < self->plan->tables->len; i++) {
        if (TABLE(self->plan, i)->part && archive_number(file, self->have[i]) && archive_reads(file))
            self->have[i] = true;
    }
}

void results_archive(results *self, const GPtrArray *only, archive *file)
{
    g_autofree bool *listed = g_new0(bool, self->plan->folds + 1);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    for (guint i = 0; only && i < only->len; i++)
        listed[LISTED(only, i)->fold] = true;
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_JOB; level++) {
        GTree *all = self->of[level];
        GTreeNode *node = all && !archive_reads(file) ? g_tree_node_first(all) : NULL;
        for (guint left = archive_count(file, all ? (guint)g_tree_nnodes(all) : 0); left; left--) {
            vsp_event_id first = node ? ((const result *)g_tree_node_value(node))->first : (vsp_event_id){0};
            input_range origin = node ? ((const result *)g_tree_node_value(node))->origin : (input_range){0};
            archive_event(file, &first);
            ARCHIVE(file, origin.file);
            ARCHIVE(file, origin.from);
            result *one = result_for(self, level, &first, &origin);
            for (uint32_t k = 0; k < self->plan->folds; k++) {
                if (archive_number(file, !only || listed[k]))
                    totals_archive(&one->folds[k], file);
            }
            node = node ? g_tree_node_next(node) : NULL;
        }
    }
}

/* The event that stands for the result which began with that one. */
static vsp_event_id id_of_result(vsp_event_id id, vsp_level level)
{
    id.number = 0;
    id.time = event_id_is_unread(&id) ? VSP_NO_TIME : id.time;
    id.block = level == VSP_LEVEL_BLOCK ? id.block : 0;
    id.run = level == VSP_LEVEL_JOB ? 0 : id.run;
    return id;
}

static void clear_copy(void *data)
{
    const result_copy *self = data;

    for (uint32_t i = 0; i < self->count; i++)
        totals_clear(&self->folds[i]);
    g_free(self->folds);
}

static totals *add_copy(GArray *copies, const job_plan *plan, vsp_level level, const vsp_event_id *first)
{
    const result_copy added = {id_of_result(*first, level), plan->folds, g_new0(totals, plan->folds + 1)};

    name_folds(plan, added.folds);
    g_array_append_val(copies, added);
    return added.folds;
}

GArray *results_blank(const job_plan *plan, vsp_level level, const vsp_event_id *event)
{
    GArray *copies = g_array_new(false, false, sizeof(result_copy));

    g_array_set_clear_func(copies, clear_copy);
    if (event || level == VSP_LEVEL_JOB)
        add_copy(copies, plan, level, event ? event : &(vsp_event_id){.time = VSP_NO_TIME});
    return copies;
}

GArray *results_copy(results *self, vsp_level level, const bool *wanted, const vsp_event_id *only, vsp_error **error)
{
    g_autoptr(GArray) copies = results_blank(self->plan, level, only);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    GTree *all = self->of[level];
    GTreeNode *node = !all   ? NULL
                      : only ? g_tree_lookup_node(all, &(uint64_t){interval_around(only, level).since})
                             : g_tree_node_first(all);

    if (node)
        g_array_set_size(copies, 0);
    for (; node; node = only ? NULL : g_tree_node_next(node)) {
        const result *one = g_tree_node_value(node);
        totals *folds = add_copy(copies, self->plan, level, &one->first);
        for (uint32_t i = 0; i < one->count; i++) {
            if (wanted[i] && !totals_merge(&folds[i], &one->folds[i])) {
                vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for a copy of the fold \"%s\".",
                              folds[i].layout->schema.name);
                return NULL;
            }
        }
    }
    return g_steal_pointer(&copies);
}

static bool add_result(const job_plan *plan, const result *one, vsp_table *table, const plan_table *which,
                       vsp_error **error)
{
    vsp_event_id id = one->first;

    if (!table_add_event(table, error))
        return false;
    if (which->part && totals_write(&one->folds[which->part->fold], table, error))
        return true;
    if (which->part) {
        g_autofree char *period = period_describe(&id, which->scope->phase);
        return vsp_error_prefix(error, "the result of %s: ", period);
    }
    for (guint i = 0; i < plan->learning->len; i++) {
        if (LEARNING(plan, i)->values == which) {
            const snapshot *values = learned_payloads_find(LEARNING(plan, i)->condition->state, &id);
            return !values || snapshot_add_rows(values, table, error);
        }
    }
    id = id_of_result(id, which->scope->phase);
    return table_name_event(table, &id, error);
}

/* Few results have a batch each, since what finishes them may take long. So do those that a pass learns from. */
static uint32_t results_in_a_batch(const results *self, const reader *into, guint count)
{
    const round_plan *now = into->exec->round;
    uint64_t bytes = 1;

    for (guint i = 0; i < now->given->len; i++) {
        const plan_table *table = LISTED(now->given, i);
        bytes += (uint64_t)table->layout->row_bytes * (table->part ? table->part->fold_rows : 1);
    }
    if (now->pass->learns || vsp_param_integer(self->plan->params, "checked"))
        return 1;
    return (uint32_t)MIN(count / (BATCHES_OF_A_SLOT * slots_count(into->slots)), RESULTS_ROOM / bytes);
}

static bool fill(const results *self, batch *next, GTreeNode *first, vsp_error **error)
{
    for (guint i = 0; i < next->round->given->len; i++) {
        const plan_table *which = LISTED(next->round->given, i);
        GTreeNode *node = first;
        for (uint32_t e = 0; e < next->events; e++, node = g_tree_node_next(node)) {
            if (!add_result(self->plan, g_tree_node_value(node), next->tables[which->index], which, error))
                return false;
        }
    }
    return true;
}

static const vsp_event_id *first_event_of(GTreeNode *node)
{
    return &((const result *)g_tree_node_value(node))->first;
}

static void produce(void *data, reader *into)
{
    results *self = data;
    const vsp_level level = into->exec->round->phase;

    g_mutex_lock(&self->lock);
    if (level == VSP_LEVEL_JOB)
        result_for(self, level, &(vsp_event_id){.time = VSP_NO_TIME}, NULL);
    g_mutex_unlock(&self->lock);
    if (!self->of[level])
        return;

    const uint32_t most = results_in_a_batch(self, into, (guint)g_tree_nnodes(self->of[level]));
    GTreeNode *node = g_tree_node_first(self->of[level]);
    for (batch *next; node && (next = reader_open(into));) {
        GTreeNode *first = node;
        vsp_error *error = NULL;
        validity valid;

        next->events = 1;
        if (reader_start_at(into, next, first_event_of(first), &valid, &error)) {
            while ((node = g_tree_node_next(node)) && next->events < most &&
                   validity_has(&valid, first_event_of(node)) && batch_extend_to(next, first_event_of(node)))
                next->events++;
            fill(self, next, first, &error);
        }
        if (!reader_submit(into, next, error))
            return;
    }
}

bool results_give_first(results *self, reader *into, const vsp_event_id *next)
{
    const vsp_level level = into->exec->round->phase;
    GTreeNode *first = self->of[level] ? g_tree_node_first(self->of[level]) : NULL;
    vsp_error *error = NULL;
    validity valid;

    if (!first || (next && *(const uint64_t *)g_tree_node_key(first) >= interval_around(next, level).since))
        return false;

    batch *one = reader_open(into);
    if (!one)
        return false;
    one->events = 1;
    if (reader_start_at(into, one, first_event_of(first), &valid, &error))
        fill(self, one, first, &error);
    return reader_submit(into, one, error);
}

void results_drop_first(results *self, vsp_level level)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    GTreeNode *first = g_tree_node_first(self->of[level]);

    self->has_left[level] = true;
    self->left[level] = *first_event_of(first);
    g_tree_remove(self->of[level], g_tree_node_key(first));
}

batch_source results_source(results *self)
{
    return (batch_source){self, produce};
}
