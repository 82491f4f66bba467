#include "formats/root/histograms.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <TDirectory.h>
#include <TEfficiency.h>
#include <THn.h>
#include <TProfile.h>
#include <TProfile2D.h>
#include <TProfile3D.h>
#include <vesper/histogram.h>

#include "formats/root/library.h"

namespace root
{
namespace
{

using Axes = std::span<const vsp_histogram_axis>;

/* One whole histogram of those in a table. */
struct Slice {
    const vsp_histogram &all;
    size_t index;
    std::string name;

    Axes axes() const
    {
        return Axes(all.axes, all.rank).subspan(all.label_axes);
    }

    size_t cells() const
    {
        return all.cells / all.slices;
    }

    /* Calls `visit` with each cell's index in Vesper's arrays, and its bin along each of ROOT's axes. */
    template <typename Visit> void each_cell(const Visit &visit) const
    {
        for (size_t cell = index * cells(); cell < (index + 1) * cells(); cell++) {
            Int_t bins[VSP_MAX_AXES] = {}, *next = bins;
            for (const vsp_histogram_axis &axis : axes()) {
                const size_t along = cell / axis.stride % (axis.underflow + axis.bins + axis.overflow);
                *next++ = static_cast<Int_t>(along + 1 - axis.underflow);
            }
            visit(cell, bins);
        }
    }

