/* What graphs need of modules.c. A launch is checked and takes its arguments' values, and is then given to a stream,
 * which frees it. */
#ifndef STAND_IN_LAUNCHES_H
#define STAND_IN_LAUNCHES_H

#include "kernels.h"

cudaError_t launch_bind(const CUDA_KERNEL_NODE_PARAMS *how, launch **made);
launch *launch_copy(const launch *original);
cudaError_t launch_push(launch *self, stream *queue);

#endif
