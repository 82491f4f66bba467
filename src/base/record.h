/* The file in which Vesper records a trace.
 *
 * A record_header is followed by chunks, each a record_chunk and whole records. A text is stored once, after a record
 * of its own, and is then known by its number. All is in the byte order of the machine that recorded. */
#ifndef BASE_RECORD_H
#define BASE_RECORD_H

#include <stdint.h>

#define RECORD_FILE "vesper.trace"
#define RECORD_MAGIC "Vesper trace"
/* Ranks but the first record in such a folder within. */
#define RANK_FOLDER "rank%u"
/* StarPU adds "_" and the rank. */
#define FXT_STEM "starpu.fxt"
#define FXT_FILE FXT_STEM "_0"
/* What is made of those two. */
#define STARPU_FILES                                                                                                   \
    "paje.trace", "tasks.rec", "data.rec", "comms.rec", "papi.rec", "sched_tasks.rec", "trace.rec", "dag.dot",         \
        "activity.data", "distrib.data"
#define PERFETTO_FILE "trace.json"
#define REPORT_FILE "report.html"

#define RECORD_NO_BATCH UINT64_MAX

enum {
    RECORD_FORMAT = 2
};

typedef struct {
    char magic[sizeof RECORD_MAGIC - 1];
    uint32_t format;
} record_header;

typedef struct {
    uint32_t size, checksum; /* of what follows */
} record_chunk;

/* The numbers are stored, so add at the end. */
typedef enum {
    /* What there is. These are recorded outside a window too. */
    RECORD_TEXT,      /* `amount` bytes follow. Texts count from 1, and 0 is the empty one */
    RECORD_FACT,      /* `name` is `other` */
    RECORD_DEVICE,    /* `name`, model `other`, memory node `place`, `amount` bytes */
    RECORD_WORKER,    /* number `place`, of the device `name`. `amount` is 0 if it takes no factories */
    RECORD_SOURCE,    /* `name`, of the type `other`. So are the next three */
    RECORD_FACTORY,   /* also one that derives a condition */
    RECORD_CONDITION, /* one that is loaded */
    RECORD_SINK,
    RECORD_READS, /* `name` reads the table `other` */
    RECORD_MAKES,
    RECORD_FOLLOWS, /* `name` reads what `other` makes. Tables' names alone don't tell */
    RECORD_HOLDS,   /* `name` never runs beside another that holds `other` */
    RECORD_ON,      /* `amount` is 0 if that is the runtime's start */
    RECORD_OFF,
    RECORD_END,

    /* What happened. */
    RECORD_TASK,     /* the factory `name` on the worker `place`, for `amount` events. `detail` is StarPU's job */
    RECORD_FAILED,   /* the same, for an attempt that failed or had to be repeated */
    RECORD_SKIPPED,  /* the same, where filters left no events or the job had failed */
    RECORD_CALLS,    /* the same, for its begin and end calls */
    RECORD_COMMAND,  /* the same, for a launch. `place` is RECORD_NO_WORKER for a copy on the host */
    RECORD_TRANSFER, /* `amount` bytes of the table `name`, from the memory node `place` to `detail` */
    RECORD_KERNELS,  /* the source waits for kernels */
    RECORD_READ,     /* by the source `name` */
    RECORD_SUBMIT,   /* of a batch's tasks */
    RECORD_LOAD,     /* of the condition `name` */
    RECORD_WRITE,    /* by the sink `name` */
    RECORD_MERGE,    /* of a batch's folds into their results */
    RECORD_COMPILE,  /* for the device `name`. `amount` is 0 if the disk cache had it */
    RECORD_BATCH,    /* in flight, with `amount` events, the first of which is number `detail` of the run `place` */
    RECORD_MARK,     /* says `name` */
    RECORD_MEMORY,   /* the memory node `place` has `amount` bytes in use */
    RECORD_CHORE,    /* of the source or sink `name`, on the worker `place`. `detail` is StarPU's job */
    /* These came with format 2. */
    RECORD_LAUNCH,   /* the worker `place` enqueues a task's work on its device */
    RECORD_ALLOCATE, /* or free, `amount` bytes of the memory node `place`. `detail` is 1 on a worker. Only slow ones */
    RECORD_DRAIN,    /* a round's last batch has been submitted */
    RECORD_CHECKPOINT,
    RECORD_KINDS
} record_kind;

#define RECORD_NO_WORKER UINT32_MAX

typedef struct {
    uint64_t begin, end; /* in ns since the runtime started */
    uint64_t batch, amount, detail;
    uint32_t name, other, place, kind;
} record;

#endif
