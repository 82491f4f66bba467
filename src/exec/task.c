#include "exec/task.h"

#include <inttypes.h>

#include "exec/late_rows.h"
#include "runtime/tasks.h"
#include "stream/unread.h"

void task_trace(task *self, record_kind kind, uint64_t ns)
{
    const member *one = &self->members[self->done];
    uint64_t begin = self->began_ns + self->traced_ns;

    self->traced_ns += ns;
    TRACE(kind, one->stage->factory->name, self->batch->number, begin, begin + ns, one->work.events, self->worker.job,
          self->worker.worker);
}

void task_fail(task *self, vsp_error *error)
{
    const factory *of = task_factory(self);
    const work *failed = &self->members[self->done].work;

    vsp_error_prefix(&error, "%s \"%s\": ", factory_word(of),
                     of->validates && of->host_only ? of->validates->name : of->name);
    if (self->derives) {
        g_autoptr(GString) inputs = g_string_new(NULL);
        for (guint i = 0; i < of->condition->inputs->len; i++) {
            const condition *input = of->condition->inputs->pdata[i];
            g_string_append_printf(inputs, "%s\"%s\" of %s", i ? ", " : "", input->name, input->origin);
        }
        g_autoptr(vsp_error) bare = g_steal_pointer(&error);
        vsp_error_set(&error, vsp_error_get_code(bare), inputs->len ? "%s (derived from %s)" : "%s%s",
                      vsp_error_message(bare), inputs->str);
        vsp_error_prefix(&error, "run %u, event %" PRIu64 ": ", self->batch->first.run, self->batch->first.number);
    } else if (of->scope->phase != VSP_LEVEL_EVENT || !failed->events) {
        bool known = failed->events && failed->failed_event != VSP_NONE;
        vsp_event_id id = known ? event_id_at(self->batch->tables[of->scope->events->index],
                                              self->half.first_event + failed->failed_event)
                                : self->batch->first;
        g_autofree char *period = period_describe(&id, of->scope->phase ? of->scope->phase : VSP_LEVEL_RUN);
        vsp_error_prefix(&error, "%s%s%s: ", of->scope->phase ? "the result of " : "", period,
                         of->scope->phase && !known && self->batch->events > 1 ? " onwards" : "");
    } else {
        bool known = failed->failed_event != VSP_NONE;
        vsp_event_id id = event_id_at(self->batch->tables[of->scope->events->index],
                                      self->half.first_event + (known ? failed->failed_event : 0));
        g_autofree char *event = event_describe(&id);
        vsp_error_prefix(&error, "%s%s: ", event, !known && failed->events > 1 ? " onwards" : "");
    }
    self->failed = true;
    latch_fail(self->batch->exec->errors, self->batch->number, error);
}

/* A derived condition's table that has a row for each row of another gets that one's shape too. */
static void copy_shapes(const work *self, const recipe *steps)
{
    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i), *like = table;
        while (like->like != NO_TABLE && like->scale == 1 && !like->extra)
            like = TABLE_OF(steps, like->like);
        if (like != table && table->port != NO_PORT && like->port != NO_PORT)
            memcpy(self->tables[table->port]->shape, self->tables[like->port]->shape, sizeof self->tables[0]->shape);
    }
}

static void note_time(task *self, uint64_t ns)
{
    const member *one = &self->members[self->done];

    if (task_may_be_cut(self))
        executor_note_rates(self->batch->exec, one->stage, &one->work, self->ran_on, ns, self->bytes);
    self->worked_ns += ns;
    if (self->done + 1 == self->tried_end)
        warm_up_note(&self->tried->warm_up, self->ran_on, self->size_class, self->worked_ns);
}

