#include "formats/root/ntuple_column.h"

#include <algorithm>

#include <ROOT/RPageStorage.hxx>

#include "formats/root/loops.h"

namespace root
{
namespace
{

using namespace ROOT::Internal;
using enum ROOT::ENTupleColumnType;

/* Such pages are most of any file. Other pairs of types need ROOT's conversions and their checks. */
bool is_split_as_is(ROOT::ENTupleColumnType type, const std::type_info &in_memory)
{
    return (type == kSplitReal32 && in_memory == typeid(float)) ||
           (type == kSplitReal64 && in_memory == typeid(double)) ||
           (type == kSplitInt32 && in_memory == typeid(int32_t)) ||
           (type == kSplitUInt32 && in_memory == typeid(uint32_t)) ||
           (type == kSplitInt64 && in_memory == typeid(int64_t)) ||
           (type == kSplitUInt64 && in_memory == typeid(uint64_t)) ||
           (type == kSplitIndex64 && in_memory == typeid(RColumnIndex));
}

/* A column has such pages from before it was added. */
bool is_zeros(const PageInfo &page)
{
    return page.GetLocator().GetType() == ROOT::RNTupleLocator::kTypePageZero;
}

} // namespace

/* Of a field's representations, all but one are suppressed in each cluster. */
Column::Column(const ROOT::RNTupleDescriptor &descriptor, const ROOT::RClusterDescriptor &cluster,
               const ROOT::RFieldDescriptor &field, uint32_t index)
{
    for (const ROOT::DescriptorId_t logical : field.GetLogicalColumnIds()) {
        const ROOT::RColumnDescriptor &one = descriptor.GetColumnDescriptor(logical);
        id = one.GetPhysicalId();
        if (one.GetIndex() != index || !cluster.ContainsColumn(id) || cluster.GetColumnRange(id).IsSuppressed())
            continue;
        stored = &descriptor.GetColumnDescriptor(id);
        pages = cluster.GetPageRange(id).GetPageInfos();
        return;
    }
}

uint64_t Column::count() const
{
    uint64_t sum = 0;

    for (const PageInfo &page : pages)
        sum += page.GetNElements();
    return sum;
}

uint64_t Column::bytes_of(const PageInfo &page) const
{
    return (uint64_t{page.GetNElements()} * stored->GetBitsOnStorage() + 7) / 8;
}

std::shared_ptr<SharedPages::Page> SharedPages::take(const PageInfo &info, std::type_index in_memory, uint64_t spent,
                                                     size_t group)
{
    const std::lock_guard held(lock);
    const std::pair key(&info, in_memory);
    const auto known = kept.find(key);
    std::shared_ptr<Page> page = known == kept.end() ? std::make_shared<Page>() : known->second;

    page->spent += spent;
    page->group = group;
    if (page->spent < info.GetNElements())
        kept[key] = page;
    else
        kept.erase(key);
    return page;
}

void SharedPages::move_to(size_t group)
{
    const std::lock_guard held(lock);
    const size_t reach = vsp_chore_count();

    std::erase_if(
        kept, [&](const auto &one) { return one.second->group + reach < group || group + reach < one.second->group; });
}

ColumnPart::ColumnPart(const Column &of, const std::type_info &in_memory, Range range, const PageSupply &from)
    : column(of), asked(range), wanted(range)
{
    if (!range.size())
        return;
    wanted.first -= in_memory == typeid(RColumnIndex) && range.first;
    expect(range.end <= column.count(), "a column has fewer values than its entries need");
    element = GenerateColumnElement(in_memory, column.stored->GetType());
    element->SetBitsOnStorage(column.stored->GetBitsOnStorage());
    if (const auto limits = column.stored->GetValueRange())
        element->SetValueRange(limits->fMin, limits->fMax);
    is_split = is_split_as_is(column.stored->GetType(), in_memory) &&
               column.stored->GetBitsOnStorage() == 8 * element->GetSize();
    fetch(from, in_memory);
}

/* Offsets are fetched even if another group has opened their page, so that they can be compared. */
void ColumnPart::fetch(const PageSupply &from, const std::type_info &in_memory)
{
    const bool has_ends = in_memory == typeid(RColumnIndex);
    const Range spent = {wanted.first, wanted.end - (has_ends && wanted.end < column.count())};
    std::vector<Extent> extents;
    uint64_t first = 0;

    for (const PageInfo &info : column.pages) {
        const Range elements = {first, first + info.GetNElements()};
        first = elements.end;
        if (!elements.within(wanted).size())
            continue;

        Page &page = pages.emplace_back(Page{&info, elements});
        if (elements.within(spent) != elements)
            page.shared = from.shared.take(info, in_memory, elements.within(spent).size(), from.group);
        if (is_zeros(info) || (page.shared && page.shared->bytes && !has_ends))
            continue;

        const ROOT::RNTupleLocator &locator = info.GetLocator();
        const auto offset = locator.GetPosition<uint64_t>();
        const uint64_t size = locator.GetNBytesOnStorage() + info.HasChecksum() * RPageStorage::kNBytesPageChecksum;
        expect(locator.GetNBytesOnStorage() > 0, "a page is empty");
        from.input.check(offset, size);
        page.sealed = fetched.take(size);
        extents.push_back({offset, size, page.sealed.data()});
    }
    from.input.read(extents);
}

/* Returns the page without its checksum. */
std::span<const uint8_t> ColumnPart::verify(const Page &page) const
{
    if (is_zeros(*page.info))
        return {};

    const RPageStorage::RSealedPage sealed(page.sealed.data(), page.sealed.size(), page.info->GetNElements(),
                                           page.info->HasChecksum());
    const std::span<const uint8_t> packed = page.sealed.first(sealed.GetDataSize());
    expect(static_cast<bool>(sealed.VerifyChecksumIfEnabled()), "a page's checksum is wrong");
    if (packed.size() != column.bytes_of(*page.info))
        check_packed(packed, column.bytes_of(*page.info));
    return packed;
}

/* Returns its elements: at `place`, unless that is null, and else in the scratch. */
const uint8_t *ColumnPart::unseal(const Page &page, uint8_t *place, Scratch &scratch) const
{
    const std::span<const uint8_t> packed = verify(page);
    const uint64_t size = column.bytes_of(*page.info), count = page.elements.size();
    const bool is_stored_so = is_split || element->IsMappable();
    uint8_t *to = place ? place : scratch.take(count * element->GetSize()).data();

    if (packed.empty()) {
        memset(to, 0, count * element->GetSize());
    } else if (is_stored_so && packed.size() == size) {
        memcpy(to, packed.data(), size);
    } else if (is_stored_so) {
        unpack(packed, to, size);
    } else if (packed.size() == size) {
        element->Unpack(to, packed.data(), count);
    } else {
        Scratch briefly;
        uint8_t *plain = briefly.take(size).data();
        unpack(packed, plain, size);
        element->Unpack(to, plain, count);
    }
    return to;
}

/* The same, but a shared page stays in its own memory. A group waits only for a thread that is at work on the page. */
const uint8_t *ColumnPart::open(const Page &page, uint8_t *place, Scratch &scratch) const
{
    if (!page.shared)
        return unseal(page, place, scratch);

    const std::lock_guard held(page.shared->filling);
    if (!page.shared->bytes)
        page.shared->bytes = unseal(page, nullptr, page.shared->memory);
    return page.shared->bytes;
}

void ColumnPart::copy_values(uint8_t *to) const
{
    for (const Page &page : pages) {
        const Range used = page.elements.within(wanted);
        const size_t size = element->GetSize(), skipped = used.first - page.elements.first;
        uint8_t *place = to + (used.first - wanted.first) * size;
        Scratch scratch;
        const uint8_t *bytes = open(page, is_split ? nullptr : place, scratch);

        if (is_split)
            join_split(place, bytes + skipped, page.elements.size(), used.size(), size);
        else if (bytes != place)
            memcpy(place, bytes + skipped * size, used.size() * size);
        if (is_split && (column.stored->GetType() == kSplitInt32 || column.stored->GetType() == kSplitInt64))
            undo_zigzag(place, used.size(), size);
    }
}

/* Split offsets are differences, which start anew with each page. */
Range ColumnPart::copy_offsets(uint32_t *to) const
{
    uint32_t *next = to + !asked.first, last = *to = 0;
    uint64_t base = 0;

    for (const Page &page : pages) {
        const Range used = page.elements.within(wanted);
        const size_t stride = page.elements.size(), skipped = used.first - page.elements.first;
        Scratch scratch;
        const uint8_t *bytes = open(page, nullptr, scratch);
        const uint64_t first_end = is_split ? sum_split(bytes, stride, skipped + 1) : 0;
        const uint64_t *ends = is_split ? &first_end : reinterpret_cast<const uint64_t *>(bytes) + skipped;

        base = next == to ? *ends : base;
        expect(narrow_offsets(next, ends, is_split ? 1 : used.size(), base, last) &&
                   (!is_split || add_up_split(next + 1, bytes + skipped + 1, stride, used.size() - 1, *next)),
               "a collection's offsets are impossible");
        next += used.size();
        last = next[-1];
    }
    return {base, base + last};
}

bool ColumnPart::has_same_offsets(const ColumnPart &other) const
{
    const auto are_alike = [](const Page &a, const Page &b) {
        return a.elements == b.elements && a.info->HasChecksum() == b.info->HasChecksum() &&
               a.sealed.size() == b.sealed.size() &&
               std::equal(a.sealed.data(), a.sealed.data() + a.sealed.size(), b.sealed.data());
    };

    return asked == other.asked && asked.size() && column.stored->GetType() == other.column.stored->GetType() &&
           std::ranges::equal(pages, other.pages, are_alike);
}

} // namespace root
