/* Looking at a job without its effects: its keys, its graph, and trial runs. */
#ifndef VESPER_INSPECT_H
#define VESPER_INSPECT_H

#include <vesper/job.h>

VSP_BEGIN_DECLS

/* A job that can be changed without changing the original. */
VSP_API vsp_job *vsp_job_copy(const vsp_job *job);
/* The name of the index'th section, or NULL past the last. `kind` gets "job", "factory" and so on. */
VSP_API const char *vsp_job_section(const vsp_job *job, size_t index, const char **kind);
/* The index'th key that is set in the section of that name, or NULL past the last. Valid until the job changes. */
VSP_API const char *vsp_job_key(const vsp_job *job, const char *name, size_t index);

/* The graph in Graphviz's DOT language, for the caller to vsp_free(). Its layout may change. */
VSP_API char *vsp_plan_dot(const vsp_plan *plan);

/* Keeps the compiled expressions of a plan's job in the folder vesper-expressions beside the job's file, where a
 * machine without a compiler finds them. `count` gets the number of their kernels. */
VSP_API bool vsp_plan_save_expressions(const vsp_plan *plan, unsigned *count, vsp_error **error);
/* The folder with this installation's <vesper.h>, for the caller to vsp_free(). NULL if it isn't beside the library's.
 */
VSP_API char *vsp_header_folder(void);

/* Makes a job fit to run again and again: every path of its sinks, such as `file` and `store`, moves into `folder`, and
 * it records no trace. Refuses a job that reads a pipe. Loads the job's plugins. */
VSP_API bool vsp_job_divert(vsp_job *job, const char *folder, vsp_error **error);

VSP_END_DECLS

#endif
