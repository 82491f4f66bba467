/* The small clusters of a sparse beam, with AVX2 and hardly a branch. Each lane takes a hit as if it began a cluster,
 * and sweeps over the masks of the hits in its window to find the members. The hits that do begin one are then picked
 * out, and their clusters added up eight at a time. What this can't settle is left to a flood. */
#ifndef TIMEPIX_CLUSTER_SWEEP_H
#define TIMEPIX_CLUSTER_SWEEP_H

#include "cluster_flood.h"

enum {
    SWEPT_HITS = 512
};

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define AVX2_INLINE AVX2 static inline __attribute__((always_inline))

enum {
    /* A mask has this many hits from its own on. */
    MASK_HITS = 15,
    /* In the mask of a window: it has more hits, or one that repeats a pixel, is saturated or has no ToT. */
    UNUSUAL = 1 << MASK_HITS,
    /* With more hits than this in the mean window, too few would be settled. */
    SPARSE = 8,
    GROUP = 8
};

/* Of the hits from `first` on. */
typedef struct {
    uint32_t first;
    uint16_t gaps[SWEPT_HITS + 2 * LANES];   /* the ticks until the next */
    uint16_t pixels[SWEPT_HITS + 2 * LANES]; /* the low bytes of x and y */
    uint16_t near[SWEPT_HITS + LANES];       /* itself and its later neighbours, however late */
    uint16_t windows[SWEPT_HITS + LANES];
    uint16_t members[SWEPT_HITS]; /* which may lack some, after several merges */
} swept_hits;

/* The clusters that they begin. One that was flooded has no members here. */
typedef struct {
    uint32_t count, flooded;
    uint16_t firsts[SWEPT_HITS + GROUP], members[SWEPT_HITS + GROUP], x[SWEPT_HITS + GROUP], y[SWEPT_HITS + GROUP];
    uint16_t flooded_rows[SWEPT_HITS];
    sums totals[SWEPT_HITS];
} picked_clusters;

AVX2_INLINE __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

AVX2_INLINE __m256i each(int value)
{
    return _mm256_set1_epi16((short)value);
}

AVX2_INLINE __m256i lane_bits(void)
{
    return _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, INT16_MIN);
}

/* Shifts each lane's answer into its mask from the top, which is what an average does. */
AVX2_INLINE __m256i push(__m256i masks, __m256i answers)
{
    return _mm256_avg_epu16(masks, answers);
}

