/* The clusters that a mask of bits can hold, which is nearly all of them. Finding these takes no atomics. */
#ifndef TIMEPIX_CLUSTER_NEAR_H
#define TIMEPIX_CLUSTER_NEAR_H

#include "cluster.h"

enum {
    /* A mask has a bit for this many hits on each side of its own, whose bit has this number. */
    MASK_REACH = 31,
    /* With this many hits on one side within its window, a hit doesn't look at each. */
    MOST_LOOKS = 96
};

/* The mask of hits that lie too far apart for one. */
#define TOO_WIDE UINT64_MAX

/* C has no portable name for this, but a float's exponent tells. */
VSP_FUNCTION uint32_t lowest_bit(uint64_t mask)
{
    union {
        float real;
        uint32_t bits;
    } power = {(float)(mask & (0 - mask))};

    return (power.bits >> 23) - 127;
}

VSP_FUNCTION bool fits_32_bits(uint64_t mask)
{
    return mask >> 32 < (mask & (0 - mask));
}

VSP_FUNCTION bool touches(VSP_IN(tpx_ordered) ordered, uint32_t hit, int x, int y)
{
    return ((uint32_t)(ordered.x[hit] - x + 1) <= 2) & ((uint32_t)(ordered.y[hit] - y + 1) <= 2) && ordered.tot[hit];
}

/* The mask of a hit and of its neighbours within a window of it. The notes hold if all these are in its cluster. */
VSP_FUNCTION uint64_t look_around(VSP_IN(tpx_ordered) ordered, vsp_range event, uint32_t hit, int64_t window,
                                  uint8_t *notes)
{
    const uint32_t before = hit - event.first, after = event.count - before - 1;
    const int64_t earliest = ordered.ticks[hit] - window, latest = ordered.ticks[hit] + window;
    const int x = ordered.x[hit], y = ordered.y[hit];
    uint64_t mask = (uint64_t)1 << MASK_REACH;

    *notes = TPX_MERGED;
    if ((before >= MOST_LOOKS && ordered.ticks[hit - MOST_LOOKS] >= earliest) ||
        (after >= MOST_LOOKS && ordered.ticks[hit + MOST_LOOKS] <= latest))
        return TOO_WIDE;
    for (uint32_t k = 1; k <= before && ordered.ticks[hit - k] >= earliest; k++) {
        if (!touches(ordered, hit - k, x, y))
            continue;
        mask |= k <= MASK_REACH ? (uint64_t)1 << (MASK_REACH - k) : TOO_WIDE;
        *notes = (*notes & SAME_PIXEL) | (ordered.x[hit - k] == x && ordered.y[hit - k] == y ? SAME_PIXEL : 0);
    }
    for (uint32_t k = 1; k <= after && ordered.ticks[hit + k] <= latest; k++) {
        if (touches(ordered, hit + k, x, y))
            mask |= k <= MASK_REACH ? (uint64_t)1 << (MASK_REACH + k) : TOO_WIDE;
    }
    return mask;
}

/* The mask of a hit's component, or TOO_WIDE if that spans more than 32 hits or a window. All its hits agree on that.
 */
VSP_FUNCTION uint64_t flood_masks(VSP_GLOBAL const uint64_t *masks, VSP_GLOBAL const int64_t *ticks, uint32_t hit,
                                  int64_t window)
{
    uint64_t members = masks[hit], done = (uint64_t)1 << MASK_REACH;
    uint32_t first = hit, last = hit;

    while (members != done && fits_32_bits(members)) {
        uint32_t bit = lowest_bit(members & ~done), other = hit + bit - MASK_REACH;
        /* Unsigned, these would become saturating subtractions, which Oclgrind lacks. */
        int offset = (int)bit - MASK_REACH, up = offset & ~(offset >> 31), down = up - offset;
        uint64_t theirs = masks[other], moved = theirs << up >> down;
        members |= moved << down >> up == theirs ? moved : TOO_WIDE;
        done |= (uint64_t)1 << bit;
        first = vsp_min(first, other);
        last = vsp_max(last, other);
    }
    return fits_32_bits(members) && ticks[last] - ticks[first] <= window ? members : TOO_WIDE;
}

#endif
