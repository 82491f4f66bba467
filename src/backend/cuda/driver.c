#include "backend/cuda/driver.h"

#ifdef HAVE_CUDA

#include <gmodule.h>

#include "table/pool.h"

/* cuda.h has macros for the names that have versions. */
#define LOOK_UP(name) &&g_module_symbol(library, G_STRINGIFY(name), (void **)&cuda_driver.name)

driver_calls cuda_driver;

bool cuda_check(cudaError_t status, const char *call, vsp_error **error)
{
    return status == cudaSuccess ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "%s failed: %s.", call, cudaGetErrorString(status));
}

bool cuda_check_driver(CUresult status, const char *call, vsp_error **error)
{
    const char *reason = NULL;

    if (status == CUDA_SUCCESS)
        return true;
    cuda_driver.cuGetErrorString(status, &reason);
    return vsp_error_set(error, VSP_ERROR_DEVICE, "%s failed: %s.", call, reason ? reason : "unknown error");
}

/* A thread's current context is the program's own, and CUDA's runtime changes it with the device. */
static void *save_context(void)
{
    CUcontext current = NULL;

    cuda_driver.cuCtxGetCurrent(&current);
    return current;
}

static void restore_context(void *saved)
{
    if (save_context() != saved)
        cuda_driver.cuCtxSetCurrent(saved);
}

bool cuda_load_driver(vsp_error **error)
{
    GModule *library = g_module_open("libcuda.so.1", G_MODULE_BIND_LOCAL);

    if (!(library DRIVER_CALLS(LOOK_UP)))
        return vsp_error_set(error, VSP_ERROR_DEVICE, "the CUDA driver can't be loaded: %s.", g_module_error());
    cuda_driver.has_graphs = library GRAPH_CALLS(LOOK_UP);
    g_module_symbol(library, "cuFuncGetParamInfo", (void **)&cuda_driver.cuFuncGetParamInfo);
    g_module_make_resident(library);
    pool_set_context_keeper(save_context, restore_context);
    return true;
}

#endif
