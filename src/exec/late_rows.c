#include "exec/late_rows.h"

#include "runtime/background.h"
#include "runtime/tasks.h"
#include "runtime/tracing.h"
#include "stream/source.h"

enum {
    /* A worker takes this much at a time, which is some tens of microseconds. */
    BYTES_AT_ONCE = 256 << 10,
    /* Less isn't worth waking another worker for. */
    BYTES_FOR_WORKER = 2 << 20
};

/* What the workers that fill one batch share. */
typedef struct {
    const GArray *all;
    guint step;
    atomic_uint next;
} filling;

void late_rows_drop(batch *self)
{
    for (guint i = 0; i < self->late->len; i++)
        late_rows_fill(AT(self->late, late_rows, i), false);
    g_array_set_size(self->late, 0);
}

static void fill_some(void *data)
{
    filling *self = data;

    for (guint first; (first = atomic_fetch_add(&self->next, self->step)) < self->all->len;) {
        for (guint i = first; i < MIN(first + self->step, self->all->len); i++)
            late_rows_fill(AT(self->all, late_rows, i), true);
    }
}

static vsp_table *given_table(const batch *self, guint index)
{
    return self->tables[LISTED(self->round->given, index)->index];
}

static bool place_rows(batch *self)
{
    vsp_error *error = NULL;

    for (guint i = 0; i < self->round->given->len; i++)
        table_place_rows(given_table(self, i), &error);
    if (error)
        latch_fail(self->exec->errors, self->number, error);
    return !error;
}

/* An accelerator waits for its batch, and would wait long for one core. A batch of the cores' own is better off in the
 * cache of the one that goes on with it. */
static unsigned count_helpers(const batch *self)
{
    const uint64_t workers = MIN(self->source_bytes / BYTES_FOR_WORKER, starpu_cpu_worker_get_count());

    return self->cut_for == CUT_FOR_CORES || tables_stay_on_host() ? 0 : MAX(MIN(workers, self->late->len), 1) - 1;
}

static void fill_all(void *data)
{
    batch *self = data;
    const uint64_t step = (uint64_t)self->late->len * BYTES_AT_ONCE / MAX(self->source_bytes, BYTES_AT_ONCE);
    filling shared = {self->late, MAX(step, 1)};
    const unsigned count = count_helpers(self);
    vsp_chore **helpers = g_newa(vsp_chore *, count + 1);

    if (!place_rows(self))
        return;
    for (unsigned i = 0; i < count; i++)
        helpers[i] = vsp_chore_start(fill_some, &shared);
    fill_some(&shared);
    for (unsigned i = 0; i < count; i++)
        vsp_chore_cancel(helpers[i]);
    g_array_set_size(self->late, 0);
}

/* `job` is StarPU's, or 0 if that is one of factories, which traces then name after them. */
static void fill_as_chore(batch *self, uint64_t job)
{
    const uint64_t began = trace_now();

    background_do(fill_all, self);
    TRACE(RECORD_CHORE, "source", self->number, began, .detail = job, .place = tracing_here().worker);
}

void late_rows_fill_here(batch *self)
{
    fill_as_chore(self, 0);
}

void late_rows_keep_tables(batch *self)
{
    for (guint i = 0; i < self->round->given->len; i++)
        self->users[LISTED(self->round->given, i)->index]++;
}

void late_rows_release_tables(batch *self)
{
    late_rows_drop(self);
    for (guint i = 0; i < self->round->given->len; i++)
        batch_release_table(self, LISTED(self->round->given, i)->index);
}

static void run_on_worker(void **buffers G_GNUC_UNUSED, void *self)
{
    fill_as_chore(self, tracing_here().job);
}

static void ended(void *self)
{
    late_rows_release_tables(self);
    batch_task_ended(self);
}

void late_rows_submit(batch *self)
{
    static struct starpu_codelet codelet = {
        .name = "chore", .nbuffers = STARPU_VARIABLE_NBUFFERS, .cpu_funcs = {run_on_worker}};
    struct starpu_task *made = task_of(&codelet, self, self->round->given->len);

    for (guint i = 0; i < self->round->given->len; i++)
        task_set_table(made, i, given_table(self, i), STARPU_RW);
    made->tag_id = self->number;
    /* It is urgent if an accelerator may be waiting for it. */
    made->priority = self->cut_for != CUT_FOR_CORES && !tables_stay_on_host();
    made->callback_func = ended;
    made->callback_arg = self;
    late_rows_keep_tables(self);
    self->pending++;
    /* It fails only without a CPU worker, and there is always one. */
    if (starpu_task_submit(made) != 0)
        ended(self);
}
