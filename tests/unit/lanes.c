/* A made-up machine runs a made-up job on a simulated clock. Each batch goes to the device that it was cut for, and the
 * writer takes them in order. The job's time is compared with what the devices' own speeds allow. */
#include "pipeline/lanes.h"
#include "support/test.h"

enum {
    MIB = 1 << 20,
    MOST_WORKERS = 16
};

typedef struct {
    unsigned workers;
    double ns_per_byte; /* on one of them */
    double launch_ns;   /* that a batch takes however small it is */
    double delay_ns;    /* before a batch can start, without taking a worker */
    bool is_on_cores, refuses;
    double slows_cores; /* by that part, while it is at work */
} model;

typedef struct {
    model devices[3];
    uint64_t bytes, event_bytes;
    double writer_ns_per_byte;
    double stall_ns; /* added to the hundredth batch */
    lane_limits limits;
} job;

typedef struct {
    double ns;
    uint64_t bytes[3], batches[3], largest[3];
    uint64_t most_held, most_waiting;
} outcome;

typedef struct {
    lane_ticket ticket;
    batch_load load;
    double ends;
    bool has_ended;
} simulated_batch;

typedef struct {
    const job *job;
    lanes lanes;
    lane_request request;
    GQueue in_flight;
    double now, written, free_at[3][MOST_WORKERS];
    uint64_t left, number;
    outcome outcome;
} simulation;

static void place(simulation *self, simulated_batch *next, unsigned on)
{
    const model *by = &self->job->devices[on];
    const uint64_t bytes = next->load.source_bytes;
    double *first = self->free_at[on];

    for (unsigned i = 1; i < by->workers; i++)
        first = self->free_at[on][i] < *first ? &self->free_at[on][i] : first;
    next->load.ns = (uint64_t)(by->launch_ns + by->ns_per_byte * (double)bytes);
    if (on == CPU_DEVICE && self->free_at[1][0] > self->now)
        next->load.ns += (uint64_t)(self->job->devices[1].slows_cores * (double)next->load.ns);
    next->load.device_ns = on == CPU_DEVICE ? 0 : next->load.ns;
    *first = MAX(*first, self->now + by->delay_ns) + (double)next->load.ns;
    next->ends = *first + (++self->number == 100 ? self->job->stall_ns : 0);
    self->outcome.bytes[on] += bytes;
    self->outcome.batches[on]++;
    self->outcome.largest[on] = MAX(self->outcome.largest[on], bytes);
}

static void read_batches(simulation *self)
{
    const uint64_t event = self->job->event_bytes;
    const simulated_batch *oldest = g_queue_peek_head(&self->in_flight);
    lane_ticket ticket;

    self->request.now_ns = (uint64_t)self->now;
    self->request.writer_waits = oldest && !oldest->has_ended;
    if (!lanes_want_batches(&self->lanes, &self->request))
        return;
    while (self->left && lanes_enter(&self->lanes, &self->request, &ticket)) {
        const uint64_t bytes = MIN(MAX((ticket.limit + event - 1) / event, 1) * event, self->left);
        simulated_batch *next = g_new(simulated_batch, 1);
        *next = (simulated_batch){ticket, {bytes, 4 * bytes, .tasks = 1, .all_tasks = 1, .kept_bytes = bytes + 65536}};
        place(self, next, self->job->devices[ticket.lane].refuses ? CPU_DEVICE : ticket.lane);
        g_queue_push_tail(&self->in_flight, next);
        self->left -= bytes;
        self->outcome.most_held = MAX(self->outcome.most_held, self->in_flight.length);
    }
}

/* Goes on to the next end of a batch, or of its writing. */
static void advance(simulation *self)
{
    const simulated_batch *oldest = g_queue_peek_head(&self->in_flight);
    const double written =
        MAX(self->written, oldest->ends) + self->job->writer_ns_per_byte * (double)oldest->load.source_bytes;
    simulated_batch *first = NULL;
    uint64_t waiting = 0;

    for (const GList *link = self->in_flight.head; link; link = link->next) {
        simulated_batch *one = link->data;
        waiting += one->has_ended ? one->load.kept_bytes : 0;
        first = !one->has_ended && (!first || one->ends < first->ends) ? one : first;
    }
    self->outcome.most_waiting = MAX(self->outcome.most_waiting, waiting);
    if (first && (!oldest->has_ended || first->ends < written)) {
        self->now = first->ends;
        first->has_ended = true;
        lanes_end(&self->lanes, &first->ticket, &first->load, (uint64_t)self->now);
        return;
    }
    self->now = self->written = written;
    lanes_leave(&self->lanes, &oldest->ticket);
    g_free(g_queue_pop_head(&self->in_flight));
}

static outcome simulate(const job *given)
{
    g_autofree simulation *self = g_new0(simulation, 1);
    device devices[3] = {0};
    unsigned count = 0;

    for (; count < 3 && given->devices[count].workers; count++) {
        devices[count].workers = given->devices[count].workers;
        devices[count].is_cpu = !count || given->devices[count].is_on_cores;
        devices[count].memory = (uint64_t)64 << 30;
    }
    lanes_init(&self->lanes, devices, count, given->limits);
    self->job = given;
    self->left = given->bytes;
    self->request = (lane_request){DEVICE_BIT(count) - 1, DEVICE_BIT(count) - 1, .is_sized = true};
    for (read_batches(self); self->in_flight.length; read_batches(self))
        advance(self);
    g_assert_cmpuint(self->left, ==, 0);
    self->outcome.ns = self->now;
    return self->outcome;
}

