#include "pipeline/lanes.h"

#include <math.h>

enum {
    NO_LANE = LANES,
    /* The bytes that may wait behind a slow batch: for each core, each device on the cores, and each GPU. */
    ALLOWANCE_OF_CORE = 6 << 20,
    ALLOWANCE_OF_DEVICE = 32 << 20,
    ALLOWANCE_OF_GPU = 512 << 20,
    /* A shorter batch may be all latency, and tell nothing of a larger one. */
    TELLING_NS = 4000000,
    /* A lane that fails a trial rests for 4 ^ n times that batch's time, or this one if it is longer. */
    SHORTEST_REST_NS = 1000000,
    MOST_FAILURES = 4,
    /* The cores are timed for this long before a device that runs on them is. */
    UNDISTURBED_NS = 12000000,
    /* The cores rest if a batch takes them this long, and a device is this many times as fast as all of them. */
    OVERLONG_NS = 50000000,
    FAR_FASTER = 8
};

static bool is_gpu(const lane *self)
{
    return self->sizer.kind == SIZE_FOR_GPU;
}

/* Each worker has a batch to work on and one to go on with, one is being read, and one is being written. A GPU's also
 * spend time on being filled, and on the bus. */
static unsigned usual_depth(const lane *self)
{
    return 2 * self->workers + (is_gpu(self) ? 4 : 2);
}

static uint64_t least(uint64_t memory, uint64_t limit)
{
    return limit ? MIN(memory, limit) : memory;
}

void lanes_init(lanes *self, const device *devices, unsigned count, lane_limits limits)
{
    const uint64_t host = least(devices[CPU_DEVICE].memory, limits.host_memory);
    lane *any = &self->of[ANY_DEVICE];
    uint64_t smallest = host;

    *self = (lanes){.devices = count, .most = limits.in_flight};
    for (unsigned i = 0; i < count; i++) {
        lane *one = &self->of[i];
        one->workers = MAX(devices[i].workers, 1);
        one->sizer.kind = i == CPU_DEVICE     ? SIZE_FOR_CORES
                          : devices[i].is_cpu ? SIZE_FOR_DEVICE_ON_CORES
                                              : SIZE_FOR_GPU;
        any->sizer.kind = MAX(any->sizer.kind, one->sizer.kind);
        any->workers += devices[i].workers;
        self->usual += usual_depth(one);
        self->allowance += i == CPU_DEVICE ? (uint64_t)ALLOWANCE_OF_CORE * (one->workers + 1)
                           : is_gpu(one)   ? ALLOWANCE_OF_GPU
                                           : ALLOWANCE_OF_DEVICE;
    }
    self->allowance = MIN(self->allowance, host / 4);

    const unsigned batches = self->most ? self->most : self->usual;
    for (unsigned i = 0; i < count; i++) {
        lane *one = &self->of[i];
        const uint64_t own = i == CPU_DEVICE ? host : least(devices[i].memory, limits.device_memory);
        smallest = MIN(smallest, own);
        sizer_init(&one->sizer, one->sizer.kind,
                   MIN(sizer_budget(host, batches), sizer_budget(own, MIN(usual_depth(one), batches))));
    }
    sizer_init(&any->sizer, any->sizer.kind, sizer_budget(smallest, batches));
}

/* Choosing */

/* Whether each batch is cut for one device. */
static bool is_divided(const lanes *self, const lane_request *request)
{
    return request->is_sized && !request->is_pinned && request->devices & ~DEVICE_BIT(CPU_DEVICE) && self->devices > 1;
}

/* How many cores' work the accelerator does, or NaN if that isn't known. */
static double speed_in_cores(const lanes *self, const lane *of)
{
    const batch_sizer *cores = &self->of[CPU_DEVICE].sizer, *own = &of->sizer;

    if (cores->bytes <= 0 || own->device_ns <= 0)
        return NAN;
    return (cores->ns / cores->bytes * own->bytes - (own->ns - own->device_ns)) / own->device_ns;
}

/* The batches that are on the cores, for the segments that run there, while accelerators have `on_devices`. */
static unsigned depth_on_cores(const lanes *self, const lane *of, unsigned on_devices)
{
    const double ratio = (of->sizer.ns - of->sizer.device_ns) / MAX(of->sizer.device_ns, 1);

    return (unsigned)CLAMP(on_devices * ratio, 0, 2.0 * self->of[CPU_DEVICE].workers);
}

static unsigned depth_of_accelerator(const lanes *self, const lane *of)
{
    if (!of->is_proven)
        return 1;
    /* The job's end waits for what a slow one has queued. */
    if (speed_in_cores(self, of) < 1)
        return of->workers + 1;
    return usual_depth(of) + depth_on_cores(self, of, usual_depth(of));
}

