#include "exec/attempt.h"

#include "exec/codelets.h"
#include "exec/cuts.h"
#include "exec/split.h"
#include "runtime/tasks.h"

enum {
    REFUSALS_TO_RETIRE = 8
};

static launch_part *parts_for(task *self, const device *on)
{
    for (unsigned i = self->done; i < self->done + self->trying; i++)
        self->parts[i].steps = self->members[i].stage->on_device[on->kind];
    return self->parts + self->done;
}

void attempt_on_device(void **buffers G_GNUC_UNUSED, void *data)
{
    task *self = data;

    task_begin(self);
    task_watch(self);
    launch_start(parts_for(self, self->ran_on), self->trying, self->ran_on,
                 table_replica(self->arena, self->ran_on->node), self->marks);
    TRACE(RECORD_LAUNCH, "launch", self->batch->number, self->began_ns, .place = self->worker.worker);
}

int attempt_may_run(unsigned worker, struct starpu_task *attempt, unsigned implementation)
{
    const task *self = attempt->cl_arg;

    return runtime_allows(task_runtime(self), self->devices, worker, implementation);
}

static void note_refusal(task *self, const device *by, vsp_error *reason)
{
    member *one = &self->members[self->done];
    const factory *of = one->stage->factory;

    vsp_error_prefix(&reason, "%s can't run it: ", by->name);
    if (of->devices.left != DEVICE_BIT(by->index) && !atomic_exchange(&one->stage->warned, true))
        vsp_log(VSP_LOG_WARNING, "%s \"%s\": %s", factory_word(of), of->name, vsp_error_message(reason));
    one->refused |= DEVICE_BIT(by->index);
    error_pass(&one->refusal, reason);
}

/* A serial factory isn't tried again, since its state may have seen some of the events already. */
static void take_refusal(task *self, vsp_error *reason)
{
    executor *exec = self->batch->exec;
    const device *by = self->ran_on;

    if (++exec->devices[by->index].refusals == REFUSALS_TO_RETIRE) {
        exec->retired |= DEVICE_BIT(by->index);
        vsp_log(VSP_LOG_WARNING, "%s has refused %d tasks in a row, and is retired.", by->name, REFUSALS_TO_RETIRE);
    }
    if (!task_factory(self)->declared->concurrency.serial) {
        note_refusal(self, by, reason);
        return;
    }
    vsp_error_prefix(&reason, "it is serial, so it isn't tried again after %s has failed it: ", by->name);
    task_fail(self, reason);
}

/* The current member hasn't succeeded. `ns` is all the time that is lost. */
static void take_setback(task *self, launch_outcome outcome, uint64_t ns)
{
    member *one = &self->members[self->done];

    task_trace(self, RECORD_FAILED, ns);
    one->stage->figures.ns += ns;
    one->stage->figures.retries += outcome != LAUNCH_FAILED;
    /* Each kind of failed event takes further attempts, which needn't repeat the members before this one. */
    if (one->work.failures && self->parts[self->done].report != VSP_NONE)
        self->cuts |= 1U << self->done;
    if (outcome == LAUNCH_FAILED)
        task_fail(self, g_steal_pointer(&one->work.error));
    else if (outcome == LAUNCH_REFUSED)
        take_refusal(self, g_steal_pointer(&one->work.error));
    else if (++one->attempts == MOST_ATTEMPTS && !refuse_unsteady(&one->work.error))
        task_fail(self, g_steal_pointer(&one->work.error));
}

/* `ns` has the time of each member that was tried. */
static void judge_members(task *self, const uint64_t *ns)
{
    const unsigned first = self->done;
    launch_outcome outcome = LAUNCH_DONE;
    unsigned good = 0;

    while (good < self->trying && (outcome = launch_finish(&self->parts[first + good])) == LAUNCH_DONE)
        good++;
    if (good)
        self->batch->exec->devices[self->ran_on->index].refusals = 0;

    const unsigned lasting = outcome == LAUNCH_FAILED ? good : task_count_lasting(self, good);
    for (unsigned i = 0; i < lasting; i++)
        task_succeed(self, ns[i]);
    if (outcome == LAUNCH_DONE)
        return;

    uint64_t lost_ns = 0;
    for (unsigned i = lasting; i <= good; i++)
        lost_ns += ns[i];
    self->done = first + good;
    take_setback(self, outcome, lost_ns);
    self->done = first + lasting;
}

/* This comes before StarPU does anything else, since it may then evict the outputs, and has to know their sizes. */
static void judge(void *data)
{
    task *self = data;
    const backend *operations = self->ran_on->backend;
    const unsigned first = self->done;
    uint64_t spent = now_ns() - self->began_ns, ns[MOST_FUSED] = {0};
    void **marks = self->marks;

    if (!is_accelerator(self->ran_on))
        return;
    activity_end(self->watched);
    if (tracing() && marks[0] && marks[self->trying])
        self->traced_ns = spent - MIN(operations->between(marks[0], marks[self->trying]), spent);
    self->batch->exec->devices[self->ran_on->index].waits++;
    for (unsigned i = 0; i < self->trying; i++)
        ns[i] = marks[i] && marks[i + 1] ? operations->between(marks[i], marks[i + 1]) : spent / self->trying;
    judge_members(self, ns);
    for (unsigned i = first; i < self->tried_end; i++)
        launch_drop(&self->parts[i]);
    for (unsigned i = 0; i <= self->trying; i++) {
        if (marks[i])
            operations->drop_mark(g_steal_pointer(&marks[i]));
    }
}

