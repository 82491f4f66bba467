/* Reading an RNTuple a page at a time. An RNTupleReader serves one thread, starts another, and needs a dictionary for
 * each class, so this uses the layer below it: the descriptor, sealed pages and the columns' own unpacking. */
#include <algorithm>
#include <list>
#include <set>

#include <ROOT/RPageStorageFile.hxx>

#include "formats/root/file.h"
#include "formats/root/ntuple_column.h"
#include "formats/root/ntuple_types.h"

namespace root
{
namespace
{

using namespace ROOT::Internal;
using ROOT::DescriptorId_t;
using ROOT::ENTupleStructure;
using ROOT::RClusterDescriptor;
using ROOT::RFieldDescriptor;
using ROOT::RNTupleDescriptor;

enum : uint64_t {
    /* A cluster is cut into groups with as many entries as its largest page could have floats, within these. Small
     * groups keep all workers busy and their memory in the caches, but those within one page wait for each other. */
    LEAST_ENTRIES = 1 << 18,
    MOST_ENTRIES = 1 << 20,
    /* A group whose chosen columns are larger is read in slices, unless those would share most of their pages. */
    SLICE_BYTES = 32 << 20,
    PAGES_IN_SLICE = 4,
    DEEPEST_FIELD = 64,
    MOST_GROUPS = 1 << 24
};

constexpr int SHORTEST_ANCHOR = 78;

/* The way from a range of entries to a leaf's values. */
struct Step {
    enum Kind {
        ARRAY,
        LIST,
        OPTIONAL,
        /* One of these is the last. */
        NUMBERS,
        TEXT,
        LENGTHS
    } kind;
    const RFieldDescriptor *field;
    const std::type_info *in_memory = nullptr;
};

/* Finds the leaves under each field. */
class Walk
{
  public:
    explicit Walk(const RNTupleDescriptor &of) : descriptor(of)
    {
        std::set<DescriptorId_t> projected;
        std::set<std::string> names;

        for (const RFieldDescriptor &top : descriptor.GetTopLevelFields())
            projected.insert(top.GetProjectionSourceId());
        for (const RFieldDescriptor &top : descriptor.GetTopLevelFields()) {
            /* ROOT's importer keeps a tree's counted arrays in such a collection, and shows them as projections. */
            Field field = {top.GetFieldName()};
            field.is_hidden = projected.contains(top.GetId()) && field.name.starts_with("_collection");
            add(top, field, {});
        }
        /* `Muon_pt` may be a projection of `Muon.pt`, which is the same column to Vesper. */
        for (size_t i = 0; i < fields.size(); i++) {
            std::string name = fields[i].name;
            std::ranges::replace(name, '.', '_');
            if (!names.insert(name).second && !paths[i].empty() && paths[i][0].field->IsProjectedField()) {
                fields.erase(fields.begin() + static_cast<ptrdiff_t>(i));
                paths.erase(paths.begin() + static_cast<ptrdiff_t>(i--));
            }
        }
    }

    std::vector<Field> fields;
    std::vector<std::vector<Step>> paths;

  private:
    void finish(Field field, std::vector<Step> path, const std::string &unusable = "")
    {
        field.unusable = unusable;
        fields.push_back(std::move(field));
        paths.push_back(std::move(path));
    }

    void add_leaf(const RFieldDescriptor &node, Field field, std::vector<Step> path)
    {
        const std::string &type = node.GetTypeName();
        const std::string number = type.starts_with("std::bitset<") ? "bool" : type;
        const NumberType *found = std::ranges::find(NUMBER_TYPES, number, &NumberType::name);

        if (type.find("RNTupleCardinality<") != std::string::npos) {
            field.type = VSP_UINT32;
            field.is_hidden |= !field.is_list;
            path.push_back({Step::LENGTHS, &node});
        } else if (type == "std::string") {
            field.type = VSP_TEXT;
            path.push_back({Step::TEXT, &node});
        } else if (found != std::end(NUMBER_TYPES)) {
            field.type = found->type;
            path.push_back({Step::NUMBERS, &node, &found->in_memory});
        } else {
            return finish(field, {}, "is a " + type);
        }
        finish(field, path);
    }

