/* Which of a job's factories are needed, in what order, and what they want of the source. It goes by names alone. */
#ifndef PLAN_ORDER_H
#define PLAN_ORDER_H

#include "job/declared.h"

typedef struct {
    GHashTable *makers; /* from a table's name to the declared_factory that makes it */
    GPtrArray *needed;  /* the declared factories that are to run, each after its inputs */
    guint for_sinks;    /* how many of the first of those the sinks need. The rest serve only learned conditions */
    GHashTable *late;   /* the set of those that wait for the failures of all others, or come after one that does */
    GPtrArray *learned; /* the conditions that passes have to work out */
    GArray *wanted;     /* of wanted_table */
} job_order;

/* Refuses cycles, and two makers of one table. Clear it even if this fails. */
bool job_order_find(job_order *self, const declared_job *job, vsp_error **error);
void job_order_clear(job_order *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(job_order, job_order_clear)

/* The table that a range of an UNFOLD becomes: it is named as that column, with any variant's suffix. */
const char *unfolded_name(const declared_factory *maker, const vsp_column *range);
/* Whether a factory would notice if it saw an event twice. */
bool factory_has_state(const declared_factory *one);
/* Whether it gets its events only once all other factories have had the chance to fail them: see skipping.c. */
bool factory_waits_for_failures(const declared_job *job, const declared_factory *one);

#endif
