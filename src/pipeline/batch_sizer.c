#include "pipeline/batch_sizer.h"

#include <math.h>

/* Each batch wakes the reader and the writer, who then take a worker's core, and the batches in flight should last
 * while a payload loads. A device's task has to fill the device. */
enum {
    CPU_TASK_NS = 3000000,
    DEVICE_TASK_NS = 4000000,
    WORTHWHILE_NS = 1000000,
    CPU_ROOM = 6 << 20,
    GPU_ROOM = 128 << 20,
    LARGEST_ROOM = 256 << 20,
    GROWTH = 8,
    WORK_PER_LAUNCH = 8,
    /* Every task costs some microseconds however small its batch, and shares the cache only with its neighbours. So a
     * graph with more than this many has room, and growth, in proportion. */
    FEW_TASKS = 16,
    MOST_GROWTH = 256,
    AWAITED_BATCHES = 3,
    PATIENCE_US = 1000, /* for each task */
    FIRST_GUESS = 4     /* until a batch is measured: its bytes for each of the source's */
};

/* Even a batch of a fixed number of events closes at this size, so that its rows can be counted in 31 bits. */
static const uint64_t largest_batch = (uint64_t)1 << 30;

double sizer_budget(uint64_t memory, unsigned batches)
{
    /* Scratch takes some times the tables' size, and a task may have half of the memory. */
    return (double)memory / MAX(2 * batches, 16);
}

void sizer_init(batch_sizer *self, sizer_kind kind, double budget)
{
    *self = (batch_sizer){kind, .most = (uint64_t)(budget / FIRST_GUESS), .budget = budget};
}

uint64_t sizer_limit(const batch_sizer *self, bool events_are_fixed)
{
    return MIN(events_are_fixed ? largest_batch : self->target, self->most);
}

int64_t sizer_patience_us(uint64_t batch, unsigned all_tasks)
{
    return batch <= AWAITED_BATCHES && all_tasks > FEW_TASKS ? (int64_t)all_tasks * PATIENCE_US : 0;
}

/* It is at most the time of the quickest batch. A much larger one tells how much of that time was work. */
static void estimate_launches(batch_sizer *self, double bytes, double ns)
{
    if (self->quickest_ns <= 0 || ns < self->quickest_ns) {
        self->launch_ns = self->quickest_ns > 0 ? MIN(self->launch_ns, ns) : ns;
        self->quickest_ns = ns;
        self->quickest_bytes = bytes;
    } else if (bytes >= 2 * self->quickest_bytes) {
        const double ns_per_byte = (ns - self->quickest_ns) / (bytes - self->quickest_bytes);
        self->launch_ns = MAX(self->quickest_ns - ns_per_byte * self->quickest_bytes, 0);
    } else {
        /* That one may have been stalled, and have left batches too small to tell again. This lets one grow. */
        self->launch_ns += (self->quickest_ns - self->launch_ns) / WORK_PER_LAUNCH;
    }
}

/* A device's launches cost the same for any batch, and may by themselves take longer than a task should. Smaller
 * batches would then only be slower, down to one event each. */
static double time_for_batch(batch_sizer *self, const batch_load *load)
{
    const double usual = (self->kind == SIZE_FOR_CORES ? CPU_TASK_NS : DEVICE_TASK_NS) * (double)load->tasks;

    if (load->device_ns <= load->ns / 2)
        return usual;
    estimate_launches(self, (double)load->source_bytes, (double)load->ns);
    return MAX(usual, WORK_PER_LAUNCH * self->launch_ns);
}

/* A GPU's memory, pinned memory and recorded launches serve again only for a batch of about the same size. So its
 * size is a power of two, and changes only when it is far off. */
static uint64_t steady_size(uint64_t present, double wanted)
{
    if (wanted > 0.7 * (double)present && wanted < 2 * (double)present)
        return present;
    return wanted < 1 ? 0 : (uint64_t)1 << ilogb(wanted);
}

void sizer_learn(batch_sizer *self, const batch_load *load)
{
    const double memory = 0.75, bytes = (double)load->source_bytes;
    const double length = MAX((double)load->all_tasks / FEW_TASKS, 1);
    const double room = self->kind == SIZE_FOR_GPU ? GPU_ROOM : MIN(CPU_ROOM * length, LARGEST_ROOM);

    if (load->was_split)
        self->budget = MIN(self->budget, (double)load->all_bytes / 2);
    self->most = (uint64_t)(self->budget * bytes / (double)load->all_bytes);
    self->bytes = memory * self->bytes + bytes;
    self->ns = memory * self->ns + (double)load->ns;
    self->device_ns = memory * self->device_ns + (double)load->device_ns;

    double cached = room * bytes / (double)(load->all_bytes - load->shared_bytes);
    /* Half of the room suits the cores' caches better, and will do where a batch is still worth its overhead. */
    if (self->kind == SIZE_FOR_CORES)
        cached = CLAMP(WORTHWHILE_NS * self->bytes / MAX(self->ns, 1), cached / 2, cached);

    double limit = MIN(cached, MIN(GROWTH * length, MOST_GROWTH) * MAX(self->bytes * (1 - memory), bytes));
    if (load->tasks)
        limit = MIN(limit, time_for_batch(self, load) * self->bytes / MAX(self->ns, 1));
    /* Folds cost as much for a small batch as for a large one, so smaller ones would only be slower. */
    limit = MAX(limit, (double)load->fixed_bytes / 2);
    self->target = self->kind == SIZE_FOR_GPU ? steady_size(self->target, limit) : (uint64_t)limit;
}
