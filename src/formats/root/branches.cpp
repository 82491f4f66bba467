#include "formats/root/branches.h"

#include <algorithm>
#include <unordered_map>

#include <TBranchElement.h>
#include <TClassEdit.h>
#include <TDataType.h>
#include <TLeafC.h>
#include <TLeafD32.h>
#include <TLeafF16.h>
#include <TROOT.h>
#include <TStreamerElement.h>
#include <TStreamerInfo.h>
#include <TTree.h>

namespace root
{
namespace
{

EXPOSE(Float16Element, TLeafF16, fElement);
EXPOSE(Double32Element, TLeafD32, fElement);

enum : uint32_t {
    OBJECT_HEADER = 6, /* its size and version */
    COLLECTION_HEADER = OBJECT_HEADER + 4,
    POINTER_HEADER = 1,
    LONGEST_ITEM = 1 << 30
};

/* Zero for a type that is no number. */
vsp_type number_type(int type)
{
    static const std::unordered_map<int, vsp_type> types = {
        {kChar_t, VSP_INT8},      {kchar, VSP_INT8},       {kUChar_t, VSP_UINT8},   {kBool_t, VSP_UINT8},
        {kShort_t, VSP_INT16},    {kUShort_t, VSP_UINT16}, {kInt_t, VSP_INT32},     {kCounter, VSP_INT32},
        {kUInt_t, VSP_UINT32},    {kLong_t, VSP_INT64},    {kLong64_t, VSP_INT64},  {kULong_t, VSP_UINT64},
        {kULong64_t, VSP_UINT64}, {kFloat_t, VSP_FLOAT},   {kFloat16_t, VSP_FLOAT}, {kDouble_t, VSP_DOUBLE},
        {kDouble32_t, VSP_DOUBLE}};
    const auto found = types.find(type);

    return found == types.end() ? vsp_type{} : found->second;
}

int type_named(const std::string &name)
{
    const auto *type = static_cast<TDataType *>(gROOT->GetListOfTypes()->FindObject(name.c_str()));

    return type ? type->GetType() : kOther_t;
}

/* Sets the type and the width, or says why not. */
void set_number(Leaf &leaf, int type, TStreamerElement *element, const std::string &type_name)
{
    leaf.field.type = number_type(type);
    if (!leaf.field.type) {
        leaf.field.unusable = "is a " + type_name;
        return;
    }
    leaf.width = static_cast<uint32_t>(vsp_type_size(leaf.field.type));
    leaf.is_truncated = type == kFloat16_t || type == kDouble32_t;
    leaf.truncation = element;
    /* With a range it is an integer. Otherwise it is an exponent and part of a mantissa, or a Double32_t's float. */
    if (leaf.is_truncated) {
        const bool has_range = element && element->GetFactor() != 0;
        leaf.width = has_range || (type == kDouble32_t && (!element || element->GetXmin() < 1)) ? 4 : 3;
    }
    if (leaf.field.length() * leaf.width > LONGEST_ITEM || !leaf.field.length())
        leaf.field.unusable = "is an array of an impossible size";
}

/* Puts its values after what the entry has so far. */
void append(Leaf &leaf, Span &entry)
{
    leaf.before = entry;
    (leaf.field.is_list ? entry.per_item : entry.fixed) += static_cast<uint32_t>(leaf.width * leaf.field.length());
    leaf.entry = entry;
}

std::string plain_name(const TString &name)
{
    std::string plain = name.Data();

    for (size_t open; (open = plain.find('[')) != std::string::npos;)
        plain.erase(open, std::min(plain.find(']', open), plain.size()) - open + 1);
    return plain.erase(plain.find_last_not_of('.') + 1);
}

/* The numbers of a title such as "hits[n][3][2]". A title that disagrees with the leaf gives one dimension. */
std::vector<uint32_t> shape_of(const TLeaf &leaf)
{
    Field titled;

    for (const char *open = leaf.GetTitle(); (open = strchr(open, '['));) {
        char *end;
        const unsigned long size = strtoul(++open, &end, 10);
        if (end != open && *end == ']')
            titled.shape.push_back(static_cast<uint32_t>(size));
    }
    if (leaf.GetLenStatic() == 1)
        return {};
    if (titled.length() == static_cast<uint64_t>(leaf.GetLenStatic()))
        return titled.shape;
    return {static_cast<uint32_t>(leaf.GetLenStatic())};
}

TStreamerElement *truncation_of(const TLeaf &leaf)
{
    if (const auto *half = dynamic_cast<const TLeafF16 *>(&leaf))
        return Float16Element::of(*half);

    const auto *single = dynamic_cast<const TLeafD32 *>(&leaf);
    return single ? Double32Element::of(*single) : nullptr;
}

bool is_string(const std::string &type)
{
    return type == "string" || type == "std::string" || type == "TString";
}

/* A string, or a collection that is stored as a std::vector is. */
void describe_class(Leaf &leaf, const std::string &type, bool is_member)
{
    static const std::string collections[] = {"vector", "list", "deque", "set", "multiset", "ROOT::VecOps::RVec"};
    const TClassEdit::TSplitType split(type.c_str());
    const std::vector<std::string> &parts = split.fElements;
    Span entry;

    if (is_string(type)) {
        leaf.field.type = VSP_TEXT;
        entry.fixed = is_member && type != "TString" ? uint32_t{OBJECT_HEADER} : 0;
    } else if (parts.size() < 2 || !std::ranges::count(collections, parts[0]) || type.ends_with('*')) {
        leaf.field.unusable = "is a " + type;
    } else if (leaf.field.is_list) {
        leaf.field.unusable = "is a list within a list";
    } else {
        leaf.field.is_list = leaf.states_length = true;
        leaf.field.type = VSP_TEXT;
        entry.fixed = COLLECTION_HEADER;
        if (!is_string(parts[1]))
            set_number(leaf, type_named(parts[1]), nullptr, type);
    }
    append(leaf, entry);
}

void describe_member(Leaf &leaf, TStreamerElement &element)
{
    const int type = element.GetType();
    const bool is_counted = type > TStreamerInfo::kOffsetP && type < TStreamerInfo::kObject;
    Span entry = {is_counted ? uint32_t{POINTER_HEADER} : 0};

    for (int i = 0; i < std::min(element.GetArrayDim(), 5); i++)
        leaf.field.shape.push_back(static_cast<uint32_t>(element.GetMaxIndex(i)));
    if (is_counted && (leaf.field.is_list || element.GetArrayDim())) {
        leaf.field.unusable = "is a list within a list";
    } else if (type < TStreamerInfo::kObject) {
        leaf.field.is_list |= is_counted;
        leaf.field.is_hidden = type == TStreamerInfo::kCounter && !leaf.field.is_list;
        set_number(leaf, type % TStreamerInfo::kOffsetL, &element, element.GetTypeName());
        append(leaf, entry);
    } else if (element.GetArrayDim()) {
        leaf.field.unusable = std::string("is an array of ") + element.GetTypeName();
    } else {
        describe_class(leaf, element.GetTypeName(), true);
    }
}

class Walk
{
  public:
    /* NOLINTNEXTLINE(misc-no-recursion): as deep as the classes */
    void add_branches(TObjArray &branches)
    {
        for (TObject *item : branches) {
            auto *branch = dynamic_cast<TBranch *>(item);
            expect(branch != nullptr, "a branch can't be read");
            if (auto *element = dynamic_cast<TBranchElement *>(branch))
                add_element(*element);
            else if (branch->IsA() == TBranch::Class())
                add_leaf_list(*branch);
            else if (branch->GetListOfBranches()->IsEmpty())
                start(*branch, branch->GetFullName()).field.unusable = std::string("is a ") + branch->GetClassName();
            add_branches(*branch->GetListOfBranches());
        }
    }

