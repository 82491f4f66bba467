/* Writing a TTree with NanoAOD's counted arrays. A tree takes single entries, and compresses on the sink's thread. */
#include <deque>

#include <TTree.h>

#include "formats/root/file.h"
#include "formats/root/writer.h"

namespace root
{
namespace
{

/* Once compressed. A tree holds a whole cluster in memory, and ROOT's own 30 MB would take a hundred. */
constexpr Long64_t CLUSTER_BYTES = 4 << 20;

/* Where a branch finds the entry that is being filled. */
struct Slot {
    TBranch *branch = nullptr;
    size_t item = 0; /* bytes */
    std::vector<uint8_t> numbers;
    std::vector<std::string> texts, *texts_address = &texts;
    std::string text, *text_address = &text;

    void *address(const Field &field)
    {
        return field.type != VSP_TEXT ? numbers.data()
               : field.is_list        ? static_cast<void *>(&texts_address)
                                      : &text_address;
    }
};

/* Such as "Muon_pt[nMuon]/F". */
std::string leaf_list(const WrittenField &field, const std::string &counter)
{
    static const char codes[] = "BbSsIiLlFD";
    std::string text = field.name + (field.is_list ? "[" + counter + "]" : "");

    for (const uint32_t size : field.shape)
        text += "[" + std::to_string(size) + "]";
    return text + "/" + codes[field.type - VSP_INT8];
}

class TreeWriter final : public Writer
{
  public:
    explicit TreeWriter(const WriterSetup &setup) : file(setup.file), fields(setup.fields)
    {
        TKey *key = setup.resumes ? file.find(setup.name) : nullptr;

        if (setup.resumes && !key)
            fail(VSP_ERROR_USAGE, "it doesn't fit the checkpoint.");
        tree = key ? file.read<TTree>(key) : std::make_unique<TTree>(setup.name.c_str(), "", 0, &file);
        tree->SetAutoSave(0);
        if (!key)
            tree->SetAutoFlush(-CLUSTER_BYTES);
        for (const WrittenField &field : fields) {
            Slot &slot = slots.emplace_back();
            const char *name = field.name.c_str();
            slot.item = field.length() * vsp_type_size(field.type);
            slot.numbers.resize(slot.item);
            if (key)
                slot.branch = tree->GetBranch(name);
            else if (field.type == VSP_TEXT)
                slot.branch =
                    field.is_list ? tree->Branch(name, &slot.texts_address) : tree->Branch(name, &slot.text_address);
            else
                slot.branch =
                    tree->Branch(name, slot.numbers.data(), leaf_list(field, fields[field.counter].name).c_str());
            if (!slot.branch)
                fail(VSP_ERROR_SYSTEM, "ROOT can't make the branch \"%s\".", name);
            slot.branch->SetAddress(slot.address(field));
        }
    }

    void write(std::span<const Values> batch, uint32_t count) override
    {
        for (uint32_t e = 0; e < count; e++) {
            for (size_t i = 0; i < fields.size(); i++) {
                const uint32_t *offsets = batch[i].offsets;
                place(slots[i], batch[i], offsets ? offsets[e] : e, offsets ? offsets[e + 1] : e + 1);
            }
            if (tree->Fill() < 0)
                break;
        }
        file.check();
    }

    void save(Token &) override
    {
        tree->FlushBaskets();
    }

    void finish() override
    {
        const TDirectory::TContext into(&file);

        tree->Write(nullptr, TObject::kOverwrite);
    }

  private:
    static void place(Slot &slot, const Values &from, size_t first, size_t end)
    {
        if (from.text_offsets && !from.offsets) {
            slot.text.assign(from.bytes + from.text_offsets[first], from.bytes + from.text_offsets[end]);
            return;
        }
        if (from.text_offsets) {
            slot.texts.clear();
            for (size_t i = first; i < end; i++)
                slot.texts.emplace_back(from.bytes + from.text_offsets[i], from.bytes + from.text_offsets[i + 1]);
            return;
        }

        const size_t size = (end - first) * slot.item;
        if (size > slot.numbers.size()) {
            slot.numbers.resize(2 * size);
            slot.branch->SetAddress(slot.numbers.data());
        }
        if (size)
            memcpy(slot.numbers.data(), from.bytes + first * slot.item, size);
    }

    File &file;
    const std::vector<WrittenField> &fields;
    std::deque<Slot> slots;
    /* It points to the slots, so it is deleted first. */
    std::unique_ptr<TTree> tree;
};

} // namespace

std::unique_ptr<Writer> start_tree(const WriterSetup &setup)
{
    return std::make_unique<TreeWriter>(setup);
}

} // namespace root
