/* Clustering on the CPU. Clusters are small and of any size, so loops over their hits would mispredict all the time.
 * This goes over all hits a few times, hardly branching: vectors find each hit's neighbours among those just before it;
 * the hit takes the first neighbour's label, unless something unusual needs link_hit(); and the hits are added up. */
#ifndef TIMEPIX_CLUSTER_CPU_H
#define TIMEPIX_CLUSTER_CPU_H

#include <string.h>

#include "cluster.h"

/* Bit b of a hit's neighbours is the hit REACH - b before it. Bit 0 stands for anything unusual. */
enum {
    REACH = 32,
    HALF_REACH = 16,
    BLOCK = 256,
    UNUSUAL = 1,
    WIDEST_WINDOW = UINT16_MAX / REACH - 1,
    CROWD = 256
};

typedef struct {
    VSP_IN(tpx_ordered) ordered;
    int64_t window;
    uint32_t *labels;
    uint8_t *notes;
    uint32_t *grid, pitch; /* one more than a pixel's latest hit, with a border */
} clustering;

/* A block of hits after the REACH before it. The clock wraps, so an old hit can seem recent. Its cluster is then found
 * to be closed, or a stranger's, which is unusual. */
typedef struct {
    uint16_t x[REACH + BLOCK], y[REACH + BLOCK], clock[REACH + BLOCK];
    uint16_t near[BLOCK], far[BLOCK];
    uint64_t members[2 * REACH]; /* of the cluster of each recent first hit, by their distance from it */
} lookback;

VSP_FUNCTION void load_block(const clustering *self, lookback *to, uint32_t first, uint32_t start, uint32_t count)
{
    const int64_t *ticks = self->ordered.ticks + start;

    for (uint32_t i = 0; i < REACH; i++) {
        to->x[i] = start == first ? 0 : to->x[BLOCK + i];
        to->y[i] = start == first ? 0 : to->y[BLOCK + i];
        to->clock[i] = start == first ? (uint16_t)(ticks[0] - self->window - 1) : to->clock[BLOCK + i];
    }
    memcpy(to->x + REACH, self->ordered.x + start, count * sizeof *to->x);
    memcpy(to->y + REACH, self->ordered.y + start, count * sizeof *to->y);
    for (size_t i = 0; i < count; i++)
        to->clock[REACH + i] = (uint16_t)ticks[i];
}

VSP_FUNCTION uint16_t neighbour_bits(const lookback *block, size_t i, size_t nearest, uint16_t window,
                                     uint16_t *unusual)
{
    uint16_t bits = 0;

#pragma GCC unroll 16
    for (size_t other = i - nearest, n = 0; n < HALF_REACH; n++, other--) {
        uint16_t dx = block->x[i] - block->x[other], dy = block->y[i] - block->y[other];
        uint16_t recent = (uint16_t)(block->clock[i] - block->clock[other]) <= window;
        uint16_t further = vsp_max((uint16_t)(dx + 1), (uint16_t)(dy + 1));
        bits = (uint16_t)(2 * bits + (recent & (further <= 2)));
        *unusual |= recent & ((uint16_t)(dx | dy) == 0);
    }
    return bits;
}

VSP_FUNCTION void find_neighbours(lookback *block, const uint16_t *tot, size_t count, uint16_t window)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t unusual = tot[i] == 0;
        block->near[i] = neighbour_bits(block, REACH + i, 1, window, &unusual);
        block->far[i] = unusual;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t unusual = block->far[i] | ((uint16_t)(block->clock[REACH + i] - block->clock[i]) <= window);
        uint16_t bits = neighbour_bits(block, REACH + i, 1 + HALF_REACH, window, &unusual);
        block->far[i] = bits | unusual;
    }
}

/* Afterwards the recent hits of this one's cluster are labelled with its first hit again. */
VSP_FUNCTION void link_unusual(const clustering *self, lookback *block, uint32_t first, uint32_t hit)
{
    self->notes[hit] = link_hit(self->ordered, self->labels, first, hit, self->window);

    uint32_t label = self->labels[hit];
    uint64_t members = 0;
    if (label == VSP_NONE)
        return;
    for (uint32_t other = hit - label > REACH ? hit - REACH : label; other <= hit; other++) {
        if (self->labels[other] != VSP_NONE && first_hit(self->labels, other) == label) {
            self->labels[other] = label;
            members |= (uint64_t)1 << (other - label) % 64;
        }
    }
    if (hit - label < 2 * REACH)
        block->members[label % (2 * REACH)] = members;
}

VSP_FUNCTION void link_by_lookback(const clustering *self, uint32_t first, uint32_t end)
{
    lookback block;
    uint32_t *restrict labels = self->labels;
    const int64_t *ticks = self->ordered.ticks;

    memset(self->notes + first, 0, end - first);
    for (uint32_t start = first; start < end; start += BLOCK) {
        uint32_t count = vsp_min(end - start, BLOCK);
        load_block(self, &block, first, start, count);
        find_neighbours(&block, self->ordered.tot + start, count, (uint16_t)self->window);
        /* Those before an event's first hit are no hits. */
        for (uint32_t i = 0; start == first && i < vsp_min(count, REACH); i++) {
            uint32_t real = ~(UINT32_MAX >> i) | UNUSUAL;
            block.near[i] &= (uint16_t)(real >> HALF_REACH);
            block.far[i] &= (uint16_t)real;
        }
        for (uint32_t i = 0, hit = start; i < count; i++, hit++) {
            uint64_t neighbours = (uint64_t)block.near[i] << HALF_REACH | block.far[i];
            labels[hit] = hit;
            block.members[hit % (2 * REACH)] = 0;

            uint32_t label =
                labels[hit - REACH +
                       (uint32_t)__builtin_ctzll((neighbours & ~(uint64_t)UNUSUAL) | (uint64_t)1 << REACH)];
            label = vsp_min(label, hit);
            uint64_t *members = &block.members[label % (2 * REACH)],
                     strangers = neighbours & ~(*members << (REACH - (hit - label)) % 64);
            if (__builtin_expect((strangers != 0) | (ticks[hit] - ticks[label] > self->window) | (hit - label >= REACH),
                                 0)) {
                link_unusual(self, &block, first, hit);
            } else {
                labels[hit] = label;
                *members |= (uint64_t)1 << (hit - label);
            }
        }
    }
}

