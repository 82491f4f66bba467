/* Made-up traces, whose idle time is worked out by hand. Times are in ms. */
#include "trace/trace.h"

#include <unistd.h>
#include <zlib.h>

#include "support/test.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_trace, vsp_trace_free)

enum {
    MS = 1000000,
    HOST = 0,
    GPU = 1 /* its index, and its memory node */
};

#define NONE RECORD_NO_BATCH

static GByteArray *records;
static unsigned texts;

static uint32_t text(const char *chars)
{
    g_byte_array_append(records, (void *)&(record){.kind = RECORD_TEXT, .amount = strlen(chars)}, sizeof(record));
    g_byte_array_append(records, (const void *)chars, strlen(chars));
    return ++texts;
}

static void put(record_kind kind, const char *name, record one)
{
    one.kind = kind;
    one.name = text(name);
    one.begin *= MS;
    one.end *= MS;
    g_byte_array_append(records, (void *)&one, sizeof one);
}

/* put() with the begin, the end, the batch and so on. */
#define PUT(kind, name, ...) put(kind, name, (record){__VA_ARGS__})

/* The GPU's workers are numbered after the cores. */
static void begin_trace(unsigned cores, unsigned streams)
{
    records = g_byte_array_new();
    texts = 0;
    PUT(RECORD_DEVICE, "cpu", .place = HOST);
    if (streams)
        PUT(RECORD_DEVICE, "cuda0", .place = GPU);
    for (unsigned i = 0; i < cores + streams; i++)
        PUT(RECORD_WORKER, i < cores ? "cpu" : "cuda0", .amount = 1, .place = i);
    PUT(RECORD_ON, "", 0);
    PUT(RECORD_SOURCE, "source", 0);
    PUT(RECORD_SINK, "output", 0);
}

static vsp_trace *end_trace(void)
{
    g_autofree char *folder = g_dir_make_tmp("vesper-XXXXXX", NULL),
                    *path = g_build_filename(folder, RECORD_FILE, NULL);

    PUT(RECORD_END, "", 0);
    const record_chunk chunk = {records->len, (uint32_t)crc32_z(0, records->data, records->len)};
    g_byte_array_prepend(records, (const void *)&chunk, sizeof chunk);
    g_byte_array_prepend(records, (void *)&(record_header){RECORD_MAGIC, RECORD_FORMAT}, sizeof(record_header));
    g_assert_true(g_file_set_contents_full(path, (char *)records->data, records->len, 0, 0600, NULL));
    g_byte_array_unref(records);

    vsp_trace *trace = vsp_trace_open(folder, NULL);
    g_assert_true(trace && unlink(path) == 0 && rmdir(folder) == 0);
    for (guint i = 0; i < trace->devices->len; i++) {
        const traced_device *one = DEVICE(trace, i);
        g_assert_cmpuint(one->busy + idle_ns(one->idle), ==, one->workers * trace->ns);
    }
    return trace;
}

/* A batch that takes its slot at `begin`, is read until `submitted`, and gives the slot back at `end`. */
static void batch(uint64_t number, uint64_t begin, uint64_t submitted, uint64_t end)
{
    PUT(RECORD_READ, "source", begin, submitted, number);
    PUT(RECORD_SUBMIT, "submit", submitted, submitted, number);
    PUT(RECORD_BATCH, "", begin, end, number, .amount = 1);
}

static void task(const char *name, uint64_t number, unsigned worker, uint64_t begin, uint64_t end)
{
    PUT(RECORD_TASK, name, begin, end, number, .detail = number + 1, .place = worker);
}

#define assert_idle(trace, device, cause, ms)                                                                          \
    g_assert_cmpuint(DEVICE(trace, device)->idle[cause], ==, (uint64_t)(ms) * MS)

static void assert_finding(const vsp_trace *trace, const char *cause, const char *subject, const char *advice)
{
    g_assert_cmpuint(trace->findings->len, ==, 1);

    const finding *first = trace->findings->pdata[0];
    g_assert_cmpstr(first->cause, ==, cause);
    g_assert_cmpstr(first->subject, ==, subject);
    g_assert_nonnull(strstr(first->advice, advice));
}

