#include "exec/executor.h"

/* A busy machine and a device's latency only ever add to a time, so a higher sample raises the rate just a little. */
static void rate_add(measured_rate *self, uint64_t amount, uint64_t bytes)
{
    const float sample = (float)MAX(amount, 1) / (float)bytes, most = 1.125F * self->per_byte;

    atomic_store_explicit(&self->per_byte, self->samples ? MIN(sample, most) : sample, memory_order_relaxed);
    if (self->samples < LEAST_SAMPLES)
        self->samples++;
}

void executor_note_rates(executor *self, stage *of, const work *done, const device *on, uint64_t ns, uint64_t bytes)
{
    rate_add(&of->ns[on->index], ns, bytes);
    for (guint i = of->factory->inputs; i < of->factory->ports->len; i++) {
        const vsp_table *made = done->tables[i];
        rate_add(&self->table_bytes[PORT(of->factory, i)->index], layout_bytes(made->layout, made->rows, made->events),
                 bytes);
    }
}

device_set executor_ready_for(const executor *self, const segment *one)
{
    device_set found = 0;

    for (unsigned i = 0; i < one->count; i++) {
        const stage *member = &self->stages[one->factories[i]->index];
        if (!member->is_compiled)
            return 0;
        found |= member->ready & member->factory->devices.left;
    }
    return found & ~DEVICE_BIT(CPU_DEVICE);
}

device_set executor_accelerators(const executor *self)
{
    device_set found = 0;

    for (guint i = 0; self->plan->runtime->count > 1 && i < self->round->segments.all->len; i++) {
        const segment *one = SEGMENT(self->round, i);
        if (one->scope && one->devices & ~found & ~DEVICE_BIT(CPU_DEVICE))
            found |= one->devices & executor_ready_for(self, one);
    }
    return found & ~self->retired;
}

void executor_send_ahead(const executor *self, vsp_payload *payload)
{
    for (guint i = 0; i < self->plan->order->len; i++) {
        const factory *reader = FACTORY(self->plan, i);
        device_set likely = factory_places(reader);
        if (likely & (likely - 1) || !(likely & self->stages[i].ready & ~DEVICE_BIT(CPU_DEVICE)))
            continue;
        for (unsigned k = 0; k < reader->inputs; k++) {
            if (PORT(reader, k)->condition == payload->of) {
                starpu_data_prefetch_on_node(payload->tables[PORT(reader, k)->index]->handle,
                                             self->plan->runtime->devices[__builtin_ctz(likely)].node, 1);
            }
        }
    }
}
