/* What a batch has cost in time and memory. */
#ifndef PIPELINE_LOAD_H
#define PIPELINE_LOAD_H

#include "exec/batch.h"
#include "pipeline/batch_sizer.h"

/* For one that has ended, and that the writer has yet to get. It has no source bytes if it tells nothing. */
batch_load load_of(const batch *ended);

#endif
