/* Clusters. Hits are neighbours if their pixels touch and they lie within a window of each other. No cluster reaches
 * from one connected component of those into another, and a component that lasts no longer than a window is a cluster.
 * So devices find the components in parallel, and go hit by hit only through those that last longer. */
#include "cluster_components.h"
#include "cluster_near.h"

#define LINK_ITEMS IN(tpx_ordered, ordered), WINDOW_ITEM
#define LINKING(hit) {ordered, links, vsp_rows_of(ordered, vsp_event_of(ordered, hit)), window_ticks(window_ns)}

VSP_STEP(look, LINK_ITEMS, SCRATCH(tpx_link, links, ordered))
{
    int64_t window = window_ticks(window_ns);

    VSP_FOR_ROWS(hit, ordered) {
        uint32_t event = vsp_event_of(ordered, hit);
        uint8_t notes = 0;
        links.near[hit] = ordered.tot[hit] ? look_around(ordered, vsp_rows_of(ordered, event), hit, window, &notes) : 0;
        links.notes[hit] = notes;
        links.slots[hit][0] = links.slots[hit][1] = VSP_NONE;
    }
}

VSP_STEP(flood, LINK_ITEMS, UPDATE(tpx_link, links))
{
    int64_t window = window_ticks(window_ns);

    VSP_FOR_ROWS(hit, ordered) {
        uint64_t members = links.near[hit] ? flood_masks(links.near, ordered.ticks, hit, window) : 0;
        bool has_earlier = members << (64 - MASK_REACH);
        links.members[hit] = has_earlier ? 0 : (uint32_t)(members >> MASK_REACH);
        links.is_wide[hit] = members == TOO_WIDE;
        if (members != TOO_WIDE)
            continue;
        linking self = LINKING(hit);
        links.parent[hit] = hit;
        links.later[hit][0] = links.later[hit][1] = VSP_NONE;
        enter_cell(&self, hit);
    }
}

VSP_STEP(link, LINK_ITEMS, UPDATE(tpx_link, links))
{
    VSP_FOR_ROWS(hit, ordered) {
        if (!links.is_wide[hit])
            continue;
        linking self = LINKING(hit);
        links.notes[hit] = unite_with_earlier(&self, hit);
    }
}

VSP_STEP(split, LINK_ITEMS, UPDATE(tpx_link, links))
{
    VSP_FOR_ROWS(hit, ordered) {
        if (!links.is_wide[hit])
            continue;
        linking self = LINKING(hit);
        if (find_root(&self, hit) != hit)
            continue;
        links.members[hit] = 1;
        if (ordered.ticks[list_component(&self, hit)] - ordered.ticks[hit] > self.window)
            split_component(&self, hit);
    }
}

typedef struct {
    uint32_t first, hit, members;
    bool is_wide, scans;
} member_walk;

VSP_FUNCTION member_walk begin_walk(VSP_IN(tpx_link) links, uint32_t first)
{
    member_walk walk = {first, first, links.members[first], links.is_wide[first] != 0, false};

    return walk;
}

/* Goes to the cluster's next hit, if it has one. */
VSP_FUNCTION bool walk_on(member_walk *walk, VSP_IN(tpx_ordered) ordered, VSP_IN(tpx_link) links, uint32_t event,
                          int64_t window)
{
    if (!walk->is_wide) {
        walk->members &= walk->members - 1;
        walk->hit = walk->first + lowest_bit(walk->members);
        return walk->members != 0;
    }
    if (!walk->scans && links.next[walk->hit] != UNLISTED) {
        walk->hit = links.next[walk->hit];
        return walk->hit != VSP_NONE;
    }
    walk->scans = true;
    while (++walk->hit < vsp_end(ordered, event) && ordered.ticks[walk->hit] - ordered.ticks[walk->first] <= window) {
        if (links.is_wide[walk->hit] && links.parent[walk->hit] == walk->first)
            return true;
    }
    return false;
}

/* A cluster's first hit gathers the rest, in their order. */
VSP_STEP(gather, CLUSTER_ITEMS, IN(tpx_link, links), EMIT(tpx_candidate, candidates, ordered),
         EMIT(tpx_energy, energies, ordered))
{
    VSP_FOR_ROWS(first, ordered) {
        if (!links.members[first])
            continue;
        uint32_t event = links.is_wide[first] || vsp_present(deposits) ? vsp_event_of(ordered, first) : 0;
        member_walk walk = begin_walk(links, first);
        sums total = no_sums();
        do {
            uint32_t hit = walk.hit;
            add_hit(&total, ordered, hit, times.time_ns[hit], hit == first ? 0 : links.notes[hit]);
            if (vsp_present(deposits))
                add_energy(&total, deposits.energy_kev[vsp_follow(deposits, event, ordered.hit[hit])]);
        } while (walk_on(&walk, ordered, links, event, window_ticks(window_ns)));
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
            STEP(look), STEP(flood), STEP(link), STEP(split), STEP(gather), NATIVE_CPU(cluster_on_cpu));
