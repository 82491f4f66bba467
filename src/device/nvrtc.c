/* NVRTC, loaded when a kernel is first compiled for CUDA, since it is large. */
#include "device/device.h"

#ifdef HAVE_CUDA

#include <cuda.h>
#include <gmodule.h>
#include <nvrtc.h>

/* clang-format off */
#define NVRTC_CALLS(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
    X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
/* clang-format on */
#define MEMBER(name) __typeof__(name) *(name);
#define LOOK_UP(name) &&g_module_symbol(library, #name, (void **)&nvrtc.name)

static struct {
    NVRTC_CALLS(MEMBER)
    char version[32];
} nvrtc;

/* Returns why it failed, or NULL. */
static void *load(void *data G_GNUC_UNUSED)
{
    const char *home = g_getenv("CUDA_HOME");
    g_autofree char *name = g_strdup_printf("libnvrtc.so.%d", CUDA_VERSION / 1000);
    g_autofree char *chosen = g_build_filename(home ? home : "/usr/local/cuda", "lib64", name, NULL);
    g_autofree char *configured = g_build_filename(CUDA_LIBDIR, name, NULL);
    const char *const places[] = {name, chosen, configured};
    GModule *library = NULL;
    int major = 0, minor = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(places) && !library; i++)
        library = g_module_open(places[i], G_MODULE_BIND_LOCAL);
    if (!(library NVRTC_CALLS(LOOK_UP)))
        return g_strdup(g_module_error());
    g_module_make_resident(library);
    nvrtc.nvrtcVersion(&major, &minor);
    g_snprintf(nvrtc.version, sizeof nvrtc.version, "%d.%d", major, minor);
    return NULL;
}

const char *nvrtc_version(vsp_error **error)
{
    static GOnce once = G_ONCE_INIT;
    const char *problem = g_once(&once, load, NULL);

    if (!problem)
        return nvrtc.version;
    vsp_error_set(error, VSP_ERROR_DEVICE, "can't load NVRTC. Set CUDA_HOME to the CUDA toolkit. (%s)", problem);
    return NULL;
}

static GBytes *take_cubin(nvrtcProgram program, const char *architecture, vsp_error **error)
{
    size_t size = 0;

    nvrtc.nvrtcGetCUBINSize(program, &size);
    g_autofree char *cubin = g_malloc(size + 1);
    if (size && nvrtc.nvrtcGetCUBIN(program, cubin) == NVRTC_SUCCESS)
        return g_bytes_new_take(g_steal_pointer(&cubin), size);
    vsp_error_set(error, VSP_ERROR_DEVICE, "NVRTC made no cubin for \"%s\". Name a real architecture, such as sm_90.",
                  architecture);
    return NULL;
}

GBytes *nvrtc_compile(const char *source, const char *architecture, vsp_error **error)
{
    g_autofree char *target = g_strconcat("--gpu-architecture=", architecture, NULL);
    const char *const options[] = {target, "--device-as-default-execution-space", "--fmad=false", "--disable-warnings"};
    nvrtcProgram program = NULL;
    GBytes *cubin = NULL;
    size_t size = 0;

    if (!nvrtc_version(error))
        return NULL;
    nvrtcResult status = nvrtc.nvrtcCreateProgram(&program, source, "vesper", 0, NULL, NULL);
    if (status != NVRTC_SUCCESS) {
        vsp_error_set(error, VSP_ERROR_DEVICE, "NVRTC failed: %s.", nvrtc.nvrtcGetErrorString(status));
        return NULL;
    }
    if (nvrtc.nvrtcCompileProgram(program, G_N_ELEMENTS(options), options) == NVRTC_SUCCESS) {
        cubin = take_cubin(program, architecture, error);
    } else {
        nvrtc.nvrtcGetProgramLogSize(program, &size);
        g_autofree char *log = g_malloc0(size + 1);
        nvrtc.nvrtcGetProgramLog(program, log);
        vsp_error_set(error, VSP_ERROR_DEVICE, "NVRTC says:\n%s", g_strstrip(log));
    }
    nvrtc.nvrtcDestroyProgram(&program);
    return cubin;
}

#else

const char *nvrtc_version(vsp_error **error)
{
    vsp_error_set(error, VSP_ERROR_USAGE, "this Vesper was built without cuda.");
    return NULL;
}

GBytes *nvrtc_compile(const char *source G_GNUC_UNUSED, const char *architecture G_GNUC_UNUSED, vsp_error **error)
{
    nvrtc_version(error);
    return NULL;
}

#endif