AVX2_INLINE void prepare(const flooding *event, swept_hits *restrict to, size_t count)
{
    const int64_t *ticks = event->hits.ticks + to->first;
    const uint16_t *x = event->x + to->first, *y = event->y + to->first;
    const size_t gaps = vsp_min(count, event->hits.rows - to->first - (size_t)1);
    const __m256i most = _mm256_set1_epi64x(UINT16_MAX);
    size_t i = 0;

    for (; i + LANES <= gaps; i += LANES) {
        __m256i parts[4];
        for (size_t k = 0; k < 4; k++) {
            __m256i gap = load(ticks + i + 4 * k + 1) - load(ticks + i + 4 * k);
            parts[k] = (gap | _mm256_cmpgt_epi64(gap, most)) & most;
        }
        __m256i all =
            _mm256_packus_epi32(_mm256_packus_epi32(parts[0], parts[1]), _mm256_packus_epi32(parts[2], parts[3]));
        _mm256_storeu_si256((void *)(to->gaps + i),
                            _mm256_permutevar8x32_epi32(all, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
    for (; i < count; i++)
        to->gaps[i] = (uint16_t)(i < gaps ? vsp_min(ticks[i + 1] - ticks[i], UINT16_MAX) : UINT16_MAX);
    for (i = 0; i < count; i += LANES)
        _mm256_storeu_si256((void *)(to->pixels + i), (load(x + i) & each(0xff)) | _mm256_slli_epi16(load(y + i), 8));
}

/* Marks the windows that have this hit. */
VSP_FUNCTION void mark_unusual(swept_hits *self, size_t hit)
{
    for (size_t back = 0; back <= vsp_min(hit, (size_t)MASK_HITS - 1); back++)
        self->windows[hit - back] |= (self->windows[hit - back] >> back & 1) ? UNUSUAL : 0;
}

AVX2_INLINE void find_neighbours(const flooding *event, swept_hits *self, size_t i)
{
    const uint16_t *x = event->x + self->first + i, *y = event->y + self->first + i;
    /* Raised so that a signed comparison tells whether a difference is -1, 0 or 1. */
    const __m256i own_x = _mm256_add_epi16(load(x), each(INT16_MIN + 1)), pixels = load(self->pixels + i),
                  own_y = _mm256_add_epi16(load(y), each(INT16_MIN + 1)), zero = each(0);
    __m256i left = each((int)event->window + 1), near = each(INT16_MIN), closed = zero, repeats = zero;

#pragma GCC unroll 2
    for (size_t k = 1; k < MASK_HITS; k++) {
        __m256i further = _mm256_max_epi16(_mm256_sub_epi16(own_x, load(x + k)), _mm256_sub_epi16(own_y, load(y + k)));
        near = push(near, _mm256_cmpgt_epi16(each(INT16_MIN + 3), further));
        left = _mm256_subs_epu16(left, load(self->gaps + i + k - 1));
        closed = push(closed, _mm256_cmpeq_epi16(left, zero));
        repeats |= left & _mm256_cmpeq_epi16(pixels, load(self->pixels + i + k));
    }
    left = _mm256_subs_epu16(left, load(self->gaps + i + MASK_HITS - 1));
    _mm256_storeu_si256((void *)(self->near + i), _mm256_srli_epi16(near, 1));
    _mm256_storeu_si256((void *)(self->windows + i), ~push(closed, _mm256_cmpeq_epi16(left, zero)));

    uint32_t usual = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi16(repeats, zero));
    for (uint32_t rest = ~usual & 0x55555555; __builtin_expect(rest, 0); rest &= rest - 1)
        mark_unusual(self, i + (size_t)__builtin_ctz(rest) / 2);
}

AVX2_INLINE void check_tots(const flooding *event, swept_hits *self, size_t count)
{
    const uint16_t *tot = event->hits.tot + self->first;
    uint16_t most = 0;

    count = vsp_min(count, event->hits.rows - self->first);
    for (size_t i = 0; i < count; i++)
        most = vsp_max(most, (uint16_t)(tot[i] - 1));
    for (size_t i = 0; most >= TPX_FULL_TOT - 1 && i < count; i++) {
        if (!tot[i] || tot[i] >= TPX_FULL_TOT)
            mark_unusual(self, i);
    }
}

/* The sign instruction keeps its first operand where the second isn't 0. Two vectors at once hide its latency. */
AVX2_INLINE void find_members(swept_hits *self, size_t i)
{
    __m256i members[2], windows[2];

    for (size_t v = 0; v < 2; v++) {
        windows[v] = load(self->windows + i + v * LANES) & each(UNUSUAL - 1);
        members[v] = load(self->near + i + v * LANES) & windows[v];
    }
#pragma GCC unroll 16
    for (int k = 1; k < MASK_HITS - 1; k++) {
        for (size_t v = 0; v < 2; v++) {
            __m256i theirs = _mm256_slli_epi16(load(self->near + i + v * LANES + k), k) & windows[v];
            members[v] |= _mm256_sign_epi16(theirs, members[v] & theirs);
        }
    }
    for (size_t v = 0; v < 2; v++)
        _mm256_storeu_si256((void *)(self->members + i + v * LANES), members[v]);
}

/* Whether no member has a neighbour in the window that isn't one. */
AVX2_INLINE bool is_whole(const swept_hits *self, size_t i)
{
    __m256i members = each(self->members[i]);
    __m256i near = _mm256_mullo_epi16(load(self->near + i), lane_bits()) & each(self->windows[i]);

    return _mm256_testc_si256(members, _mm256_sign_epi16(near, near & members));
}

AVX2 static __attribute__((noinline)) void pick_by_flood(flooding *event, picked_clusters *to)
{
    if (flood(event, &to->totals[to->flooded])) {
        to->firsts[to->count] = to->members[to->count] = 0;
        to->flooded_rows[to->flooded++] = (uint16_t)to->count++;
    }
    move_on(event);
}

/* Picks clusters up to `end`, or until one needs a flood. It writes the columns that need no adding up. */
AVX2_INLINE void pick(flooding *event, const swept_hits *hits, size_t end, picked_clusters *restrict to)
{
    const uint16_t *x = event->x + hits->first, *y = event->y + hits->first;
    uint32_t *sizes = event->candidates.size + event->found;
    size_t i = event->first - hits->first, count = to->count;
    uint64_t taken = event->taken;

    for (size_t step; i < end; i += step, taken >>= step, count++) {
        uint32_t members = hits->members[i];
        if (__builtin_expect((hits->windows[i] & UNUSUAL) || (members & taken) || !is_whole(hits, i), 0))
            break;
        to->firsts[count] = (uint16_t)i;
        to->members[count] = (uint16_t)members;
        to->x[count] = x[i];
        to->y[count] = y[i];
        sizes[count] = (uint32_t)__builtin_popcount(members);
        taken |= members;
        step = (size_t)__builtin_ctzll(~taken);
    }
    event->first = hits->first + (uint32_t)i;
    event->taken = taken;
    to->count = (uint32_t)count;
}

/* NaN is never the lesser, so it stands for the hits that aren't members. */
AVX2_INLINE __m256d earliest_of(const double *times, uint32_t members)
{
#define UNLESS(bits) {(bits) % 2 - 1, (bits) / 2 % 2 - 1, (bits) / 4 % 2 - 1, (bits) / 8 - 1}
#define FOUR_FROM(bits) UNLESS(bits), UNLESS((bits) + 1), UNLESS((bits) + 2), UNLESS((bits) + 3)
    static const __m256i others[16] = {FOUR_FROM(0), FOUR_FROM(4), FOUR_FROM(8), FOUR_FROM(12)};
    __m256d earliest = _mm256_set1_pd(INFINITY);

    for (int k = 0; k < LANES; k += 4)
        earliest = _mm256_min_pd((__m256d)(load(times + k) | others[members >> k & 15]), earliest);
    return earliest;
}

AVX2_INLINE __m256d least_of_each(const __m256d *four)
{
    __m256d low = _mm256_min_pd(_mm256_unpacklo_pd(four[0], four[1]), _mm256_unpackhi_pd(four[0], four[1]));
    __m256d high = _mm256_min_pd(_mm256_unpacklo_pd(four[2], four[3]), _mm256_unpackhi_pd(four[2], four[3]));

    return _mm256_min_pd(_mm256_permute2f128_pd(low, high, 0x21), _mm256_blend_pd(low, high, 0xc));
}

typedef enum {
    ANY_BITS,
    SUM_OF_WORDS,
    SUM_OF_BYTES,
    LEAST_BYTES,
    GREATEST_BYTES
} reduction;

AVX2_INLINE __m256i combine(reduction how, __m256i a, __m256i b)
{
    return how == ANY_BITS       ? _mm256_or_si256(a, b)
           : how == SUM_OF_WORDS ? _mm256_add_epi16(a, b)
           : how == SUM_OF_BYTES ? _mm256_add_epi8(a, b)
           : how == LEAST_BYTES  ? _mm256_min_epi8(a, b)
                                 : _mm256_max_epi8(a, b);
}

/* Reduces each of eight vectors to a lane of 16 bits. */
AVX2_INLINE __m128i reduce(reduction how, const __m256i *all)
{
    __m256i pairs[4], fours[2];

    for (int k = 0; k < 4; k++) {
        pairs[k] = combine(how, _mm256_unpacklo_epi16(all[2 * k], all[2 * k + 1]),
                           _mm256_unpackhi_epi16(all[2 * k], all[2 * k + 1]));
    }
    for (int k = 0; k < 2; k++) {
        fours[k] = combine(how, _mm256_unpacklo_epi32(pairs[2 * k], pairs[2 * k + 1]),
                           _mm256_unpackhi_epi32(pairs[2 * k], pairs[2 * k + 1]));
    }

    __m256i halves = combine(how, _mm256_unpacklo_epi64(fours[0], fours[1]), _mm256_unpackhi_epi64(fours[0], fours[1]));
    return _mm256_castsi256_si128(combine(how, halves, _mm256_permute2x128_si256(halves, halves, 1)));
}

AVX2_INLINE void write_means(double *to, const uint16_t *firsts, __m128i offsets, __m256i sizes)
{
    __m256i totals =
        _mm256_add_epi32(_mm256_mullo_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)firsts)), sizes),
                         _mm256_cvtepi16_epi32(offsets));

    _mm256_storeu_pd(to, _mm256_cvtepi32_pd(_mm256_castsi256_si128(totals)) /
                             _mm256_cvtepi32_pd(_mm256_castsi256_si128(sizes)));
    _mm256_storeu_pd(to + 4, _mm256_cvtepi32_pd(_mm256_extracti128_si256(totals, 1)) /
                                 _mm256_cvtepi32_pd(_mm256_extracti128_si256(sizes, 1)));
}

