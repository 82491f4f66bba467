#include "inference/ort.h"

#include <onnxruntime_session_options_config_keys.h>

const OrtApi *ort;
OrtEnv *ort_environment;
OrtAllocator *ort_allocator;
OrtMemoryInfo *ort_host_memory;

bool ort_check(OrtStatus *status, vsp_error **error)
{
    if (!status)
        return true;

    g_autofree char *message = g_strdelimit(g_strdup(ort->GetErrorMessage(status)), "\n", ' ');
    ort->ReleaseStatus(status);
    return vsp_error_set(error, VSP_ERROR_DATA, "ONNX Runtime says: %s", g_strstrip(message));
}

/* Whatever is an error also comes back from its call. */
static void log_message(void *data G_GNUC_UNUSED, OrtLoggingLevel severity G_GNUC_UNUSED,
                        const char *category G_GNUC_UNUSED, const char *session G_GNUC_UNUSED,
                        const char *place G_GNUC_UNUSED, const char *message)
{
    vsp_log(VSP_LOG_VERBOSE, "ONNX Runtime: %s", message);
}

bool ort_start(vsp_error **error)
{
    static GMutex lock;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (ort_host_memory)
        return true;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!ort)
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "ONNX Runtime %s is older than the 1.%d that Vesper needs.",
                             OrtGetApiBase()->GetVersionString(), ORT_API_VERSION);
    return ort_check(
               ort->CreateEnvWithCustomLogger(log_message, NULL, ORT_LOGGING_LEVEL_WARNING, "vesper", &ort_environment),
               error) &&
           ort_check(ort->GetAllocatorWithDefaultOptions(&ort_allocator), error) &&
           ort_check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &ort_host_memory), error);
}

bool ort_has_cuda(void)
{
    char **names;
    int count;
    bool found = false;

    if (!ort_start(NULL) || !ort_check(ort->GetAvailableProviders(&names, &count), NULL))
        return false;
    for (int i = 0; i < count; i++)
        found |= g_str_equal(names[i], "CUDAExecutionProvider");
    return ort_check(ort->ReleaseAvailableProviders(names, count), NULL) && found;
}

/* TF32 would round each product to ten bits, and a search for the best convolution would start again with each size of
 * batch. Setting the text options comes first, since that resets the stream. */
static bool add_cuda(OrtSessionOptions *options, void *stream, vsp_error **error)
{
    static const char *const keys[] = {"device_id", "use_tf32", "cudnn_conv_algo_search"};
    OrtCUDAProviderOptionsV2 *cuda;
    int device;

    if (!ort_check(ort->GetCurrentGpuDeviceId(&device), error) ||
        !ort_check(ort->CreateCUDAProviderOptions(&cuda), error))
        return false;

    g_autofree char *number = g_strdup_printf("%d", device);
    const char *const values[] = {number, "0", "HEURISTIC"};
    const bool is_added =
        ort_check(ort->UpdateCUDAProviderOptions(cuda, keys, values, G_N_ELEMENTS(keys)), error) &&
        ort_check(ort->UpdateCUDAProviderOptionsWithValue(cuda, "user_compute_stream", stream), error) &&
        ort_check(ort->SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda), error);
    ort->ReleaseCUDAProviderOptions(cuda);
    return is_added;
}

/* The library would keep a plan of memory for each size of batch that it has ever seen. And it would look for weights
 * in other files from the current folder, whose bytes no provenance has, so it is given a folder that can't exist. */
OrtSessionOptions *ort_options_new(void *stream, vsp_error **error)
{
    g_autoptr(OrtSessionOptions) self = NULL;
    const bool is_made =
        ort_check(ort->CreateSessionOptions(&self), error) && ort_check(ort->SetIntraOpNumThreads(self, 1), error) &&
        ort_check(ort->SetInterOpNumThreads(self, 1), error) && ort_check(ort->DisableMemPattern(self), error) &&
        ort_check(ort->SetDeterministicCompute(self, true), error) &&
        ort_check(
            ort->AddSessionConfigEntry(self, kOrtSessionOptionsModelExternalInitializersFileFolderPath, "/dev/null"),
            error) &&
        (!stream || add_cuda(self, stream, error));

    return is_made ? g_steal_pointer(&self) : NULL;
}

static const struct {
    const char *name;
    vsp_type type;
} elements[] = {
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT] = {"float", VSP_FLOAT},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE] = {"double", VSP_DOUBLE},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8] = {"int8", VSP_INT8},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8] = {"uint8", VSP_UINT8},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16] = {"int16", VSP_INT16},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16] = {"uint16", VSP_UINT16},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32] = {"int32", VSP_INT32},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32] = {"uint32", VSP_UINT32},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64] = {"int64", VSP_INT64},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64] = {"uint64", VSP_UINT64},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL] = {"bool", VSP_UINT8},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING] = {"string"},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16] = {"float16"},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16] = {"bfloat16"},
};

vsp_type ort_column_type(ONNXTensorElementDataType element)
{
    return element < G_N_ELEMENTS(elements) ? elements[element].type : 0;
}

const char *ort_element_name(ONNXTensorElementDataType element)
{
    return element < G_N_ELEMENTS(elements) && elements[element].name ? elements[element].name : "another type";
}

static void release_value(void *value)
{
    ort->ReleaseValue(value);
}

ort_values ort_values_new(void)
{
    return (ort_values){g_ptr_array_new(), g_ptr_array_new_with_free_func(release_value)};
}

void ort_values_clear(ort_values *self)
{
    g_ptr_array_unref(self->names);
    g_ptr_array_unref(self->values);
}

void ort_values_ask(ort_values *self, const char *name)
{
    g_ptr_array_add(self->names, (char *)name);
    g_ptr_array_add(self->values, NULL);
}

bool ort_values_wrap(ort_values *self, const char *name, const OrtMemoryInfo *memory, void *data,
                     ONNXTensorElementDataType element, const int64_t *shape, size_t rank, vsp_error **error)
{
    size_t size = vsp_type_size(ort_column_type(element));

    for (size_t i = 0; i < rank; i++)
        size *= (size_t)shape[i];
    ort_values_ask(self, name);
    return ort_check(ort->CreateTensorWithDataAsOrtValue(memory, data, size, shape, rank, element,
                                                         (OrtValue **)&self->values->pdata[self->values->len - 1]),
                     error);
}

bool ort_run(OrtSession *session, const OrtRunOptions *options, const ort_values *inputs, ort_values *outputs,
             vsp_error **error)
{
    return ort_check(ort->Run(session, options, (const char *const *)inputs->names->pdata,
                              (const OrtValue *const *)inputs->values->pdata, inputs->values->len,
                              (const char *const *)outputs->names->pdata, outputs->names->len,
                              (OrtValue **)outputs->values->pdata),
                     error);
}
