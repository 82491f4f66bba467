#include "run/admission.h"

#include "table/pool.h"

static GMutex lock;
static unsigned runs, checked_runs;

static bool is_checked(const job_plan *plan)
{
    return vsp_param_integer(plan->params, "checked");
}

bool admission_enter(const job_plan *plan, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (runs && (tracing() || plan->runtime->ranks))
        return vsp_error_set(
            error, VSP_ERROR_USAGE,
            "the runtime is busy with another job, and runs one at a time %s. Wait for that one's end.",
            tracing() ? "while it records a trace" : "on ranks");
    /* All runs take their tables from one pool. So a run's peak is that of the time for which any has been running, and
     * unused memory is poisoned while any is checked. */
    if (!runs++) {
        pool_reset_peaks();
        pool_set_limits(plan->options.memory, plan->options.device_memory);
    }
    checked_runs += is_checked(plan);
    pool_set_poisoning(checked_runs > 0);
    return true;
}

void admission_leave(const job_plan *plan)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (!--runs)
        pool_set_limits(0, 0);
    checked_runs -= is_checked(plan);
    pool_set_poisoning(checked_runs > 0);
}
