#include "exec/exec.h"

#include <inttypes.h>

#include "exec/attempt.h"
#include "exec/codelets.h"
#include "exec/late_rows.h"
#include "exec/on_cpu.h"

executor *executor_new(vsp_plan *opened, error_latch *errors)
{
    const job_plan *plan = opened->plan;
    executor *self = g_new(executor, 1);

    *self = (executor){plan,
                       opened,
                       errors,
                       .stages = g_new(stage, plan->order->len + 1),
                       .table_bytes = g_new0(measured_rate, plan->tables->len),
                       .functions = {task_on_cpu, attempt_on_device, attempt_may_run}};
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *of = FACTORY(plan, i);
        self->stages[i] = (stage){of, opened->on_device[i], .placeholder = factory_placeholder(self, of),
                                  .ready = DEVICE_BIT(CPU_DEVICE)};
        factory_state_init(&self->stages[i].state, of);
    }
    return self;
}

void executor_free(executor *self)
{
    for (guint i = 0; i < self->plan->order->len; i++)
        factory_state_clear(&self->stages[i].state);
    g_free(self->stages);
    g_free(self->table_bytes);
    g_free(self);
}

bool executor_begin_round(executor *self, const round_plan *now, vsp_error **error)
{
    self->round = now;
    for (guint i = 0; i < now->factories->len && !latch_has_failed(self->errors); i++) {
        const factory *of = now->factories->pdata[i];
        if (!factory_state_start(&self->stages[of->index].state, error))
            return false;
    }
    return true;
}

bool executor_add_round(executor *self, const round_plan *other, vsp_error **error)
{
    for (guint i = 0; i < other->factories->len; i++) {
        const factory *of = other->factories->pdata[i];
        if (!of->condition && !factory_state_start(&self->stages[of->index].state, error))
            return false;
    }
    return true;
}

void executor_end_round(executor *self)
{
    for (stage *one = self->stages; one < self->stages + self->plan->order->len; one++) {
        factory_state_stop(&one->state);
        for (unsigned i = 0; i < MOST_FUSED; i++)
            g_free(atomic_exchange(&one->subsegments[i], NULL));
    }
    self->round = NULL;
}

batch *batch_new(executor *exec, void (*ended)(void *data, batch *self), void *data)
{
    batch *self = g_new(batch, 1);

    batch_init(self, exec);
    self->ended = ended;
    self->ended_data = data;
    self->tasks = g_new0(task *, self->round->segments.all->len + 1);
    for (guint i = 0; i < self->round->segments.all->len; i++) {
        self->tasks[i] = task_new(self, SEGMENT(self->round, i)->factories, SEGMENT(self->round, i)->count);
        self->tasks[i]->segment = SEGMENT(self->round, i);
    }
    return self;
}

void batch_free(batch *self)
{
    batch_clear(self);
    for (guint i = 0; i < self->round->segments.all->len; i++)
        task_free(self->tasks[i]);
    g_free(self->tasks);
    g_free(self);
}

/* Whether the task goes straight to the CPU: if the plan says so, if no other device has compiled it yet, if the batch
 * was cut for the cores, or if it fills a fold's parts for several runs or blocks, which only the CPU can do in one
 * task. */
static bool needs_no_attempts(const task *self)
{
    const device_set likely = self->segment->devices, cpu = DEVICE_BIT(CPU_DEVICE);

    if (likely == cpu || (likely & cpu && self->batch->cut_for == CUT_FOR_CORES))
        return true;
    for (unsigned i = 0; i < self->count; i++) {
        const factory *of = self->segment->factories[i];
        if (!(of->devices.left & cpu))
            return false;
        if (likely & cpu && task_folds_periods(self, of))
            return true;
    }
    return !executor_ready_for(self->batch->exec, self->segment);
}

/* `derives` is the payload that the task makes, or NULL. */
static void submit_task(task *self, vsp_payload *derives)
{
    self->derives = derives;
    self->batch->pending++;
    if (self->fills_late_rows || needs_no_attempts(self))
        task_submit_on_cpu(self);
    else
        task_submit_attempts(self);
}

static vsp_payload *hold(batch *self, vsp_payload *payload)
{
    g_ptr_array_add(self->payloads_in_use, payload);
    /* A derived one is sent when its task ends. */
    if (!payload->of->inputs && !payload->sent) {
        payload->sent = true;
        executor_send_ahead(self->exec, payload);
    }
    return payload;
}

static void derive(void *data, vsp_payload *made, vsp_payload **inputs)
{
    batch *self = data;
    guint index = 0;

    while (SEGMENT(self->round, index)->factories[0]->condition != made->of)
        index++;

    const factory *maker = SEGMENT(self->round, index)->factories[0];
    vsp_table **tables = task_tables(self->tasks[index], 0);
    for (unsigned i = 0; i < maker->ports->len; i++)
        tables[i] = (i < maker->inputs ? hold(self, inputs[i]) : made)->tables[PORT(maker, i)->index];
    submit_task(self->tasks[index], made);
}