    /* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_FIELD */
    void add(const RFieldDescriptor &node, Field field, std::vector<Step> path, unsigned depth = 0)
    {
        const std::string &type = node.GetTypeName();
        const std::vector<DescriptorId_t> &children = node.GetLinkIds();
        const ENTupleStructure structure = node.GetStructure();

        expect(depth < DEEPEST_FIELD, "a field is inside itself");
        if (node.GetNRepetitions()) {
            field.shape.push_back(static_cast<uint32_t>(std::min<uint64_t>(node.GetNRepetitions(), UINT32_MAX)));
            path.push_back({Step::ARRAY, &node});
        }
        if (structure == ENTupleStructure::kCollection && children.size() == 1) {
            const bool is_optional = type.starts_with("std::optional<") || type.starts_with("std::unique_ptr<");
            if (!is_optional && (field.is_list || !field.shape.empty()))
                return finish(field, {}, "is a list within a list");
            path.push_back({is_optional ? Step::OPTIONAL : Step::LIST, &node});
            field.is_list |= !is_optional;
            /* The first dot ends the table's name. */
            if (!is_optional && descriptor.GetFieldDescriptor(children[0]).GetStructure() == ENTupleStructure::kRecord)
                std::ranges::replace(field.name, '.', '_');
        } else if (structure == ENTupleStructure::kPlain && children.empty()) {
            return add_leaf(node, field, path);
        } else if (structure != ENTupleStructure::kRecord && structure != ENTupleStructure::kPlain) {
            return finish(field, {}, "is a " + type);
        }
        for (const DescriptorId_t id : children) {
            const RFieldDescriptor &child = descriptor.GetFieldDescriptor(id);
            Field member = field;
            /* A base class has a name such as ":_0". */
            if (structure == ENTupleStructure::kRecord && !child.GetFieldName().starts_with(':'))
                member.name += "." + child.GetFieldName();
            if (child.GetTypeName() != "TObject")
                add(child, member, path, depth + 1);
        }
    }

    const RNTupleDescriptor &descriptor;
};

/* What one thread has while it reads a group. */
class GroupReader
{
  public:
    GroupReader(const RNTupleDescriptor &of, const RClusterDescriptor &in, const PageSupply &from)
        : descriptor(of), cluster(in), supply(from)
    {
    }

    void add(const Field &field, std::span<const Step> path, Range range, ArrowArray *batch)
    {
        ArrowArray *parent = batch;
        uint64_t items = range.size();

        for (const Step &step : path.first(path.size() - 1)) {
            if (step.kind == Step::ARRAY) {
                range = {range.first * step.field->GetNRepetitions(), range.end * step.field->GetNRepetitions()};
                check_count(range.size());
            } else if (step.kind == Step::LIST) {
                parent = vsp_arrow_add_child(batch, static_cast<int64_t>(range.size()));
                range = add_offsets(*step.field, range, parent);
                items = range.size();
            } else {
                Scratch scratch;
                const uint64_t count = range.size();
                range = read_offsets(*step.field, range, &scratch.owner).items;
                if (range.size() != count)
                    fail(VSP_ERROR_DATA, "it has a null, which no column can hold.");
            }
        }
        add_leaf(path.back(), vsp_type_size(field.type), range, add_items(parent, field, items));
    }

  private:
    struct Offsets {
        const uint32_t *values;
        Range items;
    };

    struct Collection {
        DescriptorId_t column;
        Range range;
        Offsets offsets;
        std::unique_ptr<ColumnPart> ends; /* null if it has an earlier one's offsets */
    };

    static Offsets copy_offsets(const ColumnPart &ends, Range range, ArrowArray *owner)
    {
        auto *offsets = add_buffer<uint32_t>(owner, range.size() + 1);

        return {offsets, ends.copy_offsets(offsets)};
    }

    Offsets read_offsets(const RFieldDescriptor &field, Range range, ArrowArray *owner) const
    {
        return copy_offsets({{descriptor, cluster, field, 0}, typeid(RColumnIndex), range, supply}, range, owner);
    }