TEST("/trace/each-step-of-a-batch-has-its-cause")
{
    begin_trace(0, 1);
    PUT(RECORD_KERNELS, "kernels", 0, 1, NONE);
    batch(0, 1, 10, 400);
    PUT(RECORD_LOAD, "gain", 3, 5, NONE);
    PUT(RECORD_ALLOCATE, "allocate", 10, 14, NONE, .detail = 1, .place = GPU);
    PUT(RECORD_ALLOCATE, "allocate", 12, 18, NONE, .detail = 1, .place = GPU);
    PUT(RECORD_TRANSFER, "hits", 20, 220, 0, .detail = GPU, .place = HOST);
    task("f", 0, 0, 223, 300);
    PUT(RECORD_TRANSFER, "clusters", 300, 340, 0, .detail = HOST, .place = GPU);
    PUT(RECORD_WRITE, "output", 340, 390, 0);
    PUT(RECORD_MERGE, "folds", 390, 400, 0);
    PUT(RECORD_WRITE, "output", 400, 430, NONE);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, GPU, IDLE_START_UP, 1);
    assert_idle(trace, GPU, IDLE_SOURCE, 2 + 5);
    assert_idle(trace, GPU, IDLE_CONDITIONS, 2);
    assert_idle(trace, GPU, IDLE_ALLOCATION, 8);
    assert_idle(trace, GPU, IDLE_LAUNCHES, 2 + 3);
    assert_idle(trace, GPU, IDLE_TRANSFERS, 200 + 40);
    assert_idle(trace, GPU, IDLE_SINK, 50);
    assert_idle(trace, GPU, IDLE_FOLDS, 10);
    assert_idle(trace, GPU, IDLE_END, 30);
    assert_finding(trace, "transfers", "hits", "job.in_flight");
}

TEST("/trace/ready-tasks-that-nobody-begins-are-launches")
{
    begin_trace(1, 0);
    for (unsigned i = 0; i < 10; i++) {
        batch(i, 10 * i, 10 * i, 10 * i + 10);
        task("f", i, 0, 10 * i + 6, 10 * i + 10);
    }

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_LAUNCHES, 60);
    assert_finding(trace, "launches", "cpu", "--batch");
}

TEST("/trace/tasks-queued-for-a-busy-worker-are-scheduling")
{
    begin_trace(2, 0);
    for (unsigned i = 0; i < 4; i++) {
        batch(i, 0, 1, 31 + 30 * i);
        task("f", i, 0, 1 + 30 * i, 31 + 30 * i);
    }

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_SCHEDULING, 90);
    assert_idle(trace, HOST, IDLE_END, 30);
    assert_finding(trace, "scheduling", "cpu", "job.scheduler");
}

TEST("/trace/a-device-that-is-busy-only-with-enqueuing-is-found")
{
    begin_trace(0, 1);
    for (unsigned i = 0; i < 10; i++) {
        batch(i, 10 * i, 10 * i, 10 * i + 10);
        PUT(RECORD_LAUNCH, "launch", 10 * i, 10 * i + 9, i);
        task("f", i, 0, 10 * i, 10 * i + 10);
    }

    g_autoptr(vsp_trace) trace = end_trace();
    assert_finding(trace, "launches", "cuda0", "--batch");
}

TEST("/trace/reading-that-waits-for-memory-is-allocation")
{
    begin_trace(2, 0);
    batch(0, 0, 100, 110);
    PUT(RECORD_ALLOCATE, "allocate", 10, 80, NONE);
    PUT(RECORD_ALLOCATE, "allocate", 85, 95, NONE, .detail = 1);
    task("f", 0, 0, 100, 110);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_ALLOCATION, 2 * 70);
    assert_idle(trace, HOST, IDLE_SOURCE, 2 * 30);
    assert_finding(trace, "allocation", "", "job.memory");
}

TEST("/trace/a-wait-for-cached-kernels-is-start-up")
{
    begin_trace(1, 0);
    PUT(RECORD_KERNELS, "kernels", 0, 100, NONE);
    batch(0, 100, 100, 200);
    task("f", 0, 0, 100, 200);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_START_UP, 100);
    assert_finding(trace, "start_up", "", "job.wait_for_kernels");
}

TEST("/trace/a-slow-checkpoint-is-not-the-sink")
{
    begin_trace(1, 0);
    batch(0, 0, 1, 110);
    task("f", 0, 0, 1, 10);
    PUT(RECORD_CHECKPOINT, "checkpoint", 10, 100, 0);
    PUT(RECORD_WRITE, "output", 100, 110, 0);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_CHECKPOINTS, 90);
    assert_finding(trace, "checkpoints", "", "job.checkpoint_seconds");
}

TEST("/trace/a-slow-close-is-the-jobs-end")
{
    begin_trace(1, 0);
    batch(0, 0, 1, 100);
    task("f", 0, 0, 1, 100);
    PUT(RECORD_WRITE, "output", 100, 200, NONE);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_END, 100);
    assert_finding(trace, "end", "", "faster disk");
}

