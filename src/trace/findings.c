#include "trace/findings.h"

enum {
    LONG_TASK_NS = 5000000
};

void finding_free(void *data)
{
    finding *self = data;

    g_free(self->subject);
    g_free(self->claim);
    g_free(self->evidence);
    g_free(self->advice);
    g_free(self);
}

finding *finding_add(vsp_trace *trace, const char *cause, const char *subject, double fraction)
{
    finding *made = g_new(finding, 1);

    *made = (finding){cause, g_strdup(subject), .fraction = MIN(fraction, 1)};
    g_ptr_array_add(trace->findings, made);
    return made;
}

const node *slowest_node(const vsp_trace *trace, record_kind kind)
{
    const node *found = NULL;

    for (guint i = 0; i < trace->nodes->len; i++) {
        if (NODE(trace, i)->kind == kind && NODE(trace, i)->all.ns > (found ? found->all.ns : 0))
            found = NODE(trace, i);
    }
    return found;
}

const traced_device *busiest_besides(const vsp_trace *trace, const traced_device *idle)
{
    const traced_device *found = NULL;

    for (guint i = 0; i < trace->devices->len; i++) {
        const traced_device *one = DEVICE(trace, i);
        if (one != idle && one->tasks.count && (!found || device_in_use(trace, one) > device_in_use(trace, found)))
            found = one;
    }
    return found;
}

static double percent(const vsp_trace *trace, uint64_t ns)
{
    return 100 * thread_busy(trace, ns);
}

static void set_subject(finding *self, const char *subject)
{
    g_free(self->subject);
    self->subject = g_strdup(subject);
}

/* A sentence on what the node has handed to workers, or nothing. The caller frees it. */
static char *describe_chores(const node *of)
{
    return of && of->chores.count ? g_strdup_printf(" Workers did %s of its work.", DURATION(of->chores.ns))
                                  : g_strdup("");
}

static void start_up(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    made->claim = g_strdup("Starting up takes much of the time.");
    made->evidence = g_strdup_printf("The first event waited %s for kernels.",
                                     DURATION(trace->by_kind[RECORD_KERNELS].ns / trace->ranks));
    made->advice = g_strdup("Give the job more input, or set job.trace_window to see its steady state. With "
                            "-P job.wait_for_kernels=false the CPU starts while kernels load.");
}

static void source(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const node *slowest = slowest_node(trace, RECORD_SOURCE);
    g_autofree char *chores = describe_chores(slowest);
    const uint64_t ns = trace->by_kind[RECORD_READ].ns;

    set_subject(made, slowest ? slowest->name : "");
    made->claim = g_strdup("The source limits the job.");
    made->evidence = g_strdup_printf("It was reading for %.0f %% of the time.%s", percent(trace, ns), chores);
    made->advice =
        g_strdup(slowest && slowest->chores.ns > ns && thread_busy(trace, ns) < 0.5
                     ? "Most of the reading is done by CPU workers. Give the job more of them, raise job.in_flight so "
                       "that more batches are read at once, or point source.files at a faster disk."
                     : "More workers won't help. Point source.files at a faster disk or at uncompressed or HDF5 "
                       "files, move decoding into a factory, or split the files among several jobs.");
}

static void conditions(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const node *slowest = slowest_node(trace, RECORD_CONDITION);
    const total loads = trace->by_kind[RECORD_LOAD];

    set_subject(made, slowest ? slowest->name : "");
    made->claim = g_strdup_printf("Loading the condition \"%s\" limits the job.", made->subject);
    made->evidence =
        g_strdup_printf("%s loads took %.0f %% of the time.", COUNT(loads.count), percent(trace, loads.ns));
    made->advice = g_strdup("Where intervals recur, raise job.conditions_cache. Else keep the payloads as HDF5.");
}

static void slots(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const bool too_few = trace->most_in_flight < worker_count(trace);

    made->cause = "in_flight";
    made->claim = g_strdup("Too few batches are under way.");
    made->evidence = g_strdup_printf("There were at most %s at a time, for %u workers.%s", COUNT(trace->most_in_flight),
                                     worker_count(trace),
                                     too_few ? "" : " No further batch was read until an earlier one had ended.");
    made->advice = g_strdup(too_few ? "Raise job.in_flight, or lower --batch. Vesper chooses both if they are left out."
                                    : "Raise job.in_flight. If one device is far slower than the rest, leave it out "
                                      "with --workers.");
}

static void allocation(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const total calls = trace->by_kind[RECORD_ALLOCATE];
    g_autofree char *bytes = format_bytes(calls.amount);

    made->claim = g_strdup("Allocating memory limits the job.");
    made->evidence =
        g_strdup_printf("%s slow calls allocated or freed %s, in %s.", COUNT(calls.count), bytes, DURATION(calls.ns));
    made->advice = g_strdup("Memory is used again once batches have settled on a size. Give the job more input, fix "
                            "the size with --batch, or have it take less with job.memory or job.in_flight.");
}

