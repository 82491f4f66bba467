/* The ADL queries 3 to 8 for compiled RDataFrame, written for speed. A filter that reads few columns comes first, since
 * the others are then read only for the events that pass, and no four-vector is computed twice. */
#include <algorithm>
#include <cmath>
#include <limits>

#include <ROOT/RDataFrame.hxx>
#include <ROOT/RVec.hxx>

using ROOT::RDataFrame;
using Floats = const ROOT::RVecF &;
using Charges = const ROOT::RVecI &;
using Results = std::vector<ROOT::RDF::RResultPtr<TH1D>>;

constexpr double NOTHING_YET = std::numeric_limits<double>::infinity();

struct Vector {
    double x, y, z, t;
};

inline Vector operator+(const Vector &a, const Vector &b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.t + b.t};
}

inline double mass_of(const Vector &v)
{
    return std::sqrt(std::max(0.0, v.t * v.t - v.x * v.x - v.y * v.y - v.z * v.z));
}

/* The result holds until this thread's next call. */
inline const std::vector<Vector> &vectors_of(Floats pt, Floats eta, Floats phi, Floats mass)
{
    thread_local std::vector<Vector> made;

    made.resize(pt.size());
    for (size_t i = 0; i < made.size(); i++) {
        const double across = pt[i], along = across * std::sinh(double(eta[i])), angle = phi[i], rest = mass[i];
        made[i] = {across * std::cos(angle), across * std::sin(angle), along,
                   std::sqrt(across * across + along * along + rest * rest)};
    }
    return made;
}

inline bool has_opposite_charges(Charges charge)
{
    for (size_t i = 1; i < charge.size(); i++) {
        if (charge[i] != charge[0])
            return true;
    }
    return false;
}

/* Calls `take` with the indexes and the mass of each pair of opposite charge. */
template <typename Take>
void for_neutral_pairs(Floats pt, Floats eta, Floats phi, Floats mass, Charges charge, Take take)
{
    if (!has_opposite_charges(charge))
        return;

    const auto &p = vectors_of(pt, eta, phi, mass);
    for (size_t i = 0; i < p.size(); i++) {
        for (size_t k = i + 1; k < p.size(); k++) {
            if (charge[i] != charge[k])
                take(i, k, mass_of(p[i] + p[k]));
        }
    }
}

inline size_t count_above(Floats values, float least)
{
    size_t count = 0;

    for (float value : values)
        count += value > least;
    return count;
}

inline Results central_jets(RDataFrame &events)
{
    auto choose = [](Floats pt, Floats eta) {
        ROOT::RVecF chosen;
        for (size_t i = 0; i < eta.size(); i++) {
            if (std::fabs(eta[i]) < 1)
                chosen.push_back(pt[i]);
        }
        return chosen;
    };
    return {events.Define("x", choose, {"Jet_pt", "Jet_eta"}).Histo1D<ROOT::RVecF>({"", "", 100, 15, 60}, "x")};
}

inline Results two_hard_jets(RDataFrame &events)
{
    return {events.Filter([](Floats pt) { return count_above(pt, 40) >= 2; }, {"Jet_pt"})
                .Histo1D<float>({"", "", 100, 0, 200}, "MET_pt")};
}

inline Results dimuons(RDataFrame &events)
{
    auto in_window = [](Floats pt, Floats eta, Floats phi, Floats mass, Charges charge) {
        bool found = false;
        for_neutral_pairs(pt, eta, phi, mass, charge, [&](size_t, size_t, double m) { found |= m >= 60 && m <= 120; });
        return found;
    };
    return {events.Filter(has_opposite_charges, {"Muon_charge"})
                .Filter(in_window, {"Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Muon_charge"})
                .Histo1D<float>({"", "", 100, 0, 200}, "MET_pt")};
}

using PtAndTag = std::pair<double, double>;

inline PtAndTag best_triple(Floats pt, Floats eta, Floats phi, Floats mass, Floats btag)
{
    const auto &p = vectors_of(pt, eta, phi, mass);
    double nearest = NOTHING_YET;
    size_t best[3] = {};

    for (size_t i = 0; i + 2 < p.size(); i++) {
        for (size_t k = i + 1; k + 1 < p.size(); k++) {
            const Vector pair = p[i] + p[k];
            for (size_t n = k + 1; n < p.size(); n++) {
                if (const double off = std::fabs(mass_of(pair + p[n]) - 172.5); off < nearest)
                    nearest = off, best[0] = i, best[1] = k, best[2] = n;
            }
        }
    }

    const Vector top = p[best[0]] + p[best[1]] + p[best[2]];
    return {std::sqrt(top.x * top.x + top.y * top.y), std::max({btag[best[0]], btag[best[1]], btag[best[2]]})};
}

