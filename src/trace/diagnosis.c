/* Which findings a trace gets. docs/traces.md states these rules. */
#include "trace/findings.h"

enum {
    SHORTEST_JOB_NS = 50000000,
    SMALL_TASK_NS = 100000,
    SMALL_DEVICE_TASK_NS = 300000,
    SMALL_STEP_NS = 300000, /* to read or write one batch */
    SMALL_TRANSFER_BYTES = 4096,
    MANY_BATCHES = 100
};

/* The rules' thresholds, as fractions of the traced time. */
static const double saturated = 0.7, underused = 0.6, noticeable = 0.25;

typedef struct {
    vsp_trace *trace;
    uint64_t ns;      /* without the waits for kernels, which would hide all else */
    uint64_t warm_up; /* the longest that any device took */
    bool bounces;
} examination;

static bool has_finding(const vsp_trace *trace, const char *cause)
{
    for (guint i = 0; i < trace->findings->len; i++) {
        if (g_str_equal(((const finding *)trace->findings->pdata[i])->cause, cause))
            return true;
    }
    return false;
}

static void check_compiling(const examination *self)
{
    const vsp_trace *trace = self->trace;
    total compiles = trace->by_kind[RECORD_COMPILE];
    uint64_t waited = trace->by_kind[RECORD_KERNELS].ns / trace->ranks,
             ns = MAX(waited, compiles.ns / trace->ranks) + self->warm_up;
    bool compiled = compiles.amount || self->warm_up;

    if (ns < SHORTEST_JOB_NS || fraction_of(ns, trace->ns) < (compiled ? noticeable : saturated))
        return;

    finding *made = finding_add(self->trace, "compiling", "", fraction_of(ns, trace->ns));
    made->claim = g_strdup(compiled ? "Compiling kernels limits the job." : "Loading kernels limits the job.");
    g_autofree char *launches = g_strdup_printf(" A driver took %s more for first launches.", DURATION(self->warm_up));
    made->evidence = g_strdup_printf(
        "It took %.0f %% of the time. Of %s programs, %s had to be compiled, and the first event waited for %s.%s",
        100 * made->fraction, COUNT(compiles.count), COUNT(compiles.amount), DURATION(waited),
        self->warm_up ? launches : "");
    made->advice =
        g_strdup(compiled ? "Run it again: kernels are cached in VESPER_CACHE, and `vesper check JOB` fills that "
                            "ahead. With -P job.wait_for_kernels=false the CPU starts meanwhile."
                          : "The job is too short to gain from a device. Give it more input, or use "
                            "--workers cpu=N.");
}

static bool has_small_tasks(const vsp_trace *trace)
{
    bool on_devices = 2 * DEVICE(trace, 0)->tasks.ns < trace->by_kind[RECORD_TASK].ns;

    return trace->event_batches >= MANY_BATCHES && trace->by_kind[RECORD_TASK].count &&
           trace->usual_task < (on_devices ? SMALL_DEVICE_TASK_NS : SMALL_TASK_NS);
}

/* Tiny transfers cost by their number, and not by their bytes. */
static bool has_small_transfers(const vsp_trace *trace)
{
    const total moved = trace->by_kind[RECORD_TRANSFER];

    return has_small_tasks(trace) && moved.amount < moved.count * SMALL_TRANSFER_BYTES;
}

static bool check_bouncing(const examination *self)
{
    vsp_trace *trace = self->trace;
    const node *between = NULL;

    for (guint i = 0; i < trace->nodes->len; i++) {
        if (NODE(trace, i)->bounces > (between ? between->bounces : trace->event_batches / 2))
            between = NODE(trace, i);
    }
    if (!between || has_small_transfers(trace) || fraction_of(trace->transferring, self->ns) < noticeable ||
        4 * trace->by_kind[RECORD_TRANSFER].ns + self->warm_up < trace->by_kind[RECORD_TASK].ns)
        return false;

    finding *made = finding_add(trace, "transfers", between->name, fraction_of(trace->transferring, trace->ns));
    made->claim = g_strdup("Tables bounce between the host and a device.");
    made->evidence = describe_transfers(trace);
    made->advice = g_strdup_printf("\"%s\" runs on the CPU between factories on a device. Run them all in one place: "
                                   "set %s.on to that device, or use --on cpu without pinning the others.",
                                   between->name, between->name);
    return true;
}

