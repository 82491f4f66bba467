/* Clustering on the CPU, a stretch at a time. Most are one cluster of a few hits, which a vector
 * checks at once. Long ones keep each pixel's latest hit in a grid, so that their cost stays linear. */
#ifndef TIMEPIX_CLUSTER_CPU_H
#define TIMEPIX_CLUSTER_CPU_H

#include <string.h>

#include "cluster.h"

enum { LANES = 16, FEW_HITS = 64 };

typedef struct {
    VSP_IN(tpx_ordered) ordered;
    const double *times, *deposits; /* the latter from the event's first, or NULL */
    int64_t window;
    uint32_t *labels;
    uint8_t *notes;
    sums *totals;
    uint32_t *grid, pitch; /* one more than a pixel's latest hit, with a border */
} clustering;

VSP_FUNCTION void add(const clustering *self, sums *to, uint32_t hit, uint8_t notes)
{
    add_hit(to, self->ordered, hit, self->times[hit], notes);
    if (self->deposits)
        add_energy(to, self->deposits[self->ordered.hit[hit]]);
}

VSP_FUNCTION uint8_t link_by_grid(const clustering *self, uint32_t first, uint32_t hit)
{
    uint32_t *cell = self->grid + (size_t)self->ordered.y[hit] * self->pitch + self->ordered.x[hit];
    uint8_t notes = 0;

    self->labels[hit] = self->ordered.tot[hit] ? hit : VSP_NONE;
    if (!self->ordered.tot[hit])
        return 0;
    for (uint32_t dy = 0; dy < 3; dy++) {
        for (uint32_t dx = 0; dx < 3; dx++) {
            uint32_t latest = cell[dy * self->pitch + dx];
            if (latest > first)
                notes |= join(self->ordered, self->labels, hit, latest - 1, self->window);
        }
    }
    cell[self->pitch + 1] = hit + 1;
    return notes;
}

/* Returns the number of clusters, whose sums are in `totals`. */
VSP_FUNCTION uint32_t cluster_stretch(const clustering *self, uint32_t first, uint32_t end)
{
    uint32_t count = 0;

    for (uint32_t hit = first; hit < end; hit++)
        self->notes[hit] = end - first > FEW_HITS ? link_by_grid(self, first, hit) : link_hit(self->ordered, self->labels, first, hit, self->window);
    /* A label is an earlier hit, which by then has its cluster's number in its place. */
    for (uint32_t hit = first; hit < end; hit++) {
        uint32_t label = self->labels[hit];
        if (label == VSP_NONE)
            continue;
        if (label == hit)
            self->totals[count] = no_sums();
        self->labels[hit] = label == hit ? count++ : self->labels[label];
        add(self, &self->totals[self->labels[hit]], hit, self->notes[hit]);
    }
    return count;
}

typedef uint16_t lanes __attribute__((vector_size(2 * LANES)));

/* A bit for each lane that is all ones. */
#ifdef __SSE2__
#include <emmintrin.h>
#define LANE_BITS(condition)                                                                                           \
    __extension__({                                                                                                    \
        union {                                                                                                        \
            lanes whole;                                                                                               \
            __m128i halves[2];                                                                                         \
        } parts = {(lanes)(condition)};                                                                                \
        (uint32_t) _mm_movemask_epi8(_mm_packs_epi16(parts.halves[0], parts.halves[1]));                               \
    })
#else
#define LANE_BITS(condition)                                                                                           \
    __extension__({                                                                                                    \
        lanes whole = (lanes)(condition);                                                                              \
        uint32_t bits = 0;                                                                                             \
        for (uint32_t lane = 0; lane < LANES; lane++)                                                                  \
            bits |= (whole[lane] & 1U) << lane;                                                                        \
        bits;                                                                                                          \
    })
#endif

/* The commonest stretch is one cluster in which each hit touches an earlier one. Returns false for any other. */
VSP_FUNCTION bool cluster_plainly(const clustering *self, uint32_t first, uint32_t end)
{
    lanes x, y;
    sums total = no_sums();
    bool plain = true;

    memcpy(&x, self->ordered.x + first, sizeof x);
    memcpy(&y, self->ordered.y + first, sizeof y);
    for (uint32_t hit = first; hit < end; hit++) {
        uint16_t own_x = self->ordered.x[hit], own_y = self->ordered.y[hit];
        uint32_t earlier = (1U << (hit - first)) - 1;
        uint32_t touching = LANE_BITS((x - own_x + 1 <= 2) & (y - own_y + 1 <= 2)) & earlier;
        plain &= (touching != 0 || !earlier) & (self->ordered.tot[hit] != 0);
        add(self, &total, hit, LANE_BITS((x == own_x) & (y == own_y)) & earlier ? SAME_PIXEL : 0);
    }
    *self->totals = total;
    return plain;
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

VSP_CPU_STEP(cluster_on_cpu, CLUSTER_ITEMS, EMIT(tpx_candidate, candidates), EMIT(tpx_energy, energies))
{
    clustering self = {ordered, times.time_ns, NULL, window_ticks(window_ns), vsp_temporary(ordered.rows * sizeof(uint32_t)),
                       vsp_temporary(ordered.rows), vsp_temporary(FEW_HITS * sizeof(sums)), NULL, 0};
    uint32_t room = FEW_HITS;

    VSP_FOR_EVENTS(event) {
        self.deposits = vsp_present(deposits) ? deposits.energy_kev + vsp_first(deposits, event) : NULL;
        for (uint32_t first = vsp_first(ordered, event), last = vsp_end(ordered, event), end; first < last; first = end) {
            for (end = first + 1; end < last && ordered.ticks[end] - ordered.ticks[end - 1] <= self.window;)
                end++;
            if (end - first > room) {
                room = vsp_min(2 * (end - first), ordered.rows);
                self.totals = vsp_temporary(room * sizeof(sums));
            }
            if (end - first > FEW_HITS && !self.grid) {
                size_t size = grid_size(ordered, &self.pitch);
                self.grid = vsp_temporary(size);
                if (!self.grid)
                    return;
                memset(self.grid, 0, size);
            }
            if (!self.labels || !self.notes || !self.totals)
                return;

            bool plain = end - first <= LANES && first + LANES <= ordered.rows && ordered.ticks[end - 1] - ordered.ticks[first] <= self.window &&
                         cluster_plainly(&self, first, end);
            for (uint32_t i = 0, count = plain ? 1 : cluster_stretch(&self, first, end); i < count; i++) {
                VSP_EMIT(row, candidates);
                write_candidate(candidates, row, &self.totals[i]);
                if (self.deposits) {
                    VSP_EMIT(energy, energies);
                    energies.energy_kev[energy] = self.totals[i].energy_kev;
                }
            }
        }
    }
}

#endif
