/* The sizer is given the costs of a made-up job, and the size that it settles on is compared with what the job's own
 * figures call for. A task should take 3 ms on the CPU and 4 ms with an accelerator, and a batch fit 3 MiB of cache,
 * or up to 6 MiB if it would take under 1 ms. */
#include "pipeline/batch_sizer.h"
#include "support/test.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20
};

typedef struct {
    uint64_t event_bytes;
    double ns_per_byte;
    uint64_t expansion; /* all of a batch's bytes for each of the source's */
    uint64_t launch_ns; /* if it runs on a device: what a batch takes however small it is */
    uint64_t fold_bytes;
} model;

static const double plenty = 4e9;

/* As the reader does, it takes whole events until the batch has reached the limit. */
static batch_load next_batch(const batch_sizer *sizer, const model *job)
{
    const uint64_t events = MAX((sizer_limit(sizer, false) + job->event_bytes - 1) / job->event_bytes, 1);
    const uint64_t bytes = events * job->event_bytes;
    const uint64_t ns = job->launch_ns + (uint64_t)((double)bytes * job->ns_per_byte);

    return (batch_load){bytes,      bytes * job->expansion, .fixed_bytes = job->fold_bytes,      .ns = ns,
                        .tasks = 1, .all_tasks = 1,         .device_ns = job->launch_ns ? ns : 0};
}

static batch_load run_batches(batch_sizer *sizer, const model *job, int count)
{
    for (int i = 0; i < count; i++) {
        const batch_load load = next_batch(sizer, job);
        sizer_learn(sizer, &load);
    }
    return next_batch(sizer, job);
}

static batch_load settle(sizer_kind kind, const model *job)
{
    batch_sizer sizer;

    sizer_init(&sizer, kind, plenty);
    return run_batches(&sizer, job, 60);
}

static void assert_near(uint64_t value, double expected)
{
    g_assert_cmpfloat_with_epsilon((double)value, expected, 0.05 * expected);
}

TEST("/batch-sizer/the-first-batch-has-one-event")
{
    batch_sizer sizer;

    sizer_init(&sizer, SIZE_FOR_CORES, plenty);
    g_assert_cmpuint(next_batch(&sizer, &(model){100, 1, 1}).source_bytes, ==, 100);
}

TEST("/batch-sizer/slow-work-is-sized-by-time")
{
    assert_near(settle(SIZE_FOR_CORES, &(model){100, 100, 2}).ns, 3e6);
    assert_near(settle(SIZE_FOR_DEVICE_ON_CORES, &(model){100, 100, 2}).ns, 4e6);
}

TEST("/batch-sizer/fast-work-is-sized-by-the-cache")
{
    assert_near(settle(SIZE_FOR_CORES, &(model){100, 0.001, 4}).all_bytes, 6 * MIB);
    assert_near(settle(SIZE_FOR_CORES, &(model){100, 2, 4}).all_bytes, 3 * MIB);
    assert_near(settle(SIZE_FOR_GPU, &(model){100, 0.001, 4}).all_bytes, 128 * MIB);
}

TEST("/batch-sizer/a-gpus-batches-keep-one-size-while-their-times-vary")
{
    batch_sizer sizer;

    sizer_init(&sizer, SIZE_FOR_GPU, plenty);

    const uint64_t settled = run_batches(&sizer, &(model){128, 1, 2}, 40).source_bytes;
    for (int i = 0; i < 200; i++) {
        const model job = {128, g_test_rand_double_range(0.97, 1.3), 2};
        g_assert_cmpuint(run_batches(&sizer, &job, 1).source_bytes, ==, settled);
    }
}

TEST("/batch-sizer/a-slow-launch-does-not-shrink-batches")
{
    const batch_load load = settle(SIZE_FOR_DEVICE_ON_CORES, &(model){100, 100, 2, .launch_ns = 20000000});

    /* The launch alone is five times what a task should take. It ends up a small part of a large batch. */
    g_assert_cmpuint(load.ns, >, 7 * 20000000);
}

TEST("/batch-sizer/a-stall-does-not-hide-a-slow-launch-for-good")
{
    const model job = {100, 1, 2, .launch_ns = 10000000};

    for (int before = 0; before < 8; before++) {
        batch_sizer sizer;

        sizer_init(&sizer, SIZE_FOR_GPU, plenty);
        batch_load stalled = run_batches(&sizer, &job, before);
        stalled.device_ns = stalled.ns += 1000000000;
        sizer_learn(&sizer, &stalled);
        g_assert_cmpuint(run_batches(&sizer, &job, 30).source_bytes, >, 100 * job.event_bytes);
    }
}

TEST("/batch-sizer/waits-for-other-streams-do-not-hide-a-slow-launch")
{
    for (int round = 0; round < 300; round++) {
        model job = {32, 1, 2, .launch_ns = 30000000};
        batch_sizer sizer;

        sizer_init(&sizer, SIZE_FOR_GPU, plenty);
        run_batches(&sizer, &job, 1);
        for (int i = 0; i < 100; i++) {
            job.launch_ns = (uint64_t)g_test_rand_double_range(6e7, 1.4e8);
            run_batches(&sizer, &job, 1);
        }
        g_assert_cmpuint(next_batch(&sizer, &job).source_bytes, >, 100 * job.event_bytes);
    }
}

