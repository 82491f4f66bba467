#include "pipeline/watchdog.h"

#include "exec/activity_text.h"

enum {
    TICKS_PER_LIMIT = 8,
    LENIENCY = 10, /* times the limit: for compiling, and before a device is taken to have faulted */
    NAME_BYTES = 400
};
static const double shortest_tick = 0.01, longest_tick = 0.5, least_for_compiling = 120, last_chance = 1;

/* How long an activity has been seen to go on without a change. */
typedef struct {
    unsigned changes;
    double seconds;
    bool reported;
    bool is_own; /* it is this run's */
} sighting;

/* What one look at the activities has found. */
typedef struct {
    uint64_t oldest_ns[MOST_DEVICES]; /* when each device's oldest task began. Its others wait, and aren't timed */
    bool compiling, may_compile, busy;
    char longest[NAME_BYTES]; /* the activity that has gone on longest. The source counts only if it is alone */
} survey;

struct watchdog {
    pipeline *watched;
    void (*give_up)(void *data, const char *stuck);
    void *data;
    double limit;
    bool fails;      /* overdue work fails the job */
    bool has_failed; /* the watchdog has failed the job */
    bool stopping;   /* the job has failed or been interrupted */
    GHashTable *sightings;
    uint64_t batches; /* submitted plus consumed */
    sighting quiet;   /* since any of the run's work began or ended */

    GThread *thread;
    GMutex lock; /* for `ends` */
    GCond told;
    bool ends;
};

static double limit_for(const watchdog *self, bool may_compile)
{
    return may_compile ? MAX(LENIENCY * self->limit, least_for_compiling) : self->limit;
}

typedef struct {
    const char *name;
    vsp_error_code code;
    uint64_t batch;
    bool may_compile;
} suspect;

static bool is_overdue(const watchdog *self, const sighting *seen, bool may_compile)
{
    return seen->seconds > limit_for(self, may_compile);
}

/* StarPU polls a device that has faulted for ever, and can't be asked whether that is so. */
static void report(watchdog *self, sighting *seen, suspect late)
{
    bool faulted = late.code == VSP_ERROR_DEVICE && seen->seconds > LENIENCY * self->limit;
    vsp_error *error = NULL;

    if (!latch_has_failed(self->watched->exec->errors) && (self->fails || faulted)) {
        if (self->fails)
            vsp_error_set(&error, late.code, "%s: overdue after %g s (job.overdue_seconds).", late.name,
                          limit_for(self, late.may_compile));
        else
            vsp_error_set(&error, late.code,
                          "%s: no answer in %.0f s, so the device is taken to have faulted (job.overdue_seconds).",
                          late.name, seen->seconds);
        self->has_failed = true;
        latch_fail(self->watched->exec->errors, late.batch, error);
    } else if (!seen->reported) {
        vsp_log(VSP_LOG_WARNING, "%s: overdue after %g s (job.overdue_seconds).", late.name,
                limit_for(self, late.may_compile));
    }
    seen->reported = true;
}

/* Another job's work says nothing of this one's, which may be stuck however busy the runtime is. */
static sighting *sight(watchdog *self, activity_entry *one)
{
    sighting *seen = g_hash_table_lookup(self->sightings, one);
    unsigned changes = one->changes;

    if (!seen)
        g_hash_table_insert(self->sightings, one, seen = g_new0(sighting, 1));
    if (seen->changes != changes) {
        const bool is_own = one->last_user == self->watched->exec;
        if (is_own || seen->is_own)
            self->quiet = (sighting){0};
        *seen = (sighting){changes, .is_own = is_own};
    }
    return seen;
}

static bool hold_own(const watchdog *self, activity_entry *one)
{
    if (!activity_hold(one))
        return false;
    if (one->now.exec == self->watched->exec)
        return true;
    activity_let_go(one);
    return false;
}

static bool is_on_device(const activity *what)
{
    return what->on && what->on->kind != KIND_CPU;
}

static void take_survey(watchdog *self, survey *found)
{
    uint64_t earliest = UINT64_MAX;

    for (activity_entry *one = activity_first(); one; one = one->next) {
        sight(self, one);
        if (!hold_own(self, one))
            continue;
        const activity *what = &one->now;
        uint64_t began = what->kind == ACTIVITY_SOURCE ? UINT64_MAX : what->began_ns;
        if (is_on_device(what) && (!found->oldest_ns[what->on->index] || began < found->oldest_ns[what->on->index]))
            found->oldest_ns[what->on->index] = began;
        found->compiling |= what->kind == ACTIVITY_COMPILE;
        found->may_compile |= what->may_compile;
        /* Batches don't wait for a compiler in the background. */
        found->busy |= what->kind != ACTIVITY_SOURCE && what->kind != ACTIVITY_COMPILE;
        if (began <= earliest)
            describe_activity(&(bounded_text){found->longest, sizeof found->longest}, what);
        earliest = MIN(earliest, began);
        activity_let_go(one);
    }
}

