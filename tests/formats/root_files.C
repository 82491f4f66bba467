/* A macro for ROOT that writes what uproot can't. Entry e has e % 4 items, and item i has the value 10 e + i. */
#include <Math/Vector4D.h>
#include <ROOT/RNTupleWriter.hxx>

constexpr int ENTRIES = 3000;
constexpr int LZMA = 201; /* which is slow to start on each basket */

struct Summary {
    float met;
    double pair[2];
    int n;
    float *counted; //[n]
    std::vector<short> shorts;
    std::string label;
    TString title;
    Double32_t narrow;
    std::map<int, int> lookup;
};

std::string text_of(int value)
{
    return value % 7 == 0 ? "" : value % 101 == 1 ? std::string(300, 'x') : "é" + std::to_string(value);
}

/* Baskets of a few hundred bytes end at other entries in each branch. `how` picks what else differs. */
void write_tree(const char *path, int compression, std::string how)
{
    TFile file(path, "RECREATE", "", compression);
    TTree tree("Events", "");
    ULong64_t event;
    UChar_t count;
    float pt[3], grid[3][2][2];
    Float16_t half[3];
    Double32_t ranged;
    bool flags[3], passed;
    Long_t wide;
    char word[400];
    struct {
        int n;
        float a[3];
    } one_list;
    struct {
        double x;
        short y[2];
    } point;
    std::vector<double> energies;
    std::vector<bool> truths;
    std::vector<std::string> names;
    std::vector<std::vector<float>> nested;
    ROOT::RVec<int> charges;
    std::string remark;
    std::vector<ROOT::Math::XYZTVector> vectors;
    std::map<std::string, int> named;
    TClonesArray clones("TNamed");
    TLorentzVector unsplit;
    float counted[3];
    Summary summary = {.counted = counted};

    if (how == "without offsets") {
        ROOT::TIOFeatures features;
        features.Set(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap);
        tree.SetIOFeatures(features);
    }
    tree.SetAutoFlush(how == "clusters" ? 700 : 0);
    tree.Branch("event", &event);
    tree.Branch("count", &count, "count/b");
    tree.Branch("Jet_pt", pt, "Jet_pt[count]/F");
    tree.Branch("Jet_grid", grid, "Jet_grid[count][2][2]/F");
    tree.Branch("Jet_half", half, "Jet_half[count]/f[0,0,14]");
    tree.Branch("Jet_flag", flags, "Jet_flag[count]/O");
    tree.Branch("Jet_energy", &energies);
    tree.Branch("Jet_truth", &truths);
    tree.Branch("Jet_name", &names);
    tree.Branch("Jet_charge", &charges);
    tree.Branch("Flat_ranged", &ranged, "Flat_ranged/d[0,65536,16]");
    tree.Branch("Flat_passed", &passed);
    tree.Branch("Flat_wide", &wide);
    tree.Branch("Flat_word", word, "Flat_word/C");
    tree.Branch("Flat_remark", &remark);
    tree.Branch("listed", &one_list, "n/I:a[n]/F");
    tree.Branch("point", &point, "x/D:y[2]/S");
    tree.Branch("nested", &nested);
    tree.Branch("vectors", &vectors);
    tree.Branch("named", &named);
    tree.Branch("clones", &clones);
    tree.Branch("unsplit", &unsplit, 32000, 0);
    tree.Branch("summary", &summary);
    tree.SetBasketSize("*", compression == LZMA ? 100000 : 1000);
    for (int e = 0; e < ENTRIES; e++) {
        event = e;
        summary.n = one_list.n = count = e % 4;
        energies.clear(), truths.clear(), names.clear(), charges.clear(), vectors.clear(), summary.shorts.clear();
        clones.Delete(), named.clear();
        for (int i = 0; i < count; i++) {
            const int value = 10 * e + i;
            counted[i] = one_list.a[i] = pt[i] = value;
            half[i] = value % 1000;
            for (int k = 0; k < 4; k++)
                grid[i][k / 2][k % 2] = value + k;
            truths.push_back(flags[i] = value % 3 == 0);
            energies.push_back(value), charges.push_back(-value), summary.shorts.push_back(value);
            names.push_back(text_of(value));
            vectors.emplace_back(value, 1, 2, 3);
            named[std::to_string(i)] = value;
            new (clones[i]) TNamed(text_of(value).c_str(), "");
        }
        summary.met = summary.narrow = summary.pair[0] = point.x = point.y[0] = ranged = e;
        summary.pair[1] = point.y[1] = -e;
        passed = e % 3 == 0;
        wide = -(Long_t{e} << 40);
        summary.title = summary.label = remark = text_of(e);
        strcpy(word, remark.c_str());
        tree.Fill();
    }
    /* Only TTree::Write() flushes the last baskets. Otherwise they stay in the tree's record. */
    if (how == "embedded" || how == "without offsets")
        file.WriteTObject(&tree);
    else
        tree.Write();
}

std::unique_ptr<ROOT::RFieldBase> field(const char *name, const char *type)
{
    return ROOT::RFieldBase::Create(name, type).Unwrap();
}

