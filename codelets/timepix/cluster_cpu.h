/* Clustering on the CPU, in the way that suits how many hits a window holds: sweeps for a few, floods for some dozen,
 * and a grid for hundreds. */
#ifndef TIMEPIX_CLUSTER_CPU_H
#define TIMEPIX_CLUSTER_CPU_H

#include "cluster_flood.h"
#include "cluster_grid.h"
#include "cluster_sweep.h"

VSP_FUNCTION void flood_event(flooding *self)
{
    const uint32_t count = self->hits.rows;
    const uint16_t *tot = self->hits.tot;
    uint8_t *restrict states = self->states;

    for (size_t i = 0; i < count; i++)
        states[i] = tot[i] ? FREE : GONE;
    memset(states + count, GONE, NARROW);
    while (self->first < count) {
        uint32_t end = self->first + vsp_min(count - self->first, (uint32_t)SWEPT_HITS);
        if (sweep(self, end))
            continue;
        for (sums total; self->first < end; move_on(self)) {
            if (flood(self, &total))
                write_cluster(self, self->found++, &total);
        }
    }
}

/* A flood takes the square of the hits in a window. Where this is false, none has twice a CROWD. */
VSP_FUNCTION bool is_crowded(const int64_t *ticks, vsp_range hits, int64_t window)
{
    bool crowded = false;

    for (uint32_t i = CROWD; i < hits.count; i += CROWD)
        crowded |= ticks[hits.first + i] - ticks[hits.first + i - CROWD] <= window;
    return crowded;
}

VSP_FUNCTION void cluster_crowd(const gridding *crowd, vsp_range hits, const double *times, sums *totals, flooding *to)
{
    link_by_grid(crowd, hits.first, hits.first + hits.count);
    for (uint32_t i = 0, count = add_up(crowd, hits, times, to->deposits, totals); i < count; i++)
        write_cluster(to, to->found++, &totals[i]);
}

/* An event's part of a column, or a copy if vectors would reach past the column's end. */
VSP_FUNCTION const uint16_t *padded(const uint16_t *column, uint32_t rows, vsp_range hits, uint16_t *room)
{
    if (rows - hits.first - hits.count >= NARROW)
        return column + hits.first;
    memset(room + hits.count, 0, NARROW * sizeof *room);
    return memcpy(room, column + hits.first, hits.count * sizeof *room);
}

VSP_CPU_STEP(cluster_on_cpu, CLUSTER_ITEMS, EMIT(tpx_candidate, candidates), EMIT(tpx_energy, energies))
{
    gridding crowd = {ordered, window_ticks(window_ns)};
    sums *totals = NULL;
    size_t room = NARROW;

    VSP_FOR_EVENTS(event)
        room = vsp_max(room, vsp_count(ordered, event) + (size_t)NARROW);
    uint16_t *arrays = vsp_temporary(3 * room * sizeof *arrays);
    if (!arrays)
        return;
    VSP_FOR_EVENTS(event) {
        vsp_range hits = vsp_rows_of(ordered, event);
        bool crowded = is_crowded(ordered.ticks, hits, crowd.window);
        if (crowded && !crowd.grid) {
            size_t size = grid_size(ordered, &crowd.pitch);
            crowd.grid = vsp_temporary(size);
            crowd.labels = vsp_temporary(ordered.rows * sizeof *crowd.labels);
            crowd.notes = vsp_temporary(ordered.rows);
            totals = vsp_temporary(room * sizeof *totals);
            if (!crowd.grid || !crowd.labels || !crowd.notes || !totals)
                return;
            memset(crowd.grid, 0, size);
        }
        VSP_RESERVE(row, candidates, hits.count);
        VSP_RESERVE(energy, energies, vsp_present(deposits) ? hits.count : 0);
        if (row == VSP_NONE || energy == VSP_NONE)
            return;

        const uint32_t at = hits.first;
        flooding self = {
            {hits.count, .x = ordered.x + at, ordered.y + at, ordered.tot + at, ordered.ticks + at, ordered.hit + at},
            times.time_ns + at,
            vsp_present(deposits) ? deposits.energy_kev + vsp_first(deposits, event) : NULL,
            crowd.window,
            padded(ordered.x, ordered.rows, hits, arrays),
            padded(ordered.y, ordered.rows, hits, arrays + room),
            (uint8_t *)(arrays + 2 * room),
            candidates,
            energies.energy_kev,
            row};
        if (crowded)
            cluster_crowd(&crowd, hits, times.time_ns, totals, &self);
        else
            flood_event(&self);
        vsp_commit(candidates, self.found - row);
        vsp_commit(energies, vsp_present(deposits) ? self.found - row : 0);
    }
}

#endif
