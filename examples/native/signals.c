/* Two factories that use no portable kernel. */
#include <starpu.h>

#include <vesper.h>
#include <vesper/native.h>

VSP_TABLE(sample, (int32_t, adc), (int32_t, pedestal));
VSP_TABLE(signal, (float, volts));
VSP_TABLE(limited, (float, volts), (uint8_t, clipped));

/* Host code for the CPU, and kernels.cu for CUDA. */

VSP_CPU_STEP(convert_on_cpu, IN(sample, samples), OUT_LIKE(signal, signals, samples), PARAM(float, gain, 1))
{
    VSP_FOR_ROWS(i, samples)
        signals.volts[i] = gain * (float)(samples.adc[i] - samples.pedestal[i]);
}

#ifdef STARPU_USE_CUDA
bool convert_on_cuda(vsp_native *call, vsp_error **error);
VSP_FACTORY(convert, NATIVE_CPU(convert_on_cpu), NATIVE_CUDA(convert_on_cuda));
#else
VSP_FACTORY(convert, NATIVE_CPU(convert_on_cpu));
#endif

/* The codelet of clip.c, which knows nothing of Vesper. Its buffers are the three columns, in this order. */

extern struct starpu_codelet clip_codelet;
int clip_load(void);
void clip_unload(void *unused);

static bool set_up(vsp_setup *setup, vsp_error **error)
{
    if (clip_load() != 0)
        return vsp_error_set(error, VSP_ERROR_DEVICE, "its OpenCL program doesn't compile.");
    vsp_setup_keep(setup, NULL, clip_unload);
    return true;
}

VSP_FACTORY(clip, IN(signal, signals), OUT_LIKE(limited, limited, signals), PARAM(float, limit, REQUIRED),
            STARPU_CODELET(clip_codelet), SETUP(set_up));
