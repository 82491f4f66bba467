#include "checkpoint/checkpoint.h"

#include "base/files.h"
#include "checkpoint/evidence.h"
#include "checkpoint/identity.h"
#include "checkpoint/released.h"

enum {
    /* Unless the job says how often, it works at least this many times as long as the last checkpoint took. */
    WORK_PER_CHECKPOINT = 100
};

static const archive_kind checkpoint_kind = {"VESPERCK", STATE_FORMAT};

static bool has_state(const factory *of)
{
    return of->scope && of->scope->phase == VSP_LEVEL_EVENT &&
           (of->declared->concurrency.state || of->declared->concurrency.serial || of->declared->concurrency.save);
}

static void find_paths(checkpoint *self)
{
    for (guint i = 0; i < self->plan->sinks->len && !self->own_path && !self->plan->options.validates; i++) {
        const char *target = SINK(self->opened, i)->target;
        self->own_path = target ? g_strconcat(target, ".checkpoint", NULL) : NULL;
        self->folder = target ? g_strconcat(target, ".ranks", NULL) : NULL;
    }
}

/* A distributed job's sinks get nothing before the end, and a factory's state can't move between its processes. */
static void find_obstacle(checkpoint *self)
{
    const job_plan *plan = self->plan;
    vsp_error **reason = &self->obstacle;

    for (guint i = 0; i < plan->order->len; i++) {
        const factory *one = FACTORY(plan, i);
        if (has_state(one) && (self->is_distributed || !one->declared->concurrency.save))
            section_refuse(one->declared->section, NULL, reason, "factory \"%s\" has state between events, and %s.",
                           one->name, self->is_distributed ? "runs on several ranks" : "no SAVE and LOAD");
    }
    for (guint i = 0; !self->is_distributed && i < plan->sinks->len; i++) {
        const section *from = SINK(self->opened, i)->params->section;
        if (!sink_can_resume(SINK(self->opened, i)))
            section_refuse(from, "file", reason, "sink \"%s\" can't go back to a checkpoint.", from->name);
    }
    if (self->opened->has_early_results)
        vsp_error_set(reason, VSP_ERROR_USAGE, "its results leave early, and can't be taken back.");
    if (self->opened->conditions->has_views)
        vsp_error_set(reason, VSP_ERROR_USAGE, "it sees other additions of a store from block to block.");
    if (source_check_rewinds(self->opened->source, "the job would go over its input again", reason) && !self->own_path)
        vsp_error_set(reason, VSP_ERROR_USAGE, "it writes no file to keep a checkpoint beside.");
}

/* NULL if there is no folder. */
static char *path_in_folder(const checkpoint *self)
{
    return self->folder ? g_build_filename(self->folder, "pass.checkpoint", NULL) : NULL;
}

checkpoint *checkpoint_new(pipeline *batches, progress *so_far, bool is_one_of_several,
                           void (*remove_shared)(const char *folder))
{
    const job_plan *plan = so_far->plan;
    checkpoint *self = g_new(checkpoint, 1);

    *self = (checkpoint){plan,
                         so_far->opened,
                         &batches->reader,
                         {so_far, batches->exec->stages, .tokens = g_new0(GBytes *, plan->sinks->len + 1)},
                         .remove_shared = remove_shared};
    find_paths(self);

    g_autofree char *in_folder = path_in_folder(self);
    self->is_distributed = is_one_of_several || (vsp_param_integer(plan->params, "resume") && in_folder &&
                                                 g_file_test(in_folder, G_FILE_TEST_EXISTS));
    find_obstacle(self);
    return self;
}

void checkpoint_free(checkpoint *self)
{
    for (guint i = 0; i < self->plan->sinks->len; i++)
        g_bytes_unref(self->state.tokens[i]);
    g_clear_pointer(&self->identity, g_ptr_array_unref);
    vsp_error_free(self->obstacle);
    g_free(self->state.tokens);
    g_free(self->path);
    g_free(self->own_path);
    g_free(self->folder);
    g_free(self);
}

uint64_t checkpoint_next_due(const checkpoint *self, uint64_t spent_ns)
{
    const vsp_params *keys = self->plan->params;
    double ns = 1e9 * vsp_param_real(keys, "checkpoint_seconds");

    if (!section_find(keys->section, "checkpoint_seconds"))
        ns = MAX(ns, (double)spent_ns * WORK_PER_CHECKPOINT);
    return now_ns() + (uint64_t)MIN(ns, 1e18);
}

uint64_t checkpoint_note_saved(checkpoint *self, uint64_t began_ns)
{
    const uint64_t spent = now_ns() - began_ns;

    self->count++;
    self->ns += spent;
    return checkpoint_next_due(self, spent);
}

static bool advise_new_start(vsp_error **error)
{
    g_autoptr(vsp_error) bare = g_steal_pointer(error);

    return vsp_error_set(error, vsp_error_get_code(bare), "%s Run the job without --resume to start it again.",
                         vsp_error_message(bare));
}

