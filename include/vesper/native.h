/* Native code for a device, in place of a factory's kernels: NATIVE_CUDA(function) and NATIVE_OPENCL(function).
 *
 * The function runs on the device's worker, enqueues its work and returns without waiting. Vesper has filled the
 * offsets of each output whose size it knows. For an emitted output the function writes all the offsets, the last being
 * the true number of rows, and the rows that fit the capacity. If they didn't all fit it is called again with more. */
#ifndef VESPER_NATIVE_H
#define VESPER_NATIVE_H

#include <vesper/device.h>

VSP_BEGIN_DECLS

typedef struct vsp_native vsp_native;
typedef bool (*vsp_native_function)(vsp_native *call, vsp_error **error);

/* `buffer` is a cl_mem, or a CUDA device pointer. It is NULL for a name that the factory doesn't have. */
typedef struct vsp_address {
    void *buffer;
    uint64_t offset; /* in bytes */
} vsp_address;

#define VSP_CUDA_POINTER(type, address) ((type *)((char *)(address).buffer + (address).offset))

/* The device's cudaStream_t or cl_command_queue, which is the same for the whole job. */
VSP_API void *vsp_native_queue(const vsp_native *call);
VSP_API const vsp_device *vsp_native_device(const vsp_native *call);
VSP_API const vsp_params *vsp_native_params(const vsp_native *call);
VSP_API void *vsp_native_state(const vsp_native *call);
VSP_API uint32_t vsp_native_events(const vsp_native *call);

/* `table` is a declared name, or "NAME[2]" within a list. An emitted output gives its capacity. */
VSP_API uint32_t vsp_native_rows(const vsp_native *call, const char *table);
VSP_API vsp_address vsp_native_offsets(const vsp_native *call, const char *table);
VSP_API vsp_address vsp_native_column(const vsp_native *call, const char *table, const char *column);

VSP_END_DECLS

#endif
