#include "runtime/background.h"

#include "runtime/tracing.h"

typedef enum {
    WAITING,
    BEGUN,
    DONE
} task_state;

struct vsp_chore {
    void (*work)(void *data);
    void *data;
    const char *name;
    GMutex lock;
    GCond ended;
    _Atomic task_state state;
    atomic_uint references; /* the caller's and the task's */
};

static atomic_uint_fast64_t spent_ns;
static _Thread_local const char *owner;
static _Thread_local uint64_t taken_back_ns;

void background_name(const char *name)
{
    owner = name;
}

uint64_t thread_own_ns(void)
{
    return thread_ns() - taken_back_ns;
}

uint64_t background_ns(void)
{
    return spent_ns;
}

uint64_t background_do(void (*work)(void *data), void *data)
{
    uint64_t began = thread_ns();

    work(data);

    uint64_t ns = thread_ns() - began;
    spent_ns += ns;
    return ns;
}

static bool begin(vsp_chore *self)
{
    return atomic_compare_exchange_strong(&self->state, &(task_state){WAITING}, BEGUN);
}

static void unref(vsp_chore *self)
{
    if (!--self->references)
        g_free(self);
}

static void run_on_worker(void **buffers G_GNUC_UNUSED, void *data)
{
    vsp_chore *self = data;
    uint64_t began = trace_now();

    if (begin(self)) {
        background_do(self->work, self->data);
        g_mutex_lock(&self->lock);
        self->state = DONE;
        g_cond_signal(&self->ended);
        g_mutex_unlock(&self->lock);
    }

    trace_place here = tracing_here();
    TRACE(RECORD_CHORE, self->name, RECORD_NO_BATCH, began, .detail = here.job, .place = here.worker);
    unref(self);
}

vsp_chore *vsp_chore_start(void (*work)(void *data), void *data)
{
    static struct starpu_codelet codelet = {.name = "chore", .cpu_funcs = {run_on_worker}};
    vsp_chore *self = g_new(vsp_chore, 1);

    *self = (vsp_chore){work, data, tracing() ? g_intern_string(owner ? owner : "source") : NULL, .references = 1};
    if (!starpu_is_initialized())
        return self;

    struct starpu_task *task = starpu_task_create();
    task->cl = &codelet;
    task->cl_arg = self;
    /* That makes it urgent, since reading or writing is waiting for it. */
    task->priority = 1;
    self->references++;
    /* It fails only without a CPU worker, and there is always one. */
    if (starpu_task_submit(task) != 0)
        self->references--;
    return self;
}

static void end(vsp_chore *self, bool wanted)
{
    if (!self)
        return;
    if (!begin(self)) {
        g_mutex_lock(&self->lock);
        while (self->state != DONE)
            g_cond_wait(&self->ended, &self->lock);
        g_mutex_unlock(&self->lock);
    } else if (wanted) {
        taken_back_ns += background_do(self->work, self->data);
    }
    unref(self);
}

void vsp_chore_finish(vsp_chore *chore)
{
    end(chore, true);
}

void vsp_chore_cancel(vsp_chore *chore)
{
    end(chore, false);
}

unsigned vsp_chore_count(void)
{
    return 2 * (starpu_is_initialized() ? starpu_cpu_worker_get_count() : 0) + 2;
}
