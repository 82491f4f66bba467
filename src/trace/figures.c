/* Puts a trace's spans in order, and adds them up. */
#include "trace/trace.h"

enum {
    SHORTEST_WARM_UP_NS = 100000000,
    LONGEST_ROUNDING_NS = 1000
};

typedef struct {
    uint32_t last, tasks;
    uint64_t task_ns, read_ns, write_ns;
} batch_figures;

static int by_begin(const void *a, const void *b)
{
    return COMPARE(((const span *)a)->begin, ((const span *)b)->begin);
}

/* Points sort by this too, since their time is their first member. */
static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int by_bytes(const void *a, const void *b)
{
    return COMPARE((*(traffic_row *const *)b)->moved.amount, (*(traffic_row *const *)a)->moved.amount);
}

/* Several threads may allocate at once, and their track shows the time in which any did. Returns whether any span has
 * moved. */
static bool remove_overlaps(vsp_trace *self)
{
    bool moved = false;

    for (span *one = SPAN(self, 0); one < SPAN(self, self->spans->len); one++) {
        track *on = TRACK(self, one->track);
        if (on->kind != TRACK_ALLOCATIONS)
            continue;
        moved |= one->begin < on->free_at;
        one->begin = MAX(one->begin, on->free_at);
        on->free_at = one->end = MAX(one->begin, one->end);
    }
    return moved;
}

static void find_extent(vsp_trace *self)
{
    self->begin = self->spans->len ? SPAN(self, 0)->begin : 0;
    for (guint i = 0; i < self->spans->len; i++)
        self->end = MAX(self->end, SPAN(self, i)->end);
    for (const point *one = AT(self->windows, point, 0); one < AT(self->windows, point, self->windows->len); one++) {
        uint64_t from = MAX(one->time, self->begin), until = MIN(one->value, self->end);
        self->ns += until > from ? until - from : 0;
    }
}

static void add_transfer(vsp_trace *self, GHashTable *rows, const span *one)
{
    const track *link = TRACK(self, one->track);
    uint64_t key = (uint64_t)one->name << 16 | one->track;
    traffic_row *row = g_hash_table_lookup(rows, &key);

    if (!row) {
        row = g_memdup2(&(traffic_row){TEXT(self, one->name), link}, sizeof *row);
        g_ptr_array_add(self->traffic, row);
        g_hash_table_insert(rows, g_memdup2(&key, sizeof key), row);
    }
    total_add(&row->moved, one);
    link->device->bytes_out += one->amount;
    link->to->bytes_in += one->amount;
}

/* Fused factories follow each other on their worker with no gap but that of rounding. */
static bool continues(const span *one, const span *before)
{
    return before && before->kind == RECORD_TASK && one->kind != RECORD_COMMAND && before->batch == one->batch &&
           before->detail == one->detail && one->begin - before->end < LONGEST_ROUNDING_NS;
}

static void add_task(node *of, const track *on, span *one)
{
    const unsigned device = on->device ? on->device->index : 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): loading has checked that a task has its factory */
    if (!of->first[device])
        of->first[device] = one;
    total_add(one->kind == RECORD_FAILED ? &of->failed[device] : &of->done[device], one);
    one->fused = continues(one, on->latest);
    if (on->device && one->fused)
        on->device->tasks.ns += span_ns(one);
    else if (on->device)
        total_add(&on->device->tasks, one);
}

static void add_chore(const vsp_trace *self, const track *on, const span *one)
{
    node *owner = self->node_by_name->pdata[one->name];

    if (owner)
        total_add(&owner->chores, one);
    if (!on->spare)
        *(owner && owner->kind == RECORD_SINK ? &on->device->for_sinks : &on->device->for_source) += span_ns(one);
}

/* Some drivers, such as PoCL, finish compiling a kernel only when it is first launched. */
uint64_t warm_up_of(const node *one, unsigned device)
{
    const uint64_t first = one->first[device] ? span_ns(one->first[device]) : 0;
    const uint64_t count = one->done[device].count + one->failed[device].count;
    const uint64_t usual = count > 1 ? (one->done[device].ns + one->failed[device].ns - first) / (count - 1) : first;

    return first > SHORTEST_WARM_UP_NS && first / 10 > usual ? first - usual : 0;
}

static void add_spans(vsp_trace *self)
{
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    uint64_t links_free_at = 0;

    for (span *one = SPAN(self, 0); one < SPAN(self, self->spans->len); one++) {
        track *on = TRACK(self, one->track);
        node *of = node_of(self, one);
        total_add(&self->by_kind[one->kind], one);
        total_add(&on->busy, one);
        if (of)
            total_add(&of->all, one);
        if (one->kind == RECORD_TASK || one->kind == RECORD_FAILED || one->kind == RECORD_COMMAND)
            add_task(of, on, one);
        on->latest = one;
        /* NOLINTBEGIN(clang-analyzer-core.NullDereference): loading has checked that these tracks have a device */
        if (on->kind == TRACK_WORKER && !on->spare)
            on->device->busy += span_ns(one);
        if (one->kind == RECORD_CHORE)
            add_chore(self, on, one);
        if (one->kind == RECORD_LAUNCH || one->kind == RECORD_ALLOCATE)
            total_add(one->kind == RECORD_LAUNCH ? &on->device->launches : &on->device->allocations, one);
        /* NOLINTEND(clang-analyzer-core.NullDereference) */
        if (one->kind == RECORD_WRITE && one->batch == RECORD_NO_BATCH)
            self->closing += span_ns(one);
        if (one->kind != RECORD_TRANSFER)
            continue;
        add_transfer(self, rows, one);
        self->transferring += MAX(one->end, links_free_at) - MAX(one->begin, links_free_at);
        links_free_at = MAX(one->end, links_free_at);
    }
    g_ptr_array_sort(self->traffic, by_bytes);
}

