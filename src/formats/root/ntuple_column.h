/* The pages of an RNTuple's columns: fetching, verifying and decoding those that a group of entries needs. */
#ifndef FORMATS_ROOT_NTUPLE_COLUMN_H
#define FORMATS_ROOT_NTUPLE_COLUMN_H

#include <atomic>
#include <map>
#include <mutex>
#include <typeindex>

#include <ROOT/RColumnElementBase.hxx>
#include <ROOT/RNTupleDescriptor.hxx>

#include "formats/root/data_set.h"

namespace root
{

using PageInfo = ROOT::RClusterDescriptor::RPageInfo;

/* Elements of a column, counted within their cluster. */
struct Range {
    uint64_t first, end;

    uint64_t size() const
    {
        return end > first ? end - first : 0;
    }
    Range within(Range other) const
    {
        return {std::max(first, other.first), std::min(end, other.end)};
    }
    bool operator==(const Range &) const = default;
};

/* One column in one cluster. */
struct Column {
    Column(const ROOT::RNTupleDescriptor &descriptor, const ROOT::RClusterDescriptor &cluster,
           const ROOT::RFieldDescriptor &field, uint32_t index);

    uint64_t count() const;
    uint64_t bytes_of(const PageInfo &page) const;

    ROOT::DescriptorId_t id = ROOT::kInvalidDescriptorId;
    const ROOT::RColumnDescriptor *stored = nullptr; /* null if there are no pages */
    std::span<const PageInfo> pages;
};

/* The pages that reach from one group into another, so that each is decompressed once. Thread-safe. */
class SharedPages
{
  public:
    struct Page {
        std::mutex filling;
        Scratch memory;
        std::atomic<const uint8_t *> bytes = nullptr;
        uint64_t spent = 0;
        size_t group = 0;
    };

    /* No other group needs `spent` of the page's elements. It is forgotten once that goes for them all. */
    std::shared_ptr<Page> take(const PageInfo &info, std::type_index in_memory, uint64_t spent, size_t group);
    /* Forgets what was kept for groups that the job has passed over. */
    void move_to(size_t group);

  private:
    std::mutex lock;
    std::map<std::pair<const PageInfo *, std::type_index>, std::shared_ptr<Page>> kept;
};

/* Where a group's pages come from. */
struct PageSupply {
    const Input &input;
    SharedPages &shared;
    size_t group;
};

/* A range of a column's elements, whose pages have been fetched. */
class ColumnPart
{
  public:
    /* `in_memory` is RColumnIndex for a collection's column, which has where each of its entries ends. */
    ColumnPart(const Column &of, const std::type_info &in_memory, Range range, const PageSupply &from);

    void copy_values(uint8_t *to) const;
    /* Writes one more offset than it has entries, counted from their first item. Returns the items. */
    Range copy_offsets(uint32_t *to) const;
    /* Whether two collections' columns have the same bytes, and so the same offsets. */
    bool has_same_offsets(const ColumnPart &other) const;

  private:
    struct Page {
        const PageInfo *info;
        Range elements;
        std::span<uint8_t> sealed; /* empty unless it was fetched */
        std::shared_ptr<SharedPages::Page> shared;
    };

    void fetch(const PageSupply &from, const std::type_info &in_memory);
    std::span<const uint8_t> verify(const Page &page) const;
    const uint8_t *unseal(const Page &page, uint8_t *place, Scratch &scratch) const;
    const uint8_t *open(const Page &page, uint8_t *place, Scratch &scratch) const;

    Column column;
    Range asked, wanted; /* offsets want the end of the entry before */
    std::unique_ptr<ROOT::Internal::RColumnElementBase> element;
    bool is_split = false; /* an open page is left as it is stored, for the loops of loops.h */
    Scratch fetched;
    std::vector<Page> pages;
};

} // namespace root

#endif
