#include "words.h"

VECTORS size_t count_within(const uint64_t *words, size_t count, int64_t near, period wanted, int64_t *rest)
{
    int64_t earliest = *rest;
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        int64_t ticks = tpx_hit_ticks(words[i], near), later = ticks > wanted.last ? ticks : INT64_MAX;
        found += (ticks >= wanted.first) & (ticks <= wanted.last);
        earliest = MIN(earliest, later);
    }
    *rest = earliest;
    return found;
}

VECTORS size_t count_close_within(const uint64_t *words, size_t count, period wanted, int64_t *rest)
{
    const uint32_t length = (uint32_t)(wanted.last - wanted.first + 1), end = (uint32_t)wanted.first + length;
    uint32_t found = 0, after = UINT32_MAX;

    /* From its end, the hits before it wrap to the upper half. */
    for (size_t i = 0; i < count; i++) {
        uint32_t ticks = low_ticks(words[i]) - end;
        found += ticks + length < length;
        after = MIN(after, ticks);
    }
    *rest = after <= INT32_MAX ? MIN(*rest, wanted.last + 1 + after) : *rest;
    return found;
}