/* A member's offset from the first hit fits a byte, and so does the sum of them. */
AVX2_INLINE void add_up_group(const flooding *event, const swept_hits *hits, const picked_clusters *clusters, size_t at)
{
    const uint16_t *tot = event->hits.tot + hits->first;
    const double *times = event->times + hits->first;
    const size_t row = event->found + at;
    __m256i offsets[GROUP], tots[GROUP], followers[GROUP];
    __m256d earliest[GROUP];

#pragma GCC unroll 8
    for (size_t k = 0; k < GROUP; k++) {
        size_t i = clusters->firsts[at + k];
        __m256i lanes = _mm256_cmpeq_epi16(each(clusters->members[at + k]) & lane_bits(), lane_bits());
        offsets[k] = _mm256_sub_epi8(load(hits->pixels + i), each(hits->pixels[i])) & lanes;
        followers[k] = _mm256_mullo_epi16(_mm256_sub_epi16(load(hits->near + i), each(1)), lane_bits() & lanes);
        tots[k] = load(tot + i) & lanes;
        earliest[k] = earliest_of(times + i, clusters->members[at + k]);
    }
    _mm256_storeu_pd(event->candidates.time_ns + row, least_of_each(earliest));
    _mm256_storeu_pd(event->candidates.time_ns + row + 4, least_of_each(earliest + 4));
    _mm256_storeu_si256((void *)(event->candidates.tot + row), _mm256_cvtepu16_epi32(reduce(SUM_OF_WORDS, tots)));

    /* It was merged if a member other than the first follows none. */
    __m128i leaders = ~reduce(ANY_BITS, followers) & _mm_loadu_si128((const void *)(clusters->members + at));
    __m128i flags = _mm_cmpgt_epi16(leaders, _mm_set1_epi16(1)) & _mm_set1_epi16(TPX_MERGED);
    _mm_storel_epi64((void *)(event->candidates.flags + row), _mm_packus_epi16(flags, flags));

    __m256i sizes = load(event->candidates.size + row);
    __m128i moved = reduce(SUM_OF_BYTES, offsets);
    __m128i box =
        _mm_add_epi8(_mm_sub_epi8(reduce(GREATEST_BYTES, offsets), reduce(LEAST_BYTES, offsets)), _mm_set1_epi8(1));
    _mm256_storeu_si256((void *)(event->candidates.pixels + row), sizes);
    _mm_storeu_si128((void *)(event->candidates.width + row), box & _mm_set1_epi16(0xff));
    _mm_storeu_si128((void *)(event->candidates.height + row), _mm_srli_epi16(box, 8));
    write_means(event->candidates.x + row, clusters->x + at, _mm_srai_epi16(_mm_slli_epi16(moved, 8), 8), sizes);
    write_means(event->candidates.y + row, clusters->y + at, _mm_srai_epi16(moved, 8), sizes);
}

