/* One factory's work on one batch.
 *
 * Where only the CPU comes into question it is a plain StarPU task. Otherwise a task that runs nowhere holds its place
 * in the graph, and once the inputs' sizes are known it submits attempts, each with a frozen set of devices that have
 * the memory for it. Later tasks go on only when an attempt has succeeded, or the job has failed. */
#include "engine/run.h"

#include <inttypes.h>

#include "device/cpu.h"
#include "device/idle.h"

enum {
    MOST_ATTEMPTS = 200
};

struct task {
    stage *stage;
    batch *batch;
    work work;
    vsp_payload *derives;
    vsp_table *arena; /* made for its first attempt on a device */
    struct starpu_task *place_holder;
    device_set devices, refused;
    vsp_error *refusal;
    uint32_t size_class, report, attempts;
    const device *ran_on;
    launch *launch;
    uint64_t began_ns;
    bool succeeded, again;
};

static const vsp_runtime *runtime_of(const task *self)
{
    return self->stage->run->plan->runtime;
}

static void fail(task *self, vsp_error *error)
{
    const factory *of = self->stage->factory;
    const vsp_table *events = self->batch->tables[EVENTS_TABLE];

    vsp_error_prefix(&error, "%s \"%s\": ", factory_word(of), of->name);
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
    } else {
        uint32_t event = self->work.failed_event == VSP_NONE ? 0 : self->work.failed_event;
        vsp_error_prefix(&error,
                         "run %u, event %" PRIu64 "%s: ", ((const uint32_t *)vsp_table_column(events, 0))[event],
                         ((const uint64_t *)vsp_table_column(events, 2))[event],
                         self->work.failed_event == VSP_NONE && self->work.events > 1 ? " onwards" : "");
    }
    run_fail(self->stage->run, self->batch->number, error);
}

/* A derived table that is like a grid is a grid. */
static void copy_shapes(const task *self, const recipe *steps)
{
    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i), *like = table;
        while (like->like != NO_TABLE && like->scale == 1 && !like->extra)
            like = TABLE_OF(steps, like->like);
        if (like != table && table->port != NO_PORT && like->port != NO_PORT)
            memcpy(self->work.tables[table->port]->shape, self->work.tables[like->port]->shape,
                   sizeof self->work.tables[0]->shape);
    }
}

static void succeed(task *self)
{
    stage *of = self->stage;
    const factory *declared = of->factory;

    for (guint i = declared->inputs; i < declared->ports->len; i++) {
        vsp_table *table = self->work.tables[i];
        if (table->layout->object_type && !table->object) {
            vsp_error_set(&self->work.error, VSP_ERROR_FACTORY, "it left \"%s\" without an object.",
                          table->layout->schema.name);
            fail(self, g_steal_pointer(&self->work.error));
            return;
        }
        table->filled = true;
    }
    if (self->derives)
        copy_shapes(self, declared->recipes[self->ran_on->kind]);
    of->tasks[self->ran_on->index]++;
    of->fallbacks += declared->may_fall_back && !(declared->preferred & DEVICE_BIT(self->ran_on->index));
    self->succeeded = true;
}

static void start(task *self, void **buffers)
{
    memcpy(self->work.replicas, buffers, self->stage->factory->ports->len * sizeof *buffers);
    self->ran_on = &runtime_of(self)->devices[runtime_of(self)->device_of_worker[starpu_worker_get_id()]];
    self->began_ns = now_ns();
    if (self->devices & DEVICE_BIT(CPU_DEVICE))
        idle_task_taken();
}

static void stop_clock(task *self)
{
    uint64_t spent = now_ns() - self->began_ns;

    self->stage->ns += spent;
    if (!self->derives)
        self->batch->busy_ns += spent;
}

static void run_on_cpu(void **buffers, void *data)
{
    task *self = data;

    start(self, buffers);
    if (batch_is_lost(self->batch))
        return;
    cpu_run(self->stage->factory->recipes[KIND_CPU], &self->work, starpu_worker_get_local_memory_node());
    stop_clock(self);
    if (self->work.error)
        fail(self, g_steal_pointer(&self->work.error));
    else
        succeed(self);
}

static void run_on_device(void **buffers, void *data)
{
    task *self = data;
    const factory *of = self->stage->factory;

    start(self, buffers);
    self->launch = launch_start(of->on_device[self->ran_on->kind], self->ran_on, &self->work, buffers[of->ports->len],
                                self->report);
}

static void note_refusal(task *self, const device *by, vsp_error *reason)
{
    const factory *of = self->stage->factory;

    vsp_error_prefix(&reason, "%s can't run it: ", by->name);
    if (of->allowed != DEVICE_BIT(by->index) && !atomic_exchange(&self->stage->warned, true))
        vsp_log(VSP_LOG_WARNING, "%s \"%s\": %s", factory_word(of), of->name, vsp_error_message(reason));
    self->refused |= DEVICE_BIT(by->index);
    error_pass(&self->refusal, reason);
}

