#include "survey.h"

#include <string.h>

enum {
    NOISE_WORDS = 8,
    NOISE_KINDS = 3,
    /* In the top bits of a hit's clock: some seconds. */
    REACH = 1 << 12
};

/* Not 0 unless it is a hit that lies within reach of the first. */
static inline uint32_t distance(uint64_t word, uint64_t first)
{
    return ((uint32_t)(word >> 60) ^ HIT_TYPE) | (((uint32_t)word - (uint32_t)first + REACH) & (0x10000 - 2 * REACH));
}

typedef struct {
    period times; /* in ticks from the first hit of the row */
    uint16_t without_tot;
    bool are_close; /* else the rest means nothing, since some word is no hit within reach of that first */
} hit_summary;

static hit_summary sum_up_any(const uint64_t *words, size_t count, uint64_t first)
{
    const uint32_t from = low_ticks(first);
    int32_t earliest = INT32_MAX, latest = INT32_MIN;
    uint32_t blank = 0, far = 0;

    for (size_t i = 0; i < count; i++) {
        int32_t ticks = (int32_t)(low_ticks(words[i]) - from);
        earliest = MIN(earliest, ticks);
        latest = MAX(latest, ticks);
        blank += !((uint32_t)words[i] & (uint32_t)TPX_FULL_TOT << 20);
        far |= distance(words[i], first);
    }
    return (hit_summary){{earliest, latest}, (uint16_t)blank, !far};
}

#ifdef __x86_64__
#include <immintrin.h>

#define EIGHT(value) _mm256_set1_epi32((int)(value))
/* Leaves in each lane what `operation` makes of all eight. */
#define FOLD(operation, lanes)                                                                                         \
    (lanes = operation(lanes, _mm256_permute2x128_si256(lanes, lanes, 1)),                                             \
     lanes = operation(lanes, _mm256_shuffle_epi32(lanes, 0x4e)),                                                      \
     _mm256_cvtsi256_si32(operation(lanes, _mm256_shuffle_epi32(lanes, 0xb1))))

/* The same for at least eight. The compiler's own vectors keep the words in their order, which takes twice as long. */
__attribute__((target("avx2"))) static hit_summary sum_up_with_avx2(const uint64_t *words, size_t count, uint64_t first)
{
    const __m256i from = EIGHT(low_ticks(first)), zero = _mm256_setzero_si256();
    __m256i earliest = EIGHT(INT32_MAX), latest = EIGHT(INT32_MIN), blank = zero, distances = zero, types = zero;
    uint32_t counted_twice = 0;

    for (size_t i = 0; i < count; i += 8) {
        const float *next = (const float *)(words + MIN(i, count - 8));
        const __m256 one = _mm256_loadu_ps(next), other = _mm256_loadu_ps(next + 8);
        const __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(one, other, 0x88));
        const __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(one, other, 0xdd));
        const __m256i toa = (_mm256_srli_epi32(low, 26) | _mm256_slli_epi32(high, 6)) & EIGHT(0x3fff0);
        const __m256i ticks = _mm256_sub_epi32(_mm256_slli_epi32(low, 18) | toa,
                                               _mm256_add_epi32(_mm256_srli_epi32(low, 16) & EIGHT(15), from));
        earliest = _mm256_min_epi32(earliest, ticks);
        latest = _mm256_max_epi32(latest, ticks);
        blank = _mm256_sub_epi32(blank, _mm256_cmpeq_epi32(low & EIGHT(TPX_FULL_TOT << 20), zero));
        distances |= _mm256_sub_epi32(low, EIGHT((uint32_t)first - REACH));
        types |= high ^ EIGHT((uint32_t)HIT_TYPE << 28);
    }
    /* The last eight overlap those before them. */
    for (size_t i = count - 8; count % 8 && i < count - count % 8; i++)
        counted_twice += !tpx_tot(words[i]);

    const __m256i far = (distances & EIGHT(0x10000 - 2 * REACH)) | _mm256_srli_epi32(types, 28);
    return (hit_summary){{FOLD(_mm256_min_epi32, earliest), FOLD(_mm256_max_epi32, latest)},
                         (uint16_t)((uint32_t)FOLD(_mm256_add_epi32, blank) - counted_twice),
                         _mm256_testz_si256(far, far)};
}
#endif

/* Every rank scans all words, so the usual chunk, which has only close hits, takes just this one pass. */
static hit_summary sum_up_hits(const uint64_t *words, size_t count, uint64_t first)
{
#ifdef __x86_64__
    if (count >= 8 && __builtin_cpu_supports("avx2"))
        return sum_up_with_avx2(words, count, first);
#endif
    return sum_up_any(words, count, first);
}

