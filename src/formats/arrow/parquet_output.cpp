/* Writing Parquet. Parquet's writer can neither encode two row groups at once nor go on with an earlier file. So each
 * row group is written as a file of its own in memory. Its pages are appended to the output, and its metadata, with the
 * addresses that the pages have there, to the footer. */
#include "formats/arrow/output.hpp"

#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_writer.h>
#include <parquet/statistics.h>

namespace
{

constexpr int64_t magic_bytes = sizeof parquet::kParquetMagic;

struct small_file {
    std::shared_ptr<arrow::Buffer> bytes;
    std::shared_ptr<parquet::FileMetaData> metadata;
};

int64_t start_of(const parquet::ColumnChunkMetaData &chunk)
{
    return chunk.has_dictionary_page() ? chunk.dictionary_page_offset() : chunk.data_page_offset();
}

void copy_moved(const parquet::ColumnChunkMetaData &from, int64_t shift, parquet::ColumnChunkMetaDataBuilder &to)
{
    std::map<parquet::Encoding::type, int32_t> dictionary_pages, data_pages;

    for (const parquet::PageEncodingStats &pages : from.encoding_stats())
        (pages.page_type == parquet::PageType::DICTIONARY_PAGE ? dictionary_pages : data_pages)[pages.encoding] =
            pages.count;
    if (const auto statistics = from.encoded_statistics())
        to.SetStatistics(*statistics);
    to.Finish(from.num_values(), from.has_dictionary_page() ? from.dictionary_page_offset() + shift : 0, -1,
              from.data_page_offset() + shift, from.total_compressed_size(), from.total_uncompressed_size(),
              from.has_dictionary_page(), false, dictionary_pages, data_pages);
}

class parquet_writer final : public group_writer
{
  public:
    parquet_writer(appended_bytes &to, const output_settings &settings) : to(to), schema(settings.schema)
    {
        parquet::WriterProperties::Builder builder;

        /* A page index would hold addresses too. A dictionary of measured values is larger than the values. */
        builder.disable_write_page_index()->disable_dictionary()->enable_page_checksum();
        builder.set_size_statistics_level(parquet::SizeStatisticsLevel::None)->max_row_group_length(INT64_MAX);
        builder.compression(settings.packing.codec);
        if (settings.packing.level)
            builder.compression_level(settings.packing.level);
        properties = builder.build();
        empty = write_small({}).metadata;
        for (int i = 0; i < empty->num_columns(); i++) {
            if (empty->schema()->Column(i)->physical_type() == parquet::Type::BYTE_ARRAY)
                builder.enable_dictionary(empty->schema()->Column(i)->path());
        }
        properties = builder.build();

        if (settings.token) {
            auto size = static_cast<uint32_t>(settings.token->size());
            groups = parquet::FileMetaData::Make(settings.token->data(), &size);
        } else {
            groups = new_metadata()->Finish();
            check(to.Write(parquet::kParquetMagic, magic_bytes));
        }
    }

    std::function<void()> encode(const arrow::RecordBatchVector &batches) override
    {
        return [this, file = write_small(batches)] { append(file); };
    }

    std::string save() override
    {
        return groups->SerializeToString();
    }

    void finish(const std::shared_ptr<arrow::KeyValueMetadata> &closing) override
    {
        const auto footer = new_metadata()->Finish(empty->key_value_metadata()->Merge(*closing));

        footer->AppendRowGroups(*groups);
        parquet::WriteFileMetaData(*footer, &to);
    }

  private:
    std::unique_ptr<parquet::FileMetaDataBuilder> new_metadata() const
    {
        return parquet::FileMetaDataBuilder::Make(empty->schema(), properties);
    }

    small_file write_small(const arrow::RecordBatchVector &batches) const
    {
        const auto bytes = take(arrow::io::BufferOutputStream::Create());
        const auto writer =
            take(parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(), bytes, properties,
                                                  parquet::ArrowWriterProperties::Builder().store_schema()->build()));

        if (!batches.empty()) {
            const auto rows = take(arrow::Table::FromRecordBatches(schema, batches));
            check(writer->WriteTable(*rows, rows->num_rows()));
        }
        check(writer->Close());
        return {take(bytes->Finish()), writer->metadata()};
    }

    void append(const small_file &file)
    {
        const auto from = file.metadata->RowGroup(0);
        const auto moved = new_metadata();
        parquet::RowGroupMetaDataBuilder *group = moved->AppendRowGroup();
        int64_t end = magic_bytes;

        group->set_num_rows(from->num_rows());
        for (int i = 0; i < from->num_columns(); i++) {
            const auto chunk = from->ColumnChunk(i);
            copy_moved(*chunk, to.position - magic_bytes, *group->NextColumnChunk());
            end = start_of(*chunk) + chunk->total_compressed_size();
        }
        group->Finish(from->total_byte_size(),
                      static_cast<int16_t>(groups->num_row_groups() <= INT16_MAX ? groups->num_row_groups() : -1));
        check(to.Write(file.bytes->data() + magic_bytes, end - magic_bytes));
        groups->AppendRowGroups(*moved->Finish());
    }

    appended_bytes &to;
    std::shared_ptr<arrow::Schema> schema;
    std::shared_ptr<parquet::WriterProperties> properties;
    std::shared_ptr<parquet::FileMetaData> empty;  /* of a file with the schema and no rows */
    std::shared_ptr<parquet::FileMetaData> groups; /* those that the output has */
};

output_format format()
{
    using codecs = arrow::Compression;

    return {{{"none", codecs::UNCOMPRESSED},
             {"snappy", codecs::SNAPPY},
             {"lz4", codecs::LZ4},
             {"gzip", codecs::GZIP},
             {"brotli", codecs::BROTLI},
             {"zstd", codecs::ZSTD}},
            [](appended_bytes &to, const output_settings &settings) -> std::unique_ptr<group_writer> {
                return std::make_unique<parquet_writer>(to, settings);
            }};
}

} // namespace

bool check_parquet_sink(vsp_sink *sink, vsp_error **error)
{
    return check_sink(format(), sink, error);
}

void *open_parquet_sink(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error)
{
    return open_sink(format(), sink, path, token, size, error);
}