/* Before StarPU does anything else, since it may now evict the outputs, and has to know their sizes for that. */
static void judge_attempt(void *data)
{
    task *self = data;

    if (!self->launch)
        return;
    launch_outcome outcome = launch_finish(g_steal_pointer(&self->launch), &self->report);
    stop_clock(self);
    self->again = outcome == LAUNCH_AGAIN || outcome == LAUNCH_REFUSED;
    if (outcome == LAUNCH_DONE)
        succeed(self);
    else if (outcome == LAUNCH_FAILED)
        fail(self, g_steal_pointer(&self->work.error));
    else if (outcome == LAUNCH_REFUSED)
        note_refusal(self, self->ran_on, g_steal_pointer(&self->work.error));
}

static device_set with_room(task *self, device_set candidates)
{
    device_set found = candidates & DEVICE_BIT(CPU_DEVICE);

    for (const device *on = runtime_of(self)->devices + 1; on < runtime_of(self)->devices + runtime_of(self)->count;
         on++) {
        vsp_error *reason = NULL;
        if (!(candidates & ~self->refused & DEVICE_BIT(on->index)))
            continue;
        if (launch_plan(self->stage->factory->on_device[on->kind], on, &self->work, self->arena, &reason))
            found |= DEVICE_BIT(on->index);
        else
            note_refusal(self, on, reason);
    }
    return found;
}

static struct starpu_task *starpu_task_for(task *self, struct starpu_codelet *codelet, bool with_arena)
{
    const factory *of = self->stage->factory;
    struct starpu_task *made = starpu_task_create();

    made->cl = codelet;
    made->cl_arg = self;
    made->name = of->name;
    made->nbuffers = (int)of->ports->len + with_arena;
    if (made->nbuffers > STARPU_NMAXBUFS) {
        made->dyn_handles = g_new(starpu_data_handle_t, made->nbuffers);
        made->dyn_modes = g_new(enum starpu_data_access_mode, made->nbuffers);
    }
    for (unsigned i = 0; i < (unsigned)made->nbuffers; i++) {
        enum starpu_data_access_mode mode = i < of->inputs ? STARPU_R : STARPU_W;
        STARPU_TASK_SET_HANDLE(made, (i < of->ports->len ? self->work.tables[i] : self->arena)->handle, i);
        STARPU_TASK_SET_MODE(made, mode, i);
    }
    return made;
}

static void attempt_ended(void *data);

/* Returns false if there is none, because the job has failed. */
static bool submit_attempt(task *self)
{
    const factory *of = self->stage->factory;
    device_set usable = of->allowed & self->stage->ready;

    if (batch_is_lost(self->batch))
        return false;
    self->devices = with_room(self, usable & of->preferred);
    if (!self->devices)
        self->devices = with_room(self, usable & ~of->preferred);
    if (!self->devices || self->attempts++ == MOST_ATTEMPTS) {
        vsp_error_set(&self->refusal, VSP_ERROR_DEVICE, "its kernels do something else each time that they run.");
        fail(self, g_steal_pointer(&self->refusal));
        return false;
    }

    struct starpu_task *attempt = starpu_task_for(self, &self->stage->attempting, true);
    attempt->epilogue_callback_func = judge_attempt;
    attempt->callback_func = attempt_ended;
    attempt->epilogue_callback_arg = attempt->callback_arg = self;
    /* The place holder has its turn in the graph. */
    attempt->sequential_consistency = 0;
    self->again = false;
    if (self->devices & DEVICE_BIT(CPU_DEVICE))
        idle_task_queued();
    else
        idle_wake();
    /* It fails only where no worker may run the task, and the set isn't empty. */
    return starpu_task_submit(attempt) == 0;
}

static void attempt_ended(void *data)
{
    task *self = data;

    self->stage->retries += self->again;
    if (self->again && submit_attempt(self))
        return;
    table_recycle(self->arena);
    starpu_task_end_dep_release(self->place_holder);
}

/* The inputs are complete, and the last batch's use of the outputs is over. */
static void prepare(task *self)
{
    const factory *of = self->stage->factory;
    uint64_t bytes = self->work.events;

    for (guint i = 0; i < of->ports->len; i++) {
        vsp_table *table = self->work.tables[i];
        if (i < of->inputs) {
            bytes += PORT(of, i)->condition && !self->derives ? 0 : table_used_bytes(table);
            continue;
        }
        table->filled = false;
        table->events = self->work.events;
        table->planned = 0;
        if (table->texts)
            g_string_chunk_clear(table->texts);
    }
    self->size_class = g_bit_storage(bytes);
}

