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

/* For a table `kept` that is emitted over `table`, with at most one row for each of those:
 *
 *   VSP_I_FOR_ROWS_TO_KEEP(row, table, kept) { if (VSP_I_MAY_KEEP(holds)) { VSP_I_KEEP(made, kept, holds); ... } } */
#define VSP_I_FOR_ROWS_TO_KEEP(row, table, kept) VSP_FOR_ROWS(row, table)
#define VSP_I_MAY_KEEP(holds) (holds)
#define VSP_I_KEEP(made, kept, holds) VSP_EMIT(made, kept)

/* A core can't predict whether a row passes a cut, or where its event ends. So it writes every row of a block, lets the
 * next overwrite one that isn't kept, and finds the events' offsets afterwards. */
#ifndef VSP_DEVICE
enum {
    VSP_I_BLOCK_ROWS = 2048
};

typedef struct {
    uint32_t first, end;
    uint32_t before[VSP_I_BLOCK_ROWS + 1]; /* how many rows were kept before each of these, and by their end */
} vsp_i_block;

VSP_I_INLINE void vsp_i_end_block(vsp_emitter *emitter, vsp_i_block *block)
{
    const uint32_t *over = emitter->over, events = emitter->events, first = block->first, end = block->end;
    uint32_t *offsets = emitter->offsets, next = emitter->event + 1;

    /* These events have failed earlier, and were passed over. */
    for (; next < events && over[next] < first; next++)
        offsets[next] = block->before[0];
    for (; next < events && over[next] <= end; next++)
        offsets[next] = block->before[over[next] - first];
    emitter->event = next - 1;
    emitter->rows = block->before[end - first];
    block->first = end;
}

/* False if there are no more rows before `last`, or no memory for them. */
#define VSP_I_BEGIN_BLOCK(block, last, kept)                                                                           \
    __extension__({                                                                                                    \
        const uint32_t vsp_i_count = vsp_min((last) - (block).first, (uint32_t)VSP_I_BLOCK_ROWS);                      \
        VSP_I_GROW(kept, vsp_i_count)                                                                                  \
        (block).end = (block).first + vsp_i_count;                                                                     \
        (block).before[0] = (kept).vsp_i.emitter->rows;                                                                \
        vsp_i_count &&VSP_I_ROOM(kept, vsp_i_count);                                                                   \
    })

#undef VSP_I_FOR_ROWS_TO_KEEP
#undef VSP_I_MAY_KEEP
#undef VSP_I_KEEP
#define VSP_I_FOR_ROWS_TO_KEEP(row, table, kept)                                                                       \
    vsp_i_block vsp_i_b;                                                                                               \
    for (vsp_i_events vsp_i_s = vsp_i_next_events(vsp_i_k.call, 0, 0); vsp_i_s.first < vsp_i_s.end;                    \
         vsp_i_s = vsp_i_next_events(vsp_i_k.call, vsp_i_s.end, 0))                                                    \
        for (vsp_i_b.first = vsp_first(table, vsp_i_s.first);                                                          \
             VSP_I_BEGIN_BLOCK(vsp_i_b, vsp_first(table, vsp_i_s.end), kept);                                          \
             vsp_i_end_block((kept).vsp_i.emitter, &vsp_i_b))                                                          \
            for (uint32_t row = vsp_i_b.first, vsp_i_end = vsp_i_b.end, *vsp_i_at = vsp_i_b.before,                    \
                          vsp_i_next = *vsp_i_at;                                                                      \
                 row < vsp_i_end; row++, *++vsp_i_at = vsp_i_next)
#define VSP_I_MAY_KEEP(holds) true
#define VSP_I_KEEP(made, kept, holds)                                                                                  \
    const uint32_t made = vsp_i_next;                                                                                  \
    vsp_i_next += (holds)
#endif

#endif