AVX2_INLINE void write_clusters(const flooding *event, const swept_hits *hits, picked_clusters *clusters)
{
    memset(clusters->firsts + clusters->count, 0, GROUP * sizeof *clusters->firsts);
    memset(clusters->members + clusters->count, 0, GROUP * sizeof *clusters->members);
    for (size_t at = 0; at < clusters->count; at += GROUP)
        add_up_group(event, hits, clusters, at);
    for (uint32_t k = 0; event->deposits && k < clusters->count; k++) {
        sums total = {0};
        add_energies(event, hits->first + (size_t)clusters->firsts[k], clusters->members[k], &total);
        event->energies[event->found + k] = total.energy_kev;
        event->candidates.flags[event->found + k] |= (uint8_t)total.flags;
    }
    for (uint32_t k = 0; k < clusters->flooded; k++)
        write_cluster(event, event->found + clusters->flooded_rows[k], &clusters->totals[k]);
}

/* The times that will be added up, and the next sweep's hits, come from memory while the lanes are busy. */
VSP_FUNCTION void fetch_ahead(const flooding *event, size_t hit)
{
    if (hit + SWEPT_HITS + LANES > event->hits.rows)
        return;
    for (size_t k = 0; k < LANES; k += LANES / 2) {
        __builtin_prefetch(event->times + hit + k);
        __builtin_prefetch(event->hits.ticks + hit + SWEPT_HITS + k);
    }
    __builtin_prefetch(event->x + hit + SWEPT_HITS);
    __builtin_prefetch(event->y + hit + SWEPT_HITS);
}

