/* Accounts for the workers' idle time. All that begins or ends becomes a change to a counter, and each interval between
 * two changes is charged to the causes that the counters then show. */
#include "trace/idle_causes.h"

typedef struct {
    uint64_t time;
    uint16_t rank;
    uint8_t counter, device;
    int8_t step;
} change;

/* What a span may have had to wait for, besides its batch. */
typedef struct {
    uint64_t turn;   /* the end of the span that held one of its resources before it */
    uint64_t worker; /* the end of the span before it on its track */
} holdups;

typedef struct {
    vsp_trace *trace;
    GArray *changes;
    unsigned rank;    /* of the changes that are being added */
    holdups *holdups; /* for each span */
} ledger;

const idle_part idle_parts[IDLE_CAUSES] = {
    [IDLE_START_UP] = {"start_up", "start-up"},
    [IDLE_SOURCE] = {"source", "the source"},
    [IDLE_CONDITIONS] = {"conditions", "loading conditions"},
    [IDLE_SLOTS] = {"slots", "no free slot"},
    [IDLE_ALLOCATION] = {"allocation", "allocation"},
    [IDLE_LAUNCHES] = {"launches", "launches"},
    [IDLE_SCHEDULING] = {"scheduling", "uneven scheduling"},
    [IDLE_TRANSFERS] = {"transfers", "transfers"},
    [IDLE_SERIAL] = {"serial", "a serial factory"},
    [IDLE_DEVICE] = {"device", "another device"},
    [IDLE_FOLDS] = {"folds", "adding up folds"},
    [IDLE_SINK] = {"sink", "a sink"},
    [IDLE_CHECKPOINTS] = {"checkpoints", "checkpoints"},
    [IDLE_END] = {"end", "the job's end"},
    [IDLE_PROGRAM] = {"program", "the program"},
};

static void add_change(const ledger *self, counter which, unsigned device, uint64_t time, int step)
{
    g_array_append_vals(self->changes,
                        &(change){time, (uint16_t)self->rank, (uint8_t)which, (uint8_t)device, (int8_t)step}, 1);
}

static void add_interval(const ledger *self, counter which, unsigned device, uint64_t begin, uint64_t end)
{
    if (begin >= end)
        return;
    add_change(self, which, device, begin, 1);
    add_change(self, which, device, end, -1);
}

static void add_work(const ledger *self, const span *one, bool is_first)
{
    const track *on = TRACK(self->trace, one->track);
    const node *of = node_of(self->trace, one);
    const unsigned device = on->device->index;

    if (on->spare)
        return;
    add_interval(self, NOW_AT_WORK, device, one->begin, one->end);
    if (one->batch == RECORD_NO_BATCH)
        add_interval(self, NOW_WITHOUT_BATCH, device, one->begin, one->end);
    if (is_first && device && of)
        add_interval(self, NOW_STARTING, 0, one->begin, one->begin + MIN(warm_up_of(of, device), span_ns(one)));
}

static void add_spans(ledger *self)
{
    static const counter counters[RECORD_KINDS] = {
        [RECORD_KERNELS] = NOW_STARTING,      [RECORD_READ] = NOW_READING,        [RECORD_LOAD] = NOW_LOADING,
        [RECORD_SUBMIT] = NOW_SUBMITTING,     [RECORD_WRITE] = NOW_WRITING,       [RECORD_MERGE] = NOW_MERGING,
        [RECORD_TRANSFER] = NOW_TRANSFERRING, [RECORD_ALLOCATE] = NOW_ALLOCATING, [RECORD_CHECKPOINT] = NOW_SAVING};
    const vsp_trace *trace = self->trace;
    g_autofree uint64_t *submitted = g_new0(uint64_t, trace->ranks);
    bool has_begun[MOST_TRACED_DEVICES] = {false};

    for (const span *one = SPAN(trace, 0); one < SPAN(trace, trace->spans->len); one++) {
        const track *on = TRACK(trace, one->track);
        const node *of = node_of(trace, one);
        self->rank = on->rank;
        if (counters[one->kind])
            add_interval(self, counters[one->kind], 0, one->begin, one->end);
        if (one->kind == RECORD_ALLOCATE && !one->detail)
            add_interval(self, NOW_ALLOCATING_OFF_WORKERS, 0, one->begin, one->end);
        if (one->kind == RECORD_SUBMIT)
            submitted[on->rank] = one->end;
        if (on->kind == TRACK_COMPILER && !has_begun[on->device->index])
            add_interval(self, NOW_COMPILING, on->device->index, one->begin, one->end);
        if (on->kind == TRACK_WORKER) {
            add_work(self, one, of && of->first[on->device->index] == one);
            has_begun[on->device->index] = true;
        }
    }
    /* Format 1 has no RECORD_DRAIN. */
    for (self->rank = 0; self->rank < trace->ranks && trace->complete && !trace->cut; self->rank++) {
        if (submitted[self->rank])
            add_change(self, NOW_DRAINING, 0, submitted[self->rank], 1);
    }
}

