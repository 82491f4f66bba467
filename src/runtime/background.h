/* Background tasks: the StarPU tasks without data behind vsp_chore_start(). Whoever waits for one that no worker has
 * begun takes it back, and does it. These calls are for the figures of a run and its trace. */
#ifndef RUNTIME_BACKGROUND_H
#define RUNTIME_BACKGROUND_H

#include "base/base.h"

/* Traces name the calling thread's background tasks after that source or sink. NULL stands for the source. */
void background_name(const char *name);
/* The calling thread's processor time, without the tasks that it has taken back. */
uint64_t thread_own_ns(void);
/* The processor time of all the process's background tasks so far. */
uint64_t background_ns(void);
/* Does the work at once, counts it as such a task, and returns its processor time. */
uint64_t background_do(void (*work)(void *data), void *data);

#endif
