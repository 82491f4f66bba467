/* A place for a batch, which keeps its handles from one batch to the next. */
#include "engine/run.h"

#include "device/idle.h"

void batch_init(batch *self, vsp_run *run)
{
    const vsp_plan *plan = run->plan;

    *self = (batch){
        .run = run,
        .tables = g_new(vsp_table *, plan->tables->len),
        .users = g_new0(atomic_uint, plan->tables->len),
        .payloads = g_new0(vsp_payload *, plan->conditions->list->len + 1),
        .held = g_ptr_array_new(),
        .notes = g_ptr_array_new_with_free_func(provenance_free),
    };
    for (guint i = 0; i < plan->tables->len; i++)
        self->tables[i] = table_new(TABLE(plan, i)->layout, &TABLE(plan, i)->traffic);
    self->tasks = g_new(task *, plan->order->len + 1);
    for (guint i = 0; i < plan->order->len; i++)
        self->tasks[i] = FACTORY(plan, i)->follows ? NULL : task_new(&run->stages[i], self);
}

void batch_release_conditions(batch *self)
{
    for (guint i = 0; self->run && i < self->held->len; i++)
        payload_release(self->run->plan->conditions, self->held->pdata[i]);
    if (self->run)
        g_ptr_array_set_size(self->held, 0);
}

void batch_clear(batch *self)
{
    if (!self->run)
        return;
    batch_release_conditions(self);
    for (guint i = 0; i < self->run->plan->tables->len; i++)
        table_free(self->tables[i]);
    for (guint i = 0; i < self->run->plan->order->len; i++)
        task_free(self->tasks[i]);
    g_ptr_array_unref(self->held);
    g_ptr_array_unref(self->notes);
    g_free(self->tables);
    g_free((void *)self->users);
    g_free(self->payloads);
    g_free(self->tasks);
}

batch *batch_take(vsp_run *run)
{
    batch *self = &run->batches[run->submitted % run->places];

    g_mutex_lock(&run->lock);
    while (run->submitted - run->written == run->places && run->failed_batch == NO_BATCH)
        g_cond_wait(&run->place_freed, &run->lock);
    uint64_t free_places = run->places - (run->submitted - run->written);
    g_mutex_unlock(&run->lock);
    if (run->failed_batch != NO_BATCH)
        return NULL;

    for (uint64_t i = 0; i < free_places; i++)
        batch_release_conditions(&run->batches[(run->submitted + i) % run->places]);
    if (!self->run)
        batch_init(self, run);
    self->number = run->submitted;
    self->events = 0;
    self->pending = 1;
    self->fetched = false;
    self->busy_ns = self->task_count = 0;
    g_ptr_array_set_size(self->notes, 0);
    idle_keep_devices(1);
    return self;
}

void send_ahead(vsp_run *run, vsp_payload *payload)
{
    for (guint i = 0; i < run->plan->order->len; i++) {
        const factory *reader = FACTORY(run->plan, i);
        device_set places = factory_places(reader);
        if (places & (places - 1) || !(places & run->stages[i].ready & ~DEVICE_BIT(CPU_DEVICE)))
            continue;
        for (unsigned k = 0; k < reader->inputs; k++) {
            if (PORT(reader, k)->condition == payload->of) {
                starpu_data_prefetch_on_node(payload->tables[PORT(reader, k)->index]->handle,
                                             run->plan->runtime->devices[__builtin_ctz(places)].node, 1);
            }
        }
    }
}

static vsp_payload *hold(batch *self, vsp_payload *payload)
{
    g_ptr_array_add(self->held, payload);
    /* A derived one is sent when its task ends. */
    if (!payload->of->inputs && !payload->sent) {
        payload->sent = true;
        send_ahead(self->run, payload);
    }
    return payload;
}

static void derive(void *data, vsp_payload *made, vsp_payload **inputs)
{
    batch *self = data;
    guint index = 0;

    while (FACTORY(self->run->plan, index)->condition != made->of)
        index++;

    const factory *maker = FACTORY(self->run->plan, index);
    vsp_table **tables = task_tables(self->tasks[index], 0);
    for (unsigned i = 0; i < maker->ports->len; i++)
        tables[i] = (i < maker->inputs ? hold(self, inputs[i]) : made)->tables[PORT(maker, i)->index];
    self->pending++;
    task_submit(self->tasks[index], made);
}

