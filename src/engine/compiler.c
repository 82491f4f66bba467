/* Compiling kernels away from the workers. A device joins a factory's attempts once its kernels are ready. */
#include "engine/run.h"

static bool must_wait(const stage *self)
{
    const factory *of = self->factory;

    return self->run->plan->waits_for_kernels || of->pinned || !(of->allowed & DEVICE_BIT(CPU_DEVICE));
}

/* Returns false if it can then run nowhere. */
static bool compile_stage(stage *self, vsp_error **error)
{
    vsp_runtime *runtime = self->run->plan->runtime;
    const factory *of = self->factory;
    g_autoptr(vsp_error) first = NULL;
    /* Devices that are only a fallback aren't worth the wait, where the CPU is one too. */
    device_set wanted = of->preferred && of->allowed & DEVICE_BIT(CPU_DEVICE) ? of->preferred : of->allowed;

    for (device *on = runtime->devices + 1; on < runtime->devices + runtime->count; on++) {
        g_autoptr(vsp_error) problem = NULL;
        if (!(wanted & DEVICE_BIT(on->index)) || self->run->compiler_stops || self->run->failed_batch != NO_BATCH)
            continue;
        if (device_recipe_compile(of->on_device[on->kind], on, &problem)) {
            self->ready |= DEVICE_BIT(on->index);
        } else if (!first) {
            vsp_error_prefix(&problem, "%s \"%s\" doesn't compile for %s: ", factory_word(of), of->name, on->name);
            first = g_steal_pointer(&problem);
        }
    }
    if (first && !(self->ready & of->allowed))
        return error_copy(error, first);
    if (first)
        vsp_log(VSP_LOG_WARNING, "%s\nIt runs elsewhere.", vsp_error_message(first));
    return true;
}

static void *compile_rest(void *data)
{
    vsp_run *self = data;

    for (stage *one = self->stages; one < self->stages + self->plan->order->len; one++) {
        if (!must_wait(one))
            compile_stage(one, NULL);
    }
    return NULL;
}

bool compile_kernels(vsp_run *self, vsp_error **error)
{
    for (stage *one = self->stages; one < self->stages + self->plan->order->len; one++) {
        if (must_wait(one) && !compile_stage(one, error))
            return false;
    }
    if (!self->plan->waits_for_kernels && self->plan->runtime->count > 1)
        self->compiler = g_thread_new("vesper-compile", compile_rest, self);
    return true;
}
