/* What Parquet and IPC have in common as input. */
#ifndef FORMATS_ARROW_INPUT_HPP
#define FORMATS_ARROW_INPUT_HPP

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <memory>
#include <vector>

#include "formats/arrow/errors.hpp"

/* The key under which a file has its shard's record, in Base64. */
inline const std::string attachment_key = "vesper.shard";

/* No file stands for more rows or bytes than this many times its size, even if it repeats one value. */
constexpr int64_t most_packing = 1 << 24;

/* Bytes that can be read anywhere, by several threads at once. Arrow's own reading ahead is done on the spot. */
class seekable_bytes : public arrow::io::RandomAccessFile
{
  public:
    explicit seekable_bytes(int64_t size) : size(size)
    {
    }

    arrow::Result<int64_t> ReadAt(int64_t from, int64_t count, void *to) override;
    arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t from, int64_t count) override;
    arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(const arrow::io::IOContext &context, int64_t from,
                                                            int64_t count) override;
    arrow::Result<int64_t> Read(int64_t count, void *to) override;
    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override;
    arrow::Status Seek(int64_t to) override;
    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }
    arrow::Result<int64_t> GetSize() override
    {
        return size;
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
    /* The range lies within the size. */
    virtual bool fetch(uint64_t from, size_t count, void *to, vsp_error **error) = 0;

    int64_t size, position = 0;
};

/* Reads the chosen fields, for one thread at a time. */
struct group_reader {
    virtual ~group_reader() = default;
    /* NULL at the end of a sequential input. */
    virtual std::shared_ptr<arrow::RecordBatch> read(const vsp_group_request &request) = 0;
};

/* An open file. Its members mean what those of vsp_columnar_file do. */
struct input {
    std::shared_ptr<arrow::Schema> schema;
    std::vector<uint64_t> group_rows;
    bool is_sequential = false;
    int leaf_count = 0;                                     /* only Parquet is read by leaves */
    std::shared_ptr<const arrow::KeyValueMetadata> closing; /* what its writer has added last, or NULL */
    std::string attachment;

    virtual ~input() = default;
    virtual std::unique_ptr<group_reader> new_reader(const vsp_group_request &request) = 0;
    virtual uint64_t measure(const vsp_group_request &) const
    {
        return 0;
    }
    virtual uint64_t slice(const vsp_group_request &request) const
    {
        return request.rows;
    }

    /* Throws if no file of that size could hold the group. */
    void add_group(int64_t rows, int64_t file_size);
};

/* Opens a plain file's bytes, or else a pipe's or a packed file's. */
using input_opener = std::unique_ptr<input> (*)(const std::shared_ptr<arrow::io::RandomAccessFile> &plain,
                                                vsp_stream *stream);

void *open_source(input_opener open, vsp_source *source, vsp_stream *stream, vsp_error **error);
/* `table` is NULL to check the file. */
bool load_payload(input_opener open, const vsp_payload_file *file, vsp_table *table, vsp_error **error);
vsp_likeness recognise_file(input_opener open, const char *path);

#endif
