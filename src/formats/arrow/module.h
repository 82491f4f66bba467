/* The module for Parquet and Arrow IPC. Its descriptors are C, and these are the functions that its C++ gives them.
 * Vesper's columnar layer makes tables of the record batches that are read, and record batches of the tables that are
 * written. The module uses the public headers alone, and none of Arrow's threads. */
#ifndef FORMATS_ARROW_MODULE_H
#define FORMATS_ARROW_MODULE_H

#include <vesper/bulk.h>
#include <vesper/columnar.h>

VSP_BEGIN_DECLS

void *open_parquet_source(vsp_source *source, vsp_stream *stream, vsp_error **error);
void *open_ipc_source(vsp_source *source, vsp_stream *stream, vsp_error **error);
const void *find_attachment(void *state, size_t *size);

bool load_parquet(const vsp_payload_file *file, vsp_table *table, vsp_error **error);
bool load_ipc(const vsp_payload_file *file, vsp_table *table, vsp_error **error);

bool check_parquet_sink(vsp_sink *sink, vsp_error **error);
bool check_ipc_sink(vsp_sink *sink, vsp_error **error);
/* `token` is NULL for a new file. */
void *open_parquet_sink(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error);
void *open_ipc_sink(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error);
bool write_batch(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error);
bool save_sink(void *state, const void **token, size_t *size, vsp_error **error);
bool attach_to_sink(void *state, const void *bytes, size_t size, vsp_error **error);
bool close_sink(void *state, bool complete, vsp_error **error);
vsp_likeness recognise_parquet(vsp_sink *sink, const char *path);
vsp_likeness recognise_ipc(vsp_sink *sink, const char *path);

VSP_END_DECLS

#endif