AVX2 static void sweep_with_avx2(flooding *event, uint32_t count)
{
    const size_t swept = (count + 2 * LANES - 1) / (2 * LANES) * (size_t)(2 * LANES);
    swept_hits hits;
    picked_clusters clusters;

    hits.first = event->first;
    clusters.count = clusters.flooded = 0;
    prepare(event, &hits, swept + 2 * LANES);
    for (size_t i = 0; i <= swept; i += LANES) {
        find_neighbours(event, &hits, i);
        fetch_ahead(event, hits.first + i);
    }
    check_tots(event, &hits, swept + LANES);
    for (size_t i = 0; i < swept; i += 2 * LANES)
        find_members(&hits, i);
    while (event->first < hits.first + count) {
        if (event->first >= event->marked)
            pick(event, &hits, count, &clusters);
        if (event->first < hits.first + count)
            pick_by_flood(event, &clusters);
    }
    write_clusters(event, &hits, &clusters);
    event->found += clusters.count;
}

/* Writes the clusters that begin before `end`, but for those at the event's very end. False if it doesn't suit them.
 * Vectors reach that far past a cluster's first hit, and past the last row that has been written. */
VSP_FUNCTION bool sweep(flooding *event, uint32_t end)
{
    if (event->hits.rows - event->first < 2 * LANES || event->window >= UINT16_MAX)
        return false;

    const uint32_t count = vsp_min(end, event->hits.rows - LANES) - event->first;
    const int64_t *ticks = event->hits.ticks + event->first;
    if (ticks[count] - ticks[0] < event->window * count / SPARSE || !__builtin_cpu_supports("avx2") ||
        !__builtin_cpu_supports("bmi2"))
        return false;
    sweep_with_avx2(event, count);
    return true;
}
#else
VSP_FUNCTION bool sweep(__attribute__((unused)) flooding *event, __attribute__((unused)) uint32_t end)
{
    return false;
}
#endif

#endif
