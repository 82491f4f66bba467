/* Memory and events that the program has made on a device, which needn't be one of the runtime's. Any thread may call
 * these operations. */
#ifndef BACKEND_FOREIGN_H
#define BACKEND_FOREIGN_H

#include "runtime/device.h"

typedef struct {
    /* Waits for the cudaEvent_t or cl_event that `event` points to. */
    bool (*wait)(void *event, vsp_error **error);
    /* Whether that device can use the buffer. `id` is CUDA's number of the one that has it. */
    bool (*is_on)(const device *on, int64_t id, const void *buffer);
    /* Copies to the host, and waits for that. */
    bool (*read)(int64_t id, void *to, vsp_address from, size_t size, vsp_error **error);
} foreign_memory;

/* The functions are NULL where Vesper was built without that kind. */
extern const foreign_memory cuda_foreign_memory, opencl_foreign_memory;

#endif
