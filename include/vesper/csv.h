/* Reading a table of numbers from text, for a source whose format is one. It takes every form that the CSV source does:
 * docs/sources-and-sinks.md is the manual. */
#ifndef VESPER_CSV_H
#define VESPER_CSV_H

#include <vesper/io.h>

VSP_BEGIN_DECLS

typedef struct vsp_csv vsp_csv;

/* Finds the header that names these columns, each of which is one number. The stream and the schema's columns must
 * outlive the result, which the caller frees. Workers may read the stream ahead until then, so its offset says nothing
 * of the rows. NULL with the error set if a column is missing. */
VSP_API vsp_csv *vsp_csv_open(vsp_stream *stream, const vsp_schema *schema, vsp_error **error);
/* Reads the next row's value of column c to values[c]. Returns 1, or 0 at the end, or -1 with the error set. */
VSP_API int vsp_csv_next(vsp_csv *csv, void *const *values, vsp_error **error);
/* The line of the latest row, from 1. */
VSP_API uint64_t vsp_csv_line(const vsp_csv *csv);
/* `csv` may be NULL. */
VSP_API void vsp_csv_free(vsp_csv *csv);

VSP_END_DECLS

#endif
