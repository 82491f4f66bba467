/* The bytes of a file, a pipe or memory, unpacked if they are gzip. vesper/io.h has the calls that read them. */
#ifndef TEXT_STREAM_H
#define TEXT_STREAM_H

#include <vesper/live.h>

#include "base/digest.h"

enum {
    LARGEST_TEXT_PAYLOAD = 256 << 20,
    STREAM_QUIET = -2
};

/* Where the bytes of a live input come from. All but `read` serves vesper/live.h. */
typedef struct {
    /* Waits up to that long. Returns how many have come, or STREAM_QUIET, or 0 at the end, or -1. */
    ptrdiff_t (*read)(void *data, void *to, size_t size, int milliseconds, vsp_error **error);
    bool (*is_live)(void *data);
    void (*cut_short)(void *data, uint64_t size);
    void *data;
    uint64_t message_limit; /* or 0 */
} stream_supply;

/* "-" is standard input. */
vsp_stream *stream_open(const char *path, vsp_error **error);
/* The bytes must outlive the stream. */
vsp_stream *stream_from_memory(const char *path, const void *bytes, size_t size);
vsp_stream *stream_from_supply(const char *path, stream_supply supply);
void stream_free(vsp_stream *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_stream, stream_free)

/* Reading then fails past that many bytes, unpacked, or long before if the rest can be measured. `what` is as in "a job
 * file", and must outlive the stream. */
void stream_limit(vsp_stream *self, uint64_t bytes, const char *what);
/* Notes what the user's key `encoding` says of the stream's text, which is "" if the key isn't set. The name must
 * outlive the stream. The bytes stay as they are: a decoder asks for it. */
void stream_set_encoding(vsp_stream *self, const char *name);
/* NULL where the user has no such key, as for a job file. */
const char *stream_encoding(const vsp_stream *self);
/* Before the first read: has all that is read of a file summed into the digest, which must outlive the stream. Fails
 * if the file isn't what was read of it before. It does nothing for a pipe. */
bool stream_use_digest(vsp_stream *self, file_digest *digest, vsp_error **error);
/* Fails if what has been read of it has changed since. */
bool stream_check_unchanged(const vsp_stream *self, vsp_error **error);
/* Called every few milliseconds while a pipe has nothing, and for a supply at once too. Returning false fails the read.
 */
void stream_on_wait(vsp_stream *self, bool (*waiting)(void *data), void *data);
/* Waits for another byte, and leaves it unread. Returns 1, or 0 at the end, or -1. */
int stream_has_more(vsp_stream *self, vsp_error **error);
/* How many milliseconds to wait for bytes, after a wait of so many that has brought none. */
int stream_next_wait(int milliseconds);

/* Refuses what is missing, unreadable or a folder, without opening it. */
bool check_readable(const char *path, vsp_error **error);
/* A whole file, mapped if it can be. Of a pipe, no more than LARGEST_TEXT_PAYLOAD. */
GBytes *read_file(const char *path, vsp_error **error);

#endif
