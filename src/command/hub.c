#include "command/hub.h"

#include "command/buffer.h"
#include "command/compute.h"

command_hub hub = {.generation = 1};

typedef struct {
    void (*chore)(void *);
    void *data;
} order;

static GThreadPool *crews[CREWS];
static _Thread_local bool in_callback;

void hub_chore_done(void)
{
    if (!--hub.chores && hub.stopping)
        g_cond_broadcast(&hub.changed);
}

static void do_chore(void *data, void *which)
{
    g_autofree order *given = data;

    in_callback = which == &crews[CREW_CALLBACKS];
    given->chore(given->data);
    in_callback = false;
    g_mutex_lock(&hub.lock);
    hub_chore_done();
    g_mutex_unlock(&hub.lock);
}

void crew_hire(crew which)
{
    const int sizes[CREWS] = {2, 1, (int)MAX(hub.runtime->count - 1, 1)};

    if (!crews[which])
        crews[which] = g_thread_pool_new(do_chore, &crews[which], sizes[which], true, NULL);
}

void crew_give(crew which, void (*chore)(void *), void *data)
{
    crew_hire(which);
    hub.chores++;
    g_thread_pool_push(crews[which], g_memdup2(&(order){chore, data}, sizeof(order)), NULL);
}

void crew_stand_in(int change)
{
    GThreadPool *pool = crews[CREW_CALLBACKS];

    if (in_callback)
        g_thread_pool_set_max_threads(pool, g_thread_pool_get_max_threads(pool) + change, NULL);
}

bool hub_has(unsigned generation, const char *what, vsp_error **error)
{
    return generation == hub.generation ||
           vsp_error_set(error, VSP_ERROR_USAGE, "%s belongs to another runtime, which has stopped.", what);
}

bool hub_runs(const vsp_runtime *runtime, vsp_error **error)
{
    return (runtime && runtime == hub.runtime) || vsp_error_set(error, VSP_ERROR_USAGE, "that runtime isn't running.");
}

void hub_start(vsp_runtime *runtime)
{
    hub.runtime = runtime;
}

static bool nothing_is_owed(vsp_error **error)
{
    unsigned maps = hub.owed[OWED_UNMAP], events = hub.owed[OWED_COMPLETION];

    if (hub.runtime->plans)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the runtime can't stop: free its runs and plans first.");
    if (maps)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the runtime can't stop: %u map%s not been unmapped.", maps,
                             maps == 1 ? " has" : "s have");
    return !events ||
           vsp_error_set(error, VSP_ERROR_USAGE, "the runtime can't stop: %u user event%s not been completed.", events,
                         events == 1 ? " has" : "s have");
}

/* A callback may still make a user event, and nothing announces that. So it looks again now and then. */
static bool wait_for_quiet(vsp_error **error)
{
    bool quiet;

    hub.stopping = true;
    while ((quiet = nothing_is_owed(error)) && (hub.active.length || hub.chores))
        g_cond_wait_until(&hub.changed, &hub.lock, deadline_after(0.1));
    hub.stopping = false;
    return quiet;
}

bool hub_stop(vsp_error **error)
{
    if (in_callback || starpu_worker_get_id() >= 0)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a callback or a factory can't stop the runtime.");
    g_mutex_lock(&hub.lock);
    if (!wait_for_quiet(error)) {
        g_mutex_unlock(&hub.lock);
        return false;
    }
    hub.generation++;
    g_autoptr(GPtrArray) handles = buffers_retire();
    vsp_runtime *runtime = g_steal_pointer(&hub.runtime);
    vsp_cmd_event *barrier = g_steal_pointer(&hub.barrier);
    g_clear_pointer(&hub.first_failure, vsp_error_free);
    g_mutex_unlock(&hub.lock);

    event_unref(barrier);
    for (crew which = 0; which < CREWS; which++) {
        if (crews[which])
            g_thread_pool_free(g_steal_pointer(&crews[which]), false, true);
    }
    for (guint i = 0; i < handles->len; i++)
        starpu_data_unregister_submit(handles->pdata[i]);
    runtime_stop(runtime);
    codelets_free_all();
    return true;
}
