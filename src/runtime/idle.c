/* A CPU worker is at work, searching for a task, or asleep. A new task wakes one sleeper, unless enough workers are
 * searching. No policy says which worker it has meant a task for, so one that gives up its search while tasks are
 * queued wakes the next that hasn't looked since the last came. A device's worker has to poll, and naps in between. */
#include "runtime/idle.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"
#include "runtime/urgent.h"

enum {
    POLLS_AFTER_TASK = 48,
    POLLS_AFTER_WAKING = 4,
    /* A worker that expects something naps, each time for a small part of what it has waited already, since a source or
     * a deferred task may keep it waiting for hours. */
    NAP_NS = 20000,
    WAIT_PER_NAP = 128,
    WAIT_PER_NAP_WITHOUT_TASK = 16,
    /* Work that nobody announces, such as a program's task for one named worker, waits this long at worst. */
    SLEEP_NS = 20000000
};

typedef struct {
    _Alignas(64) atomic_uint is_asleep;
    atomic_uint looked; /* the value of `changes` when it last found nothing */
} cpu_worker;

static struct {
    cpu_worker of[STARPU_NMAXWORKERS];
    int ids[STARPU_NMAXWORKERS];
    unsigned count;
    atomic_int queued, searching, sleeping; /* the first counts the tasks that they may take */
    atomic_uint changes;                    /* after each, a worker may find a task where it has found none */
} cpus;

static struct {
    _Alignas(64) atomic_uint calls; /* their threads sleep on this */
    atomic_uint sleeping;
    atomic_uint transfers; /* counts the times at which one may have been asked for */
    atomic_int users;
} devices;

static _Thread_local struct {
    bool is_searching, has_napped;
    int polls_left;   /* before it sleeps or naps */
    unsigned changes; /* as they were before its last search */
    unsigned calls, transfers;
    int tasks; /* that it has taken, and that have yet to end */
    long napped_ns;
} own;

static struct starpu_sched_policy policy; /* as StarPU has it */
static bool steals;
static atomic_bool stopping;
static int hook;

static void sleep_on(atomic_uint *word, unsigned value, long ns)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &(struct timespec){0, ns}, NULL, 0);
}

