#include "pipeline/slots.h"

#include "pipeline/lanes.h"
#include "pipeline/load.h"

typedef struct {
    GList link; /* in the one queue that has it */
    slots *among;
    batch *batch;
    lane_ticket ticket;
    bool has_ended;
} slot;

struct slots {
    executor *exec;
    slot *open; /* the reader's, from slots_take() to slots_fill() */
    /* The reader's too. A slot stays with its round's phase and in its lane, and the last one used comes first. */
    GQueue spare[VSP_LEVEL_JOB + 1][LANES];

    GMutex lock; /* for all below. The reader is the only one to change `submitted`, so it reads that freely */
    GCond room, ended;
    lanes lanes;
    GQueue in_flight, written;
    uint64_t submitted;
    lane_request request; /* the reader's latest */
    bool is_wanted;       /* the reader waits to have that request met */
    bool is_closed;
};

slots *slots_new(executor *exec)
{
    const job_plan *plan = exec->plan;
    slots *self = g_new0(slots, 1);

    self->exec = exec;
    lanes_init(&self->lanes, plan->runtime->devices, plan->runtime->count,
               (lane_limits){(unsigned)vsp_param_integer(plan->params, "in_flight"), plan->options.memory,
                             plan->options.device_memory});
    return self;
}

void slots_free(slots *self)
{
    g_free(self);
}

const executor *slots_executor(const slots *self)
{
    return self->exec;
}

unsigned slots_count(const slots *self)
{
    return self->lanes.most ? self->lanes.most : self->lanes.usual;
}

uint64_t slots_submitted(const slots *self)
{
    return self->submitted;
}

static slot *oldest(slots *self)
{
    return g_queue_peek_head(&self->in_flight);
}

static const lane_request *request_at(slots *self, uint64_t ns)
{
    self->request.now_ns = ns;
    self->request.writer_waits = oldest(self) && !oldest(self)->has_ended;
    return &self->request;
}

static bool should_wake_reader(slots *self, uint64_t ns)
{
    if (!self->is_wanted || !lanes_want_batches(&self->lanes, request_at(self, ns)))
        return false;
    self->is_wanted = false;
    return true;
}

/* Signals under the lock, since the run may be gone as soon as the writer has seen its last batch end. */
static void note_end(void *data, batch *ended)
{
    slot *own = data;
    slots *self = own->among;
    const batch_load load = load_of(ended);
    const uint64_t ns = now_ns();
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    lanes_end(&self->lanes, &own->ticket, &load, ns);
    own->has_ended = true;
    if (should_wake_reader(self, ns))
        g_cond_signal(&self->room);
    if (own == oldest(self))
        g_cond_signal(&self->ended);
}

static lane_request request_for(const executor *exec, bool is_sized)
{
    const round_plan *now = exec->round;
    lane_request request = {.ready = executor_accelerators(exec), .is_sized = is_sized};

    for (guint i = 0; exec->plan->runtime->count > 1 && i < now->segments.all->len; i++) {
        const segment *one = SEGMENT(now, i);
        if (!one->scope)
            continue;
        request.devices |= one->devices;
        request.is_pinned |= !(one->devices & DEVICE_BIT(CPU_DEVICE));
    }
    return request;
}

/* Only the reader may touch the conditions, so it lets go of the payloads of batches that have been written. */
static void take_back(slots *self, GQueue *written)
{
    for (GList *link; (link = g_queue_pop_head_link(written));) {
        slot *one = link->data;
        batch_release_conditions(one->batch);
        g_queue_push_head_link(&self->spare[one->batch->round->phase][one->ticket.lane], link);
    }
}

static slot *spare_slot(slots *self, unsigned lane_index)
{
    GQueue *spare = &self->spare[self->exec->round->phase][lane_index];

    if (spare->length)
        return g_queue_pop_head_link(spare)->data;

    slot *made = g_new(slot, 1);
    *made = (slot){{made}, self, batch_new(self->exec, note_end, made)};
    return made;
}

