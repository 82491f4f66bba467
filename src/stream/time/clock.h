/* From the numbers in an input's column of times to whole ns on the job's clock. */
#ifndef STREAM_TIME_CLOCK_H
#define STREAM_TIME_CLOCK_H

#include "base/base.h"

/* No time is as far from 0 as this, so a slice, an overlap or a lateness can be added to any. */
#define FARTHEST_NS ((int64_t)1 << 62)
/* The longest of those. */
#define LONGEST_NS 1e15

typedef struct {
    double unit;
    int64_t numerator, denominator; /* of the unit, so that integers are converted exactly */
    int64_t offset;
} input_clock;

/* False unless the unit is from 1e-9 to LONGEST_NS. It counts to 15 digits. */
bool clock_init(input_clock *self, double unit_ns, int64_t offset_ns);
/* Rounds to the nearest ns, and a half upwards. Returns how many values come before the first that is no number or
 * lies too far. */
size_t clock_align(const input_clock *self, vsp_type type, const void *values, size_t count, int64_t *times);

#endif
