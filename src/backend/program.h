/* A source compiled for one device, through a cache on disk. The device owns it. */
#ifndef BACKEND_PROGRAM_H
#define BACKEND_PROGRAM_H

#include "runtime/device.h"

typedef struct program program;

typedef struct {
    void *handle;
    uint32_t largest_team;
} kernel;

/* Compiles it, unless that has been done or has failed before. A worker must not call this, as it takes seconds. */
program *program_get(device *on, const char *source, vsp_error **error);
bool program_is_cached(const device *on, const char *source);
/* Only the device's workers may call this. */
const kernel *program_kernel(program *self, const char *name, vsp_error **error);

#endif
