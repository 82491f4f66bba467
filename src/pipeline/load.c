#include "pipeline/load.h"

enum {
    HANDLE_BYTES = 32 << 10, /* about what StarPU keeps for each table */
    /* Payloads, objects and text also stay until a batch has been written, but aren't measured. */
    UNMEASURED_BYTES = 4 << 20
};

static uint64_t kept_by(const batch *ended)
{
    const round_plan *now = ended->round;
    uint64_t bytes = (uint64_t)HANDLE_BYTES * now->tables->len;
    bool has_more = ended->notes->len || !ended->fetched || !ended->source_bytes;

    for (guint i = 0; ended->fetched && i < now->held->len; i++)
        bytes += table_used_bytes(ended->tables[LISTED(now->held, i)->index]);
    for (guint i = 0; !has_more && i < now->tables->len; i++) {
        const vsp_table *table = ended->tables[LISTED(now->tables, i)->index];
        has_more = table->objects || table->texts;
    }
    return bytes + (has_more ? UNMEASURED_BYTES : 0);
}

batch_load load_of(const batch *ended)
{
    const round_plan *now = ended->round;
    batch_load load = {ended->fetched ? ended->source_bytes : 0,
                       .ns = ended->busy_ns,
                       .tasks = ended->task_count,
                       .all_tasks = now->tasks,
                       .device_ns = ended->device_ns,
                       .was_split = ended->was_split,
                       .kept_bytes = kept_by(ended)};
    uint64_t largest = 0;

    for (guint i = 0; load.source_bytes && i < now->tables->len; i++) {
        const plan_table *which = LISTED(now->tables, i);
        const vsp_table *table = ended->tables[which->index];
        const uint64_t bytes = table_used_bytes(table);
        /* A fold's first part is there in any batch. Those of further runs grow with the batch. */
        const uint64_t fixed = which->is_part ? bytes / MAX(table->events, 1) : 0;
        load.fixed_bytes += fixed;
        load.all_bytes += bytes - fixed;
        /* On the CPU, a segment's scratch tables take turns in the same memory, so only the largest counts. */
        if (!load.device_ns && segment_is_scratch(&now->segments, which)) {
            load.shared_bytes += MIN(bytes, largest);
            largest = MAX(largest, bytes);
        }
    }
    return load;
}
