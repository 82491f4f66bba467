/* One file of a camera's words: in chunks, as Serval writes them, or bare, as pymepix does. */
#ifndef TIMEPIX_RAW_FILE_H
#define TIMEPIX_RAW_FILE_H

#include "timeline.h"

typedef struct raw_file raw_file;

/* The pool's pages have STRETCH_PAGE_WORDS. The path is the stream's, and must outlive the timeline. */
raw_file *raw_file_open(timeline *times, page_pool *pages, vsp_stream *stream, const char *path, vsp_error **error);
void raw_file_free(raw_file *self);
/* Reads on, and sets `has_ended` after the last word. VSP_READ_END if the job wants no more. */
vsp_read_result raw_file_read(raw_file *self, bool *has_ended, vsp_error **error);

#endif
