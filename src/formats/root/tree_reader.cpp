/* Reading a TTree a basket at a time. ROOT's own bulk calls take neither lists, nor embedded baskets, nor several
 * threads on one tree, so this has ROOT find the baskets and read their headers, and copies the values out itself. */
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include <Bytes.h>
#include <TBasket.h>
#include <TBufferFile.h>
#include <TTree.h>

#include "formats/root/branches.h"
#include "formats/root/file.h"
#include "formats/root/loops.h"

namespace root
{
namespace
{

EXPOSE(IoBits, TBasket, fIOBits);
EXPOSE(EntryOffsets, TBasket, fEntryOffset);

enum : uint64_t {
    /* Baskets that two groups share are decompressed twice, so a group has at least so many times their bytes. */
    SHARED_ONE_IN = 8,
    /* Clusters are joined until they have either. A server is asked once for each group. */
    ENOUGH_ENTRIES = 1 << 12,
    ENOUGH_BYTES = 1 << 20,
    REMOTE_TIMES = 32,
    /* But a small file keeps so many groups, for ranks and shards. */
    ENOUGH_GROUPS = 64
};

struct Range {
    uint64_t first, end;
};

struct Location {
    Range entries;
    uint64_t offset, size;
    const TBasket *embedded; /* in the tree's own record, or null */
};

/* A branch's baskets, in the arrays that ROOT has of them. */
class Baskets
{
  public:
    explicit Baskets(TBranch &of) : branch(&of), count(of.GetWriteBasket())
    {
        count += count >= 0 && embedded(count) && embedded(count)->GetNevBuf();
        expect(count >= 0 && count <= of.GetMaxBaskets() && (!count || (of.GetBasketEntry() && of.GetBasketBytes())),
               "a branch has an impossible number of baskets");
    }

    Location at(int index) const
    {
        const Long64_t *starts = branch->GetBasketEntry(), offset = branch->GetBasketSeek(index);
        const Long64_t end = index + 1 < count ? starts[index + 1] : branch->GetEntries();
        const TBasket *kept = offset ? nullptr : embedded(index);

        expect(starts[index] >= 0 && starts[index] <= end && end - starts[index] <= INT32_MAX,
               "a basket has an impossible number of entries");
        return {{static_cast<uint64_t>(starts[index]), static_cast<uint64_t>(end)},
                static_cast<uint64_t>(offset),
                static_cast<uint32_t>(kept ? kept->GetLast() : branch->GetBasketBytes()[index]),
                kept};
    }

    std::vector<Location> within(Range wanted) const
    {
        const Long64_t *starts = branch->GetBasketEntry();
        std::vector<Location> found;

        for (auto index = static_cast<int>(std::upper_bound(starts, starts + count, wanted.first) - starts) - 1;
             index < count && static_cast<uint64_t>(starts[index]) < wanted.end; index++) {
            if (const Location one = at(index); one.entries.first < one.entries.end)
                found.push_back(one);
        }
        return found;
    }

    TBranch *branch;
    int count;

