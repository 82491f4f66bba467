/* Patterns and lists in a source's key `files`. */
#ifndef JOB_FILE_LIST_H
#define JOB_FILE_LIST_H

#include "job/job.h"

/* Replaces each pattern and each @LIST by the files that it stands for at this moment, and repeats its entry of `runs`.
 * All else, such as a checkpoint or a shard's record, then knows only those files. A second call changes nothing. */
bool job_list_files(vsp_job *self, vsp_error **error);

#endif
