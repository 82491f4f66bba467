#include "run/observer.h"

#include "base/warnings.h"
#include "run/fold_tables.h"
#include "runtime/background.h"
#include "stream/unread.h"

observer *observer_new(const job_plan *plan, results *so_far, double recent_seconds)
{
    observer *self = g_new(observer, 1);

    *self = (observer){plan,
                       recent_seconds,
                       fold_tables_list(plan),
                       .in_use = g_new0(vsp_provenance *, plan->conditions->list->len + 1),
                       .failures = messages_new(),
                       .recent = recent_new(plan, so_far, recent_seconds)};
    return self;
}

void observer_free(observer *self)
{
    if (!self)
        return;
    for (guint i = 0; i < self->plan->conditions->list->len; i++)
        g_clear_pointer(&self->in_use[i], provenance_free);
    g_free(self->in_use);
    g_array_unref(self->failures);
    recent_free(self->recent);
    g_clear_pointer(&self->frozen, json_node_unref);
    g_ptr_array_unref(self->tables);
    g_free(self);
}

void observer_begin_round(observer *self, run_figures so_far)
{
    if (!self)
        return;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    g_clear_pointer(&self->frozen, json_node_unref);
    self->before = so_far;
    self->finished = so_far.finished;
    self->round_reader_ns = self->round_writer_ns = 0;
    self->writer_began_ns = thread_own_ns();
    self->background_began_ns = background_ns();
    recent_restart(self->recent, now_ns());
}

void observer_freeze(observer *self, JsonNode *summary)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    g_clear_pointer(&self->frozen, json_node_unref);
    self->frozen = summary;
    recent_stop(self->recent);
}

run_figures observer_figures(const observer *self)
{
    return (run_figures){self->finished, self->before.reader_ns + self->round_reader_ns,
                         self->before.writer_ns + self->round_writer_ns,
                         self->before.background_ns + (background_ns() - self->background_began_ns)};
}

static bool lock(void *data, batch *next G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    observer *self = data;

    g_mutex_lock(&self->lock);
    self->is_held = true;
    return true;
}

/* A consumer that fails the job leaves the later ones out. */
static void unlock_if_held(void *data, batch *next G_GNUC_UNUSED)
{
    observer *self = data;

    if (self->is_held)
        g_mutex_unlock(&self->lock);
    self->is_held = false;
}

static bool unlock(void *data, batch *next, vsp_error **error G_GNUC_UNUSED)
{
    unlock_if_held(data, next);
    return true;
}

static void note_conditions(observer *self, const batch *next)
{
    for (guint k = 0; k < next->notes->len; k++) {
        const vsp_provenance *note = next->notes->pdata[k];
        for (guint i = 0; i < self->plan->conditions->list->len; i++) {
            if (!g_str_equal(PLAN_CONDITION(self->plan, i)->name, note->condition))
                continue;
            g_clear_pointer(&self->in_use[i], provenance_free);
            self->in_use[i] = provenance_copy(note);
        }
    }
}

/* Only a factory's last few in a batch, since a job may fail millions of events. The summary counts them all. */
static void note_failures(observer *self, const batch *next)
{
    const guint most = 3;

    for (guint i = 0; next->failed && i < next->round->held->len; i++) {
        const plan_table *guard = LISTED(next->round->held, i);
        const vsp_table *table = next->tables[guard->index];
        for (guint count = table_failures(table), k = count - MIN(count, most); k < count; k++) {
            const vsp_event_id id = event_id_at(next->tables[guard->scope->events->index], FAILURE(table, k)->event);
            g_autofree char *event = event_describe(&id);
            messages_add(self->failures,
                         (timed_message){now_ns(), g_strdup_printf("%s: factory \"%s\": %s", event,
                                                                   guard->producer->name, FAILURE(table, k)->message)});
        }
    }
}

static bool note(void *data, batch *next, vsp_error **error G_GNUC_UNUSED)
{
    if (next->round->phase != VSP_LEVEL_EVENT)
        return true;
    note_conditions(data, next);
    note_failures(data, next);
    return true;
}

static void note_reading(void *data, batch *next G_GNUC_UNUSED)
{
    ((observer *)data)->round_reader_ns = thread_own_ns();
}

static bool finish(void *data, batch *next, vsp_error **error G_GNUC_UNUSED)
{
    observer *self = data;

    if (next->round->phase != VSP_LEVEL_EVENT)
        return true;
    recent_add(self->recent, next, now_ns());
    self->latest = *AT(next->periods, vsp_event_id, next->periods->len - 1);
    self->has_event = true;
    self->round_writer_ns = thread_own_ns() - self->writer_began_ns;
    self->finished += next->events;
    return true;
}

batch_consumer observer_locking(observer *self)
{
    return self ? (batch_consumer){self, .take = lock, .recycling = unlock_if_held} : (batch_consumer){NULL};
}

batch_consumer observer_unlocking(observer *self)
{
    return self ? (batch_consumer){self, .take = unlock} : (batch_consumer){NULL};
}

batch_consumer observer_noting(observer *self)
{
    return self ? (batch_consumer){self, .submitting = note_reading, .take = note} : (batch_consumer){NULL};
}

batch_consumer observer_finishing(observer *self)
{
    return self ? (batch_consumer){self, .take = finish} : (batch_consumer){NULL};
}
