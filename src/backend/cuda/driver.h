/* CUDA's driver. Its library is loaded when there is a device, so that Vesper runs where there is none. */
#ifndef BACKEND_CUDA_DRIVER_H
#define BACKEND_CUDA_DRIVER_H

#include "base/base.h"

#ifdef HAVE_CUDA

#include <cuda.h>
#include <cuda_runtime_api.h>

/* clang-format off */
#define DRIVER_CALLS(X) \
    X(cuGetErrorString) X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) \
    X(cuFuncGetAttribute) X(cuLaunchKernel) X(cuCtxGetCurrent) X(cuCtxSetCurrent)
#define GRAPH_CALLS(X) \
    X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphAddEventRecordNode) \
    X(cuGraphInstantiateWithFlags) X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams) \
    X(cuGraphExecEventRecordNodeSetEvent) X(cuGraphLaunch)
/* clang-format on */
#define DRIVER_MEMBER(name) __typeof__(name) *(name);

typedef struct {
    DRIVER_CALLS(DRIVER_MEMBER)
    GRAPH_CALLS(DRIVER_MEMBER)
    bool has_graphs;
    /* Since CUDA 12.4. */
    CUresult (*cuFuncGetParamInfo)(CUfunction function, size_t index, size_t *offset, size_t *size);
} driver_calls;

extern driver_calls cuda_driver;

bool cuda_load_driver(vsp_error **error);
/* These two return whether the call of that name has succeeded. */
bool cuda_check(cudaError_t status, const char *call, vsp_error **error);
bool cuda_check_driver(CUresult status, const char *call, vsp_error **error);

#endif
#endif
