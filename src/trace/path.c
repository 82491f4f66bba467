/* The critical path: the longest chain of spans that no number of workers could run side by side. A span follows
 * what it reads within its batch, and the one before it on a thread, a link or a resource that takes one at a time. */
#include "trace/trace.h"

typedef struct {
    uint64_t length; /* of the longest chain that ends with the span */
    uint32_t from;
    bool from_device; /* it works on the host with what a device made */
} chain;

static unsigned memory_of(const vsp_trace *self, const span *one)
{
    const track *on = TRACK(self, one->track);

    return on->device ? on->device->index : 0;
}

bool span_feeds(const vsp_trace *self, const span *earlier, const span *later)
{
    const node *maker = node_of(self, earlier), *reader = node_of(self, later);

    if (earlier->end > later->begin || later->kind == RECORD_CALLS)
        return false;
    if (earlier->kind == RECORD_FAILED || earlier->kind == RECORD_CALLS)
        return maker == reader;
    if (maker && reader)
        return g_ptr_array_find(reader->makers, maker, NULL);
    if (maker)
        return later->kind == RECORD_TRANSFER && has_text(maker->makes, later->name);
    if (earlier->kind != RECORD_TRANSFER || TRACK(self, earlier->track)->to->index != memory_of(self, later))
        return false;
    return reader ? has_text(reader->reads, earlier->name)
                  : later->kind == RECORD_TRANSFER && later->name == earlier->name;
}

static void extend(const vsp_trace *self, chain *chains, uint32_t index, uint32_t from)
{
    if (from == NO_SPAN || SPAN(self, from)->end > SPAN(self, index)->begin)
        return;
    if (chains[index].from == NO_SPAN || chains[from].length > chains[chains[index].from].length)
        chains[index].from = from;
}

static void take_turn(const vsp_trace *self, chain *chains, uint32_t index, uint32_t *last)
{
    extend(self, chains, index, *last);
    *last = index;
}

static void follow_data(vsp_trace *self, chain *chains, uint32_t index)
{
    const span *one = SPAN(self, index);
    const traced_device *to = TRACK(self, one->track)->to;

    chains[index].from_device = to && !to->index;
    for (uint32_t i = one->before; i != NO_SPAN; i = SPAN(self, i)->before) {
        if (!span_feeds(self, SPAN(self, i), one))
            continue;
        extend(self, chains, index, i);
        if (!to && !memory_of(self, one))
            chains[index].from_device |= chains[i].from_device;
        else if (to && to->index && chains[i].from_device && SPAN(self, i)->kind == RECORD_TASK)
            node_of(self, SPAN(self, i))->bounces++;
    }
}

static uint32_t *no_spans(guint count)
{
    return memset(g_new(uint32_t, count + 1), 0xff, count * sizeof(uint32_t));
}

void find_critical_path(vsp_trace *self)
{
    g_autofree chain *chains = g_new0(chain, self->spans->len + 1);
    g_autofree uint32_t *on_track = no_spans(self->tracks->len), *holding = no_spans(self->texts->len);
    uint32_t last = NO_SPAN;

    for (uint32_t i = 0; i < self->spans->len; i++) {
        const span *one = SPAN(self, i);
        const node *of = node_of(self, one);
        track_kind kind = TRACK(self, one->track)->kind;
        chains[i].from = NO_SPAN;
        if (kind == TRACK_COMPILER || kind == TRACK_MARKS || kind == TRACK_LAUNCHES || kind == TRACK_ALLOCATIONS)
            continue;
        follow_data(self, chains, i);
        if (kind != TRACK_WORKER)
            take_turn(self, chains, i, &on_track[one->track]);
        for (guint k = 0; of && k < of->holds->len; k++)
            take_turn(self, chains, i, &holding[*AT(of->holds, uint32_t, k)]);
        chains[i].length = span_ns(one) + (chains[i].from == NO_SPAN ? 0 : chains[chains[i].from].length);
        if (chains[i].length > self->critical_path) {
            self->critical_path = chains[i].length;
            last = i;
        }
    }
    for (uint32_t i = last; i != NO_SPAN; i = chains[i].from) {
        span *one = SPAN(self, i);
        one->critical = true;
        total_add(node_of(self, one) ? &node_of(self, one)->critical : &self->critical[one->kind], one);
    }
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const path_step *)b)->on_path.ns, ((const path_step *)a)->on_path.ns);
}

GArray *critical_steps(const vsp_trace *self)
{
    static const char *const names[RECORD_KINDS] = {
        [RECORD_TRANSFER] = "transfers", [RECORD_KERNELS] = "waiting for kernels", [RECORD_SUBMIT] = "submitting",
        [RECORD_CHORE] = "chores",       [RECORD_CHECKPOINT] = "checkpoints",      [RECORD_MERGE] = "adding up folds"};
    GArray *steps = g_array_new(false, false, sizeof(path_step));

    for (guint i = 0; i < self->nodes->len; i++) {
        const node *one = NODE(self, i);
        if (one->critical.count)
            g_array_append_vals(steps, &(path_step){one->name, one->kind, one->critical}, 1);
    }
    for (record_kind kind = 0; kind < RECORD_KINDS; kind++) {
        if (self->critical[kind].count)
            g_array_append_vals(steps, &(path_step){names[kind], kind, self->critical[kind]}, 1);
    }
    g_array_sort(steps, by_time);
    return steps;
}
