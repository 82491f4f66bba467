/* Reading Arrow IPC. In a file, a group is a record batch. A stream has no index, and is read from start to end. */
#include "formats/arrow/input.hpp"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/type.h>

#include <vesper/live.h>

namespace
{

namespace ipc = arrow::ipc;

constexpr std::string_view file_magic = "ARROW1", old_feather_magic = "FEA1";
constexpr int64_t magic_bytes = 8; /* with its padding */

/* An empty list would stand for all fields. */
ipc::IpcReadOptions options_for(std::vector<int> fields, const arrow::Schema *schema)
{
    ipc::IpcReadOptions options;

    options.use_threads = false;
    options.ensure_alignment = ipc::Alignment::kDataTypeSpecificAlignment;
    options.included_fields = fields.empty() && schema && schema->num_fields() ? std::vector{0} : std::move(fields);
    return options;
}

std::vector<int> chosen_fields(const vsp_group_request &request)
{
    return {request.fields, request.fields + request.schema->n_children};
}

/* Arrow takes a batch's lengths, offsets and indices on trust. */
std::shared_ptr<arrow::RecordBatch> validated(std::shared_ptr<arrow::RecordBatch> rows)
{
    if (rows)
        check(rows->ValidateFull());
    return rows;
}

/* Arrow has no call for the length of a record batch but to read it. This stands between its reader and the file, keeps
 * the batch's header as that goes by, and stops the reader there. */
class header_catcher final : public seekable_bytes
{
  public:
    explicit header_catcher(std::shared_ptr<arrow::io::RandomAccessFile> file)
        : seekable_bytes(take(file->GetSize())), file(std::move(file))
    {
    }

    using seekable_bytes::ReadAt;
    arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t from, int64_t count) override
    {
        ARROW_ASSIGN_OR_RAISE(auto bytes, file->ReadAt(from, count));

        auto message = ipc::ReadMessage(bytes, nullptr).ValueOr(nullptr);
        if (!message || message->type() != ipc::MessageType::RECORD_BATCH)
            return bytes;
        caught = std::move(message);
        return arrow::Status::Cancelled("only the header is wanted");
    }

    std::unique_ptr<ipc::Message> header(ipc::RecordBatchFileReader &reader, int index)
    {
        const arrow::Status status = reader.ReadRecordBatch(index).status();

        if (caught)
            return std::move(caught);
        check(status);
        throw std::runtime_error("its index doesn't lead to a record batch");
    }

  private:
    bool fetch(uint64_t from, size_t count, void *to, vsp_error **error) override
    {
        return attempt(error, VSP_ERROR_SYSTEM, [&] { take(file->ReadAt(from, count, to)); });
    }

    std::shared_ptr<arrow::io::RandomAccessFile> file;
    std::unique_ptr<ipc::Message> caught;
};

int64_t count_rows(const ipc::Message &header)
{
    const ipc::DictionaryMemo no_dictionaries;
    arrow::io::BufferReader no_body(arrow::Buffer::FromString(""));

    return take(ipc::ReadRecordBatch(*header.metadata(), arrow::schema(arrow::FieldVector{}), &no_dictionaries,
                                     options_for({}, nullptr), &no_body))
        ->num_rows();
}

struct file_reader final : group_reader {
    std::shared_ptr<ipc::RecordBatchFileReader> file;

    std::shared_ptr<arrow::RecordBatch> read(const vsp_group_request &request) override
    {
        return validated(take(file->ReadRecordBatch(static_cast<int>(request.group))));
    }
};

class file_input final : public input
{
  public:
    explicit file_input(std::shared_ptr<arrow::io::RandomAccessFile> plain) : bytes(std::move(plain))
    {
        const auto catcher = std::make_shared<header_catcher>(bytes);

        schema = take(ipc::RecordBatchFileReader::Open(catcher, options_for({}, nullptr)))->schema();

        /* With a choice of fields, the reader fetches a header by itself. */
        const auto reader = take(ipc::RecordBatchFileReader::Open(catcher, options_for({}, schema.get())));
        for (int i = 0; i < reader->num_record_batches(); i++) {
            const auto header = catcher->header(*reader, i);
            add_group(count_rows(*header), take(bytes->GetSize()));
            closing = header->custom_metadata();
        }
    }

    std::unique_ptr<group_reader> new_reader(const vsp_group_request &request) override
    {
        auto reader = std::make_unique<file_reader>();

        reader->file = take(ipc::RecordBatchFileReader::Open(bytes, options_for(chosen_fields(request), schema.get())));
        return reader;
    }

  private:
    std::shared_ptr<arrow::io::RandomAccessFile> bytes;
};

/* The bytes of a stream. Arrow would take their end for the stream's, so that one that was cut between two batches
 * would pass for whole. */
