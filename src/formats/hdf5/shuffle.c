#include "formats/hdf5/shuffle.h"

#include <blosc.h>
#include <glib.h>
#include <string.h>

enum {
    VALUES_IN_CACHE = 256,
    BLOSC_ONE_STREAM = 0x10 /* a flag of its header: a block isn't split into a stream for each byte */
};

/* With a constant width, compilers make vector code of these two. */
static inline void split(const char *restrict from, char *restrict to, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t byte = 0; byte < width; byte++)
            to[byte * count + i] = from[i * width + byte];
    }
}

static inline void interleave(const char *restrict from, char *restrict to, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t byte = 0; byte < width; byte++)
            to[i * width + byte] = from[byte * count + i];
    }
}

void shuffle_bytes(const char *from, char *to, size_t count, size_t width)
{
    if (width == 2)
        split(from, to, count, 2);
    else if (width == 4)
        split(from, to, count, 4);
    else if (width == 8)
        split(from, to, count, 8);
    else
        split(from, to, count, width);
}

static void interleave_records(const char *restrict from, char *restrict to, size_t count, size_t width)
{
    for (size_t first = 0; first < count; first += VALUES_IN_CACHE) {
        const size_t end = MIN(first + VALUES_IN_CACHE, count);
        for (size_t byte = 0; byte < width; byte++) {
            for (size_t i = first; i < end; i++)
                to[i * width + byte] = from[byte * count + i];
        }
    }
}

void unshuffle_bytes(const char *from, char *to, size_t count, size_t width)
{
    if (width == 2)
        interleave(from, to, count, 2);
    else if (width == 4)
        interleave(from, to, count, 4);
    else if (width == 8)
        interleave(from, to, count, 8);
    else
        interleave_records(from, to, count, width);
}

/* Blosc has bitshuffle's own vector code, but no call for it alone. So it is given a frame of one block that is
 * shuffled and not compressed. */
static bool unshuffle_by_blosc(const char *from, char *to, size_t size, size_t width)
{
    struct {
        guint8 version, codec_version, flags, width;
        guint32 size, block_size, frame_size, block_start, stored_size;
        char block[];
    } *frame = size <= BLOSC_MAX_BUFFERSIZE - sizeof *frame ? g_try_malloc(sizeof *frame + size) : NULL;

    if (!frame)
        return false;
    frame->version = BLOSC_VERSION_FORMAT;
    frame->codec_version = BLOSC_BLOSCLZ_VERSION_FORMAT;
    frame->flags = BLOSC_DOBITSHUFFLE | BLOSC_ONE_STREAM;
    frame->width = (guint8)width;
    frame->size = frame->block_size = frame->stored_size = GUINT32_TO_LE(size);
    frame->frame_size = GUINT32_TO_LE(sizeof *frame + size);
    frame->block_start = GUINT32_TO_LE(sizeof *frame - sizeof frame->stored_size);
    memcpy(frame->block, from, size);

    const bool done = blosc_decompress_ctx(frame, to, size, 1) == (int)size;
    g_free(frame);
    return done;
}

/* Values that are too wide for Blosc take two steps: the bits of each of their bytes, and then the bytes. */
bool unshuffle_bits(const char *from, char *to, size_t count, size_t width)
{
    if (width <= BLOSC_MAX_TYPESIZE)
        return unshuffle_by_blosc(from, to, count * width, width);

    g_autofree char *bytes = g_try_malloc(count * width);
    for (size_t byte = 0; bytes && byte < width; byte++) {
        if (!unshuffle_by_blosc(from + byte * count, bytes + byte * count, count, 1))
            return false;
    }
    if (bytes)
        unshuffle_bytes(bytes, to, count, width);
    return bytes != NULL;
}
