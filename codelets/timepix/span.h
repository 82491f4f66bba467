/* Hits that follow each other in a file, and how they are cut by time. Times are in ticks. */
#ifndef TIMEPIX_SPAN_H
#define TIMEPIX_SPAN_H

#include "page.h"

/* How a time divides a span's hits. Places count from its first hit. */
typedef struct {
    uint32_t before;                  /* how many are earlier */
    uint32_t mixed_from, mixed_until; /* those before these places are all earlier, and those after them are not */
    uint32_t group;                   /* that starts at `mixed_from` */
    int64_t rest;                     /* the earliest time that isn't earlier, or NEVER */
} division;

#define NEVER (INT64_MAX / 2)

/* Up to some hundred hits of a long span. */
typedef struct {
    uint32_t first, end;
    period times;
    int64_t earliest_on; /* of these and all that follow */
} hit_group;

/* What find_gap() and span_divide() give for a trigger, if no other span has hits near it. */
typedef struct {
    int64_t wanted, cut;
    division at;
} known_cut;

/* It lets a long span be cut without a look at most of its hits, or at any. Its times count from the span's `near`. */
typedef struct {
    const hit_group *groups;
    const known_cut *cuts; /* ascending, from the first that is still of use */
    uint32_t group_count, cut_count;
    division taken; /* by the latest cut */
} time_index;

typedef struct {
    page *page;
    const uint64_t *words;
    int64_t near; /* what its hits' times are nearest to */
    period times; /* those before `first` have left */
    uint32_t count, left;
    time_index *index; /* NULL for a short one */
    uint8_t chip;      /* of all its words, if they aren't in a page yet */
    bool close;        /* its times are near enough to each other for low_ticks(). One with an index always is */
} span;

/* The hits of a span that belong to one event. */
typedef struct {
    page *page;
    int64_t near;
    period times;
    uint32_t count;
    uint32_t from, until;           /* they are among these places of the page */
    uint32_t pure_from, pure_until; /* and between these are no others */
} span_part;

/* The time must lie after the span's first. */
division span_divide(const span *self, int64_t ticks);
/* How many of its hits before that time haven't left. */
uint32_t span_count_before(const span *self, int64_t ticks);
/* Takes the hits before `cut` out of a span that has some. The part borrows the span's page. */
span_part span_take(span *self, int64_t cut);
/* Writes the part's words and their chips, in the file's order. */
void span_part_copy(const span_part *self, uint64_t *restrict words, uint8_t *restrict chips);

/* The first time from `wanted` on that has no hit within `gap` before it. If that is after `limit`, it may be any time
 * that is too. */
int64_t find_gap(const span *spans, size_t count, int64_t wanted, int64_t gap, int64_t limit);

#endif
