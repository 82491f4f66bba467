/* This folder owns what depends on no table and no device: errors, logging, sections and their parameters, files, the
 * registry of types with the loading of plugins, and the trace's recorder. Every other folder may call it, and it calls
 * none of them. This header has the errors and the small helpers. */
#ifndef BASE_BASE_H
#define BASE_BASE_H

#include "config.h"

#include <glib.h>
#include <stdatomic.h>
#include <string.h>

#include <vesper.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_error, vsp_error_free)

#define AT(array, type, index) (&g_array_index(array, type, index))
#define ROUND_UP(value, step) (((value) + (step) - 1) / (step) * (step))

/* Builds a function for each width of vectors too. ThreadSanitizer can't start with those. */
#if defined __x86_64__ && defined __GLIBC__ && !defined __clang__ && !defined __SANITIZE_THREAD__
#define VECTORS __attribute__((target_clones("default", "avx2", "arch=x86-64-v4")))
#else
#define VECTORS
#endif

/* Moves `from` into `error`. Returns false. */
bool error_pass(vsp_error **error, vsp_error *from);
bool error_copy(vsp_error **error, const vsp_error *from);
/* "can't VERB PATH: REASON", from errno. */
bool error_from_errno(vsp_error **error, vsp_error_code code, const char *verb, const char *path);

bool log_wants(vsp_log_level level);

void sort_texts(GPtrArray *texts);

/* ` Did you mean "x"?` for the nearest of the names, or the list of them after `otherwise` if that isn't NULL. */
char *suggest(const char *word, GPtrArray *names, const char *otherwise);

/* "1.5 MiB" */
char *format_bytes(uint64_t bytes);

/* Whether it is a URL, such as root://host//run.root, and no path. */
bool is_address(const char *path);
/* `relative` from `folder`, which may be NULL for the working directory. "-" and addresses stay as they are. */
char *resolve_path(const char *folder, const char *relative);

/* The same file from the root, for a record that is read elsewhere. "-" stays as it is. */
char *absolute_path(const char *path);

/* A folder for what can be made again, created if need be. NULL if there is nowhere to write. */
char *cache_folder(const char *name);

uint64_t now_ns(void);
/* The processor time of the calling thread. */
uint64_t thread_ns(void);
/* For g_cond_wait_until(). A negative time has no limit. */
int64_t deadline_after(double seconds);

#endif
