/* A factory that is as slow as it is told to be, on the CPU and on OpenCL. It copies its input. */
#include "config.h"

#include <string.h>
#include <unistd.h>

#include <vesper.h>
#include <vesper/native.h>

VSP_TABLE(number, (int64_t, n));

VSP_CPU_STEP(on_cpu, IN(number, in), OUT_LIKE(number, out, in), PARAM(uint32_t, cpu_us, 0),
             PARAM(uint32_t, device_us, 0))
{
    (void)device_us;
    usleep(cpu_us);
    memcpy(out.n, in.n, in.rows * sizeof *in.n);
}

#ifdef HAVE_OPENCL
#include <CL/cl.h>

static bool on_opencl(vsp_native *call, vsp_error **error)
{
    const vsp_address from = vsp_native_column(call, "in", "n"), to = vsp_native_column(call, "out", "n");

    usleep((uint32_t)vsp_param_integer(vsp_native_params(call), "device_us"));
    return !clEnqueueCopyBuffer(vsp_native_queue(call), from.buffer, to.buffer, from.offset, to.offset,
                                vsp_native_rows(call, "in") * sizeof(int64_t), 0, NULL, NULL) ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "the copy failed.");
}

VSP_FACTORY(leaning, STEP(on_cpu), NATIVE_OPENCL(on_opencl));
#endif
