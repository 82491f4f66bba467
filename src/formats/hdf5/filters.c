#include "formats/hdf5/filters.h"

#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzf.h>
#include <string.h>
#include <zstd.h>

#include "formats/hdf5/buffer.h"
#include "formats/hdf5/shuffle.h"

/* Chunks of the filters LZ4 and bitshuffle start with their size in 8 bytes and that of a block in 4. Each block starts
 * with its packed size in 4. All are big-endian. */
enum {
    SIZE_BYTES = 8,
    COUNT_BYTES = 4,
    HEAD_BYTES = SIZE_BYTES + COUNT_BYTES
};

/* Where filters have their settings, and what those of bitshuffle mean. */
enum {
    LZF_CHUNK_SIZE = 2,
    BLOSC_WIDTH = 2,
    BLOSC_LEVEL = 4,
    BITSHUFFLE_WIDTH = 2,
    BITSHUFFLE_BLOCK = 3,
    BITSHUFFLE_CODEC = 4,
    BITSHUFFLE_LZ4 = 2,
    BITSHUFFLE_ZSTD = 3
};

typedef struct {
    const char *at;
    size_t left;
} input;

/* NULL if there aren't so many. */
static const char *take(input *from, uint64_t size)
{
    if (size > from->left)
        return NULL;
    from->left -= size;
    from->at += size;
    return from->at - size;
}

/* 0 at the end. */
static uint64_t take_number(input *from, size_t size)
{
    const char *bytes = take(from, size);
    uint64_t number = 0;

    for (size_t i = 0; bytes && i < size; i++)
        number = number << 8 | (guchar)bytes[i];
    return number;
}

static input take_block(input *from)
{
    const uint64_t size = take_number(from, COUNT_BYTES);
    const char *bytes = take(from, size);

    return (input){bytes, bytes ? size : 0};
}

static bool copy(input from, char *to, size_t size)
{
    if (from.left == size && size)
        memcpy(to, from.at, size);
    return from.left == size;
}

static bool undo_shuffle(const filter_step *step, input from, char *to, size_t size)
{
    const size_t width = MAX(*step->values, 1), whole = size - size % width;

    if (from.left != size)
        return false;
    unshuffle_bytes(take(&from, whole), to, whole / width, width);
    return copy(from, to + whole, size - whole);
}

