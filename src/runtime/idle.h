/* StarPU's workers spin when they have nothing to do. This puts them to sleep, and wakes one for each task. It learns
 * of tasks by wrapping the scheduling policy's functions, so whoever submits one has nothing to do. */
#ifndef RUNTIME_IDLE_H
#define RUNTIME_IDLE_H

/* Once StarPU has started, and before its first task. */
void idle_start(void);
void idle_stop(void);

/* Counts the users of devices up or down. While there are any, the devices' workers only nap, since they have tasks and
 * transfers to poll. */
void idle_keep_devices(int change);
/* A device's worker does the copies to and from it, whoever needs them. This is for those that no task leads to. */
void idle_expect_transfers(void);
/* Wakes all workers, for work that isn't a task. */
void idle_wake(void);

#endif
