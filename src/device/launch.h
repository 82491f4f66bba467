/* Running a recipe on a device: everything is enqueued at once, and the host looks at the result once. */
#ifndef DEVICE_LAUNCH_H
#define DEVICE_LAUNCH_H

#include "device/program.h"
#include "device/recipe.h"

/* A recipe with its compiled kernels, and with what its tasks so far have needed. */
typedef struct {
    const recipe *recipe;
    program *kernels[MOST_DEVICES], *library[MOST_DEVICES];
    _Atomic float *yields; /* for each emitted table, its rows an iteration */
    atomic_uint rounds;
} device_recipe;

device_recipe *device_recipe_new(const recipe *steps);
void device_recipe_free(device_recipe *self);
/* Takes seconds, unless the kernels are cached. */
bool device_recipe_compile(device_recipe *self, device *on, vsp_error **error);

/* A task's scratch is one more buffer, its arena. */
const layout *arena_layout(void);

/* Raises what is planned for the outputs and the arena to what this device needs. False if it can't hold that. */
bool launch_plan(device_recipe *steps, const device *on, const work *attempt, vsp_table *arena, vsp_error **error);

typedef struct launch launch;

typedef enum {
    LAUNCH_DONE,
    LAUNCH_AGAIN,   /* with more room or more rounds, or for the message of `report` */
    LAUNCH_FAILED,  /* as it would anywhere */
    LAUNCH_REFUSED, /* by this device */
} launch_outcome;

/* On the device's worker. `report` is an event whose failure is to be explained, or VSP_NONE. */
launch *launch_start(device_recipe *steps, const device *on, work *attempt, replica *arena, uint32_t report);
/* Once the device has done it all. Frees the launch. The last two outcomes set the work's error. */
launch_outcome launch_finish(launch *self, uint32_t *report);

#endif
