#include "pipeline/recent.h"

#include "base/value.h"

enum {
    SLICES = 10,
    LARGEST_FOLD = 64 << 20 /* each slice takes as much memory as the fold does */
};

/* Only the latest is ever added to, so windows share the others. */
typedef struct {
    uint64_t number, events;
    bool is_short; /* of a batch for which there was no memory. That must not fail the job */
    uint32_t count;
    totals folds[]; /* by their numbers */
} slice;

struct recent {
    const job_plan *plan;
    results *so_far;
    uint64_t began_ns, slice_ns;
    GQueue slices; /* the oldest first. Those without a batch are left out */
    GArray *last;  /* the job's result as the round has left it, or NULL */
};

static slice *slice_new(const job_plan *plan, uint64_t number)
{
    slice *self = g_atomic_rc_box_alloc0(sizeof *self + plan->folds * sizeof(totals));

    *self = (slice){number, .count = plan->folds};
    return self;
}

static void slice_clear(void *data)
{
    slice *self = data;

    for (uint32_t i = 0; i < self->count; i++)
        totals_clear(&self->folds[i]);
}

static void slice_release(void *data)
{
    g_atomic_rc_box_release_full(data, slice_clear);
}

recent *recent_new(const job_plan *plan, results *so_far, double seconds)
{
    return g_memdup2(&(recent){plan, so_far, now_ns(), (uint64_t)(seconds * 1e9 / SLICES)}, sizeof(recent));
}

void recent_free(recent *self)
{
    recent_restart(self, 0);
    g_free(self);
}

void recent_restart(recent *self, uint64_t ns)
{
    g_queue_clear_full(&self->slices, slice_release);
    g_clear_pointer(&self->last, g_array_unref);
    self->began_ns = ns;
}

static uint64_t number_at(const recent *self, uint64_t ns)
{
    return (ns - self->began_ns) / self->slice_ns;
}

static slice *slice_for(recent *self, uint64_t number)
{
    const slice *one;

    while ((one = g_queue_peek_head(&self->slices)) && one->number + SLICES <= number)
        slice_release(g_queue_pop_head(&self->slices));
    one = g_queue_peek_tail(&self->slices);
    if (!one || one->number != number)
        g_queue_push_tail(&self->slices, slice_new(self->plan, number));
    return g_queue_peek_tail(&self->slices);
}

static bool is_kept(const plan_table *part)
{
    return totals_bytes(&(totals){part->layout, part->fold_rows}) <= LARGEST_FOLD;
}

static bool add_part(totals *to, const vsp_table *part)
{
    g_autofree totals **each = g_new(totals *, part->events + 1);

    for (uint32_t e = 0; e < part->events; e++)
        each[e] = to;
    return !part->events || totals_add(each, part, NULL);
}

static bool is_kept_as_start(const plan_table *part)
{
    bool has_only_integers = true;

    for (uint32_t i = 0; i < part->layout->schema.count; i++)
        has_only_integers &= type_is_integer(part->layout->columns[i].type);
    return has_only_integers && part->result->scope->phase == VSP_LEVEL_JOB;
}

/* The result has the slice's first batch already, so that is taken out again. */
static bool note_start(const recent *self, totals *start, const plan_table *part, const vsp_table *first)
{
    g_autofree bool *wanted = g_new0(bool, self->plan->folds);
    totals added = {part->layout, part->fold_rows};

    wanted[part->fold] = true;

    g_autoptr(GArray) whole = results_copy(self->so_far, VSP_LEVEL_JOB, wanted, NULL, NULL);
    if (whole)
        start->cells = g_steal_pointer(&AT(whole, result_copy, 0)->folds[part->fold].cells);

    const bool fine = whole && add_part(&added, first) && totals_subtract(start, &added);
    totals_clear(&added);
    return fine;
}

