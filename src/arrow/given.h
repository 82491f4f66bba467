/* The sections of a job that a program has given arrays or a stream. */
#ifndef ARROW_GIVEN_H
#define ARROW_GIVEN_H

#include "job/job.h"

/* The section of that kind and name, which is added if the job has none. NULL if another kind has the name. */
section *given_section(vsp_job *job, section_kind kind, const char *name, vsp_error **error);
/* From then on that type serves the section, and `data` goes when the last copy of it does. The section keeps only the
 * keys that are listed, where one that ends in "." stands for all that start so. */
void given_set(section *to, const void *type, void *data, GDestroyNotify free_data, const char *const *kept_keys);

static inline void *given_data(const section *of)
{
    return (void *)g_bytes_get_data(of->given, NULL);
}

#endif
