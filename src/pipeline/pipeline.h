/* pipeline/ owns a run's batches in flight. In each round, one source (reader.h) fills batches on the reader's thread
 * and hands them to exec/, and the writer gives them in order to a list of consumers (consumer.h). Between the two,
 * batches are in slots (slots.h), and lanes.h cuts each for a device. The folder also has the usual sources and
 * consumers, and the watchdog. checkpoint/, distribute/ and run/ may call it, and it knows nothing of them. */
#ifndef PIPELINE_PIPELINE_H
#define PIPELINE_PIPELINE_H

#include "pipeline/reader.h"

typedef struct {
    executor *exec;
    slots *slots;
    reader reader;
    uint64_t reader_ns, writer_ns, background_ns; /* processor time. The first two are without background tasks */
} pipeline;

pipeline *pipeline_new(executor *exec);
void pipeline_free(pipeline *self);

/* Runs one round, with the calling thread as the writer. It returns once the last batch has been consumed. `consumers`
 * is an array of batch_consumer. An error goes to the executor's latch. */
void pipeline_run_round(pipeline *self, const round_plan *round, round_start start, batch_source source,
                        const GArray *consumers);
/* Between rounds: fails the job after the batches so far. It takes the error, and does nothing if that is NULL. */
void pipeline_fail(pipeline *self, vsp_error *error);

#endif
