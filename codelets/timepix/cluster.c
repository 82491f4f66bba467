/* Clusters. A gap longer than the window closes them all, so each stretch between two gaps is one thread's work. */
#include "cluster.h"

VSP_TABLE(tpx_link, (uint32_t, label), (uint8_t, notes));

VSP_STEP(link, CLUSTER_ITEMS, SCRATCH(tpx_link, links, ordered))
{
    int64_t window = window_ticks(window_ns);

    VSP_FOR_ROWS(first, ordered) {
        uint32_t event = vsp_event_of(ordered, first), end = vsp_end(ordered, event), hit = first;
        if (first > vsp_first(ordered, event) && ordered.ticks[first] - ordered.ticks[first - 1] <= window)
            continue;
        do {
            links.notes[hit] = link_hit(ordered, links.label, first, hit, window);
            hit++;
        } while (hit < end && ordered.ticks[hit] - ordered.ticks[hit - 1] <= window);
    }
}

/* A cluster's first hit gathers the rest, which all lie in its window. */
VSP_STEP(gather, CLUSTER_ITEMS, IN(tpx_link, links), EMIT(tpx_candidate, candidates, ordered),
         EMIT(tpx_energy, energies, ordered))
{
    int64_t window = window_ticks(window_ns);

    VSP_FOR_ROWS(first, ordered) {
        if (links.label[first] != first)
            continue;
        uint32_t event = vsp_event_of(ordered, first), end = vsp_end(ordered, event);
        sums total = no_sums();
        for (uint32_t hit = first; hit < end && ordered.ticks[hit] - ordered.ticks[first] <= window; hit++) {
            if (links.label[hit] == VSP_NONE || first_hit(links.label, hit) != first)
                continue;
            add_hit(&total, ordered, hit, times.time_ns[hit], links.notes[hit]);
            if (vsp_present(deposits))
                add_energy(&total, deposits.energy_kev[vsp_follow(deposits, event, ordered.hit[hit])]);
        }
        VSP_EMIT(row, candidates);
        write_candidate(candidates, row, &total);
        if (vsp_present(deposits)) {
            VSP_EMIT(energy, energies);
            energies.energy_kev[energy] = total.energy_kev;
        }
    }
}

#ifndef VSP_DEVICE
#include "cluster_cpu.h"

static bool set_up(vsp_setup *setup, vsp_error **error)
{
    const vsp_params *params = vsp_setup_params(setup);
    double window = vsp_param_real(params, "window_ns"), gap;

    if (!(window >= 0 && window <= 1e9))
        return vsp_param_refuse(params, "window_ns", error, "it must be from 0 to 1e9.");
    if (vsp_setup_property(setup, "gap_ns", &gap) && window > gap) {
        return vsp_param_refuse(
            params, "window_ns", error,
            "%g is more than source.gap_ns, %g, so a cluster could be cut between events. Raise source.gap_ns.", window,
            gap);
    }
    return vsp_setup_has(setup, "deposits") || vsp_setup_omit(setup, "energies");
}
#endif

VSP_FACTORY(timepix_cluster, HELP("joins each hit to every open cluster that has a pixel next to it"), SETUP(set_up),
            STEP(link), STEP(gather), NATIVE_CPU(cluster_on_cpu));
