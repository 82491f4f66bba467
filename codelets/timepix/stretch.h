/* A part of a plain file, which a worker reads and surveys ahead of the reader. It has the chunks that start in it. */
#ifndef TIMEPIX_STRETCH_H
#define TIMEPIX_STRETCH_H

#include "passage.h"

typedef struct {
    const vsp_stream *stream;
    page_pool *pages;
    bool is_bare;
    passage_rules rules;
    uint64_t offset;

    page *page; /* with its hits side by side. The caller releases it */
    GArray *findings;
    GPtrArray *passages;
    uint64_t start, end; /* in bytes of the file: of what looks like its first chunk, and after its last sound one */
    size_t hits;
} stretch;

/* It stops at whatever is wrong, which the source then meets by itself. */
void stretch_read(void *stretch);

#endif
