#include "formats/arrow/parquet_lists.hpp"

#include <algorithm>
#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>

#include "formats/arrow/errors.hpp"

namespace
{

/* Whether Parquet stores its values as they lie in memory. */
bool is_plain_number(const parquet::arrow::SchemaField &field)
{
    using types = arrow::Type;
    const types::type id = field.field->type()->id();

    return field.is_leaf() && (id == types::INT32 || id == types::UINT32 || id == types::INT64 || id == types::UINT64 ||
                               id == types::FLOAT || id == types::DOUBLE);
}

bool has_chosen(const parquet::arrow::SchemaField &field, std::span<const int> chosen) // NOLINT(misc-no-recursion)
{
    for (const auto &child : field.children) {
        if (has_chosen(child, chosen))
            return true;
    }
    return std::ranges::binary_search(chosen, field.column_index);
}

} // namespace

std::optional<list_reader> list_reader::of(const parquet::arrow::SchemaField &field, std::span<const int> chosen)
{
    const arrow::Type::type id = field.field->type()->id();
    list_reader self;

    if (id != arrow::Type::LIST && id != arrow::Type::LARGE_LIST)
        return {};
    self.name = field.field->name();
    self.empty_level = static_cast<int16_t>(field.level_info.def_level - 1);
    self.has_structs = field.children[0].field->type()->id() == arrow::Type::STRUCT;
    for (const auto &member : self.has_structs ? field.children[0].children : field.children) {
        if (!has_chosen(member, chosen))
            continue;
        if (!is_plain_number(member))
            return {};
        self.leaves.push_back({&member});
    }
    return self.leaves.empty() ? std::nullopt : std::optional(self);
}

bool list_reader::has_leaf(int index) const
{
    return std::ranges::any_of(leaves, [&](const leaf &one) { return one.field->column_index == index; });
}

/* A reader that has come to the end of its last group goes on with the next, and keeps its memory. */
void list_reader::start(parquet::RowGroupReader &group)
{
    for (leaf &one : leaves) {
        const parquet::ColumnDescriptor *column = group.metadata()->schema()->Column(one.field->column_index);
        if (parquet::GetTypeByteSize(column->physical_type()) != one.field->field->type()->byte_width())
            throw std::runtime_error("the types of \"" + name + "\" disagree");
        if (!has_read_well || one.records->levels_written())
            one.records = parquet::internal::RecordReader::Make(column, one.field->level_info,
                                                                arrow::default_memory_pool(), false, true);
        one.records->SetPageReader(group.GetColumnPageReader(one.field->column_index));
    }
    has_read_well = false;
}

/* A repetition level of 0 starts a row. The loop has no branch, since the lengths of lists can't be predicted: it
 * writes each row's offset until the row starts. */
std::shared_ptr<arrow::Buffer> list_reader::find_offsets(int64_t rows) const
{
    const parquet::internal::RecordReader &records = *leaves[0].records;
    const int16_t *definitions = records.def_levels(), *repetitions = records.rep_levels();
    const int16_t empty = empty_level, full = leaves[0].field->level_info.def_level;
    const int64_t levels = records.levels_position();
    int32_t starts = 0, empties = 0, values = 0;

    if (levels > INT32_MAX)
        return nullptr;
    for (int64_t i = 0; i < levels; i++) {
        starts += repetitions[i] == 0;
        empties += (definitions[i] == empty) & (repetitions[i] == 0);
    }
    if (starts != rows || empties + records.values_written() != levels)
        return nullptr;

    std::shared_ptr<arrow::Buffer> buffer = take(arrow::AllocateBuffer((rows + 1) * int64_t{sizeof values}));
    auto *next = buffer->mutable_data_as<int32_t>();
#pragma GCC unroll 8
    for (int64_t i = 0; i < levels; i++) {
        *next = values;
        next += repetitions[i] == 0;
        values += definitions[i] == full;
    }
    *next = values;
    return values == records.values_written() ? buffer : nullptr;
}

std::shared_ptr<arrow::Array> list_reader::read(int64_t rows)
{
    std::shared_ptr<arrow::Buffer> offsets;
    arrow::ArrayVector columns;
    arrow::FieldVector members;

    has_read_well = false;
    for (leaf &one : leaves) {
        if (one.records->ReadRecords(rows) != rows)
            return nullptr;
        if (columns.empty())
            offsets = find_offsets(rows);

        const auto &type = one.field->field->type();
        const int64_t count = one.records->values_written();
        if (!offsets || count != offsets->data_as<int32_t>()[rows])
            return nullptr;

        const arrow::Buffer decoded(one.records->values(), count * type->byte_width());
        auto values = take(decoded.CopySlice(0, decoded.size()));
        columns.push_back(arrow::MakeArray(arrow::ArrayData::Make(type, count, {nullptr, std::move(values)}, 0)));
        members.push_back(one.field->field);
        one.records->Reset();
    }
    has_read_well = true;

    const std::shared_ptr<arrow::Array> elements =
        has_structs ? take(arrow::StructArray::Make(columns, members)) : columns[0];
    return std::make_shared<arrow::ListArray>(arrow::list(elements->type()), rows, offsets, elements);
}
