/* inference/ is the module with the factory `onnx`, on ONNX Runtime's C API and Vesper's public headers.
 *
 *   ort        the library, its sessions and its tensors
 *   signature  how a model's tensors are made of rows, and become columns
 *   model      a loaded model, and the trial that it must pass
 *   network    one section's models, as its condition changes
 *   cpu, gpu   a batch on each kind of device, which is packed with convert, or by the small models of graph
 *   factory    the type, and the format of its payloads */
#ifndef INFERENCE_ORT_H
#define INFERENCE_ORT_H

#include <glib.h>
#include <onnxruntime_c_api.h>
#include <vesper/table.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_error, vsp_error_free)

/* They are set by ort_start(), and last for good. */
extern const OrtApi *ort;
extern OrtEnv *ort_environment;
extern OrtAllocator *ort_allocator;
extern OrtMemoryInfo *ort_host_memory;

/* Comes before any other use of the library. Thread-safe. */
bool ort_start(vsp_error **error);
/* Takes the status of a call, and makes a VSP_ERROR_DATA of a failure. */
bool ort_check(OrtStatus *status, vsp_error **error);
bool ort_has_cuda(void);

/* Options for a session that starts no thread. With a `stream` it runs there, on the current CUDA device. */
OrtSessionOptions *ort_options_new(void *stream, vsp_error **error);
static inline void ort_options_free(OrtSessionOptions *self)
{
    ort->ReleaseSessionOptions(self);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OrtSessionOptions, ort_options_free)

/* 0 for an element that no column can hold. A truth value is a VSP_UINT8. */
vsp_type ort_column_type(ONNXTensorElementDataType element);
const char *ort_element_name(ONNXTensorElementDataType element);

/* The inputs or the outputs of one run of a session. */
typedef struct {
    GPtrArray *names, *values;
} ort_values;

ort_values ort_values_new(void);
void ort_values_clear(ort_values *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ort_values, ort_values_clear)
/* Adds a tensor that lies at `data`. The name and the data must outlast the run. */
bool ort_values_wrap(ort_values *self, const char *name, const OrtMemoryInfo *memory, void *data,
                     ONNXTensorElementDataType element, const int64_t *shape, size_t rank, vsp_error **error);
/* Adds an output that the run allocates on the host. */
void ort_values_ask(ort_values *self, const char *name);
/* `options` may be NULL. Any number of threads may run one session at once. */
bool ort_run(OrtSession *session, const OrtRunOptions *options, const ort_values *inputs, ort_values *outputs,
             vsp_error **error);

#endif
