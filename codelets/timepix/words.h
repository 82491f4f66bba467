/* The times of a file's words. */
#ifndef TIMEPIX_WORDS_H
#define TIMEPIX_WORDS_H

#include <glib.h>

#include "timepix.h"

#if defined __x86_64__ && defined __GLIBC__ && !defined __clang__ && !defined __SANITIZE_THREAD__
#define VECTORS __attribute__((target_clones("default", "avx2", "arch=x86-64-v4")))
#else
#define VECTORS
#endif

enum {
    WORD = sizeof(uint64_t)
};

/* In ticks. A longer step between words than SILENCE may hide whole turns of a clock. For PATIENCE, words wait for a
 * later one that says how to read them: cameras are set to tell the global time every 1 to 10 s. */
#define SECOND ((int64_t)640000000)
#define SILENCE (SECOND / 20)
#define PATIENCE (11 * SECOND)

static inline double to_seconds(int64_t ticks)
{
    return (double)ticks / (double)SECOND;
}

/* Both are included. */
typedef struct {
    int64_t first, last;
} period;

/* Of hits whose times are nearest to `near`, how many lie in that period. `rest` is lowered to the earliest time after
 * it. */
size_t count_within(const uint64_t *words, size_t count, int64_t near, period wanted, int64_t *rest);

/* Where times differ by less than 2^31 ticks, their low 32 bits will do, and a vector holds twice as many. */

static inline uint32_t low_ticks(uint64_t word)
{
    return ((uint32_t)word << 18 | ((uint32_t)(word >> 26) & 0x3fff0)) - ((uint32_t)word >> 16 & 15);
}

/* As count_within(). */
size_t count_close_within(const uint64_t *words, size_t count, period wanted, int64_t *rest);

#endif