/* Looking back would take the square of the hits in a window. */
VSP_FUNCTION bool is_crowded(const clustering *self, uint32_t first, uint32_t end)
{
    bool crowded = self->window > WIDEST_WINDOW;

    for (uint32_t hit = first + CROWD; hit < end; hit += CROWD)
        crowded |= self->ordered.ticks[hit] - self->ordered.ticks[hit - CROWD] <= self->window;
    return crowded;
}

VSP_FUNCTION size_t grid_size(VSP_IN(tpx_ordered) ordered, uint32_t *pitch)
{
    uint16_t width = 0, height = 0;

    for (uint32_t hit = 0; hit < ordered.rows; hit++) {
        width = vsp_max(width, ordered.x[hit]);
        height = vsp_max(height, ordered.y[hit]);
    }
    *pitch = width + 3U;
    return *pitch * (height + (size_t)3) * sizeof(uint32_t);
}

VSP_FUNCTION void link_by_grid(const clustering *self, uint32_t first, uint32_t end)
{
    for (uint32_t hit = first; hit < end; hit++) {
        uint32_t *corner = self->grid + (size_t)self->ordered.y[hit] * self->pitch + self->ordered.x[hit];
        self->notes[hit] = 0;
        self->labels[hit] = self->ordered.tot[hit] ? hit : VSP_NONE;
        for (uint32_t cell = 0; self->ordered.tot[hit] && cell < 9; cell++) {
            uint32_t latest = corner[cell / 3 * self->pitch + cell % 3];
            if (latest > first)
                self->notes[hit] |= join(self->ordered, self->labels, hit, latest - 1, self->window);
        }
        if (self->ordered.tot[hit])
            corner[self->pitch + 1] = hit + 1;
    }
}

/* Returns the number of clusters. A label is an earlier hit, which by then has its cluster's number in its place. */
VSP_FUNCTION uint32_t add_up(const clustering *self, vsp_range hits, const double *times, const double *deposits,
                             sums *restrict totals)
{
    uint32_t *restrict labels = self->labels, count = 0;

    VSP_FOR_RANGE(hit, hits) {
        uint32_t label = labels[hit];
        labels[hit] = count;
        count += label == hit;
        labels[hit] = label == VSP_NONE ? label : labels[label];
    }
    for (uint32_t i = 0; i < count; i++)
        totals[i] = no_sums();
    VSP_FOR_RANGE(hit, hits) {
        uint32_t label = labels[hit];
        if (label == VSP_NONE)
            continue;
        sums *own = &totals[label];
        add_hit(own, self->ordered, hit, times[hit], self->notes[hit]);
        if (deposits)
            add_energy(own, deposits[self->ordered.hit[hit]]);
    }
    return count;
}

VSP_CPU_STEP(cluster_on_cpu, CLUSTER_ITEMS, EMIT(tpx_candidate, candidates), EMIT(tpx_energy, energies))
{
    clustering self = {ordered,
                       window_ticks(window_ns),
                       vsp_temporary(ordered.rows * sizeof(uint32_t)),
                       vsp_temporary(ordered.rows),
                       NULL,
                       0};
    size_t longest = 0;

    VSP_FOR_EVENTS(event)
        longest = vsp_max(longest, vsp_count(ordered, event));
    sums *totals = vsp_temporary((longest + 1) * sizeof *totals);
    if (!self.labels || !self.notes || !totals)
        return;
    VSP_FOR_EVENTS(event) {
        bool crowded = is_crowded(&self, vsp_first(ordered, event), vsp_end(ordered, event));
        if (crowded && !self.grid) {
            size_t size = grid_size(ordered, &self.pitch);
            self.grid = vsp_temporary(size);
            if (!self.grid)
                return;
            memset(self.grid, 0, size);
        }
        if (crowded)
            link_by_grid(&self, vsp_first(ordered, event), vsp_end(ordered, event));
        else
            link_by_lookback(&self, vsp_first(ordered, event), vsp_end(ordered, event));

        uint32_t count =
            add_up(&self, vsp_rows_of(ordered, event), times.time_ns,
                   vsp_present(deposits) ? deposits.energy_kev + vsp_first(deposits, event) : NULL, totals);
        VSP_RESERVE(row, candidates, count);
        VSP_RESERVE(energy, energies, vsp_present(deposits) ? count : 0);
        if (row == VSP_NONE || energy == VSP_NONE)
            return;
        for (uint32_t i = 0; i < count; i++) {
            write_candidate(candidates, row + i, &totals[i]);
            if (vsp_present(deposits))
                energies.energy_kev[energy + i] = totals[i].energy_kev;
        }
        vsp_commit(candidates, count);
        vsp_commit(energies, vsp_present(deposits) ? count : 0);
    }
}

#endif
