/* Urgent tasks are those for the CPU alone that have a priority, such as reading and writing, for which a device or the
 * whole job may be waiting. Most of StarPU's policies choose a task's worker as it becomes ready, and it would then
 * wait for that worker's batch. These stay in one queue instead, for the first worker that comes free. Thread-safe. */
#ifndef RUNTIME_URGENT_H
#define RUNTIME_URGENT_H

#include <starpu.h>
#include <stdbool.h>

static inline bool task_is_urgent(const struct starpu_task *task)
{
    return task->priority > 0 && task->cl->where == STARPU_CPU && !task->cl->can_execute &&
           !task->execute_on_a_specific_worker && !task->workerids;
}

/* In place of the policy's push_task. */
int urgent_push(struct starpu_task *task);
/* The oldest, or NULL. */
struct starpu_task *urgent_pop(void);

#endif