    std::vector<Leaf> finish()
    {
        for (const auto &[index, counter] : counted) {
            if (!indices.contains(counter))
                continue;
            leaves[index].counter = indices[counter];
            leaves[static_cast<size_t>(indices[counter])].field.is_hidden = true;
        }
        return std::move(leaves);
    }

  private:
    Leaf &start(TBranch &branch, const TString &name, const TLeaf *own = nullptr)
    {
        if (own) {
            indices[own] = static_cast<int>(leaves.size());
            counted.emplace_back(leaves.size(), own->GetLeafCount());
        }
        return leaves.emplace_back(Leaf{{plain_name(name)}, &branch});
    }

    /* Its leaves share each entry. Their places are known if all its lists have one counter, and it has no text. */
    void add_leaf_list(TBranch &branch)
    {
        const bool has_several = branch.GetListOfLeaves()->GetEntriesFast() > 1;
        const size_t first = leaves.size();
        const TLeaf *counter = nullptr;
        bool is_regular = true;
        Span entry;

        for (TObject *item : *branch.GetListOfLeaves()) {
            const auto *own = dynamic_cast<const TLeaf *>(item);
            expect(own != nullptr, "a leaf can't be read");
            Leaf &leaf = start(branch, branch.GetFullName() + (has_several ? TString(".") + own->GetName() : ""), own);
            if (own->IsA() == TLeafC::Class()) {
                leaf.field.type = VSP_TEXT;
            } else {
                leaf.field.is_list = own->GetLeafCount();
                leaf.field.shape = shape_of(*own);
                set_number(leaf, type_named(own->GetTypeName()), truncation_of(*own), own->GetTypeName());
            }
            counter = counter ? counter : own->GetLeafCount();
            is_regular &= leaf.width && leaf.field.unusable.empty() && entry.fixed + entry.per_item <= LONGEST_ITEM &&
                          (!leaf.field.is_list || own->GetLeafCount() == counter);
            append(leaf, entry);
        }
        for (Leaf &leaf : std::span(leaves).subspan(first)) {
            leaf.entry = entry;
            if (has_several && !is_regular)
                leaf.field.unusable = "shares its branch with text, or with lists of another length";
        }
    }