TEST("/batch-sizer/events-that-outlast-a-task-stay-few-to-a-batch")
{
    const model job = {100, 100000, 2, .launch_ns = 1000};
    batch_sizer sizer;

    sizer_init(&sizer, SIZE_FOR_DEVICE_ON_CORES, plenty);
    run_batches(&sizer, &job, 10);
    for (int i = 0; i < 100; i++)
        g_assert_cmpuint(run_batches(&sizer, &job, 1).source_bytes, <=, 2 * job.event_bytes);
}

TEST("/batch-sizer/large-folds-keep-batches-large")
{
    assert_near(settle(SIZE_FOR_CORES, &(model){100, 1000, 1, .fold_bytes = 8 * MIB}).source_bytes, 4 * MIB);
}

TEST("/batch-sizer/a-batch-that-was-split-halves-the-next")
{
    const model job = {100, 0.001, 2};
    batch_sizer sizer;

    sizer_init(&sizer, SIZE_FOR_DEVICE_ON_CORES, plenty);
    batch_load load = run_batches(&sizer, &job, 60);
    load.was_split = true;
    sizer_learn(&sizer, &load);
    assert_near(run_batches(&sizer, &job, 60).source_bytes, (double)load.source_bytes / 2);
}

TEST("/batch-sizer/fixed-events-heed-only-the-memory")
{
    batch_sizer sizer;

    sizer_init(&sizer, SIZE_FOR_CORES, plenty);
    run_batches(&sizer, &(model){100, 100, 1}, 20);
    g_assert_cmpuint(sizer_limit(&sizer, true), ==, 1 << 30);
    sizer_init(&sizer, SIZE_FOR_CORES, sizer_budget(64 * MIB, 16));
    run_batches(&sizer, &(model){100, 100, 2}, 20);
    g_assert_cmpuint(sizer_limit(&sizer, true), ==, MIB);
}

TEST("/batch-sizer/only-a-long-graph-waits-for-its-first-batches")
{
    g_assert_cmpint(sizer_patience_us(1, 200), >, 0);
    g_assert_cmpint(sizer_patience_us(1, 5), ==, 0);
    g_assert_cmpint(sizer_patience_us(100, 200), ==, 0);
}

static model random_job(void)
{
    return (model){(uint64_t)g_test_rand_int_range(8, KIB), exp(g_test_rand_double_range(-7, 4)),
                   (uint64_t)g_test_rand_int_range(1, 40)};
}

TEST("/batch-sizer/batches-in-flight-never-outgrow-the-memory")
{
    for (int round = 0; round < 300; round++) {
        const unsigned batches = (unsigned)g_test_rand_int_range(1, 64);
        const uint64_t memory = (uint64_t)g_test_rand_int_range(16, 4096) * MIB;
        model job = random_job();
        batch_sizer sizer;

        job.fold_bytes = g_test_rand_bit() ? (uint64_t)g_test_rand_int_range(0, 512) * MIB : 0;
        sizer_init(&sizer, g_test_rand_bit() ? SIZE_FOR_CORES : SIZE_FOR_GPU, sizer_budget(memory, batches));
        for (int i = 0; i < 40; i++) {
            const uint64_t one_event = job.event_bytes * job.expansion;
            const batch_load load = run_batches(&sizer, &job, 1);
            g_assert_cmpuint((load.all_bytes - one_event) * batches, <=, memory / 2);
        }
    }
}

TEST("/batch-sizer/batches-grow-in-bounded-steps")
{
    for (int round = 0; round < 300; round++) {
        const model job = random_job();
        uint64_t largest = job.event_bytes;
        batch_sizer sizer;

        sizer_init(&sizer, g_test_rand_bit() ? SIZE_FOR_CORES : SIZE_FOR_GPU, plenty);
        for (int i = 0; i < 40; i++) {
            const uint64_t bytes = run_batches(&sizer, &job, 1).source_bytes;
            g_assert_cmpuint(bytes, <=, 8 * largest + job.event_bytes);
            largest = MAX(largest, bytes);
        }
    }
}

TEST("/batch-sizer/it-follows-a-job-whose-costs-change")
{
    for (int round = 0; round < 300; round++) {
        const model before = random_job(), after = random_job();
        batch_sizer sizer;

        sizer_init(&sizer, SIZE_FOR_CORES, plenty);
        run_batches(&sizer, &before, 30);

        const double cached = 3.0 * MIB / (double)after.expansion, in_one_ms = 1e6 / after.ns_per_byte;
        assert_near(run_batches(&sizer, &after, 100).source_bytes,
                    MIN(3 * in_one_ms, CLAMP(in_one_ms, cached, 2 * cached)));
    }
}