  private:
    const TBasket *embedded(int index) const
    {
        const TObjArray &kept = *branch->GetListOfBaskets();

        return index < kept.GetSize() ? dynamic_cast<const TBasket *>(kept.UncheckedAt(index)) : nullptr;
    }
};

/* The entries of one basket that are wanted. */
struct Part {
    const uint8_t *bytes;   /* from which `starts` count */
    const uint32_t *starts; /* one more than there are entries, or null if each has the leaf's fixed size */
    uint32_t count;
};

uint32_t big_endian(const uint8_t *bytes)
{
    uint32_t value;

    memcpy(&value, bytes, sizeof value);
    return net2host(value);
}

/* A basket on disk says nothing after its counts. Streamer() would act on anything that stood there. */
void read_header(TBasket &header, std::span<const uint8_t> record)
{
    enum : int {
        KEY_LENGTH_AT = 14,
        COUNTS = 18,
        WITHOUT_OFFSETS = 80
    };
    const int length = record.size() > KEY_LENGTH_AT + 2 ? record[KEY_LENGTH_AT] << 8 | record[KEY_LENGTH_AT + 1] : 0;

    expect(length > KEY_LENGTH_AT + COUNTS && static_cast<size_t>(length) <= record.size(), "a basket has no header");

    /* The zeros end whatever a damaged name leads ROOT to read. */
    std::vector<char> padded(static_cast<size_t>(length) + 1024);
    memcpy(padded.data(), record.data(), static_cast<size_t>(length));
    TBufferFile buffer(TBuffer::kRead, static_cast<Int_t>(padded.size()), padded.data(), false);
    header.TKey::Streamer(buffer);

    const int counts = buffer.Length(), has_bits = counts + COUNTS < length && record[counts + 6] >> 7;
    expect(counts + COUNTS + has_bits + 1 == length && record[length - 1] % WITHOUT_OFFSETS == 0 &&
               record[length - 1] <= WITHOUT_OFFSETS,
           "a basket has no valid header");
    buffer.SetBufferOffset(0);
    header.Streamer(buffer);
    check_reports();
    expect(static_cast<size_t>(header.GetNbytes()) == record.size() && header.GetObjlen() >= 0,
           "a basket has another size than its branch says");
}

/* The strings of an entry, each after its length in one byte, or in four more. */
template <typename Visit> uint32_t visit_strings(const uint8_t *at, const uint8_t *end, const Visit &visit)
{
    uint32_t count = 0;

    for (; at < end; count++) {
        uint32_t length = *at++;
        if (length == UINT8_MAX) {
            expect(end - at >= 4, "a string is cut short");
            length = big_endian(at);
            at += 4;
        }
        expect(length <= static_cast<size_t>(end - at), "a string is cut short");
        visit(at, length);
        at += length;
    }
    return count;
}

void add_strings(const Leaf &leaf, std::span<const Part> parts, uint64_t entries, ArrowArray *batch)
{
    ArrowArray *list = leaf.field.is_list ? vsp_arrow_add_child(batch, static_cast<int64_t>(entries)) : nullptr;
    std::vector<uint32_t> lists = {0}, ends = {0};
    std::string characters;

    for (const Part &part : parts) {
        for (uint32_t e = 0; e < part.count; e++) {
            const uint8_t *start = part.bytes + part.starts[e], *end = part.bytes + part.starts[e + 1];
            const uint8_t *first = start + (start == end ? 0 : leaf.before.fixed);
            expect(part.starts[e + 1] <= part.starts[part.count] && start <= end && first <= end,
                   "an entry has an impossible size");
            const uint32_t count = visit_strings(first, end, [&](const uint8_t *text, uint32_t length) {
                check_count(characters.append(reinterpret_cast<const char *>(text), length).size());
                ends.push_back(static_cast<uint32_t>(characters.size()));
            });
            expect(leaf.states_length && start != end ? big_endian(first - 4) == count : list || count <= 1,
                   "an entry has another number of strings than it claims");
            /* An empty C string takes no bytes. */
            if (!list && !count)
                ends.push_back(ends.back());
            lists.push_back(static_cast<uint32_t>(ends.size() - 1));
        }
    }
    if (list)
        std::ranges::copy(lists, add_buffer<uint32_t>(list, lists.size()));

    ArrowArray *texts = add_items(list ? list : batch, leaf.field, ends.size() - 1);
    std::ranges::copy(ends, add_buffer<uint32_t>(texts, ends.size()));
    std::ranges::copy(characters, add_buffer<char>(texts, characters.size()));
}

/* Copies the leaf's bytes out of entries that have others too, and returns their end. `offsets` are the items'. */
uint8_t *gather(const Leaf &leaf, const Part &part, const uint32_t *offsets, uint8_t *to)
{
    const size_t item = leaf.width * leaf.field.length();

    for (uint32_t e = 0; e < part.count; e++) {
        const size_t items = offsets ? offsets[e + 1] - offsets[e] : 0, size = leaf.field.is_list ? items * item : item;
        const uint8_t *from = part.bytes + (part.starts ? part.starts[e] : size_t{e} * leaf.entry.fixed) +
                              leaf.before.fixed + items * leaf.before.per_item;
        if (leaf.states_length)
            expect(big_endian(from - 4) == items, "a collection has another length than it claims");
        memcpy(to, from, size);
        to += size;
    }
    return to;
}

void expand_truncated(const Leaf &leaf, std::span<uint8_t> bytes, void *to)
{
    const auto count = static_cast<Int_t>(bytes.size() / leaf.width);

    if (!count)
        return;
    check_count(bytes.size());

    TBufferFile buffer(TBuffer::kRead, static_cast<Int_t>(bytes.size()), bytes.data(), false);
    if (leaf.field.type == VSP_FLOAT)
        buffer.ReadFastArrayFloat16(static_cast<float *>(to), count, leaf.truncation);
    else
        buffer.ReadFastArrayDouble32(static_cast<double *>(to), count, leaf.truncation);
}

/* Returns the array of the values. */
ArrowArray *add_numbers(const Leaf &leaf, std::span<const Part> parts, uint64_t entries, ArrowArray *batch)
{
    ArrowArray *list = leaf.field.is_list ? vsp_arrow_add_child(batch, static_cast<int64_t>(entries)) : nullptr;
    Scratch scratch;
    uint32_t *offsets = nullptr;

    if (leaf.entry.per_item) {
        uint32_t *next = offsets = add_buffer<uint32_t>(list ? list : &scratch.owner, entries + 1);
        *next = 0;
        for (const Part &part : parts) {
            expect(count_items(next + 1, part.starts, part.count, leaf.entry.fixed, leaf.entry.per_item, *next),
                   "an entry has an impossible size");
            next += part.count;
            check_count(*next);
        }
    }

    ArrowArray *values = add_items(list ? list : batch, leaf.field, list ? offsets[entries] : entries);
    const auto count = static_cast<size_t>(values->length);
    uint8_t *result = add_buffer<uint8_t>(values, count * vsp_type_size(leaf.field.type));
    uint8_t *start = leaf.is_truncated ? scratch.take(count * leaf.width).data() : result, *to = start;
    const uint32_t swapped = leaf.is_truncated ? 1 : leaf.width;
    const bool is_alone = leaf.entry.fixed + leaf.entry.per_item == leaf.width * leaf.field.length();

    for (const Part &part : parts) {
        const uint8_t *from = is_alone ? part.bytes + (part.starts ? *part.starts : 0) : to;
        const size_t size = !is_alone     ? static_cast<size_t>(gather(leaf, part, offsets, to) - to)
                            : part.starts ? part.starts[part.count] - *part.starts
                                          : size_t{part.count} * leaf.entry.fixed;
        copy_big_endian(to, from, size / swapped, swapped);
        to += size;
        offsets += offsets ? part.count : 0;
    }
    if (leaf.is_truncated)
        expand_truncated(leaf, {start, to}, result);
    return values;
}

/* What one thread has while it reads a group. */
class GroupReader
{
  public:
    GroupReader(const std::vector<Leaf> &all, const Input &from) : leaves(all), input(from)
    {
    }

