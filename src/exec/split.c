#include "exec/split.h"

#include "backend/cpu/cpu.h"
#include "runtime/tasks.h"
#include "table/part.h"

typedef struct {
    task *whole, *halves[2];
    void (*submit)(task *half);
    void (*ended)(void *whole);
    unsigned next;
    bool *shared;           /* by port: conditions and tables of the level above, which aren't cut */
    unsigned char *ordered; /* by the buffers of the task that cuts or joins: whether StarPU orders it on that one */
    vsp_error *error;
} split;

static work *whole_work(const split *self)
{
    return &self->whole->members[self->whole->done].work;
}

static vsp_table *half_table(const split *self, unsigned half, guint port)
{
    return self->halves[half]->members->work.tables[port];
}

static bool prepare_on_host(vsp_table *table, uint64_t rows, uint32_t events, vsp_error **error)
{
    table->events = events;
    table->rows = (uint32_t)rows;
    table->filled = rows <= VSP_MAX_ROWS && replica_prepare(table->host, STARPU_MAIN_RAM, table->rows);
    if (table->filled)
        *cpu_offsets(table->host) = 0;
    return table->filled || table_out_of_memory(table, rows, error);
}

/* Copies events to `at` and on. The offset at which the event `at` starts must have been set. */
static void copy_events(const replica *to, uint32_t at, const replica *from, uint32_t first, uint32_t count)
{
    const layout *columns = to->table->layout;
    const uint32_t *theirs = cpu_offsets(from) + first;
    uint32_t *offsets = cpu_offsets(to) + at;

    for (uint32_t e = 1; e <= count; e++)
        offsets[e] = offsets[0] + theirs[e] - theirs[0];
    for (uint32_t i = 0; i < columns->schema.count; i++) {
        size_t width = columns->widths[i];
        memcpy((char *)cpu_column(to, i) + offsets[0] * width, (const char *)cpu_column(from, i) + theirs[0] * width,
               (theirs[count] - theirs[0]) * width);
    }
}

static bool is_on_host(const vsp_table *table, vsp_error **error)
{
    return (!table->host->lost && table->host->memory.address) || table_out_of_memory(table, table->rows, error);
}

static void cut(void **buffers G_GNUC_UNUSED, void *data)
{
    split *self = data;

    for (guint i = 0; i < task_factory(self->whole)->inputs; i++) {
        const vsp_table *from = whole_work(self)->tables[i];
        for (unsigned half = 0; half < 2 && !self->shared[i] && is_on_host(from, &self->error); half++) {
            uint32_t first = self->halves[half]->half.first_event - self->whole->half.first_event;
            uint32_t events = self->halves[half]->half.events;
            const uint32_t *offsets = cpu_offsets(from->host) + first;
            if (prepare_on_host(half_table(self, half, i), offsets[events] - offsets[0], events, &self->error))
                copy_events(half_table(self, half, i)->host, 0, from->host, first, events);
        }
    }
}

static bool join_table(vsp_table *to, const vsp_table *a, const vsp_table *b, bool folded, vsp_error **error)
{
    if (!is_on_host(a, error) || !is_on_host(b, error) ||
        !prepare_on_host(to, folded ? a->rows : (uint64_t)a->rows + b->rows, folded ? 1 : a->events + b->events, error))
        return false;
    copy_events(to->host, 0, a->host, 0, a->events);
    if (folded)
        part_join(to, a, b);
    else
        copy_events(to->host, a->events, b->host, 0, b->events);
    table_drop_failures(to);
    for (guint i = 0; i < table_failures(a) + table_failures(b); i++) {
        bool second = i >= table_failures(a);
        const event_failure *one = second ? FAILURE(b, i - table_failures(a)) : FAILURE(a, i);
        table_add_failure(to, one->event + (second ? a->events : 0), one->cause, one->message);
    }
    return true;
}

static void join(void **buffers G_GNUC_UNUSED, void *data)
{
    split *self = data;
    const factory *of = task_factory(self->whole);

    for (guint i = of->inputs; i < of->ports->len && !self->error; i++)
        join_table(whole_work(self)->tables[i], half_table(self, 0, i), half_table(self, 1, i), PORT(of, i)->is_part,
                   &self->error);
}

