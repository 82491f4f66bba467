/* Compiling the factories of expressions for the CPU, through a cache on disk, and loading them. Devices compile them
 * as they do any plugin's. Thread-safe. */
#ifndef EXPR_COMPILE_H
#define EXPR_COMPILE_H

#include "expr/kernel.h"

/* The name of its factory type, which follows from its text and from Vesper's headers. The caller frees it. */
char *kernel_type_name(const kernel_text *of);
/* Registers the type of each kernel_text, for good. `job_path` may be NULL: beside that job are those that
 * kernel_save() has kept. The message names no place. */
bool kernels_load(const GPtrArray *kernels, const char *job_path, vsp_error **error);
/* Keeps a type that has been loaded beside that job. */
bool kernel_save(const char *type_name, const char *job_path, vsp_error **error);

#endif
