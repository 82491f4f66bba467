/* A libonnxruntime that seems to have the CUDA provider, for the CUDA stand-in. It hands everything to the real library
 * at REAL_LIBRARY, which runs on the CPU. What lies on a device is copied from there and back, on the stream that the
 * provider was given, so the stand-in checks each address and its order. With PROVIDER_IS_BROKEN set it lacks cuDNN. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

enum {
    TO_DEVICE = 1,
    TO_HOST = 2,
    MOST_VALUES = 32
};

int cudaGetDevice(int *device);
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream);
int cudaStreamSynchronize(void *stream);

struct OrtCUDAProviderOptionsV2 {
    int device;
    void *stream;
};

static const OrtApi *real;
static OrtApi api;
static OrtApiBase base;
static void *streams[8];

static void check(const OrtStatus *status)
{
    if (status)
        abort();
}

static OrtStatus *list_providers(char ***names, int *count)
{
    static char *all[] = {"CUDAExecutionProvider", "CPUExecutionProvider"};

    *names = all;
    *count = 2;
    return NULL;
}

static OrtStatus *release_providers(__attribute__((unused)) char **names, __attribute__((unused)) int count)
{
    return NULL;
}

static OrtStatus *current_device(int *device)
{
    return cudaGetDevice(device) ? real->CreateStatus(ORT_FAIL, "no device") : NULL;
}

static OrtStatus *create_options(OrtCUDAProviderOptionsV2 **made)
{
    *made = calloc(1, sizeof **made);
    return NULL;
}

static void release_options(OrtCUDAProviderOptionsV2 *options)
{
    free(options);
}

static OrtStatus *set_texts(OrtCUDAProviderOptionsV2 *options, const char *const *keys, const char *const *values,
                            size_t count)
{
    *options = (OrtCUDAProviderOptionsV2){0};
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(keys[i], "device_id"))
            options->device = (int)strtol(values[i], NULL, 10);
    }
    return NULL;
}

static OrtStatus *set_pointer(OrtCUDAProviderOptionsV2 *options, const char *key, void *value)
{
    if (!strcmp(key, "user_compute_stream"))
        options->stream = value;
    return NULL;
}

static OrtStatus *add_provider(__attribute__((unused)) OrtSessionOptions *to, const OrtCUDAProviderOptionsV2 *options)
{
    if (getenv("PROVIDER_IS_BROKEN"))
        return real->CreateStatus(ORT_FAIL, "libcudnn.so.9: cannot open shared object file");
    streams[options->device] = options->stream;
    return NULL;
}

/* A tensor on the host that is like one on a device, or NULL for any other value. */
static OrtValue *twin_of(const OrtValue *value)
{
    OrtMemoryInfoDeviceType kind = OrtMemoryInfoDeviceType_CPU;
    const OrtMemoryInfo *memory = NULL;
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType element;
    OrtAllocator *allocator;
    OrtValue *twin;
    int64_t shape[8];
    size_t rank;

    if (value && !real->GetTensorMemoryInfo(value, &memory))
        real->MemoryInfoGetDeviceType(memory, &kind);
    if (kind != OrtMemoryInfoDeviceType_GPU)
        return NULL;
    check(real->GetTensorTypeAndShape(value, &info));
    check(real->GetTensorElementType(info, &element));
    check(real->GetDimensionsCount(info, &rank));
    check(real->GetDimensions(info, shape, rank));
    check(real->GetAllocatorWithDefaultOptions(&allocator));
    check(real->CreateTensorAsOrtValue(allocator, shape, rank, element, &twin));
    real->ReleaseTensorTypeAndShapeInfo(info);
    return twin;
}

static void copy(const OrtValue *to, const OrtValue *from, int kind)
{
    const OrtMemoryInfo *memory;
    void *target, *source;
    size_t size;
    int device;

    check(real->GetTensorMemoryInfo(kind == TO_HOST ? from : to, &memory));
    check(real->MemoryInfoGetId(memory, &device));
    check(real->GetTensorMutableData((OrtValue *)to, &target));
    check(real->GetTensorMutableData((OrtValue *)from, &source));
    check(real->GetTensorSizeInBytes(from, &size));
    if (!streams[device] || (size && cudaMemcpyAsync(target, source, size, kind, streams[device])) ||
        (kind == TO_HOST && cudaStreamSynchronize(streams[device])))
        abort();
}

static OrtStatus *run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
                      const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
                      size_t output_count, OrtValue **outputs)
{
    OrtValue *twins[2 * MOST_VALUES] = {NULL}, *made[MOST_VALUES];
    const OrtValue *given[MOST_VALUES];

    for (size_t i = 0; i < input_count; i++) {
        twins[i] = twin_of(inputs[i]);
        given[i] = twins[i] ? twins[i] : inputs[i];
        if (twins[i])
            copy(twins[i], inputs[i], TO_HOST);
    }
    for (size_t i = 0; i < output_count; i++) {
        twins[input_count + i] = twin_of(outputs[i]);
        made[i] = twins[input_count + i] ? twins[input_count + i] : outputs[i];
    }

    OrtStatus *status = real->Run(session, options, input_names, given, input_count, output_names, output_count, made);
    for (size_t i = 0; !status && i < output_count; i++) {
        if (twins[input_count + i])
            copy(outputs[i], made[i], TO_DEVICE);
        else
            outputs[i] = made[i];
    }
    for (size_t i = 0; i < input_count + output_count; i++)
        real->ReleaseValue(twins[i]);
    return status;
}

static const OrtApi *get_api(__attribute__((unused)) uint32_t version)
{
    return &api;
}

const OrtApiBase *OrtGetApiBase(void)
{
    const OrtApiBase *(*real_base)(void) = dlsym(dlopen(getenv("REAL_LIBRARY"), RTLD_NOW), "OrtGetApiBase");

    real = real_base()->GetApi(ORT_API_VERSION);
    api = *real;
    api.GetAvailableProviders = list_providers;
    api.ReleaseAvailableProviders = release_providers;
    api.GetCurrentGpuDeviceId = current_device;
    api.CreateCUDAProviderOptions = create_options;
    api.ReleaseCUDAProviderOptions = release_options;
    api.UpdateCUDAProviderOptions = set_texts;
    api.UpdateCUDAProviderOptionsWithValue = set_pointer;
    api.SessionOptionsAppendExecutionProvider_CUDA_V2 = add_provider;
    api.Run = run;
    base = (OrtApiBase){get_api, real_base()->GetVersionString};
    return &base;
}
