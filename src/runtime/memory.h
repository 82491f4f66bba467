/* Where the pool gets each node's memory. That of a CUDA device, and the host's pinned memory, come in slabs. */
#ifndef RUNTIME_MEMORY_H
#define RUNTIME_MEMORY_H

#include "runtime/device.h"

/* Once the devices are open. They must stay so until the pool has been drained. */
void memory_start(const device *devices, unsigned count);

#endif
