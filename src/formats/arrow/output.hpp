/* What Parquet and IPC have in common as output. Batches are gathered into groups, which workers encode and compress,
 * and which are then appended in their order. Nothing is ever overwritten, so a checkpoint needs only the index of the
 * groups so far. */
#ifndef FORMATS_ARROW_OUTPUT_HPP
#define FORMATS_ARROW_OUTPUT_HPP

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/type_fwd.h>
#include <functional>
#include <memory>
#include <optional>
#include <vector>
#include <vesper/network.h>

#include "formats/arrow/errors.hpp"

/* The sink's file, from its end on, or its pipe, or the next message that it publishes. */
class appended_bytes final : public arrow::io::OutputStream
{
  public:
    appended_bytes(vsp_sink *sink, const char *path);

    using arrow::io::OutputStream::Write;
    arrow::Status Write(const void *bytes, int64_t count) override;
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

    vsp_output *const file; /* NULL unless it is a file */
    std::string message;
    int64_t position;
    bool discards = false; /* bytes are only counted, since the file has them already */

  private:
    std::shared_ptr<arrow::io::OutputStream> pipe;
};

struct compression {
    const char *name;
    arrow::Compression::type codec;
    int level = 0; /* 0 for the codec's usual one */
};

struct output_settings {
    std::shared_ptr<arrow::Schema> schema;
    compression packing;
    std::string name; /* the file's final one */
    vsp_sink *sink;
    std::optional<std::string_view> token; /* of the checkpoint to go on from */
};

struct group_writer {
    virtual ~group_writer() = default;
    /* On any thread. Returns what appends the group to the file. */
    virtual std::function<void()> encode(const arrow::RecordBatchVector &batches) = 0;
    /* What it needs to go on later, besides the bytes so far. */
    virtual std::string save()
    {
        return {};
    }
    /* The job has failed, so the output mustn't look complete. */
    virtual void abandon()
    {
    }
    virtual void finish(const std::shared_ptr<arrow::KeyValueMetadata> &closing) = 0;

    bool is_stream = false; /* it has no index, and a reader may be waiting for each batch */
};

struct output_format {
    std::vector<compression> compressions;
    std::unique_ptr<group_writer> (*open)(appended_bytes &to, const output_settings &settings);
};

bool check_sink(const output_format &format, vsp_sink *sink, vsp_error **error);
void *open_sink(const output_format &format, vsp_sink *sink, const char *path, const void *token, size_t size,
                vsp_error **error);

#endif
