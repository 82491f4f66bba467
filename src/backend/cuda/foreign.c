#include "backend/foreign.h"

#include "backend/cuda/driver.h"

#ifdef HAVE_CUDA

static bool wait_for(void *event, vsp_error **error)
{
    g_auto(kept_context) callers = context_keep();

    return cuda_check(cudaEventSynchronize(*(cudaEvent_t *)event), "cudaEventSynchronize", error);
}

static bool is_on(const device *on, int64_t id, const void *buffer G_GNUC_UNUSED)
{
    return on->id == id;
}

static bool read_bytes(int64_t id, void *to, vsp_address from, size_t size, vsp_error **error)
{
    g_auto(kept_context) callers = context_keep();

    return cuda_check(cudaSetDevice((int)id), "cudaSetDevice", error) &&
           cuda_check(cudaMemcpy(to, VSP_CUDA_POINTER(char, from), size, cudaMemcpyDeviceToHost), "cudaMemcpy", error);
}

const foreign_memory cuda_foreign_memory = {wait_for, is_on, read_bytes};

#else

const foreign_memory cuda_foreign_memory;

#endif
