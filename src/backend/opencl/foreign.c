#include "backend/foreign.h"

#ifdef HAVE_OPENCL

static bool check(cl_int status, const char *what, vsp_error **error)
{
    return status == CL_SUCCESS ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "the array's %s: %s", what, starpu_opencl_error_string(status));
}

static bool wait_for(void *event, vsp_error **error)
{
    return check(clWaitForEvents(1, event), "event has failed", error);
}

/* NULL if it is no buffer. */
static cl_context context_of(const void *buffer)
{
    cl_context context = NULL;

    clGetMemObjectInfo((cl_mem)buffer, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    return context;
}

static bool is_on(const device *on, int64_t id G_GNUC_UNUSED, const void *buffer)
{
    cl_context own;

    starpu_opencl_get_context(on->id, &own);
    return own == context_of(buffer);
}

static bool read_bytes(int64_t id G_GNUC_UNUSED, void *to, vsp_address from, size_t size, vsp_error **error)
{
    cl_context context = context_of(from.buffer);
    size_t bytes = 0;
    cl_int status = clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &bytes);
    g_autofree cl_device_id *devices = g_malloc0(bytes + sizeof(cl_device_id));

    status = status ? status : clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, devices, NULL);

    cl_command_queue queue = status ? NULL : clCreateCommandQueue(context, *devices, 0, &status);
    if (queue) {
        status = clEnqueueReadBuffer(queue, from.buffer, CL_TRUE, from.offset, size, to, 0, NULL, NULL);
        clReleaseCommandQueue(queue);
    }
    return check(status, "buffer can't be read", error);
}

const foreign_memory opencl_foreign_memory = {wait_for, is_on, read_bytes};

#else

const foreign_memory opencl_foreign_memory;

#endif