/* Whether the cause is itself an effect of tasks that are too small, or of tables that bounce. */
static bool is_symptom(const examination *self, idle_cause cause)
{
    const vsp_trace *trace = self->trace;

    switch (cause) {
    case IDLE_SOURCE:
    case IDLE_CONDITIONS:
        return has_small_tasks(trace) && trace->usual_read < SMALL_STEP_NS;
    case IDLE_SINK:
    case IDLE_FOLDS:
        return has_small_tasks(trace) && trace->usual_write < SMALL_STEP_NS;
    case IDLE_TRANSFERS:
        return self->bounces || has_small_transfers(trace);
    case IDLE_SERIAL:
        return has_small_tasks(trace);
    case IDLE_SLOTS:
    case IDLE_LAUNCHES:
    case IDLE_SCHEDULING:
    case IDLE_DEVICE:
        return self->bounces || has_small_tasks(trace);
    default:
        return false;
    }
}

/* How long a device was idle for each cause. An accelerator's workers take turns, so it is idle only when all are. */
static void idle_times(const traced_device *one, uint64_t parts[IDLE_CAUSES])
{
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
        parts[cause] = one->index ? one->all_idle[cause] / MAX(one->ranks, 1) : one->idle[cause] / MAX(one->workers, 1);
}

/* For each cause, the device that it keeps idle longest. */
typedef struct {
    const traced_device *device;
    uint64_t ns;
} worst_case;

static void note_case(worst_case *self, const traced_device *device, uint64_t ns)
{
    *self = ns > self->ns ? (worst_case){device, ns} : *self;
}

/* Names the largest part of each device's idle time, if that time is noticeable. Start-up and allocation mostly
 * come once, and would hide what limits the rest of the job. So they are judged apart. */
static void check_idle(const examination *self, worst_case cases[IDLE_CAUSES])
{
    vsp_trace *trace = self->trace;

    for (guint i = 0; i < trace->devices->len; i++) {
        const traced_device *one = DEVICE(trace, i), *other = busiest_besides(trace, one);
        uint64_t parts[IDLE_CAUSES];
        idle_times(one, parts);

        const uint64_t started = trace->ns - MIN(parts[IDLE_START_UP] + parts[IDLE_ALLOCATION], trace->ns);
        note_case(&cases[IDLE_START_UP], one, parts[IDLE_START_UP]);
        note_case(&cases[IDLE_ALLOCATION], one, parts[IDLE_ALLOCATION]);
        parts[IDLE_START_UP] = parts[IDLE_ALLOCATION] = 0;

        const idle_cause largest = largest_idle_part(parts);
        if (started < SHORTEST_JOB_NS || self->ns < SHORTEST_JOB_NS ||
            fraction_of(idle_ns(parts), started) < noticeable || is_symptom(self, largest))
            continue;
        /* A device that is itself kept waiting has a finding of its own, which explains both. */
        if (largest != IDLE_DEVICE || (other && device_in_use(trace, other) >= saturated))
            note_case(&cases[largest], one, parts[largest]);
    }
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++) {
        if (cases[cause].device && cause != IDLE_START_UP && cause != IDLE_ALLOCATION)
            find_idle(trace, cause, cases[cause].device, fraction_of(cases[cause].ns, trace->ns));
    }
}

static void check_apart(vsp_trace *trace, idle_cause cause, worst_case worst)
{
    if (worst.ns >= SHORTEST_JOB_NS && fraction_of(worst.ns, trace->ns) >= noticeable)
        find_idle(trace, cause, worst.device, fraction_of(worst.ns, trace->ns));
}

/* A device looks busy while it waits for the next of many short launches. */
static void check_enqueuing(const examination *self, const traced_device *one)
{
    const uint64_t ns = one->launches.ns / MAX(one->ranks, 1);

    if (self->warm_up || fraction_of(ns, self->ns) < underused || has_finding(self->trace, "launches"))
        return;

    finding *made = finding_add(self->trace, "launches", one->name, fraction_of(ns, self->trace->ns));
    made->claim = g_strdup_printf("Launching kernels on %s limits the job.", one->name);
    made->evidence = g_strdup_printf("Enqueuing them took %.0f %% of the time, or %s a task.", 100 * made->fraction,
                                     DURATION(one->launches.ns / one->launches.count));
    made->advice = g_strdup("Raise --batch, so that each launch has more to do.");
}

/* The largest part of all workers' idle time, and the device that has most of it. */
static idle_cause largest_of_all(const vsp_trace *trace, worst_case *where)
{
    uint64_t parts[IDLE_CAUSES];

    add_up_idle(trace, parts);

    const idle_cause largest = largest_idle_part(parts);
    for (guint i = 0; i < trace->devices->len; i++)
        note_case(where, DEVICE(trace, i), DEVICE(trace, i)->idle[largest]);
    return largest;
}

