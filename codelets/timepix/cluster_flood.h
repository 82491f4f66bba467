/* One cluster on the CPU. Taken in the order of their first hits, a cluster is all that is connected to that hit among
 * the hits of its window that no earlier one has taken. It was merged if another of its hits has no neighbour before
 * it. So each is a flood fill, in which one vector compares a hit with sixteen others. */
#ifndef TIMEPIX_CLUSTER_FLOOD_H
#define TIMEPIX_CLUSTER_FLOOD_H

#include <string.h>

#include "cluster.h"
#include "lanes.h"

enum {
    NARROW = 4 * LANES,
    CROWD = 256
};
enum {
    FREE,
    MEMBER,
    GONE
};

/* An event. `x`, `y` and `states` can be read for NARROW past its end. */
typedef struct {
    VSP_IN(tpx_ordered) hits;
    const double *times, *deposits;
    int64_t window;
    const uint16_t *x, *y;
    uint8_t *states;
    VSP_OUT(tpx_candidate) candidates;
    double *energies;
    uint32_t found;
    uint32_t first, end; /* the hit in hand, and how far some window before it is known to reach */
    uint32_t marked;     /* from here on only hits without ToT are GONE */
    uint64_t taken; /* the hits from the first on that narrow floods have, since reading `states` back would stall */
} flooding;

VSP_FUNCTION void write_cluster(const flooding *self, uint32_t row, const sums *total)
{
    if (self->deposits)
        self->energies[row] = total->energy_kev;
    write_candidate(self->candidates, row, total);
}

VSP_FUNCTION void add_energies(const flooding *self, size_t first, uint64_t members, sums *total)
{
    for (uint64_t rest = self->deposits ? members : 0; rest; rest &= rest - 1)
        add_energy(total, self->deposits[self->hits.hit[first + (size_t)__builtin_ctzll(rest)]]);
}

/* What few clusters need. */
VSP_FUNCTION void look_closer(const flooding *self, size_t first, uint64_t members, sums *total)
{
    for (uint64_t rest = members; rest; rest &= rest - 1) {
        size_t hit = first + (size_t)__builtin_ctzll(rest);
        bool repeats = false;
        for (uint64_t earlier = members & ~rest; earlier; earlier &= earlier - 1) {
            size_t other = first + (size_t)__builtin_ctzll(earlier);
            repeats |= (self->x[other] == self->x[hit]) & (self->y[other] == self->y[hit]);
        }
        total->repeats += repeats;
        total->flags |= self->hits.tot[hit] == TPX_FULL_TOT ? TPX_SATURATED : 0;
    }
}

VSP_FUNCTION uint64_t near_any(const places *all, int vectors, int dx, int dy)
{
    uint64_t near = 0;

    for (int k = 0; k < vectors; k++)
        near |= (uint64_t)are_near(all[k], dx, dy) << k * LANES;
    return near;
}

/* Returns its members, of the hits from the first on that `open` has, which lie in that many vectors. */
VSP_FUNCTION uint64_t flood_narrow(const flooding *self, size_t first, uint64_t open, int vectors, sums *result)
{
    const uint16_t *x = self->x + first, *y = self->y + first, *tot = self->hits.tot + first;
    const double *times = self->times + first;
    const int x0 = *x, y0 = *y;
    /* A cluster's columns and rows have no gaps, so bits can count them. Pixels that differ may share a bit. */
    uint64_t columns = 0, rows = 0, pixels = 0, followers = 1, left = open;
    uint32_t x_sum = 0, y_sum = 0, tot_sum = 0;
    double earliest = INFINITY;
    places all[NARROW / LANES];

    for (int k = 0; k < vectors; k++)
        all[k] = places_from(x + (ptrdiff_t)k * LANES, y + (ptrdiff_t)k * LANES, x0, y0);
    /* A hit's neighbours join the queue only after the next hit has left it, so that the two overlap. */
    for (uint64_t waiting = near_any(all, vectors, 0, 0) & left, near = 0; waiting; waiting = near & left) {
        for (left &= ~waiting; waiting; left &= ~waiting) {
            size_t i = (size_t)__builtin_ctzll(waiting);
            uint64_t later = ~(waiting ^ (waiting - 1));
            waiting = (waiting & later) | (near & left);
            near = near_any(all, vectors, x[i] - x0, y[i] - y0);
            followers |= near & later;
            x_sum += x[i];
            y_sum += y[i];
            tot_sum += tot[i];
            earliest = vsp_min(earliest, times[i]);
            columns |= (uint64_t)1 << x[i] % 64;
            rows |= (uint64_t)1 << y[i] % 64;
            pixels |= (uint64_t)1 << (x[i] * 8 + y[i]) % 64;
        }
    }

    uint64_t members = open & ~left;
    sums total = {earliest,
                  0,
                  x_sum,
                  y_sum,
                  tot_sum,
                  (uint32_t)__builtin_popcountll(members),
                  0,
                  members & ~followers ? TPX_MERGED : 0,
                  {__builtin_popcountll(columns) - 1, __builtin_popcountll(rows) - 1}};
    if (__builtin_expect(tot_sum >= TPX_FULL_TOT || (uint32_t)__builtin_popcountll(pixels) < total.size, 0))
        look_closer(self, first, members, &total);
    add_energies(self, first, members, &total);
    *result = total;
    return members;
}

