/* Compiled RDataFrame on two threads, as a peer.
 *
 *   rdataframe-peer QUERY FILE     prints each bin's count, with the underflow and the overflow
 *   rdataframe-peer import TREE_FILE NEW_FILE     makes an RNTuple as ROOT's own importer does */
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include <ROOT/RNTupleImporter.hxx>
#include <TInterpreter.h>
#include <TROOT.h>

#include "rdataframe_queries.hpp"

/* Each names its columns' types, so that the interpreter compiles nothing. */
static const std::map<std::string, Results (*)(RDataFrame &)> queries = {
    {"q1", [](RDataFrame &events) { return Results{events.Histo1D<float>({"", "", 100, 0, 200}, "MET_pt")}; }},
    {"q2", [](RDataFrame &events) { return Results{events.Histo1D<ROOT::RVecF>({"", "", 100, 15, 60}, "Jet_pt")}; }},
    {"q3", central_jets},
    {"q4", two_hard_jets},
    {"q5", dimuons},
    {"q6", trijets},
    {"q7", isolated_jets},
    {"q8", three_leptons},
};

int main(int count, char **arguments)
{
    if (count == 4 && std::string(arguments[1]) == "import") {
        auto importer = ROOT::Experimental::RNTupleImporter::Create(arguments[2], "Events", arguments[3]);
        importer->SetIsQuiet(true);
        importer->Import();
        return 0;
    }
    if (count != 3 || !queries.contains(arguments[1])) {
        std::fputs("usage: rdataframe-peer QUERY FILE, or rdataframe-peer import TREE_FILE NEW_FILE\n", stderr);
        return 2;
    }
    ROOT::EnableImplicitMT(2);

    RDataFrame events("Events", arguments[2]);
    Results results = queries.at(arguments[1])(events);
    /* The loop needs no dictionary, and would spend tenths of a second on looking for some. */
    gInterpreter->SetClassAutoLoading(false);
    for (auto &result : results) {
        for (int bin = 0; bin < result->GetNcells(); bin++)
            std::printf("%.0f\n", result->GetBinContent(bin));
    }
}
