/* A shorter way for the fields that most of a physicist's file is in: lists of numbers, and lists of structs of
 * numbers. Arrow's reader, which is for any nesting and for nulls, takes longer to find where such lists end than to
 * decompress them. The pages are still decoded by Parquet's library. */
#ifndef FORMATS_ARROW_PARQUET_LISTS_HPP
#define FORMATS_ARROW_PARQUET_LISTS_HPP

#include <optional>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <span>

class list_reader
{
  public:
    /* For those of the field's leaves that are among the chosen. Nothing, unless they are of that kind. */
    static std::optional<list_reader> of(const parquet::arrow::SchemaField &field, std::span<const int> chosen);

    bool has_leaf(int index) const;
    void start(parquet::RowGroupReader &group);
    /* The group's next rows. NULL if they have a null or are too few, and the group must then be started again. */
    std::shared_ptr<arrow::Array> read(int64_t rows);

    std::string name;

  private:
    struct leaf {
        const parquet::arrow::SchemaField *field;
        std::shared_ptr<parquet::internal::RecordReader> records;
    };

    std::shared_ptr<arrow::Buffer> find_offsets(int64_t rows) const;

    std::vector<leaf> leaves;
    int16_t empty_level = 0; /* the definition level of a list without elements */
    bool has_structs = false;
    bool has_read_well = false;
};

#endif
