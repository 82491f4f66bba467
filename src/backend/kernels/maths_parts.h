/* What the functions of maths.h are made of: a number's bits, sums and products that lose nothing, and the cores of
 * the exponential, the logarithm and the sine. */

#define REAL_FRACTION (REAL_DIGITS - 1)
#define REAL_SIGN ((real_bits)1 << (REAL_WIDTH - 1))
#define REAL_POWER(exponent) real_of_bits((real_bits)(REAL_BIAS + (exponent)) << REAL_FRACTION)
#define REAL_LEAST REAL_POWER(1 - REAL_BIAS) /* of the normal numbers */
#define REAL_INFINITY REAL_POWER(REAL_BIAS + 1)
/* Processors differ in the NaN that an operation makes, so it is spelled out. */
#define REAL_NAN real_of_bits(~REAL_SIGN >> (REAL_FRACTION - 1) << (REAL_FRACTION - 1))
/* Adding it rounds to a whole number, which the sum's lowest bits then hold. */
#define REAL_ROUNDER (REAL_POWER(REAL_FRACTION) * 1.5F)
/* Below it e^x and e^-x are both normal numbers, with room to spare. */
#define REAL_USUAL_EXPONENT ((REAL_BIAS - 3) * REAL_LN2)

typedef union {
    real_t number;
    real_bits bits;
} real_either;

VSP_I_INLINE real_bits real_bits_of(real_t x)
{
    real_either either = {x};
    return either.bits;
}

VSP_I_INLINE real_t real_of_bits(real_bits bits)
{
    real_either either;

    either.bits = bits;
    return either.number;
}

/* A choice with no branch, for conditions that a processor can't predict. */
VSP_I_INLINE real_t real_pick(real_bits is_first, real_t first, real_t second)
{
    return real_of_bits((real_bits_of(first) & (0 - is_first)) | (real_bits_of(second) & (is_first - 1)));
}

/* Negates x if the highest bit of `bits` is set. */
VSP_I_INLINE real_t real_flip(real_t x, real_bits bits)
{
    return real_of_bits(real_bits_of(x) ^ (bits & REAL_SIGN));
}

VSP_I_INLINE real_t real_leading(real_t x, int digits)
{
    return real_of_bits(real_bits_of(x) >> (REAL_DIGITS - digits) << (REAL_DIGITS - digits));
}

/* The product of two of these is exact. */
VSP_I_INLINE real_t real_high(real_t x)
{
    return real_leading(x, REAL_DIGITS / 2);
}

VSP_I_INLINE real_t real_round(real_t x)
{
    return (x + REAL_ROUNDER) - REAL_ROUNDER;
}

/* 2^n, for a whole n in the range of normal numbers. */
VSP_I_INLINE real_t real_two_to(real_t n)
{
    return real_of_bits(real_bits_of(n + (REAL_ROUNDER + REAL_BIAS)) << REAL_FRACTION);
}

/* x 2^n, for an x near 1 and up to twice that range, so that it overflows or underflows with one rounding. */
VSP_I_INLINE real_t real_scale(real_t x, real_t n)
{
    const real_t first = real_round(n * 0.5F);

    return x * real_two_to(first) * real_two_to(n - first);
}

/* A number with more digits than the type has: the sum of the two. */
typedef struct {
    real_t high, low;
} real_pair;

VSP_I_INLINE real_pair real_pair_of(real_t high, real_t low)
{
    real_pair made = {high, low};
    return made;
}

/* Exact if `large` is 0 or no smaller than `small` (Dekker, 1971). */
VSP_I_INLINE real_pair real_ordered_sum(real_t large, real_t small)
{
    const real_t sum = large + small;

    return real_pair_of(sum, (large - sum) + small);
}

/* Exact for any two (Knuth). */
VSP_I_INLINE real_pair real_sum(real_t a, real_t b)
{
    const real_t sum = a + b, of_b = sum - a;

    return real_pair_of(sum, (a - (sum - of_b)) + (b - of_b));
}

VSP_I_INLINE real_pair real_normalise(real_pair x)
{
    return real_ordered_sum(x.high, x.low);
}

/* This and the next two are good to one and a half times the type's digits. */
VSP_I_INLINE real_pair real_product(real_pair a, real_pair b)
{
    const real_t a_high = real_high(a.high), b_high = real_high(b.high);

    return real_pair_of(a_high * b_high,
                        a_high * ((b.high - b_high) + b.low) + ((a.high - a_high) + a.low) * (b.high + b.low));
}

