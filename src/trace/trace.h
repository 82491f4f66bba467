/* trace/ reads what base/recorder.h has recorded, works out what limited the job, and writes that as text, JSON and a
 * page. It runs after the job and knows nothing of the engine. Other folders call it only through vesper/trace.h.
 *
 * This is a trace in memory, with all that is worked out from it. Times are in ns. */
#ifndef TRACE_TRACE_H
#define TRACE_TRACE_H

#include <stdio.h>

#include "base/json.h"
#include "base/record.h"

#define NO_SPAN UINT32_MAX
#define WITHOUT_PAJE "There is no paje.trace, nor StarPU's other files: "

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    MOST_TRACED_DEVICES = 64
};

/* Something that took time on a track, such as a task or a transfer. */
typedef struct {
    uint64_t begin, end, batch, amount, detail;
    uint32_t name;
    uint32_t before; /* the span of its batch that began last before it, or NO_SPAN */
    uint16_t track;
    uint8_t kind;
    bool critical : 1;
    bool fused : 1; /* it is in one task with the span before it */
} span;

typedef struct {
    uint64_t count, ns, amount;
} total;

typedef struct {
    uint64_t time, value;
} point;

/* Why a worker is idle. */
typedef enum {
    IDLE_START_UP,
    IDLE_SOURCE,
    IDLE_CONDITIONS,
    IDLE_SLOTS,
    IDLE_ALLOCATION,
    IDLE_LAUNCHES,
    IDLE_SCHEDULING,
    IDLE_TRANSFERS,
    IDLE_SERIAL,
    IDLE_DEVICE,
    IDLE_FOLDS,
    IDLE_SINK,
    IDLE_CHECKPOINTS,
    IDLE_END,
    IDLE_PROGRAM,
    IDLE_CAUSES
} idle_cause;

/* A trace's first device is the CPU, whose memory is the host's. */
typedef struct {
    const char *name, *model;
    unsigned index;
    unsigned workers; /* those that run factories */
    unsigned ranks;   /* those that have such a worker */
    total tasks;      /* fused factories count as one, and `amount` is their events */
    total launches, allocations;
    const struct node *heaviest;    /* the one that took most of its time, or NULL */
    uint64_t for_source, for_sinks; /* of `busy` */
    uint64_t idle[IDLE_CAUSES];     /* with `busy`, these add up to all of its workers' time */
    uint64_t all_idle[IDLE_CAUSES]; /* the time in which none of a rank's workers was busy */
    uint64_t memory, peak, busy, bytes_in, bytes_out;
    uint64_t warm_up; /* of `busy`: what its driver seems to have taken to compile kernels at their first launch */
    GArray *use;      /* of point */
} traced_device;

typedef enum {
    TRACK_SOURCE,
    TRACK_CONDITIONS,
    TRACK_WORKER,
    TRACK_LAUNCHES,
    TRACK_LINK,
    TRACK_COMMANDS,
    TRACK_SINKS,
    TRACK_ALLOCATIONS,
    TRACK_COMPILER,
    TRACK_MARKS,
    TRACK_KINDS
} track_kind;

/* One line of the timeline, such as a worker or a link. Its spans never overlap. */
typedef struct {
    char *name;
    track_kind kind;
    traced_device *device, *to; /* a worker has a device, and a link goes from that to `to` */
    unsigned rank;
    bool spare; /* a worker that takes no factories */
    total busy;
    uint64_t free_at;
    const span *latest; /* while spans are added up */
} track;

/* A source, factory, condition or sink; or the launches of one kernel. */
typedef struct node {
    const char *name, *type;
    record_kind kind;
    GArray *reads, *makes, *holds; /* of texts' numbers */
    GPtrArray *makers;             /* the nodes that make what it reads */
    total all, critical;
    total chores;     /* what a source or sink has handed to workers. It isn't part of `all` */
    uint64_t awaited; /* how long batches waited for their turn at it */
    total done[MOST_TRACED_DEVICES], failed[MOST_TRACED_DEVICES];
    const span *first[MOST_TRACED_DEVICES]; /* its first task there */
    uint64_t bounces; /* how often it came between a transfer to the host and one back to a device */
} node;

/* One table on one link. */
typedef struct {
    const char *table;
    const track *link;
    total moved;
} traffic_row;

typedef struct {
    const char *cause; /* a word, for scripts */
    char *subject, *claim, *evidence, *advice;
    double fraction; /* of the traced time; findings are ordered by it */
} finding;

struct vsp_trace {
    char *folder;
    unsigned ranks; /* their devices of one name count as one here */
    GPtrArray *texts, *notes;
    GHashTable *facts;
    GPtrArray *devices, *tracks, *nodes;
    GPtrArray *node_by_name; /* by a text's number */
    GArray *spans;           /* in the order of their begins */
    GArray *batches;         /* of record, one for each batch */
    uint32_t *last_spans;    /* for each of those, its span that began last, or NO_SPAN */
    GArray *drains;          /* of point: when the rank `value` had submitted a round's last batch */
    GArray *windows;         /* of point: from `time` to `value` */
    bool complete;           /* the runtime was stopped */
    bool cut;                /* tasks may have been under way when recording began or ended */

