/* How large a batch should be on one kind of device. It is measured in the source's bytes, since events differ in
 * size, and follows from what the batches so far have cost. */
#ifndef PIPELINE_BATCH_SIZER_H
#define PIPELINE_BATCH_SIZER_H

#include "base/base.h"

typedef enum {
    SIZE_FOR_CORES,
    SIZE_FOR_DEVICE_ON_CORES, /* an accelerator that runs on the processor, and shares its cache */
    SIZE_FOR_GPU
} sizer_kind;

typedef struct {
    sizer_kind kind;
    uint64_t target;             /* a batch closes once it has this many bytes. It is 0 until one has been measured */
    uint64_t most;               /* it closes at this even if the job fixes its events, to stay within the memory */
    double budget;               /* for all of a batch's tables in memory */
    double bytes, ns, device_ns; /* sums over recent batches, the older ones counting less */
    double quickest_ns, quickest_bytes; /* of the batch that has taken least on accelerators, or 0 */
    uint64_t compared;                  /* how many much larger ones have followed it */
    double least_ns_per_byte;           /* that any of those has taken more */
} batch_sizer;

/* What a batch has cost. */
typedef struct {
    uint64_t source_bytes, all_bytes;
    uint64_t shared_bytes; /* the part of all_bytes that lay in memory which another of its tables had used */
    uint64_t fixed_bytes;  /* of its folds, which aren't in all_bytes */
    uint64_t ns, tasks;    /* the count leaves out the tasks that Vesper has inserted */
    unsigned all_tasks;    /* this one has them too */
    uint64_t device_ns;    /* the part of `ns` that accelerators took */
    bool was_split;
    uint64_t kept_bytes; /* what it holds until it has been written */
} batch_load;

/* The bytes that one of `batches` under way may have, if they are to fit that memory. */
double sizer_budget(uint64_t memory, unsigned batches);
void sizer_init(batch_sizer *self, sizer_kind kind, double budget);
void sizer_learn(batch_sizer *self, const batch_load *load);
/* The source's bytes at which the next batch should close. Until a batch has been measured that is so few that
 * each has one event. */
uint64_t sizer_limit(const batch_sizer *self, bool events_are_fixed);
/* How long the reader should wait, before it opens that batch, to learn from those before it. */
int64_t sizer_patience_us(uint64_t batch, unsigned all_tasks);

#endif