static unsigned depth_of_any(const lanes *self, const lane_request *request)
{
    const lane *any = &self->of[ANY_DEVICE];
    unsigned on_devices = 0;

    if (!request->is_sized || !is_gpu(any))
        return 2 * any->workers + 2;
    for (unsigned i = CPU_DEVICE + 1; i < self->devices; i++)
        on_devices += request->devices & DEVICE_BIT(i) ? usual_depth(&self->of[i]) : 0;
    return MAX(on_devices + depth_on_cores(self, any, on_devices), 1);
}

/* How many of the lane's batches should be running. */
static unsigned depth_of(const lanes *self, unsigned index, const lane_request *request)
{
    const lane *of = &self->of[index];

    if (self->most && !is_divided(self, request))
        return self->most;
    if (index == CPU_DEVICE)
        return usual_depth(of) + (self->most > self->usual ? self->most - self->usual : 0);
    return index == ANY_DEVICE ? depth_of_any(self, request) : depth_of_accelerator(self, of);
}

/* A lane holds more than its depth only to get past a slow batch. More wouldn't help a slow writer. */
static bool has_room(const lanes *self, unsigned index, const lane_request *request, bool for_several)
{
    const lane *of = &self->of[index];
    const bool on_cores = index == CPU_DEVICE || (index == ANY_DEVICE && !request->is_pinned);
    const unsigned depth = depth_of(self, index, request);
    const unsigned wanted = for_several && index == CPU_DEVICE && !self->most ? MAX(of->workers / 2, 2) : 1;

    if (of->running + wanted > depth || (self->most && self->held >= self->most))
        return false;
    if (of->held + wanted <= depth)
        return true;
    return self->waiting < self->allowance &&
           (of->held + wanted <= of->window || (request->writer_waits && (!on_cores || of->running <= of->workers)));
}

/* Accelerators come first. If the source can't keep them busy, the cores are better spent on the source. */
static unsigned choose(const lanes *self, const lane_request *request, bool for_several)
{
    unsigned chosen = NO_LANE;
    bool has_accelerator = false;

    if (!is_divided(self, request)) {
        chosen = request->devices & ~DEVICE_BIT(CPU_DEVICE) ? ANY_DEVICE : CPU_DEVICE;
        return has_room(self, chosen, request, for_several) ? chosen : NO_LANE;
    }
    for (unsigned i = CPU_DEVICE + 1; i < self->devices; i++) {
        const lane *one = &self->of[i];
        if (!(request->ready & DEVICE_BIT(i)) || request->now_ns < one->rests_until_ns)
            continue;
        has_accelerator |= one->is_proven;
        if (has_room(self, i, request, for_several) && (chosen == NO_LANE || one->running < self->of[chosen].running))
            chosen = i;
    }
    if (chosen != NO_LANE || (has_accelerator && request->now_ns < self->of[CPU_DEVICE].rests_until_ns))
        return chosen;
    return has_room(self, CPU_DEVICE, request, for_several) ? CPU_DEVICE : NO_LANE;
}

bool lanes_have_room(const lanes *self, const lane_request *request)
{
    return choose(self, request, false) != NO_LANE;
}

bool lanes_want_batches(const lanes *self, const lane_request *request)
{
    return choose(self, request, true) != NO_LANE;
}

/* Until it has been measured, a GPU can be trusted with a core's batch, and any other device with a part of one. */
static uint64_t limit_of(const lanes *self, unsigned index, const lane_request *request)
{
    const lane *of = &self->of[index];

    if (index == CPU_DEVICE || index == ANY_DEVICE || of->sizer.bytes > 0 || of->failures)
        return sizer_limit(&of->sizer, !request->is_sized);
    return MIN(MAX(of->sizer.target, self->of[CPU_DEVICE].sizer.target / (is_gpu(of) ? 1 : 16)), of->sizer.most);
}

bool lanes_enter(lanes *self, const lane_request *request, lane_ticket *ticket)
{
    const unsigned index = choose(self, request, false);

    if (index == NO_LANE)
        return false;

    lane *chosen = &self->of[index];
    self->held++;
    chosen->running++;
    chosen->held++;
    chosen->window = MAX(chosen->window, chosen->held);
    *ticket = (lane_ticket){index, limit_of(self, index, request)};
    return true;
}

/* Learning */

static void rest(lane *self, uint64_t ns, uint64_t now_ns)
{
    self->rests_until_ns = now_ns + (MAX(ns, SHORTEST_REST_NS) << 2 * self->failures);
    self->failures = MIN(self->failures + 1, MOST_FAILURES);
    self->is_proven = false;
}