void task_succeed(task *self, uint64_t ns)
{
    stage *of = self->members[self->done].stage;
    work *made = &self->members[self->done].work;
    const factory *declared = of->factory;

    for (guint i = declared->inputs; i < declared->ports->len; i++) {
        made->tables[i]->filled = true;
        made->tables[i]->is_final = false;
        if (!made->tables[i]->is_scratch && !is_accelerator(self->ran_on))
            table_note_on_host(made->tables[i]);
    }
    if (self->derives) {
        copy_shapes(made, declared->recipes[self->ran_on->kind]);
    } else {
        self->batch->busy_ns += ns;
        self->batch->device_ns += is_accelerator(self->ran_on) ? ns : 0;
    }
    task_trace(self, RECORD_TASK, ns);
    /* A driver may compile in a device's first task, so that one's time tells nothing. */
    if (task_runtime(self)->count > 1 && (!is_accelerator(self->ran_on) || of->figures.tasks[self->ran_on->index]))
        note_time(self, ns);
    of->figures.ns += ns;
    self->batch->exec->devices[self->ran_on->index].busy_ns += ns;
    of->figures.tasks[self->ran_on->index]++;
    of->figures.fallbacks += declared->may_fall_back && !(declared->preferred & DEVICE_BIT(self->ran_on->index));
    self->done++;
}

void task_begin(task *self)
{
    self->ran_on = runtime_here(task_runtime(self));
    for (member *one = self->members + self->done; one < self->members + self->done + self->trying; one++) {
        for (guint i = 0; i < one->stage->factory->ports->len; i++)
            one->work.replicas[i] = table_replica(one->work.tables[i], self->ran_on->node);
    }
    self->worker = tracing_here();
    self->traced_ns = 0;
    self->began_ns = now_ns();
}

void task_watch(task *self)
{
    member *first = &self->members[self->done];
    const factory *of = first->stage->factory;
    bool on_cpu = self->ran_on->kind == KIND_CPU;
    activity what = {ACTIVITY_TASK,
                     self->batch->exec,
                     factory_word(of),
                     on_cpu || self->trying == 1 ? of->name : self->tried->attempt->name,
                     self->ran_on,
                     self->batch,
                     .at = on_cpu ? &first->work.at : NULL,
                     .at_start = &first->work.at_start,
                     .in_turn = &self->in_turn,
                     .began_ns = self->began_ns};

    if (!self->derives) {
        what.phase = of->scope->phase;
        what.ids = self->batch->tables[of->scope->events->index];
        what.first = self->half.first_event;
        what.count = first->work.events;
    }
    /* A driver may compile a kernel as it is first launched. */
    for (unsigned i = 0; i < self->trying && !on_cpu; i++)
        what.may_compile |= !first[i].stage->figures.tasks[self->ran_on->index];
    first->work.at = VSP_NONE;
    self->watched = activity_begin(&what);
}

/* Whether a member that is being tried, and comes before `before`, has the table too. */
static bool comes_earlier(const task *self, const member *before, const vsp_table *table)
{
    for (const member *one = before; one-- > self->members + self->done;) {
        for (guint i = 0; i < one->stage->factory->ports->len; i++) {
            if (one->work.tables[i] == table)
                return true;
        }
    }
    return false;
}

void task_try(task *self, unsigned count)
{
    const segment_list *segments = &self->batch->round->segments;
    const member *first = self->members + self->done, *end = first + count;

    self->trying = count;
    self->tried_end = self->done + count;
    for (const member *one = first; one < end; one++) {
        const factory *of = one->stage->factory;
        for (guint i = 0; i < of->inputs; i++) {
            if (PORT(of, i)->producer && !PORT(of, i)->condition &&
                PORT(of, i)->producer->index >= first->stage->factory->index)
                one->work.tables[i]->is_final = false;
        }
        for (guint i = of->inputs; i < of->ports->len; i++) {
            vsp_table *table = one->work.tables[i];
            /* StarPU could evict a replica that an earlier attempt has left on a device. */
            table->is_scratch = !task_is_half(self) &&
                                segment_ends_use(segments, PORT(of, i), end[-1].stage->factory) &&
                                table->whereabouts != HAS_DEVICE_REPLICA;
            table->is_final = !table->is_scratch;
        }
    }
}