/* A store is given its result after the last checkpoint, so a job that resumes may still change that result's interval.
 */
static void forget_store_intervals(const vsp_plan *opened, GPtrArray *identity)
{
    for (guint i = 0; i < opened->sinks->len; i++) {
        const char *name = SINK(opened, i)->params->section->name;
        g_autofree char *since = g_strdup_printf("the key %s.since", name);
        g_autofree char *until = g_strdup_printf("the key %s.until", name);
        for (guint k = identity->len / 2; g_str_equal(SINK(opened, i)->type->name, "store") && k--;) {
            if (g_str_equal(identity->pdata[2 * (size_t)k], since) ||
                g_str_equal(identity->pdata[2 * (size_t)k], until))
                g_ptr_array_remove_range(identity, 2 * k, 2);
        }
    }
}

/* How many of the source's first events have left their mark in the checkpoint. */
static uint64_t events_behind(const checkpoint *self)
{
    const uint64_t skip = (uint64_t)vsp_param_integer(self->plan->params, "skip"), done = self->state.start.position;

    return self->is_distributed || self->opened->shards || self->plan->options.has_only || self->state.progress->passes
               ? UINT64_MAX
               : done + MIN(skip, UINT64_MAX - done);
}

static bool read_checkpoint(checkpoint *self, evidence_finder more, void *data, vsp_error **error)
{
    g_autoptr(GBytes) bytes = read_file(self->path, error);
    g_autoptr(GPtrArray) identity = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func((GDestroyNotify)evidence_free);
    archive file;

    if (!bytes || !archive_unseal(&file, checkpoint_kind, bytes, self->path, error))
        return false;
    archive_texts(&file, identity);

    g_autoptr(GPtrArray) own =
        file.format == STATE_FORMAT ? g_ptr_array_ref(self->identity) : plan_identify(self->opened, false, file.format);
    forget_store_intervals(self->opened, own);
    forget_store_intervals(self->opened, identity);

    const char *changed = identity_difference(own, identity);
    if (changed)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s has changed since %s was written.", changed, self->path);
    g_ptr_array_add(found, evidence_new());
    evidence_archive(found->pdata[0], &file);
    if (!checkpoint_state_archive(&self->state, &file, error))
        return false;
    if (!archive_is_spent(&file))
        return vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged.", self->path);
    if ((self->is_distributed && !more(data, found, error)) || !evidence_resume(self->opened, found, self->path, error))
        return false;
    if (file.format == 1 && !released_check(self->opened, events_behind(self), self->path, error))
        return false;
    if (checkpoint_state_keeps_skipped(&self->state, file.format)) {
        vsp_log(VSP_LOG_WARNING, "the folds in %s may have skipped events, so the job starts from its first event.",
                self->path);
        checkpoint_state_forget_pass(&self->state);
        return true;
    }
    self->resumed_at = self->state.start.position;
    return self->exists = self->resuming = true;
}

static bool resume(checkpoint *self, evidence_finder more, void *data, vsp_error **error)
{
    if (g_file_test(self->path, G_FILE_TEST_EXISTS))
        return read_checkpoint(self, more, data, error) || advise_new_start(error);
    if (g_file_test(self->own_path, G_FILE_TEST_EXISTS))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s is of one process, which ranks can't take over. Resume it without mpirun.",
                             self->own_path);
    vsp_log(VSP_LOG_WARNING, "there is no checkpoint %s, so the job starts from its first event.", self->path);
    return true;
}

/* A new start removes the checkpoint. A run on only some of the events may remove only one that such a run has left. */
static bool check_keeps_work(const checkpoint *self, const char *path, vsp_error **error)
{
    g_autoptr(GBytes) bytes = path && plan_is_cut(self->opened) ? read_file(path, NULL) : NULL;
    g_autoptr(GPtrArray) identity = g_ptr_array_new_with_free_func(g_free);
    archive file;

    if (!bytes || !archive_unseal(&file, checkpoint_kind, bytes, path, NULL))
        return true;
    archive_texts(&file, identity);
    return identity_has_events_of(identity, self->opened) ||
           vsp_error_set(error, VSP_ERROR_USAGE,
                         "this run is for only a part of the events, and would discard the work that %s keeps. Give "
                         "the sinks other files, finish that job with --resume, or remove its checkpoint.",
                         path);
}

static bool open_sinks(checkpoint *self, vsp_error **error)
{
    const vsp_plan *opened = self->opened;
    const bool go_back = self->resuming && !self->is_distributed;

    for (guint i = 0; i < opened->sinks->len && !self->plan->options.validates; i++) {
        if (go_back ? sink_resume(SINK(opened, i), self->state.tokens[i], error) : sink_open(SINK(opened, i), error))
            continue;
        for (guint k = 0; k <= i; k++) {
            if (self->resuming)
                sink_suspend(SINK(opened, k), false, NULL);
            else
                sink_discard(SINK(opened, k));
        }
        return false;
    }
    return true;
}

