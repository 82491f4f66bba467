#include "formats/arrow/input.hpp"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/future.h>
#include <numeric>

arrow::Result<int64_t> seekable_bytes::ReadAt(int64_t from, int64_t count, void *to)
{
    vsp_error *error = nullptr;

    if (from < 0 || count < 0 || from > size)
        return arrow::Status::IOError("it points to byte ", from, ", and has only ", size);
    count = std::min(count, size - from);
    if (!fetch(from, count, to, &error))
        return status_of(error);
    return count;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> seekable_bytes::ReadAt(int64_t from, int64_t count)
{
    const int64_t there = from < 0 || from > size ? 0 : std::min(count, size - from);

    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> bytes, arrow::AllocateBuffer(there));
    ARROW_RETURN_NOT_OK(ReadAt(from, there, bytes->mutable_data()));
    return bytes;
}

arrow::Future<std::shared_ptr<arrow::Buffer>> seekable_bytes::ReadAsync(const arrow::io::IOContext &, int64_t from,
                                                                        int64_t count)
{
    return ReadAt(from, count);
}

arrow::Result<int64_t> seekable_bytes::Read(int64_t count, void *to)
{
    ARROW_ASSIGN_OR_RAISE(count, ReadAt(position, count, to));
    position += count;
    return count;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> seekable_bytes::Read(int64_t count)
{
    ARROW_ASSIGN_OR_RAISE(auto bytes, ReadAt(position, count));
    position += bytes->size();
    return bytes;
}

arrow::Status seekable_bytes::Seek(int64_t to)
{
    position = to;
    return {};
}

/* A job that reads no field would otherwise count such rows for days. */
void input::add_group(int64_t rows, int64_t file_size)
{
    if (rows < 0 || rows / most_packing > file_size)
        throw std::runtime_error("it claims a group of " + std::to_string(rows) + " rows, in " +
                                 std::to_string(file_size) + " bytes");
    group_rows.push_back(rows);
}

namespace
{

class source_bytes final : public seekable_bytes
{
  public:
    explicit source_bytes(const vsp_stream *stream) : seekable_bytes(vsp_stream_size(stream)), stream(stream)
    {
    }

  private:
    bool fetch(uint64_t from, size_t count, void *to, vsp_error **error) override
    {
        return vsp_stream_read_at(stream, from, to, count, error) == static_cast<ptrdiff_t>(count) ||
               vsp_error_set(error, VSP_ERROR_DATA, "it has become shorter since it was opened.");
    }

    const vsp_stream *stream;
};

bool read_group(void *data, const vsp_group_request *request, ArrowArray *batch, ArrowSchema *schema, vsp_error **error)
{
    return attempt(error, VSP_ERROR_DATA, [&] {
        if (!*request->local)
            *request->local = static_cast<input *>(data)->new_reader(*request).release();
        if (auto rows = static_cast<group_reader *>(*request->local)->read(*request))
            check(arrow::ExportRecordBatch(*rows->ReplaceSchemaMetadata(nullptr), batch, schema));
    });
}

/* What can't be measured is refused when it is read. */
uint64_t measure_group(void *data, const vsp_group_request *request)
{
    uint64_t bytes = 0;

    attempt(nullptr, VSP_ERROR_DATA, [&] { bytes = static_cast<input *>(data)->measure(*request); });
    return bytes;
}

uint64_t slice_group(void *data, const vsp_group_request *request)
{
    uint64_t rows = request->rows;

    attempt(nullptr, VSP_ERROR_DATA, [&] { rows = static_cast<input *>(data)->slice(*request); });
    return rows;
}

void append_rows(vsp_table *table, const arrow::RecordBatch &rows)
{
    ArrowArray array;
    ArrowSchema schema;
    vsp_error *error = nullptr;

    check(arrow::ExportRecordBatch(rows, &array, &schema));

    const bool appended = vsp_table_append_arrow(table, &schema, &array, &error);
    array.release(&array);
    schema.release(&schema);
    if (!appended)
        check(status_of(error));
}

std::shared_ptr<arrow::RecordBatch> read_whole(input &from)
{
    std::vector<int> indices(std::max(from.schema->num_fields(), from.leaf_count));
    ArrowSchema fields{};
    vsp_group_request request{};
    arrow::RecordBatchVector batches;

    std::iota(indices.begin(), indices.end(), 0);
    /* Parquet is asked by leaves alone, so that it reads no field the shorter way, and every batch has the same types.
     */
    fields.n_children = from.leaf_count ? 0 : from.schema->num_fields();
    request.schema = &fields;
    request.fields = request.leaves = indices.data();
    request.leaf_count = from.leaf_count;

    const auto reader = from.new_reader(request);
    for (; from.is_sequential || request.group < from.group_rows.size(); request.group++) {
        request.rows = from.is_sequential ? 0 : from.group_rows[request.group];
        if (!from.is_sequential && !request.rows)
            continue;
        auto rows = reader->read(request);
        if (!rows)
            break;
        batches.push_back(rows);
    }
    return take(batches.empty() ? arrow::RecordBatch::MakeEmpty(from.schema)
                                : arrow::ConcatenateRecordBatches(batches));
}

} // namespace

void *open_source(input_opener open, vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    vsp_columnar_file file{sizeof file};
    std::unique_ptr<input> opened;

    if (!attempt(error, VSP_ERROR_DATA, [&] {
            opened = open(vsp_stream_size(stream) < 0 ? nullptr : std::make_shared<source_bytes>(stream), stream);
            check(arrow::ExportSchema(*opened->schema, &file.schema));
        })) {
        vsp_error_prefix(error, "%s can't be read: ", vsp_stream_path(stream));
        return nullptr;
    }
    file.group_rows = opened->group_rows.data();
    file.groups = opened->group_rows.size();
    file.is_sequential = opened->is_sequential;
    file.read = read_group;
    file.measure = measure_group;
    file.slice = slice_group;
    file.free_local = [](void *local) { delete static_cast<group_reader *>(local); };
    file.close = [](void *data) { delete static_cast<input *>(data); };
    file.data = opened.release();
    return vsp_columnar_open(source, &file, error);
}

const void *find_attachment(void *state, size_t *size)
{
    input &self = *static_cast<input *>(vsp_columnar_data(state));

    if (!self.closing || !self.closing->Contains(attachment_key))
        return nullptr;
    self.attachment = arrow::util::base64_decode(*self.closing->Get(attachment_key));
    *size = self.attachment.size();
    return self.attachment.data();
}

bool load_payload(input_opener open, const vsp_payload_file *file, vsp_table *table, vsp_error **error)
{
    return attempt(error, VSP_ERROR_DATA,
                   [&] {
                       auto bytes =
                           std::make_shared<arrow::Buffer>(static_cast<const uint8_t *>(file->bytes), file->size);
                       const auto rows = read_whole(*open(std::make_shared<arrow::io::BufferReader>(bytes), nullptr));
                       if (table)
                           append_rows(table, *rows);
                   }) ||
           vsp_error_prefix(error, "%s: ", file->path);
}

vsp_likeness recognise_file(input_opener open, const char *path)
{
    bool is_own = false;

    attempt(nullptr, VSP_ERROR_DATA, [&] {
        const auto metadata = open(take(arrow::io::ReadableFile::Open(path)), nullptr)->schema->metadata();
        is_own = metadata && metadata->Contains("vesper.format");
    });
    return is_own ? VSP_FILE_OWN : VSP_FILE_FOREIGN;
}
