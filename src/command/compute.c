#include "command/compute.h"

#include "command/buffer.h"
#include "runtime/tasks.h"

struct codelets {
    struct starpu_codelet on_cpu, anywhere;
};

static GMutex lock;
static GHashTable *by_name;

static void run(void **buffers G_GNUC_UNUSED, void *data)
{
    computation *self = data;
    const device *on = runtime_here(hub.runtime);

    for (unsigned i = 0; i < self->event.use_count; i++)
        atomic_store_explicit(&self->event.uses[i].buffer->last_device, on->index, memory_order_relaxed);
    self->place = tracing_here();
    command_began(&self->event, on);
    self->run(self, on);
}

static int may_run(unsigned worker, struct starpu_task *task, unsigned implementation)
{
    return runtime_allows(hub.runtime, ((const computation *)task->cl_arg)->devices, worker, implementation);
}

static uint32_t footprint(struct starpu_task *task)
{
    return ((const computation *)task->cl_arg)->size_class;
}

codelets *codelets_for(const char *name)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (!by_name)
        by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    codelets *self = g_hash_table_lookup(by_name, name);
    if (self)
        return self;

    g_autofree char *model = g_strdup_printf("%.100s-command", name);
    name = g_intern_string(name);
    self = g_new(codelets, 1);
    *self = (codelets){codelet_of(name, run, NULL), codelet_of(name, run, run)};
    self->anywhere.can_execute = may_run;
    self->on_cpu.model = self->anywhere.model = runtime_model(hub.runtime, model, footprint);
    g_hash_table_insert(by_name, (char *)name, self);
    return self;
}

void codelets_free_all(void)
{
    g_clear_pointer(&by_name, g_hash_table_unref);
}

static void conclude(void *data)
{
    computation *self = data;

    if (self->event.times[VSP_CMD_STARTED]) {
        TRACE(RECORD_COMMAND, self->name, RECORD_NO_BATCH, self->event.times[VSP_CMD_STARTED],
              .detail = self->place.job, .place = self->place.worker);
    }
    if (self->conclude)
        self->conclude(self);
    else
        command_end(&self->event, self->error);
}

void computation_submit(computation *self, codelets *as, device_set devices, const vsp_table *arena)
{
    const vsp_cmd_event *event = &self->event;
    struct starpu_task *task = task_of(devices == DEVICE_BIT(CPU_DEVICE) ? &as->on_cpu : &as->anywhere, self,
                                       event->use_count + (arena != NULL));
    uint64_t bytes = 1;

    for (unsigned i = 0; i < event->use_count; i++) {
        task_set_table(task, i, event->uses[i].buffer->table, use_begin(&event->uses[i]));
        bytes += table_used_bytes(event->uses[i].buffer->table);
    }
    if (arena)
        task_set_table(task, event->use_count, arena, STARPU_W);
    self->name = task->name;
    self->devices = devices;
    self->size_class = g_bit_storage(bytes);
    task->callback_func = conclude;
    task->callback_arg = self;
    if (starpu_task_submit(task) != 0) {
        vsp_error_set(&self->error, VSP_ERROR_DEVICE, "StarPU has no worker for it.");
        conclude(self);
    }
}
