/* A recording is a file of the bytes as they came, and beside it FILE.log, which has a line for each thing that the
 * bytes don't show: "end BYTE" where a connection ended, and "drop EVENT COUNT" for events that were dropped. */
#ifndef LIVE_RECORDING_H
#define LIVE_RECORDING_H

#include "live/transport.h"

typedef struct recording recording;

/* Refuses a path that a file has, or that can't be written. */
bool recording_check(const char *path, vsp_error **error);
recording *recording_new(const char *path, vsp_error **error);
void recording_free(recording *self);
bool recording_add_bytes(recording *self, const void *bytes, size_t size, vsp_error **error);
bool recording_add_end(recording *self, vsp_error **error);
/* `first` counts the events that the job's source has given, from 0. */
bool recording_add_drop(recording *self, uint64_t first, uint64_t count, vsp_error **error);
/* Waits until the disk has it all. */
bool recording_sync(recording *self, vsp_error **error);

/* replay://FILE */
extern const transport_type replay_transport;
/* Whether the recorded job dropped that event. Each call must ask for a later one than the last. */
bool replay_has_dropped(void *data, uint64_t event);

#endif
