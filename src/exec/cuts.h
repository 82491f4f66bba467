/* Where the factories of a segment that may run anywhere favour different devices, it is cut into subsegments, which
 * StarPU places one by one. The plan lists the possible cuts, and this chooses among them by measured times. */
#ifndef EXEC_CUTS_H
#define EXEC_CUTS_H

#include "exec/task.h"

/* Sets the `cuts` and `for_cores` of a task that has been prepared. */
void cuts_choose(task *self);

#endif
