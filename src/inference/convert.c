#include "inference/convert.h"

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse): the arguments are types of numbers */

/* A single column has a loop to itself, since an inner loop of one would take most of the time. */
#define FROM(code, source, target)                                                                                     \
    case code: {                                                                                                       \
        const source *restrict values = (const source *)from->values + first * step;                                   \
        for (size_t row = 0; count == 1 && row < rows; row++)                                                          \
            to[row * stride] = (target)values[row * step];                                                             \
        for (size_t row = 0; count > 1 && row < rows; row++) {                                                         \
            for (size_t k = 0; k < count; k++)                                                                         \
                to[row * stride + k] = (target)values[row * step + k];                                                 \
        }                                                                                                              \
        break;                                                                                                         \
    }

#define CONVERTER(name, target)                                                                                        \
    static void name(target *restrict to, size_t stride, const vsp_numbers *from, size_t first, size_t rows)           \
    {                                                                                                                  \
        const size_t count = from->count, step = from->stride;                                                         \
                                                                                                                       \
        switch (from->type) {                                                                                          \
            FROM(VSP_INT8, int8_t, target)                                                                             \
            FROM(VSP_UINT8, uint8_t, target)                                                                           \
            FROM(VSP_INT16, int16_t, target)                                                                           \
            FROM(VSP_UINT16, uint16_t, target)                                                                         \
            FROM(VSP_INT32, int32_t, target)                                                                           \
            FROM(VSP_UINT32, uint32_t, target)                                                                         \
            FROM(VSP_INT64, int64_t, target)                                                                           \
            FROM(VSP_UINT64, uint64_t, target)                                                                         \
            FROM(VSP_FLOAT, float, target)                                                                             \
            FROM(VSP_DOUBLE, double, target)                                                                           \
        default:                                                                                                       \
            break;                                                                                                     \
        }                                                                                                              \
    }

/* An integer has the same bits with a sign and without. */
CONVERTER(to_float, float)
CONVERTER(to_double, double)
CONVERTER(to_8_bits, uint8_t)
CONVERTER(to_16_bits, uint16_t)
CONVERTER(to_32_bits, uint32_t)
CONVERTER(to_64_bits, uint64_t)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse) */

void convert_rows(vsp_type type, void *to, size_t stride, const vsp_numbers *from, size_t first, size_t rows)
{
    if (type == VSP_FLOAT)
        to_float(to, stride, from, first, rows);
    else if (type == VSP_DOUBLE)
        to_double(to, stride, from, first, rows);
    else if (vsp_type_size(type) == 1)
        to_8_bits(to, stride, from, first, rows);
    else if (vsp_type_size(type) == 2)
        to_16_bits(to, stride, from, first, rows);
    else if (vsp_type_size(type) == 4)
        to_32_bits(to, stride, from, first, rows);
    else
        to_64_bits(to, stride, from, first, rows);
}

void convert_copies(vsp_type type, void *to, double number, size_t count)
{
    if (type == VSP_FLOAT || type == VSP_DOUBLE)
        convert_rows(type, to, 1, &(vsp_numbers){&number, VSP_DOUBLE, 1, 0}, 0, count);
    else
        convert_rows(type, to, 1, &(vsp_numbers){&(int64_t){(int64_t)number}, VSP_INT64, 1, 0}, 0, count);
}
