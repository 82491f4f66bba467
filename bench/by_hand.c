/* Usage: by-hand JOB KIND THREADS BATCH_BYTES [NAME.KEY=VALUE...]
 *
 * A job's own source, kernels and sink, called from plain threads with no task, handle or scheduler in between. Each
 * thread takes a batch through all factories: on its core, or for a device on a stream of its own, with no graph. It is
 * for jobs without filters, folds or changing conditions, and is linked with the library's objects. */
#include "backend/cpu/cpu.h"
#include "stream/opened.h"

/* NOLINTBEGIN(clang-analyzer-core.*): it takes the plan for one that may have no tables or factories */

typedef struct {
    vsp_table **tables;
    work *works;
    launch_part *parts;
    vsp_table *arena;
    GArray *late;
    uint64_t number;
} lane;

static vsp_plan *opened;
static const job_plan *plan;
static const device *on;
static vsp_payload **payloads;
static uint64_t batch_bytes, batches_read, batches_written;
static bool has_ended;
static GMutex reading, enqueuing, writing;
static GCond written;
static _Thread_local void *own_queue;
static _Thread_local vsp_error *error;

static void require(bool good)
{
    if (good)
        return;
    fprintf(stderr, "by-hand: %s\n", error ? vsp_error_message(error) : "a call has failed.");
    _Exit(1);
}

/* The linker puts these in place of StarPU's calls. NOLINTBEGIN(bugprone-reserved-identifier) */
#ifdef HAVE_CUDA
cudaStream_t __wrap_starpu_cuda_get_local_stream(void)
{
    return own_queue;
}
#endif
#ifdef HAVE_OPENCL
void __wrap_starpu_opencl_get_queue(int id G_GNUC_UNUSED, cl_command_queue *queue)
{
    *queue = own_queue;
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

static void open_queue(void)
{
#ifdef HAVE_CUDA
    if (on->kind == KIND_CUDA)
        require(!cudaSetDevice(on->id) &&
                !cudaStreamCreateWithFlags((cudaStream_t *)&own_queue, cudaStreamNonBlocking));
#endif
#ifdef HAVE_OPENCL
    cl_context context;
    cl_device_id id;
    if (on->kind == KIND_OPENCL) {
        starpu_opencl_get_context(on->id, &context);
        starpu_opencl_get_device(on->id, &id);
        require((own_queue = clCreateCommandQueue(context, id, 0, NULL)));
    }
#endif
}

static void wait_for_queue(void)
{
#ifdef HAVE_CUDA
    require(on->kind != KIND_CUDA || !cudaStreamSynchronize(own_queue));
#endif
#ifdef HAVE_OPENCL
    require(on->kind != KIND_OPENCL || !clFinish(own_queue));
#endif
}

static int copy_range(const replica *from, size_t from_offset, const replica *to, size_t to_offset, size_t size,
                      void *data G_GNUC_UNUSED)
{
    require(from == from->table->host
                ? on->backend->write(on, replica_address(to, to_offset), replica_at(from, from_offset), size, &error)
                : on->backend->read(on, replica_at(to, to_offset), replica_address(from, from_offset), size, &error));
    return 0;
}

static void copy_table(vsp_table *table, bool to_device)
{
    replica *sides[] = {table_replica(table, on->node), table->host};
    const unsigned nodes[] = {on->node, STARPU_MAIN_RAM};

    replica_copy(sides[to_device], nodes[to_device], sides[!to_device], nodes[!to_device], copy_range, NULL, NULL);
    require(!sides[!to_device]->lost);
}

static void prepare(const factory *of, work *its, uint32_t events, unsigned node)
{
    its->events = events;
    its->failed_event = VSP_NONE;
    for (guint i = 0; i < of->ports->len; i++) {
        its->replicas[i] = table_replica(its->tables[i], node);
        if (i >= of->inputs) {
            its->tables[i]->filled = false;
            its->tables[i]->events = events;
        }
    }
}

static void run_on_cpu(const factory *of, work *its, uint32_t events)
{
    prepare(of, its, events, STARPU_MAIN_RAM);
    cpu_run(of->recipes[KIND_CPU], its, STARPU_MAIN_RAM);
    require(!(error = its->error));
    for (guint i = of->inputs; i < of->ports->len; i++)
        its->tables[i]->filled = true;
}

static work work_for(const factory *of)
{
    return (work){g_new(vsp_table *, of->ports->len), g_new(replica *, of->ports->len),
                  .shares_offsets = !is_accelerator(on)};
}

static void derive(void *data G_GNUC_UNUSED, vsp_payload *made, vsp_payload **inputs)
{
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *of = FACTORY(plan, i);
        if (of->condition != made->of)
            continue;
        work its = work_for(of);
        for (guint k = 0; k < of->ports->len; k++)
            its.tables[k] = (k < of->inputs ? inputs[k] : made)->tables[PORT(of, k)->index];
        run_on_cpu(of, &its, 1);
    }
}

