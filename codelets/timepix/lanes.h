/* Sixteen hits at once. Each answer has a bit for each. */
#ifndef TIMEPIX_LANES_H
#define TIMEPIX_LANES_H

#include "timepix.h"

enum {
    LANES = 16
};

#ifdef __SSE2__
#include <emmintrin.h>

/* Where they lie from some pixel, plus one, as far as a byte tells. */
typedef struct {
    __m128i x, y;
} places;

VSP_FUNCTION __m128i less(const uint16_t *values, int amount)
{
    return _mm_sub_epi16(_mm_loadu_si128((const __m128i *)values), _mm_set1_epi16((short)amount));
}

VSP_FUNCTION places places_from(const uint16_t *x, const uint16_t *y, int x0, int y0)
{
    return (places){_mm_packs_epi16(less(x, x0 - 1), less(x + LANES / 2, x0 - 1)),
                    _mm_packs_epi16(less(y, y0 - 1), less(y + LANES / 2, y0 - 1))};
}

/* Those at or next to a place within 64 of that pixel. */
VSP_FUNCTION uint32_t are_near(places all, int dx, int dy)
{
    __m128i further =
        _mm_max_epu8(_mm_sub_epi8(all.x, _mm_set1_epi8((char)dx)), _mm_sub_epi8(all.y, _mm_set1_epi8((char)dy)));

    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_min_epu8(further, _mm_set1_epi8(2)), further));
}

VSP_FUNCTION uint32_t are_zero(const uint8_t *bytes)
{
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)bytes), _mm_setzero_si128()));
}
#else
typedef struct {
    const uint16_t *x, *y;
    int x0, y0;
} places;

VSP_FUNCTION places places_from(const uint16_t *x, const uint16_t *y, int x0, int y0)
{
    return (places){x, y, x0 - 1, y0 - 1};
}

VSP_FUNCTION uint32_t are_near(places all, int dx, int dy)
{
    uint32_t bits = 0;

    for (int i = 0; i < LANES; i++)
        bits |= (uint32_t)(vsp_max((uint16_t)(all.x[i] - all.x0 - dx), (uint16_t)(all.y[i] - all.y0 - dy)) <= 2) << i;
    return bits;
}

VSP_FUNCTION uint32_t are_zero(const uint8_t *bytes)
{
    uint32_t bits = 0;

    for (int i = 0; i < LANES; i++)
        bits |= (uint32_t)!bytes[i] << i;
    return bits;
}
#endif

#endif