static bool undo_gzip(input from, char *to, size_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    const bool done =
        state && libdeflate_zlib_decompress(state, from.at, from.left, to, size, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(state);
    return done;
}

static bool undo_blosc(input from, char *to, size_t size)
{
    size_t claimed;

    return blosc_cbuffer_validate(from.at, from.left, &claimed) == 0 && claimed == size &&
           blosc_decompress_ctx(from.at, to, size, 1) == (int)size;
}

static bool undo_lz4_block(input from, char *to, size_t size)
{
    return from.left && from.left <= INT_MAX && size <= INT_MAX &&
           LZ4_decompress_safe(from.at, to, (int)from.left, (int)size) == (int)size;
}

/* A block that didn't get smaller is stored as it is. */
static bool undo_lz4(input from, char *to, size_t size)
{
    const bool fits = take_number(&from, SIZE_BYTES) == size;
    const size_t usual = take_number(&from, COUNT_BYTES);

    for (size_t done = 0; fits && usual && done < size; done += usual) {
        const input block = take_block(&from);
        const size_t part = MIN(usual, size - done);
        if (!copy(block, to + done, part) && !undo_lz4_block(block, to + done, part))
            return false;
    }
    return fits && usual;
}

/* A block has a multiple of 8 values, and the last few values are stored as they are. */
static bool undo_bitshuffle_blocks(unsigned codec, input from, char *to, size_t count, size_t usual, size_t width)
{
    g_autofree char *shuffled = codec ? g_try_malloc(MIN(usual, count) * width + 1) : NULL;
    ZSTD_DCtx *zstd = codec == BITSHUFFLE_ZSTD ? ZSTD_createDCtx() : NULL;
    bool fine = !codec || (shuffled && (zstd || codec == BITSHUFFLE_LZ4));

    for (size_t part; fine && (part = MIN(usual, count - count % 8)); count -= part, to += part * width) {
        const size_t size = part * width;
        const input block = codec ? take_block(&from) : (input){take(&from, size), size};
        fine = block.at &&
               (!codec || (zstd ? ZSTD_decompressDCtx(zstd, shuffled, size, block.at, block.left) == size
                                : undo_lz4_block(block, shuffled, size))) &&
               unshuffle_bits(codec ? shuffled : block.at, to, part, width);
    }
    ZSTD_freeDCtx(zstd);
    return fine && copy(from, to, count * width);
}

static bool undo_bitshuffle(const filter_step *step, input from, char *to, size_t size)
{
    const size_t width = step->values[BITSHUFFLE_WIDTH];
    const unsigned codec = step->values[BITSHUFFLE_CODEC];

    if (!width || size % width || (codec && take_number(&from, SIZE_BYTES) != size))
        return false;

    const size_t given = codec ? take_number(&from, COUNT_BYTES) / width : step->values[BITSHUFFLE_BLOCK];
    const size_t by_default = MAX(8192 / width / 8 * 8, 128);
    return given % 8 == 0 && undo_bitshuffle_blocks(codec, from, to, size / width, given ? given : by_default, width);
}

static bool undo_step(const filter_step *step, input from, char *to, size_t size)
{
    switch (step->id) {
    case H5Z_FILTER_SHUFFLE:
        return undo_shuffle(step, from, to, size);
    case H5Z_FILTER_DEFLATE:
        return undo_gzip(from, to, size);
    case FILTER_LZF:
        return from.left && lzf_decompress(from.at, (unsigned)from.left, to, (unsigned)size) == size;
    case FILTER_BLOSC:
        return undo_blosc(from, to, size);
    case FILTER_LZ4:
        return undo_lz4(from, to, size);
    case FILTER_BITSHUFFLE:
        return undo_bitshuffle(step, from, to, size);
    default:
        return ZSTD_decompress(to, size, from.at, from.left) == size;
    }
}

bool filters_undo(const filter_chain *self, uint32_t skipped, const char *packed, size_t packed_size, char *to,
                  size_t size)
{
    const input from = {packed, packed_size};
    const bool has_first = self->count > 0 && !(skipped & 1), has_second = self->count > 1 && !(skipped & 2);

    if (!has_first || !has_second)
        return has_first || has_second ? undo_step(&self->steps[has_second], from, to, size) : copy(from, to, size);

    g_auto(chunk_buffer) memory = {0};
    char *between = chunk_buffer_allocate(&memory, size);
    return between && undo_step(&self->steps[1], from, between, size) &&
           undo_step(self->steps, (input){between, size}, to, size);
}

static size_t apply_gzip(int level, const char *from, size_t size, char *to, size_t room)
{
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(level);
    const size_t packed = state ? libdeflate_zlib_compress(state, from, size, to, room) : 0;

    libdeflate_free_compressor(state);
    return packed;
}

static size_t apply_lz4(const char *from, size_t size, char *to)
{
    char *block = to + HEAD_BYTES + COUNT_BYTES;
    const size_t smaller = (size_t)LZ4_compress_default(from, block, (int)size, (int)size - 1);
    const struct {
        guint64 size;
        guint32 block_size, packed_size;
    } head = {GUINT64_TO_BE(size), GUINT32_TO_BE(size), GUINT32_TO_BE(smaller ? smaller : size)};

    memcpy(to, &head, sizeof head);
    if (!smaller)
        memcpy(block, from, size);
    return sizeof head + (smaller ? smaller : size);
}

/* Returns 0 if it fails. */
static size_t apply_step(const filter_step *step, const char *from, size_t size, char *to, size_t room)
{
    if (step->id == H5Z_FILTER_DEFLATE)
        return apply_gzip((int)*step->values, from, size, to, room);
    if (step->id == FILTER_LZ4)
        return apply_lz4(from, size, to);
    if (step->id == FILTER_ZSTD) {
        const size_t packed = ZSTD_compress(to, room, from, size, (int)*step->values);
        return ZSTD_isError(packed) ? 0 : packed;
    }

    const int packed = blosc_compress_ctx((int)step->values[BLOSC_LEVEL], BLOSC_SHUFFLE, step->values[BLOSC_WIDTH],
                                          size, from, to, room, BLOSC_LZ4_COMPNAME, 0, 1);
    return (size_t)MAX(packed, 0);
}

GBytes *filters_apply(const filter_chain *self, const char *chunk, size_t size)
{
    const size_t room = size + size / 64 + 1024, width = *self->steps->values;
    g_autofree char *shuffled = self->count > 1 ? g_malloc(size) : NULL, *packed = g_malloc(room);

    if (shuffled)
        shuffle_bytes(chunk, shuffled, size / width, width);

    const size_t used = apply_step(&self->steps[self->count - 1], shuffled ? shuffled : chunk, size, packed, room);
    return used ? g_bytes_new(packed, used) : NULL;
}

/* What a chunk says that it unpacks to. */
static uint64_t claimed_size(const filter_step *step, input from)
{
    size_t size = 0;

    if (step->id == FILTER_LZF)
        return step->values[LZF_CHUNK_SIZE];
    if (step->id == FILTER_ZSTD)
        return ZSTD_getFrameContentSize(from.at, from.left);
    if (step->id == FILTER_BLOSC)
        return blosc_cbuffer_validate(from.at, from.left, &size) == 0 ? size : 0;
    return step->id == FILTER_LZ4 || step->values[BITSHUFFLE_CODEC] ? take_number(&from, SIZE_BYTES) : from.left;
}

/* As H5Z_func_t, for reading only. */
static size_t undo_for_library(H5Z_filter_t id, unsigned flags, size_t count, const unsigned *values, size_t used,
                               size_t *room, void **bytes)
{
    filter_step step = {id, MIN(count, G_N_ELEMENTS(step.values))};

    for (size_t i = 0; i < step.count; i++)
        step.values[i] = values[i];

    const uint64_t size = flags & H5Z_FLAG_REVERSE ? claimed_size(&step, (input){*bytes, used}) : 0;
    char *plain = size && size <= UINT32_MAX ? H5allocate_memory(size, false) : NULL;
    if (!plain || !undo_step(&step, (input){*bytes, used}, plain, size)) {
        H5free_memory(plain);
        return 0;
    }
    H5free_memory(*bytes);
    *bytes = plain;
    return *room = size;
}

/* HDF5 doesn't tell a filter's function which filter it is. */
#define FOR_LIBRARY(id)                                                                                                \
    static size_t undo_##id(unsigned flags, size_t count, const unsigned *values, size_t used, size_t *room,           \
                            void **bytes)                                                                              \
    {                                                                                                                  \
        return undo_for_library(id, flags, count, values, used, room, bytes);                                          \
    }
