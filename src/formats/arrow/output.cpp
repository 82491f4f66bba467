#include "formats/arrow/output.hpp"

#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/compression.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/arrow/input.hpp"

appended_bytes::appended_bytes(vsp_sink *sink, const char *path)
    : file(vsp_sink_output(sink)), position(file ? static_cast<int64_t>(vsp_output_size(file)) : 0)
{
    if (file || vsp_sink_publishes(sink))
        return;

    const int opened =
        g_str_equal(path, "-") ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (opened < 0)
        throw std::runtime_error(std::string("can't write: ") + g_strerror(errno));
    pipe = take(arrow::io::FileOutputStream::Open(opened));
}

arrow::Status appended_bytes::Write(const void *bytes, int64_t count)
{
    vsp_error *error = nullptr;

    if (!discards && file && !vsp_output_write(file, position, bytes, count, &error))
        return status_of(error);
    if (pipe && !pipe->Write(bytes, count).ok())
        return arrow::Status::IOError("can't write: ", g_strerror(errno));
    if (!file && !pipe)
        message.append(static_cast<const char *>(bytes), static_cast<size_t>(count));
    position += count;
    return {};
}

namespace
{

/* Readers fetch a group's columns one by one, so a wide table needs larger groups. */
constexpr int64_t bytes_a_column = 256 << 10, smallest_group = 8 << 20, largest_group = 32 << 20;
/* A batch keeps its tables' memory, which may be several times what its rows need. So this many are copied into one. */
constexpr size_t most_loose_batches = 16;
constexpr int64_t bytes_an_array = 256; /* of Arrow's own objects */

struct sink_state {
    vsp_sink *sink;
    vsp_arrow_shape shape;
    std::shared_ptr<arrow::Schema> schema;
    std::unique_ptr<appended_bytes> bytes;
    std::unique_ptr<group_writer> writer;
    int64_t columns = 0;

    arrow::RecordBatchVector gathered, loose;
    int64_t gathered_bytes = 0;
    std::string token, attachment;
    vsp_error *failure = nullptr; /* of a group, after which no other is appended */

    ~sink_state()
    {
        vsp_error_free(failure);
    }
};

struct group {
    sink_state *owner;
    arrow::RecordBatchVector batches;
    std::function<void()> append;
    vsp_error *failure = nullptr;
};

void encode_group(void *data)
{
    group &self = *static_cast<group *>(data);

    attempt(&self.failure, VSP_ERROR_SYSTEM, [&] { self.append = self.owner->writer->encode(self.batches); });
    self.batches.clear();
}

void append_group(void *data)
{
    const std::unique_ptr<group> self(static_cast<group *>(data));
    vsp_error *&failure = self->owner->failure;

    if (!failure)
        std::swap(failure, self->failure);
    if (!failure)
        attempt(&failure, VSP_ERROR_SYSTEM, self->append);
    vsp_error_free(self->failure);
}

/* Throws if this group or an earlier one is known to have failed. */
void end_group(sink_state &self)
{
    self.gathered.insert(self.gathered.end(), self.loose.begin(), self.loose.end());
    self.loose.clear();
    self.gathered_bytes = 0;
    if (!self.gathered.empty())
        vsp_sink_defer(self.sink, encode_group, append_group, new group{&self, std::exchange(self.gathered, {})});
    if (self.failure)
        throw std::runtime_error(vsp_error_message(self.failure));
}

void gather(sink_state &self, const std::shared_ptr<arrow::RecordBatch> &rows)
{
    const int64_t group_bytes = std::clamp(self.columns * bytes_a_column, smallest_group, largest_group);

    self.loose.push_back(rows);
    self.gathered_bytes += arrow::util::TotalBufferSize(*rows);
    if (self.writer->is_stream && !self.bytes->file) {
        /* What is left to a worker would wait for the next batch. */
        self.writer->encode(std::exchange(self.loose, {}))();
    } else if (self.gathered_bytes >= group_bytes) {
        end_group(self);
    } else if (self.loose.size() == most_loose_batches) {
        self.gathered.push_back(take(arrow::ConcatenateRecordBatches(std::exchange(self.loose, {}))));
        self.gathered_bytes += self.columns * bytes_an_array;
    }
}

/* One table of results, such as a histogram, is most use as plain rows. */
bool find_shape(const vsp_sink *sink, vsp_arrow_shape *shape, vsp_error **error)
{
    const char *layout = vsp_param_text(vsp_sink_params(sink), "layout");
    const bool has_one_table = vsp_sink_schema(sink, 0) && !vsp_sink_schema(sink, 1);
    const bool as_rows =
        *layout ? !g_ascii_strcasecmp(layout, "rows") : has_one_table && vsp_sink_level(sink) != VSP_LEVEL_EVENT;

    *shape = as_rows ? VSP_ARROW_ROWS : VSP_ARROW_EVENTS;
    if (*layout && !as_rows && g_ascii_strcasecmp(layout, "events") != 0)
        return vsp_param_refuse(vsp_sink_params(sink), "layout", error, "it must be `events` or `rows`.");
    return !as_rows || has_one_table ||
           vsp_param_refuse(vsp_sink_params(sink), "layout", error,
                            "`rows` holds one table. Give each table a sink of its own.");
}

bool find_compression(const output_format &format, const vsp_params *params, compression *found, vsp_error **error)
{
    g_auto(GStrv) words = g_regex_split_simple("\\s*[\\s:]\\s*", vsp_param_text(params, "compression"), G_REGEX_DEFAULT,
                                               G_REGEX_MATCH_DEFAULT);
    std::string names;

    for (const compression &one : format.compressions) {
        names += std::string(names.empty() ? "" : ", ") + one.name;
        if (!words[0] || g_ascii_strcasecmp(words[0], one.name) != 0)
            continue;
        *found = one;
        if (!words[1])
            return true;

        const int most = arrow::util::Codec::MaximumCompressionLevel(one.codec).ValueOr(0);
        gint64 level = 0;
        if (most < 1)
            return vsp_param_refuse(params, "compression", error, "%s has no levels.", one.name);
        if (words[2] || !g_ascii_string_to_signed(words[1], 10, 1, most, &level, nullptr))
            return vsp_param_refuse(params, "compression", error, "the levels of %s are 1 to %d.", one.name, most);
        found->level = static_cast<int>(level);
        return true;
    }
    return vsp_param_refuse(params, "compression", error, "it must be one of %s, perhaps with a level, as in `zstd 5`.",
                            names.c_str());
}

bool read_keys(const output_format &format, const vsp_sink *sink, vsp_arrow_shape *shape, output_settings *settings,
               vsp_error **error)
{
    ArrowSchema schema;

    return find_shape(sink, shape, error) &&
           find_compression(format, vsp_sink_params(sink), &settings->packing, error) &&
           vsp_sink_arrow_schema(sink, *shape, 0, &schema, error) && attempt(error, VSP_ERROR_USAGE, [&] {
               settings->schema = take(arrow::ImportSchema(&schema));
               settings->name = vsp_param_text(vsp_sink_params(sink), "file");
           });
}

void finish(sink_state &self)
{
    const auto closing = std::make_shared<arrow::KeyValueMetadata>();
    g_autofree char *configuration = g_utf8_make_valid(vsp_sink_configuration(self.sink), -1);

    end_group(self);
    closing->Append("vesper.configuration", configuration);
    closing->Append("vesper.provenance", vsp_sink_provenance(self.sink));
    if (!self.attachment.empty())
        closing->Append(attachment_key, self.attachment);
    self.writer->finish(closing);
}

} // namespace

