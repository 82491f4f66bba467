/* StarPU's codelets for a task's factories, with the models of their times. */
#ifndef EXEC_CODELETS_H
#define EXEC_CODELETS_H

#include "exec/task.h"

/* That of `count` members from `first` on. It lasts as long as the round. Any thread may call this. */
subsegment *subsegment_find(const task *of, unsigned first, unsigned count);
/* The codelet of the task that stands for a segment's attempts, and runs nowhere. */
struct starpu_codelet *factory_placeholder(const executor *exec, const factory *first);

#endif