/* Two slots, of which the older batch is slow. It is the end of a pass only if the reader has said so. */
TEST("/trace/a-slow-batch-holds-the-slots-unless-a-pass-is-ending")
{
    for (int drains = 0; drains < 2; drains++) {
        begin_trace(2, 0);
        batch(0, 0, 0, 100);
        batch(1, 0, 0, 100);
        if (drains)
            PUT(RECORD_DRAIN, "", 1, 1, NONE);
        task("f", 0, 0, 0, 100);
        task("f", 1, 1, 0, 10);
        batch(2, 100, 100, 105);
        task("f", 2, 0, 100, 105);

        g_autoptr(vsp_trace) trace = end_trace();
        assert_idle(trace, HOST, IDLE_SLOTS, drains ? 0 : 90);
        assert_idle(trace, HOST, IDLE_END, drains ? 95 : 5);
        assert_finding(trace, drains ? "end" : "in_flight", "", drains ? "--batch" : "job.in_flight");
    }
}

TEST("/trace/a-busy-device-is-the-cause-only-if-the-idle-one-lacks-its-factory")
{
    for (int shared = 0; shared < 2; shared++) {
        begin_trace(1, 1);
        batch(0, 0, 1, 2);
        task(shared ? "f" : "g", 0, 1, 1, 2);
        for (unsigned i = 1; i <= 4; i++) {
            batch(i, 50 * i - 48, 50 * i - 48, 50 * i + 2);
            task("f", i, 0, 50 * i - 48, 50 * i + 2);
        }

        g_autoptr(vsp_trace) trace = end_trace();
        assert_idle(trace, GPU, shared ? IDLE_SLOTS : IDLE_DEVICE, 150);
        assert_finding(trace, shared ? "in_flight" : "device", shared ? "" : "cpu", shared ? "job.in_flight" : "f.on");
    }
}

TEST("/trace/streams-take-turns-and-fused-factories-are-one-task")
{
    begin_trace(1, 2);
    for (unsigned i = 0; i < 4; i++) {
        batch(i, 40 * i, 40 * i, 40 * i + 40);
        PUT(RECORD_CHORE, "source", 40 * i, 40 * i + 10, i, .place = 0);
        task("f", i, 1 + i % 2, 40 * i + 10, 40 * i + 20);
        task("g", i, 1 + i % 2, 40 * i + 20, 40 * i + 40);
    }

    g_autoptr(vsp_trace) trace = end_trace();
    const traced_device *gpu = DEVICE(trace, GPU);
    g_assert_cmpstr(TRACK(trace, 1)->name, ==, "cuda0_0");
    g_assert_cmpstr(TRACK(trace, 2)->name, ==, "cuda0_1");
    g_assert_cmpuint(gpu->tasks.count, ==, 4);
    g_assert_cmpuint(trace->usual_task, ==, 30 * MS);
    g_assert_cmpuint(gpu->all_idle[IDLE_SOURCE], ==, 40 * MS);
    g_assert_cmpfloat_with_epsilon(device_in_use(trace, gpu), 0.75, 1e-9);
    g_assert_cmpuint(DEVICE(trace, HOST)->for_source, ==, 40 * MS);
    g_assert_cmpuint(NODE(trace, 0)->chores.count, ==, 4);
}

TEST("/trace/time-between-windows-is-nobodys")
{
    begin_trace(1, 0);
    PUT(RECORD_COMMAND, "touch", 0, 10, NONE);
    PUT(RECORD_OFF, "", 50, 50);
    PUT(RECORD_ON, "", 900, 900, .amount = 1);
    PUT(RECORD_COMMAND, "touch", 940, 950, NONE);

    g_autoptr(vsp_trace) trace = end_trace();
    assert_idle(trace, HOST, IDLE_PROGRAM, 80);
    assert_finding(trace, "program", "", "commands");
}

static unsigned below(unsigned limit)
{
    return (unsigned)g_test_rand_int_range(0, (int)limit);
}

/* end_trace() checks that the parts add up. */
TEST("/trace/workers-that-are-half-idle-always-get-a-finding")
{
    for (int round = 0; round < 300; round++) {
        const unsigned cores = 1 + below(3), streams = below(4), longest = 1 + below(60);
        uint64_t free_at[6] = {0}, read = 0, written = 0;

        begin_trace(cores, streams);
        PUT(RECORD_HOLDS, below(2) ? "f" : "unused", .other = text("lock"));
        for (unsigned i = 0; i < 20; i++) {
            const unsigned worker = below(cores + streams);
            const uint64_t opened = read + below(3);
            uint64_t now = read = opened + 3 + below(10);
            if (worker >= cores)
                PUT(RECORD_TRANSFER, "hits", now, now + 2, i, .detail = GPU, .place = HOST);
            now += 2 + below(3);
            now = MAX(now, free_at[worker]);
            task("f", i, worker, now, free_at[worker] = now + below(longest));
            now = MAX(free_at[worker], written);
            PUT(RECORD_WRITE, "output", now, written = now + below(10), i);
            batch(i, opened, read, written);
        }

        g_autoptr(vsp_trace) trace = end_trace();
        g_assert_true(workers_busy(trace) > 0.5 || trace->findings->len);
    }
}