static holdups *find_holdups(const vsp_trace *trace)
{
    g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
    g_autofree uint64_t *free_at = g_new0(uint64_t, trace->tracks->len + 1);
    holdups *all = g_new0(holdups, trace->spans->len + 1);

    for (guint i = 0; i < trace->spans->len; i++) {
        span *one = SPAN(trace, i);
        const node *of = node_of(trace, one);
        all[i].worker = free_at[one->track];
        free_at[one->track] = one->end;
        for (guint k = 0; of && k < of->holds->len; k++) {
            void *key = GSIZE_TO_POINTER((gsize)*AT(of->holds, uint32_t, k) << 16 | TRACK(trace, one->track)->rank);
            const span *before = g_hash_table_lookup(holders, key);
            all[i].turn = MAX(all[i].turn, before ? before->end : 0);
            g_hash_table_insert(holders, key, one);
        }
    }
    return all;
}

/* A span of a batch, with the device of the batch's next task, or its own if it is one. */
typedef struct {
    uint32_t span;
    unsigned device;
} batch_step;

/* Lists them with the latest first. */
static void list_steps(const vsp_trace *trace, uint32_t last, GArray *steps)
{
    unsigned device = NO_DEVICE;

    g_array_set_size(steps, 0);
    for (uint32_t i = last; i != NO_SPAN; i = SPAN(trace, i)->before) {
        const track *on = TRACK(trace, SPAN(trace, i)->track);
        if (on->kind == TRACK_WORKER && SPAN(trace, i)->kind != RECORD_CHORE)
            device = on->device->index;
        g_array_append_vals(steps, &(batch_step){i, device}, 1);
    }
}

/* Accounts for the batch from `from` until the step begins, and for the step itself unless it keeps a worker busy. */
static void add_wait(const ledger *self, batch_step step, uint64_t from)
{
    const span *one = SPAN(self->trace, step.span);
    const uint64_t turn = MIN(self->holdups[step.span].turn, one->begin);
    const uint64_t ready = MAX(from, turn), worker_is_free = MIN(self->holdups[step.span].worker, one->begin);

    if (one->kind == RECORD_TRANSFER) {
        add_interval(self, NOW_BEFORE_TRANSFER, step.device, from, one->begin);
        add_interval(self, NOW_IN_TRANSFER, step.device, MAX(from, one->begin), one->end);
    } else if (one->kind == RECORD_CHORE && step.device && step.device != NO_DEVICE) {
        add_interval(self, NOW_BEING_READ, step.device, from, one->end);
    } else {
        const unsigned device = TRACK(self->trace, one->track)->device->index;
        add_interval(self, NOW_BEFORE_TURN, device, from, turn);
        add_interval(self, NOW_QUEUED, device, ready, worker_is_free);
        add_interval(self, NOW_READY, device, MAX(ready, worker_is_free), one->begin);
        if (turn > from)
            node_of(self->trace, one)->awaited += turn - from;
    }
}

static bool ends_a_window(const vsp_trace *trace, uint64_t time)
{
    for (guint i = 0; i < trace->windows->len; i++) {
        if (AT(trace->windows, point, i)->value - time < 1000000)
            return true;
    }
    return false;
}

static void add_batch(const ledger *self, const record *batch, const GArray *steps)
{
    uint64_t known = batch->begin; /* what the batch did is accounted for until then */
    bool written = false;

    add_change(self, NOW_OPENED, 0, batch->begin, 1);
    add_interval(self, NOW_IN_FLIGHT, 0, batch->begin, batch->end);
    for (guint i = steps->len; i-- && !written;) {
        const batch_step step = *AT(steps, batch_step, i);
        const span *one = SPAN(self->trace, step.span);
        const track_kind kind = TRACK(self->trace, one->track)->kind;
        if (kind == TRACK_WORKER || kind == TRACK_LINK)
            add_wait(self, step, known);
        if (kind == TRACK_WORKER || kind == TRACK_LINK || kind == TRACK_SOURCE)
            known = MAX(known, one->kind == RECORD_SUBMIT ? one->begin : one->end);
        written = kind == TRACK_SINKS;
    }
    /* A batch that a window's end has cut short may have had tasks left. */
    if (written || !ends_a_window(self->trace, batch->end))
        add_interval(self, NOW_DONE, 0, known, batch->end);
}

