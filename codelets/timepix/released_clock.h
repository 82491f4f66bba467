/* Where Vesper 0.1.0 would have read an acquisition otherwise. Its checkpoints and shards hold up to there.
 *
 * It knew no heartbeat, reset or stale word, and gave each word the time nearest to the latest. It learned how often
 * the clocks had wrapped at the start only from the words of the first moments. */
#ifndef TIMEPIX_RELEASED_CLOCK_H
#define TIMEPIX_RELEASED_CLOCK_H

#include "words.h"

/* Vesper keeps a count of such a name out of the summary, and gives the rest of the name as the cause of a refusal. */
#define UNLIKE_RELEASE(cause) "unlike 0.1.0: " cause

typedef struct {
    int bits; /* of the widest clock that it has learned the epoch from, or 0 before any word */
    int64_t first, now;
    uint64_t hits;
    bool has_epoch, differs;
} released_clock;

/* Takes some hits, or else a trigger or a global time, with their true times and the width of their clock. */
void released_clock_add(released_clock *self, vsp_source *source, period times, uint32_t hits, int bits);
/* Whether words of those times, which are close to each other, could be added in one call with the same effect. */
bool released_clock_is_steady(const released_clock *self, period times);
/* Before the last events of an acquisition are given. */
void released_clock_end(released_clock *self, vsp_source *source);
/* Where a time is found in a way that it lacked. */
void released_clock_differs(released_clock *self, vsp_source *source);

#endif