bool check_sink(const output_format &format, vsp_sink *sink, vsp_error **error)
{
    vsp_arrow_shape shape;
    output_settings settings;

    return read_keys(format, sink, &shape, &settings, error);
}

void *open_sink(const output_format &format, vsp_sink *sink, const char *path, const void *token, size_t size,
                vsp_error **error)
{
    auto self = std::make_unique<sink_state>();
    output_settings settings;

    self->sink = settings.sink = sink;
    if (token)
        settings.token.emplace(static_cast<const char *>(token), size);
    for (size_t i = 0; vsp_sink_schema(sink, i); i++)
        self->columns += vsp_sink_schema(sink, i)->count + 1;
    if (!read_keys(format, sink, &self->shape, &settings, error) || !attempt(error, VSP_ERROR_SYSTEM, [&] {
            self->schema = settings.schema;
            self->bytes = std::make_unique<appended_bytes>(sink, path);
            self->writer = format.open(*self->bytes, settings);
        }))
        return nullptr;
    return self.release();
}

bool write_batch(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    sink_state &self = *static_cast<sink_state *>(state);
    ArrowArray batch;

    return vsp_sink_arrow_batch(self.sink, self.shape, 0, events, tables, &batch, error) &&
           attempt(error, VSP_ERROR_SYSTEM, [&] {
               const auto rows = take(arrow::ImportRecordBatch(&batch, self.schema));
               if (rows->num_rows())
                   gather(self, rows);
           });
}

bool save_sink(void *state, const void **token, size_t *size, vsp_error **error)
{
    sink_state &self = *static_cast<sink_state *>(state);

    return attempt(error, VSP_ERROR_SYSTEM, [&] {
        end_group(self);
        self.token = self.writer->save();
        *token = self.token.data();
        *size = self.token.size();
    });
}

bool attach_to_sink(void *state, const void *bytes, size_t size, vsp_error **error)
{
    sink_state &self = *static_cast<sink_state *>(state);

    return attempt(error, VSP_ERROR_SYSTEM,
                   [&] { self.attachment = arrow::util::base64_encode({static_cast<const char *>(bytes), size}); });
}

bool close_sink(void *state, bool complete, vsp_error **error)
{
    const std::unique_ptr<sink_state> self(static_cast<sink_state *>(state));

    return attempt(error, VSP_ERROR_SYSTEM, [&] { complete ? finish(*self) : self->writer->abandon(); });
}
