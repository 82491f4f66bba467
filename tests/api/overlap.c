/* Several jobs at once on one runtime. test_overlap.py runs each test in a process of its own. */
#include <vesper.h>

VSP_TABLE(number, (int64_t, n));

VSP_KERNEL(multiply, IN(number, numbers), OUT_LIKE(number, products, numbers), PARAM(int64_t, by, 1))
{
    VSP_FOR_ROWS(i, numbers)
        products.n[i] = by * numbers.n[i];
}

#ifndef VSP_DEVICE
#include <stdatomic.h>
#include <string.h>

#include "support/test.h"

enum {
    JOBS = 4,
    EVENTS = 3000
};

static vsp_runtime *runtime;
static atomic_bool is_held, may_go;

/* Keeps its worker until the test lets it go. */
VSP_HOST_FACTORY(hold, IN(number, numbers), OUT_EVENT(number, products))
{
    is_held = true;
    while (!may_go)
        g_usleep(1000);
    products.n[0] = numbers.n[0];
}

static void succeeded(bool result, vsp_error **error)
{
    if (!result)
        g_error("%s", vsp_error_message(*error));
}

static void start_runtime(const char *keys)
{
    const char *on = g_getenv("VESPER_TEST_ON");
    g_autofree char *text =
        g_strdup_printf("[job]\nworkers = cpu=2%s%s%s\n%s", on ? "," : "", on ? on : "", on ? "=1" : "", keys);
    vsp_error *error = NULL;
    vsp_job *job = vsp_job_parse(text, &error);

    succeeded(job && (runtime = vsp_runtime_start(job, &error)), &error);
    vsp_job_free(job);
}

static void stop_runtime(void)
{
    vsp_error *error = NULL;

    succeeded(vsp_runtime_stop(runtime, &error), &error);
}

/* A job whose event e has the one number e, which comes back multiplied. */
typedef struct {
    int64_t by;
    atomic_uint received;
    vsp_plan *plan;
    vsp_run *run;
} tenant;

static bool check_products(const vsp_table *events, const vsp_table *const *tables, void *data,
                           vsp_error **error G_GNUC_UNUSED)
{
    tenant *self = data;
    const int64_t *products = vsp_table_column(tables[0], 0);

    g_assert_cmpuint(vsp_table_rows(tables[0]), ==, vsp_table_events(events));
    for (uint32_t e = 0; e < vsp_table_events(events); e++)
        g_assert_cmpint(products[e], ==, self->by * (self->received + e));
    self->received += vsp_table_events(events);
    return true;
}

static void make_plan(tenant *self, const char *text)
{
    vsp_error *error = NULL;
    vsp_job *job = vsp_job_parse(text, &error);

    succeeded(job && vsp_job_expect(job, "numbers", VSP_SCHEMA(number), &error) &&
                  vsp_job_receive(job, "back", "products", check_products, self, &error) &&
                  (self->plan = vsp_plan_new(job, runtime, &error)),
              &error);
    vsp_job_free(job);
}

static void start_plan(tenant *self)
{
    vsp_error *error = NULL;

    succeeded((self->run = vsp_run_start(self->plan, &error)), &error);
}

/* All these jobs give their factory one name. `more` is further text for the job. */
static void start(tenant *self, int64_t by, const char *more)
{
    const char *on = g_getenv("VESPER_TEST_ON");
    g_autofree char *text = g_strdup_printf("[factory multiply]\nby = %d\non = %s\n%s", (int)by, on ? on : "cpu", more);

    *self = (tenant){by};
    make_plan(self, text);
    start_plan(self);
}

static void push(tenant *self, int64_t event)
{
    vsp_error *error = NULL;

    succeeded(vsp_run_push(self->run, (vsp_event_id){0, 0, (uint64_t)event, VSP_NO_TIME}, &VSP_EVENT_ROWS(1, &event), 1,
                           &error),
              &error);
}

static void push_and_receive(tenant *self, int64_t event)
{
    push(self, event);
    while (self->received <= event)
        g_usleep(200);
}

static void finish(tenant *self, unsigned events)
{
    vsp_error *error = NULL;

    succeeded(vsp_run_finish(self->run, &error), &error);
    g_assert_cmpuint(self->received, ==, events);
    g_assert_cmpuint(vsp_run_count(self->run, VSP_EVENTS_WRITTEN), ==, events);
    vsp_run_free(self->run);
    vsp_plan_free(self->plan);
}

TEST("/overlap/jobs-take-turns-event-by-event")
{
    static const char *const keys[JOBS] = {"", "[job]\nin_flight = 2", "[job]\ndevice_memory = 64 MiB", ""};
    tenant jobs[JOBS];

    start_runtime("");
    for (int i = 0; i < JOBS; i++)
        start(&jobs[i], i + 2, keys[i]);
    for (int64_t event = 0; event < 20; event++) {
        for (int i = 0; i < JOBS; i++)
            push_and_receive(&jobs[i], event);
    }
    for (int i = 0; i < JOBS; i++)
        finish(&jobs[i], 20);
    stop_runtime();
}