static bool take_payloads(batch *self, vsp_error **error)
{
    condition_set *conditions = self->exec->opened->conditions;

    memset(self->payloads, 0, conditions->list->len * sizeof(vsp_payload *));
    for (guint i = 0; i < self->round->factories->len; i++) {
        const factory *reader = self->round->factories->pdata[i];
        for (unsigned k = 0; !reader->condition && k < reader->inputs; k++) {
            const condition *needed = PORT(reader, k)->condition;
            if (!needed || self->payloads[needed->index])
                continue;
            vsp_payload *payload =
                condition_payload(conditions, CONDITION(self->exec->opened, needed->index), derive, self, error);
            if (!payload)
                return false;
            self->payloads[needed->index] = hold(self, payload);
        }
    }
    return true;
}

static void trace_intervals(const batch *self)
{
    for (guint i = 0; tracing() && i < self->notes->len; i++) {
        const vsp_provenance *note = self->notes->pdata[i];
        g_autofree char *text = g_strdup_printf("%s: new interval at run %u, event %" PRIu64, note->condition,
                                                self->first.run, self->first.number);
        TRACE(RECORD_MARK, text, self->number);
    }
}

bool batch_select_conditions(batch *self, const vsp_event_id *first, validity *valid, vsp_error **error)
{
    const vsp_plan *opened = self->exec->opened;
    const round_plan *now = self->round;

    self->first = *first;
    g_array_append_vals(g_array_set_size(self->periods, 0), first, 1);
    *valid = ALWAYS;
    valid->runs = interval_around(first, MIN(now->grain, opened->grain));
    if (!conditions_enter_block(opened->conditions, first, error))
        return false;
    for (guint i = 0; i < now->conditions->len; i++) {
        if (!condition_select(opened->conditions, now->conditions->pdata[i], first, valid, error))
            return false;
    }
    for (guint i = 0; i < opened->conditions->list->len; i++) {
        if (CONDITION(opened, i)->changed)
            g_ptr_array_add(self->notes, condition_note(CONDITION(opened, i), first, self->position));
    }
    trace_intervals(self);
    return take_payloads(self, error);
}

static void find_tables(const batch *self, const factory *of, vsp_table **tables)
{
    for (guint i = 0; i < of->ports->len; i++) {
        const plan_table *table = PORT(of, i);
        tables[i] = (table->condition ? self->payloads[table->condition->index]->tables : self->tables)[table->index];
    }
}

/* A source reserves room for more rows than it has, which would cross the bus too, or cost a copy for each column. */
static void fit_given_tables(const batch *self)
{
    if (self->cut_for == CUT_FOR_CORES || !executor_accelerators(self->exec))
        return;
    for (guint i = 0; i < self->round->given->len; i++)
        table_fit(self->tables[LISTED(self->round->given, i)->index]);
}

/* The task that can fill the late rows itself, or NULL. It must be the only one, and never have to wait its turn. */
static task *find_filler(const batch *self)
{
    task *found = NULL;

    for (guint i = 0; i < self->round->segments.all->len; i++) {
        if (found && SEGMENT(self->round, i)->scope)
            return NULL;
        found = SEGMENT(self->round, i)->scope ? self->tasks[i] : found;
    }
    return found && needs_no_attempts(found) && !factory_state_tokens(&found->members->stage->state) ? found : NULL;
}

static void arrange_late_rows(batch *self)
{
    task *filler = find_filler(self);

    if (filler) {
        filler->fills_late_rows = true;
        late_rows_keep_tables(self);
    } else {
        late_rows_submit(self);
    }
}

static void submit_graph(batch *self, boundaries *so_far)
{
    const round_plan *now = self->round;

    for (guint i = 0; i < now->tables->len; i++)
        self->users[LISTED(now->tables, i)->index] = now->readers[LISTED(now->tables, i)->index] + 1;
    fit_given_tables(self);
    boundaries_submit(so_far, self, false);
    if (self->late->len)
        arrange_late_rows(self);
    for (guint i = 0; i < now->segments.all->len; i++) {
        const segment *one = SEGMENT(now, i);
        /* One that derives a condition is submitted when a payload needs it. */
        if (!one->scope)
            continue;
        for (unsigned k = 0; k < one->count; k++)
            find_tables(self, one->factories[k], task_tables(self->tasks[i], k));
        submit_task(self->tasks[i], NULL);
    }
    for (guint i = 0; i < now->given->len; i++)
        batch_release_table(self, LISTED(now->given, i)->index);
}

void batch_submit(batch *self, boundaries *so_far)
{
    if (self->events && !batch_is_lost(self))
        submit_graph(self, so_far);
    else
        late_rows_drop(self);
    batch_task_ended(self);
}
