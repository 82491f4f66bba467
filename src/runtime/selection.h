/* Choosing the devices that get workers, before StarPU starts. No other device is ever opened. */
#ifndef RUNTIME_SELECTION_H
#define RUNTIME_SELECTION_H

#include "runtime/device.h"
#include "runtime/launcher.h"

typedef struct {
    int workers[KIND_COUNT];       /* -1 asks for the numbered devices, and for the rest if `takes_others` */
    uint32_t numbered[KIND_COUNT]; /* a bit for each device that the job names, as in "cuda1". These come first */
    bool takes_others[KIND_COUNT];
    bool wants_opencl; /* even if the only such device is the CPU, or a GPU that CUDA drives too */
} device_wish;

#define ANY_DEVICES ((device_wish){{-1, -1, -1}, {0}, {true, true, true}})

typedef struct {
    const backend *backend; /* NULL if Vesper was built without it */
    unsigned count;
    unsigned ids[MOST_DEVICES];     /* as StarPU counts them */
    unsigned numbers[MOST_DEVICES]; /* as in "cuda1" */
    char *left_out;                 /* if a device is missing, why, and what to do about it */
} chosen_devices;

typedef struct {
    chosen_devices of[KIND_COUNT]; /* the CPU's lists no device */
    bool is_narrowed;              /* a device stays closed because the job says where it is to run */
    char *key;                     /* differs whenever StarPU's measurements of the buses would */
} selection;

/* `team` is this process's ranks, or NULL. */
bool selection_make(selection *self, const backend *const *backends, const device_wish *wish, const ranks *team,
                    vsp_error **error);
void selection_clear(selection *self);

#endif