static void *run_jobs_with_files(void *data)
{
    const int by = *(int *)data;
    g_autofree char *path = g_strdup_printf("times-%d.csv", by);
    g_autofree char *more = g_strdup_printf("[job]\nbatch = 50\n[sink output]\ntables = products\nfile = %s", path);

    for (int turn = 0; turn < 3; turn++) {
        g_autofree char *text = NULL;
        tenant job;

        start(&job, by + turn, more);
        for (int64_t event = 0; event < EVENTS; event++)
            push(&job, event);
        finish(&job, EVENTS);
        g_assert_true(g_file_get_contents(path, &text, NULL, NULL));

        g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
        const guint count = g_strv_length(lines);
        g_assert_cmpuint(count, >, EVENTS);
        for (int event = 0; event < EVENTS; event++)
            g_assert_cmpint(g_ascii_strtoll(strrchr(lines[count - EVENTS + event], ',') + 1, NULL, 10), ==,
                            (by + turn) * event);
    }
    return NULL;
}

TEST("/overlap/threads-plan-run-and-free-jobs-side-by-side")
{
    int factors[JOBS] = {10, 20, 30, 40};
    GThread *threads[JOBS];

    start_runtime("");
    for (int i = 0; i < JOBS; i++)
        threads[i] = g_thread_new("jobs", run_jobs_with_files, &factors[i]);
    for (int i = 0; i < JOBS; i++)
        g_thread_join(threads[i]);
    stop_runtime();
}

TEST("/overlap/a-job-is-freed-while-anothers-task-runs")
{
    tenant slow = {1}, quick;

    start_runtime("scheduler = eager");
    make_plan(&slow, "[factory hold]");
    start_plan(&slow);
    push(&slow, 0);
    while (!is_held)
        g_usleep(1000);
    start(&quick, 7, "");
    push_and_receive(&quick, 0);
    finish(&quick, 1);
    may_go = true;
    finish(&slow, 1);
    stop_runtime();
}

TEST("/overlap/stopping-one-job-leaves-the-other")
{
    vsp_error *error = NULL;
    tenant stopped, other;

    start_runtime("");
    start(&stopped, 2, "");
    start(&other, 3, "");
    for (int64_t event = 0; event < EVENTS; event++) {
        push(&stopped, event);
        push(&other, event);
    }
    vsp_run_cancel(stopped.run);
    g_assert_false(vsp_run_finish(stopped.run, &error));
    g_assert_cmpint(vsp_error_get_code(error), ==, VSP_ERROR_STOPPED);
    vsp_error_free(error);
    vsp_run_free(stopped.run);
    vsp_plan_free(stopped.plan);
    push_and_receive(&other, EVENTS);
    finish(&other, EVENTS + 1);
    stop_runtime();
}

TEST("/overlap/a-resource-is-one-for-all-jobs")
{
    tenant slow = {1}, waiting;

    start_runtime("scheduler = eager");
    make_plan(&slow, "[factory hold]\nresources = library");
    start_plan(&slow);
    push(&slow, 0);
    while (!is_held)
        g_usleep(1000);
    start(&waiting, 7, "resources = library");
    push(&waiting, 0);
    g_usleep(G_USEC_PER_SEC / 2);
    g_assert_cmpuint(waiting.received, ==, 0);
    may_go = true;
    finish(&slow, 1);
    push(&waiting, 1);
    finish(&waiting, 2);
    stop_runtime();
}

/* The stuck job's threads stay, so the runtime isn't stopped. */
TEST("/overlap/a-stuck-job-is-given-up-while-another-works")
{
    const int64_t deadline = g_get_monotonic_time() + (int64_t)120 * G_USEC_PER_SEC;
    tenant stuck = {1}, busy;
    int64_t events = 0;

    start_runtime("scheduler = eager");
    make_plan(&stuck, "[job]\noverdue_seconds = 2\n[factory hold]");
    start_plan(&stuck);
    push(&stuck, 0);
    while (!is_held)
        g_usleep(1000);
    start(&busy, 7, "");
    vsp_run_cancel(stuck.run);
    while (!vsp_run_wait(stuck.run, 0.01)) {
        g_assert_cmpint(g_get_monotonic_time(), <, deadline);
        push_and_receive(&busy, events++);
    }
    g_assert_true(vsp_run_is_abandoned(stuck.run));
    finish(&busy, (unsigned)events);
}

TEST("/overlap/a-trace-has-one-job-at-a-time")
{
    vsp_error *error = NULL;
    tenant first, second = {1};

    start_runtime("trace = trace");
    start(&first, 2, "");
    make_plan(&second, "[factory multiply]");
    g_assert_null(vsp_run_start(second.plan, &error));
    g_assert_nonnull(strstr(vsp_error_message(error), "one at a time while it records a trace"));
    vsp_error_free(error);
    finish(&first, 0);
    start_plan(&second);
    push(&second, 0);
    finish(&second, 1);
    stop_runtime();
}

int main(int argc, char **argv)
{
    return run_tests(argc, argv);
}

#endif