static void launches(const vsp_trace *trace, finding *made, const traced_device *idle)
{
    g_autofree char *enqueuing =
        g_strdup_printf(" Enqueuing one takes %s.", DURATION(idle->launches.ns / MAX(idle->launches.count, 1)));

    set_subject(made, idle->name);
    made->claim = g_strdup("Launching tasks limits the job.");
    made->evidence =
        g_strdup_printf("Tasks were ready, but had yet to be handed to a worker and begun. One on %s "
                        "takes %s on average, and submitting them took %.0f %% of the time.%s",
                        idle->name, DURATION(idle->tasks.ns / MAX(idle->tasks.count, 1)),
                        percent(trace, trace->by_kind[RECORD_SUBMIT].ns), idle->launches.count ? enqueuing : "");
    /* Handing out a task takes microseconds, unless a thread has to wait for a core. */
    made->advice =
        g_strdup(idle->tasks.ns > idle->tasks.count * LONG_TASK_NS
                     ? "See that no other program has the job's cores, and leave one to the threads that read "
                       "and write, with --workers. Or raise --batch."
                     : "Make the tasks fewer and larger: raise --batch, and leave job.fuse on. See that no "
                       "other program has the job's cores.");
}

static void scheduling(const vsp_trace *trace, finding *made, const traced_device *idle)
{
    set_subject(made, idle->name);
    made->claim = g_strdup("Tasks are dealt out unevenly.");
    made->evidence = g_strdup_printf("Tasks were ready, but the scheduler \"%s\" had queued them for a busy worker.",
                                     trace_fact(trace, "scheduler"));
    made->advice = g_strdup("Raise job.in_flight, or try another job.scheduler: with lws or eager, a free worker takes "
                            "any task. See that no other program has the job's cores.");
}

char *describe_transfers(const vsp_trace *trace)
{
    const traffic_row *largest = trace->traffic->pdata[0];
    g_autofree char *bytes = format_bytes(trace->by_kind[RECORD_TRANSFER].amount);

    return g_strdup_printf(
        "%s were moved, which took %.0f %% of the time, against %s in tasks. The most went from %s, as \"%s\".", bytes,
        100 * fraction_of(trace->transferring, trace->ns), DURATION(trace->by_kind[RECORD_TASK].ns),
        largest->link->name, largest->table);
}

static void transfers(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    set_subject(made, ((const traffic_row *)trace->traffic->pdata[0])->table);
    made->claim = g_strdup("Transfers limit the job.");
    made->evidence = describe_transfers(trace);
    made->advice =
        g_strdup(fraction_of(trace->transferring, trace->ns) < 0.6
                     ? "The bus has time left, so let more transfers overlap with tasks: raise job.in_flight."
                     : "There is too little work for each byte. Try --on cpu, or have the sinks take smaller "
                       "tables.");
}

/* The factories that hold one resource. */
typedef struct {
    uint32_t resource;
    const node *slowest;
    uint64_t ns, awaited;
    unsigned count;
} holders;

static holders holders_of(const vsp_trace *trace, uint32_t resource)
{
    holders found = {resource};

    for (guint i = 0; i < trace->nodes->len; i++) {
        const node *one = NODE(trace, i);
        if (!has_text(one->holds, resource))
            continue;
        found.ns += one->all.ns;
        found.awaited += one->awaited;
        found.count++;
        found.slowest = found.slowest && found.slowest->all.ns >= one->all.ns ? found.slowest : one;
    }
    return found;
}

static void serial(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    holders worst = {0};

    for (guint i = 0; i < trace->nodes->len; i++) {
        for (guint k = 0; k < NODE(trace, i)->holds->len; k++) {
            const holders these = holders_of(trace, *AT(NODE(trace, i)->holds, uint32_t, k));
            worst = these.awaited > worst.awaited ? these : worst;
        }
    }

    const char *name = worst.slowest ? worst.slowest->name : "";
    set_subject(made, name);
    made->claim = worst.count == 1
                      ? g_strdup_printf("The serial factory \"%s\" limits the job.", name)
                      : g_strdup_printf("The resource \"%s\" limits the job, mostly in the factory \"%s\".",
                                        TEXT(trace, worst.resource), name);
    made->evidence = g_strdup_printf("It takes one batch at a time, and was at work for %.0f %% of the time.",
                                     percent(trace, worst.ns));
    made->advice = g_strdup_printf("If it can have a STATE for each worker, drop %s.serial, %s.ordered and "
                                   "%s.resources, or their items in its code. Else move all that it can do in parallel "
                                   "into another factory.",
                                   name, name, name);
}

