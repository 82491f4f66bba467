/* The loops that every value of a file goes through, compiled for each width of vectors. */
#ifndef FORMATS_ROOT_LOOPS_H
#define FORMATS_ROOT_LOOPS_H

#include <vesper/base.h>

VSP_BEGIN_DECLS

/* Copies big-endian values of 1, 2, 4 or 8 bytes. `to` may be `from`, and neither needs to be aligned. */
void copy_big_endian(void *to, const void *from, size_t count, size_t width);
/* Entry e lies from starts[e] to starts[e + 1], and has `fixed` bytes and then whole items. Sets ends[e] to `before`
 * and the items up to it. False if an entry has another size. All of `starts` is below 2^31 if its last is. */
bool count_items(uint32_t *ends, const uint32_t *starts, size_t count, uint32_t fixed, uint32_t item, uint32_t before);
/* Sets to[i] to from[i] - base. False unless they ascend from `least`, and stay below 2^31. */
bool narrow_offsets(uint32_t *to, const uint64_t *from, size_t count, uint64_t base, uint32_t least);

/* RNTuple splits a page of `stride` values into a run of all their first bytes, one of all their second and so on. This
 * joins `count` values of 4 or 8 bytes again, which ROOT does a byte at a time. */
void join_split(void *to, const uint8_t *from, size_t stride, size_t count, size_t width);
/* It stores signed integers of 4 or 8 bytes with their sign in the lowest bit. */
void undo_zigzag(void *values, size_t count, size_t width);
/* The sum of split values of 8 bytes. */
uint64_t sum_split(const uint8_t *from, size_t stride, size_t count);
/* Sets to[i] to `before` and the sum of such values up to the i-th. False unless they all stay below 2^31. */
bool add_up_split(uint32_t *to, const uint8_t *from, size_t stride, size_t count, uint32_t before);

VSP_END_DECLS

#endif
