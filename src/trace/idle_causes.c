#include "trace/idle_causes.h"

static int in_rank(const moment *now, counter which)
{
    return now->counts[which][0];
}

static bool is_full(const moment *now, unsigned device)
{
    return device != NO_DEVICE && now->counts[NOW_AT_WORK][device] >= now->workers[device];
}

/* Adds the batches whose next task is on the device, each under what it waits for. */
static void count_waiting(const moment *now, unsigned device, int batches[IDLE_CAUSES])
{
    const idle_cause when_ready = is_full(now, device) ? IDLE_DEVICE : IDLE_LAUNCHES;
    const bool link_is_taken = when_ready != IDLE_DEVICE && in_rank(now, NOW_TRANSFERRING);

    batches[when_ready] += now->counts[NOW_READY][device];
    batches[when_ready == IDLE_DEVICE ? IDLE_DEVICE : IDLE_SCHEDULING] += now->counts[NOW_QUEUED][device];
    batches[link_is_taken ? IDLE_TRANSFERS : when_ready] += now->counts[NOW_BEFORE_TRANSFER][device];
    batches[IDLE_TRANSFERS] += now->counts[NOW_IN_TRANSFER][device];
    batches[IDLE_SERIAL] += now->counts[NOW_BEFORE_TURN][device];
    batches[IDLE_SOURCE] += now->counts[NOW_BEING_READ][device];
}

/* IDLE_SLOTS if it waits. */
static idle_cause writers_work(const moment *now)
{
    if (in_rank(now, NOW_WRITING))
        return IDLE_SINK;
    if (in_rank(now, NOW_SAVING))
        return IDLE_CHECKPOINTS;
    return in_rank(now, NOW_MERGING) ? IDLE_FOLDS : IDLE_SLOTS;
}

/* Returns what keeps the most batches in their slots, and sets `count` to their number. That is IDLE_SLOTS for those
 * that are simply being worked on, or wait behind an older one that is, or wait for a device whose work `idle` could do
 * too if it had a batch. */
static idle_cause holds_most_slots(const moment *now, const traced_device *idle, int *count)
{
    int batches[IDLE_CAUSES] = {0};
    idle_cause most = IDLE_SLOTS;

    count_waiting(now, NO_DEVICE, batches);
    for (unsigned device = 0; device < now->trace->devices->len; device++) {
        const int before = batches[IDLE_DEVICE];
        const node *heaviest = DEVICE(now->trace, device)->heaviest;
        count_waiting(now, device, batches);
        batches[is_full(now, device) && !in_rank(now, NOW_DRAINING) ? IDLE_DEVICE : IDLE_SLOTS] +=
            now->counts[NOW_AT_WORK][device] - now->counts[NOW_WITHOUT_BATCH][device];
        if (heaviest && heaviest->done[idle->index].count) {
            batches[IDLE_SLOTS] += batches[IDLE_DEVICE] - before;
            batches[IDLE_DEVICE] = before;
        }
    }
    batches[writers_work(now)] += in_rank(now, NOW_DONE);
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++) {
        if (batches[cause] && cause != IDLE_SLOTS && batches[cause] >= batches[most])
            most = cause;
    }
    *count = batches[most];
    return most;
}

static bool reader_is_at_work(const moment *now)
{
    return in_rank(now, NOW_READING) || in_rank(now, NOW_SUBMITTING);
}

static idle_cause readers_work(const moment *now)
{
    if (in_rank(now, NOW_ALLOCATING_OFF_WORKERS))
        return IDLE_ALLOCATION;
    if (in_rank(now, NOW_SUBMITTING))
        return IDLE_LAUNCHES;
    return in_rank(now, NOW_LOADING) ? IDLE_CONDITIONS : IDLE_SOURCE;
}

/* Why there is no batch on its way to a device's worker. */
static idle_cause lack_of_batches(const moment *now, unsigned device)
{
    const vsp_trace *trace = now->trace;
    int held;

    if (in_rank(now, NOW_STARTING) || now->counts[NOW_COMPILING][device])
        return IDLE_START_UP;
    if (!trace->batches->len && !trace->by_kind[RECORD_READ].count)
        return in_rank(now, NOW_TRANSFERRING) ? IDLE_TRANSFERS : IDLE_PROGRAM;
    if (!in_rank(now, NOW_OPENED) && !reader_is_at_work(now))
        return IDLE_START_UP;
    if (!DEVICE(trace, device)->tasks.count && trace_tasks(trace))
        return IDLE_DEVICE;

    const idle_cause holder = holds_most_slots(now, DEVICE(trace, device), &held);
    /* A reader that only refills the slots which a long queue gives up isn't the cause, however busy it is. */
    if (reader_is_at_work(now) && (holder == IDLE_SLOTS || held <= MAX(MIN(now->slots / 2, now->all_workers), 1)))
        return readers_work(now);
    return holder == IDLE_SLOTS && in_rank(now, NOW_DRAINING) ? IDLE_END : holder;
}

/* StarPU allocates as it submits a task, fetches its inputs and begins it. */
static idle_cause unless_allocating(const moment *now, idle_cause cause)
{
    const bool may_allocate = cause == IDLE_LAUNCHES || cause == IDLE_TRANSFERS || cause == IDLE_START_UP;

    return may_allocate && in_rank(now, NOW_ALLOCATING) ? IDLE_ALLOCATION : cause;
}

idle_cause explain_idle(const moment *now, unsigned device, int workers[IDLE_CAUSES])
{
    static const idle_cause soonest_first[] = {IDLE_LAUNCHES, IDLE_SCHEDULING, IDLE_TRANSFERS, IDLE_SOURCE,
                                               IDLE_SERIAL};
    int left = now->workers[device] - now->counts[NOW_AT_WORK][device], batches[IDLE_CAUSES] = {0};
    idle_cause first = IDLE_CAUSES;

    count_waiting(now, device, batches);
    for (const idle_cause *each = soonest_first; each < soonest_first + G_N_ELEMENTS(soonest_first); each++) {
        const int taken = MIN(batches[*each], left);
        workers[unless_allocating(now, *each)] += taken;
        left -= taken;
        if (taken && first == IDLE_CAUSES)
            first = unless_allocating(now, *each);
    }
    if (!left)
        return first;

    const idle_cause lack = unless_allocating(now, lack_of_batches(now, device));
    /* Workers beyond the number of slots would be idle however fast the batches went round. */
    if (lack != IDLE_START_UP && lack != IDLE_DEVICE && in_rank(now, NOW_IN_FLIGHT) && !reader_is_at_work(now) &&
        !in_rank(now, NOW_DRAINING)) {
        const int beyond = CLAMP(now->workers[device] - now->slots, 0, left);
        workers[IDLE_SLOTS] += beyond;
        left -= beyond;
    }
    workers[lack] += left;
    return first == IDLE_CAUSES ? lack : first;
}