    double entries(const double *counts) const
    {
        return counts ? std::accumulate(counts + index * cells(), counts + (index + 1) * cells(), 0.0) : 0;
    }
};

/* NAME for the nominal one, and otherwise such as NAME_jes_up. */
std::string slice_name(const vsp_histogram &all, size_t index, std::string name)
{
    for (const vsp_histogram_axis &axis : Axes(all.axes, all.label_axes)) {
        const std::string label = axis.labels[index * (all.cells / all.slices) / axis.stride % axis.bins];
        if (label != "nominal")
            name += "_" + label;
    }
    std::ranges::replace_if(name, [](char letter) { return strchr(":.;/ ", letter) != nullptr; }, '_');
    return name;
}

void set_axis(TAxis &to, const vsp_histogram_axis &from)
{
    const auto bins = static_cast<Int_t>(from.bins);

    if (from.kind == VSP_BINS_LOG || from.kind == VSP_BINS_VARIABLE)
        to.Set(bins, from.edges);
    else
        to.Set(bins, from.edges[0], from.edges[bins]);
    for (Int_t bin = 0; from.labels && bin < bins; bin++)
        to.SetBinLabel(bin + 1, from.labels[bin]);
    /* With labels ROOT would add bins where one is filled past the last. */
    to.SetCanExtend(false);
}

template <typename One, typename Two, typename Three> std::unique_ptr<TH1> make_empty(const Slice &slice)
{
    const char *name = slice.name.c_str();
    const Axes axes = slice.axes();
    const auto bins = [&](size_t i) { return static_cast<Int_t>(axes[i].bins); };
    std::unique_ptr<TH1> made;

    if (axes.size() == 1)
        made = std::make_unique<One>(name, name, bins(0), 0, 1);
    else if (axes.size() == 2)
        made = std::make_unique<Two>(name, name, bins(0), 0, 1, bins(1), 0, 1);
    else
        made = std::make_unique<Three>(name, name, bins(0), 0, 1, bins(1), 0, 1, bins(2), 0, 1);

    TAxis *const own[] = {made->GetXaxis(), made->GetYaxis(), made->GetZaxis()};
    for (size_t i = 0; i < axes.size(); i++)
        set_axis(*own[i], axes[i]);
    made->Sumw2();
    return made;
}

/* The means and widths of the axes are then those of the bins' centres. */
std::unique_ptr<TH1> with_entries(std::unique_ptr<TH1> made, double entries)
{
    made->ResetStats();
    made->SetEntries(entries);
    return made;
}

/* Without weights, the sums are the counts. */
std::unique_ptr<TH1> make_counts(const Slice &slice, const double *count, const double *sums, const double *squares)
{
    std::unique_ptr<TH1> made = make_empty<TH1D, TH2D, TH3D>(slice);
    TArrayD &contents = dynamic_cast<TArrayD &>(*made);

    slice.each_cell([&](size_t cell, const Int_t *bins) {
        const Int_t bin = made->GetBin(bins[0], bins[1], bins[2]);
        contents[bin] = (sums ? sums : count)[cell];
        (*made->GetSumw2())[bin] = (squares ? squares : count ? count : sums)[cell];
    });
    return with_entries(std::move(made), slice.entries(count ? count : sums));
}

/* A profile keeps the sums of w, w², wy and wy². */
template <typename Profile> void fill_profile(Profile &to, const Slice &slice)
{
    const vsp_histogram &all = slice.all;

    slice.each_cell([&](size_t cell, const Int_t *bins) {
        const Int_t bin = static_cast<TH1 &>(to).GetBin(bins[0], bins[1], bins[2]);
        const double weights = (all.sum_w ? all.sum_w : all.count)[cell], mean = all.mean[cell];
        const double squares = (all.sum_w2 ? all.sum_w2 : all.count)[cell];
        const bool spreads = all.variance && !std::isnan(all.variance[cell]);
        if (weights == 0)
            return;
        to.SetBinEntries(bin, weights);
        (*to.GetBinSumw2())[bin] = squares;
        to.fArray[bin] = weights * mean;
        (*to.GetSumw2())[bin] =
            weights * mean * mean + (spreads ? all.variance[cell] * (weights - squares / weights) : 0);
    });
}

std::unique_ptr<TH1> make_profile(const Slice &slice)
{
    std::unique_ptr<TH1> made = make_empty<TProfile, TProfile2D, TProfile3D>(slice);

    if (slice.axes().size() == 1)
        fill_profile(static_cast<TProfile &>(*made), slice);
    else if (slice.axes().size() == 2)
        fill_profile(static_cast<TProfile2D &>(*made), slice);
    else
        fill_profile(static_cast<TProfile3D &>(*made), slice);
    return with_entries(std::move(made), slice.entries(slice.all.count));
}

/* Its constructor from two histograms would refuse a bin in which negative weights leave more passed than in all. */
std::unique_ptr<TObject> make_efficiency(const Slice &slice)
{
    const vsp_histogram &all = slice.all;
    auto made = std::make_unique<TEfficiency>();

    made->SetTotalHistogram(*make_counts(slice, all.count, all.sum_w, all.sum_w2), "f");
    made->SetPassedHistogram(*make_counts(slice, all.passed, all.passed_w, all.passed_w2), "f");
    made->SetName(slice.name.c_str());
    made->SetUseWeightedEvents(all.sum_w != nullptr);
    return made;
}

/* ROOT has no profile or efficiency of four axes, so those are their values and errors. */
std::unique_ptr<TObject> make_general(const Slice &slice)
{
    const Axes axes = slice.axes();
    std::vector<Int_t> bins;

    for (const vsp_histogram_axis &axis : axes)
        bins.push_back(static_cast<Int_t>(axis.bins));

    const std::vector<double> low(bins.size(), 0), high(bins.size(), 1);
    auto made = std::make_unique<THnD>(slice.name.c_str(), slice.name.c_str(), static_cast<Int_t>(bins.size()),
                                       bins.data(), low.data(), high.data());
    for (size_t i = 0; i < axes.size(); i++)
        set_axis(*made->GetAxis(static_cast<Int_t>(i)), axes[i]);
    made->Sumw2();
    slice.each_cell([&](size_t cell, const Int_t *at) {
        made->SetBinContent(at, slice.all.values[cell]);
        made->SetBinError2(made->GetBin(at), slice.all.variances ? slice.all.variances[cell] : 0);
    });
    made->SetEntries(slice.entries(slice.all.count));
    return made;
}

std::unique_ptr<TObject> make_object(const Slice &slice)
{
    const vsp_histogram &all = slice.all;

    if (slice.axes().size() > 3)
        return make_general(slice);
    if (all.kind == VSP_HISTOGRAM_PROFILE && (all.count || all.sum_w2))
        return make_profile(slice);
    if (all.kind == VSP_HISTOGRAM_EFFICIENCY && all.count && all.passed)
        return make_efficiency(slice);
    return make_counts(slice, all.count, all.values, all.variances);
}

} // namespace

void write_histograms(TDirectory &folder, const vsp_table *table, uint32_t event)
{
    const char *name = vsp_table_schema(table)->name;
    vsp_error *error = nullptr;
    const std::unique_ptr<vsp_histogram, decltype(&vsp_histogram_free)> all(
        vsp_histogram_from_table(table, event, &error), vsp_histogram_free);

    if (!all)
        fail(error);
    for (size_t index = 0; index < all->slices; index++) {
        const Slice slice = {*all, index, slice_name(*all, index, name)};
        if (folder.GetKey(slice.name.c_str()))
            fail(VSP_ERROR_USAGE, "two of its objects would be named \"%s\". Rename the table \"%s\".",
                 slice.name.c_str(), name);
        folder.WriteTObject(make_object(slice).get(), slice.name.c_str());
    }
}

} // namespace root
