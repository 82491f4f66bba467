#include "exec/compiler.h"

#include "backend/launch.h"
#include "exec/activity.h"

struct compiler {
    executor *exec;
    bool *comes_first; /* by stage: it is compiled before the first event */
    atomic_bool stops;
    GThread *thread;
};

static bool has_cpu(const factory *of)
{
    return of->devices.left & DEVICE_BIT(CPU_DEVICE);
}

/* The devices to compile it for. Those that are only a fallback are left out if the CPU can be the fallback. */
static device_set wanted_by(const executor *exec, const factory *of)
{
    return (has_cpu(of) ? factory_places(of) : of->devices.left) & ~DEVICE_BIT(CPU_DEVICE) &
           ~exec->opened->uncompiled[of->index];
}

/* The devices for which its kernels have yet to be compiled. */
static device_set not_cached(const executor *exec, const factory *of)
{
    device_set found = 0;

    for (device_set rest = wanted_by(exec, of); rest; rest &= rest - 1) {
        const device *on = &exec->plan->runtime->devices[__builtin_ctz(rest)];
        if (!on->no_compiler && !device_recipe_is_cached(exec->stages[of->index].on_device[on->kind], on))
            found |= DEVICE_BIT(on->index);
    }
    return found;
}

static bool must_wait(const executor *exec, const factory *of)
{
    return exec->plan->options.waits_for_kernels || !has_cpu(of) ||
           (exec->plan->options.loads_kernels_first && !not_cached(exec, of));
}

/* Tells the user if kernels have to be compiled before the job can start, and returns whether it did. */
static bool announce_wait(const executor *exec, const factory *of)
{
    device_set slow = log_wants(VSP_LOG_NOTICE) ? not_cached(exec, of) : 0;
    g_autofree char *names = runtime_names(exec->plan->runtime, slow);

    if (slow)
        vsp_log(VSP_LOG_NOTICE, "waiting for kernels to compile for %s. Later runs find them in the cache.", names);
    return slow;
}

/* Returns false if the factory can then run nowhere. */
static bool compile_stage(compiler *self, stage *one, vsp_error **error)
{
    vsp_runtime *runtime = self->exec->opened->runtime;
    vsp_error *logs[MOST_DEVICES] = {0};
    device_set failed = 0;

    for (device_set rest = wanted_by(self->exec, one->factory) & ~one->ready; rest; rest &= rest - 1) {
        device *on = &runtime->devices[__builtin_ctz(rest)];
        if (self->stops || latch_has_failed(self->exec->errors))
            break;
        activity_entry *watched = activity_enter(self->exec, ACTIVITY_COMPILE, one->factory->name, NULL);
        bool compiled = device_recipe_compile(one->on_device[on->kind], on, &logs[on->index]);
        activity_end(watched);
        if (compiled)
            one->ready |= DEVICE_BIT(on->index);
        else
            failed |= DEVICE_BIT(on->index);
    }
    one->is_compiled = true;
    return factory_report_logs(one->factory, runtime, logs, failed && !(one->ready & one->factory->devices.left),
                               error);
}

static void *compile_rest(void *data)
{
    compiler *self = data;

    for (guint i = 0; i < self->exec->plan->order->len; i++) {
        if (!self->comes_first[i])
            compile_stage(self, &self->exec->stages[i], NULL);
    }
    return NULL;
}

compiler *compiler_start(executor *exec, vsp_error **error)
{
    const job_plan *plan = exec->plan;
    compiler *self = g_new(compiler, 1);
    bool announced = false;

    *self = (compiler){exec, g_new0(bool, plan->order->len + 1)};
    trace_skip_lap();
    for (guint i = 0; i < plan->order->len; i++) {
        self->comes_first[i] = must_wait(exec, FACTORY(plan, i));
        announced = announced || (self->comes_first[i] && announce_wait(exec, FACTORY(plan, i)));
        if (self->comes_first[i] && !compile_stage(self, &exec->stages[i], error)) {
            compiler_stop(self);
            return NULL;
        }
    }
    if (plan->runtime->count > 1) {
        trace_lap(RECORD_KERNELS, "kernels", NO_BATCH);
        self->thread = g_thread_new("vesper-compile", compile_rest, self);
    }
    return self;
}

void compiler_stop(compiler *self)
{
    if (!self)
        return;
    self->stops = true;
    if (self->thread)
        g_thread_join(self->thread);
    g_free(self->comes_first);
    g_free(self);
}