static void load_conditions(void)
{
    payloads = g_new0(vsp_payload *, opened->conditions->list->len + 1);
    for (guint i = 0; i < opened->conditions->list->len; i++) {
        condition *one = CONDITION(opened, i);
        validity valid = ALWAYS;
        if (!one->used)
            continue;
        require(condition_select(opened->conditions, one, &(vsp_event_id){0}, &valid, &error) &&
                (payloads[i] = condition_payload(opened->conditions, one, derive, NULL, &error)));
        for (guint k = 0; is_accelerator(on) && k < one->tables->len; k++)
            copy_table(payloads[i]->tables[k], true);
    }
    wait_for_queue();
}

static bool begin_event(void *data, const vsp_event_id *id)
{
    const lane *self = data;

    for (guint i = 0; i <= opened->source->layouts->len; i++)
        require(table_add_event(self->tables[i], &error));
    require(table_name_event(self->tables[EVENTS_TABLE], id, &error));
    return true;
}

static void fill_later(void *data, const late_rows *rows)
{
    g_array_append_vals(((lane *)data)->late, rows, 1);
}

static bool read_batch(lane *self)
{
    source_reader reader = {begin_event, NULL, fill_later, NULL, self, self->tables + 1};
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&reading);

    for (guint i = 0; i <= opened->source->layouts->len; i++) {
        require(self->tables[i]->host->memory.address || replica_prepare(self->tables[i]->host, STARPU_MAIN_RAM, 0));
        table_restart_fill(self->tables[i]);
        self->tables[i]->filled = false;
    }
    while (!has_ended && (!self->tables[EVENTS_TABLE]->events || table_used_bytes(self->tables[1]) < batch_bytes)) {
        vsp_read_result result = source_read(opened->source, &reader, &error);
        require(result != VSP_READ_FAILED);
        has_ended = result == VSP_READ_END;
    }
    for (guint i = 0; i <= opened->source->layouts->len; i++)
        self->tables[i]->filled = true;
    self->number = batches_read++;
    return self->tables[EVENTS_TABLE]->events > 0;
}

static bool attempt(lane *self, size_t count)
{
    launch_outcome outcome = LAUNCH_DONE;

    /* An OpenCL kernel's arguments belong to all threads. */
    if (on->kind == KIND_OPENCL)
        g_mutex_lock(&enqueuing);
    launch_start(self->parts, count, on, table_replica(self->arena, on->node), g_newa(void *, count + 1));
    if (on->kind == KIND_OPENCL)
        g_mutex_unlock(&enqueuing);
    wait_for_queue();
    for (launch_part *part = self->parts; part < self->parts + count; part++) {
        outcome = outcome == LAUNCH_DONE ? launch_finish(part) : outcome;
        require(!(error = part->work->error));
        launch_drop(part);
    }
    return outcome == LAUNCH_DONE;
}

static vsp_table *result_of(const lane *self)
{
    return self->tables[((const plan_table *)PLAN_SINK(plan, 0)->tables->pdata[0])->index];
}

static void run_on_device(lane *self, size_t count)
{
    for (guint i = opened->source->layouts->len + 1; i < plan->tables->len; i++) {
        self->tables[i]->is_final = self->tables[i] == result_of(self);
        self->tables[i]->is_scratch = !self->tables[i]->is_final;
    }
    while (count && !attempt(self, count))
        continue;
    result_of(self)->filled = true;
}

