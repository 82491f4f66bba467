#include "exec/boundaries.h"

#include "exec/activity.h"
#include "runtime/tasks.h"
#include "runtime/tracing.h"

/* One factory's task at the point where a block, run or job of `level` ends, with all finer ones, and the next begins.
 */
typedef struct {
    stage *stage;
    batch *batch;
    vsp_level level;
    bool first, last;
    vsp_event_id before, after;
    enum {
        CALLING,
        SAVING,
        LOADING
    } purpose;
} crossing;

static vsp_boundary boundary_at(const stage *of, vsp_level level, const vsp_event_id *id)
{
    return (vsp_boundary){level,
                          level == VSP_LEVEL_JOB ? 0 : id->run,
                          level == VSP_LEVEL_BLOCK ? id->block : 0,
                          of->factory->declared->params,
                          of->factory->state,
                          of->state.states->pdata,
                          of->state.states->len};
}

/* Takes the error, which may be NULL. Returns false. */
static bool fail_call(const crossing *self, const char *when, vsp_error *error)
{
    vsp_error_set(&error, VSP_ERROR_FACTORY, "its call failed, and didn't say why.");
    vsp_error_prefix(&error, "%s: factory \"%s\": ", when, self->stage->factory->name);
    latch_fail(self->batch->exec->errors, self->batch->number, error);
    return false;
}

static bool call(const crossing *self, vsp_level level, bool begins)
{
    const factory *of = self->stage->factory;
    const vsp_event_id *id = begins ? &self->after : &self->before;
    vsp_boundary_function function = (begins ? of->declared->concurrency.begin : of->declared->concurrency.end)[level];
    vsp_boundary at = boundary_at(self->stage, level, id);
    g_autoptr(vsp_error) error = NULL;

    if (!function || level < of->scope->phase || function(&at, &error))
        return true;
    g_autofree char *period = period_describe(id, level);
    g_autofree char *when = g_strdup_printf("the %s of %s", begins ? "start" : "end", period);
    return fail_call(self, when, g_steal_pointer(&error));
}

static void save_or_load(const crossing *self)
{
    const concurrency *its = &self->stage->factory->declared->concurrency;
    vsp_boundary at = boundary_at(self->stage, VSP_LEVEL_JOB, &self->before);
    g_autoptr(vsp_error) error = NULL;
    bool saving = self->purpose == SAVING;
    size_t size = 0;
    char *bytes = saving ? NULL : (char *)g_bytes_get_data(self->stage->state.saved, &size);
    FILE *file = saving ? open_memstream(&bytes, &size) : fmemopen(size ? bytes : "", size, "r");
    bool fine = file && (saving ? its->save : its->load)(&at, file, &error) && !ferror(file);

    fine &= file && fclose(file) == 0;
    if (saving) {
        g_bytes_unref(self->stage->state.saved);
        self->stage->state.saved = g_bytes_new_with_free_func(bytes, size, free, bytes);
    }
    if (!fine)
        fail_call(self, saving ? "saving a checkpoint" : "loading the checkpoint", g_steal_pointer(&error));
}

static void make_calls(const crossing *self)
{
    bool fine = !batch_is_lost(self->batch);

    if (self->first && self->last) {
        if (fine && call(self, VSP_LEVEL_JOB, true))
            call(self, VSP_LEVEL_JOB, false);
        return;
    }
    for (vsp_level level = VSP_LEVEL_BLOCK; fine && !self->first && level <= self->level; level++)
        fine = call(self, level, false);
    for (vsp_level level = self->level; fine && !self->last && level >= VSP_LEVEL_BLOCK; level--)
        fine = call(self, level, true);
}

static void cross(void **buffers G_GNUC_UNUSED, void *data)
{
    const crossing *self = data;
    uint64_t began = trace_now();

    activity_entry *watched =
        activity_enter(self->batch->exec, ACTIVITY_CALLS, self->stage->factory->name, self->batch);
    if (self->purpose == CALLING)
        make_calls(self);
    else if (!batch_is_lost(self->batch))
        save_or_load(self);
    activity_end(watched);

    trace_place here = tracing_here();
    TRACE(RECORD_CALLS, self->stage->factory->name, self->batch->number, began, .detail = here.job,
          .place = here.worker);
}

static void crossing_ended(void *data)
{
    g_autofree crossing *self = data;

    batch_task_ended(self->batch);
}

static void submit_crossings(crossing model)
{
    static struct starpu_codelet codelet = {
        .name = "begin and end calls", .nbuffers = STARPU_VARIABLE_NBUFFERS, .cpu_funcs = {cross}};
    batch *next = model.batch;

    for (guint i = 0; i < next->round->factories->len; i++) {
        const factory *of = next->round->factories->pdata[i];
        if (model.purpose == CALLING
                ? !of->declared->concurrency.finest || of->declared->concurrency.finest > model.level
                : !of->declared->concurrency.save)
            continue;
        model.stage = &next->exec->stages[of->index];

        crossing *self = g_memdup2(&model, sizeof model);
        struct starpu_task *made = task_of(&codelet, self, factory_state_tokens(&model.stage->state));
        factory_state_add_tokens(&model.stage->state, made, 0, TURN_ALONE);
        made->callback_func = crossing_ended;
        made->callback_arg = self;
        next->pending++;
        /* It fails only without a CPU worker, and there is always one. */
        if (starpu_task_submit(made) != 0)
            crossing_ended(self);
    }
}

static void load_and_save(boundaries *self, batch *next)
{
    /* The block and the run that were open begin again in this process, and the state then replaces what that has set.
     */
    if (self->must_load) {
        submit_crossings((crossing){NULL, next, VSP_LEVEL_JOB, .first = true, .after = self->latest});
        submit_crossings((crossing){NULL, next, .purpose = LOADING});
    }
    self->must_load = false;
    if (next->saves_state && self->has_begun)
        submit_crossings((crossing){NULL, next, .purpose = SAVING});
}

void boundaries_submit(boundaries *self, batch *next, bool last)
{
    crossing model = {NULL, next, VSP_LEVEL_EVENT, !self->has_begun, last, self->latest, next->first};

    load_and_save(self, next);
    if (model.first || last)
        model.level = VSP_LEVEL_JOB;
    else if (model.before.run != model.after.run || model.before.block != model.after.block)
        model.level = model.before.run != model.after.run ? VSP_LEVEL_RUN : VSP_LEVEL_BLOCK;
    self->has_begun = true;
    self->latest = next->first;
    if (model.level)
        submit_crossings(model);
}

bool round_has_calls(const round_plan *now)
{
    for (guint i = 0; i < now->factories->len; i++) {
        if (((const factory *)now->factories->pdata[i])->declared->concurrency.finest != VSP_LEVEL_EVENT)
            return true;
    }
    return false;
}
