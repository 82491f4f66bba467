/* The functions of the module's source, sink and format of conditions, which types.c registers. */
#ifndef FORMATS_ROOT_TYPES_H
#define FORMATS_ROOT_TYPES_H

#include <vesper/io.h>

VSP_BEGIN_DECLS

void *root_source_open(vsp_source *source, vsp_stream *stream, vsp_error **error);
const void *root_source_attachment(void *state, size_t *size);

bool root_sink_check(vsp_sink *sink, vsp_error **error);
void *root_sink_open(vsp_sink *sink, const char *path, vsp_error **error);
bool root_sink_write(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error);
bool root_sink_close(void *state, bool complete, vsp_error **error);
bool root_sink_save(void *state, const void **token, size_t *size, vsp_error **error);
void *root_sink_resume(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error);
bool root_sink_attach(void *state, const void *bytes, size_t size, vsp_error **error);
vsp_likeness root_sink_recognise(vsp_sink *sink, const char *path);

bool root_payload_load(const vsp_payload_file *files, size_t count, bool only, vsp_table *table, vsp_error **error);
bool root_payload_check(const vsp_payload_file *file, vsp_error **error);

VSP_END_DECLS

#endif
