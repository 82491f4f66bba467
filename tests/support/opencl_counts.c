/* A library for LD_PRELOAD that counts OpenCL's calls. As the process ends, it writes them to the file that
 * OPENCL_COUNTS names, as a JSON object with the names that the CUDA stand-in uses where the two have the same. */
#include "config.h"

#include <dlfcn.h>
#include <starpu.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static atomic_size_t kernels, copies, bytes, buffers, queues, waits;

/* PoCL starts a linker. */
__attribute__((constructor)) static void start(void)
{
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *path = getenv("OPENCL_COUNTS");
    FILE *file = path ? fopen(path, "w") : NULL;

    if (!file)
        return;
    fprintf(file,
            "{\"kernels\": %zu, \"copies and fills\": %zu, \"bytes over the bus\": %zu, \"buffers\": %zu, "
            "\"queues\": %zu, \"blocking calls\": %zu}\n",
            kernels, copies, bytes, buffers, queues, waits);
    fclose(file);
}

#ifdef HAVE_OPENCL
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#define WAIT_LIST cl_uint count, const cl_event *after, cl_event *event

EXPORT cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                                     const size_t *threads, const size_t *team, WAIT_LIST)
{
    kernels++;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, threads, team, count, after, event);
}

static void count_transfer(size_t size, cl_bool blocking)
{
    copies++;
    bytes += size;
    waits += blocking != CL_FALSE;
}

EXPORT cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                                   const void *from, WAIT_LIST)
{
    count_transfer(size, blocking);
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset, size, from, count, after, event);
}

EXPORT cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                                  void *to, WAIT_LIST)
{
    count_transfer(size, blocking);
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, to, count, after, event);
}

EXPORT cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                                  size_t size, WAIT_LIST)
{
    copies++;
    return REAL(clEnqueueCopyBuffer)(queue, from, to, from_offset, to_offset, size, count, after, event);
}

EXPORT cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                                  size_t offset, size_t size, WAIT_LIST)
{
    copies++;
    return REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_size, offset, size, count, after, event);
}

EXPORT cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    buffers++;
    return REAL(clCreateBuffer)(context, flags, size, host, status);
}

EXPORT cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                             cl_command_queue_properties properties, cl_int *status)
{
    queues++;
    return REAL(clCreateCommandQueue)(context, device, properties, status);
}

EXPORT cl_int clFinish(cl_command_queue queue)
{
    waits++;
    return REAL(clFinish)(queue);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#endif