static void add_batches(ledger *self)
{
    const vsp_trace *trace = self->trace;
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(batch_step));

    for (guint i = 0; i < trace->batches->len; i++) {
        const record *batch = AT(trace->batches, record, i);
        self->rank = (unsigned)(batch->batch % trace->ranks);
        list_steps(trace, trace->last_spans[i], steps);
        add_batch(self, batch, steps);
    }
    for (const point *one = AT(trace->drains, point, 0); one < AT(trace->drains, point, trace->drains->len); one++) {
        self->rank = (unsigned)one->value;
        add_change(self, NOW_DRAINING, 0, one->time, 1);
    }
}

static int by_rank_and_time(const void *a, const void *b)
{
    const change *first = a, *second = b;

    return first->rank != second->rank ? COMPARE(first->rank, second->rank) : COMPARE(first->time, second->time);
}

static int most_in_flight(const change *first, const change *end)
{
    int now = 0, most = 0;

    for (const change *one = first; one < end; one++) {
        now += one->counter == NOW_IN_FLIGHT ? one->step : 0;
        if (one + 1 == end || one[1].time != one->time)
            most = MAX(most, now);
    }
    return most;
}

static void charge(const moment *now, uint64_t ns)
{
    for (unsigned i = 0; ns && i < now->trace->devices->len; i++) {
        traced_device *device = DEVICE(now->trace, i);
        int workers[IDLE_CAUSES] = {0};
        if (now->counts[NOW_AT_WORK][i] >= now->workers[i])
            continue;

        const idle_cause first = explain_idle(now, i, workers);
        for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
            device->idle[cause] += (uint64_t)workers[cause] * ns;
        if (!now->counts[NOW_AT_WORK][i])
            device->all_idle[first] += ns;
    }
}

/* The recorded part of an interval. `window` moves past those that have ended, so intervals must come in order. */
static uint64_t recorded_part(const vsp_trace *trace, guint *window, uint64_t from, uint64_t until)
{
    uint64_t ns = 0;

    for (; *window < trace->windows->len; ++*window) {
        const point *one = AT(trace->windows, point, *window);
        const uint64_t begin = MAX(from, one->time), end = MIN(until, one->value);
        ns += end > begin ? end - begin : 0;
        if (one->value > until)
            break;
    }
    return ns;
}

static void sweep(const vsp_trace *trace, unsigned rank, const change *first, const change *end)
{
    moment now = {trace, .slots = most_in_flight(first, end)};
    uint64_t time = trace->begin;
    guint window = 0;

    for (guint i = 0; i < trace->tracks->len; i++) {
        const track *one = TRACK(trace, i);
        if (one->kind != TRACK_WORKER || one->rank != rank || one->spare)
            continue;
        one->device->ranks += !now.workers[one->device->index]++;
        now.all_workers++;
    }
    for (const change *one = first; one < end && one->time < trace->end; one++) {
        if (one->time > time) {
            charge(&now, recorded_part(trace, &window, time, one->time));
            time = one->time;
        }
        now.counts[one->counter][one->device] += one->step;
        if (one->counter == NOW_OPENED)
            now.counts[NOW_DRAINING][0] = 0;
    }
    charge(&now, recorded_part(trace, &window, time, trace->end));
}

void account_for_idle(vsp_trace *trace)
{
    g_autoptr(GArray) changes = g_array_sized_new(false, false, sizeof(change), 1);
    g_autofree holdups *all = find_holdups(trace);
    ledger self = {trace, changes, .holdups = all};

    add_batches(&self);
    add_spans(&self);
    g_array_sort(changes, by_rank_and_time);

    const change *first = AT(changes, change, 0), *end = first;
    for (unsigned rank = 0; rank < trace->ranks; rank++, first = end) {
        while (end < AT(changes, change, changes->len) && end->rank == rank)
            end++;
        sweep(trace, rank, first, end);
    }
}

void add_up_idle(const vsp_trace *trace, uint64_t parts[IDLE_CAUSES])
{
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++) {
        parts[cause] = 0;
        for (guint i = 0; i < trace->devices->len; i++)
            parts[cause] += DEVICE(trace, i)->idle[cause];
    }
}

double device_in_use(const vsp_trace *trace, const traced_device *one)
{
    if (!one->workers)
        return thread_busy(trace, one->tasks.ns);
    return has_streams(one) ? 1 - fraction_of(idle_ns(one->all_idle), one->ranks * trace->ns) : device_busy(trace, one);
}

uint64_t idle_ns(const uint64_t parts[IDLE_CAUSES])
{
    uint64_t sum = 0;

    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
        sum += parts[cause];
    return sum;
}

idle_cause largest_idle_part(const uint64_t parts[IDLE_CAUSES])
{
    idle_cause largest = 0;

    for (idle_cause cause = 1; cause < IDLE_CAUSES; cause++)
        largest = parts[cause] > parts[largest] ? cause : largest;
    return largest;
}
