/* Hits that have been read but aren't yet in an event, in the file's order. They lie in spans that know their earliest
 * and latest time, so that cutting looks only at the few around the cut. */
#ifndef TIMEPIX_BACKLOG_H
#define TIMEPIX_BACKLOG_H

#include "span.h"

typedef struct {
    GArray *spans;
    page_pool *pages;
    page *gathering; /* for hits that came without a page, and for what workers are to copy */
    size_t gathered, hits;
    int64_t earliest; /* INT64_MAX if there are none */
} backlog;

void backlog_init(backlog *self);
void backlog_clear(backlog *self);

/* Retains the span's page, or copies its words, which are some hundred at most, if it has none. */
void backlog_add(backlog *self, span hits);
/* The same for a span that isn't added yet. The caller releases its page. */
void backlog_keep(backlog *self, span *hits);
size_t backlog_count_before(const backlog *self, int64_t ticks);
/* As find_gap(). */
int64_t backlog_find_gap(const backlog *self, int64_t wanted, int64_t gap, int64_t limit);
/* Moves the hits before `cut` to the source's open event. A worker copies them. */
bool backlog_take(backlog *self, int64_t cut, vsp_source *source, vsp_error **error);

#endif
