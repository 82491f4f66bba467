/* A chunk is as many keys as fit 32 bits each with their indexes. Each block of it is sorted in registers, and merged
 * with those before it until it has sunk to its place. Chunks overlap little, and are merged key by key. */
#include "backend/cpu/sort_merging.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum {
    LANES = 8,
    VECTORS_A_BLOCK = 4,
    BLOCK = LANES * VECTORS_A_BLOCK,
    /* It stays in the first cache. */
    LONGEST_CHUNK = 2048,
    /* Merges for each block, beyond which a radix sort is faster, and the keys that can be moved in the time of one. */
    MOST_MERGES = 12,
    MOVES_A_MERGE = 4,
    SAMPLES = 64
};

G_STATIC_ASSERT((int)SORT_SPARE_KEYS >= (int)BLOCK);

typedef struct {
    uint32_t first, count;
    int32_t least;
    int index_bits;
} chunk;

AVX2 VSP_I_INLINE void exchange(__m256i *low, __m256i *high)
{
    __m256i least = _mm256_min_epu32(*low, *high);

    *high = _mm256_max_epu32(*low, *high);
    *low = least;
}

/* Sorts each of two bitonic vectors. Together they fill all lanes of every comparison. */
AVX2 VSP_I_INLINE void sort_bitonic_pair(__m256i *two)
{
    __m256i a = _mm256_inserti128_si256(two[0], _mm256_castsi256_si128(two[1]), 1);
    __m256i b = _mm256_permute2x128_si256(two[0], two[1], 0x31);

    for (int stage = 0; stage < 3; stage++) {
        exchange(&a, &b);
        __m256i low = _mm256_unpacklo_epi32(a, b);
        b = _mm256_unpackhi_epi32(a, b);
        a = low;
    }
    two[0] = _mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1);
    two[1] = _mm256_permute2x128_si256(a, b, 0x31);
}

