#include "stream/time/clock.h"

#include "base/value.h"

bool clock_init(input_clock *self, double unit_ns, int64_t offset_ns)
{
    if (!(unit_ns >= 1e-9 && unit_ns <= LONGEST_NS))
        return false;
    *self = (input_clock){unit_ns, .denominator = 1, .offset = offset_ns};
    for (;; self->denominator *= 10) {
        const double scaled = unit_ns * (double)self->denominator;
        self->numerator = llround(scaled);
        if (fabs(scaled - (double)self->numerator) <= scaled * 1e-15 || (double)self->denominator >= 1e18)
            return true;
    }
}

static inline bool shift(const input_clock *self, __int128_t ns, int64_t *time)
{
    ns += self->offset;
    *time = (int64_t)ns;
    return ns > -FARTHEST_NS && ns < FARTHEST_NS;
}

static inline bool align_integer(const input_clock *self, __int128_t value, int64_t *time)
{
    const __int128_t raised = value * self->numerator + self->denominator / 2;

    if (self->denominator == 1)
        return shift(self, raised, time);
    return shift(self, (raised < 0 ? raised - self->denominator + 1 : raised) / self->denominator, time);
}

static inline bool align_real(const input_clock *self, double value, int64_t *time)
{
    const double ns = value * self->unit;

    if (fabs(ns) < 0x1p44)
        return shift(self, (int64_t)floor(ns + 0.5), time);
    /* The product's own rounding would matter here, as in seconds since 1970. */
    return fabs(ns) < 0x1p65 && shift(self, (__int128_t)floorl((long double)value * self->unit + 0.5L), time);
}

/* For whole ns, which most inputs have. False if a value or the offset is too large to be sure of the result. */
VECTORS static bool shift_all(const int64_t *values, size_t count, int64_t offset, int64_t *restrict times)
{
    const uint64_t half = FARTHEST_NS / 2;
    uint64_t spread = (uint64_t)offset + half;

    for (size_t i = 0; i < count; i++) {
        spread |= (uint64_t)values[i] + half - 1;
        times[i] = (int64_t)((uint64_t)values[i] + (uint64_t)offset);
    }
    return spread < 2 * half;
}

size_t clock_align(const input_clock *self, vsp_type type, const void *values, size_t count, int64_t *times)
{
    const size_t width = vsp_type_size(type);
    size_t i = 0;

    if (type == VSP_INT64 && self->numerator == self->denominator && shift_all(values, count, self->offset, times))
        return count;
    if (type == VSP_INT64) {
        while (i < count && align_integer(self, ((const int64_t *)values)[i], &times[i]))
            i++;
    } else if (type == VSP_UINT64) {
        while (i < count && align_integer(self, ((const uint64_t *)values)[i], &times[i]))
            i++;
    } else if (type == VSP_DOUBLE) {
        while (i < count && align_real(self, ((const double *)values)[i], &times[i]))
            i++;
    } else if (type == VSP_FLOAT) {
        while (i < count && align_real(self, ((const float *)values)[i], &times[i]))
            i++;
    } else {
        while (i < count && align_integer(self, value_as_integer(type, (const char *)values + i * width), &times[i]))
            i++;
    }
    return i;
}
