/* Snapshots. What they need is copied under the observer's lock, and made into tables and text after that. */
#include <vesper/monitor.h>

#include "run/fold_tables.h"
#include "run/present.h"
#include "run/summary.h"

struct vsp_snapshot {
    JsonNode *summary;
    char *text;        /* of the summary, once it has been asked for */
    GPtrArray *listed; /* of plan_table */
    GPtrArray *tables; /* for each of those */
    vsp_table *events[VSP_LEVEL_JOB + 1];
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_snapshot, vsp_snapshot_free)

/* The totals that a snapshot is made of. */
typedef struct {
    bool *wanted;                      /* by the numbers of folds */
    GArray *copies[VSP_LEVEL_JOB + 1]; /* of result_copy, for each level that has a table */
    recent_window window;
} moment;

static void moment_clear(moment *self)
{
    g_free(self->wanted);
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_JOB; level++)
        g_clear_pointer(&self->copies[level], g_array_unref);
    recent_window_clear(&self->window);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(moment, moment_clear)

uint64_t vsp_run_backlog(vsp_run *run)
{
    const uint64_t finished = run->observer ? run->observer->finished : UINT64_MAX;
    const uint64_t read = run->pipeline->reader.events_read;

    return read - MIN(read, finished);
}

static bool choose_tables(const GPtrArray *all, const char *const *names, GPtrArray *chosen, vsp_error **error)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    guint index;

    for (guint i = 0; i < all->len; i++) {
        list_add(known, LISTED(all, i)->layout->schema.name);
        if (!names)
            list_add(chosen, LISTED(all, i));
    }
    for (; names && *names; names++) {
        if (g_ptr_array_find_with_equal_func(known, *names, g_str_equal, &index)) {
            list_add(chosen, LISTED(all, index));
            continue;
        }
        g_autofree char *hint = suggest(*names, known, known->len ? "It has" : NULL);
        return vsp_error_set(error, VSP_ERROR_USAGE, "the job fills no fold \"%s\".%s", *names, hint);
    }
    return true;
}

/* Others may be reading the frozen one, and JSON-GLib's counts of references aren't atomic in every release. */
static JsonNode *copy_frozen(const vsp_run *run)
{
    g_autofree char *text = json_to_string(run->observer->frozen, false);
    JsonNode *copy = json_from_string(text, NULL);

    json_object_set_double_member(json_node_get_object(copy), "seconds",
                                  (double)(now_ns() - run->life.started_ns) / 1e9);
    return copy;
}

static bool copy_moment(vsp_snapshot *self, vsp_run *run, vsp_snapshot_span span, moment *to, vsp_error **error)
{
    observer *seen = run->observer;
    /* The threads of a run that was abandoned may still be changing its progress. */
    const bool has_ended = lifecycle_state(&run->life) == RUN_ENDED;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&seen->lock);
    const vsp_event_id *only = span != VSP_SPAN_TOTAL && seen->has_event ? &seen->latest : NULL;

    self->summary = has_ended      ? summary_of_all(run)
                    : seen->frozen ? copy_frozen(run)
                                   : summary_so_far(run, observer_figures(seen));
    to->window = recent_look(seen->recent, span == VSP_SPAN_RECENT ? to->wanted : NULL, now_ns());
    json_object_set_member(json_node_get_object(self->summary), "now", present_describe(run, &to->window));
    for (guint i = 0; i < self->listed->len; i++) {
        const vsp_level level = LISTED(self->listed, i)->scope->phase;
        if (to->copies[level])
            continue;
        to->copies[level] = span == VSP_SPAN_RECENT
                                ? results_blank(run->plan, level, only)
                                : results_copy(run->progress->results, level, to->wanted, only, error);
        if (!to->copies[level])
            return false;
    }
    return true;
}

static bool add_recent(const job_plan *plan, moment *of, vsp_error **error)
{
    for (guint i = 0; i < plan->tables->len; i++) {
        const plan_table *part = TABLE(plan, i)->part;
        const GArray *copies = part && of->wanted[part->fold] ? of->copies[TABLE(plan, i)->scope->phase] : NULL;
        if (copies && copies->len &&
            !recent_window_add(&of->window, part, &AT(copies, result_copy, 0)->folds[part->fold], error))
            return false;
    }
    return true;
}

static bool make_tables(vsp_snapshot *self, const job_plan *plan, const moment *of, vsp_error **error)
{
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_JOB; level++) {
        if (of->copies[level] && !(self->events[level] = fold_table_events(plan, of->copies[level], error)))
            return false;
    }
    for (guint i = 0; i < self->listed->len; i++) {
        const plan_table *which = LISTED(self->listed, i);
        vsp_table *made = fold_table_new(which, of->copies[which->scope->phase], error);
        if (!made)
            return false;
        g_ptr_array_add(self->tables, made);
    }
    return true;
}

vsp_snapshot *vsp_run_snapshot(vsp_run *run, const char *const *tables, vsp_snapshot_span span, vsp_error **error)
{
    if (!run->observer || span < VSP_SPAN_TOTAL || span > VSP_SPAN_RECENT) {
        vsp_error_set(error, VSP_ERROR_USAGE, "%s",
                      run->observer ? "a snapshot's span must be one of vsp_snapshot_span."
                                    : "the run gives no snapshots. Start it with vsp_run_start_observed().");
        return NULL;
    }

    g_autoptr(vsp_snapshot) self = g_new(vsp_snapshot, 1);
    g_auto(moment) taken = {g_new0(bool, run->plan->folds + 1)};
    *self = (vsp_snapshot){.listed = g_ptr_array_new(), .tables = g_ptr_array_new_with_free_func(fold_table_free)};
    if (!choose_tables(run->observer->tables, tables, self->listed, error))
        return NULL;
    for (guint i = 0; i < self->listed->len; i++)
        fold_table_mark_folds(LISTED(self->listed, i), taken.wanted);
    if (!copy_moment(self, run, span, &taken, error) ||
        (span == VSP_SPAN_RECENT && !add_recent(run->plan, &taken, error)) ||
        !make_tables(self, run->plan, &taken, error))
        return NULL;
    return g_steal_pointer(&self);
}

void vsp_snapshot_free(vsp_snapshot *self)
{
    if (!self)
        return;
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_JOB; level++)
        fold_table_free(self->events[level]);
    g_ptr_array_unref(self->tables);
    g_ptr_array_unref(self->listed);
    g_clear_pointer(&self->summary, json_node_unref);
    g_free(self->text);
    g_free(self);
}

const char *vsp_snapshot_summary(vsp_snapshot *self)
{
    if (!self->text) {
        g_autofree char *text = json_to_string(self->summary, true);
        self->text = g_strconcat(text, "\n", NULL);
    }
    return self->text;
}

const vsp_table *vsp_snapshot_table(const vsp_snapshot *self, size_t index)
{
    return index < self->tables->len ? self->tables->pdata[index] : NULL;
}

const vsp_table *vsp_snapshot_events(const vsp_snapshot *self, size_t index, vsp_level *level)
{
    if (index >= self->tables->len)
        return NULL;
    if (level)
        *level = LISTED(self->listed, index)->scope->phase;
    return self->events[LISTED(self->listed, index)->scope->phase];
}
