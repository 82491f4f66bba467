#include "backend/cpu/sort.h"

enum {
    FEW_ROWS = 8,
    BLOCK = 16,
    /* Fewer keys are counted about as fast as they are merged. */
    MERGED_ROWS = 48,
    /* Blocks compared for each block, beyond which a radix sort is faster. */
    MOST_OVERLAP = 16,
    DIGIT_BITS = 11,
    MOST_DIGITS = 4
};

typedef struct {
    int32_t least, most;
    int32_t least_after, most_before; /* over this block and all that follow it, or precede it */
} block_keys;

size_t sort_room(uint32_t count)
{
    return (2 * (size_t)count + 4 * BLOCK) * sizeof(uint64_t);
}

/* Sorts by `bits` bits above the low 32, and keeps the order of equals. Returns the array that has the result. */
static uint64_t *sort_words(uint64_t *words, uint64_t *spare, uint32_t count, uint32_t bits)
{
    uint32_t widest = count < 1024 ? 32 / MOST_DIGITS : DIGIT_BITS;
    uint32_t digits = (bits + widest - 1) / widest, width = (bits + digits - 1) / digits, mask = (1U << width) - 1;
    uint32_t starts[MOST_DIGITS][1 << DIGIT_BITS];

    /* Nearly sorted keys count on one digit again and again, so all digits are counted at once to overlap those waits.
     */
    for (uint32_t pass = 0; pass < digits; pass++)
        memset(starts[pass], 0, (mask + 1) * sizeof **starts);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t key = words[i] >> 32;
#pragma GCC unroll 4
        for (uint32_t pass = 0; pass < MOST_DIGITS; pass++, key >>= width) {
            if (pass < digits)
                starts[pass][key & mask]++;
        }
    }
    for (uint32_t pass = 0; pass < digits; pass++) {
        uint32_t *next = starts[pass], shift = 32 + pass * width;
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            total += next[digit];
            next[digit] = total - next[digit];
        }
        for (uint32_t i = 0; i < count; i++)
            spare[next[words[i] >> shift & mask]++] = words[i];
        uint64_t *sorted = spare;
        spare = words;
        words = sorted;
    }
    return words;
}

/* Sorts by only those bits in which the keys differ. */
VECTORS static void sort_by_radix(const int32_t *keys, uint32_t count, uint32_t *order, uint64_t *words)
{
    int32_t least = INT32_MAX, most = INT32_MIN;

    for (uint32_t i = 0; i < count; i++) {
        least = MIN(least, keys[i]);
        most = MAX(most, keys[i]);
    }
    for (uint32_t i = 0; i < count; i++)
        words[i] = (uint64_t)((uint32_t)keys[i] - (uint32_t)least) << 32 | i;

    const uint64_t *sorted = sort_words(words, words + count, count, g_bit_storage((uint32_t)most - (uint32_t)least));
    for (uint32_t i = 0; i < count; i++)
        order[i] = (uint32_t)sorted[i];
}

static void sort_by_insertion(const int32_t *keys, uint32_t count, uint32_t *order)
{
    for (uint32_t i = 0, k; i < count; i++) {
        for (k = i; k && keys[order[k - 1]] > keys[i]; k--)
            order[k] = order[k - 1];
        order[k] = i;
    }
}

VSP_I_INLINE void survey(const int32_t *keys, size_t count, block_keys *blocks)
{
    for (size_t b = 0; b < count; b++) {
        int32_t least = INT32_MAX, most = INT32_MIN;
#pragma GCC unroll 1
        for (size_t i = 0; i < BLOCK; i++) {
            least = MIN(least, keys[b * BLOCK + i]);
            most = MAX(most, keys[b * BLOCK + i]);
        }
        blocks[b] = (block_keys){least, most, least, b ? MAX(most, blocks[b - 1].most_before) : most};
    }
    for (size_t b = count - 1; b--;)
        blocks[b].least_after = MIN(blocks[b].least, blocks[b + 1].least_after);
}

/* Adds to each of a block's ranks how many of another's keys are less than its own, or takes those that are greater.
 */
VSP_I_INLINE void compare(const int32_t *restrict own, const int32_t *restrict others, bool earlier,
                          int32_t *restrict ranks)
{
#pragma GCC unroll 1
    for (size_t i = 0; i < BLOCK; i++) {
        int32_t moves = 0;
#pragma GCC unroll 16
        for (size_t k = 0; k < BLOCK; k++)
            moves += earlier ? -(others[k] > own[i]) : -(others[k] < own[i]);
        ranks[i] += earlier ? moves : -moves;
    }
}

/* A key's rank is its index, less the greater keys before it and plus the lesser ones after it. Counting those has no
 * branch on any key, and keys that are nearly in order have them in a few blocks. False if these aren't. */
VECTORS static bool sort_by_counting(const int32_t *keys, uint32_t count, uint32_t *order, block_keys *blocks)
{
    const size_t block_count = (count + BLOCK - 1) / BLOCK;
    /* The credit at the start allows for some blocks that overlap more than the rest. */
    ptrdiff_t credit = (ptrdiff_t)block_count * MOST_OVERLAP / 4 + MOST_OVERLAP * MOST_OVERLAP;
    size_t far = 0;

    survey(keys, block_count, blocks);
    for (size_t b = MOST_OVERLAP; b < block_count; b++)
        far += blocks[b - MOST_OVERLAP].most_before > blocks[b].least;
    if (far > block_count / 4)
        return false;
    for (size_t b = 0; b < block_count; b++, credit += MOST_OVERLAP) {
        const int32_t *own = keys + b * BLOCK;
        int32_t ranks[BLOCK];
#pragma GCC unroll 1
        for (int32_t i = 0; i < BLOCK; i++) {
            int32_t before = 0;
#pragma GCC unroll 16
            for (int32_t k = 0; k < BLOCK; k++)
                before += (own[k] < own[i]) | ((own[k] == own[i]) & (k < i));
            ranks[i] = before;
        }
        for (size_t c = b; c-- && blocks[c].most_before > blocks[b].least; credit--)
            compare(own, keys + c * BLOCK, true, ranks);
        for (size_t c = b + 1; c < block_count && blocks[c].least_after < blocks[b].most; c++, credit--)
            compare(own, keys + c * BLOCK, false, ranks);
        if (credit < 0)
            return false;
#pragma GCC unroll 1
        for (size_t i = 0, end = MIN(BLOCK, count - b * BLOCK); i < end; i++)
            order[(ptrdiff_t)(b * BLOCK) + ranks[i]] = (uint32_t)(b * BLOCK + i);
    }
    return true;
}

void sort_keys(int32_t *keys, uint32_t count, uint32_t *order, void *room)
{
    if (count <= FEW_ROWS) {
        sort_by_insertion(keys, count, order);
        return;
    }
    if (count >= MERGED_ROWS) {
        for (uint32_t i = 0; i < SORT_SPARE_KEYS; i++)
            keys[count + i] = keys[count - 1];
        if (sort_by_merging(keys, count, order, room))
            return;
    }
    for (uint32_t i = 0; i < BLOCK; i++)
        keys[count + i] = INT32_MAX;
    if (!sort_by_counting(keys, count, order, room))
        sort_by_radix(keys, count, order, room);
}
