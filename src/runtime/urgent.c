#include "runtime/urgent.h"

#include "base/base.h"

static GMutex lock;
static struct starpu_task_list waiting;
static atomic_uint length;

int urgent_push(struct starpu_task *task)
{
    starpu_push_task_end(task);
    g_mutex_lock(&lock);
    starpu_task_list_push_back(&waiting, task);
    length++;
    g_mutex_unlock(&lock);
    return 0;
}

struct starpu_task *urgent_pop(void)
{
    if (!length)
        return NULL;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    if (!length)
        return NULL;
    length--;
    return starpu_task_list_pop_front(&waiting);
}
