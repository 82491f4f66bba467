/* A task that may run on an accelerator. A StarPU task that runs nowhere is its placeholder in the graph, and submits
 * attempts once the inputs' sizes are known. Each attempt has a frozen set of the devices that have compiled the
 * kernels and have the memory, because StarPU hangs on a task that doesn't fit or whose workers change. Fused factories
 * are tried together as far as a device can take them, and else the first of them alone. What only they use is scratch,
 * so after a setback they run again from the last point at which none was needed. Later tasks go on only when all have
 * succeeded, or the job has failed. */
#ifndef EXEC_ATTEMPT_H
#define EXEC_ATTEMPT_H

#include "exec/task.h"

void task_submit_attempts(task *self);
/* The accelerators' function in an attempt's codelet, and its can_execute. */
void attempt_on_device(void **buffers, void *data);
int attempt_may_run(unsigned worker, struct starpu_task *attempt, unsigned implementation);

#endif
