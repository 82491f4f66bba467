/* A recipe for one kind of accelerator: its launches, its compiled kernels, and what its tasks so far have needed. */
#ifndef BACKEND_DEVICE_RECIPE_H
#define BACKEND_DEVICE_RECIPE_H

#include "backend/launch_list.h"
#include "backend/program.h"

typedef struct {
    const recipe *recipe;
    launch_list *list;
    program *kernels[MOST_DEVICES], *library[MOST_DEVICES];
    _Atomic float *yields; /* by table: the rows that an iteration emits, or for a fold the spills of a batch */
    atomic_uint *learned;  /* by table: see OF_LEARNED */
    atomic_uint rounds;    /* that a repeat gets enqueued, unless its limit is lower */
} device_recipe;

/* The recipe must be complete, and outlive this. */
device_recipe *device_recipe_new(const recipe *steps);
void device_recipe_free(device_recipe *self);
/* Takes seconds, unless the kernels are cached. */
bool device_recipe_compile(device_recipe *self, device *on, vsp_error **error);
/* Whether that would only have to load them. */
bool device_recipe_is_cached(const device_recipe *self, const device *on);

#endif
