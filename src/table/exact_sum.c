#include "table/exact_sum.h"

enum {
    LIMBS = VSP_I_SUM_LIMBS,
    WORDS = VSP_I_WINDOW_WORDS,
    LEAST_EXPONENT = -1074,
    DIGITS = 53
};

static const vsp_sum no_sum;

sum_term sum_term_of(uint64_t bits)
{
    uint32_t field = bits >> 52 & 0x7ff;
    int64_t digits = (int64_t)(bits << 12 >> 12);
    bool negative = bits >> 63;

    if (field == 0x7ff)
        return (sum_term){digits     ? PLUS_INFINITY | MINUS_INFINITY
                          : negative ? MINUS_INFINITY
                                     : PLUS_INFINITY,
                          INFINITE_POSITION};
    digits |= (int64_t)(field != 0) << 52;
    return (sum_term){negative ? -digits : digits, field ? (int32_t)field - 1 : 0};
}

static void negate(uint64_t words[WORDS])
{
    bool carried = true;

    for (int k = 0; k < WORDS; k++) {
        words[k] = ~words[k] + carried;
        carried &= !words[k];
    }
}

void compact_sum_terms(const vsp_compact_sum *self, sum_term terms[COMPACT_SUM_TERMS])
{
    uint64_t words[WORDS];
    bool negative = self->vsp_i_words[WORDS - 1] >> 63;
    int32_t low = (int32_t)CLAMP(self->vsp_i_anchor, 1, 32 * LIMBS) - 1;

    memcpy(words, self->vsp_i_words, sizeof words);
    if (negative)
        negate(words);
    for (int k = 0; k < COMPACT_SUM_TERMS; k++) {
        int64_t digits = (uint32_t)(words[k / 2] >> 32 * (k % 2));
        terms[k] = (sum_term){negative ? -digits : digits, low + 32 * k};
    }
}

/* Leaves 32 bits in each limb, and the sign in the last. */
static void carry(int64_t *limbs)
{
    for (int i = 0; i + 1 < LIMBS; i++) {
        limbs[i + 1] = (int64_t)((uint64_t)limbs[i + 1] + (uint64_t)(limbs[i] >> 32));
        limbs[i] = (uint32_t)limbs[i];
    }
}

/* Leaves the magnitude in limbs of 32 bits, and returns whether the sum was negative. */
static bool take_sign(int64_t *limbs)
{
    carry(limbs);

    bool negative = limbs[LIMBS - 1] < 0;
    for (int i = 0; negative && i < LIMBS; i++)
        limbs[i] = (int64_t) - (uint64_t)limbs[i];
    if (negative)
        carry(limbs);
    limbs[LIMBS - 1] = (uint32_t)limbs[LIMBS - 1];
    return negative;
}

/* The limbs hold the sum of 2^64 of the largest doubles, so no term has bits above them. */
static void add_to_wide(vsp_sum *self, sum_term term)
{
    int64_t *limbs = self->vsp_i;
    bool is_crowded = false;

    if (term.position == INFINITE_POSITION) {
        limbs[LIMBS] |= term.digits & PLUS_INFINITY;
        limbs[LIMBS + 1] |= term.digits & MINUS_INFINITY;
        return;
    }

    __uint128_t rest = (__uint128_t)llabs(term.digits) << term.position % 32;
    for (int i = term.position / 32; rest && i < LIMBS; i++, rest >>= 32) {
        limbs[i] += term.digits < 0 ? -(int64_t)(uint32_t)rest : (int64_t)(uint32_t)rest;
        is_crowded |= llabs(limbs[i]) >> 62;
    }
    if (is_crowded)
        carry(limbs);
}

/* NULL if there is no memory. */
static vsp_sum *wide_of(vsp_compact_sum *self, wide_sums *wides)
{
    if (!self->vsp_i_wide && wides->count == wides->room) {
        uint32_t room = wides->room + wides->room / 2 + 1;
        vsp_sum *larger = room > wides->room ? g_try_renew(vsp_sum, wides->at, room) : NULL;
        wides->short_of_memory |= !larger;
        if (!larger)
            return NULL;
        wides->at = larger;
        wides->room = room;
    }
    if (!self->vsp_i_wide) {
        wides->at[wides->count] = no_sum;
        self->vsp_i_wide = ++wides->count;
    }
    return &wides->at[self->vsp_i_wide - 1];
}

/* False, with nothing changed, if the sum doesn't fit. */
static bool add_words(uint64_t to[WORDS], const uint64_t words[WORDS])
{
    uint64_t sum[WORDS];
    __uint128_t column = 0;

    for (int k = 0; k < WORDS; k++) {
        column = (column >> 64) + to[k] + words[k];
        sum[k] = (uint64_t)column;
    }
    if (((to[WORDS - 1] ^ sum[WORDS - 1]) & (words[WORDS - 1] ^ sum[WORDS - 1])) >> 63)
        return false;
    memcpy(to, sum, sizeof sum);
    return true;
}