static void finish(void *data)
{
    g_autofree split *self = data;
    task *whole = self->whole;

    for (unsigned half = 0; half < 2; half++) {
        for (guint i = 0; i < task_factory(whole)->ports->len; i++)
            table_free(self->shared[i] ? NULL : half_table(self, half, i));
        whole->failed |= self->halves[half]->failed;
        task_free(self->halves[half]);
    }
    g_free(self->shared);
    g_free(self->ordered);
    if (self->error)
        task_fail(whole, self->error);
    whole->done += !whole->failed && !batch_is_lost(whole->batch);
    self->ended(whole);
}

static void submit_on_host(split *self, struct starpu_codelet *codelet, bool cutting, void (*then)(void *data))
{
    const factory *of = task_factory(self->whole);
    struct starpu_task *made = task_of(codelet, self, 3 * of->ports->len);
    unsigned count = 0;

    for (guint i = cutting ? 0 : of->inputs; i < (cutting ? of->inputs : of->ports->len); i++) {
        if (self->shared[i])
            continue;
        /* The whole task's placeholder is ordered on its tables already, and a task that waited for it would never run.
         */
        self->ordered[count] = false;
        task_set_table(made, count++, whole_work(self)->tables[i], cutting ? STARPU_R : STARPU_W);
        for (unsigned half = 0; half < 2; half++) {
            self->ordered[count] = true;
            task_set_table(made, count++, half_table(self, half, i), cutting ? STARPU_W : STARPU_R);
        }
    }
    made->nbuffers = (int)count;
    made->sequential_consistency = cutting;
    made->handles_sequential_consistency = self->ordered;
    made->callback_func = then;
    made->callback_arg = self;
    /* It fails only without a CPU worker, and there is always one. */
    if (starpu_task_submit(made) != 0)
        then(self);
}

static void go_on(void *data)
{
    static struct starpu_codelet joining = {
        .name = "join halves", .nbuffers = STARPU_VARIABLE_NBUFFERS, .cpu_funcs = {join}};
    split *self = data;

    if (self->error || batch_is_lost(self->whole->batch))
        finish(self);
    else if (self->next < 2)
        self->submit(self->halves[self->next++]);
    else
        submit_on_host(self, &joining, false, finish);
}

static bool *find_shared(const factory *of, const recipe *steps)
{
    bool *shared = g_new0(bool, of->ports->len + 1);

    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i);
        if (!table->made)
            shared[table->port] = !recipe_table_has_events(table);
    }
    return shared;
}

bool split_helps(const task *self, const device *on)
{
    const factory *of = task_factory(self);
    const work *attempt = &self->members[self->done].work;
    g_autofree bool *shared = find_shared(of, of->recipes[on->kind]);
    uint64_t total = 0, largest = 0;

    for (guint i = 0; i < of->ports->len; i++) {
        const vsp_table *table = attempt->tables[i];
        uint64_t rows = PORT(of, i)->is_part ? PORT(of, i)->fold_rows : shared[i] ? table->rows : 0;
        total += layout_footprint(table->layout, rows, 1);
        largest = MAX(largest, layout_footprint(table->layout, rows, 1));
    }
    /* A factory that gathers has different events in its inputs and outputs, so it can't be cut. The host can run it.
     */
    return attempt->events > 1 && (of->role != ROLE_INSERTED || of->validates || of->repeats) &&
           device_has_room(on, self->parts->memory_limit, total, largest, NULL);
}

void split_start(task *whole, const device *on, void (*submit)(task *half), void (*ended)(void *whole))
{
    static struct starpu_codelet cutting = {
        .name = "cut in halves", .nbuffers = STARPU_VARIABLE_NBUFFERS, .cpu_funcs = {cut}};
    const member *one = &whole->members[whole->done];
    const factory *of = one->stage->factory;
    split *self = g_new(split, 1);
    uint32_t events = one->work.events;

    *self = (split){whole, .submit = submit, .ended = ended, .shared = find_shared(of, of->recipes[on->kind]),
                    .ordered = g_malloc(3 * of->ports->len + 1)};
    for (unsigned half = 0; half < 2; half++) {
        task *part = self->halves[half] = task_new(whole->batch, &of, 1);
        part->half = (task_half){go_on, self, whole->half.first_event + half * (events / 2),
                                 half ? events - events / 2 : events / 2};
        for (guint i = 0; i < of->ports->len; i++) {
            vsp_table *table = one->work.tables[i];
            task_tables(part, 0)[i] = self->shared[i] ? table : batch_new_table(whole->batch, PORT(of, i)->index);
        }
    }
    one->stage->figures.splits++;
    whole->batch->was_split = true;
    submit_on_host(self, &cutting, true, go_on);
}