void recent_add(recent *self, const batch *written, uint64_t ns)
{
    slice *latest = slice_for(self, number_at(self, ns));

    for (guint i = 0; i < written->round->folds->len; i++) {
        const plan_table *part = LISTED(written->round->folds, i);
        totals *its = &latest->folds[part->fold];
        *its = (totals){part->layout, part->fold_rows, its->cells};
        if (!is_kept(part) || (latest->events && is_kept_as_start(part)))
            continue;
        const vsp_table *table = written->tables[results_part_of(written, part)->index];
        latest->is_short |= !(is_kept_as_start(part) ? note_start(self, its, part, table) : add_part(its, table));
    }
    latest->events += written->events;
}

void recent_stop(recent *self)
{
    g_autofree bool *wanted = g_new0(bool, self->plan->folds + 1);

    for (guint i = 0; i < self->plan->tables->len; i++) {
        const plan_table *part = TABLE(self->plan, i)->part;
        if (part)
            wanted[part->fold] = is_kept(part) && is_kept_as_start(part);
    }
    if (self->slices.length && !self->last)
        self->last = results_copy(self->so_far, VSP_LEVEL_JOB, wanted, NULL, NULL);
}

static slice *slice_copy(const job_plan *plan, const slice *original, const bool *wanted)
{
    slice *copy = slice_new(plan, original->number);

    copy->is_short = original->is_short;
    for (uint32_t i = 0; i < plan->folds; i++) {
        copy->folds[i] = (totals){original->folds[i].layout, original->folds[i].rows};
        copy->is_short |= wanted[i] && !totals_merge(&copy->folds[i], &original->folds[i]);
    }
    return copy;
}

recent_window recent_look(const recent *self, const bool *wanted, uint64_t ns)
{
    const uint64_t latest = number_at(self, ns), first = latest - MIN(latest, SLICES - 1);
    recent_window window = {ns - self->began_ns - first * self->slice_ns,
                            .slices = g_ptr_array_new_with_free_func(slice_release)};

    for (const GList *link = self->slices.head; link; link = link->next) {
        slice *one = link->data;
        if (one->number < first)
            continue;
        window.events += one->events;
        if (wanted)
            g_ptr_array_add(window.slices,
                            link->next ? g_atomic_rc_box_acquire(one) : slice_copy(self->plan, one, wanted));
    }
    if (window.slices->len)
        window.whole =
            self->last ? g_array_ref(self->last) : results_copy(self->so_far, VSP_LEVEL_JOB, wanted, NULL, NULL);
    return window;
}

void recent_window_clear(recent_window *self)
{
    g_clear_pointer(&self->slices, g_ptr_array_unref);
    g_clear_pointer(&self->whole, g_array_unref);
}

static bool add_window(const recent_window *self, const plan_table *part, totals *to)
{
    if (!self->slices->len)
        return true;

    const slice *first = self->slices->pdata[0];
    /* A pass that doesn't fill the fold leaves it without a layout. */
    if (first->folds[part->fold].layout && is_kept_as_start(part))
        return self->whole && !first->is_short &&
               totals_merge(to, &AT(self->whole, result_copy, 0)->folds[part->fold]) &&
               totals_subtract(to, &first->folds[part->fold]);
    for (guint i = 0; i < self->slices->len; i++) {
        const slice *one = self->slices->pdata[i];
        if (one->is_short || !totals_merge(to, &one->folds[part->fold]))
            return false;
    }
    return true;
}

bool recent_window_add(const recent_window *self, const plan_table *part, totals *to, vsp_error **error)
{
    if (!is_kept(part))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "the fold \"%s\" takes over %d MiB, so it is kept only in total, and not for the last "
                             "seconds.",
                             part->layout->schema.name, LARGEST_FOLD >> 20);
    return add_window(self, part, to) ||
           vsp_error_set(error, VSP_ERROR_SYSTEM, "there was no memory for the last seconds of \"%s\".",
                         part->layout->schema.name);
}
