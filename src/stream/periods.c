/* What a job does where a block or a run ends: results may leave, files be completed, and stores be read anew. */
#include "stream/opened.h"

#include "conditions/views.h"

/* The level of the finest results that aren't the whole job's. */
static vsp_level finest_results(const job_plan *plan)
{
    return plan->roots[VSP_LEVEL_BLOCK] ? VSP_LEVEL_BLOCK : plan->roots[VSP_LEVEL_RUN] ? VSP_LEVEL_RUN : VSP_LEVEL_JOB;
}

/* A pipe may be a file in disguise, whose runs recur, so there it takes a sink that somebody is waiting on. */
static bool wants_early_results(const vsp_plan *self)
{
    bool is_awaited = false;

    for (guint i = 0; i < self->sinks->len; i++) {
        const vsp_sink *sink = SINK(self, i);
        is_awaited |= (sink->level == VSP_LEVEL_BLOCK || sink->level == VSP_LEVEL_RUN) &&
                      (sink->series || vsp_sink_publishes(sink));
    }
    return source_is_live(self->source) || (is_awaited && !source_check_rewinds(self->source, NULL, NULL));
}

/* Why the job's results can't leave early, or NULL. */
static const char *find_obstacle(const vsp_plan *self)
{
    if (self->shards || self->job->shards || self->runtime->ranks)
        return "a job that is divided has them only at its end";
    if (self->job->fed->len)
        return "a job that is fed whole batches has them only at its end";
    if (self->plan->learning->len)
        return "a job that learns conditions has them only in its last pass";
    return finest_results(self->plan) == VSP_LEVEL_JOB ? "the job has no fold with `per = run` or `per = block`" : NULL;
}

static bool settle_results(vsp_plan *self, vsp_error **error)
{
    const vsp_params *keys = self->plan->params;
    const char *when = vsp_param_text(keys, "results"), *obstacle = find_obstacle(self);
    const bool is_asked = !g_ascii_strcasecmp(when, "early");

    if (*when && !is_asked && g_ascii_strcasecmp(when, "at_end") != 0)
        return vsp_param_refuse(keys, "results", error, "\"%s\" is neither early nor at_end.", when);
    if (is_asked && obstacle)
        return vsp_param_refuse(keys, "results", error, "no results can leave early: %s.", obstacle);
    self->has_early_results = *when ? is_asked : !obstacle && wants_early_results(self);
    return true;
}

static bool check_undivided(const vsp_plan *self, const vsp_params *of, const char *key, vsp_error **error)
{
    return (!self->shards && !self->runtime->ranks) ||
           vsp_param_refuse(of, key, error, "it is for one process, not for %s.", self->shards ? "shards" : "ranks");
}

bool opened_settle_periods(vsp_plan *self, vsp_error **error)
{
    if (!settle_results(self, error))
        return false;
    self->grain = self->has_early_results ? finest_results(self->plan) : VSP_LEVEL_JOB;
    for (guint i = 0; i < self->sinks->len; i++) {
        const vsp_sink *sink = SINK(self, i);
        if (sink->series && !check_undivided(self, sink->params, "new_file", error))
            return false;
        if (sink->series && sink->level > sink->series->level)
            return vsp_param_refuse(sink->params, "new_file", error, "its tables are results for %s, and not for a %s.",
                                    sink->level == VSP_LEVEL_JOB ? "the whole job" : "a whole run",
                                    sink->series->level == VSP_LEVEL_RUN ? "run" : "block");
        self->grain = MIN(self->grain, sink->series ? sink->series->level : VSP_LEVEL_JOB);
    }
    for (guint i = 0; i < self->conditions->list->len; i++) {
        const condition *one = CONDITION(self, i);
        if (one->views &&
            !check_undivided(self, one->params, views_followed_store(one->views) ? "follow" : "as_of", error))
            return false;
        self->grain = one->views ? VSP_LEVEL_BLOCK : self->grain;
    }
    return true;
}