    uint64_t begin, end, ns;                        /* `ns` leaves out what lies between windows */
    uint64_t events, event_batches, most_in_flight; /* `event_batches` leaves out batches of results */
    total by_kind[RECORD_KINDS], critical[RECORD_KINDS];
    uint64_t transferring;                        /* the time in which any link was busy */
    uint64_t closing;                             /* the time that sinks took to close */
    uint64_t usual_task, usual_read, usual_write; /* medians over the batches */
    GArray *in_flight;                            /* of point */
    GPtrArray *traffic;                           /* of traffic_row, the largest first */
    uint64_t critical_path, work_bound;
    GPtrArray *findings; /* the gravest first */
    char *verdict;       /* is shown if there are no findings */
};

#define SPAN(trace, index) AT((trace)->spans, span, index)
#define TEXT(trace, number) ((const char *)(trace)->texts->pdata[number])
#define TRACK(trace, index) ((track *)(trace)->tracks->pdata[index])
#define NODE(trace, index) ((node *)(trace)->nodes->pdata[index])
#define DEVICE(trace, index) ((traced_device *)(trace)->devices->pdata[index])

static inline uint64_t span_ns(const span *self)
{
    return self->end - self->begin;
}

static inline void total_add(total *self, const span *one)
{
    *self = (total){self->count + 1, self->ns + span_ns(one), self->amount + one->amount};
}

static inline double fraction_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* The fraction of the traced time that something takes of which each rank has its own, such as the source. */
static inline double thread_busy(const vsp_trace *self, uint64_t ns)
{
    return fraction_of(ns / self->ranks, self->ns);
}

static inline bool has_streams(const traced_device *one)
{
    return one->index && one->workers > one->ranks;
}

static inline uint64_t trace_bound(const vsp_trace *self)
{
    return MAX(self->critical_path, self->work_bound);
}

static inline uint64_t trace_tasks(const vsp_trace *self)
{
    return self->by_kind[RECORD_TASK].count + self->by_kind[RECORD_COMMAND].count;
}

static inline bool node_has_tasks(const node *self)
{
    return self->kind == RECORD_FACTORY || self->kind == RECORD_COMMAND;
}

static inline bool track_is_shown(const track *self)
{
    return !self->spare || self->busy.count;
}

static inline const char *memory_name(const traced_device *of)
{
    return of->index ? of->name : "host";
}

/* load.c */
/* A fact about the job, or "" if it wasn't recorded. */
const char *trace_fact(const vsp_trace *self, const char *name);
/* The node whose work a span is. NULL for one such as a transfer. */
node *node_of(const vsp_trace *self, const span *one);
bool has_text(const GArray *numbers, uint32_t number);
/* "task", "transfer" and so on. */
const char *record_word(record_kind kind);
/* What follows a factory's name where a span isn't one of its tasks, or "". */
const char *span_suffix(const span *self);

/* figures.c */
void add_up(vsp_trace *self);
/* The fraction of its workers' time in which they were busy. */
double device_busy(const vsp_trace *self, const traced_device *one);
double workers_busy(const vsp_trace *self);
unsigned worker_count(const vsp_trace *self);
/* What a device's driver seems to have taken to compile the node's kernels at their first launch. */
uint64_t warm_up_of(const node *one, unsigned device);

/* idle.c */
typedef struct {
    const char *word;   /* for scripts */
    const char *phrase; /* follows "due to" */
} idle_part;

extern const idle_part idle_parts[IDLE_CAUSES];

void account_for_idle(vsp_trace *trace);
/* Sets `parts` to the sums over all devices. */
void add_up_idle(const vsp_trace *trace, uint64_t parts[IDLE_CAUSES]);
uint64_t idle_ns(const uint64_t parts[IDLE_CAUSES]);
idle_cause largest_idle_part(const uint64_t parts[IDLE_CAUSES]);
/* As device_busy() for the CPU. For an accelerator, the fraction of the time in which any of its workers was busy. */
double device_in_use(const vsp_trace *trace, const traced_device *one);

/* path.c */
void find_critical_path(vsp_trace *self);

/* All of one node's spans on the path, or those of one kind that are no node's. */
typedef struct {
    const char *name;
    record_kind kind;
    total on_path;
} path_step;

/* The steps of the critical path, the longest first. */
GArray *critical_steps(const vsp_trace *self);
/* Whether `later` took what `earlier`, of the same batch, made or moved. */
bool span_feeds(const vsp_trace *self, const span *earlier, const span *later);

/* diagnosis.c */
void diagnose(vsp_trace *self);

/* findings.c */
void finding_free(void *finding);

/* text.c */
typedef struct {
    char chars[32];
} short_text;
/* "1.25 ms" and "12,345", which last as long as the expression. */
#define DURATION(ns) (duration_text(ns).chars)
#define COUNT(number) (count_text(number).chars)
short_text duration_text(uint64_t ns);
short_text count_text(uint64_t number);
/* Aligned to the right, or to the left for a negative width. */
void append_cell(GString *text, const char *cell, int width);
int widest_name(const vsp_trace *self);

/* summary.c */
/* Starts a JSON object with the format's number, and leaves it open. */
JsonBuilder *summary_begin(void);
/* Adds the members of vsp_trace_summary() to an open object. */
void add_summary(JsonBuilder *json, const vsp_trace *self);

/* perfetto.c and report.c. The caller checks the file for errors. */
void write_perfetto(const vsp_trace *self, FILE *to);
void write_report(const vsp_trace *self, FILE *to);

#endif
