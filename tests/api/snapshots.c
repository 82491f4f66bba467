/* Snapshots of a running job. test_snapshots.py runs each test in a process of its own. */
#include <vesper.h>

VSP_TABLE(number, (int64_t, n));
VSP_TABLE(wide_total, (vsp_compact_sum, n));
VSP_TABLE(total, (double, n));

#ifndef VSP_DEVICE
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include <vesper/monitor.h>

#include "support/test.h"

static atomic_uint finishes;

VSP_HOST_FACTORY(finish_with_state, IN(number, sums), STATE(int, calls), OUT_EVENT(number, self))
{
    finishes++;
    self.n[0] = sums.n[0] + ++*calls;
}

VSP_HOST_FACTORY(add_with_state, IN(number, numbers), FOLD(number, sums, 1), FINISH(finish_with_state))
{
    vsp_atomic_add(&sums.n[0], numbers.n[0]);
}

VSP_HOST_FACTORY(finish_unless_empty, IN(total, sums), OUT_EVENT(total, self))
{
    if (sums.n[0] == 0)
        vsp_fail_here("there is nothing to divide by.");
    self.n[0] = 1 / sums.n[0];
}

/* Its terms are too far apart for one compact sum. */
VSP_HOST_FACTORY(add_powers, IN(number, numbers), FOLD(wide_total, sums, 1), FINISH(finish_unless_empty))
{
    vsp_compact_sum_add(&sums.n[0], numbers.n[0] == 3 ? -0x1p300 : numbers.n[0] == 1 ? 0x1p300 : 4);
}

static vsp_runtime *runtime;
static vsp_plan *plan;
static atomic_bool is_held, may_go;

static bool hold_event_four(const vsp_table *events, const vsp_table *const *tables G_GNUC_UNUSED,
                            void *data G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    is_held = *(const uint64_t *)vsp_table_column(events, 2) == 4;
    while (is_held && !may_go)
        g_usleep(1000);
    return true;
}

static bool ignore(const vsp_table *events G_GNUC_UNUSED, const vsp_table *const *tables G_GNUC_UNUSED,
                   void *data G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    return true;
}

static void make_plan(void)
{
    vsp_error *error = NULL;
    vsp_job *job = vsp_job_parse("[job]\nworkers = cpu=2\nbatch = 1\n[factory counted]\ntype = add_with_state\n"
                                 "[factory inverse]\ntype = add_powers\n",
                                 &error);

    if (!job || !vsp_job_expect(job, "numbers", VSP_SCHEMA(number), &error) ||
        !vsp_job_receive(job, "slow", "numbers", hold_event_four, NULL, &error) ||
        !vsp_job_receive(job, "results", "counted; inverse", ignore, NULL, &error) ||
        !(runtime = vsp_runtime_start(job, &error)) || !(plan = vsp_plan_new(job, runtime, &error)))
        g_error("%s", vsp_error_message(error));
    vsp_job_free(job);
}

static void end(vsp_run *run)
{
    vsp_run_free(run);
    vsp_plan_free(plan);
    g_assert_true(vsp_runtime_stop(runtime, NULL));
}

static void check_refused(vsp_run *run, const char *words)
{
    vsp_error *error = NULL;

    g_assert_null(vsp_run_snapshot(run, NULL, VSP_SPAN_TOTAL, &error));
    g_assert_nonnull(strstr(vsp_error_message(error), words));
    vsp_error_free(error);
}

static void check_tables(vsp_run *run, vsp_snapshot_span span, const char *sums, const char *inverse)
{
    vsp_snapshot *taken = vsp_run_snapshot(run, NULL, span, NULL);
    g_autofree char *first = vsp_snapshot_csv(taken, 0), *second = vsp_snapshot_csv(taken, 1);

    g_assert_cmpstr(vsp_table_schema(vsp_snapshot_table(taken, 0))->name, ==, "counted.sums");
    g_assert_cmpstr(first, ==, sums);
    g_assert_cmpstr(second, ==, inverse);
    g_assert_null(vsp_snapshot_table(taken, 2));
    vsp_snapshot_free(taken);
}

TEST("/snapshots/wait-for-no-sink-and-leave-no-trace")
{
    make_plan();

    vsp_run *run = vsp_run_start_observed(plan, VSP_NOW, 86400, NULL);
    check_refused(run, "there is nothing to divide by.");
    for (int64_t n = 1; n <= 4; n++)
        g_assert_true(vsp_run_push(run, (vsp_event_id){.number = (uint64_t)n}, &VSP_EVENT_ROWS(1, &n), 1, NULL));
    vsp_run_close(run);
    while (!is_held)
        g_usleep(1000);
    check_tables(run, VSP_SPAN_TOTAL, "run,event,n\n0,0,6\n", "run,event,n\n0,0,0.25\n");
    check_tables(run, VSP_SPAN_RECENT, "run,event,n\n0,0,6\n", "run,event,n\n0,0,0.25\n");
    g_assert_cmpuint(vsp_run_backlog(run), ==, 1);

    may_go = true;
    g_assert_true(vsp_run_finish(run, NULL));
    check_tables(run, VSP_SPAN_TOTAL, "run,event,n\n0,0,10\n", "run,event,n\n0,0,0.125\n");
    g_assert_cmpuint(finishes, ==, 1);
    end(run);
}

TEST("/snapshots/need-an-observed-run")
{
    make_plan();
    g_assert_null(vsp_run_start_observed(plan, VSP_NOW, NAN, NULL));

    vsp_run *run = vsp_run_start(plan, NULL);
    check_refused(run, "vsp_run_start_observed()");
    end(run);
}

int main(int argc, char **argv)
{
    return run_tests(argc, argv);
}

#endif