inline Results trijets(RDataFrame &events)
{
    auto found = events.Filter([](Floats pt) { return pt.size() > 2; }, {"Jet_pt"})
                     .Define("both", best_triple, {"Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass", "Jet_btag"})
                     .Define("x", [](const PtAndTag &both) { return both.first; }, {"both"})
                     .Define("tag", [](const PtAndTag &both) { return both.second; }, {"both"});
    return {found.Histo1D<double>({"", "", 100, 15, 40}, "x"), found.Histo1D<double>({"", "", 100, 0, 1}, "tag")};
}

inline bool is_clear_of(double eta, double phi, Floats pts, Floats etas, Floats phis)
{
    for (size_t i = 0; i < pts.size(); i++) {
        const double along = eta - etas[i], around = M_PI - std::fabs(M_PI - std::fabs(phi - phis[i]));
        if (pts[i] > 10 && along * along + around * around < 0.4 * 0.4)
            return false;
    }
    return true;
}

/* The second result has the events without a hard jet, whose sum is 0. They belong to the underflow of the first. */
inline Results isolated_jets(RDataFrame &events)
{
    auto add_up = [](Floats pt, Floats eta, Floats phi, Floats m_pt, Floats m_eta, Floats m_phi, Floats e_pt,
                     Floats e_eta, Floats e_phi) {
        double sum = 0;
        for (size_t i = 0; i < pt.size(); i++) {
            if (pt[i] > 30 && is_clear_of(eta[i], phi[i], m_pt, m_eta, m_phi) &&
                is_clear_of(eta[i], phi[i], e_pt, e_eta, e_phi))
                sum += pt[i];
        }
        return sum;
    };
    auto counted = events.Define("hard", [](Floats pt) { return int(count_above(pt, 30)); }, {"Jet_pt"});
    return {counted.Filter([](int hard) { return hard > 0; }, {"hard"})
                .Define("x", add_up,
                        {"Jet_pt", "Jet_eta", "Jet_phi", "Muon_pt", "Muon_eta", "Muon_phi", "Electron_pt",
                         "Electron_eta", "Electron_phi"})
                .Histo1D<double>({"", "", 100, 15, 200}, "x"),
            counted.Filter([](int hard) { return !hard; }, {"hard"}).Histo1D<int>({"", "", 100, 15, 200}, "hard")};
}

inline double third_lepton_mass(Floats m_pt, Floats m_eta, Floats m_phi, Floats m_mass, Charges m_charge, Floats e_pt,
                                Floats e_eta, Floats e_phi, Floats e_mass, Charges e_charge, float met, float met_phi)
{
    double nearest = NOTHING_YET;
    const float *taken[2] = {}, *hardest = nullptr;
    double phi = 0;
    auto candidate_in = [&](Floats pt) {
        return [&](size_t i, size_t k, double mass) {
            if (std::fabs(mass - 91.2) < nearest)
                nearest = std::fabs(mass - 91.2), taken[0] = &pt[i], taken[1] = &pt[k];
        };
    };
    auto look_through = [&](Floats pts, Floats phis) {
        for (size_t i = 0; i < pts.size(); i++) {
            if (&pts[i] != taken[0] && &pts[i] != taken[1] && (!hardest || pts[i] > *hardest))
                hardest = &pts[i], phi = phis[i];
        }
    };

    for_neutral_pairs(m_pt, m_eta, m_phi, m_mass, m_charge, candidate_in(m_pt));
    for_neutral_pairs(e_pt, e_eta, e_phi, e_mass, e_charge, candidate_in(e_pt));
    look_through(m_pt, m_phi);
    look_through(e_pt, e_phi);
    return std::sqrt(2.0 * *hardest * met * (1 - std::cos(phi - met_phi)));
}

inline Results three_leptons(RDataFrame &events)
{
    auto may_count = [](Charges muons, Charges electrons) {
        return muons.size() + electrons.size() > 2 && (has_opposite_charges(muons) || has_opposite_charges(electrons));
    };
    return {events.Filter(may_count, {"Muon_charge", "Electron_charge"})
                .Define("x", third_lepton_mass,
                        {"Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Muon_charge", "Electron_pt", "Electron_eta",
                         "Electron_phi", "Electron_mass", "Electron_charge", "MET_pt", "MET_phi"})
                .Histo1D<double>({"", "", 100, 0, 200}, "x")};
}
