/* What the kernels call that Vesper makes of expressions. Nothing here is for direct use. */
#ifndef VESPER_EXPRESSION_H
#define VESPER_EXPRESSION_H

#include <vesper/declare.h>

/* These two round down, as Python does. For a divisor of 0 they give 0. */
VSP_FUNCTION int64_t vsp_i_quotient(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

VSP_FUNCTION int64_t vsp_i_modulo(int64_t a, int64_t b)
{
    const int64_t rest = b == 0 || b == -1 ? 0 : a % b;

    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Keys for sorting are unsigned integers in the order of their numbers. */
VSP_FUNCTION uint64_t vsp_i_order_of_integer(int64_t value)
{
    return (uint64_t)value ^ (uint64_t)1 << 63;
}

/* `bits` is an unsigned integer as wide as `real`. Devices differ in the bits of a NaN, so a stored one gets `nan`. */
#define VSP_I_EXPRESSION_REALS(real, f, bits, nan)                                                                     \
    typedef union {                                                                                                    \
        real value;                                                                                                    \
        bits word;                                                                                                     \
    } vsp_i_real_bits##f;                                                                                              \
    VSP_FUNCTION real vsp_i_or_nan##f(bool is_there, real value)                                                       \
    {                                                                                                                  \
        vsp_i_real_bits##f stored = {value};                                                                           \
        stored.word = is_there & (value == value) ? stored.word : (nan);                                               \
        return stored.value;                                                                                           \
    }                                                                                                                  \
    VSP_FUNCTION uint64_t vsp_i_order_of_real##f(real value)                                                           \
    {                                                                                                                  \
        const bits sign = (bits)1 << (8 * sizeof(bits) - 1);                                                           \
        const vsp_i_real_bits##f key = {vsp_i_or_nan##f(true, value == 0 ? 0 : value)};                                \
        return key.word & sign ? (bits)~key.word : key.word | sign;                                                    \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_i_real_modulo##f(real a, real b)                                                             \
    {                                                                                                                  \
        const real rest = fmod##f(a, b);                                                                               \
        return rest == 0 ? copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                                \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_i_real_quotient##f(real a, real b)                                                           \
    {                                                                                                                  \
        const real rest = fmod##f(a, b);                                                                               \
        return b == 0 ? a / b : rint##f((a - rest) / b - (real)(rest != 0 && (rest < 0) != (b < 0)));                  \
    }

VSP_I_EXPRESSION_REALS(float, f, uint32_t, 0x7fc00000U)
#ifndef VSP_I_NO_DOUBLE
VSP_I_EXPRESSION_REALS(double, , uint64_t, (uint64_t)0x7ff80000U << 32)
#endif

/* Moves a key and its row down from the top of a heap whose greatest is first. The row decides between equal keys. */
VSP_FUNCTION void vsp_i_sift(VSP_GLOBAL uint64_t *keys, VSP_GLOBAL uint32_t *rows, uint32_t top, uint32_t count,
                             uint64_t key, uint32_t row)
{
    while (top < count / 2) {
        uint32_t child = 2 * top + 1;
        if (child + 1 < count)
            child += keys[child + 1] > keys[child] || (keys[child + 1] == keys[child] && rows[child + 1] > rows[child]);
        if (key > keys[child] || (key == keys[child] && row > rows[child]))
            break;
        keys[top] = keys[child];
        rows[top] = rows[child];
        top = child;
    }
    keys[top] = key;
    rows[top] = row;
}

/* One thread sorts one event's rows in place. */
VSP_FUNCTION void vsp_i_heap_sort(VSP_GLOBAL uint64_t *keys, VSP_GLOBAL uint32_t *rows, uint32_t count)
{
    for (uint32_t top = count / 2; top--;)
        vsp_i_sift(keys, rows, top, count, keys[top], rows[top]);
    while (count > 1) {
        const uint64_t key = keys[--count];
        const uint32_t row = rows[count];
        rows[count] = rows[0];
        vsp_i_sift(keys, rows, 0, count, key, row);
    }
}

#endif
