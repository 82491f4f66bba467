/* The ADL queries 5 and 6 as hand-written kernels, which their expressions are measured against. */
#include <vesper.h>
#include <vesper/vectors.h>

VSP_TABLE(particle, (float, pt), (float, eta), (float, phi), (float, mass));
VSP_TABLE(charged, (int32_t, charge));
VSP_TABLE(tagged, (float, btag));
VSP_TABLE(missing, (float, pt));
VSP_TABLE(momentum, (double, x), (double, y), (double, z), (double, t));
VSP_TABLE(trijet, (double, pt), (float, btag));

VSP_STEP(make_momenta, IN(particle, particles), SCRATCH(momentum, momenta, particles))
{
    VSP_FOR_ROWS(i, particles) {
        vsp_vec4 made =
            vsp_vec4_pt_eta_phi_mass(particles.pt[i], particles.eta[i], particles.phi[i], particles.mass[i]);
        momenta.x[i] = made.x;
        momenta.y[i] = made.y;
        momenta.z[i] = made.z;
        momenta.t[i] = made.t;
    }
}

#define MOMENTUM(row) vsp_vec4_of(momenta.x[row], momenta.y[row], momenta.z[row], momenta.t[row])

VSP_STEP(find_dimuon, IN(charged, particles), IN(momentum, momenta), IN(missing, MET), EMIT(missing, selected))
{
    VSP_FOR_EVENTS(event) {
        bool found = false;
        VSP_FOR_RANGE(i, vsp_rows_of(particles, event)) {
            VSP_FOR_RANGE(k, vsp_between(i + 1, vsp_end(particles, event))) {
                double mass = vsp_vec4_mass(vsp_vec4_add(MOMENTUM(i), MOMENTUM(k)));
                found |= (particles.charge[i] != particles.charge[k]) & (mass >= 60) & (mass <= 120);
            }
        }
        if (found) {
            VSP_EMIT(row, selected);
            selected.pt[row] = MET.pt[vsp_first(MET, event)];
        }
    }
}

VSP_FACTORY(adl_5, HELP("the missing momentum of events with two opposite muons of 60 to 120 GeV"), STEP(make_momenta),
            STEP(find_dimuon));

VSP_STEP(choose_trijet, IN(tagged, particles), IN(momentum, momenta), EMIT(trijet, trijets))
{
    VSP_FOR_EVENTS(event) {
        uint32_t end = vsp_end(particles, event), a = 0, b = 0, c = 0;
        double least = INFINITY;
        if (vsp_count(particles, event) < 3)
            continue;
        VSP_FOR_RANGE(i, vsp_between(vsp_first(particles, event), end - 2)) {
            VSP_FOR_RANGE(j, vsp_between(i + 1, end - 1)) {
                vsp_vec4 two = vsp_vec4_add(MOMENTUM(i), MOMENTUM(j));
                VSP_FOR_RANGE(k, vsp_between(j + 1, end)) {
                    double distance = fabs(vsp_vec4_mass(vsp_vec4_add(two, MOMENTUM(k))) - 172.5);
                    if (distance < least)
                        least = distance, a = i, b = j, c = k;
                }
            }
        }
        VSP_EMIT(row, trijets);
        trijets.pt[row] = vsp_vec4_pt(vsp_vec4_add(vsp_vec4_add(MOMENTUM(a), MOMENTUM(b)), MOMENTUM(c)));
        trijets.btag[row] = vsp_max(vsp_max(particles.btag[a], particles.btag[b]), particles.btag[c]);
    }
}

VSP_FACTORY(adl_6, HELP("of each event's sets of three jets, the one whose mass is nearest to 172.5 GeV"),
            STEP(make_momenta), STEP(choose_trijet));