/* Merges two sorted runs of that many vectors, which follow each other. */
AVX2 VSP_I_INLINE void merge_runs(__m256i *all, int length)
{
    __m256i reversed[VECTORS_A_BLOCK];

    for (int k = 0; k < length; k++)
        reversed[k] = _mm256_permutevar8x32_epi32(all[2 * length - 1 - k], _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
    for (int k = 0; k < length; k++)
        all[length + k] = reversed[k];
#pragma GCC unroll 3
    for (int apart = length; apart; apart /= 2) {
#pragma GCC unroll 8
        for (int k = 0; k < 2 * length; k++) {
            if (!(k & apart))
                exchange(&all[k], &all[k + apart]);
        }
    }
#pragma GCC unroll 4
    for (int k = 0; k < 2 * length; k += 2)
        sort_bitonic_pair(all + k);
}

AVX2 VSP_I_INLINE void sort_block(__m256i *all)
{
    exchange(&all[0], &all[1]);
    exchange(&all[2], &all[3]);
    exchange(&all[0], &all[2]);
    exchange(&all[1], &all[3]);
    exchange(&all[1], &all[2]);

    /* Each sorted column becomes half a vector, and the upper halves are turned round. */
    __m256i pairs[] = {_mm256_unpacklo_epi32(all[0], all[1]), _mm256_unpacklo_epi32(all[2], all[3]),
                       _mm256_unpackhi_epi32(all[0], all[1]), _mm256_unpackhi_epi32(all[2], all[3])};
#pragma GCC unroll 4
    for (int k = 0; k < VECTORS_A_BLOCK; k++) {
        __m256i columns =
            k % 2 ? _mm256_unpackhi_epi64(pairs[k - 1], pairs[k]) : _mm256_unpacklo_epi64(pairs[k], pairs[k + 1]);
        all[k] = (__m256i)_mm256_permutevar_ps((__m256)columns, _mm256_setr_epi32(0, 1, 2, 3, 3, 2, 1, 0));
    }
    sort_bitonic_pair(all);
    sort_bitonic_pair(all + 2);
    merge_runs(all, 1);
    merge_runs(all + 2, 1);
    merge_runs(all, 2);
}

/* It has no keys if those of one block lie too far apart. */
AVX2 static chunk next_chunk(const int32_t *keys, uint32_t first, uint32_t count)
{
    chunk found = {first, 0, INT32_MAX};
    int32_t least = INT32_MAX, most = INT32_MIN;

    for (uint32_t length = BLOCK; found.count < MIN(count - first, LONGEST_CHUNK); length *= 2) {
        const size_t end = first + MIN(length, ROUND_UP(count - first, BLOCK));
        const int index_bits = __builtin_ctz(length);
        for (size_t i = first + found.count; i < end; i++) {
            least = MIN(least, keys[i]);
            most = MAX(most, keys[i]);
        }
        if (((uint32_t)most - (uint32_t)least) >> (32 - index_bits))
            break;
        found = (chunk){first, MIN(length, count - first), least, index_bits};
    }
    return found;
}

/* The spare keys become the greatest number. */
AVX2 static void pack(const int32_t *keys, chunk of, uint32_t *restrict packed)
{
    keys += of.first;
    for (uint32_t i = 0; i < ROUND_UP(of.count, BLOCK); i++)
        packed[i] = ((uint32_t)keys[i] - (uint32_t)of.least) << of.index_bits | i;
    for (uint32_t i = of.count; i % BLOCK; i++)
        packed[i] = UINT32_MAX;
}

AVX2 VSP_I_INLINE void copy_block(void *to, const void *from)
{
#pragma GCC unroll 4
    for (int k = 0; k < VECTORS_A_BLOCK; k++)
        _mm256_storeu_si256((__m256i *)to + k, _mm256_loadu_si256((const __m256i *)from + k));
}

/* Returns the number of merges. */
AVX2 static ptrdiff_t sort_chunk(uint32_t *packed, uint32_t count)
{
    ptrdiff_t merges = 0;
    __m256i all[2 * VECTORS_A_BLOCK];

    for (uint32_t *block = packed; block < packed + count; block += BLOCK) {
        copy_block(all, block);
        sort_block(all);
        copy_block(block, all);
    }
    for (uint32_t *block = packed + BLOCK; block < packed + count; block += BLOCK) {
        /* The first merge is nearly always needed, and asking would cost more than it saves. */
        const uint32_t least = *block;
        uint32_t *at = block;
        copy_block(all, at);
        do {
            copy_block(all + VECTORS_A_BLOCK, at - BLOCK);
            merge_runs(all, VECTORS_A_BLOCK);
            copy_block(at, all + VECTORS_A_BLOCK);
            at -= BLOCK;
            merges++;
        } while (at > packed && at[-1] > least);
        copy_block(at, all);
    }
    return merges;
}

/* Merges a sorted chunk into all that comes before it. Returns how many keys have moved. */
static ptrdiff_t merge_chunk(const int32_t *keys, chunk of, uint32_t *order, uint32_t *spare)
{
    size_t before = of.first, own = 0;

    for (; before && own < of.count && keys[order[before + own]] < keys[order[before - 1]]; own++)
        spare[own] = order[before + own];

    const size_t end = before + own;
    while (own) {
        bool is_earlier = before && keys[order[before - 1]] > keys[spare[own - 1]];
        order[before + own - 1] = is_earlier ? order[before - 1] : spare[own - 1];
        before -= is_earlier;
        own -= !is_earlier;
    }
    return (ptrdiff_t)(end - before);
}

AVX2 static bool sort_chunks(const int32_t *keys, uint32_t count, uint32_t *restrict order, uint32_t *restrict packed)
{
    /* The credit at the start allows for some blocks that overlap more than the rest. */
    ptrdiff_t credit = count / BLOCK;

    for (uint32_t first = 0; first < count;) {
        const chunk own = next_chunk(keys, first, count);
        if (!own.count || credit < 0)
            return false;
        pack(keys, own, packed);
        credit += own.count / BLOCK * MOST_MERGES - sort_chunk(packed, own.count);
        for (size_t i = 0; i < own.count; i++)
            order[first + i] = first + (packed[i] & ((1U << own.index_bits) - 1));
        credit -= merge_chunk(keys, own, order, packed) / MOVES_A_MERGE;
        first += own.count;
    }
    return true;
}

/* By a sample. A few keys may lie in any order. */
static bool seem_nearly_ordered(const int32_t *keys, uint32_t count)
{
    const uint32_t far = MOST_MERGES * BLOCK;
    uint32_t inverted = 0;

    for (uint32_t k = 0; count > 2 * far && k < SAMPLES; k++) {
        const int32_t *key = keys + (size_t)k * ((count - far) / SAMPLES);
        inverted += key[0] > key[far];
    }
    return inverted <= SAMPLES / 8;
}

bool sort_by_merging(const int32_t *keys, uint32_t count, uint32_t *order, uint32_t *room)
{
    return __builtin_cpu_supports("avx2") && seem_nearly_ordered(keys, count) && sort_chunks(keys, count, order, room);
}
#else
bool sort_by_merging(G_GNUC_UNUSED const int32_t *keys, G_GNUC_UNUSED uint32_t count, G_GNUC_UNUSED uint32_t *order,
                     G_GNUC_UNUSED uint32_t *room)
{
    return false;
}
#endif
