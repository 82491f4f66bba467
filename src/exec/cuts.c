#include "exec/cuts.h"

enum {
    /* What another task costs, with its transfers' latency and the waking of its worker. */
    CUT_NS = 250000
};

/* Times vary from batch to batch, and a whole segment has the choice of all workers. So cuts have to gain much. */
static const double most_of_whole = 0.7;

static double expected(const measured_rate *self, const task *of)
{
    return self->per_byte * (double)of->bytes;
}

static double crossing_ns(const task *self, const GPtrArray *tables, const device *on)
{
    double bytes = 0;

    for (guint i = 0; i < tables->len; i++)
        bytes += expected(&self->batch->exec->table_bytes[LISTED(tables, i)->index], self);
    return 1e3 * starpu_transfer_predict(on->node, STARPU_MAIN_RAM, (size_t)bytes);
}

/* A way through the members so far. */
typedef struct {
    double ns;
    uint32_t for_cores;
} route;

static route faster(route a, route b)
{
    return b.ns < a.ns ? b : a;
}

static route later(route self, double ns)
{
    return (route){self.ns + ns, self.for_cores};
}

/* The fastest way to share the members between a core and that device. It takes forever unless all have been measured
 * on both. `whole_ns` is lowered to the time that they take uncut. */
static route share_with(const task *self, const device *on, double *whole_ns)
{
    route on_core = {0}, on_device = {1e3 * starpu_transfer_predict(STARPU_MAIN_RAM, on->node, self->bytes)};
    double core_ns = 0, device_ns = on_device.ns;

    for (unsigned i = 0; i < self->count; i++) {
        const measured_rate *ns = self->members[i].stage->ns;
        if (ns[CPU_DEVICE].samples < LEAST_SAMPLES || ns[on->index].samples < LEAST_SAMPLES)
            return (route){INFINITY};

        const double cut_ns = i ? CUT_NS + crossing_ns(self, self->segment->cuts[i - 1], on) : INFINITY;
        const route to_core = faster(on_core, later(on_device, cut_ns));
        on_device = later(faster(on_device, later(on_core, cut_ns)), expected(&ns[on->index], self));
        on_core = (route){to_core.ns + expected(&ns[CPU_DEVICE], self), to_core.for_cores | 1U << i};
        core_ns += expected(&ns[CPU_DEVICE], self);
        device_ns += expected(&ns[on->index], self);
    }

    const double return_ns = crossing_ns(self, self->segment->outputs, on);
    *whole_ns = MIN(*whole_ns, MIN(core_ns, device_ns + return_ns));
    return faster(on_core, later(on_device, return_ns));
}

/* A factory whose kernels compile for no accelerator mustn't keep the others off them. */
static uint32_t find_uncompiled(const task *self)
{
    uint32_t found = 0;

    for (unsigned i = 0; i < self->count; i++)
        found |= (uint32_t)(self->members[i].stage->ready == DEVICE_BIT(CPU_DEVICE)) << i;
    return found;
}

static uint32_t find_better_on_cores(const task *self)
{
    double whole_ns = INFINITY;
    route best = {INFINITY};

    for (device_set rest = self->segment->devices & ~DEVICE_BIT(CPU_DEVICE); rest; rest &= rest - 1)
        best = faster(best, share_with(self, &task_runtime(self)->devices[__builtin_ctz(rest)], &whole_ns));
    return best.ns < most_of_whole * whole_ns ? best.for_cores : 0;
}

void cuts_choose(task *self)
{
    self->for_cores = 0;
    if (task_may_be_cut(self) && !(self->for_cores = find_uncompiled(self)))
        self->for_cores = find_better_on_cores(self);
    self->cuts = self->for_cores ^ self->for_cores << 1;
}