/* A retired device still gets what can run nowhere else. */
static device_set usable_by(const task *self, const member *one)
{
    device_set usable = one->stage->factory->devices.left & one->stage->ready & ~one->refused;
    device_set sound = usable & ~self->batch->exec->retired;

    return sound ? sound : usable;
}

/* Returns the candidates that have room for the members being tried. Unless `halving` is NULL, it is set to one that
 * hasn't but could take fewer events. */
static device_set with_room(task *self, device_set candidates, const device **halving)
{
    device_set found = candidates & DEVICE_BIT(CPU_DEVICE);

    for (device_set rest = candidates & ~found; rest; rest &= rest - 1) {
        const device *on = &task_runtime(self)->devices[__builtin_ctz(rest)];
        g_autoptr(vsp_error) reason = NULL;
        if (launch_plan(parts_for(self, on), self->trying, on, self->arena, halving ? &reason : NULL))
            found |= DEVICE_BIT(on->index);
        else if (halving && split_helps(self, on))
            *halving = on;
        else if (halving)
            note_refusal(self, on, g_steal_pointer(&reason));
    }
    return found;
}

/* Where a member goes if there is room. */
static device_set wanted_by(const task *self, const member *one)
{
    const device_set usable = usable_by(self, one), preferred = usable & one->stage->factory->preferred;

    return preferred ? preferred : usable;
}

/* Tries as many members as want a device in common, up to the next cut, and returns those devices. The plan has checked
 * that they can share a queue only where they are meant to run, so on any other accelerator each runs alone. */
static device_set try_together(task *self)
{
    const device_set fusing = factory_places(task_factory(self)) | DEVICE_BIT(CPU_DEVICE);
    device_set shared = wanted_by(self, &self->members[self->done]);
    unsigned end = self->done + 1;

    for (; end < self->count && !(self->cuts >> end & 1) && shared & fusing & wanted_by(self, &self->members[end]);
         end++)
        shared &= fusing & wanted_by(self, &self->members[end]);
    task_try(self, end - self->done);
    return shared;
}

/* A batch that was cut for an accelerator would keep a core busy for far longer than others can wait. */
static device_set suiting_size(const task *self, device_set found)
{
    const device_set cpu = found & DEVICE_BIT(CPU_DEVICE);

    if (!cpu || found == cpu || self->derives || self->batch->cut_for != CUT_FOR_ACCELERATOR)
        return found;
    if (self->for_cores >> self->done & 1)
        return cpu;
    return found & self->batch->sized_for ? found & self->batch->sized_for : found & ~cpu;
}

static device_set choose_devices(task *self, const device **halving)
{
    const member *first = &self->members[self->done];
    device_set preferred = task_factory(self)->preferred, found;

    if (!first->work.events) {
        task_try(self, self->count - self->done);
        return DEVICE_BIT(CPU_DEVICE);
    }
    found = try_together(self);
    if (self->trying > 1 && (found = with_room(self, found, NULL)))
        return found;
    task_try(self, 1);
    found = with_room(self, usable_by(self, first) & preferred, halving);
    return found || *halving ? found : with_room(self, usable_by(self, first) & ~preferred, halving);
}

static bool attempt_submit(task *self);

/* Goes on with the members that are left, or ends the task. */
static void attempt_ended(void *data)
{
    task *self = data;

    if (self->warming)
        warm_up_end(&self->tried->warm_up, self->warming);
    self->warming = 0;
    if (self->done < self->count && !self->failed && attempt_submit(self))
        return;
    table_recycle(self->arena);
    starpu_task_end_dep_release(self->placeholder);
}

/* Returns false if there is no attempt, because the job has failed. */
static bool attempt_submit(task *self)
{
    member *first = &self->members[self->done];
    const device *halving = NULL;

    if (batch_is_lost(self->batch))
        return false;
    self->devices = suiting_size(self, choose_devices(self, &halving));
    if (!self->devices && halving) {
        split_start(self, halving, task_submit_attempts, attempt_ended);
        return true;
    }
    if (!self->devices) {
        task_fail(self, g_steal_pointer(&first->refusal));
        return false;
    }
    self->tried = subsegment_find(self, self->done, self->trying);
    self->worked_ns = 0;

    struct starpu_task *attempt = task_describe(self, self->tried->attempt, true);
    attempt->epilogue_callback_func = judge;
    attempt->callback_func = attempt_ended;
    attempt->epilogue_callback_arg = attempt->callback_arg = self;
    /* The placeholder already waits for the inputs and holds back later tasks. An attempt that StarPU ordered too
     * would wait for that placeholder, and so for itself. */
    attempt->sequential_consistency = 0;
    self->warming = warm_up_begin(&self->tried->warm_up, task_runtime(self), attempt, self->size_class, &self->devices);
    /* It fails only where no worker may run the task, and the set isn't empty. */
    return starpu_task_submit(attempt) == 0;
}

static void placeholder_ready(void *data)
{
    task *self = data;
    struct starpu_task *holder = self->placeholder = starpu_task_get_current();

    holder->where = STARPU_NOWHERE;
    if (batch_is_lost(self->batch))
        return;
    task_prepare(self);
    cuts_choose(self);
    self->arena->planned = 0;
    starpu_task_end_dep_add(holder, 1);
    if (!attempt_submit(self))
        starpu_task_end_dep_release(holder);
}

void task_submit_attempts(task *self)
{
    if (!self->arena)
        self->arena = table_new(arena_layout(), NULL);
    task_submit(self, self->members->stage->placeholder, placeholder_ready);
}