class stream_bytes final : public arrow::io::InputStream
{
  public:
    stream_bytes(std::shared_ptr<arrow::io::InputStream> plain, vsp_stream *stream)
        : plain(std::move(plain)), stream(stream), head(magic_bytes, 0)
    {
        head.resize(take(fetch(head.data(), magic_bytes)));
        if (head.starts_with(old_feather_magic))
            throw std::runtime_error("it is in version 1 of Feather, which isn't Arrow IPC. Save it as version 2");
        /* A file that comes through a pipe has a stream inside it. */
        if (head.starts_with(file_magic))
            head.clear();
    }

    arrow::Result<int64_t> Read(int64_t count, void *to) override
    {
        const auto early = static_cast<int64_t>(head.copy(static_cast<char *>(to), count));

        head.erase(0, early);
        ARROW_ASSIGN_OR_RAISE(const int64_t late, fetch(static_cast<char *>(to) + early, count - early));
        if (early + late < count)
            return arrow::Status::IOError("it has no end marker, so it is cut off, or is not Arrow IPC");
        position += count;
        return count;
    }

    /* The buffer grows as the bytes come, since a damaged header may claim any number. */
    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override
    {
        constexpr int64_t first_size = 64 << 20;
        vsp_error *error = nullptr;

        if (stream && !vsp_stream_check_message(stream, count, &error))
            return status_of(error);
        ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::ResizableBuffer> bytes, arrow::AllocateResizableBuffer(0));
        for (int64_t done = 0; done < count; done = bytes->size()) {
            ARROW_RETURN_NOT_OK(bytes->Resize(std::min(count, std::max(2 * done, first_size))));
            ARROW_RETURN_NOT_OK(Read(bytes->size() - done, bytes->mutable_data() + done));
        }
        return bytes;
    }

    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }
    arrow::Status Close() override
    {
        return {};
    }
    bool closed() const override
    {
        return false;
    }

  private:
    arrow::Result<int64_t> fetch(char *to, int64_t count)
    {
        vsp_error *error = nullptr;

        if (!stream)
            return plain->Read(count, to);

        const ptrdiff_t got = count ? vsp_stream_read(stream, to, count, &error) : 0;
        if (got < 0)
            return status_of(error);
        return got;
    }

    std::shared_ptr<arrow::io::InputStream> plain;
    vsp_stream *stream;
    std::string head; /* read, but not given yet */
    int64_t position = 0;
};

/* The fields are chosen once the schema has been read, and Arrow's reader wants them before it. */
struct replayed_messages final : ipc::MessageReader {
    std::unique_ptr<ipc::Message> first;
    std::shared_ptr<arrow::io::InputStream> rest;

    arrow::Result<std::unique_ptr<ipc::Message>> ReadNextMessage() override
    {
        if (first)
            return std::move(first);
        return ipc::ReadMessage(rest.get());
    }
};

struct stream_reader final : group_reader {
    std::shared_ptr<arrow::RecordBatchReader> stream;

    std::shared_ptr<arrow::RecordBatch> read(const vsp_group_request &) override
    {
        return validated(take(stream->Next()));
    }
};

class stream_input final : public input
{
  public:
    explicit stream_input(std::shared_ptr<arrow::io::InputStream> bytes)
        : messages(std::make_unique<replayed_messages>())
    {
        ipc::DictionaryMemo unused;

        is_sequential = true;
        messages->rest = std::move(bytes);
        messages->first = take(messages->ReadNextMessage());
        if (!messages->first)
            throw std::runtime_error("it has no schema");
        schema = take(ipc::ReadSchema(*messages->first, &unused));
    }

    std::unique_ptr<group_reader> new_reader(const vsp_group_request &request) override
    {
        auto reader = std::make_unique<stream_reader>();

        reader->stream = take(
            ipc::RecordBatchStreamReader::Open(std::move(messages), options_for(chosen_fields(request), schema.get())));
        return reader;
    }

  private:
    std::unique_ptr<replayed_messages> messages;
};

std::unique_ptr<input> open_ipc(const std::shared_ptr<arrow::io::RandomAccessFile> &plain, vsp_stream *stream)
{
    if (plain && take(plain->ReadAt(0, file_magic.size()))->ToString() == file_magic)
        return std::make_unique<file_input>(plain);
    if (plain)
        check(plain->Seek(0));
    return std::make_unique<stream_input>(std::make_shared<stream_bytes>(plain, stream));
}

} // namespace

void *open_ipc_source(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    return open_source(open_ipc, source, stream, error);
}

bool load_ipc(const vsp_payload_file *file, vsp_table *table, vsp_error **error)
{
    return load_payload(open_ipc, file, table, error);
}

vsp_likeness recognise_ipc(vsp_sink *, const char *path)
{
    return recognise_file(open_ipc, path);
}