VSP_FUNCTION sums flood_wide(const flooding *self, uint32_t first, uint32_t end)
{
    uint32_t members[2 * CROWD], count = 1;
    sums total = no_sums();

    self->states[members[0] = first] = MEMBER;
    for (uint32_t done = 0; done < count; done++) {
        uint32_t hit = members[done];
        uint8_t notes = done ? TPX_MERGED : 0;
        for (uint32_t start = first; start < end; start += LANES) {
            uint32_t near = are_near(places_from(self->x + start, self->y + start, self->x[hit], self->y[hit]), 0, 0);
            for (; near; near &= near - 1) {
                uint32_t other = start + (uint32_t)__builtin_ctz(near);
                if (other >= end || self->states[other] == GONE)
                    continue;
                if (other < hit)
                    notes = (notes & SAME_PIXEL) |
                            (self->x[other] == self->x[hit] && self->y[other] == self->y[hit] ? SAME_PIXEL : 0);
                if (self->states[other] == FREE)
                    self->states[members[count++] = other] = MEMBER;
            }
        }
        add_hit(&total, self->hits, hit, self->times[hit], notes);
    }
    for (uint32_t hit = first; self->deposits && hit < end; hit++) {
        if (self->states[hit] == MEMBER)
            add_energy(&total, self->deposits[self->hits.hit[hit]]);
    }
    while (count)
        self->states[members[--count]] = GONE;
    return total;
}

/* It counts a vector's worth at a time, since a branch on each hit would be mispredicted for each cluster. */
VSP_FUNCTION uint32_t end_of_window(const flooding *self)
{
    const int64_t *ticks = self->hits.ticks, closes = ticks[self->first] + self->window;
    size_t end = vsp_max(self->end, self->first);

    while (end + LANES <= self->hits.rows) {
        size_t inside = 0;
#pragma GCC unroll 1
        for (size_t k = 0; k < LANES; k++)
            inside += ticks[end + k] <= closes;
        end += inside;
        if (inside < LANES)
            return (uint32_t)end;
    }
    while (end < self->hits.rows && ticks[end] <= closes)
        end++;
    return (uint32_t)end;
}

/* Finds the cluster that the hit in hand begins. False if it begins none. */
VSP_FUNCTION bool flood(flooding *self, sums *total)
{
    const uint32_t first = self->first;
    uint64_t open = 0;

    if (self->states[first] == GONE)
        return false;

    const uint32_t end = self->end = end_of_window(self);
    if (end - first >= NARROW) {
        for (; self->taken; self->taken &= self->taken - 1)
            self->states[first + (uint32_t)__builtin_ctzll(self->taken)] = GONE;
        *total = flood_wide(self, first, self->marked = end);
        return true;
    }
    for (int k = 0; k < NARROW; k += LANES)
        open |= (uint64_t)are_zero(self->states + first + k) << k;
    open &= ~self->taken & (((uint64_t)1 << (end - first)) - 1);
    self->taken |= end - first <= LANES       ? flood_narrow(self, first, open, 1, total)
                   : end - first <= 2 * LANES ? flood_narrow(self, first, open, 2, total)
                                              : flood_narrow(self, first, open, NARROW / LANES, total);
    return true;
}

/* Goes to the next hit that may begin a cluster. */
VSP_FUNCTION void move_on(flooding *self)
{
    uint64_t open = are_zero(self->states + self->first) & ~self->taken & ~(uint64_t)1;
    uint32_t step = (uint32_t)__builtin_ctzll(open | ~self->taken >> LANES << LANES);

    self->first += step;
    self->taken >>= step;
}

#endif
