/* The module's types. base/modules.c must know their names and extensions. */
#include "formats/arrow/module.h"

#include <vesper.h>

#define PARQUET_FILES ".parquet;.parq;.pq"
#define IPC_FILES ".arrow;.arrows;.feather;.ipc"
#define LAYOUT_KEY                                                                                                     \
    PARAM(vsp_text, layout, "", "`events` for a row an event, or `rows` for a row for each row of an only table")

static const vsp_item parquet_source_items[] = VSP_ITEMS(HELP("the fields of Parquet files"), VSP_COLUMNAR_KEYS);
static const vsp_source_type parquet_source = {
    sizeof parquet_source,         "parquet",
    parquet_source_items,          PARQUET_FILES,
    .open = open_parquet_source,   .read = vsp_columnar_read,
    .close = vsp_columnar_close,   .divide = vsp_columnar_divide,
    .attachment = find_attachment,
};
VSP_REGISTER(VSP_KIND_SOURCE, parquet_source);

static const vsp_item ipc_source_items[] =
    VSP_ITEMS(HELP("the fields of Arrow IPC files and streams, and of Feather files"), VSP_COLUMNAR_KEYS);
static const vsp_source_type ipc_source = {
    sizeof ipc_source,
    "arrow",
    ipc_source_items,
    IPC_FILES,
    .open = open_ipc_source,
    .read = vsp_columnar_read,
    .close = vsp_columnar_close,
    .divide = vsp_columnar_divide,
    .attachment = find_attachment,
};
VSP_REGISTER(VSP_KIND_SOURCE, ipc_source);

static void *start_parquet_sink(vsp_sink *sink, const char *path, vsp_error **error)
{
    return open_parquet_sink(sink, path, NULL, 0, error);
}

static const vsp_item parquet_sink_items[] =
    VSP_ITEMS(HELP("any number of tables, as lists of structs, with the events and the job's provenance"), LAYOUT_KEY,
              PARAM(vsp_text, compression, "zstd", "none, snappy, lz4, gzip, brotli or zstd, perhaps with a level"));
static const vsp_sink_type parquet_sink = {
    sizeof parquet_sink,         "parquet",
    parquet_sink_items,          PARQUET_FILES,
    .check = check_parquet_sink, .open = start_parquet_sink,
    .write = write_batch,        .close = close_sink,
    .save = save_sink,           .resume = open_parquet_sink,
    .attach = attach_to_sink,    .recognise = recognise_parquet,
};
VSP_REGISTER(VSP_KIND_SINK, parquet_sink);

static void *start_ipc_sink(vsp_sink *sink, const char *path, vsp_error **error)
{
    return open_ipc_sink(sink, path, NULL, 0, error);
}

static const vsp_item ipc_sink_items[] =
    VSP_ITEMS(HELP("the same as a Parquet sink, as an Arrow IPC file, or as a stream in .arrows, a pipe or a socket"),
              LAYOUT_KEY, PARAM(vsp_text, compression, "none", "none, lz4 or zstd, perhaps with a level"));
static const vsp_sink_type ipc_sink = {
    sizeof ipc_sink,          "arrow",
    ipc_sink_items,           IPC_FILES ";tcp://",
    .check = check_ipc_sink,  .open = start_ipc_sink,
    .write = write_batch,     .close = close_sink,
    .save = save_sink,        .resume = open_ipc_sink,
    .attach = attach_to_sink, .recognise = recognise_ipc,
};
VSP_REGISTER(VSP_KIND_SINK, ipc_sink);

static const vsp_item payload_items[] =
    VSP_ITEMS(HELP("one table, with a field for each column; of several, each is in a file named after it"));

static bool check_only(const vsp_payload_file *files, size_t count, bool only, const vsp_table *table,
                       vsp_error **error)
{
    return (count == 1 && only) ||
           vsp_error_set(error, VSP_ERROR_DATA, "the payload has no file named after its table \"%s\", beside %s.",
                         vsp_table_schema(table)->name, files->path);
}

static bool load_parquet_payload(const vsp_payload_file *files, size_t count, bool only, vsp_table *table,
                                 vsp_error **error)
{
    return check_only(files, count, only, table, error) && load_parquet(files, table, error);
}

static bool check_parquet_payload(const vsp_payload_file *file, vsp_error **error)
{
    return load_parquet(file, NULL, error);
}

static const vsp_format_type parquet_payload = {
    sizeof parquet_payload, "parquet", payload_items, PARQUET_FILES, load_parquet_payload, check_parquet_payload};
VSP_REGISTER(VSP_KIND_FORMAT, parquet_payload);

static bool load_ipc_payload(const vsp_payload_file *files, size_t count, bool only, vsp_table *table,
                             vsp_error **error)
{
    return check_only(files, count, only, table, error) && load_ipc(files, table, error);
}

static bool check_ipc_payload(const vsp_payload_file *file, vsp_error **error)
{
    return load_ipc(file, NULL, error);
}

static const vsp_format_type ipc_payload = {sizeof ipc_payload, "arrow",          payload_items,
                                            IPC_FILES,          load_ipc_payload, check_ipc_payload};
VSP_REGISTER(VSP_KIND_FORMAT, ipc_payload);
