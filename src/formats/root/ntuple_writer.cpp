/* Writing an RNTuple a page at a time. An RNTupleWriter takes single entries, and compresses on threads of its own, so
 * this fills pages from columns, has workers seal them, and gives those to the page sink below it. */
#include <algorithm>
#include <deque>

#include <ROOT/RColumnElementBase.hxx>
#include <ROOT/RNTupleModel.hxx>
#include <ROOT/RPageStorageFile.hxx>

#include "formats/root/file.h"
#include "formats/root/ntuple_types.h"
#include "formats/root/writer.h"

namespace root
{
namespace
{

using namespace ROOT::Internal;
using ROOT::DescriptorId_t;
using ROOT::RClusterDescriptor;

/* Both before compression. The second bounds the memory of a file with many columns. */
enum : size_t {
    PAGE_BYTES = 256 << 10,
    CLUSTER_BYTES = 32 << 20
};

/* The values of one column, or the offsets of all the lists of one table, whose pages are then stored once. */
struct Stream {
    std::vector<DescriptorId_t> columns;
    std::unique_ptr<RColumnElementBase> element;
    std::vector<uint8_t> page;
    uint64_t items = 0; /* for offsets: where the cluster's last entry ends */
};

struct FieldStreams {
    Stream *offsets = nullptr; /* only for a table's first list */
    Stream *text_offsets = nullptr, *values = nullptr;
};

const NumberType &number_of(vsp_type type)
{
    return *std::ranges::find(NUMBER_TYPES, type, &NumberType::type);
}

std::string type_name(const Field &field)
{
    std::string name = field.type == VSP_TEXT ? "std::string" : number_of(field.type).name;

    for (size_t i = field.shape.size(); i--;)
        name.insert(0, "std::array<").append("," + std::to_string(field.shape[i]) + ">");
    return field.is_list ? "std::vector<" + name + ">" : name;
}

class NtupleWriter final : public Writer
{
  public:
    explicit NtupleWriter(const WriterSetup &setup) : sink(setup.sink), file(setup.file), fields(setup.fields)
    {
        ROOT::RNTupleWriteOptions options;

        options.SetCompression(static_cast<uint32_t>(file.GetCompressionSettings()));
        for (const Field &field : fields)
            model->AddField(ROOT::RFieldBase::Create(field.name, type_name(field)).Unwrap());
        model->Freeze();
        pages = std::make_unique<RPageSinkFile>(setup.name, file, options);
        pages->Init(*model);
        make_streams();
        restore(setup.token);
    }

    void write(std::span<const Values> batch, uint32_t count) override
    {
        for (size_t i = 0; i < fields.size(); i++) {
            const FieldStreams &to = by_field[i];
            uint64_t values = (fields[i].is_list ? batch[i].offsets[count] : count) * fields[i].length();
            if (to.offsets)
                add_offsets(*to.offsets, {batch[i].offsets + 1, count});
            if (to.text_offsets) {
                add_offsets(*to.text_offsets, {batch[i].text_offsets + 1, values});
                values = batch[i].text_offsets[values];
            }
            add(*to.values, batch[i].bytes, values * to.values->element->GetSize());
        }
        entries += count;
        if (bytes >= CLUSTER_BYTES)
            end_cluster();
        check();
    }

    /* The token has each cluster's entries, and for each of its columns where the pages are. */
    void save(Token &token) override
    {
        const ROOT::RNTupleDescriptor &descriptor = flush();

        for (DescriptorId_t id = 0; id < descriptor.GetNActiveClusters(); id++) {
            const RClusterDescriptor &cluster = descriptor.GetClusterDescriptor(id);
            token.push_back(cluster.GetNEntries());
            for (DescriptorId_t column = 0; column < descriptor.GetNPhysicalColumns(); column++) {
                const auto &its = cluster.GetPageRange(column).GetPageInfos();
                token.push_back(its.size());
                for (const RClusterDescriptor::RPageInfo &page : its) {
                    token.push_back(page.GetLocator().GetPosition<uint64_t>());
                    token.push_back(page.GetLocator().GetNBytesOnStorage() << 32 | page.GetNElements());
                }
            }
        }
    }

    void finish() override
    {
        if (flush().GetNActiveClusters())
            pages->CommitClusterGroup();
        pages->CommitDataset();
    }

  private:
    /* What a worker does, and what then follows in order on the sink's thread. */
    struct Chore {
        NtupleWriter *writer;
        const Stream *stream; /* null for the end of a cluster */
        uint64_t entries;
        std::vector<uint8_t> plain, sealed;
        RPageStorage::SealedPageSequence_t page;
        vsp_error *error = nullptr;
    };

    Stream *add_stream(const ROOT::RFieldDescriptor &field, size_t index, const std::type_info &in_memory)
    {
        const DescriptorId_t id = field.GetLogicalColumnIds().at(index);

        return &streams.emplace_back(
            Stream{{id}, GenerateColumnElement(in_memory, pages->GetDescriptor().GetColumnDescriptor(id).GetType())});
    }

    void make_streams()
    {
        const ROOT::RNTupleDescriptor &descriptor = pages->GetDescriptor();
        std::map<size_t, Stream *> by_counter;

        for (const WrittenField &field : fields) {
            const ROOT::RFieldDescriptor *node = &descriptor.GetFieldDescriptor(descriptor.FindFieldId(field.name));
            FieldStreams &made = by_field.emplace_back();
            if (field.is_list && by_counter.contains(field.counter))
                by_counter[field.counter]->columns.push_back(node->GetLogicalColumnIds().at(0));
            else if (field.is_list)
                by_counter[field.counter] = made.offsets = add_stream(*node, 0, typeid(RColumnIndex));
            while (!node->GetLinkIds().empty())
                node = &descriptor.GetFieldDescriptor(node->GetLinkIds()[0]);
            if (field.type == VSP_TEXT)
                made.text_offsets = add_stream(*node, 0, typeid(RColumnIndex));
            made.values = field.type == VSP_TEXT ? add_stream(*node, 1, typeid(char))
                                                 : add_stream(*node, 0, number_of(field.type).in_memory);
        }
    }

