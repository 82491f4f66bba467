#include "formats/root/loops.h"

#include <endian.h>
#include <string.h>

#if defined __x86_64__ && defined __GLIBC__ && !defined __clang__ && !defined __SANITIZE_THREAD__
#define VECTORS __attribute__((target_clones("default", "avx2")))
#else
#define VECTORS
#endif

#define SWAP_EACH(bits)                                                                                                \
    _Pragma("GCC ivdep") for (size_t i = 0; i < count; i++)                                                            \
    {                                                                                                                  \
        uint##bits##_t value;                                                                                          \
        memcpy(&value, (const char *)from + i * sizeof value, sizeof value);                                           \
        value = be##bits##toh(value);                                                                                  \
        memcpy((char *)to + i * sizeof value, &value, sizeof value);                                                   \
    }

VECTORS void copy_big_endian(void *to, const void *from, size_t count, size_t width)
{
    if (width == 2)
        SWAP_EACH(16)
    else if (width == 4)
        SWAP_EACH(32)
    else if (width == 8)
        SWAP_EACH(64)
    else if (to != from)
        memcpy(to, from, count);
}

VECTORS bool count_items(uint32_t *ends, const uint32_t *starts, size_t count, uint32_t fixed, uint32_t item,
                         uint32_t before)
{
    const uint32_t first = starts[0], shift = (uint32_t)__builtin_ctz(item), odd = item >> shift;
    uint32_t wrong = 0;

    for (uint32_t e = 0; e < (uint32_t)count; e++) {
        const uint32_t bytes = starts[e + 1] - first - (e + 1) * fixed;
        wrong |= (starts[e + 1] < starts[e]) | (starts[e + 1] - starts[e] < fixed) | (bytes & ((1U << shift) - 1));
        ends[e] = (bytes >> shift) + (odd == 1 ? before : 0);
    }
    for (size_t e = 0; odd != 1 && e < count; e++) {
        wrong |= ends[e] % odd;
        ends[e] = ends[e] / odd + before;
    }
    return !wrong;
}

VECTORS bool narrow_offsets(uint32_t *restrict to, const uint64_t *restrict from, size_t count, uint64_t base,
                            uint32_t least)
{
    uint64_t high = 0;
    uint32_t descends = 0;

    for (size_t i = 0; i < count; i++) {
        high |= from[i] - base;
        to[i] = (uint32_t)(from[i] - base);
    }
    for (size_t i = 1; i < count; i++)
        descends |= to[i] < to[i - 1];
    return high <= INT32_MAX && !descends && (!count || to[0] >= least);
}

/* Bytes that are stored one by one become a few shuffles of vectors, where shifting them would take many more. */
#define JOIN_EACH(width)                                                                                               \
    for (size_t i = 0; i < count; i++) {                                                                               \
        for (size_t byte = 0; byte < (width); byte++)                                                                  \
            ((uint8_t *)to)[i * (width) + (BYTE_ORDER == LITTLE_ENDIAN ? byte : (width) - 1 - byte)] =                 \
                from[byte * stride + i];                                                                               \
    }

VECTORS void join_split(void *restrict to, const uint8_t *restrict from, size_t stride, size_t count, size_t width)
{
    if (width == 4)
        JOIN_EACH(4)
    else
        JOIN_EACH(8)
}

VECTORS void undo_zigzag(void *values, size_t count, size_t width)
{
    uint32_t *narrow = values;
    uint64_t *wide = values;

    for (size_t i = 0; width == 4 && i < count; i++)
        narrow[i] = narrow[i] >> 1 ^ (0 - (narrow[i] & 1));
    for (size_t i = 0; width == 8 && i < count; i++)
        wide[i] = wide[i] >> 1 ^ (0 - (wide[i] & 1));
}

/* 256 bytes add up in 16 bits, of which a vector has many. */
VECTORS uint64_t sum_split(const uint8_t *from, size_t stride, size_t count)
{
    uint64_t sum = 0;

    for (size_t byte = 0; byte < sizeof sum; byte++, from += stride) {
        size_t i = 0;
        for (; i + 256 <= count; i += 256) {
            uint16_t part = 0;
            for (size_t k = 0; k < 256; k++)
                part += from[i + k];
            sum += (uint64_t)part << 8 * byte;
        }
        for (; i < count; i++)
            sum += (uint64_t)from[i] << 8 * byte;
    }
    return sum;
}

VECTORS bool add_up_split(uint32_t *restrict to, const uint8_t *restrict from, size_t stride, size_t count,
                          uint32_t before)
{
    uint64_t sum = before;
    uint8_t high = 0;

    for (size_t i = 0; i < count; i++)
        high |= from[4 * stride + i] | from[5 * stride + i] | from[6 * stride + i] | from[7 * stride + i];
    JOIN_EACH(4)
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        to[i] = (uint32_t)(sum += to[i]);
    return !high && sum <= INT32_MAX;
}
