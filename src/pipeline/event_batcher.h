/* The job's source as a source of batches. It gathers events until the batch sizer finds them enough, or a condition
 * changes. */
#ifndef PIPELINE_EVENT_BATCHER_H
#define PIPELINE_EVENT_BATCHER_H

#include "pipeline/early_results.h"
#include "stream/source.h"

/* Limits the job's source to a part of its input. It has to rewind the source, and to heed job.skip and job.events. Its
 * functions are called on the reader's thread. */
typedef struct input_selector input_selector;
struct input_selector {
    /* Called in place of source_read(). */
    vsp_read_result (*read)(input_selector *self, source_reader *events, vsp_error **error);
    /* Called when the source gives an event and `position` has reached `until`. It moves `until` on, and says in
     * `takes` whether the events before that are kept or dropped. It may set the reader's `range`. Returning false
     * stops the current read. */
    bool (*advance)(input_selector *self);
    uint64_t position; /* the pipeline adds one for each event that the source gives */
    uint64_t until;
    bool takes;
};

typedef struct {
    input_selector *selector; /* NULL for all of the input */
    bool notes_use;           /* conditions are told which events they have served */
    bool has_read;            /* an earlier round has read the source, so it must be rewound */
    early_results *early;     /* NULL if results wait for the end of the input */
} job_input;

batch_source event_batcher(job_input *input);

#endif
