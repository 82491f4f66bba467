/* The types of a camera's words, as docs/timepix.md lists them. */
#ifndef TIMEPIX_KINDS_H
#define TIMEPIX_KINDS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The first two are the top four bits of a word, and the others its top eight. */
enum {
    COUNTS_TYPE = 0xa,
    HIT_TYPE = 0xb,
    GLOBAL_TIME_LOW = 0x44,
    GLOBAL_TIME_HIGH = 0x45
};
enum {
    TRIGGER_KINDS = 4,
    EDGE_COUNTS = 1 << 12,
    TRIGGER_CLOCK_BITS = 36
};

typedef enum {
    WORD_UNKNOWN,
    WORD_HIT,
    WORD_COUNTS,
    WORD_TRIGGER,
    WORD_GLOBAL_TIME,
    WORD_HEARTBEAT, /* or the shutter, which has the same clock */
    WORD_CONTROL
} word_kind;

/* The rising and the falling edge of input 1, and then of input 2. -1 for any other word. */
static inline int trigger_kind(uint64_t word)
{
    switch (word >> 56) {
    case 0x6f:
        return 0;
    case 0x6a:
        return 1;
    case 0x6e:
        return 2;
    case 0x6b:
        return 3;
    default:
        return -1;
    }
}

static inline int edge_count(uint64_t trigger)
{
    return (int)(trigger >> 44) & (EDGE_COUNTS - 1);
}

/* What a trigger's clock shows, in ticks and without the fine step. */
static inline int64_t trigger_ticks(uint64_t trigger)
{
    return (int64_t)(trigger >> 9 & 0x7ffffffff) * 2;
}

/* That step, in sixths of a tick. */
static inline int64_t fine_step(uint64_t trigger)
{
    return MAX((int64_t)(trigger >> 5 & 15), 1) - 1;
}

/* The first tick that isn't before the edge, if the trigger has that time without its fine step. */
static inline int64_t edge_ticks(uint64_t trigger, int64_t ticks)
{
    return ticks + (fine_step(trigger) + 5) / 6;
}

static inline word_kind kind_of(uint64_t word)
{
    switch (word >> 56) {
    case GLOBAL_TIME_LOW:
    case GLOBAL_TIME_HIGH:
        return WORD_GLOBAL_TIME;
    case 0x5a:
    case 0x5c:
    case 0x5f:
        return WORD_HEARTBEAT;
    case 0x50:
    case 0x71:
    case 0x72:
        return WORD_CONTROL;
    default:
        if (trigger_kind(word) >= 0)
            return WORD_TRIGGER;
        return word >> 60 == HIT_TYPE ? WORD_HIT : word >> 60 == COUNTS_TYPE ? WORD_COUNTS : WORD_UNKNOWN;
    }
}

static inline bool is_header(uint64_t word)
{
    return (uint32_t)word == GUINT32_FROM_BE(0x54505833) /* "TPX3" */ && (word >> 48) % sizeof word == 0;
}

static inline uint8_t chip_of(uint64_t header)
{
    return (uint8_t)(header >> 32);
}

/* pymepix starts a file with the ns since 1970, whose top four bits are 1 from 2006 to 2043. */
static inline bool is_start_time(uint64_t word)
{
    return word >> 60 == 1;
}

#endif