    void fetch_ahead(std::span<const int> chosen, Range wanted)
    {
        std::vector<Extent> extents;

        for (const int index : chosen) {
            for (const int needed : {index, leaf_at(index).counter}) {
                if (needed < 0 || !leaf_at(needed).field.unusable.empty())
                    continue;
                for (const Location &one : Baskets(*leaf_at(needed).branch).within(wanted)) {
                    if (!one.embedded && !fetched.contains(one.offset))
                        extents.push_back({one.offset, one.size, (fetched[one.offset] = room_for(one, kept)).data()});
                }
            }
        }
        std::ranges::sort(extents, {}, &Extent::offset);
        input.read(extents);
    }

    /* NOLINTNEXTLINE(misc-no-recursion): a counter has no counter */
    ArrowArray *add(const Leaf &leaf, Range wanted, ArrowArray *batch)
    {
        std::vector<Part> parts;
        Scratch scratch;

        for (const Location &one : Baskets(*leaf.branch).within(wanted)) {
            Part part = load(leaf, one, scratch);
            const uint64_t skipped = wanted.first - std::min(wanted.first, one.entries.first);
            part.count = static_cast<uint32_t>(std::min(wanted.end, one.entries.end) - one.entries.first - skipped);
            if (part.starts) {
                expect(part.starts[skipped] >= *part.starts &&
                           part.starts[skipped + part.count] <= part.starts[one.entries.end - one.entries.first],
                       "an entry lies outside its basket");
                part.starts += skipped;
            } else {
                part.bytes += skipped * leaf.entry.fixed;
            }
            parts.push_back(part);
        }
        if (leaf.field.type != VSP_TEXT)
            return add_numbers(leaf, parts, wanted.end - wanted.first, batch);
        add_strings(leaf, parts, wanted.end - wanted.first, batch);
        return nullptr;
    }

  private:
    const Leaf &leaf_at(int index) const
    {
        return leaves[static_cast<size_t>(index)];
    }

    std::span<uint8_t> room_for(const Location &one, Scratch &scratch) const
    {
        input.check(one.offset, one.size);
        return scratch.take(one.size);
    }

