#include "pipeline/feed.h"

#include <inttypes.h>

#include "command/event.h"
#include "runtime/idle.h"

struct feed {
    const job_plan *plan;
    error_latch *errors;
    GMutex lock; /* for the rest */
    GCond changed;
    GQueue waiting;
    bool is_closed;
};

typedef struct {
    vsp_cmd_event event;
    vsp_cmd_event *ready; /* its wait list has ended, and nothing writes its tables any more */
    GPtrArray *tables, *kept;
    GArray *ids; /* NULL if its events are numbered */
} submission;

static void forget_inputs(vsp_cmd_event *event)
{
    submission *self = (submission *)event;

    vsp_cmd_release(self->ready);
    g_ptr_array_unref(self->tables);
    if (self->ids)
        g_array_unref(self->ids);
}

static void forget_outputs(vsp_cmd_event *event)
{
    g_ptr_array_unref(((submission *)event)->kept);
}

static const command_kind submission_kind = {.ended = forget_inputs, .clear = forget_outputs};

static bool check_tables(const job_plan *plan, vsp_table *const *tables, size_t count, vsp_error **error)
{
    const GPtrArray *fed = plan->job->fed;

    if (!fed->len)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the job has its own source. See vsp_job_feed().");
    if (count != fed->len || !tables)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a batch of this job has %u tables, not %zu.", fed->len, count);
    for (size_t i = 0; i < count; i++) {
        const layout *wanted = fed->pdata[i];
        if (!buffer_check(vsp_table_buffer(tables[i]), error) || !layout_matches(tables[i]->layout, wanted, error))
            return vsp_error_prefix(error, "as \"%s\": ", wanted->schema.name);
        if (tables[i]->events != tables[0]->events)
            return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" has %u events, and the first table %u.",
                                 wanted->schema.name, tables[i]->events, tables[0]->events);
    }
    return true;
}

static submission *submission_new(vsp_table *const *tables, size_t count, const vsp_event_id *ids, vsp_wait_list after)
{
    static const command_kind handing_over = {.hands_over = true};
    submission *self = command_new(&submission_kind, sizeof *self, 0);
    vsp_cmd_event *ready = command_new(&handing_over, sizeof *ready, (unsigned)count);

    self->tables = g_ptr_array_new_with_free_func((GDestroyNotify)vsp_table_release);
    self->kept = g_ptr_array_new_with_free_func((GDestroyNotify)vsp_table_release);
    if (ids)
        self->ids = g_array_append_vals(g_array_new(false, false, sizeof *ids), ids, tables[0]->events);
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(self->tables, table_adopt(tables[i]));
        command_use(ready, tables[i]->owner, STARPU_R);
    }
    self->ready = command_enqueue(ready, after, NULL, NULL);
    command_promise(&self->event);
    return self;
}

feed *feed_new(const job_plan *plan, error_latch *errors)
{
    return g_memdup2(&(feed){plan, errors}, sizeof(feed));
}

void feed_free(feed *self)
{
    g_free(self);
}

static void refuse(const feed *self, submission *one)
{
    vsp_error *error = NULL;

    if (latch_check(self->errors, &error))
        vsp_error_set(&error, VSP_ERROR_USAGE, "the run was closed before this batch.");
    command_end(&one->event, error);
}

vsp_cmd_event *feed_submit(feed *self, vsp_table *const *tables, size_t count, const vsp_event_id *ids,
                           vsp_wait_list after, vsp_error **error)
{
    if (!check_tables(self->plan, tables, count, error) || !wait_list_check(after, error))
        return NULL;

    submission *made = submission_new(tables, count, ids, after);
    g_mutex_lock(&self->lock);
    const bool taken = !self->is_closed;
    if (taken)
        g_queue_push_tail(&self->waiting, made);
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    if (!taken)
        refuse(self, made);
    return &made->event;
}

void feed_close(feed *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    self->is_closed = true;
    g_cond_signal(&self->changed);
}