    void restore(std::span<const uint64_t> token)
    {
        const auto next = [&] {
            if (token.empty())
                fail(VSP_ERROR_USAGE, "its part of the checkpoint is damaged.");
            return std::exchange(token, token.subspan(1))[0];
        };

        while (!token.empty()) {
            RPageSink::RStagedCluster cluster;
            cluster.fNEntries = next();
            for (DescriptorId_t id = 0; id < pages->GetDescriptor().GetNPhysicalColumns(); id++) {
                RPageSink::RStagedCluster::RColumnInfo &column = cluster.fColumnInfos.emplace_back();
                column.fPageRange.SetPhysicalColumnId(id);
                column.fCompressionSettings = pages->GetWriteOptions().GetCompression();
                column.fNElements = 0;
                for (uint64_t count = next(); count; count--) {
                    ROOT::RNTupleLocator locator;
                    locator.SetPosition(next());
                    const uint64_t sizes = next();
                    locator.SetNBytesOnStorage(sizes >> 32);
                    column.fPageRange.GetPageInfos().emplace_back(static_cast<uint32_t>(sizes), locator, true);
                    column.fNElements += static_cast<uint32_t>(sizes);
                }
            }
            pages->CommitStagedClusters({&cluster, 1});
        }
    }

    void add(Stream &to, const uint8_t *from, size_t size)
    {
        bytes += size;
        for (const uint8_t *end = from + size; from < end;) {
            const size_t count = std::min<size_t>(static_cast<size_t>(end - from), PAGE_BYTES - to.page.size());
            to.page.insert(to.page.end(), from, from + count);
            from += count;
            if (to.page.size() == PAGE_BYTES)
                end_page(to);
        }
    }

    void add_offsets(Stream &to, std::span<const uint32_t> ends)
    {
        widened.resize(ends.size());
        std::ranges::transform(ends, widened.begin(), [before = to.items](uint32_t end) { return before + end; });
        to.items = ends.empty() ? to.items : widened.back();
        add(to, reinterpret_cast<const uint8_t *>(widened.data()), ends.size() * sizeof(uint64_t));
    }

    void end_page(Stream &of)
    {
        if (!of.page.empty())
            vsp_sink_defer(sink, seal, commit, new Chore{this, &of, 0, std::exchange(of.page, {})});
    }

    void end_cluster()
    {
        for (Stream &stream : streams) {
            end_page(stream);
            stream.items = 0;
        }
        if (entries)
            vsp_sink_defer(sink, seal, commit, new Chore{this, nullptr, entries});
        entries = bytes = 0;
    }

    static void seal(void *data)
    {
        Chore &chore = *static_cast<Chore *>(data);

        if (!chore.stream)
            return;
        attempt(&chore.error, [&] {
            const auto size = static_cast<uint32_t>(chore.stream->element->GetSize());
            const auto count = static_cast<uint32_t>(chore.plain.size() / size);
            RPage page(chore.plain.data(), nullptr, size, count);
            page.GrowUnchecked(count);
            chore.sealed.resize(chore.plain.size() + RPageStorage::kNBytesPageChecksum);
            chore.page.push_back(RPageSink::SealPage({&page, chore.stream->element.get(),
                                                      chore.writer->pages->GetWriteOptions().GetCompression(), true,
                                                      false, chore.sealed.data()}));
        });
    }

    static void commit(void *data)
    {
        const std::unique_ptr<Chore> chore(static_cast<Chore *>(data));
        NtupleWriter &self = *chore->writer;

        if (!chore->error && !self.failure) {
            attempt(&chore->error, [&] {
                std::vector<RPageStorage::RSealedPageGroup> groups;
                if (!chore->stream) {
                    self.pages->CommitCluster(chore->entries);
                    return;
                }
                for (const DescriptorId_t column : chore->stream->columns)
                    groups.emplace_back(column, chore->page.begin(), chore->page.end());
                self.pages->CommitSealedPageV(groups);
            });
        }
        if (chore->error && !self.failure)
            self.failure = Failure{vsp_error_get_code(chore->error), vsp_error_message(chore->error)};
        vsp_error_free(chore->error);
    }

    void check() const
    {
        file.check();
        if (failure)
            throw Failure(*failure);
    }

    const ROOT::RNTupleDescriptor &flush()
    {
        end_cluster();
        vsp_sink_finish_deferred(sink);
        check();
        return pages->GetDescriptor();
    }

    vsp_sink *sink;
    File &file;
    const std::vector<WrittenField> &fields;
    std::unique_ptr<RPageSink> pages;
    /* Its columns point to the page sink, so it is deleted first. */
    std::unique_ptr<ROOT::RNTupleModel> model = ROOT::RNTupleModel::CreateBare();
    std::deque<Stream> streams;
    std::vector<FieldStreams> by_field;
    std::vector<uint64_t> widened;
    uint64_t entries = 0, bytes = 0; /* of the open cluster */
    std::optional<Failure> failure;
};

} // namespace

std::unique_ptr<Writer> start_ntuple(const WriterSetup &setup)
{
    return std::make_unique<NtupleWriter>(setup);
}

} // namespace root
