/* Clustering on the CPU where a window holds hundreds of hits: a grid has each pixel's latest hit. */
#ifndef TIMEPIX_CLUSTER_GRID_H
#define TIMEPIX_CLUSTER_GRID_H

#include "cluster.h"

typedef struct {
    VSP_IN(tpx_ordered) ordered;
    int64_t window;
    uint32_t *labels;
    uint8_t *notes;
    uint32_t *grid, pitch; /* one more than a pixel's latest hit, with a border */
} gridding;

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

VSP_FUNCTION void link_by_grid(const gridding *self, uint32_t first, uint32_t end)
{
    for (uint32_t hit = first; hit < end; hit++) {
        uint32_t *corner = self->grid + (size_t)self->ordered.y[hit] * self->pitch + self->ordered.x[hit];
        self->notes[hit] = 0;
        self->labels[hit] = self->ordered.tot[hit] ? hit : VSP_NONE;
        uint32_t done = self->ordered.tot[hit] ? 0 : UINT32_MAX;
#pragma GCC unroll 9
        for (int turn = 0; turn < 9; turn++) {
            const int around = pixel_to_try(turn);
            uint32_t latest = corner[(size_t)(around / 3) * self->pitch + (size_t)(around % 3)];
            if (done >> around & 1 || latest <= first)
                continue;
            self->notes[hit] |= join(self->ordered, self->labels, hit, latest - 1, self->window);
            done |= has_joined(self->labels, hit, latest - 1) ? pixels_touching(around) : 0;
        }
        if (self->ordered.tot[hit])
            corner[self->pitch + 1] = hit + 1;
    }
}

/* Returns the number of clusters. A label is an earlier hit, which by then has its cluster's number in its place. */
VSP_FUNCTION uint32_t add_up(const gridding *self, vsp_range hits, const double *times, const double *deposits,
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

#endif
