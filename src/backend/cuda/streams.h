/* The CUDA back end's operations on streams, as runtime/device.h describes them. Each worker has StarPU's stream, and
 * native code has one more for the whole device. */
#ifndef BACKEND_CUDA_STREAMS_H
#define BACKEND_CUDA_STREAMS_H

#include "runtime/device.h"

/* These three need the device to be current. */
bool streams_open(device *self, vsp_error **error);
void streams_close(device *self);
bool streams_are_busy(const device *self);

void *streams_for_native_code(const device *self);
void streams_join(const device *self, vsp_error **error);
void streams_record(const device *self);
void streams_flush(const device *self);
bool streams_launch(const device *self, void *kernel, const launch_argument *arguments, size_t count, grid shape,
                    vsp_error **error);
bool streams_write(const device *self, vsp_address to, const void *from, size_t size, vsp_error **error);
bool streams_read(const device *self, void *to, vsp_address from, size_t size, vsp_error **error);
bool streams_copy(const device *self, vsp_address to, vsp_address from, size_t size, vsp_error **error);

void *streams_mark(const device *self);
uint64_t streams_between(void *earlier, void *later);
void streams_drop_mark(void *mark);

#endif