static void cpu_task_ready(void *data)
{
    task *self = data;

    if (batch_is_lost(self->batch)) {
        starpu_task_get_current()->where = STARPU_NOWHERE;
        return;
    }
    prepare(self);
    self->devices = DEVICE_BIT(CPU_DEVICE);
    idle_task_queued();
}

static void place_holder_ready(void *data)
{
    task *self = data;
    struct starpu_task *holder = self->place_holder = starpu_task_get_current();

    holder->where = STARPU_NOWHERE;
    if (batch_is_lost(self->batch))
        return;
    prepare(self);
    self->arena->planned = 0;
    starpu_task_end_dep_add(holder, 1);
    if (!submit_attempt(self))
        starpu_task_end_dep_release(holder);
}

static void task_ended(void *data)
{
    task *self = data;
    const factory *of = self->stage->factory;

    g_clear_pointer(&self->refusal, vsp_error_free);
    if (self->derives && self->succeeded)
        send_ahead(self->stage->run, self->derives);
    for (guint i = 0; i < of->ports->len; i++) {
        if (!PORT(of, i)->condition)
            batch_release_table(self->batch, PORT(of, i)->index);
    }
    self->batch->task_count += !self->derives;
    batch_task_ended(self->batch);
}

void task_submit(task *self, vsp_payload *derives)
{
    const factory *of = self->stage->factory;
    bool plain =
        (of->allowed & self->stage->ready) == DEVICE_BIT(CPU_DEVICE) || of->preferred == DEVICE_BIT(CPU_DEVICE);
    struct starpu_task *made = starpu_task_for(self, plain ? &self->stage->on_cpu : &self->stage->deciding, false);

    self->derives = derives;
    self->work.events = derives ? 1 : self->batch->events;
    self->work.failed_event = self->report = VSP_NONE;
    self->refused = self->attempts = 0;
    self->succeeded = false;
    if (!plain && !self->arena)
        self->arena = table_new(arena_layout(), NULL);
    made->prologue_callback_func = plain ? cpu_task_ready : place_holder_ready;
    made->callback_func = task_ended;
    made->prologue_callback_arg = made->callback_arg = self;
    if (starpu_task_submit(made) != 0) {
        vsp_error_set(&self->refusal, VSP_ERROR_DEVICE, "StarPU has no worker for it.");
        fail(self, g_steal_pointer(&self->refusal));
        task_ended(self);
    }
}

vsp_table **task_tables(task *self)
{
    return self->work.tables;
}

task *task_new(stage *of, batch *in)
{
    task *self = g_new(task, 1);
    guint ports = of->factory->ports->len + 1;

    *self = (task){of, in, {g_new(vsp_table *, ports), g_new(replica *, ports)}};
    return self;
}

void task_free(task *self)
{
    table_free(self->arena);
    g_free(self->work.tables);
    g_free(self->work.replicas);
    g_free(self);
}

static int may_run(unsigned worker, struct starpu_task *attempt, unsigned implementation)
{
    const task *self = attempt->cl_arg;

    return !implementation && self->devices & DEVICE_BIT(runtime_of(self)->device_of_worker[worker]);
}

static uint32_t footprint(struct starpu_task *of)
{
    return ((const task *)of->cl_arg)->size_class;
}

/* Times are kept for each type with each set of parameters. */
static struct starpu_perfmodel *model_for(vsp_runtime *runtime, const factory *of)
{
    guint hash = 0;

    if (!g_str_has_prefix(runtime->scheduler, "dm"))
        return NULL;
    for (guint i = 0; i < of->params->list->len; i++) {
        for (char **text = ((const param *)of->params->list->pdata[i])->texts; *text; text++)
            hash = 31 * hash + g_str_hash(*text);
    }
    g_autofree char *name = g_strdup_printf("%.100s-%08x", of->type->name, hash);
    return runtime_model(runtime, name, footprint);
}

void stage_init(stage *self, vsp_run *run, factory *of)
{
    struct starpu_codelet plain = {.name = of->name, .nbuffers = STARPU_VARIABLE_NBUFFERS, .cpu_funcs = {run_on_cpu}};

    *self = (stage){run, of, .ready = DEVICE_BIT(CPU_DEVICE)};
    self->deciding = plain;
    self->deciding.opencl_funcs[0] = self->deciding.cuda_funcs[0] = run_on_device;
    self->deciding.opencl_flags[0] = STARPU_OPENCL_ASYNC;
    self->deciding.cuda_flags[0] = STARPU_CUDA_ASYNC;
    self->attempting = self->deciding;
    self->attempting.can_execute = may_run;
    self->on_cpu = plain;
    self->on_cpu.model = self->attempting.model = model_for(run->plan->runtime, of);
}