unsigned task_count_lasting(const task *self, unsigned count)
{
    const unsigned *last_user = self->batch->round->segments.last_user;
    const member *first = self->members + self->done;
    unsigned lasting = 0, needed_until = 0;

    for (unsigned k = 0; k < count; k++) {
        const factory *of = first[k].stage->factory;
        for (guint i = of->inputs; i < of->ports->len; i++) {
            if (first[k].work.tables[i]->is_scratch)
                needed_until = MAX(needed_until, last_user[PORT(of, i)->index]);
        }
        lasting = needed_until <= of->index ? k + 1 : lasting;
    }
    return lasting;
}

struct starpu_task *task_describe(task *self, struct starpu_codelet *codelet, bool with_arena)
{
    const member *first = self->members + self->done, *end = first + self->trying;
    unsigned count = with_arena + factory_state_tokens(&first->stage->state);
    /* An attempt already knows how many events it has, and reads no input if that is none. */
    bool reads = !with_arena || first->work.events;

    for (const member *one = first; one < end; one++)
        count += one->stage->factory->ports->len;

    struct starpu_task *made = task_of(codelet, self, count);
    count = 0;
    for (const member *one = first; one < end; one++) {
        const factory *of = one->stage->factory;
        for (guint i = reads ? 0 : of->inputs; i < of->ports->len; i++) {
            const bool is_left_out =
                i < of->inputs ? comes_earlier(self, one, one->work.tables[i]) : one->work.tables[i]->is_scratch;
            if (!is_left_out)
                task_set_table(made, count++, one->work.tables[i], i < of->inputs ? STARPU_R : STARPU_W);
        }
    }
    if (with_arena)
        task_set_table(made, count++, self->arena, STARPU_W);
    made->nbuffers =
        (int)factory_state_add_tokens(&first->stage->state, made, count, task_is_half(self) ? TURN_HELD : TURN_SHARED);
    made->tag_id = self->batch->number;
    return made;
}

bool task_folds_periods(const task *self, const factory *of)
{
    return of->scope && of->declared->per && of->declared->per < VSP_LEVEL_JOB && self->batch->periods->len > 1;
}

/* Returns how many parts each of its folds has. */
static uint32_t find_periods(const task *self, member *one)
{
    const factory *of = one->stage->factory;

    one->work.starts = NULL;
    if (!task_folds_periods(self, of) || !one->work.events || task_is_half(self))
        return 1;
    if (!one->starts)
        one->starts = g_array_new(false, false, sizeof(uint32_t));
    batch_find_starts(self->batch, of->scope, of->declared->per, one->starts);
    one->work.starts = one->starts->len > 2 ? one->starts : NULL;
    return one->starts->len - 1;
}

void task_prepare(task *self)
{
    uint32_t events = task_is_half(self) ? self->half.events
                      : self->derives    ? 1
                                         : self->batch->tables[task_factory(self)->scope->events->index]->events;
    uint64_t bytes = events;

    for (member *one = self->members; one < self->members + self->count; one++) {
        const factory *of = one->stage->factory;
        one->work.events = events;
        uint32_t parts = find_periods(self, one);
        one->work.failures = of->guard ? one->work.tables[of->ports->len - 1] : NULL;
        if (of->guard)
            table_drop_failures(one->work.failures);
        for (guint i = 0; i < of->inputs; i++) {
            if ((self->derives || !PORT(of, i)->condition) && !comes_earlier(self, one, one->work.tables[i]))
                bytes += table_used_bytes(one->work.tables[i]);
        }
        for (guint i = of->inputs; i < of->ports->len; i++) {
            vsp_table *table = one->work.tables[i];
            table->filled = table->fleeting = false;
            table->events = PORT(of, i)->is_part ? parts : events;
            table->planned = 0;
            table->fault = NULL;
            if (table->texts)
                g_string_chunk_clear(table->texts);
        }
    }
    self->bytes = bytes;
    self->size_class = events ? g_bit_storage(bytes) : 0;
}

