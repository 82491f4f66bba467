/* The clusters that look like one particle. */
#include "timepix.h"

VSP_TABLE(tpx_cluster, (double, x), (double, y), (double, time_ns), (uint32_t, tot), (uint32_t, size), (uint8_t, flags),
          (double, energy_kev));

#define SELECT_ITEMS                                                                                                   \
    IN(tpx_candidate, candidates), OPTIONAL_IN(tpx_energy, energies), PARAM(uint32_t, min_size, 2, "the fewest hits"), \
        PARAM(uint32_t, max_size, 64, "the most hits"), PARAM(uint32_t, min_tot, 2, "the least sum of ToT"),           \
        PARAM(uint32_t, max_tot, 500, "the greatest sum of ToT"),                                                      \
        PARAM(double, max_aspect, 3, "the most that the bounding box's long side may be of its short side"),           \
        PARAM(double, min_fill, 0.5, "the least share of that box that its pixels fill")

typedef struct {
    uint32_t min_size, max_size, min_tot, max_tot;
    double max_aspect, min_fill;
} cuts;

VSP_FUNCTION bool passes(VSP_IN(tpx_candidate) candidates, uint32_t i, cuts by)
{
    uint32_t size = candidates.size[i], tot = candidates.tot[i];
    int width = candidates.width[i], height = candidates.height[i];

    return (size >= by.min_size) & (size <= by.max_size) & (tot >= by.min_tot) & (tot <= by.max_tot) &
           (width <= by.max_aspect * height) & (height <= by.max_aspect * width) &
           (candidates.pixels[i] >= by.min_fill * ((double)width * height));
}

VSP_FUNCTION void copy_cluster(VSP_OUT(tpx_cluster) to, uint32_t row, VSP_IN(tpx_candidate) from, uint32_t i)
{
    to.x[row] = from.x[i];
    to.y[row] = from.y[i];
    to.time_ns[row] = from.time_ns[i];
    to.tot[row] = from.tot[i];
    to.size[row] = from.size[i];
    to.flags[row] = from.flags[i];
}

VSP_STEP(select, SELECT_ITEMS, EMIT(tpx_cluster, clusters, candidates))
{
    cuts by = {min_size, max_size, min_tot, max_tot, max_aspect, min_fill};

    VSP_FOR_ROWS(i, candidates) {
        if (!passes(candidates, i, by))
            continue;
        VSP_EMIT(row, clusters);
        copy_cluster(clusters, row, candidates, i);
        clusters.energy_kev[row] = vsp_present(energies) ? energies.energy_kev[i] : 0;
    }
}

#ifndef VSP_DEVICE
/* Lists every row, and moves on only past those that pass, so that it never branches on one. It reads eight verdicts at
 * a time, since a load can have to wait for the address of each store before it. */
VSP_FUNCTION uint32_t list_kept(const uint8_t *kept, vsp_range rows, uint32_t *restrict list)
{
    uint32_t count = 0, row = rows.first;

    for (; rows.first + rows.count - row >= 8; row += 8) {
        uint64_t eight = 0;
        for (uint32_t k = 0; k < 8; k++)
            eight |= (uint64_t)kept[(size_t)row + k] << 8 * k;
        for (uint32_t k = 0; k < 8; k++, eight >>= 8) {
            list[count] = row + k;
            count += eight & 1;
        }
    }
    for (; row < rows.first + rows.count; count += kept[row++])
        list[count] = row;
    return count;
}

VSP_CPU_STEP(select_on_cpu, SELECT_ITEMS, EMIT(tpx_cluster, clusters))
{
    cuts by = {min_size, max_size, min_tot, max_tot, max_aspect, min_fill};
    uint8_t *restrict kept = vsp_temporary(candidates.rows);
    uint32_t *list = vsp_temporary(candidates.rows * sizeof *list);

    if (!kept || !list)
        return;
    VSP_FOR_ROWS(i, candidates)
        kept[i] = passes(candidates, i, by);
    VSP_FOR_EVENTS(event) {
        const uint32_t count = list_kept(kept, vsp_rows_of(candidates, event), list);
        VSP_RESERVE(first, clusters, count);
        if (first == VSP_NONE)
            return;
        for (uint32_t k = 0; k < count; k++)
            copy_cluster(clusters, first + k, candidates, list[k]);
        for (uint32_t k = 0; vsp_present(energies) && k < count; k++)
            clusters.energy_kev[first + k] = energies.energy_kev[list[k]];
        vsp_commit(clusters, count);
    }
}

static bool set_up(vsp_setup *setup, __attribute__((unused)) vsp_error **error)
{
    return vsp_setup_has(setup, "energies") || vsp_setup_omit(setup, "clusters.energy_kev");
}
#endif

VSP_FACTORY(timepix_select, HELP("keeps the candidates that pass the cuts"), SETUP(set_up), STEP(select),
            NATIVE_CPU(select_on_cpu));
