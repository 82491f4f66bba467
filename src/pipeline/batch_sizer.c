#include "pipeline/batch_sizer.h"

#include <float.h>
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
    TELLING_COMPARISONS = 3,
    MOST_WAITING = 4, /* waits for other streams make a batch's time up to this many times its own */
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

/* Batches that are much larger than the quickest tell how much of its time was work. But a batch's time also has its
 * waits for other streams, and any stall. Those only add, so the best of several counts. */
static void compare_with_quickest(batch_sizer *self, double bytes, double ns)
{
    if (self->quickest_ns <= 0 || ns < self->quickest_ns) {
        self->quickest_ns = ns;
        self->quickest_bytes = bytes;
    } else if (bytes >= GROWTH * self->quickest_bytes) {
        const double ns_per_byte = (ns - self->quickest_ns) / (bytes - self->quickest_bytes);
        self->least_ns_per_byte = self->compared++ ? MIN(self->least_ns_per_byte, ns_per_byte) : ns_per_byte;
    }
}

/* A device's launches cost the same for any batch, and may by themselves take longer than a task should. Smaller
 * batches would then only be slower, down to one event each. Until their cost is known, batches are large enough to
 * tell it. The work may have become dearer since, so the recent times set a bound. */
static double bytes_worth_launching(const batch_sizer *self, double bytes_per_ns)
{
    double launch_ns = self->quickest_ns, wanted = 2 * GROWTH * self->quickest_bytes;

    if (self->compared >= TELLING_COMPARISONS) {
        launch_ns = MAX(launch_ns - self->least_ns_per_byte * self->quickest_bytes, 0);
        wanted = (WORK_PER_LAUNCH - 1) * launch_ns / MAX(self->least_ns_per_byte, DBL_EPSILON);
    }
    return MIN(wanted, MOST_WAITING * WORK_PER_LAUNCH * launch_ns * bytes_per_ns);
}

static double bytes_in_time(batch_sizer *self, const batch_load *load)
{
    const double bytes_per_ns = self->bytes / MAX(self->ns, 1);
    const double ns = (self->kind == SIZE_FOR_CORES ? CPU_TASK_NS : DEVICE_TASK_NS) * (double)load->tasks;

    if (load->device_ns <= load->ns / 2)
        return ns * bytes_per_ns;
    compare_with_quickest(self, (double)load->source_bytes, (double)load->ns);
    return MAX(ns * bytes_per_ns, bytes_worth_launching(self, bytes_per_ns));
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
        limit = MIN(limit, bytes_in_time(self, load));
    /* Folds cost as much for a small batch as for a large one, so smaller ones would only be slower. */
    limit = MAX(limit, (double)load->fixed_bytes / 2);
    self->target = self->kind == SIZE_FOR_GPU ? steady_size(self->target, limit) : (uint64_t)limit;
}
