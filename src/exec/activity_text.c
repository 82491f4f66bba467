#include "exec/activity_text.h"

#include "stream/unread.h"

static void add(bounded_text *to, const char *chars)
{
    while (*chars && to->length + 1 < to->size)
        to->chars[to->length++] = *chars++;
    if (to->size)
        to->chars[to->length] = 0;
}

static void add_number(bounded_text *to, const char *before, uint64_t number)
{
    char digits[24] = "", *start = digits + sizeof digits - 1;

    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    add(to, before);
    add(to, start);
}

void describe_batch(bounded_text *to, const vsp_event_id *first, uint32_t events, vsp_level phase)
{
    if (phase == VSP_LEVEL_JOB) {
        add(to, ", the result of the job");
        return;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only the job has no first event */
    if (event_id_is_unread(first)) {
        add_number(to, ", " UNREAD_FILE, first->block + (uint64_t)1);
        add_number(to, UNREAD_ROW, first->number);
    } else if (phase == VSP_LEVEL_EVENT) {
        add_number(to, ", run ", first->run);
        add_number(to, ", event ", first->number);
    } else {
        add_number(to, ", the result of run ", first->run);
        if (phase == VSP_LEVEL_BLOCK)
            add_number(to, ", block ", first->block);
    }
    if (events > 1) {
        add_number(to, " and ", events - 1);
        add(to, " more");
    }
}

static void describe_events(bounded_text *to, const activity *what)
{
    uint32_t at = what->at ? __atomic_load_n(what->at, __ATOMIC_RELAXED) : VSP_NONE;
    at += at == VSP_NONE ? 0 : __atomic_load_n(what->at_start, __ATOMIC_RELAXED);
    bool known = at < what->count;

    if (what->count && what->phase == VSP_LEVEL_EVENT) {
        vsp_event_id id = event_id_at(what->ids, what->first + (known ? at : 0));
        describe_batch(to, &id, known ? 1 : what->count, what->phase);
    } else if (what->kind == ACTIVITY_SINK && what->batch) {
        describe_batch(to, &what->batch->first, what->batch->events, what->phase);
    } else if (what->on || (what->batch && what->batch->events)) {
        describe_batch(to, &what->batch->first, 1, what->phase);
    }
}

void describe_activity(bounded_text *to, const activity *what)
{
    const char *in_turn = what->in_turn ? *what->in_turn : NULL;

    add(to, what->kind == ACTIVITY_DEFERRED ? "the deferred work of " : "");
    add(to, what->word);
    if (what->kind != ACTIVITY_SOURCE) {
        add(to, " \"");
        add(to, in_turn ? in_turn : what->name);
        add(to, "\"");
    }
    if (what->kind == ACTIVITY_TASK) {
        add(to, " on ");
        add(to, what->on->name);
    }
    describe_events(to, what);
}

size_t vsp_describe_in_flight(char *text, size_t size)
{
    bounded_text all = {text, size}, *to = &all;
    bool any = false;

    for (activity_entry *one = activity_first(); one; one = one->next) {
        if (!activity_hold(one))
            continue;
        uint64_t tenths = (now_ns() - one->now.began_ns) / 100000000;
        add(to, any ? "  " : "In flight:\n  ");
        describe_activity(to, &one->now);
        activity_let_go(one);
        add_number(to, ", for ", tenths / 10);
        add_number(to, ".", tenths % 10);
        add(to, " s\n");
        any = true;
    }
    add(to, any ? "" : "Nothing is in flight.\n");
    return all.length;
}

/* A device's worker has several tasks, and copies besides, so none of those counts as its own. */
static bool is_own(const activity *what)
{
    return pthread_equal(what->thread, pthread_self()) && what->kind != ACTIVITY_DEFERRED &&
           (!what->on || what->on->kind == KIND_CPU);
}

size_t vsp_describe_thread(char *text, size_t size)
{
    bounded_text to = {text, size};
    uint64_t newest = 0;

    add(&to, "");
    for (activity_entry *one = activity_first(); one; one = one->next) {
        if (!activity_hold(one))
            continue;
        if (is_own(&one->now) && one->now.began_ns >= newest) {
            newest = one->now.began_ns;
            to.length = 0;
            describe_activity(&to, &one->now);
        } else if (!to.length && starpu_worker_get_id() >= 0) {
            add(&to, "the worker of ");
            add(&to, runtime_here(one->now.exec->plan->runtime)->name);
        }
        activity_let_go(one);
    }
    return to.length;
}
