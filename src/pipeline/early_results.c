#include "pipeline/early_results.h"

typedef struct {
    round_plan *round; /* NULL if the level has no results */
    reader reader;
    bool has_begun;
    uint64_t lowest; /* the position of the first result that has yet to leave */
} level_round;

struct early_results {
    progress *so_far;
    reader *events;
    level_round of[VSP_LEVEL_RUN + 1];
};

static void tell_sinks(const early_results *self, bool is_early)
{
    for (guint i = 0; i < self->so_far->opened->sinks->len; i++)
        SINK(self->so_far->opened, i)->has_early_results = is_early;
}

early_results *early_results_new(progress *so_far, reader *events, const pass_plan *pass)
{
    early_results *self = g_memdup2(&(early_results){so_far, events}, sizeof *self);
    vsp_error *error = NULL;

    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_RUN; level++) {
        level_round *its = &self->of[level];
        *its = (level_round){round_new(so_far->plan, pass, level), {events->exec, events->slots}, .lowest = UINT64_MAX};
        if (its->round)
            progress_add_round(so_far, its->round);
        if (its->round && !error)
            executor_add_round(events->exec, its->round, &error);
    }
    tell_sinks(self, true);
    reader_fail(events, error);
    return self;
}

void early_results_free(early_results *self)
{
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_RUN; level++) {
        g_clear_pointer(&self->of[level].round, round_free);
        reader_clear(&self->of[level].reader);
    }
    tell_sinks(self, false);
    g_free(self);
}

/* False if the job has failed, and batches may then still be in flight. */
static bool drain(const early_results *self)
{
    slots_drain(self->events->slots, -1);
    return !latch_has_failed(self->events->exec->errors);
}

static void turn_to(const early_results *self, const round_plan *round)
{
    self->events->exec->round = round;
    conditions_turn_to(self->so_far->opened->conditions, round->phase);
}

/* `next` is NULL at the end. */
static void take_turn(early_results *self, level_round *its, const vsp_event_id *next)
{
    const round_plan *of_events = self->events->exec->round;

    turn_to(self, its->round);
    if (!its->has_begun)
        reader_begin_round(&its->reader, (round_start){0}, self->events->consumers);
    its->has_begun = true;
    while (results_give_first(self->so_far->results, &its->reader, next) && drain(self))
        results_drop_first(self->so_far->results, its->round->phase);
    if (!next) {
        reader_end_round(&its->reader);
        drain(self);
    }
    turn_to(self, of_events);
}

void early_results_reach(early_results *self, const vsp_event_id *next)
{
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_RUN; level++) {
        level_round *its = &self->of[level];
        const uint64_t position = interval_around(next, level).since;
        if (its->round && position > its->lowest && drain(self))
            take_turn(self, its, next);
        its->lowest = position;
    }
}

void early_results_end(early_results *self)
{
    if (drain(self))
        tell_sinks(self, false);
    for (vsp_level level = VSP_LEVEL_BLOCK; level <= VSP_LEVEL_RUN; level++) {
        if (self->of[level].round && drain(self))
            take_turn(self, &self->of[level], NULL);
    }
}