vsp_table *vsp_cmd_table(vsp_cmd_event *batch, const char *name, vsp_error **error)
{
    if (!batch || batch->kind != &submission_kind) {
        vsp_error_set(error, VSP_ERROR_USAGE, "that isn't the event of a submitted batch.");
        return NULL;
    }
    if (!vsp_cmd_result(batch, error))
        return NULL;

    const GPtrArray *kept = ((submission *)batch)->kept;
    for (guint i = 0; i < kept->len; i++) {
        if (!g_strcmp0(vsp_table_schema(kept->pdata[i])->name, name))
            return table_adopt(kept->pdata[i]);
    }
    vsp_error_set(error, VSP_ERROR_USAGE, "the job keeps no table \"%s\". See vsp_job_keep().", name);
    return NULL;
}

bool await_event(vsp_cmd_event *event, const error_latch *errors, vsp_error **error)
{
    while (!vsp_cmd_wait(event, 0.02)) {
        if (latch_has_failed(errors))
            return false;
    }
    return vsp_cmd_result(event, error);
}

static bool name_events(reader *into, batch *next, const submission *given, vsp_error **error)
{
    const uint32_t events = ((const vsp_table *)given->tables->pdata[0])->events;
    const uint64_t first = into->events_read;
    validity valid = ALWAYS;

    for (uint32_t e = 0; e < events; e++) {
        vsp_event_id id = given->ids ? *AT(given->ids, vsp_event_id, e) : (vsp_event_id){0, 0, first + e, VSP_NO_TIME};
        into->events_read++;
        if (!e && !reader_start_at(into, next, &id, &valid, error))
            return false;
        if (e && !validity_has(&valid, &id))
            return vsp_error_set(
                error, VSP_ERROR_USAGE,
                "run %u, event %" PRIu64
                ": a condition changes here, or a run or block that is folded, within a submitted batch.",
                id.run, id.number);
        if (!table_add_event(next->tables[EVENTS_TABLE], error) ||
            !table_name_event(next->tables[EVENTS_TABLE], &id, error))
            return false;
    }
    next->events = events;
    return true;
}

/* No factory runs on a batch without events, so the tables that the program gets of it are made empty here. */
static bool empty_kept_tables(const job_plan *plan, batch *next, vsp_error **error)
{
    for (guint i = plan->job->fed->len + 1; i < plan->tables->len; i++) {
        if (!TABLE(plan, i)->kept)
            continue;
        if (!table_begin_fill(next->tables[i], 0, 0, error))
            return false;
        table_end_fill(next->tables[i]);
    }
    return true;
}

/* NULL once the feed is closed and empty. */
static submission *next_submission(feed *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    while (!self->waiting.length && !self->is_closed)
        g_cond_wait(&self->changed, &self->lock);
    return g_queue_pop_head(&self->waiting);
}

static void produce(void *data, reader *into)
{
    feed *self = data;

    for (submission *given; (given = next_submission(self));) {
        batch *next = reader_open(into);
        vsp_error *error = NULL;

        if (!next) {
            refuse(self, given);
            continue;
        }
        if (await_event(given->ready, self->errors, &error) && name_events(into, next, given, &error) && !next->events)
            empty_kept_tables(self->plan, next, &error);
        next->source_data = given;
        for (guint i = 0; i < given->tables->len; i++)
            batch_borrow_table(next, i + 1, given->tables->pdata[i]);
        reader_submit(into, next, error);
        /* A table of the program may lie on a device, and go straight to a sink. */
        idle_expect_transfers();
    }
}

batch_source feed_source(feed *self)
{
    return (batch_source){self, produce};
}

static void hand_over(void *data, batch *next, bool taken)
{
    const feed *self = data;
    submission *given = next->source_data;

    if (!given)
        return;
    for (guint i = 0; taken && i < self->plan->tables->len; i++) {
        if (TABLE(self->plan, i)->kept)
            g_ptr_array_add(given->kept, table_adopt(next->tables[i]));
    }
    /* Once the event has ended, the tables are the program's alone. */
    batch_restore_tables(next);
    if (taken)
        command_end(&given->event, NULL);
    else
        refuse(self, given);
}

batch_consumer feed_consumer(feed *self)
{
    return (batch_consumer){self, .after = hand_over};
}

void feed_refuse_rest(feed *self)
{
    for (submission *given; (given = next_submission(self));)
        refuse(self, given);
}