/* A sentence on how busy the workers were. The caller frees it. */
static char *describe_workers(const vsp_trace *trace)
{
    worst_case where = {0};
    const idle_cause largest = largest_of_all(trace, &where);

    return g_strdup_printf("The workers were busy for %.0f %% of the time%s%s.", 100 * workers_busy(trace),
                           where.ns ? ", and the largest part of the rest is due to " : "",
                           where.ns ? idle_parts[largest].phrase : "");
}

static void check_task_size(vsp_trace *trace)
{
    if (!has_small_tasks(trace))
        return;

    uint64_t events = MAX(trace->events / trace->event_batches, 1);
    g_autofree char *workers = describe_workers(trace);
    finding *made = finding_add(trace, "small_tasks", "", 1 - MIN(workers_busy(trace), 1));
    made->claim = g_strdup("The tasks are too small.");
    made->evidence = g_strdup_printf(
        "A task usually takes %s, for about %s event%s, so that handing them out costs more than it gains. %s",
        DURATION(trace->usual_task), COUNT(events), events == 1 ? "" : "s", workers);
    made->advice = g_strdup(
        g_strcmp0(trace_fact(trace, "batch"), "0") != 0
            ? "Leave out --batch and job.batch, and Vesper sizes the batches for tasks of a few ms."
            : "Batches close early where a condition changes or a pipe runs dry. Use longer intervals, put the events "
              "of one interval together, or submit larger batches.");
}

/* Workers that are idle for much of the time always get a finding, even where no rule above gives one. */
static void check_all_workers(vsp_trace *trace)
{
    worst_case where = {0};
    const idle_cause largest = largest_of_all(trace, &where);

    if (where.device && workers_busy(trace) < underused)
        find_idle(trace, largest, where.device, fraction_of(where.ns, where.device->workers * trace->ns));
}

static char *verdict_on(const examination *self)
{
    const vsp_trace *trace = self->trace;
    const node *heaviest = slowest_node(trace, RECORD_FACTORY);

    if (!trace->spans->len)
        return g_strdup("Nothing happened while the trace was recorded.");
    if (self->ns < SHORTEST_JOB_NS)
        return g_strdup("The trace is too short to tell what limits the job.");

    const uint64_t tasks_ns = trace->by_kind[RECORD_TASK].ns + trace->by_kind[RECORD_FAILED].ns;
    g_autofree char *workers = describe_workers(trace);
    g_autofree char *most = !heaviest
                                ? g_strdup("")
                                : g_strdup_printf(" The factory \"%s\" takes the most: %.0f %% of the tasks' time.",
                                                  heaviest->name, 100 * fraction_of(heaviest->all.ns, tasks_ns));
    return g_strdup_printf("No bottleneck stands out. %s%s", workers, most);
}

static int by_fraction(const void *a, const void *b)
{
    return COMPARE((*(finding *const *)b)->fraction, (*(finding *const *)a)->fraction);
}

static examination examine(vsp_trace *trace)
{
    examination self = {trace};

    for (guint i = 0; i < trace->devices->len; i++)
        self.warm_up = MAX(self.warm_up, DEVICE(trace, i)->warm_up);
    self.ns = trace->ns - MIN(trace->by_kind[RECORD_KERNELS].ns / trace->ranks + self.warm_up, trace->ns);
    return self;
}

void diagnose(vsp_trace *trace)
{
    examination self = examine(trace);
    worst_case cases[IDLE_CAUSES] = {0};

    self.bounces = self.ns >= SHORTEST_JOB_NS && check_bouncing(&self);
    check_idle(&self, cases);
    if (!trace->findings->len)
        check_task_size(trace);
    for (guint i = 0; i < trace->devices->len && self.ns >= SHORTEST_JOB_NS; i++)
        check_enqueuing(&self, DEVICE(trace, i));
    check_compiling(&self);
    if (!has_finding(trace, "compiling"))
        check_apart(trace, IDLE_START_UP, cases[IDLE_START_UP]);
    check_apart(trace, IDLE_ALLOCATION, cases[IDLE_ALLOCATION]);
    if (!trace->findings->len && self.ns >= SHORTEST_JOB_NS)
        check_all_workers(trace);
    g_ptr_array_sort(trace->findings, by_fraction);
    trace->verdict = trace->findings->len ? NULL : verdict_on(&self);
}
