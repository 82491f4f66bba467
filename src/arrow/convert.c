/* A piece is widened to one of three types and then narrowed, which takes 40 loops in place of 100. */
#include "arrow/convert.h"

#include <math.h>

#include "base/value.h"

enum {
    PIECE = 512
};

typedef union {
    int64_t whole[PIECE];
    uint64_t large[PIECE]; /* from uint64 */
    double real[PIECE];
} piece;

#define EACH_INTEGER(DO, ...)                                                                                          \
    DO(VSP_INT8, int8_t, __VA_ARGS__)                                                                                  \
    DO(VSP_UINT8, uint8_t, __VA_ARGS__)                                                                                \
    DO(VSP_INT16, int16_t, __VA_ARGS__)                                                                                \
    DO(VSP_UINT16, uint16_t, __VA_ARGS__)                                                                              \
    DO(VSP_INT32, int32_t, __VA_ARGS__)                                                                                \
    DO(VSP_UINT32, uint32_t, __VA_ARGS__)                                                                              \
    DO(VSP_INT64, int64_t, __VA_ARGS__)                                                                                \
    DO(VSP_UINT64, uint64_t, __VA_ARGS__)
#define EACH_REAL(DO, ...) DO(VSP_FLOAT, float, __VA_ARGS__) DO(VSP_DOUBLE, double, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c): the arguments are types */
#define WIDEN(name, type, member, wide)                                                                                \
    case name:                                                                                                         \
        for (size_t i = 0; i < count; i++)                                                                             \
            to->member[i] = (wide)((const type *)from)[i];                                                             \
        break;

static void widen(piece *restrict to, const void *restrict from, vsp_type type, size_t count)
{
    switch (type) {
        EACH_INTEGER(WIDEN, large, uint64_t)
        EACH_REAL(WIDEN, real, double)
    default:
        g_assert_not_reached();
    }
}

#define TO_INTEGER(name, type, wide)                                                                                   \
    case name:                                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                                           \
            const type value = ((type *)to)[i] = (type)from[i];                                                        \
            changed |= ((wide)value != from[i]) | ((value > 0) != (from[i] > 0));                                      \
        }                                                                                                              \
        break;
#define TO_REAL(name, type, wide, end)                                                                                 \
    case name:                                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                                           \
            const type value = ((type *)to)[i] = (type)from[i];                                                        \
            changed |= value >= (type)(end) || (wide)value != from[i];                                                 \
        }                                                                                                              \
        break;
#define NARROW(function, wide, end)                                                                                    \
    static bool function(void *restrict to, vsp_type type, const wide *restrict from, size_t count)                    \
    {                                                                                                                  \
        unsigned changed = 0;                                                                                          \
        switch (type) {                                                                                                \
            EACH_INTEGER(TO_INTEGER, wide)                                                                             \
            EACH_REAL(TO_REAL, wide, end)                                                                              \
        default:                                                                                                       \
            break;                                                                                                     \
        }                                                                                                              \
        return !changed;                                                                                               \
    }

NARROW(narrow_whole, int64_t, 0x1p63)
NARROW(narrow_large, uint64_t, 0x1p64)

#define FROM_REAL(name, type, least, end)                                                                              \
    case name:                                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                                           \
            const type value = ((type *)to)[i] = from[i] >= (least) && from[i] < (end) ? (type)from[i] : 0;            \
            changed |= (double)value != from[i];                                                                       \
        }                                                                                                              \
        break;

static bool narrow_real(void *restrict to, vsp_type type, const double *restrict from, size_t count)
{
    const double end = ldexp(1, 8 * (int)vsp_type_size(type) - type_is_signed(type));
    const double least = type_is_signed(type) ? -end : 0;
    unsigned changed = 0;

    switch (type) {
        EACH_INTEGER(FROM_REAL, least, end)
    case VSP_FLOAT:
        for (size_t i = 0; i < count; i++) {
            const float value = ((float *)to)[i] = (float)from[i];
            changed |= (unsigned)islessgreater((double)value, from[i]);
        }
        break;
    default:
        memcpy(to, from, count * sizeof *from);
    }
    return !changed;
}
/* NOLINTEND(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c) */

static bool convert_piece(void *to, vsp_type to_type, const void *from, vsp_type from_type, size_t count,
                          int64_t wraps_from)
{
    piece wide;

    widen(&wide, from, from_type, count);
    if (type_is_real(from_type))
        return narrow_real(to, to_type, wide.real, count);
    if (from_type == VSP_UINT64)
        return narrow_large(to, to_type, wide.large, count);
    for (size_t i = 0; wraps_from && i < count; i++)
        wide.whole[i] += wide.whole[i] < 0 && wide.whole[i] >= wraps_from ? (int64_t)1 << 32 : 0;
    return narrow_whole(to, to_type, wide.whole, count);
}

size_t convert_numbers(void *to, vsp_type to_type, const void *from, vsp_type from_type, size_t count,
                       int64_t wraps_from)
{
    const size_t to_size = vsp_type_size(to_type), from_size = vsp_type_size(from_type);

    /* A piece that fails is done again value by value. */
    for (size_t done = 0, step = PIECE; done < count;) {
        if (convert_piece((char *)to + done * to_size, to_type, (const char *)from + done * from_size, from_type,
                          MIN(step, count - done), wraps_from))
            done += step;
        else if (step > 1)
            step = 1;
        else
            return done;
    }
    return count;
}

float half_to_float(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexpf((float)(fraction + 1024), exponent - 25)
                                      : ldexpf((float)fraction, -24);

    return bits >> 15 ? -size : size;
}
