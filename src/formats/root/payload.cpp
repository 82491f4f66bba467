/* A condition's table from a histogram in a ROOT file: a row for each bin, without underflows and overflows. */
#include <algorithm>
#include <cinttypes>

#include <TClass.h>
#include <TH1.h>

#include "formats/root/data_set.h"
#include "formats/root/file.h"
#include "formats/root/types.h"

namespace root
{
namespace
{

bool is_histogram(const TKey &key)
{
    const std::string_view type = key.GetClassName();

    return type.starts_with("TProfile") ||
           (type.size() == 4 && (type.starts_with("TH1") || type.starts_with("TH2") || type.starts_with("TH3")));
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::ranges::find(names, name) != names.end();
}

/* What a column has of each bin. */
struct Quantity {
    enum Kind {
        CONTENT,
        ERROR,
        VARIANCE,
        LOW,
        HIGH,
        OTHER
    } kind;
    int axis = 0;

    explicit Quantity(std::string_view name)
    {
        const bool has_axis = name.size() > 2 && name[0] >= 'x' && name[0] <= 'z' && name[1] == '_';
        const std::string_view edge = name.substr(has_axis ? 2 : 0);

        axis = has_axis ? name[0] - 'x' : 0;
        kind = is_one_of(name, {"value", "content", "count", "sum_w"}) ? CONTENT
               : name == "error"                                       ? ERROR
               : is_one_of(name, {"variance", "sum_w2"})               ? VARIANCE
               : edge == "low"                                         ? LOW
               : edge == "high"                                        ? HIGH
                                                                       : OTHER;
    }