static double bytes_per_ns(const model *of)
{
    return of->workers ? of->workers / of->ns_per_byte : 0;
}

/* Against all devices at their full speed throughout. */
static double efficiency(const job *given)
{
    const model *all = given->devices;

    return (double)given->bytes / simulate(given).ns /
           (bytes_per_ns(all) + bytes_per_ns(all + 1) + bytes_per_ns(all + 2));
}

static const model two_cores = {2, 3}, many_cores = {15, 3}, gpu = {2, 0.12, 60e3, 3e6};

TEST("/lanes/cores-alone-are-kept-busy")
{
    g_assert_cmpfloat(efficiency(&(job){{two_cores}, 400 * MIB, 4096}), >, 0.98);
    g_assert_cmpfloat(efficiency(&(job){{many_cores}, 4000ULL * MIB, 4096}), >, 0.98);
}

TEST("/lanes/a-gpu-and-the-cores-add-up-within-a-short-job")
{
    const job both = {{many_cores, gpu}, 6000ULL * MIB, 4096, 0.01};
    const outcome got = simulate(&both);

    g_assert_cmpfloat(got.ns, <, 0.35e9);
    g_assert_cmpfloat(efficiency(&both), >, 0.88);
    g_assert_cmpuint(got.largest[1], >, 8 * got.largest[CPU_DEVICE]);
}

TEST("/lanes/unequal-accelerators-each-get-their-own-size-and-share")
{
    const job all = {{two_cores, gpu, {1, 1.2, 60e3, 1e6}}, 16000ULL * MIB, 4096};
    const outcome got = simulate(&all);

    g_assert_cmpfloat(efficiency(&all), >, 0.9);
    g_assert_cmpuint(got.bytes[1] / got.batches[1], >, 3 * got.bytes[2] / got.batches[2]);
    g_assert_cmpfloat_with_epsilon((double)got.bytes[1] / (double)got.bytes[2], 20, 3);
}

TEST("/lanes/a-device-of-any-speed-costs-little")
{
    for (int round = 0; round < 60; round++) {
        const model device = {1, 3 * exp(g_test_rand_double_range(-3, 5)), g_test_rand_double_range(2e4, 2e6),
                              .is_on_cores = g_test_rand_bit(), .refuses = round % 10 == 0};
        const job with = {{two_cores, device}, 800 * MIB, 4096};
        g_assert_cmpfloat(simulate(&with).ns, <, 1.03 * (double)with.bytes / bytes_per_ns(&two_cores));
    }
}

TEST("/lanes/a-slow-device-on-the-cores-is-seldom-tried")
{
    const model device = {1, 20, 1e6, .is_on_cores = true};
    const outcome got = simulate(&(job){{two_cores, device}, 800 * MIB, 4096});

    g_assert_cmpuint(got.batches[1], >, 2);
    g_assert_cmpfloat((double)got.batches[1] * device.launch_ns + (double)got.bytes[1] * device.ns_per_byte, <,
                      0.03 * got.ns);
}

TEST("/lanes/a-device-that-takes-more-from-the-cores-than-it-gives-is-rested")
{
    const job with = {{{8, 3}, {1, 2, 1e5, .is_on_cores = true, .slows_cores = 1}}, 3200ULL * MIB, 4096};

    g_assert_cmpfloat(simulate(&with).ns, <, 1.05 * (double)with.bytes / bytes_per_ns(with.devices));
}

TEST("/lanes/cores-rest-where-a-gpu-would-wait-for-each-of-their-events")
{
    g_assert_cmpfloat(efficiency(&(job){{{2, 1e8}, {1, 1e5, 60e3}}, 20000, 1}), >, 0.85);
}

TEST("/lanes/others-get-past-a-slow-batch-within-the-memory")
{
    const outcome brief = simulate(&(job){{two_cores}, 200 * MIB, 4096, .stall_ns = 25e6});
    const outcome lasting = simulate(&(job){{two_cores}, 200 * MIB, 4096, .stall_ns = 1e9});

    g_assert_cmpfloat(brief.ns, <, simulate(&(job){{two_cores}, 200 * MIB, 4096}).ns + 3e6);
    g_assert_cmpuint(lasting.most_waiting, <, 26 * MIB);
}

TEST("/lanes/a-slow-writer-gets-no-more-batches-to-hold")
{
    g_assert_cmpuint(simulate(&(job){{two_cores}, 200 * MIB, 4096, 10}).most_held, ==, 6);
}

TEST("/lanes/in-flight-is-the-most-under-way")
{
    for (unsigned most = 1; most < 100; most += most) {
        const job alone = {{two_cores}, 200 * MIB, 4096, .stall_ns = 1e9, .limits = {most}};
        const job both = {{two_cores, gpu}, 2000 * MIB, 4096, .stall_ns = 1e9, .limits = {most}};
        g_assert_cmpuint(simulate(&alone).most_held, ==, most);
        g_assert_cmpuint(simulate(&both).most_held, <=, most);
    }
}

TEST("/lanes/a-small-device-makes-only-its-own-batches-small")
{
    const outcome got = simulate(&(job){{two_cores, gpu}, 200 * MIB, 4096, .limits = {.device_memory = 16 * MIB}});

    g_assert_cmpuint(4 * (got.largest[1] - 4096), <=, 16 * MIB / 16);
    g_assert_cmpuint(4 * got.largest[CPU_DEVICE], >=, 3 * MIB);
}