static void rest_long(lane *self, uint64_t ns, uint64_t now_ns)
{
    self->failures = MAX(self->failures, MOST_FAILURES - 1);
    rest(self, ns, now_ns);
}

/* The cores' work that a device on the cores adds, less what it takes from their own workers by slowing them down. */
static double gain_in_cores(const lanes *self, const lane *of, double speed)
{
    const lane *cores = &self->of[CPU_DEVICE];
    const double present = cores->sizer.ns / cores->sizer.bytes;
    const double left = of->is_proven && of->cores_undisturbed > 0 ? MIN(of->cores_undisturbed / present, 1) : 1;

    return (speed + cores->workers) * left - cores->workers;
}

/* A trial is too short to show how much a device on the cores disturbs them, so it has to be about as fast as one. */
static bool is_useful(const lanes *self, const lane *of, double speed)
{
    if (is_gpu(of) || isnan(speed))
        return speed >= self->of[CPU_DEVICE].workers / 64.0;
    return gain_in_cores(self, of, speed) >= (of->is_proven ? 0.25 : 0.75);
}

/* The source's bytes that the accelerator would get through in that time. */
static uint64_t bytes_in(const batch_load *load, double ns)
{
    return (uint64_t)((double)load->source_bytes * ns / (double)load->device_ns);
}

static void learn_of_accelerator(lanes *self, const lane_ticket *ticket, const batch_load *load, uint64_t now_ns)
{
    lane *of = &self->of[ticket->lane];
    batch_sizer *sizer = &of->sizer;
    const bool was_full = load->source_bytes >= ticket->limit;

    if (now_ns < of->rests_until_ns)
        return;
    if (!load->device_ns) {
        sizer->target = 0;
        rest(of, load->ns, now_ns);
        return;
    }
    /* A driver may compile in a device's first task, so that one's time tells nothing. */
    if (!of->has_run) {
        of->has_run = true;
        of->rests_until_ns = is_gpu(of) ? 0 : now_ns + UNDISTURBED_NS;
        return;
    }
    /* A trial is judged by itself. */
    if (!of->is_proven)
        sizer->bytes = sizer->ns = sizer->device_ns = 0;
    sizer_learn(sizer, load);

    const double speed = speed_in_cores(self, of);
    const uint64_t next = sizer_limit(sizer, false);
    if (is_useful(self, of, speed)) {
        of->failures = of->is_proven ? 0 : of->failures;
        /* The job's end would wait for a slow device's large batch. */
        sizer->target = speed < 1 ? MIN(next, bytes_in(load, 2 * TELLING_NS)) : next;
        of->is_proven |= !was_full || sizer->target <= 4 * load->source_bytes;
    } else if (!of->is_proven && load->device_ns < TELLING_NS && was_full && next > 3 * load->source_bytes / 2) {
        sizer->target = MIN(next, bytes_in(load, 2 * TELLING_NS));
    } else if (!isnan(speed)) {
        sizer->target = MIN(next, bytes_in(load, TELLING_NS));
        /* A GPU's bad time may be a fluke, and its trials cost the cores nothing. */
        (is_gpu(of) || (!of->is_proven && speed > 0.5) ? rest : rest_long)(of, load->device_ns, now_ns);
    }
}

static void learn_of_cores(lanes *self, const batch_load *load, uint64_t now_ns)
{
    lane *cores = &self->of[CPU_DEVICE];

    sizer_learn(&cores->sizer, load);
    for (lane *one = cores + 1; one < self->of + self->devices; one++) {
        if (now_ns < one->rests_until_ns && !one->running)
            one->cores_undisturbed = cores->sizer.ns / cores->sizer.bytes;
        /* Where one event keeps a core for long, a far faster device would only wait for the cores. */
        if (one->is_proven && load->ns > OVERLONG_NS && load->source_bytes > 4 * cores->sizer.target &&
            speed_in_cores(self, one) > FAR_FASTER * cores->workers)
            rest_long(cores, load->ns, now_ns);
    }
}

void lanes_end(lanes *self, lane_ticket *ticket, const batch_load *load, uint64_t now_ns)
{
    self->of[ticket->lane].running--;
    self->waiting += ticket->kept_bytes = load->kept_bytes;
    if (!load->source_bytes)
        return;
    if (ticket->lane == ANY_DEVICE)
        sizer_learn(&self->of[ANY_DEVICE].sizer, load);
    else if (ticket->lane == CPU_DEVICE)
        learn_of_cores(self, load, now_ns);
    else
        learn_of_accelerator(self, ticket, load, now_ns);
}

void lanes_leave(lanes *self, const lane_ticket *ticket)
{
    self->of[ticket->lane].held--;
    self->held--;
    self->waiting -= ticket->kept_bytes;
}