    void add_element(TBranchElement &branch)
    {
        const int kind = branch.GetType();
        const auto *own = dynamic_cast<const TLeaf *>(branch.GetListOfLeaves()->First());

        if (kind == TBranchElement::kClonesNode || kind == TBranchElement::kSTLNode) {
            Leaf &count = start(branch, branch.GetFullName(), own);
            Span entry;
            count.field.name = "n" + count.field.name;
            count.field.is_hidden = true;
            set_number(count, kInt_t, nullptr, "");
            append(count, entry);
            return;
        }
        if (!branch.GetListOfBranches()->IsEmpty() || !strcmp(branch.GetClassName(), "TObject") ||
            kind == TBranchElement::kBaseClassNode)
            return;

        Leaf &leaf = start(branch, branch.GetFullName(), own);
        if (kind == TBranchElement::kClonesMemberNode || kind == TBranchElement::kSTLMemberNode) {
            expect(branch.GetBranchCount() != nullptr, "a collection has no counter");
            const std::string collection = plain_name(branch.GetBranchCount()->GetFullName());
            /* The first dot ends the table's name. */
            if (leaf.field.name.starts_with(collection))
                std::replace(leaf.field.name.begin(), leaf.field.name.begin() + std::ssize(collection), '.', '_');
            leaf.field.is_list = true;
        }
        if (branch.GetID() < 0)
            return describe_class(leaf, branch.GetClassName(), false);

        const TStreamerInfo *members = branch.GetInfo();
        if (members && branch.GetID() < members->GetElements()->GetEntriesFast())
            describe_member(leaf, *members->GetElement(branch.GetID()));
        else
            leaf.field.unusable = std::string("is in a ") + branch.GetClassName() + ", which the file doesn't describe";
    }

    std::vector<Leaf> leaves;
    std::unordered_map<const TLeaf *, int> indices;
    std::vector<std::pair<size_t, const TLeaf *>> counted;
};

} // namespace

std::vector<Leaf> leaves_of(TTree &tree)
{
    Walk walk;

    walk.add_branches(*tree.GetListOfBranches());
    return walk.finish();
}

} // namespace root