static bool take_payloads(batch *self, vsp_error **error)
{
    const vsp_plan *plan = self->run->plan;

    memset(self->payloads, 0, plan->conditions->list->len * sizeof(vsp_payload *));
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *reader = FACTORY(plan, i);
        for (unsigned k = 0; !reader->condition && k < reader->inputs; k++) {
            condition *needed = PORT(reader, k)->condition;
            if (!needed || self->payloads[needed->index])
                continue;
            vsp_payload *payload = condition_payload(plan->conditions, needed, derive, self, error);
            if (!payload)
                return false;
            self->payloads[needed->index] = hold(self, payload);
        }
    }
    return true;
}

bool batch_select_conditions(batch *self, const vsp_event_id *first, validity *valid, vsp_error **error)
{
    const vsp_plan *plan = self->run->plan;

    self->first = *first;
    *valid = ALWAYS;
    for (guint i = 0; i < plan->conditions->list->len; i++) {
        if (CONDITION(plan, i)->used && !condition_select(plan->conditions, CONDITION(plan, i), first, valid, error))
            return false;
    }
    for (guint i = 0; i < plan->conditions->list->len; i++) {
        if (CONDITION(plan, i)->changed)
            g_ptr_array_add(self->notes, condition_note(CONDITION(plan, i), first, self->run->events_read));
    }
    return take_payloads(self, error);
}

bool batch_name_event(batch *self, const vsp_event_id *id, vsp_error **error)
{
    void *columns[4];

    if (!vsp_table_append(self->tables[EVENTS_TABLE], 1, columns, error))
        return false;
    *(uint32_t *)columns[0] = id->run;
    *(uint32_t *)columns[1] = id->block;
    *(uint64_t *)columns[2] = id->number;
    *(int64_t *)columns[3] = id->time;
    return true;
}

void batch_release_table(batch *self, unsigned index)
{
    if (!--self->users[index] && !self->tables[index]->owner)
        table_recycle(self->tables[index]);
}

static void fetch_ended(void *data)
{
    batch *self = data;
    vsp_run *run = self->run;

    if (--self->pending)
        return;
    idle_keep_devices(-1);
    g_mutex_lock(&run->lock);
    self->done = true;
    if (self->number == run->written)
        g_cond_signal(&run->batch_done);
    g_mutex_unlock(&run->lock);
}

/* Only now is it sure that the sinks' tables exist: StarPU can't fetch what a skipped task never wrote. */
void batch_task_ended(batch *self)
{
    const vsp_plan *plan = self->run->plan;

    if (--self->pending)
        return;
    self->pending = 1;
    self->fetched = self->events && !batch_is_lost(self);
    for (guint i = 0; self->fetched && i < plan->tables->len; i++) {
        if (TABLE(plan, i)->written) {
            self->pending++;
            table_fetch(self->tables[i], fetch_ended, self);
        }
    }
    fetch_ended(self);
}

static void find_tables(const batch *self, const factory *of, vsp_table **tables)
{
    for (guint i = 0; i < of->ports->len; i++) {
        const plan_table *table = PORT(of, i);
        tables[i] = (table->condition ? self->payloads[table->condition->index]->tables : self->tables)[table->index];
    }
}

static void submit_graph(batch *self)
{
    const vsp_plan *plan = self->run->plan;

    for (guint i = 0; i < plan->tables->len; i++)
        self->users[i] = TABLE(plan, i)->readers + 1;
    for (guint i = 0; i < plan->order->len; i++) {
        unsigned index = 0;
        if (FACTORY(plan, i)->condition || FACTORY(plan, i)->follows)
            continue;
        for (const factory *one = FACTORY(plan, i); one; one = one->next)
            find_tables(self, one, task_tables(self->tasks[i], index++));
        self->pending++;
        task_submit(self->tasks[i], NULL);
    }
    for (guint i = 0; i <= plan->source->layouts->len; i++)
        batch_release_table(self, i);
}

void batch_submit(batch *self)
{
    vsp_run *run = self->run;

    g_mutex_lock(&run->lock);
    run->submitted++;
    g_mutex_unlock(&run->lock);
    if (self->events && !batch_is_lost(self))
        submit_graph(self);
    batch_task_ended(self);
}