FOR_LIBRARY(FILTER_LZF)
FOR_LIBRARY(FILTER_BLOSC)
FOR_LIBRARY(FILTER_LZ4)
FOR_LIBRARY(FILTER_BITSHUFFLE)
FOR_LIBRARY(FILTER_ZSTD)

static const H5Z_class2_t classes[] = {
    {H5Z_CLASS_T_VERS, FILTER_LZF, true, true, "lzf", .filter = undo_FILTER_LZF},
    {H5Z_CLASS_T_VERS, FILTER_BLOSC, true, true, "blosc", .filter = undo_FILTER_BLOSC},
    {H5Z_CLASS_T_VERS, FILTER_LZ4, true, true, "lz4", .filter = undo_FILTER_LZ4},
    {H5Z_CLASS_T_VERS, FILTER_BITSHUFFLE, true, true, "bitshuffle", .filter = undo_FILTER_BITSHUFFLE},
    {H5Z_CLASS_T_VERS, FILTER_ZSTD, true, true, "zstd", .filter = undo_FILTER_ZSTD}};

static const H5Z_class2_t *find_class(H5Z_filter_t id)
{
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        if (classes[i].id == id)
            return &classes[i];
    }
    return NULL;
}

/* Another part of the program may share the library, and write with a filter that it has brought. */
static void offer(H5Z_filter_t id)
{
    if (find_class(id) && H5Zfilter_avail(id) <= 0)
        H5Zregister(find_class(id));
}

static filter_step get_step(hid_t making, int index)
{
    filter_step step = {.count = G_N_ELEMENTS(step.values)};

    step.id = H5Pget_filter2(making, (unsigned)index, NULL, &step.count, step.values, 0, NULL, NULL);
    return step;
}

/* The parts of a virtual dataset may have any. */
void filters_offer(hid_t making)
{
    for (size_t i = 0; H5Pget_layout(making) == H5D_VIRTUAL && i < G_N_ELEMENTS(classes); i++)
        offer(classes[i].id);
    for (int i = H5Pget_nfilters(making); i > 0; i--)
        offer(get_step(making, i - 1).id);
}

bool filters_get(filter_chain *self, hid_t making)
{
    self->count = H5Pget_nfilters(making);
    if (self->count < 0 || self->count > (int)G_N_ELEMENTS(self->steps))
        return false;
    for (int i = 0; i < self->count; i++) {
        const filter_step step = self->steps[i] = get_step(making, i);
        const bool keeps_size =
            step.id == H5Z_FILTER_SHUFFLE || (step.id == FILTER_BITSHUFFLE && !step.values[BITSHUFFLE_CODEC]);
        if (!keeps_size && (i + 1 < self->count || (step.id != H5Z_FILTER_DEFLATE && !find_class(step.id))))
            return false;
    }
    return true;
}

bool filters_set(const filter_chain *self, hid_t making)
{
    for (const filter_step *step = self->steps; step < self->steps + self->count; step++) {
        offer(step->id);
        if (H5Pset_filter(making, step->id, H5Z_FLAG_OPTIONAL, step->count, step->values) < 0)
            return false;
    }
    return true;
}
