/* Chunks in a row in which time just goes on: they have only hits, triggers and words that are skipped, none comes
 * late, and none after a silence. A worker sums up what they would do one by one, and cuts them at their triggers. If
 * the reader then finds that they follow as smoothly on what came before, it takes them in one step. */
#ifndef TIMEPIX_PASSAGE_H
#define TIMEPIX_PASSAGE_H

#include "span.h"
#include "survey.h"

enum {
    PASSAGE_CHIPS = 16
};

/* What a worker must know of the reader. Times are in ticks. */
typedef struct {
    int64_t back, late, gap; /* as in timeline.h and framer.h */
    int edge;                /* the kind of the triggers that it keeps, or -1 */
    bool cuts_at_triggers;
} passage_rules;

typedef struct {
    uint64_t word;
    int64_t ticks; /* without the fine step */
} passage_trigger;

/* A step is the time from the latest word so far to the earliest of the next finding. A worker doesn't know the words
 * before the passage. So it leaves out the step to the first finding, and overstates the others if those words are
 * later than some of the passage's own. */
typedef struct {
    int64_t longest;
    int64_t after_triggers; /* the longest since the last trigger, or NO_STEP */
    /* If those words end by this time, the longest step is exact, and so is each that exceeds SILENCE / 2. */
    int64_t exact_until;
} passage_steps;

#define NO_STEP (-NEVER)

/* Its times count from its zero, which is the earliest of its first finding. */
typedef struct {
    guint first, end; /* its findings */
    int64_t zero;     /* as a hit's clock shows it */
    period times;
    int64_t seen; /* what it raises the framer's `seen` to */
    passage_steps steps;
    span hits; /* near its zero, and with `count` 0 if it has none */
    time_index index;
    uint32_t without_tot;

    unsigned edges;                 /* a bit for each kind that it has */
    int edge;                       /* the kind of `triggers` */
    int64_t trigger_clock;          /* what the triggers' clock shows at its zero */
    int edge_counts[TRIGGER_KINDS]; /* the camera's last count of each */
    passage_trigger *triggers;      /* in the file's order, without exact repeats */
    guint trigger_count;

    unsigned chips; /* a bit for each that is heard from */
    int64_t of_chip[PASSAGE_CHIPS];
} passage;

/* Adds the passages among the findings to the list. Their hits must lie side by side in the page, which then owns the
 * passages. */
void find_passages(const GArray *findings, page *hits, const passage_rules *rules, GPtrArray *found);

#endif
