/* What the portable and the CPU's clustering share. A hit's label is its cluster's first hit, or one on the way there.
 */
#ifndef TIMEPIX_CLUSTER_H
#define TIMEPIX_CLUSTER_H

#include "timepix.h"

#define WINDOW_ITEM PARAM(double, window_ns, 200, "a cluster takes hits for this long after its first")
#define CLUSTER_ITEMS IN(tpx_ordered, ordered), IN(tpx_time, times), OPTIONAL_IN(tpx_energy, deposits), WINDOW_ITEM

/* A cluster, as far as its hits have been added. */
typedef struct {
    double time_ns, energy_kev;
    uint64_t x, y;
    uint32_t tot, size, repeats, flags;
    int32_t box[4]; /* the greatest x, y, -x and -y */
} sums;

/* A hit's notes. SAME_PIXEL: its cluster has an earlier one there. TPX_MERGED: it shows that its cluster was merged, by
 * joining two or by having no earlier neighbour. Those of a cluster's first hit don't count. */
enum {
    SAME_PIXEL = 128
};

VSP_FUNCTION int64_t window_ticks(double window_ns)
{
    return (int64_t)(window_ns / TPX_TICK_NS);
}

/* It halves the way for the next time. */
VSP_FUNCTION uint32_t first_hit(VSP_GLOBAL uint32_t *labels, uint32_t hit)
{
    while (labels[hit] != hit) {
        labels[hit] = labels[labels[hit]];
        hit = labels[hit];
    }
    return hit;
}

/* Joins a neighbour's cluster, if it is still open, to the one that the hit has so far. Returns what that tells. */
VSP_FUNCTION uint8_t join(VSP_IN(tpx_ordered) ordered, VSP_GLOBAL uint32_t *labels, uint32_t hit, uint32_t neighbour,
                          int64_t window)
{
    uint32_t other = first_hit(labels, neighbour), own = labels[hit];

    if (ordered.ticks[hit] - ordered.ticks[other] > window)
        return 0;
    labels[vsp_max(own, other)] = labels[hit] = vsp_min(own, other);
    return (own != hit && own != other ? TPX_MERGED : 0) |
           (ordered.x[hit] == ordered.x[neighbour] && ordered.y[hit] == ordered.y[neighbour] ? SAME_PIXEL : 0);
}

/* After join(). */
VSP_FUNCTION bool has_joined(VSP_GLOBAL uint32_t *labels, uint32_t hit, uint32_t neighbour)
{
    return first_hit(labels, neighbour) == labels[hit];
}

/* The 3 x 3 pixels around a hit are numbered by rows. Those that touch one that it has joined have nothing to add, so
 * they are tried in this order: the centre, the sides, the corners. */
VSP_FUNCTION int pixel_to_try(int turn)
{
    return (int)((uint64_t)0x862053714 >> 4 * turn & 15);
}

/* A mask of those numbers. */
VSP_FUNCTION uint32_t pixels_touching(int around)
{
    const uint32_t row = (7U << around % 3) >> 1 & 7, rows = row << 6 | row << 3 | row;

    return (rows << around / 3 * 3) >> 3;
}

VSP_FUNCTION sums no_sums(void)
{
    sums empty = {INFINITY, 0, 0, 0, 0, 0, 0, 0, {0, 0, -UINT16_MAX, -UINT16_MAX}};
    return empty;
}

VSP_FUNCTION void add_hit(sums *to, VSP_IN(tpx_ordered) ordered, uint32_t hit, double time_ns, uint8_t notes)
{
    int32_t x = ordered.x[hit], y = ordered.y[hit], corners[4] = {x, y, -x, -y};
    uint32_t tot = ordered.tot[hit];

    to->time_ns = vsp_min(to->time_ns, time_ns);
    to->x += (uint32_t)x;
    to->y += (uint32_t)y;
    to->tot += tot;
    to->size++;
    for (int i = 0; i < 4; i++)
        to->box[i] = vsp_max(to->box[i], corners[i]);
    if (notes || tot == TPX_FULL_TOT) {
        to->repeats += (notes & SAME_PIXEL) != 0;
        to->flags |= (notes & TPX_MERGED) | (tot == TPX_FULL_TOT ? TPX_SATURATED : 0);
    }
}

VSP_FUNCTION void add_energy(sums *to, double energy_kev)
{
    to->energy_kev += vsp_max(energy_kev, 0.0);
    to->flags |= energy_kev < 0 ? TPX_NO_ENERGY : 0;
}

VSP_FUNCTION void write_candidate(VSP_OUT(tpx_candidate) candidates, uint32_t row, const sums *from)
{
    candidates.x[row] = (double)(int64_t)from->x / from->size;
    candidates.y[row] = (double)(int64_t)from->y / from->size;
    candidates.time_ns[row] = from->time_ns;
    candidates.tot[row] = from->tot;
    candidates.size[row] = from->size;
    candidates.pixels[row] = from->size - from->repeats;
    candidates.width[row] = (uint16_t)(from->box[0] + from->box[2] + 1);
    candidates.height[row] = (uint16_t)(from->box[1] + from->box[3] + 1);
    candidates.flags[row] = (uint8_t)from->flags;
}

#endif