    /* The members of one collection share its offsets. So do lists that each have a copy of them, as uproot's do. */
    Range add_offsets(const RFieldDescriptor &field, Range range, ArrowArray *list)
    {
        const Column column(descriptor, cluster, field, 0);
        auto known = std::ranges::find_if(
            collections, [&](const Collection &one) { return one.column == column.id && one.range == range; });

        if (known == collections.end()) {
            auto ends = std::make_unique<ColumnPart>(column, typeid(RColumnIndex), range, supply);
            known = std::ranges::find_if(
                collections, [&](const Collection &one) { return one.ends && one.ends->has_same_offsets(*ends); });
            if (known == collections.end()) {
                const Offsets own = copy_offsets(*ends, range, list);
                return collections.emplace_back(Collection{column.id, range, own, std::move(ends)}).offsets.items;
            }
            collections.push_back({column.id, range, known->offsets});
        }
        vsp_arrow_add_buffer(list, known->offsets.values, nullptr, nullptr);
        return known->offsets.items;
    }

    void add_values(const Column &column, const std::type_info &in_memory, size_t size, Range range,
                    ArrowArray *leaf) const
    {
        const ColumnPart values(column, in_memory, range, supply);

        values.copy_values(add_buffer<uint8_t>(leaf, range.size() * size));
    }

    void add_leaf(const Step &step, size_t size, Range range, ArrowArray *leaf) const
    {
        if (step.kind == Step::NUMBERS)
            return add_values({descriptor, cluster, *step.field, 0}, *step.in_memory, size, range, leaf);
        if (step.kind == Step::TEXT) {
            range = read_offsets(*step.field, range, leaf).items;
            return add_values({descriptor, cluster, *step.field, 1}, typeid(char), 1, range, leaf);
        }

        Scratch scratch;
        const uint32_t *offsets = read_offsets(*step.field, range, &scratch.owner).values;
        std::transform(offsets + 1, offsets + range.size() + 1, offsets, add_buffer<uint32_t>(leaf, range.size()),
                       std::minus());
    }

    const RNTupleDescriptor &descriptor;
    const RClusterDescriptor &cluster;
    PageSupply supply;
    std::list<Collection> collections;
};

/* For the anchor, the header, the footer and the lists of pages. */
class RawInput final : public RRawFile
{
  public:
    explicit RawInput(const Input &from) : RRawFile("", {}), input(from)
    {
    }

    std::unique_ptr<RRawFile> Clone() const override
    {
        return std::make_unique<RawInput>(input);
    }

  private:
    void OpenImpl() override
    {
        fOptions.fBlockSize = 0;
    }

    size_t ReadAtImpl(void *to, size_t size, uint64_t offset) override
    {
        input.read({offset, size, to});
        return size;
    }

    uint64_t GetSizeImpl() override
    {
        return input.size;
    }

    const Input &input;
};

class NtupleReader final : public DataSet
{
  public:
    /* By its name, ROOT would take the first cycle that is listed, and by its anchor it would open the file anew. */
    NtupleReader(const TKey &key, const Input &from) : input(from)
    {
        RNTupleLink anchor = {{}, static_cast<uint32_t>(key.GetObjlen())};

        expect(key.GetObjlen() >= SHORTEST_ANCHOR, "an RNTuple has no anchor");
        anchor.fLocator.SetPosition(static_cast<uint64_t>(key.GetSeekKey() + key.GetKeylen()));
        anchor.fLocator.SetNBytesOnStorage(static_cast<uint64_t>(key.GetNbytes() - key.GetKeylen()));
        source = RPageSourceFile(key.GetName(), std::make_unique<RawInput>(input), {}).OpenWithDifferentAnchor(anchor);
        source->Attach();
        descriptor = &source->GetSharedDescriptorGuard().GetRef();

        Walk walk(*descriptor);
        fields = std::move(walk.fields);
        paths = std::move(walk.paths);
        cut_into_groups();
    }

    void read(const vsp_group_request &request, ArrowArray *batch) const override
    {
        const RClusterDescriptor &cluster = *clusters[request.group];
        const uint64_t first = request.first_row - cluster.GetFirstEntryIndex();
        GroupReader reader(*descriptor, cluster, {input, shared, request.group});

        shared.move_to(request.group);
        for (const int index : chosen_fields(request)) {
            const Field &field = fields[static_cast<size_t>(index)];
            for_field(field, [&] {
                reader.add(field, paths[static_cast<size_t>(index)], {first, first + request.rows}, batch);
            });
        }
    }

