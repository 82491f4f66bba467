/* Whether the work that Vesper 0.1.0 has stored of a job is what this version would have done. Format 1 knows the
 * plugins that come with Vesper by their text, which has changed since. */
#ifndef CHECKPOINT_RELEASED_H
#define CHECKPOINT_RELEASED_H

#include "stream/opened.h"

/* What that format has for the code of that type, if its plugin comes with Vesper and has changed. Else NULL. */
const char *released_checksum(const vsp_factory_type *type, uint64_t format);
/* What a source's count says that 0.1.0 did otherwise, or NULL if it is an ordinary count. */
const char *released_cause(const source_count *count);
/* Once a shard has read its input: what 0.1.0 did otherwise in that job, or NULL. */
const char *released_difference(const vsp_plan *self);
/* Before the job starts: reads that many of the source's events, if it must to tell, and refuses what 0.1.0 has left
 * in `path` if that would differ for them. */
bool released_check(const vsp_plan *self, uint64_t events, const char *path, vsp_error **error);

#endif