period survey_times(const uint64_t *words, size_t count, uint64_t first)
{
    return sum_up_hits(words, count, first).times;
}

/* In a dark run one chunk can last longer than half a turn of the clock, and each hit must then be placed by the one
 * before. */
VECTORS static size_t count_close_hits(const uint64_t *words, size_t count, uint64_t first)
{
    const size_t step = 32;
    size_t length = 0;

    for (uint32_t far = 0; !far && length + step <= count; length += far ? 0 : step) {
        for (size_t i = 0; i < step; i++)
            far |= distance(words[length + i], first);
    }
    while (length < count && !distance(words[length], first))
        length++;
    return length;
}

static void add(GArray *findings, finding one)
{
    g_array_append_val(findings, one);
}

/* The format has no checksum. A word of an unknown type may be a newer camera's, but several such types in a few words
 * are noise. Zeros are what a crash leaves in a file, and a header shows that bytes before it are lost. */
static bool is_damaged(const uint64_t *words, size_t count)
{
    /* By their top four bits: global times, control, triggers, control, counts and hits. */
    const unsigned known = 1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << COUNTS_TYPE | 1 << HIT_TYPE;

    for (size_t i = 0; i < count; i++) {
        unsigned types = 0;
        for (size_t k = i; !(known >> (words[i] >> 60) & 1) && k < MIN(count, i + NOISE_WORDS); k++)
            types |= 1U << (words[k] >> 60);
        if (!words[i] || __builtin_popcount(types & ~known) >= NOISE_KINDS)
            return true;
    }
    return memmem(words, count * WORD, "TPX3", 4) != NULL;
}

static size_t count_until_silence(const uint64_t *words, size_t count)
{
    size_t length = 1;

    for (int64_t latest = 0; length < count; length++) {
        int64_t ticks = (int32_t)(low_ticks(words[length]) - low_ticks(*words));
        if (ABS(ticks - latest) > SILENCE)
            break;
        latest = MAX(latest, ticks);
    }
    return length;
}

/* Adds the hits in a row that lie within reach of the first, and returns their number. `end` is the chunk's. Unless
 * `may_all_be_hits`, it looks for the row's end first. */
static size_t add_hits(const uint64_t *words, size_t first, size_t end, bool may_all_be_hits, uint8_t chip,
                       GArray *findings)
{
    const uint32_t from = low_ticks(words[first]);
    bool is_sparse = false, knows_end = false;

    for (size_t i = first, some; i < end; i += some) {
        if (!knows_end && !may_all_be_hits) {
            end = i + count_close_hits(words + i, end - i, words[first]);
            knows_end = true;
        }

        const int64_t own = (int32_t)(low_ticks(words[i]) - from);
        some = is_sparse ? count_until_silence(words + i, MIN(end - i, SPAN_HITS)) : MIN(end - i, SPAN_HITS);

        const hit_summary found = sum_up_hits(words + i, some, words[first]);
        if (!found.are_close || (!is_sparse && found.times.last - found.times.first > SILENCE)) {
            may_all_be_hits = false;
            is_sparse = found.are_close;
            some = 0;
            continue;
        }
        end = i + some < end && distance(words[i + some], words[first]) ? i + some : end;
        add(findings,
            (finding){words[i], (uint32_t)i, (uint32_t)i, (uint16_t)some, found.without_tot, chip, i + some < end,
                      false, (int32_t)(found.times.first - own), (int32_t)(found.times.last - own)});
    }
    return end - first;
}

bool survey_chunk(const uint64_t *words, size_t first, size_t count, uint8_t chip, GArray *findings)
{
    const guint before = findings->len;
    bool is_checked = false, has_hits = false;

    for (size_t i = first, end = first + count, hits; i < end; i += MAX(hits, 1)) {
        hits = words[i] >> 60 == HIT_TYPE ? add_hits(words, i, end, !has_hits, chip, findings) : 0;
        has_hits |= hits > 0;
        if (hits)
            continue;
        if (!is_checked && kind_of(words[i]) == WORD_UNKNOWN) {
            is_checked = true;
            if (is_damaged(words + first, count)) {
                g_array_set_size(findings, before);
                return false;
            }
        }
        add(findings, (finding){words[i], (uint32_t)i, .chip = chip});
    }
    if (count)
        g_array_index(findings, finding, findings->len - 1).ends_chunk = true;
    return true;
}
