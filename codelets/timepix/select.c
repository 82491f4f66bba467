/* The clusters that look like one particle. */
#include "timepix.h"

VSP_TABLE(tpx_cluster, (double, x), (double, y), (double, time_ns), (uint32_t, tot), (uint32_t, size), (uint8_t, flags),
          (double, energy_kev));

#ifndef VSP_DEVICE
static bool set_up(vsp_setup *setup, __attribute__((unused)) vsp_error **error)
{
    return vsp_setup_has(setup, "energies") || vsp_setup_omit(setup, "clusters.energy_kev");
}
#endif

VSP_KERNEL(timepix_select, HELP("keeps the candidates that pass the cuts"), SETUP(set_up),
           IN(tpx_candidate, candidates), OPTIONAL_IN(tpx_energy, energies), EMIT(tpx_cluster, clusters, candidates),
           PARAM(uint32_t, min_size, 2, "the fewest hits"), PARAM(uint32_t, max_size, 64, "the most hits"),
           PARAM(uint32_t, min_tot, 2, "the least sum of ToT"),
           PARAM(uint32_t, max_tot, 500, "the greatest sum of ToT"),
           PARAM(double, max_aspect, 3, "the most that the bounding box's long side may be of its short side"),
           PARAM(double, min_fill, 0.5, "the least share of that box that its pixels fill"))
{
    VSP_FOR_ROWS(i, candidates) {
        uint32_t size = candidates.size[i], tot = candidates.tot[i], width = candidates.width[i],
                 height = candidates.height[i];
        bool fits = (size >= min_size) & (size <= max_size) & (tot >= min_tot) & (tot <= max_tot);
        if (!(fits & (vsp_max(width, height) <= max_aspect * vsp_min(width, height)) &
              (candidates.pixels[i] >= min_fill * (width * height))))
            continue;
        VSP_EMIT(row, clusters);
        clusters.x[row] = candidates.x[i];
        clusters.y[row] = candidates.y[i];
        clusters.time_ns[row] = candidates.time_ns[i];
        clusters.tot[row] = tot;
        clusters.size[row] = size;
        clusters.flags[row] = candidates.flags[i];
        clusters.energy_kev[row] = vsp_present(energies) ? energies.energy_kev[i] : 0;
    }
}