static void device(const vsp_trace *trace, finding *made, const traced_device *idle)
{
    const traced_device *other = busiest_besides(trace, idle), *full = other ? other : idle;
    const char *name = full->heaviest ? full->heaviest->name : "";

    set_subject(made, full->name);
    made->claim = g_strdup_printf("One device, %s, limits the job.", full->name);
    made->evidence =
        g_strdup_printf("It waited for %s, which was busy for %.0f %% of the time, most of all with \"%s\".",
                        full->name, 100 * device_in_use(trace, full), name);
    made->advice =
        g_strdup_printf("Let \"%s\" run on %s too: drop --on and %s.on. `vesper check JOB` tells where it can.", name,
                        idle->name, name);
}

static void folds(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    made->claim = g_strdup("Adding up folds limits the job.");
    made->evidence = g_strdup_printf("It took %.0f %% of the time.", percent(trace, trace->by_kind[RECORD_MERGE].ns));
    made->advice = g_strdup("Each batch's folds are added whole. Raise --batch, or give them fewer rows.");
}

static void sink(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const node *slowest = slowest_node(trace, RECORD_SINK);
    const char *name = slowest ? slowest->name : "";
    g_autofree char *chores = describe_chores(slowest);

    set_subject(made, name);
    made->claim = g_strdup_printf("The sink \"%s\" limits the job.", name);
    made->evidence = g_strdup_printf("It was writing for %.0f %% of the time.%s",
                                     percent(trace, slowest ? slowest->all.ns : 0), chores);
    made->advice = g_strdup_printf(
        "More workers won't help. Write less, with %s.tables or %s.require, or point %s.file at a faster disk%s.", name,
        name, name, slowest && g_str_equal(slowest->type, "csv") ? " or at an .h5 file, which is much faster" : "");
}

static void checkpoints(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const total saved = trace->by_kind[RECORD_CHECKPOINT];

    made->claim = g_strdup("Writing checkpoints limits the job.");
    made->evidence =
        g_strdup_printf("%s of them took %.0f %% of the time.", COUNT(saved.count), percent(trace, saved.ns));
    made->advice = g_strdup("Each waits until the disk has all output so far. Raise job.checkpoint_seconds, or point "
                            "the sinks at a faster disk.");
}

static void end(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    const bool closes_slowly = 2 * thread_busy(trace, trace->closing) > made->fraction;

    made->claim = g_strdup("The job's end takes much of the time.");
    made->evidence = g_strdup_printf("The input had run out, after %s batches. Closing the sinks took %s.",
                                     COUNT(trace->batches->len), DURATION(trace->closing));
    made->advice = g_strdup(closes_slowly ? "Closing a file waits until the disk has it. Point the sinks at a faster "
                                            "disk, or write less."
                                          : "Lower --batch, so that all workers have a part in the last events, or "
                                            "give the job more input.");
}

static void program(const vsp_trace *trace, finding *made, const traced_device *idle G_GNUC_UNUSED)
{
    made->claim = g_strdup("The program gives the workers too little to do.");
    made->evidence = g_strdup_printf("No job ran, and there were %s commands.", COUNT(trace_tasks(trace)));
    made->advice = g_strdup("Submit commands that don't depend on each other before waiting for any of them.");
}

void find_idle(vsp_trace *trace, idle_cause cause, const traced_device *idle, double fraction)
{
    static void (*const writers[IDLE_CAUSES])(const vsp_trace *, finding *,
                                              const traced_device *) = {[IDLE_START_UP] = start_up,
                                                                        [IDLE_SOURCE] = source,
                                                                        [IDLE_CONDITIONS] = conditions,
                                                                        [IDLE_SLOTS] = slots,
                                                                        [IDLE_ALLOCATION] = allocation,
                                                                        [IDLE_LAUNCHES] = launches,
                                                                        [IDLE_TRANSFERS] = transfers,
                                                                        [IDLE_SERIAL] = serial,
                                                                        [IDLE_DEVICE] = device,
                                                                        [IDLE_FOLDS] = folds,
                                                                        [IDLE_SINK] = sink,
                                                                        [IDLE_END] = end,
                                                                        [IDLE_SCHEDULING] = scheduling,
                                                                        [IDLE_CHECKPOINTS] = checkpoints,
                                                                        [IDLE_PROGRAM] = program};
    finding *made = finding_add(trace, idle_parts[cause].word, "", fraction);

    writers[cause](trace, made, idle);

    g_autofree char *particulars = made->evidence;
    made->evidence = g_strdup_printf("%s%s idle for %.0f %% of the time for this reason. %s",
                                     idle->index ? idle->name : "The CPU's workers", idle->index ? " was" : " were",
                                     100 * made->fraction, particulars);
}
