#include "exec/on_cpu.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/strips.h"
#include "command/defer.h"
#include "exec/codelets.h"
#include "exec/late_rows.h"

static void check_objects(const factory *of, work *made)
{
    for (guint i = of->inputs; i < of->ports->len && !made->error; i++) {
        const vsp_table *table = made->tables[i];
        for (uint32_t e = 0; table->layout->object_type && e < table->events; e++) {
            if (table->objects && table->objects[e])
                continue;
            g_autofree char *message = g_strdup_printf("it left \"%s\" without an object.", table->layout->schema.name);
            work_fail(made, e, message, message);
        }
    }
}

static void conclude_on_cpu(task *self, uint64_t ns)
{
    activity_end(self->watched);
    check_objects(task_factory(self), &self->members[self->done].work);
    work_check_folded(&self->members[self->done].work);

    vsp_error *error = g_steal_pointer(&self->members[self->done].work.error);
    if (!error) {
        task_succeed(self, ns);
        return;
    }
    task_trace(self, RECORD_FAILED, ns);
    task_fail(self, error);
}

/* Where filters have left no events, the outputs are still made, since StarPU can't hand on a table never written. */
static void make_empty(task *self)
{
    vsp_error *error = NULL;

    for (; self->done < self->count; self->done++) {
        const factory *of = task_factory(self);
        for (guint i = of->inputs; i < of->ports->len; i++) {
            replica *made = self->members[self->done].work.replicas[i];
            made->table->events = made->table->rows = 0;
            if (!replica_prepare(made, self->ran_on->node, 0) && !table_out_of_memory(made->table, 0, &error)) {
                task_fail(self, error);
                return;
            }
            *cpu_offsets(made) = 0;
            made->table->filled = true;
        }
    }
}

static void mark_fleeting(const task *self, unsigned end, bool wanted)
{
    const factory *last = self->members[end - 1].stage->factory;

    for (const member *one = self->members + self->done; one < self->members + end; one++) {
        const factory *of = one->stage->factory;
        for (guint i = of->inputs; i < of->ports->len; i++)
            one->work.tables[i]->fleeting =
                wanted && segment_ends_use(&self->batch->round->segments, PORT(of, i), last);
    }
}

/* How many members, from the current one on, can run together in strips. */
static unsigned count_for_strips(const task *self)
{
    const member *first = &self->members[self->done];
    unsigned count = 0;

    if (!strips_pay(first->work.events, (uint64_t)1 << self->size_class))
        return 0;
    while (count < self->trying && recipe_suits_strips(first[count].stage->factory->recipes[KIND_CPU]))
        count++;
    return count;
}

/* Returns false if a member fails. Kernels change nothing but their outputs, so they can then run again on the whole
 * batch, which finds the failure that comes first. */
static bool run_in_strips(task *self, unsigned count)
{
    member *first = &self->members[self->done];
    strip_part *parts = g_newa(strip_part, count);
    uint64_t weights = 0;

    for (unsigned i = 0; i < count; i++)
        parts[i] =
            (strip_part){first[i].stage->factory->recipes[KIND_CPU], &first[i].work, first[i].stage->factory->name};
    mark_fleeting(self, self->done + count, true);
    task_watch(self);

    bool fine = cpu_run_strips(parts, count, self->ran_on->node, &self->in_turn);
    activity_end(self->watched);
    self->in_turn = NULL;
    self->spent_ns = now_ns() - self->began_ns;
    for (unsigned i = 0; i < count; i++) {
        weights += parts[i].weight;
        g_clear_pointer(&first[i].work.error, vsp_error_free);
        first[i].work.failed_event = VSP_NONE;
    }
    if (!fine)
        mark_fleeting(self, self->done + count, false);
    for (unsigned i = 0; fine && i < count; i++)
        task_succeed(self, (uint64_t)((double)self->spent_ns * (double)parts[i].weight / (double)weights));
    return fine;
}

/* Releasing tables early gives the next member memory that is still in the cache. */
static void move_on(task *self)
{
    if (self->trying)
        task_release_tables(self, self->done);
    self->began_ns += self->spent_ns;
    self->traced_ns = 0;
}

static void deferred_ended(void *data);

/* Returns false if a member has deferred its work. deferred_ended() then goes on with the rest. */
static bool run_members(task *self)
{
    bool in_strips = true;

    for (unsigned end = self->done + self->trying; self->done < end; move_on(self)) {
        if (batch_is_lost(self->batch)) {
            task_trace(self, RECORD_SKIPPED, 0);
            break;
        }

        member *one = &self->members[self->done];
        unsigned count = in_strips ? count_for_strips(self) : 0;
        if (count > 1 && (in_strips = run_in_strips(self, count))) {
            self->trying -= count;
            continue;
        }
        task_watch(self);
        one->work.own = factory_state_here(&one->stage->state);
        cpu_run(one->stage->factory->recipes[KIND_CPU], &one->work, self->ran_on->node);
        self->spent_ns = now_ns() - self->began_ns;
        self->trying = end - self->done - 1;
        if (one->work.deferred) {
            if (!self->deferring) {
                self->deferring = starpu_task_get_current();
                starpu_task_end_dep_add(self->deferring, 1);
            }
            /* The task may end on a thread that is no worker. StarPU's dm* schedulers then index their queues by that
             * thread's worker number and crash, unless the task is marked as running nowhere. */
            self->deferring->where = STARPU_NOWHERE;
            activity_defer(self->watched);
            deferred_await(&one->work, deferred_ended, self);
            return false;
        }
        conclude_on_cpu(self, self->spent_ns);
        if (self->failed)
            break;
    }
    return true;
}

static void release(void *deferring)
{
    starpu_task_end_dep_release(deferring);
}

static void go_on(void **buffers G_GNUC_UNUSED, void *data)
{
    task *self = data;

    task_begin(self);
    if (run_members(self)) {
        starpu_task_get_current()->callback_func = release;
        starpu_task_get_current()->callback_arg = self->deferring;
    }
}

/* The deferring StarPU task still holds the tables, so the members that are left run in a task that asks for none. */
static void deferred_ended(void *data)
{
    static struct starpu_codelet codelet = {.name = "after deferred work", .cpu_funcs = {go_on}};
    task *self = data;

    conclude_on_cpu(self, self->spent_ns);
    if (self->trying && !self->failed) {
        struct starpu_task *rest = starpu_task_create();
        rest->cl = &codelet;
        rest->cl_arg = self;
        /* It fails only without a CPU worker, and there is always one. */
        if (starpu_task_submit(rest) == 0)
            return;
    }
    release(self->deferring);
}

void task_on_cpu(void **buffers G_GNUC_UNUSED, void *data)
{
    task *self = data;

    if (self->fills_late_rows && !batch_is_lost(self->batch))
        late_rows_fill_here(self->batch);

    bool lost = batch_is_lost(self->batch);
    task_begin(self);
    self->deferring = NULL;
    if (!lost && self->members[self->done].work.events) {
        run_members(self);
        return;
    }
    task_trace(self, RECORD_SKIPPED, 0);
    if (!lost)
        make_empty(self);
}

static void cpu_task_ready(void *data)
{
    task *self = data;

    if (batch_is_lost(self->batch)) {
        starpu_task_get_current()->where = STARPU_NOWHERE;
        return;
    }
    task_prepare(self);
    self->devices = DEVICE_BIT(CPU_DEVICE);
}

void task_submit_on_cpu(task *self)
{
    self->tried = subsegment_find(self, 0, self->count);
    task_submit(self, self->tried->on_cpu, cpu_task_ready);
}
