/* A job's sections and keys, for programs that show or vary it. */
#include <vesper/inspect.h>

#include "job/job.h"

vsp_job *vsp_job_copy(const vsp_job *job)
{
    return job_copy(job);
}

const char *vsp_job_section(const vsp_job *job, size_t index, const char **kind)
{
    if (index >= job->sections->len)
        return NULL;
    *kind = section_kind_name(JOB_SECTION(job, index)->kind);
    return JOB_SECTION(job, index)->name;
}

const char *vsp_job_key(const vsp_job *job, const char *name, size_t index)
{
    const section *from = job_find(job, name);

    return from && index < from->settings->len ? ((const setting *)from->settings->pdata[index])->key : NULL;
}