    uint64_t measure(const vsp_group_request &request) const override
    {
        return weigh(request).bytes;
    }

    uint64_t slice(const vsp_group_request &request) const override
    {
        const Weight weight = weigh(request);
        const uint64_t slices = weight.bytes / std::max<uint64_t>(SLICE_BYTES, PAGES_IN_SLICE * weight.page_bytes) + 1;

        return (request.rows + slices - 1) / slices;
    }

  private:
    struct Weight {
        uint64_t bytes = 0;      /* if the cluster's entries are alike */
        uint64_t page_bytes = 0; /* of the largest page of each column */
    };

    Weight weigh(const vsp_group_request &request) const
    {
        const RClusterDescriptor &cluster = *clusters[request.group];
        Weight sum;

        for (const int index : chosen_fields(request)) {
            const Step &leaf = paths[static_cast<size_t>(index)].back();
            const Column column(*descriptor, cluster, *leaf.field, leaf.kind == Step::TEXT);
            uint64_t largest = 0;
            for (const PageInfo &page : column.pages) {
                sum.bytes += column.bytes_of(page);
                largest = std::max(largest, column.bytes_of(page));
            }
            sum.page_bytes += largest;
        }
        sum.bytes = static_cast<uint64_t>(static_cast<__uint128_t>(sum.bytes) * request.rows / cluster.GetNEntries());
        return sum;
    }

    uint64_t entries_in_group(const RClusterDescriptor &cluster) const
    {
        uint64_t most_bits = 0;

        for (const RClusterDescriptor::RColumnRange &range : cluster.GetColumnRangeIterable()) {
            const DescriptorId_t id = range.GetPhysicalColumnId();
            if (range.IsSuppressed())
                continue;

            const uint64_t bits = descriptor->GetColumnDescriptor(id).GetBitsOnStorage();
            for (const PageInfo &page : cluster.GetPageRange(id).GetPageInfos())
                most_bits = std::max(most_bits, bits * page.GetNElements());
        }
        return std::clamp<uint64_t>(most_bits / (8 * sizeof(float)), LEAST_ENTRIES, MOST_ENTRIES);
    }

    void cut_into_groups()
    {
        std::vector<const RClusterDescriptor *> sorted;
        uint64_t entries = 0;

        for (const RClusterDescriptor &cluster : descriptor->GetClusterIterable())
            sorted.push_back(&cluster);
        std::erase_if(sorted, [](const RClusterDescriptor *cluster) { return !cluster->GetNEntries(); });
        std::ranges::sort(sorted, {}, &RClusterDescriptor::GetFirstEntryIndex);
        for (const RClusterDescriptor *cluster : sorted) {
            expect(cluster->GetFirstEntryIndex() == entries, "its clusters don't follow each other");
            const uint64_t most = cluster->GetNEntries() > LEAST_ENTRIES ? entries_in_group(*cluster) : LEAST_ENTRIES;
            expect(cluster->GetNEntries() / most + clusters.size() < MOST_GROUPS, "it claims too many entries");
            for (uint64_t left = cluster->GetNEntries(); left; left -= group_rows.back()) {
                group_rows.push_back(std::min(left, most));
                clusters.push_back(cluster);
            }
            entries += cluster->GetNEntries();
        }
        expect(entries == descriptor->GetNEntries(), "its clusters don't hold its entries");
    }

    const Input &input;
    std::unique_ptr<RPageSource> source;
    const RNTupleDescriptor *descriptor;              /* the source's, which nothing changes once it is attached */
    std::vector<std::vector<Step>> paths;             /* for each field */
    std::vector<const RClusterDescriptor *> clusters; /* for each group */
    mutable SharedPages shared;
};

} // namespace

std::unique_ptr<DataSet> open_ntuple(File &file, TKey *key, const Input &input)
{
    file.check_key(*key);
    return std::make_unique<NtupleReader>(*key, input);
}

} // namespace root
