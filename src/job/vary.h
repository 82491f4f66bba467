/* Adding to a declared job, for each of its variants, a copy of all that the variant changes and of all that depends on
 * that. A copy's name, and the names of its tables, have the variant's suffix. To the plan they are like any others. */
#ifndef JOB_VARY_H
#define JOB_VARY_H

#include "job/declared.h"
#include "job/source.h"

/* Also tells the sinks which tables to write. The variants must outlive it, and have no expressions left. `source` may
 * be all zero if none of them changes a column. */
bool declared_job_vary(declared_job *self, const GPtrArray *variants, const source_description *source,
                       vsp_error **error);

#endif