bool checkpoint_start(checkpoint *self, evidence_finder more, void *data, vsp_error **error)
{
    const job_plan *plan = self->plan;
    const bool resumes = vsp_param_integer(plan->params, "resume");
    const double seconds = vsp_param_real(plan->params, "checkpoint_seconds");
    g_autofree char *in_folder = self->own_path ? path_in_folder(self) : NULL;

    if (!(seconds >= 0))
        return vsp_param_refuse(plan->params, "checkpoint_seconds", error, "it can't be negative. 0 is for none.");
    if (self->obstacle && resumes)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the job can't be resumed: %s", vsp_error_message(self->obstacle));
    if (self->obstacle && seconds > 0)
        vsp_log(section_find(plan->params->section, "checkpoint_seconds") ? VSP_LOG_WARNING : VSP_LOG_VERBOSE,
                "the job takes no checkpoints: %s", vsp_error_message(self->obstacle));
    if (!plan->options.validates &&
        (!plan_check_replacing(self->opened, error) ||
         (!resumes && !(check_keeps_work(self, self->own_path, error) && check_keeps_work(self, in_folder, error)))))
        return false;
    self->path = self->obstacle ? NULL : g_strdup(self->is_distributed ? in_folder : self->own_path);
    self->identity = self->path && (resumes || seconds > 0) ? plan_identify(self->opened, false, STATE_FORMAT) : NULL;
    if (resumes && !resume(self, more, data, error))
        return vsp_error_prefix(error, "the job can't be resumed: ");
    if (resumes && !self->resuming && !plan_check_effects(plan, error))
        return false;
    self->due_ns = checkpoint_next_due(self, 0);
    if (!open_sinks(self, error))
        return false;
    /* This comes last, since opening the sinks fails if another job is still writing them, and needs its checkpoint. */
    if (!self->resuming)
        checkpoint_remove(self);
    return true;
}

bool checkpoint_write(checkpoint *self, vsp_error **error)
{
    const vsp_plan *opened = self->opened;
    const guint sinks = self->is_distributed ? 0 : opened->sinks->len;
    uint64_t began = now_ns();

    for (guint i = 0; i < sinks; i++) {
        g_bytes_unref(self->state.tokens[i]);
        if (!(self->state.tokens[i] = sink_save(SINK(opened, i), error)))
            return false;
    }

    g_autoptr(evidence) found = evidence_collect(opened);
    archive file = archive_new();
    archive_seal(&file, checkpoint_kind);
    archive_texts(&file, self->identity);
    evidence_archive(found, &file);
    checkpoint_state_archive(&self->state, &file, NULL);

    g_autoptr(GBytes) content = archive_finish(&file);
    if (!replace_file(self->path, content, error))
        return false;
    self->exists = true;
    for (guint i = 0; i < sinks; i++)
        sink_saved(SINK(opened, i));
    self->due_ns = checkpoint_note_saved(self, began);
    return true;
}

/* A job that is resumed has no cache, so it also runs the factories whose tables this round takes from there, and would
 * need their state. */
static bool can_save(const checkpoint *self, const batch *next)
{
    const round_plan *now = next->round;

    if (now->phase != VSP_LEVEL_EVENT || !vsp_param_real(self->plan->params, "checkpoint_seconds"))
        return false;
    for (guint i = 0; i < self->plan->order->len && next->position && !now->reads_source; i++) {
        if (has_state(FACTORY(self->plan, i)) && !now->pass->needs.factories[i])
            return false;
    }
    return true;
}

/* A batch without events ends a round that was interrupted. One checkpoint is under way at a time. */
static void choose_batch(void *data, batch *next)
{
    checkpoint *self = data;

    if (!self->identity || (next->events && now_ns() < self->due_ns) || !can_save(self, next))
        return;
    self->due_ns = UINT64_MAX;
    self->state.start = (round_start){next->position, self->reader->boundaries.latest};
    next->saves_state = true;
}

static bool write_if_chosen(void *data, const batch *next, vsp_error **error)
{
    if (!next->saves_state)
        return true;

    const uint64_t began = trace_now();
    const bool written = checkpoint_write(data, error);
    TRACE(RECORD_CHECKPOINT, "checkpoint", next->number, began);
    return written;
}

batch_consumer checkpoint_consumer(checkpoint *self)
{
    return (batch_consumer){self, choose_batch, write_if_chosen};
}

void checkpoint_remove(checkpoint *self)
{
    g_autofree char *in_folder = path_in_folder(self);

    if (self->own_path)
        remove_replaced(self->own_path);
    if (in_folder) {
        remove_replaced(in_folder);
        self->remove_shared(self->folder);
    }
    self->exists = false;
}
