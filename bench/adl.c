/* Queries 5 and 6 of the ADL benchmarks (github.com/iris-hep/adl-benchmarks-index), as an analyst would write them. */
#include <vesper.h>

VSP_TABLE(muon, (float, pt), (float, eta), (float, phi), (float, mass), (int32_t, charge));
VSP_TABLE(jet, (float, pt), (float, eta), (float, phi), (float, mass), (float, btag));
VSP_TABLE(missing, (float, pt));
VSP_TABLE(momentum, (double, x), (double, y), (double, z), (double, energy));
VSP_TABLE(trijet, (double, pt), (float, btag));

typedef struct {
    double x, y, z, energy;
} vector;

VSP_FUNCTION vector vector_of(double pt, double eta, double phi, double mass)
{
    vector made = {pt * cos(phi), pt * sin(phi), pt * sinh(eta), 0};

    made.energy = sqrt(pt * pt + made.z * made.z + mass * mass);
    return made;
}

VSP_FUNCTION vector sum_of(vector a, vector b)
{
    vector sum = {a.x + b.x, a.y + b.y, a.z + b.z, a.energy + b.energy};

    return sum;
}

VSP_FUNCTION double mass_of(vector v)
{
    return sqrt(vsp_max(0.0, v.energy * v.energy - v.x * v.x - v.y * v.y - v.z * v.z));
}

#define VECTOR_OF(table, row) vector_of((table).pt[row], (table).eta[row], (table).phi[row], (table).mass[row])

VSP_KERNEL(adl_5, HELP("the missing momentum of events with two opposite muons of 60 to 120 GeV"), IN(muon, muons),
           IN(missing, met), EMIT(missing, selected))
{
    VSP_FOR_EVENTS(event) {
        bool found = false;
        VSP_FOR_RANGE(i, vsp_rows_of(muons, event)) {
            VSP_FOR_RANGE(k, vsp_between(i + 1, vsp_end(muons, event))) {
                if (muons.charge[i] == muons.charge[k])
                    continue;
                double mass = mass_of(sum_of(VECTOR_OF(muons, i), VECTOR_OF(muons, k)));
                found = found || (mass >= 60 && mass <= 120);
            }
        }
        if (found) {
            VSP_EMIT(row, selected);
            selected.pt[row] = met.pt[vsp_first(met, event)];
        }
    }
}

VSP_STEP(make_momenta, IN(jet, jets), SCRATCH(momentum, momenta, jets))
{
    VSP_FOR_EVENTS(event) {
        if (vsp_count(jets, event) < 3)
            continue;
        VSP_FOR_RANGE(i, vsp_rows_of(jets, event)) {
            vector made = VECTOR_OF(jets, i);
            momenta.x[i] = made.x;
            momenta.y[i] = made.y;
            momenta.z[i] = made.z;
            momenta.energy[i] = made.energy;
        }
    }
}

VSP_FUNCTION vector momentum_at(VSP_IN(momentum) momenta, uint32_t row)
{
    vector found = {momenta.x[row], momenta.y[row], momenta.z[row], momenta.energy[row]};

    return found;
}

VSP_STEP(choose_trijet, IN(jet, jets), IN(momentum, momenta), EMIT(trijet, trijets))
{
    VSP_FOR_EVENTS(event) {
        uint32_t end = vsp_end(jets, event);
        double least = INFINITY, pt = 0;
        float btag = 0;
        VSP_FOR_RANGE(i, vsp_rows_of(jets, event)) {
            VSP_FOR_RANGE(j, vsp_between(i + 1, end)) {
                VSP_FOR_RANGE(k, vsp_between(j + 1, end)) {
                    vector sum =
                        sum_of(sum_of(momentum_at(momenta, i), momentum_at(momenta, j)), momentum_at(momenta, k));
                    double distance = fabs(mass_of(sum) - 172.5);
                    if (distance < least) {
                        least = distance;
                        pt = sqrt(sum.x * sum.x + sum.y * sum.y);
                        btag = vsp_max(vsp_max(jets.btag[i], jets.btag[j]), jets.btag[k]);
                    }
                }
            }
        }
        if (least < INFINITY) {
            VSP_EMIT(row, trijets);
            trijets.pt[row] = pt;
            trijets.btag[row] = btag;
        }
    }
}

VSP_FACTORY(adl_6, HELP("of each event's sets of three jets, the one whose mass is nearest to 172.5 GeV"),
            STEP(make_momenta), STEP(choose_trijet));
