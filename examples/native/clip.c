/* A plain StarPU codelet: it limits a vector, and flags what was over the limit. */
#include <starpu.h>

static void clip_on_cpu(void *buffers[], void *packed)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr): StarPU keeps addresses as integers */
    const float *in = (const float *)STARPU_VECTOR_GET_PTR(buffers[0]);
    float *out = (float *)STARPU_VECTOR_GET_PTR(buffers[1]), limit;
    uint8_t *over = (uint8_t *)STARPU_VECTOR_GET_PTR(buffers[2]);
    /* NOLINTEND(performance-no-int-to-ptr) */

    starpu_codelet_unpack_args(packed, &limit);
    for (size_t i = 0; i < STARPU_VECTOR_GET_NX(buffers[0]); i++) {
        over[i] = in[i] > limit;
        out[i] = over[i] ? limit : in[i];
    }
}

#ifdef STARPU_USE_OPENCL
static struct starpu_opencl_program program;

static void clip_on_opencl(void *buffers[], void *packed)
{
    size_t count = STARPU_VECTOR_GET_NX(buffers[0]);
    cl_command_queue queue;
    cl_kernel kernel;
    float limit;

    if (!count)
        return;
    starpu_codelet_unpack_args(packed, &limit);
    starpu_opencl_load_kernel(&kernel, &queue, &program, "clip", starpu_worker_get_devid(starpu_worker_get_id()));
    for (cl_uint i = 0; i < 3; i++)
        clSetKernelArg(kernel, i, sizeof(cl_mem), &(uintptr_t){STARPU_VECTOR_GET_DEV_HANDLE(buffers[i])});
    clSetKernelArg(kernel, 3, sizeof limit, &limit);
    cl_int status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
    if (status != CL_SUCCESS)
        STARPU_OPENCL_REPORT_ERROR(status);
    starpu_opencl_release_kernel(kernel);
}
#endif

int clip_load(void)
{
#ifdef STARPU_USE_OPENCL
    if (starpu_opencl_worker_get_count())
        return starpu_opencl_load_opencl_from_string(
            "__kernel void clip(__global const float *in, __global float *out, __global uchar *over, float limit)"
            "{ size_t i = get_global_id(0); over[i] = in[i] > limit; out[i] = fmin(in[i], limit); }",
            &program, NULL);
#endif
    return 0;
}

void clip_unload(void *unused)
{
    (void)unused;
#ifdef STARPU_USE_OPENCL
    if (starpu_opencl_worker_get_count())
        starpu_opencl_unload_opencl(&program);
#endif
}

void clip_on_cuda(void *buffers[], void *packed);

struct starpu_codelet clip_codelet = {
    .name = "clip",
    .cpu_funcs = {clip_on_cpu},
#ifdef STARPU_USE_OPENCL
    .opencl_funcs = {clip_on_opencl},
    .opencl_flags = {STARPU_OPENCL_ASYNC},
#endif
#ifdef STARPU_USE_CUDA
    .cuda_funcs = {clip_on_cuda},
    .cuda_flags = {STARPU_CUDA_ASYNC},
#endif
    .nbuffers = 3,
    .modes = {STARPU_R, STARPU_W, STARPU_W},
};