static void process(lane *self)
{
    const uint32_t events = self->tables[EVENTS_TABLE]->events;
    size_t count = 0;

    for (guint i = 0; i <= opened->source->layouts->len; i++)
        require(table_place_rows(self->tables[i], &error));
    for (guint i = 0; i < self->late->len; i++)
        late_rows_fill(AT(self->late, late_rows, i), true);
    g_array_set_size(self->late, 0);
    for (guint i = 0; is_accelerator(on) && i <= opened->source->layouts->len; i++) {
        table_fit(self->tables[i]);
        copy_table(self->tables[i], true);
    }
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *of = FACTORY(plan, i);
        if (!of->condition && !is_accelerator(on))
            run_on_cpu(of, &self->works[i], events);
        else if (!of->condition)
            prepare(
                of,
                (self->parts[count++] = (launch_part){opened->on_device[i][on->kind], &self->works[i], VSP_NONE}).work,
                events, on->node);
    }
    if (is_accelerator(on))
        run_on_device(self, count);
}

static void write_batch(const lane *self)
{
    vsp_sink *sink = SINK(opened, 0);
    vsp_table *table = result_of(self);

    if (is_accelerator(on)) {
        copy_table(table, false);
        wait_for_queue();
    }

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&writing);
    while (batches_written < self->number)
        g_cond_wait(&written, &writing);
    require(sink->type->write(sink->state, self->tables[EVENTS_TABLE], (const vsp_table *const *)&table, &error));
    batches_written++;
    g_cond_broadcast(&written);
}

static void *drive(void *data G_GNUC_UNUSED)
{
    lane self = {g_new0(vsp_table *, plan->tables->len), g_new0(work, plan->order->len),
                 g_new(launch_part, plan->order->len), table_new(arena_layout(), NULL),
                 g_array_new(false, false, sizeof(late_rows))};

    open_queue();
    for (guint i = 0; i < plan->tables->len; i++)
        self.tables[i] = table_new(TABLE(plan, i)->layout, NULL);
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *of = FACTORY(plan, i);
        self.works[i] = work_for(of);
        for (guint k = 0; !of->condition && k < of->ports->len; k++)
            self.works[i].tables[k] = (PORT(of, k)->condition ? payloads[PORT(of, k)->condition->index]->tables
                                                              : self.tables)[PORT(of, k)->index];
    }
    while (read_batch(&self)) {
        process(&self);
        write_batch(&self);
    }
    return NULL;
}

/* Fused factories are timed for the summary, which nobody reads here. */
static void *no_mark(const device *self G_GNUC_UNUSED)
{
    return NULL;
}

static void start(vsp_job *job, const char *kind)
{
    static backend untimed;
    /* Beside a device, the source reads ahead on the cores. */
    g_autofree char *workers = g_str_equal(kind, "cpu")
                                   ? g_strdup("cpu=1")
                                   : g_strdup_printf("cpu=%u,%s=1", MAX(g_get_num_processors() / 2, 1), kind);

    vsp_job_set(job, "job.workers", workers, NULL, NULL);

    vsp_runtime *runtime = vsp_runtime_start(job, &error);
    require(runtime && (opened = vsp_plan_new(job, runtime, &error)) && vsp_plan_compile(opened, &error) &&
            sink_open(SINK(opened, 0), &error));
    plan = opened->plan;

    device *last = &runtime->devices[runtime->count - 1];
    if (is_accelerator(last)) {
        untimed = *last->backend;
        untimed.mark = no_mark;
        untimed.record = NULL;
        last->backend = &untimed;
    }
    on = last;
    open_queue();
    load_conditions();
    /* A source's background tasks are then done by the thread that reads. */
    if (!is_accelerator(on))
        starpu_pause();
}

int main(int count, char **arguments)
{
    vsp_job *job = count > 4 ? vsp_job_load(arguments[1], &error) : NULL;
    g_autoptr(GPtrArray) threads = g_ptr_array_new();

    require(job);
    for (int i = 5; i < count; i++) {
        g_auto(GStrv) sides = g_strsplit(arguments[i], "=", 2);
        require(sides[1] && vsp_job_set(job, sides[0], sides[1], NULL, &error));
    }
    if (g_str_equal(arguments[2], "cpu"))
        g_setenv("OCL_ICD_VENDORS", "/dev/null/none", true);
    start(job, arguments[2]);
    batch_bytes = g_ascii_strtoull(arguments[4], NULL, 10);
    while (threads->len < g_ascii_strtoull(arguments[3], NULL, 10))
        g_ptr_array_add(threads, g_thread_new("by-hand", drive, NULL));
    for (guint i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    require(sink_close(SINK(opened, 0), true, &error) && sink_commit(SINK(opened, 0), &error));
    fflush(stdout);
    _Exit(0);
}
/* NOLINTEND(clang-analyzer-core.*) */
