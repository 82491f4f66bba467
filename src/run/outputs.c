#include "run/outputs.h"

#include "exec/activity.h"
#include "stream/live_source.h"

static activity_entry *watch(const vsp_run *self, const vsp_sink *sink)
{
    return activity_enter(self->exec, ACTIVITY_SINK, sink->params->section->name, NULL);
}

vsp_error *outputs_suspend(vsp_run *self)
{
    g_autoptr(GString) files = g_string_new(NULL);
    const vsp_error *cause = source_live_failure(self->opened->source);
    vsp_error *error = NULL;

    for (guint i = 0; i < self->plan->sinks->len && !self->distributed; i++) {
        vsp_sink *sink = SINK(self->opened, i);
        activity_entry *watched = watch(self, sink);
        gap_notes_finish(self->gaps, i, &error);
        sink_suspend(sink, true, &error);
        activity_end(watched);
        if (sink_unfinished_path(sink))
            g_string_append_printf(files, "%s%s", files->len ? ", " : " Its output so far is in ",
                                   sink_unfinished_path(sink));
    }
    if (!cause && source_is_live(self->opened->source))
        vsp_log(VSP_LOG_WARNING, "rows that had arrived, but not yet made a whole event or slice, are left out.");
    vsp_error_set(&error, cause ? vsp_error_get_code(cause) : VSP_ERROR_STOPPED, "%s%s%s%s",
                  cause ? vsp_error_message(cause) : "the job was interrupted.", files->str, files->len ? "." : "",
                  self->checkpoint->exists ? " --resume goes on from there." : "");
    return error;
}

bool outputs_close(vsp_run *self, vsp_error **error)
{
    bool fine = true;

    for (guint i = 0; i < self->plan->sinks->len && fine && !latch_has_failed(&self->errors); i++) {
        vsp_sink *sink = SINK(self->opened, i);
        const uint64_t began = trace_now();
        activity_entry *watched = watch(self, sink);

        fine = (self->plan->options.validates || shards_tell_sink(self->shard, sink, error)) &&
               gap_notes_finish(self->gaps, i, error) && sink_close(sink, true, error);
        activity_end(watched);
        TRACE(RECORD_WRITE, sink->params->section->name, NO_BATCH, began);
    }
    return fine;
}

/* With job.only, a store would give what was made of that one event to every later job. */
static void withhold_publication(vsp_sink *sink)
{
    if (!sink->type->closes_last || !sink->state || sink->path)
        return;
    vsp_log(VSP_LOG_WARNING, "with --only, sink \"%s\" keeps nothing.", sink->params->section->name);
    sink_discard(sink);
}

bool outputs_commit(vsp_run *self, vsp_error **error)
{
    bool fine = true;

    /* A sink that hung may come back after the run was reported as failed, and no further file may be replaced then. */
    for (guint i = 0; i < self->plan->sinks->len && fine && lifecycle_state(&self->life) == RUN_COMMITTING; i++) {
        vsp_sink *sink = SINK(self->opened, i);
        const uint64_t began = trace_now();
        activity_entry *watched = watch(self, sink);

        if (self->plan->options.has_only)
            withhold_publication(sink);
        fine = sink_commit(sink, error);
        activity_end(watched);
        TRACE(RECORD_WRITE, sink->params->section->name, NO_BATCH, began);
    }
    return fine;
}

/* A live input can't be read again, so the events that a failed job has written are kept. */
static void keep_live_output(vsp_run *self, guint index)
{
    vsp_sink *sink = SINK(self->opened, index);

    if (!source_is_live(self->opened->source) || !sink->state || sink->level != VSP_LEVEL_EVENT ||
        !self->progress->counts->written || !sink_unfinished_path(sink))
        return;
    gap_notes_finish(self->gaps, index, NULL);
    if (sink_suspend(sink, true, NULL) && sink_unfinished_path(sink))
        vsp_log(VSP_LOG_WARNING, "the output so far is kept in %s.", sink_unfinished_path(sink));
}

void outputs_tidy(vsp_run *self, bool has_failed)
{
    if (!has_failed || (self->distributed && !distributed_has_saved(self->distributed)))
        checkpoint_remove(self->checkpoint);
    for (guint i = 0; i < self->plan->sinks->len; i++) {
        vsp_sink *sink = SINK(self->opened, i);
        activity_entry *watched = watch(self, sink);

        if (has_failed)
            keep_live_output(self, i);
        if (self->checkpoint->exists)
            sink_suspend(sink, false, NULL);
        sink_discard(sink);
        activity_end(watched);
    }
}
