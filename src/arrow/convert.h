/* Numbers from one type to another, where no value changes. */
#ifndef ARROW_CONVERT_H
#define ARROW_CONVERT_H

#include "base/base.h"

/* Both arrays are aligned, and apart. A negative integer from `wraps_from` on first gets 2^32 added; with 0 none does.
 * Returns the index of the first value that would change, or `count`. */
size_t convert_numbers(void *to, vsp_type to_type, const void *from, vsp_type from_type, size_t count,
                       int64_t wraps_from);
/* An IEEE 754 number of 16 bits. */
float half_to_float(uint16_t bits);

#endif
