/* One model, loaded for the CPU and checked. */
#ifndef INFERENCE_MODEL_H
#define INFERENCE_MODEL_H

#include "inference/signature.h"

typedef struct {
    OrtSession *session;
    signature *signature;
} model;

/* `stream` is as for ort_options_new(). */
OrtSession *session_load(const void *bytes, size_t size, void *stream, vsp_error **error);

/* Loads it, and tries it on two small batches. That settles the outputs' shapes, and shows a model whose answer for one
 * sample depends on the others. The keys must outlive it. */
model *model_new(const void *bytes, size_t size, const packing *keys, vsp_error **error);
void model_free(model *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(model, model_free)

/* Runs it on the calling thread. `inputs` has the address of each, and `outputs` gets the values. */
bool model_run(const model *self, void *const *inputs, size_t samples, ort_values *outputs, vsp_error **error);
/* The numbers of an output, or NULL if it doesn't have those of that many samples. */
const void *output_data(const tensor *self, OrtValue *value, size_t samples, vsp_error **error);

#endif
