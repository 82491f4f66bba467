/* Both functions enqueue on the device's stream and return. */
#include <starpu.h>

#include <vesper/native.h>

static const unsigned team = 256;

static __global__ void convert(const int32_t *adc, const int32_t *pedestal, float *volts, uint32_t rows, float gain)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < rows)
        volts[i] = gain * (float)(adc[i] - pedestal[i]);
}

extern "C" bool convert_on_cuda(vsp_native *call, vsp_error **error)
{
    vsp_address adc = vsp_native_column(call, "samples", "adc"), volts = vsp_native_column(call, "signals", "volts");
    vsp_address pedestal = vsp_native_column(call, "samples", "pedestal");
    uint32_t rows = vsp_native_rows(call, "samples");

    convert<<<rows / team + 1, team, 0, (cudaStream_t)vsp_native_queue(call)>>>(
        VSP_CUDA_POINTER(int32_t, adc), VSP_CUDA_POINTER(int32_t, pedestal), VSP_CUDA_POINTER(float, volts), rows,
        (float)vsp_param_real(vsp_native_params(call), "gain"));
    cudaError_t status = cudaGetLastError();
    return status == cudaSuccess || vsp_error_set(error, VSP_ERROR_DEVICE, "%s.", cudaGetErrorString(status));
}

static __global__ void clip(const float *in, float *out, uint8_t *over, uint32_t count, float limit)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < count) {
        over[i] = in[i] > limit;
        out[i] = fminf(in[i], limit);
    }
}

extern "C" void clip_on_cuda(void *buffers[], void *packed)
{
    uint32_t count = STARPU_VECTOR_GET_NX(buffers[0]);
    float limit;

    starpu_codelet_unpack_args(packed, &limit);
    clip<<<count / team + 1, team, 0, starpu_cuda_get_local_stream()>>>(
        (const float *)STARPU_VECTOR_GET_PTR(buffers[0]), (float *)STARPU_VECTOR_GET_PTR(buffers[1]),
        (uint8_t *)STARPU_VECTOR_GET_PTR(buffers[2]), count, limit);
}
