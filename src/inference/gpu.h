/* A batch on a CUDA device, through ONNX Runtime's provider. */
#ifndef INFERENCE_GPU_H
#define INFERENCE_GPU_H

#include <vesper/native.h>

#include "inference/signature.h"

/* A GPU doesn't check that integers fit, so it takes only inputs that hold any. */
bool suits_cuda(const signature *self);
/* The columns of the scratch table "tensors", which has a row for each sample. The caller frees the array. */
vsp_schema cuda_scratch_new(const signature *of);
/* Every failure is a VSP_ERROR_DEVICE, so that the CPU does the batch again, and names the event at fault. */
bool infer_on_cuda(vsp_native *call, vsp_error **error);

#endif