/* Both must be normalised. */
VSP_I_INLINE real_pair real_quotient(real_pair a, real_pair b)
{
    const real_t inverse = 1 / b.high, high = real_high(a.high * inverse), b_high = real_high(b.high);

    return real_pair_of(high, (((a.high - high * b_high) - high * ((b.high - b_high) + b.low)) + a.low) * inverse);
}

/* The least number keeps 0 from dividing by 0, and is lost beside any other root. */
VSP_I_INLINE real_pair real_root(real_pair x)
{
    const real_t root = REAL_SQRT(x.high), high = real_high(root);

    return real_pair_of(high, ((x.high - high * high) + x.low) / (root + high + REAL_LEAST));
}

/* 2^power (1 + part), where 1 + part lies between the roots of 1/2 and of 2. */
typedef struct {
    real_t power;
    real_pair part;
} real_split;

/* The first part of the rest is exact. */
VSP_I_INLINE real_split real_reduce_exponent(real_pair x)
{
    const real_t power = real_round(x.high * REAL_LOG2_E);
    real_split made = {power, real_ordered_sum(x.high - power * REAL_LN2_HIGH, x.low - power * REAL_LN2_LOW)};

    return made;
}

/* e to the x, where `rest` is x - power ln 2. */
VSP_I_INLINE real_split real_exp_of_rest(real_t power, real_pair rest)
{
    const real_t r = rest.high;
    real_split made = {power, {r, rest.low + r * r * real_exp_tail(r)}};

    return made;
}

VSP_I_INLINE real_split real_exp_split(real_t high, real_t low)
{
    const real_split reduced = real_reduce_exponent(real_pair_of(high, low));

    return real_exp_of_rest(reduced.power, reduced.part);
}

VSP_I_INLINE real_pair real_one_plus(real_pair x)
{
    const real_pair sum = real_ordered_sum(1, x.high);

    return real_pair_of(sum.high, sum.low + x.low);
}

VSP_I_INLINE real_t real_total(real_pair x)
{
    return x.high + x.low;
}

/* For x below REAL_USUAL_EXPONENT in size. */
VSP_I_INLINE real_pair real_expm1_pair(real_t x)
{
    const real_split grown = real_exp_split(x, 0);
    const real_t scale = real_two_to(grown.power);
    const real_pair sum = real_ordered_sum(scale - 1, scale * grown.part.high);

    return real_pair_of(sum.high, sum.low + scale * grown.part.low);
}

/* Takes apart x 2^shift, for a positive normal x. */
VSP_I_INLINE real_split real_split_of(real_t x, real_t shift)
{
    const real_bits one = real_bits_of(1);
    const real_bits field = (real_bits_of(x) + (one - real_bits_of(REAL_SQRT1_2))) >> REAL_FRACTION;
    real_split made = {real_of_bits(real_bits_of(REAL_ROUNDER) | field) - (REAL_ROUNDER + REAL_BIAS) + shift,
                       {real_of_bits(real_bits_of(x) - (field << REAL_FRACTION) + one) - 1, 0}};

    return made;
}

/* The same for any positive x that is finite. */
VSP_I_INLINE real_split real_split_of_any(real_t x)
{
    return x < REAL_LEAST ? real_split_of(x * REAL_POWER(REAL_DIGITS), -REAL_DIGITS) : real_split_of(x, 0);
}

/* log(1 + f) - f, from log(1 + f) = 2 atanh s and 2 s = f - s f. */
VSP_I_INLINE real_t real_log_beyond(real_t f)
{
    const real_t s = f / (2 + f), square = s * s;

    return s * (square * real_log_tail(square) - f);
}

/* The logarithm of x, plus something small. */
VSP_I_INLINE real_t real_log_of_split(real_split x, real_t small)
{
    const real_pair sum = real_ordered_sum(x.power * REAL_LN2_HIGH, x.part.high);

    return sum.high + ((sum.low + (x.power * REAL_LN2_LOW + small)) + real_log_beyond(x.part.high));
}

/* For a normalised x above -1. */
VSP_I_INLINE real_t real_log1p_pair(real_pair x)
{
    const real_pair sum = real_sum(1, x.high);
    real_split split = real_split_of(sum.high, 0);
    const real_bits is_near_one = split.power == 0;

    split.part.high = real_pick(is_near_one, x.high, split.part.high);
    return real_log_of_split(split, (real_pick(is_near_one, 0, sum.low) + x.low) / sum.high);
}