/* A source may wait for its data as long as it likes. */
static void time_entry(watchdog *self, activity_entry *one, const survey *all, double elapsed)
{
    if (!hold_own(self, one))
        return;

    const activity *what = &one->now;
    sighting *seen = sight(self, one);
    char name[NAME_BYTES] = "";
    suspect late = {name,
                    what->kind == ACTIVITY_SINK ? VSP_ERROR_SYSTEM
                    : is_on_device(what)        ? VSP_ERROR_DEVICE
                                                : VSP_ERROR_FACTORY,
                    what->on ? what->batch->number : 0, what->may_compile || (is_on_device(what) && all->compiling)};

    if (what->kind != ACTIVITY_SOURCE && (!is_on_device(what) || what->began_ns == all->oldest_ns[what->on->index]))
        seen->seconds += elapsed;
    if (is_overdue(self, seen, late.may_compile))
        describe_activity(&(bounded_text){name, sizeof name}, what);
    activity_let_go(one);
    if (*name)
        report(self, seen, late);
}

/* With no task under way, a batch can only be waiting for StarPU, which polls a copy for ever. */
static bool find_stall(watchdog *self, survey *all, uint64_t *number)
{
    static const char words[] = "a copy between devices, or a task that no worker takes";
    const slots_view seen = slots_look(self->watched->slots);

    if (self->batches != seen.submitted + seen.consumed)
        self->quiet = (sighting){0};
    self->batches = seen.submitted + seen.consumed;
    if (all->busy || seen.submitted == seen.consumed)
        return false;

    bounded_text name = {all->longest, sizeof all->longest, g_strlcpy(all->longest, words, sizeof all->longest)};
    describe_batch(&name, &seen.first, seen.events, seen.phase);
    *number = seen.consumed;
    return true;
}

/* Returns false once it has given the run up. */
static bool look(watchdog *self, double elapsed)
{
    const executor *exec = self->watched->exec;
    survey all = {.longest = "its clean-up"};
    uint64_t number;

    self->quiet.seconds += elapsed;
    take_survey(self, &all);
    for (activity_entry *one = activity_first(); one; one = one->next)
        time_entry(self, one, &all, elapsed);
    if (find_stall(self, &all, &number) && is_overdue(self, &self->quiet, all.compiling))
        report(self, &self->quiet,
               (suspect){all.longest, exec->plan->runtime->count > 1 ? VSP_ERROR_DEVICE : VSP_ERROR_SYSTEM, number,
                         all.compiling});
    if (!self->stopping && (latch_has_failed(exec->errors) || self->watched->reader.interrupted)) {
        self->stopping = true;
        self->quiet.seconds = 0;
    }
    if (!self->stopping || self->quiet.seconds <= last_chance ||
        !(self->has_failed || is_overdue(self, &self->quiet, all.may_compile)))
        return true;
    self->give_up(self->data, all.longest);
    return false;
}

static bool sleep_for(watchdog *self, double seconds)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    int64_t deadline = deadline_after(seconds);

    while (!self->ends && g_cond_wait_until(&self->told, &self->lock, deadline))
        continue;
    return !self->ends;
}

static void *keep_watch(void *data)
{
    watchdog *self = data;
    double tick = CLAMP(self->limit / TICKS_PER_LIMIT, shortest_tick, longest_tick);

    while (sleep_for(self, tick) && look(self, tick))
        continue;
    return NULL;
}

watchdog *watchdog_start(pipeline *watched, void (*give_up)(void *data, const char *stuck), void *data)
{
    const vsp_params *keys = watched->exec->plan->params;
    const double limit = vsp_param_real(keys, "overdue_seconds");

    if (limit <= 0)
        return NULL;

    watchdog *self = g_new(watchdog, 1);
    *self = (watchdog){watched,
                       give_up,
                       data,
                       limit,
                       !g_ascii_strcasecmp(vsp_param_text(keys, "on_overdue"), "fail"),
                       .sightings = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    self->thread = g_thread_new("vesper-watch", keep_watch, self);
    return self;
}

void watchdog_stop(watchdog *self)
{
    if (!self)
        return;
    g_mutex_lock(&self->lock);
    self->ends = true;
    g_cond_signal(&self->told);
    g_mutex_unlock(&self->lock);
    g_thread_join(self->thread);
    g_hash_table_unref(self->sightings);
    g_free(self);
}