    /* The basket's bytes, whole and decompressed, from its header on. */
    std::span<const uint8_t> read_record(const Location &one, TBasket &header, Scratch &scratch) const
    {
        const auto ahead = fetched.find(one.offset);
        const std::span<uint8_t> record = ahead != fetched.end() ? ahead->second : room_for(one, scratch);

        if (ahead == fetched.end())
            input.read({one.offset, one.size, record.data()});
        read_header(header, record);
        expect(static_cast<uint64_t>(header.GetSeekKey()) == one.offset, "a basket isn't where it says");

        const auto start = static_cast<size_t>(header.GetKeylen()), size = static_cast<size_t>(header.GetObjlen());
        if (start + size == record.size())
            return record;
        check_packed(record.subspan(start), size);

        const std::span<uint8_t> whole = scratch.take(start + size);
        unpack(record.subspan(start), whole.data() + start, size);
        return whole;
    }

    /* A tree may leave out the offsets that follow from a counter, as CMS's do. */
    /* NOLINTNEXTLINE(misc-no-recursion) */
    void starts_from_counter(const Leaf &leaf, Range entries, std::span<uint32_t> starts)
    {
        const Leaf *counter = leaf.counter >= 0 ? &leaf_at(leaf.counter) : nullptr;

        expect(counter && leaf.entry.per_item && counter->field.unusable.empty() && !counter->entry.per_item &&
                   counter->field.type <= VSP_UINT64 && counter->field.length() == 1,
               "a basket lacks its entries' offsets");

        const void *&lengths = counted[{leaf.counter, entries.first, entries.end}];
        if (!lengths)
            lengths = add(*counter, entries, &kept.owner)->buffers[1];

        uint64_t end = starts[0];
        for (size_t e = 1; e < starts.size(); e++) {
            const uint64_t length = counter->width == 1   ? static_cast<const uint8_t *>(lengths)[e - 1]
                                    : counter->width == 2 ? static_cast<const uint16_t *>(lengths)[e - 1]
                                    : counter->width == 4 ? static_cast<const uint32_t *>(lengths)[e - 1]
                                                          : static_cast<const uint64_t *>(lengths)[e - 1];
            end += leaf.entry.fixed + std::min<uint64_t>(length, INT32_MAX) * leaf.entry.per_item;
            expect(end <= INT32_MAX, "a counter disagrees with its list");
            starts[e] = static_cast<uint32_t>(end);
        }
    }

    /* NOLINTNEXTLINE(misc-no-recursion) */
    Part load(const Leaf &leaf, const Location &one, Scratch &scratch)
    {
        TBasket read;
        const TBasket &header = one.embedded ? *one.embedded : read;
        const TBuffer *buffer = header.GetBufferRef();
        const std::span<const uint8_t> bytes =
            !one.embedded ? read_record(one, read, scratch)
            : buffer      ? std::span(reinterpret_cast<const uint8_t *>(buffer->Buffer()), buffer->BufferSize())
                          : std::span<const uint8_t>();
        const auto count = static_cast<uint32_t>(one.entries.end - one.entries.first);
        const auto start = static_cast<uint32_t>(header.GetKeylen()), end = static_cast<uint32_t>(header.GetLast());

        expect(static_cast<uint32_t>(header.GetNevBuf()) == count, "a basket has other entries than its branch says");
        expect(start <= end && end <= bytes.size(), "a basket's entries end outside it");
        if (!leaf.entry.per_item && leaf.field.type != VSP_TEXT) {
            expect(end - start == uint64_t{count} * leaf.entry.fixed, "a basket's size doesn't fit its entries");
            return {bytes.data() + start, nullptr, count};
        }

        const std::span<uint32_t> starts = scratch.take<uint32_t>(count + uint64_t{1});
        const Int_t *known = EntryOffsets::of(header);
        starts[0] = start;
        if (known && reinterpret_cast<intptr_t>(known) != -1) {
            expect(header.GetNevBufSize() >= header.GetNevBuf(), "a basket lacks its entries' offsets");
            std::copy_n(known, count, starts.begin());
        } else if (!one.embedded && end < bytes.size()) {
            /* An array follows the entries: its length, and their offsets or, with IO bits, 0 and their sizes. */
            expect(bytes.size() - end >= 4 * starts.size(), "a basket lacks its entries' offsets");
            copy_big_endian(starts.data(), bytes.data() + end + 4, count, 4);
            if (IoBits::of(header)) {
                starts[0] = start;
                std::partial_sum(starts.begin(), starts.end() - 1, starts.begin());
            }
        } else {
            starts_from_counter(leaf, one.entries, starts);
            expect(starts[count] == end, "a counter disagrees with its list");
        }
        starts[count] = end;
        expect(starts[0] == start, "an entry lies outside its basket");
        return {bytes.data(), starts.data(), count};
    }

