/* An author's own header, which devices get too. */
#pragma once

#include <stdlib.h>

#include <vesper.h>

VSP_TABLE(row, (int32_t, key), (uint8_t, small), (int64_t, wide), (float, real), (double, value));
VSP_TABLE(number, (int64_t, n));

VSP_CONSTANT int32_t primes[4] = {2, 3, 5, 7};

typedef struct {
    float x, y;
} point;

/* Named as one of OpenCL's own functions is. */
VSP_FUNCTION float length(const point *of)
{
    return sqrtf(of->x * of->x + of->y * of->y);
}