void task_release_tables(task *self, unsigned end)
{
    for (; self->released < end && !task_is_half(self); self->released++) {
        const factory *of = self->members[self->released].stage->factory;
        for (guint i = 0; i < of->ports->len; i++) {
            if (!PORT(of, i)->condition)
                batch_release_table(self->batch, PORT(of, i)->index);
        }
    }
}

static void task_ended(void *data)
{
    task *self = data;
    bool is_the_jobs = false;

    if (self->derives && self->done)
        executor_send_ahead(self->batch->exec, self->derives);
    for (member *one = self->members; one < self->members + self->count; one++) {
        /* An inserted factory may share the task with one of the job's own, and the task counts then. */
        is_the_jobs |= one->stage->factory->role != ROLE_INSERTED;
        g_clear_pointer(&one->refusal, vsp_error_free);
        g_clear_pointer(&one->work.lost, g_free);
    }
    task_release_tables(self, self->count);
    if (self->fills_late_rows)
        late_rows_release_tables(self->batch);
    self->fills_late_rows = false;
    if (task_is_half(self)) {
        self->half.ended(self->half.data);
        return;
    }
    self->batch->task_count += !self->derives && is_the_jobs;
    batch_task_ended(self->batch);
}

/* StarPU may still be freeing the replicas that a table had in the last batch. It orders a task after that only if the
 * table is among its buffers. That costs a placeholder nothing, and any other task needs it just once. */
static void order_scratch(const member *one, bool in_placeholder)
{
    for (guint i = one->stage->factory->inputs; i < one->stage->factory->ports->len; i++)
        one->work.tables[i]->is_scratch &= !in_placeholder && one->work.tables[i]->whereabouts == HAS_HOST_REPLICA;
}

void task_submit(task *self, struct starpu_codelet *codelet, void (*ready)(void *self))
{
    self->done = self->released = 0;
    self->failed = false;
    self->worked_ns = 0;
    task_try(self, self->count);
    for (unsigned i = 0; i < self->count; i++) {
        member *one = &self->members[i];
        one->work.events = 0;
        one->work.failed_event = self->parts[i].report = VSP_NONE;
        one->refused = one->attempts = 0;
        order_scratch(one, codelet == self->members->stage->placeholder);
    }

    struct starpu_task *made = task_describe(self, codelet, false);
    made->prologue_callback_func = ready;
    made->callback_func = task_ended;
    made->prologue_callback_arg = made->callback_arg = self;
    if (starpu_task_submit(made) != 0) {
        vsp_error_set(&self->members->refusal, VSP_ERROR_DEVICE, "StarPU has no worker for it.");
        task_fail(self, g_steal_pointer(&self->members->refusal));
        task_ended(self);
    }
}

vsp_table **task_tables(task *self, unsigned index)
{
    return self->members[index].work.tables;
}

task *task_new(batch *in, const factory *const *factories, unsigned count)
{
    task *self = g_new(task, 1);

    *self = (task){in, g_new0(member, count + 1), g_new0(launch_part, count + 1), g_new0(void *, count + 1), count};
    for (unsigned i = 0; i < count; i++) {
        guint ports = factories[i]->ports->len + 1;
        self->members[i] = (member){&in->exec->stages[factories[i]->index],
                                    {g_new(vsp_table *, ports), g_new(replica *, ports), .shares_offsets = true}};
        self->parts[i].work = &self->members[i].work;
        self->parts[i].memory_limit = in->exec->plan->options.device_memory;
    }
    return self;
}

void task_free(task *self)
{
    if (!self)
        return;
    table_free(self->arena);
    for (unsigned i = 0; i < self->count; i++) {
        g_free(self->members[i].work.tables);
        g_free(self->members[i].work.replicas);
        g_clear_pointer(&self->members[i].starts, g_array_unref);
    }
    g_free(self->members);
    g_free(self->parts);
    g_free(self->marks);
    g_free(self);
}