batch *slots_take(slots *self, bool is_sized, uint64_t *limit)
{
    lane_ticket ticket;
    bool has_place = false;

    g_mutex_lock(&self->lock);
    while (!latch_has_failed(self->exec->errors)) {
        self->request = request_for(self->exec, is_sized);
        if ((has_place = lanes_enter(&self->lanes, request_at(self, now_ns()), &ticket)))
            break;
        self->is_wanted = true;
        g_cond_wait(&self->room, &self->lock);
    }
    self->is_wanted = false;

    GQueue written = self->written;
    g_queue_init(&self->written);
    g_mutex_unlock(&self->lock);
    take_back(self, &written);
    if (!has_place)
        return NULL;

    slot *next = self->open = spare_slot(self, ticket.lane);
    next->ticket = ticket;
    next->has_ended = false;
    batch_reset(next->batch, self->submitted);
    if (ticket.lane != ANY_DEVICE) {
        next->batch->cut_for = ticket.lane == CPU_DEVICE ? CUT_FOR_CORES : CUT_FOR_ACCELERATOR;
        next->batch->sized_for = DEVICE_BIT(ticket.lane);
    }
    *limit = ticket.limit;
    return next->batch;
}

bool slots_await_room(slots *self, bool is_sized, double seconds)
{
    const int64_t deadline = deadline_after(seconds);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    bool has_room;

    do {
        self->request = request_for(self->exec, is_sized);
        has_room = latch_has_failed(self->exec->errors) || lanes_have_room(&self->lanes, request_at(self, now_ns()));
        self->is_wanted = !has_room;
    } while (!has_room && seconds > 0 && g_cond_wait_until(&self->room, &self->lock, deadline));
    self->is_wanted = false;
    return has_room;
}

void slots_fill(slots *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    g_queue_push_tail_link(&self->in_flight, &self->open->link);
    self->submitted++;
}

void slots_drain(slots *self, double seconds)
{
    const int64_t deadline = deadline_after(seconds);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    while (oldest(self) && !latch_has_failed(self->exec->errors) &&
           g_cond_wait_until(&self->room, &self->lock, deadline))
        continue;
}

void slots_close(slots *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    self->is_closed = true;
    g_cond_signal(&self->ended);
}

bool slots_await_oldest(slots *self, uint64_t due_ns, batch **next)
{
    const int64_t deadline =
        deadline_after(due_ns == UINT64_MAX ? -1 : MAX((double)due_ns - (double)now_ns(), 0) / 1e9);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    while ((oldest(self) ? !oldest(self)->has_ended : !self->is_closed) &&
           g_cond_wait_until(&self->ended, &self->lock, deadline))
        continue;
    *next = oldest(self) && oldest(self)->has_ended ? oldest(self)->batch : NULL;
    return oldest(self) || !self->is_closed;
}

void slots_release(slots *self)
{
    const uint64_t ns = now_ns();

    g_mutex_lock(&self->lock);
    lanes_leave(&self->lanes, &oldest(self)->ticket);
    g_queue_push_tail_link(&self->written, g_queue_pop_head_link(&self->in_flight));

    const bool wakes = should_wake_reader(self, ns) || !oldest(self);
    g_mutex_unlock(&self->lock);
    if (wakes)
        g_cond_signal(&self->room);
}

void slots_end_round(slots *self)
{
    take_back(self, &self->written);
    for (vsp_level phase = VSP_LEVEL_EVENT; phase <= VSP_LEVEL_JOB; phase++) {
        for (GQueue *spare = self->spare[phase]; spare < self->spare[phase] + LANES; spare++) {
            while (spare->length) {
                g_autofree slot *one = g_queue_pop_head_link(spare)->data;
                batch_free(one->batch);
            }
        }
    }
    self->is_closed = false;
}

void slots_wake(slots *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    g_cond_signal(&self->room);
}

slots_view slots_look(slots *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (!oldest(self))
        return (slots_view){self->submitted, self->submitted};

    const batch *first = oldest(self)->batch;
    return (slots_view){self->submitted, first->number, first->first, first->events, first->round->phase};
}