    double of(const TH1 &histogram, const int (&bins)[3]) const
    {
        const TAxis *const axes[] = {histogram.GetXaxis(), histogram.GetYaxis(), histogram.GetZaxis()};
        const Int_t bin = histogram.GetBin(bins[0], bins[1], bins[2]);

        if (kind == LOW || kind == HIGH) {
            const int edge = bins[axis] + (kind == HIGH);
            return edge > axes[axis]->GetNbins() ? axes[axis]->GetXmax() : axes[axis]->GetBinLowEdge(edge);
        }
        if (kind == VARIANCE && histogram.GetSumw2N() && !strstr(histogram.ClassName(), "Profile"))
            return histogram.GetSumw2()->At(bin);
        if (kind == VARIANCE)
            return histogram.GetBinError(bin) * histogram.GetBinError(bin);
        return kind == ERROR ? histogram.GetBinError(bin) : histogram.GetBinContent(bin);
    }
};

/* Only one column may have a name of its own for the contents, so that a misspelt one isn't taken for them. */
void check_columns(const vsp_schema &schema, const TH1 &histogram)
{
    const std::span<const vsp_column> columns(schema.columns, schema.count);
    const auto contents = std::ranges::count_if(columns, [](const vsp_column &column) {
        return Quantity(column.name).kind == Quantity::CONTENT || Quantity(column.name).kind == Quantity::OTHER;
    });

    for (const vsp_column &column : columns) {
        const Quantity quantity(column.name);
        const bool is_edge = quantity.kind == Quantity::LOW || quantity.kind == Quantity::HIGH;
        if ((quantity.kind == Quantity::OTHER && contents > 1) ||
            (is_edge && quantity.axis >= histogram.GetDimension()))
            fail(VSP_ERROR_DATA,
                 "the %s \"%s\" has nothing for the column \"%s\". It has `value`, `error`, `variance`, and for each "
                 "axis `x_low`, `x_high` and so on.",
                 histogram.ClassName(), histogram.GetName(), column.name);
    }
}

void append_bins(const TH1 &histogram, vsp_table *table)
{
    const vsp_schema &columns = *vsp_table_schema(table);
    const int sizes[] = {histogram.GetNbinsX(), histogram.GetNbinsY(), histogram.GetNbinsZ()};
    std::string shape;
    uint64_t rows = 1, cells = 1;

    for (int axis = 0; axis < histogram.GetDimension(); axis++) {
        shape += (axis ? "," : "") + std::to_string(sizes[axis]);
        expect(sizes[axis] > 0, "a histogram has no bins");
        rows *= static_cast<uint64_t>(sizes[axis]);
        cells *= static_cast<uint64_t>(sizes[axis]) + 2;
        check_count(cells);
    }

    const auto *contents = dynamic_cast<const TArray *>(&histogram);
    expect(contents && static_cast<uint64_t>(contents->GetSize()) == cells &&
               (!histogram.GetSumw2N() || static_cast<uint64_t>(histogram.GetSumw2N()) == cells),
           "a histogram's contents don't fit its axes");
    check_columns(columns, histogram);

    Scratch batch;
    ArrowSchema schema;
    vsp_arrow_schema_init(&schema);
    const std::unique_ptr<ArrowSchema, void (*)(ArrowSchema *)> owned(&schema, schema.release);
    batch.owner.length = static_cast<int64_t>(rows);
    if (histogram.GetDimension() > 1)
        vsp_arrow_add_metadata(&schema, VSP_ARROW_SHAPE, shape.c_str());
    for (const vsp_column &column : std::span(columns.columns, columns.count)) {
        const Quantity quantity(column.name);
        /* An error is a square root, of which the file has no exact value. */
        const bool rounds = column.type == VSP_FLOAT && quantity.kind == Quantity::ERROR;
        auto *next = add_buffer<double>(vsp_arrow_add_child(&batch.owner, batch.owner.length), rows);
        vsp_arrow_add_field(&schema, column.name, "g");
        for (int row = 0; row < batch.owner.length; row++) {
            const double value = quantity.of(
                histogram, {row / sizes[2] / sizes[1] + 1, row / sizes[2] % sizes[1] + 1, row % sizes[2] + 1});
            *next++ = rounds ? static_cast<float>(value) : value;
        }
    }

    vsp_error *error = nullptr;
    if (!vsp_table_append_arrow(table, &schema, &batch.owner, &error))
        fail(error);
}

/* A table's name has "_" for each sign that it can't have, such as the slash after a folder. */
bool is_named(std::string path, const std::string &table)
{
    std::ranges::replace_if(path, [](unsigned char letter) { return !isalnum(letter) && letter != '-'; }, '_');
    return path == table;
}

/* The one whose path is the table's name; or else the only one of that name in any folder, or of the payload. */
TKey *choose(const Keys &all, const std::string &table, bool is_only)
{
    Keys named;

    for (const auto &[path, key] : all) {
        if (path == table)
            return key;
        if (is_named(path, table) || is_named(key->GetName(), table))
            named[path] = key;
    }
    if (named.size() > 1)
        fail(VSP_ERROR_DATA, "the table \"%s\" could be %s.", table.c_str(), list_paths(named).c_str());
    return !named.empty() ? named.begin()->second : is_only && all.size() == 1 ? all.begin()->second : nullptr;
}

/* Runs `work` on the open file, and names that in a failure. */
bool with_file(const vsp_payload_file &from, vsp_error **error, const std::function<void(File &)> &work)
{
    return attempt_with_objects(error,
                                [&] {
                                    const std::unique_ptr<Input> input = Input::in_memory(from.bytes, from.size);
                                    File file(*input, from.path);
                                    work(file);
                                }) ||
           vsp_error_prefix(error, "%s: ", from.path);
}

} // namespace
} // namespace root

using namespace root;

bool root_payload_load(const vsp_payload_file *files, size_t count, bool only, vsp_table *table, vsp_error **error)
{
    const char *name = vsp_table_schema(table)->name;
    std::string others;
    bool is_loaded = false;

    for (size_t i = 0; i < count && !is_loaded; i++) {
        const bool is_read = with_file(files[i], error, [&](File &file) {
            const Keys all = file.find_all(is_histogram);
            TKey *key = choose(all, name, only && count == 1);
            others += (others.empty() || all.empty() ? "" : ", ") + list_paths(all);
            is_loaded = key != nullptr;
            if (key)
                append_bins(*file.read<TH1>(key), table);
        });
        if (!is_read)
            return false;
    }
    if (is_loaded)
        return true;
    if (others.empty())
        return vsp_error_set(error, VSP_ERROR_DATA, "%s has no histogram, for the table \"%s\".", files->path, name);
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "%s has no histogram \"%s\", but %s. Pick one with `in.NAME = CONDITION.HISTOGRAM`.",
                         files->path, name, others.c_str());
}

bool root_payload_check(const vsp_payload_file *file, vsp_error **error)
{
    return with_file(*file, error, [](File &opened) {
        if (opened.find_all(is_histogram).empty())
            fail(VSP_ERROR_DATA, "it has no histogram.");
    });
}