    const std::vector<Leaf> &leaves;
    const Input &input;
    Scratch kept;
    std::unordered_map<uint64_t, std::span<uint8_t>> fetched;
    std::map<std::tuple<int, uint64_t, uint64_t>, const void *> counted;
};

class TreeReader final : public DataSet
{
  public:
    TreeReader(File &file, TKey *key, const Input &from) : tree(file.read<TTree>(key)), input(from)
    {
        const auto is_whole = [&](const Leaf &leaf) { return leaf.branch->GetEntries() == tree->GetEntries(); };

        leaves = leaves_of(*tree);
        if (tree->GetEntries() < 0 || (!leaves.empty() && std::ranges::none_of(leaves, is_whole)))
            fail(VSP_ERROR_DATA, "it is damaged: no branch has the tree's %lld entries.", tree->GetEntries());
        for (Leaf &leaf : leaves) {
            if (*leaf.branch->GetFileName()) {
                leaf.field.unusable = std::string("lies in another file, ") + leaf.branch->GetFileName();
            } else if (!is_whole(leaf) || leaf.branch->GetFirstEntry()) {
                leaf.field.unusable = "has " + std::to_string(leaf.branch->GetEntries()) + " entries, and its tree " +
                                      std::to_string(tree->GetEntries());
            }
            fields.push_back(leaf.field);
        }
        cut_into_groups();
    }

    void read(const vsp_group_request &request, ArrowArray *batch) const override
    {
        const Range wanted = {request.first_row, request.first_row + request.rows};
        GroupReader reader(leaves, input);

        if (input.is_remote)
            reader.fetch_ahead(chosen_fields(request), wanted);
        for (const int index : chosen_fields(request)) {
            const Leaf &leaf = leaves[static_cast<size_t>(index)];
            for_field(leaf.field, [&] { reader.add(leaf, wanted, batch); });
        }
    }

    uint64_t measure(const vsp_group_request &request) const override
    {
        uint64_t bytes = 0;

        for (const int index : chosen_fields(request))
            bytes += request.rows * std::max<uint64_t>(leaves[static_cast<size_t>(index)].entry.fixed, 1);
        return bytes;
    }

  private:
    struct Boundary {
        uint64_t ended = 0, started = 0; /* bytes of baskets */
    };

    std::vector<std::pair<uint64_t, Boundary>> boundaries() const
    {
        std::unordered_map<uint64_t, Boundary> found;
        const TBranch *last = nullptr;

        for (const Leaf &leaf : leaves) {
            if (leaf.branch->GetEntries() != tree->GetEntries() || leaf.branch->GetFirstEntry() ||
                std::exchange(last, leaf.branch) == leaf.branch)
                continue;
            const Baskets baskets(*leaf.branch);
            expect(baskets.count ? !baskets.at(0).entries.first : !tree->GetEntries() || !leaf.field.unusable.empty(),
                   "a branch lacks baskets");
            for (int i = 0; i < baskets.count; i++) {
                const Location one = baskets.at(i);
                found[one.entries.first].started += one.size;
                found[one.entries.end].ended += one.size;
            }
        }

        std::vector<std::pair<uint64_t, Boundary>> sorted(found.begin(), found.end());
        std::ranges::sort(sorted, {}, &std::pair<uint64_t, Boundary>::first);
        return sorted;
    }

    /* By the baskets, since a tree's own clusters may be a guess. Where it has real ones, this finds them. */
    void cut_into_groups()
    {
        const auto entries = static_cast<uint64_t>(tree->GetEntries());
        const uint64_t times = input.is_remote ? uint64_t{REMOTE_TIMES} : 1;
        const uint64_t enough = std::min(times * ENOUGH_ENTRIES, entries / ENOUGH_GROUPS);
        uint64_t first = 0, gathered = 0, open = 0;

        for (const auto &[entry, here] : boundaries()) {
            gathered += here.ended;
            open += here.started - here.ended;
            const bool shares_little = gathered >= SHARED_ONE_IN * (open - std::min(open, here.started));
            const bool is_enough = entry - first >= enough || gathered >= times * ENOUGH_BYTES;
            if (entry > first && (entry == entries || (shares_little && is_enough))) {
                group_rows.push_back(entry - std::exchange(first, entry));
                gathered = 0;
            }
        }
        expect(first == entries, "its baskets don't hold its entries");
    }

    std::unique_ptr<TTree> tree;
    const Input &input;
    std::vector<Leaf> leaves;
};

} // namespace

std::unique_ptr<DataSet> open_tree(File &file, TKey *key, const Input &input)
{
    return std::make_unique<TreeReader>(file, key, input);
}

} // namespace root