static void wake_on(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static long next_nap_ns(long wait_per_nap)
{
    const long ns = CLAMP(own.napped_ns / wait_per_nap, NAP_NS, SLEEP_NS);

    own.napped_ns += ns;
    return ns;
}

/* Devices */

static void wake_devices(void)
{
    devices.calls++;
    if (devices.sleeping)
        wake_on(&devices.calls);
}

void idle_expect_transfers(void)
{
    devices.transfers++;
    wake_devices();
}

void idle_keep_devices(int change)
{
    if (atomic_fetch_add(&devices.users, change) == 0)
        idle_expect_transfers();
}

static void rest_device(int worker)
{
    const unsigned calls = devices.calls, transfers = devices.transfers;

    if (calls != own.calls)
        own.polls_left = MAX(own.polls_left, POLLS_AFTER_WAKING);
    if (transfers != own.transfers)
        own.napped_ns = 0;
    own.calls = calls;
    own.transfers = transfers;
    if (own.polls_left-- > 0)
        return;
    /* By default Linux adds 50 us to each nap. */
    if (!own.has_napped && starpu_worker_get_type(worker) == STARPU_CUDA_WORKER)
        prctl(PR_SET_TIMERSLACK, (unsigned long)NAP_NS);
    own.has_napped = true;
    devices.sleeping++;
    sleep_on(&devices.calls, calls,
             own.tasks > 0       ? next_nap_ns(WAIT_PER_NAP)
             : devices.users > 0 ? next_nap_ns(WAIT_PER_NAP_WITHOUT_TASK)
                                 : SLEEP_NS);
    devices.sleeping--;
    /* It takes one round to see that a transfer has ended, and another to launch the task. */
    own.polls_left = 1;
}

/* Cores */

/* Whoever ends a worker's sleep counts it as searching. */
static bool end_sleep(cpu_worker *one)
{
    if (!one->is_asleep || !atomic_exchange(&one->is_asleep, false))
        return false;
    cpus.searching++;
    cpus.sleeping--;
    return true;
}

/* Policies that choose among idle workers take the first, so that one is the best guess for a new task. Otherwise it
 * is the one that has looked least lately, so that all have their turn. */
static cpu_worker *choose_sleeper(bool is_first_guess)
{
    const unsigned changes = cpus.changes;
    cpu_worker *chosen = NULL;
    int most_missed = 0;

    for (unsigned i = 0; i < cpus.count && !(chosen && is_first_guess); i++) {
        cpu_worker *one = &cpus.of[cpus.ids[i]];
        const unsigned missed = one->is_asleep ? changes - one->looked : 0;
        if ((int)missed > most_missed) {
            most_missed = (int)missed;
            chosen = one;
        }
    }
    return chosen;
}

static void wake_one(bool is_first_guess)
{
    for (cpu_worker *one; cpus.sleeping > 0 && (one = choose_sleeper(is_first_guess));) {
        if (end_sleep(one)) {
            wake_on(&one->is_asleep);
            return;
        }
    }
}

void idle_wake(void)
{
    cpus.changes++;
    for (unsigned i = 0; i < cpus.count; i++) {
        if (end_sleep(&cpus.of[cpus.ids[i]]))
            wake_on(&cpus.of[cpus.ids[i]].is_asleep);
    }
    idle_expect_transfers();
}

/* Whoever pushes a task counts a change and then looks for sleepers. This does the reverse, so one sees the other. */
static void sleep_core(int worker)
{
    cpu_worker *self = &cpus.of[worker];

    /* Tasks are stolen only from workers that count as busy, and this is how a policy is told that one is. */
    if (steals && policy.push_task_notify)
        policy.push_task_notify(NULL, worker, worker, 0);
    self->looked = own.changes;
    cpus.sleeping++;
    self->is_asleep = true;
    cpus.searching--;
    if (cpus.changes == own.changes) {
        if (cpus.queued > 0)
            wake_one(false);
        sleep_on(&self->is_asleep, true, SLEEP_NS);
    }
    end_sleep(self);
    own.polls_left = POLLS_AFTER_WAKING;
}

static void rest_core(int worker)
{
    if (own.polls_left-- > 0)
        return;
    if (own.is_searching) {
        sleep_core(worker);
        return;
    }
    /* It has taken a task, and waits for the task's data. */
    if (!own.napped_ns)
        idle_expect_transfers();
    nanosleep(&(struct timespec){0, next_nap_ns(WAIT_PER_NAP)}, NULL);
    own.polls_left = POLLS_AFTER_WAKING;
}

/* StarPU's hooks */

static bool is_core(int worker)
{
    return starpu_worker_get_type(worker) == STARPU_CPU_WORKER;
}

static unsigned maybe_rest(void *data G_GNUC_UNUSED)
{
    const int worker = starpu_worker_get_id();

    if (worker >= 0 && !stopping && !starpu_task_get_current())
        (is_core(worker) ? rest_core : rest_device)(worker);
    return 1;
}

static bool suits_cores(struct starpu_task *task)
{
    return task->where & STARPU_CPU && (!task->cl->can_execute || task->cl->can_execute((unsigned)*cpus.ids, task, 0));
}

static bool suits_devices(struct starpu_task *task)
{
    for (unsigned i = 0; task->where != STARPU_CPU && i < starpu_worker_get_count(); i++) {
        if (!is_core((int)i) && starpu_worker_can_execute_task_first_impl(i, task, NULL))
            return true;
    }
    return false;
}

static int push_task(struct starpu_task *task)
{
    /* Once pushed, the task may be gone. */
    const bool for_cores = suits_cores(task), for_devices = suits_devices(task);

    cpus.queued += for_cores;

    const int status = task_is_urgent(task) ? urgent_push(task) : policy.push_task(task);
    if (status)
        cpus.queued -= for_cores;
    if (for_cores) {
        cpus.changes++;
        if (cpus.queued > cpus.searching)
            wake_one(true);
    }
    if (for_devices)
        wake_devices();
    return status;
}

static void note_search(bool has_found)
{
    if (own.is_searching == has_found)
        cpus.searching += has_found ? -1 : 1;
    own.is_searching = !has_found;
}

static struct starpu_task *pop_task(unsigned context)
{
    const bool on_core = is_core(starpu_worker_get_id());

    if (on_core)
        own.changes = cpus.changes;

    struct starpu_task *task = on_core ? urgent_pop() : NULL;
    task = task ? task : policy.pop_task(context);
    if (on_core)
        note_search(task != NULL);
    if (!task)
        return NULL;
    own.polls_left = POLLS_AFTER_TASK;
    own.napped_ns = 0;
    own.tasks += !on_core;
    cpus.queued -= suits_cores(task);
    if (cpus.queued > cpus.searching) {
        /* The rest of this worker's queue may be stolen from here on. */
        cpus.changes += steals;
        wake_one(false);
    }
    return task;
}

/* The policy counts the tasks that it has been given, so it mustn't hear of urgent ones as they begin or end. */
static void begin_task(struct starpu_task *task, unsigned context)
{
    if (!task_is_urgent(task))
        policy.pre_exec_hook(task, context);
}

/* On a device, the transfers of its outputs come next. */
static void end_task(struct starpu_task *task, unsigned context)
{
    own.tasks -= own.tasks > 0;
    own.napped_ns = 0;
    if (policy.post_exec_hook && !task_is_urgent(task))
        policy.post_exec_hook(task, context);
}

void idle_start(void)
{
    struct starpu_sched_policy *in_use = starpu_sched_get_sched_policy_in_ctx(0);

    stopping = false;
    cpus.count = starpu_worker_get_ids_by_type(STARPU_CPU_WORKER, cpus.ids, STARPU_NMAXWORKERS);
    cpus.queued = cpus.searching = 0;
    policy = *in_use;
    steals = g_str_has_suffix(policy.policy_name, "ws");
    in_use->pre_exec_hook = policy.pre_exec_hook ? begin_task : NULL;
    in_use->post_exec_hook = end_task;
    in_use->push_task = push_task;
    /* The workers are calling this one already. */
    __atomic_store_n(&in_use->pop_task, pop_task, __ATOMIC_RELEASE);
    hook = starpu_progression_hook_register(maybe_rest, NULL);
}

void idle_stop(void)
{
    stopping = true;
    idle_wake();
    starpu_progression_hook_deregister(hook);
}
