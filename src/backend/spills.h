/* What kernels on a device couldn't add to a fold's cells. Each fold has a list of these spills in the arena, which is
 * read back with the status. */
#ifndef BACKEND_SPILLS_H
#define BACKEND_SPILLS_H

#include "backend/launch_state.h"

/* Tells the kernels where the lists are. */
void spills_describe(const launch *self, uint32_t *header);
/* Gives each fold's part its spills. Returns false if a list was too short. */
bool spills_take(const launch *self);

#endif
