/* Collisions with two muons, in the columns of CMS's open data. Energies and momenta are in GeV. */
#include <vesper.h>
#include <vesper/vectors.h>

VSP_TABLE(pair_momenta, (double, E1), (double, px1), (double, py1), (double, pz1), (double, E2), (double, px2),
          (double, py2), (double, pz2));
VSP_TABLE(pair_charges, (int8_t, Q1), (int8_t, Q2));
VSP_TABLE(pair_mass, (double, mass));

#define MUON(n, row) vsp_vec4_of(pairs.px##n[row], pairs.py##n[row], pairs.pz##n[row], pairs.E##n[row])

VSP_KERNEL(dimuon_mass, HELP("the invariant mass of each pair"), IN(pair_momenta, pairs),
           OUT_LIKE(pair_mass, mass, pairs))
{
    VSP_FOR_ROWS(i, pairs) {
        double square = vsp_vec4_mass2(vsp_vec4_add(MUON(1, i), MUON(2, i)));
        /* Rounded input can put two nearly parallel muons below zero. */
        mass.mass[i] = square < 0 ? 0 : sqrt(square);
    }
}

VSP_KERNEL(dimuon_opposite, HELP("accepts an event whose muons have opposite charges, in every pair"),
           IN(pair_charges, pairs), FILTER(verdict))
{
    VSP_FOR_EVENTS(event) {
        bool all = vsp_count(pairs, event) > 0;
        VSP_FOR_RANGE(i, vsp_rows_of(pairs, event))
            all = all && pairs.Q1[i] * pairs.Q2[i] < 0;
        verdict.accept[event] = all;
    }
}

VSP_KERNEL(dimuon_momentum, HELP("accepts an event whose muons all have enough momentum across the beam"),
           IN(pair_momenta, pairs), FILTER(verdict), PARAM(double, min_pt, 20, "the least, in GeV"))
{
    VSP_FOR_EVENTS(event) {
        bool all = vsp_count(pairs, event) > 0;
        VSP_FOR_RANGE(i, vsp_rows_of(pairs, event))
            all = all && vsp_vec4_pt(MUON(1, i)) >= min_pt && vsp_vec4_pt(MUON(2, i)) >= min_pt;
        verdict.accept[event] = all;
    }
}
