/* Writing Arrow IPC. A group is a record batch. A last one without rows has the metadata that is known only at the end,
 * since a stream has no footer. */
#include "formats/arrow/output.hpp"

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/compression.h>

#include "formats/arrow/input.hpp"

namespace
{

namespace ipc = arrow::ipc;

class written_bytes final : public seekable_bytes
{
  public:
    explicit written_bytes(vsp_output *file) : seekable_bytes(static_cast<int64_t>(vsp_output_size(file))), file(file)
    {
    }

  private:
    bool fetch(uint64_t from, size_t count, void *to, vsp_error **error) override
    {
        return vsp_output_read(file, from, to, count, error);
    }

    vsp_output *file;
};

class ipc_writer : public group_writer
{
  public:
    ipc_writer(appended_bytes &to, const output_settings &settings) : schema(settings.schema), packing(settings.packing)
    {
        g_autofree char *name = g_ascii_strdown(settings.name.c_str(), -1);

        is_stream = g_str_has_suffix(name, ".arrows") || !to.file;
        to.discards = settings.token.has_value();
        to.position = 0;
        writer = take(is_stream ? ipc::internal::MakePayloadStreamWriter(&to)
                                : ipc::internal::MakePayloadFileWriter(&to, schema));
        check(writer->Start());
        if (settings.token) {
            replay(to);
            return;
        }

        ipc::IpcPayload payload;
        check(ipc::GetSchemaPayload(*schema, {}, ipc::DictionaryFieldMapper(*schema), &payload));
        check(writer->WritePayload(payload));
    }

    std::function<void()> encode(const arrow::RecordBatchVector &batches) override
    {
        const auto rows = batches.size() == 1 ? batches[0] : take(arrow::ConcatenateRecordBatches(batches));

        return [this, payload = payload_of(*rows, nullptr)] { check(writer->WritePayload(payload)); };
    }

    void finish(const std::shared_ptr<arrow::KeyValueMetadata> &closing) override
    {
        check(writer->WritePayload(payload_of(*take(arrow::RecordBatch::MakeEmpty(schema)), closing)));
        check(writer->Close());
    }

  protected:
    /* A codec may keep state, so each call has its own. */
    ipc::IpcPayload payload_of(const arrow::RecordBatch &rows,
                               const std::shared_ptr<arrow::KeyValueMetadata> &metadata) const
    {
        ipc::IpcWriteOptions options;
        ipc::IpcPayload payload;

        options.use_threads = false;
        options.codec = take(arrow::util::Codec::Create(
            packing.codec, packing.level ? packing.level : arrow::util::kUseDefaultCompressionLevel));
        check(ipc::GetRecordBatchPayload(rows, metadata, options, &payload));
        return payload;
    }

    std::unique_ptr<ipc::internal::IpcPayloadWriter> writer;

  private:
    /* Arrow's writer gets its index back by writing the file's messages again, to nowhere. */
    void replay(appended_bytes &to)
    {
        written_bytes earlier(to.file);

        check(earlier.Seek(to.position));
        while (const auto message = take(ipc::ReadMessage(&earlier)))
            check(writer->WritePayload(
                {message->type(), message->metadata(), {message->body()}, {}, message->body_length()}));
        if (to.position != take(earlier.GetSize()))
            throw std::runtime_error("the unfinished file doesn't fit the checkpoint");
        to.discards = false;
    }

    std::shared_ptr<arrow::Schema> schema;
    compression packing;
};

/* Sends each batch as it comes, to receivers that may come and go. */
class ipc_publisher final : public ipc_writer
{
  public:
    ipc_publisher(appended_bytes &to, const output_settings &settings)
        : ipc_writer(to, settings), sink(settings.sink), message(to.message)
    {
        vsp_sink_frame(sink, message.data(), message.size(), end_of_stream, sizeof end_of_stream);
        message.clear();
    }

    std::function<void()> encode(const arrow::RecordBatchVector &batches) override
    {
        check(writer->WritePayload(payload_of(*batches.at(0), new_provenance())));
        return [this] { send(vsp_sink_publish); };
    }

    void abandon() override
    {
        message.assign(std::begin(cut_short), std::end(cut_short));
        send(vsp_sink_publish_last);
    }

    void finish(const std::shared_ptr<arrow::KeyValueMetadata> &closing) override
    {
        ipc_writer::finish(closing);
        send(vsp_sink_publish_last);
    }

  private:
    /* A message starts with four bytes of ones, and the length of its metadata. Readers take a stream that just stops
     * for a whole one, but not one whose last message lacks that metadata. */
    static constexpr unsigned char end_of_stream[] = {0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0};
    static constexpr unsigned char cut_short[] = {0xff, 0xff, 0xff, 0xff, 8, 0, 0, 0};

    /* The sink's array of records only grows, by a comma and an object before its closing bracket. */
    std::shared_ptr<arrow::KeyValueMetadata> new_provenance()
    {
        const char *news = vsp_sink_provenance(sink) + told;

        if (!news[1])
            return nullptr;
        told += strlen(news) - 1;
        return arrow::key_value_metadata({"vesper.provenance"}, {std::string("[") + (news + (*news == ','))});
    }

    void send(decltype(vsp_sink_publish) *publish)
    {
        vsp_error *error = nullptr;
        const bool is_sent = publish(sink, message.data(), message.size(), &error);

        message.clear();
        if (!is_sent)
            check(status_of(error));
    }

    vsp_sink *sink;
    std::string &message;
    size_t told = strlen("["); /* of the provenance's bytes */
};

output_format format()
{
    using codecs = arrow::Compression;

    return {{{"none", codecs::UNCOMPRESSED}, {"lz4", codecs::LZ4_FRAME}, {"zstd", codecs::ZSTD}},
            [](appended_bytes &to, const output_settings &settings) -> std::unique_ptr<group_writer> {
                if (vsp_sink_publishes(settings.sink))
                    return std::make_unique<ipc_publisher>(to, settings);
                return std::make_unique<ipc_writer>(to, settings);
            }};
}

} // namespace

bool check_ipc_sink(vsp_sink *sink, vsp_error **error)
{
    return check_sink(format(), sink, error);
}

void *open_ipc_sink(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error)
{
    return open_sink(format(), sink, path, token, size, error);
}
