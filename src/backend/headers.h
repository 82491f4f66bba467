/* What the host tells a task's kernels, and what they tell it. Each launch has a header, whose words generate.h lists.
 * They all go to the device with one kernel, and come back with one copy. */
#ifndef BACKEND_HEADERS_H
#define BACKEND_HEADERS_H

#include "backend/launch_state.h"

/* Writes the host's copy. `report` is the event whose failure is to be explained, or VSP_NONE. */
void header_write(launch *self, uint32_t report);
/* These two enqueue for all the launches from `first` to `last`, and leave an error in the first. Sending also clears
 * their regions in ZONE_CLEARED. `report` is that of the last. */
void headers_send(launch *first, const launch *last);
void headers_fetch(launch *first, const launch *last, uint32_t report);
/* After native code, which knows of no header: enqueues copies of the numbers of rows that it has emitted. */
void header_note_native_rows(launch *self);

/* Those of a tolerant recipe: see VSP_I_LOST. */
uint32_t *header_event_marks(const launch *self);
/* The true rows of a table, once this launch and those before it have succeeded. */
uint32_t header_rows(const launch *self, int table);

#endif
