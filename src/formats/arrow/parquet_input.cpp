/* Reading Parquet. A group is a row group, and a large one is decoded as a stream, in slices. */
#include "formats/arrow/input.hpp"

#include <arrow/type.h>
#include <parquet/arrow/reader.h>

#include "formats/arrow/parquet_lists.hpp"

namespace
{

constexpr uint64_t largest_whole_group = 32 << 20, slice_bytes = 4 << 20;

parquet::ReaderProperties reader_properties()
{
    parquet::ReaderProperties properties;

    /* A column chunk is otherwise read into memory whole. */
    properties.enable_buffered_stream();
    properties.set_buffer_size(64 << 10);
    properties.set_page_checksum_verification(true);
    return properties;
}

std::unique_ptr<parquet::arrow::FileReader> with_arrow(std::unique_ptr<parquet::ParquetFileReader> file)
{
    parquet::ArrowReaderProperties properties(false);

    properties.set_pre_buffer(false);
    return take(parquet::arrow::FileReader::Make(arrow::default_memory_pool(), std::move(file), properties));
}

class parquet_reader final : public group_reader
{
  public:
    parquet_reader(std::unique_ptr<parquet::ParquetFileReader> opened, const vsp_group_request &request)
        : file(with_arrow(std::move(opened))), leaves(request.leaves, request.leaves + request.leaf_count)
    {
        for (const int *field = request.fields; field < request.fields + request.schema->n_children; field++) {
            if (auto list = list_reader::of(file->manifest().schema_fields.at(*field), leaves))
                lists.push_back(std::move(*list));
        }
    }

    std::shared_ptr<arrow::RecordBatch> read(const vsp_group_request &request) override
    {
        if (!request.rows_before)
            start(static_cast<int>(request.group));
        if (auto rows = next(static_cast<int64_t>(request.rows)))
            return rows;

        /* Arrow's reader says what is amiss with the lists, or gives their nulls. */
        lists.clear();
        start(static_cast<int>(request.group));
        for (uint64_t done = 0; done < request.rows_before; done += request.rows)
            next(static_cast<int64_t>(std::min(request.rows, request.rows_before - done)));
        return next(static_cast<int64_t>(request.rows));
    }

  private:
    void start(int group)
    {
        std::vector<int> rest = leaves;

        for (list_reader &list : lists) {
            list.start(*file->parquet_reader()->RowGroup(group));
            std::erase_if(rest, [&](int leaf) { return list.has_leaf(leaf); });
        }
        others = rest.empty() ? nullptr : take(file->GetRecordBatchReader({group}, rest));
    }

    /* Text that changes its encoding within a row group may come in several pieces. */
    std::shared_ptr<arrow::RecordBatch> read_others(int64_t rows)
    {
        arrow::RecordBatchVector pieces;

        if (!others)
            return arrow::RecordBatch::Make(arrow::schema(arrow::FieldVector{}), rows, arrow::ArrayVector{});
        file->set_batch_size(rows);
        for (int64_t count = 0; count < rows; count += pieces.back()->num_rows()) {
            pieces.push_back(take(others->Next()));
            if (!pieces.back())
                throw std::runtime_error("the row group has fewer rows than it claims");
            check(pieces.back()->Validate());
        }
        return pieces.size() == 1 ? pieces[0] : take(arrow::ConcatenateRecordBatches(pieces));
    }

    /* NULL if one of the lists can't be read the shorter way. */
    std::shared_ptr<arrow::RecordBatch> next(int64_t rows)
    {
        auto batch = read_others(rows);

        for (list_reader &list : lists) {
            const auto column = list.read(rows);
            if (!column)
                return nullptr;
            batch = take(batch->AddColumn(batch->num_columns(), list.name, column));
        }
        return batch;
    }

    std::unique_ptr<parquet::arrow::FileReader> file;
    std::vector<int> leaves;
    std::vector<list_reader> lists;
    std::unique_ptr<arrow::RecordBatchReader> others;
};

class parquet_input final : public input
{
  public:
    explicit parquet_input(std::shared_ptr<arrow::io::RandomAccessFile> plain) : bytes(std::move(plain))
    {
        const auto file = with_arrow(parquet::ParquetFileReader::Open(bytes, reader_properties()));
        uint64_t rows = 0;

        check(file->GetSchema(&schema));
        metadata = file->parquet_reader()->metadata();
        closing = metadata->key_value_metadata();
        leaf_count = metadata->num_columns();
        for (int i = 0; i < metadata->num_row_groups(); i++) {
            add_group(metadata->RowGroup(i)->num_rows(), take(bytes->GetSize()));
            rows += group_rows.back();
        }
        if (rows != static_cast<uint64_t>(metadata->num_rows()))
            throw std::runtime_error("it claims " + std::to_string(metadata->num_rows()) +
                                     " rows, and its row groups have " + std::to_string(rows));
    }

    std::unique_ptr<group_reader> new_reader(const vsp_group_request &request) override
    {
        return std::make_unique<parquet_reader>(parquet::ParquetFileReader::Open(bytes, reader_properties(), metadata),
                                                request);
    }

    /* Of a large group only a slice is in memory. A size that the file can't hold is passed on, to be refused. */
    uint64_t measure(const vsp_group_request &request) const override
    {
        const uint64_t size = decoded_size(request);

        return size / most_packing > static_cast<uint64_t>(take(bytes->GetSize()))
                   ? size
                   : std::min(size, largest_whole_group);
    }

    uint64_t slice(const vsp_group_request &request) const override
    {
        const uint64_t size = decoded_size(request);

        return size <= largest_whole_group ? request.rows : std::max<uint64_t>(request.rows / (size / slice_bytes), 1);
    }

  private:
    uint64_t decoded_size(const vsp_group_request &request) const
    {
        const auto group = metadata->RowGroup(static_cast<int>(request.group));
        double size = 0;

        for (const int *leaf = request.leaves; leaf < request.leaves + request.leaf_count; leaf++) {
            const auto chunk = group->ColumnChunk(*leaf);
            const double values = static_cast<double>(chunk->num_values()) * parquet::GetTypeByteSize(chunk->type());
            size += std::max({values, static_cast<double>(chunk->total_uncompressed_size()), 0.0});
        }
        return static_cast<uint64_t>(std::min(size, 0x1p63));
    }

    std::shared_ptr<arrow::io::RandomAccessFile> bytes;
    std::shared_ptr<parquet::FileMetaData> metadata;
};

std::unique_ptr<input> open_parquet(const std::shared_ptr<arrow::io::RandomAccessFile> &plain, vsp_stream *)
{
    if (!plain)
        throw std::runtime_error("Parquet has its index at the end, so it must be a plain file, not a pipe or gzip");
    return std::make_unique<parquet_input>(plain);
}

} // namespace

void *open_parquet_source(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    return open_source(open_parquet, source, stream, error);
}

bool load_parquet(const vsp_payload_file *file, vsp_table *table, vsp_error **error)
{
    return load_payload(open_parquet, file, table, error);
}

vsp_likeness recognise_parquet(vsp_sink *, const char *path)
{
    return recognise_file(open_parquet, path);
}
