/* One attempt at a recipe, for one batch: the tables that it is given, and the events that it fails. */
#ifndef RECIPE_WORK_H
#define RECIPE_WORK_H

#include "recipe/recipe.h"

/* The value that one launch of a command gives to a parameter. */
typedef struct {
    const param *param;
    const void *value;
} override;

typedef struct {
    vsp_table **tables; /* by port */
    replica **replicas; /* by port, on the worker's memory node */
    uint32_t events;
    vsp_error *error;
    uint32_t failed_event;     /* the event that the error is about, or VSP_NONE */
    const override *overrides; /* NULL, or a list that ends with one that has no parameter */
    vsp_table *failures;       /* the table that notes failed events if the recipe is tolerant, and else NULL */
    uint32_t *lost;            /* has 1 for each failed event, and is NULL while there is none */
    uint32_t at;               /* the event that a host factory has in hand, for the watchdog */
    void *own;                 /* the worker's STATE */
    bool shares_offsets;       /* a table of one row an event needn't have its offsets written */
    GArray *deferred;          /* what its call has put off: see command/defer.h */
    /* If its folds have a part for each run or block, this has the first event of each, and then the end. */
    const GArray *starts;
    uint32_t at_start; /* the event that `at` counts from */
    /* On the CPU: the first call that has added to a fold, and how many events had failed before it. */
    const vsp_step *folded;
    uint32_t failures_unfolded;
} work;

/* Unless the recipe is tolerant, the earliest event's failure becomes the error. */
void work_fail(work *self, uint32_t event, const char *cause, const char *message);
/* Sets the error if an event has failed that may be in a fold. Call it once work on the CPU has ended. */
void work_check_folded(work *self);
/* Sets the error for a STEP_CONVERT that would round an integer of that event. No job goes on after that. */
void work_refuse_rounding(work *self, const recipe *steps, const library_step *conversion, uint32_t event);

/* A number that no other payload's table has in this process. Thread-safe. */
uint64_t payload_number(vsp_table *table);

static inline const void *work_values(const work *self, const param *of)
{
    for (const override *one = self->overrides; one && one->param; one++) {
        if (one->param == of)
            return one->value;
    }
    return of->values;
}

#endif
