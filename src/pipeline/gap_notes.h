/* Puts the gaps of live inputs into the sinks' provenance. */
#ifndef PIPELINE_GAP_NOTES_H
#define PIPELINE_GAP_NOTES_H

#include "pipeline/consumer.h"

typedef struct gap_notes gap_notes;

/* Free it with g_free(). */
gap_notes *gap_notes_new(const vsp_plan *opened);
/* It must come before the sinks. */
batch_consumer gap_notes_consumer(gap_notes *self);
/* Before the index'th sink is closed: tells it of the gaps that no batch has followed, and of dropped events. */
bool gap_notes_finish(gap_notes *self, guint index, vsp_error **error);

#endif