void write_ntuple(const char *path, int compression)
{
    auto model = ROOT::RNTupleModel::Create();
    auto event = model->MakeField<std::uint64_t>("event");
    auto pt = model->MakeField<ROOT::RVec<float>>("Jet_pt");
    auto grid = model->MakeField<std::vector<std::array<std::array<float, 2>, 2>>>("Jet_grid");
    auto truths = model->MakeField<std::vector<bool>>("Jet_truth");
    auto names = model->MakeField<std::vector<std::string>>("Jet_name");
    auto pairs = model->MakeField<std::vector<std::pair<std::int16_t, double>>>("pairs");
    auto vectors = model->MakeField<std::vector<ROOT::Math::XYZTVector>>("vectors");
    auto remark = model->MakeField<std::string>("Flat_remark");
    auto bits = model->MakeField<std::bitset<3>>("Flat_bits");
    auto present = model->MakeField<std::optional<int>>("Flat_present");
    auto gappy = model->MakeField<std::optional<int>>("gappy");
    model->AddField(field("nested", "std::vector<std::vector<float>>"));
    model->AddField(field("either", "std::variant<int,float>"));
    auto half = std::make_unique<ROOT::RField<float>>("Flat_half");
    half->SetHalfPrecision();
    model->AddField(std::move(half));
    auto truncated = std::make_unique<ROOT::RField<double>>("Flat_truncated");
    truncated->SetTruncated(21);
    model->AddField(std::move(truncated));

    ROOT::RNTupleWriteOptions options;
    options.SetCompression(compression);
    options.SetMaxUnzippedPageSize(compression == LZMA ? 100000 : 1000);
    auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "Events", path, options);
    std::shared_ptr<int> late;
    for (int e = 0; e < ENTRIES; e++) {
        if (e == 1234) {
            auto updater = writer->CreateModelUpdater();
            updater->BeginUpdate();
            late = updater->MakeField<int>("Flat_late");
            updater->CommitUpdate();
        }
        pt->clear(), grid->clear(), truths->clear(), names->clear(), pairs->clear(), vectors->clear();
        for (int i = 0; i < e % 4; i++) {
            const float value = 10 * e + i;
            pt->push_back(value), truths->push_back(int(value) % 3 == 0), names->push_back(text_of(value));
            grid->push_back({{{value, value + 1}, {value + 2, value + 3}}});
            pairs->emplace_back(value, -value);
            vectors->emplace_back(value, 1, 2, 3);
        }
        *present = *event = e;
        *bits = e % 8;
        *remark = text_of(e);
        *gappy = e == 2500 ? std::nullopt : std::optional(e);
        *writer->GetModel().GetDefaultEntry().GetPtr<float>("Flat_half") = e % 1000;
        *writer->GetModel().GetDefaultEntry().GetPtr<double>("Flat_truncated") = e;
        if (late)
            *late = e;
        writer->Fill();
        if (e % 700 == 699)
            writer->CommitCluster(e == 1399);
    }
}

void write_others()
{
    TFile file("several.root", "RECREATE");
    for (const char *folder : {"left", "right/deep"}) {
        file.mkdir(folder);
        file.cd(folder);
        TNtuple ntuple("ntuple", "", "x");
        for (int cycle = 1; cycle <= 2; cycle++) {
            ntuple.Fill(cycle * (*folder == 'l' ? 1 : -1));
            ntuple.Write();
        }
    }
    file.Close();

    /* As a program leaves it that dies after a tree has saved itself. */
    TFile open("open.root", "RECREATE");
    TNtuple ntuple("ntuple", "", "x");
    ntuple.Fill(1);
    ntuple.AutoSave("SaveSelf");
    gSystem->CopyFile("open.root", "unclosed.root");
}

/* One cluster of three groups, whose pages end elsewhere than those do. */
void write_long_cluster()
{
    auto model = ROOT::RNTupleModel::Create();
    auto pt = model->MakeField<std::vector<float>>("Jet_pt");
    auto wide = model->MakeField<std::int64_t>("Flat_wide");
    auto narrow = model->MakeField<std::int16_t>("Flat_narrow");
    ROOT::RNTupleWriteOptions options;
    options.SetCompression(401);
    options.SetMaxUnzippedPageSize(700000);
    auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "Events", "long.root", options);
    for (int e = 0; e < 530000; e++) {
        pt->assign(e % 3, e);
        *wide = (e - 1000) * 10000000LL;
        *narrow = e % 201 - 100;
        writer->Fill();
    }
}

void root_files()
{
    write_tree("tree-zlib.root", 101, "clusters");
    write_tree("tree-lzma.root", LZMA, "");
    write_tree("tree-lz4.root", 401, "embedded");
    write_tree("tree-zstd.root", 501, "without offsets");
    write_tree("tree-none.root", 0, "");
    for (const auto &[name, compression] : {std::pair{"zlib", 101}, {"lzma", LZMA}, {"lz4", 401}, {"zstd", 501}, {"none", 0}})
        write_ntuple(Form("ntuple-%s.root", name), compression);
    write_others();
    write_long_cluster();
}