static uint64_t median(GArray *values)
{
    g_array_sort(values, by_number);
    return values->len ? *AT(values, uint64_t, values->len / 2) : 0;
}

static void find_medians(vsp_trace *self, GHashTable *numbers, const GArray *batches)
{
    g_autoptr(GArray) tasks = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) reads = g_array_copy(tasks), writes = g_array_copy(tasks);

    for (const record *each = AT(self->batches, record, 0); each < AT(self->batches, record, self->batches->len);
         each++) {
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, GSIZE_TO_POINTER(each->batch)));
        if (!number || !each->amount)
            continue;
        const batch_figures *one = AT(batches, batch_figures, number - 1);
        if (one->tasks)
            g_array_append_vals(tasks, &(uint64_t){one->task_ns / one->tasks}, 1);
        g_array_append_val(reads, one->read_ns);
        g_array_append_val(writes, one->write_ns);
    }
    self->event_batches = reads->len;
    self->usual_task = median(tasks);
    self->usual_read = median(reads);
    self->usual_write = median(writes);
}

static void link_batches(vsp_trace *self)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) batches = g_array_new(false, false, sizeof(batch_figures));

    for (guint i = 0; i < self->spans->len; i++) {
        span *one = SPAN(self, i);
        if (one->batch == RECORD_NO_BATCH)
            continue;
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, GSIZE_TO_POINTER(one->batch)));
        if (!number) {
            number = g_array_append_vals(batches, &(batch_figures){NO_SPAN}, 1)->len;
            g_hash_table_insert(numbers, GSIZE_TO_POINTER(one->batch), GUINT_TO_POINTER(number));
        }
        batch_figures *its = AT(batches, batch_figures, number - 1);
        one->before = its->last;
        its->last = i;
        its->tasks += one->kind == RECORD_TASK && !one->fused;
        its->task_ns += one->kind == RECORD_TASK ? span_ns(one) : 0;
        its->read_ns += one->kind == RECORD_READ ? span_ns(one) : 0;
        its->write_ns += one->kind == RECORD_WRITE || one->kind == RECORD_MERGE ? span_ns(one) : 0;
    }
    find_medians(self, numbers, batches);
    self->last_spans = g_new(uint32_t, self->batches->len + 1);
    for (guint i = 0; i < self->batches->len; i++) {
        void *key = GSIZE_TO_POINTER(AT(self->batches, record, i)->batch);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
        self->last_spans[i] = number ? AT(batches, batch_figures, number - 1)->last : NO_SPAN;
        g_hash_table_remove(numbers, key);
    }
}

static void count_in_flight(vsp_trace *self)
{
    uint64_t now = 0;

    for (const record *one = AT(self->batches, record, 0); one < AT(self->batches, record, self->batches->len); one++) {
        g_array_append_vals(self->in_flight, (point[]){{one->begin, 1}, {one->end, (uint64_t)-1}}, 2);
        self->events += one->amount;
    }
    g_array_sort(self->in_flight, by_number);
    for (guint i = 0; i < self->in_flight->len; i++) {
        now = AT(self->in_flight, point, i)->value += now;
        self->most_in_flight = MAX(self->most_in_flight, now);
    }
}

void add_up(vsp_trace *self)
{
    g_array_sort(self->spans, by_begin);
    if (remove_overlaps(self))
        g_array_sort(self->spans, by_begin);
    find_extent(self);
    add_spans(self);
    link_batches(self);
    count_in_flight(self);
    for (guint i = 0; i < self->devices->len; i++) {
        traced_device *one = DEVICE(self, i);
        for (guint k = 0; k < one->use->len; k++)
            one->peak = MAX(one->peak, AT(one->use, point, k)->value);
        for (guint k = 0; k < self->nodes->len; k++) {
            one->warm_up += i ? warm_up_of(NODE(self, k), i) : 0;
            if (NODE(self, k)->done[i].ns > (one->heaviest ? one->heaviest->done[i].ns : 0))
                one->heaviest = NODE(self, k);
        }
        if (one->workers)
            self->work_bound = MAX(self->work_bound, one->busy / one->workers);
    }
}

double device_busy(const vsp_trace *self, const traced_device *one)
{
    return fraction_of(one->busy, one->workers * self->ns);
}

unsigned worker_count(const vsp_trace *self)
{
    unsigned workers = 0;

    for (guint i = 0; i < self->devices->len; i++)
        workers += DEVICE(self, i)->workers;
    return workers;
}

double workers_busy(const vsp_trace *self)
{
    uint64_t busy = 0;

    for (guint i = 0; i < self->devices->len; i++)
        busy += DEVICE(self, i)->busy;
    return fraction_of(busy, worker_count(self) * self->ns);
}
