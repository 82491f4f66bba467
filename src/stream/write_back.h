/* Hands a growing file to the disk while it is written, which leaves little to wait for when it is synced. The call
 * that does so blocks while the disk is behind, so it has a thread of its own, which only a large file gets. */
#ifndef STREAM_WRITE_BACK_H
#define STREAM_WRITE_BACK_H

#include "base/base.h"

/* It starts as zeros but for `file`. */
typedef struct {
    int file;
    GMutex lock;
    GCond changed;
    GThread *thread;
    uint64_t wanted, started; /* how far from the file's start */
    bool is_stopping;
} write_back;

/* Not for workers, whose core the thread would be bound to. Failures are left for the sync to report. */
void write_back_request(write_back *self, uint64_t file_size);
/* Ends the thread once it has made the calls that were requested. A later request starts another. */
void write_back_stop(write_back *self);

#endif