static bool add_in_window(vsp_compact_sum *self, sum_term term)
{
    uint64_t digits = (uint64_t)llabs(term.digits), words[WORDS + 1] = {0};
    int zeros = __builtin_ctzll(digits), end = term.position + 64 - __builtin_clzll(digits);

    if (!self->vsp_i_anchor)
        self->vsp_i_anchor = (uint32_t)MAX(end - DIGITS - VSP_I_WINDOW_BELOW, 0) + 1;

    int low = (int)self->vsp_i_anchor - 1, shift = term.position + zeros - low;
    if (shift < 0 || end - low >= 64 * WORDS)
        return false;
    words[shift / 64] = digits >> zeros << shift % 64;
    words[shift / 64 + 1] = digits >> zeros >> 1 >> (63 - shift % 64);
    if (term.digits < 0)
        negate(words);
    return add_words(self->vsp_i_words, words);
}

void exact_sum_add_term(vsp_compact_sum *self, wide_sums *wides, sum_term term)
{
    if (!term.digits || (term.position != INFINITE_POSITION && add_in_window(self, term)))
        return;

    vsp_sum *wide = wide_of(self, wides);
    if (wide)
        add_to_wide(wide, term);
}

void exact_sum_add_compact(vsp_compact_sum *self, wide_sums *wides, const vsp_compact_sum *other)
{
    sum_term terms[COMPACT_SUM_TERMS];

    if (!self->vsp_i_anchor)
        self->vsp_i_anchor = MIN(other->vsp_i_anchor, 32 * LIMBS);
    if (!other->vsp_i_anchor ||
        (self->vsp_i_anchor == other->vsp_i_anchor && add_words(self->vsp_i_words, other->vsp_i_words)))
        return;
    compact_sum_terms(other, terms);
    for (int k = 0; k < COMPACT_SUM_TERMS; k++)
        exact_sum_add_term(self, wides, terms[k]);
}

void exact_sum_add_wide(vsp_compact_sum *self, wide_sums *wides, const vsp_sum *other)
{
    if (memcmp(other, &no_sum, sizeof no_sum) == 0)
        return;

    vsp_sum copy = *other;
    const int64_t *limbs = copy.vsp_i;
    bool negative = take_sign(copy.vsp_i);
    /* The leading limb comes first, to place the window. */
    for (int i = LIMBS; i--;)
        exact_sum_add_term(self, wides, (sum_term){negative ? -limbs[i] : limbs[i], 32 * i});
    exact_sum_add_term(
        self, wides,
        (sum_term){(limbs[LIMBS] ? PLUS_INFINITY : 0) | (limbs[LIMBS + 1] ? MINUS_INFINITY : 0), INFINITE_POSITION});
}

static uint64_t bit_of(const int64_t *limbs, int position)
{
    return position >= 0 && limbs[position / 32] >> position % 32 & 1;
}

static double round_wide(vsp_sum *sum)
{
    int64_t *limbs = sum->vsp_i, above = limbs[LIMBS], below = limbs[LIMBS + 1];
    bool negative = take_sign(limbs), rest = false;
    int top = LIMBS;
    uint64_t digits = 0;

    if (above || below)
        return above && below ? NAN : above ? INFINITY : -INFINITY;
    while (top && !limbs[top - 1])
        top--;
    if (!top)
        return 0;

    int length = 32 * (top - 1) + (int)g_bit_storage((gulong)limbs[top - 1]), low = MAX(length - DIGITS, 0);
    for (int position = length - 1; position >= low; position--)
        digits = 2 * digits + bit_of(limbs, position);
    for (int i = 0; 32 * i < low - 1; i++)
        rest |= (limbs[i] & ((INT64_C(1) << MIN(low - 1 - 32 * i, 32)) - 1)) != 0;
    digits += bit_of(limbs, low - 1) && (rest || digits % 2);
    return ldexp(negative ? -(double)digits : (double)digits, low + LEAST_EXPONENT);
}

static double round_with(const vsp_compact_sum *self, const wide_sums *wides, double added)
{
    sum_term terms[COMPACT_SUM_TERMS];

    if (!self->vsp_i_anchor && !self->vsp_i_wide)
        return 0;

    vsp_sum whole = self->vsp_i_wide ? wides->at[self->vsp_i_wide - 1] : no_sum;
    compact_sum_terms(self, terms);
    for (int k = 0; k < COMPACT_SUM_TERMS; k++)
        add_to_wide(&whole, terms[k]);
    if (added != 0)
        add_to_wide(&whole, sum_term_of(vsp_i_bits_of(added)));
    return round_wide(&whole);
}

double exact_sum_round(const vsp_compact_sum *self, const wide_sums *wides)
{
    return round_with(self, wides, 0);
}

double exact_sum_rest(const vsp_compact_sum *self, const wide_sums *wides)
{
    double rounded = exact_sum_round(self, wides);

    return isfinite(rounded) ? round_with(self, wides, -rounded) : 0;
}