/* The logarithm of x with the further digits that a power needs. */
VSP_I_INLINE real_pair real_long_log(real_split x)
{
    const real_pair s = real_normalise(real_quotient(x.part, real_ordered_sum(2, x.part.high)));
    const real_pair square = real_product(s, s);
    const real_t z = real_total(square);
    const real_pair factor = real_ordered_sum(REAL_TWO_THIRDS_HIGH, REAL_TWO_THIRDS_LOW + z * real_pow_tail(z));
    const real_pair rest = real_product(real_product(square, s), factor);
    const real_pair first = real_ordered_sum(x.power * REAL_LN2_HIGH, 2 * s.high);
    const real_pair second = real_ordered_sum(first.high, rest.high);

    return real_ordered_sum(second.high, (first.low + second.low + 2 * s.low + rest.low) + x.power * REAL_LN2_LOW);
}

/* A number of quarter turns, of which the two lowest bits count, and a rest of up to an eighth of a turn. */
typedef struct {
    real_bits quarters;
    real_pair rest;
    bool is_accurate;
} real_angle;

/* By Cody and Waite's method, for x from 0 up. It fails if x is large, or too near a multiple of pi / 2. */
VSP_I_INLINE real_angle real_reduce_angle(real_t x)
{
    const real_t rounded = x * REAL_2_PI + REAL_ROUNDER, n = rounded - REAL_ROUNDER;
    const real_pair rest = real_ordered_sum((x - n * REAL_PI_2_FIRST) - n * REAL_PI_2_SECOND, n * -REAL_PI_2_THIRD);
    const bool is_small = x < REAL_POWER(REAL_DIGITS / 2 - 1);
    real_angle made = {real_bits_of(rounded), rest,
                       (bool)(is_small & (REAL_FABS(rest.high) >= n * REAL_POWER(2 - REAL_DIGITS)))};

    return made;
}

/* By Payne and Hanek's, for any finite x above 1/2: its digits times just those of 2 / pi that give less than a turn.
 * No double lies within 2^-62 of a multiple of pi / 2, so 126 bits of the fraction are enough. */
VSP_I_SELDOM real_angle real_reduce_any_angle(real_t x)
{
    const uint64_t digits = (real_bits_of(x) & (((real_bits)1 << REAL_FRACTION) - 1)) | (uint64_t)1 << REAL_FRACTION;
    const uint32_t skipped = (uint32_t)(real_bits_of(x) >> REAL_FRACTION) + 62 - REAL_BIAS - REAL_FRACTION;
    /* Shifts across two longer words would become an instruction that Oclgrind lacks. */
    uint32_t product[6];
    uint64_t carry = 0;

    for (uint32_t i = 6; i--;) {
        const uint32_t at = skipped / 32 + i;
        const uint64_t word = (uint32_t)(((uint64_t)real_2_pi[at] << 32 | real_2_pi[at + 1]) >> (32 - skipped % 32));
        const uint64_t sum = word * (uint32_t)digits + (uint32_t)carry;
        carry = word * (digits >> 32) + (carry >> 32) + (sum >> 32);
        product[i] = (uint32_t)sum;
    }

    const uint64_t upper = (uint64_t)product[0] << 32 | product[1], lower = (uint64_t)product[2] << 32 | product[3];
    const uint64_t is_negative = upper >> 61 & 1;
    const uint64_t fraction[2] = {(upper << 2 | product[2] >> 30) ^ (0 - is_negative), lower << 2 ^ (0 - is_negative)};
    real_pair size = {0, 0};
    real_t place = is_negative ? -2 : 2;
    for (uint32_t i = 0; i < (REAL_WIDTH + 64) / 16; i++) {
        place *= 1.0F / 65536;
        const real_pair sum =
            real_ordered_sum(size.high, place * (real_t)(uint16_t)(fraction[i / 4] >> (48 - i % 4 * 16)));
        size = real_pair_of(sum.high, size.low + sum.low);
    }

    real_angle made = {(real_bits)((upper >> 62) + is_negative),
                       real_normalise(real_product(size, real_pair_of(REAL_PI_4_HIGH, REAL_PI_4_LOW))), true};
    return made;
}

/* The sine of the angle and that many quarter turns more. */
VSP_I_INLINE real_t real_sine(real_angle of, real_bits more)
{
    const real_t r = of.rest.high, square = r * r;
    const real_t sine = r + r * square * real_sin_tail(square);
    const real_t cosine = 1 + (square * -0.5F + square * square * real_cos_tail(square));
    const real_bits quarters = of.quarters + more;

    return real_flip(real_pick(quarters & 1, cosine, sine), quarters << (REAL_WIDTH - 2));
}

/* eighths pi / 4 + x, where x is the smaller unless the first is 0. */
VSP_I_INLINE real_t real_add_eighths(real_t eighths, real_t high, real_t low)
{
    const real_pair sum = real_ordered_sum(eighths * REAL_PI_4_HIGH, high);

    return sum.high + ((sum.low + eighths * REAL_PI_4_LOW) + low);
}
