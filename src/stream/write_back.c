#include "stream/write_back.h"

#include <fcntl.h>

enum {
    STEP_BYTES = 4 << 20
};

/* Workers write out of order, so each call goes from the start. The kernel visits only the pages that are dirty. */
static void *run(void *data)
{
    write_back *self = data;

    g_mutex_lock(&self->lock);
    while (self->started < self->wanted || !self->is_stopping) {
        if (self->started == self->wanted) {
            g_cond_wait(&self->changed, &self->lock);
            continue;
        }
        const uint64_t end = self->started = self->wanted;
        g_mutex_unlock(&self->lock);
        sync_file_range(self->file, 0, (off_t)end, SYNC_FILE_RANGE_WRITE);
        g_mutex_lock(&self->lock);
    }
    g_mutex_unlock(&self->lock);
    return NULL;
}

void write_back_request(write_back *self, uint64_t file_size)
{
    const uint64_t end = file_size / STEP_BYTES * STEP_BYTES;

    if (end <= self->wanted)
        return;
    g_mutex_lock(&self->lock);
    self->wanted = end;
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    if (!self->thread)
        self->thread = g_thread_try_new("vesper-sync", run, self, NULL);
}

void write_back_stop(write_back *self)
{
    g_mutex_lock(&self->lock);
    self->is_stopping = true;
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    if (self->thread)
        g_thread_join(g_steal_pointer(&self->thread));
    self->is_stopping = false;
}
