/* The writer: gives each batch that has ended to the consumers, in order. */
#ifndef PIPELINE_WRITER_H
#define PIPELINE_WRITER_H

#include "pipeline/consumer.h"
#include "pipeline/slots.h"

/* Returns when the round is closed and has no batch left. `consumers` is an array of batch_consumer. */
void writer_run(slots *from, const GArray *consumers);

#endif
